//! Rates, their uncertainty, and the tests that compare two runs. Pure arithmetic.

pub mod betting;
pub mod exact;
pub mod means;

use std::iter::Sum;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

/// The most that a test may be wrong by chance, in each direction.
pub const SIGNIFICANCE: f64 = 0.05;

/// Rates such as 2/3 are not exact in binary. Two figures that are closer than this are equal.
pub const TOLERANCE: f64 = 1e-9;

/// No p-value is given as less than this.
const SMALLEST_P: f64 = 1e-20;

/// The normal quantiles at 97.5%, 95% and 80%.
const Z_TWO_SIDED: f64 = 1.959_963_984_540_054;
const Z_ONE_SIDED: f64 = 1.644_853_626_951_472;
const Z_POWER: f64 = 0.841_621_233_572_914;

/// Passes among the attempts that gave a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: u64,
    pub total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// The narrowest interval that holds both this one and `value`.
    pub fn widened_to(self, value: f64) -> Self {
        Self { low: self.low.min(value), high: self.high.max(value) }
    }
}

/// How often something happened, with the 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    pub count: u64,
    pub total: u64,
    pub rate: Option<f64>,
    pub interval: Option<Interval>,
}

impl FromIterator<bool> for Rate {
    fn from_iter<I: IntoIterator<Item = bool>>(happened: I) -> Self {
        let tally = Tally::from_iter(happened);
        Self { count: tally.passed, total: tally.total, rate: tally.rate(), interval: tally.interval() }
    }
}

impl Tally {
    pub fn new(passed: u64, total: u64) -> Self {
        Self { passed, total }
    }

    pub fn rate(self) -> Option<f64> {
        (self.total > 0).then(|| self.passed as f64 / self.total as f64)
    }

    /// The lowest and the highest that the rate could be with so many `unknown` attempts more, if there are any.
    pub fn range_with(self, unknown: u64) -> Option<Interval> {
        let with = |passed| Self::new(self.passed + passed, self.total + unknown).rate();
        Some(Interval { low: with(0)?, high: with(unknown)? }).filter(|_| unknown > 0 && self.total > 0)
    }

    /// The 95% score interval (Wilson 1927).
    pub fn interval(self) -> Option<Interval> {
        Some(wilson(self.rate()?, self.total as f64))
    }

    /// The unbiased chance that at least one of `j` attempts passes (Chen et al. 2021).
    pub fn pass_at(self, j: u64) -> Option<f64> {
        Some(1.0 - Self::new(self.total - self.passed, self.total).pass_hat(j)?)
    }

    /// The unbiased chance that all of `j` attempts pass (Yao et al. 2024).
    pub fn pass_hat(self, j: u64) -> Option<f64> {
        let draw = |i| self.passed.saturating_sub(i) as f64 / (self.total - i) as f64;
        (1..=self.total).contains(&j).then(|| (0..j).map(draw).product())
    }
}

impl FromIterator<bool> for Tally {
    fn from_iter<I: IntoIterator<Item = bool>>(verdicts: I) -> Self {
        verdicts.into_iter().map(|passed| Self::new(passed.into(), 1)).sum()
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self::new(a.passed + b.passed, a.total + b.total))
    }
}

pub fn wilson(rate: f64, n: f64) -> Interval {
    wilson_at(Z_TWO_SIDED, rate, n)
}

fn wilson_at(z: f64, rate: f64, n: f64) -> Interval {
    let z2 = z.powi(2) / n;
    let centre = (rate + z2 / 2.0) / (1.0 + z2);
    let half = (z2 * rate * (1.0 - rate) + z2 * z2 / 4.0).sqrt() / (1.0 + z2);
    // The ends are exact, which rounding would miss.
    Interval { low: if rate == 0.0 { 0.0 } else { centre - half }, high: if rate == 1.0 { 1.0 } else { centre + half } }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, n) = values.into_iter().fold((0.0, 0_u32), |(sum, n), value| (sum + value, n + 1));
    (n > 0).then(|| sum / f64::from(n))
}

/// Each of `values` is a value and its weight.
pub fn weighted_mean(values: impl IntoIterator<Item = (f64, f64)>) -> Option<f64> {
    let (sum, weights) =
        values.into_iter().fold((0.0, 0.0), |(sum, all), (value, weight)| (sum + value * weight, all + weight));
    (weights > 0.0).then(|| sum / weights)
}

pub fn is_significant(p_value: f64) -> bool {
    p_value <= SIGNIFICANCE + TOLERANCE
}

/// What one attempt scored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// The attempt's number.
    pub round: u32,
    pub value: f64,
}

/// One task, measured in two runs. Neither side is empty, and each is in order of its rounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Stratum {
    a: Vec<Score>,
    b: Vec<Score>,
}

impl Stratum {
    pub fn new(a: Vec<Score>, b: Vec<Score>) -> Option<Self> {
        (!a.is_empty() && !b.is_empty()).then_some(Self { a, b })
    }

    /// Scores each pass as 1 and each failure as 0.
    pub fn of_tallies(a: Tally, b: Tally) -> Option<Self> {
        let scores = |tally: Tally| {
            (1..).zip(0..tally.total).map(|(round, n)| Score { round, value: f64::from(n < tally.passed) }).collect()
        };
        Self::new(scores(a), scores(b))
    }

    pub fn reversed(&self) -> Self {
        Self { a: self.b.clone(), b: self.a.clone() }
    }

    fn sides(&self) -> [&[Score]; 2] {
        [&self.a, &self.b]
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.a.iter().chain(&self.b).map(|score| score.value)
    }

    /// A's mean score and B's.
    pub fn means(&self) -> [f64; 2] {
        self.sides().map(|side| side.iter().map(|score| score.value).sum::<f64>() / side.len() as f64)
    }

    /// B's mean score less A's.
    pub fn delta(&self) -> f64 {
        let [a, b] = self.means();
        b - a
    }
}

/// For A and for B, the mean of the tasks' means. Every task counts the same, however many attempts it has.
pub fn means(strata: &[Stratum]) -> Option<[f64; 2]> {
    let [a, b] = [0, 1].map(|side| mean(strata.iter().map(|stratum| stratum.means()[side])));
    Some([a?, b?])
}

/// A 95% interval for the difference of the [`means()`] of scores from 0 to 1: the hybrid score method
/// (Newcombe 1998) on each side's effective sample size. It is conservative where tasks differ in
/// difficulty, and where scores lie between 0 and 1. The 95% holds for so many `peers` at once.
pub fn score_interval(strata: &[Stratum], peers: usize) -> Option<Interval> {
    let [a, b] = means(strata)?;
    let z = Normal::standard().inverse_cdf(1.0 - SIGNIFICANCE / 2.0 / peers as f64);
    let around = |side: usize, rate: f64| {
        let weight = mean(strata.iter().map(|stratum| 1.0 / stratum.sides()[side].len() as f64))?;
        Some(wilson_at(z, rate, strata.len() as f64 / weight))
    };
    let (around_a, around_b) = (around(0, a)?, around(1, b)?);
    let low = b - a - (b - around_b.low).hypot(around_a.high - a);
    let high = b - a + (around_b.high - b).hypot(a - around_a.low);
    Some(Interval { low, high })
}

/// Roughly the k at which new runs would show the observed gap four times in five, by the normal
/// approximation with a continuity correction. `None` if there is no gap.
pub fn attempts_to_settle(strata: &[Stratum]) -> Option<u64> {
    let (mut gap, mut variance, mut k) = (0.0, 0.0, 0);
    for stratum in strata {
        let [a, b] = stratum.means();
        gap += b - a;
        variance += (a + b) * (1.0 - (a + b) / 2.0);
        k = k.max(stratum.a.len().min(stratum.b.len()) as u64);
    }
    let needed = (Z_ONE_SIDED + Z_POWER).powi(2) * variance / gap.powi(2) + 2.0 / gap.abs();
    (gap.abs() > TOLERANCE).then(|| (needed.ceil() as u64).max(k + 1))
}

#[cfg(test)]
mod tests;
