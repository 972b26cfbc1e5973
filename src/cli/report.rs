use std::path::{Path, PathBuf};

use super::Status;
use super::output::Style;
use crate::analysis::experiment::Findings;
use crate::analysis::selection;
use crate::error::{Error, Result};
use crate::record::Run;
use crate::report::{Depth, Document, view};
use crate::store::experiment::{self, SavedExperiment};
use crate::store::{self, Store};

#[derive(clap::Args)]
pub struct Args {
    /// A results or experiment file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID
    #[arg(value_name = "RUN")]
    reference: String,
    /// One of the spec's runs, as `caliper list SPEC` names it
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Show only the tasks whose name holds PATTERN, in which * is a wildcard; repeatable
    #[arg(long, value_name = "PATTERN")]
    task: Vec<String>,
    /// Show only the tasks at which an attempt went wrong
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    style: Style,
    /// Write the report here, in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let store = Store::discover()?;
        let path = match &self.run {
            Some(id) => store.pick(&store.history_named(&self.reference)?, id)?,
            None => store.resolve(&self.reference)?,
        };
        super::output::check_target(self.output.as_deref(), [&path])?;
        if experiment::is_experiment(&path) { self.show_experiment(&path) } else { self.show_run(&path) }
            .map(|()| Status::Done)
    }

    fn show_run(&self, path: &Path) -> Result<()> {
        let mut runs = [store::load(path)?];
        self.narrow(&mut runs)?;
        let [run] = &runs;
        if self.failed && run.tasks.is_empty() {
            return self.style.print_run(
                run,
                |document| *document = view::without_failures(&run.meta),
                self.output.as_deref(),
            );
        }
        self.style.print_run(run, |_| {}, self.output.as_deref())
    }

    fn show_experiment(&self, path: &Path) -> Result<()> {
        let (paths, mut runs): (Vec<_>, Vec<_>) = experiment::load(path)?.into_iter().unzip();
        super::output::check_target(self.output.as_deref(), &paths)?;
        let had_runs = !runs.is_empty();
        self.narrow(&mut runs)?;
        let (paths, runs): (Vec<_>, Vec<_>) =
            paths.into_iter().zip(runs).filter(|(_, run)| !run.tasks.is_empty() || run.decay.is_some()).unzip();
        let findings = Findings::of(&runs)?;
        let add_details = |document: &mut Document| {
            if had_runs && runs.is_empty() {
                *document = view::sentence("No attempt with the skill as it stands went wrong.");
            } else if (self.failed || !self.task.is_empty()) && self.style.depth() == Depth::Summary {
                view::experiment::add_failures(&findings, Depth::Summary, document);
            }
        };
        self.style.print_experiment(
            &findings,
            &SavedExperiment::new(&findings, &paths),
            add_details,
            self.output.as_deref(),
        )
    }

    fn narrow(&self, runs: &mut [Run]) -> Result<()> {
        if runs.iter().any(|run| run.decay.is_some()) && (self.failed || !self.task.is_empty()) {
            return Err(Error::input("--task and --failed choose among tasks, and a run of `decay` has none"));
        }
        selection::keep_named(runs, &self.task)?;
        if self.failed {
            selection::keep_failed(runs);
        }
        Ok(())
    }
}
