//! The report of an experiment: a row for each skill, worst first, and what to look at next.

use indexmap::IndexSet;

use super::transcript::{self, Extent};
use super::{comparison, decay, failures, figures, items, next_steps, verdict};
use crate::base::text;
use crate::report::document::{Block, Cell, Depth, Document, Fit, Table, Text, Tone};
use crate::report::numbers;
use crate::results::analysis::compare::{Comparison, Measure, Standing, Verdict};
use crate::results::analysis::experiment::{self, ExperimentResults, Paid};
use crate::results::analysis::group::{ArmComparison, Group};
use crate::results::record::{Attempt, Meta, Run};

/// With more columns of figures than this, each engine has a table of its own.
const MOST_COLUMNS: usize = 4;

pub fn document(results: &ExperimentResults, depth: Depth) -> Document {
    let specs = results.by_spec();
    let Some(Run { meta, .. }) = results.runs.first() else { return super::sentence("No spec was run.") };
    let engines: IndexSet<_> = results.groups.iter().map(|group| group.base.meta.requested_engine()).collect();
    // A run with no attempt does not know which model would have answered.
    let answered = |engine: &String| {
        let of_engine = results.runs.iter().map(|run| &run.meta).filter(|meta| meta.requested_engine() == *engine);
        of_engine.max_by_key(|meta| meta.agent.resolved_model.is_some()).map(Meta::engine)
    };
    let shown: IndexSet<_> = engines.iter().filter_map(answered).collect();
    let mut facts = vec![text::list(shown), super::k(meta), text::count(results.runs.len(), "run")];
    facts.extend(meta.scope.shard.map(|shard| format!("shard {shard}")));
    facts.extend((!meta.scope.task_patterns.is_empty()).then(|| "some tasks".to_owned()));
    let ablated: IndexSet<_> = results.groups.iter().flat_map(|group| &group.base.meta.ablated).collect();
    facts.extend((!ablated.is_empty()).then(|| format!("without {}", text::list(ablated))));
    let skills: IndexSet<_> =
        results.runs.iter().map(|run| run.meta.under_test.as_ref().unwrap_or(&run.meta.spec)).collect();
    let title = if skills.len() == 1 { skills[0].clone() } else { text::count(skills.len(), "skill") };
    let mut document = Document::new(title, &facts);
    caveats(results, &mut document);

    let columns: Vec<_> = engines.iter().map(|engine| Column::all(results, engine)).collect();
    if engines.len() == 1 || columns.iter().map(Vec::len).sum::<usize>() <= MOST_COLUMNS {
        document.add(table(results, &specs, &columns.concat(), engines.len() > 1));
    } else {
        for (engine, columns) in engines.iter().zip(&columns) {
            document.section(engine, table(results, &specs, columns, false));
        }
    }
    if specs.len() > 1 {
        add_standings(results, &mut document);
    } else {
        add_comparisons(results, depth, &mut document);
    }
    super::choices::add(results.groups.iter().map(|group| group.base), depth, &mut document);
    super::answers::add(results.runs, depth, &mut document);
    for group in &results.groups {
        super::sections::add(group, results, &mut document);
    }
    super::review::add_each(results.runs, depth, &mut document);
    for run in results.runs.iter().filter(|_| specs.len() == 1 || depth > Depth::Summary) {
        let name = experiment::arm_name(&run.meta, results.runs);
        super::judge::add_doubts(run, &format!("Verdicts to check in {name}"), depth, &mut document);
        if run.meta.is_base() {
            let heading = if results.groups.len() > 1 { format!("Files made in {name}") } else { "Files".to_owned() };
            super::files::add_table(run, &heading, depth, &mut document);
        }
    }
    super::drafts::add(results.runs, &mut document);
    add_paid(results, &mut document);
    next_steps::add(results, &specs, &mut document);
    if depth > Depth::Summary {
        add_failures(results, depth, &mut document);
    }
    if depth == Depth::Everything {
        add_transcripts(results, &mut document);
    }
    document
}

/// What went wrong in each arm that has the skill as it stands.
pub fn add_failures(results: &ExperimentResults, depth: Depth, document: &mut Document) {
    for Group { base, .. } in results.by_spec().into_iter().flatten() {
        let heading = format!("What went wrong in {}", experiment::arm_name(&base.meta, results.runs));
        match base.decay {
            Some(_) => decay::add_failures(base, &heading, document),
            None => failures::add(base, &heading, depth, document),
        }
    }
}

fn add_transcripts(results: &ExperimentResults, document: &mut Document) {
    let is_shown =
        |attempt: &Attempt| attempt.is_failure() || attempt.body.get().is_ok_and(|it| !it.changed_files.is_empty());
    let (extent, mut entries) = (Extent::of(results.runs, is_shown, Depth::Everything), Vec::new());
    let comparisons = || results.groups.iter().flat_map(|group| &group.comparisons);
    let is_copy = |run: &Run| comparisons().any(|compared| compared.is_identical && std::ptr::eq(compared.run, run));
    for (key, run) in results.runs.iter().enumerate().filter(|(_, run)| !is_copy(run)) {
        let prefix = format!("{}: ", experiment::arm_name(&run.meta, results.runs));
        entries.extend(transcript::attempts(run, key, &prefix, extent, is_shown));
    }
    document.section("Attempts that failed or made files", Block::Transcripts(entries));
}

pub(super) fn caveats(results: &ExperimentResults, document: &mut Document) {
    let runs = results.runs;
    if runs.iter().any(|run| run.meta.rehearsal) {
        document.warn(super::REHEARSAL);
    }
    let cut_short = runs.iter().filter(|run| run.meta.completion.interrupted || !run.meta.scope.until_sure);
    let stops: IndexSet<_> = cut_short.filter_map(|run| run.meta.completion.stopped.as_ref()).collect();
    for why in stops {
        let count = runs.iter().filter(|run| run.meta.completion.stopped.as_ref() == Some(why)).count();
        document.warn(format!("{count} of {} stopped before the end: {why}.", text::count(runs.len(), "run")));
    }
    let Paid { unusable_attempts, attempts, reused_attempts, .. } = results.paid;
    if unusable_attempts > 0 {
        let all = text::count(attempts + reused_attempts, "attempt");
        document.warn(format!(
            "{unusable_attempts} of {all} gave no verdict. A score that they could change is given as a range."
        ));
    }
    document.warn_of(results.warnings.clone());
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

    fn cell(&self, results: &ExperimentResults, groups: &[Group]) -> Option<Cell> {
        let group = groups.iter().find(|group| group.base.meta.requested_engine() == self.engine)?;
        // An attempt is linked from the figure that it counts against.
        let links = |run: &Run, counts: fn(&Attempt) -> bool| {
            let key = results.runs.iter().position(|other| std::ptr::eq(other, run)).unwrap_or_default();
            run.tasks.iter().enumerate().flat_map(|(index, task)| transcript::links(key, index, task, counts)).collect()
        };
        let has_success = group.base.tasks.iter().any(|task| !task.is_probe());
        Some(match &self.figure {
            Figure::Success if has_success => Cell {
                links: links(group.base, Attempt::has_failed),
                ..figures::rate_or_range(group.success.tally, group.success.unknown)
            },
            Figure::Activation if group.base.tasks.iter().any(|task| task.activation_expected.is_some()) => {
                let counts = if has_success { Attempt::has_wrong_activation } else { Attempt::is_failure };
                Cell {
                    links: links(group.base, counts),
                    ..figures::rate_or_range(group.activation.tally, group.activation.unknown)
                }
            }
            Figure::Items if group.credit.is_partial => figures::share(group.credit.tally),
            Figure::Success | Figure::Items | Figure::Activation => return None,
            Figure::Arm(name) => {
                let compared = group.comparisons.iter().find(|compared| compared.name() == *name)?;
                let links = if compared.is_identical { Vec::new() } else { links(compared.run, Attempt::is_failure) };
                Cell { links, ..change(compared, group).into() }
            }
        })
    }
}

fn table(results: &ExperimentResults, specs: &[&[Group]], columns: &[Column], names_engines: bool) -> Block {
    let heading = |column: &Column| match column.heading() {
        (name, fit) if names_engines => (format!("{}\n{name}", column.engine), fit),
        heading => heading,
    };
    let row = |groups: &&[Group]| {
        let cells = columns.iter().map(|column| column.cell(results, groups).unwrap_or_default());
        [experiment::spec_name(&groups[0].base.meta, results.runs).into()].into_iter().chain(cells).collect()
    };
    let columns = [("Skill".to_owned(), Fit::Wraps)].into_iter().chain(columns.iter().map(heading));
    Block::Table(Table { columns: columns.collect(), rows: specs.iter().map(row).collect() })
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
        Standing::Regressed if conclusion.alarms.iter().all(|alarm| alarm.fall.task_name.is_some()) => {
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

/// For several specs: how many comparisons came out which way.
fn add_standings(results: &ExperimentResults, document: &mut Document) {
    let comparisons = || {
        results.groups.iter().flat_map(|group| &group.comparisons).filter(|compared| !compared.has_nothing_to_compare())
    };
    let arms: IndexSet<_> = comparisons().map(|compared| compared.name()).collect();
    for arm in arms {
        let mut standings: Vec<_> =
            comparisons().filter(|compared| compared.name() == arm).map(ArmComparison::standing).collect();
        standings.sort();
        let counts = standings.chunk_by(PartialEq::eq).map(|same| format!("{} {}", same.len(), word(same[0])));
        document.say(Tone::Strong.on(format!("Compared with {arm}:")) + format!(" {}.", text::list(counts)));
    }
    if comparisons().any(|compared| compared.standing() == Standing::Doubtful) {
        document.say("Among so many comparisons, one that may have regressed could be chance, and fails no gate. Run it alone to find out.");
    }
    let idle = results.groups.iter().map(|group| group.idle.items_always_met.len() + group.idle.items_never_met.len());
    if let count @ 1.. = idle.sum() {
        let items = text::count::<usize>(count, "item");
        document.say(
            Tone::Dim.on(format!(
                "{items} passed in every arm or in none, and so told nothing. `caliper compare` names them."
            )),
        );
    }
}

/// For one spec: each comparison, task by task.
fn add_comparisons(results: &ExperimentResults, depth: Depth, document: &mut Document) {
    for group in results.groups.iter().filter(|group| !group.base.meta.completion.gave_up) {
        for compared in group.comparisons.iter().filter(|compared| !compared.has_nothing_to_compare()) {
            let comparison = &compared.comparison;
            add_headline(compared, results, document);
            if compared.is_identical {
                continue;
            }
            verdict::add_figures(comparison, document);
            document.add(comparison::tasks(comparison));
            items::add_moved(&comparison.items.moved, group.base, depth, document);
            for note in &comparison.notices.notes {
                document.say(note.as_str());
            }
            verdict::add_method(comparison, document);
        }
        items::add_idle(&group.idle, group.base, depth, document);
    }
}

/// Opens the section of one comparison with its answer.
pub(super) fn add_headline(compared: &ArmComparison, results: &ExperimentResults, document: &mut Document) {
    let engine = compared.run.meta.requested_engine();
    let engine = if results.groups.len() > 1 { format!(", on {engine}") } else { String::new() };
    let (tone, headline) = verdict::headline(&compared.comparison);
    document.section(format!("Compared with {}{engine}", compared.name()), Block::Callout(tone, headline));
}

fn word(standing: Standing) -> &'static str {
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

/// Adds what the runs have cost.
pub(super) fn add_paid(ExperimentResults { paid, runs, .. }: &ExperimentResults, document: &mut Document) {
    let noun = if runs.iter().any(|run| run.decay.is_some()) { "conversation" } else { "attempt" };
    document.add(Block::Facts(paid_facts(paid, noun, runs.iter().any(|run| run.meta.rehearsal))));
    if let Some(run) = runs.iter().find(|run| run.meta.scope.until_sure && !run.meta.completion.interrupted) {
        document.say(super::savings(paid.saved_attempts, run.meta.scope.k));
    }
}

pub(super) fn paid_facts(paid: &Paid, noun: &str, is_rehearsal: bool) -> Vec<(&'static str, Text)> {
    let mut parts = vec![text::count(paid.attempts, noun)];
    if paid.attempts > 0 {
        parts.push(super::usage::spent(paid.spend, paid.unpriced_attempts > 0));
    }
    let reused = (paid.reused_attempts > 0).then(|| format!("; {} more reused or shared", paid.reused_attempts));
    let label = if is_rehearsal { "As scripted" } else { "Paid for" };
    let mut facts = vec![(label, Text::from(parts.join(" · ")) + Tone::Dim.on(reused.unwrap_or_default()))];
    let of_user = |spend| Tone::Dim.on(format!("the simulated user: {}", super::usage::spent(spend, false)));
    facts.extend(paid.user_spend.map(|spend| ("Of that", of_user(spend))));
    facts
}
