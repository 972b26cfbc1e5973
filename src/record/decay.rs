//! A run of `decay`, as it is saved.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Run;
use crate::record::Outcome;
use crate::spend::Spend;
use crate::transcript::Step;

/// The test that a skill faces, which `--plan` takes back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub rubric: Vec<String>,
    #[serde(default)]
    pub follow_ups: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Invoke {
    /// The agent must find the skill by its description
    #[default]
    Natural,
    /// The first turn invokes the skill by name
    Slash,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Decay {
    pub turns: u32,
    pub probe_turns: Vec<u32>,
    pub invoke: Invoke,
    pub compact_after: Option<u32>,
    pub baseline_gate: bool,
    pub plan: Plan,
    pub planner_spend: Spend,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arm {
    #[default]
    Skill,
    /// Without the skill.
    Control,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Completed,
    NeverEngaged,
    BaselineFailed,
    BudgetExhausted,
    #[default]
    Error,
}

impl Status {
    /// What it means, and what to do.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Completed => "every turn ran",
            Self::NeverEngaged => {
                "the skill did not load on turn 1. That is a discovery problem, not decay: improve the description, or \
                 pass --invoke slash to test the body alone"
            }
            Self::BaselineFailed => {
                "the first probe failed, so there was nothing to decay. Improve the body or the task, or pass \
                 --no-baseline-gate to go on regardless"
            }
            Self::BudgetExhausted => "the next call would not fit under the ceiling. Raise --max-cost or --max-tokens",
            Self::Error => "a turn did not finish, which says nothing of the skill. Mend the cause and run again",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Arm {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conversation {
    pub prompt: String,
    pub arm: Arm,
    /// From 1 to k.
    pub repeat: u32,
    pub status: Status,
    pub error: Option<String>,
    pub model: Option<String>,
    pub workspace: Option<PathBuf>,
    pub probes: Vec<Probe>,
    pub turns: Vec<Exchange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub turn: u32,
    /// `None` if the judge gave no verdict: a gap in the curve.
    pub passed: Option<bool>,
    pub escape_hatch: bool,
    pub reasoning: String,
    pub context_tokens: Option<u64>,
    pub judge_model: Option<String>,
    pub judge_spend: Spend,
}

impl Probe {
    pub fn outcome(&self) -> Outcome {
        self.passed.map_or(Outcome::JudgeError, |passed| if passed { Outcome::Pass } else { Outcome::TaskFail })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnKind {
    Probe,
    Filler,
    /// It carries the number of the turn that it follows.
    Compaction,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub turn: u32,
    pub kind: TurnKind,
    pub prompt: String,
    pub output: String,
    pub skill_loaded: bool,
    pub duration_seconds: f64,
    pub retries: u32,
    #[serde(flatten)]
    pub spend: Spend,
    pub transcript: Vec<Step>,
}

impl Conversation {
    pub fn probe(&self, turn: u32) -> Option<&Probe> {
        self.probes.iter().find(|probe| probe.turn == turn)
    }
}

impl Run {
    pub fn conversations_of(&self, arm: Arm) -> impl Iterator<Item = &Conversation> {
        self.conversations.iter().filter(move |conversation| conversation.arm == arm)
    }
}
