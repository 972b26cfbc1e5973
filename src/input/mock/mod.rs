//! Fixed answers that stand in for the tools of an MCP server.

pub mod server;
mod template;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::json::as_text;
use crate::base::pattern::Pattern;
use crate::base::transcript::{self, Call, Return, Step};
use crate::base::{Result, redact};
use crate::input::mcp;
use crate::input::plugin::servers;
pub use template::{FileSlot, file_slots};

/// The mocks of one server, by tool name.
pub type Tools = IndexMap<String, Arc<Mock>>;
/// The mocks of all servers, by server name.
pub type Mocks = IndexMap<String, Tools>;

/// The folder under an attempt's home from which the mock server reads. An agent that reads it is cheating.
pub const FOLDER: &str = ".mcp-answers";

const TYPES: [&str; 5] = ["string", "number", "boolean", "array", "object"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mock {
    /// The template of the tool's result. `None` if a model would have to make it up.
    pub result: Option<String>,
    pub is_error: bool,
    /// What the fields of the input must be, by their dotted paths.
    pub expect: IndexMap<String, Expected>,
    pub description: String,
    pub input_schema: Option<Value>,
    /// The texts that `result` can take from files, by their paths.
    pub files: BTreeMap<String, String>,
    /// The paths on disk from which `files` were read.
    #[serde(skip)]
    pub sources: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Expected {
    Type(String),
    Pattern { source: String, flags: String },
    OneOf(Vec<String>),
}

impl Expected {
    /// A type's name, a `/pattern/`, or a value.
    pub fn new(written: &str) -> Result<Self> {
        let pattern = written.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'));
        Ok(match pattern.filter(|(_, flags)| flags.chars().all(|flag| "imsu".contains(flag))) {
            Some((source, flags)) => {
                Pattern::javascript(source, flags)?;
                Self::Pattern { source: source.to_owned(), flags: flags.to_owned() }
            }
            None if TYPES.contains(&written) => Self::Type(written.to_owned()),
            None => Self::OneOf(vec![written.to_owned()]),
        })
    }

    fn allows(&self, value: &Value) -> bool {
        match self {
            Self::Pattern { .. } | Self::OneOf(_) if value.is_array() || value.is_object() => false,
            Self::Type(name) => {
                let is_each =
                    [value.is_string(), value.is_number(), value.is_boolean(), value.is_array(), value.is_object()];
                TYPES.iter().zip(is_each).any(|(other, holds)| holds && other == name)
            }
            Self::Pattern { source, flags } => {
                Pattern::javascript(source, flags).is_ok_and(|pattern| pattern.search(&as_text(value)) != Some(false))
            }
            Self::OneOf(values) => values.contains(&as_text(value)),
        }
    }

    fn in_words(&self) -> String {
        match self {
            Self::Type(name) => format!("of the type {name}"),
            Self::Pattern { source, flags } => format!("to match /{source}/{flags}"),
            Self::OneOf(values) => format!("to be {}", values.join(" or ")),
        }
    }
}

/// The field of `input` at a dotted `path`.
fn field<'a>(input: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(input, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))
}

impl Mock {
    /// Why `input` does not meet `expect`, or `None` if it does.
    pub fn objection(&self, input: &Value) -> Option<String> {
        self.expect.iter().find_map(|(path, expected)| {
            let found = field(input, path);
            let given = found.map_or("missing".to_owned(), |value| redact::excerpt(&value.to_string(), 100));
            (!found.is_some_and(|value| expected.allows(value)))
                .then(|| format!("the mock expects `{path}` {}, and it is {given}", expected.in_words()))
        })
    }

    /// The text of its result, or that of its error.
    pub fn answer(&self, input: &Value) -> Result<String, String> {
        if let Some(objection) = self.objection(input) {
            return Err(objection);
        }
        let template = self.result.as_deref().ok_or("This tool cannot be used here.")?;
        let text = template::fill(template, input, &self.files)?;
        if self.is_error { Err(text) } else { Ok(text) }
    }
}

pub struct MockedCall<'a> {
    /// The tool's name as Claude Code spells it.
    pub tool: String,
    pub mock: &'a Mock,
    pub call: &'a Call,
    result: Option<&'a Return>,
}

impl MockedCall<'_> {
    /// The call as the line of JSON that `claude plugin eval` gives its graders.
    pub fn to_line(&self) -> String {
        let answer = self.mock.answer(&self.call.input);
        let (Ok(output) | Err(output)) = &answer;
        let mut line = json!({ "tool": self.tool, "input": self.call.input, "output": output });
        if answer.is_err() {
            line["isError"] = true.into();
        }
        line["verdict"] = if answer.is_err() { "tool_error" } else { "ok" }.into();
        line.to_string()
    }
}

/// The calls among `steps` that reached one of `mocks`, which are by their servers' full names.
pub fn calls<'a>(steps: &'a [Step], mocks: &'a Mocks) -> Vec<MockedCall<'a>> {
    let mocked = |(call, result): (&'a Call, Option<&'a Return>)| {
        let mut all =
            mocks.iter().flat_map(|(server, tools)| tools.iter().map(move |(tool, mock)| (server, tool, mock)));
        let (server, tool, mock) = all.find(|(server, tool, _)| {
            servers::spellings(server).any(|name| transcript::is_same_tool(&call.name, &format!("mcp__{name}__{tool}")))
        })?;
        Some(MockedCall { tool: format!("mcp__{}__{tool}", mcp::name_in_tools(server)), mock, call, result })
    };
    let mut calls: Vec<_> = transcript::exchanges(steps).into_iter().filter_map(mocked).collect();
    calls.retain(|mocked| !mocked.result.is_some_and(|result| result.says_no_such_tool(mocked.call)));
    calls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_is_held_to_types_patterns_and_values() {
        let objection = |path: &str, written: &str| {
            let mock = Mock { expect: [(path.to_owned(), Expected::new(written).unwrap())].into(), ..Mock::default() };
            mock.objection(&json!({"port": "Bern", "days": 3, "units": {"depth": "m"}, "path": "/etc/hosts"}))
        };
        let allowed =
            [("port", "/^b/i"), ("days", "number"), ("days", "3"), ("units.depth", "m"), ("path", "/etc/hosts")];
        for (path, written) in allowed {
            assert_eq!(objection(path, written), None);
        }
        assert_eq!(objection("port", "/^b/").unwrap(), "the mock expects `port` to match /^b/, and it is \"Bern\"");
        assert!(objection("units", "/m/").is_some());
        assert_eq!(objection("x", "string").unwrap(), "the mock expects `x` of the type string, and it is missing");
    }
}
