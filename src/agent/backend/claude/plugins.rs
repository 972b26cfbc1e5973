//! What Claude Code says of plugins.

use serde_json::Value;

use crate::agent::backend::{Cause, Fault, Fields};
use crate::base::{redact, text};
use crate::input::skill::Skill;

/// A fault, if one of `plugins` did not load. The CLI goes on without it, and says so only in its `init` event.
pub fn load_failure(init: &Value, plugins: &[String]) -> Option<Fault> {
    for name in plugins {
        let source = format!("{name}@inline");
        let is_about = |error: &&Value| error["plugin"] == source || error["plugin"] == **name;
        let is_loaded = init["plugins"].items().iter().any(|plugin| plugin["source"] == source);
        let errors = init["plugin_errors"].items().iter().filter(|error| is_about(error) || !is_loaded);
        let why: Vec<_> = errors.map(|error| text::squash(error["message"].text())).collect();
        if !is_loaded || !why.is_empty() {
            let why = if why.is_empty() { "it gave no reason".to_owned() } else { why.join("; ") };
            return Some(Fault::new(
                Cause::Misconfigured,
                format!("claude-code did not load the plugin `{name}`: {why}"),
            ));
        }
    }
    None
}

/// What the CLI says that it has ignored in a plugin.
pub fn warnings(init: &Value) -> impl Iterator<Item = String> {
    init["plugin_warnings"].items().iter().map(|warning| {
        let name = warning["plugin"].text().trim_end_matches("@inline");
        format!("claude-code says of the plugin `{name}`: {}", redact::excerpt(warning["message"].text(), 300))
    })
}

/// A warning, if `response` tells of a hook that failed. With the status 2, a hook means to block something, but
/// the start of a session cannot be blocked.
pub fn hook_failure(response: &Value) -> Option<String> {
    let (event, said) = (response["hook_event"].text(), redact::excerpt(response["stderr"].text(), 300));
    (response["outcome"] == "error" && (response["exit_code"] != 2 || event == "SessionStart"))
        .then(|| format!("a {event} hook exited {}: {said}", response["exit_code"]))
}

/// `request` with the skills of plugins listed by the names that caliper has for them.
pub fn with_own_names(mut request: String, skills: &[Skill]) -> String {
    for (skill, member) in skills.iter().filter_map(|skill| Some((skill, skill.plugin.as_ref()?))) {
        for listed in [format!("{} ({})", member.id, member.full_name), member.id.clone()] {
            for end in [": ", "\n"] {
                request = request.replace(&format!("\n- {listed}{end}"), &format!("\n- {}{end}", skill.name()));
            }
        }
    }
    request
}
