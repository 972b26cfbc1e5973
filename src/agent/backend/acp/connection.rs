//! The client's side of the protocol: JSON-RPC on the agent's stdin and stdout, one message a line.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::calls::{Calls, is_of_a_subagent};
use super::profile::{ErrorPatterns, Profile};
use super::usage::Meter;
use crate::agent::backend::fault::status_in;
use crate::agent::backend::{Cause, Dialogue, Fault, Fields, GRADER_PROMPT, Heard, Launch, Reply, Request, json_lines};
use crate::base::pattern::Pattern;
use crate::base::transcript::Step;
use crate::base::{json, text};
use crate::input::mcp::{Server, Transport};
use crate::sys::process::Output;

const PROTOCOL_VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32000;
const METHOD_NOT_FOUND: i64 = -32601;

/// The requests that caliper makes. It makes one at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Initialize,
    NewSession,
    SetModel,
    Prompt,
}

pub struct Connection {
    profile: &'static Profile,
    args: Vec<String>,
    workdir: String,
    is_grader: bool,
    /// The scripted model answers to any name, so it does not matter whether the agent can switch to it.
    is_scripted: bool,
    servers: Vec<Value>,
    /// The skills that a user can invoke by name.
    invocable: Vec<String>,
    /// The model that was asked for, or else the one that the session says that it has.
    model: Option<String>,
    session: Option<String>,
    /// The prompt that is to be sent once the session is ready.
    prompt: Option<String>,
    last_id: u64,
    /// The request of `last_id`, until it is answered.
    awaited: Option<Method>,
    calls: Calls,
    meter: Meter,
}

fn server_entry((name, server): (&String, &Server)) -> Value {
    let pairs = |values: &IndexMap<String, String>| -> Value {
        values.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
    };
    match server.transport {
        Transport::Stdio => {
            json!({ "name": name, "command": server.command, "args": server.args, "env": pairs(&server.env) })
        }
        kind => json!({ "type": kind, "name": name, "url": server.url, "headers": pairs(&server.headers) }),
    }
}

/// The session's setting for the model, from any answer that lists its settings.
fn model_option(result: &Value) -> Option<&Value> {
    result["configOptions"].items().iter().find(|option| option["category"] == "model")
}

impl Connection {
    pub fn new(profile: &'static Profile, launch: &Launch, args: Vec<String>, workdir: String) -> Self {
        let invocable = launch.skills.iter().filter(|skill| skill.front.flag("user-invocable") != Some(false));
        Self {
            profile,
            args,
            workdir,
            is_grader: launch.role.is_grader(),
            is_scripted: launch.login.is_scripted,
            servers: launch.servers.iter().map(server_entry).collect(),
            invocable: invocable.map(|skill| skill.name().to_string()).collect(),
            model: launch.login.model.clone(),
            session: None,
            prompt: None,
            last_id: 0,
            awaited: None,
            calls: Calls::new(profile, launch.skills.iter().map(|skill| skill.name().to_string()).collect()),
            meter: Meter::new(profile.tokens),
        }
    }

    fn request(&mut self, method: Method, params: Value) -> String {
        let name = match method {
            Method::Initialize => "initialize",
            Method::NewSession => "session/new",
            Method::SetModel => "session/set_config_option",
            Method::Prompt => "session/prompt",
        };
        (self.last_id, self.awaited) = (self.last_id + 1, Some(method));
        json_lines([json!({ "jsonrpc": "2.0", "id": self.last_id, "method": name, "params": params })])
    }

    /// caliper offers no files and no terminal, so the agent uses its own tools.
    fn initialize(&mut self) -> String {
        self.request(Method::Initialize, json!({ "protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {} }))
    }

    fn send_prompt(&mut self) -> Option<String> {
        let params =
            json!({ "sessionId": self.session, "prompt": [{ "type": "text", "text": self.prompt.as_ref()? }] });
        self.calls.start_turn();
        Some(self.request(Method::Prompt, params))
    }

    /// Takes the `result` of a request that opens the session, and gives the next request if there is one.
    fn go_on(&mut self, method: Method, result: &Value) -> Result<Option<String>, Fault> {
        let misconfigured = |why: &str| Err(Fault::new(Cause::Misconfigured, why));
        if method == Method::Initialize {
            if result["protocolVersion"] != PROTOCOL_VERSION {
                return misconfigured("it does not speak version 1 of the Agent Client Protocol");
            }
            return Ok(Some(
                self.request(Method::NewSession, json!({ "cwd": self.workdir, "mcpServers": self.servers })),
            ));
        } else if method == Method::NewSession {
            self.session = result["sessionId"].owned();
        }
        let option = model_option(result);
        let current = option.and_then(|option| option["currentValue"].as_str());
        match (&self.model, option) {
            _ if self.session.is_none() => misconfigured("it opened no session"),
            (None, _) => {
                let choices = option.map_or(&[][..], |option| option["options"].items());
                let chosen = choices.iter().find(|choice| choice["value"].as_str() == current);
                self.model = chosen.and_then(|choice| choice["name"].owned()).or(current.map(str::to_owned));
                Ok(self.send_prompt())
            }
            (Some(wanted), _) if self.profile.setup.model.is_some() || current == Some(wanted) => {
                Ok(self.send_prompt())
            }
            (Some(wanted), Some(option)) if method == Method::NewSession => {
                let params = json!({ "sessionId": self.session, "configId": option["id"], "value": wanted });
                Ok(Some(self.request(Method::SetModel, params)))
            }
            _ if self.is_scripted => Ok(self.send_prompt()),
            (Some(wanted), Some(_)) => Err(Fault::new(Cause::UnknownModel, format!("it did not switch to {wanted}"))),
            (Some(_), None) => misconfigured("it offers no choice of model; give its profile a `setup.model`"),
        }
    }

    fn end_turn(&mut self, result: &Value, reply: &mut Reply) {
        self.meter.end_turn(&result["usage"], reply);
        reply.fault = match result["stopReason"].text() {
            "end_turn" => None,
            "max_tokens" => Some(Fault::cut_short()),
            "max_turn_requests" => Some(Fault::new(Cause::OverLimit, "the agent reached its limit of requests")),
            "refusal" => Some(Fault::filtered()),
            other => Some(Fault::new(Cause::Broken, format!("the agent ended its turn as `{other}`"))),
        };
        reply.complete = reply.fault.is_none();
    }

    fn fault_of(&self, method: Method, error: &Value) -> Fault {
        let message = error["message"].text();
        let details = json::strings_in(&error["data"]).into_iter().map(|(_, text)| text);
        let said = Vec::from_iter([message].into_iter().chain(details.filter(|it| !message.contains(it)))).join(": ");
        let ErrorPatterns { logged_out, throttled, cut_off, .. } = &self.profile.errors;
        let fits = |pattern: &Option<Pattern>| pattern.as_ref().is_some_and(|pattern| pattern.occurs_in(&said));
        match method {
            _ if error["code"] == AUTHENTICATION_REQUIRED || fits(logged_out) => Fault::new(Cause::LoggedOut, said),
            _ if fits(throttled) && method == Method::Prompt => Fault::new(Cause::Throttled(None), said),
            Method::Initialize | Method::NewSession => Fault::new(Cause::Misconfigured, said),
            Method::SetModel => Fault::new(Cause::UnknownModel, said),
            Method::Prompt if fits(cut_off) => Fault::cut_short(),
            Method::Prompt => {
                // Some agents give the HTTP status as the code of the error.
                Fault::refusal(status_in(&error["code"].to_string()).or(status_in(&said)), &said)
            }
        }
    }

    fn answered(&mut self, method: Method, answer: &Value, reply: &mut Reply) -> Heard {
        let may_fail = method == Method::SetModel && self.is_scripted;
        if !answer["error"].is_null() && !may_fail {
            let fault = self.fault_of(method, &answer["error"]);
            if method != Method::Prompt {
                return reply.abort(fault);
            }
            reply.fault = Some(fault);
        } else if method == Method::Prompt {
            self.end_turn(&answer["result"], reply);
        } else {
            match self.go_on(method, &answer["result"]) {
                Ok(Some(request)) => return Heard::Send(request),
                Ok(None) => {}
                Err(fault) => return reply.abort(fault),
            }
        }
        Heard::TurnOver
    }

    fn update(&mut self, update: &Value, reply: &mut Reply) -> Heard {
        self.meter.update(update, is_of_a_subagent(update), reply);
        match update["sessionUpdate"].text() {
            "agent_message_chunk" if !is_of_a_subagent(update) => {
                let text = update["content"]["text"].text();
                match reply.steps.last_mut() {
                    Some(Step::Assistant(said)) => said.push_str(text),
                    _ if text.trim().is_empty() => {}
                    _ => reply.steps.push(Step::Assistant(text.to_owned())),
                }
            }
            "tool_call" | "tool_call_update" => {
                let has_succeeded = self.calls.merge(update, &mut reply.steps);
                // Not every agent can be started without its tools, or asks before it uses one.
                if has_succeeded && self.is_grader {
                    return reply.abort(Fault::new(Cause::Broken, "it used a tool, and a judge may use none"));
                }
            }
            _ => {}
        }
        Heard::More
    }

    /// Allows each call that the agent asks about, unless it is a judge. Any other request is unknown to caliper.
    fn answer_to(&mut self, request: &Value, reply: &mut Reply) -> Value {
        let (id, params) = (&request["id"], &request["params"]);
        if request["method"] != "session/request_permission" {
            let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
            return json!({ "jsonrpc": "2.0", "id": id, "error": error });
        }
        self.calls.merge(&params["toolCall"], &mut reply.steps);
        let kinds = if self.is_grader { ["reject_once", "reject_always"] } else { ["allow_once", "allow_always"] };
        let option = kinds.iter().find_map(|kind| params["options"].items().iter().find(|it| it["kind"] == *kind));
        let outcome = match option {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => {
                reply.denied("a tool", "the agent, which offered no way to allow it");
                json!({ "outcome": "cancelled" })
            }
        };
        json!({ "jsonrpc": "2.0", "id": id, "result": { "outcome": outcome } })
    }

    /// The installed skill that the prompt invokes. The agent puts its text into the prompt, and may give no sign.
    fn invoked_skill(&self, prompt: &str) -> Option<String> {
        let name = prompt.strip_prefix(self.profile.invoke.as_ref()?)?.split_whitespace().next()?;
        self.invocable.iter().find(|skill| *skill == name).cloned()
    }
}

impl Dialogue for Connection {
    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        let for_grader = || format!("{GRADER_PROMPT} Use no tools.\n\n{prompt}");
        self.prompt = Some(if self.is_grader { for_grader() } else { prompt.to_owned() });
        let input = if self.session.is_some() { self.send_prompt().unwrap_or_default() } else { self.initialize() };
        Ok(Request { args: self.args.clone(), input, stays: true, program: None })
    }

    fn connect(&mut self) -> Option<Request> {
        Some(Request { args: self.args.clone(), input: self.initialize(), stays: true, program: None })
    }

    fn fault_in(&self, stderr: &str) -> Option<Fault> {
        let pattern = self.profile.errors.dead_server.as_ref()?;
        let line = stderr.lines().find(|line| pattern.occurs_in(line))?;
        let mut names = self.servers.iter().map(|server| server["name"].text());
        Some(Fault::dead_server(names.find(|name| text::has_word(line, name))?, line))
    }

    fn cancel(&self) -> Option<String> {
        let message = json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": self.session } });
        (self.awaited == Some(Method::Prompt) && self.meter.counts_at_the_end()).then(|| json_lines([message]))
    }

    fn hear(&mut self, message: &Value, reply: &mut Reply) -> Heard {
        let is_in_a_turn = self.awaited == Some(Method::Prompt);
        if is_in_a_turn && let Some(prompt) = self.prompt.take() {
            reply.steps.extend(self.invoked_skill(&prompt).map(Step::Injected));
        }
        match (message["method"].as_str(), message.get("id")) {
            (Some(_), Some(_)) => Heard::Send(json_lines([self.answer_to(message, reply)])),
            (Some("session/update"), None) if is_in_a_turn => self.update(&message["params"]["update"], reply),
            (None, Some(id)) if *id == self.last_id => {
                self.awaited.take().map_or(Heard::More, |method| self.answered(method, message, reply))
            }
            _ => Heard::More,
        }
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        reply.model.clone_from(&self.model);
        let mut said =
            reply.steps.iter().filter_map(|it| if let Step::Assistant(text) = it { Some(text) } else { None });
        reply.answer = said.next_back().cloned().unwrap_or_default();
        reply.fault = self.fault_in(&output.stderr).or(reply.fault.take());
        if reply.fault.is_none() && self.session.is_none() {
            let why = format!("it did not answer in the Agent Client Protocol: {}", output.merged());
            reply.fault = Some(Fault::new(Cause::Misconfigured, why.trim_end_matches([':', ' '])));
        }
    }
}
