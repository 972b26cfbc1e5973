//! The figures of one skill, over all the agents.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde::Serialize;

use super::AgentData;
use super::counts::{Moment, SkillCounts};
use crate::base::text;

/// A figure is `None` where the logs cannot tell.
#[derive(Serialize)]
pub struct Figures {
    /// The number of conversations whose logs say that the model was offered the skill.
    pub offered: Option<u64>,
    /// The number of further conversations in which it may have been, since their logs do not say.
    pub offered_unknown: u64,
    /// How often the model chose it.
    pub loaded: Option<u64>,
    /// How often the user asked for it by name.
    pub invoked: Option<u64>,
    /// How often the user interrupted the agent right after either.
    pub interrupted: Option<u64>,
}

#[derive(Serialize)]
pub struct SkillUsage {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
    pub last_used: Option<Timestamp>,
    /// The id of the conversation in which that was.
    pub last_conversation: Option<String>,
    /// About what its entry adds to every request, on the agent where that is most.
    pub tokens: Option<usize>,
    /// The folders in which it is installed. There are none if it is built into an agent, or has been removed.
    pub paths: IndexSet<PathBuf>,
    /// The figures on each agent that has it and has conversations.
    pub agents: IndexMap<&'static str, Figures>,
    #[serde(skip)]
    pub last_interruption: Option<Moment>,
    /// Whether `init --from-logs` would find a prompt for it.
    #[serde(skip)]
    pub has_prompts: bool,
}

impl Figures {
    fn of(name: &str, agent: &AgentData) -> Option<Self> {
        let (logged, copies) = (agent.counts.skills.get(name), agent.copies_of(name).collect::<Vec<_>>());
        if logged.is_none() && (copies.is_empty() || agent.counts.conversations == 0) {
            return None;
        }
        let nothing = SkillCounts::default();
        let counts = logged.unwrap_or(&nothing);
        let has_it = |folder: &PathBuf| copies.is_empty() || copies.iter().any(|it| it.is_available_in(folder));
        let folders = agent.counts.folders.iter().filter(|(folder, _)| has_it(folder)).map(|(_, counts)| counts);
        let offered_unknown = folders.clone().map(|folder| folder.without_listing).sum();
        let has_listing = counts.offered > 0 || folders.clone().any(|folder| folder.last_listing.is_some());
        Some(Self {
            offered: (has_listing || offered_unknown == 0).then_some(counts.offered),
            offered_unknown,
            loaded: Some(counts.loaded),
            invoked: Some(counts.invoked),
            interrupted: Some(counts.interrupted),
        })
    }

    fn total<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let sum = |figure: fn(&Self) -> Option<u64>| parts.clone().filter_map(figure).reduce(|one, other| one + other);
        let offered_unknown = parts.clone().map(|part| part.offered_unknown).sum();
        Self {
            offered: sum(|part| part.offered).filter(|known| *known > 0 || offered_unknown == 0),
            offered_unknown,
            loaded: sum(|part| part.loaded),
            invoked: sum(|part| part.invoked),
            interrupted: sum(|part| part.interrupted),
        }
    }
}

impl SkillUsage {
    pub(super) fn of(name: &str, agents: &[AgentData]) -> Self {
        let by_agent: IndexMap<_, _> =
            agents.iter().filter_map(|it| Some((it.name(), Figures::of(name, it)?))).collect();
        let logged = || agents.iter().filter_map(|agent| agent.counts.skills.get(name));
        let last_use = logged().filter_map(|counts| counts.last_use.clone()).max();
        // The agents that the user really runs say what it costs, and have the copy that matters.
        let mut holders: Vec<_> = agents.iter().collect();
        holders.sort_by_key(|agent| std::cmp::Reverse(agent.counts.skills.get(name).map(|it| &it.last_use)));
        let in_use = holders.iter().filter(|agent| by_agent.is_empty() || by_agent.contains_key(agent.name()));
        let mut copies: Vec<_> = holders.iter().flat_map(|agent| agent.copies_of(name)).collect();
        copies.sort_by_key(|copy| last_use.as_ref().is_some_and(|moment| !copy.is_available_in(&moment.folder)));
        Self {
            name: name.to_owned(),
            figures: Figures::total(by_agent.values()),
            last_used: last_use.as_ref().map(|moment| moment.time),
            tokens: in_use.filter_map(|agent| entry_size(name, agent)).max().map(text::tokens),
            paths: copies.iter().map(|copy| copy.folder.clone()).collect(),
            last_interruption: logged().filter_map(|counts| counts.last_interruption.clone()).max(),
            has_prompts: logged().any(|counts| counts.has_prompts),
            agents: by_agent,
            last_conversation: last_use.map(|moment| moment.conversation),
        }
    }

    pub fn uses(&self) -> u64 {
        self.figures.loaded.unwrap_or(0) + self.figures.invoked.unwrap_or(0)
    }
}

/// The length of the skill's entry in the agent's latest listing. If no log has that, it is that of the skill's name
/// and description.
fn entry_size(name: &str, agent: &AgentData) -> Option<usize> {
    let listed = agent.counts.skills.get(name).and_then(|counts| counts.last_entry.as_ref());
    match (agent.copies_of(name).next(), listed.map(|(_, entry)| entry.size).filter(|size| *size > 0)) {
        (Some(skill), _) if skill.is_for_users_only && listed.is_none() => Some(0),
        (Some(skill), None) => Some(format!("- {name}: {}", skill.description).chars().count()),
        (_, size) => size,
    }
}
