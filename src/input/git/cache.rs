//! Checkouts, keyed by commit: `skills/checkouts/<repository>/<commit>.v2/`.
//!
//! A checkout is built aside and renamed into place, so one that exists is whole, and two runs
//! need no lock. The Python tool's folders all end in a hash, so it never looks in `checkouts`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{Checkout, CommitId, Revision};
use crate::base::{Blamed, Result, digest, host};
use crate::sys::scratch::Scratch;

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

    /// A folder that is named after the commit alone is from caliper 0.1, which left no trace of a
    /// submodule. It cannot be checked, so it is not used.
    fn place_of(&self, commit: &CommitId) -> PathBuf {
        self.folder.join(format!("{commit}.v2"))
    }

    pub fn checkout(&self, commit: &CommitId) -> Option<Checkout> {
        let folder = self.place_of(commit).canonicalize().ok()?;
        Some(Checkout { commit: commit.clone(), folder, stale: None })
    }

    fn memo(&self, reference: &str) -> PathBuf {
        self.folder.join(format!("ref-{}", &digest::of(reference)[..16]))
    }

    /// The commit that `reference` meant when the remote was last asked.
    pub fn recall(&self, reference: &str) -> Option<CommitId> {
        CommitId::new(&fs::read_to_string(self.memo(reference)).ok()?)
    }

    /// Records the commit that `reference` means. A failure is ignored, since it only costs the offline fallback.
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

    /// Moves the folder `files`, which is in a staging folder, into place as the checkout of `commit`.
    pub fn publish(&self, files: &Path, commit: &CommitId, repo: &str) -> Result<Checkout> {
        // Losing the race to another run is as good as winning it.
        let renamed = fs::rename(files, self.place_of(commit));
        let missing = || renamed.err().map_or_else(|| "it was removed".to_owned(), |cause| cause.to_string());
        self.checkout(commit).ok_or_else(missing).cannot(format_args!("cache {repo}"))
    }
}
