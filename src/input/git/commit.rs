//! The files of one commit, from the user's own repository or from a fetched one.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::command::ask_at_once;
use super::{Checkout, CommitId, WorkTree, check_fetched};
use crate::base::{Blamed, Result, host, text};

#[derive(Clone)]
pub struct Commit {
    pub id: CommitId,
    /// What messages call its repository.
    pub repo: String,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Local(WorkTree),
    /// The folder of a checkout in the cache.
    Fetched(PathBuf),
}

impl Commit {
    pub fn local(tree: &WorkTree, id: CommitId) -> Self {
        Self { id, repo: host::file_name(&tree.top).into_owned(), source: Source::Local(tree.clone()) }
    }

    pub fn fetched(checkout: Checkout, repo: &str) -> Self {
        Self { id: checkout.commit, repo: repo.to_owned(), source: Source::Fetched(checkout.folder) }
    }

    /// The user's work tree that has it, unless it was fetched.
    pub fn work_tree(&self) -> Option<&WorkTree> {
        if let Source::Local(tree) = &self.source { Some(tree) } else { None }
    }

    /// Whether `tree` is its repository, or a clone of that.
    pub fn is_of(&self, tree: &WorkTree) -> bool {
        // A clone may be behind, and may write the address in another form.
        let name: Vec<_> =
            self.repo.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).take(2).collect();
        let is_a_remote = || {
            let remotes = ask_at_once(&tree.top, &["remote", "--verbose"]).unwrap_or_default();
            matches!(name[..], [name, owner] if text::has_word(&remotes, &format!("{owner}/{name}")))
        };
        self.work_tree() == Some(tree) || tree.resolve(&self.id.0).is_ok() || is_a_remote()
    }

    /// The paths of its files, from the top of the repository.
    pub async fn files(&self) -> Result<Vec<PathBuf>> {
        let (top, files) = match &self.source {
            Source::Local(tree) => (&tree.top, tree.files_at(&self.id).await?),
            Source::Fetched(folder) => {
                let found = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
                (folder, found.filter(|it| !it.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect())
            }
        };
        Ok(files.iter().filter_map(|file| file.strip_prefix(top).ok()).map(Path::to_owned).collect())
    }

    /// Writes its files into the empty `folder`, or only the `chosen` ones. The path of `folder` must have no links in it.
    pub async fn write_to(&self, folder: &Path, chosen: Option<&[PathBuf]>) -> Result<()> {
        let failure = format!("check out {} of {}", self.id.short(), self.repo);
        match &self.source {
            Source::Local(tree) => tree.check_out(&self.id, chosen, folder).await?,
            Source::Fetched(checkout) => {
                copy(checkout, chosen.unwrap_or(&[PathBuf::new()]), folder).cannot(&failure)?
            }
        }
        for found in WalkDir::new(folder).min_depth(1) {
            let found = found.cannot(&failure)?;
            if !found.path_is_symlink() {
                check_fetched(found.path(), folder, &self.repo).map_err(|error| match self.source {
                    Source::Local(_) => {
                        error.hint("fetch it first, with `git submodule update --init --recursive` or git-lfs")
                    }
                    Source::Fetched(_) => error,
                })?;
            } else if leaves(found.path(), folder) {
                // A stranger's repository could link to any of the user's files.
                fs::remove_file(found.path()).cannot(&failure)?;
            }
        }
        Ok(())
    }
}

fn leaves(link: &Path, folder: &Path) -> bool {
    let named = host::tidy(&link.with_file_name(link.read_link().unwrap_or_default()));
    !named.starts_with(folder) || !host::real(link).starts_with(folder)
}

/// Copies the files and folders at `paths`, with links as links.
fn copy(from: &Path, paths: &[PathBuf], to: &Path) -> io::Result<()> {
    for found in paths.iter().flat_map(|path| WalkDir::new(from.join(path)).follow_root_links(false)) {
        let found = found?;
        let copy = to.join(found.path().strip_prefix(from).map_err(io::Error::other)?);
        fs::create_dir_all(if found.file_type().is_dir() { &copy } else { copy.parent().unwrap_or(to) })?;
        if found.path_is_symlink() {
            symlink(found.path().read_link()?, copy)?;
        } else if found.file_type().is_file() {
            fs::copy(found.path(), copy)?;
        }
    }
    Ok(())
}
