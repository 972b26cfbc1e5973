//! `caliper run`: what attempts cost. Planning, scheduling, retries, budget and cancellation.

pub mod merge;
pub mod regrade;

use std::sync::Arc;

use crate::attempt;
use crate::error::Blamed;
use crate::events::Event;
use crate::plan::Job;
use crate::schedule::{self, Budget, Dispatcher, Halt, Kind, Lane, Pending, Queue, Remaining};
use crate::store::Recorder;

/// Runs every attempt that the recorder's run lacks, and tells why if it could not.
pub async fn run(
    job: &Arc<Job>,
    budget: &mut Budget,
    recorder: &Arc<Recorder>,
    abandon: &tokio_util::sync::CancellationToken,
) -> Option<Halt> {
    let (options, services) = (&job.options, &job.services);
    let mut lanes = Vec::new();
    for (task, plan) in job.tasks.iter().enumerate() {
        let judge = job.judge.as_ref().filter(|_| !plan.loaded.task.expect.is_empty());
        let verdict = judge.map(|judge| judge.agent.call(Kind::Verdict));
        let name = format!("`{}`", plan.record.task_name);
        lanes.push(Lane { task, name, is_exclusive: plan.is_exclusive, verdict, ..Lane::default() });
    }
    let (slots, work) = (recorder.run().open_slots(), job.agent.call(Kind::Attempt));
    for &(task, attempt) in &slots {
        let record = &recorder.run().tasks[task];
        let awaits_judge = record.attempt(attempt).is_some_and(|earlier| earlier.awaits_judge(record));
        let first_call = if awaits_judge { lanes[task].verdict.clone() } else { Some(work.clone()) };
        lanes[task].pending.push_back(Pending { attempt, first_call });
    }
    services.events.emit(Event::Planned { total: slots.len() as u64, what: "attempts" });
    let mut queue = Queue::new(lanes).fail_fast(options.fail_fast);
    if options.stop_early {
        queue = queue.stop_when(|_, remaining| {
            options.gate.is_decided(&recorder.run(), &attempts_left(remaining, 0, job.tasks.len()))
        });
    }
    let start = |slot, handle| {
        let (job, recorder, abandon) = (Arc::clone(job), Arc::clone(recorder), abandon.clone());
        let task =
            tokio::spawn(async move { abandon.run_until_cancelled(attempt::run(&job, &recorder, slot, handle)).await });
        async { task.await.cannot("finish an attempt")?.unwrap_or(Ok(None)) }
    };
    let dispatcher = Dispatcher::new(queue, budget, options.workers);
    schedule::drive(dispatcher, &services.stop, &services.events, start).await.into_values().next()
}

/// How many attempts at each of an arm's tasks have not finished.
fn attempts_left(remaining: &[Remaining], arm: usize, tasks: usize) -> Vec<u64> {
    let mut left = vec![0; tasks];
    for lane in remaining.iter().filter(|lane| lane.arm == arm) {
        left[lane.task] = lane.attempts;
    }
    left
}
