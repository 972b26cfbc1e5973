//! A run under way, which jobs add to and which is journalled as they do.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Journal, Saved, Store};
use crate::base::{Blamed, Result, host};
use crate::results::record::{Attempt, Run};

pub struct Recorder {
    run: Mutex<Run>,
    /// A control of `decay` writes to the journal of its base.
    journal: Arc<Journal>,
    is_nested: bool,
}

impl Recorder {
    /// Starts a journal for each of `runs`, and gives a recorder for each run and each control, in their order. A spec's
    /// name means its latest run, so the arms with the skill as it stands get their ids last.
    pub fn open_all(store: &Store, runs: Vec<Run>) -> Result<Vec<Self>> {
        let runs = Run::nest_controls(runs);
        let shared = store.share(&runs);
        let mut runs: Vec<_> = runs.into_iter().zip(shared).enumerate().collect();
        runs.sort_by_key(|(_, (run, _))| run.meta.is_base());
        let mut recorders = BTreeMap::new();
        for (index, (mut run, shared)) in runs {
            let journal = Arc::new(store.begin(&mut run, shared.as_ref())?);
            for (run, is_nested) in run.unnest().zip([false, true]) {
                let recorder = Self { run: Mutex::new(run), journal: Arc::clone(&journal), is_nested };
                recorders.insert((index, is_nested), recorder);
            }
        }
        Ok(recorders.into_values().collect())
    }

    /// Saves each run as it is, whether or not the others can be saved.
    pub fn save_all(recorders: &[Self], store: &Store) -> Vec<Result<(Run, Saved)>> {
        let runs = Run::nest_controls(recorders.iter().map(|recorder| std::mem::take(&mut *recorder.run())));
        let journals = recorders.iter().filter(|recorder| !recorder.is_nested).map(|recorder| &recorder.journal);
        let save = |(mut run, journal): (Run, &Arc<Journal>)| store.finish(&mut run, journal).map(|saved| (run, saved));
        runs.into_iter().zip(journals).map(save).collect()
    }

    pub fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The run gets the attempt even if the journal cannot be written.
    pub fn record(&self, task: usize, mut attempt: Attempt) -> Result<()> {
        let written = self.journal.record(self.is_nested, task, &mut attempt);
        self.run().record(task, attempt);
        written.cannot(format_args!("write {}", host::shown(&self.journal.path)))
    }

    /// Fills the open slots with the attempts of `duplicate_of`, an arm that is the same in every way.
    pub fn copy_from(&self, duplicate_of: &Run) -> Result<()> {
        let open = self.run().open_slots();
        let mut written = Ok(());
        for (task, number) in open {
            if let Some(attempt) = duplicate_of.tasks[task].attempt(number) {
                written = written.and(self.record(task, attempt.copied_from(&duplicate_of.meta)));
            }
        }
        written
    }
}
