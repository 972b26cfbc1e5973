//! Caliper's side of its supervisors. One that has ended all of a job is used again, since
//! starting one costs more than all else that caliper does for an attempt.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::GRACE;
use super::supervisor::{JOB_FILES, SUBCOMMAND};

static IDLE: Mutex<Vec<Supervisor>> = Mutex::new(Vec::new());

fn idle() -> MutexGuard<'static, Vec<Supervisor>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// When this is dropped, the supervisor finishes its job and leaves.
pub struct Supervisor {
    process: Child,
    channel: UnixStream,
}

impl Supervisor {
    /// A supervisor that has been handed a job: its socket for orders, its stdout and its stderr.
    pub fn with_job(files: [BorrowedFd; JOB_FILES]) -> io::Result<Self> {
        // An idle one may have been killed.
        let mut waiting = std::iter::from_fn(|| idle().pop());
        if let Some(supervisor) = waiting.find(|supervisor| supervisor.hand_over(&files).is_ok()) {
            return Ok(supervisor);
        }
        let supervisor = Self::start()?;
        supervisor.hand_over(&files).map(|()| supervisor)
    }

    fn start() -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // Unlike its path, this link outlives a rebuild or an upgrade in mid-run.
        let caliper = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(caliper);
        command.arg0("caliper").arg(SUBCOMMAND).env_clear().current_dir("/");
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, channel: UnixStream::from_std(ours)? })
    }

    fn hand_over(&self, files: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(JOB_FILES))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(files));
        rustix::net::sendmsg(self.channel.as_fd(), &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?;
        Ok(())
    }

    /// Once the job's socket is closed: waits until nothing of the job is left.
    pub async fn release(mut self) {
        match timeout(4 * GRACE, self.channel.read_u8()).await {
            Ok(Ok(_)) => idle().push(self),
            _ => _ = self.process.kill().await,
        }
    }
}

/// Sends the idle supervisors away and waits for them, so that none outlives caliper.
pub async fn dismiss_idle() {
    let leaving: Vec<Child> = idle().drain(..).map(|supervisor| supervisor.process).collect();
    for mut process in leaving {
        let _ = timeout(GRACE, process.wait()).await;
    }
}
