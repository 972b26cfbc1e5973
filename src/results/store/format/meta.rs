//! The `run` object of a results file, in which the fields of all the parts of [`Meta`] stand side by side.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::spend::Spend;
use crate::results::record::{
    AgentUsed, ArmKind, Completion, Conditions, HookFailure, JudgeUsed, ListingDoubts, Meta, RemovedSection, Scope,
    ScriptUsed, Setup, Shard,
};
use crate::sys::sandbox::Isolation;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Meta")]
struct SavedMeta {
    spec: String,
    id: Option<String>,
    #[serde(serialize_with = "microseconds")]
    timestamp: Timestamp,
    era: Option<String>,
    caliper_version: Option<String>,
    spec_path: Option<PathBuf>,
    under_test: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<String>,
    #[serde(rename = "shared_tasks", default, skip_serializing_if = "std::ops::Not::not")]
    has_shared_tasks: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    drafted_by: Option<String>,
    #[serde(flatten)]
    arm: ArmKind,
    #[serde(default)]
    ablated: Vec<String>,
    command: Option<String>,
    regraded_from: Option<String>,
    #[serde(default)]
    rehearsal: bool,
    script: Option<ScriptUsed>,
    #[serde(flatten, with = "SavedAgent")]
    agent: AgentUsed,
    #[serde(flatten, with = "SavedJudge")]
    judge: JudgeUsed,
    #[serde(flatten, with = "SavedSetup")]
    setup: Setup,
    #[serde(flatten, with = "SavedScope")]
    scope: Scope,
    #[serde(flatten, with = "SavedCompletion")]
    completion: Completion,
}

impl Serialize for Meta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SavedMeta::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SavedMeta::deserialize(deserializer)
    }
}

fn microseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.6}"))
}

#[derive(Serialize, Deserialize)]
struct SavedArmKind {
    #[serde(default)]
    control: bool,
    against: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    section: Option<RemovedSection>,
}

impl Serialize for ArmKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (control, against) = (*self == Self::Control, self.against().map(str::to_owned));
        SavedArmKind { control, against, section: self.section().cloned() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ArmKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SavedArmKind { control, against, section } = SavedArmKind::deserialize(deserializer)?;
        let other = against.map(Self::Against).or(section.map(Self::WithoutSection));
        Ok(other.unwrap_or(if control { Self::Control } else { Self::Base }))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AgentUsed")]
struct SavedAgent {
    backend: String,
    model: Option<String>,
    resolved_model: Option<String>,
    cli_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tested_cli_version: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JudgeUsed")]
struct SavedJudge {
    #[serde(rename = "judge_backend")]
    backend: Option<String>,
    #[serde(rename = "requested_judge_model")]
    model: Option<String>,
    #[serde(rename = "judge_model")]
    resolved_model: Option<String>,
    #[serde(rename = "judge_cli_version")]
    cli_version: Option<String>,
    #[serde(rename = "judge_prompt_version")]
    prompt_version: Option<String>,
    #[serde(rename = "judge_panel", default, skip_serializing_if = "Vec::is_empty")]
    panel: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Setup")]
struct SavedSetup {
    mcp_servers: Option<Vec<String>>,
    #[serde(rename = "neighbours_from", default, skip_serializing_if = "Vec::is_empty")]
    neighbours: Vec<String>,
    #[serde(default)]
    user_customizations: bool,
    loaded_user_customizations: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_engine: Option<String>,
    timeout_seconds: Option<u64>,
    probe_steps: Option<u32>,
    #[serde(default)]
    sandbox: bool,
    isolation: Option<Isolation>,
    #[serde(default)]
    conditions: Conditions,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    listing_doubts: Arc<ListingDoubts>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Scope")]
struct SavedScope {
    k: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    least_k: Option<u32>,
    #[serde(default)]
    until_sure: bool,
    #[serde(default)]
    reuses_until_sure: bool,
    margin: Option<f64>,
    shard: Option<Shard>,
    #[serde(default)]
    shard_offset: u64,
    #[serde(default)]
    task_patterns: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Completion", default = "Completion::default")]
struct SavedCompletion {
    interrupted: bool,
    stopped: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    gave_up: bool,
    hook_failures: Vec<HookFailure>,
    discarded: Spend,
    replaced_timeouts: usize,
}
