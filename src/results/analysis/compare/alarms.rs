//! Every way in which B could be worse, tested so that all of them together keep false alarms at 5%.
//!
//! Each measure is tested as a total, and on each task alone. The totals share one half of the 5% and
//! the tasks the other, by a weighted Bonferroni correction. A test is charged only the false alarms
//! that it could really raise (Westfall and Wolfinger 1997), so one with too few attempts to show
//! anything costs the others nothing.

use std::collections::HashMap;
use std::slice;

use serde::Serialize;

use super::fall::Fall;
use super::sample::{Measure, Sample};
use super::verdict::Method;
use crate::results::analysis::stats::betting::SequentialTest;
use crate::results::analysis::stats::exact::{self, ExactTest};
use crate::results::analysis::stats::{self, SIGNIFICANCE, Stratum, TOLERANCE};

/// A drop that is more than chance.
#[derive(Clone, Debug, Serialize)]
pub struct Alarm<'a> {
    #[serde(flatten)]
    pub fall: Fall<'a>,
    /// Corrected for everything else that was tested.
    pub p_value: f64,
}

/// The tests of one comparison.
pub struct Alarms<'a> {
    /// Whether any test has enough attempts to raise one.
    pub are_possible: bool,
    raised: Vec<Alarm<'a>>,
}

/// One test, however many measures come down to it.
struct Member {
    strata: Vec<Stratum>,
    is_total: bool,
    p_value: f64,
    /// `None` for the sequential test, whose p-value may be anything.
    exact: Option<ExactTest>,
}

impl Member {
    fn new(strata: Vec<Stratum>, is_total: bool, method: Method) -> Self {
        let (p_value, exact) = match method {
            Method::Exact => {
                let test = ExactTest::of(&strata);
                (test.p_regressed(), Some(test))
            }
            Method::Sequential { rounds } => (SequentialTest::of(&strata, rounds).p_regressed(), None),
        };
        Self { strata, is_total, p_value, exact }
    }

    fn false_alarm_rate(&self, level: f64) -> f64 {
        self.exact.as_ref().map_or(level, |test| test.false_alarm_rate(level))
    }
}

impl<'a> Alarms<'a> {
    pub fn of(samples: &[&(Measure, Sample<'a>)], method: Method) -> Self {
        let mut members: Vec<Member> = Vec::new();
        let mut drops = Vec::new();
        // The members that a test could be the same as: the totals, and those of its own task.
        let mut by_task: HashMap<Option<&str>, Vec<usize>> = HashMap::new();
        let totals = samples.iter().map(|(measure, sample)| (*measure, None, &sample.strata[..]));
        let tasks = samples.iter().flat_map(|(measure, sample)| {
            let tasks = sample.tasks.iter().zip(&sample.strata);
            tasks.map(|(&task, stratum)| (*measure, Some(task), slice::from_ref(stratum)))
        });
        for (measure, task_name, strata) in totals.chain(tasks) {
            let Some([a_mean, b_mean]) = stats::means(strata) else { continue };
            let strata = if method == Method::Exact { exact::essence(strata) } else { strata.to_vec() };
            let mut kin = [None, task_name].into_iter().flat_map(|task| by_task.get(&task)).flatten().copied();
            let index = match kin.find(|&index| members[index].strata == strata) {
                Some(index) => index,
                None => {
                    let member = Member::new(strata, task_name.is_none(), method);
                    if member.false_alarm_rate(SIGNIFICANCE) == 0.0 {
                        continue;
                    }
                    by_task.entry(task_name).or_default().push(members.len());
                    members.push(member);
                    members.len() - 1
                }
            };
            let p_value = members[index].p_value;
            if b_mean < a_mean - TOLERANCE && stats::is_significant(p_value) {
                drops.push((index, Alarm { fall: Fall { measure, task_name, a_mean, b_mean }, p_value }));
            }
        }

        let totals = members.iter().filter(|member| member.is_total).count();
        let peers = |member: &Member| if member.is_total { totals } else { members.len() - totals } as f64;
        let correct = |(index, alarm): (usize, Alarm<'a>)| {
            let level = alarm.p_value * peers(&members[index]);
            let p_value: f64 = members.iter().map(|member| member.false_alarm_rate(level / peers(member))).sum();
            Alarm { p_value: p_value.max(alarm.p_value), ..alarm }
        };
        Self { are_possible: !members.is_empty(), raised: drops.into_iter().map(correct).collect() }
    }

    /// The alarms that still stand when this is one of so many `comparisons` under one gate.
    pub fn among(&self, comparisons: usize) -> Vec<Alarm<'a>> {
        let correct = |alarm: &Alarm<'a>| Alarm { p_value: alarm.p_value * comparisons.max(1) as f64, ..*alarm };
        self.raised.iter().map(correct).filter(|alarm| stats::is_significant(alarm.p_value)).collect()
    }
}
