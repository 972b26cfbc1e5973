//! An installed agent CLI, ready to be talked to. `run`, `decay`, `doctor` and the judge all reach
//! a model through this module.

mod account;
mod breaker;
mod customizations;
mod inquiry;
mod install;
mod listener;
mod paused;
mod permit;
pub mod plugins;
mod pool;
mod sandbox;
mod session;
pub mod visibility;
mod waiting;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::agent::backend::{self, Cause, Engine, Facts, Fault, Login, ManagedPolicy, Role, version};
use crate::agent::rehearsal::ScriptedModel;
use crate::base::events::Events;
use crate::base::redact::{self, Redactor};
use crate::base::spend::Prices;
use crate::base::{Blamed, Error, Result, host, text};
use crate::input::mcp;
use crate::input::mock::Mocks;
use crate::input::plugin::Plugin;
use crate::input::rules::Rules;
use crate::input::skill::Skill;
use crate::input::spec::ClaudeCode;
use crate::sys::process::Command;
use crate::sys::sandbox::{Access, Sandbox};
use crate::sys::workspace::isolation::{self, Choice};
use crate::sys::workspace::{Workspace, Workspaces};
use account::Account;
use breaker::Breaker;
pub use customizations::Customizations;
use inquiry::CliQuery;
pub use permit::Permit;
pub use pool::GraderSession;
use sandbox::READABLE;
pub use session::{Cut, Limits, Session, Turn};

/// How long a CLI gets for a command that asks no model.
const SIDE_CALL_TIME: Duration = Duration::from_secs(90);
const CONNECTING_TIME: Duration = Duration::from_secs(30);

/// What all the conversations of one command share.
pub struct Services {
    /// The idle graders. This field comes first so that they end before their workspaces are removed.
    graders: pool::GraderPool,
    pub workspaces: Workspaces,
    /// The scripted model, in a rehearsal.
    pub scripted_model: Option<ScriptedModel>,
    pub redactor: Redactor,
    /// What each engine's CLI has said of its prices.
    prices: Mutex<HashMap<String, Option<Prices>>>,
    pub events: Events,
    /// Ends every turn that is under way.
    pub stop: CancellationToken,
}

/// What the agent that is being measured is given.
#[derive(Clone, Default)]
pub struct Installation {
    /// All the skills, including those of the plugins.
    pub skills: Vec<Skill>,
    pub plugins: Vec<Arc<Plugin>>,
    /// The project's rules. They go into the workdir, under the name that the agent reads.
    pub rules: Option<Rules>,
    /// The MCP servers, with their variables filled in.
    pub servers: mcp::Servers,
    /// The mocked servers. Each replaces any real server of its name.
    pub mocks: Mocks,
    pub claude_code: ClaudeCode,
    pub extra_path: Vec<PathBuf>,
    /// What else the sandbox lets the agent read.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The variables of `sandbox.env`, with their values filled in.
    pub env: IndexMap<String, String>,
    pub customizations: Option<Arc<Customizations>>,
    /// A sandbox of its own, or `None` for the common sandbox.
    pub sandbox: Option<Arc<Sandbox>>,
}

impl Installation {
    /// The full names of its servers, real or mocked.
    fn server_names(&self) -> Vec<&String> {
        self.servers.keys().chain(self.mocks.keys().filter(|name| !self.servers.contains_key(*name))).collect()
    }
}

#[derive(Clone)]
pub struct Agent {
    pub engine: Engine,
    pub program: PathBuf,
    /// The CLI's version, as it prints it.
    pub version: String,
    pub login: Login,
    account: Arc<Account>,
    policy: ManagedPolicy,
    breaker: Arc<Breaker>,
}

/// The agent that is being measured, with the judges and the simulated user that its tasks need.
#[derive(Clone)]
pub struct Team {
    pub agent: Agent,
    pub judges: Vec<Agent>,
    /// The agent that plays the user.
    pub user: Option<Agent>,
}

impl Services {
    /// Refuses if agents are to be confined and cannot be. `project` is the folder that holds the results.
    pub async fn new(
        scripted_model: Option<ScriptedModel>,
        isolation: Choice,
        project: &Path,
        keep_workspaces: bool,
        events: Events,
        stop: CancellationToken,
    ) -> Result<Self> {
        let mut workspaces = Workspaces::new(&backend::inherited_names(), keep_workspaces)?;
        if isolation != Choice::Off {
            let policy = sandbox::common_policy(&workspaces, project);
            workspaces.sandbox = Some(Arc::new(isolation::choose(isolation, policy, workspaces.path()).await?));
        }
        if let Some(found) = &workspaces.avoided {
            let (found, used) = (found.display(), workspaces.path().display());
            events.note(format!("working in {used}, since agents in the usual temp folder would find {found}"));
        }
        // Hooks and asserts get the whole environment.
        let redactor = Redactor::of_the_environment();
        Ok(Self {
            graders: Default::default(),
            prices: Mutex::default(),
            workspaces,
            scripted_model,
            redactor,
            events,
            stop,
        })
    }

    /// Finds the agents for a subject, its judges and its simulated user, and checks that each is logged in for at
    /// least `horizon`. With no horizon, nothing is going to run, and a missing login is a warning.
    pub async fn find_team(
        &self,
        subject: &Engine,
        judges: &[Engine],
        user: Option<&Engine>,
        horizon: Option<Duration>,
    ) -> Result<Team> {
        let judge = if judges.len() > 1 { "a judge" } else { "the judge" };
        let helpers = judges.iter().map(|engine| (judge, engine)).chain(user.map(|engine| ("the user", engine)));
        let mut found = vec![("", Agent::find(subject, self).await?)];
        for (role, engine) in helpers {
            let helper = match found.iter().find(|(_, agent)| agent.engine.name() == engine.name()) {
                Some((_, same_cli)) => Agent { engine: engine.clone(), ..same_cli.clone() },
                None => Agent::find(engine, self).await.map_err(|error| error.within(role))?,
            };
            found.push((role, helper));
        }
        let (mut agents, mut introductions) = (Vec::<Agent>::new(), IndexMap::new());
        for (role, agent) in found {
            let agent = match agents.iter().find(|other| other.engine == agent.engine) {
                Some(same) => Agent { breaker: Arc::default(), ..same.clone() },
                None => self.with_login(agent, horizon).await?,
            };
            introductions.entry(agent.introduction()).or_insert(role);
            agents.push(agent);
        }
        if agents[0].login.source.is_some() {
            let introduce = |(introduction, role): (String, &str)| match role {
                "" => format!("using {introduction}"),
                role => format!("; {role} is {introduction}"),
            };
            let mut note: String = introductions.into_iter().map(introduce).collect();
            note += &self.isolation().map_or("; not confined".to_owned(), |kind| format!("; confined by {kind}"));
            self.events.note(self.redactor.cleaned(note));
        }
        let user = user.and_then(|_| agents.pop());
        Ok(Team { agent: agents.remove(0), judges: agents, user })
    }

    async fn with_login(&self, mut agent: Agent, horizon: Option<Duration>) -> Result<Agent> {
        agent.check_version()?;
        agent.breaker = Arc::default();
        agent.login = match self.scripted_model {
            Some(_) => {
                agent.check_rehearsable()?;
                agent.engine.backend.scripted_login(agent.engine.model.as_deref(), "http://127.0.0.1")
            }
            None => match agent.log_in(self, horizon).await {
                Err(error) if horizon.is_none() => {
                    self.events.warn(error.message);
                    Login::default()
                }
                login => login?,
            },
        };
        Ok(agent)
    }
}

impl Agent {
    pub fn facts(&self) -> &'static Facts {
        self.engine.backend.facts()
    }

    /// All that its answers are known to depend on, for a fingerprint.
    pub fn identity(&self) -> Value {
        json!([self.engine.to_string(), self.version, self.login.digest(), self.login.connection_digest()])
    }

    /// The CLI's program, if it is installed.
    pub fn locate(facts: &Facts) -> Result<PathBuf> {
        let named = host::var(facts.path_variable);
        let found = which::which(named.as_deref().unwrap_or(facts.program));
        found.map(|path| host::absolute(&path)).map_err(|_| match named {
            Some(path) => Error::environment(format!("{} is {path}, which is not a program", facts.path_variable)),
            None => Error::environment(format!(
                "the {} CLI is not installed: there is no `{}` on PATH",
                facts.name, facts.program
            ))
            .hint(format!("{}, or set {}", facts.install, facts.path_variable)),
        })
    }

    /// The installed CLI, with no login yet.
    pub async fn find(engine: &Engine, services: &Services) -> Result<Self> {
        let program = Self::locate(engine.backend.facts())?;
        let mut agent = Self {
            engine: engine.clone(),
            account: Arc::new(Account::new(&program)),
            program,
            version: String::new(),
            login: Login::default(),
            policy: ManagedPolicy::default(),
            breaker: Arc::default(),
        };
        agent.version = agent.ask_version(services).await?;
        if agent.facts().is_managed() {
            // Nothing listens at this address, since the CLI is only asked about its settings.
            let (backend, url) = (engine.backend, "http://127.0.0.1:9/scripted");
            let login = backend.scripted_login(None, url);
            agent.policy = agent.consult_with(&login, services, move |cli| backend.policy(cli, url)).await?;
        }
        Ok(agent)
    }

    /// Gives `work` the CLI as an attempt with `login` would have it.
    async fn consult_with<T: Send + 'static>(
        &self,
        login: &Login,
        services: &Services,
        work: impl FnOnce(&dyn backend::Cli) -> T + Send + 'static,
    ) -> Result<T> {
        let mut workspace = services.workspaces.for_side_call(None)?;
        let (command, _) = install::install(self, login, &Installation::default(), Role::Task, &[], &mut workspace)?;
        Ok(CliQuery::new(&self.program, command).consult(&services.stop, work).await)
    }

    /// The list prices of its model, if the CLI gives them. Asking costs nothing.
    pub async fn prices(&self, services: &Services) -> Option<Prices> {
        // A wrapper that prints another version might take the question for a prompt.
        if !self.facts().reports_cost || !self.version.contains(self.facts().version_label) {
            return None;
        }
        let (mut known, engine) = (services.prices.lock().await, self.engine.to_string());
        if !known.contains_key(&engine) {
            let (backend, login) = (self.engine.backend, self.login.clone());
            let asked = self.consult_with(&self.login, services, move |cli| backend.prices(&login, cli)).await;
            known.insert(engine.clone(), asked.ok().flatten());
        }
        known[&engine]
    }

    /// Refuses a CLI that is too old to report all that a verdict rests on.
    pub fn check_version(&self) -> Result<()> {
        let Facts { name, oldest_version, version_label, install, .. } = self.facts();
        if !self.version.contains(version_label) || version::is_before(&self.version, oldest_version) != Some(true) {
            return Ok(());
        }
        let found = version::number(&self.version).unwrap_or_default();
        Err(Error::environment(format!("{name} {found} is too old: caliper needs {oldest_version} or later"))
            .hint(format!("update it: {install}")))
    }

    /// Checks that the CLI opens a conversation with `login`, where that can be done without asking a model.
    pub async fn check_connection(&self, login: Login, services: &Services) -> Result<(), Fault> {
        let (agent, installation) = (Self { login, ..self.clone() }, Installation::default());
        let broken = |error: Error| Fault::new(Cause::Misconfigured, error.message);
        let mut workspace = services.workspaces.for_side_call(None).map_err(broken)?;
        let mut session =
            Session::open_in(None, services, &agent, &installation, Role::Task, &[], &mut workspace).map_err(broken)?;
        let fault = session.connect(Limits::new(&Permit::default(), CONNECTING_TIME)).await;
        session.close().await;
        fault.map_or(Ok(()), |fault| Err(Fault { detail: services.redactor.cleaned(fault.detail), ..fault }))
    }

    /// Refuses to start the CLI against the scripted model where that could reach a real one.
    fn check_rehearsable(&self) -> Result<()> {
        let name = self.engine.name();
        if !self.engine.backend.can_rehearse() {
            let why = format!("{name} cannot use the scripted model: its profile has no `rehearsal`");
            return Err(Error::environment(why).hint("docs/reference/profiles.md says how to write one"));
        }
        let Some(why) = &self.policy.forces_provider else { return Ok(()) };
        Err(Error::environment(format!("{name} cannot use the scripted model here: its managed settings {why}"))
            .hint("no prompt was sent. Use another backend, or a machine or container without those settings"))
    }

    /// The CLI in `workspace`, with no login and no arguments.
    fn command(&self, workspace: &mut Workspace, extra_path: &[PathBuf]) -> Command {
        let unpacked = self.engine.backend.unpacked();
        unpacked.iter().for_each(|unpacked| workspace.allow(&unpacked.folder, Access::Read));
        workspace.agent_command(&self.program, extra_path).envs(unpacked.map(|unpacked| unpacked.variable))
    }

    /// The first line of what the CLI prints for `--version`.
    async fn ask_version(&self, services: &Services) -> Result<String> {
        let mut workspace = services.workspaces.for_side_call(None)?;
        if let Some(unpacked) = self.engine.backend.unpacked() {
            // If the folder cannot be made, the CLI says so.
            let _ = std::fs::create_dir_all(&unpacked.folder);
            workspace.allow(&unpacked.folder, Access::Write);
        }
        let command = self.command(&mut workspace, &[]).envs(self.facts().quick_start.to_vec()).args(["--version"]);
        let program = self.program.display();
        let output = command.output("", SIDE_CALL_TIME).await.cannot(format_args!("run {program}"))?;
        if output.succeeded() {
            return Ok(text::excerpt(output.stdout.trim().lines().next().unwrap_or_default(), 80));
        }
        let (said, install) = (output.merged(), self.facts().install);
        let hint = match command.denial(&said) {
            Some(denial) => format!("the sandbox kept {} from it; add that to {READABLE}", denial.path.display()),
            None => install.to_owned(),
        };
        Err(Error::environment(format!("`{program} --version` {}: {}", output.ending, redact::excerpt(&said, 300)))
            .hint(hint))
    }
}

/// `command`, which has no arguments yet, with `program` in place of the CLI if there is one.
fn with_program(command: &Command, program: Option<&Path>) -> Command {
    let mut command = command.clone();
    if let Some(program) = program {
        command.argv = vec![program.into()];
    }
    command
}
