//! Gemini CLI's `stream-json` events.

use std::path::PathBuf;

use serde_json::Value;

use crate::agent::backend::{Cause, Dialogue, Fault, Fields, Heard, Reply, Request, words};
use crate::base::spend::{Spend, Tokens};
use crate::base::transcript::{Step, ToolKind};
use crate::sys::process::{Ending, Exit, Output};
use crate::sys::untrusted;

#[derive(Default)]
pub struct Stream {
    pub args: Vec<String>,
    pub is_grader: bool,
    /// Whether a rule that denies a call can only be an administrator's.
    pub is_only_policy: bool,
    /// MCP servers not yet seen to start.
    pub servers: Vec<String>,
    pub session: Option<String>,
    /// The message of the error that ended the turn. Any status comes later, as the exit code.
    pub error: Option<String>,
    /// The file of its local telemetry, which has what the stream leaves out of each request.
    pub telemetry: PathBuf,
}

/// `@PATH` attaches what is there, but only from the workspace. A judge's is empty, so only the
/// folder itself, as in `@.`, must be escaped. The model sees the backslash.
fn without_attachments(prompt: &str) -> String {
    let mut parts = prompt.split('@');
    let mut escaped = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let after_dot = part.trim_start_matches('"').strip_prefix('.');
        let may_be_the_folder = after_dot.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
        escaped += if may_be_the_folder { "\\@" } else { "@" };
        escaped += part;
    }
    escaped
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "run_shell_command" => ToolKind::Shell,
        "read_file" | "read_many_files" | "grep_search" | "glob" | "list_directory" => ToolKind::Read,
        "write_file" => ToolKind::Write,
        "replace" => ToolKind::Edit,
        "activate_skill" => ToolKind::Skill,
        "invoke_agent" | "write_todos" | "update_topic" => ToolKind::Note,
        _ => ToolKind::Other,
    }
}

fn result(event: &Value, reply: &mut Reply) {
    let stats = &event["stats"];
    // Thinking is billed as output, and shows only in the total.
    let output =
        stats["total_tokens"].count().saturating_sub(stats["input_tokens"].count()).max(stats["output_tokens"].count());
    let tokens = Tokens::new(stats["input"].count(), output, stats["cached"].count(), 0);
    reply.spend += Spend::new(tokens, None);
    // There are only totals, which give a request's size if the turn made just one.
    reply.context_tokens = tokens.prompt().filter(|_| stats["tool_calls"] == 0);
    let models = stats["models"].as_object().into_iter().flatten();
    reply.model = models.max_by_key(|(_, usage)| usage["total_tokens"].count()).map(|(name, _)| name.clone());
    reply.complete = event["status"] == "success";
    let last_said =
        reply.steps.iter().rev().find_map(|step| if let Step::Assistant(text) = step { Some(text) } else { None });
    reply.answer = last_said.cloned().unwrap_or_default();
}

impl Stream {
    /// The turn's telemetry. The file is emptied for the next turn.
    fn records(&self) -> Vec<Value> {
        let text = untrusted::read_log(&self.telemetry);
        let _ = std::fs::remove_file(&self.telemetry);
        let records = serde_json::Deserializer::from_str(&text).into_iter::<Value>().map_while(Result::ok);
        records.map(|record| record["attributes"].clone()).collect()
    }
}

fn ends_a_request(record: &&Value) -> bool {
    matches!(record["event.name"].text(), "gemini_cli.api_response" | "gemini_cli.api_error")
        && record["role"] == "main"
}

/// Whether `record` is a compaction that took effect. The CLI discards a summary that is no shorter than the history.
fn is_compaction(record: &Value) -> bool {
    record["event.name"] == "gemini_cli.chat_compression"
        && record["tokens_after"].count() < record["tokens_before"].count()
}

/// Why the CLI exited with `code`, having printed `said`. `stderr` has the provider's own error appended.
fn failure(code: i32, said: &str, stderr: &str) -> Fault {
    const NO_AUTH: i32 = 41;
    let cause = match code {
        NO_AUTH => Cause::LoggedOut,
        _ if stderr.contains("ModelNotFoundError") => Cause::UnknownModel,
        // It calls a limit by the minute terminal too, once its own retries are used up.
        _ if stderr.contains("RATE_LIMIT_EXCEEDED") => Cause::Throttled(None),
        _ if stderr.contains("TerminalQuotaError") => Cause::OutOfQuota,
        // The exit code is the HTTP status modulo 256.
        _ => Fault::refusal((400..600).find(|status| status % 256 == code as u64), stderr).cause,
    };
    Fault::new(cause, said)
}

impl Dialogue for Stream {
    fn before(&mut self) -> Option<Vec<String>> {
        (!self.servers.is_empty()).then(|| words("mcp list"))
    }

    fn side_call_done(&mut self, output: &Output, reply: &mut Reply) {
        let listing = anstream::adapter::strip_str(&output.merged()).to_string();
        let is_up = |name: &String| {
            listing.lines().any(|line| line.contains(&format!(" {name}: ")) && line.ends_with("- Connected"))
        };
        let dead = std::mem::take(&mut self.servers).into_iter().find(|name| !is_up(name));
        reply.fault = dead.map(|name| Fault::dead_server(&name, &listing));
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        let mut args = self.args.clone();
        args.extend(self.session.iter().map(|session| format!("--resume={session}")));
        let input = if self.is_grader { without_attachments(prompt) } else { prompt.to_owned() };
        Ok(Request { args, input, ..Request::default() })
    }

    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        let id = event["tool_id"].text();
        match event["type"].text() {
            "init" => self.session = event["session_id"].owned(),
            "message" if event["role"] == "assistant" => match reply.steps.last_mut() {
                Some(Step::Assistant(text)) => text.push_str(event["content"].text()),
                _ => reply.steps.push(Step::Assistant(event["content"].text().to_owned())),
            },
            "tool_use" => {
                let name = event["tool_name"].text();
                reply.steps.push(Step::call(id, name, kind(name), event["parameters"].clone()));
            }
            "tool_result" => {
                let output = event["error"]["message"].owned().unwrap_or_else(|| event["output"].prose());
                reply.steps.push(Step::returned(id, output, event["status"] != "success"));
                if event["error"]["type"] == "policy_violation" && self.is_only_policy {
                    reply.denied("a tool", "gemini's managed policy");
                }
            }
            "result" => {
                result(event, reply);
                self.error = event["error"]["message"].owned().or(self.error.take());
            }
            // A hook has sent the agent back to work.
            "error" if event["message"].text().starts_with("Agent execution blocked") => {}
            // A safety block, a loop, or a limit of turns. Each ends the turn, whatever `result` says.
            "error" => self.error = event["message"].owned(),
            _ => {}
        }
        Heard::More
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        let retried = output.stderr.lines().rfind(|line| line.contains("Retrying"));
        let records = self.records();
        let request = records.iter().rfind(ends_a_request).unwrap_or(&Value::Null);
        reply.compacted = records.iter().any(is_compaction);
        if reply.steps.is_empty() || request["event.name"] == "gemini_cli.api_error" {
            reply.retrying = retried.map(Fault::still_refused);
        }
        let stderr = format!("{}\n{}", output.stderr, request["error"].text());
        reply.fault = match (&output.ending, self.error.take()) {
            (Ending::Exited(Exit::Code(code @ 1..)), Some(said)) => Some(failure(*code, &said, &stderr)),
            (Ending::Exited(Exit::Code(code @ 1..)), None) => {
                Some(failure(*code, output.stderr.trim(), &stderr)).filter(Fault::stops_the_run)
            }
            _ if request["finish_reasons"][0] == "length" => Some(Fault::cut_short()),
            (_, Some(said)) if said.starts_with("Loop detected") => Some(Fault::new(Cause::OverLimit, said)),
            (_, said) => said.map(|said| Fault::new(Cause::Broken, said)),
        };
    }
}
