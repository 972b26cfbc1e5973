//! Where an agent looks for the skills that a user has installed.

use std::path::{Path, PathBuf};

use crate::base::host;

#[derive(Default)]
pub struct SkillPlaces {
    pub roots: Vec<SkillRoot>,
}

/// A folder of skills.
pub enum SkillRoot {
    /// One for all the user's projects.
    User(PathBuf),
    /// One that any project may have, at this path from its top.
    Project(&'static str),
}

impl SkillRoot {
    /// The folder that several agents share.
    pub(super) const SHARED_IN_PROJECT: Self = Self::Project(".agents/skills");

    pub(super) fn shared_in_home() -> Self {
        Self::User(host::home().join(".agents/skills"))
    }
}

impl SkillPlaces {
    pub fn user_roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().filter_map(|root| if let SkillRoot::User(folder) = root { Some(&**folder) } else { None })
    }
}
