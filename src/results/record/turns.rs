//! How the turns of an attempt's conversation went.

use serde::{Deserialize, Serialize};

use super::Attempt;
use crate::base::spend::Spend;

/// How one attempt's conversation went. Its words are in the transcript.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TurnLog {
    pub turns: Vec<TurnFacts>,
    pub ended: Ended,
    pub user: Option<UserUsage>,
    /// The questions that the simulated user's brief did not answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_told: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TurnFacts {
    pub turn: u32,
    pub opened_by: OpenedBy,
    pub duration_seconds: f64,
    #[serde(flatten)]
    pub spend: Spend,
    /// Only `decay` records these.
    #[serde(flatten)]
    pub events: Option<TurnEvents>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TurnEvents {
    pub skill_loaded: bool,
    /// Whether the CLI compacted its context during the turn.
    #[serde(default)]
    pub compacted: bool,
    pub retries: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpenedBy {
    #[default]
    Prompt,
    Reply,
    User,
    /// The simulated user, saying that its brief does not have what it was asked.
    NotTold,
    // The rest open the turns of `decay`.
    #[serde(rename = "probe")]
    Checkpoint,
    Filler,
    /// The request to compact. It has the number of the turn that it follows.
    Compaction,
    /// A message of `--fill`. It too has the number of the turn that it follows.
    Fill,
}

/// Why a conversation ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ended {
    RepliesUsed,
    UserStopped,
    MaxTurns,
    ProbeSteps,
    VerdictKnown,
    AgentError,
    UserError,
    // The rest end a conversation of `decay`, whose JSON calls this its `status`.
    Completed,
    #[serde(rename = "never-engaged")]
    NeverEngaged,
    #[serde(rename = "baseline-failed")]
    BaselineFailed,
    #[serde(rename = "over-limit")]
    OverLimit,
    #[serde(rename = "budget-exhausted")]
    BudgetExhausted,
    #[default]
    Error,
}

impl Ended {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::RepliesUsed => "there were no more replies",
            Self::UserStopped => "the simulated user stopped",
            Self::MaxTurns => "`max_turns` was reached",
            Self::ProbeSteps => "--probe-steps was reached",
            Self::VerdictKnown => "nothing more could change the verdict",
            Self::AgentError => "a turn did not finish",
            Self::UserError => "the simulated user broke",
            Self::Completed => "every turn ran",
            Self::NeverEngaged => {
                "the skill did not load on turn 1. That is a discovery problem, not decay: improve the description, or \
                 pass --invoke slash to test the body alone"
            }
            Self::BaselineFailed => {
                "the first checkpoint failed, so there was nothing to decay. Improve the body or the task, or pass \
                 --no-baseline-gate to go on regardless"
            }
            Self::OverLimit => {
                "the agent ran out of time, or into another limit, so each checkpoint from there on counts as a failure. If \
                 a turn needs longer, raise --timeout and pass --resume"
            }
            Self::BudgetExhausted => {
                "it would not fit under the ceiling. Raise --max-cost or --max-tokens, and pass --resume"
            }
            Self::Error => "it could not go on, which says nothing of the skill. Fix the cause, and pass --resume",
        }
    }
}

serde_plain::derive_display_from_serialize!(Ended);

/// What the simulated user took.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UserUsage {
    pub model: Option<String>,
    pub calls: usize,
    pub seconds: f64,
    #[serde(flatten)]
    pub spend: Spend,
}

impl Attempt {
    /// Whether the simulated user was asked something that its brief does not say.
    pub fn has_untold(&self) -> bool {
        self.turns().iter().any(|turn| turn.opened_by == OpenedBy::NotTold)
    }
}
