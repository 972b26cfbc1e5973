//! What the tests of a comparison come to, taken together.

use indexmap::IndexSet;
use serde::Serialize;

use super::alarms::{Alarm, Alarms};
use super::curves;
use super::sample::{Measure, Sample, Sampler, Unknowns};
use super::verdict::{Test, Verdict};
use crate::analysis::stats::{self, TOLERANCE};
use crate::record::Run;

/// While a task's rate, or a total, has fallen by more than this, it may yet prove to have regressed.
const SUSPECT_IN_A_TASK: f64 = 0.5;
const SUSPECT_IN_A_TOTAL: f64 = 0.1;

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

/// A rate that is lower in B than in A, whether by chance or not.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Fall<'a> {
    pub measure: Measure,
    /// `None` for the total.
    pub task_name: Option<&'a str>,
    pub a_mean: f64,
    pub b_mean: f64,
}

impl Fall<'_> {
    pub fn size(&self) -> f64 {
        self.a_mean - self.b_mean
    }

    /// The first of the largest.
    fn steepest(falls: impl Iterator<Item = Self>) -> Option<Self> {
        falls.filter(|fall| fall.size() > TOLERANCE).min_by(|a, b| b.size().total_cmp(&a.size()))
    }
}

/// The tests on one reading of the attempts.
struct Reading<'a> {
    /// In the order of [`MEASURES`].
    tests: [Test; 3],
    alarms: Alarms<'a>,
}

impl<'a> Reading<'a> {
    fn of(samples: &[(Measure, Sample<'a>); 3], &Sampler { method, peers, .. }: &Sampler) -> Self {
        let [success, items, activation] = samples;
        let test = |(_, sample): &(Measure, Sample)| Test::of(&sample.strata, method, peers);
        // Where each task has one item, the items are success over again.
        if items.1 == success.1 {
            let both = test(success);
            return Self { tests: [both, both, test(activation)], alarms: Alarms::of(&[success, activation], method) };
        }
        Self { tests: samples.each_ref().map(test), alarms: Alarms::of(&samples.each_ref(), method) }
    }

    /// Whether the interval of `measure` leaves room for a drop of `margin` or more.
    fn could_lose(&self, measure: Measure, margin: f64) -> bool {
        self.tests[measure as usize].interval.is_some_and(|interval| interval.low <= -margin)
    }

    /// A margin forgives a drop in a total that is shown to be smaller, and one in a task that is no larger.
    fn alarms(&self, margin: Option<f64>, comparisons: usize) -> Vec<Alarm<'a>> {
        let mut alarms = self.alarms.among(comparisons);
        if let Some(margin) = margin {
            alarms.retain(|Alarm { fall, .. }| match fall.task_name {
                Some(_) => fall.size() > margin + TOLERANCE,
                None => self.could_lose(fall.measure, margin),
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
    /// The task that fell furthest, on any measure.
    pub worst_task: Option<Fall<'a>>,
    worst_total: Option<Fall<'a>>,
}

#[derive(Serialize)]
pub struct Conclusion<'a> {
    pub standing: Standing,
    /// In points.
    pub margin: Option<f64>,
    /// Whether B is shown to be within the margin of A, if there is a margin.
    pub no_worse: Option<bool>,
    /// The measures on which a loss as large as the margin is not ruled out.
    pub not_within_margin: Vec<Measure>,
    /// What fails `--fail-on-regression`.
    pub alarms: Vec<Alarm<'a>>,
    pub broken_tasks: IndexSet<&'a str>,
    /// A large fall that could still be chance. No good answer is sure while there is one.
    pub suspect: Option<Fall<'a>>,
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
                Measure::Activation if a.decay.is_some() => (measure, curves::activation(a, b)),
                _ => (measure, sampler.sample(measure, unknowns)),
            })
        };
        let (seen, at_worst) = (samples(Unknowns::LeftOut), samples(Unknowns::AtWorst));
        let (mut tasks, mut totals) = (Vec::new(), Vec::new());
        for &(measure, ref sample) in &seen {
            let fall = |task_name, [a_mean, b_mean]: [f64; 2]| Fall { measure, task_name, a_mean, b_mean };
            totals.extend(stats::means(&sample.strata).map(|means| fall(None, means)));
            for (&task, stratum) in sample.tasks.iter().zip(&sample.strata) {
                tasks.push(fall(Some(task), stratum.means()));
            }
        }
        Self {
            worst_task: Fall::steepest(tasks.into_iter()),
            worst_total: Fall::steepest(totals.into_iter()),
            at_worst: (at_worst != seen).then(|| Reading::of(&at_worst, sampler)),
            seen: Reading::of(&seen, sampler),
        }
    }

    pub fn test(&self, measure: Measure) -> Test {
        self.seen.tests[measure as usize]
    }

    /// With every unknown attempt against B.
    pub fn test_at_worst(&self, measure: Measure) -> Test {
        self.at_worst.as_ref().unwrap_or(&self.seen).tests[measure as usize]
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
        let readings = || [&self.seen].into_iter().chain(&self.at_worst);
        let could_lose = |&measure: &Measure| {
            allowed.is_some_and(|allowed| readings().any(|reading| reading.could_lose(measure, allowed)))
        };
        let not_within_margin: Vec<_> = MEASURES.into_iter().filter(could_lose).collect();
        let is_clear = alarms.is_empty() && !could_hide_regression && !self.is_empty();
        let no_worse = allowed.map(|_| is_clear && not_within_margin.is_empty());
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
        let suspect = if alarms.is_empty() { self.suspect(no_worse) } else { None };
        let is_sure = if standing == Standing::Regressed {
            // A drop that looks smaller than the margin may yet be shown to be.
            alarms.iter().any(|alarm| alarm.fall.size() >= allowed.unwrap_or(0.0))
        } else {
            no_worse.unwrap_or(standing == Standing::Improved) && suspect.is_none()
        };
        let broken_tasks = alarms.iter().filter_map(|alarm| alarm.fall.task_name).collect();
        Conclusion {
            standing,
            margin,
            no_worse,
            not_within_margin,
            alarms,
            broken_tasks,
            suspect,
            could_hide_regression,
            is_sure,
        }
    }

    fn suspect(&self, no_worse: Option<bool>) -> Option<Fall<'a>> {
        let task = self.worst_task.filter(|fall| fall.size() > SUSPECT_IN_A_TASK + TOLERANCE);
        let total = self.worst_total.filter(|fall| fall.size() > SUSPECT_IN_A_TOTAL + TOLERANCE);
        // A total that is shown to be within the margin is settled.
        if no_worse == Some(true) { task } else { task.or(total) }
    }
}
