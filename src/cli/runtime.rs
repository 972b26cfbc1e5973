//! What the subcommands that start agents share: the async runtime, signals, and how a run ends.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Status, output};
use crate::base::{Blamed, Error, Result, host};
use crate::engine::schedule::StopReason;
use crate::results::analysis::gate::GateResult;
use crate::results::store::Saved;
use crate::sys::process;

/// Ctrl-C, SIGTERM and SIGHUP are all alike.
#[derive(Clone, Default)]
pub struct Signals {
    /// Cancelled by the first: agents are ended, `cleanup` runs and the run is saved.
    pub stop: CancellationToken,
    /// Cancelled by the second: the run is saved at once.
    pub abandon: CancellationToken,
    first: Arc<OnceLock<u8>>,
}

impl Signals {
    fn listen() -> std::io::Result<Self> {
        let signals = Self::default();
        let hangup = (!is_under_nohup()).then(SignalKind::hangup);
        for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
            let (mut arrivals, signals) = (signal(kind)?, signals.clone());
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    match signals.first.set(kind.as_raw_value() as u8) {
                        Ok(()) => signals.stop.cancel(),
                        Err(_) => signals.abandon.cancel(),
                    }
                }
            });
        }
        Ok(signals)
    }

    /// Runs `work`, which has nothing to save, unless a signal comes first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::environment("interrupted")))
    }
}

/// Whether SIGHUP was ignored at the start. No safe call tells, but a child inherits the setting, so
/// a shell that sends itself the signal survives only then.
fn is_under_nohup() -> bool {
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", "kill -HUP $$"]).env_clear().output().is_ok_and(|output| output.status.success())
}

/// Runs `command`. However it ends after a signal, the signal is its status.
pub fn block_on(command: impl AsyncFnOnce(&Signals) -> Result<Status>) -> Result<Status> {
    process::allow_many_files();
    let runtime = tokio::runtime::Runtime::new().cannot("start")?;
    runtime.block_on(async {
        let signals = Signals::listen().cannot("handle signals")?;
        let status = command(&signals).await.unwrap_or_else(|error| Status::of_error(&error));
        process::dismiss_idle().await;
        Ok(signals.first.get().map_or(status, |signal| Status::Signalled(*signal)))
    })
}

/// Says where the run was saved and what kept it from being clean. Only a clean run meets its gate.
pub fn conclude(saved: &Saved, reason: Option<StopReason>, flaws: Vec<Error>, result: GateResult) -> Status {
    output::note(&format!("\nSaved to {}", host::shown(&saved.path)));
    if matches!(reason, Some(StopReason::Interrupted)) {
        return Status::Unclean;
    }
    let stopped = reason.and_then(|reason| reason.error());
    let errors: Vec<_> =
        stopped.into_iter().chain(saved.trouble.clone().map(Error::environment)).chain(flaws).collect();
    status_of(&errors, vec![result])
}

/// Shows `errors` or, if there are none, the `rulings`, and gives the status of the worst.
pub fn status_of(errors: &[Error], mut results: Vec<GateResult>) -> Status {
    let mut shown = HashSet::new();
    for error in errors.iter().filter(|error| shown.insert(&error.message)) {
        Status::of_error(error);
    }
    if !errors.is_empty() {
        return Status::Unclean;
    }
    results.sort();
    let mut status = Status::Done;
    for result in results {
        status = Status::of_gate(result);
    }
    status
}
