//! A run: its conditions, its tasks and their attempts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::decay::{Checkpoint, Decay};
use super::{KeptFiles, Meta, Snapshot};
use crate::base::outcome::Outcome;
use crate::base::transcript::Planted;
use crate::input::spec::{self, LaterTurns, Weights};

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
    /// Only a run of `decay` has this.
    pub decay: Option<Decay>,
    /// The control of such a run, except while their attempts are being made.
    pub control: Option<Box<Run>>,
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

    /// The run's skills, and then its plugins.
    pub fn installed(&self) -> impl Iterator<Item = &Snapshot> {
        self.skills.iter().chain(&self.plugins).map(|snapshot| &**snapshot)
    }

    /// The installed skills, without the rules file that is recorded among them.
    pub fn skill_names(&self) -> impl Iterator<Item = &String> {
        self.skills.iter().map(|skill| &skill.name).filter(|name| self.meta.rules.as_ref() != Some(name))
    }

    /// If `ablated`, one of [`Meta::ablated`], is a section: the installed skill that lacks it.
    pub fn skill_lacking(&self, ablated: &str) -> Option<&str> {
        let mut names = self.skills.iter().map(|skill| skill.name.as_str());
        names.find(|name| ablated.strip_prefix(name).is_some_and(|rest| rest.starts_with('#')))
    }

    /// The skills that should load for `task`, if that is known. With no `activates`, a task is meant for the skill under
    /// test, though no score rests on that.
    pub fn meant_for<'a>(&'a self, task: &'a TaskRecord) -> Option<&'a [String]> {
        if task.activation_expected.is_some() {
            return task.activation_expected.as_deref();
        }
        let (meta, prompt) = (&self.meta, task.prompt.as_deref().unwrap_or_default());
        let own = meta.under_test.as_ref().filter(|_| !meta.has_shared_tasks && meta.ablated.is_empty())?;
        let is_other = |name: &str| name != own && self.skills.iter().any(|skill| skill.name == name);
        let is_own =
            !task.has_checkpoints && spec::is_for_tested_skill(prompt, &task.history, &task.expect_items, is_other);
        is_own.then_some(meta.under_test.as_slice())
    }

    /// The title of the task that has this name.
    pub fn title_of(&self, task_name: &str) -> String {
        self.tasks.iter().find(|task| task.task_name == task_name).map_or(task_name.to_owned(), TaskRecord::title)
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.tasks.iter().flat_map(|task| &task.attempts)
    }

    /// How many attempts were planned for `task`.
    pub fn k_of(&self, task: &TaskRecord) -> u32 {
        self.meta.scope.k.min(task.k.unwrap_or(u32::MAX))
    }

    /// The attempts that it is meant to have, as (index of the task, number of the attempt).
    pub fn slots(&self) -> Vec<(usize, u32)> {
        let (k, shard) = (self.meta.scope.k, self.meta.scope.shard);
        let further = |task: &TaskRecord| task.confirmation.map_or(0, |confirmation| confirmation.attempts);
        let numbers = |task: usize| 1..=self.k_of(&self.tasks[task]).saturating_add(further(&self.tasks[task]));
        let all = (0..self.tasks.len()).flat_map(|task| numbers(task).map(move |number| (task, number)));
        // Shards take turns at a task's attempts or, for `decay`, at a round's tasks.
        let [per_task, per_number] = if self.decay.is_some() { [1, self.tasks.len() as u64] } else { [k.into(), 1] };
        let position = |task: usize, number: u32| {
            self.meta.scope.shard_offset.wrapping_add(task as u64 * per_task + u64::from(number - 1) * per_number)
        };
        all.filter(|&(task, number)| shard.is_none_or(|shard| shard.holds(position(task, number)))).collect()
    }

    /// The slots whose attempts are missing, unusable or without the judge's verdict.
    pub fn open_slots(&self) -> Vec<(usize, u32)> {
        let is_open = |task: &TaskRecord, number| {
            task.attempt(number).is_none_or(|attempt| attempt.outcome.is_unusable() || attempt.awaits_judge(task))
        };
        self.slots().into_iter().filter(|&(task, number)| is_open(&self.tasks[task], number)).collect()
    }

    /// Keeps the tasks for which `keep` holds, and the same tasks of its control.
    pub fn retain_tasks(&mut self, keep: impl FnMut(&TaskRecord) -> bool) {
        self.tasks.retain(keep);
        if let Some(control) = &mut self.control {
            control.tasks.retain(|task| self.tasks.iter().any(|kept| kept.task_id == task.task_id));
        }
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        self.all_attempts().flat_map(|attempt| &attempt.checkpoints)
    }

    pub fn has_a_judges_verdict(&self) -> bool {
        self.attempts().any(|attempt| attempt.judge.passed.is_some())
            || self.checkpoints().any(|it| it.passed.is_some())
    }

    /// Brings the run-wide fields up to date with the attempts.
    pub fn update_meta(&mut self) {
        let hook_failures = self.all_attempts().flat_map(|attempt| &attempt.hook_failures).cloned().collect();
        let model = commonest(self.all_attempts().map(|attempt| &attempt.model));
        let judges = self.attempts().map(|attempt| &attempt.judge.model);
        let judge = commonest(judges.chain(self.checkpoints().map(|checkpoint| &checkpoint.judge_model)));
        let meta = &mut self.meta;
        meta.completion.hook_failures = hook_failures;
        meta.agent.resolved_model = model.or(meta.agent.resolved_model.take());
        meta.judge.resolved_model = judge.or(meta.judge.resolved_model.take());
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
    /// How many attempts it gets, if that is fewer than the run's k. In a control, a trigger probe gets none.
    pub k: Option<u32>,
    /// Further attempts, which are numbered after those.
    pub confirmation: Option<Confirmation>,
    /// The attempts are in the order of their numbers.
    pub attempts: Vec<Attempt>,
    /// The skills that must load.
    pub activation_expected: Option<Vec<String>>,
    /// The skills that must not load, which leaves the rest free. `None` for all the rest.
    pub activation_never: Option<Vec<String>>,
    /// If `expect` is a list, this has its items as bullet points.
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
    /// Whether nothing grades the agent's work.
    pub trigger_only: bool,
    /// Whether the user is to read that work instead.
    pub shows_answer: bool,
    /// Whether it opens a conversation of `decay`.
    pub has_checkpoints: bool,
    /// The ablated skills whose text its `files` gave the agent anyway. No comparison rests on such a task.
    pub handed_skills: Vec<String>,
    /// The digest of `assert`, `checks` and `activates`.
    pub checks_digest: Option<String>,
    /// The digest of the hooks, `repo`, `prepare`, `files`, `history` and `timeout`.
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
    pub fn title(&self) -> String {
        spec::task_title(&self.task_name, self.prompt.as_deref().unwrap_or_default())
    }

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

    /// Whether all that matters of an attempt is which skills it loads.
    pub fn needs_only_loads(&self) -> bool {
        self.trigger_only && !self.shows_answer
    }

    /// Whether its run is meant to make no attempt at it.
    pub fn is_skipped(&self) -> bool {
        self.k == Some(0)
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
