//! The state of each `tune`, under `.caliper/tunings`.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::id::Start;
use super::{SCHEMA_VERSION, Store};
use crate::base::{Blamed, Error, Result, host, text};
use crate::results::record::tuning::Tuning;

impl Store {
    pub(super) fn tunings(&self) -> PathBuf {
        self.root.join(".caliper/tunings")
    }

    /// Proves, before anything is spent, that a tuning can be saved.
    pub fn check_room_for_tuning(&self) -> Result<()> {
        self.check_folder(&self.tunings())
    }

    /// Saves `tuning` at `path`, or else in a new file, and gives where it is.
    pub fn save_tuning(&self, tuning: &Tuning, path: Option<&Path>) -> Result<PathBuf> {
        let saved = match path {
            Some(path) => super::write(tuning, path).map(|()| path.to_owned()),
            None => super::write_new(tuning, &self.tunings()),
        };
        saved.cannot(format_args!("write to {}", host::shown(&self.tunings())))
    }

    /// The tunings of `subject` with their files, from the one that was begun last. Each is read when it is reached.
    pub fn tunings_of(&self, subject: &str) -> impl Iterator<Item = Result<(PathBuf, Tuning)>> {
        let mut paths: Vec<_> = host::entries(&self.tunings()).collect();
        paths.sort_by_key(|path| Start::of(&path.file_stem().unwrap_or_default().to_string_lossy()));
        let is_meant = move |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "json") && text::read(path).is_ok_and(|it| it.contains(subject))
        };
        paths.into_iter().rev().filter(is_meant).map(|path| read(&path).map(|tuning| (path, tuning)))
    }
}

fn read(path: &Path) -> Result<Tuning> {
    let shown = host::shown(path);
    let tuning = parse(&text::read(path)?).bad_input(format_args!("{shown} is damaged"))?;
    if tuning.schema_version > SCHEMA_VERSION {
        return Err(Error::input(format!("{shown} was written by a later caliper")).hint("upgrade caliper"));
    }
    Ok(tuning)
}

fn parse(json: &str) -> serde_json::Result<Tuning> {
    let mut fields: Map<String, Value> = serde_json::from_str(json)?;
    // In format 1, the limit on steps in screening also held at the held-out prompts.
    let screening_steps = fields.get("probe_steps").cloned().unwrap_or_default();
    fields.entry("held_out_steps").or_insert(screening_steps);
    serde_json::from_value(fields.into())
}
