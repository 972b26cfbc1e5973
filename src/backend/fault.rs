//! Why a turn gave no measurement. Only what a CLI reports as an error is ever read here, so an
//! answer that merely talks of a rate limit is an answer.

use std::time::Duration;

use crate::process::Output;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Worth another try, after the provider's delay if it named one.
    Throttled(Option<Duration>),
    /// Any other failure of this one turn.
    Broken,
    TimedOut,
    Cancelled,
    LoggedOut,
    OutOfQuota,
    UnknownModel,
    /// The CLI, a skill or an MCP server does not start as configured.
    Misconfigured,
    /// The CLI took the prompt for one of its own commands.
    AskedNoModel,
    /// The turn was not started, since earlier ones showed that it would be wasted.
    Withheld,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub cause: Cause,
    pub detail: String,
}

/// Providers send 400, 403 and 429 for an empty account too; only the error's type or text differs.
const QUOTA_MARKS: [&str; 10] = [
    "insufficient_quota",
    "usage_limit",
    "usage limit",
    "billing_error",
    "credit balance",
    "spending cap",
    "spend limit",
    "quota exceeded. check your plan",
    "daily quota",
    "exhausted your capacity",
];

impl Fault {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }

    /// A provider's refusal, from its HTTP status and the error that came with it.
    pub(super) fn refusal(status: Option<u64>, error: &str) -> Self {
        let lower = error.to_lowercase();
        let cause = match status {
            _ if QUOTA_MARKS.iter().any(|mark| lower.contains(mark)) => Cause::OutOfQuota,
            _ if lower.contains("model_not_found") => Cause::UnknownModel,
            Some(401 | 403) => Cause::LoggedOut,
            Some(402) => Cause::OutOfQuota,
            Some(404) => Cause::UnknownModel,
            Some(429 | 503 | 529) => Cause::Throttled(None),
            _ => Cause::Broken,
        };
        Self::new(cause, error.trim())
    }

    /// A CLI that ended without finishing the turn or saying why in its own format.
    pub fn crash(cause: Cause, output: &Output) -> Self {
        let said = output.merged();
        let said = if said.is_empty() { "no message" } else { &said };
        Self::new(cause, format!("the CLI {} without finishing its turn: {said}", output.ending))
    }

    pub(super) fn dead_server(name: &str, why: &str) -> Self {
        Self::new(Cause::Misconfigured, format!("the MCP server `{name}` did not start: {}", text::squash(why)))
    }

    /// Whether every other attempt would end the same way.
    pub fn stops_the_run(&self) -> bool {
        use Cause::*;
        matches!(self.cause, LoggedOut | OutOfQuota | UnknownModel | Misconfigured | Withheld)
    }
}

/// The first number in `text` that stands alone and could be an HTTP error status.
pub(super) fn status_in(text: &str) -> Option<u64> {
    let numbers = text.split([' ', ',', '(', ')', '\n']).filter_map(|word| word.trim_end_matches(':').parse().ok());
    numbers.into_iter().find(|number| (400..600).contains(number))
}
