//! The decisions of `tune`: which candidate goes on, whether that one beats the original, and whether it does harm.

mod held_out;
mod recheck;
mod screening;

use indexmap::IndexMap;

use crate::results::analysis::compare::Measure;
use crate::results::analysis::stats::Tally;
use crate::results::record::tuning::Goal;
use crate::results::record::{Attempt, Lack, Run, TaskRecord};
pub use held_out::{FalseActivations, HeldOut, HeldOutComparison, Proof, fewest_pairs, pairs_for_margin};
pub use recheck::{RECHECK_ROUNDS, Recheck};
pub use screening::{Harm, SCREENING_ROUNDS, Screened, Screening};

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
    let is_loaded = run.meta.under_test.as_ref().is_some_and(|skill| has_loaded(attempt, skill));
    attempt.activation.passed.map(|passed| passed || !is_loaded)
}

impl Goal {
    /// The measure by which candidates are ranked and tested.
    pub fn measure(self) -> Measure {
        if self == Self::Description { Measure::Activation } else { Measure::Items }
    }

    /// The count of right choices at `task`, or of items met.
    pub fn tally(self, task: &TaskRecord) -> Tally {
        if self == Self::Description { task.activation() } else { task.items() }
    }
}

/// Whether `attempt`, which is of `run`, failed where another body could have helped: the agent had read the body,
/// and lacked no program and no file.
pub fn could_be_fixed_by_the_body(attempt: &Attempt, run: &Run) -> bool {
    let was_read = run.meta.under_test.as_ref().is_none_or(|skill| has_loaded(attempt, skill));
    was_read && attempt.outcome.success() == Some(false) && matches!(attempt.lacked, None | Some(Lack::Reply(_)))
}

fn has_loaded(attempt: &Attempt, skill: &String) -> bool {
    attempt.activation.loaded.as_ref().is_some_and(|loaded| loaded.contains(skill))
}

/// The runs of each version, one for each engine. The key is `None` for the original.
pub fn by_version<'a>(runs: impl IntoIterator<Item = &'a Run>) -> IndexMap<Option<&'a str>, Vec<&'a Run>> {
    let mut versions = IndexMap::<_, Vec<_>>::new();
    for run in runs {
        versions.entry(run.meta.arm.against()).or_default().push(run);
    }
    versions
}

/// The run of the original and that of one candidate, on each engine.
fn by_engine<'a>(runs: &[&'a Run]) -> Vec<(&'a Run, &'a Run)> {
    let (originals, candidates): (Vec<&Run>, Vec<&Run>) = runs.iter().partition(|run| run.meta.is_base());
    originals.into_iter().zip(candidates).collect()
}
