//! The files of a skill or of rules that may be edited, and what becomes of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use similar::{ChangeTag, TextDiff};

use crate::base::redact::Redactor;
use crate::base::{Error, Result, host, text};
use crate::engine::plan::Subject;
use crate::input::skill::{self, SKILL_FILE};
use crate::results::record::tuning::Edit;
use crate::results::record::{Snapshot, SnapshotFile};
use crate::workflow::tune::write::FileOnDisk;

/// The body of each of the [`Files`], in their order.
pub type Bodies = Vec<String>;

/// One file, with LF line ends.
pub struct TextFile {
    /// Its path in the skill's folder, or from the top of the rules' project.
    pub name: String,
    pub path: PathBuf,
    /// Its front matter, which is never edited.
    pub head: String,
    pub body: String,
    /// Whether only a candidate of the user's has it.
    pub is_new: bool,
}

pub struct Files {
    pub subject: Subject,
    /// The `SKILL.md` or the rules file comes first.
    pub all: Vec<TextFile>,
    /// The imports of rules that are neither shown nor edited. They must stay imported.
    pub private: Vec<TextFile>,
}

/// Whether the file at `name`, in a skill, is one that its `SKILL.md` may send the agent to read.
pub fn is_reference(name: &Path) -> bool {
    skill::is_prose(name) && !skill::is_licence(name) && !name.starts_with("scripts") && !name.ends_with(SKILL_FILE)
}

/// `text` with no byte order mark, and with LF line ends.
fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

impl TextFile {
    fn new(name: &Path, path: PathBuf, text: &str) -> Self {
        let mut head = plain(text);
        let body = head.split_off(head.len() - skill::body_of(&head).len());
        Self { name: name.display().to_string(), path, head, body, is_new: false }
    }

    fn with_body(&self, body: &str) -> String {
        format!("{}{body}", self.head)
    }

    /// Its path, and all that the user's own copy would hold with `body`. The lines that stay keep their bytes.
    fn to_write(&self, body: &str) -> Result<(PathBuf, String)> {
        if self.is_new && !self.path.exists() {
            return Ok((self.path.clone(), body.to_owned()));
        }
        let file = FileOnDisk::read(self.path.clone())?;
        let before = plain(&file.text);
        let Some(head) = before.strip_suffix(&self.body).filter(|_| skill::body_of(&before) == self.body) else {
            return Err(file.refusal("no longer has the text that was measured"));
        };
        let after = format!("{head}{body}");
        let [written, before, after] =
            [&file.text, &before, &after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let line_end = if written.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        let mut text = String::new();
        for change in TextDiff::from_slices(&before, &after).iter_all_changes() {
            match (change.tag(), change.old_index()) {
                (ChangeTag::Equal, Some(index)) => text += written[index],
                (ChangeTag::Insert, _) => text += &change.value().replace('\n', line_end),
                _ => {}
            }
        }
        Ok(file.with_text(&text))
    }
}

impl Files {
    /// A reference file or an import whose text a run would not save is left out, since the rewriter is shown all the others.
    pub fn of(subject: &Subject, redactor: &Redactor) -> Result<Self> {
        let (mut all, mut private) = (Vec::new(), Vec::new());
        if let Subject::Skill(skill) = subject {
            all.push(TextFile::new(SKILL_FILE.as_ref(), skill.folder.join(SKILL_FILE), &skill.text()));
            for (name, file) in skill.files.files.iter().filter(|(name, _)| is_reference(name)) {
                if SnapshotFile::of(name, file, redactor).content.is_some() {
                    all.push(TextFile::new(name, skill.folder.join(name), &String::from_utf8_lossy(&file.bytes)));
                }
            }
        } else if let Subject::Rules(rules) = subject {
            let (main, top) = (host::real(&rules.path), host::real(&rules.top));
            let imports: BTreeSet<_> = rules.sources.iter().map(|it| host::real(it)).filter(|it| *it != main).collect();
            let saved = Snapshot::of_rules(rules, redactor).files;
            let unsaved = rules.imports.keys().filter(|name| saved[&name.display().to_string()].content.is_none());
            let unsaved: Vec<_> = unsaved.map(|name| host::real(&top.join(name))).collect();
            for path in [main].into_iter().chain(imports) {
                // Only the main file can be a link that leads out of the project.
                let file = TextFile::new(
                    path.strip_prefix(&top).unwrap_or(rules.name.as_ref()),
                    path.clone(),
                    &text::read(&path)?,
                );
                if unsaved.contains(&path) { private.push(file) } else { all.push(file) }
            }
        }
        Ok(Self { subject: subject.clone(), all, private })
    }

    /// The names of a skill's files that may not be edited, such as its scripts.
    pub fn other_names(&self) -> Vec<String> {
        let Subject::Skill(skill) = &self.subject else { return Vec::new() };
        let names = skill.files.files.keys().map(|name| name.display().to_string());
        names.filter(|name| self.all.iter().all(|file| file.name != *name)).collect()
    }

    /// Makes room for a reference file that the skill in `folder` does not have.
    pub fn add(&mut self, folder: &Path, name: &Path) {
        self.all.push(TextFile { is_new: true, ..TextFile::new(name, folder.join(name), "") });
    }

    /// The bodies after `edits`, or why one of those cannot be made.
    pub fn edited(&self, edits: &[Edit]) -> Result<Bodies> {
        let mut bodies: Bodies = self.all.iter().map(|file| file.body.clone()).collect();
        for Edit { file: name, old, new, .. } in edits {
            let is_meant = |file: &TextFile| file.name == name.trim_start_matches("./");
            let Some(index) = self.all.iter().position(is_meant) else {
                return Err(Error::input(format!(
                    "it edits {}, which is no file that may be edited",
                    text::excerpt(name, 80)
                )));
            };
            let (file, body) = (&self.all[index], &mut bodies[index]);
            let of_old = |fault| {
                Error::input(format!("the text to replace, \"{}\", {fault} {}", text::excerpt(old, 60), file.name))
            };
            match body.matches(old.as_str()).count() {
                _ if old.is_empty() && body.is_empty() => body.clone_from(new),
                _ if old.is_empty() => *body = appended(body, new),
                1 => *body = body.replacen(old, new, 1),
                0 if file.with_body(body).contains(old) => return Err(of_old("reaches into the front matter of")),
                0 => return Err(of_old("is not in")),
                _ => return Err(of_old("occurs more than once in")),
            }
            if !file.is_new && skill::body_of(&file.with_body(body)) != body {
                return Err(Error::input(format!("it changes the front matter of {}", file.name)));
            }
        }
        Ok(bodies)
    }

    pub fn subject_with(&self, bodies: &Bodies) -> Result<Subject> {
        let files = self.all.iter().zip(bodies);
        Ok(match &self.subject {
            Subject::Skill(skill) => {
                let mut version = skill.with_body(&bodies[0]);
                for (file, body) in files.skip(1).filter(|(file, body)| file.body != **body) {
                    version = version.with_file(file.name.as_ref(), &file.with_body(body));
                }
                Subject::Skill(version)
            }
            Subject::Rules(rules) => {
                let texts: BTreeMap<_, _> =
                    files.map(|(file, body)| (file.path.clone(), file.with_body(body))).collect();
                Subject::Rules(rules.with_files(&texts)?)
            }
            Subject::Plugins(_) => self.subject.clone(),
        })
    }

    /// The files that the agent would read in each use, each with its one of `bodies`.
    pub fn always_read<'a>(&'a self, bodies: &'a Bodies) -> Result<Vec<(&'a TextFile, &'a str)>> {
        let mut files: Vec<_> = self.all.iter().zip(bodies.iter().map(String::as_str)).collect();
        match self.subject_with(bodies)? {
            Subject::Rules(rules) => files.retain(|(file, _)| rules.sources.contains(&file.path)),
            _ => files.truncate(1),
        }
        Ok(files)
    }

    /// The name of a skill's reference file that no longer has all its text in `bodies`.
    pub fn reference_cut_in(&self, bodies: &Bodies) -> Option<&str> {
        let mut references = self.all.iter().zip(bodies).skip(1).filter(|_| matches!(self.subject, Subject::Skill(_)));
        let (file, _) = references.find(|(file, body)| !body.contains(file.body.trim()))?;
        Some(&file.name)
    }

    /// The name of a private import that `version` no longer has.
    pub fn private_import_lost_in(&self, version: &Subject) -> Option<&str> {
        let Subject::Rules(rules) = version else { return None };
        self.private.iter().find(|file| !rules.sources.contains(&file.path)).map(|file| file.name.as_str())
    }

    /// Each file that differs from `before` in `after`, with its whole text on both sides.
    pub fn changes(&self, before: &Bodies, after: &Bodies) -> Vec<(&str, [String; 2])> {
        let files = self.all.iter().zip(before.iter().zip(after)).filter(|(_, (before, after))| before != after);
        files.map(|(file, (before, after))| (&*file.name, [before, after].map(|body| file.with_body(body)))).collect()
    }

    pub fn diff(&self, before: &Bodies, after: &Bodies) -> String {
        self.changes(before, after).iter().map(|(name, [before, after])| text::diff(name, before, after)).collect()
    }

    /// The user's files that `edits` change, each with all that it would hold. With `None`, it is the first file.
    pub fn to_write(&self, edits: Option<&[Edit]>) -> Result<Vec<(PathBuf, String)>> {
        let Some(edits) = edits else { return Ok(vec![self.all[0].to_write(&self.all[0].body)?]) };
        let changed = self.all.iter().zip(self.edited(edits)?).filter(|(file, body)| file.body != *body);
        changed.map(|(file, body)| file.to_write(&body)).collect()
    }
}

/// `body`, and then `new` as a paragraph of its own.
fn appended(body: &str, new: &str) -> String {
    format!("{}\n\n{}\n", body.trim_end_matches('\n'), new.trim_matches('\n'))
}
