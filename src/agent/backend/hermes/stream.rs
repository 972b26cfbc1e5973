//! A conversation with Hermes. Nothing streams: the transcript is exported once the turn is over.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::agent::backend::fault::status_in;
use crate::agent::backend::{Cause, Dialogue, Fault, Fields, Heard, Image, Reply, Request, words};
use crate::base::spend::{Spend, Tokens};
use crate::base::transcript::{Step, ToolKind};
use crate::sys::process::Output;
use crate::sys::untrusted;

/// Hermes takes its prompt only as an argument, and Linux allows one 128 KiB.
const LONGEST_ARGUMENT: usize = 100_000;
/// Starts Hermes in its own interpreter with the prompt from stdin as that argument.
const LAUNCHER: &str = "import sys; from hermes_cli.main import main; \
    sys.argv = ['hermes', *sys.argv[1:], '--query=' + sys.stdin.buffer.read().decode()]; sys.exit(main())";

#[derive(Default)]
pub struct Chat {
    pub args: Vec<String>,
    pub python: Option<PathBuf>,
    pub home: PathBuf,
    /// MCP servers not yet seen to start. In a turn, one that fails gives no sign.
    pub unchecked: Vec<String>,
    pub session: Option<String>,
    pub wants_export: bool,
    /// The id of the last message that was read. Each export holds the whole conversation.
    pub last_message: u64,
    pub sessions: usize,
    pub spent: Spend,
    pub dumps_read: BTreeSet<PathBuf>,
}

impl Chat {
    /// The provider's error, which Hermes keeps in structured form only in a dump of the request.
    fn dumped_error(&mut self) -> Option<Fault> {
        let files = self.home.join("sessions").read_dir().ok()?.flatten().map(|entry| entry.path());
        let dumps: BTreeSet<_> = files.filter(|path| path.to_string_lossy().contains("request_dump_")).collect();
        let newest = dumps.difference(&self.dumps_read).last().cloned();
        self.dumps_read = dumps;
        let dump: Value = serde_json::from_str(&untrusted::read_log(&newest?)).ok()?;
        let error = &dump["error"];
        let cause = Fault::refusal(error["status_code"].as_u64(), &error.to_string()).cause;
        Some(Fault::new(cause, error["message"].text()))
    }

    /// The provider's error that Hermes was retrying, which only its log has until it gives up. An error from before
    /// `since`, in seconds since 1970, has been overcome.
    fn logged_refusal(&self, since: f64) -> Option<Fault> {
        let file = self.home.join("logs/errors.log");
        if file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs_f64() < since {
            return None;
        }
        let log = untrusted::read_log(&file);
        let line = log.lines().rfind(|line| line.contains("API call failed (attempt"))?;
        Some(Fault::still_refused(line.split_once("summary=")?.1))
    }

    fn read_export(&mut self, export: &str, reply: &mut Reply) {
        // Compaction continues a conversation in a further session.
        let sessions: Vec<Value> = export.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        reply.compacted = sessions.len() > std::mem::replace(&mut self.sessions, sessions.len()).max(1);
        let total: Spend = sessions.iter().map(spend).sum();
        reply.spend += total.since(std::mem::replace(&mut self.spent, total));
        reply.model = sessions.iter().find_map(|session| session["model"].owned());
        let mut messages = without_copies(&sessions);
        messages.retain(|message| message["id"].count() > self.last_message);
        // The parts of an answer that Hermes has asked the model to continue.
        let mut begun = String::new();
        for message in &messages {
            self.last_message = message["id"].count();
            match message["role"].text() {
                "assistant" => {
                    let part = message["content"].prose();
                    reply.said(&part);
                    begun += &part;
                    if message["finish_reason"] != "length" && !begun.trim().is_empty() {
                        reply.answer = std::mem::take(&mut begun);
                    }
                    reply.steps.extend(message["tool_calls"].items().iter().map(call));
                }
                "tool" => reply.steps.push(returned(message)),
                _ => {}
            }
        }
        reply.complete &= messages.last().is_some_and(|message| message["role"] == "assistant");
        if messages.last().is_some_and(|message| message["finish_reason"] == "length") {
            reply.fault.get_or_insert_with(Fault::cut_short);
        }
        let answers: Vec<_> = messages.iter().filter(|message| message["role"] == "assistant").collect();
        let answered_at = answers.iter().filter_map(|message| message["timestamp"].as_f64()).next_back();
        reply.retrying = self.logged_refusal(answered_at.unwrap_or(0.0));
        let last_at = messages.last().and_then(|message| message["timestamp"].as_f64());
        reply.last_progress = last_at.and_then(|seconds| Timestamp::from_millisecond((seconds * 1000.0) as i64).ok());
        // There are only totals, which give a request's size if the turn made just one.
        reply.context_tokens = reply.spend.usage.and_then(Tokens::prompt).filter(|_| answers.len() == 1);
    }
}

/// The messages of all the sessions, in order. A session that compaction began opens with a summary
/// and with copies of some earlier messages, which are left out.
fn without_copies(sessions: &[Value]) -> Vec<&Value> {
    let gist = |message: &Value| match message["tool_calls"][0]["id"].as_str() {
        Some(call) => format!("call {call}"),
        None if message["role"] == "tool" => format!("result {}", message["tool_call_id"]),
        None => format!("said {}", message["content"]),
    };
    let mut sessions: Vec<&Value> = sessions.iter().collect();
    sessions.sort_by_key(|session| session["messages"][0]["id"].count());
    let (mut kept, mut seen) = (Vec::new(), BTreeSet::new());
    for session in sessions {
        let messages = session["messages"].items();
        let is_copy = |message: &&Value| {
            message["role"] == "user"
                || message["content"].text().contains("[CONTEXT COMPACTION")
                || seen.contains(&gist(message))
        };
        let copies = if kept.is_empty() { 0 } else { messages.iter().take_while(is_copy).count() };
        // A new answer may be the same as an old one.
        let new = &messages[copies.min(messages.len().saturating_sub(1))..];
        seen.extend(new.iter().map(gist));
        kept.extend(new);
    }
    kept
}

fn spend(session: &Value) -> Spend {
    let tokens = session.tokens(["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]);
    let cost = session["estimated_cost_usd"].as_f64().filter(|cost| *cost > 0.0 && session["cost_status"] != "unknown");
    Spend::new(tokens, cost)
}

fn call(call: &Value) -> Step {
    let (name, arguments) = (call["function"]["name"].text(), call["function"]["arguments"].text());
    let input: Value = serde_json::from_str(arguments).unwrap_or_else(|_| json!({ "arguments": arguments }));
    let kind = match name {
        "terminal" => ToolKind::Shell,
        // With a path, it returns one of the skill's other files.
        "skill_view" if matches!(input["file_path"].text(), "" | "SKILL.md") => ToolKind::Skill,
        "skill_view" | "read_file" | "search_files" => ToolKind::Read,
        "write_file" => ToolKind::Write,
        "patch" | "skill_manage" => ToolKind::Edit,
        _ => ToolKind::Other,
    };
    Step::call(call["id"].text(), name, kind, input)
}

fn returned(message: &Value) -> Step {
    let text = message["content"].prose();
    // Hermes may append a note to the JSON.
    let result: Value =
        serde_json::Deserializer::from_str(&text).into_iter().next().and_then(Result::ok).unwrap_or_default();
    let failed = result["success"] == false
        || result["error"].is_string()
        || result["exit_code"].as_i64().is_some_and(|code| code != 0);
    let output = ["error", "output", "content"].iter().find_map(|key| result[key].owned());
    Step::returned(message["tool_call_id"].text(), output.unwrap_or(text), failed)
}

impl Dialogue for Chat {
    fn before(&mut self) -> Option<Vec<String>> {
        Some(vec!["mcp".into(), "test".into(), self.unchecked.last()?.clone()])
    }

    fn attach(&mut self, images: &[Image]) {
        self.args.extend(images.iter().map(|image| format!("--image={}", image.name)));
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        let mut args = self.args.clone();
        args.extend(self.session.iter().map(|session| format!("--resume={session}")));
        if prompt.len() <= LONGEST_ARGUMENT && !prompt.contains('\0') {
            args.push(format!("--query={prompt}"));
            return Ok(Request { args, ..Request::default() });
        }
        let python = self.python.clone().ok_or_else(|| {
            Fault::new(
                Cause::Broken,
                "a prompt over 100 kB needs HERMES_CLI_PATH to name Hermes's Python script, not a wrapper",
            )
        })?;
        // -I keeps the workdir out of the import path.
        args.splice(..0, ["-I", "-c", LAUNCHER].map(str::to_owned));
        Ok(Request { program: Some(python), args, input: prompt.to_owned(), stays: false })
    }

    fn hear(&mut self, _event: &Value, _reply: &mut Reply) -> Heard {
        Heard::More
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        let session = output.stderr.lines().rev().find_map(|line| line.strip_prefix("session_id: "));
        self.session = session.map(|id| id.trim().to_owned()).or(self.session.take());
        self.wants_export = true;
        reply.complete = output.succeeded();
        let dumped = self.dumped_error();
        if reply.complete {
            return;
        }
        let printed = || {
            let line = output.stdout.lines().rev().find(|line| line.contains("HTTP ") && status_in(line).is_some())?;
            Some(Fault::refusal(status_in(line), line))
        };
        let unconfigured = ["isn't configured", "No inference provider", "No API key", "empty API key"];
        let is_logged_out = unconfigured.iter().any(|sign| output.stdout.contains(sign));
        let logged_out = is_logged_out.then(|| Fault::new(Cause::LoggedOut, output.stdout.trim()));
        reply.fault = dumped.or_else(printed).or(logged_out);
    }

    fn after(&mut self) -> Option<Vec<String>> {
        std::mem::take(&mut self.wants_export).then(|| words("sessions export -"))
    }

    fn side_call_done(&mut self, output: &Output, reply: &mut Reply) {
        match self.unchecked.pop() {
            Some(_) if output.stdout.contains("Tools discovered") => {}
            Some(name) => reply.fault = Some(Fault::dead_server(&name, &output.merged())),
            None => self.read_export(&output.stdout, reply),
        }
    }
}
