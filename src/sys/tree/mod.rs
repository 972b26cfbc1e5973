//! What goes into a workdir for one of a task's `files`.

mod git_config;
mod repository;

use std::path::{Path, PathBuf};

use super::bundle::Listing;
use crate::error::Result;

#[derive(Default)]
pub struct Tree {
    /// What is copied from the disk as it is.
    pub listing: Listing,
    /// The files that are written out, by their paths in the workdir.
    pub texts: Vec<(PathBuf, String)>,
}

impl Tree {
    /// Adds the file or folder `source`, to stand at `at` in the workdir.
    pub fn add(&mut self, source: &Path, at: &Path) -> Result<()> {
        if at.ends_with(".git") || repository::is_at(source) {
            return repository::add(source, at, self);
        }
        let mut repositories = Vec::new();
        self.listing.add(source, at, |relative, path| {
            if repository::is_at(path) {
                repositories.push(relative.to_owned());
                return Ok(false);
            }
            Ok(!relative.ends_with(".caliper"))
        })?;
        repositories.iter().try_for_each(|relative| repository::add(&source.join(relative), &at.join(relative), self))
    }
}
