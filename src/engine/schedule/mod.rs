//! Which paid call starts when. `run`, `decay` and `regrade` all go through here.
//!
//! A job is one attempt, one conversation or one verdict. It asks before each call that it pays
//! for, and says afterwards what that cost. The [`Dispatcher`] answers: it is synchronous, and has
//! no clock and no I/O of its own. [`drive`] connects it to the jobs.

mod budget;
mod dispatcher;
mod driver;
mod pace;
mod queue;
#[cfg(test)]
mod simulations;
mod stop_reason;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::agent::backend::Fault;
use crate::agent::{Agent, Services};
use crate::base::Result;
use crate::base::spend::Spend;
pub use budget::{Budget, Ceiling};
pub use dispatcher::Dispatcher;
pub use driver::{Caller, Handle, drive, drive_grading};
pub use queue::{Lane, Pending, Queue, Remaining};
pub use stop_reason::StopReason;

/// How often a call that may work next time is made again.
const MOST_RETRIES: u32 = 2;

/// Jobs are numbered in the order in which they start.
type JobId = u64;

/// Which attempt a job is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub arm: usize,
    pub task: usize,
    /// Attempts are numbered from 1.
    pub attempt: u32,
}

/// Whom a call goes to.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Callee {
    pub backend: &'static str,
    /// The backend with its model. Calls of one kind to one engine are taken to cost alike.
    pub engine: String,
    /// Calls with the same provider are throttled together.
    pub provider: String,
    pub reports_tokens: bool,
    pub reports_cost: bool,
    /// What to do if the login is refused.
    pub log_in: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The agent's work on a task of one turn.
    Attempt,
    /// The judge's verdict on an attempt that is over. It has workers of its own.
    Verdict,
    /// The turn of this number in a conversation.
    Turn(u32),
    /// The judge's verdict on a turn of `decay`, for which the conversation waits.
    Checkpoint,
    /// What a simulated user says after the turn of this number.
    Reply(u32),
    Plan,
}

impl Kind {
    /// The turn that a call belongs to, if its price grows with the conversation.
    fn turn(self) -> Option<u32> {
        if let Self::Turn(turn) | Self::Reply(turn) = self { Some(turn) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PaidCall {
    pub kind: Kind,
    pub callee: Arc<Callee>,
}

impl Agent {
    /// A paid call of this kind to the agent.
    pub fn call(&self, kind: Kind) -> PaidCall {
        let facts = self.facts();
        let callee = Callee {
            backend: facts.name,
            engine: self.engine.to_string(),
            provider: format!("{} {:?} {:?}", facts.name, self.login.route.provider, self.login.route.address),
            reports_tokens: facts.reports_tokens,
            reports_cost: facts.reports_cost,
            log_in: facts.log_in,
        };
        PaidCall { kind, callee: Arc::new(callee) }
    }
}

impl Services {
    /// Makes the one budget that all the calls to `agents` share.
    pub fn budget<'a>(&self, ceiling: Ceiling, agents: impl Iterator<Item = &'a Agent>) -> Result<Budget> {
        let callees: Vec<_> = agents.map(|agent| agent.call(Kind::Attempt).callee).collect();
        Budget::new(ceiling, callees.iter().map(|callee| &**callee), &self.events)
    }
}

/// How a call ended.
#[derive(Debug)]
pub struct Receipt {
    /// `None` if it ended before any model was asked.
    pub spend: Option<Spend>,
    pub fault: Option<Fault>,
    /// Whether making it again would be the same call.
    pub can_repeat: bool,
}

impl Receipt {
    pub const UNUSED: Self = Self { spend: None, fault: None, can_repeat: false };

    pub fn new(spend: Spend, fault: Option<Fault>) -> Self {
        Self { spend: Some(spend), fault, can_repeat: true }
    }
}
