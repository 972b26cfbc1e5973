//! What a workdir lacks of its commit: the answer key, the thing under test, and any skill that an agent would find.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::suite::Suite;
use crate::input::git::WorkTree;
use crate::input::rules;
use crate::input::skill::{self, SKILL_FILE};

/// Where some agent finds a project's own skills and commands, at any depth.
const SKILL_FOLDERS: [&str; 13] = [
    ".agents/skills",
    ".claude/commands",
    ".claude/skills",
    ".codex/skills",
    ".gemini/commands",
    ".gemini/skills",
    ".github/skills",
    ".opencode/command",
    ".opencode/commands",
    ".opencode/skill",
    ".opencode/skills",
    ".pi/prompts",
    ".pi/skills",
];

/// Those of a commit's `files` that the agents of `suite` must not find in their workdirs.
pub fn among(files: &[PathBuf], suite: &Suite) -> Vec<PathBuf> {
    let mut own: Vec<_> = suite.key.files.iter().chain(&suite.own_files).cloned().collect();
    for skill in &suite.skills {
        // If the skill is a whole repository, only its main file can go.
        own.extend([skill.folder.clone(), skill.folder.join(SKILL_FILE)]);
    }
    let of_rules = suite.rules.iter().flat_map(|it| it.sources.iter().filter(|file| !rules::is_project_document(file)));
    own.extend(of_rules.cloned());
    // A clone of the user's repository has them at the same paths.
    let own: BTreeSet<_> = own.iter().filter_map(|path| path_in_its_repository(path)).collect();

    let is_withheld = |file: &&PathBuf| {
        let is_of_skills = |part: &Path| SKILL_FOLDERS.iter().any(|folder| part.ends_with(folder));
        file.ancestors().any(|part| own.contains(part) || is_of_skills(part) || part.ends_with(".caliper"))
            || skill::has_spec_name(file)
            || suite.key.forbids(file)
            || (suite.rules.is_some() && rules::is_rules_place(file))
    };
    files.iter().filter(is_withheld).cloned().collect()
}

/// It is `None` for the top of a repository, and for a path that is in none.
fn path_in_its_repository(path: &Path) -> Option<PathBuf> {
    let top = WorkTree::around(path.parent()?).filter(|_| !path.join(".git").exists())?.top;
    path.strip_prefix(top).ok().map(Path::to_owned)
}

/// Removes the `withheld` files from a checkout, with the links to them and all that rules files among them import.
pub fn remove(withheld: &[PathBuf], checkout: &Path) -> io::Result<()> {
    let mut files: BTreeSet<_> = withheld.iter().map(|file| checkout.join(file)).collect();
    if withheld.iter().any(|file| rules::is_rules_place(file)) {
        files.extend(rules::files_in(checkout));
    }
    let links =
        || WalkDir::new(checkout).into_iter().flatten().filter(|it| it.path_is_symlink()).map(|it| it.into_path());
    // Through a link such as `.claude`, an agent would find skills that stand in a folder of another name.
    let leads_to_skills = |link: &PathBuf| {
        SKILL_FOLDERS
            .iter()
            .any(|folder| link.with_file_name(folder).starts_with(link) && link.with_file_name(folder).exists())
    };
    files.extend(links().filter(leads_to_skills));
    let working_links: Vec<_> = links().filter(|link| link.exists()).collect();
    files.iter().try_for_each(|file| remove_with_empty_folders(file, checkout))?;
    working_links.iter().filter(|link| !link.exists()).try_for_each(|link| remove_with_empty_folders(link, checkout))
}

fn remove_with_empty_folders(path: &Path, checkout: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        // This is a submodule.
        Ok(found) if found.is_dir() => fs::remove_dir_all(path)?,
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != checkout);
    let _ = folders.try_for_each(fs::remove_dir);
    Ok(())
}
