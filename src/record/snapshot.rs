//! A skill as it was installed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::digest;
use crate::redact::Redactor;
use crate::skill::{self, Origin, Rules, Skill};
use crate::sys::bundle::File;

/// Larger files are recorded by their hash alone.
const LARGEST_SAVED_FILE: usize = 256 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    #[default]
    Path,
    Git,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(default)]
    pub name: String,
    pub path: String,
    #[serde(default)]
    pub source_kind: SourceKind,
    /// For a path source, the enclosing repository and its `HEAD`.
    pub git_repo: Option<String>,
    pub git_sha: Option<String>,
    #[serde(default)]
    pub files: BTreeMap<String, SnapshotFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotFile {
    pub content: Option<String>,
    pub hash: String,
}

impl SnapshotFile {
    pub fn of(name: &std::path::Path, file: &File, redactor: &Redactor) -> Self {
        let is_saved = file.bytes.len() <= LARGEST_SAVED_FILE && !skill::is_private(name);
        let content = str::from_utf8(&file.bytes).ok().filter(|_| is_saved).map(|text| redactor.cleaned(text));
        Self { content, hash: format!("sha256:{}", file.sha256) }
    }
}

impl Snapshot {
    pub fn of(skill: &Skill, redactor: &Redactor) -> Self {
        let (source_kind, git) = match &skill.origin {
            Origin::Git { repo, commit, .. } => (SourceKind::Git, Some((repo.clone(), commit.to_string()))),
            Origin::Past { top, commit } => (SourceKind::Path, Some((top.display().to_string(), commit.to_string()))),
            Origin::Path => (
                SourceKind::Path,
                skill::git::enclosing(&skill.folder).map(|(top, head)| (top.display().to_string(), head)),
            ),
        };
        let (git_repo, git_sha) = git.unzip();
        let files = skill
            .files
            .files
            .iter()
            .map(|(name, file)| (name.display().to_string(), SnapshotFile::of(name, file, redactor)));
        let path = skill.folder.join(skill::SKILL_FILE).display().to_string();
        Self { name: skill.name().to_string(), path, source_kind, git_repo, git_sha, files: files.collect() }
    }

    pub fn of_rules(rules: &Rules, redactor: &Redactor) -> Self {
        let file = SnapshotFile::of(&rules.path, &File::new(rules.text.as_bytes(), 0o644), redactor);
        let files = [(rules.path.file_name().unwrap_or_default().to_string_lossy().into_owned(), file)].into();
        Self { name: rules.name(), path: rules.path.display().to_string(), files, ..Self::default() }
    }

    /// The Python tool's digest of a skill's files.
    pub fn digest(&self) -> String {
        let mut lines: Vec<_> = self.files.iter().map(|(name, file)| format!("{name}:{}", file.hash)).collect();
        lines.sort();
        digest::of(lines.join("\n"))
    }

    /// The files that `other` has added, removed or edited.
    pub fn files_changed_in<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let hashes = |file: &str| [self, other].map(|skill| skill.files.get(file).map(|file| &file.hash));
        let all = self.files.keys().chain(other.files.keys()).map(String::as_str);
        all.filter(|file| hashes(file)[0] != hashes(file)[1]).collect()
    }

    pub fn content(&self, file: &str) -> Cow<'_, str> {
        match self.files.get(file) {
            Some(SnapshotFile { content: Some(text), .. }) => text.into(),
            Some(SnapshotFile { hash, .. }) => format!("(not saved; {hash})\n").into(),
            None => "".into(),
        }
    }
}
