//! Successive halving on the prompts to learn from. It picks a candidate, and proves nothing.

use super::{Owner, is_left_alone};
use crate::analysis::rounds;
use crate::analysis::stats::{self, TOLERANCE, Tally};
use crate::record::{Attempt, Run, TaskRecord};

pub const SCREENING_ROUNDS: u32 = 3;

/// For each round that is still to come, a candidate may be this far behind the best so far.
const SLACK: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It has further rounds to come.
    Running,
    Won,
    Behind,
    /// With the name of the task.
    Robs(String),
}

pub struct Screening<'a> {
    /// One for each engine.
    pub original: &'a [Run],
    /// The rate to beat.
    pub best: f64,
}

fn tally(task: &TaskRecord, rounds: u32, verdict: impl Fn(&Attempt) -> Option<bool>) -> Tally {
    task.attempts.iter().filter(|attempt| attempt.number <= rounds).filter_map(verdict).collect()
}

/// The mean of the prompts' rates in the first `rounds` rounds of `runs`.
pub fn rate<'a>(runs: impl IntoIterator<Item = &'a Run>, rounds: u32) -> Option<f64> {
    let tasks = runs.into_iter().flat_map(|run| &run.tasks);
    stats::mean(tasks.filter_map(|task| tally(task, rounds, |attempt| attempt.activation.passed).rate()))
}

impl Screening<'_> {
    /// For each of `candidates`, given as its run on each engine. The rounds are gone through from the first,
    /// so a resumed screening comes to the same.
    pub fn fates(&self, candidates: &[Vec<&Run>]) -> Vec<Fate> {
        let mut fates = vec![Fate::Running; candidates.len()];
        for round in 1..=SCREENING_ROUNDS {
            let running: Vec<_> = (0..fates.len()).filter(|&index| fates[index] == Fate::Running).collect();
            if running.iter().flat_map(|&index| &candidates[index]).any(|run| rounds::whole(run.tasks.iter()) < round) {
                break;
            }
            let mut ranking = Vec::new();
            for &index in &running {
                let robbed = self.robbed(&candidates[index], round);
                let rate = rate(candidates[index].iter().copied(), round).filter(|rate| self.keeps_up(*rate, round));
                ranking.extend(rate.filter(|_| robbed.is_none()).map(|rate| (index, rate)));
                fates[index] = robbed.map_or(Fate::Behind, Fate::Robs);
            }
            ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
            if round == SCREENING_ROUNDS {
                ranking.iter().take(1).for_each(|&(index, _)| fates[index] = Fate::Won);
            } else {
                // The better half goes on, with any that are level with it.
                let bar = ranking.get(running.len().saturating_sub(1) / 2).map_or(0.0, |(_, rate)| rate - TOLERANCE);
                ranking.iter().filter(|(_, rate)| *rate >= bar).for_each(|&(index, _)| fates[index] = Fate::Running);
            }
        }
        fates
    }

    /// A candidate that never misses cannot be ahead of an original that never does, and still may be better.
    fn keeps_up(&self, rate: f64, round: u32) -> bool {
        rate == 1.0 || rate + SLACK * f64::from(SCREENING_ROUNDS - round) > self.best + TOLERANCE
    }

    /// A prompt that the original mostly leaves alone, and that the candidate has taken twice or more without fail.
    fn robbed(&self, candidate: &[&Run], round: u32) -> Option<String> {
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
