//! Hermes Agent.

mod account;
mod log;
mod probe;
mod stream;

use std::time::Duration;

use serde_json::{Value, json};

use super::listing::{self, ListedSkill};
use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, Facts, Fields, Launch, Login, ManagedPolicy, Opened, OwnSetup, Role, Route, SkillPlaces,
    overlay, server_entry, variables, words,
};
use crate::base::Result;
use crate::input::mcp::Transport;
use crate::input::skill::Skill;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
use stream::Chat;

pub struct Hermes;

const FACTS: Facts = Facts {
    name: "hermes",
    aliases: &[],
    program: "hermes",
    path_variable: "HERMES_CLI_PATH",
    install: "pip install 'hermes-agent[mcp]'",
    log_in: "run `hermes setup`, or set your provider's API key variable",
    tested_version: Some("0.19.0"),
    oldest_version: "0.18.2",
    version_label: "Hermes Agent",
    skills_root: ".hermes/skills",
    rules_file: "AGENTS.md",
    quick_start: &[],
    inherits: &[".hermes.md"],
    managed_in: &["/etc/hermes"],
    steered_by: &["HERMES_*", "CUSTOM_BASE_URL", "OPENAI_BASE_URL", "OPENROUTER_*"],
    invoke_prefix: None,
    compact: None,
    decay_model: None,
    tools: "patch process read_file search_files skill_manage skill_view skills_list terminal write_file",
    renamed_tools: &[],
    transports: &[Transport::Stdio, Transport::Http],
    stop_signal: Signal::Terminate,
    // It prices only some providers' models, which is no ground for a ceiling.
    reports_tokens: true,
    reports_cost: false,
    request_tokens: 5_800,
    plants_history: false,
    most_images: 1,
    streams: false,
    announces_skills: false,
    logs: Some(log::FORMAT),
};

impl Backend for Hermes {
    fn facts(&self) -> &Facts {
        &FACTS
    }

    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        account::login(model, cli)
    }

    fn route(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Route> {
        account::route(model, cli)
    }

    fn renew(&self, _login: &Login, _time: Duration, cli: &dyn Cli) {
        account::renew(cli);
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let model = json!({
            "provider": "custom", "default": model.unwrap_or("scripted"), "base_url": format!("{url}/v1"),
            "api_key": SCRIPTED_KEY, "context_length": 200_000,
        });
        Login::scripted(None, Vec::new(), json!({ "model": model, "agent": { "api_max_retries": 1 } }))
    }

    fn policy(&self, cli: &dyn Cli, url: &str) -> ManagedPolicy {
        let Some(question) = probe::question(cli) else {
            return ManagedPolicy::forcing(Some(
                "may choose the provider, and its Python was not found to ask".to_owned(),
            ));
        };
        let output = cli.ask(question);
        let answer = probe::answer(&output);
        if answer.is_null() {
            return ManagedPolicy::unknown(&output);
        }
        ManagedPolicy::forcing((!answer["address"].text().starts_with(url)).then(|| "choose the provider".to_owned()))
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        match *action {
            Action::Load { skill, .. } => ("skill_view".into(), json!({ "name": skill })),
            Action::Run(command) => ("terminal".into(), json!({ "command": command })),
            Action::Read(path) => ("read_file".into(), json!({ "path": path })),
            Action::Write { path, text, .. } => ("write_file".into(), json!({ "path": path, "content": text })),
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
        let home = workspace.home.join(".hermes");
        let mut env = variables([
            ("HERMES_HOME", &workspace.view.seen(&home).to_string_lossy()),
            ("HERMES_DISABLE_LAZY_INSTALLS", "1"),
            ("NO_COLOR", "1"),
        ]);
        // Hermes keeps well-known tokens from its commands, unless they come with this prefix.
        env.extend(launch.env.iter().map(|(name, value)| (format!("_HERMES_FORCE_{name}"), value.clone())));
        let servers = launch.servers(|server| server_entry(server, &mut env));
        let mut args = match launch.role {
            // This toolset is empty; naming none would give the default tools.
            Role::Grader(_) => words("chat -Q --ignore-rules -t context_engine"),
            _ => words(&format!(
                "chat -Q --yolo -t terminal,file,skills{}",
                servers.keys().map(|name| format!(",{name}")).collect::<String>()
            )),
        };
        args.extend(launch.model_args("--model"));
        let ours = json!({
            "memory": { "memory_enabled": false, "user_profile_enabled": false, "nudge_interval": 0 },
            "skills": { "creation_nudge_interval": 0 },
            "curator": { "enabled": false },
            "security": { "tirith_enabled": false, "allow_lazy_installs": false },
            "auxiliary": { "title_generation": { "enabled": false } },
            // Otherwise Hermes adds turns of its own after an edit, and their reply replaces the answer.
            "agent": { "verify_on_stop": false },
            // Compaction in place would drop the earlier calls from the export.
            "compression": { "in_place": false },
            "display": { "inline_diffs": false },
            "tools": { "tool_search": { "enabled": "off" } },
            "mcp_discovery_timeout": 30,
            "mcp_servers": servers,
        });
        // It makes three requests by default, and so loses an attempt to three errors in a row.
        let mut settings = json!({ "agent": { "api_max_retries": 5 } });
        overlay(&mut settings, launch.settings(ours));
        if launch.role.is_grader() {
            // For a model that it does not know, it would pay another one to describe each image.
            if let Some(name) = settings["model"].as_str() {
                settings["model"] = json!({ "default": name });
            }
            overlay(&mut settings, json!({ "model": { "supports_vision": true } }));
        }
        // JSON is YAML.
        workspace.write_private(".hermes/config.yaml", settings.to_string())?;
        workspace.write_private(".hermes/.no-bundled-skills", "")?;
        let python = probe::interpreter(launch.program);
        let unchecked = launch.server_names();
        Ok(Opened { env, dialogue: Box::new(Chat { args, python, home, unchecked, ..Chat::default() }) })
    }

    fn lacking_tools(&self, _skills: &[Skill], _role: Role) -> Vec<&'static str> {
        // These are outside the toolsets that it is given.
        "web_search web_extract browser_navigate vision_analyze execute_code delegate_task memory todo clarify cronjob"
            .split(' ')
            .collect()
    }

    fn listed(&self, request: &str, skills: &[Skill]) -> Vec<ListedSkill> {
        listing::bulleted(request, "<available_skills>", skills)
    }
}
