//! The file that tells what the protocol does not: how to start an agent, and where it keeps things.

use std::path::Path;

use indexmap::IndexMap;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::agent::backend::config::overlay;
use crate::base::pattern::Pattern;
use crate::base::transcript::ToolKind;
use crate::base::{host, json};
use crate::input::mcp::Transport;
use crate::input::variables;

/// docs/reference/profiles.md describes each key.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub command: CommandLine,
    pub skills: RelativePath,
    pub rules: RelativePath,
    pub install: Option<String>,
    pub version: Option<String>,
    #[serde(default)]
    pub reads: Vec<RelativePath>,
    #[serde(default)]
    pub managed: Vec<String>,
    pub login: Option<LoginSources>,
    pub tokens: Option<TokenCounting>,
    #[serde(default)]
    pub cost: bool,
    pub request_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tool_kinds")]
    pub tools: IndexMap<String, ToolKind>,
    #[serde(default)]
    pub marks_failed_commands: bool,
    pub invoke: Option<String>,
    #[serde(default)]
    pub transports: Vec<Transport>,
    #[serde(default)]
    pub errors: ErrorPatterns,
    #[serde(default)]
    pub setup: Setups,
    pub rehearsal: Option<Rehearsal>,
}

impl Profile {
    /// The agent's folder in the home. An agent mostly looks for the same one in a project.
    pub fn own_folder(&self) -> Option<&str> {
        self.skills.0.split('/').next().filter(|folder| folder.starts_with('.') && *folder != ".config")
    }
}

/// In a saved transcript an unknown kind is read as `other`, but in a profile it is a mistake.
fn tool_kinds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, ToolKind>, D::Error> {
    let mut kinds = IndexMap::new();
    for (tool, written) in IndexMap::<String, String>::deserialize(deserializer)? {
        let kind = serde_plain::from_str(&written).unwrap_or_default();
        if kind == ToolKind::Other && written != "other" {
            let known = "shell, read, write, edit, skill, note and other";
            return Err(D::Error::custom(format!("`{written}` is not a kind of tool; the kinds are {known}")));
        }
        kinds.insert(tool, kind);
    }
    Ok(kinds)
}

/// A program and its arguments, written as for a shell.
#[derive(Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct CommandLine {
    pub program: String,
    pub args: Vec<String>,
}

impl TryFrom<String> for CommandLine {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let expand = |word: String| match word.strip_prefix("~/") {
            Some(rest) => host::home().join(rest).display().to_string(),
            None => word,
        };
        let mut words = shlex::split(&written.replace('\u{a0}', " "))
            .ok_or("`command` has a quote that is not closed")?
            .into_iter()
            .map(expand);
        let program = words.next().ok_or("`command` is empty")?;
        if program.contains('=') && !program.starts_with('/') {
            return Err("`command` cannot set a variable; put it under `setup.always.env`");
        } else if program.contains('/') && !program.starts_with('/') {
            return Err("`command` must start with a program on PATH, or with a full path");
        }
        Ok(Self { program, args: words.collect() })
    }
}

/// A path that stays inside the home or the workdir.
#[derive(Clone, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(try_from = "String")]
pub struct RelativePath(pub String);

impl TryFrom<String> for RelativePath {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let path = written.trim().trim_start_matches("~/").trim_start_matches("./").trim_end_matches('/');
        if Path::new(path).file_name().is_none() || !host::stays_inside(path.as_ref()) {
            return Err(format!("`{written}` must be a relative path with no `..`, such as .agent/skills"));
        }
        Ok(Self(path.to_owned()))
    }
}

/// What an attempt needs of the user's own set-up in order to reach a model.
#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub struct LoginSources {
    pub hint: Option<String>,
    /// The variables to pass on. A final `*` is any ending.
    pub variables: Vec<String>,
    pub dotenv: Vec<RelativePath>,
    /// The files to copy whole, apart from their refresh tokens.
    pub files: Vec<RelativePath>,
    /// The files of which only some keys are copied.
    pub settings: IndexMap<RelativePath, Vec<String>>,
    /// Where to look for the variables that the user has not set.
    pub lookup: IndexMap<String, Lookup>,
    /// The variable that names the user's model.
    pub model: Option<String>,
    /// The variables with which a user can move one of the agent's folders.
    pub folders: IndexMap<String, RelativePath>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub file: Option<RelativePath>,
    /// The keys that lead to the value in `file`, with slashes between them.
    #[serde(default)]
    pub key: String,
    /// The service under which the system's keyring has it.
    pub keyring: Option<String>,
    pub default: Option<String>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TokenCounting {
    pub per: Period,
    pub input_includes_cached: bool,
}

/// What one of the agent's reports of usage covers.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Request,
    Turn,
    Session,
}

/// How the agent words the errors that come without an HTTP status.
#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ErrorPatterns {
    pub logged_out: Option<Pattern>,
    pub throttled: Option<Pattern>,
    pub cut_off: Option<Pattern>,
    /// A line on stderr that names the MCP servers which did not start.
    pub dead_server: Option<Pattern>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub struct Setups {
    pub always: Setup,
    /// How to ask for a model, where the protocol's way does not work.
    pub model: Option<Setup>,
    pub mcp: Setup,
    pub judge: Setup,
}

/// Arguments, variables and files for one conversation.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub struct Setup {
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// The contents of files under the home, as text or as settings.
    pub files: IndexMap<RelativePath, Value>,
}

impl Setup {
    /// Lays `other` over this, with `values` filled in.
    pub fn add(&mut self, other: &Self, values: &[(&str, &str)]) {
        self.args.extend(other.args.iter().map(|arg| fill_in(arg, values)));
        self.env.extend(other.env.iter().map(|(name, value)| (name.clone(), fill_in(value, values))));
        for (path, contents) in &other.files {
            overlay(self.files.entry(path.clone()).or_default(), fill_in_json(contents, values));
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rehearsal {
    /// What points the agent at the scripted model.
    pub setup: Setup,
    pub calls: ScriptedCalls,
}

/// For each step of a script, the tool that the model calls and its input.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptedCalls {
    pub run: (String, Value),
    pub load: Option<(String, Value)>,
    pub read: Option<(String, Value)>,
    pub write: Option<(String, Value)>,
    /// The name of an MCP server's tool.
    pub mcp: Option<String>,
}

/// `text` with each `${NAME}` of `values` filled in. Any other is the agent's own to fill in.
pub fn fill_in(text: &str, values: &[(&str, &str)]) -> String {
    let value_of = |name: &str| {
        let known = values.iter().find(|(known, _)| *known == name);
        Ok(known.map_or_else(|| format!("${{{name}}}"), |(_, value)| (*value).to_owned()))
    };
    variables::replace(text, value_of).unwrap_or_default()
}

pub fn fill_in_json(template: &Value, values: &[(&str, &str)]) -> Value {
    let mut filled = template.clone();
    json::strings_in_mut(&mut filled).into_iter().for_each(|text| *text = fill_in(text, values));
    filled
}
