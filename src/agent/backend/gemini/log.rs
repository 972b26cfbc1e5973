//! Gemini CLI's logs of the user's own conversations.
//!
//! A log lists changes: a message comes again, with the same id, each time that it grows.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::account;
use crate::agent::backend::Fields;
use crate::agent::backend::listing::{self, ListedSkill};
use crate::agent::backend::log::{self, LogFormat, Recorder};
use crate::base::{Result, host, text};

pub const FORMAT: LogFormat = LogFormat { files, read };

const SKILL_TOOL: &str = "activate_skill";
const MARKS: [&str; 4] = ["\"startTime\"", "\"user\"", "\"info\"", SKILL_TOOL];

fn files() -> Vec<PathBuf> {
    host::entries(&account::folder().join("tmp")).flat_map(|project| log::files_in(&project.join("chats"), 2)).collect()
}

fn read(file: &Path, recorder: &mut Recorder) -> Result<()> {
    let (mut recorded, mut prompts) = (HashSet::new(), Vec::new());
    log::read_lines(file, &MARKS, recorder, |line, recorder| {
        if line["startTime"].is_string() {
            return begin(file, line, recorder);
        } else if let Some(target) = line["$rewindTo"].as_str() {
            return recorder.rewind(prompts.iter().skip_while(|id| *id != target).count());
        }
        let (id, content) = (line["id"].text(), &line["content"]);
        recorder.enter(line["timestamp"].time(), id);
        match line["type"].text() {
            "user" if recorded.insert(id.to_owned()) => {
                if let Some(prompt) = typed(line) {
                    prompts.push(id.to_owned());
                    recorder.prompt(&prompt);
                }
            }
            "info" if *content == "Request cancelled." => recorder.interrupt(),
            "gemini" => {
                recorder.model(line["model"].text());
                if !content.text().is_empty() && recorded.insert(id.to_owned()) {
                    recorder.answer(content.text());
                }
                for call in content.items().iter().map(|part| &part["functionCall"]) {
                    // When the user invokes a skill, the CLI makes up a call with no id, and adds it to the last answer.
                    if call["name"] == SKILL_TOOL && call["id"].is_null() {
                        recorder.take_back(call["args"]["name"].text());
                        recorder.announce(call["args"]["name"].text());
                    }
                }
                line["toolCalls"].items().iter().for_each(|call| read_call(call, &mut recorded, recorder));
            }
            _ => {}
        }
    })
}

fn begin(file: &Path, line: &Value, recorder: &mut Recorder) {
    let is_subagent = line["kind"] == "subagent";
    // The file is `PROJECT/chats/FILE`, or `PROJECT/chats/PARENT_ID/FILE` for a subagent.
    let chats = file.ancestors().nth(1 + usize::from(is_subagent)).unwrap_or(file);
    let folder = text::read(&chats.with_file_name(".project_root")).unwrap_or_default();
    let parent = host::file_name(file.parent().unwrap_or(file));
    recorder.identify(if is_subagent { &parent } else { line["sessionId"].text() }, folder.trim(), is_subagent);
}

fn typed(line: &Value) -> Option<String> {
    // The result of a tool is a message of the user's too.
    let is_result = line["content"].items().iter().any(|part| part["functionResponse"].is_object());
    let typed = line.get("displayContent").filter(|shown| !shown.is_null()).unwrap_or(&line["content"]).prose();
    (!is_result && !typed.is_empty() && !typed.starts_with("<session_context>")).then_some(typed)
}

fn read_call(call: &Value, recorded: &mut HashSet<String>, recorder: &mut Recorder) {
    if call["status"] == "scheduled" {
        recorder.call_tool();
        let names = listing::between(call["description"].text(), "(Available: '", "')");
        if let Some(names) = names.filter(|_| call["name"] == SKILL_TOOL) {
            // The log never has the descriptions, and has the names only once the model asks for a skill.
            recorder
                .list(names.split("', '").map(|name| ListedSkill { name: name.to_owned(), ..ListedSkill::default() }));
        }
    }
    if call["status"] != "success" || !recorded.insert(call["id"].text().to_owned()) {
        return;
    }
    recorder.enter(call["timestamp"].time(), call["id"].text());
    let output = call["result"][0]["functionResponse"]["response"]["output"].text();
    match call["name"].text() {
        SKILL_TOOL => recorder.load(call["args"]["name"].text()),
        "run_shell_command" => {
            let printed = listing::between(output, "Output: ", "\nProcess Group PGID");
            recorder.shell(call["args"]["command"].text(), printed.unwrap_or(output));
        }
        _ => {}
    }
}
