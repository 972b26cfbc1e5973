use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::output::{self, Format, Source, Style};
use super::page::Open;
use super::{Status, flags, target};
use crate::base::text::{self, Escape};
use crate::base::{Error, Result};
use crate::report::{atif, share, view};
use crate::results::analysis::experiment::ExperimentResults;
use crate::results::analysis::{group, selection};
use crate::results::record::Run;
use crate::results::store::{self, Store, experiment};

/// The formats that only this subcommand has.
const OWN_FORMATS: [(&str, Format); 3] = [("atif", Format::Atif), ("badge", Format::Badge), ("card", Format::Card)];

#[derive(clap::Args)]
#[command(mut_arg("format", |format| format.value_parser(formats())))]
pub struct Args {
    /// A results or experiment file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID [default: the latest results]
    #[arg(value_name = "RUN")]
    reference: Option<String>,
    /// One of the spec's runs, as `caliper list SPEC` names it
    #[arg(long, value_name = "ID", requires = "reference")]
    run: Option<String>,
    #[command(flatten)]
    only: flags::Tasks,
    /// Show only the tasks at which an attempt went wrong
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    open: Open,
    #[command(flatten)]
    style: Style,
    /// Write the report here, in place of stdout. For --format atif, a folder
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn formats() -> impl TypedValueParser<Value = Format> {
    let shared = Format::value_variants().iter().filter_map(Format::to_possible_value);
    let names = PossibleValuesParser::new(shared.chain(OWN_FORMATS.map(|(name, _)| PossibleValue::new(name))));
    names.map(|name| {
        let own = OWN_FORMATS.into_iter().find(|(own, _)| *own == name).map(|(_, format)| format);
        own.or(Format::from_str(&name, false).ok()).unwrap_or_default()
    })
}

impl Args {
    pub fn execute(mut self) -> Result<Status> {
        let store = Store::discover()?;
        let path = match (&self.reference, &self.run) {
            (Some(reference), Some(id)) => store.pick(&store.history_named(reference)?, id)?,
            (Some(reference), None) => store.resolve(reference)?,
            (None, _) => store.latest()?,
        };
        self.open.prepare(&mut self.style, &mut self.output, || store.page_for(&path, ""))?;
        if self.style.format == Format::Atif { self.write_trajectories(&path) } else { self.show(&store, &path) }?;
        self.open.finish(&self.output).map(|()| Status::Done)
    }

    fn show(&self, store: &Store, path: &Path) -> Result<()> {
        let (is_claim, output) = (matches!(self.style.format, Format::Badge | Format::Card), self.output.as_deref());
        if is_claim && self.failed {
            return Err(Error::environment("a badge or a card is of all the tasks, and so takes no --failed"));
        }
        // A spec's name means its latest run, whichever arm that is. A page or a claim is of all the arms.
        let is_by_name =
            self.run.is_none() && self.reference.as_ref().is_some_and(|it| !it.contains('@') && Path::new(it) != path);
        let takes_arms = is_claim || (is_by_name && self.style.format == Format::Html);
        let is_experiment = experiment::is_experiment(path);
        let (loaded, rest) = match store.experiment_with(path).filter(|_| takes_arms && !is_experiment) {
            Some(experiment) => arms_beside(path, &experiment)?,
            None if is_experiment => (experiment::load(path)?, Vec::new()),
            None => (vec![(path.to_owned(), store::load(path)?)], Vec::new()),
        };
        let (paths, mut runs): (Vec<_>, Vec<_>) = loaded.into_iter().unzip();
        let inputs = runs.iter().zip(&paths).flat_map(|(run, file)| target::inputs_of(run, file));
        target::check(output, self.style.output(), inputs.chain([path.to_owned()]))?;
        let source = Source { file: Some(path), only_failures: self.failed && !runs.is_empty() };
        self.narrow(&mut runs)?;
        if let ([run], false) = (&runs[..], is_experiment || is_claim) {
            return self.style.print_run(run, source, |_| {}, output);
        }
        let (paths, runs): (Vec<_>, Vec<_>) =
            paths.into_iter().zip(runs).filter(|(_, run)| !run.tasks.is_empty()).unzip();
        let results = ExperimentResults::of_part(&runs, &Vec::from_iter(rest.into_iter().map(|(_, run)| run)))?;
        match self.style.format {
            Format::Badge => output::page(&share::badge(&view::claim::all(&results)?)?, Escape::Reference, output),
            Format::Card => output::page(&share::card(&view::claim::all(&results)?), Escape::Backslash, output),
            _ => self.style.print_experiment(&results, &paths, source, output),
        }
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

    fn narrow(&self, runs: &mut [Run]) -> Result<()> {
        selection::keep_named(runs, &self.only.task)?;
        if self.failed {
            selection::keep_failed(runs);
        }
        Ok(())
    }
}

type StoredRuns = Vec<(PathBuf, Run)>;

/// The runs in `experiment` that are of the same spec as the run at `path`, and the rest. If those can no longer be
/// read, the run stands alone.
fn arms_beside(path: &Path, experiment: &Path) -> Result<(StoredRuns, StoredRuns)> {
    let run = store::load(path)?;
    match experiment::load(experiment) {
        Ok(arms) => Ok(arms.into_iter().partition(|(_, arm)| group::is_of_spec(&arm.meta, &run.meta))),
        Err(error) => {
            output::warn(&format!("the run's other arms are left out: {}", error.message), None);
            Ok((vec![(path.to_owned(), run)], Vec::new()))
        }
    }
}
