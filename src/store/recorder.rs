//! A run under way, which jobs add to and which is journalled as they do.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Journal, Saved, Store};
use crate::error::{Blamed, Result};
use crate::events::Events;
use crate::limits::RESULTS_FILE_BYTES;
use crate::record::decay::Conversation;
use crate::record::{Attempt, Run};
use crate::schedule::Halt;
use crate::sys::host;

pub struct Recorder {
    run: Mutex<Run>,
    journal: Journal,
}

impl Recorder {
    pub fn open(store: &Store, mut run: Run) -> Result<Self> {
        Ok(Self { journal: store.begin(&mut run)?, run: Mutex::new(run) })
    }

    pub fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The run gets the attempt even if the journal cannot be written.
    pub fn record(&self, task: usize, mut attempt: Attempt) -> Result<()> {
        let written = self.journal.record(task, &mut attempt);
        self.run().record(task, attempt);
        self.explain(written)
    }

    pub fn record_conversation(&self, index: usize, conversation: &Conversation) -> Result<()> {
        self.run().conversations[index] = conversation.clone();
        self.explain(self.journal.record_conversation(index, conversation))
    }

    fn explain(&self, written: std::io::Result<()>) -> Result<()> {
        written.cannot(format_args!("write {}", host::shown(&self.journal.path)))
    }

    /// Saves the run, with the reason why it lacks attempts if there is one.
    pub fn close(&self, store: &Store, halt: Option<&Halt>, events: &Events) -> Result<(Run, Saved)> {
        let mut run = std::mem::take(&mut *self.run());
        run.meta.interrupted = halt.is_some_and(|halt| !matches!(halt, Halt::GateDecided));
        run.meta.stopped = halt.map(Halt::reason);
        let saved = store.finish(&mut run, &self.journal)?;
        if saved.path.metadata().is_ok_and(|file| file.len() > RESULTS_FILE_BYTES) {
            events.warn("the results are saved whole, but are over the limit of 2 GiB that caliper reads; split the spec with --task");
        }
        Ok((run, saved))
    }
}
