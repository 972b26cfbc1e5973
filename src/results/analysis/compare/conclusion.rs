//! What the tests of a comparison come to, taken together.

use indexmap::IndexSet;
use serde::Serialize;

use super::alarms::{Alarm, Alarms};
use super::confirmation;
use super::fall::Fall;
use super::sample::{Batch, MEASURES, Measure, Sample, Sampler, Unknowns};
use super::verdict::{Test, Verdict};
use crate::results::analysis::stats::{self, Interval, TOLERANCE};
use crate::results::record::TaskRecord;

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
    /// Nothing was measured on both sides, or the attempts without a verdict could hide a regression or undo a gain.
    Unmeasured,
    /// Both arms hold the same attempts.
    Unchanged,
}

/// The tests on one reading of the attempts.
struct Reading<'a> {
    /// The tests are in the order of [`MEASURES`].
    tests: [Test; 3],
    alarms: Alarms<'a>,
    /// The rises in the totals that are more than chance. They are the alarms with A and B exchanged.
    gains: Alarms<'a>,
    confirmed: Vec<Alarm<'a>>,
}

impl<'a> Reading<'a> {
    fn of(samples: &[(Measure, Sample<'a>); 3], sampler: &Sampler<'a>, unknowns: Unknowns) -> Self {
        let Sampler { method, peers, .. } = *sampler;
        let [success, items, activation] = samples;
        let test = |(_, sample): &(Measure, Sample)| Test::of(&sample.strata, method, peers);
        // Where each task has one item, the items are success over again.
        let (tests, distinct) = if items.1 == success.1 {
            let both = test(success);
            ([both, both, test(activation)], vec![success, activation])
        } else {
            (samples.each_ref().map(test), samples.iter().collect())
        };
        let reversed: Vec<_> = distinct.iter().map(|(measure, sample)| (*measure, sample.reversed_total())).collect();
        Self {
            tests,
            alarms: Alarms::of(&distinct, method),
            gains: Alarms::of(&Vec::from_iter(&reversed), method),
            confirmed: confirmation::confirmed(sampler, unknowns),
        }
    }

    /// Whether the interval of `measure` leaves room for a drop of `margin` or more.
    fn could_lose(&self, measure: Measure, margin: f64) -> bool {
        self.tests[measure as usize].interval.is_some_and(|interval| interval.low <= -margin)
    }

    /// A margin forgives a drop in a total that is shown to be smaller, and one in a task that is no larger.
    fn alarms(&self, margin: Option<f64>, comparisons: usize) -> Vec<Alarm<'a>> {
        let mut alarms = [self.alarms.among(comparisons), self.confirmed.clone()].concat();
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
pub struct TestResults<'a> {
    seen: Reading<'a>,
    /// The reading if every unknown attempt goes against B. It is `None` if there is no such attempt.
    at_worst: Option<Reading<'a>>,
    /// For each measure, what A's mean and B's could be.
    ranges: [[Option<Interval>; 2]; 3],
    unsettled: Option<Fall<'a>>,
    /// The task that fell furthest, on any measure.
    pub worst_task: Option<Fall<'a>>,
    pub worst_total: Option<Fall<'a>>,
}

#[derive(Serialize)]
pub struct Conclusion<'a> {
    pub standing: Standing,
    /// The margin is in percentage points.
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
    /// Whether B is better in the attempts that have a verdict, but would not be if the others had gone against it.
    pub could_undo_gain: bool,
    /// A large fall in a task at which more of B's attempts than of A's timed out or gave no verdict, with those
    /// against B. No gate passes while there is one.
    pub unsettled: Option<Fall<'a>>,
    /// Whether `--until-sure` would stop here.
    #[serde(skip)]
    pub is_sure: bool,
}

impl Conclusion<'_> {
    /// Whether some alarm is about the totals, and not about one task.
    pub fn has_alarm_in_totals(&self) -> bool {
        self.alarms.iter().any(|alarm| alarm.fall.task_name.is_none())
    }
}

impl<'a> TestResults<'a> {
    pub fn of(sampler: &Sampler<'a>) -> Self {
        let [seen, at_worst] = [Unknowns::LeftOut, Unknowns::AtWorst].map(|unknowns| sampler.samples(unknowns));
        // A single task is judged by all its attempts, with any that were added to confirm its fall.
        let [all_seen, all_at_worst] =
            [Unknowns::LeftOut, Unknowns::AtWorst].map(|unknowns| sampler.at(Batch::Both).samples(unknowns));
        let has_unknowns = all_at_worst != all_seen;
        let mut ranges = [[None; 2]; 3];
        if has_unknowns {
            for ((range, (_, worst)), (_, best)) in
                ranges.iter_mut().zip(&at_worst).zip(sampler.samples(Unknowns::AtBest))
            {
                if let (Some(worst), Some(best)) = (stats::means(&worst.strata), stats::means(&best.strata)) {
                    let both = [Interval { low: best[0], high: worst[0] }, Interval { low: worst[1], high: best[1] }];
                    let is_open = both.iter().any(|side| side.high - side.low > TOLERANCE);
                    *range = both.map(|side| is_open.then_some(side));
                }
            }
        }
        let unfinished = |task: &TaskRecord| task.attempts.iter().filter(|it| it.outcome.is_unfinished()).count();
        let is_unsettled = |fall: &Fall| {
            let mut pairs = sampler.pairs.iter().filter(|(a, _)| fall.task_name == Some(&a.task_name));
            fall.is_suspect() && pairs.any(|(a, b)| unfinished(b) > unfinished(a))
        };
        Self {
            worst_task: Fall::of_tasks(&all_seen).first().copied(),
            worst_total: Fall::of_totals(&seen).first().copied(),
            unsettled: Fall::of_tasks(&all_at_worst).into_iter().find(is_unsettled),
            at_worst: has_unknowns.then(|| Reading::of(&at_worst, sampler, Unknowns::AtWorst)),
            seen: Reading::of(&seen, sampler, Unknowns::LeftOut),
            ranges,
        }
    }

    /// A gain in it holds with every unknown attempt against B.
    pub fn test(&self, measure: Measure) -> Test {
        let ([a_range, b_range], index) = (self.ranges[measure as usize], measure as usize);
        Test { a_range, b_range, ..self.seen.tests[index].held_to(self.worst_reading().tests[index]) }
    }

    /// Whether B is better at `measure` in the attempts that have a verdict, whatever the others would have given.
    pub fn seems_improved(&self, measure: Measure) -> bool {
        self.seen.tests[measure as usize].verdict == Verdict::Improved
    }

    fn worst_reading(&self) -> &Reading<'a> {
        self.at_worst.as_ref().unwrap_or(&self.seen)
    }

    pub fn is_empty(&self) -> bool {
        self.seen.tests.iter().all(|test| test.tasks == 0)
    }

    /// Whether it has enough attempts to show anything, and so counts among the comparisons that share one 5%.
    pub fn can_show_anything(&self) -> bool {
        self.seen.alarms.are_possible || self.seen.gains.are_possible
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
        let unsettled = self.unsettled.filter(|fall| alarms.is_empty() && fall.size() > allowed.unwrap_or(0.0));
        let no_worse = allowed.map(|_| is_clear && unsettled.is_none() && not_within_margin.is_empty());
        let has = |verdict| self.seen.tests.iter().any(|test| test.verdict == verdict);
        let has_gain = |reading: &Reading| {
            !has(Verdict::Regressed)
                && reading.gains.among(comparisons).iter().any(|it| self.seems_improved(it.fall.measure))
        };
        let could_undo_gain = has_gain(&self.seen) && !has_gain(self.worst_reading());
        let standing = if !alarms.is_empty() {
            Standing::Regressed
        } else if self.is_empty() || could_hide_regression {
            Standing::Unmeasured
        } else if readings().all(has_gain) {
            Standing::Improved
        } else if no_worse == Some(true) {
            Standing::NoWorse
        } else if has(Verdict::Regressed) {
            Standing::Doubtful
        } else if could_undo_gain {
            Standing::Unmeasured
        } else {
            Standing::Inconclusive
        };
        let suspect = if alarms.is_empty() { self.suspect(no_worse) } else { None };
        let is_sure = if standing == Standing::Regressed {
            // A drop that looks smaller than the margin may yet be shown to be.
            alarms.iter().any(|alarm| alarm.fall.size() >= allowed.unwrap_or(0.0))
        } else {
            no_worse.unwrap_or(standing == Standing::Improved) && suspect.or(unsettled).is_none()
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
            could_undo_gain,
            unsettled,
            is_sure,
        }
    }

    fn suspect(&self, no_worse: Option<bool>) -> Option<Fall<'a>> {
        let [task, total] = [self.worst_task, self.worst_total].map(|fall| fall.filter(Fall::is_suspect));
        // A total that is shown to be within the margin is settled.
        if no_worse == Some(true) { task } else { task.or(total) }
    }
}
