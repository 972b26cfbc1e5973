//! Codex's `--json` events, and the rollout file that holds what they leave out.

use std::path::PathBuf;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::agent::backend::fault::status_in;
use crate::agent::backend::{Cause, Dialogue, Fault, Fields, Heard, Image, Reply, Request, Role};
use crate::base::spend::{Spend, Tokens};
use crate::base::transcript::{self, Step, ToolKind};
use crate::base::{redact, text};
use crate::sys::process::Output;
use crate::sys::untrusted;

/// What a command prints when the sandbox stops it, on Linux and on macOS.
const REFUSALS: [&str; 2] = ["Read-only file system", "Operation not permitted"];

#[derive(Default)]
pub struct Stream {
    args: Vec<String>,
    is_grader: bool,
    /// What Codex has remarked on, such as a setting that it overruled.
    notices: Vec<String>,
    sessions: PathBuf,
    thread: Option<String>,
    /// What the earlier turns have spent. The CLI reports only totals for the whole thread.
    spent: Spend,
    rollout_lines_read: usize,
    /// How many requests had been answered when the last round ended.
    requests: usize,
}

impl Stream {
    pub fn new(args: Vec<String>, role: Role, sessions: PathBuf, thread: Option<String>) -> Self {
        let mut stream = Self { args, is_grader: role.is_grader(), sessions, thread, ..Self::default() };
        stream.new_rollout_lines();
        stream
    }

    fn rollout(&self) -> String {
        let Some(name) = self.thread.as_ref().map(|thread| format!("{thread}.jsonl")) else { return String::new() };
        let mut files = WalkDir::new(&self.sessions).into_iter().flatten();
        let file = files.find(|entry| entry.file_name().to_string_lossy().ends_with(&name));
        file.map(|file| untrusted::read_log(file.path())).unwrap_or_default()
    }

    fn new_rollout_lines(&mut self) -> Vec<Value> {
        let text = self.rollout();
        let lines = text.lines().skip(self.rollout_lines_read);
        let lines: Vec<_> = lines.map(|line| serde_json::from_str(line).unwrap_or_default()).collect();
        self.rollout_lines_read += lines.len();
        lines
    }

    /// Notes where the `sandbox` that Codex's requirements left it in got in the way.
    /// `outputs` are the rollout's, since a command that the sandbox stops may be missing from the stream.
    fn check_sandbox(&self, sandbox: &str, outputs: &[&Value], reply: &mut Reply) {
        let is_refusal = |output: &&Value| REFUSALS.iter().any(|words| output.prose().contains(words));
        if sandbox == "read-only" && !self.is_grader {
            let why = text::list(self.notices.iter().map(|notice| redact::excerpt(notice, 200)));
            let detail = format!("codex's requirements leave it unable to write any file (its notices: {why})");
            reply.fault.get_or_insert(Fault::new(Cause::Misconfigured, detail));
        } else if sandbox == "workspace-write" && outputs.iter().any(is_refusal) {
            reply.denied("the shell", "the sandbox that codex's requirements demand, in which .git is read-only");
        }
    }

    fn count(&mut self, total: &Value, reply: &mut Reply) {
        let [all, read, written] =
            ["input_tokens", "cached_input_tokens", "cache_write_input_tokens"].map(|key| total[key].count());
        let uncached = all.saturating_sub(read).saturating_sub(written);
        let total = Spend::new(Tokens::new(uncached, total["output_tokens"].count(), read, written), None);
        reply.spend += total.since(std::mem::replace(&mut self.spent, total));
    }
}

/// The command inside `/bin/bash -c '…'`.
fn unwrapped(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_shell, flag, inner]) if flag == "-c" || flag == "-lc" => inner.clone(),
        _ => command.to_owned(),
    }
}

fn item(item: &Value, is_complete: bool, reply: &mut Reply) {
    let (name, kind, input, output) = match item["type"].text() {
        "agent_message" if is_complete => return reply.said(item["text"].text()),
        "command_execution" => {
            let input = json!({ "command": unwrapped(item["command"].text()) });
            ("shell".to_owned(), ToolKind::Shell, input, item["aggregated_output"].prose())
        }
        "file_change" => {
            ("apply_patch".to_owned(), ToolKind::Write, json!({ "changes": item["changes"] }), String::new())
        }
        "mcp_tool_call" => {
            let name = format!("mcp__{}__{}", item["server"].text(), item["tool"].text());
            let output = item["error"]["message"].owned().unwrap_or_else(|| item["result"]["content"].prose());
            (name, ToolKind::Other, item["arguments"].clone(), output)
        }
        "web_search" => ("web_search".to_owned(), ToolKind::Other, json!({ "query": item["query"] }), String::new()),
        _ => return,
    };
    let id = item["id"].text();
    if !transcript::calls(&reply.steps).any(|call| call.id == id) {
        reply.steps.push(Step::call(id, &name, kind, input));
    }
    if is_complete {
        reply.steps.push(Step::returned(id, output, item["status"] == "failed"));
    }
}

/// The fault for an error. The stream has only its `message`. The rollout also has `info`: a name, or a name with a
/// status.
fn failure(message: &str, info: &Value) -> Fault {
    let coded = info.as_object().and_then(|info| info.values().next()?["http_status_code"].as_u64());
    let status = coded.or_else(|| status_in(message.split_once("status")?.1));
    let cause = match info.text() {
        "usage_limit_exceeded" => Cause::OutOfQuota,
        "rate_limit_exceeded" | "server_overloaded" => Cause::Throttled(None),
        "unauthorized" => Cause::LoggedOut,
        "model_not_found" => Cause::UnknownModel,
        _ if message.ends_with("reason: max_output_tokens") => return Fault::cut_short(),
        _ if message.starts_with("Missing environment variable") => Cause::LoggedOut,
        _ => return Fault::refusal(status, message),
    };
    Fault::new(cause, message)
}

impl Dialogue for Stream {
    fn attach(&mut self, images: &[Image]) {
        self.args.extend(images.iter().map(|image| format!("--image={}", image.name)));
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        let resume = self.thread.iter().flat_map(|thread| ["resume".to_owned(), thread.clone()]);
        let args = self.args.iter().cloned().chain(resume).chain(["-".to_owned()]).collect();
        Ok(Request { args, input: prompt.to_owned(), ..Request::default() })
    }

    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        match event["type"].text() {
            "thread.started" => {
                let started = event["thread_id"].text();
                if self.thread.get_or_insert_with(|| started.to_owned()) != started {
                    return reply.abort(Fault::new(Cause::Broken, "codex started a new thread instead of resuming"));
                }
            }
            "item.completed" if event["item"]["type"] == "error" => {
                self.notices.extend(event["item"]["message"].owned())
            }
            kind @ ("item.started" | "item.completed") => {
                reply.retrying = None;
                item(&event["item"], kind == "item.completed", reply);
            }
            "error" => reply.retrying = Some(failure(event["message"].text(), &Value::Null)),
            "turn.failed" => reply.fault = Some(failure(event["error"]["message"].text(), &Value::Null)),
            "turn.completed" => {
                self.count(&event["usage"], reply);
                reply.complete = true;
            }
            _ => {}
        }
        Heard::More
    }

    /// Only the rollout shows where a request ends.
    fn has_ended_a_round(&mut self) -> bool {
        let requests = self.rollout().matches(r#""type":"token_usage_record""#).count();
        std::mem::replace(&mut self.requests, requests) < requests
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        if let Some((_, rest)) = output.stderr.split_once("required MCP servers failed to initialize: ") {
            let (name, why) = rest.split_once(": ").unwrap_or((rest, ""));
            reply.fault = Some(Fault::dead_server(name, why.lines().next().unwrap_or_default()));
        }
        let lines = self.new_rollout_lines();
        let of_kind =
            |kind: &'static str| lines.iter().filter(move |line| line["type"] == kind).map(|line| &line["payload"]);
        reply.model = of_kind("turn_context").filter_map(|context| context["model"].owned()).next_back();
        reply.compacted = of_kind("compacted").next().is_some();
        let mut errors = of_kind("event_msg").map(|event| &event["error"]).filter(|error| error.is_object());
        if let Some(error) = errors.next_back().filter(|_| reply.fault.is_some()) {
            reply.fault = Some(failure(error["message"].text(), &error["codex_error_info"]));
        }
        if let Some(context) = of_kind("turn_context").next_back() {
            let outputs: Vec<_> = of_kind("response_item").map(|item| &item["output"]).collect();
            self.check_sandbox(context["sandbox_policy"]["type"].text(), &outputs, reply);
        }
        if let Some(record) = of_kind("token_usage_record").next_back() {
            reply.context_tokens = record["usage"]["input_tokens"].as_u64();
            if !reply.complete {
                self.count(&record["thread_token_usage"], reply);
            }
        }
        for message in of_kind("response_item").filter(|item| item["role"] == "user") {
            let text = message["content"].prose();
            if let Some((name, _)) = text.strip_prefix("<skill>\n<name>").and_then(|rest| rest.split_once("</name>")) {
                reply.steps.insert(0, Step::Injected(name.to_owned()));
            }
        }
    }
}
