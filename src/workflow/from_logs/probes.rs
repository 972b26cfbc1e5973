//! `init --from-logs`: trigger probes from the user's real prompts, labelled by what happened to each.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{means, origin};
use crate::agent::backend::log::{Chooser, Conversation, Detail, Query, Turn, mention};
use crate::agent::logs::{self, LogFile};
use crate::agent::{backend, inventory};
use crate::base::diagnostic::Problems;
use crate::base::events::Events;
use crate::base::redact::{Context, Redactor};
use crate::base::{text, transcript};
use crate::input::skill::{Skill, UNDECLARED, rivals};
use crate::input::spec::starter::{Starter, TaskGroup};

/// The most probes for each [`Label`].
const MOST_PROBES: usize = 10;
/// Near misses are chosen from so many of the latest prompts.
const POOL: usize = 1_000;
/// A longer prompt is mostly something that the user has pasted.
const LONGEST_PROMPT: usize = 4_000;
/// How much of a prompt is compared with the skill's description.
const COMPARED_CHARACTERS: usize = 300;

/// What became of a prompt, which says whether the skill should load for it.
#[derive(Clone, PartialEq)]
enum Label {
    /// The user asked for the skill by name.
    Invoked,
    Loaded {
        was_interrupted: bool,
    },
    /// The skill of this name was used in its place.
    Neighbour(String),
    NoSkill,
}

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
    invoked: Vec<Prompt>,
    loaded: Vec<Prompt>,
    for_neighbours: Vec<Prompt>,
    for_no_skill: Vec<Prompt>,
    /// How often the user has invoked the skill with no words that could be a probe.
    pub bare_invocations: usize,
}

impl Probes {
    pub fn gather(skill: &Skill, events: &Events) -> Self {
        let (mut probes, mut delegating) = (Self::default(), HashSet::new());
        let query = Query { detail: Detail::Prompts, ..Query::default() };
        let damage = logs::read(LogFile::of_every_agent(), &query, events, |conversation| {
            if !conversation.is_subagent {
                probes.add(&conversation, skill);
            } else if conversation.turns.iter().flat_map(|turn| &turn.uses).any(|it| means(&it.skill, skill)) {
                delegating.insert(conversation.id);
            }
        });
        damage.into_iter().for_each(|damage| events.warn(damage));
        // Any of their prompts may be the one for which a subagent loaded the skill.
        for misses in [&mut probes.for_neighbours, &mut probes.for_no_skill] {
            misses.retain(|prompt| !delegating.contains(&prompt.conversation));
        }
        probes.choose(skill);
        probes
    }

    fn groups(&mut self) -> [&mut Vec<Prompt>; 4] {
        [&mut self.invoked, &mut self.loaded, &mut self.for_neighbours, &mut self.for_no_skill]
    }

    fn add(&mut self, conversation: &Conversation, skill: &Skill) {
        self.conversations += 1;
        let was_offered = conversation.listing.as_ref().is_none_or(|it| it.keys().any(|name| means(name, skill)));
        let mut is_in_context = false;
        for (index, turn) in conversation.turns.iter().enumerate() {
            let (mut label, text) = (label_of(turn, skill), words_of(turn));
            // The user has asked, seen the skill stay out, and then invoked it with nothing new to say.
            let repeats = |next: &Turn| label_of(next, skill) == Some(Label::Invoked) && text.contains(&words_of(next));
            if turn.uses.is_empty() && !is_in_context && conversation.turns.get(index + 1).is_some_and(repeats) {
                label = Some(Label::Invoked);
            }
            let is_first = turn.number == 1;
            let group = match label {
                Some(Label::Invoked) if text.is_empty() => {
                    self.bare_invocations += 1;
                    None
                }
                _ if !can_stand_alone(&text) => None,
                Some(Label::Invoked) => Some(&mut self.invoked),
                Some(Label::Loaded { .. }) => Some(&mut self.loaded),
                Some(Label::Neighbour(_)) => Some(&mut self.for_neighbours),
                // A model has no need to load a skill twice, and may not have got as far in an interrupted turn.
                Some(Label::NoSkill) if was_offered && !is_in_context && !turn.was_interrupted => {
                    Some(&mut self.for_no_skill)
                }
                _ => None,
            };
            if let Some((group, label)) = group.zip(label) {
                let (origin, time, folder) = (origin(conversation, turn), turn.time, conversation.folder.clone());
                group.push(Prompt {
                    text,
                    label,
                    origin,
                    time,
                    conversation: conversation.id.clone(),
                    folder,
                    is_first,
                });
            }
            is_in_context |= turn.uses.iter().any(|it| means(&it.skill, skill));
        }
        self.groups().into_iter().filter(|group| group.len() > 2 * POOL).for_each(keep_latest);
    }

    /// Keeps the few prompts of each group that become probes, and redacts them.
    fn choose(&mut self, skill: &Skill) {
        let (redactor, mut known) = (Redactor::of_the_environment(), HashSet::new());
        // A prompt that has ever called for the skill is no near miss, so the order of the groups matters.
        for group in self.groups() {
            keep_latest(group);
            group.retain(|prompt| known.insert(comparable(&prompt.text)));
            group.iter().for_each(|prompt| redactor.scan_log(&prompt.text, Context::Settings));
        }
        let start = |prompt: &Prompt| text::excerpt(&prompt.text, COMPARED_CHARACTERS);
        let mut subject = format!("{} {}", skill.name(), skill.front.description);
        for group in [&mut self.invoked, &mut self.loaded] {
            group.sort_by_key(|prompt| !prompt.is_first);
            group.truncate(MOST_PROBES);
            subject.extend(group.iter().map(|prompt| format!(" {}", start(prompt))));
        }
        for group in [&mut self.for_neighbours, &mut self.for_no_skill] {
            let likeness = rivals::likeness(&subject, &group.iter().map(start).collect::<Vec<_>>());
            let mut ranked: Vec<_> = likeness.into_iter().zip(group.drain(..)).collect();
            ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
            group.extend(ranked.into_iter().take(MOST_PROBES).map(|(_, prompt)| prompt));
        }
        self.groups().into_iter().flatten().for_each(|prompt| redactor.clean(&mut prompt.text));
    }

    /// How many probes there are for which the skill was invoked, was loaded, lost to a neighbour, and stayed out.
    pub fn counts(&self) -> [usize; 4] {
        [&self.invoked, &self.loaded, &self.for_neighbours, &self.for_no_skill].map(Vec::len)
    }

    /// Adds the installed skills that took the near misses to the neighbours of `starter`.
    pub fn add_neighbours(&self, starter: &mut Starter) {
        let folders: BTreeSet<&Path> = self.for_neighbours.iter().map(|prompt| &*prompt.folder).collect();
        let folders = Vec::from_iter(folders);
        let installed: Vec<_> = backend::ALL.iter().flat_map(|it| inventory::of(*it, &folders)).collect();
        for prompt in &self.for_neighbours {
            let Label::Neighbour(name) = &prompt.label else { continue };
            let found =
                installed.iter().find(|it| [&it.name, &it.alias].contains(&name) && it.is_available_in(&prompt.folder));
            if let Some(skill) = found.and_then(|it| Skill::load(&it.folder, &UNDECLARED, &mut Problems::default())) {
                starter.add_neighbour(skill);
            }
        }
    }

    pub fn tasks(&self, starter: &Starter) -> Vec<TaskGroup> {
        let all = [&self.invoked, &self.loaded, &self.for_neighbours, &self.for_no_skill];
        all.into_iter().flatten().map(|prompt| prompt.task(starter)).collect()
    }
}

impl Prompt {
    fn task(&self, starter: &Starter) -> TaskGroup {
        let own = json!([**starter.skill.name()]);
        let (what_happened, activates): (String, Value) = match &self.label {
            Label::Invoked => ("You invoked it by name".to_owned(), json!({ "must": own })),
            Label::Loaded { was_interrupted: false } => ("The model loaded it".to_owned(), json!({ "must": own })),
            Label::Loaded { was_interrupted: true } => {
                ("The model loaded it, perhaps wrongly, since you interrupted it".to_owned(), json!({ "must": own }))
            }
            Label::Neighbour(name) => {
                let owner = starter.neighbours.iter().find(|it| means(name, it) && !it.is_for_users_only());
                let activates =
                    owner.map_or(json!({ "never": own }), |it| json!({ "must": [**it.name()], "never": own }));
                (format!("{name} was used"), activates)
            }
            Label::NoSkill => ("No skill was used".to_owned(), json!({ "never": own })),
        };
        let context = if self.is_first { "" } else { " It may depend on the turns before it." };
        let task = json!({ "name": text::excerpt(&text::printable(&self.text), 48), "prompt": self.text, "activates": activates });
        TaskGroup::new(format!("{what_happened}, in {}.{context}", self.origin), vec![task])
    }
}

/// What `turn` says about when `skill` should load, if it says anything.
fn label_of(turn: &Turn, skill: &Skill) -> Option<Label> {
    let Some(first) = turn.uses.first() else { return Some(Label::NoSkill) };
    let own = turn.uses.iter().find(|it| means(&it.skill, skill));
    let is_another_invoked = first.chosen_by == Chooser::User && !means(&first.skill, skill);
    match own.map(|own| (own.chosen_by, own.was_interrupted)) {
        Some((Chooser::User, _)) => Some(Label::Invoked),
        Some((Chooser::Model, was_interrupted)) if !is_another_invoked => Some(Label::Loaded { was_interrupted }),
        // A subagent's brief, or the text of another skill, has called for it.
        Some(_) => None,
        None => (first.chosen_by != Chooser::Subagent).then(|| Label::Neighbour(first.skill.clone())),
    }
}

/// The prompt of `turn`, without the names of the skills that it asks for.
fn words_of(turn: &Turn) -> String {
    let invoked = turn.uses.iter().filter(|it| it.chosen_by == Chooser::User);
    invoked.fold(turn.prompt.clone(), |prompt, it| mention::without(&prompt, &it.skill))
}

/// Whether `prompt` may make sense as the start of a conversation, unlike "yes, go on" or a command.
fn can_stand_alone(prompt: &str) -> bool {
    const ANSWERS: &str = "ahead and continue do fine go good great it next no now ok okay on please proceed sounds sure thank thanks that yes you";
    let is_answer =
        comparable(prompt).split(' ').all(|word| word.is_empty() || ANSWERS.split(' ').any(|it| it == word));
    let needs_more =
        transcript::invocation(prompt).is_some() || prompt.contains("[Image #") || prompt.contains("[Pasted text");
    !is_answer && !needs_more && prompt.len() <= LONGEST_PROMPT
}

fn comparable(prompt: &str) -> String {
    text::squash(&prompt.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "))
}

/// Keeps the latest prompts, and of those that are the same only one.
fn keep_latest(prompts: &mut Vec<Prompt>) {
    prompts.sort_by(|one, other| (Reverse(one.time), &one.origin).cmp(&(Reverse(other.time), &other.origin)));
    let mut known = HashSet::new();
    prompts.retain(|prompt| known.insert(comparable(&prompt.text)));
    prompts.truncate(POOL);
}
