//! Runs the attempts that an experiment lacks.

pub mod audit;
mod first_attempts;
pub mod merge;
pub mod regrade;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::base::events::{Event, Events};
use crate::base::limits::RESULTS_FILE_BYTES;
use crate::base::{Blamed, Result, text};
use crate::engine::attempt::{self, Meter};
use crate::engine::plan::forecast::RoughEstimate;
use crate::engine::plan::{Arm, Experiment, reuse};
use crate::engine::schedule::{self, Budget, Dispatcher, Lane, Pending, Queue, Remaining, Slot, StopReason};
use crate::results::analysis::sure::Questions;
use crate::results::analysis::{self, rounds};
use crate::results::record::Run;
use crate::results::store::{Recorder, Saved, Store};
use first_attempts::FirstAttempts;

/// Starts the journal of each run.
pub fn open(experiment: &Experiment, mut runs: Vec<Run>, store: &Store) -> Result<Vec<Recorder>> {
    store.check_room(&runs)?;
    store.share_texts(&mut runs, |arm, skill| !experiment.arms[arm].own_skills.contains(&skill.name));
    Recorder::open_all(store, runs)
}

/// Is given the runs of a group between two rounds, and tells for each whether it needs no further round.
pub type RoundRule<'a> = &'a dyn Fn(&[&Run]) -> Vec<bool>;

/// Chooses among the open slots of a run, by the index of the task and the number of the attempt.
type SlotFilter = fn(&Run, usize, u32) -> bool;

/// Runs the attempts that the recorders' runs lack. Each method tells for each arm why its group stopped, if it did.
pub struct Runner<'a> {
    pub experiment: &'a Arc<Experiment>,
    pub recorders: &'a Arc<Vec<Recorder>>,
    pub budget: &'a mut Budget,
    pub abandon: &'a CancellationToken,
}

impl Runner<'_> {
    /// Runs the attempts as the experiment's options say, and then any that confirm a fall.
    pub async fn run(&mut self, store: &Store) -> Vec<Option<StopReason>> {
        let (options, questions) = (&self.experiment.options, questions(self.experiment, self.recorders));
        let are_sure = |runs: &[&Run]| questions.are_all_done(runs);
        let stop_reasons = self.run_by_rule(options.until_sure.then_some(&are_sure)).await;
        if !options.confirms_falls || options.until_sure || stop_reasons.iter().any(Option::is_some) {
            return stop_reasons;
        }
        match plan_confirmations(self.experiment, self.recorders, store) {
            Ok(0) => stop_reasons,
            Ok(_) => self.run_slots(None, is_unmade_confirmation).await,
            Err(error) => vec![Some(StopReason::Failed(error)); stop_reasons.len()],
        }
    }

    /// Runs the attempts, in rounds if there is a `rule` that says when each arm is done.
    pub async fn run_by_rule(&mut self, rule: Option<RoundRule<'_>>) -> Vec<Option<StopReason>> {
        self.run_slots(rule, |_, _, _| true).await
    }

    async fn run_slots(&mut self, rule: Option<RoundRule<'_>>, is_wanted: SlotFilter) -> Vec<Option<StopReason>> {
        let Self { experiment, recorders, abandon, .. } = *self;
        let Experiment { services, options, arms } = &**experiment;
        let mut lanes = Vec::new();
        for (index, arm) in arms.iter().enumerate().filter(|(_, arm)| arm.duplicate_of.is_none()) {
            lanes.extend(lanes_of(experiment, index, arm, &recorders[index].run(), is_wanted));
        }
        // The arms of a spec take turns at each task, so that they meet the same provider and the same ceiling.
        lanes.sort_by_key(|lane| (arms[lane.arm].spec, lane.task, lane.arm));
        let total = lanes.iter().map(|lane| lane.pending.len() as u64).sum();
        let what = if recorders.iter().any(|it| it.run().decay.is_some()) { "conversations" } else { "attempts" };
        services.events.emit(Event::Planned { total, what });
        let weight = |lane: &Lane| RoughEstimate::typical_tokens(&arms[lane.arm], &arms[lane.arm].tasks[lane.task]);
        let meter = Arc::new(Meter::new(lanes.iter().map(|lane| lane.pending.len() as f64 * weight(lane)).sum()));

        let sure = RefCell::new(BTreeSet::<usize>::new());
        let (watched, finished) = (first_attempts(experiment, recorders, &lanes), RefCell::new(HashSet::new()));
        let mut queue = Queue::new(lanes).fail_fast(options.fail_fast).give_up_when(|group| {
            let why = watched.get(&group)?.why_stop(arms, recorders, |slot| finished.borrow().contains(slot))?;
            Some(why.within(if arms.iter().all(|arm| arm.group == group) { "" } else { &arms[group].name }))
        });
        if options.stop_early {
            queue = queue.stop_when(|base, remaining| {
                let run = recorders[base].run();
                options.gate.for_run(&run).is_decided(&run, &attempts_left(remaining, base, run.tasks.len()))
            });
        }
        if let Some(rule) = rule {
            let sure = &sure;
            queue = queue.in_rounds(move |base| {
                let done = arms_done(rule, arms, recorders, base);
                sure.borrow_mut().extend(&done);
                done
            });
        }
        let start = |slot: Slot, handle| {
            let (experiment, recorders, abandon) = (Arc::clone(experiment), Arc::clone(recorders), abandon.clone());
            let meter = Arc::clone(&meter);
            let task = tokio::spawn(async move {
                let attempt = attempt::run(&experiment, &recorders[slot.arm], slot, handle, &meter, &abandon);
                abandon.run_until_cancelled(attempt).await
            });
            let finished = &finished;
            async move {
                let outcome = task.await.cannot("finish an attempt")?.unwrap_or(Ok(None))?;
                finished.borrow_mut().extend(outcome.map(|_| slot));
                Ok(outcome)
            }
        };
        let dispatcher = Dispatcher::new(queue, self.budget, options.workers);
        let stop_reasons = schedule::drive(dispatcher, &services.stop, &services.events, start).await;

        let finish = |(index, (arm, recorder)): (usize, (&Arm, &Recorder))| {
            let copied =
                arm.duplicate_of.map_or(Ok(()), |duplicate_of| recorder.copy_from(&recorders[duplicate_of].run()));
            let is_sure = sure.borrow().contains(&arm.duplicate_of.unwrap_or(index));
            let stopped = (is_sure && !rounds::unmade(&recorder.run()).concat().is_empty()).then_some(StopReason::Sure);
            stop_reasons.get(&arm.group).cloned().or(copied.err().map(StopReason::Failed)).or(stopped)
        };
        arms.iter().zip(recorders.iter()).enumerate().map(finish).collect()
    }
}

/// The attempts to watch, for each group that has no result yet.
fn first_attempts(experiment: &Experiment, recorders: &[Recorder], lanes: &[Lane]) -> HashMap<usize, FirstAttempts> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for lane in lanes.iter().filter(|_| experiment.options.watches_first_attempts) {
        groups.entry(lane.group).or_default().push(lane);
    }
    groups.retain(|group, _| recorders[*group].run().attempts().all(|attempt| attempt.outcome.is_unusable()));
    groups.into_iter().map(|(group, lanes)| (group, FirstAttempts::of(&lanes, &experiment.arms, recorders))).collect()
}

/// Opens slots for the attempts that would confirm each suspect fall, and tells how many falls there are.
fn plan_confirmations(experiment: &Experiment, recorders: &[Recorder], store: &Store) -> Result<usize> {
    let Experiment { services, options, arms } = experiment;
    let mut runs: Vec<_> = recorders.iter().map(|recorder| recorder.run().clone()).collect();
    let falls = analysis::confirm::plan(&mut runs, options.gate)?;
    if falls == 0 {
        return Ok(0);
    }
    let tasks = text::count(falls, "task");
    services.events.note(format!("{tasks} fell a long way; running further attempts to see whether that is chance"));
    for ((arm, recorder), mut run) in arms.iter().zip(recorders).zip(runs) {
        if options.reuse && arm.duplicate_of.is_none() {
            reuse::reuse(arm, &mut run, store, &services.events);
        }
        *recorder.run() = run;
    }
    Ok(falls)
}

fn is_unmade_confirmation(run: &Run, task: usize, number: u32) -> bool {
    let task = &run.tasks[task];
    number > run.k_of(task) && task.attempt(number).is_none_or(|attempt| attempt.reused_from.is_some())
}

fn questions(Experiment { options, arms, .. }: &Experiment, recorders: &[Recorder]) -> Questions {
    let is_gated = |run: &Run| !analysis::group::has_nothing_to_compare(run) && run.meta.arm.section().is_none();
    let (mut bases, mut comparisons) = (0, 0);
    for (index, (arm, recorder)) in arms.iter().zip(recorders).enumerate() {
        if arm.base == index {
            bases += 1;
        } else if arm.duplicate_of != Some(arm.base) && is_gated(&recorder.run()) {
            comparisons += 1;
        }
    }
    Questions { gate: options.gate, bases, comparisons }
}

/// The arms of the group of `base` that need no further round.
fn arms_done(rule: RoundRule, arms: &[Arm], recorders: &[Recorder], base: usize) -> Vec<usize> {
    let group: Vec<_> =
        (base..arms.len()).filter(|&arm| arms[arm].group == base && arms[arm].duplicate_of.is_none()).collect();
    let runs: Vec<_> = group.iter().map(|&arm| recorders[arm].run()).collect();
    let done = rule(&runs.iter().map(|run| &**run).collect::<Vec<_>>());
    group.into_iter().zip(done).filter_map(|(arm, is_done)| is_done.then_some(arm)).collect()
}

/// Saves every run that can be saved, and gives them with where each went. `stop_reasons` has one for each recorder.
pub fn close(
    recorders: &[Recorder],
    stop_reasons: &[Option<StopReason>],
    store: &Store,
    events: &Events,
) -> Result<(Vec<Run>, Vec<Saved>)> {
    for (recorder, reason) in recorders.iter().zip(stop_reasons) {
        // An arm may have all its attempts although its group was stopped.
        let is_whole = recorders.len() > 1 && recorder.run().open_slots().is_empty();
        StopReason::record(reason.as_ref().filter(|_| !is_whole), &mut recorder.run());
    }
    let closed = Recorder::save_all(recorders, store);
    // This is said at once, since the command may end in any of several errors.
    for (_, saved) in closed.iter().flatten() {
        if saved.trouble.is_some() {
            events.note(format!("The store could not take a run, so it is saved as {}", saved.path.display()));
        }
        if saved.path.metadata().is_ok_and(|file| file.len() > RESULTS_FILE_BYTES) {
            events.warn("the results are saved whole, but are over the limit of 2 GiB that caliper reads; split the spec with --task");
        }
    }
    closed.into_iter().collect()
}

/// A lane for each task of an arm, with the attempts that `run` lacks.
fn lanes_of(experiment: &Experiment, index: usize, arm: &Arm, run: &Run, is_wanted: SlotFilter) -> Vec<Lane> {
    let mut lanes = Vec::new();
    for (task, plan) in arm.tasks.iter().enumerate() {
        lanes.push(Lane {
            group: arm.group,
            arm: index,
            task,
            name: arm.label(&format!("`{}`", plan.record.task_name)),
            is_exclusive: plan.is_exclusive(),
            rest: arm.later_calls(plan),
            verdicts: arm.judge.iter().flat_map(|judge| judge.calls(&plan.record)).collect(),
            ..Lane::default()
        });
    }
    for (task, attempt) in run.open_slots().into_iter().filter(|&(task, attempt)| is_wanted(run, task, attempt)) {
        let (lane, record) = (&mut lanes[task], &run.tasks[task]);
        let first_call = match record.attempt(attempt) {
            Some(earlier) if earlier.awaits_judge(record) => lane.verdicts.first().cloned(),
            Some(earlier) if attempt::awaits_assert(earlier, &experiment.services) => None,
            _ => Some(arm.first_call(&arm.tasks[task])),
        };
        lane.pending.push_back(Pending { attempt, is_replacement: record.attempt(attempt).is_some(), first_call });
    }
    for lane in &mut lanes {
        lane.pending.make_contiguous().sort_by_key(|pending| !pending.is_replacement);
    }
    lanes
}

/// How many attempts at each of an arm's tasks have not finished.
fn attempts_left(remaining: &[Remaining], arm: usize, tasks: usize) -> Vec<u64> {
    let mut left = vec![0; tasks];
    for lane in remaining.iter().filter(|lane| lane.arm == arm) {
        left[lane.task] = lane.attempts;
    }
    left
}
