//! Judges saved transcripts again, without the agent.

use tokio_util::sync::CancellationToken;

use crate::agent::Services;
use crate::base::error::{Error, Result};
use crate::base::events::Event;
use crate::base::spend::Spend;
use crate::engine::grade::evidence::Case;
use crate::engine::grade::judge::{self, Judge};
use crate::engine::plan::script_used;
use crate::engine::schedule::{self, Budget, Halt, Handle, Lane, Pending, Slot};
use crate::input::spec::{Spec, Weights};
use crate::results::record::{Completion, Meta, Run, TaskRecord};
use crate::results::store::{Recorder, files};

/// A copy of `old` in which each attempt that the judge decides awaits a verdict.
pub fn prepare(old: &Run, spec: Option<&Spec>, judge: &Judge, services: &Services) -> Result<Run> {
    let mut run = old.clone();
    for task in &mut run.tasks {
        let name = task.task_name.clone();
        match spec.map(|spec| spec.tasks.iter().find(|written| written.name.value == name)) {
            Some(Some(written)) if !written.expect.is_empty() => {
                if task.prompt.get_or_insert_with(|| written.prompt.value.clone()) != &written.prompt.value {
                    services.events.warn(format!(
                        "the prompt of `{name}` has changed; the judge sees the one that the agent was given"
                    ));
                }
                if task.later != written.later {
                    services.events.warn(format!(
                        "the later turns of `{name}` have changed; the judge sees the conversation that was held"
                    ));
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
            Some(_) if task.expect.is_some() => {
                services.events.warn(format!("the spec has no `expect` for `{name}`; the saved one is used"))
            }
            _ => {}
        }
        let judging = judge.fingerprint(&task.expect_items, &task.unblinded, services);
        let mut attempts = std::mem::take(&mut task.attempts);
        for attempt in &mut attempts {
            attempt.reused_from = attempt.reused_from.take().or(old.meta.id.clone());
            attempt.fingerprint.iter_mut().for_each(|fingerprint| fingerprint.judging.clone_from(&judging));
            (attempt.judge.spend, attempt.judge.seconds, attempt.judge.model) = (Spend::default(), None, None);
            if judging.is_some() && attempt.is_for_the_judge(task) {
                judge::leave_unjudged(attempt, task, "the regrade ended before the judge was asked");
            }
        }
        task.attempts = attempts;
    }
    if verdicts(&run) == 0 {
        return Err(Error::input("the run has no attempt for a judge to decide")
            .hint("only `expect` is judged, and runs of the Python tool before 0.21 did not save it: pass --spec"));
    }
    run.meta = meta(&old.meta, judge, judge::prompt_version(), services);
    Ok(run)
}

/// How many verdicts `run` awaits.
pub fn verdicts(run: &Run) -> usize {
    run.tasks.iter().map(|task| task.attempts.iter().filter(|attempt| attempt.awaits_judge(task)).count()).sum()
}

/// What is recorded of a run that `judge` grades anew.
pub fn meta(old: &Meta, judge: &Judge, prompt_version: String, services: &Services) -> Meta {
    Meta {
        judge: judge.describe(prompt_version),
        script: script_used(services),
        rehearsal: old.rehearsal || services.scripted_model.is_some(),
        regraded_from: old.id.clone(),
        id: None,
        completion: Completion { discarded: Spend::default(), ..old.completion.clone() },
        ..old.clone()
    }
}

/// Asks for each verdict that the recorder's run awaits, and tells why if it could not.
pub async fn run(
    judge: &Judge,
    services: &Services,
    recorder: &Recorder,
    budget: &mut Budget,
    workers: u32,
    abandon: &CancellationToken,
) -> Option<Halt> {
    let saved = recorder.run().clone();
    let (skills, call) = (files::whole_skills(&saved), judge.calls().remove(0));
    let lane = |(index, task): (usize, &TaskRecord)| {
        let awaiting = task.attempts.iter().filter(|attempt| attempt.awaits_judge(task));
        let pending = awaiting.map(|attempt| Pending {
            attempt: attempt.number,
            is_replacement: false,
            first_call: Some(call.clone()),
        });
        Lane { task: index, pending: pending.collect(), verdicts: judge.calls(), ..Lane::default() }
    };
    let lanes = saved.tasks.iter().enumerate().map(lane).collect();
    let grade = async |slot: Slot, mut handle: Handle| {
        let task = &saved.tasks[slot.task];
        let mut attempt = task.attempt(slot.attempt)?.clone();
        let detail = attempt.body.get().ok()?;
        let label = format!("{} #{}", task.task_name, slot.attempt);
        services.events.emit(Event::Started { label: label.clone() });
        let case = Case { task, detail: &detail, skills: &skills, files: &saved.files };
        abandon.run_until_cancelled(judge.grade(services, &mut handle, case, &mut attempt)).await?;
        let outcome = Some(attempt.outcome);
        services.events.emit(Event::Finished { label, outcome, detail: String::new() });
        handle.check_saved(recorder.record(slot.task, attempt));
        outcome
    };
    schedule::drive_grading(lanes, budget, workers, "verdicts", &services.stop, &services.events, &grade).await
}
