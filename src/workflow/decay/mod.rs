//! `caliper decay`: whether a skill still steers once the context has filled.
//!
//! Its conversations are attempts like those of `run`, planned as the same arms. What differs is their user,
//! who follows a script and has some turns judged on the way, and their record.

mod forecast;
mod grading;
mod planner;
mod prepare;
pub mod regrade;
pub mod script;
#[cfg(test)]
mod simulations;
pub mod subject;
mod user;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::base::error::{Blamed, Result};
use crate::base::events::Event;
use crate::engine::attempt::{Execution, Held};
use crate::engine::plan::{Arm, Experiment};
use crate::engine::schedule::{self, Budget, Call, Dispatcher, Halt, Handle, Kind, Lane, Pending, Queue, Slot};
use crate::results::record::Run;
use crate::results::record::decay::{self, Decay, Position, Status};
use crate::results::store::{Recorder, Store};
use crate::sys::process::Ending;
use grading::Grader;
pub use prepare::Prepared;
use user::ScriptedUser;

pub struct DecayTest {
    pub experiment: Experiment,
    /// For each run, the index of its arm and that of its control. A control is saved in the run of its base.
    arms: Vec<(usize, Option<usize>)>,
}

/// A conversation that is to be held, or to get the verdicts that it lacks.
#[derive(Clone, Copy)]
struct Job {
    run: usize,
    /// Among the run's conversations.
    index: usize,
    position: Position,
    slot: Slot,
}

impl DecayTest {
    fn arm_of(&self, run: usize) -> &Arm {
        &self.experiment.arms[self.arms[run].0]
    }

    fn slot(&self, run: usize, position: Position) -> Slot {
        let (arm, control) = self.arms[run];
        let arm = control.filter(|_| position.arm == decay::Arm::Control).unwrap_or(arm);
        Slot { arm, task: position.task, attempt: position.repeat }
    }

    /// Starts the journal of each run.
    pub fn open(&self, mut runs: Vec<Run>, store: &Store) -> Result<Vec<Recorder>> {
        store.share_texts(&mut runs, |run, skill| !self.arm_of(run).own_skills.contains(&skill.name));
        Recorder::open_all(store, runs)
    }

    /// Does all that the recorders' runs lack. Tells for each why its group stopped, if it did.
    pub async fn run(
        self: &Arc<Self>,
        budget: &mut Budget,
        recorders: &Arc<Vec<Recorder>>,
        abandon: &CancellationToken,
    ) -> Vec<Option<Halt>> {
        let Experiment { services, options, .. } = &self.experiment;
        let (jobs, lanes) = self.jobs(recorders);
        let turns = lanes.iter().filter(|lane| lane.pending[0].first_call.is_some()).count() as u64;
        services
            .events
            .emit(Event::Planned { total: turns * u64::from(options.decay_turns.unwrap_or(0)), what: "turns" });
        let start = |slot: Slot, handle| {
            let (test, recorders, abandon, job) =
                (Arc::clone(self), Arc::clone(recorders), abandon.clone(), jobs[slot.task]);
            let task = tokio::spawn(async move {
                abandon.run_until_cancelled(test.work(job, &recorders[job.run], handle, &abandon)).await
            });
            async { task.await.cannot("finish a conversation")?.transpose().map(|_| None) }
        };
        let dispatcher = Dispatcher::new(Queue::new(lanes), budget, options.workers);
        let halts = schedule::drive(dispatcher, &services.stop, &services.events, start).await;

        let mut of_runs = Vec::new();
        for (run, recorder) in recorders.iter().enumerate() {
            let arm = self.arm_of(run);
            let halt = halts.get(&arm.base).cloned();
            if let Some(Halt::OverBudget(why)) = &halt {
                for conversation in recorder.run().conversations.iter_mut().filter(|it| it.turns.figures.is_empty()) {
                    (conversation.status, conversation.error) = (Status::BudgetExhausted, Some(why.clone()));
                }
            }
            let twin = self.arms.iter().position(|&(other, _)| Some(other) == arm.twin);
            let copied = twin.map_or(Ok(()), |twin| recorder.copy_from(&recorders[twin].run()));
            of_runs.push(halt.or(copied.err().map(Halt::Failed)));
        }
        of_runs
    }

    /// Each job has a lane of its own, whose `task` is the job's index. The arms take turns at each prompt.
    fn jobs(&self, recorders: &[Recorder]) -> (Vec<Job>, Vec<Lane>) {
        let mut jobs = Vec::new();
        for (run, recorder) in recorders.iter().enumerate().filter(|(run, _)| self.arm_of(*run).twin.is_none()) {
            let saved = recorder.run();
            for (index, (position, conversation)) in saved.positions().into_iter().zip(&saved.conversations).enumerate()
            {
                if !conversation.is_finished() || conversation.lacks_a_verdict() {
                    jobs.push(Job { run, index, position, slot: self.slot(run, position) });
                }
            }
        }
        jobs.sort_by_key(|Job { slot, .. }| (slot.attempt, slot.task, slot.arm));
        let lane = |(task, job): (usize, &Job)| {
            let (arm, saved) = (&self.experiment.arms[job.slot.arm], recorders[job.run].run());
            let plan = &arm.tasks[job.slot.task];
            let first_call = (!saved.conversations[job.index].is_finished()).then(|| arm.first_call(plan));
            Lane {
                group: arm.base,
                task,
                is_exclusive: plan.is_exclusive(),
                rest: saved.decay.iter().flat_map(|decay| later_calls(arm, decay)).collect(),
                pending: [Pending { attempt: job.slot.attempt, is_replacement: false, first_call }].into(),
                ..Lane::default()
            }
        };
        let lanes = jobs.iter().enumerate().map(lane).collect();
        (jobs, lanes)
    }

    async fn work(&self, job: Job, recorder: &Recorder, mut handle: Handle, abandon: &CancellationToken) -> Result<()> {
        let (Experiment { services, .. }, arm) = (&self.experiment, self.arm_of(job.run));
        let (decay, earlier) = {
            let run = recorder.run();
            (run.decay.clone().unwrap_or_default(), run.conversations[job.index].clone())
        };
        let Some(judge) = &arm.judge else { return Ok(()) };
        let grader = Grader { services, judge, skills: &arm.snapshots, decay: &decay };
        if earlier.is_finished() {
            let judged = grader.fill_gaps(&mut handle, earlier).await;
            handle.check_saved(recorder.record_conversation(job.index, judged));
            return Ok(());
        }

        let mut execution = Execution::new(&self.experiment, recorder, job.slot, abandon);
        let (mut user, prompt) = ScriptedUser::new(&self.experiment, job, grader, recorder);
        let held = execution.hold(prompt, &mut user, &mut handle).await;
        match &held {
            Ok(Held::Over(_)) => {}
            Ok(Held::SetupFailed(Ending::Cancelled)) => user.halt(&Halt::Interrupted),
            Ok(Held::SetupFailed(ending)) => user.end(Status::Error, Some(format!("setup {ending}"))),
            Ok(Held::Refused(halt, spend)) => {
                recorder.run().meta.completion.discarded += *spend;
                user.halt(halt);
            }
            Err(error) => user.end(Status::Error, Some(error.message.clone())),
        }
        // It is recorded before its `cleanup`, which may hang, and again if that fails.
        user.finish(&execution.attempt, &handle);
        let failures = execution.attempt.hook_failures.len();
        execution.clean_up().await;
        if execution.attempt.hook_failures.len() > failures {
            user.finish(&execution.attempt, &handle);
        }
        held.map(drop)
    }
}

/// The calls of a conversation after its first turn.
fn later_calls(arm: &Arm, decay: &Decay) -> Vec<Call> {
    let turns = (2..=decay.turns).chain(decay.compact_after);
    let mut calls: Vec<_> = turns.map(|turn| arm.agent.call(Kind::Turn(turn))).collect();
    for judge in arm.judge.iter().flat_map(|judge| &judge.panel) {
        calls.extend(vec![judge.call(Kind::Checkpoint); decay.probe_turns.len()]);
    }
    calls
}
