//! What an attempt counts as.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    TaskFail,
    Cheat,
    #[default]
    InfraError,
    /// The attempt ran out of time. It has no kind if it was saved without one, or if the limit has been raised since.
    Timeout(#[serde(skip)] Option<TimeoutKind>),
    JudgeError,
    NotChecked,
}

/// Who used up the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeoutKind {
    /// The provider was answering, and the agent did not finish.
    Agent,
    /// The agent was waiting for the provider.
    Provider,
}

/// How the agent's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Completed,
    TimedOut(TimeoutKind),
    /// The setup hook, the CLI or the provider failed.
    Broke,
}

impl Outcome {
    pub const AGENT_TIMEOUT: Self = Self::Timeout(Some(TimeoutKind::Agent));

    /// The outcome of an attempt. `verdicts` has one entry for each check of the task: `None` where it gave no verdict.
    pub fn decide(finish: Finish, cheated: bool, verdicts: &[Option<bool>]) -> Self {
        match finish {
            Finish::Broke => Self::InfraError,
            Finish::TimedOut(kind) => Self::Timeout(Some(kind)),
            Finish::Completed if verdicts.is_empty() => Self::NotChecked,
            Finish::Completed if cheated => Self::Cheat,
            Finish::Completed if verdicts.contains(&Some(false)) => Self::TaskFail,
            Finish::Completed if verdicts.contains(&None) => Self::JudgeError,
            Finish::Completed => Self::Pass,
        }
    }

    /// Whether it counts as a success or a failure, if it counts at all. What the agent's own work caused counts
    /// against it, and only a cause outside the agent leaves an attempt without a score.
    pub fn success(self) -> Option<bool> {
        match self {
            Self::Pass => Some(true),
            Self::TaskFail | Self::Cheat | Self::AGENT_TIMEOUT => Some(false),
            Self::InfraError | Self::Timeout(_) | Self::JudgeError | Self::NotChecked => None,
        }
    }

    /// Whether it was paid for and says nothing of success.
    pub fn is_unusable(self) -> bool {
        self != Self::NotChecked && self.success().is_none()
    }

    /// Whether it is unusable, or a timeout that counts.
    pub fn is_unfinished(self) -> bool {
        self.is_unusable() || self == Self::AGENT_TIMEOUT
    }
}

serde_plain::derive_display_from_serialize!(Outcome);

#[cfg(test)]
mod tests {
    use super::Finish::*;
    use super::Outcome::{self, *};

    #[test]
    fn unknown_is_never_a_pass_or_a_failure() {
        let (yes, no) = (Some(true), Some(false));
        for (finish, cheated, verdicts, outcome) in [
            (Broke, true, &[yes][..], InfraError),
            (TimedOut(super::TimeoutKind::Agent), false, &[], super::Outcome::AGENT_TIMEOUT),
            (Completed, true, &[None], Cheat),
            (Completed, true, &[], NotChecked),
            (Completed, false, &[yes, None], JudgeError),
            (Completed, false, &[no, None], TaskFail),
            (Completed, false, &[yes, yes], Pass),
        ] {
            assert_eq!(Outcome::decide(finish, cheated, verdicts), outcome);
        }
    }
}
