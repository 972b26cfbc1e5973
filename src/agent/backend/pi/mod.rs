//! pi.

mod account;
mod log;
mod stream;

use std::time::Duration;

use serde_json::{Value, json};

use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, Facts, GRADER_PROMPT, Launch, Login, Opened, OwnSetup, Route, SkillPlaces, json_lines,
    overlay, server_entry, variables, words,
};
use crate::base::spend::Prices;
use crate::base::transcript::Planted;
use crate::base::{Result, limits};
use crate::input::mcp::Transport;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
use stream::Stream;

pub struct Pi;

const FACTS: Facts = Facts {
    name: "pi",
    aliases: &[],
    program: "pi",
    path_variable: "PI_CLI_PATH",
    install: "npm install -g @earendil-works/pi-coding-agent (it needs Node 22.19 or later)",
    log_in: "run `pi` and use /login, or set your provider's API key variable",
    tested_version: Some("1.10.0"),
    oldest_version: "1.4.0",
    version_label: "",
    skills_root: ".pi/agent/skills",
    rules_file: "AGENTS.md",
    quick_start: &[],
    inherits: &[".pi", ".agents", "AGENTS.md", "CLAUDE.md"],
    managed_in: &[],
    steered_by: &["PI_*"],
    invoke_prefix: Some("/skill:"),
    compact: None,
    decay_model: None,
    tools: "bash edit find grep ls read write",
    renamed_tools: &[],
    transports: &[Transport::Stdio, Transport::Http],
    stop_signal: Signal::Terminate,
    reports_tokens: true,
    reports_cost: true,
    request_tokens: 1_400,
    plants_history: true,
    most_images: limits::IMAGES,
    streams: true,
    announces_skills: false,
    logs: Some(log::FORMAT),
};

impl Backend for Pi {
    fn facts(&self) -> &Facts {
        &FACTS
    }

    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        account::login(model, cli)
    }

    fn route(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Route> {
        account::route(model, cli)
    }

    fn renew(&self, login: &Login, time: Duration, cli: &dyn Cli) {
        account::renew(login, time, cli);
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let id = model.and_then(|model| model.rsplit('/').next()).unwrap_or("scripted");
        let prices = json!({ "input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 0 });
        let provider = json!({
            "baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": SCRIPTED_KEY,
            "models": [{ "id": id, "cost": prices, "input": ["text", "image"] }],
        });
        let mut login =
            Login::scripted(Some(&format!("scripted/{id}")), Vec::new(), json!({ "retry": { "enabled": false } }));
        login.files.push((".pi/agent/models.json", json!({ "providers": { "scripted": provider } }).to_string()));
        login
    }

    fn prices(&self, login: &Login, cli: &dyn Cli) -> Option<Prices> {
        if login.is_scripted { None } else { account::prices(login.model.as_deref(), cli) }
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        match *action {
            Action::Load { file, .. } | Action::Read(file) => ("read".into(), json!({ "path": file })),
            Action::Run(command) => ("bash".into(), json!({ "command": command })),
            Action::Write { path, text, .. } => ("write".into(), json!({ "path": path, "content": text })),
            Action::Mcp { server, tool, input } => (format!("mcp__{server}__{tool}").replace('-', "_"), input.clone()),
        }
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        account::own_setup()
    }

    fn skill_places(&self) -> SkillPlaces {
        account::skill_places()
    }

    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened> {
        let mut env = variables([("PI_CODING_AGENT_DIR", &workspace.seen_home().join(".pi/agent").to_string_lossy())]);
        workspace
            .write_private(".pi/agent/settings.json", launch.settings(json!({ "cacheWarming": "off" })).to_string())?;
        let servers = launch.servers(|server| {
            let mut entry = json!({ "exposure": "direct" });
            overlay(&mut entry, server_entry(server, &mut env));
            entry
        });
        if !servers.is_empty() {
            workspace.write_private(".pi/agent/mcp.json", json!({ "mcpServers": servers }).to_string())?;
        }
        let mut args = words("--mode json --offline --no-approve --no-prompt-templates");
        args.extend(launch.login.model.iter().flat_map(|model| ["--model".to_owned(), model.clone()]));
        if launch.role.is_grader() {
            // Its built-in extensions stay on, since one of them is the provider for llama.cpp.
            args.extend(words("--no-session --no-tools --no-skills --no-context-files --system-prompt"));
            args.push(GRADER_PROMPT.to_owned());
        } else {
            let session = workspace.seen_home().join("session.jsonl");
            if !launch.history.is_empty() {
                workspace.write_private("session.jsonl", planted(launch.history, workspace))?;
            }
            args.extend(["--session".to_owned(), session.display().to_string()]);
        }
        let session = (!launch.history.is_empty()).then(|| PLANTED_SESSION.to_owned());
        let (route, unchecked) = (launch.login.route.clone(), launch.server_names());
        Ok(Opened { env, dialogue: Box::new(Stream { route, args, session, unchecked, is_in_a_round: false }) })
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
    let header = json!({ "type": "session", "version": 3, "id": PLANTED_SESSION, "timestamp": now, "cwd": workspace.seen_work() });
    json_lines([header].into_iter().chain(entries))
}
