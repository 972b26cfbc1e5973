//! The thing under test. A variant removes it, replaces it with another version, or edits its text.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::text;
use crate::input::plugin::Plugin;
use crate::input::rules::Rules;
use crate::input::skill::{Origin, Skill};

#[derive(Clone)]
pub enum Subject {
    Skill(Skill),
    /// One or more, which are tested as a whole.
    Plugins(Vec<Arc<Plugin>>),
    Rules(Rules),
}

impl Subject {
    pub fn name(&self) -> String {
        match self {
            Self::Skill(skill) => skill.name().to_string(),
            Self::Plugins(plugins) => text::list(plugins.iter().map(|plugin| &plugin.name)),
            Self::Rules(rules) => rules.name.clone(),
        }
    }

    pub fn plugins(&self) -> &[Arc<Plugin>] {
        if let Self::Plugins(plugins) = self { plugins } else { &[] }
    }

    /// The text of which `--each-section` leaves out parts. Plugins have no one text.
    pub fn body(&self) -> Option<&str> {
        match self {
            Self::Skill(skill) => Some(&skill.front.body),
            Self::Rules(rules) => Some(&rules.text),
            Self::Plugins(_) => None,
        }
    }

    /// The folders that it was read from.
    pub fn folders(&self) -> Vec<(&Origin, &PathBuf)> {
        match self {
            Self::Skill(skill) => vec![(&skill.origin, &skill.folder)],
            _ => self.plugins().iter().map(|plugin| (&plugin.origin, &plugin.folder)).collect(),
        }
    }
}
