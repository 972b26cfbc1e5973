//! The bars that a user sets, and whether a run meets them.

use crate::analysis::compare::{Comparison, Verdict};
use crate::analysis::curve;
use crate::analysis::scores::Scoreboard;
use crate::analysis::stats::{self, Tally};
use crate::record::{Run, TaskRecord, decay};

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
pub fn on_regression(comparison: &Comparison, runs: [&Run; 2]) -> Ruling {
    let tests = [("success", &comparison.success_test), ("activation", &comparison.activation_test)];
    let regressed: Vec<_> =
        tests.iter().filter(|(_, test)| test.verdict == Verdict::Regressed).map(|(what, _)| *what).collect();
    if !regressed.is_empty() {
        Ruling::Missed(format!("{} regressed", regressed.join(" and ")))
    } else if tests.iter().all(|(_, test)| test.tasks == 0) {
        Ruling::Unmeasured(
            "--fail-on-regression is set, but nothing was measured independently in both runs".to_owned(),
        )
    } else if runs.iter().any(|run| run.meta.interrupted) {
        Ruling::Unmeasured("--fail-on-regression is set, but a run was interrupted".to_owned())
    } else if let Some(thin) = runs.iter().find_map(|run| too_few_last(run, "--fail-on-regression")) {
        thin
    } else {
        unless_blind("--fail-on-regression", comparison.blind())
    }
}

/// For `decay --min-retention`.
pub fn on_retention(run: &Run, bar: f64) -> Ruling {
    let rate = curve::retention(run).and_then(|point| point.pass_rate);
    match Ruling::on("the last probe's pass rate", rate, "--min-retention", bar) {
        Ruling::Met => too_few_last(run, "--min-retention").unwrap_or(Ruling::Met),
        other => other,
    }
}

/// The few conversations that reach the last probe cannot speak for the many that do not.
fn too_few_last(run: &Run, flag: &str) -> Option<Ruling> {
    let lasted = curve::retention(run)?.tally.total;
    let held = run.conversations_of(decay::Arm::Skill).count() as u64;
    (2 * lasted < held).then(|| {
        Ruling::Unmeasured(format!(
            "{flag} is set, but only {lasted} of {held} conversations have a verdict at the last probe"
        ))
    })
}

/// An edit that makes a task hang must not pass a gate on the strength of the other tasks.
fn unless_blind<'a>(flag: &str, mut blind: impl Iterator<Item = &'a TaskRecord>) -> Ruling {
    blind.next().map_or(Ruling::Met, |task| {
        Ruling::Unmeasured(format!("{flag} is set, but the task `{}` has no usable attempt", task.task_name))
    })
}

struct Bar {
    level: f64,
    what: &'static str,
    flag: &'static str,
    measure: fn(&TaskRecord) -> Tally,
    applies: fn(&TaskRecord) -> bool,
}

impl Bar {
    /// The tasks that it applies to, and that were tried without giving a verdict.
    fn blind<'a>(&self, run: &'a Run) -> impl Iterator<Item = &'a TaskRecord> {
        run.tasks.iter().filter(|task| (self.applies)(task) && task.is_blind() && (self.measure)(task).total == 0)
    }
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
        let rulings = self.bars().map(|bar| {
            match Ruling::on(bar.what, Scoreboard::of(run, bar.measure).mean, bar.flag, bar.level) {
                Ruling::Met => unless_blind(bar.flag, bar.blind(run)),
                other => other,
            }
        });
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
            all_met &= bar.blind(run).next().is_none() && if_all(0).is_some_and(|worst| worst + TOLERANCE >= bar.level);
            one_missed |= if_all(1).is_some_and(|best| best + TOLERANCE < bar.level);
        }
        all_met || one_missed
    }
}
