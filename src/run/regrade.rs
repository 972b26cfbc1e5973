//! Judges saved transcripts again, without the agent.

use futures_util::{StreamExt, stream};

use super::{Ledger, describe_engines};
use crate::agent::Lab;
use crate::check::judge::{self, Judge};
use crate::error::{Error, Result};
use crate::events::Event;
use crate::spec::Spec;
use crate::spend::Spend;
use crate::store::{Meta, Run};

/// A copy of `old` in which each attempt that the judge decides awaits a verdict.
pub fn prepare(old: &Run, spec: Option<&Spec>, judge: &Judge, lab: &Lab) -> Result<Run> {
    let mut run = old.clone();
    for task in &mut run.tasks {
        let name = task.task_name.clone();
        match spec.map(|spec| spec.tasks.iter().find(|written| written.name.value == name)) {
            Some(Some(written)) if !written.expect.is_empty() => {
                if task.prompt.get_or_insert_with(|| written.prompt.value.clone()) != &written.prompt.value {
                    lab.events.warn(format!(
                        "the prompt of `{name}` has changed; the judge sees the one that the agent was given"
                    ));
                }
                task.set_expect(&written.expect);
                task.trigger_only = false;
            }
            Some(_) if task.expect.is_some() => {
                lab.events.warn(format!("the spec has no `expect` for `{name}`; the saved one is used"))
            }
            _ => {}
        }
        let judging = judge.fingerprint(&task.expect_items, lab);
        for attempt in &mut task.attempts {
            attempt.reused_from = attempt.reused_from.take().or(old.meta.id.clone());
            attempt.fingerprint.iter_mut().for_each(|fingerprint| fingerprint.judging.clone_from(&judging));
            (attempt.judge_spend, attempt.judge_seconds, attempt.judge_model) = (Spend::default(), None, None);
            if judging.is_some() && attempt.is_for_the_judge() {
                attempt.autorater_script = None;
                judge::leave_unjudged(attempt, "the regrade ended before the judge was asked");
            }
        }
    }
    if awaiting(&run).is_empty() {
        return Err(Error::input("the run has no attempt for a judge to decide")
            .hint("only `expect` is judged, and runs of the Python tool before 0.21 did not save it: pass --spec"));
    }
    let Meta { judge_backend, judge_model, requested_judge_model, judge_cli_version, script, .. } =
        describe_engines(lab, &judge.agent, Some(&judge.agent));
    run.meta = Meta {
        judge_backend,
        judge_model,
        requested_judge_model,
        judge_cli_version,
        script,
        judge_prompt_version: Some(judge::prompt_version()),
        rehearsal: old.meta.rehearsal || lab.stage.is_some(),
        regraded_from: old.meta.id.clone(),
        id: None,
        discarded: Spend::default(),
        ..run.meta
    };
    Ok(run)
}

fn awaiting(run: &Run) -> Vec<(usize, u32)> {
    let of_tasks = run.tasks.iter().enumerate().flat_map(|(index, task)| {
        task.attempts.iter().filter(|attempt| attempt.awaits_judge(task)).map(move |attempt| (index, attempt.attempt))
    });
    of_tasks.collect()
}

pub async fn run(judge: &Judge, lab: &Lab, ledger: &Ledger, workers: u32) {
    let saved = ledger.run().clone();
    let slots = awaiting(&saved);
    lab.events.emit(Event::Planned { total: slots.len() as u64, what: "verdicts" });
    let grade = async |(index, number): (usize, u32)| {
        let task = &saved.tasks[index];
        let Some(mut attempt) =
            task.attempt(number).cloned().filter(|_| !lab.stop.is_cancelled() && !ledger.is_halted())
        else {
            return;
        };
        let Ok(detail) = attempt.body.get() else { return };
        let label = format!("{} #{number}", task.task_name);
        lab.events.emit(Event::Started { label: label.clone() });
        let (_, fault) = judge.grade(lab, task, &mut attempt, &detail).await;
        lab.events.emit(Event::Finished { label, outcome: Some(attempt.outcome), detail: String::new() });
        ledger.record(index, attempt);
        if let Some(fault) = fault {
            ledger.halt_on(&fault, judge.agent.facts(), lab);
        }
    };
    stream::iter(slots).for_each_concurrent(workers as usize, grade).await;
}
