//! A rate that is lower in B than in A, whether by chance or not.

use serde::Serialize;

use super::sample::{Measure, Sample};
use crate::results::analysis::stats::{self, TOLERANCE};

/// While a task's rate, or a total, has fallen by more than this, it may yet prove to have regressed.
const SUSPECT_IN_A_TASK: f64 = 0.5;
const SUSPECT_IN_A_TOTAL: f64 = 0.1;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Fall<'a> {
    pub measure: Measure,
    /// `None` for the total.
    pub task_name: Option<&'a str>,
    pub a_mean: f64,
    pub b_mean: f64,
}

impl<'a> Fall<'a> {
    /// The falls of single tasks, the largest first.
    pub fn of_tasks(samples: &[(Measure, Sample<'a>)]) -> Vec<Self> {
        let mut falls = Vec::new();
        for (measure, sample) in samples {
            let tasks = sample.tasks.iter().zip(&sample.strata);
            falls.extend(tasks.map(|(task, stratum)| Self::new(*measure, Some(task), stratum.means())));
        }
        Self::largest_first(falls)
    }

    /// The falls of the totals, the largest first.
    pub fn of_totals(samples: &[(Measure, Sample<'a>)]) -> Vec<Self> {
        let total =
            |(measure, sample): &(Measure, Sample)| Some(Self::new(*measure, None, stats::means(&sample.strata)?));
        Self::largest_first(samples.iter().filter_map(total).collect())
    }

    pub fn new(measure: Measure, task_name: Option<&'a str>, [a_mean, b_mean]: [f64; 2]) -> Self {
        Self { measure, task_name, a_mean, b_mean }
    }

    fn largest_first(mut falls: Vec<Self>) -> Vec<Self> {
        falls.retain(|fall| fall.size() > TOLERANCE);
        falls.sort_by(|a, b| b.size().total_cmp(&a.size()));
        falls
    }

    pub fn size(&self) -> f64 {
        self.a_mean - self.b_mean
    }

    pub fn is_suspect(&self) -> bool {
        self.size() > if self.task_name.is_some() { SUSPECT_IN_A_TASK } else { SUSPECT_IN_A_TOTAL } + TOLERANCE
    }
}
