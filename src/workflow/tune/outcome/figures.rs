//! The figures of the original and of the best candidate at the held-out tasks, on one engine.

use serde::Serialize;

use crate::results::analysis::compare::{Change, Fall, Sampler, Verdict};
use crate::results::analysis::stats::{Interval, Tally};
use crate::results::analysis::tuning::{FalseActivations, HeldOutComparison, Owner};
use crate::results::record::tuning::Goal;
use crate::results::record::{Run, TaskRecord};

#[derive(Serialize)]
pub struct Figures<'a> {
    pub engine: String,
    /// The right choices, or the items met.
    #[serde(flatten)]
    pub all: Sides,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    pub verdict: Verdict,
    pub delta: Option<f64>,
    pub interval: Option<Interval>,
    /// The p-value of the claim that the candidate is better.
    pub p_value: Option<f64>,
    #[serde(rename = "robbed")]
    pub false_activations: Option<FalseActivations<'a>>,
    pub suspect: Option<Fall<'a>>,
    /// For a shorter body, a fall in a total that is as large as the margin.
    #[serde(skip)]
    pub loss: Option<Fall<'a>>,
    /// The references of the original's run and of the candidate's.
    #[serde(skip)]
    pub references: [String; 2],
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Breakdown {
    /// On the prompts that are the skill's own, a neighbour's, and no skill's.
    Description { own: Sides, neighbours: Sides, others: Sides },
    Body {
        success: Sides,
        success_delta: Option<f64>,
        success_interval: Option<Interval>,
        activation: Sides,
        tokens_per_attempt: Option<Change>,
    },
}

#[derive(Clone, Copy, Serialize)]
pub struct Sides {
    pub original: Tally,
    pub candidate: Tally,
}

impl<'a> Figures<'a> {
    pub fn of(comparison: &HeldOutComparison<'a>, goal: Goal) -> Self {
        let &HeldOutComparison { original, candidate, test, success, false_activations, suspect, loss, .. } =
            comparison;
        let sides = |tally: &dyn Fn(&TaskRecord) -> Tally| {
            let [original, candidate] = [original, candidate].map(|run: &Run| run.tasks.iter().map(tally).sum());
            Sides { original, candidate }
        };
        let of = |owner| {
            sides(&|task| if Owner::of(task, original) == owner { task.activation() } else { Tally::default() })
        };
        Self {
            engine: original.meta.engine(),
            all: sides(&|task| goal.tally(task)),
            breakdown: match goal {
                Goal::Description => Breakdown::Description {
                    own: of(Owner::Skill),
                    neighbours: of(Owner::Neighbour),
                    others: of(Owner::Nobody),
                },
                _ => Breakdown::Body {
                    success: sides(&TaskRecord::success),
                    success_delta: success.delta,
                    success_interval: success.interval,
                    activation: sides(&TaskRecord::activation),
                    tokens_per_attempt: Change::in_tokens(&Sampler::of(original, candidate)),
                },
            },
            verdict: test.verdict,
            delta: test.delta,
            interval: test.interval,
            p_value: test.p_improved,
            references: [original, candidate].map(|run| run.meta.reference()),
            false_activations,
            suspect,
            loss,
        }
    }
}
