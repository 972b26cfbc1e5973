//! Whether the finalist beats the original on the held-out prompts, by the test of `--until-sure`.

use std::iter;

use serde::Serialize;

use super::{Owner, is_left_alone};
use crate::results::analysis::compare::{Fall, Measure, Sampler, Standing, Test, TestResults, Unknowns, Verdict};
use crate::results::analysis::rounds;
use crate::results::analysis::stats::betting::Bets;
use crate::results::analysis::stats::{self, TOLERANCE};
use crate::results::record::{Attempt, Run, TaskRecord};

/// A candidate triggers on too much if the share that the skill takes rises by more than this: of the attempts at one prompt that is
/// not its own, of those at the neighbours' prompts, or of those at all that are not its own. Fewer attempts are noisier.
const RISE_IN_ONE: f64 = 0.5;
const RISE_IN_NEIGHBOURS: f64 = 0.2;
const RISE_IN_ALL: f64 = 0.1;
/// A candidate is given up if it is not ahead after so many rounds, or has wrongly triggered on one prompt more often than this.
const PATIENCE: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    Won,
    /// It loses prompts that are not the skill's own.
    #[serde(rename = "robs")]
    TriggersOnOthers,
    Worse,
    NoGain,
    /// It is ahead, by no more than chance could explain or with a large fall on one prompt.
    Unproven,
    /// The attempts without a verdict leave it open.
    Unmeasured,
}

/// The share of the attempts that the skill takes with each description, at prompts that are not its own.
#[derive(Clone, Copy, Serialize)]
pub struct FalseActivations<'a> {
    /// `None` for several prompts together.
    pub task_name: Option<&'a str>,
    pub original: f64,
    pub candidate: f64,
}

/// The original as A and the candidate as B, on one engine.
pub struct HeldOutComparison<'a> {
    pub original: &'a Run,
    pub candidate: &'a Run,
    pub test: Test,
    pub false_activations: Option<FalseActivations<'a>>,
    /// Any large fall that could still be chance.
    pub suspect: Option<Fall<'a>>,
    has_regressed: bool,
    /// Whether a prompt has no usable attempt on one side.
    is_unmeasured: bool,
    /// Whether it wins in the attempts that have a verdict.
    seems_to_win: bool,
    /// `wins` and `is_harmless` hold even if every attempt without a verdict would have gone against the candidate.
    wins: bool,
    is_harmless: bool,
}

pub struct HeldOut<'a> {
    pub comparisons: Vec<HeldOutComparison<'a>>,
    pub rounds: u32,
    pub proof: Proof,
    /// Whether a further round would be wasted.
    pub is_sure: bool,
}

/// How many pairs of attempts it takes to show a gain on one of so many `engines`, if the candidate wins each.
pub fn fewest_pairs(engines: usize) -> usize {
    let shows_it = |pairs: &usize| {
        stats::is_significant(iter::repeat_n(1.0, *pairs).collect::<Bets>().p_above(0.5) * engines as f64)
    };
    (1..).find(shows_it).unwrap_or(usize::MAX)
}

fn false_activations<'a>(original: &Run, sampler: &Sampler<'a>, unknowns: Unknowns) -> Option<FalseActivations<'a>> {
    let rise = |task_name, [a, b]: [f64; 2], allowed: f64| {
        (a - b > allowed + TOLERANCE).then_some(FalseActivations { task_name, original: 1.0 - a, candidate: 1.0 - b })
    };
    let (mut neighbours, mut all) = (Vec::new(), Vec::new());
    for &(a, b) in sampler.pairs.iter().filter(|(task, _)| Owner::of(task, original) != Owner::Skill) {
        let score = |_, attempt: &Attempt| is_left_alone(attempt, original).map(f64::from);
        let Some(stratum) = sampler.stratum([a, b], unknowns, score) else { continue };
        if let of_one @ Some(_) = rise(Some(&*a.task_name), stratum.means(), RISE_IN_ONE) {
            return of_one;
        }
        neighbours.extend((Owner::of(a, original) == Owner::Neighbour).then(|| stratum.clone()));
        all.push(stratum);
    }
    let mut totals = [(all, RISE_IN_ALL), (neighbours, RISE_IN_NEIGHBOURS)].into_iter();
    totals.find_map(|(strata, allowed)| rise(None, stats::means(&strata)?, allowed))
}

impl<'a> HeldOutComparison<'a> {
    fn of(original: &'a Run, candidate: &'a Run, engines: usize) -> Self {
        let sampler = Sampler::of(original, candidate).among(engines);
        let evidence = TestResults::of(&sampler);
        let (test, conclusion) = (evidence.test(Measure::Activation), evidence.conclude(None, engines));
        let has_regressed = conclusion.standing == Standing::Regressed || test.verdict == Verdict::Regressed;
        let is_unmeasured = original.tasks.iter().chain(&candidate.tasks).any(TaskRecord::has_no_usable_attempt);
        let is_in_doubt = is_unmeasured || conclusion.could_hide_regression || conclusion.suspect.is_some();
        Self {
            wins: test.verdict == Verdict::Improved,
            seems_to_win: evidence.seems_improved(Measure::Activation),
            is_harmless: !has_regressed
                && !is_in_doubt
                && false_activations(original, &sampler, Unknowns::AtWorst).is_none(),
            false_activations: false_activations(original, &sampler, Unknowns::LeftOut),
            suspect: conclusion.suspect,
            original,
            candidate,
            test,
            has_regressed,
            is_unmeasured,
        }
    }
}

impl<'a> HeldOut<'a> {
    /// `runs` are those of the original and of one candidate. The candidate must win on one engine, and do no
    /// harm on any.
    pub fn of(runs: &[&'a Run]) -> Self {
        let (originals, candidates): (Vec<&Run>, Vec<&Run>) = runs.iter().partition(|run| run.meta.is_base());
        let pairs = originals.iter().zip(candidates);
        let comparisons: Vec<_> =
            pairs.map(|(original, candidate)| HeldOutComparison::of(original, candidate, originals.len())).collect();
        let any = |holds: fn(&HeldOutComparison) -> bool| comparisons.iter().any(holds);
        let (is_ahead, is_unmeasured) = (any(|it| it.test.delta > Some(TOLERANCE)), any(|it| it.is_unmeasured));
        let proof = if any(|it| it.wins) && !any(|it| !it.is_harmless) {
            Proof::Won
        } else if any(|it| it.false_activations.is_some()) {
            Proof::TriggersOnOthers
        } else if any(|it| it.has_regressed) {
            Proof::Worse
        } else if is_unmeasured || any(|it| it.test.delta.is_none()) {
            Proof::Unmeasured
        } else if !is_ahead {
            Proof::NoGain
        } else if any(|it| it.seems_to_win) && !any(|it| it.suspect.is_some()) {
            Proof::Unmeasured
        } else {
            Proof::Unproven
        };
        let rounds = rounds::whole(runs.iter().flat_map(|run| &run.tasks));
        let is_settled = |it: FalseActivations| {
            it.task_name.is_some() && ((it.candidate - it.original) * f64::from(rounds)).round() > f64::from(PATIENCE)
        };
        let is_sure = proof == Proof::Won
            || any(|it| it.has_regressed)
            || (rounds >= PATIENCE && (!is_ahead || is_unmeasured))
            || comparisons.iter().filter_map(|comparison| comparison.false_activations).any(is_settled);
        Self { comparisons, rounds, proof, is_sure }
    }
}
