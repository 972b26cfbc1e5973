//! OpenCode's JSON events, and the exported sessions of its subagents.

use serde_json::Value;

use crate::agent::backend::{Cause, Dialogue, Fault, Fields, Heard, Image, Reply, Request, words};
use crate::base::spend::{Spend, Tokens};
use crate::base::transcript::{Step, ToolKind};
use crate::sys::process::{Ending, Output};

#[derive(Default)]
pub struct Stream {
    pub args: Vec<String>,
    pub model: String,
    pub session: Option<String>,
    /// Whether a rule that denies a call can only be an administrator's.
    pub is_only_policy: bool,
    /// MCP servers not yet seen to start. In a turn, one that fails gives no sign.
    pub unchecked: Vec<String>,
    /// The sessions that have calls which are not in the stream: those of subagents, and its own if it was ended
    /// in the middle of a step.
    pub to_export: Vec<String>,
    /// Whether the provider has begun to answer a request whose calls have not all returned.
    pub is_in_a_round: bool,
    /// The time of the latest event, in milliseconds since 1970.
    pub last_event_at: i64,
    /// The requests of this turn.
    pub steps: Vec<ModelStep>,
    /// Whether the turn had its answer before a compaction, so that the rest is OpenCode talking to itself.
    pub is_answered: bool,
}

pub struct ModelStep {
    /// The length of the transcript when the request began.
    starts_at: usize,
    /// The turn's answer when the request began.
    answer_before: String,
    /// Whether the model ended it with no tool call.
    is_final: bool,
}

fn spend(step: &Value) -> Spend {
    let tokens = &step["tokens"];
    let output = tokens["output"].count().saturating_add(tokens["reasoning"].count());
    let tokens =
        Tokens::new(tokens["input"].count(), output, tokens["cache"]["read"].count(), tokens["cache"]["write"].count());
    // A model with no listed prices comes out at 0, which is not free.
    Spend::new(tokens, step["cost"].as_f64().filter(|cost| *cost > 0.0))
}

fn is_running(part: &Value) -> bool {
    part["state"]["status"] == "running"
}

fn logged_at(line: &str) -> Option<jiff::Timestamp> {
    line.strip_prefix("timestamp=")?.split(' ').next()?.parse().ok()
}

fn failure(error: &Value) -> Fault {
    let said = format!("{} {}", error["data"]["message"].text(), error["data"]["responseBody"].text());
    match error["name"].text() {
        "ProviderAuthError" => Fault::new(Cause::LoggedOut, said),
        "MessageOutputLengthError" => Fault::cut_short(),
        _ => Fault::refusal(error["data"]["statusCode"].as_u64(), &said),
    }
}

impl Stream {
    /// Takes a compaction's summary out of the reply. Only the message that OpenCode adds afterwards shows that the
    /// last step was a summary.
    fn drop_summary(&mut self, reply: &mut Reply) {
        let Some(summary) = self.steps.pop() else { return };
        reply.compacted = true;
        reply.steps.truncate(summary.starts_at);
        reply.answer = summary.answer_before;
        self.is_answered |= self.steps.last().is_some_and(|step| step.is_final);
        reply.complete = self.is_answered;
    }

    fn tool(&mut self, part: &Value, reply: &mut Reply) {
        let (id, name, state) = (part["callID"].text(), part["tool"].text(), &part["state"]);
        let kind = match name {
            "bash" => ToolKind::Shell,
            "read" | "grep" | "glob" | "list" => ToolKind::Read,
            "write" | "apply_patch" => ToolKind::Write,
            "edit" => ToolKind::Edit,
            "skill" => ToolKind::Skill,
            "task" | "todowrite" => ToolKind::Note,
            _ => ToolKind::Other,
        };
        let failed = state["status"] != "completed" || state["metadata"]["exit"].as_i64().is_some_and(|code| code != 0);
        let by_subagent = part["sessionID"].as_str().zip(self.session.as_deref()).is_some_and(|(its, own)| its != own);
        reply.steps.push(Step::call(id, name, kind, state["input"].clone()).made_by_subagent(by_subagent));
        if !is_running(part) {
            let output = state["error"].owned().unwrap_or_else(|| state["output"].prose());
            reply.steps.push(Step::returned(id, output, failed));
        }
        if state["error"].text().contains("a rule which prevents you") && self.is_only_policy {
            reply.denied(name, "opencode's managed settings");
        }
        self.to_export.extend(state["metadata"]["sessionId"].owned().filter(|_| name == "task"));
    }
}

impl Dialogue for Stream {
    fn before(&mut self) -> Option<Vec<String>> {
        (!self.unchecked.is_empty()).then(|| words("mcp list"))
    }

    fn attach(&mut self, images: &[Image]) {
        self.args.extend(images.iter().map(|image| format!("--file={}", image.name)));
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        (self.steps, self.is_answered) = (Vec::new(), false);
        let mut args = self.args.clone();
        args.extend(self.session.iter().map(|session| format!("--session={session}")));
        Ok(Request { args, input: prompt.to_owned(), ..Request::default() })
    }

    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        self.session = self.session.take().or(event["sessionID"].owned());
        self.last_event_at = event["timestamp"].as_i64().unwrap_or(self.last_event_at);
        let part = &event["part"];
        match event["type"].text() {
            "step_start" => {
                self.steps.push(ModelStep {
                    starts_at: reply.steps.len(),
                    answer_before: reply.answer.clone(),
                    is_final: false,
                });
                (reply.complete, self.is_in_a_round) = (self.is_answered, true);
            }
            "text" if part["synthetic"] == true => self.drop_summary(reply),
            "text" if !self.is_answered => reply.said(part["text"].text()),
            "tool_use" => self.tool(part, reply),
            "step_finish" => {
                self.is_in_a_round = false;
                let spent = spend(part);
                reply.spend += spent;
                reply.context_tokens = spent.usage.and_then(Tokens::prompt);
                reply.model = Some(self.model.clone());
                reply.complete = self.is_answered || part["reason"] != "tool-calls";
                if let Some(step) = self.steps.last_mut() {
                    step.is_final = part["reason"] == "stop";
                }
                reply.fault = match part["reason"].text() {
                    _ if self.is_answered => None,
                    "length" => Some(Fault::cut_short()),
                    "content-filter" => Some(Fault::filtered()),
                    // A step that finishes shows that any earlier error was overcome.
                    _ => None,
                };
            }
            "error" if !self.is_answered => reply.fault = Some(failure(&event["error"])),
            _ => {}
        }
        Heard::More
    }

    fn may_be_in_a_call(&self) -> bool {
        self.is_in_a_round
    }

    fn is_in_a_reply(&self) -> bool {
        self.is_in_a_round
    }

    fn has_ended_a_round(&mut self) -> bool {
        !self.is_in_a_round
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        if std::mem::take(&mut self.is_in_a_round) && matches!(output.ending, Ending::TimedOut(_)) {
            self.to_export.extend(self.session.clone());
        }
        // While it repeats a request, only its log says so.
        let refusal = output.stderr.lines().rfind(|line| line.contains("\"stream error\""));
        if let Some((head, said)) = refusal.and_then(|line| line.split_once("error.error="))
            && logged_at(head).is_some_and(|time| time.as_millisecond() >= self.last_event_at)
        {
            reply.retrying = Some(Fault::still_refused(said));
        }
        if !reply.complete && output.stderr.contains("ProviderModelNotFoundError") {
            let detail = format!("opencode has no model `{}`, or no key for its provider", self.model);
            reply.fault = Some(Fault::new(Cause::UnknownModel, detail));
        }
    }

    fn after(&mut self) -> Option<Vec<String>> {
        Some(vec!["export".into(), self.to_export.pop()?])
    }

    fn side_call_done(&mut self, output: &Output, reply: &mut Reply) {
        if !self.unchecked.is_empty() {
            let listing = anstream::adapter::strip_str(&output.merged()).to_string();
            let mut servers = std::mem::take(&mut self.unchecked).into_iter();
            let dead = servers.find(|name| !listing.contains(&format!(" {name} connected")));
            reply.fault = dead.map(|name| Fault::dead_server(&name, &listing));
            return;
        }
        let Ok(export) = serde_json::from_str::<Value>(&output.stdout) else {
            reply.fault = Some(Fault::new(Cause::Broken, "opencode could not export a session"));
            return;
        };
        let parts = export["messages"].items().iter().flat_map(|message| message["parts"].items());
        let calls = parts.filter(|part| part["type"] == "tool");
        if export["info"]["id"].as_str() == self.session.as_deref() {
            return calls.filter(|part| is_running(part)).for_each(|part| self.tool(part, reply));
        }
        reply.spend += spend(&export["info"]);
        if let Some(last) = export["messages"].items().last().filter(|last| last["info"]["error"].is_object()) {
            reply.fault.get_or_insert(failure(&last["info"]["error"]).of_a_subagent());
        }
        calls.for_each(|part| self.tool(part, reply));
    }
}
