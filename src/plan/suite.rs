//! A spec together with its skills, checked against each other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Located, Problems, Source};
use crate::error::{Error, Result};
use crate::rule::Rule;
use crate::skill::{AnswerKey, Rules, Skill};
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
    /// The git sources that are not in the cache. Always empty once they are fetched.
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
