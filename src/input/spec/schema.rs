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
pub enum History {
    File(String),
    Turns(Vec<Turn>),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline, deny_unknown_fields)]
pub enum Turn {
    User { user: Scalar },
    Assistant { assistant: Option<Scalar>, shell: Option<Vec<Shell>> },
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
pub struct Shell {
    run: Scalar,
    output: Scalar,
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
#[schemars(untagged, deny_unknown_fields)]
pub enum Repo {
    /// A folder of a repository, relative to the spec, or a URL.
    Address(String),
    Detailed {
        /// A folder of a repository, relative to the spec.
        path: Option<String>,
        /// A URL, git@host:owner/name, or owner/name on GitHub.
        url: Option<String>,
        /// A branch, tag or commit. HEAD if omitted.
        r#ref: Option<Scalar>,
    },
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Mocks {
    /// A folder, relative to the spec, that holds each mock as SERVER/TOOL.md.
    Folder(String),
    /// By server, and then by tool.
    Each(IndexMap<String, IndexMap<String, Mock>>),
    /// Several of those, of which the later ones win.
    List(Vec<Mocks>),
}

#[derive(JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum Mock {
    Result(Scalar),
    Detailed {
        /// What the tool returns. `{{input.FIELD}}` and `{{file:PATH}}` are filled in.
        result: Scalar,
        /// Whether it returns that as an error.
        error: Option<bool>,
        /// For a field of the input: a type, a /pattern/, a value or a list of values. Any other fails the attempt.
        expect: Option<IndexMap<String, Texts>>,
        /// What the model is told of the tool.
        description: Option<String>,
        /// The JSON Schema of its input. Without it, any object will do.
        input_schema: Option<serde_json::Map<String, serde_json::Value>>,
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

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub enum Expect {
    One(Expectation),
    Each(Vec<Expectation>),
}

#[derive(JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum Expectation {
    Text(Scalar),
    Detailed {
        text: Scalar,
        weight: Option<Weight>,
        /// A file in the workdir to show the judge, even if the agent did not change it.
        file: Option<String>,
        /// With `false`, the judge of this item sees which skills loaded, and their text.
        blind: Option<bool>,
    },
}

/// Its share of the task's partial credit, 1 unless given. With 0 it is shown, and decides nothing.
#[derive(JsonSchema)]
pub struct Weight(f64);

/// A regular expression, as in Python or as in JavaScript.
#[derive(JsonSchema)]
#[schemars(untagged, deny_unknown_fields)]
pub enum Pattern {
    Plain(Scalar),
    JavaScript { js: Scalar, flags: Option<String> },
}

/// Exactly one of `output`, `tool`, `order`, `first`, `file`, `created`, `run`, `max_tool_calls`, `max_tokens` and `not`.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, extend(
    "oneOf" = super::checks::KINDS.map(|kind| serde_json::json!({ "required": [kind] })),
    "dependencies" = super::checks::DETAILS.map(|(key, kinds)| (key, any_of(kinds))).into_iter().collect::<serde_json::Value>(),
))]
pub struct CheckEntry {
    /// It must occur in the final answer.
    output: Option<Pattern>,
    /// Where to look for `output`, in place of the answer.
    r#in: Option<super::TextPlace>,
    /// A tool that must be called: shell, read, write, or the agent's own name for one.
    tool: Option<String>,
    /// It must occur in that call's input.
    input: Option<Pattern>,
    /// It must occur in that call's whole input, written as compact JSON.
    json: Option<Pattern>,
    /// With `true`, only a call that returned without an error counts. With `false`, only one that did not.
    succeeded: Option<bool>,
    /// How many such calls or matches there must be. Without it, one or more.
    count: Option<Count>,
    /// Calls that must be made in this order. Others may come between them.
    #[schemars(length(min = 2))]
    order: Option<Vec<WantedCall>>,
    /// Two calls that must both be made, with the first of one kind before the first of the other.
    first: Option<[WantedCall; 2]>,
    /// A path in the workdir that must exist, or a glob that some path must fit.
    file: Option<String>,
    /// It must occur in that file. A docx, xlsx, pptx or PDF is read as text.
    matches: Option<Pattern>,
    /// The path or the glob of a file that the agent itself must create.
    created: Option<String>,
    /// A shell command that must exit 0. It runs in the workdir after the agent has ended.
    run: Option<Scalar>,
    /// Files to put into the workdir first, over any that are there. They are written like a task's `files`.
    files: Option<Vec<FileEntry>>,
    /// A commit of the task's `repo`. With it, `files` are paths in that commit, and by default all its tests.
    files_from: Option<Scalar>,
    /// Seconds that the command gets. Without it, as many as the agent gets for a turn.
    timeout: Option<std::num::NonZeroU32>,
    max_tool_calls: Option<u64>,
    max_tokens: Option<u64>,
    /// A check that must fail.
    not: Option<Box<CheckEntry>>,
    /// The only turn that the check looks at. The prompt is turn 1.
    turn: Option<std::num::NonZeroU32>,
    /// What reports call the check.
    name: Option<Scalar>,
    weight: Option<Weight>,
}

/// The schema of an object that has one of `keys`.
fn any_of(keys: &[&str]) -> serde_json::Value {
    serde_json::json!({ "anyOf": keys.iter().map(|key| serde_json::json!({ "required": [key] })).collect::<Vec<_>>() })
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
    WithInput { tool: String, input: Option<Pattern>, json: Option<Pattern>, succeeded: Option<bool> },
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::input::spec::read::{SPEC_KEYS, TASK_KEYS};

    #[test]
    fn the_schema_and_the_reader_know_the_same_keys() {
        let schema = super::json_schema();
        for (object, known) in [(&schema, SPEC_KEYS), (&schema["definitions"]["Task"], TASK_KEYS)] {
            let described: BTreeSet<_> = object["properties"].as_object().unwrap().keys().map(String::as_str).collect();
            assert_eq!(described, known.iter().copied().collect());
        }
    }
}
