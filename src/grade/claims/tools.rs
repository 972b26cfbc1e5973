//! The checks `tool` and `order`.

use super::Observation;
use crate::spec::{Count, WantedCall};
use crate::text;
use crate::transcript::{self, Call, Step, ToolKind};

fn is_called(call: &Call, name: &str) -> bool {
    match name {
        "shell" => call.kind == ToolKind::Shell,
        "read" => call.kind == ToolKind::Read,
        "write" => matches!(call.kind, ToolKind::Write | ToolKind::Edit),
        _ => transcript::is_same_tool(&call.name, name),
    }
}

fn fits(call: &Call, wanted: &WantedCall) -> bool {
    let has_input = wanted.input.as_ref().is_none_or(|pattern| {
        pattern.occurs_in(&call.input_text())
            || (call.command().is_none() && call.strings().iter().any(|(_, text)| pattern.occurs_in(text)))
    });
    is_called(call, &wanted.name) && has_input
}

/// The calls of tools that the agent has.
fn real_calls(steps: &[Step]) -> Vec<&Call> {
    let exchanges = transcript::exchanges(steps).into_iter();
    let real = exchanges.filter(|(call, result)| !result.is_some_and(|result| result.says_no_such_tool(call)));
    real.map(|(call, _)| call).collect()
}

/// The calls in order, with the input of those that are of a `wanted` tool.
fn listed(calls: &[&Call], wanted: &[WantedCall]) -> String {
    let describe = |call: &&Call| {
        if wanted.iter().any(|wanted| wanted.input.is_some() && is_called(call, &wanted.name)) {
            format!("{} ({})", call.name, call.input_text())
        } else {
            call.name.clone()
        }
    };
    format!("its calls were: {}", text::list(calls.iter().map(describe)))
}

pub fn count(steps: &[Step], wanted: &WantedCall, count: Option<Count>) -> Observation {
    let calls = real_calls(steps);
    let fitting: Vec<_> = calls.iter().filter(|call| fits(call, wanted)).collect();
    let all = listed(&calls, std::slice::from_ref(wanted));
    match (count, fitting.first()) {
        (Some(count), _) => {
            let made = fitting.len() as u64;
            (Some(count.allows(made)), format!("it made {}; {all}", text::count(made, "such call")))
        }
        (None, Some(call)) => (Some(true), format!("it called {}: {}", call.name, call.input_text())),
        (None, None) => (Some(false), all),
    }
}

/// Whether the `wanted` calls were made in this order, with any others among them.
pub fn order(steps: &[Step], wanted: &[WantedCall]) -> Observation {
    let calls = real_calls(steps);
    let mut rest = calls.iter();
    for (index, next) in wanted.iter().enumerate() {
        if !rest.any(|call| fits(call, next)) {
            let after = if index == 0 { String::new() } else { format!(" after {}", wanted[index - 1]) };
            return (Some(false), format!("there is no call of {next}{after}; {}", listed(&calls, wanted)));
        }
    }
    (Some(true), listed(&calls, wanted))
}
