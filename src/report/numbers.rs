//! Rates, amounts and times as plain text.

use crate::results::analysis::stats::{Interval, TOLERANCE, Tally};

/// A rate as a percentage. It is never rounded to 0% or 100%.
pub fn percent(rate: f64) -> String {
    match rate * 100.0 {
        share if share > 0.0 && share < 0.5 => "<1%".to_owned(),
        share if (99.5..100.0).contains(&share) => ">99%".to_owned(),
        share => format!("{share:.0}%"),
    }
}

/// A difference of rates, in percentage points. It is never rounded to 0.
pub fn points(delta: f64) -> String {
    match delta * 100.0 {
        _ if delta.abs() < TOLERANCE => "0".to_owned(),
        points if points.abs() < 0.1 => format!("{:+.2}", points.abs().max(0.01).copysign(points)),
        points if points.abs() < 0.95 => format!("{points:+.1}"),
        points => format!("{:+}", points.round()),
    }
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
