//! One ceiling over all the paid calls of a command, however many run at once.
//!
//! A call's cost is known only afterwards, so each first reserves the most that a call like it has
//! cost so far, and starts only if that fits beside what is spent and reserved. The first of its
//! kind has nothing to go by, and so runs alone. A cost is booked as soon as its call returns. The
//! ceiling is therefore passed by at most what the calls in flight cost over their reservations.
//!
//! Half a conversation measures nothing. So one starts only if all of it is likely to fit, beside the
//! rest of those that are under way.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Sum;
use std::mem::discriminant;
use std::ops::Add;

use super::{Callee, JobId, Kind, PaidCall};
use crate::base::events::Events;
use crate::base::spend::Spend;
use crate::base::{Error, Result};

/// The ceiling that takes over from a default cost ceiling where there are no costs.
const DEFAULT_TOKENS: u64 = 5_000_000;
const MOST_UNACCOUNTED: u32 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Ceiling {
    pub cost: Option<f64>,
    /// Whether the user left `cost` at its default.
    pub is_default: bool,
    pub tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Amount {
    cost: f64,
    tokens: u64,
}

impl From<Spend> for Amount {
    fn from(spend: Spend) -> Self {
        Self { cost: spend.cost_usd.unwrap_or(0.0), tokens: spend.tokens().unwrap_or(0) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cost: self.cost + other.cost, tokens: self.tokens.saturating_add(other.tokens) }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

impl Amount {
    fn max(self, other: Self) -> Self {
        Self { cost: self.cost.max(other.cost), tokens: self.tokens.max(other.tokens) }
    }

    fn times(self, factor: f64) -> Self {
        Self { cost: self.cost * factor, tokens: (self.tokens as f64 * factor) as u64 }
    }
}

pub(super) enum Decision {
    Go,
    Wait,
    Refuse(String),
}

/// `None` where the price is not known yet.
type Reservation = Option<Amount>;

#[derive(Debug, Default)]
pub struct Budget {
    ceiling: Ceiling,
    spent: Amount,
    in_flight: BTreeMap<JobId, Reservation>,
    /// What is reserved for the verdicts on attempts that have started, so that new attempts leave room for them.
    set_aside: BTreeMap<JobId, VecDeque<Reservation>>,
    /// The calls that each conversation under way may still make.
    rest: BTreeMap<JobId, Vec<PaidCall>>,
    dearest: BTreeMap<PaidCall, Amount>,
    /// Whether a call has had no price, under a cost ceiling that the user set.
    lacks_prices: bool,
    /// Calls that reported nothing, and had no reservation to be charged instead.
    unaccounted: u32,
}

impl Budget {
    pub fn new<'a>(ceiling: Ceiling, callees: impl IntoIterator<Item = &'a Callee>, events: &Events) -> Result<Self> {
        let mut budget = Self { ceiling, ..Self::default() };
        let callees = Vec::from_iter(callees);
        if let Some(Callee { backend, .. }) = callees.iter().find(|callee| !callee.reports_tokens) {
            if ceiling.tokens.is_some() || ceiling.cost.is_some() && !ceiling.is_default {
                return Err(Error::environment(format!("{backend} reports no tokens, so no ceiling can be kept"))
                    .hint("limit the run with --k and --timeout"));
            } else if ceiling.cost.is_some() {
                events.warn(format!("{backend} reports no tokens, so its calls count for nothing in the ceiling"));
            }
        }
        if ceiling.cost.is_some()
            && let Some(Callee { backend, .. }) = callees.iter().find(|it| it.reports_tokens && !it.reports_cost)
        {
            if !ceiling.is_default {
                return Err(Error::environment(format!("{backend} reports no cost, so --max-cost cannot be kept"))
                    .hint("use --max-tokens"));
            }
            events.warn(budget.count_tokens_instead(backend));
        }
        Ok(budget)
    }

    /// Reserves the first call of a job, and keeps room for the `rest` of its conversation and for its `verdicts`.
    pub(super) fn start(&mut self, job: JobId, call: &PaidCall, rest: &[PaidCall], verdicts: &[PaidCall]) -> Decision {
        if let Some(why) = self.why_untrackable() {
            return Decision::Refuse(why);
        }
        let price = self.dearest.get(call).copied();
        let mut later: Vec<_> = verdicts.iter().map(|verdict| self.dearest.get(verdict).copied()).collect();
        // An attempt may never need its verdicts. The rest of a panel is always asked, so other jobs wait to learn its price.
        later.retain(|price| price.is_some() || call.kind == Kind::Verdict);
        let of_rest = if self.rest.is_empty() {
            // No other conversation could finish instead, so a guess must not keep this one from starting.
            rest.iter().filter_map(|call| self.dearest.get(call)).copied().sum()
        } else {
            self.likely_total(rest)
        };
        let needed = price.map(|price| price + of_rest + later.iter().flatten().copied().sum());
        let others = self.rest.values().map(|rest| Some(self.likely_total(rest)));
        let reserved = self.in_flight.values().chain(self.set_aside.values().flatten()).copied().chain(others);
        let decision = self.decide(if rest.is_empty() { "call" } else { "conversation" }, needed, reserved);
        if matches!(decision, Decision::Go) {
            self.in_flight.insert(job, price);
            self.set_aside.insert(job, later.into());
            if !rest.is_empty() && !self.is_unlimited() {
                self.rest.insert(job, rest.to_vec());
            }
        }
        decision
    }

    /// Reserves a further call of a job that is under way. What other jobs have set aside does not
    /// count here, or two verdicts could each wait for the other.
    pub(super) fn proceed(&mut self, job: JobId, call: &PaidCall) -> Decision {
        if call.kind == Kind::Verdict {
            self.rest.remove(&job);
        } else if let Some(why) = self.why_untrackable() {
            return Decision::Refuse(why);
        }
        let price = self.likely_price(call);
        let decision = self.decide("call", price, self.in_flight.values().copied());
        if matches!(decision, Decision::Go) {
            self.in_flight.insert(job, price);
            if let Some(later) = self.set_aside.get_mut(&job).filter(|_| call.kind == Kind::Verdict) {
                later.pop_front();
            }
            if let Some(rest) = self.rest.get_mut(&job)
                && let Some(index) = rest.iter().position(|planned| planned == call)
            {
                rest.remove(index);
            }
        }
        decision
    }

    /// The most that a call like this has cost. A turn that no conversation has reached yet is guessed from
    /// the earlier ones, as if its price grew in step with its number, as the context does.
    fn likely_price(&self, call: &PaidCall) -> Reservation {
        let (None, Some(number)) = (self.dearest.get(call), call.kind.turn()) else {
            return self.dearest.get(call).copied();
        };
        let is_alike =
            |other: &PaidCall| other.callee == call.callee && discriminant(&other.kind) == discriminant(&call.kind);
        let (mut dearest, mut reached) = (None, 1);
        for (other, &price) in self.dearest.iter().filter(|(other, _)| is_alike(other)) {
            dearest = Some(price.max(dearest.unwrap_or_default()));
            reached = reached.max(other.kind.turn().unwrap_or(1));
        }
        dearest.map(|dearest| dearest.times(f64::from(number.max(reached)) / f64::from(reached)))
    }

    fn likely_total(&self, calls: &[PaidCall]) -> Amount {
        calls.iter().filter_map(|call| self.likely_price(call)).sum()
    }

    fn is_unlimited(&self) -> bool {
        self.ceiling.cost.is_none() && self.ceiling.tokens.is_none()
    }

    fn why_untrackable(&self) -> Option<String> {
        if self.lacks_prices {
            Some("the CLI has no price for this model, so --max-cost cannot be kept; use --max-tokens".into())
        } else if self.unaccounted >= MOST_UNACCOUNTED && !self.ceiling.is_default && !self.is_unlimited() {
            Some(format!("{MOST_UNACCOUNTED} calls have reported no usage, so the ceiling cannot be kept"))
        } else {
            None
        }
    }

    fn decide(&self, what: &str, needed: Reservation, reserved: impl Iterator<Item = Reservation>) -> Decision {
        if self.is_unlimited() {
            return Decision::Go;
        }
        let mut after = self.spent + needed.unwrap_or_default();
        let (mut is_alone, mut is_known) = (true, needed.is_some());
        for reservation in reserved {
            after = after + reservation.unwrap_or_default();
            is_alone = false;
            is_known &= reservation.is_some();
        }
        match self.why_over(what, after) {
            None if is_alone || is_known => Decision::Go,
            Some(why) if is_alone => Decision::Refuse(why),
            // The other calls may cost less than they reserved, or show a price.
            _ => Decision::Wait,
        }
    }

    fn why_over(&self, what: &str, after: Amount) -> Option<String> {
        let Amount { cost, tokens } = self.spent;
        match (self.ceiling.cost, self.ceiling.tokens) {
            (Some(most), _) if after.cost > most + 1e-9 || cost >= most => {
                Some(format!("${cost:.4} is spent, and another {what} would not fit under --max-cost {most}"))
            }
            (_, Some(most)) if after.tokens > most || tokens >= most => {
                Some(format!("{tokens} tokens are spent, and another {what} would not fit under --max-tokens {most}"))
            }
            _ => None,
        }
    }

    /// Books what a call cost, and gives a warning if the ceiling has had to change. A call that
    /// reported nothing, as after a kill, is taken to have cost its reservation.
    pub(super) fn book(&mut self, job: JobId, call: &PaidCall, spend: Spend) -> Option<String> {
        let reserved = self.in_flight.remove(&job).flatten();
        let actual = if spend.usage.is_some() { spend.into() } else { reserved.unwrap_or_default() };
        self.spent = self.spent + actual;
        self.unaccounted += u32::from(spend.usage.is_none() && reserved.is_none());
        if actual.tokens > 0 {
            let dearest = self.dearest.entry(call.clone()).or_default();
            *dearest = dearest.max(actual);
        }
        if self.ceiling.cost.is_some() && spend.cost_usd.is_none() && spend.tokens() > Some(0) {
            if self.ceiling.is_default {
                return Some(self.count_tokens_instead("this model"));
            }
            self.lacks_prices = true;
        }
        None
    }

    /// Keeps room for the verdicts that `job` may ask for next.
    pub(super) fn expect(&mut self, job: JobId, verdicts: &[PaidCall]) {
        self.set_aside.insert(job, verdicts.iter().map(|verdict| self.dearest.get(verdict).copied()).collect());
    }

    /// Frees the reservation of a call that has cost nothing.
    pub(super) fn cancel(&mut self, job: JobId) {
        self.in_flight.remove(&job);
        self.set_aside.remove(&job);
    }

    /// Frees all that `job` has reserved.
    pub(super) fn release(&mut self, job: JobId) {
        self.cancel(job);
        self.rest.remove(&job);
    }

    /// Gives up a default cost ceiling, and says what is in force instead.
    fn count_tokens_instead(&mut self, who: &str) -> String {
        let tokens = *self.ceiling.tokens.get_or_insert(DEFAULT_TOKENS);
        self.ceiling.cost = None;
        format!(
            "{who} reports no cost, so the default --max-cost is not in force; the ceiling is --max-tokens {tokens}"
        )
    }
}
