//! What one task gives the agent beyond what its arm has installed: variables, mocks, a scaffold and settings.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::Options;
use super::suite::Suite;
use super::variant::Variant;
use crate::agent::{Agent, Installation};
use crate::base::events::Events;
use crate::base::{Error, Result, text, transcript};
use crate::input::mock::Mocks;
use crate::input::plugin::servers;
use crate::input::spec::{ClaudeCode, Task, TextPlace};

/// What the user lets a spec do that it does not do unasked.
#[derive(Clone, Default)]
pub struct Grants {
    pub scaffold: bool,
    /// The tools that are added for a task that lists its own.
    pub tools: Vec<String>,
    pub real_servers: bool,
}

#[derive(Default)]
pub struct Extras {
    env: IndexMap<String, String>,
    /// The mocks, by the full names of their servers.
    pub mocks: Mocks,
    /// The servers that the task has in any of its arms, each with its tools if it is mocked.
    declared_servers: IndexMap<String, Option<Vec<String>>>,
    pub claude_code: Option<ClaudeCode>,
    keeps_trace: bool,
    /// If it is to be run.
    pub scaffold: Option<PathBuf>,
}

impl Extras {
    /// Whether `name` could be a tool of one of the task's servers.
    pub fn may_serve(&self, name: &str) -> bool {
        let name = transcript::plain_tool_name(name);
        self.declared_servers.iter().any(|(server, mocked)| {
            let mut tools =
                servers::spellings(server).filter_map(|it| name.strip_prefix(&transcript::plain_tool_name(&it)));
            tools
                .any(|tool| mocked.as_ref().is_none_or(|all| all.iter().any(|own| transcript::is_same_tool(own, tool))))
        })
    }

    pub fn of(task: &Task, suite: &Suite, variant: &Variant, grants: &Grants) -> Self {
        let mut mocks = Mocks::new();
        let mut declared_servers: IndexMap<_, _> = suite.servers().into_keys().map(|name| (name, None)).collect();
        for (name, tools) in &task.mocks {
            let name = suite.server_called(name).unwrap_or_else(|| name.clone());
            declared_servers
                .entry(name.clone())
                .or_default()
                .get_or_insert_with(Vec::new)
                .extend(tools.keys().cloned());
            let is_gone =
                servers::split_name(&name).is_some_and(|(plugin, _)| variant.without_plugins.contains(plugin));
            if !is_gone && !variant.without_servers.contains(&name) {
                mocks.entry(name).or_default().extend(tools.clone());
            }
        }
        let mut claude_code = task.claude_code.clone();
        if let Some(tools) = claude_code.as_mut().and_then(|settings| settings.tools.as_mut()) {
            tools.extend(grants.tools.iter().cloned());
        }
        let keeps_trace = task.checks.iter().any(|check| check.looks_in(TextPlace::Trace));
        Self {
            env: task.env.clone(),
            mocks,
            declared_servers,
            claude_code,
            keeps_trace,
            scaffold: task.scaffold.clone().filter(|_| grants.scaffold),
        }
    }

    /// All that an attempt may depend on, unless there is nothing. The scaffold is among the task's inputs.
    pub fn identity(&self) -> Option<Value> {
        let scaffold = self.scaffold.as_ref().map(|script| script.file_name().unwrap_or_default().to_string_lossy());
        let is_plain = self.env.is_empty() && self.mocks.is_empty() && self.claude_code.is_none() && scaffold.is_none();
        (!is_plain).then(|| json!([self.env, self.mocks, self.claude_code, scaffold]))
    }

    pub fn added_to<'a>(&self, installation: &'a Installation) -> Cow<'a, Installation> {
        if self.env.is_empty() && self.mocks.is_empty() && self.claude_code.is_none() && !self.keeps_trace {
            return Cow::Borrowed(installation);
        }
        let claude_code = ClaudeCode { keeps_trace: self.keeps_trace, ..self.claude_code.clone().unwrap_or_default() };
        let mut installation = Installation { mocks: self.mocks.clone(), claude_code, ..installation.clone() };
        installation.env.extend(self.env.clone());
        Cow::Owned(installation)
    }
}

/// Leaves out the tasks that need a scaffold which the user has not allowed, and names them.
pub fn leave_out_scaffolded(suites: &mut Vec<Suite>, options: &Options, events: &Events) -> Result<()> {
    const HINT: &str =
        "read the scripts, which --dry-run --scaffold lists, and pass --scaffold; or choose tasks with --task";
    let mut all = Vec::new();
    for Suite { spec, .. } in suites.iter_mut().filter(|_| !options.grants.scaffold) {
        let names: Vec<_> = spec.tasks.extract_if(.., |task| task.scaffold.is_some()).map(|it| it.name.value).collect();
        if !names.is_empty() {
            spec.caveats.push(not_run(&names));
        }
        all.extend(names);
    }
    if all.is_empty() {
        return Ok(());
    }
    suites.retain(|suite| !suite.spec.tasks.is_empty());
    // A gate must not pass on the other tasks alone.
    if suites.is_empty() || options.gate.has_bars() || options.gate.fails_on_regression {
        return Err(Error::environment(not_run(&all)).hint(HINT));
    }
    events.warn(not_run(&all));
    Ok(())
}

fn not_run(tasks: &[String]) -> String {
    format!("without --scaffold, these tasks are not run: {}", text::excerpt(&text::list(tasks), 300))
}

/// Whether each of `tasks` has a mock in place of the server with the full name `name`.
pub fn is_always_mocked<'a>(name: &str, tasks: impl IntoIterator<Item = &'a Task>, suite: &Suite) -> bool {
    let is_mocked = |task: &Task| task.mocks.keys().any(|mocked| suite.server_called(mocked).as_deref() == Some(name));
    tasks.into_iter().all(is_mocked)
}

/// Whether the server with the full name `name` is a plugin's, and must not be started.
pub fn is_held_back(name: &str, suite: &Suite, grants: &Grants) -> bool {
    servers::split_name(name).is_some() && suite.spec.real_servers == Some(false) && !grants.real_servers
}

/// What `tasks` ask for that an arm on `agent` will not do.
pub fn not_honoured(
    tasks: &[&Task],
    suite: &Suite,
    variant: &Variant,
    agent: &Agent,
    options: &Options,
) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    for (name, server) in variant.servers(suite) {
        if server.can_start()
            && is_held_back(&name, suite, &options.grants)
            && !is_always_mocked(&name, tasks.iter().copied(), suite)
        {
            warnings.insert(format!(
                "without --allow-real-servers, a task that has no mock for `{name}` lacks that MCP server"
            ));
        }
    }
    let keys: IndexSet<_> = tasks.iter().flat_map(|task| &task.claude_code).flat_map(ClaudeCode::keys).collect();
    if !keys.is_empty() && !agent.engine.backend.loads_plugins() {
        warnings.insert(format!(
            "{} ignores these settings for Claude Code: {}",
            agent.engine.name(),
            text::list(keys)
        ));
    }
    warnings
}
