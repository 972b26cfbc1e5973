//! The entries of a task's `checks:`.

mod files;
mod tools;

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::contents::Reader;
use crate::record::{Detail, Finding};
use crate::spec::{Check, Claim};
use crate::spend::Spend;
use crate::{text, transcript};

/// Whether a claim holds, if that can be told, and what was there.
type Observation = (Option<bool>, String);

/// The evidence is whole, since a cut must come after redaction.
pub async fn evaluate(
    check: &Check,
    detail: &Detail,
    spend: Spend,
    workdir: &Path,
    abandon: &CancellationToken,
) -> Finding {
    let (holds, observed) = match &check.claim {
        Claim::Output(pattern) => (pattern.search(&detail.output), format!("the answer is \"{}\"", detail.output)),
        Claim::Tool { call, count } => tools::count(detail.steps(), call, *count),
        Claim::Order(calls) => tools::order(detail.steps(), calls),
        Claim::File { path, matches } => files::search(workdir, path, matches.as_ref(), &Reader::new(abandon)).await,
        Claim::MaxToolCalls(cap) => {
            let calls = transcript::calls(detail.steps()).count() as u64;
            (Some(calls <= *cap), format!("it made {}", text::count(calls, "tool call")))
        }
        Claim::MaxTokens(cap) => match spend.tokens() {
            Some(tokens) => (Some(tokens <= *cap), format!("it used {tokens} tokens")),
            None => (None, "the CLI reported no token count".to_owned()),
        },
    };
    Finding { check: check.to_string(), passed: holds.map(|holds| holds != check.negated), evidence: observed }
}
