//! Finds what an agent needed and did not have, so that a failure is not blamed on its skill.

mod requests;
mod software;

use std::path::Path;

use crate::input::skill::Skill;
use crate::results::record::{Detail, Lack, TaskRecord};

/// An attempt whose agent has finished.
pub struct FinishedWork<'a> {
    pub task: &'a TaskRecord,
    pub detail: &'a Detail,
    /// The skills that loaded or should have.
    pub concerned: Vec<&'a Skill>,
    pub loaded: Vec<&'a Skill>,
    pub workdir: &'a Path,
    /// Whether a simulated user heard the last answer.
    pub was_heard: bool,
}

pub fn find(work: &FinishedWork) -> Option<Lack> {
    software::missing(work).or_else(|| requests::unanswered(work))
}
