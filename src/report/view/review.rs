//! An attempt as a reviewer sees it, and what the labels say of the judge.

use std::path::PathBuf;

use super::figures;
use super::judge::{self, mistake_row};
use crate::base::text;
use crate::engine::grade::evidence::Evidence;
use crate::report::document::{Block, Depth, Document, Entry, Fit, Passage, Table, Tone, row};
use crate::report::numbers;
use crate::results::analysis::experiment;
use crate::results::analysis::review::{self, Review};
use crate::results::analysis::stats::Tally;
use crate::results::record::{Labeller, Run, TaskRecord};

/// What the judge was shown, with the expectation last, beside the question. `images` are copies to open.
pub fn attempt(place: &str, task: &TaskRecord, evidence: &Evidence, images: &[PathBuf]) -> Document {
    let said = [("earlier", &evidence.history), ("prompt", &evidence.prompt), ("steps", &evidence.trace)];
    let mut passages: Vec<_> = said.map(|(label, text)| Passage::new(label, text)).into();
    passages.extend(evidence.files.iter().map(|file| Passage::new("file", format!("{}\n{}", file.heading, file.text))));
    for (number, path) in (1..).zip(images) {
        passages.push(Passage::command(format!("image {number}"), path.display().to_string()));
    }
    passages.extend([Passage::new("render", &evidence.rendering), Passage::new("not shown", evidence.gaps.join("\n"))]);
    passages.retain(|passage| !passage.text.trim().is_empty());
    passages.push(Passage::new("answer", if evidence.answer.trim().is_empty() { "(empty)" } else { &evidence.answer }));
    let expected = task.expect_items.iter().map(|item| Passage::new("expect", item)).collect();
    let mut document = Document::default();
    if !evidence.is_blind {
        document.warn("An item has `blind: false`, so the loads of skills are shown, and may give away the arm.");
    }
    document.add(Block::Entries(vec![
        Entry::new(Tone::Strong.on(place) + format!("  {}", task.title()), passages),
        Entry::new(Tone::Strong.on("Does it meet all of this?"), expected),
    ]));
    document
}

/// A section for each of `runs` that has labels.
pub fn add_each(runs: &[Run], depth: Depth, document: &mut Document) {
    for run in runs {
        let arm =
            if runs.len() > 1 { format!(", in {}", experiment::arm_name(&run.meta, runs)) } else { String::new() };
        add(run, &format!("The judge against the labels{arm}"), depth, document);
    }
}

fn add(run: &Run, heading: &str, depth: Depth, document: &mut Document) {
    let Some(review) = Review::of(run) else { return };
    let sources = [(review.labelled_by_a_person, Labeller::Person), (review.labelled_by_a_model, Labeller::Model)];
    let sources =
        sources.iter().filter(|(count, _)| *count > 0).map(|(count, source)| format!("{count} {}", source.credit()));
    let mut summary = format!("Of {} for the judge: {}.", text::count(review.attempts, "attempt"), text::list(sources));
    if review.reworded > 0 {
        summary += &format!(" `expect` has been reworded since {} of those.", review.reworded);
    }
    document.section(heading, Block::Paragraph(summary.into()));

    let row = |what: &str, tally: Tally| row![what, figures::share(tally), numbers::interval(tally.interval())];
    let rows = [
        row("The judge agrees", Tally::new(review.agreement.count, review.agreement.total)),
        mistake_row("False passes, of the labelled failures", review.false_passes, "none labelled"),
        mistake_row("False failures, of the labelled passes", review.false_failures, "none labelled"),
        row("Success with the labels applied", review.success.tally),
    ];
    document.add(Block::table(&[("", Fit::Wraps), ("Rate", Fit::Number), ("95% interval", Fit::Number)], rows));

    let differing = review::labelled(run).filter(|(_, attempt, label)| attempt.judge.passed == Some(!label.passed));
    let rows = differing.map(|(task, attempt, label)| {
        let reasoning = text::excerpt(attempt.judge.reasoning.as_deref().unwrap_or_default(), 200);
        let name = format!("{} #{}", task.title(), attempt.number);
        row![name, judge::verdict(Some(label.passed)), reasoning]
    });
    let columns = [("Attempt", Fit::Wraps), ("Label", Fit::Whole), ("The judge's reason", Fit::Wraps)];
    super::add_table("Where the judge differs", Table::new(&columns, rows), depth, document);
}
