//! The bars that a user sets, and whether a run meets them.

use crate::analysis::compare::{Comparison, Verdict};
use crate::analysis::curve;
use crate::analysis::experiment::{self, Contrast, Findings, Group};
use crate::analysis::scores::Scoreboard;
use crate::analysis::stats::{self, Tally};
use crate::record::{Run, TaskRecord, decay};

/// Rates such as 2/3 are not exact in binary.
const TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Gate {
    pub min_score: Option<f64>,
    pub min_activation: Option<f64>,
    pub fails_on_regression: bool,
}

/// Ordered from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    Met,
    Missed(String),
    Unmeasured(String),
}

impl Ruling {
    fn about(self, arm: &str) -> Self {
        match self {
            Self::Missed(why) if !arm.is_empty() => Self::Missed(format!("{arm}: {why}")),
            Self::Unmeasured(why) if !arm.is_empty() => Self::Unmeasured(format!("{arm}: {why}")),
            ruling => ruling,
        }
    }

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

/// For `--fail-on-regression`.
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

/// The same for an arm of an experiment. A skill that has not changed cannot have regressed.
pub fn on_contrast(contrast: &Contrast, base: &Run) -> Ruling {
    if contrast.is_identical || contrast.is_moot() {
        return Ruling::Met;
    }
    on_regression(&contrast.comparison, [contrast.run, base])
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

fn has_success(task: &TaskRecord) -> bool {
    !task.trigger_only
}

fn has_activation(task: &TaskRecord) -> bool {
    task.activation_expected.is_some()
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
            applies: has_success,
        };
        let activation = |level| Bar {
            level,
            what: "activation",
            flag: "--min-activation",
            measure: TaskRecord::activation,
            applies: has_activation,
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

    /// Every ruling on an experiment that is not [`Ruling::Met`], each with the name of its arm.
    pub fn rule_all(self, findings: &Findings) -> Vec<Ruling> {
        let mut rulings = Vec::new();
        for Group { base, contrasts, .. } in &findings.groups {
            let name = |run: &Run| experiment::arm_name(&run.meta, findings.runs);
            rulings.push(self.for_run(base).rule(base).about(&name(base)));
            for contrast in contrasts.iter().filter(|_| self.fails_on_regression) {
                rulings.push(on_contrast(contrast, base).about(&name(contrast.run)));
            }
        }
        rulings.retain(|ruling| *ruling != Ruling::Met);
        rulings
    }

    /// The gate less the bars that no task of `run` measures, such as success for a trigger set.
    pub fn for_run(self, run: &Run) -> Self {
        let has = |applies: fn(&TaskRecord) -> bool| run.tasks.iter().any(applies);
        Self {
            min_score: self.min_score.filter(|_| has(has_success)),
            min_activation: self.min_activation.filter(|_| has(has_activation)),
            ..self
        }
    }

    /// Why none of these runs could answer the gate, if that is so.
    pub fn unanswerable(self, runs: &[Run]) -> Option<String> {
        let tasks = || runs.iter().filter(|run| run.meta.is_base()).flat_map(|run| &run.tasks);
        let bar = self.bars().find(|bar| !tasks().any(bar.applies))?;
        Some(format!("{} is set, but no task of this run measures {}", bar.flag, bar.what))
    }

    /// Whether the ruling stands however the `remaining` attempts of each task turn out.
    pub fn is_decided(self, run: &Run, remaining: &[u64]) -> bool {
        let (mut all_met, mut one_missed) = (self.bars().next().is_some(), false);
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{self, run_of};

    fn at_least(level: f64) -> Gate {
        Gate { min_score: Some(level), ..Gate::default() }
    }

    fn against(base: &[&str], other: &[&str]) -> Vec<Ruling> {
        let mut runs = [run_of(base), run_of(other)];
        runs[1].meta.against = Some("HEAD".into());
        Gate { fails_on_regression: true, ..Gate::default() }.rule_all(&Findings::of(&runs).unwrap())
    }

    #[test]
    fn a_bar_is_met_by_the_mean_of_the_tasks_and_never_beside_a_blind_one() {
        assert_eq!(at_least(2.0 / 3.0).rule(&run_of(&["✓", "✓✗✗"])), Ruling::Met);
        assert!(matches!(at_least(0.7).rule(&run_of(&["✓", "✓✗✗"])), Ruling::Missed(_)));
        assert!(matches!(at_least(0.5).rule(&run_of(&["✓", "EE"])), Ruling::Unmeasured(_)));
    }

    #[test]
    fn only_a_drop_beyond_chance_is_a_regression() {
        assert_eq!(against(&["✓✓✗"], &["✓✓✓"]), []);
        assert_eq!(against(&["✗✗✗✗"], &["✓✓✓✓"]), [Ruling::Missed("against:HEAD: success regressed".into())]);
        assert!(matches!(against(&["✓", "E"], &["✓", "✓"])[..], [Ruling::Unmeasured(_)]));
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_gate_that_is_decided_stays_so(
            tasks in prop::collection::vec(("[✓✗E]{0,3}[✓✗]", "[✓✗E]{0,3}"), 1..4),
            level in 0.0..=1.0,
        ) {
            let so_far = run_of(&tasks.iter().map(|(done, _)| done.as_str()).collect::<Vec<_>>());
            let whole: Vec<_> = tasks.iter().map(|(done, rest)| format!("{done}{rest}")).collect();
            let whole = run_of(&whole.iter().map(String::as_str).collect::<Vec<_>>());
            let remaining: Vec<_> = tasks.iter().map(|(_, rest)| rest.chars().count() as u64).collect();
            let gate = at_least(level);
            if gate.is_decided(&so_far, &remaining) {
                prop_assert_eq!(gate.rule(&so_far) == Ruling::Met, gate.rule(&whole) == Ruling::Met);
            }
        }
    }
}
