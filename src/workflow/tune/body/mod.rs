//! Tuning the body of a skill or a rules file, to be better or to be shorter.

pub mod coverage;
pub mod files;
mod guard;
mod lessons;
mod own;
mod question;
pub mod tasks;

use super::split::Split;
use crate::base::redact::Redactor;
use crate::base::{Error, Result};
use crate::engine::plan::Subject;
use crate::input::skill;
use crate::results::record::tuning::{Change, Edit, Goal, Proposal};
use coverage::Passage;
use files::{Bodies, Files};
use guard::Guard;

pub struct BodyTarget {
    goal: Goal,
    pub files: Files,
    guard: Guard,
    /// For `--shorten`, the passages that no task exercises.
    pub untested: Vec<Passage>,
}

impl BodyTarget {
    /// `redactor` has learned which of the subject's files git ignores.
    pub fn new(split: &Split, goal: Goal, redactor: &Redactor) -> Result<Self> {
        let files = Files::of(&split.subject, redactor)?;
        let guard = Guard::new(split, &files.edited(&[])?.concat());
        Ok(Self { goal, files, guard, untested: Vec::new() })
    }

    /// The candidate that `edits` make, which says why it is not to be tried if it is not.
    fn proposal(&self, edits: Vec<Edit>) -> Proposal {
        let length = self.files.edited(&edits).and_then(|bodies| self.length_if_fit(&bodies));
        let (length, unfit) = length.map_or_else(|error| (0, Some(error.message)), |length| (length, None));
        Proposal { change: Change { edits, ..Change::default() }, unfit, length }
    }

    /// How much the agent would read of `bodies` in each use, or why they are not to be tried.
    fn length_if_fit(&self, bodies: &Bodies) -> Result<usize> {
        let version = self.files.subject_with(bodies)?;
        let flaw = if adds_code(&self.files.subject, &version) {
            Some("it adds a command that the agent would run, or a file that it would import".to_owned())
        } else if let Some(file) = self.files.private_import_lost_in(&version) {
            Some(format!("it no longer imports {file}, which is private and must stay"))
        } else if self.goal.margin().is_some() && length(&version) >= length(&self.files.subject) {
            Some("it is no shorter".to_owned())
        } else if let Some(file) = self.goal.margin().and_then(|_| self.files.reference_cut_in(bodies)) {
            Some(format!("it changes the text of {file}, which the tasks may not exercise"))
        } else {
            self.guard.flaw(&bodies.join("\n"))
        };
        flaw.map_or(Ok(length(&version)), |flaw| Err(Error::input(flaw)))
    }

    /// Marks `proposal` as unfit if it lacks a passage that no task exercises.
    pub fn protect_untested(&self, proposal: &mut Proposal) -> Result<()> {
        if proposal.unfit.is_none() {
            let passages = self.passages_in(&self.files.edited(&proposal.change.edits)?)?;
            let lost = coverage::first_missing(&self.untested, passages);
            proposal.unfit = lost.map(|passage| format!("it changes {passage}, which no task exercises"));
        }
        Ok(())
    }
}

/// The number of characters that the agent reads in each use of `subject`.
pub fn length(subject: &Subject) -> usize {
    match subject {
        Subject::Rules(rules) => rules.length(),
        _ => subject.body().unwrap_or_default().chars().count(),
    }
}

/// Whether `version` would have an agent's CLI run or read something by itself that `original` does not.
fn adds_code(original: &Subject, version: &Subject) -> bool {
    let commands = |skill: &skill::Skill| Vec::from_iter(skill.code().into_iter().map(|code| code.text));
    match (original, version) {
        (Subject::Skill(original), Subject::Skill(version)) => {
            let known = commands(original);
            commands(version).iter().any(|command| !known.contains(command))
        }
        (Subject::Rules(original), Subject::Rules(version)) => {
            !version.sources.is_subset(&original.sources) || version.unread.len() > original.unread.len()
        }
        _ => false,
    }
}
