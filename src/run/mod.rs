//! `caliper run`: what attempts cost. Planning, scheduling, retries, budget and cancellation.

pub mod budget;
pub mod merge;
pub mod regrade;
mod schedule;

use std::time::Duration;

use crate::analysis::gate;
use crate::backend::{Cause, Engine, Facts, Fault};
use crate::error::Error;
use crate::record::Shard;
pub use schedule::run;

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
    pub ceiling: budget::Ceiling,
    pub gate: gate::Gate,
    pub stop_early: bool,
    pub dry_run: bool,
}

/// Why a run ended with attempts still to go.
#[derive(Clone, Debug)]
pub enum Halt {
    /// By a signal.
    Interrupted,
    /// No further attempt could have worked, or been paid for.
    Failed(Error),
    GateDecided,
}

impl Halt {
    /// For a fault that stops the run.
    pub fn on(fault: &Fault, agent: &Facts) -> Self {
        let (name, detail) = (agent.name, &fault.detail);
        Self::Failed(match fault.cause {
            Cause::LoggedOut => {
                Error::environment(format!("{name} is not logged in, or its login was refused: {detail}"))
                    .hint(agent.log_in)
            }
            Cause::OutOfQuota => Error::environment(format!("{name} is out of quota: {detail}"))
                .hint("wait for the limit to reset, or raise it"),
            Cause::UnknownModel => Error::environment(format!("{name} does not know the model: {detail}"))
                .hint("check --model and --judge-model"),
            Cause::Withheld => Error::environment(format!("{name} was stopped, since {detail}"))
                .hint("CALIPER_LOG=debug shows what caliper ran, and what it printed"),
            _ => Error::environment(detail).hint(
                "`caliper doctor` checks the agents and the skills; start an MCP server by hand to see its errors",
            ),
        })
    }

    pub fn over_budget(why: &str) -> Self {
        Self::Failed(Error::environment(format!("the budget is exhausted: {why}")))
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Interrupted => "it was interrupted".to_owned(),
            Self::Failed(error) => error.message.clone(),
            Self::GateDecided => "no remaining attempt could change the gate's answer".to_owned(),
        }
    }
}
