//! Removes old runs, and then the kept files that no run refers to.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use walkdir::WalkDir;

use super::files::HASH_PREFIX;
use super::{RunHistory, Store, StoredRun, Summary, experiment, shared};
use crate::base::{Blamed, Error, Result, host};
use crate::results::record::{Attempt, Labeller};

const HASH_DIGITS: usize = 64;

/// Which runs stay. One stays if either rule says so.
pub struct KeepRules {
    /// How many of the latest runs of each arm.
    pub latest: usize,
    pub since: Option<Timestamp>,
}

/// The runs to consider.
pub struct Selection {
    pub history: RunHistory,
    /// The file of the one run that the user has named, which a person's labels do not protect.
    pub named: Option<PathBuf>,
}

/// What pruning removes.
#[derive(Default, Serialize)]
pub struct Pruning {
    pub runs: Vec<PathBuf>,
    /// The experiments that point at one of the runs.
    pub experiments: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    pub bytes: u64,
    /// The runs that stay only because a person has labelled their attempts, as `SPEC@RUN_ID`.
    pub labelled: Vec<String>,
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

impl Store {
    /// A run that cannot be read stays, since its age is not known.
    pub fn plan_pruning(&self, selections: &[Selection], retention: &KeepRules) -> Result<Pruning> {
        let entries: Vec<_> = self.all_series().iter().flat_map(|series| self.entries(series)).collect();
        // Its latest files may not be in its journal yet.
        if let Some(live) = entries.iter().find(|entry| entry.is_live()) {
            let message = format!("the run {} is still going", live.reference());
            return Err(Error::environment(message).hint("nothing was removed; prune when it has ended"));
        }
        let (mut pruning, mut labelled) = (Pruning::default(), Vec::new());
        for Selection { history, named } in selections {
            for entry in self.expired(history, retention) {
                match named {
                    Some(path) if *path != entry.path => {}
                    None if has_a_persons_label(&entry) => labelled.push(entry),
                    _ => {
                        // A run may have both a results file and a journal.
                        let saved = self.results().join(&entry.series).join(format!("{}.json", entry.id));
                        let paths = [entry.path, saved.with_extension(super::journal::EXTENSION), saved];
                        pruning.runs.extend(paths.into_iter().filter(|path| path.exists()));
                    }
                }
            }
        }
        labelled.retain(|entry| !pruning.runs.contains(&entry.path));
        pruning.labelled = labelled.iter().map(StoredRun::reference).collect();
        pruning.runs.sort();
        pruning.runs.dedup();
        pruning.experiments = files_in(&self.experiments());
        pruning.experiments.retain(|path| experiment::points_at_any(path, &pruning.runs));

        let all = files_in(&self.results()).into_iter().chain(entries.into_iter().map(|entry| entry.path));
        let (parts, staying): (BTreeSet<_>, _) =
            all.filter(|path| !pruning.runs.contains(path)).partition(|path| shared::is_part(path));
        let mut wanted = HashSet::new();
        // The runs come first, since a part that they share keeps its files only if one of them refers to it.
        for path in staying.into_iter().chain(parts) {
            if shared::is_part(&path) && !wanted.contains(path.file_stem().unwrap_or_default().as_encoded_bytes()) {
                pruning.files.push(path);
            } else {
                wanted.extend(hashes_in(&fs::read(&path).cannot(format_args!("read {}", host::shown(&path)))?));
            }
        }
        let is_wanted = |path: &PathBuf| wanted.contains(path.file_name().unwrap_or_default().as_encoded_bytes());
        pruning.files.extend(files_in(&self.files_folder()).into_iter().filter(|path| !is_wanted(path)));
        pruning.bytes = pruning.paths().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
        Ok(pruning)
    }

    /// The runs of `history` that `retention` does not keep.
    fn expired(&self, history: &RunHistory, retention: &KeepRules) -> Vec<StoredRun> {
        let (mut expired, mut newer) = (Vec::new(), Vec::<Summary>::new());
        for (entry, summary) in self.runs_of(history).into_iter().rev() {
            let Ok(summary) = summary else { continue };
            let is_alike = |other: &&Summary| other.has_scope_of(&summary) && other.spec_path == summary.spec_path;
            let is_copy = newer.iter().any(|other| other.is_same_run_as(&summary));
            let displacing = newer.iter().filter(is_alike).take_while(|other| !other.is_same_run_as(&summary));
            let is_recent = retention.since.is_some_and(|since| summary.timestamp >= since);
            if !is_recent && displacing.count() >= retention.latest {
                expired.push(entry);
            }
            // A run that broke off, or that only judged older attempts again, is no reason to give up another.
            let has_score = summary.success.total + summary.activation.total > 0;
            if has_score && !is_copy && !summary.interrupted && summary.regraded_from.is_none() {
                newer.push(summary);
            }
        }
        expired
    }
}

/// Labels are filed apart from the runs, so the index does not know of them.
fn has_a_persons_label(entry: &StoredRun) -> bool {
    let is_labelled = |attempt: &Attempt| attempt.label.as_ref().is_some_and(|label| label.by == Labeller::Person);
    super::load(&entry.path).is_ok_and(|run| run.attempts().any(is_labelled))
}

/// Taken from the bytes, so that a run which is damaged, or of a later format, keeps its files too.
fn hashes_in(results: &[u8]) -> Vec<Vec<u8>> {
    let starts = memchr::memmem::find_iter(results, HASH_PREFIX).map(|found| found + HASH_PREFIX.len());
    starts.filter_map(|start| results.get(start..start + HASH_DIGITS)).map(<[u8]>::to_vec).collect()
}

impl Pruning {
    /// What refers to a thing comes before it, so that an interruption leaves nothing dangling.
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.experiments.iter().chain(&self.runs).chain(&self.files)
    }

    pub fn carry_out(&self) -> Result<()> {
        self.paths().try_for_each(|path| fs::remove_file(path).cannot(format_args!("remove {}", host::shown(path))))
    }
}
