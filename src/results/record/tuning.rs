//! What `tune` keeps beside its runs, so that `--resume` can go on where it stopped.

use serde::{Deserialize, Serialize};

use crate::base::spend::Spend;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tuning {
    pub schema_version: u32,
    /// A digest of the spec's path, the skill's name, the engines and whether it is a rehearsal.
    pub subject: String,
    /// The skill's description when it began.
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
    /// The descriptions that `--candidate` gave.
    pub own_candidates: Vec<String>,
    /// The engine that `--rewriter-model` named.
    pub rewriter: Option<String>,
    /// What the rewriter proposed, each time that it was asked.
    pub rewrites: Vec<Vec<Proposal>>,
    pub rewriter_spend: Spend,
    pub stages: Vec<Stage>,
    /// Whether its answer is final.
    pub has_ended: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub description: String,
    /// Why it is not tried.
    pub unfit: Option<String>,
}

/// The arms that were run together.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    /// The ids of their runs.
    pub runs: Vec<String>,
    /// Whether later stages or the answer rest on it, so that its attempts must stay as they are.
    pub is_over: bool,
}
