//! Whether a tool call that Claude Code denied is part of the task, or an obstacle that is not the skill's fault.

use rustix::process::geteuid;
use serde_json::Value;

use super::FACTS;
use crate::agent::backend::{Cause, Fault, Fields, Heard, Launch, Reply};
use crate::sys::workspace::Workspace;

/// The variable that lets root bypass permissions. It is set only if the workspace really is confined.
pub fn sandbox_claim(workspace: &Workspace) -> Option<(String, String)> {
    (geteuid().is_root() && workspace.is_confined()).then(|| ("IS_SANDBOX".into(), "1".into()))
}

/// The permission mode that caliper asks Claude Code for.
pub fn mode_for(launch: &Launch, workspace: &Workspace) -> &'static str {
    if (workspace.is_confined() || !geteuid().is_root()) && launch.claude_code.tools.is_none() {
        "bypassPermissions"
    } else if launch.role.is_answered() {
        // `dontAsk` would deny the agent's questions too. Here it is caliper that denies the rest.
        "default"
    } else {
        "dontAsk"
    }
}

#[derive(Default)]
pub struct Permissions {
    /// Whether the task or the user's customizations bring rules that may deny a call.
    has_own_rules: bool,
    /// Whether the task lists the calls that it allows.
    is_restricted: bool,
    wanted_mode: &'static str,
    /// The mode that the CLI says it is in.
    mode: String,
}

impl Permissions {
    pub fn new(launch: &Launch, workspace: &Workspace) -> Self {
        let is_restricted = launch.claude_code.tools.is_some();
        let has_own_rules = launch.has_own_rules(workspace, &[".claude/settings.json"])
            || !launch.claude_code.disallowed_tools.is_empty();
        Self { has_own_rules, is_restricted, wanted_mode: mode_for(launch, workspace), mode: String::new() }
    }

    pub fn note_mode(&mut self, init: &Value) {
        init["permissionMode"].text().clone_into(&mut self.mode);
    }

    /// Takes a `permission_denied` event, or a request for permission that caliper denies.
    /// A denial that the test itself set up is only warned of.
    pub fn hear_denial(&self, denial: &Value, reply: &mut Reply) -> Heard {
        let (tool, reason) = (denial["tool_name"].text(), denial["decision_reason_type"].text());
        let is_by_rule = matches!(reason, "rule" | "subcommandResults");
        if is_by_rule && FACTS.is_managed() && !self.has_own_rules {
            reply.denied(tool, "claude-code's managed settings");
        } else if is_by_rule || reason == "hook" || self.is_restricted || self.mode == "bypassPermissions" {
            reply.warnings.push(format!("claude-code denied a call of {tool}"));
        } else if FACTS.is_managed() || ![self.wanted_mode, "dontAsk"].contains(&&*self.mode) {
            // Every other call that needs permission would be denied too.
            let why = format!("claude-code's managed settings do not let it use {tool} without a permission prompt");
            return reply.abort(Fault::new(Cause::Broken, why));
        } else {
            reply.denied(tool, "claude-code, which as root with no sandbox allows no writes to .git or .claude");
        }
        Heard::More
    }
}
