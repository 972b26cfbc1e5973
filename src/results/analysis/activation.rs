//! Which skills fired, against which were wanted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::stats::Tally;
use crate::base::outcome::Outcome;
use crate::results::record::{Attempt, Run, TaskRecord};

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
        let installed: Vec<&String> = run.skill_names().filter(|_| run.decay.is_none()).collect();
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

/// What one attempt loaded, against what its task was meant for.
pub struct Choice<'a> {
    run: &'a Run,
    task: &'a TaskRecord,
    attempt: &'a Attempt,
    wanted: &'a [String],
    loaded: &'a [String],
}

impl<'a> Choice<'a> {
    /// The choices in `runs` for which it is known both what should have loaded and what did.
    pub fn all(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Self> {
        let mut choices = Vec::new();
        for run in runs {
            for task in &run.tasks {
                let Some(wanted) = run.meant_for(task) else { continue };
                for attempt in &task.attempts {
                    let has_chosen = match task.has_activation() {
                        true => attempt.activation.passed.is_some(),
                        false if attempt.activation.loaded.is_none() => false,
                        false => !attempt.outcome.is_unusable() || attempt.outcome == Outcome::JudgeError,
                    };
                    let loaded = attempt.activation.loaded.as_deref().unwrap_or_default();
                    choices.extend(has_chosen.then_some(Self { run, task, attempt, wanted, loaded }));
                }
            }
        }
        choices
    }

    /// Whether its task says in `activates` what should load.
    pub fn is_scored(&self) -> bool {
        self.task.has_activation()
    }

    fn has_wanted(&self) -> bool {
        self.wanted.iter().all(|skill| self.loaded.contains(skill))
    }

    fn forbids(&self, skill: &String) -> bool {
        self.is_scored() && self.task.speaks_of(skill) && !self.wanted.contains(skill)
    }

    /// The skills that loaded in place of a wanted one, or that the task forbids. One that another skill told the agent
    /// to load has taken nothing.
    fn takers(&self) -> impl Iterator<Item = &'a String> {
        let chosen = self.loaded.iter().filter(|skill| !self.attempt.activation.called_for_by.contains_key(*skill));
        chosen.filter(|skill| self.forbids(skill) || !(self.has_wanted() || self.wanted.contains(skill)))
    }
}

/// What fired in the attempts that wanted one set of skills.
#[derive(Default, Serialize)]
pub struct MatrixRow {
    pub wanted: Vec<String>,
    pub attempts: u64,
    /// In how many attempts all the wanted skills fired, and no forbidden one did.
    pub hits: u64,
    /// In how many attempts each skill fired. A skill that never did is left out.
    pub fired: BTreeMap<String, u64>,
    /// In how many of those it fired in place of a wanted skill, or although the task forbids it.
    pub taken: BTreeMap<String, u64>,
    /// The skills that fired where a task forbids it.
    pub unwanted: BTreeSet<String>,
    /// In how many attempts no skill fired.
    pub silent: u64,
}

impl MatrixRow {
    /// The rows are in the order of the installed skills, and the row that wants none is last.
    pub fn all<'a>(choices: impl IntoIterator<Item = &'a Choice<'a>>) -> Vec<Self> {
        let mut rows = BTreeMap::new();
        for choice @ &Choice { run, wanted, loaded, .. } in choices {
            let place = || run.skills.iter().position(|skill| wanted.contains(&skill.name));
            let empty = || (place(), Self { wanted: wanted.to_vec(), ..Self::default() });
            let (_, row) = rows.entry(wanted).or_insert_with(empty);
            let is_hit = choice.has_wanted() && !loaded.iter().any(|skill| choice.forbids(skill));
            row.attempts += 1;
            row.hits += u64::from(is_hit);
            row.silent += u64::from(loaded.is_empty());
            for name in loaded {
                *row.fired.entry(name.clone()).or_default() += 1;
                row.unwanted.extend(choice.forbids(name).then(|| name.clone()));
            }
            for name in choice.takers() {
                *row.taken.entry(name.clone()).or_default() += 1;
            }
        }
        let mut rows: Vec<_> = rows.into_values().collect();
        rows.sort_by_key(|(place, row)| (row.wanted.is_empty(), *place));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// Lower is worse: by the share of hits, and then by the attempts that were taken.
    pub fn rank(&self) -> (u64, Reverse<u64>) {
        (self.hits * 1_000_000 / self.attempts, Reverse(self.taken.values().sum()))
    }
}

/// The skill that took the most attempts which were meant for others.
#[derive(Serialize)]
pub struct Takeover<'a> {
    pub skill: &'a str,
    pub taken: usize,
    /// The attempts that were meant for other skills, and in which this one was installed.
    pub attempts: usize,
    /// What those were meant for, if that is the same for all.
    #[serde(skip)]
    pub wanted: Option<&'a [String]>,
}

impl<'a> Takeover<'a> {
    pub fn worst(choices: &[Choice<'a>]) -> Option<Self> {
        let meant = || choices.iter().filter(|choice| !choice.wanted.is_empty());
        let mut counts = BTreeMap::<_, usize>::new();
        for skill in meant().flat_map(Choice::takers) {
            *counts.entry(skill).or_default() += 1;
        }
        let (skill, taken) = counts.into_iter().min_by_key(|(_, taken)| Reverse(*taken))?;
        let could_take = |choice: &&Choice| {
            let is_there = choice.loaded.contains(skill) || choice.run.skills.iter().any(|it| it.name == *skill);
            is_there && !choice.wanted.contains(skill)
        };
        let wanted: BTreeSet<_> = meant().filter(could_take).map(|choice| choice.wanted).collect();
        let wanted = wanted.first().copied().filter(|_| wanted.len() == 1);
        Some(Self { skill, taken, attempts: meant().filter(could_take).count(), wanted })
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
