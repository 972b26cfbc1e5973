//! A run in progress: one line for the run, then one for each attempt as it finishes.
//!
//! A later line for the same attempt replaces an earlier one. The writer holds a lock on the file,
//! which is how a reader tells a live run from one that was killed.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::format::SavedRun;
use super::format::decay::{self, SavedConversation};
use super::shared::{Pool, Shared};
use crate::base::transcript::{SavedStep, Step};
use crate::base::{Blamed, Error, Result, host};
use crate::results::record::{Attempt, Body, ChangedFile, Detail, Run, TaskRecord, TurnText};

pub const EXTENSION: &str = "journal";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry<'a> {
    Run(Box<SavedRun<'a>>),
    Attempt {
        task: usize,
        /// Whether it belongs to the control that is nested in the run.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_of_control: bool,
        /// The attempt's record, with an empty body.
        record: Box<Attempt>,
        /// Read only by [`Line::detail`].
        #[serde(skip_deserializing)]
        detail: TerseDetail<'a>,
    },
    /// How format 1 wrote a conversation of `decay`.
    Conversation {
        index: usize,
        record: Box<SavedConversation>,
    },
}

/// Reads back as a [`Detail`].
#[derive(Default, Serialize)]
struct TerseDetail<'a> {
    output: &'a str,
    transcript: Option<Vec<SavedStep<'a>>>,
    changed_files: &'a [ChangedFile],
    render_output: &'a str,
    turns: &'a [TurnText],
}

pub struct Journal {
    pub path: PathBuf,
    /// The parts that its run shares with others, and that it leaves out.
    pub(super) shared: Option<Shared>,
    file: Arc<File>,
    /// Where the last whole line ends. A line that fails halfway is overwritten by the next.
    end: Mutex<u64>,
}

impl Journal {
    /// Writes all that `run` has so far to a new journal at `path`. It appears whole or not at all,
    /// and takes the place of an existing one only if `replace` is set.
    pub(super) fn create(path: &Path, run: &mut Run, shared: Option<&Shared>, replace: bool) -> io::Result<Self> {
        let (file, temporary) = super::temporary_beside(path)?.into_parts();
        file.lock()?;
        let journal = Self { path: path.to_owned(), shared: shared.cloned(), file: Arc::new(file), end: Mutex::new(0) };
        let attempts: Vec<_> = tasks_of(run).map(|(.., task)| std::mem::take(&mut task.attempts)).collect();
        let header = journal.append(&Entry::Run(Box::new(SavedRun::of(run, shared))));
        tasks_of(run).zip(attempts).for_each(|((.., task), attempts)| task.attempts = attempts);
        header?;
        for (is_of_control, index, task) in tasks_of(run) {
            task.attempts.iter_mut().try_for_each(|attempt| journal.record(is_of_control, index, attempt))?;
        }
        journal.file.sync_data()?;
        if replace { temporary.persist(path) } else { temporary.persist_noclobber(path) }
            .map_err(|error| error.error)?;
        Ok(journal)
    }

    fn append(&self, entry: &Entry) -> io::Result<Line> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        let mut end = self.end.lock().unwrap_or_else(PoisonError::into_inner);
        self.file.write_all_at(&line, *end)?;
        let offset = *end;
        *end += line.len() as u64;
        Ok(Line { file: Arc::clone(&self.file), offset, length: line.len() })
    }

    /// Appends `attempt`, whose bulk from then on is read from here when it is needed.
    pub fn record(&self, is_of_control: bool, task: usize, attempt: &mut Attempt) -> io::Result<()> {
        let whole = attempt.body.get()?;
        let transcript = whole.transcript.as_ref().map(|steps| steps.iter().map(Step::terse).collect());
        let detail = TerseDetail {
            output: &whole.output,
            transcript,
            changed_files: &whole.changed_files,
            render_output: &whole.render_output,
            turns: &whole.turns,
        };
        let record = Box::new(Attempt { body: Body::default(), ..attempt.clone() });
        attempt.body = self.append(&Entry::Attempt { task, is_of_control, record, detail })?.detail();
        Ok(())
    }

    /// Once the run is saved.
    pub fn discard(&self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The tasks of `run` and of its control, each after whether it is the control's and its index.
fn tasks_of(run: &mut Run) -> impl Iterator<Item = (bool, usize, &mut TaskRecord)> {
    let of_control = run.control.iter_mut().flat_map(|control| control.tasks.iter_mut().enumerate());
    let own = run.tasks.iter_mut().enumerate().map(|(index, task)| (false, index, task));
    own.chain(of_control.map(|(index, task)| (true, index, task)))
}

/// Where an entry stands in a journal.
struct Line {
    file: Arc<File>,
    offset: u64,
    length: usize,
}

impl Line {
    fn read<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut line = vec![0; self.length];
        self.file.read_exact_at(&mut line, self.offset)?;
        Ok(serde_json::from_slice(&line)?)
    }

    /// The bulk of its attempt.
    fn detail(self) -> Body {
        #[derive(Deserialize)]
        struct Whole {
            attempt: Fields,
        }
        #[derive(Deserialize)]
        struct Fields {
            detail: Detail,
        }
        Body::Stored(Arc::new(move || Ok(self.read::<Whole>()?.attempt.detail)))
    }
}

/// Whether a run is still writing the journal at `path`.
pub fn is_live(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// The run that a journal holds, marked as interrupted. A kill may have torn its last line, which is passed over.
pub fn recover(path: &Path, pool: &mut Pool) -> Result<Run> {
    let file = Arc::new(File::open(path).bad_input(path.display())?);
    let mut lines = BufReader::new(&*file).split(b'\n');
    let first = lines.next().transpose().bad_input(path.display())?.unwrap_or_default();
    let Ok(Entry::Run(run)) = serde_json::from_slice(&first) else {
        return Err(Error::input(format!("{} is damaged: its first line does not describe a run", host::shown(path))));
    };
    super::check_version(run.schema_version, path)?;
    let (mut run, mut offset) = (run.into_run(path, pool)?, first.len() as u64 + 1);
    let (mut lines, places) = ((2..).zip(lines).peekable(), decay::places(&run));
    while let Some((number, line)) = lines.next() {
        let line = line.bad_input(path.display())?;
        let place = Line { file: Arc::clone(&file), offset, length: line.len() };
        let is_sound = match serde_json::from_slice(&line) {
            Ok(Entry::Attempt { task, is_of_control, record, .. }) if task < run.tasks.len() => {
                run.record_on(is_of_control, task, Attempt { body: place.detail(), ..*record });
                true
            }
            Ok(Entry::Conversation { index, record }) => record.add_to(&mut run, places.get(index).copied()).is_ok(),
            _ => false,
        };
        if !is_sound && lines.peek().is_some() {
            run.warnings.insert(format!("line {number} of the run's journal was damaged, and what it held is lost"));
        }
        offset += line.len() as u64 + 1;
    }
    let written = file.metadata().and_then(|metadata| metadata.modified()).ok();
    run.meta.timestamp = written.and_then(|time| Timestamp::try_from(time).ok()).unwrap_or(run.meta.timestamp);
    run.meta.completion.interrupted = true;
    run.meta.completion.stopped =
        Some(if is_live(path) { "it is still running" } else { "caliper was killed before it could finish" }.into());
    run.update_meta();
    Ok(run)
}
