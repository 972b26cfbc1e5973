//! Tuning a description: its prompts, which candidates can be tried, and what the rewriter is asked.

mod fit;
pub mod gather;
pub mod prompts;
mod question;

use std::path::PathBuf;

use super::write::FileOnDisk;
use crate::agent::Services;
use crate::base::{Error, Result, text};
use crate::engine::plan::Arm;
use crate::engine::plan::suite::Suite;
use crate::input::skill::{SKILL_FILE, Skill, description};
use crate::results::record::tuning::{Change, Proposal};
use fit::ListingRoom;

pub struct DescriptionTarget {
    pub skill: Skill,
    neighbours: Vec<Skill>,
    fit: ListingRoom,
}

impl DescriptionTarget {
    /// `arms` has one for each engine.
    pub async fn new(skill: &Skill, suite: &Suite, arms: &[Arm], services: &Services) -> Result<Self> {
        let neighbours = suite.all_skills().filter(|other| other.name() != skill.name()).cloned().collect();
        Ok(Self { skill: skill.clone(), neighbours, fit: ListingRoom::new(skill, arms, services).await? })
    }

    /// Refuses a candidate of the user's that is not valid or does not fit.
    pub async fn own_candidates(&self, candidates: &[String], services: &Services) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        for (number, description) in (1..).zip(candidates) {
            if let Some(flaw) = self.fit.flaw(description, services).await? {
                let start = text::excerpt(description, 40);
                return Err(Error::input(format!("candidate {number}, \"{start}\", cannot be tried: {flaw}")));
            }
            let is_original = *description == text::squash(&self.skill.front.description);
            proposals.push(proposal(description.clone(), is_original.then(|| "it is the original".into())));
        }
        Ok(proposals)
    }

    /// `known` are the descriptions that have been tried.
    async fn proposals(&self, new: Vec<String>, mut known: Vec<String>, services: &Services) -> Result<Vec<Proposal>> {
        known.push(text::squash(&self.skill.front.description));
        let mut proposals = Vec::new();
        for description in new {
            let unfit = match known.contains(&description) {
                true => Some("it was tried already".to_owned()),
                false => self.fit.flaw(&description, services).await?,
            };
            known.push(description.clone());
            proposals.push(proposal(description, unfit));
        }
        Ok(proposals)
    }

    /// The skill's own file, and what it would hold with `description`. Other edits since it was measured are kept.
    pub fn file_to_write(&self, description: &str) -> Result<(PathBuf, String)> {
        let file = FileOnDisk::read(self.skill.folder.join(SKILL_FILE))?;
        if description::of(&file.text) != Some(text::squash(&self.skill.front.description)) {
            return Err(file.refusal("no longer has the description that was measured"));
        }
        let (text, _) = description::replaced(&file.text, description)?;
        Ok(file.with_text(&text))
    }
}

fn proposal(description: String, unfit: Option<String>) -> Proposal {
    Proposal { change: Change { description, ..Change::default() }, unfit, ..Proposal::default() }
}
