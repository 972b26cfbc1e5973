//! One ceiling over all the paid calls of a command, however many run at once.
//!
//! A call's cost is known only afterwards, so each first reserves the most that a call of its kind
//! has cost so far, and starts only if that fits beside what is spent and reserved. The first call
//! of a kind has nothing to go by, and so runs alone. The ceiling is therefore passed by at most
//! what the calls in flight cost over their reservations.

use std::collections::HashMap;
use std::ops::Add;
use std::sync::Arc;

use tokio::sync::watch;

use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::events::Events;
use crate::spend::Spend;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// With its retries and its judge.
    Attempt,
    Turn,
    Judge,
    Planner,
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

impl Amount {
    fn max(self, other: Self) -> Self {
        Self { cost: self.cost.max(other.cost), tokens: self.tokens.max(other.tokens) }
    }
}

#[derive(Debug, Default)]
struct Ledger {
    ceiling: Ceiling,
    spent: Amount,
    /// By ticket. `None` for a call that is the first of its kind.
    reserved: HashMap<u64, Option<Amount>>,
    tickets: u64,
    dearest: HashMap<Kind, Amount>,
    /// Whether a call has had no price, under a cost ceiling that the user set.
    is_blind: bool,
    /// Calls that reported nothing, and had no reservation to be charged instead.
    unaccounted: u32,
}

enum Answer {
    Go(u64),
    Wait,
    No(String),
}

impl Ledger {
    fn reserve(&mut self, kind: Kind, at_least: Amount) -> Answer {
        let Ceiling { cost, tokens, .. } = self.ceiling;
        if self.is_blind {
            return Answer::No(
                "the CLI has no price for this model, so --max-cost cannot be kept; use --max-tokens".into(),
            );
        }
        if self.unaccounted >= MOST_UNACCOUNTED && !self.ceiling.is_default && (cost.is_some() || tokens.is_some()) {
            return Answer::No(format!(
                "{MOST_UNACCOUNTED} calls have reported no usage, so the ceiling cannot be kept"
            ));
        }
        let needed = self.dearest.get(&kind).map(|dearest| dearest.max(at_least));
        let after =
            self.reserved.values().flatten().fold(self.spent + needed.unwrap_or_default(), |sum, held| sum + *held);
        let refusal = match (cost, tokens) {
            (None, None) => None,
            (Some(cost), _) if after.cost > cost + 1e-9 || self.spent.cost >= cost => Some(format!(
                "${:.4} is spent, and another call would not fit under --max-cost {cost}",
                self.spent.cost
            )),
            (_, Some(tokens)) if after.tokens > tokens || self.spent.tokens >= tokens => Some(format!(
                "{} tokens are spent, and another call would not fit under --max-tokens {tokens}",
                self.spent.tokens
            )),
            _ if self.reserved.values().any(Option::is_none) || (needed.is_none() && !self.reserved.is_empty()) => {
                return Answer::Wait;
            }
            _ => None,
        };
        match refusal {
            // The calls in flight may cost less than they reserved.
            Some(_) if !self.reserved.is_empty() => Answer::Wait,
            Some(why) => Answer::No(why),
            None => {
                self.tickets += 1;
                self.reserved.insert(self.tickets, needed);
                Answer::Go(self.tickets)
            }
        }
    }

    /// A call that reported nothing, as after a kill, is taken to have cost its reservation.
    fn settle(&mut self, ticket: u64, kind: Kind, spend: Spend) {
        let reserved = self.reserved.remove(&ticket).flatten();
        let actual = if spend.usage.is_some() { spend.into() } else { reserved.unwrap_or_default() };
        self.spent = self.spent + actual;
        self.unaccounted += u32::from(spend.usage.is_none() && reserved.is_none());
        if actual.tokens > 0 {
            let dearest = self.dearest.entry(kind).or_default();
            *dearest = dearest.max(actual);
        }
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

#[derive(Clone)]
pub struct Budget {
    ledger: Arc<watch::Sender<Ledger>>,
    events: Events,
}

/// Dropped unsettled, it counts as never having started.
pub struct Reservation {
    budget: Budget,
    ticket: u64,
    kind: Kind,
}

impl Budget {
    pub fn new<'a>(ceiling: Ceiling, agents: impl IntoIterator<Item = &'a Agent>, events: &Events) -> Result<Self> {
        let mut ledger = Ledger { ceiling, ..Ledger::default() };
        if let Some(agent) = agents.into_iter().find(|agent| ceiling.cost.is_some() && !agent.facts().reports_cost) {
            let name = agent.engine.name();
            if !ceiling.is_default {
                return Err(Error::environment(format!("{name} reports no cost, so --max-cost cannot be kept"))
                    .hint("use --max-tokens"));
            }
            events.warn(ledger.count_tokens_instead(name));
        }
        Ok(Self { ledger: Arc::new(watch::Sender::new(ledger)), events: events.clone() })
    }

    /// Waits until a call fits, or says why it never will. Cancel-safe.
    pub async fn reserve(&self, kind: Kind, at_least: Spend) -> Result<Reservation, String> {
        let mut settled = self.ledger.subscribe();
        loop {
            let mut answer = Answer::Wait;
            self.ledger.send_if_modified(|ledger| {
                answer = ledger.reserve(kind, at_least.into());
                false
            });
            match answer {
                Answer::Go(ticket) => return Ok(Reservation { budget: self.clone(), ticket, kind }),
                Answer::No(why) => return Err(why),
                Answer::Wait => _ = settled.changed().await,
            }
        }
    }
}

impl Reservation {
    pub fn settle(self, spend: Spend) {
        self.budget.ledger.send_modify(|ledger| {
            ledger.settle(self.ticket, self.kind, spend);
            if ledger.ceiling.cost.is_some() && spend.cost_usd.is_none() && spend.tokens() > Some(0) {
                match ledger.ceiling.is_default {
                    true => self.budget.events.warn(ledger.count_tokens_instead("this model")),
                    false => ledger.is_blind = true,
                }
            }
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.ledger.send_if_modified(|ledger| ledger.reserved.remove(&self.ticket).is_some());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;
    use crate::spend::Tokens;

    /// Runs calls of these sizes, `workers` at a time. Gives what was spent, and the most by which
    /// calls in flight together went over their reservations.
    fn simulate(ceiling: u64, workers: usize, calls: &[u64]) -> (u64, u64) {
        let mut ledger =
            Ledger { ceiling: Ceiling { tokens: Some(ceiling), ..Ceiling::default() }, ..Ledger::default() };
        let (mut waiting, mut flying, mut excess) = (calls.iter().peekable(), VecDeque::new(), 0);
        loop {
            if flying.len() < workers
                && let Some(&&size) = waiting.peek()
                && let Answer::Go(ticket) = ledger.reserve(Kind::Turn, Amount::default())
            {
                waiting.next();
                flying.push_back((
                    ticket,
                    size,
                    size.saturating_sub(ledger.reserved[&ticket].unwrap_or_default().tokens),
                ));
                excess = excess.max(flying.iter().map(|call| call.2).sum());
            } else if let Some((ticket, size, _)) = flying.pop_front() {
                ledger.settle(ticket, Kind::Turn, Spend::new(Tokens::new(size, 0, 0, 0), None));
            } else {
                return (ledger.spent.tokens, excess);
            }
        }
    }

    #[test]
    fn equal_calls_fill_the_ceiling_and_never_pass_it() {
        assert_eq!(simulate(500, 8, &[100; 20]).0, 500);
        assert_eq!(simulate(599, 8, &[100; 20]).0, 500);
        assert_eq!(simulate(10, 8, &[100; 20]).0, 100);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_overshoot_is_bounded(ceiling in 1..3000_u64, workers in 1..9_usize, calls in prop::collection::vec(1..300_u64, 0..40)) {
            let (spent, excess) = simulate(ceiling, workers, &calls);
            prop_assert!(spent <= ceiling + excess);
        }
    }
}
