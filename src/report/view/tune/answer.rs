//! The first line of the report of `tune`.

use crate::base::{limits, text};
use crate::report::document::{Answer, Tone};
use crate::report::numbers;
use crate::results::analysis::compare::{Fall, Measure};
use crate::results::analysis::sections::Blocker;
use crate::results::analysis::tuning::{FalseActivations, Proof};
use crate::results::record::tuning::Goal;
use crate::workflow::tune::outcome::{Tokens, TuningResult, TuningVerdict};
use crate::workflow::tune::search::CandidateStatus;

pub fn of(outcome: &TuningResult) -> Answer {
    let (goal, results, number) =
        (outcome.goal, &outcome.held_out.results, outcome.held_out.candidate.unwrap_or_default());
    let (unit, body) = (goal.unit(), outcome.body.as_ref());
    let why_keep = match outcome.verdict {
        TuningVerdict::Tested(Proof::Won) => {
            return Answer::new(Tone::Good, format!("Use candidate {number}. {}", gain(outcome)));
        }
        TuningVerdict::Tested(Proof::Unmeasured) => {
            return Answer::new(
                Tone::Warn,
                format!("Cannot tell: too many attempts gave no verdict to prove candidate {number}."),
            );
        }
        TuningVerdict::Unfinished => {
            return Answer::new(Tone::Warn, "Stopped before the end, so nothing is recommended.");
        }
        TuningVerdict::Tested(Proof::TriggersOnOthers) => {
            let rise = results.iter().find_map(|it| it.false_activations).map(describe_rise).unwrap_or_default();
            format!("Candidate {number} also triggers on other prompts: with it, {rise}.")
        }
        TuningVerdict::Tested(Proof::Breaks) => {
            format!(
                "Candidate {number} breaks a task: {}.",
                body.and_then(|it| it.broken).map(fell).unwrap_or_default()
            )
        }
        TuningVerdict::Tested(Proof::Worse) => {
            let loss = results.iter().find_map(|it| it.loss).map(|loss| format!(": {}", fell(loss)));
            format!("Candidate {number} does worse on the held-out {unit}s{}.", loss.unwrap_or_default())
        }
        TuningVerdict::Tested(Proof::NoGain) => format!("Candidate {number} does no better on the held-out {unit}s."),
        TuningVerdict::Tested(Proof::Unproven) => unproven(outcome),
        TuningVerdict::Tested(Proof::Untested) if goal == Goal::Body => no_room(outcome),
        TuningVerdict::Tested(Proof::Untested) => untested(body.and_then(|body| body.blocker)),
        TuningVerdict::TooNoisy => too_noisy(outcome),
        TuningVerdict::NoBetterCandidate => no_better_candidate(outcome).to_owned(),
        TuningVerdict::NothingToLearn => nothing_to_learn(outcome).to_owned(),
    };
    let kept =
        if body.is_some_and(|body| body.is_of_rules) { outcome.tuned.clone() } else { format!("the {}", goal.text()) };
    Answer::new(Tone::Strong, format!("Keep {kept}. {why_keep}"))
}

fn gain(outcome: &TuningResult) -> String {
    let fresh = format!("on {}s that played no part in picking it", outcome.goal.unit());
    match (outcome.goal, &outcome.body) {
        (Goal::Shorten { margin }, Some(body)) => {
            let Tokens { original, candidate } = body.tokens;
            let saved = original - candidate.unwrap_or(original);
            format!(
                "It saves about {} in each {} ({}), and is no worse, to within {margin} points, {fresh}.",
                text::count(saved, "token"),
                if body.is_of_rules { "request" } else { "use" },
                numbers::percent(saved as f64 / original as f64),
            )
        }
        (Goal::Body, _) => format!("The agent meets more items with it, {fresh}."),
        _ => format!("The agent chooses better with it, {fresh}."),
    }
}

fn fell(fall: Fall) -> String {
    let what = match fall.measure {
        Measure::Activation => "right choices of skills",
        Measure::Items => "items met",
        Measure::Success => "success",
    };
    let place = fall.task_name.map(|task| format!(" on `{task}`")).unwrap_or_default();
    format!("{what}{place} fell from {} to {}", numbers::percent(fall.a_mean), numbers::percent(fall.b_mean))
}

fn describe_rise(FalseActivations { task_name, original, candidate }: FalseActivations) -> String {
    let place = task_name.map_or_else(|| "some prompts that are not its own".to_owned(), |task| format!("`{task}`"));
    let [before, after] = [original, candidate].map(numbers::percent);
    format!("the skill takes {after} of the attempts at {place}, up from {before}")
}

fn unproven(outcome: &TuningResult) -> String {
    let (standing, doubt) = match outcome.goal.margin() {
        Some(margin) => ("keeps up", format!("a loss of {margin} points is not ruled out")),
        None => ("is ahead", "that could be chance".to_owned()),
    };
    format!(
        "Candidate {} {standing} on the held-out {}s, but {}. To go on, repeat the command with --resume --k {}.",
        outcome.held_out.candidate.unwrap_or_default(),
        outcome.goal.unit(),
        outcome.held_out.results.iter().find_map(|it| it.suspect).map_or(doubt, fell),
        2 * outcome.k
    )
}

fn too_noisy(outcome: &TuningResult) -> String {
    let k = outcome.body.as_ref().and_then(|body| body.k_needed).unwrap_or_default().min(limits::ATTEMPTS as usize);
    format!(
        "The tasks pass and fail by chance too often to rule out a loss of {} points in {} rounds. Make them steadier \
         first, with --body. Or start anew with a wider --margin, or go on with --resume --k {k}, for up to {} attempts.",
        outcome.goal.margin().unwrap_or_default(),
        outcome.k,
        2 * k * outcome.held_out.prompts.len() * outcome.engines.len(),
    )
}

fn no_room(outcome: &TuningResult) -> String {
    let why = if outcome.held_out.results.iter().all(|it| it.all.original.rate() == Some(1.0)) {
        "the original met every item there. Add more tasks like those that go wrong for you"
    } else {
        "where the original failed there, the skill did not load, or the agent lacked a program or a file. Fix that first"
    };
    format!(
        "Candidate {} is untested, since the held-out tasks could not show a gain: {why}.",
        outcome.held_out.candidate.unwrap_or_default()
    )
}

fn untested(blocker: Option<Blocker>) -> String {
    match blocker {
        Some(Blocker::SeldomRead(task)) => format!(
            "The skill loaded in under half of the attempts at `{task}`, so that task could not show a loss. Fix the \
             description first, or say with `activates` that the task is not for the skill."
        ),
        Some(Blocker::FailsAnyway) => {
            "The tasks fail even with the whole text, so they could not show a loss. Fix that first, with --body."
                .to_owned()
        }
        None => "No task exercises any of it, so no cut could be shown to be harmless.".to_owned(),
    }
}

fn no_better_candidate(outcome: &TuningResult) -> &'static str {
    match outcome.goal {
        _ if outcome.candidates.is_empty() => "The rewriter proposed no edit.",
        _ if outcome.candidates.iter().all(|it| it.status == CandidateStatus::Unfit) => {
            "No candidate was fit to be tried."
        }
        Goal::Description => "No candidate did better on the prompts to learn from without also triggering on others.",
        Goal::Body => "No candidate did better on the tasks to learn from without breaking one.",
        Goal::Shorten { .. } => "No shorter candidate kept up on the tasks to learn from.",
    }
}

fn nothing_to_learn(outcome: &TuningResult) -> &'static str {
    match outcome.goal {
        Goal::Description => {
            "The agent chose right on every prompt to learn from, so there is no miss to fix. Add more prompts like \
             those that go wrong for you."
        }
        _ if outcome.learning.original.rate() == Some(1.0) => {
            "The agent met every item of the tasks to learn from, so there is no failure to fix. Add more tasks like \
             those that go wrong for you."
        }
        _ => {
            "No edit could fix the failures at the tasks to learn from. In each, the skill did not load, or the agent \
             lacked a program or a file."
        }
    }
}
