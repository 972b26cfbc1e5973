//! Rates, their uncertainty, and the test that compares two runs. Pure arithmetic.

use std::iter::Sum;

use serde::{Deserialize, Serialize};
use statrs::function::factorial::ln_binomial;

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

impl Tally {
    pub fn new(passed: u64, total: u64) -> Self {
        Self { passed, total }
    }

    pub fn rate(self) -> Option<f64> {
        (self.total > 0).then(|| self.passed as f64 / self.total as f64)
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

fn wilson(rate: f64, n: f64) -> Interval {
    let z2 = Z_TWO_SIDED.powi(2) / n;
    let centre = (rate + z2 / 2.0) / (1.0 + z2);
    let half = (z2 * rate * (1.0 - rate) + z2 * z2 / 4.0).sqrt() / (1.0 + z2);
    // The ends are exact, which rounding would miss.
    Interval { low: if rate == 0.0 { 0.0 } else { centre - half }, high: if rate == 1.0 { 1.0 } else { centre + half } }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, n) = values.into_iter().fold((0.0, 0_u32), |(sum, n), value| (sum + value, n + 1));
    (n > 0).then(|| sum / f64::from(n))
}

/// One task, measured in two runs. Both totals are above zero.
#[derive(Clone, Copy, Debug)]
pub struct Stratum {
    pub a: Tally,
    pub b: Tally,
}

impl Stratum {
    pub fn new(a: Tally, b: Tally) -> Option<Self> {
        (a.total > 0 && b.total > 0).then_some(Self { a, b })
    }

    fn pooled(self) -> Tally {
        [self.a, self.b].into_iter().sum()
    }

    /// The distribution of B's passes if the two runs' attempts are interchangeable.
    fn null(self) -> Distribution {
        let (Tally { passed, total }, draws) = (self.pooled(), self.b.total);
        let first = passed.saturating_sub(self.a.total);
        let ways = |x| ln_binomial(passed, x) + ln_binomial(total - passed, draws - x);
        let mass = (first..=passed.min(draws)).map(|x| (ways(x) - ln_binomial(total, draws)).exp());
        Distribution { first, mass: mass.collect() }
    }
}

/// Probabilities of the counts from `first` upward.
struct Distribution {
    first: u64,
    mass: Vec<f64>,
}

/// Tails below this are dropped, which keeps the convolution narrow, and no p-value is given
/// as less than `SMALLEST_P`, which is far more than all that was dropped.
const NEGLIGIBLE: f64 = 1e-30;
const SMALLEST_P: f64 = 1e-20;

impl Distribution {
    fn plus(&self, other: &Self) -> Self {
        let mut mass = vec![0.0; self.mass.len() + other.mass.len() - 1];
        for (shift, &weight) in other.mass.iter().enumerate().filter(|(_, w)| **w > NEGLIGIBLE) {
            for (sum, p) in mass[shift..].iter_mut().zip(&self.mass) {
                *sum += weight * p;
            }
        }
        let start = mass.iter().position(|&p| p > NEGLIGIBLE).unwrap_or(0);
        let end = mass.iter().rposition(|&p| p > NEGLIGIBLE).unwrap_or(start);
        Self { first: self.first + other.first + start as u64, mass: mass[start..=end].to_vec() }
    }

    fn chance(&self, event: impl Fn(u64) -> bool) -> f64 {
        let counts = (self.first..).zip(&self.mass);
        counts.filter(|(count, _)| event(*count)).map(|(_, p)| p).sum::<f64>().clamp(SMALLEST_P, 1.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PValues {
    pub improved: f64,
    pub regressed: f64,
}

/// The exact conditional test, stratified by task (Birch 1964): one p-value for each direction.
pub fn exact_test(strata: &[Stratum]) -> PValues {
    let nothing = Distribution { first: 0, mass: vec![1.0] };
    let null = strata.iter().fold(nothing, |sum, stratum| sum.plus(&stratum.null()));
    let observed: u64 = strata.iter().map(|stratum| stratum.b.passed).sum();
    PValues { improved: null.chance(|count| count >= observed), regressed: null.chance(|count| count <= observed) }
}

/// B's mean task rate less A's, with a 95% interval: the hybrid score method (Newcombe 1998) on
/// each side's effective sample size. Tasks that differ in difficulty make it conservative.
pub fn difference(strata: &[Stratum]) -> Option<(f64, Interval)> {
    let side = |pick: fn(&Stratum) -> Tally| {
        let rate = mean(strata.iter().filter_map(|stratum| pick(stratum).rate()))?;
        let weight = mean(strata.iter().map(|stratum| 1.0 / pick(stratum).total as f64))?;
        Some((rate, wilson(rate, strata.len() as f64 / weight)))
    };
    let ((a, around_a), (b, around_b)) = (side(|s| s.a)?, side(|s| s.b)?);
    let low = b - a - (b - around_b.low).hypot(around_a.high - a);
    let high = b - a + (around_b.high - b).hypot(a - around_a.low);
    Some((b - a, Interval { low, high }))
}

/// Roughly the k at which the test would find the observed gap four times in five, by the normal
/// approximation with a continuity correction. `None` if there is no gap.
pub fn attempts_to_settle(strata: &[Stratum]) -> Option<u64> {
    let (mut gap, mut variance, mut k) = (0.0, 0.0, 0);
    for stratum in strata {
        let (a, b) = (stratum.a.rate()?, stratum.b.rate()?);
        gap += b - a;
        variance += (a + b) * (1.0 - (a + b) / 2.0);
        k = k.max(stratum.a.total.min(stratum.b.total));
    }
    let needed = (Z_ONE_SIDED + Z_POWER).powi(2) * variance / gap.powi(2) + 2.0 / gap.abs();
    (gap.abs() > 1e-9).then(|| (needed.ceil() as u64).max(k + 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::RngExt;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    fn strata(a: &[u64], b: &[u64], k: u64) -> Vec<Stratum> {
        a.iter().zip(b).map(|(&a, &b)| Stratum { a: Tally::new(a, k), b: Tally::new(b, k) }).collect()
    }

    #[track_caller]
    fn close(got: f64, wanted: f64) {
        assert!((got - wanted).abs() < 5e-5, "{got} is not {wanted}");
    }

    #[test]
    fn the_exact_test_gives_the_reference_values() {
        close(exact_test(&strata(&[0, 0], &[3, 3], 3)).improved, 0.0025);
        close(exact_test(&strata(&[1, 1], &[3, 3], 3)).improved, 0.04);
        close(exact_test(&strata(&[3, 3, 3], &[3, 2, 3], 3)).regressed, 0.5);
        close(exact_test(&strata(&[5, 4, 5, 3], &[2, 3, 1, 3], 5)).regressed, 0.01172);
    }

    #[test]
    fn intervals_give_newcombes_published_values() {
        let one = Tally::new(81, 263).interval().unwrap();
        close(one.low, 0.2553);
        close(one.high, 0.3662);
        let (_, two) = difference(&[Stratum { a: Tally::new(48, 80), b: Tally::new(56, 70) }]).unwrap();
        close(two.low, 0.0524);
        close(two.high, 0.3339);
        assert_eq!(Tally::default().interval(), None);
    }

    #[test]
    fn pass_at_j_counts_subsets() {
        let tally = Tally::new(2, 4);
        close(tally.pass_at(2).unwrap(), 5.0 / 6.0);
        close(tally.pass_hat(2).unwrap(), 1.0 / 6.0);
        assert_eq!((tally.pass_at(3), tally.pass_hat(3), tally.pass_at(5)), (Some(1.0), Some(0.0), None));
    }

    /// The share of 2,000 seeded comparisons of five tasks that come out as regressed.
    fn regressed_share(rate_a: f64, rate_b: f64, k: u64) -> f64 {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
        let mut run = |rate| [(); 5].map(|()| (0..k).filter(|_| random.random_bool(rate)).count() as u64);
        let alarms = (0..2000).map(|_| exact_test(&strata(&run(rate_a), &run(rate_b), k)).regressed <= 0.05);
        alarms.collect::<Tally>().rate().unwrap()
    }

    #[test]
    fn false_alarms_are_rare_and_a_large_drop_is_found() {
        assert!(regressed_share(0.8, 0.8, 3) <= 0.05);
        assert!(regressed_share(0.9, 0.4, 3) >= 0.8);
    }

    #[test]
    fn the_suggested_k_finds_the_gap_about_four_times_in_five() {
        let k = attempts_to_settle(&strata(&[4; 5], &[3; 5], 5)).unwrap();
        assert!((0.72..0.9).contains(&regressed_share(0.8, 0.6, k)), "k = {k}");
        assert_eq!(attempts_to_settle(&strata(&[1, 2], &[2, 1], 3)), None);
    }

    #[test]
    fn a_thousand_tasks_of_a_hundred_attempts_stay_stable() {
        // By the normal approximation: the sd is 112.1, so 200 passes over the mean is p = 0.0376.
        let b: Vec<u64> = (0..1000).map(|task| 50 + u64::from(task < 400)).collect();
        let p = exact_test(&strata(&[50; 1000], &b, 100));
        assert!((p.improved - 0.0376).abs() < 5e-4 && (p.regressed - 0.9632).abs() < 5e-4, "{p:?}");
        assert_eq!(exact_test(&strata(&[90; 50], &[10; 50], 100)).regressed, SMALLEST_P);
    }
}
