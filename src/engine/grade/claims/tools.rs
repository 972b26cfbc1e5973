//! The checks `tool`, `order` and `first`.

use std::sync::Arc;

use super::Observation;
use crate::agent::backend::Facts;
use crate::base::text;
use crate::base::transcript::{self, Call, Return, Step, ToolKind};
use crate::input::mcp;
use crate::input::plugin::Plugin;
use crate::input::spec::{Count, WantedCall};

/// What the names of tools depend on.
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    pub agent: &'a Facts,
    /// The plugins that are installed.
    pub plugins: &'a [Arc<Plugin>],
}

/// A call, with what it returned.
type Exchange<'a> = (&'a Call, Option<&'a Return>);

fn is_called(call: &Call, name: &str, naming: Naming) -> bool {
    // Only Claude Code puts a plugin's name before that of its server.
    let bare = |name: &str| {
        let prefixes = naming.plugins.iter().map(|plugin| format!("mcp__plugin_{}_", mcp::name_in_tools(&plugin.name)));
        prefixes
            .fold(naming.agent.current_tool_name(name).to_owned(), |name, prefix| name.replacen(&prefix, "mcp__", 1))
    };
    match name {
        "shell" => call.kind == ToolKind::Shell,
        "read" => call.kind == ToolKind::Read,
        "write" => matches!(call.kind, ToolKind::Write | ToolKind::Edit),
        _ => transcript::is_same_tool(&bare(&call.name), &bare(name)),
    }
}

/// `None` if a search gave up.
fn fits(&(call, result): &Exchange, wanted: &WantedCall, naming: Naming) -> Option<bool> {
    let has_succeeded = result.is_some_and(|result| !result.failed);
    if !is_called(call, &wanted.name, naming) || wanted.succeeded.is_some_and(|wanted| wanted != has_succeeded) {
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

/// For each of `wanted`, the indices of the `calls` that fit it.
fn places(calls: &[Exchange], wanted: &[WantedCall], naming: Naming) -> Option<Vec<Vec<usize>>> {
    let mut all = Vec::new();
    for wanted in wanted {
        let own = all.push_mut(Vec::new());
        for (index, call) in calls.iter().enumerate() {
            own.extend(fits(call, wanted, naming)?.then_some(index));
        }
    }
    Some(all)
}

fn gave_up() -> Observation {
    (None, "the pattern takes too long to search a call's input with".to_owned())
}

/// The calls of tools that the agent has.
fn real_calls(steps: &[Step]) -> Vec<Exchange<'_>> {
    let exchanges = transcript::exchanges(steps).into_iter();
    exchanges.filter(|(call, result)| !result.is_some_and(|result| result.says_no_such_tool(call))).collect()
}

/// Whether a tool of this name was called, which shows that the agent has it.
pub fn was_called(steps: &[Step], name: &str, naming: Naming) -> bool {
    real_calls(steps).iter().any(|(call, _)| is_called(call, name, naming))
}

/// The calls in order, with the input of those that are of a `wanted` tool.
fn listed(calls: &[Exchange], wanted: &[WantedCall], naming: Naming) -> String {
    let describe = |&(call, result): &Exchange| {
        let failure = if result.is_some_and(|result| result.failed) { " [failed]" } else { "" };
        if wanted.iter().any(|wanted| {
            wanted.input.as_ref().or(wanted.json.as_ref()).is_some() && is_called(call, &wanted.name, naming)
        }) {
            format!("{} ({}){failure}", call.name, call.input_text())
        } else {
            format!("{}{failure}", call.name)
        }
    };
    format!("its calls were: {}", text::list(calls.iter().map(describe)))
}

pub fn count(steps: &[Step], naming: Naming, wanted: &WantedCall, count: Option<Count>) -> Observation {
    let calls = real_calls(steps);
    let Some(places) = places(&calls, std::slice::from_ref(wanted), naming) else { return gave_up() };
    let fitting: Vec<_> = places[0].iter().map(|index| calls[*index].0).collect();
    let all = listed(&calls, std::slice::from_ref(wanted), naming);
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
pub fn order(steps: &[Step], naming: Naming, wanted: &[WantedCall]) -> Observation {
    let calls = real_calls(steps);
    let Some(places) = places(&calls, wanted, naming) else { return gave_up() };
    let mut latest = None;
    for (index, next) in wanted.iter().enumerate() {
        latest = places[index].iter().find(|place| Some(*place) > latest);
        if latest.is_none() {
            let after = if index == 0 { String::new() } else { format!(" after {}", wanted[index - 1]) };
            return (Some(false), format!("there is no call of {next}{after}; {}", listed(&calls, wanted, naming)));
        }
    }
    (Some(true), listed(&calls, wanted, naming))
}

/// Whether both `wanted` calls were made, with the first of one kind before the first of the other.
pub fn first(steps: &[Step], naming: Naming, wanted: &[WantedCall; 2]) -> Observation {
    let calls = real_calls(steps);
    let Some(places) = places(&calls, wanted, naming) else { return gave_up() };
    let (earlier, later) = (places[0].first(), places[1].first());
    (Some(earlier.zip(later).is_some_and(|(earlier, later)| earlier < later)), listed(&calls, wanted, naming))
}
