//! A test that stays valid however often it is looked at (Waudby-Smith and Ramdas 2024, "Estimating
//! means of bounded random variables by betting").
//!
//! A gambler stakes a share of their wealth that each score will be above some level. If the true mean
//! is not, the game is fair at best, and the chance that their wealth ever reaches 20 times what it was
//! is at most 1 in 20. Tasks differ in difficulty, so the game is fair only over whole rounds.

use super::{Interval, SIGNIFICANCE, SMALLEST_P, Stratum, TOLERANCE};

/// The shares that are staked. The wealth is the mean over these, so that both small and large gaps are found.
const STAKES: [f64; 5] = [0.1, 0.3, 0.5, 0.7, 0.9];

/// Scores from 0 to 1, each with how often it occurs.
#[derive(Default)]
pub struct Bets(Vec<(f64, u32)>);

impl FromIterator<f64> for Bets {
    fn from_iter<I: IntoIterator<Item = f64>>(scores: I) -> Self {
        let mut counts: Vec<(f64, u32)> = Vec::new();
        for score in scores {
            match counts.iter_mut().find(|(known, _)| (known - score).abs() < TOLERANCE) {
                Some((_, count)) => *count += 1,
                None => counts.push((score, 1)),
            }
        }
        Self(counts)
    }
}

impl Bets {
    /// The p-value for the claim that the true mean is above `level`.
    pub fn p_above(&self, level: f64) -> f64 {
        let level = level.max(TOLERANCE);
        let wealth = |stake: f64| {
            let gains = self.0.iter().map(|&(score, count)| f64::from(count) * (stake * (score / level - 1.0)).ln_1p());
            gains.sum::<f64>().exp()
        };
        (STAKES.len() as f64 / STAKES.into_iter().map(wealth).sum::<f64>()).clamp(SMALLEST_P, 1.0)
    }

    pub fn p_below(&self, level: f64) -> f64 {
        self.mirrored().p_above(1.0 - level)
    }

    fn mirrored(&self) -> Self {
        Self(self.0.iter().map(|&(score, count)| (1.0 - score, count)).collect())
    }

    /// The highest level that the true mean is shown to be above.
    fn lower_bound(&self, significance: f64) -> f64 {
        let (mut shown, mut not_shown) = (0.0, 1.0);
        while not_shown - shown > 1e-6 {
            let level = f64::midpoint(shown, not_shown);
            if self.p_above(level) <= significance { shown = level } else { not_shown = level }
        }
        shown
    }
}

/// The test on two runs, whose attempts are paired by task and round.
pub struct SequentialTest {
    /// For each pair, B's score less A's, scaled to lie from 0 to 1. So a tie is a half.
    pairs: Bets,
}

impl SequentialTest {
    /// Takes the pairs of the first `rounds` rounds.
    pub fn of(strata: &[Stratum], rounds: u32) -> Self {
        let mut pairs = Vec::new();
        for stratum in strata {
            for a in stratum.a.iter().filter(|a| a.round <= rounds) {
                if let Ok(index) = stratum.b.binary_search_by_key(&a.round, |b| b.round) {
                    pairs.push((stratum.b[index].value - a.value + 1.0) / 2.0);
                }
            }
        }
        Self { pairs: pairs.into_iter().collect() }
    }

    pub fn p_improved(&self) -> f64 {
        self.pairs.p_above(0.5)
    }

    pub fn p_regressed(&self) -> f64 {
        self.pairs.p_below(0.5)
    }

    /// The deltas that the test does not rule out, when it is one of so many `peers`.
    pub fn interval(&self, peers: usize) -> Interval {
        let bound = |bets: &Bets| 2.0 * bets.lower_bound(SIGNIFICANCE / peers as f64) - 1.0;
        Interval { low: bound(&self.pairs), high: -bound(&self.pairs.mirrored()) }
    }
}
