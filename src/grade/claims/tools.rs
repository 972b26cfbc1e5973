//! The checks `tool`, `order` and `first`.

use std::sync::Arc;

use super::Observation;
use crate::plugin::Plugin;
use crate::spec::{Count, WantedCall};
use crate::transcript::{self, Call, Step, ToolKind};
use crate::{mcp, text};

type Plugins<'a> = &'a [Arc<Plugin>];

fn is_called(call: &Call, name: &str, plugins: Plugins) -> bool {
    // Only Claude Code puts a plugin's name before that of its server.
    let bare = |name: &str| {
        let prefixes = plugins.iter().map(|plugin| format!("mcp__plugin_{}_", mcp::name_in_tools(&plugin.name)));
        prefixes.fold(name.to_owned(), |name, prefix| name.replacen(&prefix, "mcp__", 1))
    };
    match name {
        "shell" => call.kind == ToolKind::Shell,
        "read" => call.kind == ToolKind::Read,
        "write" => matches!(call.kind, ToolKind::Write | ToolKind::Edit),
        _ => transcript::is_same_tool(&bare(&call.name), &bare(name)),
    }
}

/// `None` if a search gave up.
fn fits(call: &Call, wanted: &WantedCall, plugins: Plugins) -> Option<bool> {
    if !is_called(call, &wanted.name, plugins) {
        return Some(false);
    }
    if let Some(pattern) = &wanted.input {
        let mut has_input = pattern.search(&call.input_text())?;
        for (_, text) in call.strings().into_iter().filter(|_| call.command().is_none()) {
            has_input = has_input || pattern.search(text)?;
        }
        if !has_input {
            return Some(false);
        }
    }
    wanted.json.as_ref().map_or(Some(true), |pattern| pattern.search(&call.input.to_string()))
}

/// For each of `wanted`, the places among `calls` of those that fit it.
fn places(calls: &[&Call], wanted: &[WantedCall], plugins: Plugins) -> Option<Vec<Vec<usize>>> {
    let mut all = Vec::new();
    for wanted in wanted {
        let own = all.push_mut(Vec::new());
        for (index, call) in calls.iter().enumerate() {
            own.extend(fits(call, wanted, plugins)?.then_some(index));
        }
    }
    Some(all)
}

fn gave_up() -> Observation {
    (None, "the pattern takes too long to search a call's input with".to_owned())
}

/// The calls of tools that the agent has.
fn real_calls(steps: &[Step]) -> Vec<&Call> {
    let exchanges = transcript::exchanges(steps).into_iter();
    let real = exchanges.filter(|(call, result)| !result.is_some_and(|result| result.says_no_such_tool(call)));
    real.map(|(call, _)| call).collect()
}

/// The calls in order, with the input of those that are of a `wanted` tool.
fn listed(calls: &[&Call], wanted: &[WantedCall], plugins: Plugins) -> String {
    let describe = |call: &&Call| {
        if wanted.iter().any(|wanted| {
            wanted.input.as_ref().or(wanted.json.as_ref()).is_some() && is_called(call, &wanted.name, plugins)
        }) {
            format!("{} ({})", call.name, call.input_text())
        } else {
            call.name.clone()
        }
    };
    format!("its calls were: {}", text::list(calls.iter().map(describe)))
}

pub fn count(steps: &[Step], plugins: Plugins, wanted: &WantedCall, count: Option<Count>) -> Observation {
    let calls = real_calls(steps);
    let Some(places) = places(&calls, std::slice::from_ref(wanted), plugins) else { return gave_up() };
    let fitting: Vec<_> = places[0].iter().map(|index| calls[*index]).collect();
    let all = listed(&calls, std::slice::from_ref(wanted), plugins);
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
pub fn order(steps: &[Step], plugins: Plugins, wanted: &[WantedCall]) -> Observation {
    let calls = real_calls(steps);
    let Some(places) = places(&calls, wanted, plugins) else { return gave_up() };
    let mut latest = None;
    for (index, next) in wanted.iter().enumerate() {
        latest = places[index].iter().find(|place| Some(*place) > latest);
        if latest.is_none() {
            let after = if index == 0 { String::new() } else { format!(" after {}", wanted[index - 1]) };
            return (Some(false), format!("there is no call of {next}{after}; {}", listed(&calls, wanted, plugins)));
        }
    }
    (Some(true), listed(&calls, wanted, plugins))
}

/// Whether both `wanted` calls were made, with the first of one kind before the first of the other.
pub fn first(steps: &[Step], plugins: Plugins, wanted: &[WantedCall; 2]) -> Observation {
    let calls = real_calls(steps);
    let Some(places) = places(&calls, wanted, plugins) else { return gave_up() };
    let (earlier, later) = (places[0].first(), places[1].first());
    (Some(earlier.zip(later).is_some_and(|(earlier, later)| earlier < later)), listed(&calls, wanted, plugins))
}
