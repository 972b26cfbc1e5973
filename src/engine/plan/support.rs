//! What a spec asks for that a backend or this machine cannot do.

use std::sync::Arc;

use super::Options;
use super::arm::LoadedSpec;
use super::suite::Suite;
use crate::agent::backend::Facts;
use crate::agent::{Agent, Installation, Services};
use crate::base::{Error, Result, text, transcript};
use crate::engine::grade::probe::EarlyEnd;
use crate::input::plugin::Plugin;
use crate::input::spec::Spec;
use crate::sys::sandbox::programs;

pub fn refuse_unsupported(facts: &Facts, installation: &Installation, suite: &Suite, options: &Options) -> Result<()> {
    let name = facts.name;
    let lacking = installation.servers.iter().find(|(_, server)| !facts.transports.contains(&server.transport));
    let refusal = if let Some((server, config)) = lacking {
        let has = match facts.transports {
            [] => "its profile has no `transports`".to_owned(),
            transports => format!("it has {}", text::list(transports)),
        };
        format!("{name} cannot reach the MCP server `{server}` over {}; {has}", config.transport)
    } else if let Some(task) = suite.spec.tasks.iter().find(|task| task.history.is_some() && !facts.plants_history) {
        format!("{name} cannot resume planted turns, and the task `{}` has `history`", task.name.value)
    } else if options.probe_steps.is_some() && !facts.streams && suite.early_end == EarlyEnd::OnceDecided {
        format!("{name} reports its tool calls only when it is done, so --probe-steps cannot end a probe early")
    } else {
        return Ok(());
    };
    Err(Error::environment(refusal).hint("docs/reference/backends.md lists what each backend supports"))
}

/// Refuses what a backend cannot run if it takes only a plugin's skills and servers, and none of a task's
/// `claude_code`.
pub fn refuse_what_needs_claude_code(backend: &str, installation: &Installation, suite: &Suite) -> Result<()> {
    let is_empty = |plugin: &Arc<Plugin>| plugin.skills.is_empty() && plugin.servers.is_empty();
    if let plugins @ [first, ..] = suite.plugins_under_test()
        && plugins.iter().all(is_empty)
    {
        return Err(Error::environment(format!(
            "{backend} would get nothing of `{}`, which has no skill or MCP server",
            first.name
        ))
        .hint("only claude-code loads hooks, commands and agents"));
    }
    let commands: Vec<_> = installation.plugins.iter().flat_map(|plugin| &plugin.commands).collect();
    for task in &suite.spec.tasks {
        if task.claude_code.as_ref().is_some_and(|settings| settings.session.is_some()) {
            let task = &task.name.value;
            return Err(Error::environment(format!("{backend} cannot resume the `history_file` of the task `{task}`"))
                .hint("run it on claude-code, or choose other tasks with --task"));
        }
        let wanted = task.activates.iter().flat_map(|activates| &activates.must).map(|name| name.as_str());
        let mut named = wanted.chain(transcript::invocation(&task.prompt).map(|(name, _)| name));
        if let Some(name) = named.find(|name| commands.iter().any(|command| command.name == *name)) {
            let task = &task.name.value;
            return Err(Error::environment(format!(
                "{backend} loads no commands, and the task `{task}` needs `{name}`"
            ))
            .hint("run it on claude-code, or choose other tasks with --task"));
        }
    }
    match installation.skills.iter().find(|skill| skill.plugin.is_some() && skill.name().contains(':')) {
        Some(skill) => {
            Err(Error::environment(format!("{backend} cannot tell `{}` from another skill of its name", skill.name()))
                .hint("only claude-code puts a plugin's name in front; leave one of them out with --ablate"))
        }
        None => Ok(()),
    }
}

/// For each plugin, what an agent that loads no plugins goes without.
pub fn what_is_lacking(agent: &Agent, installation: &Installation) -> Vec<String> {
    let (backend, mut warnings) = (agent.engine.name(), Vec::new());
    for plugin in installation.plugins.iter().filter(|_| !agent.engine.backend.loads_plugins()) {
        let mut lacks = Vec::new();
        if !plugin.other_parts.is_empty() {
            lacks.push(format!("of `{}` it lacks {}", plugin.name, text::list(&plugin.other_parts)));
        }
        if let Some(variable) = plugin.skills.iter().find_map(|skill| skill.plugin_variable()) {
            lacks.push(format!("caliper fills in {variable} for `{}`, which {backend} would not", plugin.name));
        }
        if !lacks.is_empty() {
            warnings.push(format!("{backend} gets only a plugin's skills and MCP servers: {}", lacks.join(", and ")));
        }
    }
    warnings
}

pub fn warn_of_withheld_variables(agent: &Agent, installation: &Installation, spec: &LoadedSpec, services: &Services) {
    for (name, value) in installation.env.iter().chain(spec.tasks.iter().flat_map(|loaded| &loaded.task.env)) {
        if agent.facts().is_steered_by(name) && agent.login.get(name) != Some(value) {
            let why = "which could change the agent's provider or login";
            services.events.warn(format!("`sandbox.env` does not pass on {name}, {why}"));
        }
    }
}

/// Refuses a `run` check that starts with a program which is not installed, since it could never give a verdict.
pub fn refuse_missing_programs(spec: &Spec) -> Result<()> {
    const OF_THE_SHELL: &str =
        "alias case cd command eval exec exit export for if read set trap type ulimit umask unset until wait while";
    let folders: Vec<_> = spec.sandbox.extra_path.iter().cloned().chain(programs::users_path()).collect();
    for task in &spec.tasks {
        for program in task.check_commands().filter_map(|command| command.split_whitespace().next()) {
            let is_a_name = program.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            if is_a_name
                && !text::has_word(OF_THE_SHELL, program)
                && !folders.iter().any(|it| it.join(program).is_file())
            {
                return Err(Error::environment(format!(
                    "a check of `{}` runs `{program}`, which is not on PATH",
                    task.name.value
                ))
                .hint("if `prepare` or the agent puts it into the workdir, give its path, as in .venv/bin/pytest"));
            }
        }
    }
    Ok(())
}
