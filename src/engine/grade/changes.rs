//! Which files of a workdir were created, changed or deleted.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::base::limits::MIB;
use crate::sys::{bundle, untrusted};

/// The most text that is held of a workdir while the agent works, so that its changes can be shown.
const REMEMBERED_BYTES: u64 = 8 * MIB;

pub struct WorkdirState {
    /// Each file's size, inode and modification time.
    stamps: BTreeMap<PathBuf, (u64, u64, i64, i64)>,
    texts: BTreeMap<PathBuf, String>,
}

pub struct FileChange {
    /// The path is relative to the workdir.
    pub path: PathBuf,
    /// "created", "changed", "deleted" or "unchanged".
    pub verb: &'static str,
    /// `None` for a file that is gone.
    pub bytes: Option<u64>,
    /// The text that a changed file had, if that is known.
    pub earlier_text: Option<String>,
}

fn is_made_by_a_tool(path: &Path, is_folder: bool) -> bool {
    bundle::is_generated(path)
        || (is_folder && (bundle::is_generated_or_cache(path) || path.join("pyvenv.cfg").exists()))
}

impl WorkdirState {
    pub fn of(workdir: &Path) -> Self {
        let entries = WalkDir::new(workdir)
            .follow_root_links(false)
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_made_by_a_tool(entry.path(), entry.file_type().is_dir()));
        let stamped = entries.flatten().filter(|entry| !entry.file_type().is_dir()).filter_map(|entry| {
            let file = entry.path().symlink_metadata().ok()?;
            Some((
                entry.path().strip_prefix(workdir).ok()?.to_owned(),
                (file.len(), file.ino(), file.mtime(), file.mtime_nsec()),
            ))
        });
        Self { stamps: stamped.collect(), texts: BTreeMap::new() }
    }

    /// The state with the text of the files as well, the smallest first, for as many as there is room.
    pub fn with_texts(workdir: &Path) -> Self {
        let (mut state, mut room) = (Self::of(workdir), REMEMBERED_BYTES);
        let mut by_size: Vec<_> = state.stamps.iter().map(|(path, stamp)| (stamp.0, path)).collect();
        by_size.sort();
        for (bytes, path) in by_size {
            let Some(rest) = room.checked_sub(bytes) else { break };
            let text = untrusted::read(&workdir.join(path), bytes).ok().and_then(|it| String::from_utf8(it).ok());
            state.texts.extend(text.map(|text| (path.clone(), text)));
            room = rest;
        }
        state
    }

    /// The files that were there and still are as they were.
    pub fn untouched(&self, workdir: &Path) -> impl Iterator<Item = PathBuf> {
        let now = Self::of(workdir).stamps.into_iter();
        now.filter(|(path, stamp)| self.stamps.get(path) == Some(stamp)).map(|(path, _)| workdir.join(path))
    }

    /// What is different now. Files that are there come before those that are gone, and then those
    /// nearest to the top of the workdir.
    pub fn changes(&self, workdir: &Path) -> Vec<FileChange> {
        let now = Self::of(workdir);
        let mut changes = Vec::new();
        for (path, stamp) in now.stamps.iter().filter(|(path, stamp)| self.stamps.get(*path) != Some(stamp)) {
            let verb = if self.stamps.contains_key(path) { "changed" } else { "created" };
            changes.push(FileChange {
                path: path.clone(),
                verb,
                bytes: Some(stamp.0),
                earlier_text: self.texts.get(path).cloned(),
            });
        }
        for path in self.stamps.keys().filter(|path| !now.stamps.contains_key(*path)) {
            changes.push(FileChange { path: path.clone(), verb: "deleted", bytes: None, earlier_text: None });
        }
        changes.sort_by_key(|change| (change.bytes.is_none(), change.path.components().count()));
        changes
    }

    /// Lists the `shown` files that are still as they were, and then the changes.
    pub fn changes_and(&self, shown: &[PathBuf], workdir: &Path) -> Vec<FileChange> {
        let changes = self.changes(workdir);
        let is_shown = |path: &&PathBuf| shown.iter().any(|wanted| workdir.join(wanted) == workdir.join(path));
        let kept = self.stamps.keys().filter(is_shown).filter(|path| changes.iter().all(|file| file.path != **path));
        let unchanged = kept.map(|path| FileChange {
            path: path.clone(),
            verb: "unchanged",
            bytes: Some(self.stamps[path].0),
            earlier_text: None,
        });
        unchanged.collect::<Vec<_>>().into_iter().chain(changes).collect()
    }
}
