use std::collections::BTreeSet;
use std::path::PathBuf;

use super::ending::Reporter;
use super::output::{self, Style};
use super::{Status, flags, target};
use crate::base::{Error, Result, text};
use crate::report::progress::Progress;
use crate::results::store::{self, Recorder, Saved, Store, experiment};
use crate::sys::generated::Generated;
use crate::workflow::run::{self, merge};

#[derive(clap::Args)]
pub struct Args {
    /// The results of `run --shard` or `decay --shard`, one file for each shard
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Where to save the whole run or experiment
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    regression: flags::Regression,
    #[command(flatten)]
    bars: flags::Bars,
    #[command(flatten)]
    retention: flags::Retention,
    #[command(flatten)]
    style: Style,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let (store, margin) = (Store::discover()?, self.regression.margin.points()?);
        let mut gate = self.retention.added_to(self.bars.added_to(self.regression.gate())?)?;
        let (mut parts, mut is_experiment) = (Vec::new(), false);
        for path in &self.files {
            let name = path.display().to_string();
            if experiment::is_experiment(path) {
                is_experiment = true;
                parts.extend(experiment::load(path)?.into_iter().map(|(_, run)| (name.clone(), run)));
            } else {
                parts.push((name, store::load(path)?));
            }
        }
        let inputs = parts.iter().flat_map(|(file, run)| target::inputs_of(run, file.as_ref()));
        target::check(Some(&self.output), Generated::Results, inputs.chain(self.files.clone()))?;
        let unfinished = parts.iter().filter(|(_, run)| run.meta.completion.interrupted);
        let unfinished = BTreeSet::from_iter(unfinished.map(|(file, _)| file.clone()));
        let mut runs = if is_experiment { merge::merge_arms(parts)? } else { vec![merge::merge(parts)?] };
        for run in &mut runs {
            run.meta.scope.margin = margin.or(run.meta.scope.margin);
        }

        let mut errors = Vec::from_iter(
            gate.unanswerable(&runs).filter(|_| is_experiment && !runs.is_empty()).map(Error::environment),
        );
        if runs.iter().any(|run| run.meta.completion.interrupted) {
            let why = format!("a shard was interrupted: {}", text::list(unfinished));
            errors.push(Error::environment(why).hint("finish it with --resume, and merge again"));
        }
        let has_two_engines = runs.windows(2).any(|it| it[0].meta.requested_engine() != it[1].meta.requested_engine());
        gate.is_of_engines = has_two_engines && runs.iter().all(|run| run.meta.is_base());
        if gate.fails_on_regression
            && !gate.is_of_engines
            && !runs.is_empty()
            && runs.iter().all(|run| run.meta.is_base() || run.meta.arm.section().is_some())
        {
            errors.push(Error::environment(
                "--fail-on-regression is set, but the shards were run without --against or --control",
            ));
        }
        let ending = Reporter {
            store: &store,
            style: &self.style,
            output: Some(&self.output),
            gate,
            stop_reasons: Vec::new(),
            errors,
        };
        if let ([run], false) = (&runs[..], is_experiment) {
            output::copy_of(run, &self.output)?;
            return Ok(
                Reporter { output: None, ..ending }.of_run(run, &Saved { path: self.output.clone(), trouble: None })
            );
        }
        // The runs go into the store too, where `report` and `compare` find them by name.
        store.check_room_for_command(&runs)?;
        let (runs, saved) = run::close(&Recorder::open_all(&store, runs)?, &[], &store, &Progress::default().events())?;
        ending.of_experiment(&runs, &saved)
    }
}
