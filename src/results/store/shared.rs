//! What the runs of a large collection have in common: the list of their neighbours, and the doubts about their listing.
//!
//! Each such part is saved once, as `.caliper/results/HASH.shared`, and a run refers to it by that hash. Parts stand
//! among the results, and not among the kept files, because a run cannot be opened without them.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Store, files};
use crate::base::{Error, Result, host};
use crate::results::record::{ListingDoubts, Run, Snapshot};

const EXTENSION: &str = "shared";

/// A run with no more neighbours than this lists them itself, so that its file stands alone.
const MOST_LISTED_NEIGHBOURS: usize = 20;

/// How a saved run refers to the parts that it shares.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shared {
    /// The hash of a list of snapshots.
    skill_snapshots: String,
    stretches: Vec<Stretch>,
    /// The hash of the run's doubts, if it has any.
    listing_doubts: Option<String>,
}

/// The `count` snapshots that start at index `from` of the shared list, and at index `at` of the run's skills.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stretch {
    at: usize,
    from: usize,
    count: usize,
}

/// A neighbour's text is among the kept files, so its snapshot has none.
pub(super) fn is_neighbour(skill: &Snapshot) -> bool {
    skill.files.values().all(|file| file.content.is_none())
}

pub(super) fn has_many_neighbours(run: &Run) -> bool {
    run.skills.iter().filter(|skill| is_neighbour(skill)).count() > MOST_LISTED_NEIGHBOURS
}

pub(super) fn is_part(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

/// Where the part with this `hash` is in a folder of results.
fn place(results: &Path, hash: &str) -> Option<PathBuf> {
    Some(files::place(results, hash)?.with_added_extension(EXTENSION))
}

/// Where the neighbours of `run` are in `list`, which gains those that it lacks.
fn stretches_of<'a>(run: &'a Run, list: &mut IndexSet<&'a Snapshot>) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    for (at, skill) in run.skills.iter().enumerate().filter(|(_, skill)| is_neighbour(skill)) {
        let (from, _) = list.insert_full(skill);
        match stretches.last_mut() {
            Some(last) if (last.at + last.count, last.from + last.count) == (at, from) => last.count += 1,
            _ => stretches.push(Stretch { at, from, count: 1 }),
        }
    }
    stretches
}

impl Store {
    /// Saves what `runs` have in common, and tells how each refers to that. A run shares nothing if it has few
    /// neighbours, or if a part cannot be written.
    pub(super) fn share(&self, runs: &[Run]) -> Vec<Option<Shared>> {
        let mut list = IndexSet::new();
        let stretches: Vec<_> =
            runs.iter().map(|run| has_many_neighbours(run).then(|| stretches_of(run, &mut list))).collect();
        let list = if list.is_empty() { None } else { self.save_part(&list).ok() };
        let refer = |(run, stretches): (&Run, Option<_>)| {
            let (skill_snapshots, stretches) = list.clone().zip(stretches)?;
            let doubts = &run.meta.setup.listing_doubts;
            let listing_doubts = if doubts.is_empty() { None } else { Some(self.save_part(doubts).ok()?) };
            Some(Shared { skill_snapshots, stretches, listing_doubts })
        };
        runs.iter().zip(stretches).map(refer).collect()
    }

    /// Gives the part's hash.
    fn save_part(&self, part: &impl Serialize) -> io::Result<String> {
        let json = serde_json::to_vec(part)?;
        let hash = files::hash_of(&json);
        let path = place(&self.results(), &hash).ok_or(io::ErrorKind::InvalidInput)?;
        if !fs::read(&path).is_ok_and(|saved| saved == json) {
            super::write_atomically(&path, |file| file.write_all(&json))?;
        }
        Ok(hash)
    }

    /// Whether the parts that `shared` refers to are still there.
    pub(super) fn has_parts(&self, shared: &Shared) -> bool {
        let mut hashes = shared.listing_doubts.iter().chain([&shared.skill_snapshots]);
        hashes.all(|hash| place(&self.results(), hash).is_some_and(|path| path.is_file()))
    }
}

/// What the runs that were read so far hold, so that memory has one copy of it however their files were laid out.
#[derive(Default)]
pub struct Pool {
    /// The shared lists, by their hashes.
    lists: HashMap<String, Vec<Arc<Snapshot>>>,
    snapshots: HashSet<Arc<Snapshot>>,
    doubts: HashSet<Arc<ListingDoubts>>,
}

impl Pool {
    /// Gives `run`, which was read from `path`, the parts that it shares.
    pub(super) fn complete(&mut self, run: &mut Run, shared: Option<Shared>, path: &Path) -> Result<()> {
        for snapshot in run.skills.iter_mut().chain(&mut run.plugins) {
            intern(snapshot, &mut self.snapshots);
        }
        if let Some(Shared { skill_snapshots: hash, stretches, listing_doubts }) = shared {
            if !self.lists.contains_key(&hash) {
                self.lists.insert(hash.clone(), read_part(&hash, path)?);
            }
            for Stretch { at, from, count } in stretches {
                let skills = self.lists[&hash].get(from..from.saturating_add(count));
                let Some(skills) = skills.filter(|_| at <= run.skills.len()) else {
                    let why = "its `shared.stretches` do not fit its skills";
                    return Err(Error::input(format!("{} is not a results file: {why}", host::shown(path))));
                };
                run.skills.splice(at..at, skills.iter().cloned());
            }
            if let Some(hash) = listing_doubts {
                run.meta.setup.listing_doubts = read_part(&hash, path)?;
            }
        }
        intern(&mut run.meta.setup.listing_doubts, &mut self.doubts);
        Ok(())
    }
}

/// Replaces `value` with its equal in `known`, or adds it there.
fn intern<T: Eq + Hash>(value: &mut Arc<T>, known: &mut HashSet<Arc<T>>) {
    match known.get(value) {
        Some(equal) => *value = Arc::clone(equal),
        None => _ = known.insert(Arc::clone(value)),
    }
}

/// Reads a part of the run at `run`. It is in the folder of results around that file, or else in the store's.
fn read_part<T: DeserializeOwned>(hash: &str, run: &Path) -> Result<T> {
    let folders = [host::real(run).with_file_name("").with_file_name(""), Store::of_file(run)?.results()];
    let paths: Vec<_> = folders.iter().filter_map(|folder| place(folder, hash)).collect();
    let mut fault = "is missing";
    for json in paths.iter().filter_map(|path| fs::read(path).ok()) {
        match serde_json::from_slice(&json) {
            Ok(part) if files::hash_of(&json) == hash => return Ok(part),
            _ => fault = "is damaged",
        }
    }
    let part = paths.last().map_or(hash.to_owned(), |path| host::shown(path));
    Err(Error::input(format!("{} needs {part}, which it shares with other runs and which {fault}", host::shown(run)))
        .hint("copy that file from where the run was made; `report --format json --output FILE` there saves a run that stands alone"))
}
