//! Two runs side by side. Pure arithmetic over their records.

mod curves;
pub mod differences;
mod verdict;

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use crate::analysis::scores::Totals;
use crate::analysis::stats::{self, Stratum, Tally};
use crate::error::{Error, Result};
use crate::record::{Attempt, Meta, Outcome, Run, Snapshot, SourceKind, TaskRecord};
use crate::text;
pub use curves::TurnPair;
use differences::{Aspect, Pairing};
pub use verdict::{Test, Verdict};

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
    p_value: Option<f64>,
    activation_p_value: Option<f64>,
    pub success_test: Test,
    pub activation_test: Test,
    /// A's attempts and B's, each pooled over the tasks that both measured.
    pub success_pooled: [Tally; 2],
    pub activation_pooled: [Tally; 2],
    /// Attempts that both runs hold, which the tests leave out.
    pub shared_attempts: usize,
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<TurnPair>,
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

/// What `without` lacks, if it is `with` less exactly what it says that it ablated.
fn ablated_from<'a>(without: &'a Run, with: &Run) -> Option<Vec<&'a String>> {
    let members = |run: &Run| -> BTreeSet<String> {
        let servers = run.meta.mcp_servers.iter().flatten().map(|name| format!("mcp:{name}"));
        run.skills
            .iter()
            .map(|skill| skill.name.clone())
            .chain(servers)
            .chain(run.meta.ablated.iter().cloned())
            .collect()
    };
    let customizations = |run: &Run| (run.meta.user_customizations, run.meta.loaded_user_customizations.clone());
    let lacking: Vec<_> = without.meta.ablated.iter().filter(|name| !with.meta.ablated.contains(name)).collect();
    let is_ablation = !lacking.is_empty()
        && with.meta.ablated.iter().all(|name| without.meta.ablated.contains(name))
        && members(without) == members(with)
        && customizations(without) == customizations(with);
    is_ablation.then_some(lacking)
}

/// Says which tasks pass every time without what was `ablated`.
fn needless(without: &Run, with: &Run, ablated: &[&String]) -> Vec<String> {
    let always_passes = |task: &TaskRecord| task.success().rate() == Some(1.0);
    let pairs = Pairing::of(without, with)
        .pairs
        .into_iter()
        .filter(|(without, with)| always_passes(without) && always_passes(with));
    let (loaded, idle): (Vec<_>, Vec<_>) = pairs.map(|(_, with)| with).partition(|task| {
        ablated.iter().any(|name| name.starts_with("mcp:"))
            || task
                .attempts
                .iter()
                .flat_map(|attempt| attempt.activation.loaded.iter().flatten())
                .any(|name| ablated.contains(&name))
    });
    let what = if ablated.iter().all(|name| name.starts_with("mcp:")) { "server" } else { "skill" };
    let note = |(tasks, why): (Vec<&TaskRecord>, &str)| {
        let names = text::excerpt(&text::list(tasks.iter().map(|task| &task.task_name)), 300);
        (!tasks.is_empty()).then(|| {
            format!(
                "These tasks do not need the {what}: both arms pass{why}. They say nothing of {}: {names}",
                text::list(ablated)
            )
        })
    };
    [(idle, ", and it never loaded"), (loaded, "")].into_iter().filter_map(note).collect()
}

impl<'a> Comparison<'a> {
    /// The tasks that the verdicts leave out, because one side has no usable attempt.
    pub fn blind(&self) -> impl Iterator<Item = &TaskRecord> {
        self.matched.iter().map(|task| task.tasks).filter(|(a, b)| a.is_blind() || b.is_blind()).map(|(a, _)| a)
    }

    pub fn of(a: &'a Run, b: &'a Run) -> Result<Self> {
        refuse_unlike(a, b)?;
        let Pairing { pairs, only_a, only_b } = Pairing::of(a, b);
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

        let ids = |run: &'a Run| run.attempts().filter_map(|attempt| attempt.id.as_deref()).collect::<HashSet<_>>();
        let shared = &ids(a) & &ids(b);
        let test = |verdict: fn(&Attempt) -> Option<bool>| {
            let own = |task: &TaskRecord| {
                task.attempts
                    .iter()
                    .filter(|it| it.id.as_deref().is_none_or(|id| !shared.contains(id)))
                    .filter_map(verdict)
                    .collect()
            };
            Test::of(&pairs.iter().filter_map(|(a, b)| Stratum::new(own(a), own(b))).collect::<Vec<_>>())
        };
        let turns = curves::pair(a, b);
        // One conversation's probes are not independent, so the last turn alone decides.
        let success_test = turns.last().map_or_else(|| test(|attempt| attempt.outcome.success()), |last| last.test);
        let activation_test = test(|attempt| attempt.activation.passed);

        let ablation = [(a, b), (b, a)]
            .into_iter()
            .find_map(|(without, with)| Some((without, with, ablated_from(without, with)?)));
        let has_version = a.meta.against.is_some() || b.meta.against.is_some();
        let label = |run: &Run| match &ablation {
            Some((without, _, ablated)) => {
                let word = if std::ptr::eq(run, *without) { "without" } else { "with" };
                Some(format!("{word} {}", text::list(ablated)))
            }
            None => has_version.then(|| run.meta.against.clone().unwrap_or_else(|| "as it stands".to_owned())),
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
            if run.meta.interrupted {
                warnings.push(format!("run {side} was interrupted, and lacks some of its attempts"));
            }
            warnings.extend(super::warnings::of(run).iter().map(|warning| format!("in run {side}, {warning}")));
        }
        for Drift { name, a_ref, b_ref, .. } in
            skill_drift.iter().filter(|drift| drift.source_kind == SourceKind::Git && !has_version)
        {
            warnings
                .push(format!("{name} changed between runs, git source, {a_ref} → {b_ref}; pin ref: to hold it fixed"));
        }
        warnings.extend(curves::warnings(a, b));
        let mut notes =
            ablation.as_ref().map(|(without, with, ablated)| needless(without, with, ablated)).unwrap_or_default();
        if !shared.is_empty() {
            notes.push(format!(
                "Both runs hold {} from reuse. They are no independent evidence, and the verdicts leave them out.",
                text::count(shared.len(), "shared attempt")
            ));
        }

        let (a_usage, b_usage) = (Totals::of(a), Totals::of(b));
        let tokens = |totals: &Totals| i64::try_from(totals.all.spend.tokens().unwrap_or(0)).unwrap_or(i64::MAX);
        let (regressions, activation_regressions) =
            (names(&|task| task.regression), names(&|task| task.activation_regression));
        let has_customizations = |run: &Run| {
            run.meta.user_customizations
                && run.meta.loaded_user_customizations.as_ref().is_none_or(|loaded| !loaded.is_empty())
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
            cross_backend_user_customizations: a.meta.backend != b.meta.backend
                && (has_customizations(a) || has_customizations(b)),
            judge_mismatch: has(Aspect::Judge) || (has(Aspect::Resolved) && a.meta.judge_model != b.meta.judge_model),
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
            schema_version: crate::store::SCHEMA_VERSION,
            cost_delta: a_usage.all.spend.cost_usd.zip(b_usage.all.spend.cost_usd).map(|(a, b)| b - a),
            verdict: success_test.verdict,
            activation_verdict: activation_test.verdict,
            p_value: success_test.p_value,
            activation_p_value: activation_test.p_value,
            success_pooled: pooled(TaskRecord::success),
            activation_pooled: pooled(TaskRecord::activation),
            shared_attempts: shared.len(),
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
