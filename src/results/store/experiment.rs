//! An experiment's JSON: which runs one command made, and how they compare.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::SavedEngines;
use super::id::Start;
use super::{Pool, Portable, SCHEMA_VERSION, SHARED_SCHEMA_VERSION, Saved, Store, shared};
use crate::base::limits::RESULTS_FILE_BYTES;
use crate::base::{Blamed, Error, Result, host, json, text};
use crate::results::analysis::activation::{MatrixRow, Takeover};
use crate::results::analysis::compare::{Comparison, Measure};
use crate::results::analysis::experiment::{ExperimentResults, Paid};
use crate::results::analysis::scores::Aggregate;
use crate::results::analysis::sections::{Need, SectionResult};
use crate::results::analysis::stats::Interval;
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::{RemovedSection, Run, Shard};

#[derive(Serialize)]
pub struct SavedExperiment<'a> {
    schema_version: u32,
    runs: Vec<SavedArm<'a>>,
    comparisons: Vec<SavedComparison<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sections: Vec<SavedSection<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    engines: Vec<SavedEngines<'a>>,
    wanted_against_loaded: Vec<MatrixRow>,
    takeover: Option<Takeover<'a>>,
    warnings: &'a [Warning],
    paid: &'a Paid,
}

/// The fields with which JSON names one run among several.
#[derive(Serialize)]
pub struct RunName<'a> {
    spec: &'a str,
    backend: &'a str,
    model: Option<&'a str>,
    arm: String,
}

impl<'a> RunName<'a> {
    pub fn of(Run { meta, .. }: &'a Run) -> Self {
        Self {
            spec: &meta.spec,
            backend: &meta.agent.backend,
            model: meta.agent.model.as_deref(),
            arm: meta.arm_label(),
        }
    }
}

#[derive(Serialize)]
struct SavedArm<'a> {
    #[serde(flatten)]
    name: RunName<'a>,
    path: &'a Path,
    aggregate: Lazy<'a, Run>,
    id: Option<&'a str>,
    spec_path: Option<&'a Path>,
    under_test: Option<&'a str>,
    rehearsal: bool,
    interrupted: bool,
    shard: Option<Shard>,
    warnings: BTreeSet<String>,
    /// The whole run, in a file that may be opened where `path` leads nowhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    results: Option<Portable<'a>>,
}

#[derive(Serialize)]
struct SavedComparison<'a> {
    spec: &'a str,
    backend: &'a str,
    model: Option<&'a str>,
    a_arm: String,
    b_arm: String,
    #[serde(flatten)]
    comparison: Lazy<'a, Comparison<'a>>,
}

/// Something whose JSON may name every neighbour. It is worked out only as it is written, so that memory holds one
/// at a time.
struct Lazy<'a, T> {
    of: &'a T,
    neighbours: Neighbours,
}

/// Whether an experiment's JSON says of each run what every one of its neighbours did.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Neighbours {
    Listed,
    /// This is for the store's copy of a large experiment, which is read only to find its runs.
    LeftOut,
}

impl Serialize for Lazy<'_, Run> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.neighbours {
            Neighbours::Listed => Aggregate::of(self.of).serialize(serializer),
            Neighbours::LeftOut => Aggregate::of(self.of).without_idle_skills().serialize(serializer),
        }
    }
}

impl Serialize for Lazy<'_, Comparison<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.neighbours == Neighbours::Listed {
            return self.of.serialize(serializer);
        }
        let mut comparison = serde_json::to_value(self.of).map_err(S::Error::custom)?;
        for (object, key) in [("", "a_skills"), ("", "b_skills"), ("/a", "listing_doubts"), ("/b", "listing_doubts")] {
            if let Some(Value::Object(fields)) = comparison.pointer_mut(object) {
                fields.shift_remove(key);
            }
        }
        comparison.serialize(serializer)
    }
}

#[derive(Serialize)]
struct SavedSection<'a> {
    #[serde(flatten)]
    name: RunName<'a>,
    #[serde(flatten)]
    lacked: &'a RemovedSection,
    verdict: Need,
    measure: Measure,
    with: Option<f64>,
    without: Option<f64>,
    effect: Option<f64>,
    interval: Option<Interval>,
    p_value: Option<f64>,
    broken_tasks: &'a IndexSet<&'a str>,
}

impl<'a> SavedSection<'a> {
    fn new(section: &'a SectionResult) -> Self {
        let (measure, test) = section.effect();
        Self {
            name: RunName::of(section.run),
            lacked: section.lacked,
            verdict: section.worth.need,
            measure,
            with: test.b_mean,
            without: test.a_mean,
            effect: test.delta,
            interval: test.interval,
            p_value: test.p_value,
            broken_tasks: &section.worth.broken_tasks,
        }
    }
}

impl<'a> SavedExperiment<'a> {
    /// `paths` are those of the runs, in their order.
    pub fn new(results: &'a ExperimentResults, paths: &'a [PathBuf]) -> Self {
        // A shard is always on its way to another machine.
        match results.runs.iter().any(|run| run.meta.scope.shard.is_some()) {
            true => Self::portable(results, paths),
            false => Self::with(results, paths, Neighbours::Listed),
        }
    }

    /// The experiment with its runs and their files inside, so that it opens anywhere.
    pub fn portable(results: &'a ExperimentResults, paths: &'a [PathBuf]) -> Self {
        let mut experiment = Self::with(results, paths, Neighbours::Listed);
        for (arm, run) in experiment.runs.iter_mut().zip(Portable::all_with_files(results.runs)) {
            arm.results = Some(run);
        }
        experiment
    }

    fn with(results: &'a ExperimentResults, paths: &'a [PathBuf], neighbours: Neighbours) -> Self {
        let is_whole = neighbours == Neighbours::Listed;
        let arm = |(run, path): (&'a Run, &'a PathBuf)| {
            let meta = &run.meta;
            SavedArm {
                name: RunName::of(run),
                path,
                aggregate: Lazy { of: run, neighbours },
                id: meta.id.as_deref(),
                spec_path: meta.spec_path.as_deref(),
                under_test: meta.under_test.as_deref(),
                rehearsal: meta.rehearsal,
                interrupted: meta.completion.interrupted,
                shard: meta.scope.shard,
                warnings: warnings::texts(run),
                results: None,
            }
        };
        let sections = || results.groups.iter().flat_map(|group| &group.sections);
        let comparisons = results.groups.iter().flat_map(|group| &group.comparisons).map(|it| &it.comparison);
        let comparisons = comparisons.chain(sections().map(|it| &it.comparison)).map(|comparison| {
            let RunName { spec, backend, model, arm: b_arm } = RunName::of(comparison.b);
            let a_arm = comparison.a.meta.arm_label();
            SavedComparison { spec, backend, model, a_arm, b_arm, comparison: Lazy { of: comparison, neighbours } }
        });
        let choices = results.choices();
        let mut rows = MatrixRow::all(&choices);
        rows.sort_by_key(MatrixRow::rank);
        Self {
            schema_version: if is_whole { SCHEMA_VERSION } else { SHARED_SCHEMA_VERSION },
            runs: results.runs.iter().zip(paths).map(arm).collect(),
            comparisons: comparisons.collect(),
            sections: sections().map(SavedSection::new).collect(),
            engines: results.engines.iter().map(SavedEngines).collect(),
            takeover: Takeover::worst(&choices),
            wanted_against_loaded: rows,
            warnings: &results.warnings,
            paid: &results.paid,
        }
    }
}

impl Store {
    pub(super) fn experiments(&self) -> PathBuf {
        self.root.join(".caliper/experiments")
    }

    /// The latest experiment that has the stored run at `path` as an arm.
    pub fn experiment_with(&self, path: &Path) -> Option<PathBuf> {
        let runs = [host::real(path)];
        let mut experiments = Vec::from_iter(host::entries(&self.experiments()).filter(|_| self.owns(path)));
        experiments.sort_by_key(|file| Reverse(Start::of(&file.file_stem().unwrap_or_default().to_string_lossy())));
        experiments.into_iter().find(|experiment| points_at_any(experiment, &runs))
    }

    /// Saves `experiment` under `.caliper/experiments` or, failing that, wherever it can be. `paths` are those of its runs.
    pub fn save_experiment(&self, results: &ExperimentResults, paths: &[PathBuf]) -> Result<Saved> {
        let is_large = results.runs.iter().any(shared::has_many_neighbours);
        let experiment = &match is_large {
            true => SavedExperiment::with(results, paths, Neighbours::LeftOut),
            false => SavedExperiment::new(results, paths),
        };
        let folder = self.experiments();
        match super::write_new(experiment, &folder) {
            Ok(path) => Ok(Saved { path, trouble: None }),
            Err(cause) => {
                let trouble = format!("cannot save the experiment in {}: {cause}", host::shown(&folder));
                let first = experiment.runs.first().map(|run| (run.name.spec, run.id.unwrap_or_default()));
                let (spec, id) = first.unwrap_or_default();
                self.rescue(experiment, spec, &format!("{id}-experiment"), trouble)
            }
        }
    }
}

pub fn is_experiment(path: &Path) -> bool {
    json::top_keys(path).is_some_and(|keys| keys.contains("runs"))
}

/// A run's path from `.caliper/results`.
fn within_results(path: &Path) -> PathBuf {
    path.iter().skip(path.iter().count().saturating_sub(2)).collect()
}

/// Whether the experiment at `path` has one of `runs` as an arm.
pub(super) fn points_at_any(path: &Path, runs: &[PathBuf]) -> bool {
    let experiment: Value = fs::read(path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let mut arms = experiment["runs"].as_array().into_iter().flatten().filter_map(|arm| arm["path"].as_str());
    arms.any(|arm| runs.iter().any(|run| run.ends_with(within_results(arm.as_ref()))))
}

/// The runs of an experiment, each with the path at which it was saved.
pub fn load(path: &Path) -> Result<Vec<(PathBuf, Run)>> {
    #[derive(Deserialize)]
    struct Experiment<'a> {
        schema_version: u32,
        #[serde(borrow)]
        runs: Vec<Arm<'a>>,
    }
    #[derive(Deserialize)]
    struct Arm<'a> {
        path: PathBuf,
        /// These are parsed one at a time, so that what they have in common is held once.
        #[serde(borrow)]
        results: Option<&'a RawValue>,
    }
    let shown = host::shown(path);
    let bytes = text::read_bytes(path, RESULTS_FILE_BYTES)?;
    let json = text::decode(&bytes, path)?;
    let experiment = serde_json::from_str::<Experiment>(&json);
    let experiment = experiment.bad_input(format_args!("{shown} is not an experiment's file"))?;
    if experiment.schema_version > SHARED_SCHEMA_VERSION {
        return Err(Error::input(format!("{shown} was written by a later caliper")).hint("upgrade caliper"));
    }
    let store = host::real(path).with_file_name("").with_file_name("results");
    let home = Store::of_file(path)?;
    let (file, mut pool) = (path, Pool::default());
    let load = |Arm { mut path, results }| {
        // The project may have been moved, with its `.caliper` folder.
        if store.join(within_results(&path)).is_file() {
            path = store.join(within_results(&path));
        }
        let Some(results) = results else {
            let hint = format!(
                "{shown} only points at its runs; where it was made, `caliper report FILE --format json --output COPY` saves it whole"
            );
            let explain = |error: Error| if path.exists() { error } else { error.hint(hint) };
            return super::load_into(&mut pool, &path).map_err(explain).map(|run| (path, run));
        };
        let mut run = super::parse(results.get(), file, &mut pool)?;
        home.attach(&mut run);
        Ok((path, run))
    };
    experiment.runs.into_iter().map(load).collect()
}
