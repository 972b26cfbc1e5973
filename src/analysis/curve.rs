//! The pass rate of a `decay` run, probe by probe.

use std::collections::BTreeSet;

use serde::Serialize;

use super::stats::{self, Interval, Tally};
use crate::record::Run;
use crate::record::decay::{Arm, Conversation, Status};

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
}

/// The skill's points in order of turn, then the control's.
pub fn curve(run: &Run) -> Vec<Point> {
    let arms: BTreeSet<Arm> = run.conversations.iter().map(|conversation| conversation.arm).collect();
    let point = |arm: Arm, turn: u32| {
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
        }
    };
    let turns = run.decay.iter().flat_map(|decay| &decay.probe_turns);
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
