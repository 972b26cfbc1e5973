//! A results file that carries the run's kept files inside it, to be opened on another machine.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Serialize, Serializer};

use super::files;
use crate::base::limits::CARRIED_BYTES;
use crate::results::record::{KeptFiles, Run};

#[derive(Serialize)]
pub struct Portable<'a> {
    #[serde(flatten)]
    run: &'a Run,
    #[serde(skip_serializing_if = "Option::is_none")]
    kept_files: Option<Carried<'a>>,
}

/// Each file is read only as it is written.
struct Carried<'a> {
    hashes: Vec<String>,
    source: &'a KeptFiles,
    /// How many more bytes the results file can take. All its runs share this.
    room: Rc<Cell<u64>>,
}

impl<'a> Portable<'a> {
    pub fn with_files(run: &'a Run) -> Self {
        Self::within(run, Rc::new(CARRIED_BYTES.into()))
    }

    /// Runs that go into one results file.
    pub fn all_with_files(runs: &'a [Run]) -> impl Iterator<Item = Self> {
        let room = Rc::new(Cell::new(CARRIED_BYTES));
        runs.iter().map(move |run| Self::within(run, Rc::clone(&room)))
    }

    fn within(run: &'a Run, room: Rc<Cell<u64>>) -> Self {
        let hashes: Vec<_> = files::hashes_in(run).into_iter().filter(|hash| run.files.has(hash)).collect();
        Self { run, kept_files: (!hashes.is_empty()).then_some(Carried { hashes, source: &run.files, room }) }
    }

    pub fn without_files(run: &'a Run) -> Self {
        Self { run, kept_files: None }
    }
}

impl Serialize for Carried<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let encode = |hash| {
            let bytes = self.source.read(hash)?;
            self.room.set(self.room.get().checked_sub(bytes.len() as u64)?);
            Some((hash, BASE64_STANDARD.encode(bytes)))
        };
        serializer.collect_map(self.hashes.iter().map(String::as_str).filter_map(encode))
    }
}

/// The files that a results file carries. One that was damaged on the way is left out.
pub(super) fn unpack(encoded: BTreeMap<String, String>) -> KeptFiles {
    let decode = |(hash, text): (String, String)| {
        let bytes = BASE64_STANDARD.decode(text).ok().filter(|bytes| files::hash_of(bytes) == hash)?;
        Some((hash, bytes.into()))
    };
    KeptFiles { folders: Vec::new(), carried: Arc::new(encoded.into_iter().filter_map(decode).collect()) }
}
