//! When a provider throttles one call, no other goes to it until the wait is over.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(3600);
/// For a short while after a wait, calls start this far apart, so that they do not all return at once.
const SPACING: Duration = Duration::from_millis(50);
const SPACED_FOR: Duration = Duration::from_millis(250);

/// A delay that doubles with `retries`, or the provider's if that is longer.
pub fn back_off(retries: u32, asked: Option<Duration>) -> Duration {
    (FIRST_DELAY * 2_u32.pow(retries)).max(asked.unwrap_or_default())
}

struct Hold {
    until: Instant,
    next_call: Instant,
}

/// The holds, by provider.
#[derive(Default)]
pub struct Pace(HashMap<String, Hold>);

impl Pace {
    pub fn hold(&mut self, provider: &str, delay: Duration, now: Instant) {
        let until = now + delay.min(LONGEST_DELAY);
        if self.0.get(provider).is_none_or(|hold| hold.until < until) {
            self.0.insert(provider.to_owned(), Hold { until, next_call: until });
        }
    }

    pub fn allows(&self, provider: &str, now: Instant) -> bool {
        self.0.get(provider).is_none_or(|hold| hold.next_call <= now)
    }

    pub fn note_call(&mut self, provider: &str, now: Instant) {
        if let Some(hold) = self.0.get_mut(provider)
            && now < hold.until + SPACED_FOR
        {
            hold.next_call = now + SPACING;
        }
    }

    /// When the next hold ends.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        self.0.values().map(|hold| hold.next_call).filter(|time| *time > now).min()
    }
}
