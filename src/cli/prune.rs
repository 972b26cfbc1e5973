use jiff::{SignedDuration, Timestamp};

use super::Status;
use super::output::PlainFormat;
use crate::base::{Error, Result};
use crate::report::view;
use crate::results::store::prune::{KeepRules, Selection};
use crate::results::store::{RunHistory, Store};

#[derive(clap::Args)]
pub struct Args {
    /// The names or paths of specs, or SPEC@RUN_ID for one run, even one with a person's labels [default: every spec]
    #[arg(value_name = "SPEC|RUN")]
    specs: Vec<String>,
    /// Keep the latest N runs of each spec, for each engine and each arm
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// Remove only runs that ended more than DAYS ago
    #[arg(long, value_name = "DAYS")]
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
        let selections: Vec<_> = if self.specs.is_empty() {
            let whole = |series| Selection { history: RunHistory { series, spec_path: None }, named: None };
            store.all_series().into_iter().map(whole).collect()
        } else {
            self.specs.iter().map(|reference| select(&store, reference)).collect::<Result<_>>()?
        };
        let names_only_runs = !self.specs.is_empty() && selections.iter().all(|selection| selection.named.is_some());
        if self.keep.is_none() && self.older_than.is_none() && !names_only_runs {
            return Err(Error::environment("prune needs to know which runs to remove")
                .hint("add --keep N or --older-than DAYS, or name each run as SPEC@RUN_ID"));
        }
        let since = self.older_than.map(|days| Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days)));
        let pruning = store.plan_pruning(&selections, &KeepRules { latest: self.keep.unwrap_or(0), since })?;
        if !self.dry_run {
            pruning.carry_out()?;
        }
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        self.format.print(&pruning, || view::listing::pruning(&pruning, verb)).map(|()| Status::Done)
    }
}

fn select(store: &Store, reference: &str) -> Result<Selection> {
    match (store.history_named(reference), reference.rsplit_once('@')) {
        // A spec's own name or path may hold an `@`.
        (Err(_), Some((spec, which))) if !which.contains('/') => {
            let history = store.history_named(spec)?;
            Ok(Selection { named: Some(store.pick(&history, which)?), history })
        }
        (history, _) => Ok(Selection { history: history?, named: None }),
    }
}
