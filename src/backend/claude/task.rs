//! The settings that a task can have for Claude Code alone.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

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

    /// The task's `tools`. One that may write files may edit them too.
    pub(super) fn allowed_tools(&self) -> Option<Vec<&str>> {
        let mut tools: Vec<_> = self.tools.as_ref()?.iter().map(String::as_str).collect();
        if tools.contains(&"Write") {
            tools.extend(["Edit", "NotebookEdit"]);
        }
        Some(tools)
    }

    pub fn withholds(&self, tool: &str) -> bool {
        let is_offered = |tools: &Vec<String>| tools.iter().any(|other| other.split('(').next() == Some(tool));
        self.disallowed_tools.iter().any(|other| other == tool) || !self.tools.as_ref().is_none_or(is_offered)
    }

    /// The arguments for the settings that need nothing else. `asks` is the tool for questions, if a user answers them.
    pub(super) fn args(&self, asks: Option<&str>) -> Vec<String> {
        let mut args = Vec::from_iter(self.max_turns.map(|most| format!("--max-turns={most}")));
        args.extend(self.append_system_prompt.iter().map(|text| format!("--append-system-prompt={text}")));
        if let Some(tools) = self.allowed_tools() {
            let names = tools.iter().map(|tool| tool.split('(').next().unwrap_or_default()).chain(asks);
            args.push(format!(
                "--tools={}",
                names.filter(|name| !name.starts_with("mcp__")).collect::<Vec<_>>().join(",")
            ));
        }
        args
    }
}
