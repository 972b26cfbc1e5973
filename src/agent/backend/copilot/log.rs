//! Copilot CLI's logs of the user's own conversations.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Copilot, account};
use crate::agent::backend::log::{self, Chooser, LogFormat, Recorder};
use crate::agent::backend::{Backend, Fields};
use crate::base::Result;

pub const FORMAT: LogFormat = LogFormat { files, read };

const MARKS: [&str; 5] =
    ["\"session.start\"", "\"system.message\"", "\"user.message\"", "\"skill.invoked", "\"abort\""];

fn files() -> Vec<PathBuf> {
    let mut files = log::files_in(&account::folder().join("session-state"), 2);
    files.retain(|file| file.ends_with("events.jsonl") || file.is_dir());
    files
}

fn read(file: &Path, recorder: &mut Recorder) -> Result<()> {
    log::read_lines(file, &MARKS, recorder, read_event)
}

fn read_event(line: &Value, recorder: &mut Recorder) {
    let (data, is_subagent) = (&line["data"], line["agentId"].is_string());
    recorder.enter(line["timestamp"].time(), line["id"].text());
    match line["type"].text() {
        "skill.invoked" | "skill.invoked_ref" => match data["name"].text() {
            skill if is_subagent => recorder.add_use(skill, Chooser::Subagent),
            skill if data["trigger"] == "user-invoked" => recorder.announce(skill),
            skill => recorder.load(skill),
        },
        _ if is_subagent => {}
        "session.start" | "session.resume" => {
            recorder.identify(data["sessionId"].text(), data["context"]["cwd"].text(), false);
            recorder.commit(data["context"]["headCommit"].as_str());
        }
        "system.message" => recorder.list(Copilot.listed(data["content"].text(), &[])),
        // A message with a `source` is a notice of the CLI's own.
        "user.message" if data["source"].as_str().is_none_or(|source| source == "user") => {
            recorder.prompt(data["content"].text());
        }
        "assistant.message" => {
            recorder.model(data["model"].text());
            recorder.answer(data["content"].text());
        }
        "tool.execution_start" => {
            recorder.call_tool();
            if data["toolName"] == "bash" {
                recorder.start_shell(data["toolCallId"].text(), data["arguments"]["command"].text());
            }
        }
        "tool.execution_complete" => recorder.end_shell(data["toolCallId"].text(), data["result"]["content"].text()),
        "abort" if data["reason"].text().starts_with("user") => recorder.interrupt(),
        _ => {}
    }
}
