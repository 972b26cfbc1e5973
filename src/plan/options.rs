//! What the flags of `run` ask for.

use std::time::Duration;

use crate::analysis::gate::Gate;
use crate::backend::Engine;
use crate::record::Shard;
use crate::schedule::Ceiling;

pub struct Options {
    pub k: u32,
    pub workers: u32,
    pub timeout: Duration,
    pub judge_timeout: Duration,
    /// Give up on a task after this many infrastructure failures in a row; 0 for never.
    pub fail_fast: u32,
    pub engine: Engine,
    pub judge: Engine,
    pub task_patterns: Vec<String>,
    pub ablate: Vec<String>,
    pub user_customizations: Option<bool>,
    pub probe_steps: Option<u32>,
    pub shard: Option<Shard>,
    pub sandbox: bool,
    pub ceiling: Ceiling,
    pub gate: Gate,
    pub stop_early: bool,
    pub dry_run: bool,
}
