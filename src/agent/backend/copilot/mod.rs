//! GitHub Copilot CLI.

mod account;
mod log;
mod stream;

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::listing::{self, ListedSkill};
use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, Facts, Fields, Launch, Login, ManagedPolicy, Opened, OwnSetup, Role, SkillPlaces, Unpacked,
    literal, variables, words, write_command,
};
use crate::base::{Result, host, limits};
use crate::input::mcp::{Server, Transport};
use crate::input::skill::Skill;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
use stream::Stream;

pub struct Copilot;

const FACTS: Facts = Facts {
    name: "copilot",
    aliases: &["copilot-cli"],
    program: "copilot",
    path_variable: "COPILOT_CLI_PATH",
    install: "npm install -g @github/copilot",
    log_in: "run `copilot login`, or set COPILOT_GITHUB_TOKEN, or COPILOT_PROVIDER_BASE_URL for your own provider",
    tested_version: Some("1.0.102"),
    oldest_version: "1.0.102",
    version_label: "GitHub Copilot CLI",
    skills_root: ".copilot/skills",
    rules_file: "AGENTS.md",
    quick_start: &[NO_UPDATE],
    inherits: &[".github/skills", ".agents/skills", ".claude/skills"],
    managed_in: &["/etc/github-copilot", "/Library/Application Support/GitHubCopilot", "com.github.copilot.plist"],
    steered_by: &["COPILOT_*", LISTING_BUDGET],
    invoke_prefix: None,
    // It has `/compact`, but then takes a minute to exit.
    compact: None,
    decay_model: None,
    tools: "apply_patch bash create edit fetch_copilot_cli_documentation glob grep list_agents list_bash read_agent read_bash rg \
        session_store_sql skill sql stop_bash task view web_fetch write_agent",
    renamed_tools: &[],
    transports: &[Transport::Stdio, Transport::Http, Transport::Sse],
    stop_signal: Signal::Terminate,
    reports_tokens: true,
    reports_cost: true,
    request_tokens: 11_500,
    plants_history: false,
    most_images: limits::IMAGES,
    streams: true,
    // It does, but not which of them the model gets without a description.
    announces_skills: false,
    logs: Some(log::FORMAT),
};

/// Turns off updates. It also keeps the CLI from changing to a newer version that the user's own CLI downloads during a
/// run.
const NO_UPDATE: (&str, &str) = ("COPILOT_AUTO_UPDATE", "false");
/// The variable that says how many characters the list of skills may have.
const LISTING_BUDGET: &str = "SKILL_CHAR_BUDGET";
const BUILT_IN_SKILLS: [&str; 3] = ["customize-cloud-agent", "discover-resources", "github-pr-media"];
/// What comes before the names of the skills that did not fit the budget.
const NAMES_ONLY: &str = "Additional skills available (invoke by name): ";

impl Backend for Copilot {
    fn facts(&self) -> &Facts {
        &FACTS
    }

    fn unpacked(&self) -> Option<Unpacked> {
        let cache = account::package_cache();
        Some(Unpacked { folder: cache.join("pkg"), variable: ("COPILOT_PKG_CACHE_HOME", cache) })
    }

    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        account::login(model, cli)
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        let mut env = variables([
            ("COPILOT_OFFLINE", "true"),
            ("COPILOT_PROVIDER_BASE_URL", &format!("{url}/v1")),
            ("COPILOT_PROVIDER_API_KEY", SCRIPTED_KEY),
            ("COPILOT_PROVIDER_WIRE_MODEL", model.unwrap_or("scripted")),
        ]);
        env.extend(host::vars(&[LISTING_BUDGET]));
        // A model that it knows by name may get other tools than the script calls.
        Login::scripted(Some("scripted"), env, json!({}))
    }

    fn policy(&self, _cli: &dyn Cli, _url: &str) -> ManagedPolicy {
        let is_forced = !FACTS.managed_settings("managed-settings.json")["forceLoginOrgs"].items().is_empty();
        ManagedPolicy::forcing(is_forced.then(|| "choose the login (`forceLoginOrgs`)".to_owned()))
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        let shell = |command: &str| ("bash".into(), json!({ "command": command, "description": "Run a command" }));
        match *action {
            Action::Load { skill, .. } => ("skill".into(), json!({ "skill": skill })),
            Action::Run(command) => shell(command),
            Action::Read(path) => ("view".into(), json!({ "path": path })),
            Action::Write { path, text, real_path }
                if !real_path.exists() && real_path.parent().is_some_and(Path::is_dir) =>
            {
                ("create".into(), json!({ "path": path, "file_text": text }))
            }
            // Its `create` neither replaces a file nor makes a folder.
            Action::Write { path, text, .. } => shell(&write_command(path, text)),
            Action::Mcp { server, tool, input } => (format!("{server}-{tool}"), input.clone()),
        }
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        account::own_setup()
    }

    fn skill_places(&self) -> SkillPlaces {
        account::skill_places()
    }

    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened> {
        let mut env = variables([NO_UPDATE]);
        let servers = launch.servers(|server| server_entry(server, &mut env));
        let mut settings = launch.settings(json!({ "memory": false, "ide": { "autoConnect": false } }));
        settings["disabledSkills"] = launch.disabled_skills(&settings["disabledSkills"], &BUILT_IN_SKILLS);
        if let Some(providers) = settings.as_object_mut().and_then(|settings| settings.shift_remove(account::REGISTRY))
        {
            workspace.write_private(".copilot/providers.json", providers.to_string())?;
        }
        workspace.write_private(".copilot/settings.json", settings.to_string())?;
        workspace.write_private(".copilot/mcp-config.json", json!({ "mcpServers": servers }).to_string())?;

        let session = uuid::Uuid::new_v4();
        let usage_file = workspace.home.join("usage.json");
        // GitHub's own MCP server would act on the user's repositories, and an export would list every attempt there.
        let mut args = words("--output-format json --no-ask-user --disable-builtin-mcps --no-remote-export");
        args.extend([
            format!("--session-id={session}"),
            format!("--usage-output-file={}", workspace.view.seen(&usage_file).display()),
        ]);
        args.extend(launch.model_args("--model"));
        if launch.role.is_grader() {
            // No tool has this name. An empty list would leave every tool on.
            args.extend(words("--no-custom-instructions --available-tools=none"));
        } else {
            // Unlike the flag, this also trusts the workdir, so that a task's own hooks and servers are in force.
            env.extend(variables([("COPILOT_ALLOW_ALL", "true")]));
            args.push("--allow-all".into());
            // Where a policy forbids it to allow everything, it still takes a list.
            let tools = ["shell", "write"].into_iter().chain(servers.keys().map(String::as_str));
            args.extend(tools.map(|tool| format!("--allow-tool={tool}")));
        }
        // The scripted model's first request is looked at instead, which `doctor` needs even if a skill is missing.
        let skills = if launch.login.is_scripted { &[] } else { launch.skills };
        let stream = Stream {
            args,
            skills: skills.iter().map(|skill| skill.name().to_string()).collect(),
            servers: launch.server_names(),
            are_hooks_its_own: !FACTS.is_managed() || launch.has_own_rules(workspace, &[".github/hooks"]),
            usage_file,
            log_file: workspace.home.join(format!(".copilot/session-state/{session}/events.jsonl")),
            ..Stream::default()
        };
        Ok(Opened { env, dialogue: Box::new(stream) })
    }

    fn lacking_tools(&self, _skills: &[Skill], _role: Role) -> Vec<&'static str> {
        vec!["ask_user"]
    }

    fn listed(&self, request: &str, _skills: &[Skill]) -> Vec<ListedSkill> {
        let mut listing = listing::tagged(request);
        if let Some(names) = request.lines().find_map(|line| line.strip_prefix(NAMES_ONLY)) {
            listing.extend(names.split(", ").map(ListedSkill::name_only));
        }
        listing
    }
}

/// An entry of `mcp-config.json`.
fn server_entry(server: &Server, env: &mut Vec<(String, String)>) -> Value {
    if server.transport != Transport::Stdio {
        let headers = literal(&server.headers, env);
        return json!({ "type": server.transport, "url": server.url, "headers": headers, "tools": ["*"] });
    }
    // It expands variables in the arguments too.
    let numbered: IndexMap<_, _> = (0..).map(|index: usize| index.to_string()).zip(server.args.clone()).collect();
    let args = literal(&numbered, env);
    let args: Vec<_> = numbered.keys().map(|index| &args[index]).collect();
    let values = literal(&server.env, env);
    json!({ "type": "local", "command": server.command, "args": args, "env": values, "tools": ["*"] })
}
