//! Two decay runs, turn by turn.

use std::collections::BTreeSet;

use serde::Serialize;

use super::verdict::{Test, Verdict};
use crate::analysis::stats::{Stratum, Tally};
use crate::record::Run;
use crate::record::decay::Arm;

#[derive(Debug, Serialize)]
pub struct TurnPair {
    pub turn: u32,
    pub a: Tally,
    pub b: Tally,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub test: Test,
}

fn tally(run: &Run, turn: u32, prompt: Option<&str>) -> Tally {
    let conversations = run.conversations_of(Arm::Skill).filter(|c| prompt.is_none_or(|prompt| c.prompt == prompt));
    conversations.filter_map(|conversation| conversation.probe(turn)?.passed).collect()
}

/// The turns that both runs probe, each tested with the base prompts as strata.
pub fn pair(a: &Run, b: &Run) -> Vec<TurnPair> {
    let (Some(before), Some(after)) = (&a.decay, &b.decay) else { return Vec::new() };
    let prompts: BTreeSet<&str> = a.conversations.iter().map(|conversation| conversation.prompt.as_str()).collect();
    let pair = |&turn: &u32| {
        let strata = prompts
            .iter()
            .filter_map(|&prompt| Stratum::new(tally(a, turn, Some(prompt)), tally(b, turn, Some(prompt))));
        let test = Test::of(&strata.collect::<Vec<_>>());
        TurnPair { turn, a: tally(a, turn, None), b: tally(b, turn, None), verdict: test.verdict, test }
    };
    before.probe_turns.iter().filter(|turn| after.probe_turns.contains(turn)).map(pair).collect()
}

pub fn warnings(a: &Run, b: &Run) -> Vec<String> {
    let (Some(before), Some(after)) = (&a.decay, &b.decay) else { return Vec::new() };
    let prompts =
        |run: &Run| run.conversations.iter().map(|conversation| conversation.prompt.clone()).collect::<BTreeSet<_>>();
    let changes = [
        (
            before.plan != after.plan,
            "the rubric or the follow-ups changed; pass --plan so that both runs face the same test",
        ),
        (prompts(a) != prompts(b), "the base prompts changed; only those of both runs are tested"),
        (before.probe_turns != after.probe_turns, "--probes changed"),
        (before.invoke != after.invoke, "--invoke changed"),
        (before.compact_after != after.compact_after, "--compact-after changed"),
        (before.baseline_gate != after.baseline_gate, "--no-baseline-gate changed"),
    ];
    changes.into_iter().filter(|(changed, _)| *changed).map(|(_, warning)| warning.to_owned()).collect()
}
