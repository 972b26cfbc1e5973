//! Caliper's side of its supervisors. One that has ended all of a job is used again, since
//! starting one costs more than all else that caliper does for an attempt.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::GRACE;
use super::supervisor::{JOB_FILES, SUBCOMMAND};

/// How long a supervisor has to take a job, which includes its own start on a busy machine.
const HANDOVER_LIMIT: Duration = Duration::from_secs(60);

static IDLE: Mutex<Vec<Supervisor>> = Mutex::new(Vec::new());

fn idle() -> MutexGuard<'static, Vec<Supervisor>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A running supervisor. When this is dropped, the supervisor finishes its job and exits.
pub struct Supervisor {
    process: Child,
    channel: UnixStream,
}

impl Supervisor {
    /// A supervisor that has taken a job: its socket for orders, its stdout and its stderr.
    pub async fn with_job(files: [BorrowedFd<'_>; JOB_FILES]) -> io::Result<Self> {
        loop {
            let Some(waiting) = idle().pop() else { return Self::start()?.take_job(&files).await };
            // An idle one may have been killed, and then the next is tried.
            if let Ok(supervisor) = waiting.take_job(&files).await {
                return Ok(supervisor);
            }
        }
    }

    async fn take_job(mut self, files: &[BorrowedFd<'_>]) -> io::Result<Self> {
        let taken = timeout(HANDOVER_LIMIT, hand_over(&mut self.channel, files)).await;
        if let Err(cause) = taken.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            // If it woke later, it would read the orders that are meant for another supervisor.
            let _ = self.process.kill().await;
            return Err(io::Error::new(cause.kind(), format!("caliper's supervisor did not take the job: {cause}")));
        }
        Ok(self)
    }

    fn start() -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut command = Command::new(super::own_program()?);
        command.arg0("caliper").arg(SUBCOMMAND).env_clear().current_dir("/");
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, channel: UnixStream::from_std(ours)? })
    }

    /// Waits until nothing of the job is left, and returns the supervisor to the pool. The job's socket must be closed.
    pub async fn release(mut self) {
        match timeout(4 * GRACE, self.channel.read_u8()).await {
            Ok(Ok(_)) => idle().push(self),
            _ => _ = self.process.kill().await,
        }
    }
}

/// Sends `files`, and keeps them open until the supervisor says that it has them. macOS may destroy
/// a socket whose only remaining reference is in a message that has not been read.
async fn hand_over(channel: &mut UnixStream, files: &[BorrowedFd<'_>]) -> io::Result<()> {
    send_files(channel, files)?;
    channel.read_u8().await.map(drop)
}

fn send_files(channel: &UnixStream, files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(JOB_FILES))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(files));
    rustix::net::sendmsg(channel.as_fd(), &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?;
    Ok(())
}

/// Sends the idle supervisors away and waits for them, so that none outlives caliper.
pub async fn dismiss_idle() {
    let leaving: Vec<Child> = idle().drain(..).map(|supervisor| supervisor.process).collect();
    for mut process in leaving {
        let _ = timeout(GRACE, process.wait()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_job_is_held_until_the_supervisor_says_that_it_has_it() {
        let (job, _) = UnixStream::pair().unwrap();
        let files = [job.as_fd(); JOB_FILES];
        for answers in [true, false] {
            let (mut channel, mut supervisor) = UnixStream::pair().unwrap();
            let mut handover = pin!(hand_over(&mut channel, &files));
            assert!(handover.as_mut().now_or_never().is_none());
            supervisor.read_u8().await.unwrap();
            if answers {
                supervisor.write_u8(0).await.unwrap();
            }
            drop(supervisor);
            assert_eq!(handover.await.is_ok(), answers);
        }
    }
}
