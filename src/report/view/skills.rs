//! The table of an experiment: a row for each skill, and a column for each figure on each engine.

use indexmap::IndexSet;

use super::{figures, gallery, verdict};
use crate::base::text;
use crate::report::document::{Block, Cell, Document, Fit, Table, Text, Tone};
use crate::report::numbers;
use crate::results::analysis::compare::{Comparison, Measure, Standing, Verdict};
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::group::{ArmComparison, Group};

/// With more columns of figures than this, each engine has a table of its own.
const MOST_COLUMNS: usize = 4;

pub fn add(results: &ExperimentResults, specs: &[&[Group]], engines: &IndexSet<String>, document: &mut Document) {
    let columns: Vec<_> = engines.iter().map(|engine| Column::all(results, engine)).collect();
    if columns.iter().all(Vec::is_empty) {
        return;
    } else if engines.len() == 1 || columns.iter().map(Vec::len).sum::<usize>() <= MOST_COLUMNS {
        return document.add(table(results, specs, &columns.concat(), engines.len() > 1));
    }
    for (engine, columns) in engines.iter().zip(&columns) {
        document.add(Block::Subheading(Tone::Strong.on(engine)));
        document.add(table(results, specs, columns, false));
    }
}

#[derive(Clone)]
struct Column<'a> {
    engine: &'a str,
    figure: Figure,
}

#[derive(Clone)]
enum Figure {
    Success,
    Items,
    Activation,
    /// The comparison with the arm that has this [`ArmComparison::name`].
    Arm(String),
}

impl<'a> Column<'a> {
    /// The columns in which some skill has something to show on `engine`.
    fn all(results: &ExperimentResults, engine: &'a str) -> Vec<Self> {
        let groups = || results.groups.iter().filter(|group| group.base.meta.requested_engine() == engine);
        let tasks = || groups().flat_map(|group| &group.base.tasks);
        let graded = groups().filter(|group| !group.base.tasks.iter().all(|task| task.shows_answer));
        let arms: IndexSet<_> = graded.flat_map(|group| &group.comparisons).map(|compared| compared.name()).collect();
        let success = tasks().any(|task| !task.is_probe()).then_some(Figure::Success);
        let activation = tasks().any(|task| task.activation_expected.is_some()).then_some(Figure::Activation);
        let items = groups().any(|group| group.credit.is_partial).then_some(Figure::Items);
        let figures = success.into_iter().chain(items).chain(activation).chain(arms.into_iter().map(Figure::Arm));
        figures.map(|figure| Self { engine, figure }).collect()
    }

    fn heading(&self) -> (String, Fit) {
        match &self.figure {
            Figure::Success => ("Success".to_owned(), Fit::Number),
            Figure::Items => ("Items met".to_owned(), Fit::Number),
            Figure::Activation => ("Activation".to_owned(), Fit::Number),
            Figure::Arm(name) => (format!("{name} → current"), Fit::Wraps),
        }
    }

    fn cell(&self, groups: &[Group]) -> Option<Cell> {
        let group = groups.iter().find(|group| group.base.meta.requested_engine() == self.engine)?;
        let tasks = || group.base.tasks.iter();
        Some(match &self.figure {
            Figure::Success if tasks().any(|task| !task.is_probe()) => {
                figures::rate_or_range(group.success.tally, group.success.unknown)
            }
            Figure::Activation if tasks().any(|task| task.has_activation()) => {
                figures::rate_or_range(group.activation.tally, group.activation.unknown)
            }
            Figure::Items if group.credit.is_partial => figures::share(group.credit.tally),
            Figure::Success | Figure::Items | Figure::Activation => return None,
            Figure::Arm(name) => change(group.comparisons.iter().find(|it| it.name() == *name)?, group).into(),
        })
    }
}

fn table(results: &ExperimentResults, specs: &[&[Group]], columns: &[Column], names_engines: bool) -> Block {
    let heading = |column: &Column| match column.heading() {
        (name, fit) if names_engines => (format!("{}\n{name}", column.engine), fit),
        heading => heading,
    };
    let row = |groups: &&[Group]| {
        let cells = columns.iter().map(|column| column.cell(groups).unwrap_or_default());
        let base = groups[0].base;
        let name = Cell::linked(experiment::spec_name(&base.meta, results.runs), gallery::anchor_of_worst(base));
        [name].into_iter().chain(cells).collect()
    };
    let are_rules = results.runs.iter().all(|run| run.meta.rules_under_test().is_some());
    let columns = [(if are_rules { "Rules" } else { "Skill" }.to_owned(), Fit::Wraps)]
        .into_iter()
        .chain(columns.iter().map(heading));
    Block::Table(Table { columns: columns.collect(), rows: specs.iter().map(row).collect() }.without_empty_columns())
}

/// `33% → 100%  improved`: success in another arm and with the skill as it stands, and what that comes to.
/// It gives only the change where the comparison's rate is not that of the row, as when it leaves out some tasks.
fn change(compared: &ArmComparison, group: &Group) -> Text {
    let comparison = &compared.comparison;
    if compared.is_identical {
        return Tone::Dim.on("unchanged");
    } else if group.base.meta.completion.gave_up {
        return Tone::Warn.on("cannot tell");
    }
    let shown = if comparison.test(Measure::Success).tasks > 0 { Measure::Success } else { Measure::Activation };
    let test = comparison.test(shown);
    let Some((a, b)) = test.a_mean.zip(test.b_mean) else {
        return if compared.has_nothing_to_compare() { Text::default() } else { Tone::Dim.on("not measured") };
    };
    let board = if shown == Measure::Success { group.success } else { group.activation };
    let is_certain = test.a_range.or(test.b_range).or(board.range).is_none();
    let rates = Text::from(match board.tally.rate().map(numbers::percent) {
        Some(of_row) if is_certain && of_row == numbers::percent(b) => {
            format!("{:>4} → {of_row:>4}", numbers::percent(a))
        }
        _ => verdict::change_in_points(&test),
    });
    rates + remark(comparison, shown) + Tone::Dim.on(if shown == Measure::Activation { " (activation)" } else { "" })
}

/// The standing, with the measure that it rests on if that is not the one `shown`.
fn remark(comparison: &Comparison, shown: Measure) -> Text {
    let conclusion = &comparison.conclusion;
    let about = |verdict: Verdict| {
        let mut measures = [shown, Measure::Items, Measure::Activation].into_iter();
        match measures.find(|&measure| comparison.test(measure).verdict == verdict) {
            Some(measure) if measure != shown => format!("  {measure} {}", word(conclusion.standing)),
            _ => format!("  {}", word(conclusion.standing)),
        }
    };
    match conclusion.standing {
        Standing::Regressed if !conclusion.has_alarm_in_totals() => {
            Tone::Bad.on(format!("  {} broke", text::count(conclusion.broken_tasks.len(), "task")))
        }
        Standing::Regressed => Tone::Bad.on(about(Verdict::Regressed)),
        Standing::Doubtful => Tone::Warn.on(about(Verdict::Regressed)),
        Standing::Improved => Tone::Good.on(about(Verdict::Improved)),
        Standing::NoWorse => Tone::Good.on("  no worse"),
        Standing::Unmeasured => Tone::Warn.on("  cannot tell"),
        Standing::Inconclusive | Standing::Unchanged => Text::default(),
    }
}

pub fn word(standing: Standing) -> &'static str {
    match standing {
        Standing::Regressed => "regressed",
        Standing::Doubtful => "may have regressed",
        Standing::Improved => "improved",
        Standing::NoWorse => "no worse",
        Standing::Inconclusive => "inconclusive",
        Standing::Unmeasured => "not measured",
        Standing::Unchanged => "unchanged",
    }
}
