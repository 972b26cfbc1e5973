//! pi.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::fault::status_in;
use super::listing::{self, Listed};
use super::login::{PROVIDERS, SCRIPTED_KEY, config, pick, take_servers};
use super::{Action, Backend, Brief, Cause, Dialogue, Facts, Fault, Fields, GRADER_PROMPT, Heard, Login};
use super::{Opened, OwnSetup, Reply, Request, Role, json_lines, literal, variables, words};
use crate::error::Result;
use crate::host;
use crate::mcp::Transport;
use crate::process::{Output, Signal};
use crate::skill::Skill;
use crate::spend::{Spend, Tokens};
use crate::transcript::{Planted, Step, ToolKind};
use crate::workspace::Workspace;

pub struct Pi;

const FACTS: Facts = Facts {
    name: "pi",
    aliases: &[],
    program: "pi",
    path_variable: "PI_CLI_PATH",
    install: "npm install -g @earendil-works/pi-coding-agent (it needs Node 22.19 or later)",
    log_in: "run `pi` and use /login, or set your provider's API key variable",
    tested_version: "1.10.0",
    skills_root: ".pi/agent/skills",
    rules_file: "AGENTS.md",
    invoke_prefix: Some("/skill:"),
    compact: None,
    decay_model: None,
    login_check: None,
    transports: &[Transport::Stdio, Transport::Http],
    stop_signal: Signal::Terminate,
    reports_cost: true,
    plants_history: true,
    streams: true,
    announces_skills: false,
};

fn folder() -> PathBuf {
    host::folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

impl Backend for Pi {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn login(&self, model: Option<&str>, _keychain: Option<&str>) -> Result<Login> {
        let [settings, stored, models] =
            ["settings.json", "auth.json", "models.json"].map(|name| config(&folder().join(name)));
        let (settings, stored, models) = (settings?, stored?, models?);
        let mut login = Login::forwarding(PROVIDERS, model);
        login.settings = pick(&settings, &["/defaultProvider", "/defaultModel", "/defaultThinkingLevel", "/retry"]);
        let provider = model
            .and_then(|model| model.split_once('/'))
            .map_or(settings["defaultProvider"].text(), |(provider, _)| provider);
        login.expires_at_millis(&stored[provider]["expires"]);
        for (name, contents) in [(".pi/agent/auth.json", stored), (".pi/agent/models.json", models)] {
            if contents.as_object().is_some_and(|entries| !entries.is_empty()) {
                login.forward_named_in(&contents, host::var);
                login.carry(name, contents);
                login.found(folder().join(name.trim_start_matches(".pi/agent/")).display().to_string());
            }
        }
        login.find_key();
        Ok(login)
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let id = model.and_then(|model| model.rsplit('/').next()).unwrap_or("scripted");
        let prices = json!({ "input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 0 });
        let provider = json!({
            "baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": SCRIPTED_KEY,
            "models": [{ "id": id, "cost": prices }],
        });
        let mut login =
            Login::scripted(Some(&format!("scripted/{id}")), Vec::new(), json!({ "retry": { "enabled": false } }));
        login.files.push((".pi/agent/models.json", json!({ "providers": { "scripted": provider } }).to_string()));
        login
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        match *action {
            Action::Load { file, .. } | Action::Read(file) => ("read".into(), json!({ "path": file })),
            Action::Run(command) => ("bash".into(), json!({ "command": command })),
            Action::Write(path, text) => ("write".into(), json!({ "path": path, "content": text })),
            Action::Mcp { server, tool, input } => (format!("mcp__{server}__{tool}").replace('-', "_"), input.clone()),
        }
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        Ok(OwnSetup {
            skill_roots: vec![folder().join("skills"), host::home().join(".agents/skills")],
            rules: Some((folder().join("AGENTS.md"), ".pi/agent/AGENTS.md")),
            servers: take_servers(&mut config(&folder().join("mcp.json"))?, "mcpServers"),
            ..OwnSetup::default()
        })
    }

    fn open(&self, brief: &Brief, workspace: &mut Workspace) -> Result<Opened> {
        let mut env = variables([("PI_CODING_AGENT_DIR", &workspace.home.join(".pi/agent").to_string_lossy())]);
        workspace
            .write_private(".pi/agent/settings.json", brief.settings(json!({ "cacheWarming": "off" })).to_string())?;
        let servers = brief.servers(|server| match server.transport {
            Transport::Stdio => {
                json!({ "exposure": "direct", "command": server.command, "args": server.args, "env": literal(&server.env, &mut env) })
            }
            _ => json!({ "exposure": "direct", "url": server.url, "headers": literal(&server.headers, &mut env) }),
        });
        if !servers.is_empty() {
            workspace.write_private(".pi/agent/mcp.json", json!({ "mcpServers": servers }).to_string())?;
        }
        let mut args = words("--mode json --offline --no-approve --no-prompt-templates");
        args.extend(brief.login.model.iter().flat_map(|model| ["--model".to_owned(), model.clone()]));
        if let Role::Grader(_) = brief.role {
            args.extend(words(
                "--no-session --no-tools --no-skills --no-context-files --no-extensions --system-prompt",
            ));
            args.push(GRADER_PROMPT.to_owned());
        } else {
            let session = workspace.home.join("session.jsonl");
            if !brief.history.is_empty() {
                workspace.write_private("session.jsonl", planted(brief.history, workspace))?;
            }
            args.extend(["--session".to_owned(), session.display().to_string()]);
        }
        let session = (!brief.history.is_empty()).then(|| PLANTED_SESSION.to_owned());
        let unchecked = brief.servers.keys().cloned().collect();
        Ok(Opened { env, dialogue: Box::new(Stream { args, session, unchecked }) })
    }

    fn listed(&self, request: &str, _skills: &[Skill]) -> Vec<Listed> {
        listing::tagged(request)
    }
}

const PLANTED_SESSION: &str = "planted";

fn planted(history: &[Planted], workspace: &Workspace) -> String {
    let now = jiff::Timestamp::now();
    let text = |text: &str| json!([{ "type": "text", "text": text }]);
    // An assistant message without these breaks the next turn.
    let assistant = |content: Value, stop: &str| {
        let usage = json!({ "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0 });
        json!({ "role": "assistant", "content": content, "api": "x", "provider": "x", "model": "x", "usage": usage, "stopReason": stop, "timestamp": 0 })
    };
    let messages = history.iter().enumerate().flat_map(|(index, turn)| match turn {
        Planted::User(said) => vec![json!({ "role": "user", "content": text(said), "timestamp": 0 })],
        Planted::Assistant(said) => vec![assistant(text(said), "stop")],
        Planted::Shell { run, output } => {
            let id = format!("planted{index}");
            vec![
                assistant(json!([{ "type": "toolCall", "id": id, "name": "bash", "arguments": { "command": run } }]), "toolUse"),
                json!({ "role": "toolResult", "toolCallId": id, "toolName": "bash", "content": text(output), "isError": false, "timestamp": 0 }),
            ]
        }
    });
    let entries = messages.enumerate().map(|(index, message)| {
        let parent = index.checked_sub(1).map(|parent| format!("m{parent}"));
        json!({ "type": "message", "id": format!("m{index}"), "parentId": parent, "timestamp": now, "message": message })
    });
    let header =
        json!({ "type": "session", "version": 3, "id": PLANTED_SESSION, "timestamp": now, "cwd": workspace.work });
    json_lines([header].into_iter().chain(entries))
}

struct Stream {
    args: Vec<String>,
    session: Option<String>,
    /// MCP servers not yet seen to start. In a turn, one that fails gives no sign.
    unchecked: Vec<String>,
}

fn spend(usage: &Value) -> Spend {
    if !usage.is_object() {
        return Spend::default();
    }
    let [input, output, read, written] = ["input", "output", "cacheRead", "cacheWrite"].map(|key| usage[key].count());
    // A model with no listed prices comes out at 0, which is not free.
    Spend::new(Tokens::new(input, output, read, written), usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0))
}

/// pi exits 0 whatever the provider says, so the last assistant message decides.
fn assistant(message: &Value, reply: &mut Reply) {
    let spent = spend(&message["usage"]);
    reply.spend += spent;
    reply.model = message["model"].owned();
    reply.said(&message["content"].prose());
    let error = message["errorMessage"].text();
    reply.fault = (message["stopReason"] == "error").then(|| Fault::refusal(status_in(error), error));
    reply.retrying.clone_from(&reply.fault);
    reply.complete = matches!(message["stopReason"].text(), "stop" | "length");
    reply.context_tokens = spent.usage.and_then(Tokens::prompt);
}

impl Dialogue for Stream {
    fn before(&mut self) -> Option<Vec<String>> {
        (!self.unchecked.is_empty()).then(|| words("mcp list --json"))
    }

    fn errand_done(&mut self, output: &Output, reply: &mut Reply) {
        let listing: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        for name in std::mem::take(&mut self.unchecked) {
            let server = listing["servers"].items().iter().find(|server| server["name"] == *name);
            if server.is_none_or(|server| server["state"] != "connected") {
                let why = server.and_then(|server| server["error"].owned()).unwrap_or_else(|| output.merged());
                reply.fault = Some(Fault::dead_server(&name, &why));
            }
        }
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
                    reply.fault = Some(Fault::new(Cause::Broken, "pi started a new session instead of resuming"));
                    return Heard::Abort;
                }
            }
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
            ("compaction_end", _) => reply.spend += spend(&event["result"]["usage"]),
            ("auto_retry_start", _)
                if reply.retrying.as_ref().is_some_and(|fault| fault.cause == Cause::Throttled(None)) =>
            {
                return Heard::Throttled(std::time::Duration::from_millis(event["delayMs"].count()));
            }
            _ => {}
        }
        Heard::More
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
