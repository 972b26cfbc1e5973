//! Rates and outcomes as styled text.

use std::cmp::Reverse;

use crate::base::outcome::{Outcome, TimeoutKind};
use crate::report::document::{Cell, Text, Tone};
use crate::report::numbers;
use crate::results::analysis::stats::{Interval, Tally};

/// A longer strip is summed up by outcome.
const LONGEST_STRIP: usize = 12;
const MOST_NAMES: usize = 4;

/// A change in points, in the colour of a gain or of a loss.
pub fn signed(delta: f64) -> Text {
    let tone = if delta > 0.0 { Tone::Good } else { Tone::Bad };
    tone.on(numbers::points(delta))
}

pub fn range_text(interval: Interval) -> Text {
    tone(interval.low).on(numbers::range(interval))
}

/// The [`rate`] of `tally`, or the range that it could be in if some attempts are `unknown`.
pub fn rate_or_range(tally: Tally, unknown: u64) -> Cell {
    tally.range_with(unknown).map_or_else(|| rate(tally), |range| range_text(range).into())
}

pub fn tone(rate: f64) -> Tone {
    match rate {
        0.9.. => Tone::Good,
        0.5.. => Tone::Warn,
        _ => Tone::Bad,
    }
}

/// Stands for a value that was not measured.
pub fn unknown() -> Text {
    Tone::Dim.on("–")
}

pub fn rate_text(tally: Tally) -> Text {
    tally.rate().map_or_else(unknown, |rate| tone(rate).on(numbers::percent(rate)))
}

/// Counts and their rate, as in `2/3 67%`, with a gauge.
pub fn rate(tally: Tally) -> Cell {
    let Some(rate) = tally.rate() else { return unknown().into() };
    let text = Tone::Dim.on(numbers::counts(tally)) + tone(rate).on(format!(" {:>4}", numbers::percent(rate)));
    Cell { gauge: Some(tally), ..text.into() }
}

/// Counts of items and their rate. It has no gauge, whose interval would take the items to be independent.
pub fn share(tally: Tally) -> Cell {
    Cell { gauge: None, ..rate(tally) }
}

/// How often something happened that never should. `None` if it had no chance to.
pub fn mistakes(tally: Tally) -> Option<Text> {
    let tone = if tally.passed == 0 { Tone::Good } else { Tone::Bad };
    Some(Tone::Dim.on(numbers::counts(tally)) + tone.on(format!(" {:>4}", numbers::percent(tally.rate()?))))
}

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "pass",
        Outcome::TaskFail => "fail",
        Outcome::Cheat => "cheat",
        Outcome::InfraError => "infra error",
        Outcome::Timeout(Some(TimeoutKind::Provider)) => "provider timeout",
        Outcome::Timeout(_) => "timeout",
        Outcome::JudgeError => "judge error",
        Outcome::NotChecked => "trigger only",
    }
}

pub fn mark(outcome: Outcome) -> Text {
    match outcome {
        Outcome::Pass => Tone::Good.on("✓"),
        Outcome::TaskFail => Tone::Bad.on("✗"),
        Outcome::Cheat => Tone::Bad.on("C"),
        Outcome::InfraError => Tone::Warn.on("E"),
        Outcome::AGENT_TIMEOUT => Tone::Bad.on("T"),
        Outcome::Timeout(_) => Tone::Warn.on("W"),
        Outcome::JudgeError => Tone::Warn.on("J"),
        Outcome::NotChecked => Tone::Dim.on("○"),
    }
}

/// The mark of an attempt that went wrong, even if only in its activation or a hook.
pub fn failure_mark(outcome: Outcome) -> Text {
    mark(if outcome.success() == Some(false) || outcome.is_unusable() { outcome } else { Outcome::TaskFail })
}

/// A mark for each attempt.
pub fn strip(outcomes: &[Outcome]) -> Text {
    if outcomes.len() <= LONGEST_STRIP {
        return outcomes.iter().copied().map(mark).collect();
    }
    let mut sorted = outcomes.to_vec();
    sorted.sort();
    sorted.chunk_by(PartialEq::eq).map(|same| mark(same[0]) + format!("×{} ", same.len())).collect()
}

/// Explains the marks among `outcomes`, if one of them is a letter.
pub fn legend(outcomes: impl Iterator<Item = Outcome>) -> Option<Text> {
    let seen: std::collections::BTreeSet<_> = outcomes.collect();
    let needs_one = seen.iter().any(|outcome| outcome.is_unfinished() || *outcome == Outcome::Cheat);
    let key = |(index, one)| {
        Text::from(if index == 0 { "" } else { "  " }) + mark(one) + Tone::Dim.on(format!(" {}", outcome(one)))
    };
    needs_one.then(|| seen.into_iter().enumerate().map(key).collect())
}

pub fn diff_tone(line: &str) -> Tone {
    match line.as_bytes() {
        [b'@', b'@', ..] | [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', b' ', ..] => Tone::Dim,
        [b'+', ..] => Tone::Good,
        [b'-', ..] => Tone::Bad,
        _ => Tone::Plain,
    }
}

/// `a (5), b (2)`: the names with the highest counts.
pub fn commonest<'a>(counts: impl Iterator<Item = (&'a String, u64)>) -> String {
    let mut counts: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let mut names: Vec<_> = counts.iter().take(MOST_NAMES).map(|(name, count)| format!("{name} ({count})")).collect();
    names.extend((counts.len() > MOST_NAMES).then(|| format!("{} more", counts.len() - MOST_NAMES)));
    names.join(", ")
}
