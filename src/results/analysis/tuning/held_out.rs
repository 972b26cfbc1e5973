//! Whether the finalist beats the original on the held-out tasks, by the test of `--until-sure`.

use std::iter;

use serde::Serialize;

use super::{Owner, by_engine, could_be_fixed_by_the_body, is_left_alone};
use crate::results::analysis::compare::{
    Fall, MEASURES, Measure, Sampler, Standing, Test, TestResults, Unknowns, Verdict,
};
use crate::results::analysis::rounds;
use crate::results::analysis::sections::Blocker;
use crate::results::analysis::stats::betting::Bets;
use crate::results::analysis::stats::{self, SIGNIFICANCE, TOLERANCE};
use crate::results::record::tuning::Goal;
use crate::results::record::{Attempt, Run, TaskRecord};

/// A candidate triggers on too much if the share that the skill takes rises by more than this: of the attempts at one prompt that is
/// not its own, of those at the neighbours' prompts, or of those at all that are not its own. Fewer attempts are noisier.
const RISE_IN_ONE: f64 = 0.5;
const RISE_IN_NEIGHBOURS: f64 = 0.2;
const RISE_IN_ALL: f64 = 0.1;
/// A candidate is given up if it is not ahead after so many rounds, or has done harm at one task more often than this.
const PATIENCE: u32 = 3;
/// A shorter body is expected to be level, so chance puts it behind more often.
const PATIENCE_WITH_A_MARGIN: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    Won,
    /// It loses prompts that are not the skill's own.
    #[serde(rename = "robs")]
    TriggersOnOthers,
    /// One task does far worse with it, or loads the wrong skills.
    Breaks,
    Worse,
    NoGain,
    /// It is ahead, by no more than chance could explain or with a large fall on one task.
    Unproven,
    /// The attempts without a verdict leave it open.
    Unmeasured,
    /// The tasks could not show a gain from any body or, for a shorter one, a loss from any cut.
    Untested,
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
    /// The test of the goal's measure.
    pub test: Test,
    pub success: Test,
    pub false_activations: Option<FalseActivations<'a>>,
    /// Any large fall that could still be chance.
    pub suspect: Option<Fall<'a>>,
    /// A task's fall that is more than chance, or that has gone on for too long to be worth more rounds.
    pub broken: Option<Fall<'a>>,
    /// Why the tasks cannot show that a shorter body is no worse.
    pub blocker: Option<Blocker<'a>>,
    /// For a shorter body, a fall in a total that is as large as the margin.
    pub loss: Option<Fall<'a>>,
    has_regressed: bool,
    /// Whether the original has no failure that a better body could fix, if that is looked for.
    has_no_room: bool,
    /// Whether a task has no usable attempt on one side.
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

/// How many pairs of attempts it takes to reach `goal` on so many `engines`, if a better candidate wins each pair,
/// or a shorter one ties each.
pub fn fewest_pairs(goal: Goal, engines: usize) -> usize {
    let (score, level) = goal.margin().map_or((1.0, 0.5), |margin| (0.5, 0.5 - margin / 100.0 / 2.0));
    let p_value = |pairs: usize| iter::repeat_n(score, pairs).collect::<Bets>().p_above(level);
    (1..).find(|&pairs| stats::is_significant(p_value(pairs) * peers(goal, engines) as f64)).unwrap_or(usize::MAX)
}

/// About how many pairs of attempts it would take to show that a body which does just as well as in `run` is within
/// `margin` points of that. The more its tasks' outcomes vary, the more it takes.
pub fn pairs_for_margin(run: &Run, margin: f64) -> f64 {
    let variance = |task: &TaskRecord| {
        let (tally, rate) = (task.success(), task.success().rate()?);
        (tally.total > 1).then(|| rate * (1.0 - rate) * tally.total as f64 / (tally.total - 1) as f64)
    };
    let of_a_pair = 2.0 * stats::mean(run.tasks.iter().filter_map(variance)).unwrap_or(0.0);
    // At the best stake, the logarithm of the wealth grows by this much with each pair. Spreading the stakes loses about half.
    let growth = (margin / 100.0).powi(2) / (2.0 * of_a_pair);
    (2.0 / SIGNIFICANCE).ln() / growth
}

/// How many chances a candidate has to win by luck. A gain on any one engine counts, but a shorter body must be no
/// worse on all of them.
fn peers(goal: Goal, engines: usize) -> usize {
    if goal.margin().is_some() { 1 } else { engines }
}

/// Whether a `rise` in the rate of harm at one task has come to too many attempts.
pub(super) fn is_settled(rise: f64, rounds: u32) -> bool {
    (rise * f64::from(rounds)).round() > f64::from(PATIENCE)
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
    fn of(original: &'a Run, candidate: &'a Run, goal: Goal, engines: usize, rounds: u32) -> Self {
        let (peers, margin, is_of_body) = (peers(goal, engines), goal.margin(), goal != Goal::Description);
        let sampler = Sampler::of(original, candidate).among(peers);
        let evidence = TestResults::of(&sampler);
        let (test, conclusion) = (evidence.test(goal.measure()), evidence.conclude(margin, peers));
        let has_fallen = margin.is_none() && MEASURES.iter().any(|it| evidence.test(*it).verdict == Verdict::Regressed);
        let has_regressed = conclusion.standing == Standing::Regressed || has_fallen;
        let is_unmeasured = original.tasks.iter().chain(&candidate.tasks).any(TaskRecord::has_no_usable_attempt);
        let is_in_doubt = is_unmeasured
            || conclusion.could_hide_regression
            || conclusion.suspect.is_some()
            || (is_of_body && conclusion.unsettled.is_some());
        let rise = |unknowns| if is_of_body { None } else { false_activations(original, &sampler, unknowns) };
        let is_broken = |fall: &Fall| {
            let is_shown = fall.task_name.is_some_and(|task| conclusion.broken_tasks.contains(task));
            is_of_body && (is_shown || (fall.is_suspect() && is_settled(fall.size(), rounds)))
        };
        let blocker = margin.and_then(|_| Blocker::of(candidate, original));
        let is_a_loss = |fall: &Fall| margin.is_some_and(|margin| fall.size() > margin / 100.0 - TOLERANCE);
        Self {
            wins: conclusion.no_worse.unwrap_or(test.verdict == Verdict::Improved) && blocker.is_none(),
            seems_to_win: margin.is_none() && evidence.seems_improved(goal.measure()),
            is_harmless: !has_regressed && !is_in_doubt && rise(Unknowns::AtWorst).is_none(),
            false_activations: rise(Unknowns::LeftOut),
            broken: evidence.worst_task.filter(is_broken),
            loss: evidence.worst_total.filter(is_a_loss),
            has_no_room: goal == Goal::Body && !original.attempts().any(|it| could_be_fixed_by_the_body(it, original)),
            suspect: conclusion.suspect,
            success: evidence.test(Measure::Success),
            blocker,
            original,
            candidate,
            test,
            has_regressed,
            is_unmeasured,
        }
    }
}

impl<'a> HeldOut<'a> {
    /// `runs` are those of the original and of one candidate. The candidate must do no harm on any engine. It must win
    /// on one or, if it is only to be shorter, be no worse on each.
    pub fn of(runs: &[&'a Run], goal: Goal) -> Self {
        let (pairs, rounds) = (by_engine(runs), rounds::whole(runs.iter().flat_map(|run| &run.tasks)));
        let compare = |&(original, candidate)| HeldOutComparison::of(original, candidate, goal, pairs.len(), rounds);
        let comparisons: Vec<_> = pairs.iter().map(compare).collect();
        let any = |holds: fn(&HeldOutComparison) -> bool| comparisons.iter().any(holds);
        let (wins, is_promising, patience) = match goal {
            Goal::Shorten { .. } => (!any(|it| !it.wins), !any(|it| it.loss.is_some()), PATIENCE_WITH_A_MARGIN),
            _ => (any(|it| it.wins), any(|it| it.test.delta > Some(TOLERANCE)), PATIENCE),
        };
        let is_unmeasured = any(|it| it.is_unmeasured);
        let proof = if wins && !any(|it| !it.is_harmless) {
            Proof::Won
        } else if any(|it| it.false_activations.is_some()) {
            Proof::TriggersOnOthers
        } else if any(|it| it.broken.is_some()) {
            Proof::Breaks
        } else if any(|it| it.has_regressed) {
            Proof::Worse
        } else if is_unmeasured || any(|it| it.test.delta.is_none()) {
            Proof::Unmeasured
        } else if any(|it| it.blocker.is_some()) || !(is_promising || any(|it| !it.has_no_room)) {
            Proof::Untested
        } else if !is_promising {
            if goal.margin().is_some() { Proof::Worse } else { Proof::NoGain }
        } else if any(|it| it.seems_to_win) && !any(|it| it.suspect.is_some()) {
            Proof::Unmeasured
        } else {
            Proof::Unproven
        };
        let takes_a_prompt =
            |it: FalseActivations| it.task_name.is_some() && is_settled(it.candidate - it.original, rounds);
        let is_sure = matches!(proof, Proof::Won | Proof::Breaks)
            || any(|it| it.has_regressed)
            || (rounds >= PATIENCE && (is_unmeasured || proof == Proof::Untested))
            || (rounds >= patience && !is_promising)
            || comparisons.iter().filter_map(|comparison| comparison.false_activations).any(takes_a_prompt);
        Self { comparisons, rounds, proof, is_sure }
    }
}
