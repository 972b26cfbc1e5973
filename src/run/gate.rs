//! The bars that a user sets, and whether a run meets them.

use crate::compare::{Comparison, Verdict};
use crate::stats::{self, Tally};
use crate::store::scores::Scoreboard;
use crate::store::{Run, TaskRecord};

/// Rates such as 2/3 are not exact in binary.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Gate {
    pub min_score: Option<f64>,
    pub min_activation: Option<f64>,
}

/// Ordered from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    Met,
    Missed(String),
    Unmeasured(String),
}

impl Ruling {
    /// On a rate called `what`, against the bar that `flag` set.
    pub fn on(what: &str, rate: Option<f64>, flag: &str, bar: f64) -> Self {
        match rate {
            None => Self::Unmeasured(format!("{flag} is set, but {what} was not measured")),
            Some(rate) if rate + TOLERANCE < bar => {
                Self::Missed(format!("{what} is {:.1}%, below {flag} {bar}", rate * 100.0))
            }
            Some(_) => Self::Met,
        }
    }
}

/// For `compare --fail-on-regression`.
pub fn on_regression(comparison: &Comparison) -> Ruling {
    let tests = [("success", &comparison.success_test), ("activation", &comparison.activation_test)];
    let regressed: Vec<_> =
        tests.iter().filter(|(_, test)| test.verdict == Verdict::Regressed).map(|(what, _)| *what).collect();
    // Runs that share their attempts were measured, and are the same.
    let is_measured = tests.iter().any(|(_, test)| test.tasks > 0)
        || comparison.matched.iter().any(|task| task.delta.or(task.activation_delta).is_some());
    if !regressed.is_empty() {
        Ruling::Missed(format!("{} regressed", regressed.join(" and ")))
    } else if is_measured {
        Ruling::Met
    } else {
        Ruling::Unmeasured("--fail-on-regression is set, but nothing was measured in both runs".to_owned())
    }
}

struct Bar {
    level: f64,
    what: &'static str,
    flag: &'static str,
    measure: fn(&TaskRecord) -> Tally,
    applies: fn(&TaskRecord) -> bool,
}

impl Gate {
    fn bars(self) -> impl Iterator<Item = Bar> {
        let success = |level| Bar {
            level,
            what: "success",
            flag: "--min-score",
            measure: TaskRecord::success,
            applies: |task| !task.trigger_only,
        };
        let activation = |level| Bar {
            level,
            what: "activation",
            flag: "--min-activation",
            measure: TaskRecord::activation,
            applies: |task| task.activation_expected.is_some(),
        };
        self.min_score.map(success).into_iter().chain(self.min_activation.map(activation))
    }

    pub fn rule(self, run: &Run) -> Ruling {
        let rulings =
            self.bars().map(|bar| Ruling::on(bar.what, Scoreboard::of(run, bar.measure).mean, bar.flag, bar.level));
        rulings.max().unwrap_or(Ruling::Met)
    }

    /// Why no run of these tasks could answer the gate, if that is so.
    pub fn unanswerable(self, run: &Run) -> Option<String> {
        let bar = self.bars().find(|bar| !run.tasks.iter().any(bar.applies))?;
        Some(format!("{} is set, but no task of this run measures {}", bar.flag, bar.what))
    }

    /// Whether the ruling stands however the `remaining` attempts of each task turn out.
    pub fn is_decided(self, run: &Run, remaining: &[u64]) -> bool {
        let (mut all_met, mut one_missed) = (true, false);
        for bar in self.bars() {
            let tasks = || {
                run.tasks
                    .iter()
                    .zip(remaining)
                    .filter(|(task, _)| (bar.applies)(task))
                    .map(|(task, &left)| ((bar.measure)(task), left))
            };
            if tasks().all(|(tally, _)| tally.total == 0) {
                return false;
            }
            // An unusable attempt leaves a task's rate between these two extremes.
            let if_all = |pass: u64| {
                stats::mean(tasks().filter_map(|(t, left)| Tally::new(t.passed + pass * left, t.total + left).rate()))
            };
            all_met &= if_all(0).is_some_and(|worst| worst + TOLERANCE >= bar.level);
            one_missed |= if_all(1).is_some_and(|best| best + TOLERANCE < bar.level);
        }
        all_met || one_missed
    }
}
