//! The report of `tune`: the answer, the diff, the held-out figures, and then the candidates.

mod answer;
mod body;

use super::{experiment, figures, forecast, spending, verdict};
use crate::base::{host, text};
use crate::report::document::{Block, Cell, Depth, Document, Entry, Fit, Item, Passage, Table, Text, Tone, row};
use crate::report::numbers;
use crate::results::record::tuning::Goal;
use crate::workflow::tune::forecast::TuningForecast;
use crate::workflow::tune::outcome::{Breakdown, Edited, Figures, Sides, Tried, TuningResult, TuningVerdict, Version};
use crate::workflow::tune::search::CandidateStatus;

pub fn document(outcome: &TuningResult, depth: Depth) -> Document {
    let (learning, held_out, unit) =
        (outcome.learning.prompts.len(), outcome.held_out.prompts.len(), outcome.goal.unit());
    let split = format!("{} to learn from, {held_out} held out", text::count(learning, unit));
    let mut document = Document::new(&outcome.tuned, &[&outcome.engines[..], &[split]].concat());
    if outcome.rehearsal {
        document.warn(super::REHEARSAL);
    }
    document.warnings.clone_from(&outcome.warnings);
    document.answer = Some(answer::of(outcome));
    outcome.body.iter().for_each(|it| body::add_causes(it, &mut document));
    if let Some(diff) = &outcome.diff {
        let heading = if outcome.recommended.is_some() { "The change" } else { "The change that was tested" };
        document.section(heading, Block::Diff(diff.clone()));
    }
    outcome.body.iter().for_each(|it| body::add_edits(it, &mut document));
    let scores = if outcome.body.is_some() { "Results" } else { "Right choices" };
    for results in &outcome.held_out.results {
        let engine = if outcome.engines.len() > 1 { format!(", on {}", results.engine) } else { String::new() };
        document.section(format!("{scores} on the held-out {unit}s{engine}"), held_out_table(results));
        add_test(results, outcome, &mut document);
    }
    outcome.body.iter().for_each(|it| body::add_untested(it, depth, &mut document));
    if outcome.learning.original.total > 0 || !outcome.candidates.is_empty() {
        document.section(format!("{scores} on the {unit}s to learn from"), candidates(outcome, depth));
    }
    if !outcome.held_out.results.is_empty() {
        document.say(Tone::Dim.on("These figures picked the candidate, so they flatter it. Trust the held-out ones."));
    }
    if outcome.verdict == TuningVerdict::NothingToLearn {
        add_nothing_to_learn(outcome, &mut document);
    }
    let mut facts = experiment::paid_facts(&outcome.paid, "attempt", outcome.rehearsal);
    let whose =
        if outcome.goal.margin().is_some() { "the rewriter, and finding what is untested" } else { "the rewriter" };
    let of_rewriter = Tone::Dim.on(format!("{whose}: {}", spending::spent(outcome.rewriter_spend, false)));
    facts.extend(outcome.rewriter_spend.usage.map(|_| ("Of that", of_rewriter)));
    document.add(Block::Facts(facts));
    if outcome.written {
        let files = text::list_with_and(outcome.written_to.iter().map(|path| host::shown(path)));
        document.say(format!(
            "The new {} is written to {files}.",
            if outcome.body.is_some() { "text" } else { "description" }
        ));
    } else if outcome.recommended.is_some() {
        document.say("Nothing was changed. To apply it at no further cost, repeat the command with --resume --write.");
    }
    document
}

fn add_nothing_to_learn(outcome: &TuningResult, document: &mut Document) {
    if outcome.goal == Goal::Description {
        document.say(
            Tone::Dim.on(
                "Only the agent's first choice counts here. A run of the spec also shows a skill that loads later.",
            ),
        );
    } else if let Some(run) =
        outcome.learning.reference.as_ref().filter(|_| outcome.learning.original.rate() < Some(1.0))
    {
        let command = Some(format!("caliper report {} --failed", text::shell_word(run)));
        document.next_steps.push(Item { text: "Read what the failures point at:".into(), command });
    }
}

fn held_out_table(results: &Figures) -> Block {
    let (heading, kinds) = match results.breakdown {
        Breakdown::Description { own, neighbours, others } => (
            "Prompts",
            vec![
                ("Meant for the skill", own),
                ("Meant for a neighbour", neighbours),
                ("Not meant for the skill", others),
                ("All", results.all),
            ],
        ),
        Breakdown::Body { success, activation, .. } => {
            ("Measure", vec![("Items met", results.all), ("Success", success), ("Activation", activation)])
        }
    };
    let row = |(kind, Sides { original, candidate }): (&str, Sides)| {
        (original.total + candidate.total > 0)
            .then(|| vec![kind.into(), figures::rate(original), figures::rate(candidate)])
    };
    let columns = [(heading, Fit::Wraps), ("Original", Fit::Number), ("Candidate", Fit::Number)];
    Block::table(&columns, kinds.into_iter().filter_map(row))
}

fn add_test(results: &Figures, outcome: &TuningResult, document: &mut Document) {
    let Some((delta, interval)) = results.delta.zip(results.interval) else { return };
    let (change, rounds) =
        (format!("{} points", numbers::points(delta)), text::count(outcome.held_out.rounds, "round"));
    let range = format!(" (could be {}), by a sequential test on {rounds}", verdict::range(interval));
    // A shorter body is not meant to improve anything, so "inconclusive" would mislead.
    let word = if outcome.goal.margin().is_some() { Text::default() } else { verdict::word(results.verdict) + ": " };
    let mut facts =
        vec![(if outcome.body.is_some() { "Items met" } else { "Change" }, word + change + Tone::Dim.on(range))];
    if let Breakdown::Body { success_delta, success_interval, tokens_per_attempt, .. } = results.breakdown {
        let of_success = |(delta, interval)| {
            Text::from(format!("{} points", numbers::points(delta)))
                + Tone::Dim.on(format!(" (could be {})", verdict::range(interval)))
        };
        facts.extend(success_delta.zip(success_interval).map(|change| ("Success", of_success(change))));
        facts.extend(tokens_per_attempt.map(|change| ("Tokens", verdict::tokens(change))));
    }
    document.add(Block::Facts(facts));
    let [original, candidate] = results.references.each_ref().map(|reference| text::shell_word(reference));
    let command = Passage::command("see", format!("caliper compare {original} {candidate}"));
    let title = if outcome.body.is_some() { "Task by task" } else { "Prompt by prompt" };
    document.add(Block::Entries(vec![Entry::new(Tone::Dim.on(title), vec![command])]));
}

fn candidates(outcome: &TuningResult, depth: Depth) -> Block {
    let shown = |text: &str| text::excerpt(text, if depth == Depth::Summary { 120 } else { 2000 });
    let size = |tokens: Option<usize>| tokens.map(|tokens| tokens.to_string()).unwrap_or_default();
    let row = |tried: &Tried| -> Vec<Cell> {
        let why = tried.why.unwrap_or_default();
        let is_built_on = matches!(tried.version, Version::Body(Edited { is_built_on: true, .. }));
        let result = match tried.status {
            CandidateStatus::Best => Tone::Good.on("best"),
            CandidateStatus::Unfinished => Tone::Warn.on("unfinished"),
            CandidateStatus::Unfit => Tone::Dim.on(format!("not tried: {why}")),
            CandidateStatus::TriggersOnOthers | CandidateStatus::Breaks => Tone::Bad.on(format!("dropped: {why}")),
            CandidateStatus::Dropped if is_built_on => Tone::Dim.on("built on"),
            CandidateStatus::Dropped => Tone::Dim.on("dropped"),
        };
        let (what, tokens) = match &tried.version {
            Version::Description { description } => ((*description).to_owned(), None),
            Version::Body(Edited { builds_on, edits, tokens, .. }) => {
                let base = builds_on.map(|number| format!("On top of {number}:"));
                (
                    Vec::from_iter(base.as_deref().into_iter().chain(edits.iter().map(|edit| edit.reason))).join(" "),
                    *tokens,
                )
            }
        };
        row![tried.number.to_string(), shown(&what), size(tokens), figures::rate(tried.learning), result]
    };
    let (names, what, tokens) = match &outcome.body {
        Some(body) => (["Edits", "Items met"], String::new(), Some(body.tokens.original)),
        None => (["Description", "Right"], shown(&outcome.original), None),
    };
    let original = row![Text::default(), what, size(tokens), figures::rate(outcome.learning.original), "original"];
    let columns = [
        ("#", Fit::Number),
        (names[0], Fit::Wraps),
        ("Tokens", Fit::Number),
        (names[1], Fit::Number),
        ("Result", Fit::Wraps),
    ];
    let rows = [original].into_iter().chain(outcome.candidates.iter().map(row));
    Block::Table(Table::new(&columns, rows).without_empty_columns())
}

pub fn of_forecast(tuning: &TuningForecast) -> Document {
    let mut document = forecast::of_experiment(&tuning.forecasts);
    document.title.clone_from(&tuning.skill);
    let calls = match tuning.rewriter_calls {
        0 => String::new(),
        calls => format!(" Questions to a model add up to {}.", text::count(calls, "call")),
    };
    let also = match tuning.goal {
        Goal::Description => "a probe ends once the agent has chosen",
        _ => "only a task that looks harmed is rechecked",
    };
    document.say(format!(
        "It makes no more attempts than these. Weak candidates are dropped early, a clear answer ends the held-out rounds, \
         and {also}.{calls}"
    ));
    document
}

/// The line that comes before the first attempt, if there is any to make.
pub fn announcement(tuning: &TuningForecast) -> Option<String> {
    forecast::announcement(&tuning.forecasts).map(|line| format!("Up to {line}"))
}
