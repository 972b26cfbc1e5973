//! The name of a skill, and the rules for it.

use std::fmt;
use std::ops::Deref;

use crate::base::{Error, Result};

/// A skill's front-matter name, which is safe to use as the name of a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SkillName(String);

impl SkillName {
    pub fn new(name: &str) -> Result<Self> {
        let name = name.trim();
        let unfit = name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\'))
            || matches!(name, "" | "." | "..")
            || name.len() > 255;
        if unfit {
            let name = crate::base::text::excerpt(name, 80);
            return Err(Error::input(format!("the name `{name}` cannot be a folder's name"))
                .hint("a skill is installed under its name: use lower-case letters, digits and hyphens"));
        }
        Ok(Self(name.to_owned()))
    }

    /// Whether it follows the Agent Skills rule for names.
    pub fn is_standard(&self) -> bool {
        let word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
        self.0.len() <= 64 && self.0.split('-').all(word)
    }
}

impl Deref for SkillName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SkillName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
