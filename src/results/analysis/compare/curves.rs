//! Two curves of `decay`, turn by turn: those of two runs, or a skill's and its control's.

use serde::Serialize;

use super::sample::{Measure, Sampler, Unknowns, shared_checkpoints};
use super::verdict::{Test, Verdict};
use crate::results::analysis::stats::Tally;
use crate::results::record::{Attempt, Run};

#[derive(Debug, Serialize)]
pub struct TurnPair {
    pub turn: u32,
    pub a: Tally,
    pub b: Tally,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub test: Test,
}

fn test(sampler: &Sampler, unknowns: Unknowns) -> Test {
    Test::of(&sampler.sample(Measure::Success, unknowns).strata, sampler.method, 1)
}

/// The turns that both runs judge, each with its test.
pub fn pair(sampler: &Sampler) -> Vec<TurnPair> {
    let pair = |turn: u32| {
        let sampler = sampler.at_turn(turn);
        let test = test(&sampler, Unknowns::LeftOut).held_to(test(&sampler, Unknowns::AtWorst));
        let [a, b] = sampler.runs.map(|run| run.attempts().filter_map(|attempt| attempt.verdict_at(turn)).collect());
        TurnPair { turn, a, b, verdict: test.verdict, test }
    };
    shared_checkpoints(sampler.runs).into_iter().map(pair).collect()
}

/// The control as A and the skill as B, at the last checkpoint, if the run has a control.
pub fn against_control(run: &Run) -> Option<TurnPair> {
    let sampler = Sampler::of(run.control.as_deref()?, run);
    // The skill must not look better merely because its worst starts were dropped, which no control's are.
    let seems_better = test(&sampler, Unknowns::LeftOut).verdict == Verdict::Improved;
    let unknowns = if seems_better { Unknowns::AtWorst } else { Unknowns::LeftOut };
    let (turn, test) = (sampler.turn?, test(&sampler, unknowns));
    let [a, b] = [0, 1].map(|side| {
        let score = |_, attempt: &Attempt| attempt.verdict_at(turn).map(f64::from);
        let scores = sampler.pairs.iter().flat_map(|&(a, b)| sampler.scores(side, [a, b][side], unknowns, score));
        scores.map(|score| score.value > 0.0).collect()
    });
    Some(TurnPair { turn, a, b, verdict: test.verdict, test })
}
