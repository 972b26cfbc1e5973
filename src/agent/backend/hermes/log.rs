//! Hermes's database of the user's own conversations.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Row};
use serde_json::Value;

use super::account;
use crate::agent::backend::log::{self, LogFormat, Recorder, text_in};
use crate::agent::backend::{Fields, listing};
use crate::base::Result;

pub const FORMAT: LogFormat = LogFormat { files, read };

const SESSIONS: (&str, &str) = ("id, source, parent_session_id, cwd, model, system_prompt", "sessions");
/// Unless `?2` is true, this leaves out the output of every tool but that for skills.
const MESSAGES: &str = "
    SELECT role, timestamp, tool_calls, tool_call_id, tool_name, NOT (active OR compacted) AS is_undone,
        iif(?2 OR role != 'tool' OR tool_name = 'skill_view', content) AS content
    FROM messages WHERE session_id = ?1 ORDER BY id";

/// Compaction and `/branch` copy earlier messages, with new times and no mark. The copies are written one after
/// another within this long, in which neither a model nor a person answers.
const COPYING_TIME: SignedDuration = SignedDuration::from_millis(50);

const SUMMARY: &str = "[CONTEXT COMPACTION";
/// How the messages start that Hermes itself writes.
const OWN_MESSAGES: [&str; 4] = ["[ASYNC DELEGATION", SUMMARY, "[IMPORTANT:", "[System"];

fn files() -> Vec<PathBuf> {
    let file = account::folder().join("state.db");
    file.is_file().then_some(file).into_iter().collect()
}

fn read(file: &Path, recorder: &mut Recorder) -> Result<()> {
    let mut reader = Reader::default();
    log::read_sessions(file, SESSIONS, recorder, |database, session, recorder| reader.read(database, session, recorder))
}

struct Message {
    time: Timestamp,
    /// Whether the user has taken it back with `/undo`.
    is_undone: bool,
    role: String,
    content: String,
    calls: String,
    call_id: String,
    tool: String,
}

#[derive(Default)]
struct Reader {
    /// When each prompt and each load was last written other than as a copy, by its hash.
    originals: HashMap<u64, Timestamp>,
}

impl Reader {
    fn read(&mut self, database: &Connection, session: &Row, recorder: &mut Recorder) -> rusqlite::Result<()> {
        let (id, prompt) = (text_in(session, "id"), text_in(session, "system_prompt"));
        if text_in(session, "source") == "subagent" {
            // It has no folder of its own.
            let parent = text_in(session, "parent_session_id");
            let folder = database.query_one("SELECT cwd FROM sessions WHERE id = ?1", [parent], |row| row.get("cwd"));
            recorder.identify(parent, &folder.unwrap_or_else(|_| String::new()), true);
        }
        recorder.identify(id, text_in(session, "cwd"), false);
        if !recorder.query.admits_id(&recorder.conversation.id) {
            return Ok(());
        }
        recorder.model(text_in(session, "model"));
        recorder.commit(log::latest_commit(prompt));
        if !prompt.is_empty() {
            let skills = listing::between(prompt, "<available_skills>", "</available_skills>").unwrap_or_default();
            recorder.list(skills.lines().filter_map(listing::bullet));
        }

        let mut statement = database.prepare(MESSAGES)?;
        let mut rows = statement.query_map((id, recorder.needs_replies()), message_in)?.peekable();
        let has_parent = !text_in(session, "parent_session_id").is_empty();
        let (mut previous, mut is_opening, mut is_repeat) = (None, true, false);
        let mut undone_prompts = 0;
        while let Some(message) = rows.next().transpose()? {
            let time = message.time;
            let is_near = |other: Timestamp| other.duration_since(time).abs() < COPYING_TIME;
            let follows_at_once = previous.replace(time).is_none_or(is_near);
            let precedes_at_once = matches!(rows.peek(), Some(Ok(next)) if is_near(next.time));
            let key = log::key_of([&message.role, &message.content, &message.calls, &message.call_id, &message.tool]);
            let original = self.originals.get(&key).copied();
            // A branch opens with copies of its parent's messages. Compaction repeats those of the same session.
            is_opening &= follows_at_once;
            let starts_repeat = message.content.starts_with(SUMMARY) || (message.role == "user" && original.is_some());
            is_repeat = !is_opening && ((is_repeat && follows_at_once) || (starts_repeat && precedes_at_once));
            if is_repeat {
                continue;
            }
            // With the time of its original, a copy counts once.
            let time = original.filter(|_| is_opening && has_parent).unwrap_or(time);
            if message.role == "user" || message.tool == "skill_view" {
                self.originals.insert(key, time);
            }
            recorder.enter(Some(time), "");
            if !message.is_undone {
                recorder.rewind(std::mem::take(&mut undone_prompts));
            }
            let turns = recorder.conversation.turns.len();
            read_message(&message, recorder);
            undone_prompts += usize::from(message.is_undone && recorder.conversation.turns.len() > turns);
        }
        Ok(())
    }
}

fn read_message(message: &Message, recorder: &mut Recorder) {
    let Message { role, content, calls, call_id, tool, .. } = message;
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
    let invoked = content.strip_prefix("[IMPORTANT: The user has invoked the \"").and_then(|it| it.split_once('"'));
    match (role.as_str(), invoked) {
        ("user", Some((skill, rest))) => {
            recorder.invocation(skill, rest.rsplit_once("alongside the skill invocation: ").unwrap_or_default().1);
        }
        _ if OWN_MESSAGES.iter().any(|start| content.starts_with(start)) => {}
        ("user", _) => recorder.prompt(content),
        ("assistant", _) if content.starts_with("Operation interrupted") => recorder.interrupt(),
        ("assistant", _) if recorder.needs_replies() => {
            recorder.answer(content);
            for call in json(calls).items() {
                recorder.call_tool();
                if call["function"]["name"] == "terminal" {
                    recorder
                        .start_shell(call["id"].text(), json(call["function"]["arguments"].text())["command"].text());
                }
            }
        }
        ("tool", _) => {
            let result = json(content);
            // With `file`, it has viewed one of the skill's other files.
            if tool == "skill_view" && result["success"] == true && result["file"].is_null() {
                recorder.load(result["name"].text());
            } else {
                recorder.end_shell(call_id, result["output"].text());
            }
        }
        _ => {}
    }
}

fn message_in(row: &Row) -> rusqlite::Result<Message> {
    let [role, content, calls, call_id, tool] =
        ["role", "content", "tool_calls", "tool_call_id", "tool_name"].map(|column| text_in(row, column).to_owned());
    let time = Timestamp::from_microsecond((row.get::<_, f64>("timestamp")? * 1e6) as i64).unwrap_or_default();
    Ok(Message {
        time,
        is_undone: row.get::<_, Option<bool>>("is_undone")? == Some(true),
        role,
        content,
        calls,
        call_id,
        tool,
    })
}
