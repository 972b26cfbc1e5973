//! Judges the saved probes of a run of `decay` again, without the agent.

use tokio_util::sync::CancellationToken;

use super::grading::{self, Grader};
use crate::agent::Services;
use crate::base::error::{Error, Result};
use crate::base::events::Event;
use crate::base::spend::Spend;
use crate::engine::grade::judge::Judge;
use crate::engine::schedule::{self, Budget, Halt, Handle, Lane, Pending, Slot};
use crate::results::record::Run;
use crate::results::record::decay::{Plan, Probe};
use crate::results::store::{Recorder, files};
use crate::workflow::run::regrade;

/// A copy of `old` in which each probe awaits a verdict, on the rubric of `plan` if there is one.
pub fn prepare(old: &Run, plan: Option<Plan>, judge: &Judge, services: &Services) -> Result<Run> {
    if old.conversations.iter().all(|conversation| conversation.probes.is_empty()) {
        return Err(Error::input("the run has no probe for a judge to decide"));
    }
    let mut run = Run { meta: regrade::meta(&old.meta, judge, grading::prompt_version(), services), ..old.clone() };
    if let Some(decay) = &mut run.decay {
        decay.planner_spend = Spend::default();
        if let Some(Plan { rubric, follow_ups }) = plan {
            if !follow_ups.is_empty() && follow_ups != decay.plan.follow_ups {
                services.events.warn("the follow-ups have changed; the judge sees those that the agent was given");
            }
            decay.plan.rubric = rubric;
        }
    }
    for conversation in &mut run.conversations {
        conversation.reused_from = conversation.reused_from.take().or(old.meta.id.clone());
        let judged = conversation.probes.partition_point(|probe| !conversation.has_forfeited(probe.turn));
        for probe in &mut conversation.probes[..judged] {
            let reasoning = "the regrade ended before the judge was asked".to_owned();
            *probe = Probe { turn: probe.turn, context_tokens: probe.context_tokens, reasoning, ..Probe::default() };
        }
    }
    Ok(run)
}

/// How many verdicts `run` awaits.
pub fn verdicts(run: &Run) -> usize {
    let awaiting = run.conversations.iter().filter(|conversation| conversation.lacks_a_verdict());
    awaiting.flat_map(|conversation| &conversation.probes).filter(|probe| probe.passed.is_none()).count()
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
    let skills = files::whole_skills(&saved);
    let grader = Grader { services, judge, skills: &skills, decay: saved.decay.as_ref()? };
    let awaiting = (0..saved.conversations.len()).filter(|&index| saved.conversations[index].lacks_a_verdict());
    let once = || [Pending { attempt: 1, is_replacement: false, first_call: None }].into();
    let lanes: Vec<_> = awaiting.map(|task| Lane { task, pending: once(), ..Lane::default() }).collect();
    let grade = async |slot: Slot, mut handle: Handle| {
        let conversation = saved.conversations[slot.task].clone();
        let label = conversation.name();
        services.events.emit(Event::Started { label: label.clone() });
        let judged = abandon.run_until_cancelled(grader.fill_gaps(&mut handle, conversation)).await?;
        let outcome = judged.counted_probes().last().map(Probe::outcome);
        services.events.emit(Event::Finished { label, outcome, detail: "at its last probe".to_owned() });
        handle.check_saved(recorder.record_conversation(slot.task, judged));
        outcome
    };
    schedule::drive_grading(lanes, budget, workers, "conversations", &services.stop, &services.events, &grade).await
}
