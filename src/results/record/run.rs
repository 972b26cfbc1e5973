//! A run: its conditions, its tasks and their attempts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::decay::{Conversation, Decay};
use super::{KeptFiles, Meta, Snapshot};
use crate::base::outcome::Outcome;
use crate::base::transcript::Planted;
use crate::input::spec::{LaterTurns, Weights};

pub const DEFAULT_K: u32 = 3;

/// A digest of each file, by its path from the spec's folder.
pub type FileDigests = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Run {
    pub meta: Meta,
    pub skills: Vec<Arc<Snapshot>>,
    pub plugins: Vec<Arc<Snapshot>>,
    pub tasks: Vec<TaskRecord>,
    /// What was found while it was made that bears on its figures. `analysis::warnings` has these and more.
    pub warnings: BTreeSet<String>,
    /// The files beside the spec, if a hook or an assert could read them and has no `inputs`.
    pub nearby_files: Option<FileDigests>,
    pub files: KeptFiles,
    /// Only a run of `decay` has this and `conversations`.
    pub decay: Option<Decay>,
    pub conversations: Vec<Conversation>,
}

impl Run {
    /// Adds an attempt. If it replaces another sample of the agent, what that one cost stays on record.
    pub fn record(&mut self, task: usize, attempt: Attempt) {
        let id = attempt.id.clone();
        let Some(replaced) = self.tasks[task].put(attempt).filter(|replaced| replaced.id != id) else { return };
        self.meta.completion.replaced_timeouts += usize::from(replaced.outcome == Outcome::Timeout(None));
        if replaced.reused_from.is_none() {
            self.meta.completion.discarded += replaced.whole_spend();
        }
    }

    /// Its skills, and then its plugins.
    pub fn installed(&self) -> impl Iterator<Item = &Snapshot> {
        self.skills.iter().chain(&self.plugins).map(|snapshot| &**snapshot)
    }

    /// If `ablated`, one of [`Meta::ablated`], is a section: the installed skill that lacks it.
    pub fn skill_lacking(&self, ablated: &str) -> Option<&str> {
        let mut names = self.skills.iter().map(|skill| skill.name.as_str());
        names.find(|name| ablated.strip_prefix(name).is_some_and(|rest| rest.starts_with('#')))
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.tasks.iter().flat_map(|task| &task.attempts)
    }

    /// How many attempts were planned for `task`.
    pub fn k_of(&self, task: &TaskRecord) -> u32 {
        self.meta.scope.k.min(task.k.unwrap_or(u32::MAX))
    }

    /// The attempts that are missing, unusable or without the judge's verdict, as (index of the task, number of the attempt).
    pub fn open_slots(&self) -> Vec<(usize, u32)> {
        let (k, shard) = (self.meta.scope.k, self.meta.scope.shard);
        let further = |task: &TaskRecord| task.confirmation.map_or(0, |confirmation| confirmation.attempts);
        let numbers = |task: usize| 1..=self.k_of(&self.tasks[task]).saturating_add(further(&self.tasks[task]));
        let all = (0..self.tasks.len()).flat_map(|task| numbers(task).map(move |number| (task, number)));
        let position = |task: usize, number: u32| {
            self.meta.scope.shard_offset.wrapping_add(task as u64 * u64::from(k) + u64::from(number) - 1)
        };
        let own = all.filter(|&(task, number)| shard.is_none_or(|shard| shard.holds(position(task, number))));
        own.filter(|&(task, number)| {
            self.tasks[task]
                .attempt(number)
                .is_none_or(|attempt| attempt.outcome.is_unusable() || attempt.awaits_judge(&self.tasks[task]))
        })
        .collect()
    }

    pub fn has_a_judges_verdict(&self) -> bool {
        let mut probes = self.conversations.iter().flat_map(|conversation| &conversation.probes);
        self.attempts().any(|attempt| attempt.judge.passed.is_some()) || probes.any(|probe| probe.passed.is_some())
    }

    /// Whether `--resume` would find nothing to do.
    pub fn is_whole(&self) -> bool {
        self.open_slots().is_empty() && self.conversations.iter().all(|it| it.is_finished() && !it.lacks_a_verdict())
    }

    /// Brings the run-wide fields up to date with the attempts.
    pub fn settle(&mut self) {
        let of_conversations = self.conversations.iter().flat_map(|conversation| &conversation.hook_failures);
        let hook_failures = self.attempts().flat_map(|attempt| &attempt.hook_failures).chain(of_conversations);
        self.meta.completion.hook_failures = hook_failures.cloned().collect();
        let models = self.attempts().map(|attempt| &attempt.model).chain(self.conversations.iter().map(|c| &c.model));
        self.meta.agent.resolved_model = commonest(models).or(self.meta.agent.resolved_model.take());
        let probes = self.conversations.iter().flat_map(|conversation| &conversation.probes);
        let judges = self.attempts().map(|attempt| &attempt.judge.model).chain(probes.map(|probe| &probe.judge_model));
        self.meta.judge.resolved_model = commonest(judges).or(self.meta.judge.resolved_model.take());
    }
}

fn commonest<'a>(names: impl Iterator<Item = &'a Option<String>>) -> Option<String> {
    let mut counts = BTreeMap::new();
    names.flatten().for_each(|name| *counts.entry(name).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name.clone())
}

#[derive(Clone, Default)]
pub struct TaskRecord {
    pub task_id: String,
    pub task_name: String,
    /// How many attempts it gets, if that is fewer than the run's k.
    pub k: Option<u32>,
    /// Further attempts, which are numbered after those.
    pub confirmation: Option<Confirmation>,
    /// In order of their numbers.
    pub attempts: Vec<Attempt>,
    /// The skills that must load.
    pub activation_expected: Option<Vec<String>>,
    /// The skills that must not load, which leaves the rest free. `None` for all the rest.
    pub activation_never: Option<Vec<String>>,
    /// For a list, its items as bullet points.
    pub expect: Option<String>,
    pub prompt: Option<String>,

    pub expect_items: Vec<String>,
    /// The indices of those whose judge sees the signs of skills.
    pub unblinded: Vec<usize>,
    pub weights: Option<Weights>,
    /// Whether its command compares it with another arm.
    pub is_compared: bool,
    pub history: Vec<Planted>,
    pub later: LaterTurns,
    pub trigger_only: bool,
    /// The ablated skills whose text its `files` gave the agent anyway. No comparison rests on such a task.
    pub handed_skills: Vec<String>,
    /// Of `assert`, `checks` and `activates`.
    pub checks_digest: Option<String>,
    /// Of the hooks, `files`, `history` and `timeout`.
    pub setup_digest: Option<String>,
    /// The files that `inputs` names.
    pub inputs: Option<FileDigests>,
}

/// Fresh attempts that show whether a large fall at a task is more than chance.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Confirmation {
    pub attempts: u32,
    /// How many falls the command tests in this way.
    pub falls: usize,
}

impl TaskRecord {
    pub fn set_expect(&mut self, items: &[String]) {
        self.expect = match items {
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(items.iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")),
        };
        self.expect_items = items.to_vec();
    }

    /// Whether the judge is asked even after a check has failed, so that partial credit is known.
    pub fn grades_every_item(&self) -> bool {
        self.is_compared || self.weights.is_some()
    }

    /// Whether the task says if `skill` should load.
    pub fn speaks_of(&self, skill: &str) -> bool {
        let is_among = |names: &Vec<String>| names.iter().any(|name| name == skill);
        self.activation_never.as_ref().is_none_or(is_among) || self.activation_expected.as_ref().is_some_and(is_among)
    }

    pub fn attempt(&self, number: u32) -> Option<&Attempt> {
        self.attempts.binary_search_by_key(&number, |attempt| attempt.number).ok().map(|index| &self.attempts[index])
    }

    /// Adds `attempt`, and gives back the one of the same number that it replaces.
    pub fn put(&mut self, attempt: Attempt) -> Option<Attempt> {
        match self.attempts.binary_search_by_key(&attempt.number, |attempt| attempt.number) {
            Ok(index) => Some(std::mem::replace(&mut self.attempts[index], attempt)),
            Err(index) => {
                self.attempts.insert(index, attempt);
                None
            }
        }
    }
}
