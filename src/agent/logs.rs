//! Reads the agents' logs of the user's own conversations, on every core.

use std::cell::Cell;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use jiff::Timestamp;

use super::backend::log::{Conversation, Query, Recorder};
use super::backend::{self, Backend};
use crate::base::events::{Event, Events};
use crate::base::limits::MIB;
use crate::base::{Error, Result, host, text};

/// Each thread may hold one very long line, and more threads than this would only wait for the disk.
const MOST_THREADS: usize = 4;

#[derive(Clone)]
pub struct LogFile {
    pub backend: &'static dyn Backend,
    pub path: PathBuf,
}

impl LogFile {
    /// The logs of `backend` that may have anything from `since` onwards.
    pub fn all_of(backend: &'static dyn Backend, since: Option<Timestamp>) -> Vec<Self> {
        let is_recent = |path: &PathBuf| {
            let modified = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.try_into().ok());
            // A database's latest changes are in another file.
            !host::has_extension(path, &["jsonl"]) || modified.is_none() || modified >= since
        };
        let files = backend.facts().logs.iter().flat_map(|logs| (logs.files)());
        files.filter(is_recent).map(|path| Self { backend, path }).collect()
    }

    pub fn of_every_agent() -> Vec<Self> {
        backend::with_logs().flat_map(|backend| Self::all_of(backend, None)).collect()
    }

    /// The log at `path`, which belongs to the first agent whose reader finds a conversation in it.
    pub fn at(path: &Path) -> Result<Self> {
        let has_a_conversation = |file: &Self| {
            let is_found = Cell::new(false);
            file.read(&Query::default(), &|_| is_found.set(true), &|_| {});
            is_found.get()
        };
        let mut files = backend::with_logs().map(|backend| Self { backend, path: host::absolute(path) });
        files.find(has_a_conversation).ok_or_else(|| {
            Error::input(format!("{} has no conversation that caliper can read", host::shown(path)))
                .hint("name a log that an agent CLI has written; docs/reference/backends.md says where each keeps them")
        })
    }

    /// Gives `deliver` each conversation that `query` admits, and says what was wrong with the file if anything was.
    fn read(&self, query: &Query, deliver: &dyn Fn(Conversation), advance: &dyn Fn(u64)) -> Option<String> {
        let (agent, logs) = (self.backend.facts().name, self.backend.facts().logs.as_ref()?);
        let deliver = |conversation| deliver(Conversation { agent, file: self.path.clone(), ..conversation });
        let mut recorder = Recorder::new(query, &deliver, advance);
        let outcome = (logs.read)(&self.path, &mut recorder);
        recorder.finish();
        let damage = (recorder.damaged > 0).then(|| {
            format!("{} has {} that cannot be read", host::shown(&self.path), text::count(recorder.damaged, "line"))
        });
        outcome.err().map(|error| error.message).or(damage)
    }
}

/// Gives `visit` each conversation in `files` that `query` admits, in no particular order. Returns a sentence about
/// each file that could not be read in full.
pub fn read(
    mut files: Vec<LogFile>,
    query: &Query,
    events: &Events,
    visit: impl FnMut(Conversation) + Send,
) -> Vec<String> {
    // A large file would keep one core busy at the end.
    files.sort_by_cached_key(|file| Reverse(host::stamp(&file.path).0));
    let total: u64 = files.iter().map(|file| host::stamp(&file.path).0).sum();
    events.emit(Event::Planned { total: total.div_ceil(MIB), what: "MiB of logs" });
    let done = AtomicU64::new(0);
    let advance = |bytes| {
        let before = done.fetch_add(bytes, Ordering::Relaxed);
        if before / MIB < (before + bytes) / MIB {
            events.emit(Event::Advanced { position: (before + bytes) / MIB });
        }
    };
    let (queue, visit, damage) = (Mutex::new(files.iter()), Mutex::new(visit), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let deliver = |conversation| visit.lock().unwrap_or_else(PoisonError::into_inner)(conversation);
    let work = || {
        while let Some(file) = next() {
            let found = file.read(query, &deliver, &advance);
            damage.lock().unwrap_or_else(PoisonError::into_inner).extend(found);
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    let mut damage = damage.into_inner().unwrap_or_else(PoisonError::into_inner);
    damage.sort();
    damage
}
