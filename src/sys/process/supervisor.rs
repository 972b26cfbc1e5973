//! The small process that stands between caliper and each program it runs.
//!
//! It takes one job at a time from its stdin, as three open files: a socket, and the program's
//! stdout and stderr. It acknowledges them with a byte on stdin. On the job's socket, orders come in
//! and the program's exit goes out, as lines of JSON. When caliper closes it, the supervisor kills all
//! its descendants, and says so with another byte. It has a session of its own, so a terminal's
//! Ctrl-C reaches only caliper, which decides what to end.

use std::io::{self, BufRead, BufReader, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::io::FdFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{self as os, Pid};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::descendants;

pub const SUBCOMMAND: &str = "__supervise";
pub(super) const JOB_FILES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    Interrupt,
    Terminate,
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// Starts the program. This is the first order of every job.
    Start(super::Command),
    Write(String),
    CloseInput,
    /// Sends a signal to the program's process group.
    Signal(Signal),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

/// What the supervisor says when the program has exited.
#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub exit: Exit,
    /// Whether it is known to have left no process behind.
    pub left_nothing: bool,
}

/// Runs the supervisor, until caliper closes its end of stdin.
pub fn main() -> io::Result<()> {
    os::setsid()?;
    // `pkill -f caliper` reaches this process too, which must outlast its job. Unlike an ignored
    // signal, a handled one is not passed on to the program.
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let tag = descendants::adopt_orphans()?;
    while let Some([socket, stdout, stderr]) = next_job()? {
        rustix::io::write(io::stdin(), &[0])?;
        supervise(Arc::new(socket.into()), [stdout, stderr], &tag)?;
        rustix::io::write(io::stdin(), &[0])?;
    }
    Ok(())
}

fn next_job() -> io::Result<Option<[OwnedFd; JOB_FILES]>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(JOB_FILES))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(io::stdin(), &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::empty())?;
    let Some(RecvAncillaryMessage::ScmRights(files)) = attached.drain().next() else { return Ok(None) };
    let files = Vec::from_iter(files);
    files.iter().try_for_each(|file| rustix::io::fcntl_setfd(file, FdFlags::CLOEXEC))?;
    Ok(files.try_into().ok())
}

/// Does one job. After an error, something of it may be left, so there can be no other.
fn supervise(socket: Arc<UnixStream>, outputs: [OwnedFd; 2], tag: &str) -> io::Result<()> {
    let lines = BufReader::new(&*socket).lines();
    let mut orders = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
    let Some(Order::Start(command)) = orders.next() else { return Ok(()) };
    let mut child = match start(&command, outputs, tag) {
        Ok(child) => child,
        Err(cause) => return report(&socket, Exit::NotStarted(cause)),
    };
    let group = Pid::from_child(&child);
    let is_launcher = command.confinement.is_some_and(|confinement| confinement.isolation.stays_as_parent());
    let mut input = feed(&mut child);
    let has_exited = Arc::new(AtomicBool::new(false));
    let waiter = thread::spawn({
        let (socket, has_exited) = (Arc::clone(&socket), Arc::clone(&has_exited));
        move || {
            let status = child.wait()?;
            has_exited.store(true, Ordering::SeqCst);
            if is_launcher {
                descendants::let_them_exit();
            }
            report(&socket, status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code))
        }
    });
    // Once the program has been reaped, its id may come to mean another process.
    let send = |signal| {
        let send_to = |group| os::kill_process_group(group, signal).is_ok();
        !has_exited.load(Ordering::SeqCst)
            && (is_launcher && descendants::child_of(group).is_some_and(send_to) || send_to(group))
    };

    for order in orders {
        match order {
            Order::Write(text) => input = input.filter(|input| input.send(text).is_ok()),
            Order::CloseInput => input = None,
            Order::Signal(Signal::Interrupt) => _ = send(os::Signal::INT),
            Order::Signal(Signal::Terminate) => _ = send(os::Signal::TERM),
            Order::Signal(Signal::Kill) => _ = send(os::Signal::KILL),
            Order::Start(_) => break,
        }
    }
    // Where orphans are not adopted, killing the program first would cut the trail to its children.
    if !descendants::ADOPTS_ORPHANS {
        descendants::kill_round(tag);
    }
    send(os::Signal::KILL);
    descendants::kill_all(tag)?;
    // Whether it could still report the exit no longer matters.
    let _ = waiter.join();
    Ok(())
}

fn start(wanted: &super::Command, [stdout, stderr]: [OwnedFd; 2], tag: &str) -> Result<Child, String> {
    let wrapper = wanted.confinement.iter().flat_map(|confinement| confinement.wrapper(wanted.cwd.as_ref()));
    let argv: Vec<_> = wrapper.chain(wanted.argv.iter().cloned()).collect();
    let (program, args) = argv.split_first().ok_or("there is no program")?;
    let mut command = Command::new(program);
    command.args(args).envs(wanted.env.iter().cloned()).current_dir(&wanted.cwd);
    if !descendants::ADOPTS_ORPHANS {
        command.env(descendants::TAG, tag);
    }
    command.stdin(Stdio::piped()).stdout(stdout).stderr(stderr).process_group(0);
    let child = match &wanted.confinement {
        Some(confinement) => confinement.spawn(&mut command),
        None => command.spawn(),
    };
    child.map_err(|cause| format!("{}: {cause}", program.display()))
}

fn report(mut socket: &UnixStream, exit: Exit) -> io::Result<()> {
    let report = Report { exit, left_nothing: descendants::are_none() };
    socket.write_all(format!("{}\n", serde_json::json!(report)).as_bytes())
}

/// Writes to the child from a thread, so that a child which does not read cannot block the orders.
fn feed(child: &mut Child) -> Option<mpsc::Sender<String>> {
    let mut stdin = child.stdin.take()?;
    let (sender, texts) = mpsc::channel::<String>();
    thread::spawn(move || texts.iter().try_for_each(|text| stdin.write_all(text.as_bytes())));
    Some(sender)
}
