//! The two decisions of `tune`: which candidate goes on, and whether that one beats the original.

mod held_out;
mod screening;

use indexmap::IndexMap;

use crate::results::record::{Attempt, Run, TaskRecord};
pub use held_out::{FalseActivations, HeldOut, HeldOutComparison, Proof, fewest_pairs};
pub use screening::{SCREENING_ROUNDS, Screened, Screening};

/// Whom a prompt is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Skill,
    Neighbour,
    Nobody,
}

impl Owner {
    /// Whose a prompt is, as `skill` sees it, if the `wanted` skills must load on it.
    pub fn among<'a>(wanted: impl IntoIterator<Item = &'a str>, skill: &str) -> Self {
        let owners = wanted.into_iter().map(|name| if name == skill { Self::Skill } else { Self::Neighbour });
        owners.min().unwrap_or(Self::Nobody)
    }

    pub fn of(task: &TaskRecord, run: &Run) -> Self {
        let wanted = task.activation_expected.iter().flatten().map(String::as_str);
        Self::among(wanted, run.meta.under_test.as_deref().unwrap_or_default())
    }
}

/// For a prompt that is not the skill's own: whether the skill kept from spoiling `attempt`, which is of `run`.
/// A neighbour that merely fails to load does not count.
fn is_left_alone(attempt: &Attempt, run: &Run) -> Option<bool> {
    let is_loaded = attempt.activation.loaded.iter().flatten().any(|name| Some(name) == run.meta.under_test.as_ref());
    attempt.activation.passed.map(|passed| passed || !is_loaded)
}

/// The runs of each description, one for each engine. The key is `None` for the original.
pub fn by_version<'a>(runs: impl IntoIterator<Item = &'a Run>) -> IndexMap<Option<&'a str>, Vec<&'a Run>> {
    let mut versions = IndexMap::<_, Vec<_>>::new();
    for run in runs {
        versions.entry(run.meta.arm.against()).or_default().push(run);
    }
    versions
}
