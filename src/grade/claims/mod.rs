//! The entries of a task's `checks:`.

mod files;
mod tools;

use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::contents::Reader;
use crate::plugin::Plugin;
use crate::record::Finding;
use crate::spec::{Check, Claim};
use crate::spend::Spend;
use crate::text;
use crate::transcript::{self, Step};

/// Whether a claim holds, if that can be told, and what was there.
type Observation = (Option<bool>, String);

/// What a check looks at: a whole attempt, or one of its turns.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub steps: &'a [Step],
    pub answer: &'a str,
    pub spend: Spend,
    pub workdir: &'a Path,
    /// Those that are installed.
    pub plugins: &'a [Arc<Plugin>],
}

/// The evidence is whole, since a cut must come after redaction.
pub async fn evaluate(check: &Check, work: Work<'_>, abandon: &CancellationToken) -> Finding {
    let Work { steps, answer, spend, workdir, plugins } = work;
    let (holds, observed) = match &check.claim {
        Claim::Output(pattern) => (pattern.search(answer), format!("the answer is \"{answer}\"")),
        Claim::Tool { call, count } => tools::count(steps, plugins, call, *count),
        Claim::Order(calls) => tools::order(steps, plugins, calls),
        Claim::File { path, matches } => files::search(workdir, path, matches.as_ref(), &Reader::new(abandon)).await,
        Claim::MaxToolCalls(cap) => {
            let calls = transcript::calls(steps).count() as u64;
            (Some(calls <= *cap), format!("it made {}", text::count(calls, "tool call")))
        }
        Claim::MaxTokens(cap) => match spend.tokens() {
            Some(tokens) => (Some(tokens <= *cap), format!("it used {tokens} tokens")),
            None => (None, "the CLI reported no token count".to_owned()),
        },
    };
    Finding { check: check.to_string(), passed: holds.map(|holds| holds != check.negated), evidence: observed }
}
