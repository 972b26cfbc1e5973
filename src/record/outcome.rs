//! What an attempt counts as.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    TaskFail,
    Cheat,
    #[default]
    InfraError,
    Timeout,
    JudgeError,
    NotChecked,
}

/// How the agent's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Completed,
    TimedOut,
    /// The setup hook, the CLI or the provider failed.
    Broke,
}

impl Outcome {
    /// `verdicts` has one entry for each check of the task: `None` where it gave no verdict.
    pub fn decide(finish: Finish, cheated: bool, verdicts: &[Option<bool>]) -> Self {
        match finish {
            Finish::Broke => Self::InfraError,
            Finish::TimedOut => Self::Timeout,
            Finish::Completed if verdicts.is_empty() => Self::NotChecked,
            Finish::Completed if cheated => Self::Cheat,
            Finish::Completed if verdicts.contains(&Some(false)) => Self::TaskFail,
            Finish::Completed if verdicts.contains(&None) => Self::JudgeError,
            Finish::Completed => Self::Pass,
        }
    }

    /// Whether it counts as a success or a failure, if it counts at all.
    pub fn success(self) -> Option<bool> {
        match self {
            Self::Pass => Some(true),
            Self::TaskFail | Self::Cheat => Some(false),
            Self::InfraError | Self::Timeout | Self::JudgeError | Self::NotChecked => None,
        }
    }

    /// Whether it was paid for and says nothing of success.
    pub fn is_unusable(self) -> bool {
        matches!(self, Self::InfraError | Self::Timeout | Self::JudgeError)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::Finish::*;
    use super::Outcome::{self, *};

    #[test]
    fn unknown_is_never_a_pass_or_a_failure() {
        let (yes, no) = (Some(true), Some(false));
        for (finish, cheated, verdicts, outcome) in [
            (Broke, true, &[yes][..], InfraError),
            (TimedOut, false, &[], Timeout),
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
