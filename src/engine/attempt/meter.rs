//! Adds up what the attempts of a run cost, and projects the total from that.

use std::sync::{Mutex, PoisonError};

use crate::agent::Services;
use crate::base::events::Event;
use crate::base::spend::Spend;

/// Each attempt has a weight, which is the guess at its tokens. A probe that ends at once thus says little of the rest.
pub struct Meter {
    total_weight: f64,
    /// The weight of the finished attempts, and what they cost.
    finished: Mutex<(f64, Spend)>,
}

impl Meter {
    pub fn new(total_weight: f64) -> Self {
        Self { total_weight, finished: Mutex::default() }
    }

    pub(super) fn add(&self, weight: f64, cost: Spend, services: &Services) {
        let mut finished = self.finished.lock().unwrap_or_else(PoisonError::into_inner);
        let (weight, spend) = (finished.0 + weight, finished.1 + cost);
        *finished = (weight, spend);
        let (projection, is_scripted) = ((self.total_weight / weight).max(1.0), services.scripted_model.is_some());
        services.events.emit(Event::Spent { spend, projection, is_scripted });
    }
}
