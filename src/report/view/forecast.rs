//! What a command is likely to cost: in full for `--dry-run`, and in one line before a run.

use super::figures;
use crate::base::text;
use crate::engine::plan::calls::CallForecast;
use crate::engine::plan::forecast::{Estimate, Forecast, Forecasts, RoughEstimate, TaskForecast};
use crate::report::document::{Block, Cell, Document, Fit, Text, Tone, row};
use crate::report::numbers;

const DRY_RUN: &str = "dry run, nothing is spent";
const REHEARSAL: &str = "Rehearsal: the estimate comes from earlier rehearsals, not from a real model.";
const AT_THE_CAP: &str =
    "These figures are for the cap, --k. With --until-sure, a clear answer takes far fewer attempts.";

pub fn document(forecast: &Forecast) -> Document {
    let mut document = Document::new(&forecast.spec, &[forecast.engine.clone(), DRY_RUN.to_owned()]);
    if forecast.rehearsal {
        document.warn(REHEARSAL);
    }
    let row = |task: &TaskForecast| {
        let judged = if task.judged { "yes" } else { "no" };
        [&task.title, &task.to_run.to_string(), &task.reused.to_string(), judged].map(Cell::from).into()
    };
    let columns = [("Task", Fit::Wraps), ("To run", Fit::Number), ("Reused", Fit::Number), ("Judged", Fit::Whole)];
    document.add(Block::table(&columns, forecast.tasks.iter().map(row)));
    let counts = [forecast.to_run, forecast.reused];
    add_totals(&mut document, forecast.turns, counts, forecast.estimate.as_ref(), forecast.rough);
    if forecast.until_sure {
        document.say(AT_THE_CAP);
    }
    document
}

pub fn of_experiment(all: &Forecasts) -> Document {
    let mut document = Document::new("Experiment", &[text::count(all.runs.len(), "run"), DRY_RUN.to_owned()]);
    if all.runs.iter().any(|run| run.rehearsal) {
        document.warn(REHEARSAL);
    }
    let row = |run: &Forecast| {
        let tokens = match (run.estimate.as_ref().and_then(|estimate| estimate.tokens), run.rough) {
            _ if run.is_shared => Tone::Dim.on("the same as another arm"),
            _ if run.to_run == 0 => Text::default(),
            (Some(tokens), _) => numbers::tokens(tokens).into(),
            (None, rough) => rough.map_or_else(figures::unknown, |rough| range(rough).into()),
        };
        let [tasks, to_run, reused] = [run.tasks.len(), run.to_run, run.reused].map(|count| count.to_string());
        row![run.name.as_str(), tasks, to_run, reused, tokens]
    };
    let [tasks, to_run, reused, tokens] = ["Tasks", "To run", "Reused", "Tokens"].map(|name| (name, Fit::Number));
    document.add(Block::table(&[("Run", Fit::Wraps), tasks, to_run, reused, tokens], all.runs.iter().map(row)));
    let turns = all.runs.first().and_then(|run| run.turns);
    add_totals(&mut document, turns, [all.to_run, all.reused], all.estimate.as_ref(), all.rough);
    if all.runs.iter().any(|run| run.until_sure) {
        document.say(AT_THE_CAP);
    }
    document
}

/// The line that comes before the first attempt, if there is any to make.
pub fn announcement(all: &Forecasts) -> Option<String> {
    let first = all.runs.first().filter(|_| all.to_run > 0)?;
    let count = text::count(all.to_run, noun(first.turns));
    let count = if first.until_sure { format!("Up to {count}") } else { count };
    let known = all.estimate.as_ref().filter(|estimate| estimate.tokens.is_some());
    let known = known.map(|it| format!("{}, going by earlier runs", about(it.tokens, it.cost_usd, None).plain()));
    let rough = all.rough.map(|rough| format!("roughly {}", amounts(rough)));
    Some(match (first.rehearsal, known, rough) {
        (true, None, Some(rough)) => format!("{count} to rehearse, at no cost. A real run would take {rough}."),
        (true, ..) => format!("{count} to rehearse, at no cost."),
        (false, known, rough) => {
            format!("{count} to run: {}.", Vec::from_iter(known.into_iter().chain(rough)).join(", and "))
        }
    })
}

/// The line that comes before the calls that draft the tests of so many `skills`.
pub fn of_drafts(skills: usize, estimate: RoughEstimate, is_rehearsal: bool) -> String {
    let drafts = text::count(skills, "draft");
    if is_rehearsal {
        format!("{drafts} to rehearse, at no cost.")
    } else {
        format!("{drafts} to write: roughly {}.", amounts(estimate))
    }
}

fn noun(turns: Option<u32>) -> &'static str {
    if turns.is_some() { "conversation" } else { "attempt" }
}

/// `1.2k to 4.0k tokens, $0.10 to $0.40 at list prices`, without what is unknown.
fn amounts(rough: RoughEstimate) -> String {
    let cost = rough.cost_usd.map(|cost| format!(", {} at list prices", cost.map(numbers::dollars).join(" to ")));
    format!("{} tokens{}", range(rough), cost.unwrap_or_default())
}

pub fn of_calls(forecast: &CallForecast) -> Document {
    let mut document = Document::new(&forecast.spec, &[forecast.engine.clone(), DRY_RUN.to_owned()]);
    if forecast.rehearsal {
        document.warn("Rehearsal: the model is scripted, and the estimate says nothing of a real one.");
    }
    let mut facts = vec![("Plan", format!("{} to make", text::count(forecast.calls, "call")).into())];
    if let Some(tokens) = forecast.tokens {
        facts.push(("Estimate", about(Some(tokens), forecast.cost_usd, None)));
    }
    document.add(Block::Facts(facts));
    document.say(Tone::Dim.on(forecast.basis));
    document
}

/// `about 1.2k tokens, $0.40, 12.0s`, without what is unknown.
fn about(tokens: Option<u64>, cost_usd: Option<f64>, seconds: Option<f64>) -> Text {
    let tokens = tokens.map(|count| format!("{} tokens", numbers::tokens(count)));
    let parts = [tokens, cost_usd.map(numbers::dollars), seconds.map(numbers::seconds)];
    format!("about {}", text::list(parts.into_iter().flatten())).into()
}

fn range(RoughEstimate { tokens: [low, high], .. }: RoughEstimate) -> String {
    format!("{} to {}", numbers::tokens(low), numbers::tokens(high))
}

fn add_totals(
    document: &mut Document,
    turns: Option<u32>,
    [to_run, reused]: [usize; 2],
    estimate: Option<&Estimate>,
    rough: Option<RoughEstimate>,
) {
    let noun = noun(turns);
    let length = turns.map(|turns| format!(" of {}", text::count(turns, "turn"))).unwrap_or_default();
    let mut facts = vec![("Plan", format!("{}{length} to run, {reused} reused", text::count(to_run, noun)).into())];
    if let Some(estimate) = estimate {
        let amounts = about(estimate.tokens, estimate.cost_usd, Some(estimate.wall_seconds));
        let basis = format!(", going by {}", text::count(estimate.based_on_attempts, &format!("earlier {noun}")));
        facts.push(("Estimate", amounts + Tone::Dim.on(basis)));
    }
    if let Some(rough) = rough {
        let more = if estimate.is_some() { " more" } else { "" };
        let why = format!(", for {} with no earlier run to go by", text::count(rough.attempts, noun));
        facts.push(("Roughly", Text::from(format!("{}{more}", amounts(rough))) + Tone::Dim.on(why)));
    }
    document.add(Block::Facts(facts));
    if rough.is_some() {
        document.say(Tone::Dim.on(RoughEstimate::basis()));
    }
}
