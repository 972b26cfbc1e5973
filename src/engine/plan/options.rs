//! What the flags of `run` or of `decay` ask for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::extras::Grants;
use crate::agent::backend::Engine;
use crate::base::digest;
use crate::engine::schedule::Ceiling;
use crate::input::spec::Task;
use crate::results::analysis::gate::Gate;
use crate::results::record::{DEFAULT_K, Shard};

/// Under `--until-sure`, k is only a cap.
const DEFAULT_CAP: u32 = 20;

/// A timeout counts against the agent, so the limit must leave room for real work.
pub const DEFAULT_TIMEOUT_SECONDS: u32 = 600;
pub const DEFAULT_JUDGE_TIMEOUT_SECONDS: u32 = 180;

#[derive(Clone, Default)]
pub struct Options {
    /// Spec paths, relative to the store's root.
    pub paths: BTreeSet<PathBuf>,
    /// `None` if it was not given.
    pub k: Option<u32>,
    pub workers: u32,
    /// The time limit of one turn. It is `None` if `--timeout` was not given.
    pub timeout: Option<Duration>,
    pub judge_timeout: Duration,
    /// Give up on a task after this many infrastructure failures in a row; 0 for never.
    pub fail_fast: u32,
    /// Whether a spec is given up if its first attempts all fail alike.
    pub watches_first_attempts: bool,
    pub engines: Vec<Engine>,
    /// Empty for each engine's own backend, on its default model.
    pub judges: Vec<Engine>,
    /// `None` for the first judge.
    pub user: Option<Engine>,
    pub task_patterns: Vec<String>,
    pub ablate: Vec<String>,
    pub control: bool,
    pub against: Vec<String>,
    pub each_section: bool,
    /// Whether `--changed` chose the specs. Those that a flag is meant for may then be missing.
    pub only_changed: bool,
    pub resume: bool,
    pub reuse: bool,
    pub user_customizations: Option<bool>,
    pub probe_steps: Option<u32>,
    pub shard: Option<Shard>,
    pub grants: Grants,
    pub ceiling: Ceiling,
    pub gate: Gate,
    /// Whether a task that fell a long way gets further attempts before the gate answers.
    pub confirms_falls: bool,
    pub stop_early: bool,
    pub until_sure: bool,
    /// Whether a spec's arms on all the engines answer one question, and so go through the rounds together.
    pub groups_engines: bool,
    /// Whether each later engine is compared with the first.
    pub compares_engines: bool,
    /// Whether the arms are those of `tune --body`, which are compared on their items.
    pub compares_bodies: bool,
    /// The margin is in percentage points.
    pub margin: Option<f64>,
    pub dry_run: bool,
}

impl Options {
    /// Tells the runs of this command from those of others on the same specs.
    pub fn command(&self) -> String {
        let engines: BTreeSet<_> = self.engines.iter().map(ToString::to_string).collect();
        let paths: Vec<_> = self.paths.iter().map(|path| path.to_string_lossy()).collect();
        let command = json!([paths, engines, self.ablate, self.control, self.against]);
        digest::short(&if self.each_section { json!([command, "each section"]) } else { command })
    }

    /// Whether the skill is to be compared with another arm.
    pub fn compares(&self) -> bool {
        self.control || self.each_section || !self.against.is_empty() || self.compares_bodies
    }

    /// Whether `--until-sure` goes on until it is sure of the engines: if there is a margin that no other version of
    /// the skill is held to, or no other question.
    pub fn waits_for_engines(&self) -> bool {
        let is_only_question = !self.control && (!self.gate.has_bars() || self.gate.fails_on_regression);
        let has_other_version = self.each_section || !self.against.is_empty();
        self.until_sure && self.compares_engines && !has_other_version && (self.margin.is_some() || is_only_question)
    }

    /// How many attempts `task` gets.
    pub fn k_of(&self, task: &Task) -> u32 {
        task.k.filter(|_| self.leaves_k_to_tasks()).unwrap_or(self.k())
    }

    pub fn leaves_k_to_tasks(&self) -> bool {
        self.k.is_none() && !self.until_sure
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(DEFAULT_TIMEOUT_SECONDS.into()))
    }

    pub fn k(&self) -> u32 {
        self.k.unwrap_or(if self.until_sure { DEFAULT_CAP } else { DEFAULT_K })
    }
}
