//! `--changed`: only the specs that an edit can have affected.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use super::inputs::Scope;
use super::suite::Suite;
use crate::error::{Error, Result};
use crate::events::Events;
use crate::skill::Origin;
use crate::skill::git::WorkTree;
use crate::sys::{bundle, host};

/// The suites whose skill under test, own files or fixtures differ from `reference`.
pub async fn select(suites: Vec<Suite>, reference: &str, events: &Events) -> Result<Vec<Suite>> {
    let mut changes: BTreeMap<WorkTree, Vec<PathBuf>> = BTreeMap::new();
    let mut selected = Vec::new();
    for suite in suites {
        let spec = host::shown(&suite.spec.path);
        let tree = WorkTree::around(&suite.spec.path)
            .ok_or_else(|| Error::input(format!("--changed needs a git repository, and {spec} is in none")))?;
        if let Entry::Vacant(entry) = changes.entry(tree.clone()) {
            let commit = tree.resolve(reference).await?;
            tree.warn_if_ahead(&commit, reference, events).await;
            let mut changed = tree.changed_since(&commit).await?;
            changed.retain(|path| !is_by_product(path, &tree, &suite));
            entry.insert(changed);
        }
        let plugins =
            suite.plugins_of_subject().iter().map(|plugin| (plugin.name.as_str(), &plugin.origin, &plugin.folder));
        let skill = suite.under_test().map(|skill| (&**skill.name(), &skill.origin, &skill.folder));
        let is_outside = |(_, origin, folder): &(_, &Origin, &PathBuf)| {
            matches!(origin, Origin::Path) && !folder.starts_with(&tree.top)
        };
        let outside = plugins.chain(skill).find(is_outside);
        if let Some((name, ..)) = outside {
            events.note(format!("running {spec}, since `{name}` is outside its repository and may have changed"));
            selected.push(suite);
        } else if is_affected(&suite, &changes[&tree]) {
            selected.push(suite);
        }
    }
    Ok(selected)
}

/// Whether a file was made by a tool or by this command, and is only untracked for want of a `.gitignore`.
fn is_by_product(path: &Path, tree: &WorkTree, suite: &Suite) -> bool {
    path.ancestors().take_while(|part| *part != tree.top).any(bundle::is_generated)
        || bundle::is_report(path)
        || host::receives_our_output(path)
        || suite.own_files.iter().any(|file| file == path)
}

fn is_affected(suite: &Suite, changed: &[PathBuf]) -> bool {
    let spec = &suite.spec;
    let mut places = suite.key.files.clone();
    if let Some(skill) = suite.under_test() {
        places.push(skill.folder.clone());
        places.extend(skill.sources.iter().cloned());
    }
    for plugin in suite.plugins_of_subject() {
        places.push(plugin.declared_in.join(".claude-plugin"));
        places.extend(plugin.all_sources().cloned());
        // Of a file that is gone, it cannot be told whether it was installed.
        places.extend(changed.iter().filter(|path| path.starts_with(&plugin.folder) && !path.exists()).cloned());
    }
    let fixtures = spec.tasks.iter().flat_map(|task| &task.files);
    places.extend(fixtures.filter_map(|fixture| fixture.source()).map(host::tidy));
    let mocks = spec.tasks.iter().flat_map(|task| task.mocks.values()).flat_map(|tools| tools.values());
    places.extend(mocks.flat_map(|mock| &mock.sources).chain(&spec.sandbox.readable).cloned());
    places.extend(spec.sandbox.extra_path.iter().filter(|path| **path != spec.folder).cloned());
    let words = spec.mcp.values().flat_map(|server| server.argv()).map(PathBuf::from);
    places.extend(words.filter(|path| path.is_absolute() && path.is_file()));
    places.extend(places.iter().map(|place| host::real(place)).collect::<Vec<_>>());

    let mut scopes: Vec<_> = spec.tasks.iter().map(|task| Scope::of(task, spec)).collect();
    scopes.dedup();
    changed.iter().any(|path| {
        // Git names a submodule or a link in place of the files under it, and a link may lead to the skill.
        let real = host::real(path);
        places.iter().any(|place| path.starts_with(place) || place.starts_with(&real))
            || scopes.iter().any(|scope| scope.holds(path, suite))
    })
}
