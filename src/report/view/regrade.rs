//! Where a regrade disagrees with the run that it came from.

use super::figures;
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::report::document::{Block, Document, Fit, row};
use crate::results::analysis::conversations::Conversation;
use crate::results::record::Run;

pub fn add_changes(document: &mut Document, old: &Run, new: &Run) {
    let mut rows = Vec::new();
    let mut add = |name: String, [was, is]: [Outcome; 2], reasoning: &str| {
        if was != is {
            let change = format!("{} → {}", figures::outcome(was), figures::outcome(is));
            rows.push(row![name, change, text::excerpt(reasoning, 300)]);
        }
    };
    for (before, after) in old.tasks.iter().zip(&new.tasks).filter(|(task, _)| !task.has_checkpoints) {
        for (was, is) in before.attempts.iter().zip(&after.attempts) {
            let name = format!("{} #{}", after.title(), is.number);
            add(name, [was.outcome, is.outcome], is.judge.reasoning.as_deref().unwrap_or_default());
        }
    }
    for (before, after) in Conversation::all(old).iter().zip(Conversation::all(new)) {
        for (was, is) in before.attempt.checkpoints.iter().zip(&after.attempt.checkpoints) {
            add(format!("{}, turn {}", after.name(), is.turn), [was.outcome(), is.outcome()], &is.reasoning);
        }
    }
    document.add(Block::Heading(format!("Against {}", old.meta.id.as_deref().unwrap_or_default())));
    if rows.is_empty() {
        return document.say("No verdict differs.");
    }
    let columns = [("Attempt", Fit::Wraps), ("Verdict", Fit::Whole), ("The new judge's reason", Fit::Wraps)];
    document.add(Block::table(&columns, rows));
}
