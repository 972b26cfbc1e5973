//! The pass rate of a `decay` run, probe by probe.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::stats::{self, Interval, Tally};
use crate::results::record::Run;
use crate::results::record::decay::{Arm, Conversation, Status, TurnKind};

/// One arm at one probe.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub arm: Arm,
    pub turn: u32,
    #[serde(flatten)]
    pub tally: Tally,
    pub pass_rate: Option<f64>,
    pub interval: Option<Interval>,
    pub escape_hatches: usize,
    /// Probes that ran, and got no verdict.
    pub gaps: usize,
    /// The mean over the conversations.
    pub context_tokens: Option<u64>,
    /// Those since the probe before, in the conversations that reached this one.
    pub compactions: Vec<Compaction>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Compaction {
    pub turn: u32,
    /// Whether `--compact-after` asked for it, after the turn. Otherwise the CLI chose to, during the turn.
    pub forced: bool,
    pub conversations: usize,
}

/// The compactions between the probes at `earlier` and at `turn`.
fn compactions(run: &Run, arm: Arm, earlier: u32, turn: u32) -> Vec<Compaction> {
    let mut counts = BTreeMap::new();
    for conversation in run.conversations_of(arm).filter(|conversation| conversation.probe(turn).is_some()) {
        for figures in &conversation.turns.figures {
            let forced = figures.kind == TurnKind::Compaction;
            let first_affected = figures.turn + u32::from(forced);
            if (forced || figures.compacted) && (earlier + 1..=turn).contains(&first_affected) {
                *counts.entry((figures.turn, forced)).or_insert(0) += 1;
            }
        }
    }
    counts.into_iter().map(|((turn, forced), conversations)| Compaction { turn, forced, conversations }).collect()
}

/// The skill's points in order of turn, then the control's.
pub fn curve(run: &Run) -> Vec<Point> {
    let arms: BTreeSet<Arm> = run.conversations.iter().map(|conversation| conversation.arm).collect();
    let turns = run.decay.iter().flat_map(|decay| &decay.probe_turns);
    let point = |arm: Arm, turn: u32| {
        let earlier = turns.clone().copied().filter(|earlier| *earlier < turn).max().unwrap_or(0);
        let probes: Vec<_> = run.conversations_of(arm).filter_map(|conversation| conversation.probe(turn)).collect();
        let tally: Tally = probes.iter().filter_map(|probe| probe.passed).collect();
        Point {
            arm,
            turn,
            tally,
            pass_rate: tally.rate(),
            interval: tally.interval(),
            escape_hatches: probes.iter().filter(|probe| probe.escape_hatch).count(),
            gaps: probes.len() - tally.total as usize,
            context_tokens: stats::mean(probes.iter().filter_map(|probe| Some(probe.context_tokens? as f64)))
                .map(|mean| mean as u64),
            compactions: compactions(run, arm, earlier, turn),
        }
    };
    arms.into_iter().flat_map(|arm| turns.clone().map(move |&turn| point(arm, turn))).collect()
}

/// The skill's point at the last probe.
pub fn retention(run: &Run) -> Option<Point> {
    curve(run).into_iter().rfind(|point| point.arm == Arm::Skill)
}

/// Whether a conversation has no verdict at `turn` through no fault of the skill.
pub fn lacks_verdict(conversation: &Conversation, turn: u32) -> bool {
    !matches!(conversation.status, Status::NeverEngaged | Status::BaselineFailed)
        && conversation.probe(turn).is_none_or(|probe| probe.passed.is_none())
}
