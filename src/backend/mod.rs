//! One module an agent CLI: its command line and configuration, and its output as a neutral
//! transcript. Nothing here starts a process; `agent` does that.

mod claude;
mod codex;
mod fault;
mod gemini;
mod hermes;
pub mod listing;
mod login;
mod opencode;
mod pi;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::error::Result;
use crate::mcp::{Servers, Transport};
use crate::process::{Output, Signal};
use crate::skill::Skill;
use crate::spend::Spend;
use crate::text;
use crate::transcript::{Planted, Step};
use crate::workspace::Workspace;
pub use fault::{Cause, Fault};
use listing::Listed;
pub use login::Login;

/// Every backend. The first is the default.
pub static ALL: [&dyn Backend; 6] =
    [&claude::Claude, &codex::Codex, &pi::Pi, &hermes::Hermes, &opencode::OpenCode, &gemini::Gemini];

/// All that a judge or a planner is told apart from its prompt.
const GRADER_PROMPT: &str = "You assess the work of AI agents. Reply with exactly the JSON that is asked for.";

pub struct Facts {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub program: &'static str,
    /// Names the program's path, in place of a search of PATH.
    pub path_variable: &'static str,
    pub install: &'static str,
    pub log_in: &'static str,
    pub tested_version: &'static str,
    /// Relative to the home.
    pub skills_root: &'static str,
    /// The file in the workdir from which it takes a project's rules.
    pub rules_file: &'static str,
    /// What goes in front of a skill's name for a user to invoke it.
    pub invoke_prefix: Option<&'static str>,
    /// The message that makes it compact its context.
    pub compact: Option<&'static str>,
    /// The model for `decay`, if not the CLI's own default.
    pub decay_model: Option<&'static str>,
    /// Arguments with which it exits 0 if it has a login that caliper cannot see.
    pub login_check: Option<&'static [&'static str]>,
    pub transports: &'static [Transport],
    pub stop_signal: Signal,
    pub reports_cost: bool,
    pub plants_history: bool,
    /// Whether tool calls are reported as they happen.
    pub streams: bool,
    /// Whether it says at start-up which skills it found. If not, caliper looks before a run.
    pub announces_skills: bool,
}

pub trait Backend: Sync {
    fn facts(&self) -> &'static Facts;

    /// The macOS Keychain item to read for [`Self::login`], if one is needed.
    fn keychain_service(&self) -> Option<String> {
        None
    }

    /// The user's provider settings and credentials, in a form that cannot refresh a login.
    fn login(&self, model: Option<&str>, keychain: Option<&str>) -> Result<Login>;

    /// A login for the scripted model at `url`. Of the user's settings it has only those that
    /// decide how skills are listed.
    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login;

    /// The tool and the input with which this agent's model would do `action`.
    fn scripted_call(&self, action: &Action) -> (String, Value);

    fn own_setup(&self) -> Result<OwnSetup>;

    /// Writes the configuration for one conversation into `workspace`.
    fn open(&self, brief: &Brief, workspace: &mut Workspace) -> Result<Opened>;

    /// The skills that the text of a first request offers to the model.
    fn listed(&self, request: &str, skills: &[Skill]) -> Vec<Listed>;

    /// What its known rules will do to the listing of `skills`, for a CLI that announces skills.
    fn listing_doubts(&self, _skills: &[Skill], _login: &Login) -> Vec<String> {
        Vec::new()
    }
}

/// Something that a scripted model does, in no agent's terms.
pub enum Action<'a> {
    Load { skill: &'a str, file: &'a Path },
    Run(&'a str),
    Read(&'a Path),
    Write(&'a Path, &'a str),
    Mcp { server: &'a str, tool: &'a str, input: &'a Value },
}

/// What the user has set up for themselves, which `user_customizations` brings along.
#[derive(Default)]
pub struct OwnSetup {
    /// Folders of skills.
    pub skill_roots: Vec<PathBuf>,
    /// The global rules file, and its place under the home.
    pub rules: Option<(PathBuf, &'static str)>,
    /// By name. Each is copied to `plugins/NAME` under the home.
    pub plugins: Vec<(String, PathBuf)>,
    /// The settings file's name and its contents, less the MCP servers.
    pub settings: Option<(&'static str, Value)>,
    /// In the CLI's own format.
    pub servers: Map<String, Value>,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// One turn, with tools.
    Task,
    /// Several turns, with tools.
    Conversation,
    /// One turn with no tools, skills or rules, whose answer is JSON of this schema.
    Grader(&'a Value),
}

/// What one conversation is to have.
pub struct Brief<'a> {
    pub role: Role<'a>,
    pub program: &'a Path,
    pub login: &'a Login,
    /// Already installed.
    pub skills: &'a [Skill],
    pub servers: &'a Servers,
    pub history: &'a [Planted],
    pub own: Option<&'a OwnSetup>,
}

impl Brief<'_> {
    /// `ours` over the login's settings, over the user's own if those are wanted.
    fn settings(&self, ours: Value) -> Value {
        let own = self.own.and_then(|own| own.settings.as_ref());
        let mut settings = own.map(|(_, settings)| settings.clone()).unwrap_or_default();
        overlay(&mut settings, self.login.settings.clone());
        overlay(&mut settings, ours);
        settings
    }

    /// The user's own servers if those are wanted, and the spec's as `render` writes them.
    fn servers(&self, mut render: impl FnMut(&crate::mcp::Server) -> Value) -> Map<String, Value> {
        let mut servers = self.own.map(|own| own.servers.clone()).unwrap_or_default();
        servers.extend(self.servers.iter().map(|(name, server)| (name.clone(), render(server))));
        servers
    }

    /// `flag` and the model, if one is chosen.
    fn model_args(&self, flag: &str) -> Vec<String> {
        self.login.model.iter().map(|model| format!("{flag}={model}")).collect()
    }
}

fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (_, Value::Null) => {}
        (base, top) => *base = top,
    }
}

pub struct Opened {
    pub env: Vec<(String, String)>,
    pub dialogue: Box<dyn Dialogue>,
}

/// How to put a prompt to the CLI.
#[derive(Default)]
pub struct Request {
    /// To run in place of the CLI.
    pub program: Option<PathBuf>,
    pub args: Vec<String>,
    pub input: String,
    /// Whether the process is to stay for the next turn, which then needs only `input`.
    pub stays: bool,
}

/// What one line of the CLI's output means for the turn.
#[derive(Debug, PartialEq)]
pub enum Heard {
    More,
    /// The CLI is waiting this long because the provider is throttling.
    Throttled(Duration),
    /// A CLI that stays has finished the turn.
    TurnOver,
    /// The reply has a fault that makes going on a waste.
    Abort,
}

/// A conversation with one CLI, as a state machine with no I/O beyond its own files.
pub trait Dialogue: Send {
    /// The arguments of the next command to run before the turn, until there is none.
    fn before(&mut self) -> Option<Vec<String>> {
        None
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault>;

    /// Takes one JSON line of the CLI's output.
    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard;

    /// Called once the turn is over. `output.stdout` has the lines that were not JSON.
    fn conclude(&mut self, _output: &Output, _reply: &mut Reply) {}

    /// The arguments of the next command to run after the turn, until there is none.
    fn after(&mut self) -> Option<Vec<String>> {
        None
    }

    /// Takes the output of the command that [`Self::before`] or [`Self::after`] asked for.
    fn errand_done(&mut self, _output: &Output, _reply: &mut Reply) {}
}

/// One turn's result.
#[derive(Debug, Default)]
pub struct Reply {
    pub steps: Vec<Step>,
    pub answer: String,
    /// This turn's alone.
    pub spend: Spend,
    pub model: Option<String>,
    /// The size of the turn's last request.
    pub context_tokens: Option<u64>,
    /// Whether the CLI marked the turn as complete.
    pub complete: bool,
    pub fault: Option<Fault>,
    /// The provider error that the CLI is retrying, which explains a timeout.
    pub retrying: Option<Fault>,
    pub warnings: Vec<String>,
}

impl Reply {
    fn said(&mut self, text: &str) {
        if !text.trim().is_empty() {
            text.clone_into(&mut self.answer);
            self.steps.push(Step::Assistant(text.to_owned()));
        }
    }
}

/// Shorthands for reading a CLI's events, in which any field may be missing.
trait Fields {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
    fn owned(&self) -> Option<String>;

    /// The text of a string, or of a list of content blocks.
    fn prose(&self) -> String;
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

    fn prose(&self) -> String {
        let blocks = || self.items().iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        self.as_str().map_or_else(blocks, str::to_owned)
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

/// `values` for a CLI that would expand `$NAME` or run `!command` in them: any that it would
/// touch is put into `env` and referred to, since a variable's value is not expanded again.
fn literal(values: &indexmap::IndexMap<String, String>, env: &mut Vec<(String, String)>) -> Value {
    let protect = |(name, value): (&String, &String)| {
        if !value.contains('$') && !value.starts_with('!') {
            return (name.clone(), value.clone());
        }
        let variable = format!("CALIPER_MCP_{}", env.len());
        env.push((variable.clone(), value.clone()));
        (name.clone(), format!("${{{variable}}}"))
    };
    values.iter().map(protect).collect()
}

/// A backend and, optionally, one of its models: `codex`, `codex:gpt-5.5`, or a bare model.
#[derive(Clone)]
pub struct Engine {
    pub backend: &'static dyn Backend,
    pub model: Option<String>,
}

impl Engine {
    pub fn name(&self) -> &'static str {
        self.backend.facts().name
    }

    /// The same backend, on its default model.
    pub fn plain(&self) -> Self {
        Self { backend: self.backend, model: None }
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self { backend: ALL[0], model: None }
    }
}

impl PartialEq for Engine {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), &self.model) == (other.name(), &other.model)
    }
}

impl FromStr for Engine {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (name, model) = written.trim().split_once(':').unwrap_or((written.trim(), ""));
        let is_named = |backend: &&dyn Backend| backend.facts().name == name || backend.facts().aliases.contains(&name);
        let is_slip =
            |backend: &&dyn Backend| strsim::damerau_levenshtein(&name.to_lowercase(), backend.facts().program) <= 1;
        match ALL.into_iter().find(is_named) {
            Some(backend) => Ok(Self { backend, model: Some(model.to_owned()).filter(|model| !model.is_empty()) }),
            None if !written.contains(':') && !name.is_empty() && !ALL.iter().any(is_slip) => {
                Ok(Self { model: Some(name.to_owned()), ..Self::default() })
            }
            None => {
                let hint = text::suggest(name, &ALL.map(|backend| backend.facts().name), "backends");
                Err(format!("unknown backend `{name}`; {hint}"))
            }
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())?;
        self.model.iter().try_for_each(|model| write!(formatter, ":{model}"))
    }
}

#[cfg(test)]
mod tests;
