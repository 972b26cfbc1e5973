//! What `decay` adds to a run and to its attempts: the script that the user follows, and the checkpoints on the way.

use serde::{Deserialize, Serialize};

use super::{Attempt, Ended, OpenedBy, Run, TurnFacts};
use crate::base::outcome::Outcome;
use crate::base::spend::Spend;
use crate::base::text;

/// The cause of a conversation that is not over.
pub const UNFINISHED: &str = "the run ended before this conversation did";

/// The most that one message adds to the context under `--fill`.
pub const FILL_TOKENS_PER_MESSAGE: u64 = 25_000;

/// The test that every conversation of a run faces.
#[derive(Clone, Debug, Default)]
pub struct Decay {
    pub script: DecayScript,
    pub plan: DecayPlan,
    pub planner_spend: Spend,
    /// Whether the tasks are those of a spec, and not bare prompts.
    pub is_from_spec: bool,
    /// Why the missing conversations did not fit under the ceiling, if that is what kept them from starting.
    pub over_budget: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DecayScript {
    pub turns: u32,
    /// The turns that are judged, in order. The first is turn 1.
    #[serde(rename = "probe_turns")]
    pub checkpoints: Vec<u32>,
    pub invoke: Invoke,
    pub compact_after: Option<u32>,
    /// The size, in tokens, to which the context is grown before the second checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fill: Option<u32>,
    /// Whether a failure at the first checkpoint ends the conversation.
    pub baseline_gate: bool,
}

/// How the skill comes into the first turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Invoke {
    /// The agent must find it by its description.
    #[default]
    Natural,
    Slash,
}

/// What the judge looks for, and what the user asks at the later checkpoints. This is also `plan.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecayPlan {
    pub rubric: Vec<String>,
    #[serde(default)]
    pub follow_ups: Vec<String>,
}

/// The judge's verdict on one turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub turn: u32,
    /// `None` if the judge gave no verdict, which leaves a gap in the curve.
    pub passed: Option<bool>,
    pub escape_hatch: bool,
    pub reasoning: String,
    pub context_tokens: Option<u64>,
    pub judge_model: Option<String>,
    pub judge_spend: Spend,
    /// Whether the judge saw only part of the turn. `reasoning` then ends by saying what was cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub evidence_cut: bool,
}

impl Checkpoint {
    pub fn outcome(&self) -> Outcome {
        self.passed.map_or(Outcome::JudgeError, |passed| if passed { Outcome::Pass } else { Outcome::TaskFail })
    }
}

impl DecayScript {
    /// The turn after which the context is filled: just before the second checkpoint, or before an earlier compaction.
    pub fn fill_after(&self) -> Option<u32> {
        let last = self.fill.and(self.checkpoints.get(1))?.saturating_sub(1);
        Some(self.compact_after.map_or(last, |turn| turn.min(last)))
    }

    /// About how many messages that takes.
    pub fn fill_messages(&self) -> u64 {
        u64::from(self.fill.unwrap_or(0)).div_ceil(FILL_TOKENS_PER_MESSAGE)
    }

    /// Whether the baseline gate ends `attempt`.
    pub fn stops(&self, attempt: &Attempt) -> bool {
        self.baseline_gate && attempt.verdict_at(1) == Some(false) && attempt.ended() != Ended::OverLimit
    }
}

/// A name for the task of each bare prompt: its first words, with a number if an earlier one starts the same.
pub fn task_names(prompts: &[String]) -> Vec<String> {
    let starts: Vec<_> = prompts.iter().map(|prompt| text::excerpt(prompt, 40)).collect();
    let name = |(index, start): (usize, &String)| match starts[..index].iter().filter(|it| *it == start).count() {
        0 => start.clone(),
        earlier => format!("{start} ({})", earlier + 1),
    };
    starts.iter().enumerate().map(name).collect()
}

impl Attempt {
    /// Why its conversation ended.
    pub fn ended(&self) -> Ended {
        self.conversation.as_ref().map_or(Ended::Error, |log| log.ended)
    }

    pub fn is_of_decay(&self) -> bool {
        self.turns().iter().any(|turn| turn.opened_by == OpenedBy::Checkpoint)
    }

    /// The turns of its conversation. An attempt of one turn lists none.
    pub fn turns(&self) -> &[TurnFacts] {
        self.conversation.as_ref().map_or(&[], |log| &log.turns)
    }

    /// Ends a conversation of `decay`. Its outcome is that of its last checkpoint.
    pub fn end(&mut self, ended: Ended, cause: Option<String>) {
        (self.conversation.get_or_insert_default().ended, self.cause) = (ended, cause);
        self.outcome = match ended {
            Ended::Completed => self.checkpoints.last().map_or(Outcome::JudgeError, Checkpoint::outcome),
            Ended::NeverEngaged | Ended::BaselineFailed => Outcome::NotChecked,
            Ended::OverLimit if self.timeout_seconds.is_some() => Outcome::AGENT_TIMEOUT,
            Ended::OverLimit => Outcome::TaskFail,
            _ => Outcome::InfraError,
        };
    }

    /// Whether its first turn left nothing that could decay, so that it is meant to have no later verdict.
    pub fn stopped_at_first_turn(&self) -> bool {
        matches!(self.ended(), Ended::NeverEngaged | Ended::BaselineFailed)
    }

    /// After a regrade, an attempt that fails the baseline gate may have later checkpoints. Those do not count.
    pub fn counted_checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        self.checkpoints.iter().filter(|checkpoint| checkpoint.turn == 1 || !self.stopped_at_first_turn())
    }

    pub fn checkpoint(&self, turn: u32) -> Option<&Checkpoint> {
        self.counted_checkpoints().find(|checkpoint| checkpoint.turn == turn)
    }

    pub fn verdict_at(&self, turn: u32) -> Option<bool> {
        self.checkpoint(turn)?.passed
    }

    /// How many of its checkpoints have no verdict.
    pub fn gaps(&self) -> usize {
        self.checkpoints.iter().filter(|checkpoint| checkpoint.passed.is_none()).count()
    }
}

/// A control of `decay` is planned and run as a run of its own, but is saved and shown as a part of its base.
impl Run {
    /// Moves each such control among `runs` into its base, which is the run before it.
    pub fn nest_controls(runs: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut nested = Vec::<Self>::new();
        for mut run in runs {
            let Some(base) = nested.last_mut().filter(|_| run.decay.is_some() && run.meta.is_control()) else {
                nested.push(run);
                continue;
            };
            let (own, theirs) = (&mut base.meta.completion, std::mem::take(&mut run.meta.completion));
            own.discarded += theirs.discarded;
            own.replaced_timeouts += theirs.replaced_timeouts;
            if theirs.interrupted {
                (own.interrupted, own.stopped) = (true, theirs.stopped);
                let why = run.decay.as_ref().and_then(|decay| decay.over_budget.clone());
                base.decay.iter_mut().for_each(|decay| decay.over_budget.clone_from(&why));
            }
            base.warnings.append(&mut run.warnings);
            base.control = Some(Box::new(run));
        }
        nested
    }

    /// Takes its control out again, and gives the run and then the control.
    pub fn unnest(mut self) -> impl Iterator<Item = Self> {
        let control = self.control.take();
        [self].into_iter().chain(control.map(|control| *control))
    }

    /// Adds an attempt to the run or to its control. The run keeps account of what either has discarded.
    pub fn record_on(&mut self, is_of_control: bool, task: usize, attempt: Attempt) {
        let Some(control) = self.control.as_mut().filter(|_| is_of_control) else { return self.record(task, attempt) };
        control.record(task, attempt);
        self.meta.completion.discarded += std::mem::take(&mut control.meta.completion.discarded);
    }

    /// The run, and then the control that is nested in it.
    pub fn with_control(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.control.as_deref())
    }

    /// The attempts of the run and of its control.
    pub fn all_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.with_control().flat_map(Self::attempts)
    }
}
