//! The attempts that went wrong in some runs, grouped by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::diagnosis::{self, Cause, Diagnosis};
use crate::results::record::{Attempt, Run, TaskRecord};

pub struct Failure<'a> {
    pub run: &'a Run,
    pub task: &'a TaskRecord,
    pub attempt: &'a Attempt,
    pub diagnosis: Diagnosis,
}

/// The commonest cause comes first. Attempts with no verdict come last, since they say nothing of the skill.
pub struct Causes<'a>(pub Vec<(Cause, Vec<Failure<'a>>)>);

impl<'a> Causes<'a> {
    pub fn of(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for run in runs {
            for task in &run.tasks {
                for attempt in task.attempts.iter().filter(|attempt| attempt.is_failure()) {
                    let diagnosis = diagnosis::of(run, task, attempt);
                    by_cause.entry(diagnosis.cause).or_default().push(Failure { run, task, attempt, diagnosis });
                }
            }
        }
        let mut groups = Vec::from_iter(by_cause);
        groups.sort_by_key(|(cause, failures)| (*cause == Cause::NoVerdict, Reverse(failures.len())));
        Self(groups)
    }

    pub fn total(&self) -> usize {
        self.0.iter().map(|(_, failures)| failures.len()).sum()
    }

    pub fn counts(&self) -> IndexMap<String, usize> {
        self.0.iter().map(|(cause, failures)| (cause.to_string(), failures.len())).collect()
    }

    /// A sentence that names the cause of most of the failures that have a verdict, if there is one.
    pub fn sentence(&self) -> Option<String> {
        let counted = self.0.iter().filter(|(cause, _)| *cause != Cause::NoVerdict);
        let (all, (cause, failures)) = (counted.map(|(_, it)| it.len()).sum::<usize>(), self.0.first()?);
        let which = match failures.len() {
            1 if all == 1 => "The one failure",
            count if count == all => "Every failure",
            count if 2 * count > all => "Most failures",
            _ => return Some("The failures have several causes.".to_owned()),
        };
        let (s, in_which) = (if failures.len() == all { "s" } else { "" }, which.to_lowercase());
        match (cause.suspect(), cause) {
            (Some(suspect), _) => Some(format!("{which} point{s} at {suspect}.")),
            (None, Cause::NotLoaded) => Some(format!("In {in_which}, the wanted skill did not load.")),
            (None, Cause::Cheat) => Some(format!("In {in_which}, the agent went for something off limits.")),
            (None, Cause::Limit) => Some(format!("In {in_which}, the agent ran out of time or into another limit.")),
            _ => None,
        }
    }
}

/// The values of `key` among `failures`, each with those that have it, the commonest first.
pub fn tally<'f, 'a, K: Eq + std::hash::Hash>(
    failures: &'f [Failure<'a>],
    key: impl Fn(&'f Failure<'a>) -> Option<K>,
) -> IndexMap<K, Vec<&'f Failure<'a>>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for failure in failures {
        key(failure).into_iter().for_each(|key| groups.entry(key).or_default().push(failure));
    }
    groups.sort_by_cached_key(|_, failures| Reverse(failures.len()));
    groups
}
