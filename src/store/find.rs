//! From what a user calls a run to its file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Store, journal};
use crate::error::{Error, Result};
use crate::sys::host;
use crate::{spec, text};

/// A run in the store, not yet read.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The file's stem.
    pub id: String,
    pub path: PathBuf,
}

impl Entry {
    pub fn is_journal(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == journal::EXTENSION)
    }

    pub fn is_live(&self) -> bool {
        self.is_journal() && journal::is_live(&self.path)
    }
}

/// Runs of one second are `…Z`, `…Z-2`, … `…Z-10`, in that order.
fn order(id: &str) -> (String, u32) {
    let numbered = id.rsplit_once("Z-").and_then(|(second, n)| Some((format!("{second}Z"), n.parse().ok()?)));
    numbered.unwrap_or_else(|| (id.to_owned(), 1))
}

/// Whether `path` is named as a results file or a journal is.
fn is_results(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json" || extension == journal::EXTENSION)
}

impl Store {
    /// The names under which runs are saved, sorted.
    pub fn all_series(&self) -> Vec<String> {
        let folders = self.results().read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
        let mut names: Vec<_> = folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// The runs of a series, oldest first.
    pub fn entries(&self, series: &str) -> Vec<Entry> {
        let mut entries: BTreeMap<_, Entry> = BTreeMap::new();
        let written = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        for path in self.results().join(series).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            // A run has both files while it is being resumed, or if it was killed just after saving.
            if is_results(&path) && entries.get(&order(&id)).is_none_or(|other| written(&other.path) < written(&path)) {
                entries.insert(order(&id), Entry { id, path });
            }
        }
        entries.into_values().collect()
    }

    /// The series that a spec's name or path means.
    pub fn series_named(&self, name: &str) -> Result<String> {
        let is_path = name.contains('/') || [".yaml", ".yml"].iter().any(|end| name.ends_with(end));
        let series = if is_path { spec::name_of(Path::new(name))? } else { name.to_owned() };
        if !self.entries(&series).is_empty() {
            return Ok(series);
        }
        let all_series = self.all_series();
        let known: Vec<&str> = all_series.iter().map(String::as_str).collect();
        let related =
            known.iter().filter(|other| other.strip_prefix(&series).is_some_and(|rest| rest.starts_with('.')));
        let hint = match related.collect::<Vec<_>>() {
            _ if known.is_empty() => {
                "runs are saved by `caliper run`, under the nearest folder with .caliper or .git".to_owned()
            }
            related if related.is_empty() => text::suggest(&series, &known, "specs with runs"),
            related => format!("rehearsals and decay runs are kept apart; in its place, write {}", text::list(related)),
        };
        Err(Error::input(format!("no runs of `{series}` in {}", host::shown(&self.results()))).hint(hint))
    }

    /// The file that `reference` means: a path, or `NAME` with an optional `@which`.
    pub fn resolve(&self, reference: &str) -> Result<PathBuf> {
        let path = Path::new(reference);
        let is_spec = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        if is_results(path) || (!is_spec && path.exists() && !path.is_dir() && self.entries(reference).is_empty()) {
            return Ok(path.to_owned());
        }
        let split = reference
            .rsplit_once('@')
            .filter(|(_, which)| !which.contains('/') && !is_spec && self.entries(reference).is_empty());
        let (name, which) = split.unwrap_or((reference, "latest"));
        self.pick(&self.series_named(name)?, which)
    }

    /// One run of a series: an id, or `latest`, `previous`, `ablated` or `full`.
    pub fn pick(&self, series: &str, which: &str) -> Result<PathBuf> {
        let entries = self.entries(series);
        if let Some(entry) = entries.iter().find(|entry| entry.id == which.trim_end_matches(".json")) {
            return Ok(entry.path.clone());
        }
        // A run that is still going is the latest only if there is no other.
        let (live, done): (Vec<_>, Vec<_>) = entries.into_iter().rev().partition(Entry::is_live);
        let newest_first = || {
            let summaries = self.summaries(series).into_iter().rev().filter(|(entry, _)| !entry.is_live());
            summaries.filter_map(|(entry, summary)| Some((entry, summary.ok()?)))
        };
        let ablated =
            |wanted: bool| newest_first().find(|(_, run)| run.ablated.is_empty() != wanted).map(|(entry, _)| entry);
        // A control arm that was run in between is not what an edit is to be set against.
        let like_the_latest = || {
            let mut runs = newest_first();
            let (_, latest) = runs.next()?;
            runs.find(|(_, run)| run.has_scope_of(&latest)).map(|(entry, _)| entry)
        };
        let (found, missing) = match which {
            "latest" => (done.into_iter().chain(live).next(), "no run".to_owned()),
            "previous" => (like_the_latest().or(done.into_iter().nth(1)), "only one run".to_owned()),
            "ablated" => (ablated(true), "no run with --ablate".to_owned()),
            "full" => (ablated(false), "no run without --ablate".to_owned()),
            id => (None, format!("no run `{id}`")),
        };
        found.map(|entry| entry.path).ok_or_else(|| {
            Error::input(format!("`{series}` has {missing}"))
                .hint(format!("`caliper list {}` shows its runs", text::shell_word(series)))
        })
    }
}
