//! Whether a tool call that Claude Code denied is part of the task, or an obstacle that spoils the attempt.

use serde_json::Value;

use super::FACTS;
use crate::backend::{Fault, Fields};

pub struct Permissions {
    /// Whether the task or the user's customizations bring rules that may deny a call.
    has_own_rules: bool,
    /// The mode that the CLI says it is in.
    mode: String,
}

impl Permissions {
    pub fn new(has_own_rules: bool) -> Self {
        Self { has_own_rules, mode: String::new() }
    }

    pub fn note_mode(&mut self, init: &Value) {
        init["permissionMode"].text().clone_into(&mut self.mode);
    }

    /// The fault in a `permission_denied` event, unless the denial is one that the test itself set up.
    pub fn obstacle(&self, denial: &Value) -> Option<Fault> {
        let by = match (denial["decision_reason_type"].text(), self.mode.as_str()) {
            ("hook", _) => return None,
            ("rule" | "subcommandResults", _) if self.has_own_rules || !FACTS.is_managed() => return None,
            ("rule" | "subcommandResults", _) => "claude-code's managed settings",
            (_, "bypassPermissions") => return None,
            (_, "dontAsk") if !FACTS.is_managed() => {
                "claude-code, which as root allows no writes to .git, .claude and the like; run as another user"
            }
            _ => "claude-code, whose managed settings do not let it run without permission prompts",
        };
        Some(Fault::forbidden(denial["tool_name"].text(), by))
    }
}
