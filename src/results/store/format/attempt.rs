//! The JSON of an attempt, in which the fields of all its parts stand side by side.

use std::collections::BTreeMap;
use std::ops::Not;
use std::path::PathBuf;

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Arc;
use crate::base::outcome::{Outcome, TimeoutKind};
use crate::base::spend::Spend;
use crate::results::record::decay::Checkpoint;
use crate::results::record::{
    Activation, AssertResult, Attempt, Body, Detail, Finding, Fingerprint, HookFailure, Judgement, Label, Lack,
    TurnLog, Vote,
};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Attempt")]
struct SavedAttempt {
    #[serde(rename = "attempt")]
    number: u32,
    outcome: Outcome,
    #[serde(skip)]
    cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit_reached: Option<String>,
    duration_seconds: f64,
    #[serde(flatten)]
    spend: Spend,
    #[serde(default)]
    retries: u32,
    #[serde(flatten, with = "SavedActivation")]
    activation: Activation,
    #[serde(default)]
    cheat_evidence: Vec<String>,
    #[serde(default)]
    check_results: Vec<Finding>,
    #[serde(flatten, with = "SavedAssert")]
    assert: AssertResult,
    #[serde(flatten, with = "SavedJudgement")]
    judge: Judgement,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checkpoints: Vec<Checkpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Label>,
    #[serde(default)]
    hook_failures: Vec<HookFailure>,
    id: Option<String>,
    fingerprint: Option<Fingerprint>,
    reused_from: Option<String>,
    model: Option<String>,
    #[serde(default)]
    probe_cut: bool,
    #[serde(rename = "setback", skip_serializing_if = "Option::is_none")]
    confounder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lacked: Option<Lack>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mock_breach: Option<String>,
    #[serde(rename = "obstacle", skip_serializing_if = "Option::is_none")]
    blocked_call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<Box<TurnLog>>,
    workspace: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_bytes: Option<usize>,
    #[serde(skip)]
    body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Activation")]
struct SavedActivation {
    #[serde(rename = "activated")]
    loaded: Option<Vec<String>>,
    #[serde(rename = "activation_passed")]
    passed: Option<bool>,
    #[serde(rename = "builtin_activated")]
    builtin: Option<Vec<String>>,
    #[serde(default)]
    reached_for: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    called_for_by: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AssertResult")]
struct SavedAssert {
    #[serde(rename = "assert_passed")]
    passed: Option<bool>,
    #[serde(rename = "assert_evidence")]
    evidence: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Judgement")]
struct SavedJudgement {
    #[serde(rename = "autorater_passed")]
    passed: Option<bool>,
    #[serde(rename = "autorater_reasoning")]
    reasoning: Option<String>,
    #[serde(rename = "autorater_script")]
    script: Option<String>,
    #[serde(rename = "expect_results", default)]
    items: Vec<Finding>,
    #[serde(rename = "judge_votes", default, skip_serializing_if = "Vec::is_empty")]
    votes: Vec<Vote>,
    #[serde(rename = "evidence_gaps", default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<String>,
    #[serde(rename = "judge_saw_skills", default, skip_serializing_if = "Not::not")]
    saw_skills: bool,
    #[serde(rename = "judge_model")]
    model: Option<String>,
    #[serde(rename = "judge_seconds")]
    seconds: Option<f64>,
    #[serde(rename = "judge_spend", default)]
    spend: Spend,
}

#[derive(Serialize, Deserialize)]
struct Whole {
    #[serde(flatten, with = "SavedAttempt")]
    attempt: Attempt,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_kind: Option<TimeoutKind>,
    #[serde(flatten)]
    detail: Arc<Detail>,
    #[serde(skip_deserializing)]
    passed: bool,
    #[serde(skip_deserializing)]
    cheated: bool,
    #[serde(skip_deserializing)]
    usable: bool,
}

impl Serialize for Attempt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut attempt, outcome) = (self.clone(), self.outcome);
        // For an `infra_error` or a `timeout`, the assert's evidence holds the cause instead.
        attempt.assert.evidence = attempt.cause.take().or(attempt.assert.evidence);
        let timeout_kind = if let Outcome::Timeout(kind) = outcome { kind } else { None };
        let (passed, cheated, usable) = (outcome == Outcome::Pass, outcome == Outcome::Cheat, !outcome.is_unusable());
        let detail = self.body.get().map_err(S::Error::custom)?;
        Whole { attempt, timeout_kind, detail, passed, cheated, usable }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Attempt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Whole { mut attempt, timeout_kind, detail, .. } = Whole::deserialize(deserializer)?;
        if let Outcome::Timeout(kind) = &mut attempt.outcome {
            *kind = timeout_kind;
        }
        if matches!(attempt.outcome, Outcome::InfraError | Outcome::Timeout(_)) || attempt.is_of_decay() {
            attempt.cause = attempt.assert.evidence.take();
        }
        Ok(Self { body: Body::Held(detail), ..attempt })
    }
}
