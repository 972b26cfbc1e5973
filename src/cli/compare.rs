use std::path::PathBuf;

use super::Status;
use super::output::Style;
use crate::analysis::compare::Comparison;
use crate::analysis::gate;
use crate::error::{Error, Result};
use crate::report::view;
use crate::store::{self, Store};
use crate::sys::host;

#[derive(clap::Args)]
pub struct Args {
    /// Before: a results file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID
    a: String,
    /// After, named in the same way
    b: String,
    /// Exit 3 if success or activation regressed by more than chance
    #[arg(long)]
    fail_on_regression: bool,
    #[command(flatten)]
    style: Style,
    /// Write the comparison here, in place of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let store = Store::discover()?;
        let (before, after) = (store.resolve(&self.a)?, store.resolve(&self.b)?);
        let (mut a, mut b) = (store::load(&before)?, store::load(&after)?);
        store.restore_texts(&mut a);
        store.restore_texts(&mut b);
        if host::real(&before) == host::real(&after) {
            return Err(Error::input(format!("both sides are the same run, {}", host::shown(&before)))
                .hint("a spec's name means its latest run; name another as SPEC@previous, SPEC@ablated, SPEC@full or SPEC@RUN_ID"));
        }
        super::output::check_target(self.output.as_deref(), [&before, &after])?;
        let comparison = Comparison::of(&a, &b)?;
        let document = |depth| view::comparison::document(&comparison, [&a, &b], depth);
        self.style.print(&comparison, document, self.output.as_deref())?;
        Ok(if self.fail_on_regression {
            Status::of_ruling(gate::on_regression(&comparison, [&a, &b]))
        } else {
            Status::Done
        })
    }
}
