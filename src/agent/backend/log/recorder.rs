//! Builds conversations from the events that a backend finds in a log.

use std::collections::HashMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::mention::{self, Mention};
use super::{Chooser, Conversation, Detail, Ending, Query, SkillUse, Turn, key_of};
use crate::agent::backend::listing::ListedSkill;
use crate::base::host;
use crate::base::transcript::Planted;
use crate::input::skill::SKILL_FILE;

/// An interruption says something about a skill only if it comes this soon after the skill has loaded.
const RIGHT_AFTER: SignedDuration = SignedDuration::from_mins(2);

pub struct Recorder<'a> {
    pub query: &'a Query,
    /// Is given each conversation that the query admits.
    pub deliver: &'a dyn Fn(Conversation),
    /// Is told how many more bytes of the log have been read.
    pub advance: &'a dyn Fn(u64),
    /// The number of lines or rows that could not be read.
    pub damaged: usize,
    pub conversation: Conversation,
    position: Position,
}

/// Where the recorder is in a conversation.
#[derive(Default)]
struct Position {
    /// The time of the current entry of the log.
    time: Timestamp,
    /// Identifies the current entry.
    key: u64,
    prompts: usize,
    /// The number of the turn that the next prompt would continue.
    tip: Option<usize>,
    /// The turn that each entry belongs to, in a log whose entries form a tree.
    turn_of_entry: HashMap<String, Option<usize>>,
    /// The id of the current entry in such a log.
    entry: String,
    commit: Option<String>,
    /// The skills that the next prompt invokes.
    announced: Vec<String>,
    /// The shell commands that have no result yet, by the ids of their calls.
    commands: HashMap<String, String>,
}

impl<'a> Recorder<'a> {
    pub fn new(query: &'a Query, deliver: &'a dyn Fn(Conversation), advance: &'a dyn Fn(u64)) -> Self {
        Self {
            query,
            deliver,
            advance,
            damaged: 0,
            conversation: Conversation::default(),
            position: Position::default(),
        }
    }

    /// Whether the agent's replies have to be parsed. In most logs, only they name the model.
    pub fn needs_replies(&self) -> bool {
        self.query.detail > Detail::Uses || !self.query.models.is_empty()
    }

    /// Moves on to an entry of the log. Its `time` and `id` must be the same in every copy of the conversation.
    pub fn enter(&mut self, time: Option<Timestamp>, id: &str) {
        self.position.key = key_of((time, id));
        self.position.time = time.unwrap_or(self.position.time);
    }

    /// Places the current entry in a log whose entries form a tree, as they do after a rewind.
    pub fn link(&mut self, id: &str, parent: Option<&str>) {
        let Position { tip, turn_of_entry, entry, .. } = &mut self.position;
        if self.query.detail == Detail::Replies && !id.is_empty() {
            *tip = parent.and_then(|parent| turn_of_entry.get(parent).copied().unwrap_or(*tip));
            turn_of_entry.insert(id.to_owned(), *tip);
            id.clone_into(entry);
        }
    }

    /// Records that the user has gone back to before the last `count` prompts in the log.
    pub fn rewind(&mut self, count: usize) {
        if let Some(first) = self.conversation.turn((self.position.prompts + 1).saturating_sub(count)) {
            self.position.tip = first.follows;
        }
    }

    /// Has `read` record the start of the conversation from another log, whose bytes and damage are counted elsewhere.
    pub fn inherit<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let (advance, damaged) = (std::mem::replace(&mut self.advance, &|_| {}), self.damaged);
        let outcome = read(self);
        (self.advance, self.damaged) = (advance, damaged);
        outcome
    }

    pub fn identify(&mut self, id: &str, folder: &str, is_subagent: bool) {
        let conversation = &mut self.conversation;
        if conversation.id.is_empty() {
            (conversation.id, conversation.folder, conversation.is_subagent) = (id.into(), folder.into(), is_subagent);
        }
    }

    pub fn model(&mut self, name: &str) {
        if !self.query.models.is_empty() {
            self.conversation.models.insert(name.to_lowercase());
        }
    }

    /// Records the commit that the repository is at.
    pub fn commit(&mut self, id: Option<&str>) {
        let Some(id) = id.filter(|id| id.len() >= 7 && id.bytes().all(|c| c.is_ascii_hexdigit())) else { return };
        self.position.commit = Some(id.to_owned());
        // Some agents look at the repository only once they have the prompt.
        if let Some(turn) = self.conversation.turns.last_mut().filter(|turn| turn.reply.is_empty()) {
            turn.commit = Some(id.to_owned());
        }
    }

    /// Adds to the skills that the model is offered.
    pub fn list(&mut self, skills: impl IntoIterator<Item = ListedSkill>) {
        let listing = self.conversation.listing.get_or_insert_default();
        for mut skill in skills {
            // Codex lists every skill of a name, and the model may read any of them.
            skill.files.extend(listing.get(&skill.name).into_iter().flat_map(|earlier| earlier.files.clone()));
            skill.files.sort();
            skill.files.dedup();
            listing.insert(skill.name.clone(), skill);
        }
    }

    pub fn prompt(&mut self, text: &str) {
        self.end_turn();
        let is_in_period = self.is_in_period();
        let Self { conversation, position, .. } = self;
        position.prompts += 1;
        conversation.turns.push(Turn {
            number: position.prompts,
            follows: position.tip.replace(position.prompts),
            time: position.time,
            prompt: without_nul(text.trim()),
            commit: position.commit.clone(),
            ..Turn::default()
        });
        position.turn_of_entry.entry(position.entry.clone()).and_modify(|turn| *turn = position.tip);
        if is_in_period {
            conversation.period.get_or_insert([position.time; 2])[1] = position.time;
            conversation.key = position.key;
        }
        for skill in std::mem::take(&mut self.position.announced) {
            self.add_use(&skill, Chooser::User);
        }
    }

    /// Records a prompt that invokes `skill`.
    pub fn invocation(&mut self, skill: &str, arguments: &str) {
        self.announce(skill);
        self.prompt(&format!("/{skill} {}", arguments.trim()));
    }

    /// Records that the next prompt invokes `skill`.
    pub fn announce(&mut self, skill: &str) {
        self.position.announced.push(skill.to_owned());
    }

    /// Records that the text of `skill` has reached the model.
    pub fn load(&mut self, skill: &str) {
        let is_named = matches!(self.mention_of(skill), Some(Mention::Request | Mention::Remark));
        self.add_use(skill, if is_named { Chooser::User } else { Chooser::Model });
    }

    fn mention_of(&self, skill: &str) -> Option<Mention> {
        mention::of(&self.conversation.turns.last()?.prompt, skill)
    }

    /// Removes a load of `skill` that has just been recorded, since it turns out to belong to the next prompt.
    pub fn take_back(&mut self, skill: &str) {
        let just_now = self.position.time.saturating_sub(SignedDuration::from_secs(1)).unwrap_or_default();
        if let Some(turn) = self.conversation.turns.last_mut() {
            turn.uses.retain(|it| it.skill != skill || it.time < just_now);
        }
    }

    pub fn add_use(&mut self, skill: &str, chooser: Chooser) {
        if self.conversation.is_subagent && self.conversation.turns.is_empty() {
            self.prompt("");
        }
        let chosen_by = if self.conversation.is_subagent { Chooser::Subagent } else { chooser };
        let (time, key, is_in_period) = (self.position.time, key_of((self.position.key, skill)), self.is_in_period());
        // What comes before the first prompt is copied from another conversation, and is counted there.
        let Some(turn) = self.conversation.turns.last_mut().filter(|_| is_in_period && !skill.is_empty()) else {
            return;
        };
        let is_same = |it: &SkillUse| {
            it.skill == skill && (it.chosen_by == Chooser::Subagent) == (chosen_by == Chooser::Subagent)
        };
        if !turn.uses.iter().any(is_same) {
            turn.uses.push(SkillUse {
                skill: skill.to_owned(),
                chosen_by,
                time,
                has_words: !mention::without(&turn.prompt, skill).is_empty(),
                was_interrupted: false,
                key,
            });
        }
    }

    /// Records a load for each listed skill that is among `paths`, if `output` shows its text. Tells whether there
    /// was one. This is for an agent that has no tool for skills, and reads their files.
    pub fn read_files<'p>(
        &mut self,
        paths: impl IntoIterator<Item = &'p str>,
        folder: Option<&Path>,
        output: &str,
    ) -> bool {
        let mut skills = self.skills_at(paths, folder);
        skills.retain(|_| shows_a_body(output));
        skills.iter().for_each(|skill| self.load(skill));
        !skills.is_empty()
    }

    /// Records that such an agent has edited `paths`. If one is a skill, the agent has read it only for that.
    pub fn edit_files<'p>(&mut self, paths: impl IntoIterator<Item = &'p str>) {
        let mut skills = self.skills_at(paths, None);
        skills.retain(|skill| self.mention_of(skill) != Some(Mention::Request));
        if let Some(turn) = self.conversation.turns.last_mut() {
            turn.uses.retain(|it| !skills.contains(&it.skill));
        }
    }

    /// The listed skills whose files are among `paths`, which are relative to `folder`.
    fn skills_at<'p>(&self, paths: impl IntoIterator<Item = &'p str>, folder: Option<&Path>) -> Vec<String> {
        let folder = self.conversation.folder.join(folder.unwrap_or(Path::new("")));
        let resolve = |path: &str| host::tidy(&host::resolve(&folder, &path.replacen("$HOME/", "~/", 1)));
        let listed = || self.conversation.listing.iter().flat_map(|listing| listing.values());
        let files = paths.into_iter().filter(|path| path.ends_with(SKILL_FILE)).map(resolve);
        files
            .filter_map(|file| listed().find(|skill| skill.files.contains(&file)))
            .map(|skill| skill.name.clone())
            .collect()
    }

    /// Records a shell command that may have loaded a skill by printing it.
    pub fn reading_shell(&mut self, run: &str, folder: Option<&Path>, output: &str) {
        let words = run.contains(SKILL_FILE).then(|| shlex::split(run)).flatten().unwrap_or_default();
        let paths = words.iter().flat_map(|word| word.split([';', '|', '&']));
        if !self.read_files(paths, folder, output) {
            self.shell(run, output);
        }
    }

    /// Records a shell command whose output comes in a later entry.
    pub fn start_shell(&mut self, call: &str, run: &str) {
        self.position.commands.insert(call.to_owned(), run.to_owned());
    }

    /// Records what a call has returned, if it is such a command.
    pub fn end_shell(&mut self, call: &str, output: &str) {
        if let Some(run) = self.position.commands.remove(call) {
            self.shell(&run, output);
        }
    }

    pub fn shell(&mut self, run: &str, output: &str) {
        if !run.trim().is_empty() {
            self.add_to_reply(|| Planted::Shell { run: without_nul(run), output: without_nul(output) });
        }
    }

    pub fn answer(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.end_with(Ending::Answer);
            self.add_to_reply(|| Planted::Assistant(without_nul(text.trim())));
        }
    }

    /// Records that the agent has called any tool, and so has not finished.
    pub fn call_tool(&mut self) {
        self.end_with(Ending::ToolCall);
    }

    fn end_with(&mut self, ending: Ending) {
        if let Some(turn) = self.conversation.turns.last_mut().filter(|turn| turn.ending != Ending::Interruption) {
            turn.ending = ending;
        }
    }

    fn add_to_reply(&mut self, step: impl FnOnce() -> Planted) {
        if let Some(turn) = self.conversation.turns.last_mut().filter(|_| self.query.detail == Detail::Replies) {
            turn.reply.push(step());
        }
    }

    pub fn interrupt(&mut self) {
        let Some(turn) = self.conversation.turns.last_mut().filter(|_| !self.conversation.is_subagent) else { return };
        turn.ending = Ending::Interruption;
        // The user does not see what a subagent loads.
        for used in turn.uses.iter_mut().filter(|it| it.chosen_by != Chooser::Subagent) {
            used.was_interrupted |= self.position.time.duration_since(used.time) <= RIGHT_AFTER;
        }
    }

    fn is_in_period(&self) -> bool {
        self.query.since.is_none_or(|since| self.position.time >= since)
    }

    fn end_turn(&mut self) {
        let turns = &mut self.conversation.turns;
        if self.query.detail == Detail::Uses {
            turns.pop_if(|turn| turn.uses.is_empty());
            turns.last_mut().into_iter().for_each(|turn| turn.prompt = String::new());
        }
    }

    /// Ends the conversation, and makes ready for another.
    pub fn finish(&mut self) {
        self.end_turn();
        self.position = Position::default();
        let conversation = std::mem::take(&mut self.conversation);
        if conversation.period.is_some() && self.query.admits(&conversation) {
            (self.deliver)(conversation);
        }
    }
}

/// A spec cannot hold a NUL character, and a command's output may.
fn without_nul(text: &str) -> String {
    text.replace('\0', "")
}

/// Whether `output` has a skill's front matter, and goes on after it. A tool may have numbered the lines.
fn shows_a_body(output: &str) -> bool {
    let lines = output.lines().skip_while(|line| !line.contains("name:") && !line.contains("description:"));
    lines.skip_while(|line| !line.trim_end().ends_with("---")).skip(1).any(|line| line.contains(char::is_alphabetic))
}
