//! Intervals from Student's t distribution, for figures that are not rates of attempts.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Interval, Score, Stratum, mean};

/// Fewer tasks than this say too little of other tasks.
const FEWEST_TASKS: usize = 5;

fn sum_of_squares(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied()).unwrap_or_default();
    values.iter().map(|value| (value - centre).powi(2)).sum()
}

/// The variance of the mean of `side`, if it has more than one score.
fn noise(side: &[Score]) -> Option<f64> {
    let (values, n): (Vec<f64>, f64) = (side.iter().map(|score| score.value).collect(), side.len() as f64);
    (side.len() > 1).then(|| sum_of_squares(&values) / (n - 1.0) / n)
}

/// At 95%.
fn around(centre: f64, variance: f64, freedom: f64) -> Option<Interval> {
    let half = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.975) * variance.sqrt();
    Some(Interval { low: centre - half, high: centre + half })
}

/// A 95% interval for the mean of the tasks' deltas, by Welch's method. It needs two scores on each
/// side of every task.
pub fn welch_interval(strata: &[Stratum]) -> Option<Interval> {
    let delta = mean(strata.iter().map(Stratum::delta))?;
    let (mut variance, mut unsteadiness) = (0.0, 0.0);
    for side in strata.iter().flat_map(Stratum::sides) {
        let part = noise(side)? / (strata.len() as f64).powi(2);
        variance += part;
        unsteadiness += part.powi(2) / (side.len() - 1) as f64;
    }
    if variance == 0.0 {
        return Some(Interval { low: delta, high: delta });
    }
    Some(variance.powi(2) / unsteadiness)
        .filter(|freedom| freedom.is_finite())
        .and_then(|df| around(delta, variance, df))
}

/// What the tasks say when they are taken as a sample of all tasks like them.
pub struct TasksAsSample {
    /// At 95%, for the mean delta over all such tasks.
    pub interval: Interval,
    /// Whether chance between attempts explains most of the spread of the tasks' deltas.
    pub is_mostly_noise: bool,
}

impl TasksAsSample {
    /// The scores must be from 0 to 1.
    pub fn of(strata: &[Stratum]) -> Option<Self> {
        if strata.len() < FEWEST_TASKS {
            return None;
        }
        let (deltas, tasks): (Vec<f64>, f64) = (strata.iter().map(Stratum::delta).collect(), strata.len() as f64);
        let squares = sum_of_squares(&deltas);
        // A few tasks that agree do not show that all would, so the spread counts one more that is far off.
        let Interval { low, high } = around(mean(deltas)?, (squares + 1.0) / (tasks - 1.0) / tasks, tasks - 1.0)?;
        let noises = strata.iter().filter_map(|stratum| Some(noise(&stratum.a)? + noise(&stratum.b)?));
        Some(Self {
            interval: Interval { low: low.max(-1.0), high: high.min(1.0) },
            is_mostly_noise: mean(noises).is_some_and(|noise| 2.0 * noise > squares / (tasks - 1.0) + super::TOLERANCE),
        })
    }
}
