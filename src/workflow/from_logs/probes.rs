//! `init --from-logs`: chooses trigger probes from the user's real prompts.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::json;

use super::label::{self, Label};
use super::{means, origin};
use crate::agent::backend::log::{Conversation, Detail, Query};
use crate::agent::inventory::{self, InstalledSkill};
use crate::agent::logs::{self, LogFile};
use crate::base::diagnostic::Problems;
use crate::base::events::Events;
use crate::base::redact::{Context, Redactor};
use crate::base::{host, text};
use crate::input::skill::{Skill, UNDECLARED, rivals};
use crate::input::spec::starter::{Starter, TaskGroup};

/// The most probes in each group.
const MOST_PROBES: usize = 10;
/// Each group is chosen from so many of the latest prompts.
const POOL: usize = 1_000;
/// How much of a prompt is compared with the skill's description.
const COMPARED_CHARACTERS: usize = 300;

struct Prompt {
    text: String,
    label: Label,
    origin: String,
    time: Timestamp,
    conversation: String,
    /// The folder in which the agent was started.
    folder: PathBuf,
    is_first: bool,
}

/// The prompts from which probes are made.
#[derive(Default)]
pub struct Probes {
    pub conversations: usize,
    /// Whether the skill was used at all, if only for a prompt that cannot be a probe.
    pub was_used: bool,
    /// The prompts for which the skill was invoked, was loaded, lost to a neighbour, and stayed out.
    groups: [Vec<Prompt>; 4],
    /// The skills that the agents have in the folders of those prompts.
    installed: Vec<InstalledSkill>,
}

impl Probes {
    pub fn gather(skill: &Skill, events: &Events) -> Self {
        let (mut probes, mut delegating) = (Self::default(), HashSet::new());
        let query = Query { detail: Detail::Prompts, ..Query::default() };
        let damage = logs::read(LogFile::of_every_agent(), &query, events, |conversation| {
            let is_used = conversation.turns.iter().flat_map(|turn| &turn.uses).any(|it| means(&it.skill, skill));
            probes.was_used |= is_used;
            if !conversation.is_subagent {
                probes.add(&conversation, skill);
            } else if is_used {
                delegating.insert(conversation.id);
            }
        });
        damage.into_iter().for_each(|damage| events.warn(damage));
        // Any of their prompts may be the one for which a subagent loaded the skill.
        for misses in &mut probes.groups[2..] {
            misses.retain(|prompt| !delegating.contains(&prompt.conversation));
        }
        let folders: BTreeSet<&Path> = probes.groups.iter().flatten().map(|prompt| &*prompt.folder).collect();
        probes.installed = inventory::of_every_agent(&Vec::from_iter(folders));
        probes.leave_out_namesakes(skill);
        probes.choose(skill);
        probes
    }

    fn add(&mut self, conversation: &Conversation, skill: &Skill) {
        self.conversations += 1;
        for (turn, label, text) in label::of_turns(conversation, skill) {
            let group = &mut self.groups[match label {
                Label::Invoked | Label::InvokedAfterwards => 0,
                Label::Loaded { .. } => 1,
                Label::Neighbour(_) => 2,
                Label::NoSkill => 3,
            }];
            let (origin, time, folder) = (origin(conversation, turn), turn.time, conversation.folder.clone());
            let (conversation, is_first) = (conversation.id.clone(), turn.number == 1);
            group.push(Prompt { text, label, origin, time, conversation, folder, is_first });
            if group.len() > 2 * POOL {
                keep_latest(group);
            }
        }
    }

    /// Leaves out the prompts from each project that has another skill of the same name.
    fn leave_out_namesakes(&mut self, skill: &Skill) {
        let is_namesake = |other: &&InstalledSkill| {
            let is_a_copy = || !rivals::near_duplicates(&[&other.description, &skill.front.description]).is_empty();
            other.project.is_some()
                && means(&other.name, skill)
                && host::real(&other.folder) != skill.folder
                && !is_a_copy()
        };
        for namesake in self.installed.iter().filter(is_namesake) {
            let holds_ours = |folder: &Path| {
                self.installed.iter().any(|it| {
                    it.project.is_some() && it.is_available_in(folder) && host::real(&it.folder) == skill.folder
                })
            };
            for group in &mut self.groups {
                group.retain(|prompt| !namesake.is_available_in(&prompt.folder) || holds_ours(&prompt.folder));
            }
        }
    }

    /// Keeps the few prompts of each group that become probes, and redacts them.
    fn choose(&mut self, skill: &Skill) {
        let (redactor, mut known) = (Redactor::of_the_environment(), HashSet::new());
        // A prompt that has ever called for the skill is no near miss, so the order of the groups matters.
        for group in &mut self.groups {
            keep_latest(group);
            group.retain(|prompt| known.insert(text::plain_words(&prompt.text)));
            group.iter().for_each(|prompt| redactor.scan_log(&prompt.text, Context::Settings));
        }
        let (hits, misses) = self.groups.split_at_mut(2);
        let start = |prompt: &Prompt| text::excerpt(&prompt.text, COMPARED_CHARACTERS);
        let mut subject = format!("{} {}", skill.name(), skill.front.description);
        for group in hits {
            group.sort_by_key(|prompt| !prompt.is_first);
            group.truncate(MOST_PROBES);
            subject.extend(group.iter().map(|prompt| format!(" {}", start(prompt))));
        }
        for group in misses {
            let likeness = rivals::likeness(&subject, &group.iter().map(start).collect::<Vec<_>>());
            let mut ranked: Vec<_> = likeness.into_iter().zip(group.drain(..)).collect();
            ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
            group.extend(ranked.into_iter().take(MOST_PROBES).map(|(_, prompt)| prompt));
        }
        self.groups.iter_mut().flatten().for_each(|prompt| redactor.clean(&mut prompt.text));
    }

    /// The size of each group.
    pub fn counts(&self) -> [usize; 4] {
        self.groups.each_ref().map(Vec::len)
    }

    /// Adds the installed skills that took the near misses to the neighbours of `starter`.
    pub fn add_neighbours(&self, starter: &mut Starter) {
        for prompt in self.groups.iter().flatten() {
            let Label::Neighbour(name) = &prompt.label else { continue };
            // A plugin's skill may not work without the rest of its plugin.
            let is_it =
                |it: &&InstalledSkill| it.is_called(name) && !name.contains(':') && it.is_available_in(&prompt.folder);
            let load = |it: &InstalledSkill| Skill::load(&it.folder, &UNDECLARED, &mut Problems::default());
            if let Some(skill) = self.installed.iter().find(is_it).and_then(load) {
                starter.add_neighbour(skill);
            }
        }
    }

    pub fn tasks(&self, starter: &Starter) -> Vec<TaskGroup> {
        self.groups.iter().flatten().map(|prompt| prompt.task(starter)).collect()
    }
}

impl Prompt {
    fn task(&self, starter: &Starter) -> TaskGroup {
        let own = [&**starter.skill.name()];
        let what_happened = match &self.label {
            Label::Invoked => "You invoked it by name",
            Label::InvokedAfterwards => "You stopped the agent and then invoked it by name",
            Label::Loaded { was_interrupted: false } => "The model loaded it",
            Label::Loaded { was_interrupted: true } => "The model loaded it, perhaps wrongly, since you interrupted it",
            Label::Neighbour(name) => &format!("{name} was used"),
            Label::NoSkill => "No skill was used",
        };
        let activates = match &self.label {
            Label::Neighbour(name) => {
                match starter.neighbours.iter().find(|it| means(name, it) && !it.is_for_users_only()) {
                    Some(owner) => json!({ "must": [**owner.name()], "never": own }),
                    None => json!({ "never": own }),
                }
            }
            Label::NoSkill => json!({ "never": own }),
            _ => json!({ "must": own }),
        };
        let context = if self.is_first { "" } else { " It may depend on the turns before it." };
        let name = text::excerpt(&text::printable(&self.text), 48);
        let task = json!({ "name": name, "prompt": self.text, "activates": activates });
        TaskGroup::new(format!("{what_happened}, in {}.{context}", self.origin), vec![task])
    }
}

/// Keeps the latest prompts, and of those that are the same only one.
fn keep_latest(prompts: &mut Vec<Prompt>) {
    prompts.sort_by(|one, other| (Reverse(one.time), &one.origin).cmp(&(Reverse(other.time), &other.origin)));
    let mut known = HashSet::new();
    prompts.retain(|prompt| known.insert(text::plain_words(&prompt.text)));
    prompts.truncate(POOL);
}
