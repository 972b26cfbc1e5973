//! What each arm's agent is given, and how much of that it shows its model.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::suite::Suite;
use super::variant::Variant;
use super::{Arm, Options, extras, support};
use crate::agent::backend::Engine;
use crate::agent::{Customizations, Installation, Services, visibility};
use crate::base::redact::Redactor;
use crate::base::{Result, digest};
use crate::input::spec::Spec;
use crate::input::{plugin, variables};
use crate::results::record::{ListingDoubts, Run};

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
            readable: [&spec.sandbox.readable[..], &spec.sandbox.linked].concat(),
            writable: spec.sandbox.writable.clone(),
            env: passed_variables(spec, redactor)?,
            ..Installation::default()
        };
        for (name, server) in variant.servers(suite) {
            if !extras::is_held_back(&name, suite, &options.grants)
                && !extras::is_always_mocked(&name, &spec.tasks, suite)
            {
                let server = plugin::servers::resolve(&name, &server, redactor)?;
                if server.can_start() {
                    installation.servers.insert(name, server);
                } else {
                    services
                        .events
                        .warn(format!("the MCP server `{name}` has no command or address, so it is left out"));
                }
            }
        }
        if !engine.backend.loads_plugins() {
            support::refuse_what_needs_claude_code(engine.name(), &installation, suite)?;
        }
        support::refuse_unsupported(engine.backend.facts(), &installation, suite, options)?;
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
        passed.insert(name.clone(), variables::expand(written, "`sandbox.env`", redactor)?);
    }
    Ok(passed)
}

/// Checks what the agents show their models, once for each set of skills, and records the doubts in `runs`.
pub async fn check_visibility(arms: &[Arm], runs: &mut [Run], at_once: u32, services: &Services) -> Result<()> {
    let mut alike: IndexMap<_, (&Arm, Vec<&mut Run>)> = IndexMap::new();
    // A control only has fewer skills than its base, and the lack of a section does not show in the listing.
    for (arm, run) in arms.iter().zip(runs).filter(|(_, run)| !run.meta.is_control()) {
        let arm = if run.meta.arm.section().is_some() { &arms[arm.base] } else { arm };
        let skills: BTreeSet<_> = arm.installation.skills.iter().map(|skill| skill.files.digest()).collect();
        let key =
            (arm.agent.engine.to_string(), digest::short(&json!(skills)), arm.installation.customizations.is_some());
        alike.entry(key).or_insert((arm, Vec::new())).1.push(run);
    }
    let checks: Vec<_> =
        alike.values().map(|&(arm, _)| visibility::check(services, &arm.agent, &arm.installation)).collect();
    let mut found = stream::iter(checks).buffered(at_once as usize);
    let mut by_agent: IndexMap<_, Vec<_>> = IndexMap::new();
    // The arms of `--against` each have their own set of skills, and mostly the same doubts.
    let mut distinct = IndexSet::new();
    for (arm, runs) in alike.values_mut() {
        let doubts = found.try_next().await?.unwrap_or_default();
        let each = doubts.iter().flat_map(|doubt| doubt.skills.iter().map(|skill| (skill.clone(), doubt.why.clone())));
        let (index, is_new) =
            distinct.insert_full((arm.agent.engine.name(), Arc::new(each.rev().collect::<ListingDoubts>())));
        for run in runs {
            run.meta.setup.listing_doubts = Arc::clone(&distinct[index].1);
        }
        if is_new {
            by_agent.entry(arm.agent.engine.name()).or_default().extend(doubts);
        }
    }
    for warning in by_agent.iter().flat_map(|(agent, doubts)| visibility::warnings(agent, doubts)) {
        services.events.warn(warning);
    }
    Ok(())
}
