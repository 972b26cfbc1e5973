//! One brake for all workers: when the provider throttles one, none starts until the wait is over.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How often a throttled call is tried again.
pub const MOST_RETRIES: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

pub struct Pace {
    not_before: watch::Sender<Instant>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { not_before: watch::Sender::new(Instant::now()) }
    }
}

impl Pace {
    pub fn hold(&self, delay: Duration) {
        let until = Instant::now() + delay.min(LONGEST_DELAY);
        self.not_before.send_modify(|not_before| *not_before = until.max(*not_before));
    }

    /// Holds for a delay that doubles with `retries`, or for the provider's if that is longer.
    pub fn back_off(&self, retries: u32, asked: Option<Duration>) -> Duration {
        let delay = (FIRST_DELAY * 2_u32.pow(retries)).max(asked.unwrap_or_default());
        self.hold(delay);
        delay
    }

    pub async fn wait(&self, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            let until = *self.not_before.borrow();
            if until <= Instant::now() {
                return;
            }
            // Up to a quarter of a second apart, so that the workers do not all return at once.
            let jitter = Duration::from_millis(uuid::Uuid::new_v4().as_bytes()[0].into());
            stop.run_until_cancelled(tokio::time::sleep_until(until + jitter)).await;
        }
    }
}
