//! The arms of one spec on one engine, each compared with the skill as it stands.

use std::collections::HashMap;

use super::compare::{Comparison, Standing};
use super::items::{Across, Credit, Idle};
use super::scores::Scoreboard;
use super::sections::SectionResult;
use crate::base::Result;
use crate::results::record::{Meta, Run, TaskRecord};

pub struct Group<'a> {
    /// The arm with the skill as it stands.
    pub base: &'a Run,
    pub success: Scoreboard,
    pub activation: Scoreboard,
    pub credit: Credit,
    pub comparisons: Vec<ArmComparison<'a>>,
    /// The arms of `--each-section`, which no gate is about.
    pub sections: Vec<SectionResult<'a>>,
    /// The items that came out the same in all its arms, if it has arms that differ.
    pub idle: Idle<'a>,
}

/// Another arm as A, and the base as B.
pub struct ArmComparison<'a> {
    pub run: &'a Run,
    pub comparison: Comparison<'a>,
    /// Whether the two are the same in every way, and so hold the same attempts.
    pub is_identical: bool,
}

pub fn is_of_spec(a: &Meta, b: &Meta) -> bool {
    (&a.spec, &a.spec_path) == (&b.spec, &b.spec_path)
}

/// Whether two runs are of the same spec on the same engine.
pub fn is_of_group(a: &Meta, b: &Meta) -> bool {
    is_of_spec(a, b) && (&a.agent.backend, &a.agent.model) == (&b.agent.backend, &b.agent.model)
}

/// Whether an arm has nothing to compare: a control runs no trigger probes.
pub fn has_nothing_to_compare(run: &Run) -> bool {
    run.meta.is_control() && run.tasks.iter().all(TaskRecord::is_probe)
}

impl<'a> Group<'a> {
    pub(super) fn of(base: &'a Run, runs: &'a [Run]) -> Result<Self> {
        let others = runs.iter().filter(|run| !run.meta.is_base() && is_of_group(&run.meta, &base.meta));
        let (sections, others): (Vec<_>, Vec<_>) = others.partition(|run| run.meta.arm.section().is_some());
        let comparisons: Vec<_> = others.iter().map(|run| ArmComparison::of(run, base)).collect::<Result<_>>()?;
        let others: Vec<_> = comparisons.iter().filter(|compared| !compared.is_identical).map(|it| it.run).collect();
        let mut items = Vec::new();
        let by_name = |run: &&'a Run| run.tasks.iter().map(|task| (&task.task_name, task)).collect();
        let others: Vec<HashMap<_, _>> = others.iter().map(by_name).collect();
        for task in &base.tasks {
            let mut tasks: Vec<_> = others.iter().filter_map(|tasks| tasks.get(&task.task_name).copied()).collect();
            if !tasks.is_empty() {
                tasks.push(task);
                items.extend(Across::of(&tasks));
            }
        }
        Ok(Self {
            base,
            success: Scoreboard::of_success(base),
            activation: Scoreboard::of_activation(base),
            credit: Credit::of(base),
            idle: Idle::among(&items),
            sections: SectionResult::all(&sections, base)?,
            comparisons,
        })
    }

    /// The comparison with its control, if it has one that ran some task.
    pub fn control(&self) -> Option<&ArmComparison<'a>> {
        self.comparisons.iter().find(|compared| compared.run.meta.is_control() && !compared.has_nothing_to_compare())
    }

    /// Lower is worse: a regression, then a doubt of one, then a run with no score, then by the lower of the
    /// two rates and by their sum.
    pub fn rank(&self) -> (Standing, Option<(u64, u64)>) {
        let rates = [self.success, self.activation].map(|board| board.tally.rate().map(|rate| (rate * 1e6) as u64));
        let lowest = rates.into_iter().flatten().min();
        let sum = rates.into_iter().map(|rate| rate.or(lowest).unwrap_or(0)).sum();
        let worst = self.comparisons.iter().map(ArmComparison::standing).fold(Standing::Improved, Ord::min);
        (worst, lowest.map(|lowest| (lowest, sum)))
    }
}

impl<'a> ArmComparison<'a> {
    fn of(run: &'a Run, base: &'a Run) -> Result<Self> {
        let comparison = Comparison::of(run, base, base.meta.scope.margin)?;
        let shared = comparison.shared_attempts;
        let is_identical = shared > 0 && [run, base].iter().all(|side| side.attempts().count() == shared);
        Ok(Self { run, comparison, is_identical })
    }

    /// What the skill is compared with: `control`, or the ref or the path of its other version.
    pub fn name(&self) -> String {
        match self.run.meta.arm.against() {
            Some(version) if version != "control" => version.to_owned(),
            _ => self.run.meta.arm_label(),
        }
    }

    pub fn standing(&self) -> Standing {
        self.comparison.conclusion.standing
    }

    pub fn has_nothing_to_compare(&self) -> bool {
        has_nothing_to_compare(self.run)
    }
}
