//! What the judges said of an attempt, and where that is in doubt.

use std::collections::BTreeSet;

use super::figures;
use crate::base::text;
use crate::report::document::{Cell, Depth, Document, Fit, Passage, Table, Tone, row};
use crate::report::numbers;
use crate::results::analysis::stats::{Rate, Tally};
use crate::results::record::decay::Checkpoint;
use crate::results::record::{Attempt, Judgement, Meta, Run, Vote};

pub fn verdict(passed: Option<bool>) -> &'static str {
    match passed {
        Some(true) => "pass",
        Some(false) => "fail",
        None => "no verdict",
    }
}

pub fn at_checkpoint(checkpoint: &Checkpoint) -> String {
    let word = checkpoint.passed.map_or("no verdict", |passed| if passed { "passed" } else { "failed" });
    format!("{word}{}: {}", if checkpoint.escape_hatch { ", by an escape hatch" } else { "" }, checkpoint.reasoning)
}

/// One judge of a panel. Judges of one engine, or of one script, are told apart by their places.
fn name(meta: &Meta, place: usize, vote: &Vote) -> String {
    format!("judge {place} ({})", meta.helper_name(&vote.judge))
}

/// Starts a line about `item`, unless that is the only one.
fn on_item(judge: &Judgement, item: usize) -> String {
    if judge.votes.iter().any(|vote| vote.item > 1) { format!("item {item}: ") } else { String::new() }
}

/// The words of the attempt on which the first judge rests its verdict on `item`.
pub fn quote(judge: &Judgement, item: usize) -> Option<&str> {
    judge.votes.iter().find(|vote| vote.item == item).filter(|vote| vote.quote_found != Some(false))?.quote.as_deref()
}

pub fn quotes(Attempt { judge, .. }: &Attempt) -> Vec<Passage> {
    let items: BTreeSet<_> = judge.votes.iter().map(|vote| vote.item).collect();
    let passage = |item| Some(Passage::new("quote", format!("{}\"{}\"", on_item(judge, item), quote(judge, item)?)));
    items.into_iter().filter_map(passage).collect()
}

/// How a panel that was split voted, what the judges misquoted or did not see, and the attempt's label.
pub fn doubts(meta: &Meta, attempt: &Attempt) -> Vec<Passage> {
    let judge = &attempt.judge;
    let mut passages = Vec::new();
    for item in BTreeSet::from_iter(judge.votes.iter().map(|vote| vote.item)) {
        let (on_item, is_split) = (on_item(judge, item), judge.is_split_on(item));
        for (place, vote) in (1..).zip(judge.votes_on(item)) {
            if is_split {
                let said =
                    format!("{on_item}{}: {}. {}", name(meta, place, vote), verdict(vote.passed), vote.reasoning);
                passages.push(Passage::new("vote", said));
            }
            let Some(quote) = &vote.quote else { continue };
            if vote.quote_found == Some(false) {
                passages.push(Passage::new("misquote", format!("{on_item}\"{quote}\" is not in the attempt")));
            } else if place > 1 && is_split {
                passages.push(Passage::new("quote", format!("{on_item}\"{quote}\"")));
            }
        }
    }
    if let Some(label) = &attempt.label {
        passages.push(Passage::new("label", format!("{}, {}", verdict(Some(label.passed)), label.by.credit())));
    }
    if !judge.gaps.is_empty() {
        passages.push(Passage::new("not seen", judge.gaps.join("\n")));
    }
    passages
}

/// A table of the verdicts that rest on a split panel, a misquote or evidence with gaps.
pub fn add_doubts(run: &Run, heading: &str, depth: Depth, document: &mut Document) {
    let mut rows = Vec::new();
    for task in &run.tasks {
        for Attempt { number, judge, .. } in &task.attempts {
            let mut doubts = Vec::new();
            for item in (1..=task.expect_items.len()).filter(|item| judge.is_split_on(*item)) {
                let each = (1..)
                    .zip(judge.votes_on(item))
                    .map(|(place, vote)| format!("{} {}", name(&run.meta, place, vote), verdict(vote.passed)));
                doubts.push(format!("split: {}", text::list(each)));
            }
            let misquotes =
                judge.votes.iter().filter(|vote| vote.quote_found == Some(false)).flat_map(|vote| &vote.quote);
            doubts.extend(misquotes.map(|quote| format!("\"{}\" is not in the attempt", text::excerpt(quote, 60))));
            doubts.extend(judge.gaps.iter().cloned());
            doubts.dedup();
            if !doubts.is_empty() {
                let why = Tone::Warn.on(text::excerpt(&doubts.join("; "), 300));
                rows.push(row![format!("{} #{number}", task.title()), verdict(judge.passed), why]);
            }
        }
    }
    let columns = [("Attempt", Fit::Wraps), ("Verdict", Fit::Whole), ("Why", Fit::Wraps)];
    super::add_table(heading, Table::new(&columns, rows), depth, document);
}

/// A row for something that a judge should never do. `untested` is what to say if it had no chance to.
pub fn mistake_row(what: &str, Rate { count, total, interval, .. }: Rate, untested: &str) -> Vec<Cell> {
    match figures::mistakes(Tally::new(count, total)) {
        Some(figure) => row![what, figure, numbers::interval(interval)],
        None => row![what, Tone::Dim.on(untested), Cell::default()],
    }
}
