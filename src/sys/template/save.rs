//! Stores a folder as a template.
//!
//! Tools write the folder's own path into what they build, as `pip install -e` does. In a copy, that would lead the
//! tests to the original's code and not to the agent's. So each copy gets its own path in those places.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::{Content, EncodedPath, Entry, OWN_PATH, StoredFile, Template, replaced};
use crate::base::digest;
use crate::base::limits::MIB;

/// A larger file is taken to be no text.
const LARGEST_TEXT_BYTES: u64 = 8 * MIB;

pub fn save(folder: &Path, Template { list, objects, .. }: &Template) -> io::Result<()> {
    let mut lines = BufWriter::new(NamedTempFile::new_in(objects)?);
    for found in WalkDir::new(folder).min_depth(1) {
        let found = found?;
        let (path, metadata) = (found.path(), found.path().symlink_metadata()?);
        let content = if metadata.is_dir() {
            Content::Folder
        } else if metadata.is_symlink() {
            Content::Link(EncodedPath::of(&target_in_a_copy(path, folder)?))
        } else if metadata.is_file() {
            Content::File(store(path, &metadata, folder, objects)?)
        } else {
            // A socket or a pipe belongs to a program that has ended.
            continue;
        };
        let path = EncodedPath::of(path.strip_prefix(folder).unwrap_or(path));
        writeln!(lines, "{}", serde_json::to_string(&Entry { path, content })?)?;
    }
    // Only a whole list gets its name.
    lines.into_inner()?.persist(list)?;
    Ok(())
}

/// The target of `link`, which is made relative if it is an absolute path into `folder`.
fn target_in_a_copy(link: &Path, folder: &Path) -> io::Result<PathBuf> {
    let target = link.read_link()?;
    let relative =
        link.parent().filter(|_| target.starts_with(folder)).and_then(|it| pathdiff::diff_paths(&target, it));
    Ok(relative.map_or(target, |relative| Path::new(".").join(relative)))
}

fn store(path: &Path, metadata: &Metadata, folder: &Path, objects: &Path) -> io::Result<StoredFile> {
    let (own_path, mut start) = (folder.as_os_str().as_bytes(), Vec::new());
    File::open(path)?.take(LARGEST_TEXT_BYTES).read_to_end(&mut start)?;
    let is_whole = metadata.len() <= LARGEST_TEXT_BYTES;
    let has_own_path = is_whole && memchr::memmem::find(&start, own_path).is_some() && !start.contains(&0);
    if has_own_path {
        start = replaced(&start, own_path, OWN_PATH);
    }
    let (sha256, bytes) = match is_whole {
        true => (digest::of(&start), start.len() as u64),
        false => (digest::copy(File::open(path)?, io::sink())?, metadata.len()),
    };
    let object = objects.join(&sha256);
    if !fs::metadata(&object).is_ok_and(|stored| stored.len() == bytes) {
        let mut copy = NamedTempFile::new_in(objects)?;
        if is_whole {
            copy.write_all(&start)?;
        } else {
            io::copy(&mut File::open(path)?, copy.as_file_mut())?;
        }
        copy.persist(object)?;
    }
    let (mode, modified) = (metadata.permissions().mode() & 0o777, metadata.modified()?);
    Ok(StoredFile { sha256, bytes, mode, modified, has_own_path })
}
