//! Two runs side by side. Pure arithmetic over their records.

mod ablation;
mod alarms;
mod conclusion;
pub mod confirmation;
mod curves;
pub mod differences;
mod fall;
mod sample;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::error::{Error, Result};
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::results::analysis::items::{Across, Credit, Idle};
use crate::results::analysis::scores::Totals;
use crate::results::analysis::stats::{self, Interval, TOLERANCE, Tally, means};
use crate::results::record::{Attempt, Meta, Run, Snapshot, SourceKind, TaskRecord};
use ablation::{ablated_from, needless};
pub use conclusion::{Conclusion, Evidence, Standing};
pub use curves::{TurnPair, against_control};
use differences::{Aspect, Pairing};
pub use fall::Fall;
pub use sample::{Measure, Sampler, Unknowns};
pub use verdict::{Method, More, Test, Verdict};

/// Deltas are B less A. The fields down to `wall_delta` are the Python tool's.
#[derive(Serialize)]
pub struct Comparison<'a> {
    pub a: &'a Meta,
    pub b: &'a Meta,
    pub a_label: Option<String>,
    pub b_label: Option<String>,
    a_skills: Vec<&'a str>,
    b_skills: Vec<&'a str>,
    pub matched: Vec<Matched<'a>>,
    pub unmatched_a: Vec<&'a str>,
    pub unmatched_b: Vec<&'a str>,
    k_mismatch: bool,
    spec_mismatch: bool,
    neighbourhood_mismatch: bool,
    mcp_mismatch: bool,
    user_customizations_mismatch: bool,
    cross_backend_user_customizations: bool,
    judge_mismatch: bool,
    pub skill_drift: Vec<Drift<'a>>,
    pub warnings: Vec<String>,
    pub a_usage: Totals,
    pub b_usage: Totals,
    pub a_matched_avg: f64,
    pub b_matched_avg: f64,
    aggregate_delta: f64,
    pub a_matched_activation_avg: Option<f64>,
    pub b_matched_activation_avg: Option<f64>,
    aggregate_activation_delta: Option<f64>,
    regressions: Vec<&'a str>,
    /// Any drop at all, however likely by chance.
    has_regression: bool,
    activation_regressions: Vec<&'a str>,
    has_activation_regression: bool,
    pub unmeasured: Vec<&'a str>,
    token_delta: i64,
    wall_delta: f64,

    schema_version: u32,
    cost_delta: Option<f64>,
    pub verdict: Verdict,
    pub activation_verdict: Verdict,
    pub items_verdict: Verdict,
    #[serde(flatten)]
    pub conclusion: Conclusion<'a>,
    #[serde(flatten)]
    pub method: Method,
    p_value: Option<f64>,
    activation_p_value: Option<f64>,
    pub success_test: Test,
    pub activation_test: Test,
    pub items_test: Test,
    /// Those whose rate differs, the largest change first.
    pub items_moved: Vec<Across<'a>>,
    #[serde(flatten)]
    pub idle: Idle<'a>,
    pub tokens_per_attempt: Option<Change>,
    pub cost_per_attempt: Option<Change>,
    /// How many attempts at the paired tasks are unusable or missing.
    pub unknown_attempts: usize,
    /// The items of usable attempts that have no verdict, in both runs together.
    pub ungraded_items: usize,
    /// A's attempts and B's, each pooled over the tasks that both measured.
    pub success_pooled: [Tally; 2],
    pub activation_pooled: [Tally; 2],
    /// Attempts that both runs hold, which the tests leave out.
    pub shared_attempts: usize,
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<TurnPair>,

    #[serde(skip)]
    pub evidence: Evidence<'a>,
    /// Whether some task has several items.
    #[serde(skip)]
    pub has_partial_credit: bool,
    /// Also among `warnings`.
    #[serde(skip)]
    pub rise_in_timeouts: Option<String>,
}

/// What a usable attempt takes on each side, as the mean of the tasks' means.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub a_mean: f64,
    pub b_mean: f64,
    pub delta: f64,
    pub interval: Option<Interval>,
}

impl Change {
    fn of(sampler: &Sampler, amount: fn(&Attempt) -> Option<f64>) -> Option<Self> {
        let strata = sampler.amounts(amount);
        let [a_mean, b_mean] = stats::means(&strata)?;
        Some(Self { a_mean, b_mean, delta: b_mean - a_mean, interval: means::welch_interval(&strata) })
    }
}

#[derive(Serialize)]
pub struct Matched<'a> {
    pub task_name: &'a str,
    pub a_score: Option<f64>,
    pub b_score: Option<f64>,
    pub delta: Option<f64>,
    regression: bool,
    pub a_outcomes: Vec<Outcome>,
    pub b_outcomes: Vec<Outcome>,
    pub a_activation: Option<f64>,
    pub b_activation: Option<f64>,
    pub activation_delta: Option<f64>,
    activation_regression: bool,
    pub a_items: Tally,
    pub b_items: Tally,
    #[serde(skip)]
    pub tasks: (&'a TaskRecord, &'a TaskRecord),
}

#[derive(Serialize)]
pub struct Drift<'a> {
    pub name: &'a str,
    pub source_kind: SourceKind,
    pub a_ref: String,
    pub b_ref: String,
    pub changed_files: BTreeSet<&'a str>,
    #[serde(skip)]
    pub snapshots: (&'a Snapshot, &'a Snapshot),
}

impl<'a> Matched<'a> {
    fn new(tasks @ (a, b): (&'a TaskRecord, &'a TaskRecord)) -> Self {
        let change = |measure: fn(&TaskRecord) -> Tally| {
            let (before, after) = (measure(a).rate(), measure(b).rate());
            (before, after, before.zip(after).map(|(before, after)| after - before))
        };
        let (a_score, b_score, delta) = change(TaskRecord::success);
        let (a_activation, b_activation, activation_delta) = change(TaskRecord::activation);
        let [a_outcomes, b_outcomes] = [a, b].map(|task| task.attempts.iter().map(|attempt| attempt.outcome).collect());
        let [regression, activation_regression] =
            [delta, activation_delta].map(|delta| delta.is_some_and(|delta| delta < 0.0));
        let task_name = &a.task_name;
        Self {
            task_name,
            a_score,
            b_score,
            delta,
            regression,
            a_outcomes,
            b_outcomes,
            a_activation,
            b_activation,
            activation_delta,
            activation_regression,
            a_items: a.items(),
            b_items: b.items(),
            tasks,
        }
    }
}

impl<'a> Drift<'a> {
    fn new(snapshots @ (a, b): (&'a Snapshot, &'a Snapshot)) -> Self {
        // A path source's commit says nothing of its uncommitted edits.
        let reference = |skill: &Snapshot| {
            let commit =
                skill.git_sha.clone().filter(|_| skill.source_kind == SourceKind::Git && a.git_sha != b.git_sha);
            commit.unwrap_or_else(|| skill.digest()).chars().take(7).collect()
        };
        let changed_files = a.files_changed_in(b);
        let source_kind = if a.source_kind == SourceKind::Git { a.source_kind } else { b.source_kind };
        Self { name: &a.name, source_kind, a_ref: reference(a), b_ref: reference(b), changed_files, snapshots }
    }
}

fn refuse_unlike(a: &Run, b: &Run) -> Result<()> {
    let (why, hint) = if a.meta.era != b.meta.era {
        (
            "they are of different eras: one pasted its skill into the prompt, and the other installed it",
            "run the older spec again",
        )
    } else if a.meta.rehearsal != b.meta.rehearsal {
        ("one is a rehearsal, whose scores come from a script", "compare two real runs, or two rehearsals")
    } else if a.decay.is_some() != b.decay.is_some() {
        ("one is a run of `decay` and the other is not", "compare two of a kind")
    } else {
        return Ok(());
    };
    Err(Error::input(format!("these runs cannot be compared: {why}")).hint(hint))
}

/// Says so if a larger share of B's attempts timed out than of A's.
pub fn rise_in_timeouts(pairs: &[(&TaskRecord, &TaskRecord)]) -> Option<String> {
    let timeouts =
        |task: &TaskRecord| task.attempts.iter().map(|it| matches!(it.outcome, Outcome::Timeout(_))).collect::<Tally>();
    let a: Tally = pairs.iter().map(|(a, _)| timeouts(a)).sum();
    let b: Tally = pairs.iter().map(|(_, b)| timeouts(b)).sum();
    (b.rate()? > a.rate()?)
        .then(|| format!("timeouts rose from {} of {} attempts to {} of {}", a.passed, a.total, b.passed, b.total))
}

/// Whether both runs were given more attempts by `--reuse`, which is a second look at the first ones.
fn is_second_look(pairs: &[(&TaskRecord, &TaskRecord)]) -> bool {
    let grew = |task: &TaskRecord| {
        let reused = task.attempts.iter().filter(|attempt| attempt.reused_from.is_some()).count();
        (1..task.attempts.len()).contains(&reused)
    };
    !pairs.is_empty() && pairs.iter().all(|(a, b)| grew(a) && grew(b))
}

impl<'a> Comparison<'a> {
    /// The tasks that the verdicts leave out, because one side has no usable attempt.
    pub fn blind(&self) -> impl Iterator<Item = &TaskRecord> {
        self.matched.iter().map(|task| task.tasks).filter(|(a, b)| a.is_blind() || b.is_blind()).map(|(a, _)| a)
    }

    /// `margin` is in points.
    pub fn of(a: &'a Run, b: &'a Run, margin: Option<f64>) -> Result<Self> {
        Self::among(1, a, b, margin)
    }

    /// The same, with its tests and intervals corrected for being one of so many `peers`.
    pub fn among(peers: usize, a: &'a Run, b: &'a Run, margin: Option<f64>) -> Result<Self> {
        refuse_unlike(a, b)?;
        let Pairing { pairs, only_a, only_b } = Pairing::to_compare(a, b);
        let matched: Vec<_> = pairs.iter().copied().map(Matched::new).collect();
        let names = |keep: &dyn Fn(&Matched) -> bool| {
            matched.iter().filter(|task| keep(task)).map(|task| task.task_name).collect::<Vec<_>>()
        };
        let means = |pick: fn(&Matched) -> Option<(f64, f64)>| {
            let both = || matched.iter().filter_map(pick);
            stats::mean(both().map(|rates| rates.0)).zip(stats::mean(both().map(|rates| rates.1)))
        };
        let (a_matched_avg, b_matched_avg) = means(|task| task.a_score.zip(task.b_score)).unwrap_or_default();
        let activation = means(|task| task.a_activation.zip(task.b_activation));

        let pooled = |measure: fn(&TaskRecord) -> Tally| {
            let both =
                || pairs.iter().map(|(a, b)| (measure(a), measure(b))).filter(|(a, b)| a.total > 0 && b.total > 0);
            [both().map(|(a, _)| a).sum(), both().map(|(_, b)| b).sum()]
        };

        let sampler = Sampler::of(a, b).among(peers);
        let evidence = Evidence::of(&sampler);
        let [success_test, items_test, activation_test] =
            [Measure::Success, Measure::Items, Measure::Activation].map(|measure| evidence.test(measure));
        let turns = curves::pair(a, b);
        let items: Vec<_> = pairs.iter().flat_map(|&(a, b)| Across::of(&[a, b])).collect();
        let size = |item: &Across| item.delta().unwrap_or(0.0).abs();
        let mut items_moved: Vec<_> = items.iter().filter(|item| size(item) > TOLERANCE).cloned().collect();
        items_moved.sort_by(|a, b| size(b).total_cmp(&size(a)));

        let ablation = [(a, b), (b, a)]
            .into_iter()
            .find_map(|(without, with)| Some((without, with, ablated_from(without, with)?)));
        let has_version = a.meta.arm.against().is_some() || b.meta.arm.against().is_some();
        let label = |run: &Run| match &ablation {
            Some((without, _, ablated)) => {
                let word = if std::ptr::eq(run, *without) { "without" } else { "with" };
                Some(format!("{word} {}", text::list(ablated.iter().map(|name| ablation::in_words(name)))))
            }
            None => has_version.then(|| run.meta.arm.against().unwrap_or("as it stands").to_owned()),
        };
        let mut changes = differences::between(a, b);
        changes.retain(|change| ablation.is_none() || !matches!(change.aspect, Aspect::SkillSet | Aspect::Servers));
        let has = |aspect: Aspect| changes.iter().any(|change| change.aspect == aspect);
        let skill_drift: Vec<_> = differences::changed_skills(a, b).map(Drift::new).collect();

        // Drift and unmatched tasks are shown in their own right.
        let mut warnings: Vec<_> = changes
            .iter()
            .filter(|change| !matches!(change.aspect, Aspect::SkillText | Aspect::TaskSet))
            .map(|change| change.message.clone())
            .collect();
        for (side, run) in [("A", a), ("B", b)] {
            if run.meta.completion.interrupted {
                warnings.push(format!("run {side} was interrupted, and lacks some of its attempts"));
            }
            if run.meta.stopped_by_choice() && !run.meta.scope.until_sure {
                warnings.push(format!("run {side} was cut short by --stop-early, which biases the verdict"));
            }
            warnings.extend(super::warnings::of(run).iter().map(|warning| format!("in run {side}, {warning}")));
        }
        let lacks_a_section = |skill: &str| {
            [a, b].iter().any(|run| run.meta.ablated.iter().any(|name| run.skill_lacking(name) == Some(skill)))
        };
        for Drift { name, a_ref, b_ref, .. } in skill_drift
            .iter()
            .filter(|drift| drift.source_kind == SourceKind::Git && !has_version && !lacks_a_section(drift.name))
        {
            warnings
                .push(format!("{name} changed between runs, git source, {a_ref} → {b_ref}; pin ref: to hold it fixed"));
        }
        let rise_in_timeouts = rise_in_timeouts(&pairs);
        warnings.extend(rise_in_timeouts.clone());
        let mut notes =
            ablation.as_ref().map(|(without, with, ablated)| needless(without, with, ablated)).unwrap_or_default();
        if a.meta.is_control() && !b.meta.is_control() && !only_b.is_empty() {
            let names = text::excerpt(&text::list(only_b.iter().map(|task| &task.task_name)), 300);
            notes.push(format!("The control did not run these tasks, so they are not compared: {names}"));
        }
        let confirmed: Vec<_> = pairs.iter().filter(|(a, b)| a.confirmation.and(b.confirmation).is_some()).collect();
        if !confirmed.is_empty() {
            let names = text::excerpt(&text::list(confirmed.iter().map(|(task, _)| &task.task_name)), 300);
            notes.push(format!(
                "These tasks got further attempts, to show whether their fall was chance. The totals leave those out: {names}"
            ));
        }
        if b.has_uneven_weights() {
            notes.push("The change in the items met goes by their weights. The counts of items do not.".to_owned());
        }
        if !sampler.shared.is_empty() {
            notes.push(format!(
                "Both runs hold {} from reuse. They are no independent evidence, and the verdicts leave them out.",
                text::count(sampler.shared.len(), "shared attempt")
            ));
        }
        if sampler.method == Method::Exact && is_second_look(&pairs) {
            notes.push(
                "Both runs add attempts to reused ones. If you added them because the answer was unclear, a verdict is \
                 wrong more often than 5% of the time. --until-sure allows for that."
                    .to_owned(),
            );
        }

        let (a_usage, b_usage) = (Totals::of(a), Totals::of(b));
        let tokens = |totals: &Totals| i64::try_from(totals.all.spend.tokens().unwrap_or(0)).unwrap_or(i64::MAX);
        let (regressions, activation_regressions) =
            (names(&|task| task.regression), names(&|task| task.activation_regression));
        let has_customizations = |run: &Run| {
            run.meta.setup.user_customizations
                && run.meta.setup.loaded_user_customizations.as_ref().is_none_or(|loaded| !loaded.is_empty())
        };
        let [a_skills, b_skills] =
            [a, b].map(|run| run.skills.iter().map(|skill| skill.name.as_str()).collect::<Vec<_>>());
        let [unmatched_a, unmatched_b] =
            [only_a, only_b].map(|tasks| tasks.iter().map(|task| task.task_name.as_str()).collect());
        Ok(Self {
            a: &a.meta,
            b: &b.meta,
            a_label: label(a),
            b_label: label(b),
            k_mismatch: has(Aspect::K),
            spec_mismatch: has(Aspect::Spec),
            neighbourhood_mismatch: has(Aspect::SkillSet)
                && BTreeSet::from_iter(&a_skills) != BTreeSet::from_iter(&b_skills),
            mcp_mismatch: has(Aspect::Servers),
            user_customizations_mismatch: has(Aspect::Customizations),
            cross_backend_user_customizations: a.meta.agent.backend != b.meta.agent.backend
                && (has_customizations(a) || has_customizations(b)),
            judge_mismatch: has(Aspect::Judge)
                || (has(Aspect::Resolved) && a.meta.judge.resolved_model != b.meta.judge.resolved_model),
            aggregate_delta: b_matched_avg - a_matched_avg,
            a_matched_activation_avg: activation.map(|(a, _)| a),
            b_matched_activation_avg: activation.map(|(_, b)| b),
            aggregate_activation_delta: activation.map(|(a, b)| b - a),
            has_regression: !regressions.is_empty()
                || turns.iter().any(|turn| turn.test.delta.is_some_and(|delta| delta < 0.0)),
            has_activation_regression: !activation_regressions.is_empty(),
            unmeasured: names(&|task| task.delta.is_none() && !(task.tasks.0.is_probe() && task.tasks.1.is_probe())),
            token_delta: tokens(&b_usage) - tokens(&a_usage),
            wall_delta: b_usage.all.seconds - a_usage.all.seconds,
            schema_version: crate::results::store::SCHEMA_VERSION,
            cost_delta: a_usage.all.spend.cost_usd.zip(b_usage.all.spend.cost_usd).map(|(a, b)| b - a),
            verdict: success_test.verdict,
            activation_verdict: activation_test.verdict,
            p_value: success_test.p_value,
            activation_p_value: activation_test.p_value,
            success_pooled: pooled(TaskRecord::success),
            activation_pooled: pooled(TaskRecord::activation),
            shared_attempts: sampler.shared.len(),
            items_verdict: items_test.verdict,
            conclusion: evidence.conclude(margin, peers),
            method: sampler.method,
            idle: Idle::among(&items),
            has_partial_credit: !items.is_empty(),
            tokens_per_attempt: Change::of(&sampler, |attempt| Some(attempt.spend.tokens()? as f64)),
            cost_per_attempt: Change::of(&sampler, |attempt| attempt.spend.cost_usd),
            unknown_attempts: sampler.unknowns(),
            ungraded_items: Credit::of(a).ungraded + Credit::of(b).ungraded,
            items_test,
            items_moved,
            evidence,
            rise_in_timeouts,
            a_skills,
            b_skills,
            unmatched_a,
            unmatched_b,
            skill_drift,
            warnings,
            a_usage,
            b_usage,
            a_matched_avg,
            b_matched_avg,
            regressions,
            activation_regressions,
            success_test,
            activation_test,
            notes,
            turns,
            matched,
        })
    }
}
