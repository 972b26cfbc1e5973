//! pi's JSON events.

use serde_json::Value;

use crate::agent::backend::fault::status_in;
use crate::agent::backend::{Cause, Dialogue, Fault, Fields, Heard, Image, Reply, Request, Route, words};
use crate::base::spend::{Spend, Tokens};
use crate::base::transcript::{Step, ToolKind};
use crate::sys::process::Output;

pub struct Stream {
    /// The provider and the model that pi chooses in the user's shell.
    pub route: Route,
    pub args: Vec<String>,
    pub session: Option<String>,
    /// MCP servers not yet seen to start. In a turn, one that fails gives no sign.
    pub unchecked: Vec<String>,
    /// Whether a request, or a call that its reply asks for, is under way.
    pub is_in_a_round: bool,
}

fn spend(usage: &Value) -> Spend {
    if !usage.is_object() {
        return Spend::default();
    }
    let tokens = usage.tokens(["input", "output", "cacheRead", "cacheWrite"]);
    // A model with no listed prices comes out at 0, which is not free.
    Spend::new(tokens, usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0))
}

/// pi exits 0 whatever the provider says, so the last assistant message decides.
fn assistant(message: &Value, reply: &mut Reply) {
    let spent = spend(&message["usage"]);
    reply.spend += spent;
    reply.model = message["responseModel"].owned().or(message["model"].owned());
    reply.said(&message["content"].prose());
    let error = message["errorMessage"].text();
    reply.retrying = (message["stopReason"] == "error").then(|| Fault::refusal(status_in(error), error));
    // After a reply that is cut off in a tool call, pi goes on, and a later message decides.
    reply.fault = if message["stopReason"] == "length" { Some(Fault::cut_short()) } else { reply.retrying.clone() };
    reply.complete = message["stopReason"] == "stop";
    reply.context_tokens = spent.usage.and_then(Tokens::prompt);
}

impl Dialogue for Stream {
    fn before(&mut self) -> Option<Vec<String>> {
        (!self.unchecked.is_empty()).then(|| words("mcp list --json"))
    }

    fn side_call_done(&mut self, output: &Output, reply: &mut Reply) {
        let listing: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        for name in std::mem::take(&mut self.unchecked) {
            let server = listing["servers"].items().iter().find(|server| server["name"] == *name);
            if server.is_none_or(|server| server["state"] != "connected") {
                let why = server.and_then(|server| server["error"].owned()).unwrap_or_else(|| output.merged());
                reply.fault = Some(Fault::dead_server(&name, &why));
            }
        }
    }

    fn attach(&mut self, images: &[Image]) {
        self.args.extend(images.iter().map(|image| format!("@{}", image.name)));
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        Ok(Request { args: self.args.clone(), input: prompt.to_owned(), ..Request::default() })
    }

    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        let (message, id) = (&event["message"], event["toolCallId"].text());
        match (event["type"].text(), message["role"].text()) {
            ("session", _) => {
                let opened = event["id"].text();
                if self.session.get_or_insert_with(|| opened.to_owned()) != opened {
                    return reply.abort(Fault::new(Cause::Broken, "pi started a new session instead of resuming"));
                }
            }
            ("message_start", "assistant") if self.route.is_confirmed => {
                let (provider, model) = (message["provider"].owned(), message["model"].owned());
                if (&provider, &model) != (&self.route.provider, &self.route.model) {
                    let used = [provider, model].map(Option::unwrap_or_default).join("/");
                    return reply.abort(Fault::new(
                        Cause::Misconfigured,
                        format!("pi turned to {used}, which is not your model"),
                    ));
                }
            }
            ("turn_start", _) => (reply.complete, self.is_in_a_round) = (false, true),
            ("turn_end", _) => self.is_in_a_round = false,
            ("message_end", "assistant") => assistant(message, reply),
            ("message_end", "toolResult") => reply.spend += spend(&message["usage"]),
            ("message_end", "user") => {
                let text = message["content"].prose();
                let name = text.strip_prefix("<skill name=\"").and_then(|rest| rest.split_once('"'));
                reply.steps.extend(name.map(|(name, _)| Step::Injected(name.to_owned())));
            }
            ("tool_execution_start", _) => {
                let name = event["toolName"].text();
                let kind = match name {
                    "bash" => ToolKind::Shell,
                    "read" | "grep" | "find" | "ls" => ToolKind::Read,
                    "write" => ToolKind::Write,
                    "edit" => ToolKind::Edit,
                    _ => ToolKind::Other,
                };
                reply.steps.push(Step::call(id, name, kind, event["args"].clone()));
            }
            ("tool_execution_end", _) => {
                reply.steps.push(Step::returned(id, event["result"]["content"].prose(), event["isError"] == true))
            }
            ("compaction_end", _) => {
                reply.spend += spend(&event["result"]["usage"]);
                reply.compacted |= event["result"].is_object();
            }
            ("auto_retry_start", _)
                if reply.retrying.as_ref().is_some_and(|fault| fault.cause == Cause::Throttled(None)) =>
            {
                return Heard::Throttled(std::time::Duration::from_millis(event["delayMs"].count()));
            }
            _ => {}
        }
        Heard::More
    }

    fn has_ended_a_round(&mut self) -> bool {
        !self.is_in_a_round
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        if reply.complete || reply.fault.is_some() {
            return;
        }
        let said = output.stderr.to_lowercase();
        if said.contains("no api key") || said.contains("no models available") {
            reply.fault = Some(Fault::new(Cause::LoggedOut, output.stderr.trim()));
        } else if said.contains("model") && said.contains("not found") && !output.succeeded() {
            reply.fault = Some(Fault::new(Cause::UnknownModel, output.stderr.trim()));
        }
    }
}
