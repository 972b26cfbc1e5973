//! The run so far, which workers add to and which is journalled as they do.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::agent::Services;
use crate::backend::{Cause, Facts, Fault};
use crate::error::{Error, Result};
use crate::limits::RESULTS_FILE_BYTES;
use crate::record::decay::Conversation;
use crate::record::{Attempt, Run};
use crate::run::Halt;
use crate::store::{Journal, Saved, Store};
use crate::sys::host;

pub struct Recorder {
    run: Mutex<Run>,
    journal: Journal,
    halt: OnceLock<Halt>,
}

impl Recorder {
    pub fn open(store: &Store, mut run: Run) -> Result<Self> {
        Ok(Self { journal: store.begin(&mut run)?, run: Mutex::new(run), halt: OnceLock::new() })
    }

    pub fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, task: usize, mut attempt: Attempt) {
        let written = self.journal.record(task, &mut attempt);
        self.run().record(task, attempt);
        self.check(written);
    }

    pub fn record_conversation(&self, index: usize, conversation: &Conversation) {
        self.check(self.journal.record_conversation(index, conversation));
        self.run().conversations[index] = conversation.clone();
    }

    /// What could not be journalled is still held in memory, but no more is started.
    fn check(&self, written: std::io::Result<()>) {
        if let Err(cause) = written {
            self.wind_down(Halt::Failed(Error::environment(format!(
                "cannot write {}: {cause}",
                host::shown(&self.journal.path)
            ))));
        }
    }

    /// Starts nothing more, and lets what is under way finish. The first reason given stands.
    pub fn wind_down(&self, halt: Halt) {
        let _ = self.halt.set(halt);
    }

    /// Also ends what is under way.
    pub fn stop(&self, halt: Halt, services: &Services) {
        self.wind_down(halt);
        services.stop.cancel();
    }

    /// Ends the run if `fault` of `agent` is one that every other call would meet too.
    pub fn halt_on(&self, fault: &Fault, agent: &Facts, services: &Services) {
        if fault.cause == Cause::Withheld {
            self.wind_down(Halt::on(fault, agent));
        } else if fault.stops_the_run() {
            self.stop(Halt::on(fault, agent), services);
        }
    }

    pub fn is_halted(&self) -> bool {
        self.halt.get().is_some()
    }

    /// Saves the run.
    pub fn close(&self, store: &Store, services: &Services) -> Result<(Run, Saved, Option<Halt>)> {
        let halt = self.halt.get().cloned().or(services.stop.is_cancelled().then_some(Halt::Interrupted));
        let mut run = std::mem::take(&mut *self.run());
        run.meta.interrupted = halt.as_ref().is_some_and(|halt| !matches!(halt, Halt::GateDecided));
        run.meta.stopped = halt.as_ref().map(Halt::reason);
        let saved = store.finish(&mut run, &self.journal)?;
        if saved.path.metadata().is_ok_and(|file| file.len() > RESULTS_FILE_BYTES) {
            services.events.warn("the results are saved whole, but are over the limit of 2 GiB that caliper reads; split the spec with --task");
        }
        Ok((run, saved, halt))
    }
}
