//! The report of a run of a spec.

use std::collections::BTreeSet;

use super::causes::Causes;
use super::transcript::{self, Extent};
use super::{Request, answer, failures, figures, files, gallery, judge, next_steps, review, spending};
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::engine::grade::cheat::ABLATED_READ;
use crate::report::document::{Block, Cell, Depth, Document, Fit, ScoreRow, Table, Text, Tone, row};
use crate::report::numbers;
use crate::results::analysis::activation::{self, Choice, Loads, MatrixRow, SkillRow, Takeover};
use crate::results::analysis::items::{Credit, Item};
use crate::results::analysis::rounds;
use crate::results::analysis::scores::{Repeats, Scoreboard, Usage};
use crate::results::analysis::stats::Tally;
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::{Attempt, Run, TaskRecord};

const MOST_IDLE_SKILLS: usize = 5;

pub fn document(run: &Run, request: &Request) -> Document {
    let (mut document, depth, causes) = (super::headed(&run.meta), request.depth, Causes::of([run]));
    document.answer =
        Some(if request.only_failures { answer::of_failures(&causes) } else { answer::of_run(run, &causes) });
    document.failures_by_cause = causes.counts();
    document.warnings.extend(warnings::of(run).into_iter().chain(caveats(run)));
    document.next_steps = next_steps::after_run(run, &causes, request);
    if request.only_failures {
        failures::add(&causes, |_| String::new(), request, &mut document);
        document.add(Block::Heading("The figures of these tasks".into()));
        add_figures(run, depth, &mut document);
    } else {
        add_figures(run, depth, &mut document);
        super::answers::add(std::slice::from_ref(run), depth, &mut document);
        failures::add(&causes, |_| String::new(), request, &mut document);
    }
    super::drafts::add(std::slice::from_ref(run), &mut document);
    if run.meta.rehearsal && run.meta.script.is_none() {
        idle_passes(run, &mut document);
    }
    super::add_table("Conversations", conversations(run), depth, &mut document);
    add_items(run, depth, &mut document);
    if depth == Depth::Verbose {
        super::add_table("Over j attempts", repeats(run), depth, &mut document);
    }
    review::add_each(std::slice::from_ref(run), depth, &mut document);
    judge::add_doubts(run, "Verdicts to check", depth, &mut document);
    files::add_table(run, "Files", depth, &mut document);
    spending::add(run, &mut document);
    if depth == Depth::Verbose {
        document.section("Attempts", Block::Entries(transcript::attempts(run, "", Extent::of([run]))));
    }
    document
}

/// The scoreboards, and the figures of each task and each skill.
fn add_figures(run: &Run, depth: Depth, document: &mut Document) {
    let credit = Some(Credit::of(run)).filter(|credit| credit.is_partial);
    let choices = Choice::all([run]);
    let is_a_skill = |name: &String| !name.starts_with("mcp:") && run.meta.rules.as_ref() != Some(name);
    let lacks_a_skill = run.meta.ablated.iter().any(|name| is_a_skill(name) && run.skill_lacking(name).is_none());
    let loads = MatrixRow::all(&choices).into_iter().find(|row| row.wanted == run.meta.under_test.as_slice());
    let no_activation = match loads {
        _ if lacks_a_skill => "not scored in an ablated run".to_owned(),
        Some(MatrixRow { wanted, hits, attempts, .. }) => {
            format!("not scored; {} loaded in {hits} of {}", text::list(wanted), text::count(attempts, "attempt"))
        }
        None => "not measured".to_owned(),
    };
    let mut scores = vec![score("Success", Scoreboard::of_success(run), "not measured")];
    scores.extend(credit.map(|credit| items_met(credit, run)));
    scores.push(score("Activation", Scoreboard::of_activation(run), &no_activation));
    document.add(Block::Scores(scores));
    document.add(tasks(run, credit));
    figures::legend(run.attempts().map(|attempt| attempt.outcome)).into_iter().for_each(|key| document.say(key));
    if let Some(loaded) = run.meta.setup.loaded_user_customizations.as_ref().filter(|loaded| !loaded.is_empty()) {
        document.say(Tone::Dim.on(format!("With user customizations: {}", text::list(loaded))));
    }
    if run.meta.scope.until_sure && !run.meta.completion.interrupted {
        document.say(super::savings(rounds::saved(run), run.meta.scope.k));
    }
    if run.attempts().any(|attempt| attempt.activation.passed.is_some()) {
        let (rows, idle) = skill_rows(run);
        document.add(skills(&rows));
        if idle > 0 {
            document
                .say(Tone::Dim.on(format!("{} were never wanted, and never fired.", text::count(idle, "other skill"))));
        }
    }
    if depth == Depth::Verbose || Takeover::worst(&choices).is_some() {
        super::choices::add([run], depth, document);
    }
}

/// How long each task's conversations were, and why they ended.
fn conversations(run: &Run) -> Table {
    let row = |task: &TaskRecord| {
        let logs: Vec<_> = task.attempts.iter().filter_map(|attempt| attempt.conversation.as_deref()).collect();
        let lengths = || logs.iter().map(|log| log.turns.len());
        let (fewest, most) = lengths().min().zip(lengths().max())?;
        let turns = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
        let mut endings: Vec<_> = logs.iter().map(|log| log.ended).collect();
        endings.sort();
        let counted = endings.chunk_by(PartialEq::eq).map(|same| format!("{} ({})", same[0].explanation(), same.len()));
        Some(row![task.title(), turns, text::list(counted)])
    };
    Table::new(
        &[("Task", Fit::Wraps), ("Turns", Fit::Number), ("Ended because", Fit::Wraps)],
        run.tasks.iter().filter_map(row),
    )
}

/// The warnings that are no part of the JSON, since its figures say the same.
fn caveats(run: &Run) -> Vec<Warning> {
    let mut caveats = Vec::new();
    let all = run.attempts().count();
    let unusable: Vec<_> =
        run.attempts().map(|attempt| attempt.outcome).filter(|outcome| outcome.is_unusable()).collect();
    if !unusable.is_empty() {
        let kinds = text::list(BTreeSet::from_iter(&unusable).into_iter().map(|outcome| figures::outcome(*outcome)));
        let rest = match all - unusable.len() {
            0 => "There is no score",
            _ => "A score that they could change is given as a range",
        };
        let text = format!("{} of {} gave no verdict ({kinds}). {rest}", unusable.len(), text::count(all, "attempt"));
        caveats.push(Warning { text, remedy: warnings::FOR_MISSING_VERDICTS });
    }
    if let count @ 1.. = activation::unscored_misfires(run) {
        let text = format!("{} loaded an unwanted skill and then did not finish", text::count(count, "attempt"));
        caveats.push(Warning { text, remedy: warnings::FOR_MISSING_VERDICTS });
    }
    let mut cheats = run.attempts().flat_map(|attempt| &attempt.cheat_evidence);
    if cheats.any(|evidence| evidence.starts_with(ABLATED_READ)) && !run.meta.setup.sandbox {
        let text = "the agent found an ablated skill on the disk".to_owned();
        caveats.push(Warning { text, remedy: "The sandbox, which was off, puts it out of reach." });
    }
    caveats
}

fn tasks(run: &Run, credit: Option<Credit>) -> Block {
    let is_observed = run.tasks.iter().all(|task| task.activation_expected.is_none());
    let is_weighted = run.has_uneven_weights();
    let row = |task: &TaskRecord| {
        let outcomes: Vec<_> = task.attempts.iter().map(|attempt| attempt.outcome).collect();
        let usage = Usage::of(&task.attempts);
        let rate = |tally: Tally| figures::rate_or_range(tally, outcomes.len() as u64 - tally.total);
        let unknown = |figure: Option<String>| figure.map_or_else(figures::unknown, Text::from);
        row![
            Cell::linked(task.title(), Some(gallery::anchor(run, task))),
            if outcomes.is_empty() { Tone::Dim.on("not run") } else { figures::strip(&outcomes) },
            match task.is_probe() {
                true => Tone::Dim.on(if task.shows_answer { "not graded" } else { "trigger only" }).into(),
                false => rate(task.success()),
            },
            if credit.is_some() && !task.is_probe() { figures::share(task.items()) } else { Cell::default() },
            task.weighted_score().filter(|_| is_weighted).map(numbers::percent).unwrap_or_default(),
            if is_observed { observed(task).into() } else { rate(task.activation()) },
            unknown(usage.spend.tokens().map(numbers::tokens)),
            unknown((usage.count > 0).then(|| numbers::seconds(usage.seconds)))
        ]
    };
    let activation = if is_observed { ("Loaded", Fit::Wraps) } else { ("Activation", Fit::Number) };
    let [success, items, weighted, tokens, wall] =
        ["Success", "Items met", "Weighted", "Tokens", "Wall"].map(|name| (name, Fit::Number));
    let columns = [("Task", Fit::Wraps), ("Attempts", Fit::Whole), success, items, weighted, activation, tokens, wall];
    Block::Table(Table::new(&columns, run.tasks.iter().map(row)).without_empty_columns())
}

/// What loaded, where nothing was expected. Blank where that is not known.
fn observed(task: &TaskRecord) -> Text {
    let Loads { attempts, skills } = Loads::of(task);
    match (attempts, skills.len()) {
        (0, _) => Text::default(),
        (_, 0) => Tone::Dim.on("none"),
        _ => text::list(skills.iter().map(|(name, count)| format!("{name} {count}/{attempts}"))).into(),
    }
}

/// A scoreboard as a row. `unmeasured` is what to say if there is no rate.
fn score(label: &str, board: Scoreboard, unmeasured: &str) -> ScoreRow {
    let Scoreboard { tally, interval, mean, unknown, range, .. } = board;
    let note = match (tally.rate().map(numbers::percent), mean.map(numbers::percent)) {
        (Some(_), _) if unknown > 0 => format!("{unknown} more gave no verdict, and may have passed or failed"),
        (Some(pooled), Some(mean)) if pooled != mean => format!("{mean} as the mean of the tasks, which gates use"),
        (Some(_), _) => String::new(),
        (None, _) => unmeasured.to_owned(),
    };
    ScoreRow { label: label.to_owned(), tally, interval, range, note }
}

fn items_met(Credit { tally, interval, ungraded, weighted_score, .. }: Credit, run: &Run) -> ScoreRow {
    let weighted = weighted_score.filter(|_| run.has_uneven_weights());
    let mut notes = Vec::from_iter(weighted.map(|score| format!("{} by weight", numbers::percent(score))));
    notes.extend((ungraded > 0).then(|| format!("{ungraded} more were not graded")));
    let note = if tally.total == 0 { "not measured".to_owned() } else { notes.join("; ") };
    ScoreRow { label: "Items met".to_owned(), tally, interval, range: None, note }
}

/// The skills to show, and how many idle ones are left out because there are so many.
fn skill_rows(run: &Run) -> (Vec<SkillRow>, usize) {
    let mut rows = SkillRow::all(run);
    let idle = |row: &SkillRow| row.is_idle() && run.meta.under_test.as_ref() != Some(&row.skill);
    let count = rows.iter().filter(|row| idle(row)).count();
    if count <= MOST_IDLE_SKILLS {
        return (rows, 0);
    }
    rows.retain(|row| !idle(row));
    (rows, count)
}

fn skills(rows: &[SkillRow]) -> Block {
    let row = |SkillRow { skill, wanted, unwanted }| {
        let stray = figures::mistakes(unwanted).unwrap_or_else(figures::unknown);
        row![skill, wanted.total.to_string(), figures::rate(wanted), stray]
    };
    let [wanted, hit, stray] = ["Wanted", "Fired when wanted", "Fired when not wanted"].map(|name| (name, Fit::Number));
    Block::table(&[("Skill", Fit::Wraps), wanted, hit, stray], rows.iter().cloned().map(row))
}

/// How often each item was met, in the tasks that have several. Of many items, a summary has only those that were missed.
fn add_items(run: &Run, depth: Depth, document: &mut Document) {
    let of_tasks = run.tasks.iter().map(|task| (task, Item::all(task))).filter(|(_, items)| items.len() > 1);
    let mut items: Vec<_> = of_tasks.flat_map(|(task, items)| items.into_iter().map(move |it| (task, it))).collect();
    let is_brief = depth != Depth::Verbose && items.len() > super::MOST_ROWS;
    if is_brief {
        items.retain(|(_, item)| item.tally().rate() != Some(1.0));
        items.sort_by_key(|(_, item)| std::cmp::Reverse(item.tally().total - item.tally().passed));
    }
    let mut rows = Vec::new();
    for (index, (task, item)) in items.iter().enumerate() {
        let is_repeat = index > 0 && std::ptr::eq(items[index - 1].0, *task);
        let name =
            if is_repeat { Cell::default() } else { Cell::linked(task.title(), Some(gallery::anchor(run, task))) };
        let weight = match item.weight() {
            0.0 => "not scored".to_owned(),
            weight => task.weights.as_ref().map(|_| weight.to_string()).unwrap_or_default(),
        };
        rows.push(row![name, text::excerpt(item.text, 200), weight, figures::rate(item.tally())]);
    }
    let columns = [("Task", Fit::Wraps), ("Item", Fit::Wraps), ("Weight", Fit::Number), ("Met", Fit::Number)];
    let heading = if is_brief { "Items that were missed most" } else { "Items" };
    let depth = if is_brief { Depth::Summary } else { Depth::Verbose };
    super::add_table(heading, Table::new(&columns, rows).without_empty_columns(), depth, document);
}

fn repeats(run: &Run) -> Table {
    let row = |Repeats { j, pass_at, pass_hat, tasks }| {
        let [any, all] = [pass_at, pass_hat].map(|chance| chance.map(numbers::percent).unwrap_or_default());
        [j.to_string(), any, all, tasks.to_string()].map(Cell::from).into()
    };
    let columns = ["j", "pass@j (any passes)", "pass^j (all pass)", "Tasks"].map(|name| (name, Fit::Number));
    Table::new(&columns, Repeats::all(run).into_iter().map(row))
}

/// The checks that hold although the model did nothing.
fn idle_passes(run: &Run, document: &mut Document) {
    let held = |attempt: &Attempt| {
        let checks = attempt.check_results.iter().filter(|check| check.passed == Some(true));
        let assert = (attempt.assert.passed == Some(true)).then(|| "assert".to_owned());
        let silence =
            attempt.activation.passed == Some(true) && attempt.activation.loaded.as_ref().is_none_or(Vec::is_empty);
        let silence = silence.then(|| "activates: [] (only a real model can test silence)".to_owned());
        checks.map(|check| check.check.clone()).chain(assert).chain(silence).collect::<Vec<_>>()
    };
    let mut rows = Vec::new();
    for task in &run.tasks {
        let passes = task.attempts.iter().any(|attempt| attempt.outcome == Outcome::Pass);
        for check in task.attempts.iter().flat_map(held).collect::<BTreeSet<_>>() {
            let effect = Tone::Warn.on(if passes { "the whole task passes" } else { "" });
            rows.push(row![task.title(), check, effect]);
        }
    }
    document.add(Block::Heading("Checks that prove nothing".into()));
    if rows.is_empty() {
        return document.say("None: with no script the model did nothing, and no check passed.");
    }
    document.say("With no script the model did nothing, and these pass anyway.");
    let columns = [("Task", Fit::Wraps), ("Check", Fit::Wraps), ("", Fit::Wraps)];
    document.add(Block::Table(Table::new(&columns, rows).without_empty_columns()));
}
