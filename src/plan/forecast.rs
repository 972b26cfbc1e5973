//! `--dry-run`: what a run would do, and what that cost last time.

use serde::Serialize;

use crate::analysis::stats;
use crate::record::{Attempt, Run};
use crate::store::{self, Store};

const RUNS_CONSULTED: usize = 3;

#[derive(Serialize)]
pub struct Forecast {
    pub spec: String,
    pub engine: String,
    pub rehearsal: bool,
    pub tasks: Vec<TaskForecast>,
    pub to_run: usize,
    /// Reused, or kept from the run that is resumed.
    pub reused: usize,
    /// `None` if no earlier run of this engine has anything to go by.
    pub estimate: Option<Estimate>,
}

#[derive(Serialize)]
pub struct TaskForecast {
    pub task_name: String,
    pub to_run: usize,
    pub reused: usize,
    pub judged: bool,
}

/// With the judge's share.
#[derive(Serialize)]
pub struct Estimate {
    pub based_on_attempts: usize,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub wall_seconds: f64,
}

impl Forecast {
    pub fn of(run: &Run, store: &Store, workers: u32) -> Self {
        let mut open = vec![0; run.tasks.len()];
        run.open_slots().into_iter().for_each(|(task, _)| open[task] += 1);
        let same_engine = store
            .summaries(&run.meta.series())
            .into_iter()
            .rev()
            .filter(|(_, summary)| summary.as_ref().is_ok_and(|summary| summary.has_engine_of(&run.meta)));
        let earlier: Vec<Run> =
            same_engine.take(RUNS_CONSULTED).filter_map(|(entry, _)| store::load(&entry.path).ok()).collect();
        let like = |name: Option<&str>| {
            let tasks =
                earlier.iter().flat_map(|run| &run.tasks).filter(|task| name.is_none_or(|name| task.task_name == name));
            tasks.flat_map(|task| &task.attempts).filter(|attempt| !attempt.outcome.is_unusable()).collect::<Vec<_>>()
        };
        let all = like(None);
        // A task that is new is taken to cost what the others did.
        let total = |measure: fn(&Attempt) -> Option<f64>| {
            let mean = |attempts: &[&Attempt]| stats::mean(attempts.iter().copied().filter_map(measure));
            let overall = mean(&all)?;
            Some(
                run.tasks
                    .iter()
                    .zip(&open)
                    .map(|(task, &n)| n as f64 * mean(&like(Some(&task.task_name))).unwrap_or(overall))
                    .sum::<f64>(),
            )
        };
        let to_run: usize = open.iter().sum();
        let estimate = total(|attempt| Some(attempt.duration_seconds)).map(|seconds| Estimate {
            based_on_attempts: all.len(),
            tokens: total(|attempt| Some((attempt.spend + attempt.judge.spend).tokens()? as f64))
                .map(|tokens| tokens as u64),
            cost_usd: total(|attempt| attempt.spend.cost_usd.and((attempt.spend + attempt.judge.spend).cost_usd)),
            wall_seconds: seconds / to_run.clamp(1, workers as usize) as f64,
        });
        let tasks = run.tasks.iter().zip(open).map(|(task, to_run)| TaskForecast {
            task_name: task.task_name.clone(),
            to_run,
            reused: task.attempts.iter().filter(|attempt| !attempt.outcome.is_unusable()).count(),
            judged: task.expect.is_some(),
        });
        let tasks: Vec<_> = tasks.collect();
        let reused = tasks.iter().map(|task| task.reused).sum();
        Self {
            spec: run.meta.spec.clone(),
            engine: run.meta.engine(),
            rehearsal: run.meta.rehearsal,
            tasks,
            to_run,
            reused,
            estimate,
        }
    }
}
