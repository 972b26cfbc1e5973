//! What the tests of a comparison come to, taken together.

use indexmap::IndexSet;
use serde::Serialize;

use super::alarms::{Alarm, Alarms};
use super::curves;
use super::sample::{Measure, Sample, Sampler, Unknowns};
use super::verdict::{Method, Test, Verdict};
use crate::analysis::stats::TOLERANCE;
use crate::record::Run;

/// While a task's rate has fallen by more than this, it may yet prove broken, and no good answer is sure.
const SUSPECT_DROP: f64 = 0.5;

const MEASURES: [Measure; 3] = [Measure::Success, Measure::Items, Measure::Activation];

/// A comparison in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Regressed,
    /// A verdict is `regressed`, but among so many tests one could be by chance.
    Doubtful,
    Improved,
    NoWorse,
    Inconclusive,
    /// Nothing was measured on both sides, or the attempts without a verdict could hide a regression.
    Unmeasured,
    /// Both arms hold the same attempts.
    Unchanged,
}

/// The tests on one reading of the attempts.
struct Reading<'a> {
    /// In the order of [`MEASURES`].
    tests: [Test; 3],
    alarms: Alarms<'a>,
}

impl<'a> Reading<'a> {
    fn of(samples: &[(Measure, Sample<'a>); 3], method: Method) -> Self {
        let [success, items, activation] = samples;
        let test = |(_, sample): &(Measure, Sample)| Test::of(&sample.strata, method);
        // Where each task has one item, the items are success over again.
        if items.1 == success.1 {
            let both = test(success);
            return Self { tests: [both, both, test(activation)], alarms: Alarms::of(&[success, activation], method) };
        }
        Self { tests: samples.each_ref().map(test), alarms: Alarms::of(&samples.each_ref(), method) }
    }

    /// Whether every interval rules out a drop of `margin` or more.
    fn is_within(&self, margin: f64) -> bool {
        let mut intervals = self.tests.iter().filter_map(|test| test.interval).peekable();
        intervals.peek().is_some() && intervals.all(|interval| interval.low > -margin)
    }

    /// A margin forgives a drop in a total that is shown to be smaller, and one in a task that is no larger.
    fn alarms(&self, margin: Option<f64>, comparisons: usize) -> Vec<Alarm<'a>> {
        let mut alarms = self.alarms.among(comparisons);
        if let Some(margin) = margin {
            alarms.retain(|alarm| match alarm.task_name {
                Some(_) => alarm.a_mean - alarm.b_mean > margin + TOLERANCE,
                None => self.tests[alarm.measure as usize].interval.is_some_and(|interval| interval.low <= -margin),
            });
        }
        alarms
    }
}

/// All the tests on two runs.
pub struct Evidence<'a> {
    seen: Reading<'a>,
    /// With every unknown attempt against B. `None` if there is no such attempt.
    at_worst: Option<Reading<'a>>,
    /// The task that fell furthest on any measure, and by how much.
    pub steepest_drop: Option<(&'a str, f64)>,
}

#[derive(Serialize)]
pub struct Conclusion<'a> {
    pub standing: Standing,
    /// In points.
    pub margin: Option<f64>,
    /// Whether B is shown to be within the margin of A, if there is a margin.
    pub no_worse: Option<bool>,
    /// What fails `--fail-on-regression`.
    pub alarms: Vec<Alarm<'a>>,
    pub broken_tasks: IndexSet<&'a str>,
    /// Whether there would be an alarm if the attempts without a verdict had all gone against B.
    pub could_hide_regression: bool,
    /// Whether `--until-sure` would stop here.
    #[serde(skip)]
    pub is_sure: bool,
}

impl<'a> Evidence<'a> {
    pub fn of(sampler: &Sampler<'a>, [a, b]: [&Run; 2]) -> Self {
        let samples = |unknowns| {
            MEASURES.map(|measure| match measure {
                Measure::Success if a.decay.is_some() => (measure, curves::at_last_probe(a, b, unknowns)),
                _ => (measure, sampler.sample(measure, unknowns)),
            })
        };
        let (seen, at_worst) = (samples(Unknowns::LeftOut), samples(Unknowns::AtWorst));
        let tasks = seen.iter().flat_map(|(_, sample)| sample.tasks.iter().zip(&sample.strata));
        let drops = tasks.map(|(&task, stratum)| (task, -stratum.delta())).filter(|(_, drop)| *drop > TOLERANCE);
        Self {
            steepest_drop: drops.min_by(|(_, a), (_, b)| b.total_cmp(a)),
            at_worst: (at_worst != seen).then(|| Reading::of(&at_worst, sampler.method)),
            seen: Reading::of(&seen, sampler.method),
        }
    }

    pub fn test(&self, measure: Measure) -> Test {
        self.seen.tests[measure as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.seen.tests.iter().all(|test| test.tasks == 0)
    }

    /// Whether it could raise an alarm at all, and so counts among the comparisons under a gate.
    pub fn can_raise_an_alarm(&self) -> bool {
        self.seen.alarms.are_possible
    }

    /// `margin` is in points. `comparisons` is how many share the gate with this one, itself included.
    pub fn conclude(&self, margin: Option<f64>, comparisons: usize) -> Conclusion<'a> {
        let allowed = margin.map(|points| points / 100.0);
        let alarms = self.seen.alarms(allowed, comparisons);
        let could_hide_regression =
            alarms.is_empty() && self.at_worst.iter().any(|worst| !worst.alarms(allowed, comparisons).is_empty());
        let no_worse = allowed.map(|allowed| {
            let mut readings = [&self.seen].into_iter().chain(&self.at_worst);
            alarms.is_empty() && !could_hide_regression && readings.all(|reading| reading.is_within(allowed))
        });
        let has = |verdict| self.seen.tests.iter().any(|test| test.verdict == verdict);
        let standing = if !alarms.is_empty() {
            Standing::Regressed
        } else if self.is_empty() || could_hide_regression {
            Standing::Unmeasured
        } else if has(Verdict::Improved) && !has(Verdict::Regressed) {
            Standing::Improved
        } else if no_worse == Some(true) {
            Standing::NoWorse
        } else if has(Verdict::Regressed) {
            Standing::Doubtful
        } else {
            Standing::Inconclusive
        };
        let is_sure = if standing == Standing::Regressed {
            // A drop that looks smaller than the margin may yet be shown to be.
            alarms.iter().any(|alarm| alarm.a_mean - alarm.b_mean >= allowed.unwrap_or(0.0))
        } else {
            let has_suspect = self.steepest_drop.is_some_and(|(_, drop)| drop > SUSPECT_DROP + TOLERANCE);
            no_worse.unwrap_or(standing == Standing::Improved) && !has_suspect
        };
        let broken_tasks = alarms.iter().filter_map(|alarm| alarm.task_name).collect();
        Conclusion { standing, margin, no_worse, alarms, broken_tasks, could_hide_regression, is_sure }
    }
}
