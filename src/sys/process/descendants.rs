//! Finds and kills the descendants of this process, and no other process.
//!
//! On Linux, orphans are handed to the supervisor, so parentage finds them all, `setsid` or not.
//! macOS has no such thing. There an orphan is known by its session or its process group, or else by
//! a tag in its environment, which macOS hides for its own programs, such as `sleep`. So such a
//! program is missed if its session and its group have both lost their leaders.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self as os, WaitOptions};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub const TAG: &str = "CALIPER_PROCESS_TAG";
pub const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

/// Prepares to track descendants, and gives the value of [`TAG`] for the child.
pub fn adopt_orphans() -> io::Result<String> {
    #[cfg(target_os = "linux")]
    os::set_child_subreaper(Some(os::getpid()))?;
    Ok(uuid::Uuid::new_v4().simple().to_string())
}

/// Kills every descendant, and fails if one will not die.
pub fn kill_all(tag: &str) -> io::Result<()> {
    // A round can miss a process that is forked during it; the next round finds that one.
    for _ in 0..500 {
        let childless = reap();
        let killed = if childless && ADOPTS_ORPHANS { 0 } else { kill_round(tag) };
        if childless && killed == 0 {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// Whether it is certain that no descendant is left. That can be known only where orphans are adopted.
pub fn are_none() -> bool {
    ADOPTS_ORPHANS && reap()
}

/// Gives the descendants a moment to end by themselves. The first process in a sandbox of bubblewrap's outlasts `bwrap`
/// by about a millisecond, and would be taken for a job that the program has left.
pub fn let_them_exit() {
    for microseconds in [250, 250, 500, 500, 1_000, 2_000, 4_000, 8_000, 16_000, 32_000, 64_000] {
        if reap() {
            return;
        }
        std::thread::sleep(Duration::from_micros(microseconds));
    }
}

/// Collects the children that have died, and tells whether none is left.
fn reap() -> bool {
    loop {
        match os::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return false,
            Err(_) => return true,
        }
    }
}

/// Kills the descendants that can be seen now, and counts those that were still running.
pub fn kill_round(tag: &str) -> usize {
    let Some(system) = all_processes() else { return 0 };
    let mut killed = 0;
    for process in descendants_of(Pid::from_u32(std::process::id()), tag, &system) {
        if process.kill() && process.status() != ProcessStatus::Zombie {
            killed += 1;
        }
    }
    killed
}

pub fn child_of(parent: os::Pid) -> Option<os::Pid> {
    let (system, parent) = (all_processes()?, Pid::from_u32(parent.as_raw_pid() as u32));
    let child = system.processes().values().find(|process| process.parent() == Some(parent))?;
    os::Pid::from_raw(child.pid().as_u32() as i32)
}

fn all_processes() -> Option<System> {
    let environ = if ADOPTS_ORPHANS { UpdateKind::Never } else { UpdateKind::Always };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(environ);
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    Some(system)
}

/// The descendants of `root`, which must lead a session so that no other process can be in its groups.
fn descendants_of<'a>(root: Pid, tag: &str, system: &'a System) -> Vec<&'a Process> {
    let tag = OsString::from(format!("{TAG}={tag}"));
    // macOS lists its kernel as process 0, and a question about that id is answered for the asker.
    let others = system.processes().values().filter(|process| process.pid() != root && process.pid().as_u32() > 1);
    let others: Vec<_> = others.map(|process| (process, forebears(process))).collect();

    let mut family = HashSet::from([root]);
    let mut found = Vec::new();
    loop {
        let known = found.len();
        for (process, forebears) in &others {
            let is_ours = forebears.iter().any(|pid| family.contains(pid)) || process.environ().contains(&tag);
            if is_ours && family.insert(process.pid()) {
                found.push(*process);
            }
        }
        if found.len() == known {
            return found;
        }
    }
}

/// The parent of `process`, and the leaders of its session and its group. An orphan keeps those two,
/// and their ids are not given to new processes while it does.
fn forebears(process: &Process) -> Vec<Pid> {
    let mut pids = Vec::from_iter(process.parent());
    // On Linux, the kernel's threads have session 0 and group 0, which rustix cannot represent.
    if let Some(session) = process.session_id().filter(|session| session.as_u32() != 0) {
        pids.push(session);
        if let Ok(group) = os::getpgid(os::Pid::from_raw(process.pid().as_u32() as i32)) {
            pids.push(Pid::from_u32(group.as_raw_pid() as u32));
        }
    }
    pids
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    /// Prints the ids of two untagged orphans, and of the leader of the second's group. The first has
    /// only the script's session. The second's session has lost its leader. All end when stdin does.
    const ORPHANS: &str = r#"
import os

def wait():
    os.read(0, 1)
    os._exit(0)

def orphan(name):
    if child := os.fork():
        os.waitpid(child, 0)
        return
    if name == "group-leader":
        os.setsid()
    elif name == "in-session":
        os.setpgid(0, 0)
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        pass
    if name == "group-leader":
        os.setpgid(0, 0)
        orphan("in-group")
    os.write(1, f"{name} {os.getpid()}\n".encode())
    wait()

os.setsid()
orphan("in-session")
orphan("group-leader")
wait()
"#;

    #[test]
    fn an_orphan_is_known_by_its_session_or_its_group_and_no_other_process_is() {
        let mut script = Command::new("python3");
        let mut script = script.args(["-c", ORPHANS]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines: Vec<_> = BufReader::new(script.stdout.take().unwrap()).lines().take(3).flatten().collect();
        lines.sort();
        let [group_leader, in_group, in_session] =
            [0, 1, 2].map(|index| lines[index].split_once(' ').unwrap().1.parse::<Pid>().unwrap());

        let system = all_processes().unwrap();
        let found = |root| {
            let running = descendants_of(root, "none", &system).into_iter();
            Vec::from_iter(running.filter(|process| process.status() != ProcessStatus::Zombie).map(Process::pid))
        };
        assert_eq!(found(Pid::from_u32(script.id())), [in_session]);
        assert_eq!(found(group_leader), [in_group]);
        script.wait().unwrap();
    }
}
