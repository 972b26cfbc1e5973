//! `--each-section`: what each section of a skill's body is worth.

use indexmap::IndexSet;
use serde::Serialize;

use super::compare::{Comparison, Evidence, Measure, Sampler, Standing, Test, Verdict};
use super::stats::{TOLERANCE, Tally};
use crate::error::Result;
use crate::record::{LackedSection, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Matters,
    /// Without it, the skill is shown to be no worse than the margin.
    CanGo,
    /// The skill does better without it, though it is not shown to be within a margin in every way.
    Hurts,
    CannotTell,
}

/// What the attempts say of one section.
pub struct Worth<'a> {
    pub need: Need,
    /// Those that clearly do worse without it.
    pub broken_tasks: IndexSet<&'a str>,
    /// Whether `--until-sure` would stop here.
    pub is_sure: bool,
}

/// One row of the table.
pub struct Section<'a> {
    pub run: &'a Run,
    pub lacked: &'a LackedSection,
    /// The arm without the section as A, and the whole skill as B.
    pub comparison: Comparison<'a>,
    pub worth: Worth<'a>,
}

/// The measure of a section's effect: the finest that the tasks have.
fn measure(evidence: &Evidence) -> Measure {
    let has = |measure: &Measure| evidence.test(*measure).tasks > 0;
    [Measure::Items, Measure::Success].into_iter().find(has).unwrap_or(Measure::Activation)
}

/// Whether the skill loaded in under half of the attempts of `base` at the tasks of `without`. Its body then
/// had too little chance to matter for a section to be called needless.
pub fn was_seldom_read(without: &Run, base: &Run) -> bool {
    let is_compared = |name: &String| without.tasks.iter().any(|task| task.task_name == *name);
    let skill = base.meta.under_test.clone().unwrap_or_default();
    let tasks = base.tasks.iter().filter(|task| is_compared(&task.task_name));
    let loads = tasks.flat_map(|task| &task.attempts).filter_map(|attempt| attempt.activation.loaded.as_ref());
    loads.map(|loaded| loaded.contains(&skill)).collect::<Tally>().rate().is_some_and(|rate| rate < 0.5)
}

impl<'a> Worth<'a> {
    /// `sections` is how many are tested beside each other.
    pub fn of(without: &'a Run, base: &'a Run, sections: usize) -> Self {
        // The question is whether the shorter skill is worse, so that one is B.
        let evidence = Evidence::of(&Sampler::of(base, without).among(sections), [base, without]);
        let (test, conclusion) = (evidence.test(measure(&evidence)), evidence.conclude(base.meta.margin, sections));
        // A skill that scores less than the margin has no more than that to lose.
        let could_lose =
            base.meta.margin.zip(test.a_mean).is_some_and(|(points, rate)| rate > points / 100.0 + TOLERANCE);
        let is_blind = without.tasks.iter().any(|task| {
            task.is_blind() || base.tasks.iter().any(|own| own.task_name == task.task_name && own.is_blind())
        });
        let is_informative = could_lose && !is_blind && !was_seldom_read(without, base);
        let need = if test.verdict == Verdict::Regressed || conclusion.standing == Standing::Regressed {
            Need::Matters
        } else if conclusion.no_worse == Some(true) && conclusion.suspect.is_none() && is_informative {
            Need::CanGo
        } else if test.verdict == Verdict::Improved {
            Need::Hurts
        } else {
            Need::CannotTell
        };
        // Where a loss is ruled out and that says nothing, further attempts would say no more.
        let is_sure = matches!(need, Need::Matters | Need::CanGo) || conclusion.is_sure;
        Self { need, broken_tasks: conclusion.broken_tasks, is_sure }
    }
}

impl<'a> Section<'a> {
    /// One for each of `arms` that lacks a section of `base`.
    pub fn all(arms: &[&'a Run], base: &'a Run) -> Result<Vec<Self>> {
        let arms: Vec<_> = arms.iter().filter_map(|&run| Some((run, run.meta.section.as_ref()?))).collect();
        let section = |&(run, lacked): &(&'a Run, _)| {
            let comparison = Comparison::among(arms.len(), run, base, None)?;
            Ok(Self { run, lacked, comparison, worth: Worth::of(run, base, arms.len()) })
        };
        arms.iter().map(section).collect()
    }

    /// Its measure, and the test whose delta is what the section adds to that.
    pub fn effect(&self) -> (Measure, Test) {
        let evidence = &self.comparison.evidence;
        let test = evidence.test(measure(evidence));
        match measure(evidence) {
            Measure::Items if !self.comparison.has_partial_credit => (Measure::Success, test),
            measure => (measure, test),
        }
    }
}
