//! The report of `tune`: the answer, the diff, the held-out figures, and then the candidates.

use super::{experiment, figures, forecast, spending, verdict};
use crate::base::{host, text};
use crate::report::document::{Answer, Block, Cell, Depth, Document, Entry, Fit, Passage, Text, Tone, row};
use crate::report::numbers;
use crate::results::analysis::compare::Fall;
use crate::results::analysis::tuning::{FalseActivations, Proof};
use crate::workflow::tune::forecast::TuningForecast;
use crate::workflow::tune::outcome::{Figures, Sides, Tried, TuningResult, TuningVerdict};
use crate::workflow::tune::search::CandidateStatus;

pub fn document(outcome: &TuningResult, depth: Depth) -> Document {
    let (learning, held_out) = (outcome.learning.prompts.len(), outcome.held_out.prompts.len());
    let split = format!("{} to learn from, {held_out} held out", text::count(learning, "prompt"));
    let mut document = Document::new(outcome.tuned, &[&outcome.engines[..], &[split]].concat());
    if outcome.rehearsal {
        document.warn(super::REHEARSAL);
    }
    document.warnings.clone_from(&outcome.warnings);
    let (tone, text) = answer(outcome);
    document.answer = Some(Answer { tone, text });
    if let Some(diff) = &outcome.diff {
        let heading = if outcome.recommended.is_some() { "The change" } else { "The change that was tested" };
        document.section(heading, Block::Diff(diff.clone()));
    }
    for results in &outcome.held_out.results {
        let engine = if outcome.engines.len() > 1 { format!(", on {}", results.engine) } else { String::new() };
        document.section(format!("Right choices on the held-out prompts{engine}"), held_out_table(results));
        add_test(results, outcome.held_out.rounds, &mut document);
    }
    if outcome.learning.original.total > 0 || !outcome.candidates.is_empty() {
        document.section("Right choices on the prompts to learn from", candidates(outcome, depth));
    }
    if !outcome.held_out.results.is_empty() {
        document.say(Tone::Dim.on("These figures picked the candidate, so they flatter it. Trust the held-out ones."));
    }
    if matches!(outcome.verdict, TuningVerdict::NothingToLearn) {
        document.say(
            Tone::Dim.on(
                "Only the agent's first choice counts here. A run of the spec also shows a skill that loads later.",
            ),
        );
    }
    let mut facts = experiment::paid_facts(&outcome.paid, "attempt", outcome.rehearsal);
    let of_rewriter = Tone::Dim.on(format!("the rewriter: {}", spending::spent(outcome.rewriter_spend, false)));
    facts.extend(outcome.rewriter_spend.usage.map(|_| ("Of that", of_rewriter)));
    document.add(Block::Facts(facts));
    if outcome.written {
        document.say(format!("The new description is written to {}.", host::shown(&outcome.path)));
    } else if outcome.recommended.is_some() {
        document.say("Nothing was changed. To apply it at no further cost, repeat the command with --resume --write.");
    }
    document
}

fn fell(fall: Fall) -> String {
    let place = fall.task_name.map(|task| format!(" on `{task}`")).unwrap_or_default();
    format!("right choices{place} fell from {} to {}", numbers::percent(fall.a_mean), numbers::percent(fall.b_mean))
}

fn describe_rise(FalseActivations { task_name, original, candidate }: FalseActivations) -> String {
    let place = task_name.map_or_else(|| "some prompts that are not its own".to_owned(), |task| format!("`{task}`"));
    let [before, after] = [original, candidate].map(numbers::percent);
    format!("the skill takes {after} of the attempts at {place}, up from {before}")
}

fn answer(outcome: &TuningResult) -> (Tone, String) {
    let (results, number) = (&outcome.held_out.results, outcome.held_out.candidate.unwrap_or_default());
    let keep = |why: &str| (Tone::Strong, format!("Keep the description. {why}"));
    match outcome.verdict {
        TuningVerdict::Tested(Proof::Won) => (
            Tone::Good,
            format!(
                "Use candidate {number}. The agent chooses better with it, on prompts that played no part in picking it."
            ),
        ),
        TuningVerdict::Tested(Proof::TriggersOnOthers) => {
            let rise = results.iter().find_map(|it| it.false_activations).map(describe_rise).unwrap_or_default();
            keep(&format!("Candidate {number} also triggers on other prompts: with it, {rise}."))
        }
        TuningVerdict::Tested(Proof::Worse) => keep(&format!("Candidate {number} does worse on the held-out prompts.")),
        TuningVerdict::Tested(Proof::NoGain) => {
            keep(&format!("Candidate {number} does no better on the held-out prompts."))
        }
        TuningVerdict::Tested(Proof::Unproven) => {
            let fall = results.iter().find_map(|it| it.suspect).map(fell);
            keep(&format!(
                "Candidate {number} is ahead on the held-out prompts, but {}. To go on, repeat the command with --resume --k {}.",
                fall.as_deref().unwrap_or("that could be chance"),
                2 * outcome.k
            ))
        }
        TuningVerdict::Tested(Proof::Unmeasured) => {
            (Tone::Warn, format!("Cannot tell: too many attempts gave no verdict to prove candidate {number}."))
        }
        TuningVerdict::NoBetterCandidate if outcome.candidates.iter().all(|it| it.status == CandidateStatus::Unfit) => {
            keep("No candidate was fit to be tried.")
        }
        TuningVerdict::NoBetterCandidate => {
            keep("No candidate did better on the prompts to learn from without also triggering on others.")
        }
        TuningVerdict::NothingToLearn => keep(
            "The agent chose right on every prompt to learn from, so there is no miss to fix. Add more prompts like \
             those that go wrong for you.",
        ),
        TuningVerdict::Unfinished => (Tone::Warn, "Stopped before the end, so nothing is recommended.".to_owned()),
    }
}

fn held_out_table(results: &Figures) -> Block {
    let kinds = [
        ("Meant for the skill", results.own),
        ("Meant for a neighbour", results.neighbours),
        ("Not meant for the skill", results.others),
        ("All", results.all),
    ];
    let row = |(kind, Sides { original, candidate }): (&str, Sides)| {
        (original.total + candidate.total > 0)
            .then(|| vec![kind.into(), figures::rate(original), figures::rate(candidate)])
    };
    let columns = [("Prompts", Fit::Wraps), ("Original", Fit::Number), ("Candidate", Fit::Number)];
    Block::table(&columns, kinds.into_iter().filter_map(row))
}

fn add_test(results: &Figures, rounds: u32, document: &mut Document) {
    let Some((delta, interval)) = results.delta.zip(results.interval) else { return };
    let change = format!(": {} points", numbers::points(delta));
    let range =
        format!(" (could be {}), by a sequential test on {}", verdict::range(interval), text::count(rounds, "round"));
    let [original, candidate] = results.references.each_ref().map(|reference| text::shell_word(reference));
    document.add(Block::Facts(vec![("Change", verdict::word(results.verdict) + change + Tone::Dim.on(range))]));
    let command = Passage::command("see", format!("caliper compare {original} {candidate}"));
    document.add(Block::Entries(vec![Entry::new(Tone::Dim.on("Prompt by prompt"), vec![command])]));
}

fn candidates(outcome: &TuningResult, depth: Depth) -> Block {
    let shown = |text: &str| text::excerpt(text, if depth == Depth::Summary { 120 } else { 2000 });
    let row = |tried: &Tried| -> Vec<Cell> {
        let result = match tried.status {
            CandidateStatus::Best => Tone::Good.on("best"),
            CandidateStatus::Unfinished => Tone::Warn.on("unfinished"),
            CandidateStatus::Unfit => Tone::Dim.on(format!("not tried: {}", tried.why.unwrap_or_default())),
            CandidateStatus::TriggersOnOthers => Tone::Bad.on(format!("dropped: {}", tried.why.unwrap_or_default())),
            CandidateStatus::Dropped => Tone::Dim.on("dropped"),
        };
        row![tried.number.to_string(), shown(tried.description), figures::rate(tried.learning), result]
    };
    let original = row![Text::default(), shown(outcome.original), figures::rate(outcome.learning.original), "original"];
    let columns = [("#", Fit::Number), ("Description", Fit::Wraps), ("Right", Fit::Number), ("Result", Fit::Wraps)];
    Block::table(&columns, [original].into_iter().chain(outcome.candidates.iter().map(row)))
}

pub fn of_forecast(tuning: &TuningForecast) -> Document {
    let mut document = forecast::of_experiment(&tuning.forecasts);
    document.title = tuning.skill.to_owned();
    let calls = match tuning.rewriter_calls {
        0 => String::new(),
        calls => format!(" The rewriter adds up to {}.", text::count(calls, "call")),
    };
    document.say(format!(
        "It makes no more attempts than these. Weak candidates are dropped early, a clear answer ends the held-out rounds, \
         and a probe ends once the agent has chosen.{calls}"
    ));
    document
}
