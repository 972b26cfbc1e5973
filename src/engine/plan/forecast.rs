//! What a command is about to do, and what that is likely to cost.

use std::collections::{BTreeMap, HashMap};
use std::ops::Add;
use std::path::PathBuf;

use serde::Serialize;

pub use super::rough::RoughEstimate;
use super::{Arm, Experiment, Plan};
use crate::base::limits::MIB;
use crate::results::analysis::stats;
use crate::results::record::{Attempt, Run};
use crate::results::store::{self, RunHistory, Store};

const RUNS_CONSULTED: usize = 3;
/// A run that is about to start does not wait for a larger file to be read.
const LARGEST_QUICK_READ: u64 = 8 * MIB;

#[derive(Serialize)]
pub struct Forecast {
    /// The spec and the engine, whose earlier runs the estimate goes by.
    #[serde(skip)]
    pub history: (Option<PathBuf>, String),
    pub spec: String,
    pub engine: String,
    pub rehearsal: bool,
    pub tasks: Vec<TaskForecast>,
    pub to_run: usize,
    /// Reused, or kept from the run that is resumed.
    pub reused: usize,
    /// `None` if no earlier run of this engine has anything to go by.
    pub estimate: Option<Estimate>,
    /// Where there is no estimate.
    pub rough: Option<RoughEstimate>,
    pub arm: String,
    /// What tells it from the command's other arms.
    #[serde(skip)]
    pub name: String,
    /// Whether another arm is the same in every way, and pays for both.
    pub is_shared: bool,
    /// Whether the figures are those of the cap, which the run may stop short of.
    pub until_sure: bool,
    /// The number of turns in each conversation of `decay`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<u32>,
}

/// The forecasts of several arms.
#[derive(Serialize)]
pub struct Forecasts {
    schema_version: u32,
    pub runs: Vec<Forecast>,
    pub to_run: usize,
    pub reused: usize,
    /// The total of the arms that have an estimate.
    pub estimate: Option<Estimate>,
    /// A rough total of the arms that have no estimate.
    pub rough: Option<RoughEstimate>,
}

#[derive(Serialize)]
pub struct TaskForecast {
    pub task_name: String,
    #[serde(skip)]
    pub title: String,
    pub to_run: usize,
    pub reused: usize,
    pub judged: bool,
}

/// An estimate includes the judge's share.
#[derive(Serialize)]
pub struct Estimate {
    pub based_on_attempts: usize,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub wall_seconds: f64,
}

impl Forecast {
    pub async fn of_each(Plan { experiment, runs, .. }: &Plan, store: &Store) -> Vec<Self> {
        let mut forecasts = Vec::new();
        for (arm, run) in experiment.arms.iter().zip(runs) {
            forecasts.push(Self::of(experiment, arm, run, store).await);
        }
        forecasts
    }

    pub async fn of(Experiment { services, options, .. }: &Experiment, arm: &Arm, run: &Run, store: &Store) -> Self {
        let (mut open, mut shared) = (vec![0; run.tasks.len()], vec![0; run.tasks.len()]);
        for (task, number) in run.open_slots() {
            let record = &run.tasks[task];
            if record.attempt(number).is_some_and(|attempt| !attempt.outcome.is_unusable()) {
                continue;
            }
            if arm.duplicate_of.is_some() { shared[task] += 1 } else { open[task] += 1 }
        }
        let earlier = earlier_runs(run, store, if options.dry_run { u64::MAX } else { LARGEST_QUICK_READ });
        let mut by_task = BTreeMap::<_, Vec<&Attempt>>::new();
        for task in earlier.iter().flat_map(|run| &run.tasks) {
            let is_typical = |attempt: &&Attempt| !attempt.outcome.is_unusable() && !attempt.stopped_at_first_turn();
            by_task.entry(&task.task_name).or_default().extend(task.attempts.iter().filter(is_typical));
        }
        let all: Vec<_> = by_task.values().flatten().copied().collect();
        // A task that is new is taken to cost what the others did.
        let total = |measure: fn(&Attempt) -> Option<f64>| {
            let mean = |attempts: &Vec<&Attempt>| stats::mean(attempts.iter().copied().filter_map(measure));
            let overall = mean(&all)?;
            let each = run.tasks.iter().map(|task| by_task.get(&task.task_name).and_then(mean).unwrap_or(overall));
            Some(each.zip(&open).map(|(each, &attempts)| attempts as f64 * each).sum::<f64>())
        };
        let to_run: usize = open.iter().sum();
        let estimate = total(|attempt| Some(attempt.duration_seconds)).map(|seconds| Estimate {
            based_on_attempts: all.len(),
            tokens: total(|attempt| Some(attempt.whole_spend().tokens()? as f64)).map(|tokens| tokens as u64),
            cost_usd: total(|attempt| attempt.spend.cost_usd.and(attempt.whole_spend().cost_usd)),
            wall_seconds: seconds / to_run.clamp(1, options.workers as usize) as f64,
        });
        let needs_a_guess = to_run > 0 && estimate.as_ref().is_none_or(|estimate| estimate.tokens.is_none());
        let rough = if needs_a_guess { Some(RoughEstimate::of(arm, &open, services).await) } else { None };
        let tasks = run.tasks.iter().zip(open).zip(shared).map(|((task, to_run), shared)| TaskForecast {
            task_name: task.task_name.clone(),
            title: task.title(),
            to_run,
            reused: shared + task.attempts.iter().filter(|attempt| !attempt.outcome.is_unusable()).count(),
            judged: task.expect.is_some() || task.has_checkpoints,
        });
        let tasks: Vec<_> = tasks.collect();
        Self {
            history: (run.meta.spec_path.clone(), run.meta.requested_engine()),
            spec: run.meta.spec.clone(),
            engine: run.meta.engine(),
            rehearsal: run.meta.rehearsal,
            to_run,
            reused: tasks.iter().map(|task| task.reused).sum(),
            tasks,
            estimate,
            rough,
            arm: run.meta.arm_label(),
            name: arm.name.clone(),
            is_shared: arm.duplicate_of.is_some(),
            until_sure: run.meta.scope.until_sure,
            turns: run.decay.as_ref().map(|decay| decay.script.turns),
        }
    }
}

/// The latest runs of the same spec and engine as `run`, with conversations as large, which an estimate goes by.
fn earlier_runs(run: &Run, store: &Store, largest: u64) -> Vec<Run> {
    let newest_first = store.runs_up_to(&RunHistory::of(&run.meta), largest).into_iter().rev();
    let same_engine = newest_first.filter(|(_, summary)| summary.as_ref().is_ok_and(|it| it.has_engine_of(&run.meta)));
    let loaded = same_engine.take(RUNS_CONSULTED).filter_map(|(entry, _)| store::load(&entry.path).ok());
    let size = |run: &Run| run.decay.as_ref().map(|decay| (decay.script.turns, decay.script.fill));
    loaded.filter(|earlier| size(earlier) == size(run)).collect()
}

impl Forecasts {
    pub fn of(runs: Vec<Forecast>) -> Self {
        let to_run = || runs.iter().filter(|run| run.to_run > 0);
        let estimates = || to_run().filter_map(|run| run.estimate.as_ref());
        // The arms of one spec on one engine go by the same earlier attempts.
        let bases: HashMap<_, _> =
            to_run().filter_map(|run| Some((&run.history, run.estimate.as_ref()?.based_on_attempts))).collect();
        let estimate = estimates().next().map(|_| Estimate {
            based_on_attempts: bases.values().sum(),
            tokens: estimates().filter_map(|estimate| estimate.tokens).reduce(u64::saturating_add),
            cost_usd: estimates().map(|estimate| estimate.cost_usd).sum(),
            wall_seconds: estimates().map(|estimate| estimate.wall_seconds).sum(),
        });
        Self {
            schema_version: store::SCHEMA_VERSION,
            to_run: runs.iter().map(|run| run.to_run).sum(),
            reused: runs.iter().map(|run| run.reused).sum(),
            estimate,
            rough: runs.iter().filter_map(|run| run.rough).reduce(Add::add),
            runs,
        }
    }
}
