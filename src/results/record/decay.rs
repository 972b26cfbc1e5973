//! A run of `decay`, as it is saved.

use std::fmt;
use std::path::PathBuf;

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Body, HookFailure, Meta, Run};
use crate::base::outcome::Outcome;
use crate::base::spend::Spend;
use crate::base::transcript::Step;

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
    /// The tasks that open the conversations.
    #[serde(default)]
    pub prompts: Vec<String>,
    /// Whether each conversation is also held without the skill.
    #[serde(default)]
    pub control: bool,
    /// One for each prompt, if those come from a spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<SpecTask>,
    /// The prompts whose files gave the control the skill anyway. No verdict rests on them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handed: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpecTask {
    pub name: String,
    /// Of its hooks, `files`, `inputs`, `history` and `timeout`.
    pub setup_digest: String,
}

/// Which conversation of a run one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub repeat: u32,
    /// The index of its prompt.
    pub task: usize,
    pub arm: Arm,
}

impl Decay {
    /// The conversations of a run with `meta`, in the order in which it has them. A control is in the same
    /// shard as the conversation that it is a control for.
    pub fn positions(&self, meta: &Meta) -> Vec<Position> {
        let arms = if self.control { &[Arm::Skill, Arm::Control][..] } else { &[Arm::Skill] };
        let pairs = (1..=meta.scope.k).flat_map(|repeat| (0..self.prompts.len()).map(move |task| (repeat, task)));
        let mut positions = Vec::new();
        for (number, (repeat, task)) in (0..).zip(pairs) {
            if meta.scope.shard.is_none_or(|shard| shard.holds(number)) {
                positions.extend(arms.iter().map(|&arm| Position { repeat, task, arm }));
            }
        }
        positions
    }

    /// The test for arms that are to be compared. The baseline gate would leave each arm with only its
    /// good starts, and a control is meant to start badly, so no arm has it.
    pub fn for_comparing(self) -> Self {
        Self { baseline_gate: false, ..self }
    }

    /// Whether the baseline gate ends `conversation`.
    pub fn stops(&self, conversation: &Conversation) -> bool {
        let has_failed = conversation.probe(1).is_some_and(|probe| probe.passed == Some(false));
        self.baseline_gate && conversation.arm == Arm::Skill && has_failed && conversation.status != Status::OverLimit
    }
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
    OverLimit,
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
            Self::OverLimit => {
                "the agent ran out of time, or into another limit, so each probe from there on counts as a failure. If \
                 a turn needs longer, raise --timeout"
            }
            Self::BudgetExhausted => {
                "it would not fit under the ceiling. Raise --max-cost or --max-tokens, and pass --resume"
            }
            Self::Error => "it could not go on, which says nothing of the skill. Mend the cause, and pass --resume",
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

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Conversation {
    pub prompt: String,
    /// If the prompt is that of a spec's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_name: Option<String>,
    pub arm: Arm,
    /// From 1 to k.
    pub repeat: u32,
    pub status: Status,
    pub error: Option<String>,
    pub model: Option<String>,
    pub workspace: Option<PathBuf>,
    pub probes: Vec<Probe>,
    pub turns: Turns,
    /// Names this sample of the agent wherever it is shared, merged or regraded.
    pub id: Option<String>,
    /// The run that paid for it, if that was another.
    pub reused_from: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hook_failures: Vec<HookFailure>,
}

/// The turns of a conversation. Their figures stay in memory while their words may be in the journal.
#[derive(Clone, Default)]
pub struct Turns {
    pub figures: Vec<TurnFigures>,
    pub exchanges: Body<Vec<Exchange>>,
}

#[derive(Clone, Copy)]
pub struct TurnFigures {
    pub turn: u32,
    pub kind: TurnKind,
    pub compacted: bool,
    pub seconds: f64,
    pub retries: u32,
    pub spend: Spend,
}

impl From<Vec<Exchange>> for Turns {
    fn from(exchanges: Vec<Exchange>) -> Self {
        let figures =
            |&Exchange { turn, kind, compacted, duration_seconds: seconds, retries, spend, .. }: &Exchange| {
                TurnFigures { turn, kind, compacted, seconds, retries, spend }
            };
        Self { figures: exchanges.iter().map(figures).collect(), exchanges: exchanges.into() }
    }
}

impl Serialize for Turns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.exchanges.get().map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Turns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probe {
    pub turn: u32,
    /// `None` if the judge gave no verdict: a gap in the curve.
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
    /// Whether the CLI compacted its context during the turn.
    #[serde(default)]
    pub compacted: bool,
    pub duration_seconds: f64,
    pub retries: u32,
    #[serde(flatten)]
    pub spend: Spend,
    pub transcript: Vec<Step>,
}

impl Conversation {
    /// The probes that count. After a regrade, one that fails the baseline gate may have later ones, which do not.
    pub fn counted_probes(&self) -> impl Iterator<Item = &Probe> {
        self.probes.iter().filter(|probe| probe.turn == 1 || self.status != Status::BaselineFailed)
    }

    pub fn probe(&self, turn: u32) -> Option<&Probe> {
        self.counted_probes().find(|probe| probe.turn == turn)
    }

    /// Whether the probe at `turn` failed with no verdict, since the agent never finished that turn.
    pub fn has_forfeited(&self, turn: u32) -> bool {
        self.status == Status::OverLimit && self.turns.figures.last().is_some_and(|last| last.turn <= turn)
    }

    /// Whether it has had all the turns that it is meant to.
    pub fn is_finished(&self) -> bool {
        !matches!(self.status, Status::Error | Status::BudgetExhausted)
    }

    pub fn lacks_a_verdict(&self) -> bool {
        self.probes.iter().any(|probe| probe.passed.is_none())
    }

    /// The agent's and the judge's.
    pub fn whole_spend(&self) -> Spend {
        let verdicts = self.probes.iter().map(|probe| probe.judge_spend);
        self.turns.figures.iter().map(|turn| turn.spend).chain(verdicts).sum()
    }

    /// A copy for another run than `source`, which has it.
    pub fn lent_by(&self, source: &Meta) -> Self {
        Self { reused_from: self.reused_from.clone().or(source.id.clone()), hook_failures: Vec::new(), ..self.clone() }
    }

    /// What progress and reports call it.
    pub fn name(&self) -> String {
        let arm = if self.arm == Arm::Control { " (control)" } else { "" };
        format!(
            "{} #{}{arm}",
            crate::base::text::excerpt(self.task_name.as_ref().unwrap_or(&self.prompt), 40),
            self.repeat
        )
    }
}

impl Run {
    pub fn positions(&self) -> Vec<Position> {
        self.decay.as_ref().map(|decay| decay.positions(&self.meta)).unwrap_or_default()
    }

    /// Puts a conversation in its place. If it replaces another sample of the agent, what that one cost stays on record.
    pub fn record_conversation(&mut self, index: usize, conversation: Conversation) {
        let replaced = std::mem::replace(&mut self.conversations[index], conversation);
        if replaced.id != self.conversations[index].id && replaced.reused_from.is_none() {
            self.meta.completion.discarded += replaced.whole_spend();
        }
    }

    pub fn conversations_of(&self, arm: Arm) -> impl Iterator<Item = &Conversation> {
        self.conversations.iter().filter(move |conversation| conversation.arm == arm)
    }
}
