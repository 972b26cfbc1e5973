//! `caliper usage`: which of the user's skills their agents offer and use, going by the agents' own logs.

mod counts;
mod findings;
mod skill;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use crate::agent::backend::log::Query;
use crate::agent::backend::{self, Backend, SkillPlaces};
use crate::agent::inventory::{self, InstalledSkill};
use crate::agent::logs::{self, LogFile};
use crate::base::events::Events;
use crate::base::host;
use counts::{Counts, FolderCounts};
pub use findings::{Finding, Kind};
pub use skill::SkillUsage;

/// The logs of one agent, and what is wanted of them.
pub struct Source {
    pub backend: &'static dyn Backend,
    pub files: Vec<LogFile>,
    /// Only the conversations with a model that has one of these in its name count, unless there are none.
    pub models: Vec<String>,
}

#[derive(Serialize)]
pub struct Survey {
    pub conversations: u64,
    /// The time of the first prompt in the logs.
    pub from: Option<Timestamp>,
    /// The time of the last one.
    pub to: Option<Timestamp>,
    /// The agents that have a conversation in the logs.
    pub agents: Vec<AgentSummary>,
    /// The most used come first.
    pub skills: Vec<SkillUsage>,
    pub findings: Vec<Finding>,
    /// A sentence about each log that could not be read in full.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct AgentSummary {
    pub backend: &'static str,
    pub conversations: u64,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// What is known of one agent.
struct AgentData {
    backend: &'static dyn Backend,
    places: SkillPlaces,
    counts: Counts,
    installed: Vec<InstalledSkill>,
}

impl AgentData {
    fn new(backend: &'static dyn Backend, mut counts: Counts, project: &Path) -> Self {
        let folders: Vec<_> = counts.folders.keys().map(PathBuf::as_path).chain([project]).collect();
        let places = backend.skill_places();
        let installed = inventory::of(&places, &folders);
        for skill in installed.iter().filter(|skill| installed.iter().all(|other| other.name != skill.alias)) {
            if let Some(more) = counts.skills.remove(&skill.alias) {
                counts.skills.entry(skill.name.clone()).or_default().absorb(more);
            }
        }
        Self { backend, places, counts, installed }
    }

    fn name(&self) -> &'static str {
        self.backend.facts().name
    }

    fn copies_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a InstalledSkill> + Clone {
        self.installed.iter().filter(move |skill| skill.name == name)
    }

    /// The counts of the folders in which the agent has `skill`.
    fn folders_with<'a>(&'a self, skill: &'a InstalledSkill) -> impl Iterator<Item = &'a FolderCounts> {
        self.counts.folders.iter().filter(|(folder, _)| skill.is_available_in(folder)).map(|(_, counts)| counts)
    }

    fn summary(&self) -> Option<AgentSummary> {
        let [from, to] = self.counts.period?;
        Some(AgentSummary { backend: self.name(), conversations: self.counts.conversations, from, to })
    }
}

pub fn survey(sources: Vec<Source>, query: &Query, events: &Events) -> Survey {
    let backends: Vec<_> = sources.iter().map(|source| source.backend).collect();
    let (mut counts, mut warnings) = (BTreeMap::<_, Counts>::new(), Vec::new());
    // The agents that need the same query are read together, so that all the cores are busy.
    let mut by_models = BTreeMap::<_, Vec<_>>::new();
    sources.into_iter().for_each(|source| by_models.entry(source.models).or_default().extend(source.files));
    for (models, files) in by_models {
        let query = Query { models, ..query.clone() };
        warnings.extend(logs::read(files, &query, events, |it| counts.entry(it.agent).or_default().add(it)));
    }

    let project = query.project.clone().unwrap_or_else(|| host::real(".".as_ref()));
    let data = |backend: &'static dyn Backend| {
        AgentData::new(backend, counts.remove(backend.facts().name).unwrap_or_default(), &project)
    };
    let agents: Vec<_> = backends.into_iter().map(data).collect();
    let names =
        agents.iter().flat_map(|it| it.counts.skills.keys().chain(it.installed.iter().map(|skill| &skill.name)));
    let mut skills: Vec<_> = BTreeSet::from_iter(names).into_iter().map(|name| SkillUsage::of(name, &agents)).collect();
    skills.sort_by_key(|skill| Reverse((skill.uses(), skill.tokens)));

    // Several agents read the folders of others, and the user may not have those agents at all.
    let is_chosen = agents.len() < backend::with_logs().count();
    let is_used = |agent: &&AgentData| is_chosen || agent.counts.conversations > 0 || agent.places.home.is_dir();
    let findings = findings::find(&skills, &agents.iter().filter(is_used).collect::<Vec<_>>());
    let agents: Vec<_> = agents.iter().filter_map(AgentData::summary).collect();
    Survey {
        conversations: agents.iter().map(|agent| agent.conversations).sum(),
        from: agents.iter().map(|agent| agent.from).min(),
        to: agents.iter().map(|agent| agent.to).max(),
        agents,
        skills,
        findings,
        warnings,
    }
}
