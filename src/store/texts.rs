//! The text of skills that many runs have installed, kept once under `.caliper/files`.
//!
//! Such a run lists each file with its hash and no content. It is whole without these files, which
//! only let `compare` show how a neighbour has changed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use super::Store;
use crate::record::{Run, Snapshot};

impl Store {
    /// Takes out of `runs` the text of each skill for which `is_shared` holds. Text that cannot be
    /// written stays in its runs.
    pub fn share_texts(&self, runs: &mut [Run], is_shared: impl Fn(usize, &Snapshot) -> bool) {
        // The original is held on to, so that no other snapshot can get its address.
        let mut stripped: HashMap<*const Snapshot, (Arc<Snapshot>, Arc<Snapshot>)> = HashMap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            for skill in run.skills.iter_mut().filter(|skill| is_shared(index, skill)) {
                let entry = stripped.entry(Arc::as_ptr(skill));
                let (_, bare) = entry.or_insert_with(|| (Arc::clone(skill), Arc::new(self.strip(skill))));
                *skill = Arc::clone(bare);
            }
        }
    }

    fn strip(&self, skill: &Snapshot) -> Snapshot {
        let mut bare = skill.clone();
        for file in bare.files.values_mut() {
            file.content.take_if(|text| self.keep_text(&file.hash, text).is_ok());
        }
        bare
    }

    fn keep_text(&self, hash: &str, text: &str) -> io::Result<()> {
        let path = self.text_path(hash).ok_or(io::ErrorKind::InvalidInput)?;
        if path.exists() { Ok(()) } else { super::write_atomically(&path, |file| file.write_all(text.as_bytes())) }
    }

    /// Puts back into `run` the texts that this store has.
    pub fn restore_texts(&self, run: &mut Run) {
        let files = run.skills.iter_mut().flat_map(|skill| Arc::make_mut(skill).files.values_mut());
        for file in files.filter(|file| file.content.is_none()) {
            file.content = self.text_path(&file.hash).and_then(|path| fs::read_to_string(path).ok());
        }
    }

    fn text_path(&self, hash: &str) -> Option<PathBuf> {
        let digits =
            hash.strip_prefix("sha256:").filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        Some(self.root.join(".caliper/files").join(digits))
    }
}
