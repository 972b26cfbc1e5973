//! A workdir that is built once, kept in the cache, and copied for each attempt.
//!
//! A template is a list of entries, each on a line of JSON, and is never held in memory. The files' bytes are stored by
//! their hashes, so the templates of many commits share nearly all of them.

mod cache;
mod copy;
mod save;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

pub use cache::Slot;
pub use copy::{Copied, Marks};

/// Stands for the workdir's own path in a stored text. No text has a NUL of its own.
const OWN_PATH: &[u8] = b"\0workdir\0";

#[derive(Clone)]
pub struct Template {
    list: PathBuf,
    objects: PathBuf,
    /// None of its files is newer than this.
    pub opened: SystemTime,
    /// While this is open, no other command removes anything from the cache.
    _lock: Arc<File>,
}

/// A folder comes before all that is in it.
#[derive(Serialize, Deserialize)]
struct Entry {
    path: EncodedPath,
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Folder,
    File(StoredFile),
    Link(EncodedPath),
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    sha256: String,
    bytes: u64,
    mode: u32,
    /// Build tools go by this to tell what is up to date.
    modified: SystemTime,
    /// Whether it holds [`OWN_PATH`].
    has_own_path: bool,
}

/// A path with percent signs for the bytes that JSON could not hold.
#[derive(Serialize, Deserialize)]
struct EncodedPath(String);

impl EncodedPath {
    fn of(path: &Path) -> Self {
        Self(percent_encode(path.as_os_str().as_bytes(), &const { CONTROLS.add(b'%') }).to_string())
    }

    fn decoded(&self) -> PathBuf {
        OsString::from_vec(percent_decode_str(&self.0).collect()).into()
    }
}

fn entries(list: &Path) -> io::Result<impl Iterator<Item = io::Result<Entry>> + use<>> {
    let lines = serde_json::Deserializer::from_reader(BufReader::new(File::open(list)?));
    Ok(lines.into_iter().map(|entry| entry.map_err(io::Error::from)))
}

impl Template {
    /// The texts of those `wanted` files that it has with the given size and time, up to `room` bytes in all.
    pub fn texts(
        &self,
        wanted: &BTreeMap<&Path, (u64, SystemTime)>,
        mut room: u64,
    ) -> io::Result<BTreeMap<PathBuf, String>> {
        let mut texts = BTreeMap::new();
        for entry in entries(&self.list)? {
            let Entry { path, content: Content::File(file) } = entry? else { continue };
            let path = path.decoded();
            if wanted.get(&*path) == Some(&(file.bytes, file.modified)) && !file.has_own_path && file.bytes <= room {
                room -= file.bytes;
                texts.extend(fs::read_to_string(self.objects.join(&file.sha256)).ok().map(|text| (path, text)));
            }
        }
        Ok(texts)
    }

    /// The names of its files and folders that the copy in `folder` no longer has.
    pub fn names_missing_in(&self, folder: &Path) -> io::Result<BTreeSet<OsString>> {
        let mut names = BTreeSet::new();
        for entry in entries(&self.list)? {
            let path = folder.join(entry?.path.decoded());
            names.extend(path.file_name().filter(|_| !path.exists()).map(OsString::from));
        }
        Ok(names)
    }
}

/// `bytes` with `new` in place of each `old`.
fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut result, mut reached) = (Vec::new(), 0);
    for start in memchr::memmem::find_iter(bytes, old) {
        result.extend([&bytes[reached..start], new].concat());
        reached = start + old.len();
    }
    result.extend(&bytes[reached..]);
    result
}
