//! The command line: one file a subcommand, the flags that they share, and the one place where results become exit
//! codes. Nothing here computes a score.

mod compare;
mod decay;
mod doctor;
mod ending;
mod experiment;
mod flags;
mod import;
mod init;
mod list;
mod merge;
mod new_spec;
mod output;
mod page;
mod prune;
#[cfg(test)]
mod reference;
mod regrade;
mod report;
mod review;
mod run;
mod runtime;
mod target;
mod tune;
mod usage;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::base::{Blame, Error, Result};
use crate::report::{diagnostics, progress};
use crate::results::analysis::gate::GateResult;

const EXAMPLES: &str = "\
Getting started:
  caliper usage                                see which of your skills are used
  caliper init my-skill --draft                have a model write a spec
  caliper run my-skill.eval.yaml --rehearse    try it for free
  caliper run my-skill.eval.yaml               measure the skill
  caliper tune my-skill.eval.yaml              fix a description that misses
  caliper tune my-skill.eval.yaml --body       fix a body that fails its tasks
  caliper run skills/ --control                see whether each skill helps
  caliper run skills/ --against HEAD           see whether your edit did
  caliper init AGENTS.md --from-git --test CMD make tasks from your commits

For a bug report, CALIPER_LOG=debug shows each program that caliper runs.

Exit codes: 0 ran; 1 bad input; 2 wrong usage, or could not run cleanly; 3 missed a bar that you set; 128 + the signal.";

/// Does the agent pick your skill, does it help, and does it still steer after ten turns?
#[derive(Parser)]
#[command(name = "caliper", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Building the flags of every subcommand would take most of a quick command's time. Since they are added last, a doc
// comment on a group of flags would replace the subcommand's summary.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show which of your skills are used, from your agents' own logs
    Usage(usage::Args),
    /// Write a starter spec for a skill, a plugin or a rules file
    Init(init::Args),
    /// Check specs, eval files, skills and rules files, offline
    Validate(validate::Args),
    /// Check the agent CLIs, and show what their models would see of your skills
    Doctor(doctor::Args),
    /// Run each task of some specs k times on a real agent, and grade the attempts
    Run(Box<run::Args>),
    /// Find a better description, a better body or a shorter one, and prove it on held-out tasks
    Tune(Box<tune::Args>),
    /// Test whether a skill or a rules file still steers late in a long conversation
    Decay(Box<decay::Args>),
    /// Show a saved run or experiment
    Report(report::Args),
    /// List saved runs
    List(list::Args),
    /// Remove old runs, and the files that were kept for them
    Prune(prune::Args),
    /// Tell whether two runs or experiments differ by more than chance
    Compare(compare::Args),
    /// Judge a saved run's attempts again, without running the agent, or audit the judge
    Regrade(regrade::Args),
    /// Label attempts yourself, to learn how often the judge is right
    Review(review::Args),
    /// Join the shards of a run or an experiment
    Merge(merge::Args),
    /// Write the spec for an eval file, or for the cases of `claude plugin eval`
    Import(import::Args),
    /// Print the JSON Schema of a spec, for editors
    Schema,
    /// Print a completion script for a shell
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

/// How a command ended. Whatever explains it has been printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Done,
    BadInput,
    Unclean,
    MissedBar,
    Signalled(u8),
}

impl Status {
    fn of_error(error: &Error) -> Self {
        progress::tell(&diagnostics::error(error));
        if error.blame == Blame::Input { Self::BadInput } else { Self::Unclean }
    }

    fn of_gate(result: GateResult) -> Self {
        let (status, why) = match result {
            GateResult::Met => return Self::Done,
            GateResult::Missed(why) => (Self::MissedBar, why),
            GateResult::Unmeasured(why) => (Self::Unclean, why),
        };
        progress::tell(&diagnostics::error(&Error::environment(why)));
        status
    }
}

impl Command {
    fn execute(self) -> Result<Status> {
        match self {
            Self::Usage(args) => args.execute(),
            Self::Init(args) => args.execute(),
            Self::Validate(args) => args.execute(),
            Self::Doctor(args) => runtime::block_on(async |signals| args.execute(signals).await),
            Self::Run(args) => runtime::block_on(async |signals| args.execute(signals).await),
            Self::Tune(args) => runtime::block_on(async |signals| args.execute(signals).await),
            Self::Decay(args) => runtime::block_on(async |signals| args.execute(signals).await),
            Self::Regrade(args) => runtime::block_on(async |signals| args.execute(signals).await),
            Self::Report(args) => args.execute(),
            Self::Review(args) => args.execute(),
            Self::List(args) => args.execute(),
            Self::Prune(args) => args.execute(),
            Self::Compare(args) => args.execute(),
            Self::Merge(args) => args.execute(),
            Self::Import(args) => args.execute(),
            Self::Schema => output::json(&crate::input::spec::json_schema(), None).map(|()| Status::Done),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "caliper", &mut script);
                output::write(None, |out| out.write_all(&script)).map(|()| Status::Done)
            }
        }
    }
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let status = crate::base::log::start(progress::tell).and_then(|()| command.execute());
    ExitCode::from(match status.unwrap_or_else(|error| Status::of_error(&error)) {
        Status::Done => 0,
        Status::BadInput => 1,
        Status::Unclean => 2,
        Status::MissedBar => 3,
        Status::Signalled(signal) => 128 + signal,
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_flags_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
