//! What a tuning edits.

use std::path::PathBuf;

use super::body::BodyTarget;
use super::description::DescriptionTarget;
use super::rewriter::{Asking, Rewrite};
use super::search::Search;
use crate::base::{Result, text};
use crate::engine::ask::Graded;
use crate::engine::plan::Subject;
use crate::input::skill::SKILL_FILE;
use crate::results::record::tuning::Change;

pub enum Target {
    Description(DescriptionTarget),
    Body(Box<BodyTarget>),
}

impl Target {
    pub fn as_body(&self) -> Option<&BodyTarget> {
        if let Self::Body(target) = self { Some(target) } else { None }
    }

    /// What to install for a candidate.
    pub fn version(&self, change: &Change) -> Result<Subject> {
        match self {
            Self::Description(target) => target.skill.with_description(&change.description).map(Subject::Skill),
            Self::Body(target) => target.files.subject_with(&target.files.edited(&change.edits)?),
        }
    }

    /// The description or the main file's body, with `change` or as it is.
    pub fn text(&self, change: Option<&Change>) -> Result<String> {
        Ok(match self {
            Self::Description(target) => change.map_or(&target.skill.front.description, |it| &it.description).clone(),
            Self::Body(target) => target.files.edited(change.map_or(&[], |it| &it.edits))?.swap_remove(0),
        })
    }

    /// The unified diff from the original to a candidate.
    pub fn diff(&self, change: &Change) -> Result<String> {
        Ok(match self {
            Self::Description(DescriptionTarget { skill, .. }) => {
                text::diff(SKILL_FILE, &skill.text(), &skill.with_description(&change.description)?.text())
            }
            Self::Body(target) => target.files.diff(&target.files.edited(&[])?, &target.files.edited(&change.edits)?),
        })
    }

    pub async fn rewrite(&self, search: &Search, asking: Asking<'_>) -> Result<Graded<Rewrite>> {
        match self {
            Self::Description(target) => target.rewrite(search, asking).await,
            Self::Body(target) => target.rewrite(search, asking).await,
        }
    }

    /// The user's files that `change` would alter, each with all that it would hold. With `None`, it is the main file,
    /// to find out early whether that can be changed.
    pub fn files_to_write(&self, change: Option<&Change>) -> Result<Vec<(PathBuf, String)>> {
        match self {
            Self::Description(target) => {
                Ok(vec![target.file_to_write(change.map_or("Any other.", |it| &it.description))?])
            }
            Self::Body(target) => target.files.to_write(change.map(|change| &change.edits[..])),
        }
    }
}
