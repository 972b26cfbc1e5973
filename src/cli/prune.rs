use jiff::{SignedDuration, Timestamp};

use super::Status;
use super::output::PlainFormat;
use crate::error::Result;
use crate::report::view;
use crate::store::prune::Retention;
use crate::store::{History, Store};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
pub struct Args {
    /// The names or paths of specs [default: every spec]
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,
    /// Keep the latest N runs of each spec, for each engine and each arm
    #[arg(long, value_name = "N", group = "rule")]
    keep: Option<usize>,
    /// Remove only runs that ended more than DAYS ago
    #[arg(long, value_name = "DAYS", group = "rule")]
    older_than: Option<u16>,
    /// Show what would be removed, and stop
    #[arg(long)]
    dry_run: bool,
    /// How to print what is removed
    #[arg(short, long, value_enum, default_value_t)]
    format: PlainFormat,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let store = Store::discover()?;
        let histories: Vec<_> = if self.specs.is_empty() {
            store.all_series().into_iter().map(|series| History { series, spec_path: None }).collect()
        } else {
            self.specs.iter().map(|spec| store.history_named(spec)).collect::<Result<_>>()?
        };
        let since = self.older_than.map(|days| Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days)));
        let pruning = store.plan_pruning(&histories, &Retention { latest: self.keep.unwrap_or(0), since })?;
        if !self.dry_run {
            pruning.carry_out()?;
        }
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        self.format.print(&pruning, || view::listing::pruning(&pruning, verb)).map(|()| Status::Done)
    }
}
