//! The JSON Schema of a spec, and the written shapes of the values that are read into other types.

#![expect(dead_code, reason = "these types exist to be described, and are never built")]

use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

pub fn json_schema() -> serde_json::Value {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<super::Spec>().to_value()
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum Scalar {
    Text(String),
    Number(f64),
    Flag(bool),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum Texts {
    One(Scalar),
    Each(Vec<Scalar>),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline, deny_unknown_fields)]
pub enum Activates {
    Exactly(Vec<Scalar>),
    Partly {
        /// Skills that must load.
        must: Option<Vec<Scalar>>,
        /// Skills that must not load.
        never: Option<Vec<Scalar>>,
    },
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum Variables {
    Names(Vec<String>),
    Values(IndexMap<String, Scalar>),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline, deny_unknown_fields)]
pub enum FileEntry {
    Copy(String),
    Text { path: String, content: Scalar },
}

#[derive(JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum SkillEntry {
    /// A SKILL.md or its folder, relative to the spec.
    Path(String),
    Git {
        /// owner/name on GitHub, a URL, git@host:owner/name or a local path.
        repo: String,
        /// A branch, tag or commit. The default branch if omitted.
        r#ref: Option<Scalar>,
        /// The SKILL.md or its folder, from the top of the repository.
        path: Option<String>,
    },
}

#[derive(JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum PluginEntry {
    /// The folder of a plugin or a marketplace, relative to the spec.
    Path(String),
    Git {
        /// owner/name on GitHub, a URL, git@host:owner/name or a local path.
        repo: String,
        /// A branch, tag or commit. The default branch if omitted.
        r#ref: Option<Scalar>,
        /// The folder of the plugin or the marketplace, from the top of the repository.
        path: Option<String>,
        /// The one plugin to take from a marketplace.
        name: Option<Scalar>,
    },
    Chosen {
        /// The folder of a marketplace, relative to the spec.
        path: String,
        /// The one plugin to take from it.
        name: Option<Scalar>,
    },
}

#[derive(JsonSchema)]
pub struct LaterTurns {
    /// What the user says on the later turns, in order and as it stands.
    replies: Option<Texts>,
    /// What the user wants and knows. After `replies`, a model plays the user from this. The agent never sees it.
    user: Option<Scalar>,
    /// The most turns, with the prompt as the first. Without it, `user` gets nine.
    max_turns: Option<std::num::NonZeroU32>,
}

/// The only turn that the check looks at. The prompt is turn 1.
#[derive(JsonSchema)]
pub struct Turn(std::num::NonZeroU32);

#[derive(JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum CheckEntry {
    Output {
        /// A regular expression that must occur in the final answer.
        output: Scalar,
        turn: Option<Turn>,
    },
    Tool {
        /// A tool that must be called: shell, read, write, or the agent's own name for one.
        tool: String,
        /// A regular expression that must occur in that call's input.
        input: Option<Scalar>,
        /// How many such calls there must be. Without it, one or more.
        count: Option<Count>,
        turn: Option<Turn>,
    },
    Order {
        /// Calls that must be made in this order. Others may come between them.
        #[schemars(length(min = 2))]
        order: Vec<WantedCall>,
        turn: Option<Turn>,
    },
    File {
        /// A path in the workdir that must exist, or a glob that some path must fit.
        file: String,
        /// A regular expression that must occur in that file. A docx, xlsx, pptx or PDF is read as text.
        matches: Option<Scalar>,
        turn: Option<Turn>,
    },
    MaxToolCalls {
        max_tool_calls: u64,
        turn: Option<Turn>,
    },
    MaxTokens {
        max_tokens: u64,
        turn: Option<Turn>,
    },
    Not {
        /// A check that must fail.
        not: Box<CheckEntry>,
        turn: Option<Turn>,
    },
}

#[derive(JsonSchema)]
#[schemars(untagged, inline, deny_unknown_fields)]
pub enum Count {
    Exactly(u64),
    Between { min: Option<u64>, max: Option<u64> },
}

#[derive(JsonSchema)]
#[schemars(untagged, inline, deny_unknown_fields)]
pub enum WantedCall {
    Name(String),
    WithInput { tool: String, input: Option<Scalar> },
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::spec::read::{SPEC_KEYS, TASK_KEYS};

    #[test]
    fn the_schema_and_the_reader_know_the_same_keys() {
        let schema = super::json_schema();
        for (object, known) in [(&schema, SPEC_KEYS), (&schema["definitions"]["Task"], TASK_KEYS)] {
            let described: BTreeSet<_> = object["properties"].as_object().unwrap().keys().map(String::as_str).collect();
            assert_eq!(described, known.iter().copied().collect());
        }
    }
}
