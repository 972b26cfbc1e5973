use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Status, output};
use crate::diagnostic::{Problems, Severity};
use crate::error::{Error, Result};
use crate::plan::search::{self, Found};
use crate::plan::suite::{self, Loader};
use crate::skill::{self, AnswerKey, Origin, SKILL_FILE, Skill};
use crate::sys::host;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// Specs, eval files, SKILL.md files, or folders to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The skill that an eval file tests, where its place does not tell
    #[arg(long, value_name = "PATH")]
    skill: Option<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

/// The specs, eval files and skills in `folder`.
fn search(folder: &Path) -> Result<Vec<PathBuf>> {
    let Found { specs, skills } = search::search(folder);
    let found = [specs, skills].concat();
    if found.is_empty() {
        return Err(Error::input(format!("{} holds no *.eval.yaml, evals.json or SKILL.md", folder.display())));
    }
    Ok(found)
}

impl Args {
    /// What the file holds, in a few words. The folders of the skills that it checks go into `seen`.
    fn check(&self, path: &Path, seen: &mut HashSet<PathBuf>, problems: &mut Problems) -> Option<String> {
        if skill::is_markdown(path) {
            let is_new =
                !path.parent().is_some_and(|folder| path.ends_with(SKILL_FILE) && seen.contains(&host::real(folder)));
            let skill = is_new.then(|| Skill::load(path, Origin::Path, &AnswerKey::default(), None, problems))??;
            return Some(format!("the skill `{}`", skill.name()));
        }
        let suite = Loader::default().suite(suite::read_spec(path, self.skill.as_deref(), problems)?, problems);
        suite.check_tasks(problems);
        seen.extend(suite.skills.iter().map(|skill| skill.folder.clone()));
        let mut found = format!(
            "{}, {}",
            text::count(suite.spec.tasks.len(), "task"),
            text::count(suite.spec.skills.len(), "skill")
        );
        for source in &suite.uncached {
            found += &format!("\n  not cached: {source}; `caliper run` fetches it");
        }
        if !suite.uncached.is_empty()
            && suite
                .spec
                .tasks
                .iter()
                .flat_map(|task| &task.activates)
                .any(|activates| activates.names().next().is_some())
        {
            found += "\n  so the names under `activates:` could not be checked";
        }
        Some(found)
    }

    pub fn execute(self) -> Result<Status> {
        let mut status = Status::Done;
        let mut files = Vec::new();
        for path in &self.paths {
            match path.is_dir().then(|| search(path)) {
                None => files.push(path.clone()),
                Some(Ok(found)) => files.extend(found),
                Some(Err(error)) => status = Status::of_error(&error),
            }
        }
        // A skill that a spec declares is checked with that spec.
        files.sort_by_key(|path| skill::is_markdown(path));
        let mut seen = HashSet::new();
        for path in files {
            let mut problems = Problems::default();
            let found = self.check(&path, &mut seen, &mut problems);
            output::show(&problems);
            let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| problems.count(severity));
            let counts = [(errors, "error"), (warnings, "warning")].into_iter().filter(|(count, _)| *count > 0);
            let counts: Vec<_> = counts.map(|(count, noun)| text::count(count, noun)).collect();
            let verdict = match found {
                _ if errors > 0 || (self.strict && warnings > 0) => {
                    status = Status::BadInput;
                    format!("failed, with {}", counts.join(" and "))
                }
                Some(found) if warnings > 0 => format!("valid, with {}: {found}", counts.concat()),
                Some(found) => format!("valid: {found}"),
                None => continue,
            };
            output::page(&text::printable(&format!("{}: {verdict}\n", path.display())), text::Escape::Backslash, None)?;
        }
        Ok(status)
    }
}
