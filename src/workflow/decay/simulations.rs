//! Whether a skill is told from its control only when it has an effect: seeded conversations with known
//! rates, put through the real gate, curve and test.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::script;
use crate::results::analysis::compare::{self, Verdict};
use crate::results::analysis::curve;
use crate::results::record::decay::{Arm, Decay, Probe, Status};
use crate::results::record::{Meta, Run, Scope};
use crate::testing;

const TRIALS: u32 = 400;

#[derive(Clone, Copy, PartialEq)]
enum Loads {
    Always,
    OnlyIfAllGoesWell,
}

fn test() -> Decay {
    let (probe_turns, prompts) = (vec![1, 10], vec!["a task".to_owned()]);
    Decay { turns: 10, probe_turns, prompts, control: true, baseline_gate: true, ..Decay::default() }
}

/// A conversation goes well, from its first probe to its last, with the chance that `rates` has for its arm:
/// the control's, then the skill's. That is where a gate on the first probe biases the last the most.
fn run(decay: &Decay, rates: [f64; 2], loads: Loads, random: &mut TestRng) -> Run {
    let mut run = Run {
        meta: Meta { scope: Scope { k: 12, ..Scope::default() }, ..Meta::default() },
        decay: Some(decay.clone()),
        ..Run::default()
    };
    for position in run.positions() {
        let mut conversation = script::unheld(decay, position);
        let passed = Some(random.random_bool(rates[usize::from(position.arm == Arm::Skill)]));
        conversation.probes = [1, 10].map(|turn| Probe { turn, passed, ..Probe::default() }).into();
        conversation.status = if decay.stops(&conversation) { Status::BaselineFailed } else { Status::Completed };
        if loads == Loads::OnlyIfAllGoesWell && position.arm == Arm::Skill && passed == Some(false) {
            (conversation.status, conversation.probes) = (Status::NeverEngaged, Vec::new());
        }
        run.conversations.push(conversation);
    }
    run
}

/// The mean gap between the two curves at the last probe, and how often the skill is found better and worse.
fn outcome(decay: &Decay, rates: [f64; 2], loads: Loads) -> [f64; 3] {
    let (mut random, mut sums) = (testing::random(), [0.0; 3]);
    for _ in 0..TRIALS {
        let run = run(decay, rates, loads, &mut random);
        let (points, verdict) = (curve::curve(&run), compare::against_control(&run).unwrap().verdict);
        sums[0] += points[1].pass_rate.unwrap_or(1.0) - points[3].pass_rate.unwrap();
        sums[1] += f64::from(verdict == Verdict::Improved);
        sums[2] += f64::from(verdict == Verdict::Regressed);
    }
    sums.map(|sum| sum / f64::from(TRIALS))
}

#[test]
fn a_skill_with_no_effect_is_not_told_from_its_control() {
    let [gap, better, worse] = outcome(&test().for_comparing(), [0.5, 0.5], Loads::Always);
    assert!(gap.abs() < 0.03 && better <= 0.05 && worse <= 0.05, "{gap} {better} {worse}");
}

#[test]
fn a_saved_run_whose_gate_was_on_one_arm_has_a_gap_but_gets_no_verdict_from_it() {
    let [gap, better, _] = outcome(&test(), [0.5, 0.5], Loads::Always);
    assert!(gap > 0.45 && better <= 0.05, "{gap} {better}");
}

#[test]
fn a_skill_with_an_effect_is_told_from_its_control() {
    let [gap, better, worse] = outcome(&test().for_comparing(), [0.2, 0.9], Loads::Always);
    assert!((gap - 0.7).abs() < 0.03 && better > 0.9 && worse == 0.0, "{gap} {better} {worse}");
}

#[test]
fn a_skill_that_loads_only_when_all_would_go_well_anyway_is_not_found_better() {
    let [_, better, worse] = outcome(&test().for_comparing(), [0.5, 0.5], Loads::OnlyIfAllGoesWell);
    assert!(better <= 0.05 && worse <= 0.05, "{better} {worse}");
}
