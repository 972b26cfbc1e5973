//! A task's `claude_code`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backend::ClaudeCode;
use crate::diagnostic::Problems;
use crate::sys::host;
use crate::yaml::Node;
use crate::{limits, text};

/// The file that it reads goes into `parts`.
pub fn read(node: &Node, folder: &Path, parts: &mut Vec<PathBuf>, problems: &mut Problems) -> Option<ClaudeCode> {
    let known = ["max_turns", "tools", "disallowed_tools", "append_system_prompt", "project_settings", "history_file"];
    let fields = node.fields("`claude_code`", &known, problems)?;
    let mut names = |key| Some(fields.texts(key, problems)?.iter().map(|name| name.trim().to_owned()).collect());
    let (tools, disallowed_tools) = (names("tools"), names("disallowed_tools").unwrap_or_default());
    let history = fields.text("history_file", problems).and_then(|path| {
        let file = &*parts.push_mut(host::real(&host::resolve(folder, path.trim())));
        let bytes = problems.absorb(Some(&path.place), text::read_bytes(file, limits::TURN_OUTPUT_BYTES))?;
        problems.absorb(Some(&path.place), text::decode(&bytes, file)).map(Arc::from)
    });
    Some(ClaudeCode {
        max_turns: fields
            .get("max_turns")
            .and_then(|node| super::conversation::turn_number(node, "`max_turns`", problems)),
        append_system_prompt: fields.text("append_system_prompt", problems).map(|text| text.value),
        project_settings: fields.get("project_settings").and_then(|node| node.flag("`project_settings`", problems)),
        session: history,
        tools,
        disallowed_tools,
        keeps_trace: false,
    })
}
