//! The flags of every subcommand that calls a model.

use std::path::PathBuf;

use crate::agent::Services;
use crate::agent::rehearsal::{Script, ScriptedModel};
use crate::base::events::Events;
use crate::base::{Error, Result};
use crate::cli::runtime::Signals;
use crate::engine::schedule::Ceiling;
use crate::results::store::Store;
use crate::sys::workspace::isolation::Choice;

#[derive(clap::Args)]
pub struct Paying {
    #[command(flatten)]
    sandbox: Sandbox,
    /// Show what would run and what it would cost, and stop
    #[arg(long, help_heading = "Spending")]
    pub dry_run: bool,
    /// Start no call that would take this command past so many US dollars
    #[arg(long, value_name = "USD", help_heading = "Spending")]
    max_cost: Option<f64>,
    /// Start no call that would take this command past so many tokens
    #[arg(long, value_name = "N", help_heading = "Spending")]
    max_tokens: Option<u64>,
    /// Use the real agent CLI with a scripted model: no account and no spend
    #[arg(long, help_heading = "Rehearsal")]
    pub rehearse: bool,
    /// What the scripted model does [default: nothing]
    #[arg(long, value_name = "FILE", requires = "rehearse", help_heading = "Rehearsal")]
    pub script: Option<PathBuf>,
}

impl Paying {
    pub fn ceiling(&self) -> Result<Ceiling> {
        match self.max_cost {
            Some(cost) if !(cost > 0.0 && cost.is_finite()) => {
                Err(Error::input(format!("--max-cost must be above 0, not {cost}")))
            }
            cost => Ok(Ceiling { cost, is_default: false, tokens: self.max_tokens }),
        }
    }

    /// Whether a draft would be a rehearsal's filler, which must not take the place of a real draft.
    pub fn drafts_filler(&self) -> Result<bool> {
        let script = self.script.as_deref().map(Script::read).transpose()?;
        Ok(self.rehearse && !script.is_some_and(|script| script.has_drafter()))
    }

    /// What the command's calls share, with the scripted model if this is a rehearsal.
    pub async fn services(&self, keep_workspaces: bool, events: Events, signals: &Signals) -> Result<Services> {
        let scripted_model =
            if self.rehearse { Some(ScriptedModel::open(self.script.as_deref()).await?) } else { None };
        let (project, stop) = (Store::discover()?.root, signals.stop.child_token());
        let keep = keep_workspaces && !self.dry_run;
        Services::new(scripted_model, self.sandbox.choice()?, &project, keep, events, stop).await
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
