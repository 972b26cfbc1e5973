//! Makes a folder an exact copy of a template.
//!
//! The folder may be the workdir of an earlier attempt, even one at another commit. Then only what differs is written,
//! which is far quicker than to remove and to write every file.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Content, OWN_PATH, StoredFile, Template, entries, replaced};
use crate::base::host;

const FOLDER_MODE: u32 = 0o755;

/// A mark for each file that was written into a folder. A file that still has its mark is as it was written, since the
/// mark holds the time of its last change, which no program can set back.
#[derive(Default)]
pub struct Marks(HashSet<u64>);

#[derive(Default)]
pub struct Copied {
    pub marks: Marks,
    /// The links that lead out of the folder.
    pub outside_links: Vec<PathBuf>,
    /// Whether some file holds the folder's own path.
    pub has_own_path: bool,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn mark(name: &str, file: &StoredFile, found: &Metadata) -> u64 {
    let times = (found.ctime(), found.ctime_nsec(), found.mtime(), found.mtime_nsec());
    hash((name, &file.sha256, file.mode, found.ino(), found.len(), found.mode(), times))
}

impl Template {
    /// Fills `folder`, which has the `earlier` marks. Programs will know it as `seen_as`. Nothing may be running in it.
    pub fn copy_to(&self, folder: &Path, seen_as: &Path, earlier: &Marks) -> io::Result<Copied> {
        let (mut copied, mut wanted) = (Copied::default(), HashSet::new());
        let was_empty = host::entries(folder).next().is_none();
        for entry in entries(&self.list)? {
            let entry = entry?;
            let (name, path) = (&entry.path.0, folder.join(entry.path.decoded()));
            let found = if was_empty { None } else { path.symlink_metadata().ok() };
            wanted.insert(hash(&path));
            match &entry.content {
                Content::Folder => make_folder(&path, found)?,
                Content::Link(target) => {
                    let target = target.decoded();
                    remove(&path, found)?;
                    symlink(&target, &path)?;
                    if !host::tidy(&path.with_file_name(target)).starts_with(folder) {
                        copied.outside_links.push(path);
                    }
                }
                Content::File(file) => {
                    let is_intact =
                        |found: &Metadata| !file.has_own_path && earlier.0.contains(&mark(name, file, found));
                    let found = match found {
                        Some(found) if is_intact(&found) && found.modified()? == file.modified => found,
                        Some(found) if is_intact(&found) => finish(&File::open(&path)?, file)?,
                        found => remove(&path, found).and_then(|()| self.write(&path, file, seen_as))?,
                    };
                    copied.marks.0.insert(mark(name, file, &found));
                    copied.has_own_path |= file.has_own_path;
                }
            }
        }
        if !was_empty {
            remove_all_but(&wanted, folder)?;
        }
        Ok(copied)
    }

    fn write(&self, path: &Path, file: &StoredFile, seen_as: &Path) -> io::Result<Metadata> {
        let object = self.objects.join(&file.sha256);
        let mut copy = File::options().write(true).create_new(true).mode(file.mode).open(path)?;
        if file.has_own_path {
            copy.write_all(&replaced(&fs::read(object)?, OWN_PATH, seen_as.as_os_str().as_bytes()))?;
        } else {
            io::copy(&mut File::open(object)?, &mut copy)?;
        }
        finish(&copy, file)
    }
}

fn finish(copy: &File, file: &StoredFile) -> io::Result<Metadata> {
    copy.set_modified(file.modified)?;
    copy.metadata()
}

fn make_folder(path: &Path, found: Option<Metadata>) -> io::Result<()> {
    match found {
        Some(found) if found.is_dir() && found.mode() & 0o7777 == FOLDER_MODE => return Ok(()),
        Some(found) if found.is_dir() => {}
        found => remove(path, found).and_then(|()| fs::create_dir(path))?,
    }
    fs::set_permissions(path, Permissions::from_mode(FOLDER_MODE))
}

/// Removes what was `found` at `path`, if anything was.
fn remove(path: &Path, found: Option<Metadata>) -> io::Result<()> {
    match found {
        Some(found) if found.is_dir() => fs::remove_dir_all(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}

/// `wanted` has the hashes of the paths that stay.
fn remove_all_but(wanted: &HashSet<u64>, folder: &Path) -> io::Result<()> {
    let mut walk = WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(found) = walk.next().transpose()? {
        if !wanted.contains(&hash(found.path())) {
            if found.file_type().is_dir() {
                walk.skip_current_dir();
            }
            remove(found.path(), Some(found.path().symlink_metadata()?))?;
        }
    }
    Ok(())
}
