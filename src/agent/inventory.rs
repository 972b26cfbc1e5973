//! The skills that the user has installed for an agent, in their home, their projects and their plugins.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use walkdir::WalkDir;

use super::backend::{self, SkillPlaces, SkillRoot};
use crate::base::diagnostic::{Problems, Source};
use crate::base::{digest, host, text};
use crate::input::skill::{self, FrontMatter, SKILL_FILE};
use crate::sys::bundle;

const DEEPEST_FOLDER: usize = 6;

/// Only its `SKILL.md` is read, since a user may have hundreds of skills with large files.
pub struct InstalledSkill {
    /// Its `name`, after that of its plugin if the agent adds that.
    pub name: String,
    /// The same with the name of its folder, which some agents go by.
    pub alias: String,
    pub description: String,
    pub folder: PathBuf,
    /// The folder in which the agent has it, unless it has it everywhere.
    pub project: Option<PathBuf>,
    pub is_for_users_only: bool,
    /// Whether its author asks for it to be offered only beside certain files.
    pub is_conditional: bool,
    /// When it was installed or last edited.
    pub changed: Timestamp,
    /// The hash of its `SKILL.md`.
    pub digest: String,
}

impl InstalledSkill {
    fn read(folder: PathBuf, prefix: Option<&str>, project: Option<&Path>) -> Option<Self> {
        let (file, problems) = (folder.join(SKILL_FILE), &mut Problems::default());
        let source = skill::completed(Source::read(&file).ok()?, &host::file_name(&folder), problems);
        let front = FrontMatter::read(&source, None, problems)?;
        let prefix = prefix.map(|plugin| format!("{plugin}:")).unwrap_or_default();
        let changes = [file.metadata(), folder.symlink_metadata()]
            .into_iter()
            .flatten()
            .map(|it| (it.ctime(), it.ctime_nsec() as i32));
        Some(Self {
            name: format!("{prefix}{}", front.name.value),
            alias: format!("{prefix}{}", host::file_name(&folder)),
            description: text::squash(&front.description),
            project: project.map(Path::to_owned),
            is_for_users_only: front.is_for_users_only(),
            is_conditional: front.keys.get("paths").is_some(),
            changed: changes.max().and_then(|(seconds, nanoseconds)| Timestamp::new(seconds, nanoseconds).ok())?,
            digest: digest::of(&source.text),
            folder,
        })
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.alias == name
    }

    /// Whether an agent that is started in `folder` has it.
    pub fn is_available_in(&self, folder: &Path) -> bool {
        self.project.as_ref().is_none_or(|project| folder.starts_with(project))
    }

    /// Whether there is a folder in which the agent has both skills.
    pub fn meets(&self, other: &Self) -> bool {
        let reaches = |one: &Self, other: &Self| other.project.as_ref().is_none_or(|it| one.is_available_in(it));
        reaches(self, other) || reaches(other, self)
    }
}

/// The skills that an agent with these `places` has when it is started in any of `folders`, in its order of precedence.
pub fn of(places: &SkillPlaces, folders: &[&Path]) -> Vec<InstalledSkill> {
    let (projects, mut skills) = (projects_around(folders), Vec::new());
    for root in &places.roots {
        let mut add = |root: &Path, prefix: Option<&str>, project: Option<&Path>| {
            let found = skill_folders(root, places.is_recursive).into_iter();
            skills.extend(found.filter_map(|folder| InstalledSkill::read(folder, prefix, project)));
        };
        match root {
            SkillRoot::User(root) => add(root, None, None),
            // The innermost project comes first.
            SkillRoot::Project(path) => projects.iter().rev().for_each(|it| add(&it.join(path), None, Some(it))),
            SkillRoot::Plugin { project: Some(project), .. } if !projects.contains(&**project) => {}
            SkillRoot::Plugin { prefix, folder, project } => add(folder, prefix.as_deref(), project.as_deref()),
        }
    }
    if places.names_by_folder {
        // To such an agent, a copy of a skill in a folder of another name is another skill.
        let is_ambiguous =
            |skill: &InstalledSkill| skills.iter().any(|it| (it.name == skill.name) != (it.alias == skill.alias));
        for index in (0..skills.len()).filter(|&index| is_ambiguous(&skills[index])).collect::<Vec<_>>() {
            skills[index].name = skills[index].alias.clone();
        }
    }
    skills
}

/// The skills that any agent has when it is started in any of `folders`.
pub fn of_every_agent(folders: &[&Path]) -> Vec<InstalledSkill> {
    backend::all().flat_map(|backend| of(&backend.skill_places(), folders)).collect()
}

/// The folder of the skill that an agent has under `name` in the current folder.
pub fn folder_of(name: &str) -> Option<PathBuf> {
    of_every_agent(&[&host::real(".".as_ref())])
        .into_iter()
        .find(|skill| skill.is_called(name))
        .map(|skill| skill.folder)
}

/// Each of `folders` and those above it, up to the top of its repository. The home is no project.
fn projects_around<'a>(folders: &[&'a Path]) -> BTreeSet<&'a Path> {
    let (home, mut projects) = (host::real(&host::home()), BTreeSet::new());
    for folder in folders.iter().filter(|folder| folder.is_absolute()) {
        for above in folder.ancestors().take_while(|above| host::real(above) != home) {
            if !projects.insert(above) || above.join(".git").exists() {
                break;
            }
        }
    }
    projects
}

fn skill_folders(root: &Path, is_recursive: bool) -> Vec<PathBuf> {
    let depth = if is_recursive { DEEPEST_FOLDER } else { 1 };
    let mut walk = WalkDir::new(root).follow_links(true).max_depth(depth).sort_by_file_name().into_iter();
    let mut folders = Vec::new();
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        // Codex keeps its own skills in a hidden folder.
        let is_hidden = host::file_name(entry.path()).starts_with('.') || bundle::is_generated_or_cache(entry.path());
        if entry.depth() > 0 && is_hidden {
            walk.skip_current_dir();
        } else if entry.path().join(SKILL_FILE).is_file() {
            walk.skip_current_dir();
            folders.push(entry.into_path());
        }
    }
    folders
}
