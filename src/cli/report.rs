use std::path::PathBuf;

use super::Status;
use super::output::Style;
use crate::error::Result;
use crate::store::{self, Store};

#[derive(clap::Args)]
pub struct Args {
    /// A results file, a spec (its latest run), or SPEC@previous, @ablated, @full or @RUN_ID
    #[arg(value_name = "RUN")]
    reference: String,
    /// One of the spec's runs, as `caliper list SPEC` names it
    #[arg(long, value_name = "ID")]
    run: Option<String>,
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
            Some(id) => store.pick(&store.series_named(&self.reference)?, id)?,
            None => store.resolve(&self.reference)?,
        };
        super::output::check_target(self.output.as_deref(), [&path])?;
        self.style.print_run(&store::load(&path)?, |_| {}, self.output.as_deref())?;
        Ok(Status::Done)
    }
}
