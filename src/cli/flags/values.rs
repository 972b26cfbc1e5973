//! The checks on the values of flags.

use std::time::Duration;

use crate::base::{Error, Result, limits};

/// `items` without the repeats.
pub fn distinct<T: Clone + PartialEq>(items: &[T]) -> Vec<T> {
    let is_first = |(index, item): &(usize, &T)| !items[..*index].contains(item);
    items.iter().enumerate().filter(is_first).map(|(_, item)| item.clone()).collect()
}

/// A whole number from 1 to `most`.
pub fn count(flag: &str, value: i64, most: u32) -> Result<u32> {
    let count = u32::try_from(value).ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| Error::input(format!("{flag} must be from 1 to the limit of {most}, not {value}")))
}

pub fn seconds(flag: &str, value: i64) -> Result<Duration> {
    Ok(Duration::from_secs(count(flag, value, limits::TIMEOUT_SECONDS)?.into()))
}

pub fn rate(flag: &str, value: Option<f64>) -> Result<Option<f64>> {
    match value {
        Some(rate) if !(0.0..=1.0).contains(&rate) => {
            Err(Error::input(format!("{flag} must be from 0 to 1, not {rate}")).hint("80% is written 0.8"))
        }
        _ => Ok(value),
    }
}
