//! Judges saved transcripts again, without the agent.

use tokio_util::sync::CancellationToken;

use crate::agent::Services;
use crate::base::events::Event;
use crate::base::spend::Spend;
use crate::base::{Error, Result};
use crate::engine::grade::checkpoint;
use crate::engine::grade::evidence::Case;
use crate::engine::grade::judge::{self, Judge};
use crate::engine::plan::script_used;
use crate::engine::schedule::{self, Budget, Handle, Lane, Pending, Slot, StopReason};
use crate::input::spec::{Spec, Task, Weights};
use crate::results::record::decay::DecayPlan;
use crate::results::record::{Attempt, Run, TaskRecord};
use crate::results::store::{Recorder, files};

const UNJUDGED: &str = "the regrade ended before the judge was asked";

/// A copy of `old` in which each attempt that the judge decides awaits a verdict. `spec` has other expectations for
/// its tasks, and `plan` another rubric for a run of `decay`.
pub fn prepare(
    old: &Run,
    spec: Option<&Spec>,
    plan: Option<DecayPlan>,
    judge: &Judge,
    services: &Services,
) -> Result<Run> {
    let mut run = old.clone();
    if let Some(decay) = &mut run.decay {
        decay.planner_spend = Spend::default();
        if let Some(DecayPlan { rubric, follow_ups }) = plan {
            if !follow_ups.is_empty() && follow_ups != decay.plan.follow_ups {
                services.events.warn("the follow-ups have changed; the judge sees those that the agent was given");
            }
            decay.plan.rubric = rubric;
        }
    }
    run.control.iter_mut().for_each(|control| control.decay.clone_from(&run.decay));
    for task in run.tasks.iter_mut().chain(run.control.iter_mut().flat_map(|control| &mut control.tasks)) {
        let name = &task.task_name;
        match spec.map(|spec| spec.tasks.iter().find(|written| written.name.value == *name)) {
            Some(Some(written)) if !written.expect.is_empty() => take_expectations(task, written, services),
            Some(_) if task.expect.is_some() => {
                services.events.warn(format!("the spec has no `expect` for `{name}`; the saved one is used"))
            }
            _ => {}
        }
        let judging = judge.fingerprint(task, &task.expect_items, services);
        let mut attempts = std::mem::take(&mut task.attempts);
        for attempt in &mut attempts {
            attempt.reused_from = attempt.reused_from.take().or(old.meta.id.clone());
            attempt.fingerprint.iter_mut().for_each(|fingerprint| fingerprint.judging.clone_from(&judging));
            (attempt.judge.spend, attempt.judge.seconds, attempt.judge.model) = (Spend::default(), None, None);
            if task.has_checkpoints {
                checkpoint::leave_unjudged(attempt, UNJUDGED);
            } else if judging.is_some() && attempt.is_for_the_judge(task) {
                judge::leave_unjudged(attempt, task, UNJUDGED);
            }
        }
        task.attempts = attempts;
    }
    if verdicts(&run) == 0 {
        let error = Error::input("the run has no attempt for a judge to decide");
        let hint = "only `expect` is judged, and runs of the Python tool before 0.21 did not save it: pass --spec";
        return Err(if run.decay.is_some() { error } else { error.hint(hint) });
    }
    let meta = &mut run.meta;
    (meta.judge, meta.script) = (judge.describe(old.decay.is_some()), script_used(services));
    (meta.regraded_from, meta.completion.discarded) = (meta.id.take(), Spend::default());
    meta.rehearsal |= services.scripted_model.is_some();
    Ok(run)
}

fn take_expectations(task: &mut TaskRecord, written: &Task, services: &Services) {
    let name = task.task_name.clone();
    if task.prompt.get_or_insert_with(|| written.prompt.value.clone()) != &written.prompt.value {
        services
            .events
            .warn(format!("the prompt of `{name}` has changed; the judge sees the one that the agent was given"));
    }
    if task.later != written.later {
        services
            .events
            .warn(format!("the later turns of `{name}` have changed; the judge sees the conversation that was held"));
    }
    task.set_expect(&services.redactor.all_cleaned(&written.expect));
    task.unblinded.clone_from(&written.unblinded);
    // The checks are not made again, so they keep their weights.
    let expect = written.weights.as_ref().map(|weights| weights.expect.clone());
    if let Some(weights) = task.weights.as_mut() {
        weights.expect = expect.unwrap_or_default();
    } else {
        task.weights = expect.map(|expect| Weights { checks: Vec::new(), expect });
    }
    task.trigger_only = false;
}

/// How many verdicts `attempt` awaits.
fn awaited(task: &TaskRecord, attempt: &Attempt) -> usize {
    attempt.gaps().max(attempt.awaits_judge(task).into())
}

/// How many verdicts `run` awaits.
pub fn verdicts(run: &Run) -> usize {
    let tasks = run.with_control().flat_map(|run| &run.tasks);
    tasks.flat_map(|task| task.attempts.iter().map(|attempt| awaited(task, attempt))).sum()
}

/// Asks for each verdict that the runs of `recorders` await, and tells why if it could not. They are a run and its control.
pub async fn run(
    judge: &Judge,
    services: &Services,
    recorders: &[Recorder],
    budget: &mut Budget,
    workers: u32,
    abandon: &CancellationToken,
) -> Option<StopReason> {
    let runs: Vec<_> = recorders.iter().map(|recorder| recorder.run().clone()).collect();
    let (skills, mut lanes) = (files::whole_skills(&runs[0]), Vec::new());
    for (arm, run) in runs.iter().enumerate() {
        for (index, task) in run.tasks.iter().enumerate() {
            let verdicts = judge.calls(task);
            let awaiting = task.attempts.iter().filter(|attempt| awaited(task, attempt) > 0);
            let first_call = || verdicts.first().cloned();
            let pending =
                awaiting.map(|it| Pending { attempt: it.number, is_replacement: false, first_call: first_call() });
            lanes.push(Lane { arm, task: index, pending: pending.collect(), verdicts, ..Lane::default() });
        }
    }
    let grade = async |slot: Slot, mut handle: Handle| {
        let (run, task) = (&runs[slot.arm], &runs[slot.arm].tasks[slot.task]);
        let mut attempt = task.attempt(slot.attempt)?.clone();
        let detail = attempt.body.get().ok()?;
        let label = format!("{} #{}{}", task.task_name, slot.attempt, if slot.arm > 0 { " (control)" } else { "" });
        services.events.emit(Event::Started { label: label.clone() });
        let case = Case { task, detail: &detail, skills: &skills, files: &run.files };
        abandon.run_until_cancelled(judge.grade(services, &mut handle, case, run.decay.as_ref(), &mut attempt)).await?;
        let outcome = Some(attempt.outcome);
        services.events.emit(Event::Finished { label, outcome, detail: String::new() });
        handle.check_saved(recorders[slot.arm].record(slot.task, attempt));
        outcome
    };
    schedule::drive_grading(lanes, budget, workers, "verdicts", &services.stop, &services.events, &grade).await
}
