//! Codex.

mod account;
mod log;
mod policy;
mod stream;

use jiff::Timestamp;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::listing::{self, ListedSkill};
use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, Facts, GRADER_PROMPT, Launch, Login, ManagedPolicy, Opened, OwnSetup, Role, SkillPlaces,
    json_lines, overlay, quoted, variables, words, write_command,
};
use crate::base::transcript::Planted;
use crate::base::{Blamed, Result, limits, redact};
use crate::input::mcp::{Server, Transport};
use crate::input::skill::Skill;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;

pub struct Codex;

const FACTS: Facts = Facts {
    name: "codex",
    aliases: &[],
    program: "codex",
    path_variable: "CODEX_CLI_PATH",
    install: "npm install -g @openai/codex",
    log_in: "run `codex login` (with its login stored in a file, not the keyring), or set CODEX_API_KEY; Codex ignores OPENAI_API_KEY",
    tested_version: Some("0.177.3"),
    oldest_version: "0.160.0",
    version_label: "codex-cli",
    skills_root: ".codex/skills",
    rules_file: "AGENTS.md",
    quick_start: &[],
    inherits: &[".codex", ".agents", "AGENTS.md"],
    managed_in: &["/etc/codex", "com.openai.codex.plist"],
    steered_by: &["CODEX_*"],
    invoke_prefix: Some("$"),
    compact: None,
    decay_model: None,
    tools: "apply_patch shell web_search",
    renamed_tools: &[],
    transports: &[Transport::Stdio, Transport::Http],
    stop_signal: Signal::Terminate,
    reports_tokens: true,
    reports_cost: false,
    request_tokens: 9_200,
    plants_history: true,
    most_images: limits::IMAGES,
    streams: true,
    announces_skills: false,
    logs: Some(log::FORMAT),
};

impl Backend for Codex {
    fn facts(&self) -> &Facts {
        &FACTS
    }

    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        account::login(model, cli)
    }

    fn renew(&self, login: &Login, _time: Duration, cli: &dyn Cli) {
        account::renew(login, cli);
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let (model, mut settings) = account::listing_preferences(model);
        let provider = json!({
            "name": "scripted", "base_url": format!("{url}/v1"), "env_key": "SCRIPTED_KEY", "wire_api": "responses",
            "request_max_retries": 0, "stream_max_retries": 0,
        });
        overlay(&mut settings, json!({ "model_provider": "scripted", "model_providers": { "scripted": provider } }));
        Login::scripted(model, variables([("SCRIPTED_KEY", SCRIPTED_KEY)]), settings)
    }

    fn policy(&self, cli: &dyn Cli, url: &str) -> ManagedPolicy {
        policy::read(cli, url)
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        let command = match *action {
            Action::Load { file, .. } | Action::Read(file) => format!("cat {}", quoted(file)),
            Action::Run(command) => command.to_owned(),
            Action::Write { path, text, .. } => write_command(path, text),
            // MCP tools are reached only from the free-form JavaScript tool.
            Action::Mcp { server, tool, input } => {
                let function = format!("mcp__{server}__{tool}").replace('-', "_");
                return ("exec".into(), json!(format!("text(await tools.{function}({input}))")));
            }
        };
        ("exec_command".into(), json!({ "cmd": command }))
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        account::own_setup()
    }

    fn skill_places(&self) -> SkillPlaces {
        account::skill_places()
    }

    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened> {
        let names = launch.login.env.iter().map(|(name, _)| name);
        let keys: Vec<_> =
            names.filter(|name| redact::names_a_secret(name) && !launch.env.contains_key(*name)).collect();
        let mut settings = launch.settings(json!({
            "project_root_markers": [],
            // A login shell would let /etc/profile replace PATH.
            "allow_login_shell": false,
            "analytics": { "enabled": false },
            "skills": { "bundled": { "enabled": false } },
            // A subagent's commands and tokens would be missing from the stream.
            "agents": { "enabled": false },
            "shell_environment_policy": { "exclude": keys },
            "features": { "unbounded_connection_retries": false, "apps": false, "plugins": false },
            "mcp_servers": launch.servers(server),
        }));
        let mut args = words("exec --json --skip-git-repo-check");
        args.extend(launch.model_args("--model"));
        if let Role::Grader(schema) = launch.role {
            overlay(&mut settings, grader_settings(&workspace.write_private(".codex/grader.md", GRADER_PROMPT)?));
            // The patch tool cannot be turned off.
            args.extend(words("--sandbox read-only --output-schema"));
            args.push(workspace.write_private("schema.json", schema.to_string())?);
        } else if launch.policy.confines {
            let room = json!({ "network_access": true, "writable_roots": [workspace.seen_home()] });
            overlay(&mut settings, json!({ "sandbox_workspace_write": room }));
            args.extend(words("--sandbox workspace-write"));
        } else {
            args.push("--dangerously-bypass-approvals-and-sandbox".into());
        }
        workspace
            .write_private(".codex/config.toml", toml::to_string(&settings).cannot("write Codex's configuration")?)?;
        let thread = (!launch.history.is_empty()).then(|| plant(launch.history, workspace)).transpose()?;
        let home = workspace.home.join(".codex");
        Ok(Opened {
            env: variables([("CODEX_HOME", &workspace.view.seen(&home).to_string_lossy())]),
            dialogue: Box::new(stream::Stream::new(args, launch.role, home.join("sessions"), thread)),
        })
    }

    fn is_told_to_hide(&self, skill: &Skill) -> bool {
        let policy = skill.files.files.get(Path::new("agents/openai.yaml"));
        policy.is_some_and(|file| String::from_utf8_lossy(&file.bytes).contains("allow_implicit_invocation: false"))
    }

    fn lacking_tools(&self, _skills: &[Skill], _role: Role) -> Vec<&'static str> {
        // It reads files through its shell, `exec` refuses to ask the user, and the others are for subagents.
        vec!["read", "request_user_input", "spawn_agent", "send_input", "wait_agent", "close_agent"]
    }

    fn listed(&self, request: &str, skills: &[Skill]) -> Vec<ListedSkill> {
        let mut listing = listing::bulleted(request, "\n### Available skills", skills);
        for entry in &mut listing {
            entry.description.truncate(entry.description.rfind("(file: ").unwrap_or(entry.description.len()));
        }
        listing
    }
}

/// A server's entry in `config.toml`. Without `required`, Codex silently skips a server that cannot start. Without the
/// approval, the server's calls fail wherever Codex must keep its sandbox.
fn server(server: &Server) -> Value {
    let mut entry = match server.transport {
        Transport::Stdio => {
            json!({ "command": server.command, "args": server.args, "env": server.env })
        }
        _ => json!({ "url": server.url, "http_headers": server.headers }),
    };
    overlay(&mut entry, json!({ "required": true, "default_tools_approval_mode": "approve" }));
    entry
}

fn grader_settings(instructions: &str) -> Value {
    let features = ["shell_tool", "view_image", "goals", "sleep_tool", "model_catalog_lookup", "image_generation"];
    json!({
        "approval_policy": "never",
        "model_instructions_file": instructions,
        "web_search": "disabled",
        "project_doc_max_bytes": 0,
        "include_permissions_instructions": false,
        "include_environment_context": false,
        "skills": { "include_instructions": false },
        "tools": { "experimental_request_user_input": { "enabled": false } },
        "features": features.iter().map(|name| (*name, false)).collect::<Value>(),
    })
}

/// Writes `history` as the rollout of a thread, and gives the thread's id.
fn plant(history: &[Planted], workspace: &mut Workspace) -> Result<String> {
    let (id, now) = (uuid::Uuid::new_v4().to_string(), Timestamp::now());
    let message =
        |role, kind, text| json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] });
    let items = history.iter().enumerate().flat_map(|(index, turn)| match turn {
        Planted::User(text) => vec![message("user", "input_text", text)],
        Planted::Assistant(text) => vec![message("assistant", "output_text", text)],
        Planted::Shell { run, output } => {
            let (call, arguments) = (format!("call_planted{index}"), json!({ "cmd": run }).to_string());
            vec![
                json!({ "type": "function_call", "name": "exec_command", "arguments": arguments, "call_id": call }),
                json!({ "type": "function_call_output", "call_id": call, "output": output }),
            ]
        }
    });
    let meta = json!({
        "id": id, "timestamp": now, "cwd": workspace.seen_work(), "originator": "codex_exec", "cli_version": "", "history_mode": "paginated",
    });
    let lines = [("session_meta", meta)].into_iter().chain(items.map(|item| ("response_item", item))).enumerate();
    let lines = lines.map(
        |(ordinal, (kind, payload))| json!({ "timestamp": now, "ordinal": ordinal, "type": kind, "payload": payload }),
    );
    let name = format!(".codex/sessions/{}-{id}.jsonl", now.strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S"));
    workspace.write_private(&name, json_lines(lines))?;
    Ok(id)
}
