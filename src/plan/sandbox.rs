//! What `--sandbox` hides from each arm's agent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Arm;
use super::suite::Suite;
use super::variant::{Change, Variant};
use crate::agent::Services;
use crate::error::Result;
use crate::skill::Origin;
use crate::spec::SkillSource;
use crate::store::Store;
use crate::sys::host;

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
        for variant in variants {
            match &variant.change {
                Change::Against { skill, .. } => sources.push((&skill.origin, &skill.folder)),
                Change::AgainstPlugins { plugins, .. } => {
                    sources.extend(plugins.iter().map(|it| (&it.origin, &it.folder)))
                }
                Change::None | Change::Control | Change::AgainstRules { .. } | Change::WithoutSection(_) => {}
            }
        }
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
