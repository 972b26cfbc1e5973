//! Who takes whose prompts: the skills that were wanted, against those that loaded.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::figures;
use crate::base::text;
use crate::report::document::{Answer, Depth, Document, Fit, Table, Tone, row};
use crate::results::analysis::activation::{Choice, MatrixRow, Takeover};
use crate::results::analysis::stats::Tally;
use crate::results::record::Run;

const MOST_NAMES: usize = 4;

/// The sentence that names the skill which takes the most of the others' prompts.
pub fn finding(Takeover { skill, taken, attempts, wanted }: &Takeover) -> Answer {
    let attempts = text::count(*attempts, "attempt");
    let others = wanted.map_or("other skills".to_owned(), text::list);
    Answer::new(Tone::Warn, format!("{skill} took {taken} of the {attempts} meant for {others}."))
}

/// Adds one table for all of `runs`, worst first.
pub fn add<'a>(runs: impl IntoIterator<Item = &'a Run>, depth: Depth, document: &mut Document) {
    let mut by_engine = IndexMap::<_, Vec<_>>::new();
    for run in runs {
        by_engine.entry(run.meta.requested_engine()).or_default().push(run);
    }
    let mut rows = Vec::new();
    for (engine, runs) in &by_engine {
        let engine = if by_engine.len() > 1 { engine.as_str() } else { "" };
        rows.extend(MatrixRow::all(&Choice::all(runs.iter().copied())).into_iter().map(|row| (engine, row)));
    }
    rows.sort_by_key(|(_, row)| row.rank());
    let row = |(engine, row): &(&str, MatrixRow)| {
        let beside = row.fired.iter().filter(|(skill, _)| !row.wanted.contains(skill));
        let beside = beside.map(|(skill, fired)| (skill, fired - row.taken.get(skill).unwrap_or(&0)));
        let is_missed = row.silent > 0 && !row.wanted.is_empty();
        row![
            if row.wanted.is_empty() { Tone::Dim.on("no one skill") } else { text::list(&row.wanted).into() },
            *engine,
            figures::rate(Tally::new(row.hits, row.attempts)),
            Tone::Bad.on(commonest(row.taken.iter().map(|(skill, taken)| (skill, *taken)))),
            Tone::Dim.on(commonest(beside)),
            Tone::Warn.on(if is_missed { row.silent.to_string() } else { String::new() })
        ]
    };
    let columns = [
        ("Wanted", Fit::Wraps),
        ("Engine", Fit::Wraps),
        ("Chose right", Fit::Number),
        ("Taken by", Fit::Wraps),
        ("Also loaded", Fit::Wraps),
        ("None loaded", Fit::Number),
    ];
    let table = Table::new(&columns, rows.iter().map(row)).without_empty_columns();
    super::add_table("Who takes whose prompts", table, depth, document);
}

/// `a (5), b (2)`: the skills with the highest counts.
fn commonest<'a>(counts: impl Iterator<Item = (&'a String, u64)>) -> String {
    let mut counts: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let mut names: Vec<_> = counts.iter().take(MOST_NAMES).map(|(skill, count)| format!("{skill} ({count})")).collect();
    names.extend((counts.len() > MOST_NAMES).then(|| format!("{} more", counts.len() - MOST_NAMES)));
    names.join(", ")
}
