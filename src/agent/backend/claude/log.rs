//! Claude Code's logs of the user's own conversations.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::account;
use crate::agent::backend::Fields;
use crate::agent::backend::listing::{self, ListedSkill};
use crate::agent::backend::log::{self, LogFormat, Recorder};
use crate::base::{Result, transcript};

pub const FORMAT: LogFormat = LogFormat { files, read };

const MARKS: [&str; 3] = ["\"user\"", "\"skill_listing\"", "\"queued_command\""];

/// How the messages start that the CLI itself writes in the user's name. Not all of them are marked as its own.
const OWN_MESSAGES: [&str; 6] =
    ["<command-name>", "<local-command-", "<bash-", "<task-notification>", "<system-reminder>", "<ide_"];

fn files() -> Vec<PathBuf> {
    // A subagent's file is two folders below its parent's, or four if it is part of a workflow.
    log::files_in(&account::folder().join("projects"), 6)
}

fn read(file: &Path, recorder: &mut Recorder) -> Result<()> {
    let mut follows_caveat = false;
    log::read_lines(file, &MARKS, recorder, |line, recorder| {
        let Some(id) = line["uuid"].as_str() else { return };
        recorder.identify(line["sessionId"].text(), line["cwd"].text(), line["isSidechain"] == true);
        recorder.enter(line["timestamp"].time(), id);
        recorder.link(id, line["parentUuid"].as_str().or(line["logicalParentUuid"].as_str()));
        match line["type"].text() {
            "user" => {
                read_user(line, follows_caveat, recorder);
                follows_caveat = line["message"]["content"].text().starts_with("<local-command-caveat>");
            }
            "assistant" => read_answer(&line["message"], recorder),
            "attachment" => read_attachment(&line["attachment"], recorder),
            _ => {}
        }
    })
}

/// A caveat comes before a command that the CLI runs without the model of this conversation.
fn read_user(line: &Value, follows_caveat: bool, recorder: &mut Recorder) {
    let content = &line["message"]["content"];
    if let Some(result) = content.items().iter().find(|block| block["type"] == "tool_result") {
        let details = &line["toolUseResult"];
        if details["success"] == true {
            recorder.load(details["commandName"].text());
        } else {
            recorder.end_shell(result["tool_use_id"].text(), &result["content"].prose());
        }
        return;
    }
    let text = content.prose();
    if line["isMeta"] == true || line["isCompactSummary"] == true || !is_from_user(line) {
        return;
    }
    if text.starts_with("[Request interrupted by user") {
        recorder.interrupt();
    } else if text.starts_with("<command-message>") {
        let tag = |name| listing::between(&text, &format!("<{name}>"), &format!("</{name}>")).unwrap_or_default();
        recorder.invocation(tag("command-name").trim_start_matches('/'), tag("command-args"));
    } else if let Some((skill, arguments)) = transcript::invocation(&text).filter(|_| follows_caveat) {
        // This is how a skill with `context: fork` is logged.
        recorder.invocation(skill, arguments);
    } else {
        read_prompt(content, recorder);
    }
}

fn read_answer(message: &Value, recorder: &mut Recorder) {
    // An error of the provider's is logged as an answer of this model.
    if message["model"] == "<synthetic>" || !recorder.needs_replies() {
        return;
    }
    recorder.model(message["model"].text());
    recorder.answer(&message["content"].prose());
    for call in message["content"].items().iter().filter(|block| block["type"] == "tool_use") {
        recorder.call_tool();
        if call["name"] == "Bash" {
            recorder.start_shell(call["id"].text(), call["input"]["command"].text());
        }
    }
}

/// A message that a program has sent with `-p` has no origin, and nor has any in an older log.
fn is_from_user(entry: &Value) -> bool {
    entry["origin"]["kind"].as_str().is_none_or(|kind| kind == "human")
}

fn read_prompt(content: &Value, recorder: &mut Recorder) {
    let blocks = content.as_str().into_iter().chain(content.items().iter().filter_map(|block| block["text"].as_str()));
    let typed: Vec<_> = blocks.filter(|text| !OWN_MESSAGES.iter().any(|start| text.starts_with(start))).collect();
    if !typed.is_empty() {
        recorder.prompt(&typed.join("\n"));
    }
}

fn read_attachment(attachment: &Value, recorder: &mut Recorder) {
    match attachment["type"].text() {
        "skill_listing" => recorder.list(listed(attachment)),
        "session_context" => recorder.commit(log::latest_commit(attachment["context"]["gitStatus"].text())),
        // The user has typed this while the agent was working.
        "queued_command" if attachment["commandMode"] == "prompt" && is_from_user(attachment) => {
            read_prompt(&attachment["prompt"], recorder);
        }
        _ => {}
    }
}

fn listed(attachment: &Value) -> impl Iterator<Item = ListedSkill> {
    let names = attachment["names"].as_array();
    attachment["content"].text().lines().filter_map(listing::bullet).filter_map(move |mut skill| {
        // A skill whose `name` is not that of its folder is listed as `folder (name)`.
        skill.name.truncate(skill.name.find(" (").unwrap_or(skill.name.len()));
        names.is_none_or(|names| names.iter().any(|name| *name == skill.name)).then_some(skill)
    })
}
