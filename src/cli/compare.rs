use std::path::PathBuf;

use super::output::{Format, Style};
use super::page::Open;
use super::{Status, flags, runtime, target};
use crate::base::{Error, Result, host};
use crate::report::Document;
use crate::report::view;
use crate::report::view::gallery::Gallery;
use crate::results::analysis::compare::Comparison;
use crate::results::analysis::experiment::ExperimentResults;
use crate::results::analysis::gate::{self, GateResult};
use crate::results::analysis::pair::ExperimentPair;
use crate::results::record::Run;
use crate::results::store::{self, Store, experiment, files};
use crate::sys::generated::Generated;

#[derive(clap::Args)]
pub struct Args {
    /// Before: a results or experiment file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID
    a: String,
    /// After, named in the same way
    b: String,
    #[command(flatten)]
    regression: flags::Regression,
    #[command(flatten)]
    open: Open,
    #[command(flatten)]
    style: Style,
    /// Write the comparison here, in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn execute(mut self) -> Result<Status> {
        let (store, margin) = (Store::discover()?, self.regression.margin.points()?);
        let (before, after) = (store.resolve(&self.a)?, store.resolve(&self.b)?);
        let (mut a, mut b) = (store::load_runs(&before)?, store::load_runs(&after)?);
        if host::real(&before) == host::real(&after) {
            return Err(Error::input(format!("both sides are the same run, {}", host::shown(&before)))
                .hint("a spec's name means its latest run; name another as SPEC@previous, SPEC@ablated, SPEC@full or SPEC@RUN_ID"));
        }
        self.open.prepare(&mut self.style, &mut self.output, || store.page_for(&after, ".compared"))?;
        let sides = [(&a, &before), (&b, &after)].into_iter();
        let inputs = sides.flat_map(|(runs, file)| runs.iter().flat_map(|run| target::inputs_of(run, file)));
        target::check(self.output.as_deref(), Generated::Report, inputs)?;
        let rulings = match (&mut a[..], &mut b[..]) {
            ([a], [b]) if !experiment::is_experiment(&before) && !experiment::is_experiment(&after) => {
                self.of_runs(a, b, margin)?
            }
            (a, b) => self.of_experiments(a, b, margin)?,
        };
        self.open.finish(&self.output)?;
        Ok(if self.regression.fail_on_regression { runtime::status_of(&[], rulings) } else { Status::Done })
    }

    /// Prints the comparison, and gives what the gate makes of it.
    fn of_runs(&self, a: &mut Run, b: &mut Run, margin: Option<f64>) -> Result<Vec<GateResult>> {
        (a.skills, b.skills) = (files::whole_skills(a), files::whole_skills(b));
        let comparison = Comparison::of(a, b, margin)?;
        let (document, gallery) = (
            |depth| self.with_last_step(view::comparison::document(&comparison, depth)),
            || Gallery::of_comparison(&comparison),
        );
        self.style.print_with_tasks(&comparison, document, gallery, self.output.as_deref())?;
        Ok(vec![gate::on_regression(&comparison)])
    }

    fn of_experiments(&self, a: &[Run], b: &[Run], margin: Option<f64>) -> Result<Vec<GateResult>> {
        let (before, after) = (ExperimentResults::of(a)?, ExperimentResults::of(b)?);
        let pair = ExperimentPair::of(&before, &after, margin)?;
        let (document, gallery) =
            (|depth| self.with_last_step(view::engines::document(&pair, depth)), || Gallery::of_pair(&pair));
        self.style.print_with_tasks(&pair, document, gallery, self.output.as_deref())?;
        Ok(gate::on_experiments(&pair))
    }

    fn with_last_step(&self, mut document: Document) -> Document {
        if self.style.format != Format::Html {
            document.next_steps.push(view::next_steps::open_comparison(&self.a, &self.b));
        }
        document
    }
}
