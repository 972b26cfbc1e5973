//! Finds the file of the run that a user names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::id::Start;
use super::{Store, Summary, journal};
use crate::base::{Error, Result, host, text};
use crate::input::spec::cases::Cases;
use crate::input::spec::{self, import};
use crate::results::record::{ArmKind, Meta};

/// A run in the store, not yet read.
#[derive(Clone, Debug)]
pub struct StoredRun {
    /// The file's stem.
    pub id: String,
    pub series: String,
    pub path: PathBuf,
}

/// The runs of one spec. Specs with the same name share a folder of the store, but not a history.
#[derive(Clone, Debug)]
pub struct RunHistory {
    pub series: String,
    /// As [`Meta::spec_path`]. `None` for every spec of that name.
    pub spec_path: Option<PathBuf>,
}

impl RunHistory {
    /// The history that a run belongs to.
    pub fn of(meta: &Meta) -> Self {
        Self { series: meta.series(), spec_path: meta.spec_path.clone() }
    }
}

impl StoredRun {
    /// What a user calls it.
    pub fn reference(&self) -> String {
        format!("{}@{}", self.series, self.id)
    }

    /// Whether caliper chose the file's name.
    pub fn is_named_by_id(&self) -> bool {
        Start::of(&self.id).is_some()
    }

    pub fn is_journal(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == journal::EXTENSION)
    }

    pub fn is_live(&self) -> bool {
        self.is_journal() && journal::is_live(&self.path)
    }
}

/// Whether `path` is named as a results file or a journal is.
fn is_results(path: &Path) -> bool {
    host::has_extension(path, &["json", journal::EXTENSION])
}

/// The name of the spec that an eval file or a folder of cases runs as.
fn name_if_converted(path: &Path) -> Option<String> {
    import::name_if_eval_file(path).or_else(|| Some(Cases::at(path)?.name))
}

impl Store {
    /// The names under which runs are saved, sorted.
    pub fn all_series(&self) -> Vec<String> {
        let folders = host::entries(&self.results()).filter(|path| path.is_dir());
        let mut names: Vec<_> = folders.map(|path| host::file_name(&path).into_owned()).collect();
        names.sort();
        names
    }

    /// The runs of a series, by their names. [`Self::summaries`] gives them by age.
    pub fn entries(&self, series: &str) -> Vec<StoredRun> {
        let mut entries: BTreeMap<_, StoredRun> = BTreeMap::new();
        let written = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        for path in host::entries(&self.results().join(series)) {
            let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            // A run has both files while it is being resumed, or if it was killed just after saving.
            if is_results(&path) && entries.get(&id).is_none_or(|other| written(&other.path) < written(&path)) {
                entries.insert(id.clone(), StoredRun { id, series: series.to_owned(), path });
            }
        }
        // A run that could not be saved here has left its journal, which may lack attempts.
        for entry in entries.values_mut().filter(|entry| entry.is_journal()) {
            let rescued = self.rescue_paths(series, &entry.id).into_iter().filter(|path| host::is_own_file(path));
            if let Some(path) =
                rescued.max_by_key(|path| written(path)).filter(|path| written(path) >= written(&entry.path))
            {
                entry.path = path;
            }
        }
        entries.into_values().collect()
    }

    pub fn entry(&self, series: &str, id: &str) -> Result<StoredRun> {
        let found = self.entries(series).into_iter().find(|entry| entry.id == id);
        found.ok_or_else(|| Error::input(format!("the run {series}@{id} is gone")))
    }

    /// How a run names the spec or the eval file at `path`.
    pub fn spec_path(&self, path: &Path) -> PathBuf {
        let real = host::real(path);
        pathdiff::diff_paths(&real, host::real(&self.root)).unwrap_or(real)
    }

    /// The runs of a history, oldest first. One that does not name its spec, or whose spec has since
    /// been moved, may be of any spec of that name.
    pub fn runs_of(&self, history: &RunHistory) -> Vec<(StoredRun, Result<Summary>)> {
        self.runs_up_to(history, u64::MAX)
    }

    /// As [`Self::runs_of`], without the runs whose files have more than `largest` bytes. Those are not read.
    pub fn runs_up_to(&self, history: &RunHistory, largest: u64) -> Vec<(StoredRun, Result<Summary>)> {
        let is_of_another = |summary: &Summary| {
            let paths = summary.spec_path.as_ref().zip(history.spec_path.as_ref());
            paths.is_some_and(|(its, wanted)| its != wanted && self.root.join(its).exists())
        };
        let mut runs = self.summaries_up_to(&history.series, largest);
        runs.retain(|(_, summary)| !summary.as_ref().is_ok_and(is_of_another));
        runs
    }

    /// The history that a spec's name or path means.
    pub fn history_named(&self, name: &str) -> Result<RunHistory> {
        let path = Path::new(name);
        let series = match name_if_converted(path) {
            Some(series) => series,
            None if name.contains('/') || host::has_extension(path, &["yaml", "yml"]) => spec::name_of(path)?,
            None => name.to_owned(),
        };
        let is_file = series != name && (path.is_file() || Cases::at(path).is_some());
        let history = RunHistory { series, spec_path: is_file.then(|| self.spec_path(path)) };
        if !self.entries(&history.series).is_empty() {
            if is_file && self.runs_of(&history).is_empty() {
                return Err(Error::input(format!("no runs of {name} in {}", host::shown(&self.results())))
                    .hint(format!("those saved as `{}` are of another spec with that name", history.series)));
            }
            return Ok(history);
        }
        let series = history.series;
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

    /// The file of what was saved last: its experiment, or its one run.
    pub fn latest(&self) -> Result<PathBuf> {
        let runs = self.all_series().into_iter().flat_map(|series| self.summaries(&series));
        let done =
            runs.filter(|(run, _)| !run.is_live()).filter_map(|(run, summary)| Some((run, summary.ok()?.timestamp)));
        let last = done.max_by_key(|(_, ended)| *ended).map(|(run, _)| run);
        let none = || Error::input(format!("no runs in {}", host::shown(&self.results()))).hint("name a results file");
        let run = last.ok_or_else(none)?.path;
        Ok(self.experiment_with(&run).unwrap_or(run))
    }

    /// The file that `reference` means: a path, or `NAME` with an optional `@which`.
    pub fn resolve(&self, reference: &str) -> Result<PathBuf> {
        let path = Path::new(reference);
        let is_spec = host::has_extension(path, &["yaml", "yml"]) || name_if_converted(path).is_some();
        let is_other_file = path.exists() && !path.is_dir() && self.entries(reference).is_empty();
        if !is_spec && (is_results(path) || is_other_file) {
            return Ok(path.to_owned());
        }
        let split = reference
            .rsplit_once('@')
            .filter(|(_, which)| !which.contains('/') && !is_spec && self.entries(reference).is_empty());
        let (name, which) = split.unwrap_or((reference, "latest"));
        self.pick(&self.history_named(name)?, which)
    }

    /// One run of a history: an id, or `latest`, `previous`, `ablated`, `control`, `against` or `full`.
    pub fn pick(&self, history: &RunHistory, which: &str) -> Result<PathBuf> {
        let series = &history.series;
        if let Some(entry) = self.entries(series).into_iter().find(|entry| entry.id == which.trim_end_matches(".json"))
        {
            return Ok(entry.path);
        }
        let mut history = history.clone();
        if which != "latest" && history.spec_path.is_none() {
            // A bare name means the spec of that name which was run last.
            let last_run = self.summaries(series).into_iter().rev().find_map(|(_, summary)| summary.ok());
            history.spec_path = last_run.and_then(|run| run.spec_path);
        }
        let runs = self.runs_of(&history);
        // A run that is still going is the latest only if there is no other.
        let (live, done): (Vec<_>, Vec<_>) =
            runs.iter().rev().map(|(entry, _)| entry.clone()).partition(StoredRun::is_live);
        let newest_first = || {
            let done = runs.iter().rev().filter(|(entry, _)| !entry.is_live());
            done.filter_map(|(entry, summary)| Some((entry.clone(), summary.as_ref().ok()?)))
        };
        let newest =
            |is_meant: fn(&Summary) -> bool| newest_first().find(|(_, run)| is_meant(run)).map(|(entry, _)| entry);
        // Another arm or engine that was run in between is not what an edit is to be set against.
        let previous = || {
            let mut runs = newest_first();
            let Some((_, latest)) = runs.next() else { return done.get(1).cloned() };
            let mut runs = runs.filter(|(_, run)| !run.is_same_run_as(latest) && run.has_same_engine(latest));
            let same_variant = |(_, run): &(StoredRun, &Summary)| run.has_same_variant(latest);
            // The other arms of the same command ran beside it, not before it.
            let mut others = runs.clone().filter(|(_, run)| !run.is_other_arm_of(latest));
            let found = runs.find(|(_, run)| run.has_scope_of(latest)).or_else(|| others.clone().find(same_variant));
            found.or_else(|| others.next()).map(|(entry, _)| entry)
        };
        let (found, missing) = match which {
            "latest" => (done.first().or(live.first()).cloned(), "no run".to_owned()),
            "previous" => (previous(), "only one run on the engine of its latest".to_owned()),
            "ablated" => (newest(|run| !run.ablated.is_empty()), "no run with --ablate or --control".to_owned()),
            "control" => (newest(|run| run.arm == ArmKind::Control), "no run with --control".to_owned()),
            "against" => (newest(|run| run.arm.against().is_some()), "no run with --against".to_owned()),
            "full" => (newest(Summary::is_full), "no run without --ablate".to_owned()),
            id => (None, format!("no run `{id}`")),
        };
        found.map(|entry| entry.path).ok_or_else(|| {
            Error::input(format!("`{series}` has {missing}"))
                .hint(format!("`caliper list {}` shows its runs", text::shell_word(series)))
        })
    }
}
