//! Successive halving on the tasks to learn from. It picks a candidate, and proves nothing.

use super::{Owner, is_left_alone};
use crate::results::analysis::rounds;
use crate::results::analysis::stats::{self, TOLERANCE, Tally};
use crate::results::record::tuning::Goal;
use crate::results::record::{Attempt, Run, TaskRecord};

pub const SCREENING_ROUNDS: u32 = 3;

/// For each round that is still to come, a candidate may be this far behind the best so far.
const SLACK: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Screened {
    /// It has further rounds to come.
    Running,
    Won,
    Behind,
    Harmful(Harm),
}

/// What a candidate does to one task, which is named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Harm {
    /// The task is not the skill's own, and the skill now loads on it.
    TriggersOn(String),
    Breaks(String),
}

pub struct Screening<'a> {
    pub goal: Goal,
    /// The original's run on each engine.
    pub original: &'a [Run],
    /// The runs of the best version so far.
    pub best: &'a [Run],
}

fn tally(task: &TaskRecord, rounds: u32, verdict: impl Fn(&Attempt) -> Option<bool>) -> Tally {
    task.attempts.iter().filter(|attempt| attempt.number <= rounds).filter_map(verdict).collect()
}

impl Screening<'_> {
    /// The mean score of the attempts at `task` in the first `rounds` rounds.
    fn score(&self, task: &TaskRecord, rounds: u32) -> Option<f64> {
        let score = |attempt: &Attempt| match self.goal {
            Goal::Description => attempt.activation.passed.map(f64::from),
            Goal::Body | Goal::Shorten { .. } => task.share_met_by(attempt),
        };
        stats::mean(task.attempts.iter().filter(|attempt| attempt.number <= rounds).filter_map(score))
    }

    /// The mean of the tasks' scores in the first `rounds` rounds of `runs`. A task without a verdict counts at
    /// the original's score, so that it neither helps a candidate nor harms it.
    fn rate<'a>(&self, runs: impl IntoIterator<Item = &'a Run>, rounds: u32) -> f64 {
        let tasks =
            runs.into_iter().zip(self.original).flat_map(|(run, original)| run.tasks.iter().zip(&original.tasks));
        let score = |(own, original)| self.score(own, rounds).or(self.score(original, SCREENING_ROUNDS));
        stats::mean(tasks.filter_map(score)).unwrap_or(0.0)
    }

    pub fn best_rate(&self) -> f64 {
        self.rate(self.best, SCREENING_ROUNDS)
    }

    /// Screens each of `candidates`, given as its run on each engine. Among equals, the shortest by `lengths` wins. The
    /// rounds are gone through from the first, so a resumed screening comes to the same.
    pub fn results(&self, candidates: &[Vec<&Run>], lengths: &[usize]) -> Vec<Screened> {
        let mut results = vec![Screened::Running; candidates.len()];
        for round in 1..=SCREENING_ROUNDS {
            let running: Vec<_> = (0..results.len()).filter(|&index| results[index] == Screened::Running).collect();
            if running.iter().flat_map(|&index| &candidates[index]).any(|run| rounds::whole(run.tasks.iter()) < round) {
                break;
            }
            let mut ranking = Vec::new();
            for &index in &running {
                let (harm, rate) =
                    (self.harm(&candidates[index], round), self.rate(candidates[index].iter().copied(), round));
                if harm.is_none() && self.keeps_up(rate, round) {
                    // To be no worse is all that a shorter body has to show, so those that keep up are equals.
                    ranking.push((index, if self.goal.margin().is_some() { 1.0 } else { rate }));
                }
                results[index] = harm.map_or(Screened::Behind, Screened::Harmful);
            }
            ranking.sort_by(|a, b| b.1.total_cmp(&a.1).then(lengths[a.0].cmp(&lengths[b.0])));
            for (place, &(index, rate)) in ranking.iter().enumerate() {
                // The better half goes on, with any that are level with the leader.
                if round < SCREENING_ROUNDS && (2 * place < running.len() || rate > ranking[0].1 - TOLERANCE) {
                    results[index] = Screened::Running;
                } else if place == 0 {
                    results[index] = Screened::Won;
                }
            }
        }
        results
    }

    fn keeps_up(&self, rate: f64, round: u32) -> bool {
        let bar = match self.goal.margin() {
            // A body that loses most of the margin could hardly be shown to be within it.
            Some(margin) => self.rate(self.original, SCREENING_ROUNDS) - margin / 100.0 / 2.0,
            None => self.best_rate(),
        };
        // A candidate that never misses cannot be ahead of an original that never does, and still may be better.
        rate == 1.0 || rate + SLACK * f64::from(SCREENING_ROUNDS - round) > bar + TOLERANCE
    }

    fn harm(&self, candidate: &[&Run], round: u32) -> Option<Harm> {
        for (original, candidate) in self.original.iter().zip(candidate) {
            for (before, after) in original.tasks.iter().zip(&candidate.tasks) {
                let name = || before.task_name.clone();
                if self.goal != Goal::Description && is_broken(before, after, round) {
                    return Some(Harm::Breaks(name()));
                } else if self.goal == Goal::Description && is_taken(original, before, after, round) {
                    return Some(Harm::TriggersOn(name()));
                }
            }
        }
        None
    }
}

/// Whether a prompt that the `original` mostly leaves alone has been taken twice or more, without fail.
fn is_taken(original: &Run, before: &TaskRecord, after: &TaskRecord, round: u32) -> bool {
    let left_alone = |task, rounds| tally(task, rounds, |attempt| is_left_alone(attempt, original));
    let (was, is) = (left_alone(before, SCREENING_ROUNDS), left_alone(after, round));
    Owner::of(before, original) != Owner::Skill && was.rate() > Some(0.5) && is.passed == 0 && is.total > 1
}

/// Whether a task that passed, or loaded the right skills, in every round now does so in none.
fn is_broken(before: &TaskRecord, after: &TaskRecord, round: u32) -> bool {
    let verdicts: [fn(&Attempt) -> Option<bool>; 2] = [|it| it.outcome.success(), |it| it.activation.passed];
    let all = SCREENING_ROUNDS.into();
    verdicts.into_iter().any(|verdict| {
        tally(before, SCREENING_ROUNDS, verdict) == Tally::new(all, all)
            && tally(after, round, verdict) == Tally::new(0, all)
    })
}
