//! Counts what one agent's conversations did with each skill. What several copies of a conversation share counts once.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::agent::backend::listing::ListedSkill;
use crate::agent::backend::log::{Chooser, Conversation};

#[derive(Default)]
pub struct Counts {
    pub conversations: u64,
    /// The times of the first and the last prompt.
    pub period: Option<[Timestamp; 2]>,
    /// By the names that the logs have.
    pub skills: BTreeMap<String, SkillCounts>,
    /// By the folders in which the agent was started.
    pub folders: BTreeMap<PathBuf, FolderCounts>,
    /// The keys of the conversations and of the uses that have been counted.
    seen_conversations: HashSet<u64>,
    seen_uses: HashSet<u64>,
    /// One conversation may have several logs.
    seen_ids: HashSet<String>,
}

#[derive(Default)]
pub struct SkillCounts {
    pub offered: u64,
    pub loaded: u64,
    pub invoked: u64,
    pub interrupted: u64,
    /// Whether any prompt for which it was used has more than its name.
    pub has_prompts: bool,
    pub last_use: Option<Moment>,
    pub last_interruption: Option<Moment>,
    /// Its entry in the latest listing that has it, with the time at which that conversation began.
    pub last_entry: Option<(Timestamp, ListedSkill)>,
}

#[derive(Default)]
pub struct FolderCounts {
    /// The number of conversations whose logs do not say which skills were offered.
    pub without_listing: u64,
    /// When the latest of those had its last prompt.
    pub last_without_listing: Option<Timestamp>,
    /// When the latest of the others began.
    pub last_listing: Option<Timestamp>,
}

/// Where in the logs a skill was used.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub time: Timestamp,
    pub conversation: String,
    /// The log, whose turns may not be those of another log of the same conversation.
    pub file: PathBuf,
    /// The folder in which the agent was started.
    pub folder: PathBuf,
    /// It is unknown if a subagent with a log of its own used the skill.
    pub turn: Option<usize>,
}

impl Counts {
    pub fn add(&mut self, conversation: Conversation) {
        self.add_uses(&conversation);
        let Some([start, end]) = conversation.period else { return };
        if conversation.is_subagent {
            return;
        }
        self.period = Some(self.period.map_or([start, end], |[first, last]| [first.min(start), last.max(end)]));
        let has_new_id = conversation.id.is_empty() || self.seen_ids.insert(conversation.id);
        if !self.seen_conversations.insert(conversation.key) || !has_new_id {
            return;
        }
        self.conversations += 1;
        let folder = self.folders.entry(conversation.folder).or_default();
        let Some(listing) = conversation.listing else {
            folder.without_listing += 1;
            folder.last_without_listing = folder.last_without_listing.max(Some(end));
            return;
        };
        folder.last_listing = folder.last_listing.max(Some(start));
        for (name, entry) in listing {
            let skill = self.skills.entry(name).or_default();
            skill.offered += 1;
            if skill.last_entry.as_ref().is_none_or(|(time, _)| *time < start) {
                skill.last_entry = Some((start, entry));
            }
        }
    }

    fn add_uses(&mut self, conversation: &Conversation) {
        let Conversation { id, file, folder, .. } = conversation;
        for turn in &conversation.turns {
            for used in &turn.uses {
                let skill = self.skills.entry(used.skill.clone()).or_default();
                let turn = (!conversation.is_subagent).then_some(turn.number);
                let moment = Some(Moment {
                    time: used.time,
                    conversation: id.clone(),
                    file: file.clone(),
                    folder: folder.clone(),
                    turn,
                });
                if used.was_interrupted {
                    skill.last_interruption = skill.last_interruption.take().max(moment.clone());
                }
                skill.last_use = skill.last_use.take().max(moment);
                skill.has_prompts |= used.has_words && used.chosen_by != Chooser::Subagent;
                if self.seen_uses.insert(used.key) {
                    *(if used.chosen_by == Chooser::User { &mut skill.invoked } else { &mut skill.loaded }) += 1;
                    skill.interrupted += u64::from(used.was_interrupted);
                }
            }
        }
    }
}

impl SkillCounts {
    /// Adds the uses that a log has under another name of the same skill.
    pub fn absorb(&mut self, other: Self) {
        self.offered += other.offered;
        self.loaded += other.loaded;
        self.invoked += other.invoked;
        self.interrupted += other.interrupted;
        self.has_prompts |= other.has_prompts;
        self.last_use = self.last_use.take().max(other.last_use);
        self.last_interruption = self.last_interruption.take().max(other.last_interruption);
        self.last_entry = self.last_entry.take().or(other.last_entry);
    }
}
