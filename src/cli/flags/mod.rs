//! The flags that several subcommands share. Each is declared once, in a group that those subcommands flatten.

mod attempts;
mod paying;
mod values;

pub use attempts::{Attempts, Runs};
pub use paying::{Paying, Sandbox};
pub use values::{count, distinct, rate, seconds};

use std::path::PathBuf;
use std::time::Duration;

use crate::agent::backend::Engine;
use crate::base::{Error, Result, limits};
use crate::engine::plan::{DEFAULT_JUDGE_TIMEOUT_SECONDS, collection};
use crate::results::analysis::gate::Gate;

/// The flags that `-h` shows, where a subcommand has too many to show them all.
const FOR_NEWCOMERS: &str = "k task prompt draft turns fill body shorten candidate write spec audit control against until_sure model judge_model dry_run \
    max_cost min_score rehearse format verbose from_git test prepare from_logs from_log turn";

pub const DEFAULT_WORKERS: u32 = 4;

pub fn hide_if_advanced(flag: clap::Arg) -> clap::Arg {
    let is_shown = flag.is_positional() || FOR_NEWCOMERS.split(' ').any(|id| flag.get_id() == id);
    flag.hide_short_help(!is_shown)
}

#[derive(clap::Args)]
pub struct Tasks {
    /// Take only the tasks whose name holds PATTERN, in which * is a wildcard; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub task: Vec<String>,
}

#[derive(clap::Args)]
pub struct EvalSkill {
    /// The skill that an eval file tests, where its place does not tell
    #[arg(long, value_name = "PATH")]
    pub skill: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Neighbours {
    /// Also install the skills in PATH, or `all` those in the folders named and beside the skill; repeatable
    #[arg(long, value_name = "all|PATH")]
    pub neighbours: Vec<collection::NeighbourSource>,
}

#[derive(clap::Args)]
pub struct Workers {
    /// How many attempts or verdicts to work on at a time
    #[arg(long, value_name = "N", default_value_t = DEFAULT_WORKERS.into(), help_heading = "Agent")]
    workers: i64,
}

impl Workers {
    pub fn count(&self) -> Result<u32> {
        count("--workers", self.workers, limits::WORKERS)
    }
}

#[derive(clap::Args)]
pub struct Judging {
    /// Who grades; repeat it for a panel that decides by majority [default: the same backend, on its default model]
    #[arg(long, value_name = "ENGINE", value_delimiter = ',', help_heading = "Agent")]
    pub judge_model: Vec<Engine>,
    /// Seconds that the judge gets for a verdict, and the simulated user for a reply [default: 180]
    #[arg(long, value_name = "SECONDS", help_heading = "Agent")]
    pub judge_timeout: Option<i64>,
}

impl Judging {
    pub fn time_limit(&self) -> Result<Duration> {
        seconds("--judge-timeout", self.judge_timeout.unwrap_or(DEFAULT_JUDGE_TIMEOUT_SECONDS.into()))
    }
}

#[derive(clap::Args)]
pub struct Margin {
    /// Ask whether the skill is as good as what it is compared with, to within this many percentage points
    #[arg(long, value_name = "POINTS", allow_negative_numbers = true, help_heading = "Comparing")]
    margin: Option<f64>,
}

impl Margin {
    pub fn points(&self) -> Result<Option<f64>> {
        match self.margin {
            Some(points) if !(1.0..100.0).contains(&points) => {
                Err(Error::input(format!("--margin must be at least 1 and below 100, not {points}"))
                    .hint("it is in percentage points: to allow a drop from 90% to 80%, write 10"))
            }
            margin => Ok(margin),
        }
    }
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("gate").multiple(true)))]
pub struct Regression {
    #[command(flatten)]
    pub margin: Margin,
    /// Exit 3 if the skill, or one of its tasks, does worse by more than chance. With --margin, pass only if it is shown to be no worse
    #[arg(long, group = "gate", help_heading = "Gates")]
    pub fail_on_regression: bool,
}

impl Regression {
    pub fn gate(&self) -> Gate {
        Gate { fails_on_regression: self.fail_on_regression, ..Gate::default() }
    }
}

#[derive(clap::Args)]
pub struct Bars {
    /// Exit 3 if success is below this rate, from 0 to 1
    #[arg(long, value_name = "RATE", group = "gate", help_heading = "Gates")]
    min_score: Option<f64>,
    /// Exit 3 if activation is below this rate, from 0 to 1
    #[arg(long, value_name = "RATE", group = "gate", help_heading = "Gates")]
    min_activation: Option<f64>,
}

impl Bars {
    pub fn added_to(&self, gate: Gate) -> Result<Gate> {
        let min_score = rate("--min-score", self.min_score)?;
        Ok(Gate { min_score, min_activation: rate("--min-activation", self.min_activation)?, ..gate })
    }
}

#[derive(clap::Args)]
pub struct Retention {
    /// Exit 3 if the pass rate at the last checkpoint of `decay` is below this rate, from 0 to 1
    #[arg(long, value_name = "RATE", group = "gate", help_heading = "Gates")]
    min_retention: Option<f64>,
}

impl Retention {
    pub fn added_to(&self, gate: Gate) -> Result<Gate> {
        Ok(Gate { min_retention: rate("--min-retention", self.min_retention)?, ..gate })
    }
}

#[derive(clap::Args)]
pub struct JsonCopy {
    /// Save a further copy of the results here, as JSON
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
}
