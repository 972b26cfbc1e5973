//! The small process that stands between caliper and each program it runs.
//!
//! Its stdin is a socket: orders come in and the program's exit goes out, as lines of JSON. It has
//! a session of its own, so a terminal's Ctrl-C reaches only caliper, which decides what to end.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use rustix::process::{self as os, Pid};
use serde::{Deserialize, Serialize};

use super::descendants;

pub const SUBCOMMAND: &str = "__supervise";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    Interrupt,
    Terminate,
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    Write(String),
    CloseInput,
    /// For the program's process group.
    Signal(Signal),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

static EXITED: AtomicBool = AtomicBool::new(false);

/// Runs `argv`, and returns once caliper has hung up and no descendant is left.
pub fn main(mut argv: impl Iterator<Item = OsString>) -> io::Result<()> {
    os::setsid()?;
    let tag = descendants::adopt_orphans()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let report = move |exit: Exit| (&socket).write_all(format!("{}\n", serde_json::json!(exit)).as_bytes());

    let program = argv.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(argv).env(descendants::TAG, &tag).stdin(Stdio::piped()).process_group(0);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(cause) => return report(Exit::NotStarted(format!("{}: {cause}", program.display()))),
    };
    let group = Pid::from_child(&child);
    let mut input = feed(&mut child);
    let waiter = thread::spawn(move || {
        let status = child.wait()?;
        EXITED.store(true, Ordering::SeqCst);
        report(status.code().map_or(Exit::Signal(status.signal().unwrap_or(0)), Exit::Code))
    });
    // Once the program has been reaped, its id may come to mean another process.
    let send = |signal| !EXITED.load(Ordering::SeqCst) && os::kill_process_group(group, signal).is_ok();

    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Order::Write(text)) => input = input.filter(|input| input.send(text).is_ok()),
            Ok(Order::CloseInput) => input = None,
            Ok(Order::Signal(Signal::Interrupt)) => _ = send(os::Signal::INT),
            Ok(Order::Signal(Signal::Terminate)) => _ = send(os::Signal::TERM),
            Ok(Order::Signal(Signal::Kill)) => _ = send(os::Signal::KILL),
            Err(_) => break,
        }
    }
    send(os::Signal::KILL);
    descendants::kill_all(&tag);
    // The exit can no longer be reported, and there is nobody to tell that to.
    drop(waiter);
    Ok(())
}

/// Writes to the child from a thread, so that a child which does not read cannot block the orders.
fn feed(child: &mut Child) -> Option<mpsc::Sender<String>> {
    let mut stdin = child.stdin.take()?;
    let (sender, texts) = mpsc::channel::<String>();
    thread::spawn(move || texts.iter().try_for_each(|text| stdin.write_all(text.as_bytes())));
    Some(sender)
}
