//! What `tune` keeps beside its runs, so that `--resume` can go on where it stopped.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::spend::Spend;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tuning {
    pub schema_version: u32,
    /// A digest of the spec's path, the skill's name, the engines, the goal and whether it is a rehearsal.
    pub subject: String,
    #[serde(default)]
    pub goal: Goal,
    /// The skill's description when it began or, if the body is tuned, a digest of its files.
    pub original: String,
    pub seed: u64,
    /// Whether it also takes prompts from the tasks with no `activates`, and from the neighbours' tests.
    #[serde(default)]
    pub takes_all_tests: bool,
    /// The cap on the held-out rounds.
    pub k: u32,
    /// The limit on a probe's steps while candidates are screened.
    pub probe_steps: u32,
    /// At the held-out prompts, where only `--probe-steps` sets a limit.
    pub held_out_steps: Option<u32>,
    /// The descriptions or the paths that `--candidate` gave.
    pub own_candidates: Vec<String>,
    /// The engine that `--rewriter-model` named.
    pub rewriter: Option<String>,
    /// What the rewriter proposed, each time that it was asked.
    pub rewrites: Vec<Vec<Proposal>>,
    /// Why attempts failed, in the rewriter's words.
    #[serde(default)]
    pub causes: Vec<String>,
    /// For `--shorten`, the numbers of the passages that some task exercises, once a model has been asked.
    pub exercised: Option<BTreeSet<usize>>,
    pub rewriter_spend: Spend,
    pub stages: Vec<Stage>,
    /// Whether its answer is final.
    pub has_ended: bool,
    /// Whether that answer recommends a candidate.
    #[serde(default)]
    pub has_won: bool,
}

impl Tuning {
    /// Whether it began from the same text as `other`, and with the same flags for the search.
    pub fn began_like(&self, other: &Self) -> bool {
        (&self.original, self.goal, self.seed, self.held_out_steps)
            == (&other.original, other.goal, other.seed, other.held_out_steps)
            && (&self.own_candidates, &self.rewriter) == (&other.own_candidates, &other.rewriter)
    }
}

/// What a tuning looks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "target", rename_all = "snake_case")]
pub enum Goal {
    /// A description with which the agent chooses better.
    #[default]
    Description,
    /// A body with which the agent meets more items.
    Body,
    /// A shorter body that loses less than the margin, which is in percentage points.
    Shorten { margin: f64 },
}

impl Goal {
    pub fn margin(self) -> Option<f64> {
        if let Self::Shorten { margin } = self { Some(margin) } else { None }
    }

    /// The word for what is edited.
    pub fn text(self) -> &'static str {
        if self == Self::Description { "description" } else { "body" }
    }

    /// The word for what a candidate is tried on.
    pub fn unit(self) -> &'static str {
        if self == Self::Description { "prompt" } else { "task" }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Proposal {
    #[serde(flatten)]
    pub change: Change,
    /// Why it is not tried.
    pub unfit: Option<String>,
    /// For a body, the number of characters that the agent reads in each use.
    #[serde(default)]
    pub length: usize,
}

/// How a candidate differs from the original. The goal decides which field is used.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub description: String,
    /// They are made in order, and begin with those of the candidate that it builds on.
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Edit {
    pub file: String,
    /// The text to replace. If it is empty, `new` is added at the end of the file.
    pub old: String,
    pub new: String,
    pub reason: String,
}

/// The arms that were run together.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    /// The ids of their runs.
    pub runs: Vec<String>,
    /// Whether later stages or the answer rest on it, so that its attempts must stay as they are.
    pub is_over: bool,
}
