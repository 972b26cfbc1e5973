//! OpenCode's database of the user's own conversations. It does not record which skills were offered.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, Row};
use serde::Deserialize;
use serde_json::Value;

use crate::agent::backend::Fields;
use crate::agent::backend::log::{self, LogFormat, Recorder, text_in};
use crate::base::{Result, host};

pub const FORMAT: LogFormat = LogFormat { files, read };

const SESSIONS: (&str, &str) = ("id, parent_id, directory", "session");
const MESSAGES: &str = "SELECT id, time_created, data FROM message WHERE session_id = ?1 ORDER BY time_created, id";
/// Unless `?2` is true, this gives only the parts that may be a call of the tool for skills.
const PARTS: &str = r#"SELECT data FROM part WHERE message_id = ?1 AND (?2 OR instr(data, '"skill"')) ORDER BY id"#;

/// What stands after a skill's body when the user invokes it. The next line is a remark, and then come the arguments.
const FOLDER_OF_SKILL: &str = "\nBase directory for this skill: ";

/// The fields of a message that matter. The others include the diff of a whole turn.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    role: String,
    #[serde(rename = "modelID")]
    model: Value,
    error: Value,
    time: Value,
}

fn files() -> Vec<PathBuf> {
    let file = host::folder("XDG_DATA_HOME", ".local/share").join("opencode/opencode.db");
    file.is_file().then_some(file).into_iter().collect()
}

fn read(file: &Path, recorder: &mut Recorder) -> Result<()> {
    log::read_sessions(file, SESSIONS, recorder, read_session)
}

fn read_session(database: &Connection, session: &Row, recorder: &mut Recorder) -> rusqlite::Result<()> {
    let (id, parent) = (text_in(session, "id"), text_in(session, "parent_id"));
    recorder.identify(if parent.is_empty() { id } else { parent }, text_in(session, "directory"), !parent.is_empty());
    if !recorder.query.admits_id(&recorder.conversation.id) {
        return Ok(());
    }
    let (mut messages, mut parts) = (database.prepare(MESSAGES)?, database.prepare(PARTS)?);
    let mut messages = messages.query([id])?;
    while let Some(row) = messages.next()? {
        // The parts of a damaged message may still be sound.
        let message = serde_json::from_str::<Message>(text_in(row, "data"))
            .inspect_err(|_| recorder.damaged += 1)
            .unwrap_or_default();
        let is_prompt = message.role == "user";
        let wanted = (text_in(row, "id"), is_prompt || recorder.needs_replies());
        let rows = parts.query_map(wanted, |part| Ok(serde_json::from_str::<Value>(text_in(part, "data"))))?;
        let (mut read, time) = (Vec::new(), Timestamp::from_millisecond(row.get("time_created")?).ok());
        for part in rows {
            part?.map_or_else(|_| recorder.damaged += 1, |part| read.push(part));
        }
        // A fork gives its copies new ids, and keeps their times.
        recorder.enter(time, "");
        if is_prompt {
            read_prompt(&read, recorder);
        } else {
            recorder.model(message.model.text());
            read.iter().for_each(|part| read_reply(part, time, recorder));
        }
        if message.error["name"] == "MessageAbortedError" {
            recorder
                .enter(message.time["completed"].as_i64().and_then(|end| Timestamp::from_millisecond(end).ok()), "");
            recorder.interrupt();
        }
    }
    Ok(())
}

fn read_prompt(parts: &[Value], recorder: &mut Recorder) {
    let typed = parts.iter().filter(|part| part["type"] == "text" && part["synthetic"] != true);
    let text = typed.map(|part| part["text"].text()).collect::<Vec<_>>().join("\n");
    if let Some((_, rest)) = text.rsplit_once(FOLDER_OF_SKILL) {
        let mut lines = rest.splitn(3, '\n');
        let folder = Path::new(lines.next().unwrap_or_default());
        recorder.invocation(&host::file_name(folder), lines.nth(1).unwrap_or_default());
    } else if !text.is_empty() {
        // `opencode run` puts quotes around a prompt of several words.
        let quoted = text
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .filter(|it| !it.replace("\\\"", "").contains('"'));
        recorder.prompt(&quoted.map_or(text.clone(), |inside| inside.replace("\\\"", "\"")));
    }
}

fn read_reply(part: &Value, time: Option<Timestamp>, recorder: &mut Recorder) {
    let state = &part["state"];
    recorder.enter(time, part["callID"].text());
    if part["type"] == "tool" {
        recorder.call_tool();
    }
    match (part["type"].text(), part["tool"].text()) {
        ("text", _) => recorder.answer(part["text"].text()),
        ("tool", "skill") if state["status"] == "completed" => recorder.load(state["input"]["name"].text()),
        ("tool", "bash") => recorder.shell(state["input"]["command"].text(), state["output"].text()),
        _ => {}
    }
}
