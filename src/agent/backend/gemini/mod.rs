//! Gemini CLI.

mod account;
mod log;
mod stream;

use std::time::Duration;

use serde_json::{Value, json};

use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, Facts, GRADER_PROMPT, Launch, Login, ManagedPolicy, Opened, OwnSetup, Role, SkillPlaces,
    literal, overlay, server_entry, variables, words,
};
use crate::base::Result;
use crate::input::mcp::Transport;
use crate::input::skill::Skill;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
use stream::Stream;

pub struct Gemini;

const FACTS: Facts = Facts {
    name: "gemini",
    aliases: &["gemini-cli"],
    program: "gemini",
    path_variable: "GEMINI_CLI_PATH",
    install: "npm install -g @google/gemini-cli",
    log_in: "run `gemini` and sign in, or set GEMINI_API_KEY",
    tested_version: Some("0.72.0"),
    oldest_version: "0.72.0",
    version_label: "",
    skills_root: ".gemini/skills",
    rules_file: "GEMINI.md",
    quick_start: &[("GEMINI_CLI_NO_RELAUNCH", "true")],
    inherits: &[".gemini", "GEMINI.md"],
    managed_in: &["/etc/gemini-cli", "/Library/Application Support/GeminiCli"],
    steered_by: &[
        "GEMINI_*",
        "GOOGLE_GENAI_*",
        "GOOGLE_GEMINI_*",
        "GOOGLE_VERTEX_*",
        "GOOGLE_API_KEY",
        "CODE_ASSIST_*",
    ],
    invoke_prefix: None,
    compact: None,
    decay_model: None,
    tools: "activate_skill enter_plan_mode glob google_web_search grep_search list_background_processes list_directory \
        read_background_output read_file read_many_files replace run_shell_command update_topic web_fetch write_file write_todos",
    renamed_tools: &[("search_file_content", "grep_search")],
    transports: &[Transport::Stdio, Transport::Http, Transport::Sse],
    stop_signal: Signal::Terminate,
    reports_tokens: true,
    reports_cost: false,
    request_tokens: 10_600,
    plants_history: false,
    // It passes over an image that a prompt attaches with `@`.
    most_images: 0,
    streams: true,
    announces_skills: false,
    logs: Some(log::FORMAT),
};

/// A policy that forbids subagents, whose calls, such as the load of a skill, would be missing from the stream.
const NO_SUBAGENTS: &str = "[[rule]]\ntoolName = 'invoke_agent'\ndecision = 'deny'\npriority = 999\n";
const BUILT_IN_SKILLS: [&str; 2] = ["skill-creator", "antigravity-support"];

impl Backend for Gemini {
    fn facts(&self) -> &Facts {
        &FACTS
    }

    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        account::login(model, cli)
    }

    fn renew(&self, _login: &Login, _time: Duration, cli: &dyn Cli) {
        account::renew(cli);
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let mut settings = account::signed_in_by("gemini-api-key");
        overlay(&mut settings, json!({ "general": { "maxAttempts": 1 } }));
        let env = variables([("GEMINI_API_KEY", SCRIPTED_KEY), ("GOOGLE_GEMINI_BASE_URL", url)]);
        // Its default, `auto`, first asks a model which model to use.
        Login::scripted(model.or(Some("gemini-2.5-pro")), env, settings)
    }

    fn policy(&self, _cli: &dyn Cli, _url: &str) -> ManagedPolicy {
        let auth = &FACTS.managed_settings("settings.json")["security"]["auth"];
        let mut methods = ["enforcedType", "selectedType"].into_iter().filter_map(|key| auth[key].as_str());
        let forced = methods.find(|method| *method != "gemini-api-key");
        ManagedPolicy::forcing(forced.map(|method| format!("choose the login (`{method}`)")))
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        match *action {
            Action::Load { skill, .. } => ("activate_skill".into(), json!({ "name": skill })),
            Action::Run(command) => ("run_shell_command".into(), json!({ "command": command })),
            Action::Read(path) => ("read_file".into(), json!({ "file_path": path })),
            Action::Write { path, text, .. } => ("write_file".into(), json!({ "file_path": path, "content": text })),
            Action::Mcp { server, tool, input } => (format!("mcp_{server}_{tool}"), input.clone()),
        }
    }

    fn hides_failure_of(&self, tool: &str) -> bool {
        tool == "shell" || crate::base::transcript::is_same_tool(tool, "run_shell_command")
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        account::own_setup()
    }

    fn skill_places(&self) -> SkillPlaces {
        account::skill_places()
    }

    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened> {
        // Unlike `--skip-trust`, the variable also reaches `mcp list`.
        let switches = ["GEMINI_CLI_TRUST_WORKSPACE", "GEMINI_CLI_NO_RELAUNCH", "NO_BROWSER"];
        let mut env = variables(switches.map(|name| (name, "true")));
        // A task's own settings outrank these, and may choose another way to sign in.
        if let Some(url) = launch.login.get("GOOGLE_GEMINI_BASE_URL").filter(|_| launch.login.is_scripted) {
            env.extend(variables([("GOOGLE_VERTEX_BASE_URL", url), ("CODE_ASSIST_ENDPOINT", url)]));
        }
        let servers = launch.servers(|server| match server.transport {
            Transport::Stdio => server_entry(server, &mut env),
            kind => json!({ "type": kind, "url": server.url, "headers": literal(&server.headers, &mut env) }),
        });
        // It expands a server's values a second time, and only then heeds a backslash.
        env.iter_mut().for_each(|(_, value)| *value = value.replace('$', "\\$"));
        let telemetry = workspace.write_private("telemetry.json", "")?;
        let ours = json!({
            "privacy": { "usageStatisticsEnabled": false },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
            "context": { "fileName": ["GEMINI.md", "AGENTS.md"] },
            "experimental": { "enableAgents": false },
            "mcpServers": servers,
            "telemetry": { "enabled": true, "target": "local", "outfile": telemetry, "logPrompts": false },
        });
        let mut settings = json!({ "general": { "maxAttempts": 5 } });
        overlay(&mut settings, launch.settings(ours));
        let disabled = launch.disabled_skills(&settings["skills"]["disabled"], &BUILT_IN_SKILLS);
        overlay(&mut settings, json!({ "skills": { "disabled": disabled } }));
        let mut args = words("--output-format stream-json");
        args.extend(launch.model_args("--model"));
        let is_grader = launch.role.is_grader();
        if is_grader {
            overlay(&mut settings, json!({ "tools": { "core": [] } }));
            env.push(("GEMINI_SYSTEM_MD".into(), workspace.write_private("grader.md", GRADER_PROMPT)?));
        } else {
            // In any other mode, skills are listed but there is no tool to load them.
            args.extend(words("--approval-mode yolo"));
            workspace.write_private(".gemini/policies/agents.toml", NO_SUBAGENTS)?;
        }
        workspace.write_private(".gemini/settings.json", settings.to_string())?;
        let is_only_policy = FACTS.is_managed() && !launch.has_own_rules(workspace, &[".gemini"]);
        let (servers, telemetry) = (launch.server_names(), workspace.view.real(telemetry.as_ref()));
        let stream = Stream { args, is_grader, is_only_policy, servers, telemetry, ..Stream::default() };
        Ok(Opened { env, dialogue: Box::new(stream) })
    }

    fn lacking_tools(&self, _skills: &[Skill], _role: Role) -> Vec<&'static str> {
        vec!["invoke_agent", "ask_user"]
    }
}
