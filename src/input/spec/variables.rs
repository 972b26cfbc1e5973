//! Variables and headers, for the agent and for MCP servers.

use indexmap::IndexMap;

use crate::base::diagnostic::{Located, Problems};
use crate::base::yaml::{Fields, Node, Value};

/// These make an attempt's home its own.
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
    let (names, variables): (Vec<_>, _) = match sandbox.get("env").map(|node| &node.value) {
        Some(Value::Map(entries)) => {
            (entries.iter().map(|(name, _)| name.clone()).collect(), mapping(sandbox, "env", problems))
        }
        _ => {
            let names = sandbox.texts("env", problems).unwrap_or_default();
            let variables = names.iter().map(|name| (name.value.clone(), format!("${{{}}}", name.value))).collect();
            (names, variables)
        }
    };
    check_names(&names, problems);
    variables
}

/// A task's `env`.
pub fn of_task(task: &Fields, problems: &mut Problems) -> IndexMap<String, String> {
    if let Some(Value::Map(entries)) = task.get("env").map(|node| &node.value) {
        check_names(&entries.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>(), problems);
    }
    mapping(task, "env", problems)
}

fn check_names(names: &[Located<String>], problems: &mut Problems) {
    for name in names {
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
}
