//! The figures that follow from a run's attempts.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::outcome::Outcome;
use crate::base::spend::{Spend, Tokens};
use crate::results::analysis::activation::{self, Choice, Loads, MatrixRow, SkillRow};
use crate::results::analysis::items::Credit;
use crate::results::analysis::review::Review;
use crate::results::analysis::rounds;
use crate::results::analysis::stats::{self, Interval, Tally};
use crate::results::record::{Attempt, Run, TaskRecord};

impl TaskRecord {
    pub fn success(&self) -> Tally {
        self.attempts.iter().filter_map(|attempt| self.success_of(attempt)).collect()
    }

    /// A probe has no success, even if the agent runs out of time.
    pub fn success_of(&self, attempt: &Attempt) -> Option<bool> {
        attempt.outcome.success().filter(|_| !self.trigger_only)
    }

    pub fn activation(&self) -> Tally {
        self.attempts.iter().filter_map(|attempt| attempt.activation.passed).collect()
    }

    /// How often each item of a list under `expect` was met. Empty if no such list was judged.
    pub fn expectations(&self) -> Vec<Tally> {
        let items = self.attempts.iter().map(|attempt| attempt.judge.items.len()).max().unwrap_or(0);
        let met =
            |item| self.attempts.iter().filter_map(|attempt| attempt.judge.items.get::<usize>(item)?.passed).collect();
        (0..items).map(met).collect()
    }

    /// Whether it only asks which skills load.
    pub fn is_probe(&self) -> bool {
        let is_unchecked = |attempt: &Attempt| attempt.outcome == Outcome::NotChecked;
        self.trigger_only || (!self.has_checkpoints && self.attempts.iter().any(is_unchecked))
    }

    /// Whether it says which skills should load.
    pub fn has_activation(&self) -> bool {
        self.activation_expected.is_some()
    }

    /// Whether it was tried, and no attempt is usable.
    pub fn has_no_usable_attempt(&self) -> bool {
        !self.attempts.is_empty() && self.attempts.iter().all(|attempt| attempt.outcome.is_unusable())
    }
}

#[derive(Serialize)]
pub struct TaskScores {
    successes: u64,
    unusable: usize,
    usable: u64,
    score: Option<f64>,
    pass_at_k: Option<f64>,
    pass_hat_k: Option<f64>,
    activation_usable: u64,
    activation_successes: u64,
    activation_score: Option<f64>,
    expectations: Vec<Tally>,
    items: Tally,
    #[serde(skip_serializing_if = "Option::is_none")]
    weighted_score: Option<f64>,
    loads: Loads,
}

impl TaskScores {
    pub fn of(task: &TaskRecord) -> Self {
        let (success, activation) = (task.success(), task.activation());
        // The Python tool's plug-in formulas, in which the power is the number of usable attempts.
        let n = success.total as f64;
        Self {
            successes: success.passed,
            unusable: task.attempts.iter().filter(|attempt| attempt.outcome.is_unusable()).count(),
            usable: success.total,
            score: success.rate(),
            pass_at_k: success.rate().map(|p| 1.0 - (1.0 - p).powf(n)),
            pass_hat_k: success.rate().map(|p| p.powf(n)),
            activation_usable: activation.total,
            activation_successes: activation.passed,
            activation_score: activation.rate(),
            expectations: task.expectations(),
            items: task.items(),
            weighted_score: task.weighted_score(),
            loads: Loads::of(task),
        }
    }
}

/// One of the two scoreboards.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Scoreboard {
    /// All attempts, pooled.
    #[serde(flatten)]
    pub tally: Tally,
    pub interval: Option<Interval>,
    /// How many further attempts have no verdict.
    pub unknown: u64,
    /// If there are any, what the rate would be if none of them had passed, and if all had.
    pub range: Option<Interval>,
    /// The mean of the tasks' rates. It differs from the pooled rate if their totals do.
    #[serde(skip)]
    pub mean: Option<f64>,
    #[serde(skip)]
    pub tasks: usize,
}

impl Scoreboard {
    pub fn of_success(run: &Run) -> Self {
        Self::of(run, TaskRecord::success, |task| !task.is_probe())
    }

    pub fn of_activation(run: &Run) -> Self {
        Self::of(run, TaskRecord::activation, TaskRecord::has_activation)
    }

    /// `applies` tells the tasks whose attempts should all have a verdict.
    pub fn of(run: &Run, measure: fn(&TaskRecord) -> Tally, applies: fn(&TaskRecord) -> bool) -> Self {
        let tasks: Vec<_> = run.tasks.iter().map(|task| as_planned(task, run)).collect();
        let tallies: Vec<Tally> = tasks.iter().map(|task| measure(task)).filter(|tally| tally.total > 0).collect();
        let tally: Tally = tallies.iter().copied().sum();
        let mean = stats::mean(tallies.iter().filter_map(|tally| tally.rate()));
        let tasks = tasks.iter().filter(|task| applies(task));
        let due = |task: &TaskRecord| task.attempts.iter().filter(|it| !it.stopped_at_first_turn()).count() as u64;
        let unknown = tasks.map(|task| due(task).saturating_sub(measure(task).total)).sum();
        let (interval, range) = (tally.interval(), tally.range_with(unknown));
        Self { tally, interval, unknown, range, mean, tasks: tallies.len() }
    }
}

/// `task` without the attempts that confirm a fall, which would give a task that looked bad more weight in a total.
fn as_planned<'a>(task: &'a TaskRecord, run: &Run) -> Cow<'a, TaskRecord> {
    let mut task = Cow::Borrowed(task);
    if task.confirmation.is_some() {
        let k = run.k_of(&task);
        task.to_mut().attempts.retain(|attempt| attempt.number <= k);
    }
    task
}

/// The unbiased chances that any and that all of `j` attempts pass, as means over the tasks that
/// have `j` usable attempts.
#[derive(Serialize)]
pub struct Repeats {
    pub j: u64,
    pub pass_at: Option<f64>,
    pub pass_hat: Option<f64>,
    pub tasks: usize,
}

impl Repeats {
    /// Gives the figures for each `j` from 1 up to the most attempts that a task has.
    pub fn all(run: &Run) -> Vec<Self> {
        let tallies: Vec<Tally> = run.tasks.iter().map(TaskRecord::success).collect();
        let of = |j| Self {
            j,
            pass_at: stats::mean(tallies.iter().filter_map(|tally| tally.pass_at(j))),
            pass_hat: stats::mean(tallies.iter().filter_map(|tally| tally.pass_hat(j))),
            tasks: tallies.iter().filter(|tally| tally.total >= j).count(),
        };
        (1..=tallies.iter().map(|tally| tally.total).max().unwrap_or(0)).map(of).collect()
    }
}

#[derive(Serialize)]
pub struct Aggregate {
    /// 0 if no task has a score, as in the Python tool; `scored_tasks` tells the two apart.
    avg_score: f64,
    scored_tasks: usize,
    per_task: Vec<Value>,
    avg_activation_score: Option<f64>,
    activation_tasks: usize,
    activation_asserted: usize,
    activation_per_skill: Vec<SkillRow>,
    success: Scoreboard,
    activation: Scoreboard,
    items: Credit,
    activation_matrix: Vec<MatrixRow>,
    unscored_misfires: usize,
    repeats: Vec<Repeats>,
    saved_attempts: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    review: Option<Review>,
}

impl Aggregate {
    pub fn of(run: &Run) -> Self {
        let (success, activation) = (Scoreboard::of_success(run), Scoreboard::of_activation(run));
        let per_task = |task: &TaskRecord| {
            let tally = task.success();
            json!({ "task_id": task.task_id, "task_name": task.task_name, "k": task.k.unwrap_or(run.meta.scope.k), "successes": tally.passed, "score": tally.rate() })
        };
        Self {
            avg_score: success.mean.unwrap_or(0.0),
            scored_tasks: success.tasks,
            per_task: run.tasks.iter().map(per_task).collect(),
            avg_activation_score: activation.mean,
            activation_tasks: activation.tasks,
            activation_asserted: run.tasks.iter().filter(|task| task.activation_expected.is_some()).count(),
            activation_per_skill: SkillRow::all(run),
            success,
            activation,
            activation_matrix: MatrixRow::all(Choice::all([run]).iter().filter(|choice| choice.is_scored())),
            unscored_misfires: activation::unscored_misfires(run),
            repeats: Repeats::all(run),
            items: Credit::of(run),
            saved_attempts: rounds::saved(run),
            review: Review::of(run),
        }
    }

    /// Leaves out the rows of the skills that were never wanted and never fired.
    pub fn without_idle_skills(mut self) -> Self {
        self.activation_per_skill.retain(|row| !row.is_idle());
        self
    }
}

/// What some attempts or calls took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub count: usize,
    pub spend: Spend,
    pub seconds: f64,
    /// How many of them reported no cost, which makes `spend` a lower bound.
    pub unpriced: usize,
}

impl FromIterator<(Spend, f64)> for Usage {
    fn from_iter<I: IntoIterator<Item = (Spend, f64)>>(calls: I) -> Self {
        calls.into_iter().fold(Self::default(), |sum, (spend, seconds)| Self {
            count: sum.count + 1,
            spend: sum.spend + spend,
            seconds: sum.seconds + seconds,
            unpriced: sum.unpriced + usize::from(spend.cost_usd.is_none() && seconds > 0.0),
        })
    }
}

impl Usage {
    pub fn of<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Self {
        attempts.into_iter().map(|attempt| (attempt.spend, attempt.duration_seconds)).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Totals {
    /// What the agent took in all the attempts. The next three are parts of it.
    pub all: Usage,
    pub usable: Usage,
    pub unusable: Usage,
    pub reused: Usage,
    /// The judge's and the planner's.
    pub judge: Usage,
    /// The simulated user's, counted in calls.
    pub user: Usage,
    pub reused_user_calls: usize,
    pub retries: u64,
    pub retried: usize,
}

impl Totals {
    pub fn of(run: &Run) -> Self {
        let those = |keep: fn(&Attempt) -> bool| run.all_attempts().filter(move |attempt| keep(attempt));
        let judged = run.attempts().filter_map(|attempt| Some((attempt.judge.spend, attempt.judge.seconds?)));
        let of_decay = run.checkpoints().map(|it| it.judge_spend).chain(run.decay.iter().map(|it| it.planner_spend));
        let graders = of_decay.filter(|spend| spend.usage.is_some()).map(|spend| (spend, 0.0));
        let retries = || run.all_attempts().map(|attempt| attempt.retries);
        let users = || run.attempts().filter_map(Attempt::simulated_user);
        let user: Usage = users().map(|user| (user.spend, user.seconds)).collect();
        Self {
            user: Usage { count: users().map(|user| user.calls).sum(), ..user },
            reused_user_calls: those(|it| it.reused_from.is_some())
                .filter_map(Attempt::simulated_user)
                .map(|user| user.calls)
                .sum(),
            all: Usage::of(run.all_attempts()),
            usable: Usage::of(those(|attempt| !attempt.outcome.is_unusable())),
            unusable: Usage::of(those(|attempt| attempt.outcome.is_unusable())),
            reused: Usage::of(those(|attempt| attempt.reused_from.is_some())),
            judge: judged.chain(graders).collect(),
            retries: retries().map(u64::from).sum(),
            retried: retries().filter(|retries| *retries > 0).count(),
        }
    }
}

impl Serialize for Totals {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { all, usable, unusable, reused, judge, user, reused_user_calls, retries, retried } = self;
        let tokens: Tokens = all.spend.usage.unwrap_or_default();
        let each = |seconds: f64, count: usize| (count > 0).then(|| seconds / count as f64);
        json!({
            "input_tokens": tokens.input_tokens.unwrap_or(0),
            "output_tokens": tokens.output_tokens.unwrap_or(0),
            "cache_read_tokens": tokens.cache_read_tokens.unwrap_or(0),
            "cache_creation_tokens": tokens.cache_creation_tokens.unwrap_or(0),
            "wall_seconds": all.seconds,
            "attempts": all.count,
            "tokens_reported": tokens.total().is_some(),
            "unusable_tokens": unusable.spend.tokens().unwrap_or(0),
            "unusable_wall_seconds": unusable.seconds,
            "unusable_attempts": unusable.count,
            "judge_seconds": judge.seconds,
            "judged_attempts": judge.count,
            "retries": retries,
            "retried_attempts": retried,
            "total_tokens": tokens.total().unwrap_or(0),
            "prompt_tokens": tokens.prompt().unwrap_or(0),
            "usable_attempts": usable.count,
            "usable_wall_seconds": usable.seconds,
            "tokens_per_attempt": usable.spend.tokens().and_then(|tokens| tokens.checked_div(usable.count as u64)),
            "wall_per_attempt": each(usable.seconds, usable.count),
            "judge_per_attempt": each(judge.seconds, judge.count),
            "cost_usd": all.spend.cost_usd,
            "unusable_cost_usd": unusable.spend.cost_usd,
            "unpriced_attempts": all.unpriced,
            "judge_tokens": judge.spend.tokens(),
            "judge_cost_usd": judge.spend.cost_usd,
            "user_calls": user.count,
            "reused_user_calls": reused_user_calls,
            "user_tokens": user.spend.tokens(),
            "user_cost_usd": user.spend.cost_usd,
            "reused_attempts": reused.count,
            "reused_tokens": reused.spend.tokens(),
            "reused_cost_usd": reused.spend.cost_usd,
        })
        .serialize(serializer)
    }
}
