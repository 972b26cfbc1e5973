//! The ids of runs, experiments and tunings. Each is the second at which it started, with a number if that was taken.

use jiff::Timestamp;
use jiff::civil::DateTime;

const FORMAT: &str = "%Y-%m-%dT%H-%M-%SZ";

/// When something started. Those of one second are `…Z`, `…Z-2`, … `…Z-10`, in that order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Start {
    second: i64,
    number: u32,
}

impl Start {
    pub fn at(time: Timestamp) -> Self {
        Self { second: time.as_second(), number: 1 }
    }

    /// `None` if `id` is a name that somebody chose.
    pub fn of(id: &str) -> Option<Self> {
        let (time, suffix) = id.split_at(id.find('Z')? + 1);
        let time = jiff::tz::Offset::UTC.to_timestamp(DateTime::strptime(FORMAT, time).ok()?).ok()?;
        let number = if suffix.is_empty() { 1 } else { suffix.strip_prefix('-')?.parse().ok()? };
        Some(Self { number, ..Self::at(time) })
    }
}

/// The ids to try for something that starts now.
pub fn candidates() -> impl Iterator<Item = String> {
    let second = Timestamp::now().strftime(FORMAT).to_string();
    std::iter::once(second.clone()).chain((2..).map(move |n: u32| format!("{second}-{n}")))
}
