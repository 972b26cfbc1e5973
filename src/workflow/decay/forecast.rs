//! `decay --dry-run`.

use super::Prepared;
use crate::engine::plan::forecast::{self, Estimate, Forecast, Rough, TaskForecast};
use crate::results::analysis::stats;
use crate::results::record::Run;
use crate::results::record::decay::{Conversation, Status};
use crate::results::store::Store;

impl Prepared {
    pub fn forecasts(&self, store: &Store) -> Vec<Forecast> {
        let of_run = |(index, run): (usize, &Run)| {
            let arm = self.test.arm_of(index);
            let (mut open, mut kept) = (vec![0; arm.tasks.len()], vec![0; arm.tasks.len()]);
            for (position, conversation) in run.positions().into_iter().zip(&run.conversations) {
                let counts = if conversation.is_finished() || arm.twin.is_some() { &mut kept } else { &mut open };
                counts[position.task] += 1;
            }
            let estimate = estimate(run, open.iter().sum(), self.test.experiment.options.workers, store);
            let lacks_tokens = estimate.as_ref().is_none_or(|estimate| estimate.tokens.is_none());
            let rough = lacks_tokens.then(|| Rough::of(arm, &open, run.decay.as_ref()));
            let tasks = arm.tasks.iter().zip(open).zip(kept).map(|((task, to_run), reused)| TaskForecast {
                task_name: task.record.task_name.clone(),
                to_run,
                reused,
                judged: true,
            });
            Forecast::new(arm, run, tasks.collect(), estimate, rough)
        };
        self.runs.iter().enumerate().map(of_run).collect()
    }
}

/// From the whole conversations of earlier runs that had as many turns.
fn estimate(run: &Run, to_run: usize, workers: u32, store: &Store) -> Option<Estimate> {
    let turns = |run: &Run| run.decay.as_ref().map(|decay| decay.turns);
    let earlier = forecast::earlier_runs(run, store);
    let alike = earlier.iter().filter(|earlier| turns(earlier) == turns(run)).flat_map(|run| &run.conversations);
    let whole: Vec<_> = alike.filter(|conversation| conversation.status == Status::Completed).collect();
    let total = |measure: fn(&Conversation) -> Option<f64>| {
        Some(to_run as f64 * stats::mean(whole.iter().copied().filter_map(measure))?)
    };
    let seconds = total(|it| Some(it.turns.figures.iter().map(|turn| turn.seconds).sum()))?;
    Some(Estimate {
        based_on_attempts: whole.len(),
        tokens: total(|it| Some(it.whole_spend().tokens()? as f64)).map(|tokens| tokens as u64),
        cost_usd: total(|it| it.turns.figures.first()?.spend.cost_usd.and(it.whole_spend().cost_usd)),
        wall_seconds: seconds / to_run.clamp(1, workers as usize) as f64,
    })
}
