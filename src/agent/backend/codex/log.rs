//! Codex's logs of the user's own conversations.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::account;
use crate::agent::backend::Fields;
use crate::agent::backend::listing::{self, ListedSkill};
use crate::agent::backend::log::{self, Chooser, LogFormat, Recorder};
use crate::base::{Error, Result, host};
use crate::input::skill::SKILL_FILE;

pub const FORMAT: LogFormat = LogFormat { files, read };

const MARKS: [&str; 6] = [
    "\"session_meta\"",
    "\"UserMessage\"",
    "\"user_message\"",
    "\"turn_aborted\"",
    "\"function_call_output\"",
    SKILL_FILE,
];

/// An older version starts a fork with a copy of the parent's lines. It gives them new times, all within this long.
const COPYING_TIME: SignedDuration = SignedDuration::from_millis(250);

fn files() -> Vec<PathBuf> {
    ["sessions", "archived_sessions"].iter().flat_map(|name| log::files_in(&account::folder().join(name), 4)).collect()
}

fn read(file: &Path, recorder: &mut Recorder) -> Result<()> {
    Reader::default().read_file(file, recorder)
}

#[derive(Default)]
struct Reader {
    /// The ids of the ancestors of a fork that are being read. This file is the last of them.
    ancestors: Vec<String>,
    /// The ordinal of the first line that the fork does not inherit.
    end: Option<u64>,
    has_begun: bool,
    /// The lines before this ordinal, or before this time, are a copy of another conversation.
    copy_ends: (u64, Option<Timestamp>),
    /// In an older log, the shell commands that have no result yet, by the ids of their calls.
    commands: HashMap<String, Value>,
}

impl Reader {
    fn read_file(mut self, file: &Path, recorder: &mut Recorder) -> Result<()> {
        let mut outcome = Ok(());
        log::read_lines(file, &MARKS, recorder, |line, recorder| {
            if line["type"] == "session_meta" && !std::mem::replace(&mut self.has_begun, true) {
                outcome = self.begin(line, recorder);
            } else if self.end.is_none_or(|end| line["ordinal"].count() < end) {
                self.read(line, recorder);
            }
        })?;
        outcome
    }

    fn begin(&mut self, line: &Value, recorder: &mut Recorder) -> Result<()> {
        let meta = &line["payload"];
        let source = &meta["source"]["subagent"];
        let parent = meta["parent_thread_id"].as_str().or(source["thread_spawn"]["parent_thread_id"].as_str());
        let is_subagent = parent.is_some() || !source.is_null();
        recorder.identify(parent.unwrap_or(meta["id"].text()), meta["cwd"].text(), is_subagent);
        let is_older_fork = meta["forked_from_id"].is_string() && line["ordinal"].is_null();
        let copied =
            line["timestamp"].time().filter(|_| is_older_fork).and_then(|time| time.checked_add(COPYING_TIME).ok());
        self.copy_ends = (meta["subagent_history_start_ordinal"].count(), copied);

        let inherited = if is_subagent { Ok(()) } else { self.read_ancestor(&meta["history_base"], recorder) };
        recorder.commit(meta["git"]["commit_hash"].as_str());
        inherited
    }

    /// Reads the lines that a fork inherits. Its own log only points at them. A rewind starts such a log too, with the
    /// same id and a further one at the end of the file's name.
    fn read_ancestor(&self, base: &Value, recorder: &mut Recorder) -> Result<()> {
        let Some(id) = base["thread_id"].as_str().filter(|id| !self.ancestors.iter().any(|it| it == id)) else {
            return Ok(());
        };
        let file = files()
            .into_iter()
            .find(|file| host::file_name(file).ends_with(&format!("{id}.jsonl")))
            .ok_or_else(|| {
                Error::environment(format!(
                    "the codex conversation {} is a fork of {id}, whose log is gone",
                    recorder.conversation.id
                ))
            })?;
        let (ancestors, end) =
            ([&self.ancestors[..], &[id.to_owned()]].concat(), base["end_ordinal_exclusive"].as_u64());
        recorder.inherit(|recorder| Self { ancestors, end, ..Self::default() }.read_file(&file, recorder))
    }

    fn read(&mut self, line: &Value, recorder: &mut Recorder) {
        let (payload, time) = (&line["payload"], line["timestamp"].time());
        let text = if payload["type"] == "message" { payload["content"].prose() } else { String::new() };
        // An older log has the listing only in a message.
        let skills = payload["state"]["host_skills"]["body"].as_str().unwrap_or(&text);
        if payload["role"] != "assistant" && skills.contains(HEADING) {
            recorder.list(listed(skills));
        }
        if line["ordinal"].count() < self.copy_ends.0 || time < self.copy_ends.1 {
            return;
        }
        if payload["type"].text().ends_with("_call") {
            recorder.call_tool();
        }
        let item = &payload["item"];
        recorder.enter(time, item["id"].as_str().unwrap_or(payload["call_id"].text()));
        match (
            payload["type"].as_str().unwrap_or(line["type"].text()),
            item["type"].as_str().or(payload["role"].as_str()),
        ) {
            ("turn_context", _) => recorder.model(payload["model"].text()),
            ("item_completed", Some("UserMessage")) => recorder.prompt(&item["content"].prose()),
            ("item_completed", Some("CommandExecution")) => {
                let folder = percent_decode_str(item["cwd"].text().trim_start_matches("file://")).decode_utf8_lossy();
                let command = item["command"].items().last().unwrap_or_default();
                recorder.reading_shell(command.text(), Some(Path::new(&*folder)), item["aggregated_output"].text());
            }
            ("item_completed", Some("FileChange")) => {
                recorder.edit_files(item["changes"].as_object().into_iter().flatten().map(|(path, _)| path.as_str()));
            }
            ("message", Some("assistant")) => recorder.answer(&text),
            ("message", Some("user")) if text.starts_with("<skill>") => {
                recorder.add_use(listing::between(&text, "<name>", "</name>").unwrap_or_default(), Chooser::User);
            }
            ("turn_aborted", _) if payload["reason"] == "interrupted" => recorder.interrupt(),
            _ if line["ordinal"].is_null() => self.read_older(payload, recorder),
            _ => {}
        }
    }

    /// Reads a line of a log that has no items, such as version 0.118 writes.
    fn read_older(&mut self, payload: &Value, recorder: &mut Recorder) {
        match payload["type"].text() {
            "user_message" => recorder.prompt(payload["message"].text()),
            "custom_tool_call" => {
                recorder
                    .edit_files(payload["input"].text().lines().filter_map(|it| it.strip_prefix("*** Update File: ")));
            }
            "function_call" => {
                let arguments = serde_json::from_str(payload["arguments"].text()).unwrap_or_default();
                self.commands.insert(payload["call_id"].text().to_owned(), arguments);
            }
            "function_call_output" => {
                let Some(call) = self.commands.remove(payload["call_id"].text()) else { return };
                let output = payload["output"].text();
                let output = output.split_once("Output:\n").map_or(output, |(_, printed)| printed);
                let command = call["cmd"].as_str().unwrap_or(call["command"].text());
                recorder.reading_shell(command, call["workdir"].as_str().map(Path::new), output);
            }
            _ => {}
        }
    }
}

const HEADING: &str = "\n### Available skills\n";

/// The entries have the form `- name: description (file: r0/name/SKILL.md)`, and a table above them explains `r0`.
fn listed(message: &str) -> Vec<ListedSkill> {
    let (roots, rest) = message.split_once(HEADING).unwrap_or_default();
    let expand = |file: &str| {
        let (alias, below) = file.split_once('/').unwrap_or_default();
        let root = listing::between(roots, &format!("`{alias}` = `"), "`");
        root.map_or_else(|| PathBuf::from(file), |root| Path::new(root).join(below))
    };
    let mut skills: Vec<_> = rest.lines().map_while(listing::bullet).collect();
    for skill in &mut skills {
        if let Some((description, file)) = skill.description.rsplit_once("(file: ") {
            (skill.files, skill.description) =
                (vec![expand(file.trim_end_matches(')'))], description.trim().to_owned());
        }
    }
    skills
}
