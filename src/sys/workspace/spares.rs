//! Installed skills that attempts have finished with, kept for later attempts.
//!
//! With a whole collection as neighbours, making and removing its files is most of what an attempt
//! costs caliper. Moving a folder and reading it is far cheaper. An agent may have changed a spare,
//! so each is compared with its skill, byte for byte, before it is used again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use crate::limits::MIB;
use crate::sys::bundle::Bundle;
use crate::sys::scratch;

/// The temp folder may be in memory, so the spares stay small.
const MOST_BYTES: u64 = 128 * MIB;

pub struct Spares {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the address of their files, which each holds on to so that no others can get it.
    free: HashMap<usize, Vec<(PathBuf, Arc<Bundle>)>>,
    bytes: u64,
    made: u64,
}

impl Spares {
    /// They are kept in `folder`, which this makes.
    pub fn new(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir(&folder).map(|()| Self { folder, state: Mutex::default() })
    }

    /// Puts exactly `files` at `target`, whose parent must exist.
    pub fn install(&self, files: &Arc<Bundle>, target: &Path) -> io::Result<()> {
        if self.take(files).is_some_and(|spare| fs::rename(spare, target).is_ok()) {
            if files.is_at(target) {
                return Ok(());
            }
            scratch::remove(target);
        }
        fs::create_dir(target).and_then(|()| files.write_to(target))
    }

    /// Takes over the folder in which `files` were installed, if there is room for it.
    pub fn put_back(&self, files: Arc<Bundle>, installed: &Path) {
        let mut state = self.state();
        let spare = self.folder.join(state.made.to_string());
        if state.bytes + files.size() <= MOST_BYTES && fs::rename(installed, &spare).is_ok() {
            state.made += 1;
            state.bytes += files.size();
            state.free.entry(Arc::as_ptr(&files).addr()).or_default().push((spare, files));
        }
    }

    fn take(&self, files: &Arc<Bundle>) -> Option<PathBuf> {
        let mut state = self.state();
        let (spare, _) = state.free.get_mut(&Arc::as_ptr(files).addr())?.pop()?;
        state.bytes -= files.size();
        Some(spare)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        scratch::remove(&self.folder);
    }
}
