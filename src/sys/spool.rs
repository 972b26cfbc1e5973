//! Sets of files that may be too large for memory. They are copied into one nameless temporary file
//! as they are hashed, so every attempt gets the bytes that were hashed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bundle::{self, ListedFile};
use super::tree::Tree;
use crate::base::{Blamed, Result, digest};

const CHUNK_BYTES: u64 = 256 * 1024;

/// The temporary file that holds the sets. The default has none and only hashes, for a command that runs nothing.
#[derive(Default)]
pub struct Spool(Option<Arc<File>>);

/// A set of files in a [`Spool`].
pub struct Spooled {
    spool: Option<Arc<File>>,
    files: BTreeMap<PathBuf, Stretch>,
    folders: Vec<PathBuf>,
    links: Vec<(PathBuf, PathBuf)>,
}

/// Where one file's bytes are.
struct Stretch {
    start: u64,
    end: u64,
    sha256: String,
    mode: u32,
}

impl Spool {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        Ok(Self(Some(Arc::new(tempfile::tempfile_in(folder).cannot("make a temporary file")?))))
    }

    pub fn add(&mut self, Tree { listing, texts, links }: Tree) -> Result<Spooled> {
        let mut files = BTreeMap::new();
        for ListedFile { name, source, mode } in listing.files {
            let file = File::open(&source).bad_input(source.display())?;
            files.insert(name, self.copy(file, mode).cannot(format_args!("copy {}", source.display()))?);
        }
        for (name, text) in texts {
            let stretch = self.copy(text.as_bytes(), 0o644).cannot(format_args!("copy {}", name.display()))?;
            files.insert(name, stretch);
        }
        Ok(Spooled { spool: self.0.clone(), files, folders: listing.folders, links })
    }

    fn copy(&self, file: impl Read, mode: u32) -> io::Result<Stretch> {
        let Some(mut spool) = self.0.as_deref() else {
            return Ok(Stretch { start: 0, end: 0, sha256: digest::copy(file, io::sink())?, mode });
        };
        let start = spool.stream_position()?;
        let sha256 = digest::copy(file, spool)?;
        Ok(Stretch { start, end: spool.stream_position()?, sha256, mode })
    }
}

impl Spooled {
    pub fn write_to(&self, root: &Path) -> io::Result<()> {
        let spool = self.spool.as_ref().ok_or_else(|| io::Error::other("the files were only hashed"))?;
        for folder in &self.folders {
            fs::create_dir_all(root.join(folder))?;
        }
        let mut chunk = Vec::new();
        for (name, stretch) in &self.files {
            let path = root.join(name);
            if path.is_symlink() {
                fs::remove_file(&path)?;
            }
            let mut file = bundle::create(&path, stretch.mode)?;
            for offset in (stretch.start..stretch.end).step_by(CHUNK_BYTES as usize) {
                chunk.resize((stretch.end - offset).min(CHUNK_BYTES) as usize, 0);
                spool.read_exact_at(&mut chunk, offset)?;
                file.write_all(&chunk)?;
            }
        }
        for (name, target) in &self.links {
            // It replaces a file of an earlier set.
            let _ = fs::remove_file(root.join(name));
            symlink(target, root.join(name))?;
        }
        Ok(())
    }

    /// The digest of the set. Without links, it equals that of a [`bundle::Bundle`] of the same files.
    pub fn digest(&self) -> String {
        let files = self.files.iter().map(|(name, file)| (name.as_path(), file.sha256.as_str(), file.mode));
        let links = self.links.iter().map(|(name, target)| (name.as_path(), target.to_str().unwrap_or_default(), 0));
        bundle::digest_of(files.chain(links))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::bundle::{Bundle, Listing};

    #[test]
    fn what_is_written_is_what_was_hashed() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let large: Vec<u8> = (0..CHUNK_BYTES * 2 + 7).map(|index| (index % 251) as u8).collect();
        for (name, bytes) in [("empty", &[][..]), ("large", &large), ("small", b"abc")] {
            fs::write(from.path().join(name), bytes).unwrap();
        }
        let list = |root: &Path| Listing::of(root, Path::new(""), |_, _| Ok(true)).unwrap();
        let tree = || Tree { listing: list(from.path()), ..Tree::default() };
        let hashed = Spool::default().add(tree()).unwrap().digest();
        let spooled = Spool::in_folder(to.path()).unwrap().add(tree()).unwrap();
        fs::write(from.path().join("large"), "edited").unwrap();
        spooled.write_to(to.path()).unwrap();
        assert_eq!([spooled.digest(), Bundle::load(list(to.path())).unwrap().digest()], [hashed.clone(), hashed]);
    }
}
