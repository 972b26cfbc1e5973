//! What the flags of `run` ask for.

use std::time::Duration;

use crate::analysis::gate::Gate;
use crate::backend::Engine;
use crate::record::Shard;
use crate::schedule::Ceiling;

const DEFAULT_K: u32 = 3;

pub struct Options {
    /// `None` if it was not given.
    pub k: Option<u32>,
    pub workers: u32,
    pub timeout: Duration,
    pub judge_timeout: Duration,
    /// Give up on a task after this many infrastructure failures in a row; 0 for never.
    pub fail_fast: u32,
    pub engines: Vec<Engine>,
    /// `None` for each engine's own backend, on its default model.
    pub judge: Option<Engine>,
    pub task_patterns: Vec<String>,
    pub ablate: Vec<String>,
    pub control: bool,
    pub against: Vec<String>,
    /// Whether `--changed` chose the specs. Those that a flag is meant for may then be missing.
    pub only_changed: bool,
    pub resume: bool,
    pub reuse: bool,
    pub user_customizations: Option<bool>,
    pub probe_steps: Option<u32>,
    pub shard: Option<Shard>,
    pub sandbox: bool,
    pub ceiling: Ceiling,
    pub gate: Gate,
    pub stop_early: bool,
    pub dry_run: bool,
}

impl Options {
    pub fn k(&self) -> u32 {
        self.k.unwrap_or(DEFAULT_K)
    }
}
