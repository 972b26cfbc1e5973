//! A rules file such as `CLAUDE.md`, which `decay` can test in place of a skill.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{Error, Result, host, text};

#[derive(Clone, Debug)]
pub struct Rules {
    /// The absolute path of the file.
    pub path: PathBuf,
    pub text: Arc<str>,
}

impl Rules {
    pub fn read(path: &Path) -> Result<Self> {
        let text = text::read(path)?;
        if text.trim().is_empty() {
            return Err(Error::input(format!("{} is empty", path.display())));
        }
        Ok(Self { path: host::absolute(path), text: text.into() })
    }

    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }
}
