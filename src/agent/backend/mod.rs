//! A module for each agent CLI: its command line and configuration, and its output as a neutral transcript. Nothing
//! here starts a process; `installed` does that.

mod acp;
mod claude;
mod codex;
mod config;
mod copilot;
mod dialogue;
mod engine;
mod fault;
mod gemini;
mod hermes;
mod keychain;
pub mod listing;
pub mod log;
mod login;
pub mod model;
mod opencode;
mod pi;
mod places;
mod provider;
mod question;
pub mod version;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::base::spend::{Prices, Tokens};
use crate::base::transcript::{Planted, is_same_tool};
use crate::base::{Result, host, text};
use crate::input::mcp::{Server, Servers, Transport};
use crate::input::plugin::Plugin;
use crate::input::skill::Skill;
use crate::input::spec::ClaudeCode;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
pub use acp::{broken_profiles, profile_folders};
use config::overlay;
pub use dialogue::{Dialogue, Heard, Image, Reply, Request};
pub use engine::Engine;
pub use fault::{Cause, Fault};
use listing::{Doubt, ListedSkill};
use log::LogFormat;
pub use login::{Login, Route};
pub use places::{SkillPlaces, SkillRoot};
pub use question::{Cli, CliQuestion, ManagedPolicy};

/// The backends that use their CLI's own interface. The first is the default.
pub static NATIVE: [&dyn Backend; 7] =
    [&claude::Claude, &codex::Codex, &pi::Pi, &hermes::Hermes, &opencode::OpenCode, &gemini::Gemini, &copilot::Copilot];

/// The native backends, and then the agents that a profile describes.
pub fn all() -> impl Iterator<Item = &'static dyn Backend> {
    NATIVE.into_iter().chain(acp::agents())
}

/// The names of the backends that every user has.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    NATIVE.into_iter().map(|backend| backend.facts().name).chain(acp::SHIPPED.map(|(name, _)| name))
}

/// The backends whose logs of a user's own conversations caliper can read.
pub fn with_logs() -> impl Iterator<Item = &'static dyn Backend> {
    all().filter(|backend| backend.facts().logs.is_some())
}

/// What any of the agents would pick up from a folder above its workdir.
pub fn inherited_names() -> Vec<&'static str> {
    all().flat_map(|backend| backend.facts().inherits).copied().collect()
}

/// Whether `text` has a path in the folder where some agent's skills or plugins are installed.
pub fn is_among_skills(text: &str) -> bool {
    all().any(|backend| text.contains(backend.facts().skills_root))
        || text.contains(&format!("/{}/", crate::input::plugin::PLUGINS_ROOT))
}

/// All that a judge or a planner is told apart from its prompt.
const GRADER_PROMPT: &str = "You assess the work of AI agents. Reply with exactly the JSON that is asked for.";

pub struct Facts {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub program: &'static str,
    /// The variable that names the program's path, in place of a search of PATH.
    pub path_variable: &'static str,
    pub install: &'static str,
    pub log_in: &'static str,
    pub tested_version: Option<&'static str>,
    /// The oldest version that is known to work.
    pub oldest_version: &'static str,
    /// What it prints beside its version. A wrapper that prints its own version lacks this.
    pub version_label: &'static str,
    /// The folder in which it looks for skills, relative to the home.
    pub skills_root: &'static str,
    /// The file in the workdir from which it takes a project's rules.
    pub rules_file: &'static str,
    /// Variables that spare it needless work when it is only asked for its version.
    pub quick_start: &'static [(&'static str, &'static str)],
    /// The files and folders that it looks for in every folder above the one it works in.
    pub inherits: &'static [&'static str],
    /// Where an administrator's settings would be: absolute paths, and the name of its profile on macOS.
    pub managed_in: &'static [&'static str],
    /// The variables that can choose its provider or its configuration. A final `*` is any ending.
    pub steered_by: &'static [&'static str],
    /// What goes in front of a skill's name for a user to invoke it.
    pub invoke_prefix: Option<&'static str>,
    /// The message that makes it compact its context.
    pub compact: Option<&'static str>,
    /// The model for `decay`, if not the CLI's own default.
    pub decay_model: Option<&'static str>,
    /// The names of its own tools, as a transcript has them, with spaces between.
    pub tools: &'static str,
    /// Former names of its tools, each with the current name.
    pub renamed_tools: &'static [(&'static str, &'static str)],
    pub transports: &'static [Transport],
    pub stop_signal: Signal,
    pub reports_tokens: bool,
    pub reports_cost: bool,
    /// The size of its first request with no skill, as a rehearsal shows it, at four characters a token.
    pub request_tokens: u64,
    pub plants_history: bool,
    /// How many images it can be sent as a judge.
    pub most_images: usize,
    /// Whether tool calls are reported as they happen.
    pub streams: bool,
    /// Whether it says at start-up which skills it found. If not, caliper looks before a run.
    pub announces_skills: bool,
    pub logs: Option<LogFormat>,
}

impl Facts {
    /// What the tool `name` is called now.
    pub fn current_tool_name<'a>(&self, name: &'a str) -> &'a str {
        self.renamed_tools.iter().find(|(older, _)| is_same_tool(older, name)).map_or(name, |(_, current)| current)
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.split(' ').any(|tool| is_same_tool(tool, self.current_tool_name(name)))
    }

    pub fn is_steered_by(&self, variable: &str) -> bool {
        host::name_matches(self.steered_by, variable)
    }

    pub fn is_managed(&self) -> bool {
        // On macOS, a profile for the machine is in this folder, and one for a user is in theirs below it.
        let preferences = Path::new("/Library/Managed Preferences");
        let folders = [preferences.to_owned(), preferences.join(host::var("USER").unwrap_or_default())];
        self.managed_in.iter().any(|place| folders.iter().any(|folder| folder.join(place).exists()))
    }

    /// The administrator's settings in the first file called `name`, or null if there is none that can be read.
    fn managed_settings(&self, name: &str) -> Value {
        let mut files = self.managed_in.iter().map(|folder| Path::new(folder).join(name));
        let file = files.find(|file| file.is_absolute() && file.is_file());
        file.and_then(|file| config::config(&file).ok()).unwrap_or_default()
    }
}

pub trait Backend: Sync {
    fn facts(&self) -> &Facts;

    /// A shared copy of the program, for a CLI that would otherwise unpack it into every new home.
    fn unpacked(&self) -> Option<Unpacked> {
        None
    }

    /// The user's provider settings and credentials, in a form that cannot refresh a login. `cli` is
    /// in the user's own environment. This is called again for every turn that has credential files.
    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login>;

    /// The provider and the model that `cli` would use, for a CLI that chooses them by itself and can be asked.
    fn route(&self, _model: Option<&str>, _cli: &dyn Cli) -> Result<Route> {
        Ok(Route::default())
    }

    /// Has the user's own `cli` renew `login`, as it would before a request, to last for `time` if it can.
    fn renew(&self, _login: &Login, _time: Duration, _cli: &dyn Cli) {}

    /// A login for the scripted model at `url`. Of the user's settings it has only those that
    /// decide how skills are listed.
    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login;

    /// Whether it is known how to point the CLI at the scripted model.
    fn can_rehearse(&self) -> bool {
        true
    }

    /// What the managed settings do. `cli` is set up for a scripted model at `url`.
    fn policy(&self, _cli: &dyn Cli, _url: &str) -> ManagedPolicy {
        ManagedPolicy::default()
    }

    /// The prices of the model that `login` chooses, if the CLI lists them. `cli` is set up as for an attempt.
    fn prices(&self, _login: &Login, _cli: &dyn Cli) -> Option<Prices> {
        None
    }

    /// The tool and the input with which this agent's model would do `action`.
    fn scripted_call(&self, action: &Action) -> (String, Value);

    fn own_setup(&self) -> Result<OwnSetup>;

    fn skill_places(&self) -> SkillPlaces;

    /// Writes the configuration for one conversation into `workspace`.
    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened>;

    /// Whether it loads Claude Code's plugins, and takes the settings that go with their tests. If not, it is given
    /// their skills and servers one by one.
    fn loads_plugins(&self) -> bool {
        false
    }

    /// Whether a grader stays after its turn, and can be made to [forget](Dialogue::forget) it.
    /// `version` is as the CLI prints it.
    fn can_forget(&self, _version: &str) -> bool {
        false
    }

    /// The skills that the text of a first request offers to the model.
    fn listed(&self, request: &str, _skills: &[Skill]) -> Vec<ListedSkill> {
        listing::tagged(request)
    }

    /// The tools that an agent with `skills` lacks under caliper, although a check might want them.
    fn lacking_tools(&self, _skills: &[Skill], _role: Role) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether it reports a failed call of `tool` as it does one that worked.
    fn hides_failure_of(&self, _tool: &str) -> bool {
        false
    }

    /// Whether the skill's author asks this agent, in the agent's own way, not to offer it to the model.
    fn is_told_to_hide(&self, _skill: &Skill) -> bool {
        false
    }

    /// The reasons why the CLI's known rules may hide part of the descriptions of `skills`. This is for a CLI that
    /// announces skills.
    fn listing_doubts(&self, _skills: &[Skill], _login: &Login) -> Vec<Doubt> {
        Vec::new()
    }
}

/// The one copy of a CLI's program that all its processes share. The CLI makes it when it is asked for its
/// version, which is before any attempt.
pub struct Unpacked {
    /// The folder of the copy. Only the call for the version may write to it.
    pub folder: PathBuf,
    /// The variable, with its value, that leads the CLI to the copy.
    pub variable: (&'static str, PathBuf),
}

/// Something that a scripted model does, before it is put in terms of one agent's tools.
pub enum Action<'a> {
    Load {
        skill: &'a str,
        file: &'a Path,
    },
    Run(&'a str),
    Read(&'a Path),
    /// `real_path` is where the file is outside the sandbox.
    Write {
        path: &'a Path,
        text: &'a str,
        real_path: &'a Path,
    },
    Mcp {
        server: &'a str,
        tool: &'a str,
        input: &'a Value,
    },
}

/// What the user has set up for themselves, which `user_customizations` brings along.
#[derive(Default)]
pub struct OwnSetup {
    /// The global rules file, and its place under the home.
    pub rules: Option<(PathBuf, &'static str)>,
    /// Each plugin's name and folder. It is copied to `plugins/NAME` under the home.
    pub plugins: Vec<(String, PathBuf)>,
    /// The settings file's name and its contents, less the MCP servers and the provider, which
    /// is the login's to choose.
    pub settings: Option<(&'static str, Value)>,
    /// The user's MCP servers, in the CLI's own format.
    pub servers: Map<String, Value>,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// One turn, with tools.
    Task,
    /// Several turns, with tools and with a user who answers questions.
    Conversation,
    /// Several turns, with tools and with a user who follows a script, whatever the agent says.
    Scripted,
    /// A turn with no tools, skills, rules or earlier turns, whose answer is JSON of this schema.
    Grader(&'a Value),
}

impl Role<'_> {
    pub fn is_answered(self) -> bool {
        matches!(self, Self::Conversation)
    }

    pub fn is_grader(self) -> bool {
        matches!(self, Self::Grader(_))
    }
}

/// All that a backend needs to configure one conversation.
pub struct Launch<'a> {
    pub role: Role<'a>,
    pub program: &'a Path,
    /// The CLI's version, as it prints it.
    pub version: &'a str,
    pub login: &'a Login,
    pub policy: &'a ManagedPolicy,
    /// The skills, which are already installed in the workspace.
    pub skills: &'a [Skill],
    /// The plugins, which are already copied into the workspace.
    pub plugins: &'a [Arc<Plugin>],
    pub servers: &'a Servers,
    /// The variables that the agent's commands are to have. They are already in the CLI's environment.
    pub env: &'a IndexMap<String, String>,
    pub history: &'a [Planted],
    pub claude_code: &'a ClaudeCode,
    pub own: Option<&'a OwnSetup>,
}

impl Launch<'_> {
    /// `ours` over the login's settings, over the user's own if those are wanted.
    fn settings(&self, ours: Value) -> Value {
        let own = self.own.and_then(|own| own.settings.as_ref());
        let mut settings = own.map(|(_, settings)| settings.clone()).unwrap_or_default();
        overlay(&mut settings, self.login.settings.clone());
        overlay(&mut settings, ours);
        settings
    }

    /// The skills that the user has disabled in `own`, and the CLI's `built_in` ones. A declared skill that has one of
    /// those names stays enabled.
    fn disabled_skills(&self, own: &Value, built_in: &[&str]) -> Value {
        let names = own.items().iter().map(|name| name.text()).chain(built_in.iter().copied());
        names.filter(|name| !self.has_skill(name)).collect()
    }

    /// The user's own servers if those are wanted, and the spec's as `render` writes them.
    fn servers(&self, mut render: impl FnMut(&Server) -> Value) -> Map<String, Value> {
        let mut servers = self.own.map(|own| own.servers.clone()).unwrap_or_default();
        servers.extend(self.servers.iter().map(|(name, server)| (name.clone(), render(server))));
        servers
    }

    /// The names of the spec's servers, which must all start.
    fn server_names(&self) -> Vec<String> {
        self.servers.keys().cloned().collect()
    }

    /// Whether one of the declared skills has this name.
    fn has_skill(&self, name: &str) -> bool {
        self.skills.iter().any(|skill| **skill.name() == *name)
    }

    /// Whether the user's customizations, or one of `files` in the workdir, may bring rules that deny a call.
    fn has_own_rules(&self, workspace: &Workspace, files: &[&str]) -> bool {
        self.own.is_some() || files.iter().any(|file| workspace.work.join(file).exists())
    }

    /// `flag` and the model, if one is chosen.
    fn model_args(&self, flag: &str) -> Vec<String> {
        self.login.model.iter().map(|model| format!("{flag}={model}")).collect()
    }
}

pub struct Opened {
    pub env: Vec<(String, String)>,
    pub dialogue: Box<dyn Dialogue>,
}

/// Shorthands for reading a CLI's events, in which any field may be missing.
trait Fields {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
    fn owned(&self) -> Option<String>;
    fn time(&self) -> Option<Timestamp>;

    /// The text of a string, or of a list of content blocks.
    fn prose(&self) -> String;

    /// The token counts under the keys for input, output, cache reads and cache writes.
    fn tokens(&self, keys: [&str; 4]) -> Tokens;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or(0)
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn owned(&self) -> Option<String> {
        self.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn time(&self) -> Option<Timestamp> {
        self.as_str()?.parse().ok()
    }

    fn prose(&self) -> String {
        let blocks = || self.items().iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        self.as_str().map_or_else(blocks, str::to_owned)
    }

    fn tokens(&self, keys: [&str; 4]) -> Tokens {
        let [input, output, read, written] = keys.map(|key| self[key].count());
        Tokens::new(input, output, read, written)
    }
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn variables<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

fn json_lines(lines: impl IntoIterator<Item = Value>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// `server` as several CLIs configure one, with its values protected by [`literal`].
fn server_entry(server: &Server, env: &mut Vec<(String, String)>) -> Value {
    match server.transport {
        Transport::Stdio => json!({ "command": server.command, "args": server.args, "env": literal(&server.env, env) }),
        _ => json!({ "url": server.url, "headers": literal(&server.headers, env) }),
    }
}

/// A shell command that writes `contents` to `path`, and makes its folder first.
fn write_command(path: &Path, contents: &str) -> String {
    let [folder, file] = [&*path.with_file_name(""), path].map(quoted);
    format!("mkdir -p {folder} && printf %s {} > {file}", text::shell_word(contents))
}

/// `path` as one word for the shell.
fn quoted(path: &Path) -> String {
    text::shell_word(&path.to_string_lossy()).into_owned()
}

/// `values` for a CLI that would expand `$NAME` or run `!command` in them: any that it would
/// touch is put into `env` and referred to, since a variable's value is not expanded again.
fn literal(values: &IndexMap<String, String>, env: &mut Vec<(String, String)>) -> Value {
    let protect = |(name, value): (&String, &String)| {
        if !value.contains('$') && !value.starts_with('!') {
            return (name.clone(), value.clone());
        }
        let variable = format!("MCP_VALUE_{}", env.len());
        env.push((variable.clone(), value.clone()));
        (name.clone(), format!("${{{variable}}}"))
    };
    values.iter().map(protect).collect()
}

#[cfg(test)]
pub mod tests;
