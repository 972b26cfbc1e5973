//! What a comparison says of single items.

use super::{add_table, figures};
use crate::base::text;
use crate::report::document::{Depth, Document, Fit, Table, Tone, row};
use crate::report::numbers;
use crate::results::analysis::items::{Across, Idle};
use crate::results::record::Run;

pub fn add_moved(moved: &[Across], run: &Run, depth: Depth, document: &mut Document) {
    let row = |item: &Across| {
        let counts: Vec<_> = item.tallies.iter().copied().map(numbers::counts).collect();
        let change = figures::signed(item.delta().unwrap_or_default());
        row![run.title_of(item.task_name), text::excerpt(item.item, 200), counts.join(" → "), change]
    };
    let columns = [("Task", Fit::Wraps), ("Item", Fit::Wraps), ("Met", Fit::Number), ("Change", Fit::Number)];
    add_table("Items that moved", Table::new(&columns, moved.iter().map(row)), depth, document);
}

pub fn add_idle(idle: &Idle, run: &Run, depth: Depth, document: &mut Document) {
    let never = idle.items_never_met.iter().map(|item| (item, Tone::Bad.on("in no arm")));
    let always = idle.items_always_met.iter().map(|item| (item, Tone::Dim.on("in every arm")));
    let rows =
        never.chain(always).map(|(item, met)| row![run.title_of(item.task_name), text::excerpt(item.item, 200), met]);
    let columns = [("Task", Fit::Wraps), ("Item", Fit::Wraps), ("Met", Fit::Whole)];
    add_table("Items that tell nothing of the difference", Table::new(&columns, rows), depth, document);
}
