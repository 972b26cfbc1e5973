//! Judges saved transcripts again, without the agent.

use futures_util::{StreamExt, stream};

use crate::agent::Services;
use crate::error::{Error, Result};
use crate::events::Event;
use crate::grade::judge::{self, Judge};
use crate::plan::describe_engines;
use crate::record::{Meta, Run};
use crate::spec::Spec;
use crate::spend::Spend;
use crate::store::Recorder;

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
                task.set_expect(&written.expect);
                task.trigger_only = false;
            }
            Some(_) if task.expect.is_some() => {
                services.events.warn(format!("the spec has no `expect` for `{name}`; the saved one is used"))
            }
            _ => {}
        }
        let judging = judge.fingerprint(&task.expect_items, services);
        for attempt in &mut task.attempts {
            attempt.reused_from = attempt.reused_from.take().or(old.meta.id.clone());
            attempt.fingerprint.iter_mut().for_each(|fingerprint| fingerprint.judging.clone_from(&judging));
            (attempt.judge.spend, attempt.judge.seconds, attempt.judge.model) = (Spend::default(), None, None);
            if judging.is_some() && attempt.is_for_the_judge() {
                attempt.judge.script = None;
                judge::leave_unjudged(attempt, "the regrade ended before the judge was asked");
            }
        }
    }
    if awaiting(&run).is_empty() {
        return Err(Error::input("the run has no attempt for a judge to decide")
            .hint("only `expect` is judged, and runs of the Python tool before 0.21 did not save it: pass --spec"));
    }
    let Meta { judge_backend, judge_model, requested_judge_model, judge_cli_version, script, .. } =
        describe_engines(services, &judge.agent, Some(&judge.agent));
    run.meta = Meta {
        judge_backend,
        judge_model,
        requested_judge_model,
        judge_cli_version,
        script,
        judge_prompt_version: Some(judge::prompt_version()),
        rehearsal: old.meta.rehearsal || services.scripted_model.is_some(),
        regraded_from: old.meta.id.clone(),
        id: None,
        discarded: Spend::default(),
        ..run.meta
    };
    Ok(run)
}

fn awaiting(run: &Run) -> Vec<(usize, u32)> {
    let of_tasks = run.tasks.iter().enumerate().flat_map(|(index, task)| {
        task.attempts.iter().filter(|attempt| attempt.awaits_judge(task)).map(move |attempt| (index, attempt.number))
    });
    of_tasks.collect()
}

pub async fn run(judge: &Judge, services: &Services, recorder: &Recorder, workers: u32) {
    let saved = recorder.run().clone();
    let slots = awaiting(&saved);
    services.events.emit(Event::Planned { total: slots.len() as u64, what: "verdicts" });
    let grade = async |(index, number): (usize, u32)| {
        let task = &saved.tasks[index];
        let Some(mut attempt) =
            task.attempt(number).cloned().filter(|_| !services.stop.is_cancelled() && !recorder.is_halted())
        else {
            return;
        };
        let Ok(detail) = attempt.body.get() else { return };
        let label = format!("{} #{number}", task.task_name);
        services.events.emit(Event::Started { label: label.clone() });
        let (_, fault) = judge.grade(services, task, &mut attempt, &detail).await;
        services.events.emit(Event::Finished { label, outcome: Some(attempt.outcome), detail: String::new() });
        recorder.record(index, attempt);
        if let Some(fault) = fault {
            recorder.halt_on(&fault, judge.agent.facts(), services);
        }
    };
    stream::iter(slots).for_each_concurrent(workers as usize, grade).await;
}
