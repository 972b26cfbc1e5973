//! How the turns of an attempt's conversation went.

use serde::{Deserialize, Serialize};

use crate::base::spend::Spend;

/// How one attempt's conversation went. Its words are in the transcript.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnLog {
    pub turns: Vec<TurnFacts>,
    pub ended: Ended,
    pub user: Option<UserUsage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnFacts {
    pub turn: u32,
    pub opened_by: OpenedBy,
    pub duration_seconds: f64,
    #[serde(flatten)]
    pub spend: Spend,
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
}

/// Why a conversation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ended {
    RepliesUsed,
    UserStopped,
    MaxTurns,
    ProbeSteps,
    AgentError,
    UserError,
}

impl Ended {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::RepliesUsed => "there were no more replies",
            Self::UserStopped => "the simulated user stopped",
            Self::MaxTurns => "`max_turns` was reached",
            Self::ProbeSteps => "--probe-steps was reached",
            Self::AgentError => "a turn did not finish",
            Self::UserError => "the simulated user broke",
        }
    }
}

/// What the simulated user took.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UserUsage {
    pub model: Option<String>,
    pub calls: usize,
    pub seconds: f64,
    #[serde(flatten)]
    pub spend: Spend,
}

impl TurnLog {
    /// Whether the simulated user was asked something that its brief does not say.
    pub fn has_untold(&self) -> bool {
        self.turns.iter().any(|turn| turn.opened_by == OpenedBy::NotTold)
    }
}
