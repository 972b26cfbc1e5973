//! Successive halving on the prompts to learn from. It picks a candidate, and proves nothing.

use super::{Owner, is_left_alone};
use crate::results::analysis::rounds;
use crate::results::analysis::stats::{self, TOLERANCE, Tally};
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
    /// The candidate also triggers on the task of this name, which is not its own.
    TriggersOnOthers(String),
}

pub struct Screening<'a> {
    /// The original description's run on each engine.
    pub original: &'a [Run],
    /// The runs of the best description so far.
    pub best: &'a [Run],
}

fn tally(task: &TaskRecord, rounds: u32, verdict: impl Fn(&Attempt) -> Option<bool>) -> Tally {
    task.attempts.iter().filter(|attempt| attempt.number <= rounds).filter_map(verdict).collect()
}

impl Screening<'_> {
    /// The mean of the prompts' rates in the first `rounds` rounds of `runs`. A prompt without a verdict counts at
    /// the original's rate, so that it neither helps a candidate nor harms it.
    fn rate<'a>(&self, runs: impl IntoIterator<Item = &'a Run>, rounds: u32) -> f64 {
        let rate = |task, rounds| tally(task, rounds, |attempt| attempt.activation.passed).rate();
        let tasks =
            runs.into_iter().zip(self.original).flat_map(|(run, original)| run.tasks.iter().zip(&original.tasks));
        stats::mean(tasks.filter_map(|(own, original)| rate(own, rounds).or(rate(original, SCREENING_ROUNDS))))
            .unwrap_or(0.0)
    }

    pub fn best_rate(&self) -> f64 {
        self.rate(self.best, SCREENING_ROUNDS)
    }

    /// Screens each of `candidates`, given as its run on each engine. The rounds are gone through from the first, so a
    /// resumed screening comes to the same.
    pub fn results(&self, candidates: &[Vec<&Run>]) -> Vec<Screened> {
        let mut results = vec![Screened::Running; candidates.len()];
        for round in 1..=SCREENING_ROUNDS {
            let running: Vec<_> = (0..results.len()).filter(|&index| results[index] == Screened::Running).collect();
            if running.iter().flat_map(|&index| &candidates[index]).any(|run| rounds::whole(run.tasks.iter()) < round) {
                break;
            }
            let mut ranking = Vec::new();
            for &index in &running {
                let false_activations = self.false_activations(&candidates[index], round);
                let rate = self.rate(candidates[index].iter().copied(), round);
                if false_activations.is_none() && self.keeps_up(rate, round) {
                    ranking.push((index, rate));
                }
                results[index] = false_activations.map_or(Screened::Behind, Screened::TriggersOnOthers);
            }
            ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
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

    /// A candidate that never misses cannot be ahead of an original that never does, and still may be better.
    fn keeps_up(&self, rate: f64, round: u32) -> bool {
        rate == 1.0 || rate + SLACK * f64::from(SCREENING_ROUNDS - round) > self.best_rate() + TOLERANCE
    }

    /// A prompt that the original mostly leaves alone, and that the candidate has taken twice or more without fail.
    fn false_activations(&self, candidate: &[&Run], round: u32) -> Option<String> {
        for (original, candidate) in self.original.iter().zip(candidate) {
            let tasks = original.tasks.iter().zip(&candidate.tasks);
            for (before, after) in tasks.filter(|(task, _)| Owner::of(task, original) != Owner::Skill) {
                let left_alone = |task, rounds| tally(task, rounds, |attempt| is_left_alone(attempt, original));
                let (was, is) = (left_alone(before, SCREENING_ROUNDS), left_alone(after, round));
                if was.rate() > Some(0.5) && is.passed == 0 && is.total > 1 {
                    return Some(before.task_name.clone());
                }
            }
        }
        None
    }
}
