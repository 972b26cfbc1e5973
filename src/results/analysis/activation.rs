//! Which skills fired, against which were wanted.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::stats::Tally;
use crate::results::record::{Run, TaskRecord};

/// How one skill fared over the attempts that have an activation verdict.
#[derive(Clone, Debug)]
pub struct SkillRow {
    pub skill: String,
    /// Fired, of the attempts that wanted it.
    pub wanted: Tally,
    /// Fired, of the attempts that did not.
    pub unwanted: Tally,
}

impl SkillRow {
    /// Installed skills in the spec's order, then any others that fired.
    pub fn all(run: &Run) -> Vec<Self> {
        let judged = || {
            let attempts = run.tasks.iter().flat_map(|task| task.attempts.iter().map(move |attempt| (task, attempt)));
            attempts.filter(|(_, attempt)| attempt.activation.passed.is_some()).map(|(task, attempt)| {
                (
                    task.activation_expected.as_deref().unwrap_or_default(),
                    attempt.activation.loaded.as_deref().unwrap_or_default(),
                    task,
                )
            })
        };
        let installed: Vec<&String> =
            run.skills.iter().filter(|_| run.decay.is_none()).map(|skill| &skill.name).collect();
        let seen = judged().flat_map(|(wanted, fired, _)| wanted.iter().chain(fired));
        let others: BTreeSet<&String> = seen.filter(|name| !installed.contains(name)).collect();
        let row = |skill: &String| {
            let fired_when = |is_wanted: bool| {
                judged()
                    .filter(|(wanted, _, task)| task.speaks_of(skill) && wanted.contains(skill) == is_wanted)
                    .map(|(_, fired, _)| fired.contains(skill))
                    .collect()
            };
            Self { skill: skill.clone(), wanted: fired_when(true), unwanted: fired_when(false) }
        };
        installed.into_iter().chain(others).map(row).collect()
    }

    /// Whether it was neither wanted nor fired.
    pub fn is_idle(&self) -> bool {
        self.wanted.total == 0 && self.unwanted.passed == 0
    }
}

impl Serialize for SkillRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fired = Tally::new(self.wanted.passed, self.wanted.passed + self.unwanted.passed);
        json!({
            "skill": self.skill,
            "total": self.wanted.total + self.unwanted.total,
            "expected": self.wanted.total,
            "fired": fired.total,
            "hits": self.wanted.passed,
            "recall": self.wanted.rate(),
            "precision": fired.rate(),
            "opportunities": self.unwanted.total,
            "unwanted": self.unwanted.passed,
            "unwanted_rate": self.unwanted.rate(),
        })
        .serialize(serializer)
    }
}

/// What fired in the attempts that wanted one set of skills.
#[derive(Default, Serialize)]
pub struct MatrixRow {
    pub wanted: Vec<String>,
    pub attempts: u64,
    /// In how many attempts each skill fired. A skill that never did is left out.
    pub fired: BTreeMap<String, u64>,
    /// The skills that fired where a task forbids it.
    pub unwanted: BTreeSet<String>,
    /// In how many attempts no skill fired.
    pub silent: u64,
}

impl MatrixRow {
    /// The rows are in the order of the installed skills, and the row that wants none is last.
    pub fn all(run: &Run) -> Vec<Self> {
        let mut rows = BTreeMap::new();
        for task in &run.tasks {
            let wanted = task.activation_expected.clone().unwrap_or_default();
            let place = run.skills.iter().position(|skill| wanted.contains(&skill.name));
            for attempt in task.attempts.iter().filter(|attempt| attempt.activation.passed.is_some()) {
                let empty = || Self { wanted: wanted.clone(), ..Self::default() };
                let row = rows.entry((wanted.is_empty(), place, wanted.clone())).or_insert_with(empty);
                let loaded = attempt.activation.loaded.as_deref().unwrap_or_default();
                row.attempts += 1;
                row.silent += u64::from(loaded.is_empty());
                for name in loaded {
                    *row.fired.entry(name.clone()).or_default() += 1;
                    if task.speaks_of(name) && !wanted.contains(name) {
                        row.unwanted.insert(name.clone());
                    }
                }
            }
        }
        rows.into_values().collect()
    }
}

/// How often each skill loaded for a task, whether or not it was wanted.
#[derive(Default, Serialize)]
pub struct Loads {
    /// The attempts of which that is known.
    pub attempts: u64,
    pub skills: BTreeMap<String, u64>,
}

impl Loads {
    pub fn of(task: &TaskRecord) -> Self {
        let mut loads = Self::default();
        for loaded in task.attempts.iter().filter_map(|attempt| attempt.activation.loaded.as_ref()) {
            loads.attempts += 1;
            for name in loaded {
                *loads.skills.entry(name.clone()).or_default() += 1;
            }
        }
        loads
    }
}

/// How many attempts loaded an unwanted skill, and then ended without an activation verdict.
pub fn unscored_misfires(run: &Run) -> usize {
    let of_task = |task: &TaskRecord| {
        let is_unwanted = |name: &String| {
            task.speaks_of(name) && task.activation_expected.as_ref().is_some_and(|wanted| !wanted.contains(name))
        };
        let unscored = task.attempts.iter().filter(|attempt| attempt.activation.passed.is_none());
        unscored.filter(|attempt| attempt.activation.loaded.iter().flatten().any(is_unwanted)).count()
    };
    run.tasks.iter().map(of_task).sum()
}
