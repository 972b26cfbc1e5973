//! Whether each agent would show its model all of a description. Finding out costs nothing.

use crate::agent::visibility::{self, Description, Seen};
use crate::agent::{Agent, Installation, Services};
use crate::base::{Error, Result};
use crate::engine::plan::Arm;
use crate::input::skill::{LONGEST_DESCRIPTION, Skill, description};

/// One agent, with the original installed.
struct Listing {
    agent: Agent,
    installation: Installation,
    /// This is in the order of the installed skills.
    seen: Vec<Seen>,
    /// The place of the skill among them.
    index: usize,
}

pub struct ListingRoom {
    skill: Skill,
    listings: Vec<Listing>,
}

impl Listing {
    /// What the agent would show with `version` in place of the skill.
    async fn with(&self, version: &Skill, services: &Services) -> Result<Vec<Seen>> {
        let mut installation = self.installation.clone();
        installation.skills[self.index] = version.clone();
        visibility::shown(services, &self.agent, &installation).await
    }

    /// A skill of which `seen` has less than the agent shows with the original.
    fn crowded_out<'a>(&self, seen: &'a [Seen]) -> Option<&'a str> {
        let pairs = self.seen.iter().zip(seen).enumerate().filter(|(index, _)| *index != self.index);
        let mut shortened = pairs.filter(|(_, (before, after))| after.shown_characters < before.shown_characters);
        shortened.next().map(|(_, (_, after))| after.name.as_str())
    }
}

impl ListingRoom {
    /// `arms` has one for each engine. An agent that shows no description of `skill` is refused.
    pub async fn new(skill: &Skill, arms: &[Arm], services: &Services) -> Result<Self> {
        let mut listings = Vec::new();
        for Arm { agent, installation, .. } in arms {
            let index = installation.skills.iter().position(|other| other.name() == skill.name()).unwrap_or_default();
            let seen = visibility::shown(services, agent, installation).await?;
            if let Some(why) = seen[index].doubt(agent.engine.name()).filter(|_| seen[index].shown_characters == 0) {
                return Err(Error::environment(format!("no description can help: {why}")).hint(
                    "nothing was spent. Choose another agent with -m; docs/reference/backends.md says what each shows",
                ));
            }
            listings.push(Listing { agent: agent.clone(), installation: installation.clone(), seen, index });
        }
        Ok(Self { skill: skill.clone(), listings })
    }

    /// How long a description may be for every agent to show it whole.
    pub async fn room(&self, services: &Services) -> Result<usize> {
        let longest = self.skill.with_description(&"x".repeat(LONGEST_DESCRIPTION))?;
        let mut room = LONGEST_DESCRIPTION;
        for listing in &self.listings {
            let seen = listing.with(&longest, services).await?;
            // Where the list as a whole is full, only the room that the original has is known to be there.
            let is_full =
                seen[listing.index].description == Description::Absent || listing.crowded_out(&seen).is_some();
            room = room.min(if is_full { &listing.seen } else { &seen }[listing.index].shown_characters);
        }
        Ok(room)
    }

    /// Why `description` cannot be a candidate, if it cannot.
    pub async fn flaw(&self, description: &str, services: &Services) -> Result<Option<String>> {
        if let Some(flaw) = description::flaw(description) {
            return Ok(Some(flaw));
        }
        let version = match self.skill.with_description(description) {
            Ok(version) => version,
            Err(error) => return Ok(Some(error.to_line())),
        };
        for listing in &self.listings {
            let (seen, agent) = (listing.with(&version, services).await?, listing.agent.engine.name());
            let Seen { shown_characters: shown, description_characters: all, .. } = seen[listing.index];
            if shown < all {
                return Ok(Some(format!("{agent} would show its model only {shown} of its {all} characters")));
            } else if let Some(name) = listing.crowded_out(&seen) {
                return Ok(Some(format!("it would push the description of `{name}` out of what {agent} shows")));
            }
        }
        Ok(None)
    }
}
