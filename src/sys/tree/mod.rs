//! What goes into a workdir for one of a task's `files`.

mod git_config;
mod repository;

use std::path::{Component, Path, PathBuf};

use super::bundle::Listing;
use crate::base::{Result, host};

#[derive(Default)]
pub struct Tree {
    /// What is copied from the disk as it is.
    pub listing: Listing,
    /// The files that are written out, by their paths in the workdir.
    pub texts: Vec<(PathBuf, String)>,
    /// The links that stay links, each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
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
            if let Some(target) = target_inside(source, relative) {
                self.links.push((at.join(relative).components().collect(), target));
                return Ok(false);
            }
            Ok(!relative.ends_with(".caliper"))
        })?;
        repositories.iter().try_for_each(|relative| repository::add(&source.join(relative), &at.join(relative), self))
    }

    /// Leaves out the files that are copied from under `sources`, which have their links resolved. Those in a git
    /// repository stay, since git would miss them and has copies of them. It gives their paths in the workdir.
    pub fn leave_out(&mut self, sources: &[PathBuf]) -> Vec<PathBuf> {
        let git_folders = self.listing.folders.iter().filter(|folder| folder.ends_with(".git"));
        let repositories: Vec<_> = git_folders.filter_map(|folder| folder.parent()).collect();
        let mut staying = Vec::new();
        self.listing.files.retain(|file| {
            if !sources.iter().any(|source| host::real(&file.source).starts_with(source)) {
                return true;
            }
            let is_in_a_repository = repositories.iter().any(|top| file.name.starts_with(top) || *top == ".");
            let name: PathBuf = file.name.iter().filter(|part| *part != ".").collect();
            staying.extend(is_in_a_repository.then_some(name));
            is_in_a_repository
        });
        staying
    }
}

/// The target of the link at `relative` in `root`, if it means the same in a copy of `root`.
fn target_inside(root: &Path, relative: &Path) -> Option<PathBuf> {
    let link = root.join(relative);
    let (target, mut reached) = (link.read_link().ok()?, relative.parent()?.to_owned());
    for part in target.components() {
        match part {
            Component::Normal(name) => reached.push(name),
            Component::CurDir => {}
            Component::ParentDir if reached.pop() => {}
            _ => return None,
        }
    }
    // A `..` leads elsewhere if it comes after a link to a folder.
    (!link.exists() || host::real(&link) == host::real(&root.join(reached))).then_some(target)
}
