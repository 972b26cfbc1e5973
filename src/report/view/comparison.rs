//! Two runs side by side, with the verdict first.

use similar::TextDiff;

use super::transcript::{self, Extent};
use super::{decay, figures, gallery, items, verdict};
use crate::base::text;
use crate::report::document::{Block, Cell, Depth, Document, Fit, ScoreRow, Table, Text, Tone, row};
use crate::report::numbers;
use crate::results::analysis::compare::{Comparison, Drift, TurnPair};
use crate::results::analysis::scores::Totals;
use crate::results::analysis::stats::Tally;
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::{Meta, SourceKind, TaskRecord};

const DIFF_BYTES: usize = 500_000;

pub fn document(comparison: &Comparison, depth: Depth) -> Document {
    let (Comparison { a, b, tasks: pairing, .. }, [a_label, b_label]) = (comparison, &comparison.notices.labels);
    let (a, b, before, after) = (*a, *b, a_label.as_deref().unwrap_or("A"), b_label.as_deref().unwrap_or("B"));
    let spec =
        if a.meta.spec == b.meta.spec { a.meta.spec.clone() } else { format!("{} → {}", a.meta.spec, b.meta.spec) };
    let mut document = Document::new(spec, &[]);
    document.answer = Some(verdict::headline(comparison));
    if a.meta.rehearsal {
        document.warn(super::REHEARSAL);
    }
    verdict::add_figures(comparison, &mut document);
    if let count @ 1.. = comparison.tasks_left_out().count() {
        let text = format!("The verdict leaves out {} with no usable attempt on a side", text::count(count, "task"));
        document.warnings.push(Warning { text, remedy: warnings::FOR_MISSING_VERDICTS });
    }
    document.warnings.extend(comparison.notices.warnings.iter().cloned());
    document.add(Block::Facts(vec![("A", side(&a.meta, a_label)), ("B", side(&b.meta, b_label))]));

    if depth == Depth::Page && a.decay.is_none() {
        document.add(scores(comparison, [before, after]));
    }
    if !comparison.turns.is_empty() {
        document.add(turns(&comparison.turns, ["A", "B"]));
    } else if !comparison.tasks.pairs.is_empty() {
        document.add(tasks(comparison));
        let outcomes = pairing.pairs.iter().flat_map(|(a, b)| a.attempts.iter().chain(&b.attempts));
        figures::legend(outcomes.map(|attempt| attempt.outcome)).into_iter().for_each(|key| document.say(key));
    }
    items::add_moved(&comparison.items.moved, b, depth, &mut document);
    items::add_idle(&comparison.items.idle, b, depth, &mut document);
    let [only_a, only_b] =
        [&pairing.only_a, &pairing.only_b].map(|tasks| tasks.iter().map(|it| &*it.task_name).collect());
    let left_out = [("Only in A", only_a), ("Only in B", only_b), ("Unmeasured", comparison.unmeasured())];
    let left_out = left_out.into_iter().filter(|(_, names)| !names.is_empty());
    let mut facts: Vec<_> = left_out.map(|(label, names)| (label, text::list(names).into())).collect();
    facts.extend(usage(&comparison.costs.totals[0], &comparison.costs.totals[1]));
    facts.extend(comparison.notices.skill_drift.iter().map(|drift| ("Changed", drift_line(drift))));
    document.add(Block::Facts(facts));
    comparison.notices.notes.iter().for_each(|note| document.say(note.as_str()));
    verdict::add_method(comparison, &mut document);

    for drift in comparison.notices.skill_drift.iter().filter(|_| depth > Depth::Summary) {
        document.section(format!("Changes to {}", drift.name), diff(drift));
    }
    for (run, label) in [(a, before), (b, after)] {
        if let Some(decay) = run.decay.as_ref().filter(|_| depth == Depth::Page) {
            document.section(label, Block::Curve(decay::curve(run, decay)));
        } else if depth == Depth::Verbose {
            let entries = transcript::attempts(run, "", Extent::of([a, b]));
            document.section(format!("Attempts: {label}"), Block::Entries(entries));
        }
    }
    document
}

fn side(meta: &Meta, label: &Option<String>) -> Text {
    let label = label.as_ref().map(|label| Text::from(" · ") + Tone::Strong.on(label)).unwrap_or_default();
    Text::from(format!("{} · {} · {}", meta.id.as_deref().unwrap_or_default(), meta.engine(), super::k(meta))) + label
}

/// Each side's scoreboards, over the tasks that both measured.
fn scores(comparison: &Comparison, [before, after]: [&str; 2]) -> Block {
    let board = |name: &str, [a, b]: [Tally; 2]| {
        [(before, a), (after, b)].map(|(side, tally)| ScoreRow {
            label: format!("{name}, {side}"),
            tally,
            interval: tally.interval(),
            range: None,
            note: String::new(),
        })
    };
    let boards = [
        board("Success", comparison.pooled(TaskRecord::success)),
        board("Activation", comparison.pooled(TaskRecord::activation)),
    ];
    Block::Scores(boards.into_iter().flatten().filter(|score| score.tally.total > 0).collect())
}

/// Two rates and their difference, as in `33% → 100%  +67`.
fn change(a: Tally, b: Tally) -> Text {
    let (a, b) = (a.rate(), b.rate());
    let delta = match a.zip(b).map(|(a, b)| b - a) {
        None if a.or(b).is_none() => return Text::default(),
        Some(delta) if delta > 0.0 => Tone::Good.on(format!("{:>5}", numbers::points(delta))),
        Some(delta) if delta < 0.0 => Tone::Bad.on(format!("{:>5}", numbers::points(delta))),
        Some(_) => Tone::Dim.on("    ="),
        None => Tone::Dim.on("    ?"),
    };
    let [a, b] = [a, b].map(|rate| rate.map_or("–".to_owned(), numbers::percent));
    Text::from(format!("{a} → {b:>4}")) + delta
}

pub(super) fn tasks(comparison: &Comparison) -> Block {
    let row = |&(a, b): &(&TaskRecord, &TaskRecord)| {
        let success =
            if a.is_probe() && b.is_probe() { Tone::Dim.on("trigger only") } else { change(a.success(), b.success()) };
        let strip = |task: &TaskRecord| figures::strip(&Vec::from_iter(task.attempts.iter().map(|it| it.outcome)));
        let strips = strip(a) + Tone::Dim.on(" → ") + strip(b);
        // An ablated run expects no activation, so there is nothing to set against the other's.
        let is_expected = a.activation_expected.is_some() && b.activation_expected.is_some();
        let activation = if is_expected { change(a.activation(), b.activation()) } else { Text::default() };
        let is_broken = comparison.conclusion.broken_tasks.contains(&*a.task_name);
        let name = Text::from(a.title()) + Tone::Bad.on(if is_broken { " (broken)" } else { "" });
        let has_items = comparison.items.has_partial_credit && a.items().total + b.items().total > 0;
        let items = [a.items(), b.items()].map(|met| if met.total > 0 { numbers::counts(met) } else { "–".into() });
        let items = if has_items { items.join(" → ") } else { String::new() };
        row![Cell::linked(name, Some(gallery::anchor(comparison.b, b))), strips, success, items, activation]
    };
    let [success, items, activation] = ["Success", "Items met", "Activation"].map(|name| (name, Fit::Number));
    let columns = [("Task", Fit::Wraps), ("Attempts", Fit::Wraps), success, items, activation];
    Block::Table(Table::new(&columns, comparison.tasks.pairs.iter().map(row)).without_empty_columns())
}

pub(super) fn turns(pairs: &[TurnPair], [a, b]: [&str; 2]) -> Block {
    let row = |pair: &TurnPair| {
        let verdict = verdict::word(pair.verdict);
        let delta = pair.test.delta.map_or_else(figures::unknown, |delta| numbers::points(delta).into());
        row![pair.turn.to_string(), figures::rate(pair.a), figures::rate(pair.b), delta, verdict]
    };
    let [turn, a, b, delta] = ["Turn", a, b, "Change"].map(|name| (name, Fit::Number));
    Block::table(&[turn, a, b, delta, ("Verdict", Fit::Whole)], pairs.iter().map(row))
}

fn usage(a: &Totals, b: &Totals) -> Vec<(&'static str, Text)> {
    let line = |pick: fn(&Totals) -> Option<f64>, write: fn(f64) -> String| {
        let [before, after] = [a, b].map(|totals| pick(totals).map_or("unknown".to_owned(), write));
        let delta = pick(a).zip(pick(b)).map(|(a, b)| format!("  {}", numbers::change(b - a, write)));
        Text::from(format!("{before} → {after}")) + Tone::Dim.on(delta.unwrap_or_default())
    };
    let tokens = |totals: &Totals| totals.all.spend.tokens().map(|count| count as f64);
    let mut lines = vec![
        ("All tokens", line(tokens, |count| numbers::tokens(count as u64))),
        ("All cost", line(|totals| totals.all.spend.cost_usd, numbers::dollars)),
        ("All time", line(|totals| Some(totals.all.seconds), numbers::seconds)),
    ];
    if a.all.count != b.all.count {
        let counts = Text::from(format!("{} → {}", a.all.count, b.all.count));
        lines.insert(0, ("Attempts", counts + Tone::Warn.on("  so these totals are of unequal runs")));
    }
    lines
}

fn drift_line(drift: &Drift) -> Text {
    let kind = if drift.source_kind == SourceKind::Git { "git" } else { "path" };
    let files = Tone::Dim.on(format!(" ({})", text::excerpt(&text::list(&drift.changed_files), 200)));
    Text::from(format!("{}, {kind} source, {} → {}", drift.name, drift.a_ref, drift.b_ref)) + files
}

fn diff(drift: &Drift) -> Block {
    let (a, b) = drift.snapshots;
    let of_file = |file: &&str| {
        let (before, after) = (a.content(file), b.content(file));
        let diff = TextDiff::from_lines(&*before, &*after);
        diff.unified_diff().header(&format!("A/{file}"), &format!("B/{file}")).to_string()
    };
    Block::Diff(text::abridge(&drift.changed_files.iter().map(of_file).collect::<String>(), DIFF_BYTES).into_owned())
}
