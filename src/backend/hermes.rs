//! Hermes Agent. Nothing streams: the transcript is exported once the turn is over.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::fault::status_in;
use super::listing::{self, Listed};
use super::login::{PROVIDERS, SCRIPTED_KEY, config, dotenv, pick, take_servers};
use super::{Action, Backend, Brief, Cause, Dialogue, Facts, Fault, Fields, Heard, Login, Opened};
use super::{OwnSetup, Reply, Request, Role, literal, variables, words};
use crate::error::Result;
use crate::host;
use crate::mcp::Transport;
use crate::process::{Output, Signal};
use crate::skill::Skill;
use crate::spend::{Spend, Tokens};
use crate::transcript::{Step, ToolKind};
use crate::workspace::Workspace;

pub struct Hermes;

const FACTS: Facts = Facts {
    name: "hermes",
    aliases: &[],
    program: "hermes",
    path_variable: "HERMES_CLI_PATH",
    install: "pip install 'hermes-agent[mcp]'",
    log_in: "run `hermes setup`, or set your provider's API key variable",
    tested_version: "0.19.0",
    skills_root: ".hermes/skills",
    rules_file: "AGENTS.md",
    invoke_prefix: None,
    compact: None,
    decay_model: None,
    login_check: None,
    transports: &[Transport::Stdio, Transport::Http],
    stop_signal: Signal::Terminate,
    // It prices only some providers' models, which is no ground for a ceiling.
    reports_cost: false,
    plants_history: false,
    streams: false,
    announces_skills: false,
};

/// Hermes takes its prompt only as an argument, and Linux allows one 128 KiB.
const LONGEST_ARGUMENT: usize = 100_000;
/// Starts Hermes in its own interpreter with the prompt from stdin as that argument.
const LAUNCHER: &str = "import sys; from hermes_cli.main import main; \
    sys.argv = ['hermes', *sys.argv[1:], '--query=' + sys.stdin.buffer.read().decode()]; sys.exit(main())";

fn folder() -> PathBuf {
    host::folder("HERMES_HOME", ".hermes")
}

impl Backend for Hermes {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn login(&self, model: Option<&str>, _keychain: Option<&str>) -> Result<Login> {
        let user = config(&folder().join("config.yaml"))?;
        let settings = pick(
            &user,
            &["/model", "/providers", "/custom_providers", "/agent/api_max_retries", "/agent/reasoning_effort"],
        );
        let mut login = Login::forwarding(PROVIDERS, model);
        // In Hermes this file outranks the environment. It also holds settings that must not come along.
        let file = dotenv(&folder().join(".env"));
        let allowed = [PROVIDERS, &["ANTHROPIC_TOKEN", "GLM_API_KEY", "DASHSCOPE_API_KEY", "HF_TOKEN"]].concat();
        file.iter()
            .filter(|(name, _)| host::name_matches(&allowed, name))
            .for_each(|(name, value)| login.set(name, value));
        login.forward_named_in(&settings, |name| {
            file.iter().find(|(other, _)| other == name).map(|(_, value)| value.clone()).or_else(|| host::var(name))
        });
        login.find_key();
        let stored = config(&folder().join("auth.json"))?;
        if stored.is_object() {
            login.carry(".hermes/auth.json", stored);
            login.found(folder().join("auth.json").display().to_string());
        }
        if settings["model"]["base_url"].is_string()
            || settings["model"]["api_key"].is_string()
            || settings["custom_providers"].is_array()
        {
            login.found("the provider in config.yaml");
        }
        Ok(Login { settings, ..login })
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let model = json!({
            "provider": "custom", "default": model.unwrap_or("scripted"), "base_url": format!("{url}/v1"),
            "api_key": SCRIPTED_KEY, "context_length": 200_000,
        });
        Login::scripted(None, Vec::new(), json!({ "model": model, "agent": { "api_max_retries": 1 } }))
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        match *action {
            Action::Load { skill, .. } => ("skill_view".into(), json!({ "name": skill })),
            Action::Run(command) => ("terminal".into(), json!({ "command": command })),
            Action::Read(path) => ("read_file".into(), json!({ "path": path })),
            Action::Write(path, text) => ("write_file".into(), json!({ "path": path, "content": text })),
            Action::Mcp { server, tool, input } => (format!("mcp__{server}__{tool}").replace('-', "_"), input.clone()),
        }
    }

    /// Never the persona or the memory.
    fn own_setup(&self) -> Result<OwnSetup> {
        Ok(OwnSetup {
            skill_roots: vec![folder().join("skills")],
            servers: take_servers(&mut config(&folder().join("config.yaml"))?, "mcp_servers"),
            ..OwnSetup::default()
        })
    }

    fn open(&self, brief: &Brief, workspace: &mut Workspace) -> Result<Opened> {
        let home = workspace.home.join(".hermes");
        let mut env = variables([
            ("HERMES_HOME", &home.to_string_lossy()),
            ("HERMES_DISABLE_LAZY_INSTALLS", "1"),
            ("NO_COLOR", "1"),
        ]);
        let servers = brief.servers(|server| match server.transport {
            Transport::Stdio => {
                json!({ "command": server.command, "args": server.args, "env": literal(&server.env, &mut env) })
            }
            _ => json!({ "url": server.url, "headers": literal(&server.headers, &mut env) }),
        });
        let mut args = match brief.role {
            // This toolset is empty; naming none would give the default tools.
            Role::Grader(_) => words("chat -Q --ignore-rules -t context_engine"),
            _ => words(&format!(
                "chat -Q --yolo -t terminal,file,skills{}",
                servers.keys().map(|name| format!(",{name}")).collect::<String>()
            )),
        };
        args.extend(brief.model_args("--model"));
        let settings = brief.settings(json!({
            "memory": { "memory_enabled": false, "user_profile_enabled": false, "nudge_interval": 0 },
            "skills": { "creation_nudge_interval": 0 },
            "curator": { "enabled": false },
            "security": { "tirith_enabled": false, "allow_lazy_installs": false },
            "auxiliary": { "title_generation": { "enabled": false } },
            // Otherwise Hermes adds turns of its own after an edit, and their reply replaces the answer.
            "agent": { "verify_on_stop": false },
            "display": { "inline_diffs": false },
            "tools": { "tool_search": { "enabled": "off" } },
            "mcp_discovery_timeout": 30,
            "mcp_servers": servers,
        }));
        // JSON is YAML.
        workspace.write_private(".hermes/config.yaml", settings.to_string())?;
        workspace.write_private(".hermes/.no-bundled-skills", "")?;
        let python = host::interpreter(brief.program).filter(|path| path.to_string_lossy().contains("python"));
        let unchecked = brief.servers.keys().cloned().collect();
        Ok(Opened { env, dialogue: Box::new(Chat { args, python, home, unchecked, ..Chat::default() }) })
    }

    fn listed(&self, request: &str, skills: &[Skill]) -> Vec<Listed> {
        listing::bulleted(request, "<available_skills>", skills)
    }
}

#[derive(Default)]
struct Chat {
    args: Vec<String>,
    python: Option<PathBuf>,
    home: PathBuf,
    /// MCP servers not yet seen to start. In a turn, one that fails gives no sign.
    unchecked: Vec<String>,
    session: Option<String>,
    wants_export: bool,
    /// The export's messages and totals run over the whole conversation.
    last_message: u64,
    spent: Spend,
    dumps_read: BTreeSet<PathBuf>,
}

impl Chat {
    /// The provider's error, which Hermes keeps in structured form only in a dump of the request.
    fn dumped_error(&mut self) -> Option<Fault> {
        let files = self.home.join("sessions").read_dir().ok()?.flatten().map(|entry| entry.path());
        let dumps: BTreeSet<_> = files.filter(|path| path.to_string_lossy().contains("request_dump_")).collect();
        let newest = dumps.difference(&self.dumps_read).last().cloned();
        self.dumps_read = dumps;
        let dump: Value = serde_json::from_slice(&std::fs::read(newest?).ok()?).ok()?;
        Some(Fault::refusal(dump["error"]["status_code"].as_u64(), dump["error"]["message"].text()))
    }

    fn read_export(&mut self, export: &str, reply: &mut Reply) {
        // Compaction continues a conversation in a further session.
        let sessions: Vec<Value> = export.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let total: Spend = sessions.iter().map(spend).sum();
        reply.spend += total.since(std::mem::replace(&mut self.spent, total));
        reply.model = sessions.iter().find_map(|session| session["model"].owned());
        let messages = sessions.iter().flat_map(|session| session["messages"].items());
        let mut messages: Vec<_> = messages.filter(|message| message["id"].count() > self.last_message).collect();
        messages.sort_by_key(|message| message["id"].count());
        for message in &messages {
            self.last_message = message["id"].count();
            match message["role"].text() {
                "assistant" => {
                    reply.said(&message["content"].prose());
                    reply.steps.extend(message["tool_calls"].items().iter().map(call));
                }
                "tool" => reply.steps.push(returned(message)),
                _ => {}
            }
        }
        reply.complete &= messages.last().is_some_and(|message| message["role"] == "assistant");
        // There are only totals, which give a request's size if the turn made just one.
        let requests = messages.iter().filter(|message| message["role"] == "assistant").count();
        reply.context_tokens = reply.spend.usage.and_then(Tokens::prompt).filter(|_| requests == 1);
    }
}

fn spend(session: &Value) -> Spend {
    let [input, output, read, written] =
        ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"].map(|key| session[key].count());
    let cost = session["estimated_cost_usd"].as_f64().filter(|cost| *cost > 0.0 && session["cost_status"] != "unknown");
    Spend::new(Tokens::new(input, output, read, written), cost)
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
        let logged_out = || {
            unconfigured
                .iter()
                .any(|sign| output.stdout.contains(sign))
                .then(|| Fault::new(Cause::LoggedOut, output.stdout.trim()))
        };
        reply.fault = dumped.or_else(printed).or_else(logged_out);
    }

    fn after(&mut self) -> Option<Vec<String>> {
        std::mem::take(&mut self.wants_export).then(|| words("sessions export -"))
    }

    fn errand_done(&mut self, output: &Output, reply: &mut Reply) {
        match self.unchecked.pop() {
            Some(_) if output.stdout.contains("Tools discovered") => {}
            Some(name) => reply.fault = Some(Fault::dead_server(&name, &output.merged())),
            None => self.read_export(&output.stdout, reply),
        }
    }
}
