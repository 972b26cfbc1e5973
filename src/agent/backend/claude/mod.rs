//! Claude Code.

mod account;
mod ask;
mod log;
mod permissions;
mod plugins;
mod policy;
mod prices;
mod rewind;
mod stream;
mod task;

use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;

use super::listing::{self, Doubt, ListedSkill};
use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, Facts, GRADER_PROMPT, Launch, Login, ManagedPolicy, Opened, OwnSetup, Role, SkillPlaces,
    json_lines, variables, words,
};
use crate::base::spend::Prices;
use crate::base::transcript::Planted;
use crate::base::{Result, host, limits};
use crate::input::mcp::{self, Transport};
use crate::input::plugin;
use crate::input::skill::Skill;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
use permissions::Permissions;

pub struct Claude;

const FACTS: Facts = Facts {
    name: "claude-code",
    aliases: &["claude", "claude_code"],
    program: "claude",
    path_variable: "CLAUDE_CLI_PATH",
    install: "npm install -g @anthropic-ai/claude-code",
    log_in: "run `claude` and log in, or set CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`) or ANTHROPIC_API_KEY",
    tested_version: Some("2.1.358"),
    oldest_version: "2.1.334",
    version_label: "(Claude Code)",
    skills_root: ".claude/skills",
    rules_file: "CLAUDE.md",
    quick_start: &[],
    inherits: &[".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"],
    managed_in: &["/etc/claude-code", "/Library/Application Support/ClaudeCode", "com.anthropic.claudecode.plist"],
    steered_by: &["ANTHROPIC_*", "CLAUDE_*"],
    invoke_prefix: Some("/"),
    compact: Some("/compact"),
    decay_model: Some("sonnet"),
    tools: "Agent AskUserQuestion Bash Edit EnterWorktree ExitWorktree Glob Grep ListMcpResourcesTool LSP NotebookEdit \
        Read ReadMcpResourceTool ReportFindings Skill TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoWrite \
        ToolSearch WebFetch WebSearch Write",
    renamed_tools: &[("Task", "Agent"), ("MultiEdit", "Edit"), ("KillShell", "TaskStop"), ("BashOutput", "TaskOutput")],
    transports: &[Transport::Stdio, Transport::Http, Transport::Sse],
    // The only signal after which it still reports what the turn cost.
    stop_signal: Signal::Interrupt,
    reports_tokens: true,
    reports_cost: true,
    request_tokens: 8_400,
    plants_history: true,
    most_images: limits::IMAGES,
    streams: true,
    announces_skills: true,
    logs: Some(log::FORMAT),
};

/// The bundled skills that `disableBundledSkills` does not disable.
const STUBBORN_SKILLS: [&str; 2] = ["doctor", "plugin-authoring"];
/// The tool that draws the findings of the bundled review skill in an editor. The model is told to use it only when
/// instructions say so, and its schema is a tenth of every request.
const REVIEW_TOOL: &str = "ReportFindings";
/// The tools that schedule later work or reach other sessions, neither of which an attempt has.
const BEYOND_THE_ATTEMPT: &str =
    "Workflow,CronCreate,CronDelete,CronList,ScheduleWakeup,Monitor,ListAgents,SendMessage";
const TOOLS: &str = "Bash,Read,Write,Edit,NotebookEdit,Skill,Agent,WebFetch,WebSearch";

const LONGEST_ENTRY: usize = 1536;
/// The listing's budget in characters for a model with 200K tokens of context, at the default 1%.
const LISTING_BUDGET: f64 = 8000.0;

impl Backend for Claude {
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
        let (mut env, settings) = account::listing_preferences();
        // Tool search is off so that a script can call an MCP tool without finding it first.
        env.extend(variables([
            ("ANTHROPIC_BASE_URL", url),
            ("ANTHROPIC_API_KEY", SCRIPTED_KEY),
            ("ENABLE_TOOL_SEARCH", "false"),
        ]));
        Login::scripted(model, env, settings)
    }

    fn policy(&self, cli: &dyn Cli, _url: &str) -> ManagedPolicy {
        policy::read(cli)
    }

    fn prices(&self, login: &Login, cli: &dyn Cli) -> Option<Prices> {
        prices::of(login.route.model.as_deref().or(login.model.as_deref()), cli)
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        match *action {
            Action::Load { skill, .. } => ("Skill".into(), json!({ "skill": skill })),
            Action::Run(command) => ("Bash".into(), json!({ "command": command })),
            Action::Read(path) => ("Read".into(), json!({ "file_path": path })),
            Action::Write { path, text, .. } => ("Write".into(), json!({ "file_path": path, "content": text })),
            Action::Mcp { server, tool, input } => (format!("{}__{tool}", tool_prefix(server)), input.clone()),
        }
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        account::own_setup()
    }

    fn skill_places(&self) -> SkillPlaces {
        account::skill_places()
    }

    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened> {
        // Five retries take about 15 seconds, and the CLI's own ten take three minutes. A script's
        // failure lasts through them all, so a rehearsal need not wait.
        let retries = host::var("CLAUDE_CODE_MAX_RETRIES");
        let usual_retries = if launch.login.is_scripted { "2" } else { "5" };
        let mut env = variables([
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
            ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
            ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", retries.as_deref().unwrap_or(usual_retries)),
        ]);
        if launch.login.is_scripted {
            env.extend(variables([(policy::PIN_PROVIDER, "1")]));
        }
        let mut args = words("-p --output-format stream-json --verbose --strict-mcp-config");
        args.extend(launch.login.model.iter().flat_map(|model| ["--model".to_owned(), model.clone()]));
        args.extend([
            "--settings".into(),
            workspace.write_private(".cli-settings.json", settings(launch, workspace).to_string())?,
        ]);

        if let Role::Grader(schema) = launch.role {
            // An `@path` in the question would attach that file. Older versions heed only the second switch.
            env.extend(variables([
                ("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1"),
                ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
            ]));
            // Tool search would add a placeholder to a request that has no tool to search for.
            env.extend(variables([("ENABLE_TOOL_SEARCH", "false")]));
            // No later request starts with this one, so to cache it would only cost the premium for a write.
            env.extend(variables([("DISABLE_PROMPT_CACHING", "1")]));
            // Its runtime would tidy its memory on timers while it waits. It runs no command that could inherit these.
            env.extend(variables([("BUN_GC_TIMER_DISABLE", "1"), ("MIMALLOC_PURGE_DELAY", "-1")]));
            // With a second turn, a verdict given as text would be paid for again as a tool call.
            args.extend(words("--disable-slash-commands --no-session-persistence --max-turns 1"));
            let schema = schema.to_string();
            let valued =
                ["--tools", "", "--setting-sources", "", "--system-prompt", GRADER_PROMPT, "--json-schema", &schema];
            args.extend(valued.map(str::to_owned));
            if rewind::is_supported(launch.version) {
                args.extend(words("--input-format stream-json"));
            }
        } else {
            env.extend(permissions::sandbox_claim(workspace));
            args.extend(subject_args(launch, workspace)?);
        }
        let stream = stream::Stream::new(args, launch, Permissions::new(launch, workspace));
        Ok(Opened { env, dialogue: Box::new(stream) })
    }

    fn loads_plugins(&self) -> bool {
        true
    }

    fn can_forget(&self, version: &str) -> bool {
        rewind::is_supported(version)
    }

    fn lacking_tools(&self, skills: &[Skill], role: Role) -> Vec<&'static str> {
        let mut lacking: Vec<_> = BEYOND_THE_ATTEMPT.split(',').chain(ask::PLAN_TOOLS.split(',')).collect();
        lacking.extend((!names_review_tool(skills)).then_some(REVIEW_TOOL));
        lacking.extend((!role.is_answered()).then_some(ask::TOOL));
        lacking
    }

    fn listed(&self, request: &str, skills: &[Skill]) -> Vec<ListedSkill> {
        let request = plugins::with_own_names(request.replace("&lt;", "<").replace("&gt;", ">"), skills);
        listing::bulleted(&request, "The following skills are available", skills)
    }

    fn listing_doubts(&self, skills: &[Skill], login: &Login) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        let mut total = 0;
        for skill in skills {
            let name = skill.name();
            let when = skill.front.keys.get("when_to_use").and_then(|node| node.as_text()).unwrap_or_default();
            let length = skill.front.description.chars().count() + when.chars().count();
            let mut doubt = |why| doubts.push(Doubt::of(name, why));
            if skill.is_for_users_only() {
                doubt(format!("claude-code does not offer `{name}` to the model: it has disable-model-invocation"));
            } else if skill.front.keys.get("paths").is_some() {
                doubt(format!("claude-code does not offer `{name}` until the agent touches a file in its `paths`"));
            } else {
                total += skill.listed_name().len() + length.min(LONGEST_ENTRY) + "- : \n".len();
                if length > LONGEST_ENTRY {
                    doubt(format!("claude-code cuts the description of `{name}` at {LONGEST_ENTRY} characters"));
                }
            }
        }
        let fraction = login.settings["skillListingBudgetFraction"].as_f64().unwrap_or(0.01);
        let fixed = login.get("SLASH_COMMAND_TOOL_CHAR_BUDGET").and_then(|budget| budget.parse().ok());
        let budget = fixed.unwrap_or(LISTING_BUDGET * fraction / 0.01);
        if total as f64 > budget {
            let why = format!(
                "the skills' listing takes {total} characters, and claude-code drops descriptions past a budget of about \
                 {budget:.0} on a model with 200K of context"
            );
            doubts.push(Doubt { skills: skills.iter().map(|skill| skill.name().to_string()).collect(), why });
        }
        doubts
    }
}

fn settings(launch: &Launch, workspace: &Workspace) -> Value {
    // An override would also hide a declared skill of the same name.
    let undeclared = STUBBORN_SKILLS
        .iter()
        .filter(|name| !launch.skills.iter().any(|skill| skill.plugin.is_none() && skill.is_called(name)));
    let overrides: Value = undeclared.map(|name| (*name, "off")).collect();
    // An earlier attempt could have left one of these in the temp folder.
    let work = workspace.seen_work();
    let above = work.ancestors().skip(1);
    let excluded: Vec<_> = above.flat_map(|folder| ["CLAUDE.md", ".claude/**"].map(|name| folder.join(name))).collect();
    launch.settings(json!({ "disableBundledSkills": true, "skillOverrides": overrides, "claudeMdExcludes": excluded }))
}

fn subject_args(launch: &Launch, workspace: &mut Workspace) -> Result<Vec<String>> {
    // Only with replayed messages does a skill that the prompt invokes show in the stream.
    let mut args = words("--input-format stream-json --replay-user-messages --setting-sources");
    args.push(if launch.claude_code.project_settings == Some(false) { "user" } else { "user,project" }.to_owned());
    args.extend(["--disallowedTools".into(), withheld_tools(launch)]);
    let servers = launch.servers(|server| json!(server));
    // The CLI refuses bypassPermissions to root outside a sandbox, and drops it where an administrator forbids it.
    // The list of allowed tools then does nearly the same.
    let (mode, task) = (permissions::mode_for(launch, workspace), launch.claude_code);
    let allowed: String = servers.keys().map(|name| format!(",{}", tool_prefix(name))).collect();
    let tools = task.allowed_tools().map_or(TOOLS.to_owned(), |tools| tools.join(","));
    args.extend(["--permission-mode".into(), mode.into(), "--allowedTools".into(), tools + &allowed]);
    args.extend(task.args(launch.role.is_answered().then_some(ask::TOOL)));
    if launch.role.is_answered() {
        args.extend(words("--permission-prompt-tool stdio"));
    }
    // These tell a model that is writing a long reply from a provider that is silent.
    args.push("--include-partial-messages".into());
    if !servers.is_empty() {
        let config = json!({ "mcpServers": servers }).to_string();
        args.extend(["--mcp-config".into(), workspace.write_private(".cli-servers.json", config)?]);
    }
    for (name, _) in launch.own.iter().flat_map(|own| &own.plugins) {
        args.extend(["--plugin-dir".into(), workspace.seen_home().join("plugins").join(name).display().to_string()]);
    }
    // Their MCP servers are among the others, since --strict-mcp-config keeps the CLI from starting those.
    for plugin in launch.plugins {
        let [root, _] = plugin::folders(&plugin.name, &workspace.seen_home());
        args.extend(["--plugin-dir".into(), root.display().to_string()]);
    }
    let planted = (!launch.history.is_empty()).then(|| session(launch.history));
    if let Some(session) = task.session.as_deref().map(without_costs).or(planted) {
        args.extend(["--resume".into(), workspace.write_private("history/planted.jsonl", session)?]);
    }
    Ok(args)
}

/// What the names of a server's tools start with.
fn tool_prefix(server: &str) -> String {
    format!("mcp__{}", mcp::name_in_tools(server))
}

fn names_review_tool(skills: &[Skill]) -> bool {
    let mut files = skills.iter().flat_map(|skill| skill.files.files.values());
    files.any(|file| memchr::memmem::find(&file.bytes, REVIEW_TOOL.as_bytes()).is_some())
}

fn withheld_tools(launch: &Launch) -> String {
    let mut withheld = vec![BEYOND_THE_ATTEMPT];
    // The user's own skills and plugins are not searched, so any of them may name it.
    if !names_review_tool(launch.skills) && launch.own.is_none() {
        withheld.push(REVIEW_TOOL);
    }
    if launch.role.is_answered() {
        withheld.push(ask::PLAN_TOOLS);
    }
    withheld.extend(launch.claude_code.disallowed_tools.iter().map(String::as_str));
    withheld.join(",")
}

/// `session` without its record of costs. The CLI would add to that total, and the attempt would be charged with it.
fn without_costs(session: &str) -> String {
    let is_cost = |line: &str| serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["type"] == "cost-state");
    session.split_inclusive('\n').filter(|line| !is_cost(line)).collect()
}

/// The session file that holds `history`.
fn session(history: &[Planted]) -> String {
    let messages = history.iter().enumerate().flat_map(|(index, turn)| match turn {
        Planted::User(text) => vec![("user", json!(text))],
        Planted::Assistant(text) => vec![("assistant", json!([{ "type": "text", "text": text }]))],
        Planted::Shell { run, output } => {
            let id = format!("toolu_planted{index}");
            vec![
                ("assistant", json!([{ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": run } }])),
                ("user", json!([{ "type": "tool_result", "tool_use_id": id, "content": output }])),
            ]
        }
    });
    let (session, now) = (Uuid::new_v4().to_string(), jiff::Timestamp::now());
    let mut parent = None;
    json_lines(messages.map(|(role, content)| {
        let id = Uuid::new_v4().to_string();
        json!({
            "type": role, "uuid": id, "parentUuid": parent.replace(id.clone()), "sessionId": session, "timestamp": now,
            "message": { "id": id, "role": role, "content": content },
        })
    }))
}
