//! The bars that a user sets, and whether a run meets them.

use super::conversations::Conversation;
use super::engines::EngineChange;
use super::group::{ArmComparison, Group};
use super::pair::ExperimentPair;
use crate::base::text;
use crate::results::analysis::compare::{Comparison, Conclusion};
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::stats::betting::Bets;
use crate::results::analysis::stats::{self, TOLERANCE, Tally};
use crate::results::analysis::{curve, rounds};
use crate::results::record::{Attempt, Run, TaskRecord};

#[derive(Clone, Copy, Debug, Default)]
pub struct Gate {
    pub min_score: Option<f64>,
    pub min_activation: Option<f64>,
    /// Only `decay` has this bar.
    pub min_retention: Option<f64>,
    pub fails_on_regression: bool,
    /// Whether that is asked of the later engines against the first, since the command has no other arms.
    pub is_of_engines: bool,
}

/// Ordered from best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GateResult {
    Met,
    Missed(String),
    Unmeasured(String),
}

impl GateResult {
    fn about(self, arm: &str) -> Self {
        match self {
            Self::Missed(why) if !arm.is_empty() => Self::Missed(format!("{arm}: {why}")),
            Self::Unmeasured(why) if !arm.is_empty() => Self::Unmeasured(format!("{arm}: {why}")),
            result => result,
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

/// What `--fail-on-regression` makes of a comparison.
pub fn on_regression(comparison: &Comparison) -> GateResult {
    const FLAG: &str = "--fail-on-regression";
    let (conclusion, runs) = (&comparison.conclusion, [comparison.a, comparison.b]);
    let but = |why: &str| GateResult::Unmeasured(format!("{FLAG} is set, but {why}"));
    if !conclusion.alarms.is_empty() {
        GateResult::Missed(what_regressed(conclusion))
    } else if comparison.evidence.is_empty() {
        but("nothing was measured independently in both runs")
    } else if runs.iter().any(|run| run.meta.completion.interrupted) {
        but("a run was interrupted")
    } else if let Some(thin) = runs.iter().find_map(|run| too_few_last(run, FLAG)) {
        thin
    } else if let Some(task) = comparison.tasks_left_out().next() {
        unmeasured(FLAG, task)
    } else if runs.iter().any(|run| run.meta.stopped_early()) {
        but("a run was cut short by --stop-early")
    } else if conclusion.could_hide_regression {
        but("the attempts without a verdict could hide a regression")
    } else if let Some(task) = conclusion.unsettled.and_then(|fall| fall.task_name) {
        but(&format!("too many attempts at the task `{task}` timed out or gave no verdict to rule out a regression"))
    } else if let (Some(margin), Some(false)) = (conclusion.margin, conclusion.no_worse) {
        but(&format!("these attempts do not rule out a drop of {margin} points, the --margin"))
    } else if runs.iter().any(|run| run.meta.stopped_by_choice()) && !was_sure(comparison) {
        but("--until-sure stopped a run on another question, before this one was sure")
    } else {
        GateResult::Met
    }
}

/// Whether `--until-sure` would stop at a good answer here, with this margin or with the one that B was run with.
fn was_sure(comparison: &Comparison) -> bool {
    let as_run = comparison.evidence.conclude(comparison.b.meta.scope.margin, 1);
    comparison.conclusion.is_sure || (as_run.is_sure && as_run.alarms.is_empty())
}

fn what_regressed(conclusion: &Conclusion) -> String {
    let totals = conclusion.alarms.iter().filter(|alarm| alarm.fall.task_name.is_none());
    let totals: Vec<_> = totals.map(|alarm| alarm.fall.measure.to_string()).collect();
    let mut parts = Vec::new();
    if !totals.is_empty() {
        parts.push(format!("{} regressed", totals.join(" and ")));
    }
    if !conclusion.broken_tasks.is_empty() {
        let names = text::list(conclusion.broken_tasks.iter().map(|name| format!("`{name}`")));
        let noun = if conclusion.broken_tasks.len() == 1 { "task" } else { "tasks" };
        parts.push(format!("the {noun} {} broke", text::excerpt(&names, 300)));
    }
    parts.join("; ")
}

/// What `--fail-on-regression` makes of an arm of an experiment. A skill that has not changed cannot have regressed.
pub fn on_arm(compared: &ArmComparison) -> GateResult {
    if compared.is_identical || compared.has_nothing_to_compare() {
        return GateResult::Met;
    }
    on_regression(&compared.comparison)
}

/// What `--fail-on-regression` makes of each spec on the newer engines. `runs` include those of the newer engines.
fn on_engines(changes: &[EngineChange], runs: &[Run]) -> Vec<GateResult> {
    let comparisons = changes.iter().flat_map(EngineChange::comparisons);
    comparisons.map(|between| on_regression(between).about(&experiment::arm_name(&between.b.meta, runs))).collect()
}

/// What `--fail-on-regression` makes of two experiments.
pub fn on_experiments(pair: &ExperimentPair) -> Vec<GateResult> {
    let mut results = on_engines(&pair.changes, pair.b.runs);
    if !pair.only_in[0].is_empty() && results.iter().all(|result| *result == GateResult::Met) {
        let names = text::excerpt(&text::list(&pair.only_in[0]), 200);
        results.push(GateResult::Unmeasured(format!("--fail-on-regression is set, but B did not run {names}")));
    }
    results
}

fn on_retention(run: &Run, bar: f64) -> GateResult {
    const FLAG: &str = "--min-retention";
    let point = curve::retention(run);
    let result =
        GateResult::on("the last checkpoint's pass rate", point.as_ref().and_then(|point| point.pass_rate), FLAG, bar);
    let (GateResult::Met, Some(point)) = (&result, point) else { return result };
    let is_unknown =
        |it: &Conversation| it.attempt.verdict_at(point.turn).is_none() && !it.attempt.stopped_at_first_turn();
    let unknown = Conversation::of_skill(run).filter(is_unknown).count();
    let at_worst = Tally::new(point.tally.passed, point.tally.total + unknown as u64).rate();
    too_few_last(run, FLAG).unwrap_or_else(|| unless_unknowns_matter(at_worst, FLAG, bar))
}

/// `at_worst` is the rate if every attempt without a verdict had failed.
fn unless_unknowns_matter(at_worst: Option<f64>, flag: &str, bar: f64) -> GateResult {
    match at_worst {
        Some(rate) if rate + TOLERANCE < bar => GateResult::Unmeasured(format!(
            "{flag} is set, but the attempts without a verdict could bring the rate down to {:.1}%",
            rate * 100.0
        )),
        _ => GateResult::Met,
    }
}

/// The few conversations that reach the last checkpoint cannot speak for the many that do not.
fn too_few_last(run: &Run, flag: &str) -> Option<GateResult> {
    let lasted = curve::retention(run)?.tally.total;
    let held = Conversation::of_skill(run).count() as u64;
    (2 * lasted < held).then(|| {
        GateResult::Unmeasured(format!(
            "{flag} is set, but only {lasted} of {held} conversations have a verdict at the last checkpoint"
        ))
    })
}

/// An edit that makes a task hang must not pass a gate on the strength of the other tasks.
fn unmeasured(flag: &str, task: &TaskRecord) -> GateResult {
    GateResult::Unmeasured(format!("{flag} is set, but the task `{}` has no usable attempt", task.task_name))
}

fn has_success(task: &TaskRecord) -> bool {
    !task.is_probe()
}

struct Bar {
    level: f64,
    what: &'static str,
    flag: &'static str,
    verdict: fn(&Attempt) -> Option<bool>,
    applies: fn(&TaskRecord) -> bool,
}

impl Bar {
    fn on_success(level: f64) -> Self {
        Self { level, what: "success", flag: "--min-score", verdict: |it| it.outcome.success(), applies: has_success }
    }

    fn tally(&self, task: &TaskRecord) -> Tally {
        task.attempts.iter().filter_map(self.verdict).collect()
    }

    /// The mean of the tasks' rates, each from `tally`, which is given a task's index and the task.
    fn mean(&self, run: &Run, tally: impl Fn(usize, &TaskRecord) -> Tally) -> Option<f64> {
        let tasks = run.tasks.iter().enumerate().filter(|(_, task)| (self.applies)(task));
        stats::mean(tasks.filter_map(|(index, task)| tally(index, task).rate()))
    }

    /// `missing` has the attempts that each task lacks. Like unusable ones, they could have failed.
    fn rule(&self, run: &Run, missing: &[Vec<u32>]) -> GateResult {
        let result = GateResult::on(self.what, self.mean(run, |_, task| self.tally(task)), self.flag, self.level);
        if result != GateResult::Met {
            return result;
        }
        let is_unmeasured =
            |task: &&TaskRecord| (self.applies)(task) && task.has_no_usable_attempt() && self.tally(task).total == 0;
        if let Some(task) = run.tasks.iter().find(is_unmeasured) {
            return unmeasured(self.flag, task);
        }
        let at_worst = |index: usize, task: &TaskRecord| {
            Tally::new(self.tally(task).passed, (task.attempts.len() + missing[index].len()) as u64)
        };
        unless_unknowns_matter(self.mean(run, at_worst), self.flag, self.level)
    }

    /// The verdicts of the whole rounds, with `unknown` for an attempt that has none.
    fn bets(&self, run: &Run, unknown: bool) -> Bets {
        let tasks = || run.tasks.iter().filter(|task| (self.applies)(task));
        let rounds = rounds::whole(tasks());
        let attempts = tasks().flat_map(|task| (1..=rounds).map(|round| task.attempt(round)));
        let counted = attempts.filter(|attempt| !attempt.is_some_and(Attempt::stopped_at_first_turn));
        counted.map(|attempt| f64::from(attempt.and_then(self.verdict).unwrap_or(unknown))).collect()
    }
}

impl Gate {
    fn bars(self) -> impl Iterator<Item = Bar> {
        let activation = |level| Bar {
            level,
            what: "activation",
            flag: "--min-activation",
            verdict: |attempt| attempt.activation.passed,
            applies: TaskRecord::has_activation,
        };
        self.min_score.map(Bar::on_success).into_iter().chain(self.min_activation.map(activation))
    }

    pub fn has_bars(self) -> bool {
        self.bars().next().is_some() || self.min_retention.is_some()
    }

    pub fn rule(self, run: &Run) -> GateResult {
        let gaps = rounds::gaps(run);
        let retention = self.min_retention.map(|bar| on_retention(run, bar));
        self.bars().map(|bar| bar.rule(run, &gaps)).chain(retention).max().unwrap_or(GateResult::Met)
    }

    /// Every ruling on an experiment that is not [`GateResult::Met`], each with the name of its arm.
    pub fn rule_all(self, all: &ExperimentResults) -> Vec<GateResult> {
        let mut results = Vec::new();
        for Group { base, comparisons, .. } in &all.groups {
            let name = |run: &Run| experiment::arm_name(&run.meta, all.runs);
            results.push(self.for_run(base).rule(base).about(&name(base)));
            for compared in comparisons.iter().filter(|_| self.fails_on_regression) {
                results.push(on_arm(compared).about(&name(compared.run)));
            }
        }
        if self.fails_on_regression && self.is_of_engines {
            results.extend(on_engines(&all.engines, all.runs));
        }
        results.retain(|result| *result != GateResult::Met);
        results
    }

    /// The gate less the bars that no task of `run` measures, such as success for a trigger set.
    pub fn for_run(self, run: &Run) -> Self {
        let has = |applies: fn(&TaskRecord) -> bool| run.tasks.iter().any(applies);
        Self {
            min_score: self.min_score.filter(|_| has(has_success)),
            min_activation: self.min_activation.filter(|_| has(TaskRecord::has_activation)),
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
        let unmade = rounds::unmade(run);
        let is_out_of_reach = |bar: Bar| {
            let at_best = |index: usize, task: &TaskRecord| {
                [bar.tally(task), Tally::new(remaining[index], remaining[index])].into_iter().sum()
            };
            bar.mean(run, at_best).is_some_and(|best| best + TOLERANCE < bar.level)
        };
        let is_measured = self.bars().all(|bar| bar.mean(run, |_, task| bar.tally(task)).is_some());
        self.bars().next().is_some()
            && is_measured
            && (self.bars().all(|bar| bar.rule(run, &unmade) == GateResult::Met) || self.bars().any(is_out_of_reach))
    }

    /// Whether the ruling is that of the true rates, beyond chance, however often this is asked.
    /// `runs` is how many runs share the gate, any of which could fail it by chance.
    pub fn is_sure(self, run: &Run, runs: usize) -> bool {
        let gaps = rounds::gaps(run);
        let mut bars: Vec<_> = self.bars().map(|bar| (bar.rule(run, &gaps), bar)).collect();
        // A conversation's success is its last checkpoint.
        bars.extend(self.min_retention.map(|level| (on_retention(run, level), Bar::on_success(level))));
        let tests = (runs * bars.len()) as f64;
        let is_above = |(result, bar): &(GateResult, Bar)| {
            *result == GateResult::Met && stats::is_significant(bar.bets(run, false).p_above(bar.level))
        };
        let is_below = |(result, bar): &(GateResult, Bar)| {
            matches!(result, GateResult::Missed(_))
                && stats::is_significant(bar.bets(run, true).p_below(bar.level) * tests)
        };
        bars.iter().all(is_above) || bars.iter().any(is_below)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::results::record::ArmKind;
    use crate::testing::{self, run_of};

    fn at_least(level: f64) -> Gate {
        Gate { min_score: Some(level), ..Gate::default() }
    }

    fn against(base: &[&str], other: &[&str]) -> Vec<GateResult> {
        let mut runs = [run_of(base), run_of(other)];
        runs[1].meta.arm = ArmKind::Against("HEAD".into());
        Gate { fails_on_regression: true, ..Gate::default() }.rule_all(&ExperimentResults::of(&runs).unwrap())
    }

    #[test]
    fn a_bar_is_met_by_the_mean_of_the_tasks_and_never_beside_a_blind_one() {
        assert_eq!(at_least(2.0 / 3.0).rule(&run_of(&["✓", "✓✗✗"])), GateResult::Met);
        assert!(matches!(at_least(0.7).rule(&run_of(&["✓", "✓✗✗"])), GateResult::Missed(_)));
        assert!(matches!(at_least(0.5).rule(&run_of(&["✓", "EE"])), GateResult::Unmeasured(_)));
    }

    #[test]
    fn a_gate_passes_only_if_the_unusable_attempts_could_not_have_changed_that() {
        let (hangs, sound) = ("✓EEEEEEEEE", "✓✓✓✓✓✓✓✓✓✓");
        assert!(matches!(at_least(0.9).rule(&run_of(&[hangs])), GateResult::Unmeasured(_)));
        assert!(matches!(against(&[hangs], &[sound])[..], [GateResult::Unmeasured(_)]));
        assert!(matches!(against(&["✗✗✗✗✗"], &["✗EEEE"])[..], [GateResult::Unmeasured(_)]));
        assert_eq!(at_least(0.9).rule(&run_of(&["✓✓✓✓✓✓✓✓✓E"])), GateResult::Met);
        assert_eq!(against(&["✓✓✓✓✓✓✓✓✓E"], &[sound]), []);
    }

    #[test]
    fn only_a_drop_beyond_chance_is_a_regression() {
        assert_eq!(against(&["✓✓✗"], &["✓✓✓"]), []);
        let why = "against:HEAD: success regressed; the task `task 0` broke";
        assert_eq!(against(&["✗✗✗✗"], &["✓✓✓✓"]), [GateResult::Missed(why.into())]);
        assert!(matches!(against(&["✓", "E"], &["✓", "✓"])[..], [GateResult::Unmeasured(_)]));
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_gate_that_is_decided_stays_so(
            tasks in prop::collection::vec(("[✓✗E]{5}", 0..=5_usize), 1..4),
            level in 0.0..=1.0,
        ) {
            let whole = run_of(&tasks.iter().map(|(marks, _)| marks.as_str()).collect::<Vec<_>>());
            let (mut so_far, mut remaining) = (whole.clone(), Vec::new());
            so_far.meta.scope.k = 5;
            for (task, (_, done)) in so_far.tasks.iter_mut().zip(&tasks) {
                remaining.push(task.attempts.split_off(*done).len() as u64);
            }
            let gate = at_least(level);
            if gate.is_decided(&so_far, &remaining) {
                prop_assert_eq!(gate.rule(&so_far) == GateResult::Met, gate.rule(&whole) == GateResult::Met);
            }
        }
    }
}
