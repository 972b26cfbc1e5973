//! OpenCode.

mod account;
mod log;
mod stream;

use serde_json::{Value, json};

use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, CliQuestion, Facts, Fields, GRADER_PROMPT, Launch, Login, ManagedPolicy, Opened, OwnSetup,
    Role, SkillPlaces, overlay, variables, words,
};
use crate::base::spend::Prices;
use crate::base::{Error, Result, limits};
use crate::input::mcp::Transport;
use crate::input::skill::Skill;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
use stream::Stream;

pub struct OpenCode;

const FACTS: Facts = Facts {
    name: "opencode",
    aliases: &[],
    program: "opencode",
    path_variable: "OPENCODE_CLI_PATH",
    install: "npm install -g opencode-ai, and install ripgrep",
    log_in: "run `opencode auth login`, or set your provider's API key variable",
    tested_version: Some("1.19.5"),
    oldest_version: "1.18.26",
    version_label: "",
    skills_root: ".config/opencode/skills",
    rules_file: "AGENTS.md",
    quick_start: &[],
    inherits: &[".opencode", "opencode.json", "opencode.jsonc", "AGENTS.md", "CLAUDE.md"],
    managed_in: &["/etc/opencode", "/Library/Application Support/opencode", "ai.opencode.managed.plist"],
    steered_by: &["OPENCODE_*", "XDG_*"],
    invoke_prefix: None,
    compact: None,
    decay_model: None,
    tools: "apply_patch bash edit glob grep read skill task todowrite webfetch websearch write",
    renamed_tools: &[],
    transports: &[Transport::Stdio, Transport::Http, Transport::Sse],
    stop_signal: Signal::Terminate,
    reports_tokens: true,
    reports_cost: true,
    request_tokens: 7_500,
    plants_history: false,
    most_images: limits::IMAGES,
    streams: true,
    announces_skills: false,
    logs: Some(log::FORMAT),
};

const BUILT_IN_SKILL: &str = "customize-opencode";

impl Backend for OpenCode {
    fn facts(&self) -> &Facts {
        &FACTS
    }

    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        account::login(model, cli)
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let id = model.and_then(|model| model.rsplit('/').next()).unwrap_or("scripted");
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": format!("{url}/v1"), "apiKey": SCRIPTED_KEY },
            "models": { id: {
                "cost": { "input": 3, "output": 15, "cache_read": 0.3 },
                "modalities": { "input": ["text", "image"], "output": ["text"] },
            } },
        });
        Login::scripted(Some(&format!("scripted/{id}")), Vec::new(), json!({ "provider": { "scripted": provider } }))
    }

    fn policy(&self, cli: &dyn Cli, url: &str) -> ManagedPolicy {
        let output = cli.ask(CliQuestion::new("debug config"));
        let Ok(config) = serde_json::from_str::<Value>(&output.stdout) else { return ManagedPolicy::unknown(&output) };
        let is_ours = config["enabled_providers"] == json!(["scripted"])
            && config["provider"]["scripted"]["options"]["baseURL"].text().starts_with(url);
        ManagedPolicy::forcing((!is_ours).then(|| "choose the provider (`enabled_providers`)".to_owned()))
    }

    fn prices(&self, login: &Login, cli: &dyn Cli) -> Option<Prices> {
        let model = login.model.as_deref().filter(|_| !login.is_scripted)?;
        // Each model's name is on a line of its own, and its JSON follows.
        let listing = format!("\n{}", cli.ask(CliQuestion::new("models --verbose")).stdout);
        let (_, rest) = listing.split_once(&format!("\n{model}\n"))?;
        let entry: Value = serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?;
        Prices::new(entry["cost"]["input"].as_f64(), entry["cost"]["output"].as_f64())
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        match *action {
            Action::Load { skill, .. } => ("skill".into(), json!({ "name": skill })),
            Action::Run(command) => ("bash".into(), json!({ "command": command })),
            Action::Read(path) => ("read".into(), json!({ "filePath": path })),
            Action::Write { path, text, .. } => ("write".into(), json!({ "filePath": path, "content": text })),
            Action::Mcp { server, tool, input } => (format!("{server}_{tool}"), input.clone()),
        }
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        account::own_setup()
    }

    fn skill_places(&self) -> SkillPlaces {
        account::skill_places()
    }

    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened> {
        // Left to itself, it would send the prompts to a hosted free model.
        let Some((provider, model)) = launch.login.model.as_deref().and_then(|model| model.split_once('/')) else {
            return Err(Error::environment("opencode needs a model as PROVIDER/MODEL")
                .hint("pass --model opencode:PROVIDER/MODEL, or set `model` in opencode.json"));
        };
        // Without it the skill tool tries a download, and fails quietly if it cannot.
        if !launch.skills.is_empty() && which::which("rg").is_err() {
            return Err(Error::environment("opencode needs `rg` on PATH to load a skill").hint("install ripgrep"));
        }
        let servers = launch.servers(|server| match server.transport {
            Transport::Stdio => {
                json!({ "type": "local", "command": server.argv().collect::<Vec<_>>(), "environment": server.env })
            }
            _ => json!({ "type": "remote", "url": server.url, "headers": server.headers, "oauth": false }),
        });
        let mut settings = launch.settings(
            json!({ "enabled_providers": [provider], "snapshot": false, "share": "disabled", "mcp": servers }),
        );
        if !launch.has_skill(BUILT_IN_SKILL) {
            overlay(&mut settings, json!({ "permission": { "skill": { BUILT_IN_SKILL: "deny" } } }));
        }
        // Without a title, a model call that is never reported makes one up.
        let mut args = words("run --format json --title session --print-logs --log-level WARN");
        args.extend(launch.model_args("--model"));
        args.push(format!("--dir={}", workspace.seen_work().display()));
        if launch.role.is_grader() {
            let grader = json!({ "mode": "primary", "prompt": GRADER_PROMPT, "permission": { "*": "deny" } });
            overlay(&mut settings, json!({ "agent": { "grader": grader } }));
            args.push("--agent=grader".into());
        } else {
            args.push("--auto".into());
        }
        workspace.write_private(".config/opencode/opencode.json", settings.to_string())?;
        let switches = ["MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "EXTERNAL_SKILLS"];
        let env =
            switches.iter().flat_map(|switch| variables([(&format!("OPENCODE_DISABLE_{switch}"), "1")])).collect();
        let unchecked = launch.server_names();
        let has_own_rules = launch.has_own_rules(workspace, &["opencode.json", "opencode.jsonc", ".opencode"]);
        let is_only_policy = FACTS.is_managed() && !has_own_rules;
        let stream = Stream { args, model: model.to_owned(), is_only_policy, unchecked, ..Stream::default() };
        Ok(Opened { env, dialogue: Box::new(stream) })
    }

    fn lacking_tools(&self, _skills: &[Skill], _role: Role) -> Vec<&'static str> {
        vec!["question"]
    }
}
