//! A set of files held in memory. Every attempt gets the bytes that were hashed, even if the
//! originals are edited while the run goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use walkdir::WalkDir;

use crate::base::limits::{BUNDLE_BYTES, BUNDLE_FILES, MIB};
use crate::base::redact::Redactor;
use crate::base::{Blamed, Error, Result, digest, host};
use crate::sys::generated::Generated;

/// Whether `path` is one of the folders or files that tools make, which are never part of a skill or of what
/// an agent produced.
pub fn is_generated(path: &Path) -> bool {
    let names =
        [".caliper", ".git", "__pycache__", "node_modules", ".venv", ".qwen/tmp", ".DS_Store", "skill-vibe-report"];
    names.iter().any(|name| path.ends_with(name))
}

/// Whether `path` is a folder that [`is_generated`], or one that a build tool has marked as its cache.
pub fn is_generated_or_cache(path: &Path) -> bool {
    is_generated(path) || path.join("CACHEDIR.TAG").exists()
}

/// Whether a file is a report or a results file, of caliper or of the Python tool.
pub fn is_report(path: &Path) -> bool {
    let endings = ["json", "jsonl", "md", "html", "svg", "xml", "txt"];
    path.extension().is_some_and(|end| endings.iter().any(|known| end == *known)) && Generated::at(path).is_some()
}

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

    pub fn write_to(&self, path: &Path) -> io::Result<()> {
        create(path, self.mode)?.write_all(&self.bytes)
    }
}

/// A file that a [`Listing`] has found.
pub struct ListedFile {
    /// Its path in the set.
    pub name: PathBuf,
    pub source: PathBuf,
    pub mode: u32,
}

/// The files and folders of a set, not yet read.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<ListedFile>,
    pub folders: Vec<PathBuf>,
    bytes: u64,
}

impl Listing {
    /// Lists the file or folder `root`, following links, to stand at `at` in the set.
    ///
    /// `keep` is asked about each entry below `root`, with its relative path and its full one.
    pub fn of(root: &Path, at: &Path, keep: impl FnMut(&Path, &Path) -> Result<bool>) -> Result<Self> {
        let mut listing = Self::default();
        listing.add(root, at, keep).map(|()| listing)
    }

    /// Adds the file or folder `root`, as [`Listing::of`] lists it. The limits apply to the whole listing.
    pub fn add(&mut self, root: &Path, at: &Path, mut keep: impl FnMut(&Path, &Path) -> Result<bool>) -> Result<()> {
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
                self.folders.push(name);
            } else if metadata.is_file() {
                self.bytes += metadata.len();
                let mode = metadata.permissions().mode() & 0o777;
                self.files.push(ListedFile { name, source: entry.path().to_owned(), mode });
            }
            if self.files.len() > BUNDLE_FILES || self.folders.len() > BUNDLE_FILES {
                let root = host::shown(root);
                return Err(Error::input(format!("{root} is over the limit of 10,000 files")));
            }
            if self.bytes > BUNDLE_BYTES {
                let (file, root) = (host::shown(entry.path()), host::shown(root));
                let limit = BUNDLE_BYTES / MIB;
                return Err(Error::input(format!("{file} takes {root} over the limit of {limit} MiB")));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Bundle {
    pub files: BTreeMap<PathBuf, File>,
    folders: BTreeSet<PathBuf>,
}

impl Bundle {
    /// Reads what [`Listing::of`] lists.
    pub fn read(root: &Path, at: &Path, keep: impl FnMut(&Path, &Path) -> Result<bool>) -> Result<Self> {
        Self::load(Listing::of(root, at, keep)?)
    }

    pub fn load(Listing { files: listed, folders, .. }: Listing) -> Result<Self> {
        let mut files = BTreeMap::new();
        for ListedFile { name, source, mode } in listed {
            files.insert(name, File::new(fs::read(&source).bad_input(source.display())?, mode));
        }
        Ok(Self { files, folders: folders.into_iter().collect() })
    }

    /// The paths of its files and folders.
    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().chain(&self.folders)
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
            file.write_to(&root.join(name))?;
        }
        Ok(())
    }

    /// Whether the folder `root` holds these files and folders as they were written, and nothing else.
    pub fn is_at(&self, root: &Path) -> bool {
        let is_as_written = |entry: &walkdir::DirEntry| {
            let (name, found) = (entry.path().strip_prefix(root).ok()?, entry.path().symlink_metadata().ok()?);
            let owners_rights = found.mode() & 0o700;
            Some(match self.files.get(name) {
                Some(file) => {
                    let is_alike = found.is_file() && found.nlink() == 1 && found.len() == file.bytes.len() as u64;
                    is_alike && owners_rights == file.mode & 0o700 && fs::read(entry.path()).ok()? == *file.bytes
                }
                None => found.is_dir() && owners_rights == 0o700 && self.folders.contains(name),
            })
        };
        let mut count = 0;
        let mut entries = WalkDir::new(root).follow_root_links(false).into_iter().inspect(|_| count += 1);
        entries.all(|entry| entry.is_ok_and(|entry| is_as_written(&entry) == Some(true)))
            && count == self.files.len() + self.folders.len()
    }

    /// Teaches `redactor` the credentials in its files.
    pub fn learn_secrets(&self, redactor: &Redactor) {
        for (name, file) in self.files.iter().filter(|(name, _)| !name.ancestors().any(is_generated)) {
            redactor.scan_contents(name, &file.bytes);
        }
    }

    pub fn digest(&self) -> String {
        digest_of(self.files.iter().map(|(name, file)| (name.as_path(), file.sha256.as_str(), file.mode)))
    }
}

/// A digest of the paths, the contents and which files are executable, from (path, SHA-256, mode).
pub(super) fn digest_of<'a>(files: impl Iterator<Item = (&'a Path, &'a str, u32)>) -> String {
    digest::short(
        &files.map(|(name, sha256, mode)| json!([name.to_string_lossy(), sha256, mode & 0o100 != 0])).collect(),
    )
}

/// Makes or empties a file, and makes its folder if that is missing.
pub(super) fn create(path: &Path, mode: u32) -> io::Result<fs::File> {
    let open = || OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path);
    open().or_else(|_| fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| open()))
}

fn unreadable(error: &walkdir::Error, root: &Path) -> Error {
    let path = host::shown(error.path().unwrap_or(root));
    match error.io_error() {
        Some(cause) => Error::input(format!("cannot read {path}: {cause}")),
        None => Error::input(format!("{path} is a link loop")).hint("remove the link"),
    }
}
