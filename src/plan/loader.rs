//! Loads the skills that specs declare.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::suite::Suite;
use crate::diagnostic::{Located, Place, Problems};
use crate::error::Result;
use crate::rule::Rule;
use crate::skill::git::{self, Checkout, Revision};
use crate::skill::{self, AnswerKey, Origin, Rules, SKILL_FILE, Skill};
use crate::spec::{SkillSource, Spec};
use crate::sys::host;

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
