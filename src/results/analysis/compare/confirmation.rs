//! A second look at a task that fell a long way, in too few attempts to rule out chance.
//!
//! The task was picked for looking bad, so only fresh attempts are tested. All such tests of one command
//! share a chance of 1% of a false alarm.

use statrs::function::factorial::binomial;

use super::alarms::Alarm;
use super::fall::Fall;
use super::sample::{Batch, Sampler, Unknowns};
use crate::results::analysis::stats::exact::ExactTest;
use crate::results::analysis::stats::{self, SIGNIFICANCE};

const FALSE_ALARMS: f64 = 0.01;

/// Each task whose planned attempts show a suspect fall, on the measure that fell furthest.
pub fn suspects<'a>(sampler: &Sampler<'a>) -> Vec<Fall<'a>> {
    let mut suspects: Vec<Fall> = Vec::new();
    for fall in Fall::of_tasks(&sampler.samples(Unknowns::LeftOut)).into_iter().filter(Fall::is_suspect) {
        if suspects.iter().all(|other| other.task_name != fall.task_name) {
            suspects.push(fall);
        }
    }
    suspects
}

/// How many attempts each arm needs to confirm one of so many `falls` from always to never, even if one of
/// those attempts goes the other way.
pub fn attempts_to_confirm(falls: usize) -> u32 {
    let p_value = |attempts: u64| (attempts + 1) as f64 / binomial(2 * attempts, attempts);
    (1..).find(|attempts| p_value(u64::from(*attempts)) * falls as f64 <= FALSE_ALARMS).unwrap_or(u32::MAX)
}

/// The falls that the fresh attempts bear out.
pub fn confirmed<'a>(sampler: &Sampler<'a>, unknowns: Unknowns) -> Vec<Alarm<'a>> {
    let mut alarms = Vec::new();
    for (a, b) in &sampler.pairs {
        let Some((confirmation, _)) = a.confirmation.zip(b.confirmation) else { continue };
        let mut of_task = sampler.clone();
        of_task.pairs = vec![(a, b)];
        let Some(suspect) = suspects(&of_task).pop() else { continue };
        let fresh = of_task.at(Batch::Confirming).sample(suspect.measure, unknowns).strata;
        // Scaled so that it is significant at the same level as every other p-value.
        let p_value = ExactTest::of(&fresh).p_regressed() * confirmation.falls as f64 * SIGNIFICANCE / FALSE_ALARMS;
        if let Some(means) = stats::means(&fresh).filter(|_| stats::is_significant(p_value)) {
            alarms.push(Alarm { fall: Fall::new(suspect.measure, suspect.task_name, means), p_value });
        }
    }
    alarms
}
