//! Partial credit. A task's *items* are its checks, its assert and each of its expectations.

use serde::Serialize;

use super::stats::{self, Interval, Tally};
use crate::results::record::{Attempt, Run, TaskRecord};

#[derive(Clone, Copy)]
enum Source {
    Check(usize),
    Assert,
    /// An `expect` that is not a list.
    Judge,
    Expectation(usize),
    /// The task as a whole, where the record shows none of its items.
    Outcome,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub text: &'a str,
    task: &'a TaskRecord,
    source: Source,
}

impl<'a> Item<'a> {
    pub fn all(task: &'a TaskRecord) -> Vec<Self> {
        let item = |text, source| Self { text, task, source };
        let checks = task.attempts.iter().map(|attempt| &attempt.check_results).max_by_key(|checks| checks.len());
        let checks = checks.into_iter().flatten().enumerate();
        let mut items: Vec<_> = checks.map(|(index, check)| item(&check.check, Source::Check(index))).collect();
        if task.attempts.iter().any(|attempt| attempt.assert.passed.is_some()) {
            items.push(item("assert", Source::Assert));
        }
        if task.expect_items.len() > 1 {
            items.extend(
                task.expect_items.iter().enumerate().map(|(index, text)| item(text, Source::Expectation(index))),
            );
        } else if task.expect.is_some() || task.attempts.iter().any(|attempt| attempt.judge.passed.is_some()) {
            items.push(item(task.expect.as_deref().unwrap_or("expect"), Source::Judge));
        }
        if items.is_empty() && !task.is_probe() {
            items.push(item("success", Source::Outcome));
        }
        items
    }

    /// The items that count towards the task's score.
    pub fn scored(task: &'a TaskRecord) -> Vec<Self> {
        Self::all(task).into_iter().filter(|item| item.weight() > 0.0).collect()
    }

    pub fn weight(&self) -> f64 {
        match self.source {
            Source::Check(index) => self.task.weight_of_check(index),
            Source::Expectation(index) => self.task.weight_of_expectation(index),
            Source::Judge => self.task.weight_of_expectation(0),
            Source::Assert | Source::Outcome => 1.0,
        }
    }

    /// The items that every one of `tasks` has, by their text. Each row has one item for each task.
    pub fn in_common(tasks: &[&'a TaskRecord]) -> Vec<Vec<Self>> {
        let mut lists: Vec<_> = tasks.iter().map(|task| Self::scored(task)).collect();
        // The record of a task at which no attempt got as far as its checks does not name them.
        let is_unchecked =
            |task: &TaskRecord| task.attempts.iter().all(|it| it.has_failed_outright() || it.outcome.is_unusable());
        let checked = tasks.iter().find(|task| !is_unchecked(task)).map(|task| Self::scored(task));
        for (list, &task) in lists.iter_mut().zip(tasks) {
            if let Some(checked) = checked.as_ref().filter(|_| is_unchecked(task)) {
                *list = checked.iter().map(|&item| Self { task, ..item }).collect();
            }
        }
        let mut rows = Vec::new();
        for wanted in lists.first().cloned().unwrap_or_default() {
            let take = |list: &mut Vec<Self>| Some(list.remove(list.iter().position(|item| item.text == wanted.text)?));
            rows.extend(lists.iter_mut().map(take).collect::<Option<Vec<_>>>());
        }
        rows
    }

    /// Whether `attempt` met it. The judge is not always asked once a check has failed, so that may be unknown
    /// even for a usable attempt.
    pub fn is_met_by(&self, attempt: &Attempt) -> Option<bool> {
        attempt.outcome.success()?;
        match self.source {
            _ if attempt.has_failed_outright() => Some(false),
            Source::Check(index) => attempt.check_results.get(index)?.passed,
            Source::Assert => attempt.assert.passed,
            Source::Judge => attempt.judge.passed,
            Source::Expectation(index) => attempt.judge.items.get(index)?.passed,
            Source::Outcome => attempt.outcome.success(),
        }
    }

    /// What the check printed of `attempt`, or what the judge said.
    pub fn evidence<'b>(&self, attempt: &'b Attempt) -> Option<&'b str> {
        match self.source {
            Source::Check(index) => Some(&attempt.check_results.get(index)?.evidence),
            Source::Assert => attempt.assert.evidence.as_deref(),
            Source::Judge => attempt.judge.reasoning.as_deref(),
            Source::Expectation(index) => Some(&attempt.judge.items.get(index)?.evidence),
            Source::Outcome => None,
        }
    }

    /// Whether every usable attempt has a verdict on it.
    pub fn is_always_graded(&self) -> bool {
        self.tally().total == self.task.success().total
    }

    pub fn tally(&self) -> Tally {
        self.task.attempts.iter().filter_map(|attempt| self.is_met_by(attempt)).collect()
    }
}

impl TaskRecord {
    /// The items that were met, among those that were graded.
    pub fn items(&self) -> Tally {
        Item::scored(self).iter().map(Item::tally).sum()
    }

    /// The share of its graded items that `attempt` met, by their weights.
    pub fn share_met_by(&self, attempt: &Attempt) -> Option<f64> {
        let earned = |item: &Item| Some((f64::from(item.is_met_by(attempt)?), item.weight()));
        stats::weighted_mean(Item::scored(self).iter().filter_map(earned))
    }

    /// For a task with weights: the share of them that an attempt earned, as a mean over the attempts of which every
    /// item was graded.
    pub fn weighted_score(&self) -> Option<f64> {
        let items = self.weights.as_ref().map(|_| Item::scored(self))?;
        let of_attempt = |attempt: &Attempt| {
            let earned = items.iter().map(|item| Some((f64::from(item.is_met_by(attempt)?), item.weight())));
            stats::weighted_mean(earned.collect::<Option<Vec<_>>>()?)
        };
        stats::mean(self.attempts.iter().filter_map(of_attempt))
    }
}

/// The items of a whole run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Credit {
    #[serde(flatten)]
    pub tally: Tally,
    /// One attempt's items are not independent, so this counts attempts and not items.
    pub interval: Option<Interval>,
    /// Items of usable attempts that have no verdict.
    pub ungraded: usize,
    /// The mean over the tasks, if they all have weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weighted_score: Option<f64>,
    /// Whether some task has several items. If none has, this says no more than success does.
    #[serde(skip)]
    pub is_partial: bool,
}

impl Credit {
    pub fn of(run: &Run) -> Self {
        let (mut each, mut ungraded, mut is_partial) = (Vec::new(), 0, false);
        for task in &run.tasks {
            let items = Item::scored(task);
            is_partial |= items.len() > 1;
            for attempt in task.attempts.iter().filter(|attempt| attempt.outcome.success().is_some()) {
                let met: Tally = items.iter().filter_map(|item| item.is_met_by(attempt)).collect();
                ungraded += items.len() - met.total as usize;
                each.push(met);
            }
        }
        let tally: Tally = each.iter().copied().sum();
        // Kish's effective sample size, since an attempt with more items weighs more.
        let attempts = (tally.total as f64).powi(2) / each.iter().map(|met| (met.total as f64).powi(2)).sum::<f64>();
        let is_all_weighted = run.tasks.iter().all(|task| task.weights.is_some() || task.is_probe());
        let weighted_score =
            stats::mean(run.tasks.iter().filter_map(TaskRecord::weighted_score)).filter(|_| is_all_weighted);
        Self {
            tally,
            interval: tally.rate().map(|rate| stats::wilson(rate, attempts)),
            ungraded,
            weighted_score,
            is_partial,
        }
    }
}

/// One item in several runs.
#[derive(Clone, Debug, Serialize)]
pub struct Across<'a> {
    pub task_name: &'a str,
    pub item: &'a str,
    /// The tallies are in the order of the runs.
    pub tallies: Vec<Tally>,
}

impl<'a> Across<'a> {
    /// `tasks` is the same task in each run. A task with one item has no partial credit, and gives nothing.
    pub fn of(tasks: &[&'a TaskRecord]) -> Vec<Self> {
        let rows = Item::in_common(tasks);
        if rows.len() < 2 {
            return Vec::new();
        }
        let across = |row: Vec<Item<'a>>| Self {
            task_name: &row[0].task.task_name,
            item: row[0].text,
            tallies: row.iter().map(Item::tally).collect(),
        };
        rows.into_iter().map(across).collect()
    }

    /// The last run's rate less the first's.
    pub fn delta(&self) -> Option<f64> {
        Some(self.tallies.last()?.rate()? - self.tallies.first()?.rate()?)
    }
}

/// The items that cannot tell some runs apart.
#[derive(Default, Serialize)]
pub struct Idle<'a> {
    pub items_always_met: Vec<Across<'a>>,
    pub items_never_met: Vec<Across<'a>>,
}

impl<'a> Idle<'a> {
    pub fn among(items: &[Across<'a>]) -> Self {
        let always_at = |rate: f64| {
            items.iter().filter(|item| item.tallies.iter().all(|tally| tally.rate() == Some(rate))).cloned().collect()
        };
        Self { items_always_met: always_at(1.0), items_never_met: always_at(0.0) }
    }
}
