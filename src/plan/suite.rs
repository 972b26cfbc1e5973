//! A spec together with its skills, checked against each other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Located, Place, Problems, Source};
use crate::error::{Error, Result};
use crate::rule::Rule;
use crate::skill::git::{self, Checkout, Revision};
use crate::skill::{self, AnswerKey, Origin, Rules, SKILL_FILE, Skill};
use crate::spec::{self, Activates, SkillSource, Spec, import};
use crate::sys::host;
use crate::text;
use crate::transcript::{self, Planted};

#[derive(Clone)]
pub struct Suite {
    pub spec: Spec,
    /// Those that the spec declares.
    pub skills: Vec<Skill>,
    /// What `decay` tests, if that is no skill.
    pub rules: Option<Rules>,
    /// Those that `--neighbours` adds.
    pub neighbours: Vec<Skill>,
    /// The git sources that are not in the cache. Always empty after [`Loader::fetch`].
    pub uncached: Vec<String>,
    /// Of all the spec's tasks, whichever of them are run.
    pub key: AnswerKey,
    /// The files that this command reads or writes for itself, with links resolved.
    pub own_files: Vec<PathBuf>,
}

/// Reads a spec, or an eval file as one. `skill` says which skill an eval file is for.
pub fn read_spec(path: &Path, skill: Option<&Path>, problems: &mut Problems) -> Option<Spec> {
    let parts = spec_text(path, skill, problems);
    let SpecText { source, name, folder } = problems.absorb(None, parts)?;
    let spec = Spec::read(&source, name, &folder, problems)?;
    Some(Spec { path: host::real(path), given_path: host::absolute(path), ..spec })
}

struct SpecText {
    source: Arc<Source>,
    name: String,
    folder: PathBuf,
}

fn spec_text(path: &Path, skill: Option<&Path>, problems: &mut Problems) -> Result<SpecText> {
    let meant = PathBuf::from(format!("{}.eval.yaml", path.components().as_path().display()));
    if path.is_dir() || (!path.exists() && meant.is_file()) {
        let hint = if meant.is_file() {
            format!("did you mean {}?", meant.display())
        } else {
            "`caliper init` writes one".to_owned()
        };
        return Err(Error::input(format!("{} is not a spec file", path.display())).hint(hint));
    }
    if let Some(import) = import::recognize(path, skill, problems)? {
        let text = import.to_yaml(&import.skill_folder, problems)?;
        let shown = PathBuf::from(format!("{} (as a spec)", path.display()));
        return Ok(SpecText { source: Source::new(&shown, text), name: import.name, folder: import.skill_folder });
    }
    if skill.is_some() {
        return Err(Error::input(format!(
            "--skill is for skill-creator's eval files, and {} is a spec",
            path.display()
        ))
        .hint("a spec names its skills under `skills:`"));
    }
    let folder = host::absolute(path).parent().map(Path::to_owned).unwrap_or_default();
    Ok(SpecText { source: Source::read(path)?, name: spec::name_of(path)?, folder })
}

/// Loads the skills of specs, each once.
#[derive(Default)]
pub struct Loader {
    own_files: Vec<PathBuf>,
    /// `None` until they are fetched. Git sources then come from the cache alone.
    checkouts: Option<HashMap<Revision, Result<Checkout>>>,
    /// By their paths and the patterns that keep files out of them.
    skills: HashMap<(PathBuf, Vec<String>), Skill>,
}

impl Loader {
    /// `own_files`, such as a rehearsal's script, are never installed.
    pub fn new<'a>(own_files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self { own_files: own_files.into_iter().map(|path| host::real(path)).collect(), ..Self::default() }
    }

    /// Brings the git sources of `specs` into the cache.
    pub async fn fetch(&mut self, specs: &[Spec]) {
        let revisions = specs.iter().flat_map(|spec| &spec.skills).filter_map(|source| match &source.value {
            SkillSource::Git { revision, .. } => Some(revision),
            SkillSource::Path(_) => None,
        });
        self.checkouts = Some(git::fetch_all(&revisions.collect::<Vec<_>>()).await);
    }

    /// Loads the skills of `spec`. The names in its tasks are left to [`Suite::check_tasks`].
    pub fn suite(&mut self, spec: Spec, problems: &mut Problems) -> Suite {
        let key = spec.answer_key();
        let (mut skills, mut uncached) = (Vec::<Skill>::new(), Vec::new());
        for Located { value: source, place } in &spec.skills {
            let found = match source {
                SkillSource::Path(path) => Some((path.clone(), Origin::Path)),
                SkillSource::Git { revision, path } => {
                    let checkout = match &self.checkouts {
                        Some(fetched) => fetched.get(revision).cloned(),
                        None => git::cached(revision).map(Ok),
                    };
                    let Some(checkout) = checkout else {
                        uncached.push(format!("{} ({})", revision.repo, path.display()));
                        continue;
                    };
                    in_checkout(checkout, revision, path, place, problems)
                }
            };
            let loaded = found.and_then(|(path, origin)| self.skill(&path, origin, &key, Some(place), problems));
            let Some(skill) = loaded else { continue };
            if let Some(other) = skills.iter().find(|other| other.name().eq_ignore_ascii_case(skill.name())) {
                problems
                    .error(place, format!("the skill `{}` has the same name as `{}`", skill.name(), other.name()))
                    .hint("each is installed in a folder of its name, and some file systems ignore case");
            }
            skills.push(skill);
        }
        Suite { spec, skills, rules: None, neighbours: Vec::new(), uncached, key, own_files: self.own_files.clone() }
    }

    /// A suite with no spec and no tasks, of the skill or the rules file at `path`.
    pub fn suite_of(&mut self, path: &Path, problems: &mut Problems) -> Option<Suite> {
        let (key, mut skills, mut rules) = (AnswerKey::default(), Vec::new(), None);
        let spec = if path.is_dir() || path.ends_with(SKILL_FILE) {
            let skill = skills.push_mut(self.skill(path, Origin::Path, &key, None, problems)?);
            Spec::empty(skill.name(), &skill.folder)
        } else if path.exists() && !skill::is_markdown(path) {
            let message = format!("{} is not a SKILL.md, a rules file such as CLAUDE.md, or a spec", path.display());
            problems.error_without_place(message);
            return None;
        } else {
            let rules = rules.insert(problems.absorb(None, Rules::read(path))?);
            Spec::empty(&rules.name(), rules.path.parent()?)
        };
        let (neighbours, uncached, own_files) = (Vec::new(), Vec::new(), self.own_files.clone());
        Some(Suite { spec, skills, rules, neighbours, uncached, key, own_files })
    }

    pub fn skill(
        &mut self,
        path: &Path,
        origin: Origin,
        key: &AnswerKey,
        declared: Option<&Place>,
        problems: &mut Problems,
    ) -> Option<Skill> {
        let folder = if path.ends_with(SKILL_FILE) { path.parent().unwrap_or(path) } else { path };
        let id = (host::real(folder), key.patterns.iter().map(ToString::to_string).collect());
        let mut common = AnswerKey { files: self.own_files.clone(), patterns: key.patterns.clone() };
        if !self.skills.contains_key(&id) {
            self.skills.insert(id.clone(), Skill::load(path, origin.clone(), &common, declared, problems)?);
        }
        // Only a skill that holds a file of this spec's needs to be loaded for it alone.
        let shared = &self.skills[&id];
        if !key.files.iter().any(|file| shared.sources.contains(file)) {
            return Some(shared.clone());
        }
        common.files.extend(key.files.iter().cloned());
        Skill::load(path, origin, &common, declared, problems)
    }
}

/// The place and the origin of the skill at `path` in a git source.
pub fn in_checkout(
    checkout: Result<Checkout>,
    revision: &Revision,
    path: &Path,
    place: &Place,
    problems: &mut Problems,
) -> Option<(PathBuf, Origin)> {
    let Checkout { commit, folder, stale } = problems.absorb(Some(place), checkout)?;
    let repo = revision.repo.clone();
    if let Some(why) = stale {
        problems
            .warn(
                Rule::StaleCache,
                place,
                format!("using the cached commit {}, which may be out of date", commit.short()),
            )
            .hint(why);
    }
    problems.absorb(Some(place), git::check_fetched(&folder.join(path), &folder, &repo))?;
    if !folder.join(path).exists() {
        let message = format!("{repo} has no {} at {}", path.display(), commit.short());
        problems.error(place, message).hint("set `path:` to the skill's place in the repository");
        return None;
    }
    Some((folder.join(path), Origin::Git { repo, commit, checkout: folder }))
}

impl Suite {
    pub fn all_skills(&self) -> impl Iterator<Item = &Skill> {
        self.skills.iter().chain(&self.neighbours)
    }

    /// The one that `under_test:` names, else the one named like the spec, else the first.
    pub fn under_test(&self) -> Option<&Skill> {
        let name = self.spec.under_test.as_ref().map_or(self.spec.name.as_str(), |name| name.trim());
        self.skills.iter().find(|skill| **skill.name() == *name).or(self.skills.first())
    }

    /// The name of the rules file or the skill under test.
    pub fn subject(&self) -> Option<String> {
        self.rules.as_ref().map(Rules::name).or_else(|| Some(self.under_test()?.name().to_string()))
    }

    /// Where the spec says that `skill` is.
    pub fn source_of(&self, skill: &Skill) -> Option<&Located<SkillSource>> {
        self.spec.skills.get(self.skills.iter().position(|other| other.name() == skill.name())?)
    }

    /// Checks the tasks against the skills. While one of those is missing, a wrong name cannot be told.
    pub fn check_tasks(&self, problems: &mut Problems) {
        super::handed::warn(self, problems);
        if self.skills.len() < self.spec.skills.len() {
            return;
        }
        let declared: Vec<&str> = self.all_skills().map(|skill| &**skill.name()).collect();
        let own = &declared[..self.skills.len()];
        if let Some(name) = self.spec.under_test.as_ref().filter(|name| !own.contains(&name.trim())) {
            let hint = text::suggest(name, own, "declared skills");
            problems.error(&name.place, format!("`{}` is not a declared skill", name.value)).hint(hint);
        }
        for task in &self.spec.tasks {
            spec::lint::user_only_skills(task, self.all_skills(), problems);
            let named = task.activates.iter().flat_map(Activates::names);
            for name in named.filter(|name| !declared.contains(&name.as_str())) {
                problems.error(&name.place, format!("`{}` is not a declared skill", name.value)).hint(text::suggest(
                    name,
                    &declared,
                    "declared skills",
                ));
            }
            let planted = task.history.iter().flat_map(|history| &history.turns);
            for (name, _) in planted.filter_map(Planted::invocation).filter(|(name, _)| !declared.contains(name)) {
                problems
                    .warn(
                        Rule::UndeclaredInvocation,
                        &task.name.place,
                        format!("the history invokes /{name}, which is not a declared skill"),
                    )
                    .hint("it stays plain text");
            }
            for (name, _) in task.later.replies.iter().filter_map(|reply| transcript::invocation(reply)) {
                if name != "compact" && !declared.contains(&name) {
                    problems
                        .warn(
                            Rule::UndeclaredInvocation,
                            &task.name.place,
                            format!("a reply starts with /{name}, which is not a declared skill"),
                        )
                        .hint("a CLI may take it for a command of its own, and ask no model; put a word in front");
                }
            }
        }
    }
}
