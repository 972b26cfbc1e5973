//! Finds the specs that the paths on the command line mean, each with its skills.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use indexmap::{IndexMap, IndexSet};

use super::loader::{self, Loader};
use super::read;
use super::search::{self, SearchResult};
use super::suite::Suite;
use crate::agent::Installation;
use crate::base::diagnostic::{Problems, Rule, Severity, Source};
use crate::base::{Error, Result, host, pattern, text};
use crate::input::plugin::manifest;
use crate::input::rules;
use crate::input::skill::{self, Declaration, Origin, SKILL_FILE, Skill, UNDECLARED};
use crate::input::spec::cases::Cases;
use crate::input::spec::{self, Spec};

/// Where `--neighbours` looks.
#[derive(Clone)]
pub enum NeighbourSource {
    /// Neighbours come from the folders on the command line, and from beside each skill under test.
    All,
    In(PathBuf),
}

impl FromStr for NeighbourSource {
    type Err = std::convert::Infallible;

    fn from_str(written: &str) -> Result<Self, Self::Err> {
        Ok(if written == "all" { Self::All } else { Self::In(written.into()) })
    }
}

#[derive(Default)]
pub struct Collection {
    pub suites: Vec<Suite>,
    /// The `SKILL.md` of every skill in the folders that were named.
    skill_files: Vec<PathBuf>,
    /// The folders there that are plugins or marketplaces.
    plugin_folders: Vec<PathBuf>,
    /// The `SKILL.md` files that `--neighbours` has found.
    neighbour_files: Vec<PathBuf>,
    pub problems: Problems,
    /// How many errors each file has that has any.
    errors: IndexMap<PathBuf, usize>,
    loader: Loader,
}

/// The specs that `paths` mean, and the skills that are there too.
fn expand(paths: &[PathBuf]) -> SearchResult {
    let mut all = SearchResult::default();
    for path in paths {
        let is_skill_file = path.ends_with(SKILL_FILE) && path.is_file();
        let folder = if is_skill_file { path.with_file_name(".") } else { manifest::folder_meant(path).join(".") };
        if folder.is_dir() {
            let folder: PathBuf = folder.components().collect();
            let found = search::search(&folder);
            all.specs.extend(search::spec_beside(&folder).into_iter().chain(found.specs));
            all.skills.extend(found.skills);
            all.plugins.extend(found.plugins);
            all.passed_over.extend(found.passed_over);
        } else if rules::has_rules_name(path) && path.is_file() {
            all.specs.extend(search::specs_of_rules(path));
        } else {
            all.specs.push(path.clone());
        }
    }
    let found: HashSet<_> =
        all.specs.iter().filter(|path| !paths.contains(path)).map(|path| host::real(path)).collect();
    all.specs.extend(search::successors_here(&found));
    let mut seen: HashSet<_> = all.specs.iter().flat_map(|path| spec::superseded_by(path)).collect();
    for path in paths {
        seen.remove(&host::real(path));
    }
    all.specs.retain(|path| seen.insert(host::real(path)));
    all
}

impl Collection {
    /// `skill` says which skill an eval file is for. Git sources are fetched only if every spec can be read.
    pub async fn read(paths: &[PathBuf], skill: Option<&Path>, loader: Loader) -> Self {
        Self::of(expand(paths), skill, loader).await
    }

    /// Reads `paths` for a command that runs no task. A skill that is named by itself is taken without its specs.
    pub async fn read_for_skills(paths: &[PathBuf]) -> Self {
        let is_skill = |path: &PathBuf| {
            let is_bare = || path.is_dir() && search::search(path).is_empty();
            skill::is_markdown(path) || (path.join(SKILL_FILE).is_file() && !manifest::is_declared(path)) || is_bare()
        };
        let (skills, others): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(is_skill);
        let mut found = expand(&others);
        found.skills.extend(skills.into_iter().map(|path| if path.is_dir() { path.join(SKILL_FILE) } else { path }));
        Self::of(found, None, Loader::default()).await
    }

    /// Reads what `decay` or `run --prompt` tests: a skill or a rules file by itself, or else one spec.
    pub async fn read_one(path: &Path, loader: Loader) -> Self {
        let is_file = !path.is_dir() && host::has_extension(path, &["yaml", "yml", "json"]);
        if is_file || Cases::at(path).is_some() {
            return Self::of(SearchResult { specs: vec![path.to_owned()], ..SearchResult::default() }, None, loader)
                .await;
        }
        let mut collection = Self { loader, ..Self::default() };
        let suite = collection.check(path, |loader, problems| loader.suite_of(path, problems));
        collection.suites.extend(suite);
        collection
    }

    async fn of(found: SearchResult, skill: Option<&Path>, loader: Loader) -> Self {
        let mut collection =
            Self { skill_files: found.skills, plugin_folders: found.plugins.clone(), loader, ..Self::default() };
        found.passed_over.iter().for_each(|file| search::warn_of(file, &mut collection.problems));
        let (mut given, mut specs) = (Vec::new(), Vec::new());
        for path in found.specs {
            if let Some(spec) =
                collection.check(&path, |_, problems| read::spec_among(&path, skill, &found.plugins, problems))
            {
                given.push(path);
                specs.push(spec);
            }
        }
        if collection.errors.is_empty() {
            collection.loader.fetch(&specs).await;
        }
        for (path, spec) in given.iter().zip(specs) {
            let suite = collection.check(path, |loader, problems| loader.suite(spec, problems));
            collection.suites.push(suite);
        }
        collection
    }

    /// Does `work`, and counts the errors that it finds against the file at `path`.
    fn check<T>(&mut self, path: &Path, work: impl FnOnce(&mut Loader, &mut Problems) -> T) -> T {
        let mut problems = Problems::default();
        let result = work(&mut self.loader, &mut problems);
        if problems.has_errors() {
            let known = self.errors.keys().find(|known| host::real(known) == host::real(path)).cloned();
            *self.errors.entry(known.unwrap_or_else(|| path.to_owned())).or_default() +=
                problems.count(Severity::Error);
        }
        self.problems.extend(problems);
        result
    }

    /// Gives each suite the skills in `places` whose names it does not have yet.
    pub fn add_neighbours(&mut self, places: &[NeighbourSource]) -> Result<()> {
        let mut files = Vec::new();
        for place in places {
            files.extend(self.skills_in(place)?);
        }
        let skills = self.load_distinct(&files);
        self.neighbour_files = files;
        let written = |place: &NeighbourSource| match place {
            NeighbourSource::All => "all".to_owned(),
            NeighbourSource::In(folder) => host::real(folder).display().to_string(),
        };
        for suite in &mut self.suites {
            suite.neighbours_from = places.iter().map(written).collect();
            for skill in &skills {
                let is_taken =
                    |own: &Skill| own.name().eq_ignore_ascii_case(skill.name()) || own.folder == skill.folder;
                if !suite.skills.iter().any(is_taken) {
                    let declared = Declaration { key: &suite.key, ..UNDECLARED };
                    suite.neighbours.extend(self.loader.skill(&skill.folder, &declared, &mut self.problems));
                }
            }
        }
        Ok(())
    }

    fn skills_in(&self, place: &NeighbourSource) -> Result<Vec<PathBuf>> {
        if let NeighbourSource::In(path) = place {
            let found = search::search(path).skills;
            if found.is_empty() {
                return Err(Error::input(format!("--neighbours: there is no SKILL.md in {}", path.display())));
            }
            return Ok(found);
        }
        let under_test =
            self.suites.iter().filter_map(Suite::skill_under_test).filter(|skill| matches!(skill.origin, Origin::Path));
        let mut folders: Vec<_> = under_test.map(|skill| skill.folder.clone()).collect();
        folders.extend(self.skill_files.iter().map(|file| host::folder_of(file)));
        // What stands beside a repository is no part of it.
        folders.retain(|folder| !folder.join(".git").exists());
        let parents: HashSet<_> = folders.iter().filter_map(|folder| folder.parent()).collect();
        let entries = parents.into_iter().flat_map(host::entries);
        let mut beside: Vec<_> = entries.map(|path| path.join(SKILL_FILE)).filter(|file| file.is_file()).collect();
        beside.sort();
        Ok([self.skill_files.clone(), beside].concat())
    }

    /// The skills at `files`. Of two with one name, the first is taken.
    fn load_distinct(&mut self, files: &[PathBuf]) -> Vec<Skill> {
        let (mut skills, mut seen) = (Vec::<Skill>::new(), HashSet::new());
        for file in files.iter().filter(|file| seen.insert(host::folder_of(file))) {
            let loaded = self.check(file, |loader, problems| loader.skill(file, &UNDECLARED, problems));
            let Some(skill) = loaded else { continue };
            match skills.iter().find(|other| other.name().eq_ignore_ascii_case(skill.name())) {
                Some(other) => {
                    let [taken, left] = [other, &skill].map(|skill| host::shown(&skill.folder));
                    let message = format!("two skills are called `{}`; {taken} is taken, and not {left}", skill.name());
                    self.problems.warn_without_place(Rule::DuplicateName, message);
                }
                None => skills.push(skill),
            }
        }
        skills
    }

    /// Every skill and every plugin that the paths hold or their specs declare, each name once.
    pub fn everything(&mut self) -> Installation {
        let mut plugins: Vec<_> = self.suites.iter().flat_map(|suite| suite.plugins.clone()).collect();
        for folder in self.plugin_folders.clone() {
            plugins.extend(self.check(&folder, |loader, problems| loader.plugins_in(&folder, problems)));
        }
        let mut names = HashSet::new();
        plugins.retain(|plugin| names.insert(plugin.name.clone()));
        let is_in_plugin = |folder: &Path| plugins.iter().any(|plugin| plugin.has_skill_at(folder));

        let mut files = [&self.skill_files[..], &self.neighbour_files].concat();
        files.retain(|file| !is_in_plugin(&host::folder_of(file)));
        let found = self.load_distinct(&files);
        let declared = self.suites.iter().flat_map(Suite::all_skills).chain(&found);
        let alone = declared.filter(|skill| skill.plugin.is_none() && !is_in_plugin(&skill.folder));
        let mut skills = Vec::<Skill>::new();
        for skill in alone {
            if !skills.iter().any(|other| other.name().eq_ignore_ascii_case(skill.name())) {
                loader::warn_if_out_of_plugin(skill, &mut self.problems);
                skills.push(skill.clone());
            }
        }
        skills.extend(plugins.iter().flat_map(|plugin| plugin.skills.clone()));
        loader::tell_apart(&mut skills);
        Installation { skills, plugins, ..Installation::default() }
    }

    /// Adds a spec that is not saved, as if its `text` were at `path`.
    pub fn add_unsaved(&mut self, path: &Path, text: String) -> Result<()> {
        let (source, name, folder) = (Source::new(path, text), spec::name_of(path)?, host::folder_of(path));
        let suite = self.check(path, |loader, problems| {
            let spec = Spec::read(&source, name, &folder, problems)?;
            Some(loader.suite(spec, problems))
        });
        self.suites.extend(suite);
        Ok(())
    }

    /// The `SKILL.md` of each skill that was found and that no spec tests.
    pub fn untested(&self) -> Vec<PathBuf> {
        let mut seen: HashSet<_> = self.suites.iter().flat_map(Suite::tested_folders).cloned().collect();
        self.skill_files.iter().filter(|file| seen.insert(host::folder_of(file))).cloned().collect()
    }

    /// Forgets the problems of all but its suites, and of the skills and plugins that those declare.
    pub fn forget_other_problems(&mut self) {
        let mut own = Vec::new();
        for suite in &self.suites {
            own.extend(suite.spec.named_files().iter().chain([&suite.spec.path]).map(|file| host::real(file)));
            own.extend(suite.rules.iter().flat_map(|rules| rules.sources.clone()));
            own.extend(suite.skills.iter().map(|skill| skill.folder.clone()));
            own.extend(
                suite
                    .plugins
                    .iter()
                    .flat_map(|plugin| [plugin.folder.clone(), plugin.declared_in.join(".claude-plugin")]),
            );
        }
        self.problems.keep_in(|file| {
            let file = host::real(file.to_string_lossy().trim_end_matches(read::AS_A_SPEC).as_ref());
            own.iter().any(|path| file.starts_with(path))
        });
    }

    /// Makes the last checks, which need the neighbours, and names each file that has an error.
    pub fn finish(&mut self) -> Result<()> {
        for suite in std::mem::take(&mut self.suites) {
            self.check(Path::new(&host::shown(&suite.spec.path)), |_, problems| suite.check_tasks(problems));
            self.suites.push(suite);
        }
        let files =
            self.errors.iter().map(|(path, count)| format!("{} has {}", path.display(), text::count(*count, "error")));
        match files.collect::<Vec<_>>() {
            _ if !self.problems.has_errors() => Ok(()),
            files if files.is_empty() => Err(Error::input("a neighbour cannot be installed")),
            files => Err(Error::input(text::excerpt(&files.join("; "), 600))),
        }
    }
}

/// Refuses a folder among `paths` in which there is nothing to run.
pub fn require_specs(paths: &[PathBuf]) -> Result<()> {
    let is_bare = |path: &&PathBuf| expand(std::slice::from_ref(path)).specs.is_empty();
    // A shell's `skills/*` also names the skills that have no spec yet.
    let (bare, others): (Vec<_>, Vec<_>) = paths.iter().partition(is_bare);
    let is_skill = |path: &Path| skill::locate(path).is_ok() || manifest::is_declared(path);
    match bare.into_iter().find(|path| others.is_empty() || !is_skill(path)) {
        Some(path) if rules::has_rules_name(path) => {
            let file = text::shell_word(&path.to_string_lossy()).into_owned();
            Err(Error::input(format!("found no spec with `rules: {}`", path.display())).hint(format!(
                "`caliper init {file} --from-git --test COMMAND` makes tasks from your commits, and `caliper run {file} -p \
                 PROMPT` needs none"
            )))
        }
        Some(path) => {
            let mut message = format!("{} holds no *.eval.yaml, evals.json, trigger set or case", path.display());
            if let files @ [_, ..] = &expand(std::slice::from_ref(path)).passed_over[..] {
                message += &format!(" that can run; see {}", text::list(files.iter().map(|file| host::shown(file))));
            }
            Err(Error::input(message).hint(
                "`caliper run PATH --draft` has a model write tests, and `caliper run SKILL -p PROMPT` needs none. To write \
                 your own, start with `caliper init SKILL`",
            ))
        }
        None => Ok(()),
    }
}

/// How a run records `--tag NAME` among the patterns that chose its tasks.
pub const TAG_PREFIX: &str = "--tag ";

/// Keeps the tasks that `patterns` choose, and the specs that have any. If some patterns are tags, a task needs one of
/// those too.
pub fn choose_tasks(suites: &mut Vec<Suite>, patterns: &[String]) -> Result<()> {
    let tags: Vec<_> = patterns.iter().filter_map(|pattern| pattern.strip_prefix(TAG_PREFIX)).collect();
    let patterns: Vec<_> = patterns.iter().filter(|pattern| !pattern.starts_with(TAG_PREFIX)).cloned().collect();
    let tasks = suites.iter().flat_map(|suite| &suite.spec.tasks);
    let known: IndexSet<_> = tasks.flat_map(|task| &task.tags).map(String::as_str).collect();
    if let Some(tag) = tags.iter().find(|tag| !known.contains(**tag)) {
        let hint = text::suggest(tag, &Vec::from_iter(known), "tags");
        return Err(Error::input(format!("no task has the tag `{tag}`")).hint(hint));
    }
    for suite in suites.iter_mut().filter(|_| !tags.is_empty()) {
        suite.spec.tasks.retain(|task| task.tags.iter().any(|tag| tags.contains(&tag.as_str())));
    }
    let tasks = suites.iter().flat_map(|suite| &suite.spec.tasks);
    let tasks: Vec<_> =
        tasks.map(|task| (task.id.as_str(), task.name.as_str(), spec::task_title(&task.name, &task.prompt))).collect();
    let mut chosen = pattern::choose_tasks(&tasks, &patterns)?.into_iter();
    for suite in suites.iter_mut() {
        suite.spec.tasks.retain(|_| chosen.next() == Some(true));
    }
    suites.retain(|suite| !suite.spec.tasks.is_empty());
    Ok(())
}
