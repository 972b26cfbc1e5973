//! Flags that several subcommands share, and the checks on their values.

use std::path::PathBuf;
use std::time::Duration;

use super::runtime::Signals;
use crate::agent::rehearsal::ScriptedModel;
use crate::agent::{Services, backend};
use crate::base::error::{Error, Result};
use crate::base::events::Events;
use crate::base::limits;
use crate::engine::plan::extras::Grants;
use crate::engine::schedule::Ceiling;
use crate::results::analysis::gate::Gate;
use crate::results::store::Store;
use crate::sys::workspace::isolation::Choice;

#[derive(clap::Args)]
#[command(next_help_heading = "Rehearsal")]
pub struct Rehearsal {
    /// Use the real agent CLI with a scripted model: no account and no spend
    #[arg(long)]
    pub rehearse: bool,
    /// What the scripted model does [default: nothing]
    #[arg(long, value_name = "FILE", requires = "rehearse")]
    pub script: Option<PathBuf>,
}

impl Rehearsal {
    /// With the scripted model, if this is a rehearsal.
    pub async fn services(
        &self,
        sandbox: &Sandbox,
        keep_workspaces: bool,
        events: Events,
        signals: &Signals,
    ) -> Result<Services> {
        let scripted_model =
            if self.rehearse { Some(ScriptedModel::open(self.script.as_deref()).await?) } else { None };
        let (project, stop) = (Store::discover()?.root, signals.stop.child_token());
        Services::new(scripted_model, sandbox.choice()?, &project, keep_workspaces, events, stop).await
    }
}

#[derive(clap::Args)]
pub struct Sandbox {
    /// Let agents read and change all that you can. Only for a throwaway container or virtual machine
    #[arg(long, overrides_with = "sandbox", help_heading = "Agent")]
    no_sandbox: bool,
    /// Confine agents, as is the default, even if CALIPER_SANDBOX is off
    #[arg(long, help_heading = "Agent")]
    sandbox: bool,
}

impl Sandbox {
    pub fn choice(&self) -> Result<Choice> {
        if self.no_sandbox {
            return Ok(Choice::Off);
        }
        let choice = Choice::of_the_environment()?;
        Ok(if self.sandbox && choice == Choice::Off { Choice::Strongest } else { choice })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gates")]
#[group(id = "gate", multiple = true)]
pub struct Gates {
    /// Exit 3 if success is below this rate, from 0 to 1
    #[arg(long, value_name = "RATE")]
    min_score: Option<f64>,
    /// Exit 3 if activation is below this rate, from 0 to 1
    #[arg(long, value_name = "RATE")]
    min_activation: Option<f64>,
    /// Exit 3 if a skill, or one of its tasks, does worse than its --against or --control arm by more than chance. Without --k, `run` confirms a large fall on further attempts
    #[arg(long)]
    fail_on_regression: bool,
}

impl Gates {
    pub fn gate(&self) -> Result<Gate> {
        Ok(Gate {
            min_score: rate("--min-score", self.min_score)?,
            min_activation: rate("--min-activation", self.min_activation)?,
            min_retention: None,
            fails_on_regression: self.fail_on_regression,
        })
    }
}

/// The ceiling of a command that has none by default.
#[derive(clap::Args)]
pub struct Spending {
    /// Start no call that would take this command past so many US dollars
    #[arg(long, value_name = "USD", help_heading = "Spending")]
    max_cost: Option<f64>,
    /// The same, in tokens
    #[arg(long, value_name = "N", help_heading = "Spending")]
    max_tokens: Option<u64>,
}

impl Spending {
    pub fn ceiling(&self) -> Result<Ceiling> {
        Ok(Ceiling { cost: dollars(self.max_cost)?, is_default: false, tokens: self.max_tokens })
    }
}

/// The help for `run --model`, which names every backend.
pub fn model_help() -> String {
    let [others @ .., last] = backend::ALL.map(|backend| backend.facts().name);
    let names = format!("{} and {last}", others.join(", "));
    format!("BACKEND[:MODEL], or a Claude Code model; repeatable, or a comma list. The backends are {names}")
}

/// `items` without the repeats.
pub fn distinct<T: Clone + PartialEq>(items: &[T]) -> Vec<T> {
    let is_first = |(index, item): &(usize, &T)| !items[..*index].contains(item);
    items.iter().enumerate().filter(is_first).map(|(_, item)| item.clone()).collect()
}

/// A whole number from 1 to `most`.
pub fn count(flag: &str, value: i64, most: u32) -> Result<u32> {
    let count = u32::try_from(value).ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| Error::input(format!("{flag} must be from 1 to the limit of {most}, not {value}")))
}

pub fn seconds(flag: &str, value: i64) -> Result<Duration> {
    Ok(Duration::from_secs(count(flag, value, limits::TIMEOUT_SECONDS)?.into()))
}

pub fn rate(flag: &str, value: Option<f64>) -> Result<Option<f64>> {
    match value {
        Some(rate) if !(0.0..=1.0).contains(&rate) => {
            Err(Error::input(format!("{flag} must be from 0 to 1, not {rate}")).hint("80% is written 0.8"))
        }
        _ => Ok(value),
    }
}

pub fn margin(value: Option<f64>) -> Result<Option<f64>> {
    match value {
        Some(points) if !(1.0..100.0).contains(&points) => {
            Err(Error::input(format!("--margin must be at least 1 and below 100, not {points}"))
                .hint("it is in percentage points: to allow a drop from 90% to 80%, write 10"))
        }
        _ => Ok(value),
    }
}

pub fn dollars(value: Option<f64>) -> Result<Option<f64>> {
    match value {
        Some(cost) if !(cost > 0.0 && cost.is_finite()) => {
            Err(Error::input(format!("--max-cost must be above 0, not {cost}")))
        }
        _ => Ok(value),
    }
}

/// What a spec may do only if it is asked for.
#[derive(clap::Args)]
pub struct Allowed {
    /// Run each task's `scaffold`, which is a script of the spec's author
    #[arg(long, help_heading = "Agent")]
    scaffold: bool,
    /// Give these tools too to each task that lists its tools, as in Bash or 'Bash(git *)'; repeatable, or a comma list
    #[arg(long, value_name = "TOOL", value_delimiter = ',', help_heading = "Agent")]
    allow_tools: Vec<String>,
    /// Start the plugins' MCP servers that have no mock, even for cases of `claude plugin eval`
    #[arg(long, help_heading = "Agent")]
    allow_real_servers: bool,
}

impl Allowed {
    pub fn grants(&self) -> Grants {
        Grants { scaffold: self.scaffold, tools: self.allow_tools.clone(), real_servers: self.allow_real_servers }
    }
}
