//! `.caliper/files`, where each file is kept once, under its hash.
//!
//! It holds the files that attempts made, and the text of skills that many runs have installed. A run
//! lists those by hash, and its figures do not depend on them. Reports show these paths, so a user may
//! well open and edit a file. One that no longer has its hash counts as missing.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::Store;
use crate::base::digest;
use crate::results::record::{ChangedFile, KeptFiles, Run, Snapshot};

pub const HASH_PREFIX: &str = "sha256:";

pub fn hash_of(bytes: impl AsRef<[u8]>) -> String {
    format!("{HASH_PREFIX}{}", digest::of(bytes))
}

/// A hash comes from a results file, and so must not be able to name another path.
pub(super) fn place(folder: &Path, hash: &str) -> Option<PathBuf> {
    let digits = hash.strip_prefix(HASH_PREFIX)?;
    digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| folder.join(digits))
}

impl KeptFiles {
    /// Keeps `bytes`, and gives their hash. A copy that has been edited since it was kept is replaced.
    pub fn keep(&self, bytes: &[u8]) -> io::Result<String> {
        let hash = hash_of(bytes);
        let path = self.folders.first().and_then(|folder| place(folder, &hash)).ok_or(io::ErrorKind::InvalidInput)?;
        if !fs::read(&path).is_ok_and(|kept| kept == bytes) {
            super::write_atomically(&path, |file| file.write_all(bytes))?;
        }
        Ok(hash)
    }

    /// The files that are named after `hash`, whatever they hold now.
    fn places(&self, hash: &str) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().filter_map(move |folder| place(folder, hash)).filter(|path| path.is_file())
    }

    /// Where the file is, if it has not been edited since it was kept.
    pub fn path(&self, hash: &str) -> Option<PathBuf> {
        let digest_of = |path: &Path| fs::File::open(path).and_then(|file| digest::copy(file, io::sink())).ok();
        self.places(hash).find(|path| digest_of(path).as_deref() == hash.strip_prefix(HASH_PREFIX))
    }

    pub fn has(&self, hash: &str) -> bool {
        self.carried.contains_key(hash) || self.path(hash).is_some()
    }

    /// Why it does not have the file, or `None` if it has.
    pub fn why_missing(&self, hash: &str) -> Option<&'static str> {
        if self.has(hash) {
            None
        } else if self.places(hash).next().is_some() {
            Some("changed in the store since it was kept")
        } else {
            Some("kept where the run was made, and not here")
        }
    }

    pub fn read(&self, hash: &str) -> Option<Vec<u8>> {
        let from_disk =
            || self.places(hash).filter_map(|path| fs::read(path).ok()).find(|bytes| hash_of(bytes) == hash);
        self.carried.get(hash).map(|bytes| bytes.to_vec()).or_else(from_disk)
    }

    /// The text of a skill's file.
    fn skill_text(&self, hash: &str) -> Option<String> {
        // The first release kept a redacted text under the hash of its original, so such a text cannot be checked.
        let redacted = || {
            self.places(hash).filter_map(|path| fs::read_to_string(path).ok()).find(|text| text.contains("[redacted]"))
        };
        self.read(hash).and_then(|bytes| String::from_utf8(bytes).ok()).or_else(redacted)
    }

    /// All of the text of `file`, if it has text and that is at hand.
    pub fn whole_text<'a>(&self, file: &'a ChangedFile) -> Option<Cow<'a, str>> {
        let content = file.content.as_deref();
        // The first release kept no more than `content`.
        let Some(hash) = &file.text_hash else {
            return content.filter(|text| !text.contains(" bytes cut …]")).map(Cow::Borrowed);
        };
        let whole = content.filter(|text| hash_of(text) == *hash).map(Cow::Borrowed);
        whole.or_else(|| String::from_utf8(self.read(hash)?).ok().map(Cow::Owned))
    }
}

/// The hashes of the files that the attempts of `run` made or changed, and of their texts.
pub fn hashes_in(run: &Run) -> BTreeSet<String> {
    let mut hashes = BTreeSet::new();
    for detail in run.attempts().filter_map(|attempt| attempt.body.get().ok()) {
        hashes.extend(detail.changed_files.iter().flat_map(ChangedFile::hashes).cloned());
    }
    hashes
}

impl Store {
    pub fn files_folder(&self) -> PathBuf {
        self.root.join(".caliper/files")
    }

    fn files(&self) -> KeptFiles {
        KeptFiles { folders: vec![self.files_folder()], ..KeptFiles::default() }
    }

    /// Makes this store the home of the files of `run`, which may have come from another.
    pub(super) fn take_files(&self, run: &mut Run) -> io::Result<()> {
        let own = self.files();
        if run.files.folders.iter().any(|folder| !own.folders.contains(folder)) || !run.files.carried.is_empty() {
            for bytes in hashes_in(run).iter().filter(|hash| !own.has(hash)).filter_map(|hash| run.files.read(hash)) {
                own.keep(&bytes)?;
            }
        }
        run.files = own;
        Ok(())
    }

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
        let (mut bare, kept) = (skill.clone(), self.files());
        for file in bare.files.values_mut() {
            // A redacted text does not have its file's hash, and so stays in the run.
            file.content.take_if(|text| hash_of(&text) == file.hash && kept.keep(text.as_bytes()).is_ok());
        }
        bare
    }
}

/// The skills of `run`, with the texts that it shares with other runs put back.
pub fn whole_skills(run: &Run) -> Vec<Arc<Snapshot>> {
    let mut skills = run.skills.clone();
    let files = skills.iter_mut().flat_map(|skill| Arc::make_mut(skill).files.values_mut());
    for file in files.filter(|file| file.content.is_none()) {
        file.content = run.files.skill_text(&file.hash);
    }
    skills
}
