use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::output::{self, Format, Style};
use super::{Status, flags, target};
use crate::base::{Error, Result, text};
use crate::report::{Depth, Document, atif, view};
use crate::results::analysis::experiment::ExperimentResults;
use crate::results::analysis::selection;
use crate::results::record::Run;
use crate::results::store::experiment;
use crate::results::store::{self, Store};

#[derive(clap::Args)]
#[command(mut_arg("format", |format| format.value_parser(formats())))]
pub struct Args {
    /// A results or experiment file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID
    #[arg(value_name = "RUN")]
    reference: String,
    /// One of the spec's runs, as `caliper list SPEC` names it
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    #[command(flatten)]
    only: flags::Tasks,
    /// Show only the tasks at which an attempt went wrong
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    style: Style,
    /// Write the report here, in place of stdout. For --format atif, a folder
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// The formats of every command, and `atif`.
fn formats() -> impl TypedValueParser<Value = Format> {
    let shared = Format::value_variants().iter().filter_map(Format::to_possible_value);
    let names = PossibleValuesParser::new(shared.chain([PossibleValue::new("atif")]));
    names.map(|name| Format::from_str(&name, false).unwrap_or(Format::Atif))
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let store = Store::discover()?;
        let path = match &self.run {
            Some(id) => store.pick(&store.history_named(&self.reference)?, id)?,
            None => store.resolve(&self.reference)?,
        };
        if self.style.format == Format::Atif {
            return self.write_trajectories(&path).map(|()| Status::Done);
        }
        if experiment::is_experiment(&path) { self.show_experiment(&path) } else { self.show_run(&path) }
            .map(|()| Status::Done)
    }

    fn show_run(&self, path: &Path) -> Result<()> {
        let (mut runs, output) = ([store::load(path)?], self.output.as_deref());
        target::check(output, self.style.output(), target::inputs_of(&runs[0], path))?;
        self.narrow(&mut runs)?;
        let [run] = &runs;
        let add_details = |document: &mut Document| {
            if self.failed && run.tasks.is_empty() {
                *document = view::without_failures(&run.meta);
            } else if self.wants_details() {
                view::decay::add_failures(run, "What went wrong", document);
            }
        };
        self.style.print_run(run, add_details, output)
    }

    fn show_experiment(&self, path: &Path) -> Result<()> {
        let (paths, mut runs): (Vec<_>, Vec<_>) = experiment::load(path)?.into_iter().unzip();
        let inputs = runs.iter().zip(&paths).flat_map(|(run, file)| target::inputs_of(run, file));
        target::check(self.output.as_deref(), self.style.output(), inputs.chain([path.to_owned()]))?;
        let had_runs = !runs.is_empty();
        self.narrow(&mut runs)?;
        let (paths, runs): (Vec<_>, Vec<_>) =
            paths.into_iter().zip(runs).filter(|(_, run)| !run.tasks.is_empty()).unzip();
        let results = ExperimentResults::of(&runs)?;
        let add_details = |document: &mut Document| {
            if had_runs && runs.is_empty() {
                *document = view::sentence("No attempt with the skill as it stands went wrong.");
            } else if self.wants_details() {
                view::experiment::add_failures(&results, Depth::Summary, document);
            }
        };
        self.style.print_experiment(&results, &paths, add_details, self.output.as_deref())
    }

    /// A file for each attempt under `--output`, or else a line for each on stdout.
    fn write_trajectories(&self, path: &Path) -> Result<()> {
        let mut runs = store::load_runs(path)?;
        self.narrow(&mut runs)?;
        let Some(folder) = &self.output else {
            return atif::each(&runs, |_, trajectory| output::json_line(trajectory));
        };
        if folder.exists() && !folder.is_dir() {
            return Err(Error::input(format!("--format atif writes a folder, and {} is a file", folder.display()))
                .hint("without --output it prints one trajectory a line, which you can redirect to a file"));
        }
        // No file is written unless all can be.
        atif::each(&runs, |name, _| target::check_unnamed(&folder.join(name)))?;
        let mut count = 0;
        atif::each(&runs, |name, trajectory| {
            count += 1;
            output::json(trajectory, Some(&folder.join(name)))
        })?;
        output::note(&format!("wrote {} under {}", text::count(count, "trajectory file"), folder.display()));
        Ok(())
    }

    /// Whether some tasks were chosen, whose failures a summary would not show.
    fn wants_details(&self) -> bool {
        (self.failed || !self.only.task.is_empty()) && self.style.depth() == Depth::Summary
    }

    fn narrow(&self, runs: &mut [Run]) -> Result<()> {
        selection::keep_named(runs, &self.only.task)?;
        if self.failed {
            selection::keep_failed(runs);
        }
        Ok(())
    }
}
