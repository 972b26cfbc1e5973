//! The entries of a task's `checks:`.

use std::path::Path;

use crate::limits::TURN_OUTPUT_BYTES;
use crate::pattern::Pattern;
use crate::record::{Detail, Finding};
use crate::spec::{Check, Claim};
use crate::spend::Spend;
use crate::sys::host;
use crate::text;
use crate::transcript::{self, Call, Return, ToolKind};

/// The evidence is whole, since a cut must come after redaction.
pub fn evaluate(check: &Check, detail: &Detail, spend: Spend, workdir: &Path) -> Finding {
    let (holds, observed) = match &check.claim {
        Claim::Output(pattern) => (pattern.search(&detail.output), format!("the answer is \"{}\"", detail.output)),
        Claim::Tool { name, input } => tool(detail, name, input.as_ref()),
        Claim::File { path, matches } => file(workdir, path, matches.as_ref()),
        Claim::MaxToolCalls(cap) => {
            let calls = transcript::calls(detail.steps()).count() as u64;
            (Some(calls <= *cap), format!("it made {}", text::count(calls, "tool call")))
        }
        Claim::MaxTokens(cap) => match spend.tokens() {
            Some(tokens) => (Some(tokens <= *cap), format!("it used {tokens} tokens")),
            None => (None, "the CLI reported no token count".to_owned()),
        },
    };
    Finding { check: check.to_string(), passed: holds.map(|holds| holds != check.negated), evidence: observed }
}

fn is_called(call: &Call, name: &str) -> bool {
    match name {
        "shell" => call.kind == ToolKind::Shell,
        "read" => call.kind == ToolKind::Read,
        "write" => matches!(call.kind, ToolKind::Write | ToolKind::Edit),
        // Agents spell an MCP tool `mcp__notes__add`, `mcp_notes_add` or `notes_add`.
        _ => {
            let plain = |name: &str| name.trim_start_matches("mcp_").replace(['_', '-', '/'], "").to_lowercase();
            plain(&call.name) == plain(name)
        }
    }
}

/// Whether the CLI answered that it has no such tool, as for one of an ablated server.
fn is_unknown_tool(call: &Call, result: &Return) -> bool {
    let said = text::excerpt(&result.output, 200).to_lowercase().replace(['"', '\''], "");
    let name = call.name.to_lowercase();
    let denials = [
        format!("no such tool available: {name}"),
        format!("tool {name} not found"),
        format!("tool {name} does not exist"),
    ];
    denials.iter().any(|denial| said.contains(denial))
}

fn tool(detail: &Detail, name: &str, input: Option<&Pattern>) -> (Option<bool>, String) {
    let exchanges = transcript::exchanges(detail.steps()).into_iter();
    let calls: Vec<&Call> = exchanges
        .filter(|(call, result)| !result.is_some_and(|result| is_unknown_tool(call, result)))
        .map(|(call, _)| call)
        .collect();
    let fits = |call: &&&Call| {
        let in_strings = |pattern: &Pattern| {
            call.command().is_none() && call.strings().iter().any(|(_, text)| pattern.occurs_in(text))
        };
        is_called(call, name)
            && input.is_none_or(|pattern| pattern.occurs_in(&call.input_text()) || in_strings(pattern))
    };
    match calls.iter().find(fits) {
        Some(call) => (Some(true), format!("it called {}: {}", call.name, call.input_text())),
        None => (Some(false), format!("its calls were: {}", text::list(calls.iter().map(|call| &call.name)))),
    }
}

fn file(workdir: &Path, path: &Path, pattern: Option<&Pattern>) -> (Option<bool>, String) {
    let (full, shown) = (host::real(&workdir.join(path)), path.display());
    match pattern {
        _ if !full.exists() => (Some(false), format!("there is no {shown}")),
        _ if !full.starts_with(workdir) => (Some(false), format!("{shown} is a link that leaves the workdir")),
        None => (Some(true), format!("{shown} exists")),
        Some(_) if !full.is_file() => (Some(false), format!("{shown} is not a file")),
        Some(pattern) => match text::read_bytes(&full, TURN_OUTPUT_BYTES) {
            Ok(bytes) => {
                let contents = String::from_utf8_lossy(&bytes);
                let quoted = if crate::skill::is_private(path) { "" } else { &*contents };
                (pattern.search(&contents), format!("{shown} holds \"{quoted}\""))
            }
            Err(error) => (None, error.message),
        },
    }
}
