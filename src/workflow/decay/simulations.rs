//! Whether a skill is told from its control only when it has an effect: seeded conversations with known
//! rates, put through the real gate, curve and test.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use crate::results::analysis::compare::{self, Verdict};
use crate::results::analysis::curve;
use crate::results::record::decay::{Checkpoint, Decay, DecayScript};
use crate::results::record::{ArmKind, Attempt, Ended, Run, TaskRecord};
use crate::testing;

const TRIALS: u32 = 400;

#[derive(Clone, Copy, PartialEq)]
enum Loads {
    Always,
    OnlyIfAllGoesWell,
}

fn script(baseline_gate: bool) -> DecayScript {
    DecayScript { turns: 10, checkpoints: vec![1, 10], baseline_gate, ..DecayScript::default() }
}

/// A conversation goes well, from its first checkpoint to its last, with the chance that `rates` has for its arm:
/// the control's, then the skill's. That is where a gate on the first checkpoint biases the last the most.
fn run(script: &DecayScript, [of_control, of_skill]: [f64; 2], loads: Loads, random: &mut TestRng) -> Run {
    let [base, control] = [(ArmKind::Base, of_skill), (ArmKind::Control, of_control)].map(|(arm, rate)| {
        let mut run = Run { decay: Some(Decay { script: script.clone(), ..Decay::default() }), ..Run::default() };
        run.tasks.push(TaskRecord { has_checkpoints: true, ..TaskRecord::default() });
        (run.meta.scope.k, run.meta.arm) = (12, arm);
        for number in 1..=12 {
            let passed = Some(random.random_bool(rate));
            let checkpoints = [1, 10].map(|turn| Checkpoint { turn, passed, ..Checkpoint::default() }).into();
            let mut attempt = Attempt { number, checkpoints, ..Attempt::default() };
            let is_base = run.meta.is_base();
            attempt.end(if is_base && script.stops(&attempt) { Ended::BaselineFailed } else { Ended::Completed }, None);
            if loads == Loads::OnlyIfAllGoesWell && is_base && passed == Some(false) {
                attempt.checkpoints.clear();
                attempt.end(Ended::NeverEngaged, None);
            }
            run.record(0, attempt);
        }
        run
    });
    Run { control: Some(Box::new(control)), ..base }
}

/// The mean gap between the two curves at the last checkpoint, and how often the skill is found better and worse.
fn outcome(script: &DecayScript, rates: [f64; 2], loads: Loads) -> [f64; 3] {
    let (mut random, mut sums) = (testing::random(), [0.0; 3]);
    for _ in 0..TRIALS {
        let run = run(script, rates, loads, &mut random);
        let (points, verdict) = (curve::curve(&run), compare::against_control(&run).unwrap().verdict);
        sums[0] += points[1].pass_rate.unwrap_or(1.0) - points[3].pass_rate.unwrap();
        sums[1] += f64::from(verdict == Verdict::Improved);
        sums[2] += f64::from(verdict == Verdict::Regressed);
    }
    sums.map(|sum| sum / f64::from(TRIALS))
}

#[test]
fn a_skill_with_no_effect_is_not_told_from_its_control() {
    let [gap, better, worse] = outcome(&script(false), [0.5, 0.5], Loads::Always);
    assert!(gap.abs() < 0.03 && better <= 0.05 && worse <= 0.05, "{gap} {better} {worse}");
}

#[test]
fn a_saved_run_whose_gate_was_on_one_arm_has_a_gap_but_gets_no_verdict_from_it() {
    let [gap, better, _] = outcome(&script(true), [0.5, 0.5], Loads::Always);
    assert!(gap > 0.45 && better <= 0.05, "{gap} {better}");
}

#[test]
fn a_skill_with_an_effect_is_told_from_its_control() {
    let [gap, better, worse] = outcome(&script(false), [0.2, 0.9], Loads::Always);
    assert!((gap - 0.7).abs() < 0.03 && better > 0.9 && worse == 0.0, "{gap} {better} {worse}");
}

#[test]
fn a_skill_that_loads_only_when_all_would_go_well_anyway_is_not_found_better() {
    let [_, better, worse] = outcome(&script(false), [0.5, 0.5], Loads::OnlyIfAllGoesWell);
    assert!(better <= 0.05 && worse <= 0.05, "{better} {worse}");
}
