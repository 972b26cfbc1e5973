//! What the user says on each turn.

use crate::base::error::{Error, Result};
use crate::results::record::decay::{Conversation, Decay, Position, TurnKind};

const FILLER: &str = include_str!("filler.txt");
const NO_TOOLS: &str =
    "Answer from what you know, here in the chat, in about 500 words. This needs no tools and no files.";

/// Turn 1, and the turns at six, eight and ten tenths of the way.
pub fn default_probes(turns: u32) -> Vec<u32> {
    let mut probes: Vec<u32> = [0, 6, 8, 10].iter().map(|tenths| (turns * tenths).div_ceil(10).max(1)).collect();
    probes.dedup();
    probes
}

/// The number of turns and the probed ones, from what the user gave of them.
pub fn shape(turns: Option<u32>, mut probes: Vec<u32>) -> Result<(u32, Vec<u32>)> {
    probes.sort_unstable();
    probes.dedup();
    let turns = turns.or(probes.last().copied()).unwrap_or(10);
    match probes[..] {
        [] => Ok((turns, default_probes(turns))),
        [.., last] if last > turns => {
            Err(Error::input(format!("--probes names turn {last}, but there are only {turns} turns")))
        }
        [1, ..] => Ok((turns, probes)),
        _ => Err(Error::input("--probes must include turn 1, which is the baseline")),
    }
}

/// Every turn after the first, as (number, kind, prompt). `compact` is the message that makes the agent compact.
pub(super) fn later_turns(decay: &Decay, compact: Option<&str>) -> Vec<(u32, TurnKind, String)> {
    let mut fillers = FILLER.split("\n---\n").cycle().map(|filler| format!("{}\n\n{NO_TOOLS}", filler.trim()));
    let mut follow_ups = decay.plan.follow_ups.iter().cloned();
    let mut turns = Vec::new();
    for number in 2..=decay.turns {
        if decay.compact_after == Some(number - 1) {
            turns.extend(compact.map(|message| (number - 1, TurnKind::Compaction, message.to_owned())));
        }
        turns.extend(match decay.probe_turns.contains(&number) {
            true => follow_ups.next().map(|prompt| (number, TurnKind::Probe, prompt)),
            false => fillers.next().map(|prompt| (number, TurnKind::Filler, prompt)),
        });
    }
    turns
}

/// The record of a conversation until it is over.
pub(super) fn unheld(decay: &Decay, Position { repeat, task, arm }: Position) -> Conversation {
    let (prompt, task_name) = (decay.prompts[task].clone(), decay.tasks.get(task).map(|task| task.name.clone()));
    let error = Some("the run ended before this conversation did".to_owned());
    Conversation { prompt, task_name, arm, repeat, error, ..Conversation::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_scale_with_the_turns() {
        assert_eq!(shape(None, vec![]).unwrap(), (10, vec![1, 6, 8, 10]));
        assert_eq!(shape(Some(20), vec![]).unwrap().1, [1, 12, 16, 20]);
        assert_eq!(shape(Some(2), vec![]).unwrap().1, [1, 2]);
        assert_eq!(shape(None, vec![4, 1]).unwrap(), (4, vec![1, 4]));
        assert!(shape(Some(3), vec![1, 4]).is_err() && shape(None, vec![2]).is_err());
    }
}
