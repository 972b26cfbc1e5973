//! `--dry-run` for a command that only asks a model questions, and runs no attempt.

use serde::Serialize;

use super::rough::RoughEstimate;
use crate::agent::Agent;
use crate::base::spend::Spend;
use crate::results::record::{Meta, Run};

#[derive(Serialize)]
pub struct CallForecast {
    pub spec: String,
    /// Who is asked.
    pub engine: String,
    pub rehearsal: bool,
    /// Retries come on top.
    pub calls: usize,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// What the tokens and the cost go by, or why they are unknown.
    pub basis: &'static str,
}

impl CallForecast {
    /// The `calls` that draft the tests of `skills`.
    pub fn of_drafts(skills: String, calls: usize, estimate: RoughEstimate, agent: &Agent, rehearsal: bool) -> Self {
        Self {
            spec: skills,
            engine: agent.engine.to_string(),
            rehearsal,
            calls,
            tokens: Some(estimate.tokens.iter().sum::<u64>() / 2),
            cost_usd: estimate.cost_usd.map(|[low, high]| low.midpoint(high)),
            basis: "The estimate goes by the length of the question, and a guess at that of the answer.",
        }
    }

    /// The calls that `verdicts` verdicts on the work in `old` take, with all the judges that `new` names.
    pub fn of_verdicts(verdicts: usize, old: &Run, new: &Meta) -> Self {
        let panel_size = |meta: &Meta| meta.judge.panel.len().max(1);
        let calls = verdicts * panel_size(new);
        let of_checkpoints = old.checkpoints().map(|checkpoint| checkpoint.judge_spend);
        let mut earlier: Vec<Spend> = old.attempts().map(|attempt| attempt.judge.spend).chain(of_checkpoints).collect();
        // What a scripted model reports says nothing of a real one.
        earlier.retain(|spend| spend.usage.is_some() && old.meta.rehearsal == new.rehearsal);
        let scale = calls as f64 / (earlier.len() * panel_size(&old.meta)) as f64;
        let spent: Spend = earlier.into_iter().sum();

        let judges = |meta: &Meta| (meta.judge.backend.clone(), meta.judge.model.clone(), meta.judge.panel.clone());
        let has_same_judges = judges(&old.meta) == judges(new);
        Self {
            spec: old.meta.spec.clone(),
            engine: new.judge_label().unwrap_or_default(),
            rehearsal: new.rehearsal,
            calls,
            tokens: spent.tokens().map(|tokens| (tokens as f64 * scale).round() as u64),
            cost_usd: spent.cost_usd.filter(|_| has_same_judges).map(|cost| cost * scale),
            basis: match (spent.usage, has_same_judges) {
                (None, _) => "The run has no paid verdict to go by. Set a ceiling with --max-cost or --max-tokens.",
                (Some(_), true) => "The estimate goes by the run's own verdicts.",
                (Some(_), false) => {
                    "The estimate goes by the run's own verdicts. Their cost does not hold for other judges."
                }
            },
        }
    }
}
