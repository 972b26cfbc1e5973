//! The JSON of `compare`. It is only written, never read.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::SCHEMA_VERSION;
use crate::results::analysis::compare::differences::Aspect;
use crate::results::analysis::compare::{Comparison, Measure};
use crate::results::analysis::stats::{self, Tally};
use crate::results::record::{Run, TaskRecord};

impl Serialize for Comparison<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let parts = [sides(self), mismatches(self), tasks(self), costs(self), tests(self)];
        let parts = parts.into_iter().chain([json!(self.conclusion), json!(self.method), json!(self.items.idle)]);
        let mut fields: Map<_, _> =
            parts.flat_map(|part| if let Value::Object(it) = part { it } else { Map::new() }).collect();
        fields.extend((!self.turns.is_empty()).then(|| ("turns".to_owned(), json!(self.turns))));
        fields.serialize(serializer)
    }
}

fn skill_names(run: &Run) -> Vec<&str> {
    run.skills.iter().map(|skill| skill.name.as_str()).collect()
}

fn sides(Comparison { a, b, notices, .. }: &Comparison) -> Value {
    json!({
        "a": a.meta, "a_label": notices.labels[0], "a_skills": skill_names(a),
        "b": b.meta, "b_label": notices.labels[1], "b_skills": skill_names(b),
        "schema_version": SCHEMA_VERSION,
        "skill_drift": notices.skill_drift,
        "warnings": notices.warnings,
        "notes": notices.notes,
    })
}

fn mismatches(&Comparison { a, b, ref notices, .. }: &Comparison) -> Value {
    let has = |aspect| notices.differences.iter().any(|difference| difference.aspect == aspect);
    let has_other_skills = BTreeSet::from_iter(skill_names(a)) != BTreeSet::from_iter(skill_names(b));
    let has_customizations = [&a.meta.setup, &b.meta.setup].iter().any(|setup| {
        setup.user_customizations && setup.loaded_user_customizations.as_ref().is_none_or(|loaded| !loaded.is_empty())
    });
    let has_other_judge = has(Aspect::Resolved) && a.meta.judge.resolved_model != b.meta.judge.resolved_model;
    json!({
        "k_mismatch": has(Aspect::K),
        "spec_mismatch": has(Aspect::Spec),
        "neighbourhood_mismatch": has(Aspect::SkillSet) && has_other_skills,
        "mcp_mismatch": has(Aspect::Servers),
        "user_customizations_mismatch": has(Aspect::Customizations),
        "cross_backend_user_customizations": a.meta.agent.backend != b.meta.agent.backend && has_customizations,
        "judge_mismatch": has(Aspect::Judge) || has_other_judge,
    })
}

/// These are the Python tool's fields, in which a regression is any drop at all, however likely by chance.
fn tasks(comparison: &Comparison) -> Value {
    let (success, activation) = (TaskRecord::success, TaskRecord::activation);
    let rates = |(a, b): (_, _), measure: fn(&TaskRecord) -> Tally| measure(a).rate().zip(measure(b).rate());
    let delta = |rates: Option<(f64, f64)>| rates.map(|(a, b)| b - a);
    let pairs = || comparison.tasks.pairs.iter().copied();
    let has_dropped = |pair, measure| rates(pair, measure).is_some_and(|(a, b)| b < a);
    let dropped =
        |measure| Vec::from_iter(pairs().filter(|pair| has_dropped(*pair, measure)).map(|(a, _)| &a.task_name));
    let means = |measure| {
        let both = || pairs().filter_map(|pair| rates(pair, measure));
        stats::mean(both().map(|(a, _)| a)).zip(stats::mean(both().map(|(_, b)| b)))
    };
    let outcomes = |task: &TaskRecord| Vec::from_iter(task.attempts.iter().map(|attempt| attempt.outcome));
    let matched = pairs().map(|pair @ (a, b)| {
        json!({
            "task_name": a.task_name,
            "a_score": success(a).rate(), "a_activation": activation(a).rate(), "a_items": a.items(),
            "b_score": success(b).rate(), "b_activation": activation(b).rate(), "b_items": b.items(),
            "a_outcomes": outcomes(a), "b_outcomes": outcomes(b),
            "delta": delta(rates(pair, success)), "activation_delta": delta(rates(pair, activation)),
            "regression": has_dropped(pair, success), "activation_regression": has_dropped(pair, activation),
        })
    });
    let names = |tasks: &[&TaskRecord]| Vec::from_iter(tasks.iter().map(|task| task.task_name.clone()));
    let ((a_mean, b_mean), (a_activation, b_activation)) =
        (means(success).unwrap_or_default(), means(activation).unzip());
    let has_lower_turn = comparison.turns.iter().any(|turn| turn.test.delta.is_some_and(|delta| delta < 0.0));
    json!({
        "matched": Vec::from_iter(matched),
        "unmatched_a": names(&comparison.tasks.only_a), "unmatched_b": names(&comparison.tasks.only_b),
        "unmeasured": comparison.unmeasured(),
        "a_matched_avg": a_mean, "b_matched_avg": b_mean, "aggregate_delta": b_mean - a_mean,
        "a_matched_activation_avg": a_activation, "b_matched_activation_avg": b_activation,
        "aggregate_activation_delta": delta(means(activation)),
        "regressions": dropped(success), "has_regression": !dropped(success).is_empty() || has_lower_turn,
        "activation_regressions": dropped(activation), "has_activation_regression": !dropped(activation).is_empty(),
    })
}

fn costs(Comparison { costs, .. }: &Comparison) -> Value {
    let [a, b] = costs.totals.each_ref().map(|totals| totals.all);
    let [a_tokens, b_tokens] = [a, b].map(|all| i64::try_from(all.spend.tokens().unwrap_or(0)).unwrap_or(i64::MAX));
    json!({
        "a_usage": costs.totals[0], "b_usage": costs.totals[1],
        "token_delta": b_tokens - a_tokens,
        "wall_delta": b.seconds - a.seconds,
        "cost_delta": a.spend.cost_usd.zip(b.spend.cost_usd).map(|(a, b)| b - a),
        "tokens_per_attempt": costs.tokens_per_attempt,
        "cost_per_attempt": costs.cost_per_attempt,
    })
}

fn tests(comparison: &Comparison) -> Value {
    let [success, items, activation] =
        [Measure::Success, Measure::Items, Measure::Activation].map(|it| comparison.test(it));
    json!({
        "verdict": success.verdict, "p_value": success.p_value, "success_test": success,
        "activation_verdict": activation.verdict, "activation_p_value": activation.p_value, "activation_test": activation,
        "items_verdict": items.verdict, "items_test": items,
        "items_moved": comparison.items.moved,
        "ungraded_items": comparison.items.ungraded,
        "success_pooled": comparison.pooled(TaskRecord::success),
        "activation_pooled": comparison.pooled(TaskRecord::activation),
        "unknown_attempts": comparison.unknown_attempts,
        "shared_attempts": comparison.shared_attempts,
    })
}
