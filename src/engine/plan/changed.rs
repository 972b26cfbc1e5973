//! `--changed`: only the specs that an edit can have affected.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::inputs::InputScope;
use super::suite::Suite;
use crate::base::diagnostic::Source;
use crate::base::events::Events;
use crate::base::{Error, Result, host, text};
use crate::input::git::{CommitId, WorkTree};
use crate::input::skill::{self, Origin, SKILL_FILE};
use crate::input::spec::Task;
use crate::sys::bundle;

/// The keys of a skill that decide what a model is offered.
const LISTING_KEYS: [&str; 4] = ["description", "name", "when_to_use", "disable-model-invocation"];

/// The earlier description of each skill, by its folder. A skill that did not exist then has `None`.
pub type EarlierDescriptions = BTreeMap<PathBuf, Option<String>>;

/// What differs in one repository.
struct Changes {
    files: Vec<PathBuf>,
    listed_anew: EarlierDescriptions,
}

/// The suites whose skill under test, own files or fixtures differ from `reference`, or a neighbour's description.
pub async fn select(suites: Vec<Suite>, reference: &str, events: &Events) -> Result<Vec<Suite>> {
    let mut changes: BTreeMap<WorkTree, Changes> = BTreeMap::new();
    let mut selected = Vec::new();
    for suite in suites {
        let spec = host::shown(&suite.spec.path);
        let tree = WorkTree::around(&suite.spec.path)
            .ok_or_else(|| Error::input(format!("--changed needs a git repository, and {spec} is in none")))?;
        if let Entry::Vacant(entry) = changes.entry(tree.clone()) {
            let commit = tree.resolve(reference)?;
            tree.warn_if_ahead(&commit, reference, events).await;
            let mut changed = tree.changed_since(&commit).await?;
            changed.retain(|path| !is_by_product(path, &tree, &suite));
            entry.insert(Changes { listed_anew: listed_anew(&changed, &tree, &commit).await, files: changed });
        }
        let plugins =
            suite.plugins_of_subject().iter().map(|plugin| (plugin.name.as_str(), &plugin.origin, &plugin.folder));
        let skill = suite.skill_under_test().map(|skill| (&**skill.name(), &skill.origin, &skill.folder));
        let is_outside = |(_, origin, folder): &(_, &Origin, &PathBuf)| {
            matches!(origin, Origin::Path) && !folder.starts_with(&tree.top)
        };
        let Changes { files, listed_anew } = &changes[&tree];
        let rules = suite.rules.as_ref().map(|rules| (&*rules.name, host::real(&rules.path)));
        let rules = rules.as_ref().map(|(name, file)| (*name, &Origin::Path, file));
        let outside = plugins.chain(skill).chain(rules).find(is_outside);
        if let Some((name, ..)) = outside {
            events.note(format!("running {spec}, since `{name}` is outside its repository and may have changed"));
            selected.push(suite);
        } else if is_affected(&suite, files) || suite.all_skills().any(|skill| listed_anew.contains_key(&skill.folder))
        {
            selected.push(suite);
        }
    }
    Ok(selected)
}

/// The skills among the `changed` files that a model is now offered otherwise than at `commit`.
async fn listed_anew(changed: &[PathBuf], tree: &WorkTree, commit: &CommitId) -> EarlierDescriptions {
    let mut earlier = EarlierDescriptions::new();
    for file in changed.iter().filter(|file| file.ends_with(SKILL_FILE)) {
        let listed = |text: String| {
            let keys = skill::keys_of(&Source::new(file, text.trim_start_matches('\u{feff}').to_owned()))?;
            Some(LISTING_KEYS.map(|key| keys.get(key).and_then(|node| node.as_text()).map(text::squash)))
        };
        let then = tree.text_at(commit, file).await.and_then(listed);
        if then != text::read(file).ok().and_then(listed) {
            earlier.insert(host::real(&file.with_file_name("")), then.and_then(|[description, ..]| description));
        }
    }
    earlier
}

/// The descriptions at `reference` of the skills in the repositories of `suites` that have another one now. It is empty
/// if `reference` is no commit of theirs.
pub async fn earlier_descriptions(reference: &str, suites: &[Suite]) -> Result<EarlierDescriptions> {
    let trees: BTreeSet<_> = suites.iter().filter_map(|suite| WorkTree::around(&suite.spec.path)).collect();
    let mut earlier = EarlierDescriptions::new();
    for tree in trees {
        if let Ok(commit) = tree.resolve(reference) {
            earlier.extend(listed_anew(&tree.changed_since(&commit).await?, &tree, &commit).await);
        }
    }
    Ok(earlier)
}

/// Whether a file was made by a tool or by this command, and is untracked only because there is no `.gitignore`.
fn is_by_product(path: &Path, tree: &WorkTree, suite: &Suite) -> bool {
    path.ancestors().take_while(|part| *part != tree.top).any(bundle::is_generated)
        || bundle::is_report(path)
        || host::receives_our_output(path)
        || suite.own_files.iter().any(|file| file == path)
}

fn is_affected(suite: &Suite, changed: &[PathBuf]) -> bool {
    let spec = &suite.spec;
    let mut places = suite.key.files.clone();
    if let Some(skill) = suite.skill_under_test() {
        places.push(skill.folder.clone());
        places.extend(skill.sources.iter().cloned());
    }
    if let Some(rules) = &suite.rules {
        places.extend(rules.sources.iter().chain(rules.unread.iter().map(|(_, file)| file)).cloned());
    }
    for plugin in suite.plugins_of_subject() {
        places.push(plugin.declared_in.join(".claude-plugin"));
        places.extend(plugin.all_sources().cloned());
        // Of a file that is gone, it cannot be told whether it was installed.
        places.extend(changed.iter().filter(|path| path.starts_with(&plugin.folder) && !path.exists()).cloned());
    }
    let fixtures = spec.tasks.iter().flat_map(Task::all_files);
    places.extend(fixtures.filter_map(|fixture| fixture.source()).map(host::tidy));
    let mocks = spec.tasks.iter().flat_map(|task| task.mocks.values()).flat_map(|tools| tools.values());
    places.extend(mocks.flat_map(|mock| &mock.sources).chain(&spec.sandbox.readable).cloned());
    places.extend(spec.sandbox.extra_path.iter().filter(|path| **path != spec.folder).cloned());
    let words = spec.mcp.values().flat_map(|server| server.argv()).map(PathBuf::from);
    places.extend(words.filter(|path| path.is_absolute() && path.is_file()));
    places.extend(places.iter().map(|place| host::real(place)).collect::<Vec<_>>());

    let mut scopes: Vec<_> = spec.tasks.iter().map(|task| InputScope::of(task, spec)).collect();
    scopes.dedup();
    changed.iter().any(|path| {
        // Git names a submodule or a link in place of the files under it, and a link may lead to the skill.
        let real = host::real(path);
        places.iter().any(|place| path.starts_with(place) || place.starts_with(&real))
            || scopes.iter().any(|scope| scope.holds(path, suite))
    })
}
