//! Folders of installed skills that attempts have finished with, kept for later attempts.
//!
//! With a whole collection as neighbours, making and removing its files is most of what an attempt
//! costs caliper. Moving a folder and reading it is far cheaper. An agent may have changed a spare,
//! so each skill in it is compared with the original, byte for byte, before it is used again.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use crate::base::host;
use crate::sys::bundle::Bundle;
use crate::sys::scratch;

/// The files of each skill, by the name of its folder.
pub type Skills<'a> = BTreeMap<&'a OsStr, &'a Bundle>;

/// The spare folders. There are never more of them than there were attempts at one time.
pub struct Spares {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    free: Vec<PathBuf>,
    made: u64,
}

impl Spares {
    /// Makes `folder`, in which the spares are kept.
    pub fn new(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir(&folder).map(|()| Self { folder, state: Mutex::default() })
    }

    /// Puts `skills` in the folder `target`, beside whatever is there already.
    pub fn install(&self, mut skills: Skills, target: &Path) -> io::Result<()> {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        let spare = if target.exists() { None } else { self.state().free.pop() };
        if let Some(spare) = spare {
            fs::rename(spare, target)?;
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

    /// Takes over a folder in which skills were installed.
    pub fn put_back(&self, installed: &Path) {
        // An agent may have put a link to the user's own skills in its place, or in that of a folder above it.
        let is_own = host::real(installed) == installed
            && installed.metadata().is_ok_and(|folder| folder.is_dir() && folder.mode() & 0o700 == 0o700);
        let mut state = self.state();
        let spare = self.folder.join(state.made.to_string());
        if is_own && fs::rename(installed, &spare).is_ok() {
            state.made += 1;
            state.free.push(spare);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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

impl Drop for Spares {
    fn drop(&mut self) {
        scratch::remove(&self.folder);
    }
}
