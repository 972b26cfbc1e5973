//! `--each-section`: what each section of a skill's body is worth.

use indexmap::IndexSet;
use serde::Serialize;

use super::compare::{self, Comparison, Measure, Method, Sampler, Standing, Test, TestResults, Verdict};
use super::group;
use super::stats::{self, Stratum, TOLERANCE, Tally};
use super::{experiment, rounds};
use crate::base::Result;
use crate::results::record::{DEFAULT_K, RemovedSection, Run, TaskRecord};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Matters,
    /// Without the section, the skill is shown to be no worse than the margin.
    CanGo,
    /// The skill does better without it, though it is not shown to be within a margin in every way.
    Hurts,
    CannotTell,
}

/// What the attempts say of one section.
pub struct Worth<'a> {
    pub need: Need,
    /// The tasks that clearly do worse without the section.
    pub broken_tasks: IndexSet<&'a str>,
    /// Says so if more attempts time out without it.
    pub rise_in_timeouts: Option<String>,
    /// Whether `--until-sure` would stop here.
    pub is_sure: bool,
}

/// One row of the table.
pub struct SectionResult<'a> {
    pub run: &'a Run,
    pub lacked: &'a RemovedSection,
    /// The arm without the section as A, and the whole skill as B.
    pub comparison: Comparison<'a>,
    pub worth: Worth<'a>,
}

/// The measure of a section's effect: the finest that the tasks have.
fn measure(evidence: &TestResults) -> Measure {
    let has = |measure: &Measure| evidence.test(*measure).tasks > 0;
    [Measure::Items, Measure::Success].into_iter().find(has).unwrap_or(Measure::Activation)
}

/// Why the attempts could not show a section to be needless, however well the skill does without it.
#[derive(Clone, Copy)]
pub enum Blocker<'a> {
    /// The skill loaded in under half of the attempts at this task, which is for it.
    SeldomRead(&'a str),
    /// Even the whole skill has no more than the margin to lose.
    FailsAnyway,
}

impl<'a> Blocker<'a> {
    pub fn of(without: &Run, base: &'a Run) -> Option<Self> {
        let skill = base.meta.under_test.clone().unwrap_or_default();
        let is_compared = |task: &&TaskRecord| without.tasks.iter().any(|other| other.task_name == task.task_name);
        let tasks: Vec<_> = base.tasks.iter().filter(is_compared).collect();
        let is_seldom_read = |task: &&&TaskRecord| {
            let loads = task.attempts.iter().filter_map(|attempt| attempt.activation.loaded.as_ref());
            loads.map(|loaded| loaded.contains(&skill)).collect::<Tally>().rate().is_some_and(|rate| rate < 0.5)
        };
        let is_own = |task: &&&TaskRecord| task.activation_expected.as_ref().is_none_or(|names| names.contains(&skill));
        let has_none = !tasks.iter().any(|task| is_own(&task));
        // A rules file is read in every attempt.
        if base.meta.rules_under_test().is_none()
            && let Some(task) = tasks.iter().filter(|task| has_none || is_own(task)).find(is_seldom_read)
        {
            return Some(Self::SeldomRead(&task.task_name));
        }
        let rate =
            |measure: fn(&TaskRecord) -> Tally| stats::mean(tasks.iter().filter_map(|task| measure(task).rate()));
        let score = rate(TaskRecord::success).or(rate(TaskRecord::activation))?;
        (score <= base.meta.scope.margin.unwrap_or(0.0) / 100.0 + TOLERANCE).then_some(Self::FailsAnyway)
    }
}

/// The least k at which a section could be shown to be within `margin` points, if every attempt passed with and
/// without it. `arm` lacks one of so many `sections`.
pub fn least_k(arm: &Run, sections: usize, margin: f64, until_sure: bool) -> u32 {
    let scored = arm.tasks.iter().filter(|task| !task.is_probe()).count().max(1);
    let is_too_few = |k: &u32| {
        let all = Tally::new((*k).into(), (*k).into());
        let strata: Vec<_> = (0..scored).filter_map(|_| Stratum::of_tallies(all, all)).collect();
        let method = if until_sure { Method::Sequential { rounds: *k } } else { Method::Exact };
        Test::of(&strata, method, sections).interval.is_none_or(|interval| interval.low <= -margin / 100.0)
    };
    let mut enough = 1;
    while is_too_few(&enough) {
        enough *= 2;
    }
    1 + Vec::from_iter(1..enough).partition_point(is_too_few) as u32
}

/// A warning for each skill among `runs`, which are yet to be made, whose k is too small for any section to go.
pub fn out_of_reach(runs: &[Run]) -> Vec<String> {
    let warning = |base: &Run| {
        let is_arm = |run: &&Run| run.meta.arm.section().is_some() && group::is_of_group(&run.meta, &base.meta);
        let (arms, margin, k) =
            (runs.iter().filter(is_arm).collect::<Vec<_>>(), base.meta.scope.margin?, base.meta.scope.k);
        let least = least_k(arms.first()?, arms.len(), margin, base.meta.scope.until_sure);
        (least > k).then(|| {
            format!(
                "at --k {k}, even a section of {} that changes nothing cannot be shown to be within {margin} points; \
                 that takes --k {least} or more, more tasks, or a wider --margin",
                experiment::spec_name(&base.meta, runs)
            )
        })
    };
    runs.iter().filter(|run| run.meta.is_base()).filter_map(warning).collect()
}

impl<'a> Worth<'a> {
    /// `sections` is how many are tested beside each other.
    pub fn of(without: &'a Run, base: &'a Run, sections: usize) -> Self {
        // The question is whether the shorter skill is worse, so that one is B.
        let sampler = Sampler::of(base, without).among(sections);
        let evidence = TestResults::of(&sampler);
        let (test, conclusion) =
            (evidence.test(measure(&evidence)), evidence.conclude(base.meta.scope.margin, sections));
        let is_unmeasured = sampler.pairs.iter().any(|(a, b)| a.has_no_usable_attempt() || b.has_no_usable_attempt());
        let blocker = Blocker::of(without, base);
        // That the whole skill is better must hold with the unknown attempts against it, too.
        let helps = || {
            let reversed = TestResults::of(&Sampler::of(without, base).among(sections));
            reversed.test(measure(&evidence)).verdict == Verdict::Improved
        };
        let need = if (test.verdict == Verdict::Regressed && helps()) || conclusion.standing == Standing::Regressed {
            Need::Matters
        } else if conclusion.no_worse == Some(true)
            && conclusion.suspect.is_none()
            && !is_unmeasured
            && blocker.is_none()
        {
            Need::CanGo
        } else if test.verdict == Verdict::Improved {
            Need::Hurts
        } else {
            Need::CannotTell
        };
        // It cannot be shown to be needless, and shows no sign of mattering.
        let is_hopeless = blocker.is_some()
            && rounds::whole(without.tasks.iter()) >= DEFAULT_K
            && test.delta.is_some_and(|delta| delta.abs() < TOLERANCE);
        let is_sure = matches!(need, Need::Matters | Need::CanGo) || conclusion.is_sure || is_hopeless;
        let rise_in_timeouts = compare::rise_in_timeouts(&sampler.pairs);
        Self { need, broken_tasks: conclusion.broken_tasks, rise_in_timeouts, is_sure }
    }
}

impl<'a> SectionResult<'a> {
    /// Gives a result for each of `arms` that lacks a section of `base`.
    pub fn all(arms: &[&'a Run], base: &'a Run) -> Result<Vec<Self>> {
        let arms: Vec<_> = arms.iter().filter_map(|&run| Some((run, run.meta.arm.section()?))).collect();
        let section = |&(run, lacked): &(&'a Run, _)| {
            let comparison = Comparison::among(arms.len(), run, base, None)?;
            Ok(Self { run, lacked, comparison, worth: Worth::of(run, base, arms.len()) })
        };
        arms.iter().map(section).collect()
    }

    /// The section's measure, and the test whose delta is what the section adds to that measure.
    pub fn effect(&self) -> (Measure, Test) {
        let evidence = &self.comparison.evidence;
        let test = evidence.test(measure(evidence));
        match measure(evidence) {
            Measure::Items if !self.comparison.items.has_partial_credit => (Measure::Success, test),
            measure => (measure, test),
        }
    }
}
