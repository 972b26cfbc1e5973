//! The turns of a task that holds a conversation: as planned, and as they went.

use serde::{Deserialize, Serialize};

use crate::spend::Spend;

/// What follows a task's prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaterTurns {
    pub replies: Vec<String>,
    /// The brief of the model that plays the user after the replies.
    pub user: Option<String>,
    /// With the prompt's.
    pub max_turns: u32,
}

impl Default for LaterTurns {
    fn default() -> Self {
        Self { replies: Vec::new(), user: None, max_turns: 1 }
    }
}

impl LaterTurns {
    pub fn are_none(&self) -> bool {
        self.max_turns == 1
    }

    /// How many turns the simulated user may open.
    pub fn simulated(&self) -> u32 {
        if self.user.is_some() { self.max_turns.saturating_sub(1 + self.replies.len() as u32) } else { 0 }
    }
}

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
