//! Adds up what the attempts of a run cost, and projects the total from that.

use std::sync::{Mutex, PoisonError};

use crate::agent::Services;
use crate::base::events::Event;
use crate::base::spend::Spend;
use crate::results::record::Attempt;

/// Each attempt has a weight, which is the guess at its tokens. A probe that ends at once thus says little of the rest.
pub struct Meter {
    total_weight: f64,
    finished: Mutex<Finished>,
}

#[derive(Default)]
struct Finished {
    weight: f64,
    spend: Spend,
    /// Whether an agent gave tokens and no cost, so that the dollars are only the judge's.
    lacks_a_cost: bool,
}

impl Meter {
    pub fn new(total_weight: f64) -> Self {
        Self { total_weight, finished: Mutex::default() }
    }

    /// Adds an attempt, of whose cost `paid_before` was an earlier command's.
    pub(super) fn add(&self, weight: f64, attempt: &Attempt, paid_before: Spend, services: &Services) {
        let mut finished = self.finished.lock().unwrap_or_else(PoisonError::into_inner);
        finished.weight += weight;
        finished.spend += attempt.whole_spend().since(paid_before);
        finished.lacks_a_cost |= attempt.spend.usage.is_some() && attempt.spend.cost_usd.is_none();
        let spend = Spend { cost_usd: finished.spend.cost_usd.filter(|_| !finished.lacks_a_cost), ..finished.spend };
        let projection = (self.total_weight / finished.weight).max(1.0);
        services.events.emit(Event::Spent { spend, projection, is_scripted: services.scripted_model.is_some() });
    }
}
