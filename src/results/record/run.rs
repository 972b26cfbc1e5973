//! A run: its conditions, its tasks and their attempts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::attempt::{Attempt, HookFailure};
use super::decay::{Conversation, Decay};
use super::{Conditions, KeptFiles, Snapshot};
use crate::base::outcome::Outcome;
use crate::base::spend::Spend;
use crate::base::text;
use crate::base::transcript::Planted;
use crate::input::spec::{LaterTurns, Weights};
use crate::sys::sandbox::Isolation;

/// Skills are installed and discovered, not pasted into the prompt as they were before 0.10.
pub const ERA: &str = "install-and-discover";

pub const DEFAULT_K: u32 = 3;

/// A digest of each file, by its path from the spec's folder.
pub type FileDigests = BTreeMap<String, String>;

/// By skill, why the model may not have seen all of its description.
pub type ListingDoubts = BTreeMap<String, String>;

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Meta {
    pub spec: String,
    /// When the run ended.
    #[serde(serialize_with = "microseconds")]
    pub timestamp: Timestamp,
    pub k: u32,
    /// If the tasks said how many attempts they get: the fewest. `k` is then the most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_k: Option<u32>,
    pub backend: String,
    /// As asked for.
    pub model: Option<String>,
    pub era: Option<String>,
    #[serde(default)]
    pub ablated: Vec<String>,
    pub mcp_servers: Option<Vec<String>>,
    #[serde(default)]
    pub user_customizations: bool,
    pub loaded_user_customizations: Option<Vec<String>>,
    pub judge_backend: Option<String>,
    /// As resolved, where known.
    pub judge_model: Option<String>,
    pub judge_prompt_version: Option<String>,
    pub cli_version: Option<String>,
    /// The version of the CLI that caliper was tested with, if the run had another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tested_cli_version: Option<String>,
    pub judge_cli_version: Option<String>,
    #[serde(default)]
    pub interrupted: bool,
    #[serde(default)]
    pub hook_failures: Vec<HookFailure>,

    pub id: Option<String>,
    pub caliper_version: Option<String>,
    pub resolved_model: Option<String>,
    pub requested_judge_model: Option<String>,
    /// The engine of each judge, if there are several. The other fields about the judge are the first one's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub judge_panel: Vec<String>,
    /// The engine that played the user, as asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_engine: Option<String>,
    /// Whether a scripted model answered, in which case the scores measure nothing.
    #[serde(default)]
    pub rehearsal: bool,
    pub script: Option<ScriptUsed>,
    pub timeout_seconds: Option<u64>,
    pub probe_steps: Option<u32>,
    /// Whether the agent was confined.
    #[serde(default)]
    pub sandbox: bool,
    /// What confined it. Runs that do not say had bubblewrap.
    pub isolation: Option<Isolation>,
    pub shard: Option<Shard>,
    /// From `--task`. Empty for a run of the whole spec.
    #[serde(default)]
    pub task_patterns: Vec<String>,
    /// Why not every attempt was run.
    pub stopped: Option<String>,
    pub regraded_from: Option<String>,
    #[serde(default)]
    pub conditions: Conditions,
    /// The runs that have the same doubts share them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub listing_doubts: Arc<ListingDoubts>,
    /// What was paid for attempts that are not in the run: cut short, or replaced on resuming.
    #[serde(default)]
    pub discarded: Spend,
    /// How many attempts were replaced on resuming, after a timeout that may have been the agent's own.
    #[serde(default)]
    pub replaced_timeouts: usize,

    /// The spec or the eval file, from the folder that holds `.caliper`.
    pub spec_path: Option<PathBuf>,
    pub under_test: Option<String>,
    /// Whether it is the arm that `--control` adds.
    #[serde(default)]
    pub control: bool,
    /// For an arm that `--against` adds, the ref or the path as it was written.
    pub against: Option<String>,
    /// For an arm that `--each-section` adds, the section of the skill under test that it lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub section: Option<LackedSection>,
    /// A digest of the paths, engines and variants of the command that made it. All its arms have the same.
    pub command: Option<String>,
    /// How many attempts were dealt out to the shards before this spec's.
    #[serde(default)]
    pub shard_offset: u64,
    /// Whether `k` was only a cap. Such a run is always compared by a test that allows for stopping.
    #[serde(default)]
    pub until_sure: bool,
    /// Whether it reuses attempts that were made under `--until-sure`.
    #[serde(default)]
    pub reuses_until_sure: bool,
    /// The `--margin` of the command that made it, in points.
    pub margin: Option<f64>,
}

fn microseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.6}"))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptUsed {
    pub path: PathBuf,
    pub digest: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LackedSection {
    pub heading: String,
    /// An estimate, from its length.
    pub tokens: usize,
}

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    /// Attempts are dealt out in turn, and `position` counts them from 0.
    pub fn holds(self, position: u64) -> bool {
        position % u64::from(self.count.max(1)) + 1 == u64::from(self.index)
    }
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(written: &str) -> Result<Self, Self::Err> {
        let numbers = written.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard = numbers.map(|(index, count)| Self { index, count });
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or("write I/N, with I from 1 to N, such as 2/4")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

impl Meta {
    /// The folder of `.caliper/results` that the run belongs in.
    pub fn series(&self) -> String {
        format!("{}{}", self.spec, if self.rehearsal { ".rehearsal" } else { "" })
    }

    /// Whether it has the skill under test as that stands, and so is what other arms are compared with.
    pub fn is_base(&self) -> bool {
        !self.control && self.against.is_none() && self.section.is_none()
    }

    /// Whether `--stop-early` or `--until-sure` ended it before k.
    pub fn stopped_by_choice(&self) -> bool {
        self.stopped.is_some() && !self.interrupted
    }

    /// What its arm is called.
    pub fn arm(&self) -> String {
        match &self.against {
            Some(version) => format!("against:{version}"),
            None if self.control => "control".to_owned(),
            None if self.ablated.is_empty() => "full".to_owned(),
            None => format!("without:{}", self.ablated.join(",")),
        }
    }

    /// `backend[:model]`, as asked for.
    pub fn requested_engine(&self) -> String {
        engine_name(&self.backend, self.model.as_deref())
    }

    /// What `report` and `compare` take to mean this very run.
    pub fn reference(&self) -> String {
        format!("{}@{}", self.series(), self.id.as_deref().unwrap_or("latest"))
    }

    /// `backend:model`, with the model that answered where that is known.
    pub fn engine(&self) -> String {
        self.label(&self.backend, self.resolved_model.as_deref().or(self.model.as_deref()))
    }

    pub fn judge(&self) -> Option<String> {
        if self.judge_panel.is_empty() {
            return Some(self.label(self.judge_backend.as_ref()?, self.judge_model.as_deref()));
        }
        Some(format!("a panel of {}", text::list(self.judge_panel.iter().map(|engine| self.helper_name(engine)))))
    }

    /// What a report calls one judge of the panel, or the simulated user.
    pub fn helper_name(&self, engine: &str) -> String {
        let (backend, model) = engine.split_once(':').map_or((engine, None), |(backend, model)| (backend, Some(model)));
        self.label(backend, model)
    }

    /// A script's scores are never shown under a real model's name.
    fn label(&self, backend: &str, model: Option<&str>) -> String {
        engine_name(backend, if self.rehearsal { Some("scripted") } else { model })
    }
}

/// `BACKEND[:MODEL]`.
pub fn engine_name(backend: &str, model: Option<&str>) -> String {
    model.map_or_else(|| backend.to_owned(), |model| format!("{backend}:{model}"))
}

impl Run {
    /// Adds an attempt. If it replaces another sample of the agent, what that one cost stays on record.
    pub fn record(&mut self, task: usize, attempt: Attempt) {
        let id = attempt.id.clone();
        let Some(replaced) = self.tasks[task].put(attempt).filter(|replaced| replaced.id != id) else { return };
        self.meta.replaced_timeouts += usize::from(replaced.outcome == Outcome::Timeout(None));
        if replaced.reused_from.is_none() {
            self.meta.discarded += replaced.whole_spend();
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
        self.meta.k.min(task.k.unwrap_or(u32::MAX))
    }

    /// The attempts that are missing, unusable or without the judge's verdict, as (index of the task, number of the attempt).
    pub fn open_slots(&self) -> Vec<(usize, u32)> {
        let (k, shard) = (self.meta.k, self.meta.shard);
        let further = |task: &TaskRecord| task.confirmation.map_or(0, |confirmation| confirmation.attempts);
        let numbers = |task: usize| 1..=self.k_of(&self.tasks[task]).saturating_add(further(&self.tasks[task]));
        let all = (0..self.tasks.len()).flat_map(|task| numbers(task).map(move |number| (task, number)));
        let position = |task: usize, number: u32| {
            self.meta.shard_offset.wrapping_add(task as u64 * u64::from(k) + u64::from(number) - 1)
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
        self.meta.hook_failures = hook_failures.cloned().collect();
        let models = self.attempts().map(|attempt| &attempt.model).chain(self.conversations.iter().map(|c| &c.model));
        self.meta.resolved_model = commonest(models).or(self.meta.resolved_model.take());
        let probes = self.conversations.iter().flat_map(|conversation| &conversation.probes);
        let judges = self.attempts().map(|attempt| &attempt.judge.model).chain(probes.map(|probe| &probe.judge_model));
        self.meta.judge_model = commonest(judges).or(self.meta.judge_model.take());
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
