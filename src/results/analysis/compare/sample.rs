//! The scores of two runs, task by task, as the tests take them.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::differences::Pairing;
use super::verdict::Method;
use crate::results::analysis::items::Item;
use crate::results::analysis::rounds;
use crate::results::analysis::stats::{self, Score, Stratum};
use crate::results::record::{Attempt, Ended, Run, TaskRecord};

pub const MEASURES: [Measure; 3] = [Measure::Success, Measure::Items, Measure::Activation];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Success,
    Items,
    Activation,
}

serde_plain::derive_display_from_serialize!(Measure);

/// What to do with an attempt that has no verdict, or that is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unknowns {
    LeftOut,
    /// Count it as a pass in A and a failure in B.
    AtWorst,
    /// Count it as a failure in A and a pass in B.
    AtBest,
}

impl Unknowns {
    /// What such an attempt counts as in A, which is side 0, or in B.
    pub fn verdict(self, side: usize) -> Option<bool> {
        (self != Self::LeftOut).then_some((self == Self::AtWorst) == (side == 0))
    }
}

/// One measure, on the tasks that have it on both sides.
#[derive(Default, PartialEq)]
pub struct Sample<'a> {
    pub strata: Vec<Stratum>,
    /// The name of each stratum. Empty if the strata are not tasks.
    pub tasks: Vec<&'a str>,
}

impl Sample<'_> {
    /// The same sample with A and B exchanged, and with no names for its strata.
    pub fn reversed_total(&self) -> Self {
        Self { strata: self.strata.iter().map(Stratum::reversed).collect(), tasks: Vec::new() }
    }
}

/// Which of a task's attempts to take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Batch {
    /// The first k. The totals are tested on these alone, since the others were made only where B looked bad.
    Planned,
    /// The attempts that were added to confirm a fall.
    Confirming,
    Both,
}

#[derive(Clone)]
pub struct Sampler<'a> {
    pub pairs: Vec<(&'a TaskRecord, &'a TaskRecord)>,
    /// The attempts that both runs hold. They are no independent evidence, and are left out.
    pub shared: HashSet<&'a str>,
    pub method: Method,
    /// How many comparisons, this one included, the tests and intervals are corrected for.
    pub peers: usize,
    stage: Batch,
    pub runs: [&'a Run; 2],
    /// For `decay`, the checkpoint whose verdict is a conversation's success. One conversation's verdicts are not
    /// independent, so the last alone decides a comparison.
    pub turn: Option<u32>,
    /// For A and for B, the numbers of the attempts that each task should have and lacks.
    missing: [HashMap<&'a str, Vec<u32>>; 2],
}

/// The turns that both runs judge, if they are runs of `decay`.
pub fn shared_checkpoints([a, b]: [&Run; 2]) -> Vec<u32> {
    let (Some(a), Some(b)) = (&a.decay, &b.decay) else { return Vec::new() };
    a.script.checkpoints.iter().copied().filter(|turn| b.script.checkpoints.contains(turn)).collect()
}

impl<'a> Sampler<'a> {
    pub fn of(a: &'a Run, b: &'a Run) -> Self {
        let pairs = Pairing::to_compare(a, b).pairs;
        let ids = |run: &'a Run| run.attempts().filter_map(|attempt| attempt.id.as_deref()).collect::<HashSet<_>>();
        // The k of two runs that both reuse such attempts may have been chosen from where those stopped.
        let are_both_copies = a.meta.scope.reuses_until_sure && b.meta.scope.reuses_until_sure;
        let method = if a.meta.scope.until_sure || b.meta.scope.until_sure || are_both_copies {
            Method::Sequential { rounds: rounds::whole(pairs.iter().flat_map(|&(a, b)| [a, b])) }
        } else {
            Method::Exact
        };
        let missing =
            [a, b].map(|run| run.tasks.iter().map(|task| task.task_name.as_str()).zip(rounds::gaps(run)).collect());
        let (shared, turn) = (&ids(a) & &ids(b), shared_checkpoints([a, b]).pop());
        Self { pairs, shared, method, peers: 1, stage: Batch::Planned, runs: [a, b], turn, missing }
    }

    pub fn among(self, peers: usize) -> Self {
        Self { peers, ..self }
    }

    pub fn at(&self, stage: Batch) -> Self {
        Self { stage, ..self.clone() }
    }

    /// The [`MEASURES`] in order.
    pub fn samples(&self, unknowns: Unknowns) -> [(Measure, Sample<'a>); 3] {
        MEASURES.map(|measure| (measure, self.sample(measure, unknowns)))
    }

    pub fn at_turn(&self, turn: u32) -> Self {
        Self { turn: Some(turn), ..self.clone() }
    }

    pub fn sample(&self, measure: Measure, unknowns: Unknowns) -> Sample<'a> {
        let mut sample = Sample::default();
        for &(a, b) in &self.pairs {
            let stratum = match measure {
                _ if let Some(turn) = self.turn => self.stratum_of_decay([a, b], measure, turn, unknowns),
                Measure::Success | Measure::Items if a.is_probe() || b.is_probe() => None,
                Measure::Success => self.stratum([a, b], unknowns, |_, it| it.outcome.success().map(f64::from)),
                Measure::Items => self.share_of_items([a, b], unknowns),
                Measure::Activation if !a.has_activation() || !b.has_activation() => None,
                Measure::Activation => self.stratum([a, b], unknowns, |_, it| it.activation.passed.map(f64::from)),
            };
            if let Some(stratum) = stratum {
                sample.strata.push(stratum);
                sample.tasks.push(&a.task_name);
            }
        }
        sample
    }

    fn stratum_of_decay(
        &self,
        tasks: [&TaskRecord; 2],
        measure: Measure,
        turn: u32,
        unknowns: Unknowns,
    ) -> Option<Stratum> {
        let has_missed = |attempt: &Attempt| attempt.ended() == Ended::NeverEngaged;
        let has_misses = || self.runs.iter().any(|run| run.attempts().any(has_missed));
        match measure {
            Measure::Success => self.stratum(tasks, unknowns, |_, attempt| attempt.verdict_at(turn).map(f64::from)),
            // The checkpoints say nothing of a conversation in which the skill never loaded.
            Measure::Activation if !self.runs[0].meta.is_control() && has_misses() => {
                let loaded = |_, it: &Attempt| if has_missed(it) { Some(0.0) } else { it.checkpoint(1).map(|_| 1.0) };
                self.stratum(tasks, Unknowns::LeftOut, loaded)
            }
            _ => None,
        }
    }

    /// A figure of each usable attempt that has it, such as its cost.
    pub fn amounts(&self, amount: fn(&Attempt) -> Option<f64>) -> Vec<Stratum> {
        let score = |_, attempt: &Attempt| amount(attempt).filter(|_| !attempt.outcome.is_unusable());
        self.pairs.iter().filter_map(|&(a, b)| self.stratum([a, b], Unknowns::LeftOut, score)).collect()
    }

    /// How many attempts of the paired tasks are unusable or missing.
    pub fn unknowns(&self) -> usize {
        let of = |side: usize, task: &TaskRecord| {
            let unusable = task.attempts.iter().filter(|attempt| attempt.outcome.is_unusable()).count();
            unusable + self.missing[side][task.task_name.as_str()].len()
        };
        self.pairs.iter().map(|(a, b)| of(0, a) + of(1, b)).sum()
    }

    /// Each attempt scores the share of the task's items that it met, by B's weights. No verdict is filled in: where
    /// unknowns are left out, so is each item that some usable attempt has no verdict on.
    fn share_of_items(&self, tasks: [&TaskRecord; 2], unknowns: Unknowns) -> Option<Stratum> {
        let mut items = Item::in_common(&tasks);
        items.retain(|pair| unknowns != Unknowns::LeftOut || pair.iter().all(Item::is_always_graded));
        if items.is_empty() {
            return None;
        }
        self.stratum(tasks, unknowns, |side, attempt| {
            attempt.outcome.success()?;
            let earned = |pair: &Vec<Item>| {
                Some((f64::from(pair[side].is_met_by(attempt).or(unknowns.verdict(side))?), pair[1].weight()))
            };
            stats::weighted_mean(items.iter().filter_map(earned))
        })
    }

    /// `score` is given the side, 0 for A and 1 for B.
    pub fn stratum(
        &self,
        tasks: [&TaskRecord; 2],
        unknowns: Unknowns,
        score: impl Fn(usize, &Attempt) -> Option<f64>,
    ) -> Option<Stratum> {
        let [a, b] = [0, 1].map(|side| self.scores(side, tasks[side], unknowns, &score));
        Stratum::new(a, b)
    }

    /// The scores of one side's `task`, in order of their rounds.
    pub fn scores(
        &self,
        side: usize,
        task: &TaskRecord,
        unknowns: Unknowns,
        score: impl Fn(usize, &Attempt) -> Option<f64>,
    ) -> Vec<Score> {
        let unknown = unknowns.verdict(side).map(f64::from);
        let is_own = |attempt: &&Attempt| attempt.id.as_deref().is_none_or(|id| !self.shared.contains(id));
        // A conversation that was meant to stop is no unknown, except beside a control, which never stops.
        let may_be_unknown = |attempt: &Attempt| !attempt.stopped_at_first_turn() || self.runs[0].meta.is_control();
        let made = task.attempts.iter().filter(is_own);
        let made = made.map(|it| (it.number, score(side, it).or(unknown.filter(|_| may_be_unknown(it)))));
        let missing = self.missing[side][task.task_name.as_str()].iter().map(|&round| (round, unknown));
        let mut scores: Vec<_> =
            made.chain(missing).filter_map(|(round, value)| Some(Score { round, value: value? })).collect();
        let k = self.runs[side].k_of(task);
        scores.retain(|score| self.stage == Batch::Both || (score.round <= k) == (self.stage == Batch::Planned));
        scores.sort_by_key(|score| score.round);
        // An arm that is sure stops, and its answer must not change as the other goes on.
        if let Method::Sequential { rounds } = self.method {
            scores.retain(|score| score.round <= rounds);
        }
        scores
    }
}
