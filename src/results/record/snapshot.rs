//! A skill or a plugin as it was installed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::redact::{self, Redactor};
use crate::base::{digest, host};
use crate::input::git;
use crate::input::plugin::{self, Plugin};
use crate::input::rules::Rules;
use crate::input::skill::{self, Origin, Skill};
use crate::sys::bundle::{Bundle, File};

/// Larger files are recorded by their hash alone.
const LARGEST_SAVED_FILE: usize = 256 * 1024;
/// A plugin may be a whole repository, so past this total its largest files are recorded that way too.
const MOST_SAVED_OF_A_PLUGIN: usize = 512 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    #[default]
    Path,
    Git,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(default)]
    pub name: String,
    pub path: String,
    #[serde(default)]
    pub source_kind: SourceKind,
    /// For a path source, the enclosing repository and its `HEAD`.
    pub git_repo: Option<String>,
    pub git_sha: Option<String>,
    /// For a skill, the plugin that it was installed in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(default)]
    pub files: BTreeMap<String, SnapshotFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SnapshotFile {
    pub content: Option<String>,
    pub hash: String,
    /// The text of a file that git ignores. It is never saved, and serves only to keep that text from the judge and the rewriter.
    #[serde(skip)]
    pub private: Option<String>,
}

impl SnapshotFile {
    pub fn of(name: &Path, file: &File, redactor: &Redactor) -> Self {
        let is_saved = file.bytes.len() <= LARGEST_SAVED_FILE && !redact::is_private(name);
        let content = str::from_utf8(&file.bytes).ok().filter(|_| is_saved).map(|text| redactor.cleaned(text));
        // The instructions are what is tested, and a later judge is blinded by them.
        let is_private = redactor.is_private_file(&file.sha256) && name != Path::new(skill::SKILL_FILE);
        let (content, private) = if is_private { (None, content) } else { (content, None) };
        Self { content, hash: format!("sha256:{}", file.sha256), private }
    }
}

impl Snapshot {
    pub fn of(skill: &Skill, redactor: &Redactor) -> Self {
        Self {
            name: skill.recorded_name().to_string(),
            path: skill.folder.join(skill::SKILL_FILE).display().to_string(),
            plugin: skill.plugin.as_ref().map(|member| member.plugin.clone()),
            ..Self::of_folder(&skill.folder, &skill.origin, &skill.files, redactor)
        }
    }

    /// The snapshot leaves out the plugin's skills, which have snapshots of their own.
    pub fn of_plugin(plugin: &Plugin, redactor: &Redactor) -> Self {
        let mut snapshot = Self::of_folder(&plugin.folder, &plugin.origin, &plugin.files, redactor);
        let mut files: Vec<_> = snapshot.files.values_mut().collect();
        files.sort_by_key(|file| file.content.as_ref().map(String::len));
        let mut saved = 0;
        for file in files {
            saved += file.content.as_ref().map_or(0, String::len);
            file.content.take_if(|_| saved > MOST_SAVED_OF_A_PLUGIN);
        }
        Self { name: plugin::label(&plugin.name), ..snapshot }
    }

    fn of_folder(folder: &Path, origin: &Origin, files: &Bundle, redactor: &Redactor) -> Self {
        let (source_kind, git) = match origin {
            Origin::Git { repo, commit, .. } => (SourceKind::Git, Some((repo.clone(), commit.to_string()))),
            Origin::Past { top, commit } => (SourceKind::Path, Some((top.display().to_string(), commit.to_string()))),
            Origin::Path => {
                (SourceKind::Path, git::enclosing(folder).map(|(top, head)| (top.display().to_string(), head)))
            }
        };
        let (git_repo, git_sha) = git.unzip();
        let files =
            files.files.iter().map(|(name, file)| (name.display().to_string(), SnapshotFile::of(name, file, redactor)));
        Self {
            path: folder.display().to_string(),
            source_kind,
            git_repo,
            git_sha,
            files: files.collect(),
            ..Self::default()
        }
    }

    pub fn of_rules(rules: &Rules, redactor: &Redactor) -> Self {
        let name = host::file_name(&rules.path).to_string();
        let mut snapshot = Self::of_folder(&rules.top, &Origin::Path, &rules.files(&name), redactor);
        // Like a `SKILL.md`, it is saved even if git ignores it.
        snapshot.files.entry(name).and_modify(|file| file.content = file.content.take().or(file.private.take()));
        Self { name: rules.name.clone(), path: rules.path.display().to_string(), ..snapshot }
    }

    /// The name of the file that holds its instructions.
    pub fn main_file(&self) -> &str {
        if self.files.contains_key(skill::SKILL_FILE) {
            skill::SKILL_FILE
        } else {
            self.path.rsplit('/').next().unwrap_or_default()
        }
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
