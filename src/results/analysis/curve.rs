//! The pass rate of a `decay` run, checkpoint by checkpoint.

use std::collections::BTreeMap;

use serde::Serialize;

use super::conversations::Side;
use super::stats::{self, Interval, Tally};
use crate::results::record::{Attempt, OpenedBy, Run};

/// One side at one checkpoint.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub arm: Side,
    pub turn: u32,
    #[serde(flatten)]
    pub tally: Tally,
    pub pass_rate: Option<f64>,
    pub interval: Option<Interval>,
    pub escape_hatches: usize,
    /// How many checkpoints were reached and got no verdict.
    pub gaps: usize,
    /// The mean over the conversations.
    pub context_tokens: Option<u64>,
    /// The compactions since the checkpoint before, in the conversations that reached this one.
    pub compactions: Vec<Compaction>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Compaction {
    pub turn: u32,
    /// Whether `--compact-after` asked for it, after the turn. Otherwise the CLI chose to, during the turn.
    pub forced: bool,
    pub conversations: usize,
}

/// The compactions between the checkpoints at `earlier` and at `turn`.
fn compactions(run: &Run, earlier: u32, turn: u32) -> Vec<Compaction> {
    let mut counts = BTreeMap::new();
    for facts in run.attempts().filter(|attempt| attempt.checkpoint(turn).is_some()).flat_map(Attempt::turns) {
        let forced = facts.opened_by == OpenedBy::Compaction;
        let first_affected = facts.turn + u32::from(forced || facts.opened_by == OpenedBy::Fill);
        if (forced || facts.events.is_some_and(|it| it.compacted)) && (earlier + 1..=turn).contains(&first_affected) {
            *counts.entry((facts.turn, forced)).or_insert(0) += 1;
        }
    }
    counts.into_iter().map(|((turn, forced), conversations)| Compaction { turn, forced, conversations }).collect()
}

/// The skill's points in order of turn, then the control's.
pub fn curve(run: &Run) -> Vec<Point> {
    let mut points = Vec::new();
    for run in run.with_control() {
        let mut earlier = 0;
        for &turn in run.decay.iter().flat_map(|decay| &decay.script.checkpoints) {
            let reached: Vec<_> = run.attempts().filter_map(|attempt| attempt.checkpoint(turn)).collect();
            let tally: Tally = reached.iter().filter_map(|checkpoint| checkpoint.passed).collect();
            let contexts = reached.iter().filter_map(|checkpoint| Some(checkpoint.context_tokens? as f64));
            points.push(Point {
                arm: Side::of(run),
                turn,
                tally,
                pass_rate: tally.rate(),
                interval: tally.interval(),
                escape_hatches: reached.iter().filter(|checkpoint| checkpoint.escape_hatch).count(),
                gaps: reached.len() - tally.total as usize,
                context_tokens: stats::mean(contexts).map(|mean| mean as u64),
                compactions: compactions(run, std::mem::replace(&mut earlier, turn), turn),
            });
        }
    }
    points
}

/// The skill's point at the last checkpoint.
pub fn retention(run: &Run) -> Option<Point> {
    curve(run).into_iter().rfind(|point| point.arm == Side::Skill)
}
