//! Finds and kills the descendants of this process, and no other process.
//!
//! On Linux, orphans are handed to the supervisor, so parentage finds them all, `setsid` or not.
//! macOS has no such thing; there an orphan is known by a tag in its environment.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self as os, WaitOptions};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub const TAG: &str = "CALIPER_PROCESS_TAG";
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

/// Prepares to track descendants, and gives the value of [`TAG`] for the child.
pub fn adopt_orphans() -> io::Result<String> {
    #[cfg(target_os = "linux")]
    os::set_child_subreaper(Some(os::getpid()))?;
    Ok(uuid::Uuid::new_v4().simple().to_string())
}

/// Fails if some descendant will not die.
pub fn kill_all(tag: &str) -> io::Result<()> {
    let tag = OsString::from(format!("{TAG}={tag}"));
    // A round can miss a process that is forked during it; the next round finds that one.
    for _ in 0..500 {
        let childless = reap();
        let killed = if childless && ADOPTS_ORPHANS { 0 } else { kill_round(&tag) };
        if childless && killed == 0 {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Err(io::ErrorKind::TimedOut.into())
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

fn kill_round(tag: &OsString) -> usize {
    let environ = if ADOPTS_ORPHANS { UpdateKind::Never } else { UpdateKind::Always };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(environ);
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);

    let me = sysinfo::Pid::from_u32(std::process::id());
    let mut family = HashSet::from([me]);
    loop {
        let known = family.len();
        for (pid, process) in system.processes() {
            let is_child = process.parent().is_some_and(|parent| family.contains(&parent));
            if is_child || process.environ().contains(tag) {
                family.insert(*pid);
            }
        }
        if family.len() == known {
            break;
        }
    }
    let others = family.into_iter().filter(|pid| *pid != me).filter_map(|pid| system.process(pid));
    others.filter(|process| process.kill() && process.status() != ProcessStatus::Zombie).count()
}
