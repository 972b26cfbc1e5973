//! What a run records about itself: what was tested, on what, and how far it got.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Conditions, HookFailure};
use crate::base::spend::Spend;
use crate::base::text;
use crate::sys::sandbox::Isolation;

/// Skills are installed and discovered, not pasted into the prompt as they were before 0.10.
pub const ERA: &str = "install-and-discover";

/// For each skill, why the model may not have seen all of its description.
pub type ListingDoubts = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Meta {
    pub id: Option<String>,
    pub spec: String,
    /// The spec or the eval file, relative to the store's root.
    pub spec_path: Option<PathBuf>,
    /// The name of the skill under test.
    pub under_test: Option<String>,
    /// The name of the spec's rules file, whether or not this arm has it.
    pub rules: Option<String>,
    /// Whether the spec tests several skills alike, so that a task with no `activates` could be for any of them.
    pub has_shared_tasks: bool,
    /// The model that wrote the tasks, if the spec says that one did.
    pub drafted_by: Option<String>,
    pub arm: ArmKind,
    pub ablated: Vec<String>,
    /// When the run ended.
    pub timestamp: Timestamp,
    pub era: Option<String>,
    pub caliper_version: Option<String>,
    /// A digest of the paths, engines and variants of the command that made it. All its arms have the same.
    pub command: Option<String>,
    pub regraded_from: Option<String>,
    /// Whether a scripted model answered, in which case the scores measure nothing.
    pub rehearsal: bool,
    pub script: Option<ScriptUsed>,
    pub agent: AgentUsed,
    pub judge: JudgeUsed,
    pub setup: Setup,
    pub scope: Scope,
    pub completion: Completion,
}

/// The part that a run plays in its experiment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ArmKind {
    /// It has the subject as that stands, and the other arms are compared with it.
    #[default]
    Base,
    /// It lacks the subject.
    Control,
    /// It has another version of the subject. The text is the ref or the path as the user wrote it.
    Against(String),
    WithoutSection(RemovedSection),
}

#[derive(Clone, Debug, Default)]
pub struct AgentUsed {
    pub backend: String,
    /// The model that was asked for.
    pub model: Option<String>,
    /// The model that answered.
    pub resolved_model: Option<String>,
    pub cli_version: Option<String>,
    /// The version of the CLI that caliper was tested with, if the run had another.
    pub tested_cli_version: Option<String>,
}

/// For a panel, all the fields but `panel` describe its first judge.
#[derive(Clone, Debug, Default)]
pub struct JudgeUsed {
    pub backend: Option<String>,
    /// The model that was asked for.
    pub model: Option<String>,
    /// The model that answered or, until one has, the one that was asked for.
    pub resolved_model: Option<String>,
    pub cli_version: Option<String>,
    pub prompt_version: Option<String>,
    /// The engine of each judge, if there are several.
    pub panel: Vec<String>,
}

/// What every attempt was given besides its skills and its task.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub mcp_servers: Option<Vec<String>>,
    /// The values of `--neighbours`: `all`, or the path of a folder.
    pub neighbours: Vec<String>,
    pub user_customizations: bool,
    pub loaded_user_customizations: Option<Vec<String>>,
    /// The engine that was asked to play the user.
    pub user_engine: Option<String>,
    pub timeout_seconds: Option<u64>,
    pub probe_steps: Option<u32>,
    /// Whether the agent was confined.
    pub sandbox: bool,
    /// What confined it. A confined run that does not say had bubblewrap.
    pub isolation: Option<Isolation>,
    pub conditions: Conditions,
    /// The runs that have the same doubts share them.
    pub listing_doubts: Arc<ListingDoubts>,
}

/// Which attempts a run is meant to have.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub k: u32,
    /// If the tasks said how many attempts they get, this is the fewest and `k` is the most.
    pub least_k: Option<u32>,
    /// Whether `k` was only a cap. Such a run is always compared by a test that allows for stopping.
    pub until_sure: bool,
    /// Whether it reuses attempts that were made under `--until-sure`.
    pub reuses_until_sure: bool,
    /// The `--margin` of the command that made it, in points.
    pub margin: Option<f64>,
    pub shard: Option<Shard>,
    /// How many attempts were dealt out to the shards before this spec's.
    pub shard_offset: u64,
    /// The patterns of `--task`. There are none for a run of the whole spec.
    pub task_patterns: Vec<String>,
}

/// How far a run got, and what it lost on the way.
#[derive(Clone, Debug, Default)]
pub struct Completion {
    pub interrupted: bool,
    /// Why not every attempt was run.
    pub stopped: Option<String>,
    /// Whether that was because its first attempts all failed alike, for a reason that says nothing of the skill.
    pub gave_up: bool,
    pub hook_failures: Vec<HookFailure>,
    /// What was paid for attempts that are not in the run, because they were cut short or replaced on resuming.
    pub discarded: Spend,
    /// How many attempts were replaced on resuming, after a timeout that may have been the agent's own.
    pub replaced_timeouts: usize,
}

impl ArmKind {
    pub fn against(&self) -> Option<&str> {
        if let Self::Against(version) = self { Some(version) } else { None }
    }

    pub fn section(&self) -> Option<&RemovedSection> {
        if let Self::WithoutSection(section) = self { Some(section) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptUsed {
    pub path: PathBuf,
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedSection {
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
        self.arm == ArmKind::Base
    }

    pub fn is_control(&self) -> bool {
        self.arm == ArmKind::Control
    }

    /// Whether `--stop-early` or `--until-sure` ended it before k.
    pub fn stopped_by_choice(&self) -> bool {
        self.completion.stopped.is_some() && !self.completion.interrupted
    }

    /// Whether `--stop-early` ended it before k, which biases its rates.
    pub fn stopped_early(&self) -> bool {
        self.stopped_by_choice() && !self.scope.until_sure
    }

    /// Whether it lacks attempts that `--resume` would make.
    pub fn is_unfinished(&self) -> bool {
        self.completion.interrupted || self.stopped_early()
    }

    /// The name of the rules file, if that is what is tested.
    pub fn rules_under_test(&self) -> Option<&str> {
        self.rules.as_deref().filter(|_| self.under_test.is_none() && !self.has_shared_tasks)
    }

    /// The name of the skill or the rules file under test.
    pub fn subject(&self) -> Option<&str> {
        self.under_test.as_deref().or(self.rules_under_test())
    }

    /// The name of the skill or the rules file under test, or else of the spec.
    pub fn skill_or_spec(&self) -> &str {
        self.subject().unwrap_or(&self.spec)
    }

    /// What its arm is called.
    pub fn arm_label(&self) -> String {
        match &self.arm {
            ArmKind::Against(version) => format!("against:{version}"),
            ArmKind::Control => "control".to_owned(),
            _ if self.ablated.is_empty() => "full".to_owned(),
            _ => format!("without:{}", self.ablated.join(",")),
        }
    }

    /// `backend[:model]`, as asked for.
    pub fn requested_engine(&self) -> String {
        engine_name(&self.agent.backend, self.agent.model.as_deref())
    }

    /// What `report` and `compare` take to mean this very run.
    pub fn reference(&self) -> String {
        format!("{}@{}", self.series(), self.id.as_deref().unwrap_or("latest"))
    }

    /// `backend:model`, with the model that answered where that is known.
    pub fn engine(&self) -> String {
        self.label(&self.agent.backend, self.agent.resolved_model.as_deref().or(self.agent.model.as_deref()))
    }

    pub fn judge_label(&self) -> Option<String> {
        if self.judge.panel.is_empty() {
            return Some(self.label(self.judge.backend.as_ref()?, self.judge.resolved_model.as_deref()));
        }
        Some(format!("a panel of {}", text::list(self.judge.panel.iter().map(|engine| self.helper_name(engine)))))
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
