//! What a workdir lacks of its commit: the answer key, the thing under test, and any skill that an agent would find.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use walkdir::WalkDir;

use super::Subject;
use super::suite::Suite;
use crate::agent::backend;
use crate::input::git::{Commit, WorkTree};
use crate::input::rules;
use crate::input::skill::{self, SKILL_FILE};

/// Where some agent finds a project's own skills and commands, at any depth.
static SKILL_FOLDERS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    const OTHERS: [&str; 6] = [
        ".claude/commands",
        ".gemini/commands",
        ".opencode/command",
        ".opencode/commands",
        ".opencode/skill",
        ".pi/prompts",
    ];
    let own_folders = backend::inherited_names().into_iter().filter(|name| name.starts_with('.'));
    own_folders
        .map(|folder| format!("{}/skills", folder.trim_end_matches("/skills")))
        .chain(OTHERS.map(str::to_owned))
        .collect()
});

/// Those of the `files` of `commit` that the agents of `suite` must not find in their workdirs.
pub fn among(files: &[PathBuf], commit: &Commit, suite: &Suite) -> Vec<PathBuf> {
    let mut own: Vec<_> = suite.key.files.iter().chain(&suite.own_files).cloned().collect();
    let skills = suite.skills.iter().cloned().map(Subject::Skill);
    let subjects =
        skills.chain([Subject::Plugins(suite.plugins.clone())]).chain(suite.rules.clone().map(Subject::Rules));
    own.extend(subjects.chain(suite.other_versions.clone()).flat_map(|subject| paths_of(&subject)));
    let mut own = in_repository_of(commit, &own);
    // A skill may have been in another folder then.
    let folders = files.iter().filter(|file| file.ends_with(SKILL_FILE)).filter_map(|file| file.parent());
    own.extend(
        folders.filter(|folder| suite.skills.iter().any(|skill| folder.ends_with(&**skill.name()))).map(Path::to_owned),
    );

    let is_rules_of_a_profile = |file: &Path| backend::all().any(|backend| file == backend.facts().rules_file);
    let is_withheld = |file: &&PathBuf| {
        let is_of_skills = |part: &Path| SKILL_FOLDERS.iter().any(|folder| part.ends_with(folder));
        file.ancestors().any(|part| own.contains(part) || is_of_skills(part) || part.ends_with(".caliper"))
            || skill::has_spec_name(file)
            || suite.key.forbids(file)
            || (suite.rules.is_some() && (rules::is_rules_place(file) || is_rules_of_a_profile(file)))
    };
    files.iter().filter(is_withheld).cloned().collect()
}

/// The files and folders that `subject` was read from.
fn paths_of(subject: &Subject) -> Vec<PathBuf> {
    if let Subject::Rules(rules) = subject {
        return rules.sources.iter().filter(|file| !rules::is_project_document(file)).cloned().collect();
    }
    // If it is a whole repository, only its instructions can go.
    let parts: &[&str] = if let Subject::Skill(_) = subject { &["", SKILL_FILE] } else { &["", "agents", "commands"] };
    subject.folders().into_iter().flat_map(|(_, folder)| parts.iter().map(|part| folder.join(part))).collect()
}

/// Those of `paths` that are inside the repository of `commit` or inside a clone of it, each from the top of that.
fn in_repository_of(commit: &Commit, paths: &[PathBuf]) -> BTreeSet<PathBuf> {
    let (mut found, mut clones) = (BTreeSet::new(), BTreeMap::new());
    for path in paths.iter().filter(|path| !path.join(".git").exists()) {
        if let Some(tree) = path.parent().and_then(WorkTree::around)
            && *clones.entry(tree.clone()).or_insert_with(|| commit.is_of(&tree))
        {
            found.extend(path.strip_prefix(&tree.top).map(|path| path.components().collect()));
        }
    }
    found
}

/// Removes the skills at the top of `workdir`, which `prepare` may have installed.
pub fn remove_skills(workdir: &Path) -> io::Result<()> {
    let folders = SKILL_FOLDERS.iter().map(|folder| workdir.join(folder)).filter(|folder| folder.exists());
    // What a link leads to may be the user's own.
    let own = |folder: PathBuf| folder.parent().filter(|it| it.is_symlink()).map_or(folder.clone(), Path::to_owned);
    folders.map(own).try_for_each(|path| remove_with_empty_folders(&path, workdir))
}

/// Removes the `withheld` files from a checkout, with the links to them and all that rules files among them import.
pub fn remove(withheld: &[PathBuf], checkout: &Path) -> io::Result<()> {
    let mut files: BTreeSet<_> = withheld.iter().map(|file| checkout.join(file)).collect();
    if withheld.iter().any(|file| rules::is_rules_place(file)) {
        files.extend(rules::files_in(checkout));
    }
    let links = WalkDir::new(checkout).into_iter().flatten().filter(|it| it.path_is_symlink()).map(|it| it.into_path());
    let working_links: Vec<_> = links.filter(|link| link.exists()).collect();
    // Through a link such as `.claude`, an agent would find skills that stand in a folder of another name.
    let leads_to_skills = |link: &&PathBuf| {
        SKILL_FOLDERS
            .iter()
            .any(|folder| link.with_file_name(folder).starts_with(link) && link.with_file_name(folder).exists())
    };
    files.extend(working_links.iter().filter(leads_to_skills).cloned());
    files.iter().try_for_each(|file| remove_with_empty_folders(file, checkout))?;
    working_links.iter().filter(|link| !link.exists()).try_for_each(|link| remove_with_empty_folders(link, checkout))
}

fn remove_with_empty_folders(path: &Path, checkout: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path)?,
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != checkout);
    let _ = folders.try_for_each(fs::remove_dir);
    Ok(())
}
