//! `--until-sure`: which arms of a spec need no further round.

use super::compare::{Sampler, TestResults};
use super::gate::Gate;
use super::sections::Worth;
use super::{experiment, rounds};
use crate::results::record::{DEFAULT_K, Run, TaskRecord};

/// What one command asks. All its chances of a false alarm count against one 5%.
#[derive(Clone, Copy)]
pub struct Questions {
    pub gate: Gate,
    /// How many arms are held to the gate's bars.
    pub bases: usize,
    /// How many arms are compared with a base that differs from them.
    pub comparisons: usize,
}

impl Questions {
    /// For `base` and then for each of the `others` that are compared with it, whether it is done.
    pub fn are_done(self, base: &Run, others: &[&Run]) -> Vec<bool> {
        let sections = others.iter().filter(|other| other.meta.arm.section().is_some()).count();
        let others_done: Vec<_> = others.iter().map(|other| self.is_other_done(other, base, sections)).collect();
        let base_done = !others_done.contains(&false) && self.is_base_done(base, others);
        [base_done].into_iter().chain(others_done).collect()
    }

    fn is_other_done(self, other: &Run, base: &Run, sections: usize) -> bool {
        if experiment::has_nothing_to_compare(other) {
            return other.tasks.iter().all(TaskRecord::is_skipped) || has_usual_rounds(other);
        }
        // One timeout must not leave a task unmeasured, and one that always hangs must not cost the whole cap.
        if other.tasks.iter().chain(&base.tasks).any(TaskRecord::has_no_usable_attempt) && !has_usual_rounds(other) {
            return false;
        }
        if other.meta.arm.section().is_some() {
            return Worth::of(other, base, sections).is_sure;
        }
        TestResults::of(&Sampler::of(other, base)).conclude(base.meta.scope.margin, self.comparisons).is_sure
    }

    fn is_base_done(self, base: &Run, others: &[&Run]) -> bool {
        let gate = self.gate.for_run(base);
        if !gate.has_bars() {
            return others.iter().any(|other| !experiment::has_nothing_to_compare(other)) || has_usual_rounds(base);
        }
        let remaining: Vec<_> = rounds::unmade(base).iter().map(|numbers| numbers.len() as u64).collect();
        gate.is_sure(base, self.bases) || gate.is_decided(base, &remaining)
    }
}

/// An arm with no question to settle gets as many rounds as it would without `--until-sure`.
fn has_usual_rounds(run: &Run) -> bool {
    rounds::whole(run.tasks.iter()) >= DEFAULT_K
}
