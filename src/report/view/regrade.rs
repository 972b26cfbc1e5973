//! Where a regrade disagrees with the run that it came from.

use super::figures;
use crate::record::Run;
use crate::report::document::{Block, Document, Fit, Table};
use crate::text;

pub fn add_changes(document: &mut Document, old: &Run, new: &Run) {
    let mut rows = Vec::new();
    for (before, after) in old.tasks.iter().zip(&new.tasks) {
        for (was, is) in before.attempts.iter().zip(&after.attempts).filter(|(was, is)| was.outcome != is.outcome) {
            rows.push(vec![
                format!("{} #{}", after.task_name, is.number).into(),
                format!("{} → {}", figures::outcome(was.outcome), figures::outcome(is.outcome)).into(),
                text::excerpt(is.judge.reasoning.as_deref().unwrap_or_default(), 300).into(),
            ]);
        }
    }
    document.add(Block::Heading(format!("Against {}", old.meta.id.as_deref().unwrap_or_default())));
    if rows.is_empty() {
        return document.say("No verdict differs.");
    }
    let columns = [("Attempt", Fit::Wraps), ("Verdict", Fit::Whole), ("The new judge's reason", Fit::Wraps)];
    document.add(Block::Table(Table::new(&columns, rows)));
}
