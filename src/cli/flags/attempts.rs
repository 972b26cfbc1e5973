//! The flags of the subcommands that run attempts.

use std::path::PathBuf;

use super::{JsonCopy, Judging, Neighbours, Paying, Regression, Tasks, count, distinct, seconds};
use crate::agent::backend::{self, Engine};
use crate::base::{Result, limits, text};
use crate::cli::output::Style;
use crate::engine::plan::Options;
use crate::engine::plan::extras::Grants;
use crate::results::record::Shard;
use crate::results::store::Store;

// The flags of `run`, `decay` and `tune`.
#[derive(clap::Args)]
pub struct Attempts {
    /// Attempts for each task, or their cap under --until-sure [default: the task's own or 3, or 20 as a cap, or that of the run being resumed]
    #[arg(short, long)]
    k: Option<i64>,
    #[command(flatten)]
    pub also: Neighbours,
    #[arg(help = model_help(), short, long, value_name = "ENGINE", help_heading = "Agent")]
    #[arg(value_delimiter = ',', default_value = "claude-code")]
    model: Vec<Engine>,
    /// Seconds that the agent gets for a turn [default: 600]
    #[arg(long, value_name = "SECONDS", help_heading = "Agent")]
    timeout: Option<i64>,
    /// Run each task's `scaffold`, which is a script of the spec's author
    #[arg(long, help_heading = "Agent")]
    scaffold: bool,
    /// Give these tools too to each task that lists its tools, as in Bash or 'Bash(git *)'; repeatable, or a comma list
    #[arg(long, value_name = "TOOL", value_delimiter = ',', help_heading = "Agent")]
    allow_tools: Vec<String>,
    /// Start the plugins' MCP servers that have no mock, even for cases of `claude plugin eval`
    #[arg(long, help_heading = "Agent")]
    allow_real_servers: bool,
    #[command(flatten)]
    pub paying: Paying,
    /// Continue where the same command stopped, with only the missing and unusable attempts
    #[arg(long, help_heading = "Spending")]
    resume: bool,
    #[command(flatten)]
    pub style: Style,
    #[command(flatten)]
    pub copy: JsonCopy,
}

/// The help for `--model`, which names every built-in backend.
fn model_help() -> String {
    let names = text::list_with_and(backend::built_in_names().map(str::to_owned));
    format!("BACKEND[:MODEL], or a Claude Code model; repeatable, or a comma list. The built-in backends are {names}")
}

impl Attempts {
    /// `paths` are those on the command line.
    pub fn options(&self, paths: &[PathBuf], store: &Store) -> Result<Options> {
        Ok(Options {
            paths: paths.iter().map(|path| store.spec_path(path)).collect(),
            k: self.k.map(|k| count("--k", k, limits::ATTEMPTS)).transpose()?,
            timeout: self.timeout.map(|timeout| seconds("--timeout", timeout)).transpose()?,
            engines: distinct(&self.model),
            resume: self.resume,
            grants: Grants {
                scaffold: self.scaffold,
                tools: self.allow_tools.clone(),
                real_servers: self.allow_real_servers,
            },
            ceiling: self.paying.ceiling()?,
            dry_run: self.paying.dry_run,
            ..Options::default()
        })
    }

    /// The files that the command reads or writes for itself, and that are no part of a skill.
    pub fn own_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.paying.script.iter().chain(&self.copy.output)
    }
}

// The flags of `run` and `decay`.
#[derive(clap::Args)]
pub struct Runs {
    #[command(flatten)]
    pub only: Tasks,
    /// Also run without the skill or the rules under test, and compare
    #[arg(long, help_heading = "Comparing")]
    control: bool,
    /// Also run with the skill or the rules as they are at a git ref or a path, and compare; repeatable
    #[arg(long, value_name = "REF|PATH", help_heading = "Comparing")]
    against: Vec<String>,
    /// Run rounds until each comparison and each gate has a sure answer, and stop
    #[arg(long, conflicts_with = "shard", help_heading = "Comparing")]
    until_sure: bool,
    #[command(flatten)]
    pub attempts: Attempts,
    #[command(flatten)]
    pub regression: Regression,
    #[command(flatten)]
    pub judging: Judging,
    /// Keep each attempt's home and workdir, less its login
    #[arg(long, help_heading = "Agent")]
    pub keep_workspace: bool,
    /// Take the attempts of saved runs that nothing has changed for
    #[arg(long, help_heading = "Spending")]
    reuse: bool,
    /// Run part I of N, for `caliper merge` to join and to gate
    #[arg(long, value_name = "I/N", conflicts_with = "gate", help_heading = "Spending")]
    shard: Option<Shard>,
}

impl Runs {
    pub fn options(&self, paths: &[PathBuf], store: &Store) -> Result<Options> {
        Ok(Options {
            task_patterns: self.only.task.clone(),
            control: self.control,
            against: distinct(&self.against),
            until_sure: self.until_sure,
            margin: self.regression.margin.points()?,
            gate: self.regression.gate(),
            judges: self.judging.judge_model.clone(),
            judge_timeout: self.judging.time_limit()?,
            reuse: self.reuse,
            shard: self.shard,
            ..self.attempts.options(paths, store)?
        })
    }
}
