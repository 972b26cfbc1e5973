//! What goes into a workdir for one of a task's `files`.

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
        self.listing.add(source, at, |relative, _| Ok(!relative.ends_with(".caliper")))
    }
}
