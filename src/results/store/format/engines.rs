//! The JSON of one engine against another. It is only written, never read.

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::results::analysis::compare::{Comparison, Measure, Test};
use crate::results::analysis::engines::{DEFAULT_MARGIN, EngineChange, SkillChange};
use crate::results::analysis::pair::ExperimentPair;

pub struct SavedEngines<'a>(pub &'a EngineChange<'a>);

#[derive(Serialize)]
struct Tests {
    #[serde(flatten)]
    conclusion: serde_json::Value,
    success_test: Test,
    items_test: Test,
    activation_test: Test,
}

impl Tests {
    fn of(comparison: &Comparison) -> Self {
        Self {
            conclusion: json!(comparison.conclusion),
            success_test: comparison.test(Measure::Success),
            items_test: comparison.test(Measure::Items),
            activation_test: comparison.test(Measure::Activation),
        }
    }
}

impl Serialize for SavedEngines<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let skill = |SkillChange { verdict, between, gains: [a_gain, b_gain] }: &SkillChange| {
            let meta = &between.b.meta;
            json!({
                "spec": meta.spec, "spec_path": meta.spec_path, "under_test": meta.under_test,
                "verdict": verdict, "a_gain": a_gain, "b_gain": b_gain, "between": Tests::of(between),
            })
        };
        let [a, b] = self.0.runs().map(|run| run.meta.requested_engine());
        json!({
            "a_engine": a, "b_engine": b,
            "needless_margin": self.0.margin.unwrap_or(DEFAULT_MARGIN),
            "overall": self.0.overall(Tests::of),
            "skills": Vec::from_iter(self.0.skills.iter().map(skill)),
        })
        .serialize(serializer)
    }
}

impl Serialize for ExperimentPair<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({
            "schema_version": super::SCHEMA_VERSION,
            "engines": Vec::from_iter(self.changes.iter().map(SavedEngines)),
            "unmatched_a": self.only_in[0], "unmatched_b": self.only_in[1],
            "warnings": self.warnings(),
        })
        .serialize(serializer)
    }
}
