use std::path::PathBuf;

use super::output::Style;
use super::{Status, flags, target};
use crate::base::{Error, Result, host};
use crate::report::view;
use crate::results::analysis::compare::Comparison;
use crate::results::analysis::gate;
use crate::results::store::{self, Store, files};
use crate::sys::generated::Generated;

#[derive(clap::Args)]
pub struct Args {
    /// Before: a results file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID
    a: String,
    /// After, named in the same way
    b: String,
    #[command(flatten)]
    regression: flags::Regression,
    #[command(flatten)]
    style: Style,
    /// Write the comparison here, in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let (store, margin) = (Store::discover()?, self.regression.margin()?);
        let (before, after) = (store.resolve(&self.a)?, store.resolve(&self.b)?);
        let (mut a, mut b) = (store::load(&before)?, store::load(&after)?);
        (a.skills, b.skills) = (files::whole_skills(&a), files::whole_skills(&b));
        if host::real(&before) == host::real(&after) {
            return Err(Error::input(format!("both sides are the same run, {}", host::shown(&before)))
                .hint("a spec's name means its latest run; name another as SPEC@previous, SPEC@ablated, SPEC@full or SPEC@RUN_ID"));
        }
        let inputs = [(&a, &before), (&b, &after)].into_iter().flat_map(|(run, file)| target::inputs_of(run, file));
        target::check(self.output.as_deref(), Generated::Report, inputs)?;
        let comparison = Comparison::of(&a, &b, margin)?;
        let document = |depth| view::comparison::document(&comparison, depth);
        self.style.print(&comparison, document, self.output.as_deref())?;
        Ok(if self.regression.fail_on_regression {
            Status::of_gate(gate::on_regression(&comparison))
        } else {
            Status::Done
        })
    }
}
