//! Two curves of `decay`, turn by turn: those of two runs, or a skill's and its control's.

use std::collections::BTreeSet;

use serde::Serialize;

use super::sample::{Sample, Unknowns};
use super::verdict::{Method, Test, Verdict};
use crate::results::analysis::curve;
use crate::results::analysis::stats::{Stratum, Tally};
use crate::results::record::Run;
use crate::results::record::decay::{Arm, Conversation, Status};

#[derive(Debug, Serialize)]
pub struct TurnPair {
    pub turn: u32,
    pub a: Tally,
    pub b: Tally,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub test: Test,
}

/// `unknown` is what to count a conversation as if it should have a verdict at `turn` and has none.
fn tally(run: &Run, turn: u32, prompt: Option<&str>, unknown: Option<bool>) -> Tally {
    let conversations = run.conversations_of(Arm::Skill).filter(|c| prompt.is_none_or(|prompt| c.prompt == prompt));
    let verdict = |c: &Conversation| if curve::lacks_verdict(c, turn) { unknown } else { c.probe(turn)?.passed };
    conversations.filter_map(verdict).collect()
}

/// One for each base prompt.
fn strata(a: &Run, b: &Run, turn: u32, unknowns: Unknowns) -> Vec<Stratum> {
    let prompts: BTreeSet<&str> = a.conversations.iter().map(|conversation| conversation.prompt.as_str()).collect();
    let [in_a, in_b] = [0, 1].map(|side| unknowns.verdict(side));
    let stratum = |prompt| Stratum::of_tallies(tally(a, turn, Some(prompt), in_a), tally(b, turn, Some(prompt), in_b));
    prompts.into_iter().filter_map(stratum).collect()
}

fn turns_of_both(a: &Run, b: &Run) -> Vec<u32> {
    let (Some(before), Some(after)) = (&a.decay, &b.decay) else { return Vec::new() };
    before.probe_turns.iter().copied().filter(|turn| after.probe_turns.contains(turn)).collect()
}

/// One conversation's probes are not independent, so the last turn alone decides the comparison.
pub fn at_last_probe(a: &Run, b: &Run, unknowns: Unknowns) -> Sample<'static> {
    let strata = turns_of_both(a, b).last().map(|&turn| strata(a, b, turn, unknowns));
    Sample { strata: strata.unwrap_or_default(), tasks: Vec::new() }
}

/// How often the skill loaded on turn 1, if it ever failed to. The probes say nothing of those conversations.
pub fn activation(a: &Run, b: &Run) -> Sample<'static> {
    let has_misses = a.conversations.iter().chain(&b.conversations).any(|it| it.status == Status::NeverEngaged);
    let loads = |run: &Run, prompt: &str| {
        let held = run.conversations_of(Arm::Skill).filter(|it| it.prompt == prompt);
        let loaded =
            |it: &Conversation| if it.status == Status::NeverEngaged { Some(false) } else { it.probe(1).map(|_| true) };
        held.filter_map(loaded).collect()
    };
    let prompts: BTreeSet<_> = a.conversations.iter().filter(|_| has_misses).map(|it| it.prompt.as_str()).collect();
    let strata = prompts.into_iter().filter_map(|prompt| Stratum::of_tallies(loads(a, prompt), loads(b, prompt)));
    Sample { strata: strata.collect(), tasks: Vec::new() }
}

/// The turns that both runs probe, each with its test.
pub fn pair(a: &Run, b: &Run) -> Vec<TurnPair> {
    let pair = |turn: u32| {
        let test = |unknowns| Test::of(&strata(a, b, turn, unknowns), Method::Exact, 1);
        let test = test(Unknowns::LeftOut).held_to(test(Unknowns::AtWorst));
        TurnPair { turn, a: tally(a, turn, None, None), b: tally(b, turn, None, None), verdict: test.verdict, test }
    };
    turns_of_both(a, b).into_iter().map(pair).collect()
}

/// The control as A and the skill as B, at the last probe, if the run has a control.
pub fn against_control(run: &Run) -> Option<TurnPair> {
    let decay = run.decay.as_ref().filter(|decay| decay.control)?;
    let &turn = decay.probe_turns.last()?;
    let prompts: BTreeSet<_> = decay.prompts.iter().filter(|prompt| !decay.handed.contains(prompt)).collect();
    let tally = |arm, prompt: Option<&String>, unknowns: Unknowns| {
        let held =
            run.conversations_of(arm).filter(|c| prompt.map_or(prompts.contains(&c.prompt), |it| c.prompt == *it));
        let unknown = unknowns.verdict(usize::from(arm == Arm::Skill));
        held.filter_map(|c| c.probe(turn).and_then(|probe| probe.passed).or(unknown)).collect::<Tally>()
    };
    let test = |unknowns| {
        let stratum = |&prompt| {
            Stratum::of_tallies(tally(Arm::Control, Some(prompt), unknowns), tally(Arm::Skill, Some(prompt), unknowns))
        };
        Test::of(&prompts.iter().filter_map(stratum).collect::<Vec<_>>(), Method::Exact, 1)
    };
    // The skill must not look better merely because its worst starts were dropped, which no control's are.
    let unknowns =
        if test(Unknowns::LeftOut).verdict == Verdict::Improved { Unknowns::AtWorst } else { Unknowns::LeftOut };
    let ([a, b], test) = ([Arm::Control, Arm::Skill].map(|arm| tally(arm, None, unknowns)), test(unknowns));
    Some(TurnPair { turn, a, b, verdict: test.verdict, test })
}
