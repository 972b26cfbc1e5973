//! A bounded view of the files that an attempt created, changed or deleted.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::record::ChangedFile;
use crate::redact::Redactor;
use crate::sys::bundle;
use crate::{skill, text};

const MOST_WALKED: usize = 50_000;
const MOST_LISTED: usize = 50;
const BYTES_A_FILE: usize = 8 * 1024;
const BYTES_IN_ALL: usize = 40 * 1024;
const LARGEST_READ: u64 = 1024 * 1024;

/// Each file's size, inode and modification time.
pub struct Survey(BTreeMap<PathBuf, (u64, u64, i64, i64)>);

impl Survey {
    pub fn of(workdir: &Path) -> Self {
        let entries = WalkDir::new(workdir)
            .follow_root_links(false)
            .into_iter()
            .filter_entry(|entry| !bundle::is_generated(entry.path()));
        let files = entries.flatten().filter(|entry| !entry.file_type().is_dir()).take(MOST_WALKED);
        let stamped = files.filter_map(|entry| {
            let file = fs::symlink_metadata(entry.path()).ok()?;
            Some((
                entry.path().strip_prefix(workdir).ok()?.to_owned(),
                (file.len(), file.ino(), file.mtime(), file.mtime_nsec()),
            ))
        });
        Self(stamped.collect())
    }

    /// What is different now, nearest to the top of the workdir first.
    pub fn changes(&self, workdir: &Path, redactor: &Redactor) -> Vec<ChangedFile> {
        let now = Self::of(workdir);
        let written = now.0.iter().filter(|(path, stamp)| self.0.get(*path) != Some(stamp));
        let written = written.map(|(path, _)| (path, if self.0.contains_key(path) { "changed" } else { "created" }));
        let deleted = self.0.keys().filter(|path| !now.0.contains_key(*path)).map(|path| (path, "deleted"));
        let mut all: Vec<_> = written.chain(deleted).collect();
        all.sort_by_key(|(path, _)| path.components().count());

        let mut room = BYTES_IN_ALL;
        let mut view: Vec<ChangedFile> = Vec::new();
        for &(path, change) in all.iter().take(MOST_LISTED) {
            let (change, content) = match contents(&workdir.join(path)) {
                _ if change == "deleted" => (change.to_owned(), None),
                Ok(_) if room == 0 => (format!("{change}; not shown, for lack of room"), None),
                Ok(text) => (
                    change.to_owned(),
                    Some(text::abridge(&redactor.cleaned(text), room.min(BYTES_A_FILE)).into_owned()),
                ),
                Err(why) => (format!("{change}; {why}"), None),
            };
            room = room.saturating_sub(content.as_ref().map_or(0, String::len));
            view.push(ChangedFile { path: redactor.cleaned(path.to_string_lossy()), change, content });
        }
        if let Some(more @ 1..) = all.len().checked_sub(MOST_LISTED) {
            view.push(ChangedFile {
                path: "…".into(),
                change: format!("{more} more files are not listed"),
                content: None,
            });
        }
        view
    }
}

/// Links are never followed: one could point at any of the user's files.
fn contents(path: &Path) -> Result<String, String> {
    let metadata = fs::symlink_metadata(path).map_err(|cause| cause.to_string())?;
    if !metadata.is_file() {
        return Err("a link or a special file, not shown".into());
    } else if skill::is_private(path) {
        return Err("it may hold credentials, and is not shown".into());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_READ).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    if bytes.contains(&0) {
        return Err(format!("binary, {} bytes", metadata.len()));
    }
    let rest = metadata.len().saturating_sub(LARGEST_READ);
    Ok(String::from_utf8_lossy(&bytes).into_owned()
        + &if rest > 0 { format!("\n[… {rest} bytes cut …]") } else { String::new() })
}
