//! A run under way, which jobs add to and which is journalled as they do.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Journal, Saved, Shared, Store};
use crate::base::error::{Blamed, Result};
use crate::base::events::Events;
use crate::base::host;
use crate::base::limits::RESULTS_FILE_BYTES;
use crate::results::record::decay::Conversation;
use crate::results::record::{Attempt, Run};

pub struct Recorder {
    run: Mutex<Run>,
    journal: Journal,
}

impl Recorder {
    pub fn open(store: &Store, run: Run) -> Result<Self> {
        let shared = store.share(std::slice::from_ref(&run)).pop().flatten();
        Self::begin(store, run, shared)
    }

    fn begin(store: &Store, mut run: Run, shared: Option<Shared>) -> Result<Self> {
        Ok(Self { journal: store.begin(&mut run, shared.as_ref())?, run: Mutex::new(run) })
    }

    /// Opens the runs of an experiment. A spec's name means its latest run, so the arms with the skill
    /// as it stands get their ids last.
    pub fn open_all(store: &Store, runs: Vec<Run>) -> Result<Vec<Self>> {
        let shared = store.share(&runs);
        let mut runs: Vec<_> = runs.into_iter().zip(shared).enumerate().collect();
        runs.sort_by_key(|(_, (run, _))| run.meta.is_base());
        let opened = runs.into_iter().map(|(index, (run, shared))| Ok((index, Self::begin(store, run, shared)?)));
        Ok(opened.collect::<Result<BTreeMap<_, _>>>()?.into_values().collect())
    }

    /// Saves the run as it is.
    pub fn save(&self, store: &Store) -> Result<(Run, Saved)> {
        let mut run = std::mem::take(&mut *self.run());
        let saved = store.finish(&mut run, &self.journal)?;
        Ok((run, saved))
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

    /// Fills the open slots with the attempts of `twin`, an arm that is the same in every way.
    pub fn copy_from(&self, twin: &Run) -> Result<()> {
        let open = self.run().open_slots();
        let mut written = Ok(());
        for (task, number) in open {
            if let Some(attempt) = twin.tasks[task].attempt(number) {
                written = written.and(self.record(task, attempt.lent_by(&twin.meta)));
            }
        }
        let (own, positions) = (self.run().positions(), twin.positions());
        for (index, position) in own.iter().enumerate() {
            if let Some(conversation) = positions.binary_search(position).ok().and_then(|it| twin.conversations.get(it))
            {
                written = written.and(self.record_conversation(index, conversation.lent_by(&twin.meta)));
            }
        }
        written
    }

    pub fn record_conversation(&self, index: usize, mut conversation: Conversation) -> Result<()> {
        let written = self.journal.record_conversation(index, &mut conversation);
        self.run().record_conversation(index, conversation);
        self.explain(written)
    }

    fn explain(&self, written: std::io::Result<()>) -> Result<()> {
        written.cannot(format_args!("write {}", host::shown(&self.journal.path)))
    }

    /// Saves the run, and warns if it is too large to be read again.
    pub fn close(&self, store: &Store, events: &Events) -> Result<(Run, Saved)> {
        let (run, saved) = self.save(store)?;
        if saved.path.metadata().is_ok_and(|file| file.len() > RESULTS_FILE_BYTES) {
            events.warn("the results are saved whole, but are over the limit of 2 GiB that caliper reads; split the spec with --task");
        }
        Ok((run, saved))
    }
}
