//! Where an agent looks for the skills that a user has installed.

use std::path::{Path, PathBuf};

use crate::base::host;

#[derive(Default)]
pub struct SkillPlaces {
    /// The agent's own folder, which exists if the user has ever run it.
    pub home: PathBuf,
    pub roots: Vec<SkillRoot>,
    /// Whether the agent always takes the first of the skills that have one name, in the order of the roots.
    pub has_precedence: bool,
    /// Whether it looks in the folders below a root too.
    pub is_recursive: bool,
    /// Whether it calls a skill by the name of its folder, and not by its `name`.
    pub names_by_folder: bool,
}

/// A folder of skills.
pub enum SkillRoot {
    /// One for all the user's projects.
    User(PathBuf),
    /// One that any project may have, at this path from its top.
    Project(&'static str),
    /// A folder of a plugin, which may itself be a skill.
    Plugin {
        /// What the agent puts before the names of these skills, with a colon.
        prefix: Option<String>,
        folder: PathBuf,
        /// The project that the plugin is installed for, unless it is for all.
        project: Option<PathBuf>,
    },
}

impl SkillRoot {
    /// Several agents share `.agents/skills`, in a project and in the home.
    pub(super) const SHARED_IN_PROJECT: Self = Self::Project(".agents/skills");

    pub(super) fn shared_in_home() -> Self {
        Self::User(host::home().join(".agents/skills"))
    }

    /// The skills of the plugin in `folder`, which is for all projects.
    pub(super) fn of_plugin(prefix: Option<String>, folder: &Path) -> Self {
        Self::Plugin { prefix, folder: folder.join("skills"), project: None }
    }
}

impl SkillPlaces {
    pub fn user_roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().filter_map(|root| if let SkillRoot::User(folder) = root { Some(&**folder) } else { None })
    }
}
