//! The policy: which attempt comes next, and which are no longer needed.
//!
//! Attempts go round by round: the first of every lane comes before the second of any. So a run that
//! is cut short has still tried everything, and whatever changes over time hits all arms alike.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use super::{PaidCall, Slot};
use crate::base::outcome::Outcome;
use crate::base::{Error, text};

/// The attempts that one arm still needs at one task.
#[derive(Default)]
pub struct Lane {
    /// Arms that are compared with each other are one group, and stop together.
    pub group: usize,
    pub arm: usize,
    pub task: usize,
    /// What a warning calls it.
    pub name: String,
    /// Whether its attempts must not overlap with those of other such lanes.
    pub is_exclusive: bool,
    /// The calls that a conversation may make after its first turn, verdicts aside.
    pub rest: Vec<PaidCall>,
    /// The calls that may follow an attempt's work, one for each judge.
    pub verdicts: Vec<PaidCall>,
    /// The replacements and then the rest, each in order of their numbers.
    pub pending: VecDeque<Pending>,
}

impl Lane {
    fn has_replacement(&self) -> bool {
        self.pending.front().is_some_and(|next| next.is_replacement)
    }
}

pub struct Pending {
    pub attempt: u32,
    /// Whether it takes the place of an unusable attempt.
    pub is_replacement: bool,
    /// `None` if it starts with work that is free.
    pub first_call: Option<PaidCall>,
}

/// How many attempts at a task have not finished.
pub struct Remaining {
    pub arm: usize,
    pub task: usize,
    pub attempts: u64,
}

/// Tells whether a group's answer stands however its remaining attempts turn out.
type StopRule<'a> = Box<dyn Fn(usize, &[Remaining]) -> bool + 'a>;

/// Tells why the rest of a group would be wasted, if it would.
type GiveUpRule<'a> = Box<dyn Fn(usize) -> Option<Error> + 'a>;

/// Names the arms of a group that need no further round.
type RoundRule<'a> = Box<dyn FnMut(usize) -> Vec<usize> + 'a>;

#[derive(Default)]
struct Group {
    lanes: Vec<usize>,
    /// Under a [`RoundRule`], the round that is under way.
    round: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    running: u64,
    /// Timeouts and infrastructure errors in a row.
    streak: u32,
}

/// Lanes whose next attempts wait for the same thing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Wait {
    first_call: Option<PaidCall>,
    is_exclusive: bool,
}

#[derive(Default)]
pub struct Queue<'a> {
    lanes: Vec<Lane>,
    progress: Vec<Progress>,
    groups: BTreeMap<usize, Group>,
    /// The lanes whose next attempt may start, each as (that attempt's number, the lane).
    ready: BTreeMap<Wait, BinaryHeap<Reverse<(u32, usize)>>>,
    exclusive_is_running: bool,
    fail_fast: u32,
    stop_rule: Option<StopRule<'a>>,
    give_up_rule: Option<GiveUpRule<'a>>,
    round_rule: Option<RoundRule<'a>>,
}

impl<'a> Queue<'a> {
    /// Within a round, attempts start in the order of `lanes`.
    pub fn new(lanes: Vec<Lane>) -> Self {
        let mut queue = Self { progress: vec![Progress::default(); lanes.len()], lanes, ..Self::default() };
        for lane in 0..queue.lanes.len() {
            queue.groups.entry(queue.lanes[lane].group).or_default().lanes.push(lane);
            queue.offer(lane);
        }
        queue
    }

    /// Gives up on a lane after `streak` timeouts or infrastructure errors in a row; 0 for never.
    /// The attempts of a lane then take turns.
    pub fn fail_fast(self, streak: u32) -> Self {
        Self { fail_fast: streak, ..self }
    }

    pub fn stop_when(self, rule: impl Fn(usize, &[Remaining]) -> bool + 'a) -> Self {
        Self { stop_rule: Some(Box::new(rule)), ..self }
    }

    pub fn give_up_when(self, rule: impl Fn(usize) -> Option<Error> + 'a) -> Self {
        Self { give_up_rule: Some(Box::new(rule)), ..self }
    }

    /// Has each group finish a round before it begins the next, and asks `rule` in between. So no attempt
    /// is paid for that the answer turns out not to need. Replacements come before the first round.
    pub fn in_rounds(self, rule: impl FnMut(usize) -> Vec<usize> + 'a) -> Self {
        let mut queue = Self { round_rule: Some(Box::new(rule)), ready: BTreeMap::new(), ..self };
        for group in queue.groups.values_mut() {
            group.round = Some(0);
        }
        for lane in 0..queue.lanes.len() {
            queue.offer(lane);
        }
        for group in queue.groups() {
            queue.begin_round(group);
        }
        queue
    }

    /// Begins the next round of `group`, if it goes in rounds and the last is over.
    fn begin_round(&mut self, group: usize) {
        let (Some(rule), Some(Group { lanes, round })) = (&mut self.round_rule, self.groups.get_mut(&group)) else {
            return;
        };
        let next_round = |all: &[Lane]| lanes.iter().filter_map(|&lane| Some(all[lane].pending.front()?.attempt)).min();
        let is_busy = lanes.iter().any(|&lane| self.progress[lane].running > 0 || self.lanes[lane].has_replacement());
        if is_busy || next_round(&self.lanes) <= *round {
            return;
        }
        let done = rule(group);
        for &lane in lanes.iter() {
            if done.contains(&self.lanes[lane].arm) {
                self.lanes[lane].pending.clear();
            }
        }
        *round = next_round(&self.lanes);
        for lane in lanes.clone() {
            self.offer(lane);
        }
    }

    #[cfg(test)]
    pub fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter()
    }

    pub(super) fn lane(&self, lane: usize) -> &Lane {
        &self.lanes[lane]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ready.values().all(BinaryHeap::is_empty)
    }

    pub(super) fn groups(&self) -> Vec<usize> {
        self.groups.keys().copied().collect()
    }

    fn offer(&mut self, index: usize) {
        let lane = &self.lanes[index];
        if let Some(next) = lane.pending.front()
            && self.groups[&lane.group].round.is_none_or(|round| next.attempt <= round || next.is_replacement)
        {
            let wait = Wait { first_call: next.first_call.clone(), is_exclusive: lane.is_exclusive };
            self.ready.entry(wait).or_default().push(Reverse((next.attempt, index)));
        }
    }

    /// The lane to start next, among those whose first call `can_start`. Exclusive lanes go first,
    /// since they are the longer path.
    pub(super) fn next(&self, can_start: impl Fn(Option<&PaidCall>) -> bool) -> Option<usize> {
        let is_open =
            |wait: &Wait| !(wait.is_exclusive && self.exclusive_is_running) && can_start(wait.first_call.as_ref());
        let open = self.ready.iter().filter(|(wait, _)| is_open(wait));
        let heads = open.filter_map(|(wait, lanes)| Some((!wait.is_exclusive, lanes.peek()?.0)));
        heads.min().map(|(_, (_, lane))| lane)
    }

    /// Starts the next attempt of the lane that [`Queue::next`] has named.
    pub(super) fn take(&mut self, index: usize) -> Option<Slot> {
        let lane = &mut self.lanes[index];
        let Pending { attempt, first_call, .. } = lane.pending.pop_front()?;
        let slot = Slot { arm: lane.arm, task: lane.task, attempt };
        self.ready.get_mut(&Wait { first_call, is_exclusive: lane.is_exclusive })?.pop();
        self.exclusive_is_running |= lane.is_exclusive;
        self.progress[index].running += 1;
        if self.fail_fast == 0 {
            self.offer(index);
        }
        Some(slot)
    }

    /// Notes how an attempt ended, and gives a warning if that ends its lane.
    pub(super) fn finish(&mut self, index: usize, outcome: Option<Outcome>) -> Option<String> {
        let warning = self.advance(index, outcome);
        self.begin_round(self.lanes[index].group);
        warning
    }

    fn advance(&mut self, index: usize, outcome: Option<Outcome>) -> Option<String> {
        let (lane, progress) = (&mut self.lanes[index], &mut self.progress[index]);
        if lane.is_exclusive {
            self.exclusive_is_running = false;
        }
        progress.running -= 1;
        match outcome {
            Some(Outcome::InfraError | Outcome::Timeout(_)) => progress.streak += 1,
            Some(Outcome::JudgeError) | None => {}
            Some(_) => progress.streak = 0,
        }
        if self.fail_fast == 0 || lane.pending.is_empty() {
            return None;
        }
        if progress.streak < self.fail_fast {
            self.offer(index);
            return None;
        }
        let skipped = text::count(std::mem::take(&mut lane.pending).len(), "attempt");
        Some(format!("--fail-fast: giving up on {}, with {skipped} not run", lane.name))
    }

    pub(super) fn why_give_up(&self, group: usize) -> Option<Error> {
        self.give_up_rule.as_ref()?(group)
    }

    pub(super) fn is_decided(&self, group: usize) -> bool {
        let Some(rule) = &self.stop_rule else { return false };
        let remaining = |&index: &usize| {
            let Lane { arm, task, pending, .. } = &self.lanes[index];
            Remaining { arm: *arm, task: *task, attempts: pending.len() as u64 + self.progress[index].running }
        };
        rule(group, &self.groups[&group].lanes.iter().map(remaining).collect::<Vec<_>>())
    }

    /// The groups that have an attempt to start which needs `engine`.
    pub(super) fn groups_calling(&self, engine: &str) -> Vec<usize> {
        let needs_it = |lane: &&Lane| {
            let first_calls = lane.pending.iter().flat_map(|pending| &pending.first_call);
            let mut calls = first_calls.chain(&lane.rest).chain(&lane.verdicts);
            !lane.pending.is_empty() && calls.any(|call| call.callee.engine == engine)
        };
        self.lanes.iter().filter(needs_it).map(|lane| lane.group).collect()
    }

    /// Drops the attempts of `group` that have not started, and tells whether there were any.
    pub(super) fn drop_group(&mut self, group: usize) -> bool {
        let mut dropped = 0;
        for &lane in &self.groups[&group].lanes {
            dropped += std::mem::take(&mut self.lanes[lane].pending).len();
        }
        if dropped > 0 {
            for lanes in self.ready.values_mut() {
                lanes.retain(|Reverse((_, lane))| self.lanes[*lane].group != group);
            }
        }
        dropped > 0
    }
}
