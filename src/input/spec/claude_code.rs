//! A task's `claude_code`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::Parts;
use crate::base::diagnostic::Problems;
use crate::base::yaml::Node;
use crate::base::{limits, text};

/// Settings that only Claude Code takes.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields, default)]
pub struct ClaudeCode {
    /// The most requests to the model in a turn. An attempt that reaches it is graded on what it has done.
    pub max_turns: Option<u32>,
    /// The only built-in tools that the agent has. `Bash(git *)` allows only such calls.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub append_system_prompt: Option<String>,
    /// With `false`, the workdir's own CLAUDE.md, skills and settings are not loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_settings: Option<bool>,
    /// The text of the session to resume.
    #[serde(rename = "history_file")]
    #[schemars(description = "A session file of Claude Code to resume, relative to the spec.")]
    pub session: Option<Arc<str>>,
    /// Whether a check needs all that the CLI prints.
    #[serde(skip)]
    pub keeps_trace: bool,
}

impl ClaudeCode {
    /// The keys that are set.
    pub fn keys(&self) -> Vec<&'static str> {
        let keys = [
            ("max_turns", self.max_turns.is_some()),
            ("tools", self.tools.is_some()),
            ("disallowed_tools", !self.disallowed_tools.is_empty()),
            ("append_system_prompt", self.append_system_prompt.is_some()),
            ("project_settings", self.project_settings.is_some()),
            ("history_file", self.session.is_some()),
        ];
        keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key).collect()
    }

    pub fn withholds(&self, tool: &str) -> bool {
        let is_offered = |tools: &Vec<String>| tools.iter().any(|other| other.split('(').next() == Some(tool));
        self.disallowed_tools.iter().any(|other| other == tool) || !self.tools.as_ref().is_none_or(is_offered)
    }
}

pub(super) fn read(node: &Node, parts: &mut Parts, problems: &mut Problems) -> Option<ClaudeCode> {
    let known = ["max_turns", "tools", "disallowed_tools", "append_system_prompt", "project_settings", "history_file"];
    let fields = node.fields("`claude_code`", &known, problems)?;
    let mut names = |key| Some(fields.texts(key, problems)?.iter().map(|name| name.trim().to_owned()).collect());
    let (tools, disallowed_tools) = (names("tools"), names("disallowed_tools").unwrap_or_default());
    let history = fields.text("history_file", problems).and_then(|path| {
        problems.absorb(Some(&path.place), text::read_up_to(parts.add(&path), limits::TURN_OUTPUT_BYTES))
    });
    Some(ClaudeCode {
        max_turns: fields.number_up_to("max_turns", limits::TURNS, problems).map(|turns| turns.value),
        append_system_prompt: fields.text("append_system_prompt", problems).map(|text| text.value),
        project_settings: fields.flag("project_settings", problems),
        session: history.map(Arc::from),
        tools,
        disallowed_tools,
        keeps_trace: false,
    })
}
