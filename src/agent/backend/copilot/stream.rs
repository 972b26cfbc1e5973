//! Copilot CLI's JSON events, and the two files that have what those leave out.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agent::backend::{Cause, Dialogue, Fault, Fields, Heard, Image, Reply, Request};
use crate::base::spend::{Spend, Tokens};
use crate::base::text;
use crate::base::transcript::{Step, ToolKind};
use crate::sys::process::Output;
use crate::sys::untrusted;

#[derive(Default)]
pub struct Stream {
    pub args: Vec<String>,
    /// The skills that it must have found, and the MCP servers that must have started.
    pub skills: Vec<String>,
    pub servers: Vec<String>,
    /// Whether a hook that denies a call belongs to the test, and not to an administrator.
    pub are_hooks_its_own: bool,
    /// The file to which the CLI writes the whole session's tokens when it exits.
    pub usage_file: PathBuf,
    /// The session's log, which alone has its compactions and says why the model stopped.
    pub log_file: PathBuf,
    /// What the earlier turns have used, and how many bytes they have logged.
    pub spent: Spend,
    pub logged: usize,
    pub turn: Turn,
}

#[derive(Default)]
pub struct Turn {
    may_be_a_command: bool,
    has_started: bool,
    /// Whether the prompt went to the model.
    is_asked: bool,
    /// Whether a request, or a call that its reply asks for, is under way.
    is_in_a_round: bool,
    /// The latest status of each MCP server, by name.
    servers: HashMap<String, Value>,
    /// The provider's own error for the latest request, by subagent. The CLI's message has only part of it.
    refusals: HashMap<String, String>,
    /// What the model has said in the request that is under way.
    streamed: String,
    /// What the model said in requests that ran into the output limit. The CLI has it go on, and reports only the end.
    beginning: String,
    /// The place of each message among the steps, and the beginning that was put in front of it, by its id.
    messages: HashMap<String, (usize, String)>,
}

impl Turn {
    /// The stream has `******` for whatever looks like a credential, such as `Bearer TOKEN` in an example.
    /// This puts back a message or a call as the model wrote it, from the same `event` in the log.
    fn unmask(&self, event: &Value, reply: &mut Reply) {
        let data = &event["data"];
        if event["type"] == "tool.execution_start" {
            let is_it = |step: &&mut Step| matches!(step, Step::Call(call) if data["toolCallId"] == call.id);
            if let Some(step) = reply.steps.iter_mut().find(is_it) {
                *step = call(event);
            }
        } else if let Some((index, beginning)) = self.messages.get(data["messageId"].text())
            && let Some(Step::Assistant(text)) = reply.steps.get_mut(*index)
        {
            let written = format!("{beginning}{}", data["content"].text());
            if reply.answer == *text {
                reply.answer.clone_from(&written);
            }
            *text = written;
        }
    }
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "bash" => ToolKind::Shell,
        "view" | "grep" | "rg" | "glob" => ToolKind::Read,
        "create" | "apply_patch" => ToolKind::Write,
        "edit" => ToolKind::Edit,
        "skill" => ToolKind::Skill,
        "task" | "write_agent" | "sql" => ToolKind::Note,
        _ => ToolKind::Other,
    }
}

fn call(event: &Value) -> Step {
    let data = &event["data"];
    let (name, input) = (data["toolName"].text(), &data["arguments"]);
    // A patch comes as plain text.
    let input = if input.is_string() { json!({ "input": input }) } else { input.clone() };
    Step::call(data["toolCallId"].text(), name, kind(name), input).made_by_subagent(event["agentId"].is_string())
}

/// The fault for a `session.error`. `refusal` is the provider's own error, if there was one.
fn failure(error: &Value, refusal: Option<String>) -> Fault {
    let status = error["statusCode"].as_u64();
    let said = refusal.unwrap_or_else(|| error["message"].text().to_owned());
    let cause = match (error["errorType"].text(), error["errorCode"].text()) {
        ("quota", _) | (_, "user_weekly_rate_limited") => Cause::OutOfQuota,
        _ if said.contains("model_not_supported") => Cause::UnknownModel,
        // It also calls a 403 a failure to authenticate, though that may refuse only this prompt.
        ("authentication", _) if status.is_none() => Cause::LoggedOut,
        ("rate_limit", _) => Fault::refusal(Some(429), &said).cause,
        _ => Fault::refusal(status, &said).cause,
    };
    Fault::new(cause, said)
}

/// The fault of a CLI that left before it had a session in which to report one.
fn failure_to_start(stderr: &str) -> Option<Fault> {
    let cause = if stderr.contains("No authentication information found") || stderr.contains("login (401)") {
        Cause::LoggedOut
    } else if stderr.contains("could not be validated") {
        // GitHub could not be reached, or had an error of its own.
        Cause::Broken
    } else if stderr.contains("Error: Model ") && stderr.contains("is not available") {
        Cause::UnknownModel
    } else {
        return None;
    };
    // The rest is advice on its interactive mode.
    Some(Fault::new(cause, text::squash(stderr.split("To authenticate,").next().unwrap_or_default())))
}

/// Tokens and their cost. `nano_credits` are billionths of an AI credit, which costs a cent. There are none with the
/// user's own provider.
fn spend(usage: &Value, nano_credits: &Value) -> Spend {
    let cost = nano_credits.as_f64().filter(|credits| *credits > 0.0).map(|credits| credits / 1e11);
    let [input, output, read, written] =
        ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"].map(|name| usage[name].count());
    // Its input includes the cached tokens.
    Spend::new(Tokens::new(input.saturating_sub(read).saturating_sub(written), output, read, written), cost)
}

impl Stream {
    fn returned(&self, data: &Value, reply: &mut Reply) {
        // A command that fails still counts as a success of the tool.
        let failed =
            data["success"] != true || data["shellExecution"]["exitCode"].as_i64().is_some_and(|code| code != 0);
        let output = data["error"]["message"].owned().unwrap_or_else(|| data["result"]["content"].prose());
        let is_by_own_hook = self.are_hooks_its_own && output.starts_with("Denied by preToolUse hook");
        reply.steps.push(Step::returned(data["toolCallId"].text(), output, failed));
        if data["error"]["code"] == "denied" && !is_by_own_hook {
            reply.denied("a tool", "copilot's policy or permission rules");
        }
    }

    /// A fault, if a declared skill is not among those `found`. The CLI drops a skill without a word.
    fn missing_skill(&self, found: &[Value]) -> Option<Fault> {
        let name = self.skills.iter().find(|name| !found.iter().any(|skill| skill["name"] == **name))?;
        let why = "it drops one with invalid YAML, or with a description of over 1,024 characters";
        Some(Fault::new(Cause::Misconfigured, format!("copilot did not pick up the skill `{name}`: {why}")))
    }

    fn missing_server(&self) -> Option<Fault> {
        for name in &self.servers {
            let server = self.turn.servers.get(name).unwrap_or(&Value::Null);
            match server["status"].as_str() {
                Some("connected") => {}
                Some("pending") => {
                    return Some(Fault::new(Cause::Broken, format!("the MCP server `{name}` was too slow to start")));
                }
                status => {
                    let why = server["error"].as_str().or(status).unwrap_or("a policy may have blocked it");
                    return Some(Fault::dead_server(name, why));
                }
            }
        }
        None
    }

    /// Takes an event that the main agent and a subagent report alike. A subagent's has an `agentId`.
    fn hear_any_agent(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        let (data, agent) = (&event["data"], event["agentId"].text());
        let of_the_agent = |fault: Fault| if agent.is_empty() { fault } else { fault.of_a_subagent() };
        match event["type"].text() {
            "tool.execution_start" => reply.steps.push(call(event)),
            "tool.execution_complete" => self.returned(data, reply),
            "model.call_failure" => {
                let status = data["statusCode"].as_u64();
                let said = status.map(|status| format!("{status} ")).unwrap_or_default() + data["errorMessage"].text();
                let fault = of_the_agent(Fault::refusal(status, &said));
                // It would go on asking for a minute.
                if fault.cause == Cause::OutOfQuota && status == Some(429) {
                    return reply.abort(fault);
                }
                reply.retrying = Some(fault);
                self.turn.refusals.insert(agent.to_owned(), said);
            }
            "model.call_finished" | "model.call_final_result"
                if data["outcome"] == "success" || data["result"] == "success" =>
            {
                reply.retrying = None;
                self.turn.refusals.remove(agent);
            }
            "session.error" => {
                reply.fault.get_or_insert(of_the_agent(failure(data, self.turn.refusals.remove(agent))));
            }
            _ => {}
        }
        Heard::More
    }

    fn read_usage(&mut self, reply: &mut Reply) {
        let usage: Value = serde_json::from_str(&untrusted::read_log(&self.usage_file)).unwrap_or_default();
        let models = usage["modelMetrics"].as_object().into_iter().flatten();
        let total: Spend = models.map(|(_, metrics)| spend(&metrics["usage"], &metrics["totalNanoAiu"])).sum();
        if total.usage.is_some() {
            reply.spend = total.since(self.spent);
            self.spent = total;
        }
    }

    /// Takes this turn's compactions and own words from the log, and gives its record of the main agent's last request.
    fn read_log(&mut self, reply: &mut Reply) -> Value {
        let log = untrusted::read_log(&self.log_file).into_bytes();
        let mut request = Value::Null;
        for line in log.get(self.logged..).unwrap_or_default().split(|byte| *byte == b'\n') {
            let event: Value = serde_json::from_slice(line).unwrap_or_default();
            let data = &event["data"];
            match event["type"].text() {
                "session.usage_record" if data["usage"]["interactionType"] == "conversation-agent" => {
                    request = data["usage"].clone();
                }
                "assistant.message" | "tool.execution_start" => self.turn.unmask(&event, reply),
                "session.compaction_complete" => {
                    reply.compacted |= data["success"] == true && !event["agentId"].is_string();
                    // The usage file leaves these out.
                    if reply.spend.usage.is_some() {
                        let usage = &data["compactionTokensUsed"];
                        reply.spend += spend(usage, &usage["copilotUsage"]["totalNanoAiu"]);
                    }
                }
                _ => {}
            }
        }
        self.logged = log.len();
        request
    }
}

impl Dialogue for Stream {
    fn attach(&mut self, images: &[Image]) {
        self.args.extend(images.iter().map(|image| format!("--attachment={}", image.name)));
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        self.turn = Turn { may_be_a_command: prompt.trim_start().starts_with('/'), ..Turn::default() };
        // If the CLI is killed before it writes this again, the turn's tokens are unknown.
        let _ = std::fs::remove_file(&self.usage_file);
        Ok(Request { args: self.args.clone(), input: prompt.to_owned(), ..Request::default() })
    }

    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        let (data, turn) = (&event["data"], &mut self.turn);
        turn.has_started = true;
        if event["agentId"].is_string() {
            return self.hear_any_agent(event, reply);
        }
        let mut missing = None;
        match event["type"].text() {
            "session.skills_loaded" => missing = self.missing_skill(data["skills"].items()),
            "session.mcp_server_status_changed" => {
                turn.servers.insert(data["serverName"].text().to_owned(), data.clone());
            }
            "session.mcp_servers_loaded" => {
                for server in data["servers"].items() {
                    turn.servers.insert(server["name"].text().to_owned(), server.clone());
                }
            }
            "user.message" if !turn.is_asked => {
                turn.is_asked = true;
                missing = self.missing_server();
            }
            "assistant.turn_start" => (reply.complete, turn.is_in_a_round) = (false, true),
            "model.call_start" | "assistant.turn_retry" => turn.streamed.clear(),
            "assistant.message_delta" => turn.streamed += data["deltaContent"].text(),
            "assistant.turn_end" => {
                turn.is_in_a_round = false;
                turn.beginning += &std::mem::take(&mut turn.streamed);
            }
            "assistant.message" => {
                turn.streamed.clear();
                let (index, beginning) = (reply.steps.len(), std::mem::take(&mut turn.beginning));
                reply.said(&format!("{beginning}{}", data["content"].text()));
                if reply.steps.len() > index {
                    turn.messages.insert(data["messageId"].text().to_owned(), (index, beginning));
                }
                reply.model = data["model"].owned().or(reply.model.take());
            }
            // Its `result` has the exit code 0 even when it is interrupted.
            "assistant.idle" => reply.complete = data["aborted"] != true,
            "result" => reply.complete &= event["exitCode"] == 0,
            _ => return self.hear_any_agent(event, reply),
        }
        missing.map_or(Heard::More, |fault| reply.abort(fault))
    }

    fn has_ended_a_round(&mut self) -> bool {
        !self.turn.is_in_a_round
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        self.read_usage(reply);
        let request = self.read_log(reply);
        reply.context_tokens = request["inputTokens"].as_u64();
        if reply.fault.is_some() {
            return;
        }
        reply.fault = if request["finishReason"] == "length" {
            Some(Fault::cut_short())
        } else if request["contentFilterTriggered"] == true {
            // The CLI puts its own words for this in place of the answer.
            Some(Fault::filtered())
        } else if self.turn.is_asked {
            None
        } else if let Some(fault) = failure_to_start(&output.stderr) {
            Some(fault)
        } else if self.turn.may_be_a_command && self.turn.has_started {
            Some(Fault::new(Cause::AskedNoModel, "copilot took the prompt for one of its commands, and asked no model"))
        } else {
            None
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skill_that_was_not_found_stops_the_run() {
        let found = json!({ "type": "session.skills_loaded", "data": { "skills": [{ "name": "greeter" }] } });
        for (skill, heard) in [("greeter", Heard::More), ("farewell", Heard::Abort)] {
            let (mut stream, mut reply) =
                (Stream { skills: vec![skill.into()], ..Stream::default() }, Reply::default());
            assert_eq!(stream.hear(&found, &mut reply), heard);
            assert_eq!(reply.fault.is_some_and(|fault| fault.stops_the_run()), heard == Heard::Abort);
        }
    }

    #[test]
    fn githubs_own_errors_go_by_their_fields() {
        for (kind, code, status, cause) in [
            ("quota", "quota_exceeded", Some(402), Cause::OutOfQuota),
            ("rate_limit", "user_weekly_rate_limited", Some(429), Cause::OutOfQuota),
            ("rate_limit", "user_global_rate_limited", None, Cause::Throttled(None)),
            ("authentication", "", Some(403), Cause::Broken),
            ("authentication", "", None, Cause::LoggedOut),
        ] {
            let error = json!({ "errorType": kind, "errorCode": code, "statusCode": status, "message": "No." });
            assert_eq!(failure(&error, None).cause, cause, "{error}");
        }
    }
}
