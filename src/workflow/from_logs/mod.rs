//! `init --from-logs` and `init --from-log`: tests made of the user's own conversations.

pub mod expectation;
mod label;
pub mod probes;
pub mod regression;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::agent::backend::log::{Conversation, Detail, Query, Turn};
use crate::agent::logs::{self, LogFile};
use crate::base::events::Events;
use crate::base::redact::{Context, Redactor};
use crate::base::transcript::Planted;
use crate::base::{Error, Result, host, text};
use crate::input::skill::Skill;

/// An error offers no more conversations than this to choose from.
const MOST_CHOICES: usize = 8;

/// Whether a log's name for a skill means `skill`.
fn means(logged: &str, skill: &Skill) -> bool {
    let is_own = |name: &str| skill.is_called(name) || host::file_name(&skill.folder) == name;
    // A plugin is installed in a folder of its name, and need not have a manifest there.
    let is_in_plugin = |(plugin, name)| is_own(name) && skill.folder.iter().any(|folder| folder == plugin);
    is_own(logged) || logged.split_once(':').is_some_and(is_in_plugin)
}

/// Where `turn` is in the logs, for a comment.
fn origin(conversation: &Conversation, turn: &Turn) -> String {
    let Conversation { agent, id, .. } = conversation;
    format!("turn {} of the {agent} conversation {id}, on {}", turn.number, text::date(turn.time))
}

/// The conversation in the file `wanted`, or the one whose id starts with it. Its secrets are redacted.
pub fn find(wanted: &str, skill: Option<&Skill>, events: &Events) -> Result<Conversation> {
    let path = Path::new(wanted);
    let (files, id) = if path.is_file() {
        (vec![LogFile::at(path)?], None)
    } else if wanted.contains('/') || wanted.trim().is_empty() || path.extension().is_some() {
        return Err(Error::input(format!("`{wanted}` is not a file")).hint("name a log, or a conversation's id"));
    } else {
        (LogFile::of_every_agent(), Some(wanted.trim().to_owned()))
    };
    // A database holds many conversations, so the first reading keeps only enough to choose one.
    let (mut found, mut others) = (Vec::new(), Vec::new());
    let damage = logs::read(files.clone(), &Query::default(), events, |conversation| {
        let is_wanted = id.as_ref().is_none_or(|id| conversation.id.starts_with(id));
        if !conversation.is_subagent {
            (if is_wanted { &mut found } else { &mut others }).push(Choice::of(conversation, skill));
        }
    });
    damage.iter().filter(|_| found.is_empty()).for_each(|damage| events.warn(damage));
    found.sort_by_key(|choice| (choice.id.clone(), Reverse(choice.time)));
    found.dedup_by_key(|choice| choice.id.clone());
    let choice = match &found[..] {
        [only] => only,
        [] if id.is_none() => {
            return Err(Error::input(format!("{wanted} is a subagent's log")).hint("name its parent's"));
        }
        [] => return Err(Error::input(format!("no conversation has the id `{wanted}`")).hint(offer(others))),
        many => return Err(Error::input(format!("`{wanted}` means {} conversations", many.len())).hint(offer(found))),
    };

    let (query, mut whole) = (Query { detail: Detail::Replies, id: Some(choice.id.clone()), ..Query::default() }, None);
    let file = files.into_iter().filter(|file| file.path == choice.file).collect();
    let damage = logs::read(file, &query, events, |it| whole = whole.take().or((!it.is_subagent).then_some(it)));
    damage.iter().for_each(|damage| events.warn(format!("{damage}, so the conversation may have gaps")));
    let mut conversation =
        whole.ok_or_else(|| Error::environment(format!("cannot read {}", host::shown(&choice.file))))?;
    redact(&mut conversation);
    Ok(conversation)
}

/// A conversation that the user may mean.
struct Choice {
    id: String,
    agent: &'static str,
    file: PathBuf,
    time: Timestamp,
    has_used_the_skill: bool,
}

impl Choice {
    fn of(conversation: Conversation, skill: Option<&Skill>) -> Self {
        let mut uses = conversation.turns.iter().flat_map(|turn| &turn.uses);
        Self {
            has_used_the_skill: skill.is_some_and(|skill| uses.any(|it| means(&it.skill, skill))),
            time: conversation.period.unwrap_or_default()[1],
            agent: conversation.agent,
            file: conversation.file,
            id: conversation.id,
        }
    }
}

/// A hint with the likeliest of `choices`.
fn offer(mut choices: Vec<Choice>) -> String {
    if choices.is_empty() {
        return "no agent has logged any; docs/reference/backends.md says where caliper looks".to_owned();
    }
    choices.sort_by_key(|choice| Reverse((choice.has_used_the_skill, choice.time)));
    let line = |choice: &Choice| {
        let mark = if choice.has_used_the_skill { ", used the skill" } else { "" };
        format!("\n  {}  {}, {}{mark}", choice.id, choice.agent, text::date(choice.time))
    };
    format!("these are the latest:{}", choices.iter().take(MOST_CHOICES).map(line).collect::<String>())
}

/// A secret that shows anywhere in the conversation is hidden everywhere in it.
fn redact(conversation: &mut Conversation) {
    let redactor = Redactor::of_the_environment();
    for turn in &conversation.turns {
        redactor.scan_log(&turn.prompt, Context::Settings);
        for step in &turn.reply {
            match step {
                Planted::User(text) | Planted::Assistant(text) => redactor.scan_log(text, Context::Settings),
                Planted::Shell { run, output } => {
                    redactor.scan_log(run, Context::Prose);
                    redactor.scan_log(output, Context::Settings);
                }
            }
        }
    }
    for turn in &mut conversation.turns {
        redactor.clean(&mut turn.prompt);
        turn.reply.iter_mut().for_each(|step| *step = step.redacted(&redactor));
    }
}
