//! A set of files held in memory. Every attempt gets the bytes that were hashed, even if the
//! originals are edited while the run goes on.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use walkdir::WalkDir;

use crate::error::{Blamed, Error, Result};
use crate::limits::{BUNDLE_BYTES, BUNDLE_FILES, MIB};
use crate::{digest, host};

/// Folders that tools make, which are never part of a skill or of what an agent produced.
pub const GENERATED: [&str; 6] = [".caliper", ".git", "__pycache__", "node_modules", ".venv", "skill-vibe-report"];

#[derive(Clone, Debug)]
pub struct File {
    pub bytes: Arc<[u8]>,
    pub sha256: String,
    mode: u32,
}

impl File {
    pub fn new(bytes: impl Into<Arc<[u8]>>, mode: u32) -> Self {
        let bytes = bytes.into();
        Self { sha256: digest::of(&bytes), bytes, mode }
    }

    pub fn with_bytes(&self, bytes: &[u8]) -> Self {
        Self::new(bytes, self.mode)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Bundle {
    pub files: BTreeMap<PathBuf, File>,
    folders: Vec<PathBuf>,
}

impl Bundle {
    /// Reads the file or folder `root`, following links, to stand at `at` in the bundle.
    ///
    /// `keep` is asked about each entry below `root`, with its relative path and its full one.
    pub fn read(root: &Path, at: &Path, mut keep: impl FnMut(&Path, &Path) -> Result<bool>) -> Result<Self> {
        let mut bundle = Self::default();
        let mut found = Vec::new();
        let mut total = 0;
        let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let path = match &entry {
                Ok(entry) => entry.path(),
                Err(error) => error.path().unwrap_or(root),
            };
            let relative = path.strip_prefix(root).unwrap_or(path).to_owned();
            if path != root && !keep(&relative, path)? {
                if entry.is_ok_and(|entry| entry.file_type().is_dir()) {
                    walk.skip_current_dir();
                }
                continue;
            }
            let entry = entry.map_err(|error| unreadable(&error, root))?;
            let metadata = fs::metadata(entry.path()).bad_input(entry.path().display())?;
            let name: PathBuf = at.join(relative).components().collect();
            if metadata.is_dir() {
                bundle.folders.push(name);
            } else if metadata.is_file() {
                total += metadata.len();
                found.push((name, entry.path().to_owned(), metadata.permissions().mode() & 0o777));
            }
            if found.len() > BUNDLE_FILES || bundle.folders.len() > BUNDLE_FILES {
                let root = host::shown(root);
                return Err(Error::input(format!("{root} is over the limit of 10,000 files")));
            }
            if total > BUNDLE_BYTES {
                let (file, root) = (host::shown(entry.path()), host::shown(root));
                let limit = BUNDLE_BYTES / MIB;
                return Err(Error::input(format!("{file} takes {root} over the limit of {limit} MiB")));
            }
        }
        for (name, path, mode) in found {
            bundle.files.insert(name, File::new(fs::read(&path).bad_input(path.display())?, mode));
        }
        Ok(bundle)
    }

    /// Adds `other` under the folder `at`. Its files replace those at the same paths.
    pub fn insert_at(&mut self, at: &Path, other: &Self) {
        self.files.extend(other.files.iter().map(|(name, file)| (at.join(name), file.clone())));
        self.folders.extend(other.folders.iter().map(|name| at.join(name)));
    }

    pub fn write_to(&self, root: &Path) -> io::Result<()> {
        for folder in &self.folders {
            fs::create_dir_all(root.join(folder))?;
        }
        for (name, file) in &self.files {
            let path = root.join(name);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            let mut options = OpenOptions::new();
            options.write(true).create(true).truncate(true).mode(file.mode);
            options.open(path)?.write_all(&file.bytes)?;
        }
        Ok(())
    }

    /// A digest of the paths, the contents and which files are executable.
    pub fn digest(&self) -> String {
        let files =
            self.files.iter().map(|(name, file)| json!([name.to_string_lossy(), file.sha256, file.mode & 0o100 != 0]));
        digest::short(&files.collect())
    }
}

fn unreadable(error: &walkdir::Error, root: &Path) -> Error {
    let path = host::shown(error.path().unwrap_or(root));
    match error.io_error() {
        Some(cause) => Error::input(format!("cannot read {path}: {cause}")),
        None => Error::input(format!("{path} is a link loop")).hint("remove the link"),
    }
}
