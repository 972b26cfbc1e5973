//! Temporary folders that even a killed caliper does not leave behind for long.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::base::host;

/// Its owner holds a lock on this file, so a folder with a free one has been abandoned.
const LOCK: &str = "caliper.lock";

/// In a folder that is to be kept, this lists the files that must go all the same, each ended by a NUL.
const PRIVATE: &str = "caliper.private";

const RANDOM_LETTERS: usize = 6;

/// A private folder that is removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes a folder in `parent`, after clearing the abandoned ones with the same `prefix`.
    pub fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        for entry in fs::read_dir(parent)?.flatten() {
            if has_name_from(prefix, &entry.file_name().to_string_lossy()) && is_abandoned(&entry) {
                clear(&entry.path());
            }
        }
        let private = Permissions::from_mode(0o700);
        let path = tempfile::Builder::new()
            .prefix(prefix)
            .rand_bytes(RANDOM_LETTERS)
            .permissions(private)
            .tempdir_in(parent)?
            .keep();
        // The file gets its name only once it is locked.
        let lock = tempfile::NamedTempFile::new_in(&path)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(path.join(LOCK))?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves the folder to the user, less the files that are added to the list.
    pub fn keep(&self) -> io::Result<PrivateFiles> {
        File::options().create(true).append(true).open(self.path.join(PRIVATE)).map(PrivateFiles)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        clear(&self.path);
    }
}

/// The files to remove from a kept folder. The list is on disk, so that it outlasts a kill.
pub struct PrivateFiles(File);

impl PrivateFiles {
    /// Adds `path` to the list. Call this before making the file.
    pub fn add(&self, path: &Path) -> io::Result<()> {
        (&self.0).write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())
    }
}

/// Removes a scratch folder or, from one that is kept, only its private files.
fn clear(folder: &Path) {
    let Ok(list) = fs::read(folder.join(PRIVATE)) else { return remove(folder) };
    for path in list.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name))) {
        // An agent may have put a link to the user's own folder in the place of one of its own.
        if path.parent().is_some_and(|parent| host::real(parent).starts_with(folder)) {
            let _ = fs::remove_file(path);
        }
    }
    // Without its lock the folder is never looked at again, so that goes first.
    if fs::remove_file(folder.join(LOCK)).is_ok() {
        let _ = fs::remove_file(folder.join(PRIVATE));
    }
}

/// Whether `name` ends in `prefix` and the random letters.
fn has_name_from(prefix: &str, name: &str) -> bool {
    name.rsplit_once(prefix).is_some_and(|(_, letters)| letters.len() == RANDOM_LETTERS)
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
