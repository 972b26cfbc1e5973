//! Loads the skills, the plugins, the rules and the commits that specs declare.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::suite::Suite;
use crate::base::diagnostic::{Located, Place, Problems, Rule, Source};
use crate::base::{Error, Result, host, json, text};
use crate::input::git::{self, Checkout, Commit, Revision, WorkTree};
use crate::input::plugin::manifest::{self, Catalogue, MANIFEST_FILE, MARKETPLACE_FILE, Manifest};
use crate::input::plugin::{self, Plugin};
use crate::input::rules::{self, Rules};
use crate::input::skill::{self, AnswerKey, Declaration, Origin, SKILL_FILE, Skill, SkillName, UNDECLARED};
use crate::input::spec::{PluginSource, Repo, SkillSource, Spec};

/// Loads each skill and each plugin once.
#[derive(Default)]
pub struct Loader {
    own_files: Vec<PathBuf>,
    /// `None` until they are fetched. Git sources then come from the cache alone.
    checkouts: Option<HashMap<Revision, Result<Checkout>>>,
    /// The loaded skills, by their paths and the patterns that keep files out of them.
    skills: HashMap<(PathBuf, Vec<String>), Skill>,
    /// The loaded plugins, by their paths, their names and the patterns that keep files out of them.
    plugins: HashMap<(PathBuf, String, Vec<String>), Arc<Plugin>>,
}

impl Loader {
    /// `own_files`, such as a rehearsal's script, are never installed.
    pub fn new<'a>(own_files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        // An `--output` that names a skill is refused later, with a better message than that the skill is missing.
        let own_files = own_files.into_iter().map(|path| host::real(path)).filter(|path| !path.ends_with(SKILL_FILE));
        Self { own_files: own_files.collect(), ..Self::default() }
    }

    /// Brings the git sources of `specs` into the cache.
    pub async fn fetch(&mut self, specs: &[Spec]) {
        let revisions = specs.iter().flat_map(Spec::sources).filter_map(|source| match source {
            SkillSource::Git { revision, .. } => Some(revision),
            SkillSource::Path(_) => None,
        });
        let repos: Vec<_> = specs.iter().flat_map(Spec::repos).collect();
        let of_repos =
            repos.iter().filter_map(|repo| if let Ok(Repo::Remote(it)) = &repo.value { Some(it) } else { None });
        self.checkouts = Some(git::fetch_all(&revisions.chain(of_repos).collect::<Vec<_>>()).await);
    }

    /// Loads the skills and the plugins of `spec`. The names in its tasks are left to [`Suite::check_tasks`].
    pub fn suite(&mut self, spec: Spec, problems: &mut Problems) -> Suite {
        let mut suite = Suite { key: spec.answer_key(), own_files: self.own_files.clone(), ..Suite::default() };
        for Located { value: source, place } in &spec.skills {
            let found = self.find(source, place, &mut suite.uncached, problems);
            let declared = |origin| Declaration { origin, key: &suite.key, place: Some(place) };
            let loaded = found.and_then(|(path, origin)| self.skill(&path, &declared(origin), problems));
            suite.is_partial |= loaded.is_none();
            let Some(skill) = loaded else { continue };
            if let Some(other) = suite.skills.iter().find(|other| other.name().eq_ignore_ascii_case(skill.name())) {
                problems
                    .error(place, format!("the skill `{}` has the same name as `{}`", skill.name(), other.name()))
                    .hint("each is installed in a folder of its name, and some file systems ignore case");
            }
            warn_if_out_of_plugin(&skill, problems);
            suite.skills.push(skill);
        }
        if let Some(Located { value: path, place }) = &spec.rules {
            suite.rules = Rules::load(path, Some(place), problems);
            suite.is_partial |= suite.rules.is_none();
        }
        let mut seen = HashSet::new();
        for Located { value: repo, place } in spec.repos() {
            if let Some(repo) = problems.absorb(Some(&place), repo).filter(|repo| seen.insert(repo.clone())) {
                let commit = self.commit(&repo, &place, &mut suite.uncached, problems);
                suite.commits.extend(commit.map(|commit| (repo, commit)));
            }
        }
        let mut needed = Vec::new();
        for source in &spec.plugins {
            suite.is_partial |= self.add_plugins(source, &mut suite, &mut needed, problems).is_none();
        }
        while let Some((manifest, origin)) = needed.pop() {
            if !suite.is_partial && suite.plugin_called(&manifest.name).is_none() {
                needed.extend(manifest.dependencies().into_iter().map(|it| (it, origin.clone())));
                let plugin = self.plugin(&manifest, &Declaration { origin, key: &suite.key, place: None }, problems);
                suite.is_partial |= plugin.is_none();
                suite.dependencies += usize::from(plugin.is_some());
                suite.skills.extend(plugin.iter().flat_map(|plugin| plugin.skills.clone()));
                suite.plugins.extend(plugin);
            }
        }
        tell_apart(&mut suite.skills);
        suite.spec = spec;
        suite.use_own_names();
        suite
    }

    /// Where `source` is on this machine.
    fn find(
        &self,
        source: &SkillSource,
        place: &Place,
        uncached: &mut Vec<String>,
        problems: &mut Problems,
    ) -> Option<(PathBuf, Origin)> {
        let (revision, path) = match source {
            SkillSource::Path(path) => return Some((path.clone(), Origin::Path)),
            SkillSource::Git { revision, path } => (revision, path),
        };
        let checkout = self.checkout(revision);
        if checkout.is_none() {
            let inside = if path.as_os_str().is_empty() { String::new() } else { format!(" ({})", path.display()) };
            uncached.push(format!("{}{inside}", revision.repo));
        }
        in_checkout(checkout?, revision, path, place, problems)
    }

    /// It is `None` if nothing has been fetched, and the cache lacks `revision`.
    fn checkout(&self, revision: &Revision) -> Option<Result<Checkout>> {
        match &self.checkouts {
            Some(fetched) => fetched.get(revision).cloned(),
            None => git::cached(revision).map(Ok),
        }
    }

    /// The commit that `repo` means now.
    fn commit(
        &self,
        repo: &Repo,
        place: &Place,
        uncached: &mut Vec<String>,
        problems: &mut Problems,
    ) -> Option<Commit> {
        match repo {
            Repo::Local { folder, reference } => {
                let tree = problems.absorb(Some(place), WorkTree::at(folder))?;
                Some(Commit::local(&tree, problems.absorb(Some(place), tree.resolve(reference))?))
            }
            Repo::Remote(revision) => {
                let checkout = self.checkout(revision);
                if checkout.is_none() && !uncached.contains(&revision.repo) {
                    uncached.push(revision.repo.clone());
                }
                Some(Commit::fetched(accept(checkout?, place, problems)?, &revision.repo))
            }
        }
    }

    /// The plugins that they depend on go into `needed`.
    fn add_plugins(
        &mut self,
        source: &Located<PluginSource>,
        suite: &mut Suite,
        needed: &mut Vec<(Manifest, Origin)>,
        problems: &mut Problems,
    ) -> Option<()> {
        let place = &source.place;
        let (folder, origin) = self.find(&source.folder, place, &mut suite.uncached, problems)?;
        for mut manifest in manifests(&folder, source.name.as_deref(), Some(place), problems)? {
            if let Origin::Git { repo, checkout, .. } = &origin
                && *checkout == manifest.folder
            {
                let mut parts = repo.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
                manifest.name_if_unnamed(parts.find(|part| !part.trim_matches('.').is_empty()).unwrap_or("plugin"));
            }
            let declared = Declaration { origin: origin.clone(), key: &suite.key, place: Some(place) };
            let plugin = self.plugin(&manifest, &declared, problems)?;
            if suite.plugins.iter().any(|other| other.name.eq_ignore_ascii_case(&plugin.name)) {
                problems.error(place, format!("two plugins are called `{}`", plugin.name));
            } else if let Some(skill) =
                suite.skills.iter().find(|skill| skill.plugin.is_none() && plugin.has_skill_at(&skill.folder))
            {
                problems
                    .error(place, format!("the skill `{}` is declared twice, since this plugin has it", skill.name()))
                    .hint("remove it from `skills`");
            }
            needed.extend(manifest.dependencies().into_iter().map(|it| (it, origin.clone())));
            suite.skills.extend(plugin.skills.iter().cloned());
            suite.plugins.push(plugin);
        }
        Some(())
    }

    /// The plugins in `folder`, apart from any spec.
    pub fn plugins_in(&mut self, folder: &Path, problems: &mut Problems) -> Vec<Arc<Plugin>> {
        let manifests = manifests(folder, None, None, problems).unwrap_or_default();
        manifests.iter().filter_map(|manifest| self.plugin(manifest, &UNDECLARED, problems)).collect()
    }

    fn plugin(&mut self, manifest: &Manifest, declared: &Declaration, problems: &mut Problems) -> Option<Arc<Plugin>> {
        let key = declared.key;
        let id =
            (manifest.folder.clone(), manifest.name.clone(), key.patterns.iter().map(ToString::to_string).collect());
        let whole_key = AnswerKey { files: [&key.files[..], &self.own_files].concat(), ..key.clone() };
        let common = AnswerKey { files: self.own_files.clone(), ..key.clone() };
        // A plugin may be a whole repository, which is too much to hold once for each of its specs.
        if key.files.iter().all(|file| skill::has_spec_name(file) || !file.starts_with(&manifest.folder)) {
            if !self.plugins.contains_key(&id) {
                self.plugins.insert(id.clone(), Plugin::load(manifest, &declared.with_key(&common), problems)?.into());
            }
            if !key.files.iter().any(|file| self.plugins[&id].all_sources().any(|source| source == file)) {
                return self.plugins.get(&id).cloned();
            }
        }
        Plugin::load(manifest, &declared.with_key(&whole_key), problems).map(Arc::new)
    }

    /// A suite with no spec and no tasks, of the skill, the plugin or the rules file at `path`.
    pub fn suite_of(&mut self, path: &Path, problems: &mut Problems) -> Option<Suite> {
        let (mut skills, mut rules) = (Vec::new(), None);
        let spec = if let Some(spec) = spec_in_plugin(path) {
            return Some(self.suite(spec, problems));
        } else if path.is_dir() || path.ends_with(SKILL_FILE) {
            let skill = skills.push_mut(self.skill(path, &UNDECLARED, problems)?);
            warn_if_out_of_plugin(skill, problems);
            Spec::empty(skill.name(), &skill.folder)
        } else if path.exists() && !skill::is_markdown(path) && !rules::has_rules_name(path) {
            let message = format!("{} is not a SKILL.md, a rules file such as CLAUDE.md, or a spec", path.display());
            problems.error_without_place(message);
            return None;
        } else {
            let rules = rules.insert(Rules::load(path, None, problems)?);
            Spec::empty(&path.file_stem()?.to_string_lossy(), rules.path.parent()?)
        };
        Some(Suite { spec, skills, rules, own_files: self.own_files.clone(), ..Suite::default() })
    }

    pub fn skill(&mut self, path: &Path, declared: &Declaration, problems: &mut Problems) -> Option<Skill> {
        let key = declared.key;
        let folder = if path.ends_with(SKILL_FILE) { path.parent().unwrap_or(path) } else { path };
        let mut id = (host::real(folder), Vec::new());
        // Each spec may have its own patterns. Those that keep nothing out of a neighbour must not load it again.
        if self.skills.get(&id).is_none_or(|whole| whole.files.names().any(|name| key.forbids(name))) {
            id.1 = key.patterns.iter().map(ToString::to_string).collect();
        }
        let mut common = AnswerKey { files: self.own_files.clone(), patterns: key.patterns.clone() };
        if !self.skills.contains_key(&id) {
            self.skills.insert(id.clone(), Skill::load(path, &declared.with_key(&common), problems)?);
        }
        // Only a skill that holds a file of this spec's needs to be loaded for it alone.
        let shared = &self.skills[&id];
        let holds =
            |path: &PathBuf| shared.sources.range(path.clone()..).next().is_some_and(|file| file.starts_with(path));
        if !key.files.iter().any(holds) {
            return Some(shared.clone());
        }
        common.files.extend(key.files.iter().cloned());
        Skill::load(path, &declared.with_key(&common), problems)
    }
}

/// A spec with no tasks for the plugin at `path`, or for the skill there if that needs its plugin.
fn spec_in_plugin(path: &Path) -> Option<Spec> {
    let folder = host::real(&if path.ends_with(SKILL_FILE) { path.with_file_name(".") } else { path.to_owned() });
    let place = Place::new(&Source::new(path, String::new()), 0..0);
    let spec = |name: &str, folder: PathBuf, plugin| Spec {
        plugins: vec![place.holding(PluginSource { folder: SkillSource::Path(folder.clone()), name: plugin })],
        ..Spec::empty(name, &folder)
    };
    if manifest::is_declared(&folder) && !folder.join(SKILL_FILE).exists() {
        return Some(spec(&folder.file_name()?.to_string_lossy(), folder.clone(), None));
    }
    let manifest = Manifest::around(&folder)?;
    let skill = plugin::load_skill_at(&manifest, &folder, &mut Problems::default())?;
    skill.plugin_variable()?;
    let under_test = Some(place.holding(skill.listed_name().to_owned()));
    Some(Spec { under_test, path: folder, ..spec(skill.name(), manifest.declared_in, Some(manifest.name)) })
}

/// Reports the error of a fetch, or that the cache has stood in for it.
fn accept(checkout: Result<Checkout>, place: &Place, problems: &mut Problems) -> Option<Checkout> {
    let checkout = problems.absorb(Some(place), checkout)?;
    if let Some(why) = &checkout.stale {
        let message = format!("using the cached commit {}, which may be out of date", checkout.commit.short());
        problems.warn(Rule::StaleCache, place, message).hint(why);
    }
    Some(checkout)
}

/// The place and the origin of the skill at `path` in a git source.
pub fn in_checkout(
    checkout: Result<Checkout>,
    revision: &Revision,
    path: &Path,
    place: &Place,
    problems: &mut Problems,
) -> Option<(PathBuf, Origin)> {
    let (Checkout { commit, folder, .. }, repo) = (accept(checkout, place, problems)?, revision.repo.clone());
    problems.absorb(Some(place), git::check_fetched(&folder.join(path), &folder, &repo))?;
    if !folder.join(path).exists() {
        let message = format!("{repo} has no {} at {}", path.display(), commit.short());
        problems.error(place, message).hint("set `path:` to its place in the repository");
        return None;
    }
    Some((folder.join(path), Origin::Git { repo, commit, checkout: folder }))
}

/// The plugins in `folder`, or the one of them that `name` chooses.
pub fn manifests(
    folder: &Path,
    name: Option<&str>,
    place: Option<&Place>,
    problems: &mut Problems,
) -> Option<Vec<Manifest>> {
    let folder = manifest::folder_meant(folder);
    for file in [MANIFEST_FILE, MARKETPLACE_FILE].map(|name| folder.join(name)).iter().filter(|file| file.is_file()) {
        json::check_object(file, problems)?;
    }
    let Catalogue { mut plugins, remote } = problems.absorb(place, Catalogue::of(folder))?;
    let (shown, known) = (host::shown(folder), plugins.iter().map(|plugin| plugin.name.clone()).collect::<Vec<_>>());
    plugins.retain(|plugin| name.is_none_or(|name| name == plugin.name));
    let how_to_fetch = "declare it under `plugins:` by its own repository, as `- repo: OWNER/NAME`";
    let refusal = match name {
        Some(name) if remote.iter().any(|other| other == name) => {
            Error::input(format!("{shown} keeps the plugin `{name}` somewhere else")).hint(how_to_fetch)
        }
        Some(name) if plugins.is_empty() && !known.is_empty() => Error::input(format!(
            "{shown} has no plugin `{name}`"
        ))
        .hint(text::suggest(name, &known.iter().map(String::as_str).collect::<Vec<_>>(), "plugins")),
        _ if !folder.exists() => Error::input(format!("{shown} does not exist")),
        _ if plugins.is_empty() && remote.is_empty() => Error::input(format!("{shown} is no plugin"))
            .hint("a plugin is a folder with .claude-plugin/plugin.json, skills/, commands/ or hooks/"),
        _ => {
            if name.is_none() && !remote.is_empty() {
                let names = text::excerpt(&text::list(&remote), 200);
                let message = format!("{shown} keeps these plugins somewhere else, so they are left out: {names}");
                problems.warn_without_place(Rule::RemotePlugin, message).hint(format!("to test one, {how_to_fetch}"));
            }
            return Some(plugins);
        }
    };
    problems.absorb(place, Err(refusal))
}

/// Gives a skill its plugin's name too where another skill has the same name.
pub fn tell_apart(skills: &mut [Skill]) {
    let names: Vec<_> = skills.iter().map(|skill| skill.name().to_lowercase()).collect();
    for (skill, name) in skills.iter_mut().zip(&names) {
        if names.iter().filter(|other| *other == name).count() > 1
            && let Some(Ok(id)) = skill.plugin.as_ref().map(|member| SkillName::new(&member.id))
        {
            *skill = skill.renamed(id);
        }
    }
}

/// Warns of a skill that is to be installed on its own, although it needs its plugin.
pub fn warn_if_out_of_plugin(skill: &Skill, problems: &mut Problems) {
    let Some(variable) = skill.plugin_variable().filter(|_| skill.plugin.is_none()) else { return };
    let source = &skill.front.name.place.source;
    let place = Place::new(source, 0..source.text.len()).narrowed_to(variable);
    let plugin = Manifest::around(&skill.folder).map_or("its plugin".to_owned(), |plugin| host::shown(&plugin.folder));
    let message = format!("`{}` is installed without its plugin, so {variable} stays as typed", skill.name());
    problems.warn(Rule::OutsidePlugin, &place, message).hint(format!("in a spec, list {plugin} under `plugins:`"));
}
