//! `--until-sure`: which arms of a spec need no further round.

use super::compare::{Sampler, TestResults};
use super::engines::{SkillVerdict, total_verdict};
use super::gate::Gate;
use super::group;
use super::rounds;
use super::sections::Worth;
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
    /// For each of a spec's `runs`, whether it is done. If they are on several engines, each base is followed by its
    /// other arms, and the later engines are compared with the first.
    pub fn are_all_done(self, runs: &[&Run]) -> Vec<bool> {
        let engines: Vec<_> = runs.chunk_by(|_, next| !next.meta.is_base()).collect();
        let mut done: Vec<_> = engines.iter().map(|arms| self.are_done(arms[0], &arms[1..])).collect();
        for (index, newer) in engines.iter().enumerate().skip(1) {
            let (base, margin) = (newer[0], newer[0].meta.scope.margin);
            let pairs = self.bases / engines.len() * (engines.len() - 1);
            let between = TestResults::of(&Sampler::of(engines[0][0], base)).conclude(margin, pairs);
            if !between.is_sure {
                (done[0][0], done[index][0]) = (false, false);
            }
            if let Some(control) = newer.get(1).filter(|control| !group::has_nothing_to_compare(control)) {
                let evidence = TestResults::of(&Sampler::of(control, base));
                let gain = total_verdict(&evidence, &evidence.conclude(margin, self.comparisons));
                if SkillVerdict::of(&between, base, Some((control, gain))) == SkillVerdict::NotSure {
                    done[index].fill(false);
                }
            }
        }
        done.concat()
    }

    /// For `base` and then for each of the `others` that are compared with it, whether it is done.
    pub fn are_done(self, base: &Run, others: &[&Run]) -> Vec<bool> {
        let sections = others.iter().filter(|other| other.meta.arm.section().is_some()).count();
        let others_done: Vec<_> = others.iter().map(|other| self.is_other_done(other, base, sections)).collect();
        let base_done = !others_done.contains(&false) && self.is_base_done(base, others);
        [base_done].into_iter().chain(others_done).collect()
    }

    fn is_other_done(self, other: &Run, base: &Run, sections: usize) -> bool {
        if group::has_nothing_to_compare(other) {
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
            return others.iter().any(|other| !group::has_nothing_to_compare(other)) || has_usual_rounds(base);
        }
        let remaining: Vec<_> = rounds::unmade(base).iter().map(|numbers| numbers.len() as u64).collect();
        gate.is_sure(base, self.bases) || gate.is_decided(base, &remaining)
    }
}

/// An arm with no question to settle gets as many rounds as it would without `--until-sure`.
fn has_usual_rounds(run: &Run) -> bool {
    rounds::whole(run.tasks.iter()) >= DEFAULT_K
}
