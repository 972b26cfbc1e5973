//! `--candidate PATH`: the user's own version of a body, as edits to the original.

use std::fs;
use std::path::{Path, PathBuf};

use super::BodyTarget;
use super::files::{TextFile, is_reference};
use crate::base::{Error, Result, host, text};
use crate::engine::plan::Subject;
use crate::input::skill::{self, SKILL_FILE, UNDECLARED};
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
                return Err(Error::input(flaw).within(&context));
            }
            proposals.push(proposal);
        }
        Ok(proposals)
    }

    /// `path` is a skill's folder or its `SKILL.md`, a folder with a rules file, or a file that holds only the main text.
    fn edits_from(&mut self, path: &Path) -> Result<Vec<Edit>> {
        let main = if path.is_dir() { path.join(&self.files.all[0].name) } else { path.to_owned() };
        if !main.is_file() {
            return Err(Error::input(format!("{} does not exist", host::shown(&main)))
                .hint("with --body or --shorten, --candidate takes the path of an edited copy"));
        }
        let mut edits = Vec::from_iter(replacement(&self.files.all[0], &main)?);
        let (Subject::Skill(skill), true) = (self.files.subject.clone(), main.ends_with(SKILL_FILE)) else {
            return Ok(edits);
        };
        let folder = host::folder_of(&main);
        let is_compared = |name: &Path, path: &Path| {
            Ok(!host::file_name(name).starts_with('.') && UNDECLARED.is_installed(name, path)?)
        };
        for (name, file) in Bundle::read(&folder, Path::new(""), is_compared)?.files {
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

/// The edit that gives `file` the body of the one at `path`, unless it has that already. The copy may leave out the front matter.
fn replacement(file: &TextFile, path: &Path) -> Result<Option<Edit>> {
    let copy = text::read(path)?;
    let is_new = file.head.is_empty() && file.body.is_empty();
    let (head, body) = copy.split_at(if is_new { 0 } else { copy.len() - skill::body_of(&copy).len() });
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
