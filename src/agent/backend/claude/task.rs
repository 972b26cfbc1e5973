//! The settings that a task can have for Claude Code alone.

use crate::input::spec::ClaudeCode;

impl ClaudeCode {
    /// The task's `tools`. One that may write files may edit them too.
    pub(super) fn allowed_tools(&self) -> Option<Vec<&str>> {
        let mut tools: Vec<_> = self.tools.as_ref()?.iter().map(String::as_str).collect();
        if tools.contains(&"Write") {
            tools.extend(["Edit", "NotebookEdit"]);
        }
        Some(tools)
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
