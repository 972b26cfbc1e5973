//! What `list` shows of each run, cached so that it need not read every transcript again.
//!
//! The cache, under `.caliper/index`, is keyed by each file's size and change time, and can be
//! deleted at any time.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::Start;
use super::{Store, StoredRun};
use crate::base::Result;
use crate::base::host::{self, Stamp};
use crate::base::outcome::Outcome;
use crate::results::analysis::scores::{Scoreboard, Totals};
use crate::results::analysis::stats::{Interval, Tally};
use crate::results::record::{ArmKind, Meta, Run, Shard};

/// Part of the cache's file name: raise it when [`Summary`] or its meaning changes.
const LAYOUT: u32 = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub spec: String,
    /// The id that the run records, whatever its file is called.
    pub id: String,
    pub timestamp: Timestamp,
    pub backend: String,
    pub model: Option<String>,
    pub resolved_model: Option<String>,
    pub engine: String,
    pub cli_version: Option<String>,
    pub k: u32,
    /// Whether the tasks chose it, and not `--k`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_k_of_tasks: bool,
    #[serde(default)]
    pub until_sure: bool,
    pub margin: Option<f64>,
    pub timeout_seconds: Option<u64>,
    /// Whether an attempt failed by using up its time.
    pub has_counted_timeout: bool,
    pub attempts: usize,
    /// For a decay run, the skill's last checkpoint.
    pub success: Tally,
    pub avg_score: Option<f64>,
    /// If some attempts have no verdict, what the rates of success and of activation could be.
    pub ranges: [Option<Interval>; 2],
    pub activation: Tally,
    pub avg_activation_score: Option<f64>,
    pub cost_usd: Option<f64>,
    pub ablated: Vec<String>,
    pub spec_path: Option<PathBuf>,
    #[serde(flatten)]
    pub arm: ArmKind,
    pub command: Option<String>,
    pub shard: Option<Shard>,
    pub task_patterns: Vec<String>,
    pub interrupted: bool,
    pub regraded_from: Option<String>,
    pub rehearsal: bool,
    pub decay: bool,
    /// The `work` fingerprints of its attempts, so that `--reuse` opens only the runs that can help.
    pub fingerprints: BTreeSet<String>,
}

impl Summary {
    /// Whether both are of the same engine, arm, shard and choice of tasks.
    pub fn has_scope_of(&self, other: &Self) -> bool {
        self.is_arm_like(other) && (self.shard, &self.task_patterns) == (other.shard, &other.task_patterns)
    }

    /// Whether one is a copy of the other.
    pub fn is_same_run_as(&self, other: &Self) -> bool {
        self.id == other.id && self.has_scope_of(other)
    }

    /// Whether the same command made both, on two engines or with two variants.
    pub fn is_other_arm_of(&self, other: &Self) -> bool {
        self.command.is_some() && self.command == other.command && !self.is_arm_like(other)
    }

    pub fn has_same_engine(&self, other: &Self) -> bool {
        (&self.backend, &self.model) == (&other.backend, &other.model)
    }

    pub fn has_same_variant(&self, other: &Self) -> bool {
        (&self.ablated, self.arm.against()) == (&other.ablated, other.arm.against())
    }

    fn is_arm_like(&self, other: &Self) -> bool {
        self.has_same_engine(other) && self.has_same_variant(other)
    }

    /// Whether it has all its spec's skills as they stood.
    pub fn is_full(&self) -> bool {
        self.ablated.is_empty() && self.arm.against().is_none()
    }

    /// Whether it asked for the same backend and model as `meta`.
    pub fn has_engine_of(&self, meta: &Meta) -> bool {
        (&self.backend, &self.model) == (&meta.agent.backend, &meta.agent.model)
    }

    fn of(run: &Run) -> Self {
        let (success, activation) = (Scoreboard::of_success(run), Scoreboard::of_activation(run));
        let retention = crate::results::analysis::curve::retention(run).map(|point| point.tally);
        let totals = Totals::of(run);
        Self {
            spec: run.meta.spec.clone(),
            id: run.meta.id.clone().unwrap_or_default(),
            timestamp: run.meta.timestamp,
            backend: run.meta.agent.backend.clone(),
            model: run.meta.agent.model.clone(),
            resolved_model: run.meta.agent.resolved_model.clone(),
            engine: run.meta.engine(),
            cli_version: run.meta.agent.cli_version.clone(),
            k: run.meta.scope.k,
            is_k_of_tasks: run.meta.scope.least_k.is_some(),
            until_sure: run.meta.scope.until_sure,
            margin: run.meta.scope.margin,
            timeout_seconds: run.meta.setup.timeout_seconds,
            has_counted_timeout: run.all_attempts().any(|attempt| attempt.outcome == Outcome::AGENT_TIMEOUT),
            attempts: run.all_attempts().count(),
            success: retention.unwrap_or(success.tally),
            avg_score: retention.map_or(success.mean, Tally::rate),
            ranges: [success.range, activation.range],
            activation: activation.tally,
            avg_activation_score: activation.mean,
            cost_usd: (totals.all.spend + totals.judge.spend + totals.user.spend).cost_usd,
            ablated: run.meta.ablated.clone(),
            spec_path: run.meta.spec_path.clone(),
            arm: run.meta.arm.clone(),
            command: run.meta.command.clone(),
            shard: run.meta.scope.shard,
            task_patterns: run.meta.scope.task_patterns.clone(),
            interrupted: run.meta.completion.interrupted,
            regraded_from: run.meta.regraded_from.clone(),
            rehearsal: run.meta.rehearsal,
            decay: run.decay.is_some(),
            fingerprints: run
                .all_attempts()
                .filter_map(|attempt| Some(attempt.fingerprint.as_ref()?.work.clone()))
                .collect(),
        }
    }
}

/// What runs are sorted by. Only the name can tell the age of a file that cannot be read.
fn age((entry, summary): &(StoredRun, Result<Summary>)) -> (Option<Start>, Timestamp, bool) {
    let Ok(run) = summary else { return (Start::of(&entry.id), Timestamp::MAX, true) };
    // A merged run has no id. Of a run's copies, the one that ended last is the newest, and then the original.
    let start = Start::of(&run.id).unwrap_or(Start::at(run.timestamp));
    (Some(start), run.timestamp, entry.id == run.id)
}

impl Store {
    /// The runs of a series, oldest first. A damaged file gives an error in its place.
    pub fn summaries(&self, series: &str) -> Vec<(StoredRun, Result<Summary>)> {
        self.summaries_up_to(series, u64::MAX)
    }

    pub(super) fn summaries_up_to(&self, series: &str, largest: u64) -> Vec<(StoredRun, Result<Summary>)> {
        let index = self.root.join(format!(".caliper/index/{series}.{LAYOUT}"));
        let cached = fs::read(&index).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut cached: HashMap<String, (Stamp, Summary)> = cached.unwrap_or_default();
        let mut fresh = HashMap::new();
        let mut is_outdated = false;
        let mut summaries = Vec::new();
        for entry in self.entries(series) {
            let stamp @ (bytes, ..) = host::stamp(&entry.path);
            if bytes > largest {
                fresh.extend(cached.remove_entry(&entry.id));
                continue;
            }
            let known = cached.remove(&entry.id).filter(|(then, _)| *then == stamp).map(|(_, summary)| summary);
            let is_new = known.is_none();
            let summary = known.map_or_else(|| super::load(&entry.path).map(|run| Summary::of(&run)), Ok);
            if let (Ok(summary), false) = (&summary, entry.is_journal()) {
                is_outdated |= is_new;
                fresh.insert(entry.id.clone(), (stamp, summary.clone()));
            }
            summaries.push((entry, summary));
        }
        summaries.sort_by_cached_key(age);
        if is_outdated || !cached.is_empty() {
            // In a read-only store, `list` is merely slower.
            let _ = super::write_atomically(&index, |file| Ok(serde_json::to_writer(file, &fresh)?));
        }
        summaries
    }
}
