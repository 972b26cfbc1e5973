//! What `decay` tests: a skill, or a rules file.

use std::path::{Path, PathBuf};

use crate::diagnostic::Problems;
use crate::error::Error;
use crate::grade::activation::Candidate;
use crate::record::{Snapshot, SnapshotFile};
use crate::redact::Redactor;
use crate::skill::{AnswerKey, Origin, SKILL_FILE, Skill};
use crate::sys::bundle::File;
use crate::sys::host;
use crate::text;

pub enum Subject {
    Skill(Box<Skill>),
    Rules { path: PathBuf, text: String },
}

impl Subject {
    /// `hidden` files are never installed with a skill.
    pub fn load(path: &Path, hidden: &[PathBuf], problems: &mut Problems) -> Option<Self> {
        if path.is_dir() || path.ends_with(SKILL_FILE) {
            let key = AnswerKey { files: hidden.iter().map(|path| host::real(path)).collect(), patterns: Vec::new() };
            return Skill::load(path, Origin::Path, &key, None, problems).map(|skill| Self::Skill(Box::new(skill)));
        }
        let text = text::read(path).and_then(|text| match text.trim() {
            "" => Err(Error::input(format!("{} is empty", path.display()))),
            _ if !crate::skill::is_markdown(path) => Err(Error::input(format!(
                "{} is neither a SKILL.md nor a rules file such as CLAUDE.md",
                path.display()
            ))),
            _ => Ok(text),
        });
        Some(Self::Rules { text: problems.absorb(None, text)?, path: host::absolute(path) })
    }

    pub fn name(&self) -> String {
        match self {
            Self::Skill(skill) => skill.name().to_string(),
            Self::Rules { path, .. } => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    pub fn skill(&self) -> Option<&Skill> {
        if let Self::Skill(skill) = self { Some(skill) } else { None }
    }

    pub fn folder(&self) -> &Path {
        match self {
            Self::Skill(skill) => &skill.folder,
            Self::Rules { path, .. } => path.parent().unwrap_or(path),
        }
    }

    /// The instructions.
    pub fn body(&self) -> &str {
        match self {
            Self::Skill(skill) => &skill.front.body,
            Self::Rules { text, .. } => text,
        }
    }

    /// The instructions, then the documents that go with them.
    pub fn texts(&self) -> Vec<&str> {
        let Self::Skill(skill) = self else { return vec![self.body()] };
        let documents = skill.files.files.iter().filter(|(name, _)| {
            name.extension().is_some_and(|end| end == "md" || end == "txt") && !name.ends_with(SKILL_FILE)
        });
        [&skill.front.description, self.body()]
            .into_iter()
            .chain(documents.filter_map(|(_, file)| str::from_utf8(&file.bytes).ok()))
            .collect()
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        Candidate::all([(&*self.name(), self.body().into())])
    }

    pub fn snapshot(&self, redactor: &Redactor) -> Snapshot {
        match self {
            Self::Skill(skill) => Snapshot::of(skill, redactor),
            Self::Rules { path, text } => {
                let file = SnapshotFile::of(path, &File::new(text.as_bytes(), 0o644), redactor);
                let files = [(path.file_name().unwrap_or_default().to_string_lossy().into_owned(), file)].into();
                Snapshot { name: self.name(), path: path.display().to_string(), files, ..Snapshot::default() }
            }
        }
    }
}
