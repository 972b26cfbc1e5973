//! Temporary folders that even a killed caliper does not leave behind for long.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Its owner holds a lock on this file, so a folder with a free one has been abandoned.
const LOCK: &str = "caliper.lock";

/// A private folder that is removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    lock: Option<File>,
}

impl Scratch {
    /// Makes a folder in `parent`, after clearing the abandoned ones with the same `prefix`.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        for entry in fs::read_dir(parent)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(prefix) && is_abandoned(&entry) {
                remove(&entry.path());
            }
        }
        let private = Permissions::from_mode(0o700);
        let path = tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent)?.keep();
        // The file gets its name only once it is locked.
        let lock = tempfile::NamedTempFile::new_in(&path)?;
        lock.as_file().lock()?;
        Ok(Self { lock: Some(lock.persist(path.join(LOCK))?), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves the folder to the user: neither this run nor a later one removes it.
    pub fn keep(&mut self) -> io::Result<()> {
        fs::remove_file(self.path.join(LOCK))?;
        self.lock = None;
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.lock.is_some() {
            remove(&self.path);
        }
    }
}

fn is_abandoned(entry: &fs::DirEntry) -> bool {
    let me = rustix::process::geteuid().as_raw();
    entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == me)
        && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
}

/// Removes a folder as far as possible, read-only subfolders included.
pub fn remove(folder: &Path) {
    fn unlock(folder: &Path) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(|e| e.file_type().is_ok_and(|t| t.is_dir())).for_each(|e| unlock(&e.path()));
    }
    if fs::remove_dir_all(folder).is_err() {
        unlock(folder);
        let _ = fs::remove_dir_all(folder);
    }
}
