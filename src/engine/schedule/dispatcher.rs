//! The one dispatcher: events in, actions out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::budget::{Budget, Decision};
use super::pace::{self, Pace};
use super::{JobId, Kind, MOST_RETRIES, PaidCall, Queue, Receipt, Slot, StopReason};
use crate::agent::backend::{Cause, Fault};
use crate::base::Error;
use crate::base::outcome::Outcome;

/// Agents go on while the judge is behind, but not without bound: each waiting attempt is in memory.
const BACKLOG_PER_WORKER: usize = 8;

#[derive(Debug)]
pub(super) enum JobEvent {
    /// The dispatcher has just been made, or a wait is over.
    Woken,
    /// A job wants to make a further call.
    Asked(JobId, PaidCall),
    /// The provider has told a call that is still going to wait this long.
    Throttled(JobId, Duration),
    Returned(JobId, Receipt),
    /// A job has ended. It has no outcome if it was cut short or is not graded.
    Finished(JobId, Option<Outcome>),
    /// A job's result cannot be journalled, so no other may start.
    CannotSave(JobId, Error),
    /// Nothing can go on.
    Stopped(StopReason),
}

#[derive(Debug)]
pub(super) enum Instruction {
    /// If the job begins with a call, the answer to that is the next action.
    Start(JobId, Slot),
    Answer(JobId, Permission),
    /// End every call that is in flight.
    Cancel,
    Warn(String),
}

#[derive(Debug)]
pub(super) enum Permission {
    /// Make the call, which has been made this many times before.
    Go {
        retries: u32,
    },
    /// The call's result stands.
    Keep,
    Refused(StopReason),
}

/// Agents and judges each have as many workers, so that judging does not hold up an agent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Worker {
    Agent,
    Judge,
}

impl Worker {
    fn of(call: Option<&PaidCall>) -> Self {
        if call.is_some_and(|call| call.kind == Kind::Verdict) { Self::Judge } else { Self::Agent }
    }
}

struct Job {
    lane: usize,
    /// `None` while it waits for a judge.
    worker: Option<Worker>,
    /// The call that it is making or waiting to make, or else its last.
    call: Option<PaidCall>,
    retries: u32,
}

pub struct Dispatcher<'a> {
    queue: Queue<'a>,
    budget: &'a mut Budget,
    pace: Pace,
    workers: usize,
    jobs: BTreeMap<JobId, Job>,
    /// The jobs that have asked for a call.
    waiting: BTreeSet<JobId>,
    started: JobId,
    /// Why a group lacks attempts. The first reason stands.
    stop_reasons: BTreeMap<usize, StopReason>,
    /// Why no call may be made any more.
    stopped: Option<StopReason>,
    actions: Vec<Instruction>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(queue: Queue<'a>, budget: &'a mut Budget, workers: u32) -> Self {
        let mut dispatcher = Self {
            queue,
            budget,
            pace: Pace::default(),
            workers: workers as usize,
            jobs: BTreeMap::new(),
            waiting: BTreeSet::new(),
            started: 0,
            stop_reasons: BTreeMap::new(),
            stopped: None,
            actions: Vec::new(),
        };
        // Attempts that were reused may already have settled the answer.
        for group in dispatcher.queue.groups() {
            dispatcher.stop_if_decided(group);
        }
        dispatcher
    }

    pub(super) fn handle(&mut self, event: JobEvent, now: Instant) -> Vec<Instruction> {
        match event {
            JobEvent::Woken => {}
            JobEvent::Asked(id, call) => self.ask(id, call),
            JobEvent::Throttled(id, delay) => {
                if let Some(call) = self.jobs.get(&id).and_then(|job| job.call.as_ref()) {
                    self.pace.hold(&call.callee.provider, delay, now);
                }
            }
            JobEvent::Returned(id, receipt) => self.settle(id, receipt, now),
            JobEvent::Finished(id, outcome) => self.finish(id, outcome),
            JobEvent::CannotSave(id, error) => {
                let reason = StopReason::Failed(error);
                self.blame(id, &reason);
                self.wind_down(self.queue.groups(), &reason);
            }
            JobEvent::Stopped(reason) => self.stop(reason),
        }
        if self.answer_waiting(now) {
            self.start_jobs(now);
        }
        std::mem::take(&mut self.actions)
    }

    pub(super) fn is_done(&self) -> bool {
        self.jobs.is_empty() && self.queue.is_empty()
    }

    /// When it must be woken, if no other event has come by then.
    pub(super) fn wakes_at(&self, now: Instant) -> Option<Instant> {
        self.pace.next_change(now)
    }

    pub(super) fn into_stop_reasons(self) -> BTreeMap<usize, StopReason> {
        self.stop_reasons
    }

    fn ask(&mut self, id: JobId, call: PaidCall) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if job.worker != Some(Worker::of(Some(&call))) {
            job.worker = None;
        }
        (job.call, job.retries) = (Some(call), 0);
        self.waiting.insert(id);
    }

    /// Books a call that has returned, and has it made again if its fault may pass.
    fn settle(&mut self, id: JobId, Receipt { spend, fault, can_repeat }: Receipt, now: Instant) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let Some(call) = job.call.clone() else { return };
        let is_retried = can_repeat && job.retries < MOST_RETRIES && fault.as_ref().is_some_and(Fault::is_passing);
        match spend {
            // A call that the provider turned away has cost nothing.
            Some(spend) if spend.usage.is_some() || !is_retried => {
                self.actions.extend(self.budget.book(id, &call, spend).map(Instruction::Warn));
            }
            _ => self.budget.cancel(id),
        }
        if is_retried {
            if let Some(Fault { cause: Cause::Throttled(asked), .. }) = fault {
                let delay = pace::back_off(job.retries, asked);
                self.pace.hold(&call.callee.provider, delay, now);
                let warning = format!("the provider is throttling; all workers wait {} s", delay.as_secs());
                self.actions.push(Instruction::Warn(warning));
            }
            job.retries += 1;
            self.waiting.insert(id);
            return;
        }
        if call.kind == Kind::Attempt {
            self.budget.expect(id, &self.queue.lane(job.lane).verdicts);
        }
        if let Some(fault) = fault.filter(Fault::stops_the_run) {
            self.stop_on(id, &call, fault);
        }
        self.actions.push(Instruction::Answer(id, Permission::Keep));
    }

    /// Ends the groups that would meet `fault` too. The others go on.
    fn stop_on(&mut self, id: JobId, call: &PaidCall, mut fault: Fault) {
        match call.kind {
            Kind::Verdict | Kind::Checkpoint => fault.detail += " (as the judge)",
            Kind::Reply(_) => fault.detail += " (as the simulated user)",
            Kind::Attempt | Kind::Turn(_) | Kind::Plan => {}
        }
        let reason = StopReason::on(&fault, &call.callee);
        let mut groups = vec![self.group_of(id)];
        // A skill or an MCP server that does not start is the trouble of one spec.
        if fault.cause != Cause::Misconfigured {
            groups.extend(self.queue.groups_calling(&call.callee.engine));
        }
        self.blame(id, &reason);
        self.wind_down(groups, &reason);
        if fault.cause != Cause::Withheld && !self.has_a_group_left() {
            self.stop(reason);
        }
    }

    /// Whether some group that has not been stopped still has work.
    fn has_a_group_left(&self) -> bool {
        !self.queue.is_empty() || self.jobs.keys().any(|id| !self.stop_reasons.contains_key(&self.group_of(*id)))
    }

    fn finish(&mut self, id: JobId, outcome: Option<Outcome>) {
        let Some(job) = self.jobs.remove(&id) else { return };
        self.waiting.remove(&id);
        self.budget.release(id);
        self.actions.extend(self.queue.finish(job.lane, outcome).map(Instruction::Warn));
        let group = self.queue.lane(job.lane).group;
        self.stop_if_decided(group);
        if !self.stop_reasons.contains_key(&group)
            && let Some(reason) = self.queue.why_give_up(group).map(StopReason::GaveUp)
        {
            self.wind_down(vec![group], &reason);
            if self.stop_reasons.contains_key(&group) && !self.has_a_group_left() {
                self.stop(reason);
            }
        }
    }

    fn stop_if_decided(&mut self, group: usize) {
        if !self.stop_reasons.contains_key(&group) && self.queue.is_decided(group) {
            self.wind_down(vec![group], &StopReason::GateDecided);
        }
    }

    fn group_of(&self, id: JobId) -> usize {
        self.queue.lane(self.jobs[&id].lane).group
    }

    /// Notes that the group of a job is not whole, for this reason.
    fn blame(&mut self, id: JobId, reason: &StopReason) {
        self.stop_reasons.entry(self.group_of(id)).or_insert_with(|| reason.clone());
    }

    /// Starts nothing more of `groups`, and lets what is under way finish.
    fn wind_down(&mut self, groups: Vec<usize>, reason: &StopReason) {
        for group in groups {
            if self.queue.drop_group(group) {
                self.stop_reasons.entry(group).or_insert_with(|| reason.clone());
            }
        }
    }

    fn stop(&mut self, reason: StopReason) {
        if self.stopped.is_some() {
            return;
        }
        self.wind_down(self.queue.groups(), &reason);
        for id in Vec::from_iter(self.jobs.keys().copied()) {
            self.blame(id, &reason);
        }
        self.stopped = Some(reason);
        self.actions.push(Instruction::Cancel);
    }

    fn has_free(&self, worker: Worker) -> bool {
        self.jobs.values().filter(|job| job.worker == Some(worker)).count() < self.workers
    }

    /// Answers the calls that can be answered, oldest job first. Tells whether new jobs may start,
    /// which they may not while the budget keeps an older one waiting.
    fn answer_waiting(&mut self, now: Instant) -> bool {
        let mut has_free_judge = self.has_free(Worker::Judge);
        for id in self.waiting.clone() {
            let Some(Job { worker, call: Some(call), retries, .. }) = self.jobs.get_mut(&id) else {
                continue;
            };
            let answer = if let Some(reason) = &self.stopped {
                Permission::Refused(reason.clone())
            } else if (worker.is_none() && !has_free_judge) || !self.pace.allows(&call.callee.provider, now) {
                continue;
            } else {
                match self.budget.proceed(id, call) {
                    Decision::Wait => return false,
                    Decision::Refuse(why) => Permission::Refused(self.run_out(Some(id), why)),
                    Decision::Go => {
                        *worker = Some(Worker::of(Some(call)));
                        self.pace.note_call(&call.callee.provider, now);
                        Permission::Go { retries: *retries }
                    }
                }
            };
            has_free_judge = self.has_free(Worker::Judge);
            self.waiting.remove(&id);
            self.actions.push(Instruction::Answer(id, answer));
        }
        true
    }

    /// The budget has refused a call, of a job that is under way if there is an `id`.
    fn run_out(&mut self, id: Option<JobId>, why: String) -> StopReason {
        let reason = StopReason::OverBudget(why);
        if let Some(id) = id {
            self.blame(id, &reason);
        }
        self.wind_down(self.queue.groups(), &reason);
        reason
    }

    fn start_jobs(&mut self, now: Instant) {
        while self.jobs.len() < BACKLOG_PER_WORKER * self.workers {
            let can_start = |call: Option<&PaidCall>| {
                self.has_free(Worker::of(call)) && call.is_none_or(|call| self.pace.allows(&call.callee.provider, now))
            };
            let Some(index) = self.queue.next(can_start) else { return };
            let (id, lane) = (self.started, self.queue.lane(index));
            let call = lane.pending.front().and_then(|pending| pending.first_call.clone());
            if let Some(call) = &call {
                let later = lane.verdicts.strip_prefix(std::slice::from_ref(call)).unwrap_or(&lane.verdicts);
                let rest = if call.kind == Kind::Turn(1) { &lane.rest[..] } else { &[] };
                match self.budget.start(id, call, rest, later) {
                    Decision::Go => self.pace.note_call(&call.callee.provider, now),
                    Decision::Wait => return,
                    Decision::Refuse(why) => {
                        self.run_out(None, why);
                        return;
                    }
                }
            }
            let Some(slot) = self.queue.take(index) else { return };
            let worker = Some(Worker::of(call.as_ref()));
            self.actions.push(Instruction::Start(id, slot));
            if call.is_some() {
                self.actions.push(Instruction::Answer(id, Permission::Go { retries: 0 }));
            }
            self.jobs.insert(id, Job { lane: index, worker, call, retries: 0 });
            self.started += 1;
        }
    }
}
