//! pi's logs of the user's own conversations.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::account;
use crate::agent::backend::log::{self, LogFormat, Recorder};
use crate::agent::backend::{Fields, listing};
use crate::base::{Result, host};
use crate::input::skill::SKILL_FILE;

pub const FORMAT: LogFormat = LogFormat { files, read };

const MARKS: [&str; 6] = ["\"session\"", "\"system\"", "\"user\"", "\"aborted\"", "description:", SKILL_FILE];

fn files() -> Vec<PathBuf> {
    let folder =
        host::var("PI_CODING_AGENT_SESSION_DIR").map_or_else(|| account::folder().join("sessions"), PathBuf::from);
    log::files_in(&folder, 2)
}

fn read(file: &Path, recorder: &mut Recorder) -> Result<()> {
    let mut calls = HashMap::new();
    log::read_lines(file, &MARKS, recorder, |line, recorder| {
        if line["type"] == "session" {
            return recorder.identify(line["id"].text(), line["cwd"].text(), false);
        }
        recorder.enter(line["timestamp"].time(), line["id"].text());
        recorder.link(line["id"].text(), line["parentId"].as_str());
        if line["type"] == "message" {
            read_message(&line["message"], &mut calls, recorder);
        }
    })
}

/// `calls` has the arguments of the calls that have no result yet, by their ids.
fn read_message(message: &Value, calls: &mut HashMap<String, Value>, recorder: &mut Recorder) {
    let text = message["content"].prose();
    match message["role"].text() {
        "system" => recorder.list(listing::tagged(message["sections"]["skills"].text())),
        "user" => match text.strip_prefix("<skill name=\"").and_then(|rest| rest.split_once('"')) {
            Some((skill, rest)) => recorder.invocation(skill, rest.rsplit_once("\n</skill>").unwrap_or_default().1),
            None => recorder.prompt(&text),
        },
        "assistant" => {
            recorder.model(message["model"].text());
            recorder.answer(&text);
            for call in message["content"].items().iter().filter(|block| block["type"] == "toolCall") {
                recorder.call_tool();
                if call["name"] == "edit" || call["name"] == "write" {
                    recorder.edit_files([call["arguments"]["path"].text()]);
                }
                calls.insert(call["id"].text().to_owned(), call["arguments"].clone());
            }
            if message["stopReason"] == "aborted" {
                recorder.interrupt();
            }
        }
        "toolResult" => match (message["toolName"].text(), calls.remove(message["toolCallId"].text())) {
            ("read", Some(arguments)) => _ = recorder.read_files([arguments["path"].text()], None, &text),
            ("bash", Some(arguments)) => recorder.reading_shell(arguments["command"].text(), None, &text),
            _ => {}
        },
        _ => {}
    }
}
