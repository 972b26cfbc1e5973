//! Claude Code's `stream-json` events.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use uuid::Uuid;

use super::ask::{self, Questions};
use super::permissions::Permissions;
use super::{plugins, rewind};
use crate::agent::backend::fault::status_in;
use crate::agent::backend::{Cause, Dialogue, Fault, Fields, Heard, Image, Launch, Reply, Request, Role};
use crate::base::spend::Spend;
use crate::base::text;
use crate::base::transcript::{self, Step, ToolKind};

#[derive(Default)]
pub struct Stream {
    args: Vec<String>,
    is_grader: bool,
    stays: bool,
    /// The id of the last prompt to a grader that stays.
    question_id: Option<String>,
    /// The content blocks that go with the next prompt.
    images: Vec<Value>,
    /// Maps the CLI's name for each skill and command to the name that a run records.
    installed: BTreeMap<String, String>,
    plugins: Vec<String>,
    /// The installed skills that the CLI will name at start-up if it found them.
    announced: Vec<String>,
    is_closed_set: bool,
    keeps_trace: bool,
    /// Whether the task itself takes away the tool for skills.
    may_lack_tool: bool,
    servers: Vec<String>,
    permissions: Permissions,
    questions: Questions,
    /// What the earlier turns have spent. The CLI reports only totals for the whole session.
    spent: Spend,
    /// The CLI's own name for the API error that is ending the turn.
    error: String,
    /// The parts of an answer that the CLI has asked the model to continue.
    begun: String,
    /// Whether the prompt invoked a skill with `context: fork`, so that only a subagent asks the model.
    has_forked: bool,
    /// Whether the model is in the middle of a reply to the main agent.
    is_replying: bool,
}

impl Stream {
    pub fn new(args: Vec<String>, launch: &Launch, permissions: Permissions) -> Self {
        let announced = launch.skills.iter().filter(|skill| {
            skill.name().is_standard()
                && skill.front.flag("user-invocable") != Some(false)
                && skill.front.keys.get("paths").is_none()
        });
        let skills = launch.skills.iter().map(|skill| (skill.listed_name().to_owned(), skill.name().to_string()));
        let commands = launch.plugins.iter().flat_map(|plugin| &plugin.commands);
        let stays = match launch.role {
            Role::Task => false,
            Role::Conversation | Role::Scripted => true,
            Role::Grader(_) => rewind::is_supported(launch.version),
        };
        Self {
            args,
            is_grader: launch.role.is_grader(),
            stays,
            installed: skills.chain(commands.map(|command| (command.name.clone(), command.name.clone()))).collect(),
            plugins: launch.plugins.iter().map(|plugin| plugin.name.clone()).collect(),
            announced: announced.map(|skill| skill.listed_name().to_owned()).collect(),
            is_closed_set: launch.own.is_none(),
            keeps_trace: launch.claude_code.keeps_trace,
            may_lack_tool: launch.claude_code.withholds("Skill"),
            servers: launch.server_names(),
            permissions,
            ..Self::default()
        }
    }

    fn init(&mut self, event: &Value, reply: &mut Reply) -> Option<Fault> {
        reply.model = reply.model.take().or(event["model"].owned());
        self.permissions.note_mode(event);
        let lacks_tool = event["tools"].as_array().is_some_and(|tools| !tools.contains(&json!("Skill")));
        if lacks_tool && !self.may_lack_tool && !self.announced.is_empty() {
            return Some(Fault::new(
                Cause::Misconfigured,
                "claude-code's settings take away its tool for loading a skill",
            ));
        }
        if let Some(fault) = plugins::load_failure(event, &self.plugins) {
            return Some(fault);
        }
        reply.warnings.extend(plugins::warnings(event));
        for name in &self.servers {
            let server = event["mcp_servers"].items().iter().find(|server| server["name"] == **name);
            let status = server.map_or("not accepted", |server| server["status"].text());
            if status != "connected" {
                return Some(Fault::dead_server(name, &format!("claude-code reports it as {status}")));
            }
        }
        let found: Vec<&str> =
            event["skills"].as_array().filter(|_| !self.is_grader)?.iter().map(Fields::text).collect();
        let extra: Vec<_> = found.iter().filter(|name| !self.installed.contains_key(**name)).collect();
        if self.is_closed_set && !extra.is_empty() {
            reply
                .warnings
                .push(format!("claude-code also has skills that the spec does not declare: {}", text::list(extra)));
        }
        // The event comes again on every turn, by when the agent may have changed its own skills.
        let missing = std::mem::take(&mut self.announced).into_iter().find(|name| !found.contains(&name.as_str()))?;
        Some(Fault::new(Cause::Misconfigured, format!("claude-code did not pick up the skill `{missing}`")))
    }

    fn assistant(&mut self, event: &Value, reply: &mut Reply) {
        let message = &event["message"];
        if message["model"] == "<synthetic>" {
            self.error = event["error"].text().to_owned();
            return;
        }
        let is_subagent = event["parent_tool_use_id"].is_string();
        reply.retrying = None;
        if !is_subagent {
            reply.model = message["model"].owned().or(reply.model.take());
            let counts = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
            reply.context_tokens =
                counts.iter().filter_map(|key| message["usage"][key].as_u64()).reduce(u64::saturating_add);
        }
        for block in message["content"].items() {
            let name = block["name"].text();
            match block["type"].text() {
                "text" if !is_subagent => reply.said(block["text"].text()),
                "tool_use" if self.is_grader && name == "StructuredOutput" => reply.answer = block["input"].to_string(),
                "tool_use" => {
                    let call = Step::call(block["id"].text(), name, kind(name), block["input"].clone());
                    reply.steps.push(call.made_by_subagent(is_subagent));
                }
                _ => {}
            }
        }
    }

    fn user(&mut self, event: &Value, reply: &mut Reply) {
        let content = &event["message"]["content"];
        if event["parent_tool_use_id"].is_null() {
            let goes_on = event["isSynthetic"] == true && content.prose().starts_with("Output token limit hit");
            match reply.steps.last() {
                Some(Step::Assistant(part)) if goes_on => self.begun += part,
                _ => self.begun.clear(),
            }
        }
        // The result of a question is the user's own message, and no step of the agent's.
        let is_result =
            |block: &&Value| block["type"] == "tool_result" && !self.questions.was_put(block["tool_use_id"].text());
        for block in content.items().iter().filter(is_result) {
            reply.steps.push(Step::returned(
                block["tool_use_id"].text(),
                block["content"].prose(),
                block["is_error"] == true,
            ));
        }
        let invoked = |(name, _): &(&String, &String)| {
            content.text().starts_with("<command-")
                && content.text().contains(&format!("<command-name>/{name}</command-name>"))
        };
        if let Some((_, name)) = self.installed.iter().filter(|_| event["isReplay"] == true).find(invoked) {
            reply.steps.push(Step::Injected(name.clone()));
        }
        if let Some(forked) = event["parent_tool_use_id"].text().strip_prefix("forked-command-")
            && !std::mem::replace(&mut self.has_forked, true)
        {
            reply.steps.extend(self.installed.get(forked).cloned().map(Step::Injected));
        }
    }

    /// Ends the turn at the agent's questions. What it said last is part of its answer.
    fn ask(&mut self, usage: &Value, reply: &mut Reply) {
        self.count(usage, reply);
        let (lead, questions) = (std::mem::take(&mut reply.answer), self.questions.put_to_user(&reply.steps));
        reply.said(&questions);
        reply.answer = format!("{lead}\n\n{questions}").trim_start().to_owned();
    }

    fn count(&mut self, totals: &Value, reply: &mut Reply) {
        let total = total_spend(totals);
        reply.spend += total.since(self.spent);
        if total.usage.is_some() {
            self.spent = total;
        }
        reply.complete = true;
    }

    fn result(&mut self, event: &Value, reply: &mut Reply) {
        self.count(event, reply);
        if let Some(structured) = event.get("structured_output").filter(|output| output.is_object()) {
            reply.answer = structured.to_string();
        } else if event["is_error"] != true {
            let last_part = event["result"].owned().unwrap_or(std::mem::take(&mut reply.answer));
            reply.answer = std::mem::take(&mut self.begun) + &last_part;
            // A conversation compacts on purpose, between its prompts.
            let is_meant = self.has_forked || event["local_command"] == "compact" && self.stays;
            let asked_no_model = (event["local_command"].is_string() || event["num_turns"] == 0) && !is_meant;
            reply.fault = asked_no_model.then(|| {
                Fault::new(
                    Cause::AskedNoModel,
                    "claude-code took the prompt for one of its own commands, and asked no model",
                )
            });
        } else if event["subtype"] == "error_max_turns" {
            reply.reached_limit = !self.is_grader;
            reply.confounder = Some("`claude_code.max_turns` stopped the agent".to_owned());
        } else {
            reply.fault = Some(self.failure(event));
        }
    }

    fn failure(&self, event: &Value) -> Fault {
        let errors = || text::list(event["errors"].items().iter().map(Fields::text));
        let message = event["result"].owned().unwrap_or_else(errors);
        let codes = [event["api_error"].text(), event["api_error_type"].text()];
        api_error(event["api_error_status"].as_u64(), &self.error, &codes.join(" "), &message)
    }
}

/// The fault for an API error. `kind` is the CLI's own name for it, and `codes` are any others that came with it.
fn api_error(status: Option<u64>, kind: &str, codes: &str, message: &str) -> Fault {
    let cause = match (Fault::refusal(status, &format!("{kind} {codes} {message}")).cause, kind, status) {
        (_, "max_output_tokens", _) => return Fault::cut_short(),
        (Cause::Broken, "authentication_failed", None) => Cause::LoggedOut,
        (Cause::Broken, "rate_limit", _) => Cause::Throttled(None),
        (cause, ..) => cause,
    };
    Fault::new(cause, message)
}

/// The API error that ended a subagent, if any did. The CLI gives a message and `error type KIND, HTTP STATUS, …`.
/// Older versions have them only in the text of the result, which is the last of `steps`.
fn subagent_error(event: &Value, steps: &[Step]) -> Option<Fault> {
    let in_the_result = || {
        let Some(Step::Return(result)) = steps.last() else { return None };
        let said = result.output.strip_prefix("Agent terminated early due to an API error: ")?;
        let is_a_subagents = transcript::calls(steps).any(|call| call.id == result.id && call.name == "Agent");
        said.rsplit_once(" (").filter(|_| result.failed && is_a_subagents)
    };
    let mut remedies = event["tool_result_meta"].items().iter().map(|meta| &meta["remedy"]);
    let remedy = remedies.find(|remedy| remedy["kind"] == "api_error");
    let (message, details) = remedy.map(|it| (it["message"].text(), it["details"].text())).or_else(in_the_result)?;
    let kind = details.strip_prefix("error type ").and_then(|rest| rest.split(',').next()).unwrap_or_default();
    Some(api_error(status_in(details), kind, "", message).of_a_subagent())
}

/// What the whole session has spent. `modelUsage` is preferred, since `usage` leaves out subagents and compaction.
fn total_spend(result: &Value) -> Spend {
    let models: Vec<_> = result["modelUsage"].as_object().into_iter().flat_map(|models| models.values()).collect();
    let by_model = models
        .iter()
        .map(|usage| usage.tokens(["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]));
    let overall = || {
        let keys = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        result.get("usage").map(|usage| usage.tokens(keys))
    };
    // The CLI prices a model that it does not know as if it were the default one.
    let is_priced = models.iter().all(|usage| usage["costBasis"] != "unknown");
    Spend {
        usage: by_model.reduce(|a, b| a + b).or_else(overall),
        cost_usd: result["total_cost_usd"].as_f64().filter(|_| is_priced),
    }
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "Bash" => ToolKind::Shell,
        "Read" | "Grep" | "Glob" => ToolKind::Read,
        "Write" => ToolKind::Write,
        "Edit" | "MultiEdit" | "NotebookEdit" => ToolKind::Edit,
        "Skill" => ToolKind::Skill,
        "Agent" | "Task" | "TodoWrite" | "TaskCreate" | "TaskUpdate" | "ToolSearch" | "ReportFindings" | ask::TOOL => {
            ToolKind::Note
        }
        _ => ToolKind::Other,
    }
}

impl Dialogue for Stream {
    fn attach(&mut self, images: &[Image]) {
        let block = |Image { format, bytes, .. }: &Image| {
            let data = BASE64_STANDARD.encode(bytes);
            json!({ "type": "image", "source": { "type": "base64", "media_type": format!("image/{format}"), "data": data } })
        };
        self.images = images.iter().map(block).collect();
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        self.error.clear();
        self.has_forked = false;
        if let Some(input) = self.questions.answer(prompt) {
            return Ok(Request { input, stays: true, ..Request::default() });
        }
        let mut message = json!({ "type": "user", "message": { "role": "user", "content": prompt } });
        if self.is_grader && self.stays {
            // Nothing of the last answer may become part of this one.
            self.begun.clear();
            message["uuid"] = json!(self.question_id.insert(Uuid::new_v4().to_string()));
        }
        let (mut args, mut blocks) = (self.args.clone(), std::mem::take(&mut self.images));
        let mut is_plain = self.is_grader && !self.stays;
        if !blocks.is_empty() {
            blocks.push(json!({ "type": "text", "text": prompt }));
            message["message"]["content"] = blocks.into();
            if std::mem::take(&mut is_plain) {
                args.extend(["--input-format", "stream-json"].map(str::to_owned));
            }
        }
        let input = if is_plain { prompt.to_owned() } else { format!("{message}\n") };
        // Only within one process does a loaded skill survive compaction, as it does for a user.
        Ok(Request { args, input, stays: self.stays, ..Request::default() })
    }

    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        let is_ours = event["isReplay"] == true
            || ["stream_event", "control_request", "control_response"].contains(&event["type"].text());
        if self.keeps_trace && !is_ours {
            reply.trace += &format!("{event}\n");
        }
        let is_for_permission = event["request"]["subtype"] == "can_use_tool";
        match (event["type"].text(), event["subtype"].text()) {
            ("system", "init") => {
                if let Some(fault) = self.init(event, reply) {
                    return reply.abort(fault);
                }
            }
            ("system", "api_retry") => {
                let (status, delay) = (event["error_status"].as_u64(), event["retry_delay_ms"].as_f64());
                let mut fault = Fault::refusal(
                    status,
                    &format!("the provider answered {}: {}", event["error_status"], event["error"].text()),
                );
                // One retry covers a passing fault at the provider. More would only delay the news.
                if fault.cause == Cause::LoggedOut && event["attempt"].count() > 1 {
                    return reply.abort(fault);
                }
                let delay = delay.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
                let throttled = delay.filter(|_| fault.cause == Cause::Throttled(None));
                if throttled.is_some() {
                    fault.cause = Cause::Throttled(delay);
                }
                reply.retrying = Some(fault);
                return throttled.map_or(Heard::More, Heard::Throttled);
            }
            ("system", "hook_response") if let Some(failure) = plugins::hook_failure(event) => {
                reply.confounder = Some(format!("a {} hook failed", event["hook_event"].text()));
                reply.warnings.push(failure);
            }
            ("system", "compact_boundary") => reply.compacted |= event["parent_tool_use_id"].is_null(),
            ("system", "permission_denied") => return self.permissions.hear_denial(event, reply),
            ("system", "status") if event["compact_result"].as_str().is_some_and(|result| result != "success") => {
                return reply.abort(match event["compact_error"].text() {
                    "exhausted" => Fault::new(Cause::Broken, "the prompt is too long, even for compaction"),
                    why => Fault::new(Cause::Broken, format!("compaction failed: {why}")),
                });
            }
            ("control_request", _) if is_for_permission && event["request"]["tool_name"] != ask::TOOL => {
                return match self.permissions.hear_denial(&event["request"], reply) {
                    Heard::More => Heard::Send(ask::denial(event)),
                    abort => abort,
                };
            }
            ("control_response", _) if let Some(usage) = ask::usage_in(event) => {
                self.ask(&usage, reply);
                return Heard::TurnOver;
            }
            ("stream_event", _) if event["parent_tool_use_id"].is_null() => {
                self.is_replying = event["event"]["type"] != "message_stop";
            }
            ("assistant", _) => self.assistant(event, reply),
            ("user", _) => {
                self.user(event, reply);
                if let Some(fault) = subagent_error(event, &reply.steps) {
                    return reply.abort(fault);
                }
            }
            ("result", _) => {
                self.result(event, reply);
                return Heard::TurnOver;
            }
            _ => {}
        }
        self.questions.hear(event).map_or(Heard::More, Heard::Send)
    }

    fn has_ended_a_round(&mut self) -> bool {
        !self.is_replying
    }

    fn is_in_a_reply(&self) -> bool {
        self.is_replying
    }

    fn forget(&self) -> Option<String> {
        self.question_id.as_deref().map(rewind::request)
    }

    fn has_forgotten(&self, event: &Value) -> Option<bool> {
        rewind::left_nothing(event, self.question_id.as_deref()?)
    }
}
