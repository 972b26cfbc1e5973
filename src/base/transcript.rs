//! What an agent did, in terms that are the same for every agent.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::redact::Redactor;
use super::{json, text};

/// What a tool does, whatever its agent calls it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    /// Runs a shell command. Its input has the command line under `command`.
    Shell,
    /// Reads, lists or searches files.
    Read,
    /// Replaces a file without looking at it.
    Write,
    /// Changes part of a file.
    Edit,
    /// The agent's dedicated tool for loading a skill.
    Skill,
    /// Takes prose and touches no file: a to-do list, a brief for a subagent.
    Note,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub kind: ToolKind,
    pub input: Value,
    /// Whether a subagent made it.
    pub by_subagent: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Return {
    /// The `id` of the call that this answers.
    pub id: String,
    pub output: String,
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "SavedStep")]
pub enum Step {
    User(String),
    Assistant(String),
    Call(Call),
    Return(Return),
    /// The CLI put this skill's text in front of the model with no tool call, as for `/name`.
    Injected(String),
    /// Says in words what caliper has cut from a transcript that was too long.
    Cut(String),
}

impl Call {
    pub fn command(&self) -> Option<&str> {
        self.input["command"].as_str().filter(|_| self.kind == ToolKind::Shell)
    }

    /// Every string in the input, with the key that it stands under.
    pub fn strings(&self) -> Vec<(&str, &str)> {
        json::strings_in(&self.input)
    }

    /// Every string in the input, to be edited.
    pub fn strings_mut(&mut self) -> Vec<&mut String> {
        json::strings_in_mut(&mut self.input)
    }

    /// The input for people to read: a command line as it is, anything else as JSON.
    pub fn input_text(&self) -> Cow<'_, str> {
        self.command().map_or_else(|| self.input.to_string().into(), Cow::from)
    }
}

impl Return {
    /// Whether the CLI answered that it has no such tool as `call` names, as for one of an ablated server.
    pub fn says_no_such_tool(&self, call: &Call) -> bool {
        let said = text::excerpt(&self.output, 200).to_lowercase().replace(['"', '\''], "");
        let name = call.name.to_lowercase();
        let denials = [
            format!("no such tool available: {name}"),
            format!("tool {name} not found"),
            format!("tool {name} does not exist"),
        ];
        denials.iter().any(|denial| said.contains(denial))
    }
}

/// Agents spell an MCP tool `mcp__notes__add`, `mcp_notes_add` or `notes_add`.
pub fn is_same_tool(a: &str, b: &str) -> bool {
    plain_tool_name(a) == plain_tool_name(b)
}

/// `name` without what agents spell differently.
pub fn plain_tool_name(name: &str) -> String {
    name.trim_start_matches("mcp_").replace(['_', '-', '/'], "").to_lowercase()
}

impl Step {
    pub fn call(id: &str, name: &str, kind: ToolKind, input: Value) -> Self {
        // Nested any deeper inside a results file, it would make that file unreadable.
        let input = if depth(&input) > 64 { serde_json::json!({ "json": input.to_string() }) } else { input };
        Self::Call(Call { id: id.to_owned(), name: name.to_owned(), kind, input, by_subagent: false })
    }

    /// The same step, marked as a subagent's if it is a call and `by_subagent` is true.
    pub fn made_by_subagent(self, by_subagent: bool) -> Self {
        match self {
            Self::Call(call) => Self::Call(Call { by_subagent, ..call }),
            other => other,
        }
    }

    pub fn returned(id: &str, output: impl Into<String>, failed: bool) -> Self {
        Self::Return(Return { id: id.to_owned(), output: output.into(), failed })
    }

    pub fn redact(&mut self, redactor: &Redactor) {
        match self {
            Self::User(text) | Self::Assistant(text) | Self::Injected(text) | Self::Cut(text) => redactor.clean(text),
            Self::Call(call) => redactor.clean_json(&mut call.input),
            Self::Return(result) => redactor.clean(&mut result.output),
        }
    }
}

fn depth(value: &Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    1 + items.chain(fields).map(depth).max().unwrap_or(0)
}

pub fn calls(steps: &[Step]) -> impl Iterator<Item = &Call> {
    steps.iter().filter_map(|step| if let Step::Call(call) = step { Some(call) } else { None })
}

/// Each call with what it returned, if it did.
pub fn exchanges(steps: &[Step]) -> Vec<(&Call, Option<&Return>)> {
    let mut pairs = Vec::new();
    let mut waiting = HashMap::new();
    for step in steps {
        match step {
            Step::Call(call) => {
                waiting.insert(&call.id, pairs.len());
                pairs.push((call, None));
            }
            Step::Return(result) => {
                if let Some(index) = waiting.remove(&result.id) {
                    pairs[index].1 = Some(result);
                }
            }
            _ => {}
        }
    }
    pairs
}

/// A turn of a conversation that is written into the agent's session before the prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Planted {
    User(String),
    Assistant(String),
    /// A shell command that the assistant is said to have run.
    Shell {
        run: String,
        output: String,
    },
}

impl Planted {
    pub fn redacted(&self, redactor: &Redactor) -> Self {
        match self {
            Self::User(text) => Self::User(redactor.cleaned(text)),
            Self::Assistant(text) => Self::Assistant(redactor.cleaned(text)),
            Self::Shell { run, output } => Self::Shell { run: redactor.cleaned(run), output: redactor.cleaned(output) },
        }
    }

    /// The name and the arguments, if this is `/name arguments`.
    pub fn invocation(&self) -> Option<(&str, &str)> {
        let Self::User(text) = self else { return None };
        invocation(text)
    }
}

/// The name and the arguments, if a user's `message` is `/name arguments`.
pub fn invocation(message: &str) -> Option<(&str, &str)> {
    let command = message.trim().strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    (!name.is_empty() && !name.contains('/')).then_some((name, arguments.trim()))
}

/// A step as results files spell it.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedStep<'a> {
    role: Cow<'a, str>,
    content: Cow<'a, str>,
    tool_name: Option<Cow<'a, str>>,
    tool_input: Option<Cow<'a, Value>>,
    tool_output: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_kind: Option<ToolKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    by_subagent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    injected_skill: Option<Cow<'a, str>>,
}

impl Step {
    /// The step as it is saved, but without the second copy of a tool's output. It reads back as the same step.
    pub fn terse(&self) -> SavedStep<'_> {
        let turn = |role: &'static str, content| SavedStep { role: role.into(), content, ..SavedStep::default() };
        match self {
            Self::User(text) => turn("user", text.into()),
            Self::Assistant(text) => turn("assistant", text.into()),
            Self::Cut(what) => turn("cut", what.into()),
            Self::Injected(skill) => {
                SavedStep { injected_skill: Some(skill.into()), ..turn("user", format!("[skill: {skill}]").into()) }
            }
            Self::Call(call) => SavedStep {
                tool_name: Some((&call.name).into()),
                tool_input: Some(Cow::Borrowed(&call.input)).filter(|input| input.is_object()),
                tool_id: Some((&call.id).into()),
                tool_kind: Some(call.kind),
                by_subagent: call.by_subagent,
                ..turn("tool_use", format!("[tool: {}]", call.name).into())
            },
            Self::Return(result) => SavedStep {
                tool_id: Some((&result.id).into()),
                is_error: Some(result.failed),
                ..turn("tool_result", (&result.output).into())
            },
        }
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tool_output = if let Self::Return(result) = self { Some((&result.output).into()) } else { None };
        SavedStep { tool_output, ..self.terse() }.serialize(serializer)
    }
}

impl From<SavedStep<'_>> for Step {
    fn from(turn: SavedStep) -> Self {
        let id = turn.tool_id.unwrap_or_default().into_owned();
        match (&*turn.role, turn.injected_skill) {
            (_, Some(skill)) => Self::Injected(skill.into_owned()),
            ("user", _) => Self::User(turn.content.into_owned()),
            ("cut", _) => Self::Cut(turn.content.into_owned()),
            ("tool_use", _) => Self::Call(Call {
                id,
                name: turn.tool_name.unwrap_or_default().into_owned(),
                kind: turn.tool_kind.unwrap_or_default(),
                by_subagent: turn.by_subagent,
                input: turn.tool_input.unwrap_or_default().into_owned(),
            }),
            ("tool_result", _) => Self::Return(Return {
                id,
                output: turn.tool_output.unwrap_or(turn.content).into_owned(),
                failed: turn.is_error.unwrap_or(false),
            }),
            _ => Self::Assistant(turn.content.into_owned()),
        }
    }
}
