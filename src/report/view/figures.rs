//! How numbers and outcomes are written.

use crate::base::outcome::{Outcome, TimeoutKind};
use crate::report::document::{Cell, Text, Tone};
use crate::results::analysis::stats::{Interval, TOLERANCE, Tally};

/// A longer strip is summed up by outcome.
const LONGEST_STRIP: usize = 12;

/// Never 0% or 100% for a rate that is neither.
pub fn percent(rate: f64) -> String {
    match rate * 100.0 {
        share if share > 0.0 && share < 0.5 => "<1%".to_owned(),
        share if (99.5..100.0).contains(&share) => ">99%".to_owned(),
        share => format!("{share:.0}%"),
    }
}

/// A difference of rates, in percentage points. Never 0 for one that is not.
pub fn points(delta: f64) -> String {
    match delta * 100.0 {
        _ if delta.abs() < TOLERANCE => "0".to_owned(),
        points if points.abs() < 0.1 => format!("{:+.2}", points.abs().max(0.01).copysign(points)),
        points if points.abs() < 0.95 => format!("{points:+.1}"),
        points => format!("{:+}", points.round()),
    }
}

/// The same, in the colour of a gain or of a loss.
pub fn signed(delta: f64) -> Text {
    let tone = if delta > 0.0 { Tone::Good } else { Tone::Bad };
    tone.on(points(delta))
}

/// A difference of amounts, with a minus only if what is written is not zero.
pub fn change(delta: f64, write: fn(f64) -> String) -> String {
    let size = write(delta.abs());
    format!("{}{size}", if delta < 0.0 && size != write(0.0) { "-" } else { "+" })
}

pub fn counts(tally: Tally) -> String {
    if tally.total == 0 { String::new() } else { format!("{}/{}", tally.passed, tally.total) }
}

pub fn interval(interval: Option<Interval>) -> String {
    interval.map(|range| format!("{:.0}–{:.0}%", range.low * 100.0, range.high * 100.0)).unwrap_or_default()
}

/// `50 to 100%`: what a rate could be, since some attempts have no verdict.
pub fn range(Interval { low, high }: Interval) -> String {
    let [low, high] = [low, high].map(percent);
    if low == high { high } else { format!("{} to {high}", low.trim_end_matches('%')) }
}

pub fn range_text(interval: Interval) -> Text {
    tone(interval.low).on(range(interval))
}

/// As [`rate`], unless so many `unknown` attempts make it a range.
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
    tally.rate().map_or_else(unknown, |rate| tone(rate).on(percent(rate)))
}

/// `2/3 67%`.
pub fn rate(tally: Tally) -> Cell {
    let Some(rate) = tally.rate() else { return unknown().into() };
    Cell {
        text: Tone::Dim.on(counts(tally)) + tone(rate).on(format!(" {:>4}", percent(rate))),
        gauge: Some(tally),
        links: Vec::new(),
    }
}

/// The same for items, with no gauge, whose interval would take them to be independent.
pub fn share(tally: Tally) -> Cell {
    Cell { gauge: None, ..rate(tally) }
}

/// How often something happened that never should. `None` if it had no chance to.
pub fn lapses(tally: Tally) -> Option<Text> {
    let tone = if tally.passed == 0 { Tone::Good } else { Tone::Bad };
    Some(Tone::Dim.on(counts(tally)) + tone.on(format!(" {:>4}", percent(tally.rate()?))))
}

pub fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub fn bytes(count: u64) -> String {
    match count {
        ..1000 => format!("{count} B"),
        1000..999_950 => format!("{:.1} kB", count as f64 / 1e3),
        _ => format!("{:.1} MB", count as f64 / 1e6),
    }
}

pub fn dollars(amount: f64) -> String {
    if amount < 0.1 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

pub fn seconds(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_reaches_all_or_nothing() {
        assert_eq!([0.0, 0.001, 0.667, 0.999, 1.0].map(percent), ["0%", "<1%", "67%", ">99%", "100%"]);
        assert_eq!([1e-12, 1e-6, -0.004, 0.0096, -0.666].map(points), ["0", "+0.01", "-0.4", "+1", "-67"]);
        assert_eq!([999, 1000, 999_949, 999_950].map(tokens), ["999", "1.0k", "999.9k", "1.00M"]);
    }
}
