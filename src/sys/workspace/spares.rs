//! Folders that attempts have finished with, kept for later attempts.
//!
//! With a large repository, or a whole collection as neighbours, making and removing files is most of what an attempt
//! costs caliper. Moving a folder and checking it is far cheaper. An agent may have changed a spare, so all in it is
//! checked before it is used again.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use crate::base::host;
use crate::sys::bundle::Bundle;
use crate::sys::scratch;
use crate::sys::template::{Copied, Marks, Template};

/// The files of each skill, by the name of its folder.
pub type Skills<'a> = BTreeMap<&'a OsStr, &'a Bundle>;

/// Spare folders, each with what is known of it. There are never more of them than there were attempts at one time.
pub struct Spares<T> {
    folder: PathBuf,
    state: Mutex<State<T>>,
}

struct State<T> {
    free: Vec<(PathBuf, T)>,
    made: u64,
}

impl<T> Spares<T> {
    /// Makes `folder`, in which the spares are kept.
    pub fn new(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir(&folder).map(|()| Self { folder, state: Mutex::new(State { free: Vec::new(), made: 0 }) })
    }

    /// Moves a spare to `target`, which must be missing or empty, and gives what is known of it.
    fn take(&self, target: &Path) -> io::Result<Option<T>> {
        let spare = self.state().free.pop();
        spare.map(|(spare, known)| fs::rename(spare, target).map(|()| known)).transpose()
    }

    /// Takes over a folder that an attempt has `used`.
    pub fn put_back(&self, used: &Path, known: T) {
        // An agent may have put a link to the user's own files in its place, or in that of a folder above it.
        let is_own = host::real(used) == used
            && used.metadata().is_ok_and(|folder| folder.is_dir() && folder.mode() & 0o700 == 0o700);
        let mut state = self.state();
        let spare = self.folder.join(state.made.to_string());
        if is_own && fs::rename(used, &spare).is_ok() {
            state.made += 1;
            state.free.push((spare, known));
        }
    }

    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Spares<Marks> {
    /// Makes the empty folder `target` a copy of `template`. Programs will know it as `seen_as`.
    pub fn copy(&self, template: &Template, target: &Path, seen_as: &Path) -> io::Result<Copied> {
        if let Some(marks) = self.take(target)? {
            match template.copy_to(target, seen_as, &marks) {
                Ok(copied) => return Ok(copied),
                Err(_) => scratch::remove(target),
            }
            fs::create_dir(target)?;
        }
        template.copy_to(target, seen_as, &Marks::default())
    }
}

impl Spares<()> {
    /// Puts `skills` in the folder `target`, beside whatever is there already.
    pub fn install(&self, mut skills: Skills, target: &Path) -> io::Result<()> {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        if !target.exists() && self.take(target)?.is_some() {
            match keep_only_intact(target, &skills) {
                Ok(intact) => skills.retain(|name, _| !intact.contains(name)),
                Err(_) => scratch::remove(target),
            }
        }
        for (name, files) in skills {
            let folder = target.join(name);
            fs::create_dir_all(target)?;
            fs::create_dir(&folder)?;
            files.write_to(&folder)?;
        }
        Ok(())
    }
}

/// Removes all from `folder` that is not exactly one of `skills`, and names those that are left.
fn keep_only_intact<'a>(folder: &Path, skills: &Skills<'a>) -> io::Result<Vec<&'a OsStr>> {
    let mut intact = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match skills.get_key_value(&*entry.file_name()) {
            Some((name, files)) if files.is_at(&entry.path()) => intact.push(*name),
            _ if entry.file_type()?.is_dir() => fs::remove_dir_all(entry.path())?,
            _ => fs::remove_file(entry.path())?,
        }
    }
    Ok(intact)
}

impl<T> Drop for Spares<T> {
    fn drop(&mut self) {
        scratch::remove(&self.folder);
    }
}
