//! Another version of a whole plugin. A skill in a plugin is compared that way too, since it may run any of its files.

use std::path::Path;
use std::sync::Arc;

use super::past::{self, Past};
use super::{fetch, first_error, key_in_copy, moved};
use crate::agent::Services;
use crate::base::Result;
use crate::base::diagnostic::Problems;
use crate::engine::plan::suite::Suite;
use crate::input::git::WorkTree;
use crate::input::plugin::Plugin;
use crate::input::plugin::manifest::{self, Catalogue, Manifest};
use crate::input::skill::{AnswerKey, Declaration, Origin, SKILL_FILE};
use crate::input::spec::SkillSource;

/// A plugin's other version, or why it has none.
type Version = Result<Arc<Plugin>, String>;

/// The version in `folder`. `None` if that holds no plugin, although it may hold a version of one skill.
pub fn in_folder(folder: &Path, suite: &Suite, current: &Plugin) -> Option<Version> {
    let is_lone_skill = folder.join(SKILL_FILE).is_file() && !current.has_skill_at(&current.folder);
    let is_plugin = manifest::is_declared(folder) || (!is_lone_skill && !manifest::is_declared(&current.declared_in));
    let version = || match namesake(folder, current)? {
        same if same.folder == current.folder => {
            Err("that path holds the plugin itself (a branch of that name is refs/heads/NAME)".to_owned())
        }
        other => load(&other, Origin::Path, &key_in_copy(suite, &[(&current.folder, &other.folder)])).map(Arc::new),
    };
    (is_plugin && folder.is_dir()).then(version)
}

pub async fn at_ref(reference: &str, suite: &Suite, current: &Plugin, services: &Services) -> Result<Version> {
    if let Origin::Git { repo, checkout, .. } = &current.origin {
        let is_its_source = |source: &SkillSource| {
            matches!(source, SkillSource::Git { revision, path }
                if revision.repo == *repo && current.declared_in.starts_with(manifest::folder_meant(&checkout.join(path))))
        };
        let Some(source) = suite.spec.plugins.iter().find(|source| is_its_source(&source.folder)) else {
            return Ok(Err("it is no git source".to_owned()));
        };
        let fetched = fetch(reference, &source.folder, &source.place).await;
        return Ok(
            fetched.and_then(|(folder, origin)| load(&namesake(&folder, current)?, origin, &suite.key).map(Arc::new))
        );
    }
    let tree = past::tree_around(reference, &current.folder)?;
    let commit = past::commit_meant(reference, &tree, WorkTree::around(&suite.spec.path).as_ref(), services).await?;
    let wanted = [current.declared_in.as_path(), &suite.spec.path];
    let past = Past::export(tree, commit, &wanted, current.all_sources(), services).await?;
    Ok(as_it_was(&past, suite, current))
}

fn as_it_was(past: &Past, suite: &Suite, current: &Plugin) -> Version {
    let (top, copy) = past.folders();
    let declared_in = moved(&current.declared_in, top, copy);
    let manifest = namesake(&declared_in, current).ok().or_else(|| before_renaming(&declared_in, current));
    let manifest = manifest.ok_or("it is not in that commit")?;
    past.complete(&current.folder, &manifest.folder, |file| current.all_sources().any(|source| source == file))?;
    let key = key_in_copy(suite, &[(top, copy), (&current.folder, &manifest.folder)]);
    let mut version = load(&manifest, past.origin(), &key).map_err(|why| past.without_copy(&why))?;
    for skill in &mut version.skills {
        *skill = skill.with_folder(moved(&skill.folder, &manifest.folder, &current.folder));
    }
    Ok(Arc::new(Plugin { folder: current.folder.clone(), ..version }))
}

/// The plugin in `folder` that is called as `current` is.
fn namesake(folder: &Path, current: &Plugin) -> Result<Manifest, String> {
    let mut plugins = Catalogue::of(manifest::folder_meant(folder)).map_err(|error| error.message)?.plugins;
    for plugin in &mut plugins {
        plugin.name_if_unnamed(&current.name);
    }
    let found = plugins.into_iter().find(|plugin| plugin.name == current.name);
    found.ok_or_else(|| format!("no plugin called `{}` is there", current.name))
}

/// The one plugin in `folder` that stands where `current` does. It gets the current name, by which the tasks know its parts.
fn before_renaming(folder: &Path, current: &Plugin) -> Option<Manifest> {
    let (mut plugins, place) =
        (Catalogue::of(folder).ok()?.plugins, moved(&current.folder, &current.declared_in, folder));
    plugins.retain(|plugin| plugin.folder == place);
    let [mut plugin] = <[Manifest; 1]>::try_from(plugins).ok()?;
    plugin.rename(&current.name);
    Some(plugin)
}

fn load(manifest: &Manifest, origin: Origin, key: &AnswerKey) -> Result<Plugin, String> {
    let mut problems = Problems::default();
    let version = Plugin::load(manifest, &Declaration { origin, key, place: None }, &mut problems);
    version.filter(|_| !problems.has_errors()).ok_or_else(|| first_error(&problems))
}
