//! What each arm's agent is given, and the checks that it will work there.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;

use super::arm::LoadedSpec;
use super::suite::Suite;
use super::variant::{Change, Variant};
use super::{Arm, Options, extras};
use crate::agent::{Agent, Customizations, Installation, Services, visibility};
use crate::backend::{Engine, Facts};
use crate::error::{Error, Result};
use crate::record::Run;
use crate::redact::Redactor;
use crate::skill::Origin;
use crate::spec::{SkillSource, Spec, Task};
use crate::store::Store;
use crate::sys::host;
use crate::{plugin, text, transcript, variables};

/// A backend, and the names of a spec's skills and plugins, and of its servers.
type TakenNames = (&'static str, BTreeSet<String>, Vec<String>);

/// The user's customizations are read once for each backend and set of names that the specs take.
#[derive(Default)]
pub struct Installer(HashMap<TakenNames, Arc<Customizations>>);

impl Installer {
    /// Everything but the sandbox. This starts no CLI.
    pub fn prepare(
        &mut self,
        suite: &Suite,
        engine: &Engine,
        variant: &Variant,
        options: &Options,
        services: &Services,
    ) -> Result<Installation> {
        let (spec, redactor) = (&suite.spec, &services.redactor);
        let mut installation = Installation {
            skills: variant.skills(suite),
            plugins: variant.plugins(suite),
            rules: variant.rules(suite),
            extra_path: spec.sandbox.extra_path.clone(),
            readable: spec.sandbox.readable.clone(),
            env: passed_variables(spec, redactor)?,
            ..Installation::default()
        };
        for (name, server) in variant.servers(suite) {
            if !extras::is_held_back(&name, suite, &options.grants)
                && !extras::is_always_mocked(&name, &spec.tasks, suite)
            {
                installation.servers.insert(name.clone(), server.resolve(&name, redactor)?);
            }
        }
        if spec.tasks.iter().any(|task| !task.mocks.is_empty()) {
            installation.readable.extend(std::env::current_exe());
        }
        for (name, value) in spec.tasks.iter().flat_map(|task| &task.env) {
            redactor.learn_named(name, value);
        }
        for skill in installation.skills.iter().chain(suite.all_skills().filter(|skill| variant.lacks(skill))) {
            skill.learn_secrets(redactor);
        }
        for plugin in installation.plugins.iter().chain(&suite.plugins) {
            plugin.learn_secrets(redactor);
        }
        if !engine.backend.loads_plugins() {
            refuse_what_needs_plugins(engine.name(), &installation, &spec.tasks)?;
        }
        refuse_unsupported(engine.backend.facts(), &installation, &spec.tasks, options)?;
        if options.user_customizations.or(spec.user_customizations) == Some(true) {
            let plugins = suite.plugins.iter().map(|plugin| plugin::label(&plugin.name));
            let skills: Vec<_> = suite.all_skills().map(|skill| skill.name().to_string()).chain(plugins).collect();
            let servers: Vec<_> = spec.mcp.keys().cloned().collect();
            let key = (engine.name(), skills.iter().cloned().collect(), servers.clone());
            if !self.0.contains_key(&key) {
                let own = Customizations::gather(engine.backend, &skills, &servers, redactor, &services.events)?;
                self.0.insert(key.clone(), Arc::new(own));
            }
            installation.customizations = self.0.get(&key).cloned();
        }
        Ok(installation)
    }
}

/// The spec's `sandbox.env`, filled in from the user's environment.
fn passed_variables(spec: &Spec, redactor: &Redactor) -> Result<IndexMap<String, String>> {
    let mut passed = IndexMap::new();
    for (name, written) in &spec.sandbox.env {
        let value = variables::expand(written, "`sandbox.env`", redactor)?;
        redactor.learn_named(name, &value);
        passed.insert(name.clone(), value);
    }
    Ok(passed)
}

fn refuse_unsupported(facts: &Facts, installation: &Installation, tasks: &[Task], options: &Options) -> Result<()> {
    let name = facts.name;
    let lacking = installation.servers.iter().find(|(_, server)| !facts.transports.contains(&server.transport));
    let refusal = if let Some((server, config)) = lacking {
        format!(
            "{name} cannot reach the MCP server `{server}` over {}; it has {}",
            config.transport,
            text::list(facts.transports)
        )
    } else if let Some(task) = tasks.iter().find(|task| task.history.is_some() && !facts.plants_history) {
        format!("{name} cannot resume planted turns, and the task `{}` has `history`", task.name.value)
    } else if options.probe_steps.is_some() && !facts.streams && !options.tuning {
        format!("{name} reports its tool calls only when it is done, so --probe-steps cannot end a probe early")
    } else {
        return Ok(());
    };
    Err(Error::environment(refusal).hint("docs/backends.md lists what each backend supports"))
}

/// For a backend that installs a plugin's skills one by one, and nothing else of it.
fn refuse_what_needs_plugins(backend: &str, installation: &Installation, tasks: &[Task]) -> Result<()> {
    let commands: Vec<_> = installation.plugins.iter().flat_map(|plugin| &plugin.commands).collect();
    for task in tasks {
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

/// The folders in which an agent could find a spec, the results or a skill's source.
pub fn hidden_folders(suites: &[Suite], variants: &[Vec<Variant>], store: &Store) -> Vec<PathBuf> {
    let repositories = suites.iter().flat_map(|suite| suite.spec.sources()).filter_map(|source| match source {
        SkillSource::Git { revision, .. } => revision.local_path().map(Path::to_owned),
        SkillSource::Path(_) => None,
    });
    let mut sources = Vec::new();
    for (suite, variants) in suites.iter().zip(variants) {
        sources.extend(suite.all_skills().map(|skill| (&skill.origin, &skill.folder)));
        sources.extend(suite.plugins.iter().map(|plugin| (&plugin.origin, &plugin.folder)));
        sources.extend(variants.iter().filter_map(|variant| match &variant.change {
            Change::Against { skill, .. } => Some((&skill.origin, &skill.folder)),
            Change::AgainstPlugin { plugin, .. } => Some((&plugin.origin, &plugin.folder)),
            Change::None | Change::Control | Change::AgainstRules { .. } | Change::WithoutSection(_) => None,
        }));
    }
    let sources =
        sources.into_iter().filter(|(origin, _)| matches!(origin, Origin::Path)).map(|(_, folder)| folder.clone());
    let specs = suites.iter().map(|suite| suite.spec.folder.clone());
    let folders = repositories.chain(sources).chain(specs).chain([store.root.clone(), store.root.join(".caliper")]);
    let distinct: indexmap::IndexSet<_> = folders.collect();
    distinct.iter().map(|path| host::real(path)).collect()
}

/// Gives each arm a sandbox. Arms that need to see the same things share one.
pub async fn confine(arms: &mut [Arm], hidden: &[PathBuf], services: &Services) -> Result<()> {
    let mut sandboxes = HashMap::new();
    for Arm { agent, installation, .. } in arms {
        let servers: Vec<String> =
            installation.servers.values().flat_map(|server| server.argv()).map(Into::into).collect();
        let key = (agent.engine.to_string(), installation.needed_folders(), servers);
        if !sandboxes.contains_key(&key) {
            sandboxes.insert(key.clone(), services.sandbox(agent, installation, hidden.to_vec()).await?);
        }
        installation.sandbox = sandboxes.get(&key).cloned();
    }
    Ok(())
}

/// Checks what the agents show their models, once for each set of skills, and records the doubts in `runs`.
pub async fn check_visibility(arms: &[Arm], runs: &mut [Run], at_once: u32, services: &Services) -> Result<()> {
    let mut alike: IndexMap<_, (&Arm, Vec<&mut Run>)> = IndexMap::new();
    // A control only has fewer skills than its base, and the lack of a section does not show in the listing.
    for (arm, run) in arms.iter().zip(runs).filter(|(_, run)| !run.meta.control) {
        let arm = if run.meta.section.is_some() { &arms[arm.base] } else { arm };
        let skills: BTreeSet<_> = arm.installation.skills.iter().map(|skill| skill.files.digest()).collect();
        let key = (arm.agent.engine.to_string(), skills, arm.installation.customizations.is_some());
        alike.entry(key).or_insert((arm, Vec::new())).1.push(run);
    }
    let checks = alike.values().map(|(arm, _)| visibility::check(services, &arm.agent, &arm.installation));
    let found: Vec<_> = stream::iter(checks).buffered(at_once as usize).try_collect().await?;
    let mut by_agent: IndexMap<_, Vec<_>> = IndexMap::new();
    for ((arm, runs), doubts) in alike.into_values().zip(found) {
        let each = doubts.iter().flat_map(|doubt| doubt.skills.iter().map(|skill| (skill.clone(), doubt.why.clone())));
        for run in runs {
            run.meta.listing_doubts = each.clone().rev().collect();
        }
        by_agent.entry(arm.agent.engine.name()).or_default().extend(doubts);
    }
    for warning in by_agent.iter().flat_map(|(agent, doubts)| visibility::warnings(agent, doubts)) {
        services.events.warn(warning);
    }
    Ok(())
}
