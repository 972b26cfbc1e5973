//! Variables and headers, for the agent and for MCP servers.

use indexmap::IndexMap;

use crate::base::diagnostic::{Located, Problems};
use crate::base::yaml::{Fields, Node, Value};

/// The variables that caliper sets for each attempt, and that a spec therefore may not set.
const RESERVED: [&str; 4] = ["HOME", "PATH", "PWD", "TMPDIR"];

pub fn mapping(fields: &Fields, key: &str, problems: &mut Problems) -> IndexMap<String, String> {
    let entries = fields.get(key).and_then(|node| node.entries(&format!("`{key}`"), problems));
    let variable = |(name, node): &(Located<String>, Node)| {
        Some((name.value.clone(), node.string(&format!("`{}`", name.value), problems)?.value))
    };
    entries.unwrap_or_default().iter().filter_map(variable).collect()
}

/// `sandbox.env`, with each name in a list as `NAME: ${NAME}`.
pub fn passed(sandbox: &Fields, problems: &mut Problems) -> IndexMap<String, String> {
    if sandbox.get("env").is_some_and(Node::is_map) {
        return values(sandbox, problems);
    }
    let names = sandbox.texts("env", problems).unwrap_or_default();
    names.iter().for_each(|name| check_name(name, problems));
    names.iter().map(|name| (name.value.clone(), format!("${{{}}}", name.value))).collect()
}

/// The `env` of a task or of the sandbox, written as a mapping from names to values.
pub fn values(owner: &Fields, problems: &mut Problems) -> IndexMap<String, String> {
    if let Some(Value::Map(entries)) = owner.get("env").map(|node| &node.value) {
        entries.iter().for_each(|(name, _)| check_name(name, problems));
    }
    mapping(owner, "env", problems)
}

fn check_name(name: &Located<String>, problems: &mut Problems) {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        problems
            .error(&name.place, "this is not the name of a variable")
            .hint("write `env: [NAME]` to pass on your own value, or `env: {NAME: value}`");
    } else if RESERVED.contains(&name.as_str()) {
        problems
            .error(&name.place, format!("caliper sets {} for each attempt", name.value))
            .hint("`sandbox.extra_path` adds to PATH, and a task's `files` bring in what it needs");
    }
}
