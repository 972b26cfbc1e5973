//! A spec together with its skills, checked against each other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::diagnostic::{Located, Problems, Source};
use crate::error::{Error, Result};
use crate::skill::git::{self, Checkout, Revision};
use crate::skill::{Origin, Skill};
use crate::spec::{self, SkillSource, Spec, import};
use crate::sys::host;
use crate::text;
use crate::transcript::Planted;

pub struct Suite {
    pub spec: Spec,
    pub skills: Vec<Skill>,
    /// The git sources that are not in the cache. Always empty after [`Suite::fetch`].
    pub uncached: Vec<String>,
    /// The files that this command reads or writes for itself, with links resolved.
    pub own_files: Vec<PathBuf>,
}

/// Reads a spec, or an eval file as one. `skill` says which skill an eval file is for.
pub fn read_spec(path: &Path, skill: Option<&Path>, problems: &mut Problems) -> Option<Spec> {
    let parts = spec_text(path, skill, problems);
    let (source, name, folder) = problems.absorb(None, parts)?;
    let spec = Spec::read(&source, name, &folder, problems)?;
    Some(Spec { path: host::real(path), ..spec })
}

fn spec_text(
    path: &Path,
    skill: Option<&Path>,
    problems: &mut Problems,
) -> Result<(std::sync::Arc<Source>, String, PathBuf)> {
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
        return Ok((Source::new(&shown, text), import.name, import.skill_folder));
    }
    if skill.is_some() {
        return Err(Error::input(format!(
            "--skill is for skill-creator's eval files, and {} is a spec",
            path.display()
        ))
        .hint("a spec names its skills under `skills:`"));
    }
    let folder = host::absolute(path).parent().map(Path::to_owned).unwrap_or_default();
    Ok((Source::read(path)?, spec::name_of(path)?, folder))
}

impl Suite {
    /// Loads the skills without the network, leaving out the git sources that are not cached.
    pub fn offline(spec: Spec, problems: &mut Problems) -> Self {
        Self::assemble(spec, &[], |revision| git::cached(revision).map(Ok), problems)
    }

    /// Fetches the git sources and loads the skills. `hidden` files are never installed.
    pub async fn fetch(spec: Spec, hidden: &[PathBuf], problems: &mut Problems) -> Self {
        let revisions = spec.skills.iter().filter_map(|source| match &source.value {
            SkillSource::Git { revision, .. } => Some(revision),
            SkillSource::Path(_) => None,
        });
        let checkouts = git::fetch_all(&revisions.collect::<Vec<_>>()).await;
        Self::assemble(spec, hidden, |revision| checkouts.get(revision).cloned(), problems)
    }

    fn assemble(
        spec: Spec,
        hidden: &[PathBuf],
        check_out: impl Fn(&Revision) -> Option<Result<Checkout>>,
        problems: &mut Problems,
    ) -> Self {
        let mut key = spec.answer_key();
        let own_files: Vec<_> = hidden.iter().map(|path| host::real(path)).collect();
        key.files.extend(own_files.clone());
        let (mut skills, mut uncached) = (Vec::new(), Vec::new());
        let mut seen = HashMap::new();
        for Located { value: source, place } in &spec.skills {
            let (path, origin) = match source {
                SkillSource::Path(path) => (path.clone(), Origin::Path),
                SkillSource::Git { revision, path } => {
                    let repo = revision.repo.clone();
                    let Some(checkout) = check_out(revision) else {
                        uncached.push(format!("{repo} ({})", path.display()));
                        continue;
                    };
                    let Some(Checkout { commit, folder, stale }) = problems.absorb(Some(place), checkout) else {
                        continue;
                    };
                    if let Some(why) = stale {
                        let message = format!("using the cached commit {}, which may be out of date", commit.short());
                        problems.warn(place, message).hint(why);
                    }
                    if problems.absorb(Some(place), git::check_fetched(&folder.join(path), &folder, &repo)).is_none() {
                        continue;
                    }
                    if !folder.join(path).exists() {
                        let message = format!("{repo} has no {} at {}", path.display(), commit.short());
                        problems.error(place, message).hint("set `path:` to the skill's place in the repository");
                        continue;
                    }
                    (folder.join(path), Origin::Git { repo, commit, checkout: folder })
                }
            };
            let Some(skill) = Skill::load(&path, origin, &key, Some(place), problems) else { continue };
            if let Some(other) = seen.insert(skill.name().to_lowercase(), skill.name().clone()) {
                problems
                    .error(place, format!("the skill `{}` has the same name as `{other}`", skill.name()))
                    .hint("each is installed in a folder of its name, and some file systems ignore case");
            }
            skills.push(skill);
        }
        let suite = Self { spec, skills, uncached, own_files };
        if suite.skills.len() == suite.spec.skills.len() {
            suite.check_names(problems);
        }
        suite
    }

    fn check_names(&self, problems: &mut Problems) {
        let declared: Vec<&str> = self.skills.iter().map(|skill| &**skill.name()).collect();
        for task in &self.spec.tasks {
            for name in task.activates.iter().flatten().filter(|name| !declared.contains(&name.as_str())) {
                problems.error(&name.place, format!("`{}` is not a declared skill", name.value)).hint(text::suggest(
                    name,
                    &declared,
                    "declared skills",
                ));
            }
            let planted = task.history.iter().flat_map(|history| &history.turns);
            for (name, _) in planted.filter_map(invocation).filter(|(name, _)| !declared.contains(name)) {
                problems
                    .warn(&task.name.place, format!("the history invokes /{name}, which is not a declared skill"))
                    .hint("it stays plain text");
            }
        }
    }
}

/// The name and the arguments of a planted `/name arguments`.
pub fn invocation(turn: &Planted) -> Option<(&str, &str)> {
    let Planted::User(text) = turn else { return None };
    let command = text.trim().strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    (!name.is_empty() && !name.contains('/')).then_some((name, arguments.trim()))
}
