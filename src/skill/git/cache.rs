//! Checkouts, keyed by commit: `skills/checkouts/<repository>/<commit>/`.
//!
//! A checkout is built aside and renamed into place, so one that exists is whole, and two runs
//! need no lock. The Python tool's folders all end in a hash, so it never looks in `checkouts`.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use git2::{FileMode, ObjectType, Repository, Tree};
use tempfile::NamedTempFile;

use super::{Checkout, CommitId, Revision};
use crate::error::{Blamed, Error, Result};
use crate::scratch::Scratch;
use crate::{digest, host};

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn of(revision: &Revision) -> Self {
        let name = revision.repo.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(40).collect();
        let key = format!("{name}-{}", &digest::of(&revision.url)[..12]);
        Self { folder: host::cache().join("skills/checkouts").join(key) }
    }

    pub fn checkout(&self, commit: &CommitId) -> Option<Checkout> {
        let folder = self.folder.join(&commit.0).canonicalize().ok()?;
        Some(Checkout { commit: commit.clone(), folder, stale: None })
    }

    fn memo(&self, reference: &str) -> PathBuf {
        self.folder.join(format!("ref-{}", &digest::of(reference)[..16]))
    }

    /// The commit that `reference` meant when the remote was last asked.
    pub fn recall(&self, reference: &str) -> Option<CommitId> {
        CommitId::new(&fs::read_to_string(self.memo(reference)).ok()?)
    }

    /// A read-only cache still serves, so a failure here only costs the offline fallback.
    pub fn remember(&self, reference: &str, commit: &CommitId) {
        if let Ok(mut memo) = NamedTempFile::new_in(&self.folder)
            && memo.write_all(commit.0.as_bytes()).is_ok()
        {
            let _ = memo.persist(self.memo(reference));
        }
    }

    /// An empty folder to fetch into.
    pub fn staging(&self) -> Result<Scratch> {
        let made = fs::create_dir_all(&self.folder).and_then(|()| Scratch::new(&self.folder, ".fetch-"));
        made.cannot(format_args!("write to the skill cache {}", self.folder.display()))
    }

    /// Turns the commit `wanted` of the bare repository `fetched` into a checkout.
    pub fn publish(&self, fetched: &Path, wanted: &str, repo: &str) -> Result<Checkout> {
        let repository = Repository::open_bare(fetched).cannot(format_args!("read {repo}"))?;
        let commit = repository
            .find_commit_by_prefix(wanted)
            .map_err(|_| Error::input(format!("{repo} has no branch, tag or single commit `{wanted}`")))?;
        let id = CommitId(commit.id().to_string());
        let staged = fetched.join("checkout");
        let exported = commit.tree().map_err(Into::into).and_then(|tree| export(&repository, &tree, &staged));
        exported.cannot(format_args!("check out {repo}"))?;
        // Losing the race to another run is as good as winning it.
        let renamed = fs::rename(&staged, self.folder.join(&id.0));
        let missing = || renamed.err().map_or_else(|| "it was removed".to_owned(), |cause| cause.to_string());
        self.checkout(&id).ok_or_else(missing).cannot(format_args!("cache {repo}"))
    }
}

/// Writes the blobs as they are: no filter, hook or attribute of the repository gets a say.
fn export(repository: &Repository, tree: &Tree, to: &Path) -> Result<(), Box<dyn std::error::Error>> {
    fs::create_dir(to)?;
    for entry in tree {
        let name = Path::new(OsStr::from_bytes(entry.name_bytes()));
        if name.file_name() != Some(name.as_os_str()) {
            return Err(format!("the tree has an entry called {}", name.display()).into());
        }
        let path = to.join(name);
        match entry.kind() {
            Some(ObjectType::Tree) => export(repository, &repository.find_tree(entry.id())?, &path)?,
            Some(ObjectType::Blob) => {
                let blob = repository.find_blob(entry.id())?;
                if entry.filemode() == i32::from(FileMode::Link) {
                    symlink(OsStr::from_bytes(blob.content()), path)?;
                } else {
                    let mode = entry.filemode() as u32 & 0o777;
                    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
                    file.write_all(blob.content())?;
                }
            }
            // A submodule's files are not in this repository.
            _ => {}
        }
    }
    Ok(())
}
