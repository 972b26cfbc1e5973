//! Whether a difference between two runs is more than chance.

use serde::Serialize;

use crate::analysis::stats::{self, Interval, Stratum};

/// In each direction.
const SIGNIFICANCE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Improved,
    Regressed,
    #[default]
    Inconclusive,
}

/// The figures behind a verdict, all `None` if no task has evidence on both sides.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Test {
    #[serde(skip)]
    pub verdict: Verdict,
    pub tasks: usize,
    /// The smaller of the two one-sided p-values.
    pub p_value: Option<f64>,
    pub p_improved: Option<f64>,
    pub p_regressed: Option<f64>,
    pub delta: Option<f64>,
    pub interval: Option<Interval>,
    /// For an inconclusive gap: roughly the k that would settle one of its size.
    pub k_to_settle: Option<u64>,
}

impl Test {
    pub fn of(strata: &[Stratum]) -> Self {
        let Some((delta, interval)) = stats::difference(strata) else { return Self::default() };
        let p = stats::exact_test(strata);
        // An exact 1/20 must not fall on the wrong side by rounding.
        let verdict = match (p.improved <= SIGNIFICANCE + 1e-12, p.regressed <= SIGNIFICANCE + 1e-12) {
            (true, _) => Verdict::Improved,
            (_, true) => Verdict::Regressed,
            _ => Verdict::Inconclusive,
        };
        Self {
            verdict,
            tasks: strata.len(),
            p_value: Some(p.improved.min(p.regressed)),
            p_improved: Some(p.improved),
            p_regressed: Some(p.regressed),
            delta: Some(delta),
            interval: Some(interval),
            k_to_settle: stats::attempts_to_settle(strata).filter(|_| verdict == Verdict::Inconclusive),
        }
    }
}
