use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Status;
use super::output::{self, PlainFormat};
use crate::base::{Result, host};
use crate::report::view;
use crate::results::store::{RunHistory, Store, StoredRun, Summary};

#[derive(clap::Args)]
pub struct Args {
    /// A spec's name or path [default: every spec, with its latest run]
    spec: Option<String>,
    /// How to print the list
    #[arg(short, long, value_enum, default_value_t)]
    format: PlainFormat,
}

/// A damaged file is a warning, not the end of the list.
fn readable(store: &Store, history: &RunHistory) -> Vec<(StoredRun, Summary)> {
    let summaries = store.runs_of(history).into_iter();
    let warn = |error: crate::base::Error| output::warn(&error.message, error.hint.as_deref());
    summaries.filter_map(|(entry, summary)| Some((entry, summary.map_err(warn).ok()?))).collect()
}

/// The runs of a series under its name or, if they are of several specs, under the path of each.
fn by_spec(store: &Store, series: String) -> Vec<(Vec<(StoredRun, Summary)>, String)> {
    let runs = readable(store, &RunHistory { series: series.clone(), spec_path: None });
    let mut paths: BTreeSet<_> = runs.iter().filter_map(|(_, summary)| summary.spec_path.clone()).collect();
    paths.retain(|path| store.root.join(path).exists());
    if paths.len() < 2 {
        return vec![(runs, series)];
    }
    let of_spec = |path: PathBuf| {
        let name = format!("{series} ({})", path.display());
        (readable(store, &RunHistory { series: series.clone(), spec_path: Some(path) }), name)
    };
    paths.into_iter().map(of_spec).collect()
}

fn describe(entry: &StoredRun, summary: &Summary) -> Value {
    let mut row = json!({ "run": entry.id, "path": entry.path });
    if let (Value::Object(row), Value::Object(fields)) = (&mut row, json!(summary)) {
        row.extend(fields.into_iter().filter(|(name, _)| name != "fingerprints"));
    }
    row
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let store = Store::discover()?;
        if let Some(spec) = &self.spec {
            let history = store.history_named(spec)?;
            let runs = readable(&store, &history);
            let rows: Vec<_> = runs.iter().map(|(entry, summary)| describe(entry, summary)).collect();
            return self.format.print(&rows, || view::listing::runs(&history.series, &runs)).map(|()| Status::Done);
        }
        let all_series: Vec<_> = store.all_series().into_iter().flat_map(|series| by_spec(&store, series)).collect();
        let latest = all_series.iter().filter_map(|(runs, series)| {
            runs.last().map(|(entry, summary)| (series.clone(), runs.len(), entry, summary))
        });
        let latest: Vec<_> = latest.collect();
        if latest.is_empty() && self.format == PlainFormat::Table {
            output::note(&format!("No runs in {} yet; `caliper run SPEC` makes one.", host::shown(&store.results())));
            return Ok(Status::Done);
        }
        let rows = latest.iter().map(
            |(_, runs, entry, summary)| json!({ "spec": entry.series, "runs": runs, "latest": describe(entry, summary) }),
        );
        self.format.print(&rows.collect::<Vec<_>>(), || view::listing::specs(&latest)).map(|()| Status::Done)
    }
}
