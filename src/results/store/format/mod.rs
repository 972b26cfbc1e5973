//! The mapping between records and the saved JSON, which docs/results.md describes.
//!
//! The Python tool's fields keep their names and meanings there. The file also carries figures from
//! `analysis`, which are worked out on each write and ignored on each read, so they cannot go stale.

mod comparison;
pub(super) mod decay;
mod meta;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::shared::{self, Pool, Shared};
use crate::base::error::{self, Error};
use crate::base::outcome::{Outcome, TimeoutKind};
use crate::base::spend::Spend;
use crate::base::transcript::Planted;
use crate::base::{host, limits};
use crate::input::spec::{LaterTurns, Weights};
use crate::results::analysis::compare::{self, TurnPair};
use crate::results::analysis::conversations::Conversation;
use crate::results::analysis::curve::{self, Point};
use crate::results::analysis::scores::{Aggregate, TaskScores};
use crate::results::analysis::warnings;
use crate::results::record::decay::Checkpoint;
use crate::results::record::{
    Activation, AssertResult, Attempt, Body, Confirmation, Detail, FileDigests, Finding, Fingerprint, HookFailure,
    Judgement, Label, Meta, Run, Snapshot, TaskRecord, TurnLog, Vote,
};
use decay::{ListedConversation, SavedConversation, SavedDecay};

pub const SCHEMA_VERSION: u32 = 1;
/// The version of the store's files that leave out what many runs share. It is the latest that can be read.
pub(super) const SHARED_SCHEMA_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct SavedRun<'a> {
    /// The Python tool's files have none.
    #[serde(default)]
    pub schema_version: u32,
    run: Cow<'a, Meta>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared: Option<Shared>,
    #[serde(default)]
    warnings: BTreeSet<String>,
    #[serde(default)]
    skill_snapshots: Cow<'a, [Arc<Snapshot>]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    plugin_snapshots: Cow<'a, [Arc<Snapshot>]>,
    task_results: Cow<'a, [TaskRecord]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nearby_files: Option<FileDigests>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decay: Option<SavedDecay>,
    #[serde(default, skip_serializing)]
    conversations: Vec<SavedConversation>,
    #[serde(rename = "conversations", skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    listed_conversations: Vec<ListedConversation<'a>>,
    /// Written by [`super::Portable`].
    #[serde(default, skip_serializing)]
    kept_files: BTreeMap<String, String>,
    #[serde(skip_deserializing)]
    aggregate: Option<Aggregate>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    curve: Option<Vec<Point>>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    against_control: Option<TurnPair>,
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SavedRun::of(self, None).serialize(serializer)
    }
}

impl<'a> SavedRun<'a> {
    /// `run` without the parts that `shared` refers to.
    pub fn of(run: &'a Run, shared: Option<&Shared>) -> Self {
        let is_from_spec = run.decay.as_ref().is_some_and(|decay| decay.is_from_spec);
        let mut saved = Self {
            schema_version: SCHEMA_VERSION,
            run: Cow::Borrowed(&run.meta),
            shared: shared.cloned(),
            warnings: warnings::of(run),
            skill_snapshots: Cow::Borrowed(&run.skills),
            plugin_snapshots: Cow::Borrowed(&run.plugins),
            task_results: Cow::Borrowed(if run.decay.is_some() { &[] } else { &run.tasks }),
            nearby_files: run.nearby_files.clone(),
            decay: SavedDecay::of(run),
            conversations: Vec::new(),
            listed_conversations: Conversation::all(run)
                .into_iter()
                .map(|it| ListedConversation(it, is_from_spec))
                .collect(),
            kept_files: BTreeMap::new(),
            aggregate: Some(Aggregate::of(run)),
            curve: run.decay.is_some().then(|| curve::curve(run)),
            against_control: compare::against_control(run),
        };
        if shared.is_some() {
            saved.schema_version = SHARED_SCHEMA_VERSION;
            saved.run.to_mut().setup.listing_doubts = Arc::default();
            saved.skill_snapshots.to_mut().retain(|skill| !shared::is_neighbour(skill));
            saved.aggregate = saved.aggregate.map(Aggregate::without_idle_skills);
        }
        saved
    }

    /// The whole run. `path` is the file that this was read from.
    pub fn into_run(self, path: &Path, pool: &mut Pool) -> error::Result<Run> {
        let mut run = Run {
            meta: self.run.into_owned(),
            warnings: self.warnings,
            skills: self.skill_snapshots.into_owned(),
            plugins: self.plugin_snapshots.into_owned(),
            tasks: self.task_results.into_owned(),
            nearby_files: self.nearby_files,
            files: super::portable::unpack(self.kept_files),
            ..Run::default()
        };
        let not_results = |why: &str| Error::input(format!("{} is not a results file: {why}", host::shown(path)));
        if run.meta.scope.k > 100 * limits::ATTEMPTS {
            return Err(not_results(&format!("k is {}", run.meta.scope.k)));
        }
        pool.complete(&mut run, self.shared, path)?;
        if let Some(decay) = self.decay {
            decay.add_to(&mut run, self.conversations).map_err(not_results)?;
        }
        for warning in warnings::from_attempts(&run) {
            run.warnings.remove(&warning);
        }
        Ok(run)
    }
}

#[derive(Serialize, Deserialize)]
struct SavedTask<'a> {
    task_id: String,
    task_name: String,
    attempts: Cow<'a, [Attempt]>,
    activation_expected: Option<Vec<String>>,
    expect: Option<String>,
    prompt: Option<String>,
    #[serde(default)]
    expect_items: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unblinded_items: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    weights: Option<Weights>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    compared: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    k: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    confirmation: Option<Confirmation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    history: Vec<Planted>,
    #[serde(default, skip_serializing_if = "LaterTurns::are_none")]
    conversation: LaterTurns,
    #[serde(default)]
    trigger_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    activation_never: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    handed_skills: Vec<String>,
    checks_digest: Option<String>,
    setup_digest: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inputs: Option<FileDigests>,
    #[serde(flatten, skip_deserializing)]
    scores: Option<TaskScores>,
}

impl Serialize for TaskRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let saved = SavedTask {
            task_id: self.task_id.clone(),
            task_name: self.task_name.clone(),
            attempts: Cow::Borrowed(&self.attempts),
            activation_expected: self.activation_expected.clone(),
            expect: self.expect.clone(),
            prompt: self.prompt.clone(),
            expect_items: self.expect_items.clone(),
            unblinded_items: self.unblinded.clone(),
            weights: self.weights.clone(),
            compared: self.is_compared,
            k: self.k,
            confirmation: self.confirmation,
            history: self.history.clone(),
            conversation: self.later.clone(),
            trigger_only: self.trigger_only,
            activation_never: self.activation_never.clone(),
            handed_skills: self.handed_skills.clone(),
            checks_digest: self.checks_digest.clone(),
            setup_digest: self.setup_digest.clone(),
            inputs: self.inputs.clone(),
            scores: Some(TaskScores::of(self)),
        };
        saved.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TaskRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut saved = SavedTask::deserialize(deserializer)?;
        let mut attempts = saved.attempts.into_owned();
        attempts.sort_by_key(|attempt| attempt.number);
        // The Python tool saved only the text.
        if saved.expect_items.is_empty() {
            saved.expect_items.extend(saved.expect.clone());
        }
        Ok(Self {
            task_id: saved.task_id,
            task_name: saved.task_name,
            attempts,
            activation_expected: saved.activation_expected,
            expect: saved.expect,
            prompt: saved.prompt,
            expect_items: saved.expect_items,
            unblinded: saved.unblinded_items,
            weights: saved.weights,
            is_compared: saved.compared,
            k: saved.k,
            confirmation: saved.confirmation,
            history: saved.history,
            later: saved.conversation,
            trigger_only: saved.trigger_only,
            has_checkpoints: false,
            activation_never: saved.activation_never,
            handed_skills: saved.handed_skills,
            checks_digest: saved.checks_digest,
            setup_digest: saved.setup_digest,
            inputs: saved.inputs,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct SavedAttempt {
    attempt: u32,
    outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timeout_kind: Option<TimeoutKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limit_reached: Option<String>,
    duration_seconds: f64,
    #[serde(flatten)]
    spend: Spend,
    #[serde(default)]
    retries: u32,
    activated: Option<Vec<String>>,
    activation_passed: Option<bool>,
    builtin_activated: Option<Vec<String>>,
    #[serde(default)]
    cheat_evidence: Vec<String>,
    assert_passed: Option<bool>,
    /// For an `infra_error` or a `timeout`, this holds the cause instead.
    assert_evidence: Option<String>,
    autorater_passed: Option<bool>,
    autorater_reasoning: Option<String>,
    autorater_script: Option<String>,
    judge_seconds: Option<f64>,
    #[serde(default)]
    hook_failures: Vec<HookFailure>,
    id: Option<String>,
    fingerprint: Option<Fingerprint>,
    reused_from: Option<String>,
    model: Option<String>,
    #[serde(default)]
    reached_for: Vec<String>,
    #[serde(default)]
    check_results: Vec<Finding>,
    #[serde(default)]
    expect_results: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    judge_votes: Vec<Vote>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    evidence_gaps: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    judge_saw_skills: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    label: Option<Label>,
    judge_model: Option<String>,
    #[serde(default)]
    judge_spend: Spend,
    #[serde(default)]
    probe_cut: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    setback: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    denial: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mock_breach: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    conversation: Option<Box<TurnLog>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checkpoints: Vec<Checkpoint>,
    workspace: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cut_bytes: Option<usize>,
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
        let attempt = self.clone();
        let saved = SavedAttempt {
            attempt: attempt.number,
            outcome: attempt.outcome,
            timeout_kind: if let Outcome::Timeout(kind) = attempt.outcome { kind } else { None },
            timeout_seconds: attempt.timeout_seconds,
            limit_reached: attempt.limit_reached,
            duration_seconds: attempt.duration_seconds,
            spend: attempt.spend,
            retries: attempt.retries,
            activated: attempt.activation.loaded,
            activation_passed: attempt.activation.passed,
            builtin_activated: attempt.activation.builtin,
            cheat_evidence: attempt.cheat_evidence,
            assert_passed: attempt.assert.passed,
            assert_evidence: attempt.cause.or(attempt.assert.evidence),
            autorater_passed: attempt.judge.passed,
            autorater_reasoning: attempt.judge.reasoning,
            autorater_script: attempt.judge.script,
            judge_seconds: attempt.judge.seconds,
            hook_failures: attempt.hook_failures,
            id: attempt.id,
            fingerprint: attempt.fingerprint,
            reused_from: attempt.reused_from,
            model: attempt.model,
            reached_for: attempt.activation.reached_for,
            check_results: attempt.check_results,
            expect_results: attempt.judge.items,
            judge_votes: attempt.judge.votes,
            evidence_gaps: attempt.judge.gaps,
            judge_saw_skills: attempt.judge.saw_skills,
            label: attempt.label,
            judge_model: attempt.judge.model,
            judge_spend: attempt.judge.spend,
            probe_cut: attempt.probe_cut,
            setback: attempt.setback,
            denial: attempt.denial,
            mock_breach: attempt.mock_breach,
            obstacle: attempt.obstacle,
            conversation: attempt.conversation,
            checkpoints: attempt.checkpoints,
            workspace: attempt.workspace,
            cut_bytes: attempt.cut_bytes,
            detail: attempt.body.get().map_err(S::Error::custom)?,
            passed: attempt.outcome == Outcome::Pass,
            cheated: attempt.outcome == Outcome::Cheat,
            usable: !attempt.outcome.is_unusable(),
        };
        saved.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Attempt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = SavedAttempt::deserialize(deserializer)?;
        let (outcome, cause, evidence) = match saved.outcome {
            Outcome::InfraError => (Outcome::InfraError, saved.assert_evidence, None),
            Outcome::Timeout(_) => (Outcome::Timeout(saved.timeout_kind), saved.assert_evidence, None),
            outcome => (outcome, None, saved.assert_evidence),
        };
        Ok(Self {
            number: saved.attempt,
            id: saved.id,
            fingerprint: saved.fingerprint,
            reused_from: saved.reused_from,
            outcome,
            cause,
            timeout_seconds: saved.timeout_seconds,
            limit_reached: saved.limit_reached,
            obstacle: saved.obstacle,
            probe_cut: saved.probe_cut,
            setback: saved.setback,
            denial: saved.denial,
            mock_breach: saved.mock_breach,
            hook_failures: saved.hook_failures,
            conversation: saved.conversation,
            activation: Activation {
                loaded: saved.activated,
                reached_for: saved.reached_for,
                passed: saved.activation_passed,
                builtin: saved.builtin_activated,
            },
            cheat_evidence: saved.cheat_evidence,
            check_results: saved.check_results,
            assert: AssertResult { passed: saved.assert_passed, evidence },
            judge: Judgement {
                passed: saved.autorater_passed,
                reasoning: saved.autorater_reasoning,
                items: saved.expect_results,
                votes: saved.judge_votes,
                gaps: saved.evidence_gaps,
                saw_skills: saved.judge_saw_skills,
                model: saved.judge_model,
                seconds: saved.judge_seconds,
                spend: saved.judge_spend,
                script: saved.autorater_script,
            },
            checkpoints: saved.checkpoints,
            label: saved.label,
            model: saved.model,
            duration_seconds: saved.duration_seconds,
            spend: saved.spend,
            retries: saved.retries,
            workspace: saved.workspace,
            cut_bytes: saved.cut_bytes,
            body: Body::Held(saved.detail),
        })
    }
}
