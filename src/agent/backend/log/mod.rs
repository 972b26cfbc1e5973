//! The logs that the agent CLIs keep of a user's own conversations, in terms that are the same for every agent.
//!
//! Each backend reads its own format, and tells a [`Recorder`] what happened.

mod database;
mod lines;
pub mod mention;
mod recorder;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::Timestamp;
use walkdir::{DirEntry, WalkDir};

use super::listing::ListedSkill;
use crate::base::transcript::Planted;
use crate::base::{Result, host};
pub(super) use database::{read_sessions, text_in};
pub(super) use lines::read_lines;
pub use recorder::Recorder;

pub struct LogFormat {
    /// The files in which the CLI has logged the user's conversations.
    pub files: fn() -> Vec<PathBuf>,
    /// Tells the recorder what happened in one such file, and skips the kinds of entry that it does not know.
    pub read: fn(&Path, &mut Recorder) -> Result<()>,
}

/// How much of a conversation to keep. The less is kept, the fewer lines have to be parsed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Only the turns in which a skill was used, without their text.
    #[default]
    Uses,
    /// Every turn, with its prompt and its ending.
    Prompts,
    /// Also what the agent said and ran.
    Replies,
}

/// What a command wants of the logs.
#[derive(Clone, Default)]
pub struct Query {
    pub detail: Detail,
    /// Earlier prompts and uses are not counted.
    pub since: Option<Timestamp>,
    /// Only the conversations that were held in this folder, or below it.
    pub project: Option<PathBuf>,
    /// Only the conversations with a model that has one of these in its name, unless there are none.
    pub models: Vec<String>,
    /// Only the conversations whose id starts with this.
    pub id: Option<String>,
}

impl Query {
    pub fn admits_id(&self, id: &str) -> bool {
        self.id.as_ref().is_none_or(|start| id.starts_with(start))
    }

    fn admits(&self, conversation: &Conversation) -> bool {
        let has_model = |wanted: &String| conversation.models.iter().any(|model| model.contains(wanted));
        self.admits_id(&conversation.id)
            && self.project.as_ref().is_none_or(|project| conversation.folder.starts_with(project))
            && (self.models.is_empty() || self.models.iter().any(has_model))
    }
}

#[derive(Default)]
pub struct Conversation {
    pub agent: &'static str,
    /// The log that it is in.
    pub file: PathBuf,
    /// A subagent's conversation has the id of the one that started it.
    pub id: String,
    pub is_subagent: bool,
    /// The folder in which the agent was started. It is empty if the log does not say.
    pub folder: PathBuf,
    /// The skills that were offered to the model, by name, if the log says.
    pub listing: Option<IndexMap<String, ListedSkill>>,
    pub models: BTreeSet<String>,
    /// The times of the first and the last prompt.
    pub period: Option<[Timestamp; 2]>,
    /// Identifies the last prompt. A copy of the conversation that has not been continued has the same key.
    pub key: u64,
    pub turns: Vec<Turn>,
}

/// One message of the user's, and all that the agent did until the next.
#[derive(Default)]
pub struct Turn {
    /// The first turn is number 1.
    pub number: usize,
    /// The number of the turn that this one continues. After a rewind, that is not the one before it in the log.
    pub follows: Option<usize>,
    pub time: Timestamp,
    /// What the user typed. A command is written `/name arguments`, whatever the agent's own syntax.
    pub prompt: String,
    /// The commit that the repository was last seen at, which may be abbreviated.
    pub commit: Option<String>,
    /// Each skill is here once, however often the turn loaded it.
    pub uses: Vec<SkillUse>,
    /// What the agent said, and the shell commands that it ran.
    pub reply: Vec<Planted>,
    pub ending: Ending,
}

/// The last thing that happened in a turn. With [`Detail::Uses`], only an interruption is known.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    /// The model never replied, as when its provider failed.
    #[default]
    Silence,
    /// The agent was still at work when the user's next message came.
    ToolCall,
    Answer,
    Interruption,
}

pub struct SkillUse {
    pub skill: String,
    pub chosen_by: Chooser,
    pub time: Timestamp,
    /// Whether the prompt has more than the skill's name.
    pub has_words: bool,
    /// Whether the user interrupted the agent right afterwards.
    pub was_interrupted: bool,
    /// Identifies this use, and is the same in every copy of the conversation.
    pub key: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chooser {
    Model,
    /// A subagent's model, which has not seen the user's prompt.
    Subagent,
    /// The user, with a command or by naming the skill in the prompt.
    User,
}

impl Conversation {
    pub fn turn(&self, number: usize) -> Option<&Turn> {
        self.turns.iter().find(|turn| turn.number == number)
    }
}

/// The files of JSON lines in `folder`, down to `depth` levels below it. A compressed file and a folder that cannot be
/// listed are among them, so that the user is told that they were not read.
pub(super) fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let log = |entry: Result<DirEntry, walkdir::Error>| match entry {
        Ok(entry) => (entry.file_type().is_file() && host::has_extension(entry.path(), &["jsonl", "zst"]))
            .then(|| entry.into_path()),
        Err(error) => error.path().filter(|path| path.is_dir() && error.loop_ancestor().is_none()).map(Path::to_owned),
    };
    WalkDir::new(folder).follow_links(true).max_depth(depth).into_iter().filter_map(log).collect()
}

/// The commit that comes first under "Recent commits:" in a system prompt.
pub(super) fn latest_commit(prompt: &str) -> Option<&str> {
    prompt.split_once("Recent commits:")?.1.split_whitespace().next()
}

/// A number that stands for `value` when entries are compared, and takes less memory.
pub(super) fn key_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
