use std::path::PathBuf;

use super::flags::Gates;
use super::output::{self, Style};
use super::{Status, runtime};
use crate::error::{Error, Result};
use crate::run::merge;
use crate::store::{self, Saved};

#[derive(clap::Args)]
pub struct Args {
    /// The results of `run --shard`, one file for each shard
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Where to save the whole run
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    style: Style,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let gate = self.gates.gate()?;
        output::check_target(Some(&self.output), &self.files)?;
        let parts = self.files.iter().map(|path| Ok((path.display().to_string(), store::load(path)?)));
        let run = merge::merge(parts.collect::<Result<_>>()?)?;
        output::json(&run, Some(&self.output))?;
        self.style.print_run(&run, |_| {}, None)?;
        let mut flaws = super::run::flaws(&run);
        if run.meta.interrupted {
            flaws.push(Error::environment("a shard was interrupted").hint("finish it with --resume, and merge again"));
        }
        Ok(runtime::conclude(&Saved { path: self.output, trouble: None }, None, flaws, gate.rule(&run)))
    }
}
