//! What `--dry-run` prints.

use super::figures;
use crate::plan::forecast::{Forecast, TaskForecast};
use crate::report::document::{Block, Document, Fit, Table, Tone};
use crate::text;

pub fn document(forecast: &Forecast) -> Document {
    let mut document =
        Document::new(&forecast.spec, &[forecast.engine.clone(), "dry run, nothing is spent".to_owned()]);
    if forecast.rehearsal {
        document.warn("Rehearsal: the estimate comes from earlier rehearsals, not from a real model.");
    }
    let row = |task: &TaskForecast| {
        let judged = if task.judged { "yes" } else { "no" };
        vec![
            task.task_name.as_str().into(),
            task.to_run.to_string().into(),
            task.reused.to_string().into(),
            judged.into(),
        ]
    };
    let columns = [("Task", Fit::Wraps), ("To run", Fit::Number), ("Reused", Fit::Number), ("Judged", Fit::Whole)];
    document.add(Block::Table(Table::new(&columns, forecast.tasks.iter().map(row))));
    let estimate = forecast.estimate.as_ref().map(|estimate| {
        let tokens = estimate.tokens.map(|count| format!("{} tokens", figures::tokens(count)));
        let parts = [tokens, estimate.cost_usd.map(figures::dollars), Some(figures::seconds(estimate.wall_seconds))];
        let basis = format!(", going by {}", text::count(estimate.based_on_attempts, "earlier attempt"));
        Tone::Plain.on(format!("about {}", text::list(parts.into_iter().flatten()))) + Tone::Dim.on(basis)
    });
    document.add(Block::Facts(vec![
        ("Plan", format!("{} to run, {} reused", text::count(forecast.to_run, "attempt"), forecast.reused).into()),
        ("Estimate", estimate.unwrap_or_else(|| Tone::Dim.on("none: this spec has no earlier run on this engine"))),
    ]));
    document
}
