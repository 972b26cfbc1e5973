//! Who takes whose prompts: the skills that were wanted, against those that loaded.

use indexmap::IndexMap;

use super::figures;
use crate::base::text;
use crate::report::document::{Answer, Depth, Document, Fit, Table, Tone, row};
use crate::results::analysis::activation::{Choice, MatrixRow, Takeover};
use crate::results::analysis::stats::Tally;
use crate::results::record::Run;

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
            Tone::Bad.on(figures::commonest(row.taken.iter().map(|(skill, taken)| (skill, *taken)))),
            Tone::Dim.on(figures::commonest(beside)),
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
