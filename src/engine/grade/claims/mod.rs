//! The entries of a task's `checks:`.

mod files;
mod tools;

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::contents::Reader;
use crate::base::pattern::Pattern;
use crate::base::spend::Spend;
use crate::base::text;
use crate::base::transcript::{self, Step};
use crate::input::mock::{self, Mocks};
use crate::input::spec::{Check, Claim, Count, TextPlace};
use crate::results::record::Finding;
pub use tools::{Naming, was_called};

/// Whether a claim holds, if that can be told, and what was there.
type Observation = (Option<bool>, String);

/// What a check looks at: a whole attempt, or one of its turns.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub steps: &'a [Step],
    pub answer: &'a str,
    pub spend: Spend,
    pub workdir: &'a Path,
    pub naming: Naming<'a>,
    pub mocks: &'a Mocks,
    /// The files that the agent made, from the workdir.
    pub created: &'a [PathBuf],
    /// What the CLI printed, if a check needs that.
    pub trace: &'a str,
}

/// The evidence is whole, since a cut must come after redaction.
pub async fn evaluate(check: &Check, work: Work<'_>, abandon: &CancellationToken) -> Finding {
    let Work { steps, answer, spend, workdir, naming, created, .. } = work;
    let (holds, observed) = match &check.claim {
        Claim::Output(pattern) => (pattern.search(answer), format!("the answer is \"{answer}\"")),
        Claim::Tool { call, count } => tools::count(steps, naming, call, *count),
        Claim::Order(calls) => tools::order(steps, naming, calls),
        Claim::First(calls) => tools::first(steps, naming, calls),
        Claim::Text { place, pattern, count } => {
            let text = text_at(*place, work);
            let (holds, times) = occurs(pattern, *count, &text);
            (holds, format!("{times}{place} is \"{text}\""))
        }
        Claim::File { path, matches, count } => {
            let wanted =
                matches.as_ref().map(|pattern| files::Wanted { pattern, count: *count, is_negated: check.negated });
            files::search(workdir, path, wanted, &Reader::new(abandon)).await
        }
        Claim::Created(path) => files::created(created, path),
        // It changes the workdir, so it runs after all else that looks there.
        Claim::Run(_) => (None, "it was not run".to_owned()),
        Claim::MaxToolCalls(cap) => {
            let calls = transcript::calls(steps).count() as u64;
            (Some(calls <= *cap), format!("it made {}", text::count(calls, "tool call")))
        }
        Claim::MaxTokens(cap) => match spend.tokens() {
            Some(tokens) => (Some(tokens <= *cap), format!("it used {tokens} tokens")),
            None => (None, "the CLI reported no token count".to_owned()),
        },
    };
    let elsewhere = match &check.claim {
        Claim::File { path, .. } | Claim::Created(path) if holds == Some(false) => {
            files::in_other_work_tree(workdir, path)
        }
        _ => None,
    };
    let observed = elsewhere.unwrap_or_default() + &observed;
    Finding { check: check.to_string(), passed: holds.map(|holds| holds != check.negated), evidence: observed }
}

fn text_at(place: TextPlace, work: Work) -> String {
    let mut lines: Vec<_> = match place {
        TextPlace::Answer => return work.answer.to_owned(),
        TextPlace::Trace => return work.trace.trim_end().to_owned(),
        TextPlace::Files => work.created.iter().map(|path| path.display().to_string()).collect(),
        TextPlace::MockCalls => mock::calls(work.steps, work.mocks).iter().map(mock::MockedCall::to_line).collect(),
    };
    if place == TextPlace::Files {
        lines.sort();
    }
    lines.join("\n")
}

/// Whether `pattern` occurs in `text` as often as it should. If that is counted, the words give the count.
fn occurs(pattern: &Pattern, count: Option<Count>, text: &str) -> Observation {
    let Some(count) = count else { return (pattern.search(text), String::new()) };
    match pattern.count(text) {
        Some(found) => (Some(count.allows(found)), format!("it occurs {}; ", text::count(found, "time"))),
        None => (None, String::new()),
    }
}
