//! Whether a difference between two runs is more than chance, and how large it could be.

use serde::Serialize;

use crate::results::analysis::stats::betting::SequentialTest;
use crate::results::analysis::stats::exact::ExactTest;
use crate::results::analysis::stats::means::TasksAsSample;
use crate::results::analysis::stats::{self, Interval, Stratum, TOLERANCE};

/// The end of an interval where all that is known is that the delta is not 0.
const JUST_OFF_ZERO: f64 = 1e-4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Improved,
    Regressed,
    #[default]
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Method {
    /// The test for runs whose k was fixed beforehand.
    Exact,
    /// The test for runs that could stop when the answer was sure. It takes the rounds that are whole in both.
    Sequential { rounds: u32 },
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
    /// The mean of the tasks' rates on each side. `delta` is their difference.
    pub a_mean: Option<f64>,
    pub b_mean: Option<f64>,
    pub delta: Option<f64>,
    /// What each mean could be, if either side has attempts or items without a verdict.
    pub a_range: Option<Interval>,
    pub b_range: Option<Interval>,
    /// It holds `delta`, and it holds 0 exactly if the verdict is inconclusive.
    pub interval: Option<Interval>,
    /// For an inconclusive gap: roughly the k at which new runs would settle one of its size.
    pub k_to_settle: Option<u64>,
    pub beyond_these_tasks: Option<Beyond>,
}

/// What the delta could be over all tasks like these.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Beyond {
    pub interval: Interval,
    /// What would teach more.
    pub needs_more: More,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum More {
    Tasks,
    Attempts,
}

impl Test {
    /// A gain stands only if it also does `at_worst`, with every unknown attempt against B.
    pub fn held_to(self, at_worst: Self) -> Self {
        if self.verdict != Verdict::Improved || at_worst.verdict == Verdict::Improved {
            return self;
        }
        let low = at_worst.interval.map_or(0.0, |interval| interval.low.min(0.0));
        Self {
            verdict: Verdict::Inconclusive,
            p_value: at_worst.p_improved,
            p_improved: at_worst.p_improved,
            interval: self.interval.map(|interval| interval.widened_to(low)),
            beyond_these_tasks: None,
            ..self
        }
    }

    /// `peers` is how many tests share one chance of being wrong, this one included (Bonferroni).
    pub fn of(strata: &[Stratum], method: Method, peers: usize) -> Self {
        let (Some([a, b]), Some(score_interval)) = (stats::means(strata), stats::score_interval(strata, peers)) else {
            return Self::default();
        };
        let (p_improved, p_regressed, interval) = match method {
            Method::Exact => {
                let test = ExactTest::of(strata);
                (test.p_improved(), test.p_regressed(), score_interval)
            }
            Method::Sequential { rounds } => {
                let test = SequentialTest::of(strata, rounds);
                (test.p_improved(), test.p_regressed(), test.interval(peers))
            }
        };
        let [p_improved, p_regressed] = [p_improved, p_regressed].map(|p| (p * peers as f64).min(1.0));
        let delta = b - a;
        let verdict = if delta > TOLERANCE && stats::is_significant(p_improved) {
            Verdict::Improved
        } else if delta < -TOLERANCE && stats::is_significant(p_regressed) {
            Verdict::Regressed
        } else {
            Verdict::Inconclusive
        };
        // The test decides which side of 0 the delta is on, and the interval only how far from it.
        let interval = match verdict {
            Verdict::Improved => Interval { low: interval.low.max(JUST_OFF_ZERO), ..interval },
            Verdict::Regressed => Interval { high: interval.high.min(-JUST_OFF_ZERO), ..interval },
            Verdict::Inconclusive => interval.widened_to(0.0),
        };
        let interval = interval.widened_to(delta);
        let beyond = |sample: TasksAsSample| Beyond {
            interval: sample.interval.widened_to(interval.low).widened_to(interval.high),
            needs_more: if sample.is_mostly_noise { More::Attempts } else { More::Tasks },
        };
        Self {
            verdict,
            tasks: strata.len(),
            p_value: Some(p_improved.min(p_regressed)),
            p_improved: Some(p_improved),
            p_regressed: Some(p_regressed),
            a_mean: Some(a),
            b_mean: Some(b),
            delta: Some(delta),
            a_range: None,
            b_range: None,
            interval: Some(interval),
            k_to_settle: stats::attempts_to_settle(strata).filter(|_| verdict == Verdict::Inconclusive),
            beyond_these_tasks: TasksAsSample::of(strata).map(beyond),
        }
    }
}
