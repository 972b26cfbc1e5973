//! `--candidate PATH`: the user's own version of a body, as edits to the original.

use std::fs;
use std::path::{Path, PathBuf};

use super::BodyTarget;
use super::files::{TextFile, is_reference};
use crate::base::{Error, Result, host, text};
use crate::engine::plan::Subject;
use crate::input::skill::{self, SKILL_FILE, Skill, UNDECLARED};
use crate::results::record::tuning::{Edit, Proposal};
use crate::sys::bundle::Bundle;

const HOW_TO_COMPARE: &str = "`caliper run SPEC --against PATH` compares versions that differ in any way";

impl BodyTarget {
    /// Refuses a version that is not to be tried.
    pub fn own_candidates(&mut self, paths: &[PathBuf]) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        for path in paths {
            let context = format!("the candidate {} cannot be tried", host::shown(path));
            let edits = self.edits_from(path).map_err(|error| error.within(&context))?;
            let is_original = edits.is_empty();
            let mut proposal = self.proposal(edits);
            if is_original {
                proposal.unfit = Some("it is the original".to_owned());
            } else if let Some(flaw) = proposal.unfit {
                return Err(Error::input(flaw).within(&context).hint(HOW_TO_COMPARE));
            }
            proposals.push(proposal);
        }
        Ok(proposals)
    }

    /// `path` is a copy of a skill's folder, of the rules' project or of the main file. That file may hold only the body.
    fn edits_from(&mut self, path: &Path) -> Result<Vec<Edit>> {
        let name = PathBuf::from(&self.files.all[0].name);
        let main = host::absolute(&if path.is_dir() { path.join(&name) } else { path.to_owned() });
        if !main.is_file() {
            return Err(Error::input(format!("{} does not exist", host::shown(&main)))
                .hint("with --body or --shorten, --candidate takes the path of an edited copy"));
        }
        let mut edits = Vec::from_iter(replacement(&self.files.all[0], &main)?);
        // The folder of which it is the main file, if it has that file's name.
        let top = main.ancestors().nth(name.components().count()).filter(|_| main.ends_with(&name));
        if let Subject::Skill(skill) = self.files.subject.clone() {
            check_is_outside(&main, &skill)?;
            if let Some(folder) = top.filter(|top| !skill.folder.starts_with(top)) {
                edits.extend(self.edits_to_references(folder, &skill)?);
            }
            let is_gone = |file: &&TextFile| path.is_dir() && !file.is_new && !path.join(&file.name).exists();
            if let Some(gone) = self.files.all.iter().find(is_gone) {
                return Err(Error::input(format!("it lacks {}, and tune removes no file", gone.name))
                    .hint(format!("copy that too, or give --candidate {}", host::shown(&main))));
            }
        } else if let Some(top) = top {
            edits.extend(self.edits_to_imports(top)?);
        }
        Ok(edits)
    }

    /// `top` is a copy of the rules' project, which may lack some of the imports.
    fn edits_to_imports(&self, top: &Path) -> Result<Vec<Edit>> {
        let edit_to = |import: &TextFile| {
            let copy = top.join(&import.name);
            if copy.is_file() { replacement(import, &copy) } else { Ok(None) }
        };
        for import in &self.files.private {
            if edit_to(import)?.is_some() {
                let message = format!("it changes {}, which is private, so tune does not edit it", import.name);
                return Err(Error::input(message).hint(HOW_TO_COMPARE));
            }
        }
        self.files.all[1..].iter().filter_map(|import| edit_to(import).transpose()).collect()
    }

    /// `folder` is a copy of that of `skill`.
    fn edits_to_references(&mut self, folder: &Path, skill: &Skill) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        let is_compared = |name: &Path, path: &Path| {
            Ok(!host::file_name(name).starts_with('.') && UNDECLARED.is_installed(name, path)?)
        };
        for (name, file) in Bundle::read(folder, Path::new(""), is_compared)?.files {
            let current = fs::read(skill.folder.join(&name)).ok();
            if name == Path::new(SKILL_FILE) || current.as_deref() == Some(&file.bytes) {
                continue;
            }
            let is_it = |known: &TextFile| Path::new(&known.name) == name;
            if current.is_none() && is_reference(&name) && !self.files.all.iter().any(is_it) {
                self.files.add(&skill.folder, &name);
            }
            let Some(known) = self.files.all.iter().find(|known| is_it(known)) else {
                let message =
                    format!("it changes {}, and tune edits only the body and its reference files", name.display());
                return Err(Error::input(message).hint(HOW_TO_COMPARE));
            };
            edits.extend(replacement(known, &folder.join(&name))?);
        }
        Ok(edits)
    }
}

/// Refuses a candidate that would be installed as a part of the original.
fn check_is_outside(candidate: &Path, skill: &Skill) -> Result<()> {
    match host::real(candidate).strip_prefix(host::real(&skill.folder)) {
        Ok(name) if name != Path::new(SKILL_FILE) && skill.files.files.contains_key(name) => {
            Err(Error::input("it is in the skill's folder, where the agent could read it with the original")
                .hint("move it out of there"))
        }
        _ => Ok(()),
    }
}

/// The edit that gives `file` the body of the one at `path`, unless it has that already. The copy may leave out the front matter.
fn replacement(file: &TextFile, path: &Path) -> Result<Option<Edit>> {
    let copy = text::read(path)?;
    let (head, body) = copy.split_at(if file.is_new { 0 } else { copy.len() - skill::body_of(&copy).len() });
    if !head.is_empty() && text::squash(head) != text::squash(&file.head) {
        let message = format!("it changes the front matter of {}, which tune leaves as it is", file.name);
        return Err(Error::input(message).hint(HOW_TO_COMPARE));
    }
    let blank_lines = &file.body[..file.body.len() - file.body.trim_start_matches('\n').len()];
    Ok((body.trim() != file.body.trim()).then(|| Edit {
        file: file.name.clone(),
        old: file.body.clone(),
        new: format!("{blank_lines}{}", body.trim_start_matches('\n')),
        reason: format!("Your version, from {}", host::shown(path)),
    }))
}
