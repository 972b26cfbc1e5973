//! Why a turn did not finish. Only what a CLI reports as an error is ever read here, so an
//! answer that merely talks of a rate limit is an answer.

use std::time::Duration;

use crate::base::outcome::TimeoutKind;
use crate::base::{redact, text};
use crate::sys::process::Output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Worth another try, after the provider's delay if it named one.
    Throttled(Option<Duration>),
    /// The login was refused, and has been renewed since.
    Renewed,
    /// The model answered, but the agent's work ran into a limit other than time, such as that on its output.
    OverLimit,
    /// Any other failure of this one turn.
    Broken,
    TimedOut(TimeoutKind),
    Cancelled,
    LoggedOut,
    OutOfQuota,
    UnknownModel,
    /// A model of another family answered.
    OtherModel,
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

/// The codes by which providers mark an error that its HTTP status does not tell apart.
const CODES: [(&str, Cause); 9] = [
    ("insufficient_quota", Cause::OutOfQuota),
    ("usage_limit_reached", Cause::OutOfQuota),
    ("billing_error", Cause::OutOfQuota),
    ("model_not_found", Cause::UnknownModel),
    ("API_KEY_INVALID", Cause::LoggedOut),
    ("rate_limit_error", Cause::Throttled(None)),
    ("rate_limit_exceeded", Cause::Throttled(None)),
    ("overloaded_error", Cause::Throttled(None)),
    ("RESOURCE_EXHAUSTED", Cause::Throttled(None)),
];

/// How providers say that an account is empty, in a 400 that has no code. Words that are missing here cost only a few
/// calls, since a run stops on an error that repeats.
const EMPTY_ACCOUNT: [&str; 4] = ["credit balance", "usage limit", "spending cap", "spend limit"];

/// How providers say that a request does not fit the model's context.
const FULL_CONTEXT: [&str; 6] = [
    "prompt is too long",
    "context length exceeded",
    "context_length_exceeded",
    "context window",
    "maximum context length",
    "exceeds the maximum number of tokens",
];

impl Fault {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }

    /// A provider's refusal, from its HTTP status and the error that came with it.
    pub(super) fn refusal(status: Option<u64>, error: &str) -> Self {
        let coded = CODES.iter().find(|(code, _)| error.contains(code)).map(|(_, cause)| *cause);
        let lower = error.to_lowercase();
        let cause = coded.unwrap_or(match status {
            Some(400) if EMPTY_ACCOUNT.iter().any(|words| lower.contains(words)) => Cause::OutOfQuota,
            Some(401) => Cause::LoggedOut,
            Some(402) => Cause::OutOfQuota,
            Some(404) => Cause::UnknownModel,
            Some(429 | 503 | 529) => Cause::Throttled(None),
            // A 403 may refuse only this prompt.
            _ => Cause::Broken,
        });
        Self::new(cause, error.trim())
    }

    /// A CLI that ended without finishing the turn or saying why in its own format.
    pub fn crash(cause: Cause, output: &Output) -> Self {
        let said = output.merged();
        let said = if said.is_empty() { "no message" } else { &said };
        Self::new(cause, format!("the CLI {} without finishing its turn: {said}", output.ending))
    }

    pub fn timeout(kind: TimeoutKind, limit: Duration) -> Self {
        let what = match kind {
            TimeoutKind::Agent => "the agent did not finish in",
            TimeoutKind::Provider => "the provider kept the agent waiting, and it did not finish in",
        };
        Self::new(Cause::TimedOut(kind), format!("{what} {} s", limit.as_secs()))
    }

    pub(super) fn cut_short() -> Self {
        Self::new(Cause::OverLimit, "the reply was cut off by the model's output limit")
    }

    pub(super) fn filtered() -> Self {
        Self::new(Cause::Broken, "the provider's content filter ended the reply")
    }

    /// The fault of a CLI that was still waiting to repeat a request when the time ran out.
    pub(super) fn still_refused(said: &str) -> Self {
        Self::new(Cause::Throttled(None), format!("the provider kept refusing: {}", redact::excerpt(said, 300)))
    }

    /// Marks this fault as a subagent's. The main agent carries on, but without the subagent's work.
    pub(super) fn of_a_subagent(self) -> Self {
        Self { detail: format!("a subagent failed: {}", self.detail), ..self }
    }

    pub(super) fn dead_server(name: &str, why: &str) -> Self {
        Self::new(Cause::Misconfigured, format!("the MCP server `{name}` did not start: {}", text::squash(why)))
    }

    pub fn speaks_of_a_full_context(&self) -> bool {
        let said = self.detail.to_lowercase();
        self.cause == Cause::Broken && FULL_CONTEXT.iter().any(|words| said.contains(words))
    }

    /// Whether the agent's own work caused it.
    pub fn is_the_agents(&self) -> bool {
        matches!(self.cause, Cause::OverLimit | Cause::TimedOut(TimeoutKind::Agent))
    }

    /// Whether the same call may work if it is made again.
    pub fn is_passing(&self) -> bool {
        matches!(self.cause, Cause::Throttled(_) | Cause::Renewed)
    }

    /// Whether every other attempt would end the same way.
    pub fn stops_the_run(&self) -> bool {
        use Cause::*;
        matches!(self.cause, LoggedOut | OutOfQuota | UnknownModel | OtherModel | Misconfigured | Withheld)
    }
}

/// The HTTP error status in `text`: a JSON `code`, or else the first number that could be one.
pub(super) fn status_in(text: &str) -> Option<u64> {
    let is_status = |number: &u64| (400..600).contains(number);
    // The JSON may be quoted inside other JSON.
    let unquoted = text.replace(['\\', '"', ' '], "");
    let code = unquoted.split("code:").skip(1).find_map(|rest| rest.split([',', '}']).next()?.parse().ok());
    let numbers =
        text.split([' ', ',', '(', ')', '\'', '\n']).filter_map(|word| word.trim_end_matches(':').parse().ok());
    code.into_iter().chain(numbers).find(is_status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_goes_by_its_code_and_status_before_its_words() {
        for (error, cause) in [
            ("429 Server is limiting requests (not your usage limit)", Cause::Throttled(None)),
            (r#"{"error":{"code":429,"message":"You exceeded your quota of 500 a minute"}}"#, Cause::Throttled(None)),
            (r#"{"error":{"message":"{\n \"code\": 503,\n}"}}"#, Cause::Throttled(None)),
            (r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Cause::Throttled(None)),
            (r#"429: {"code":"insufficient_quota"}"#, Cause::OutOfQuota),
            ("400 You have reached your API usage limits", Cause::OutOfQuota),
            ("403 Your input was flagged by moderation", Cause::Broken),
            ("401 no", Cause::LoggedOut),
        ] {
            assert_eq!(Fault::refusal(status_in(error), error).cause, cause, "{error}");
        }
    }
}
