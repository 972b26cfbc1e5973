//! Any agent that speaks version 1 of the Agent Client Protocol. A profile says what the protocol does not.

mod account;
mod calls;
mod catalog;
mod connection;
mod listing;
mod profile;
mod usage;

use std::path::Path;

use serde_json::{Value, json};

use super::listing::ListedSkill;
use super::login::SCRIPTED_KEY;
use super::{
    Action, Backend, Cli, Facts, Launch, Login, ManagedPolicy, Opened, OwnSetup, SkillPlaces, SkillRoot, quoted,
    write_command,
};
use crate::base::transcript::ToolKind;
use crate::base::{Blamed, Result, digest, host};
use crate::input::skill::Skill;
use crate::sys::process::Signal;
use crate::sys::workspace::Workspace;
pub use catalog::{SHIPPED, agents, broken_profiles, profile_folders};
use connection::Connection;
use profile::{Profile, RelativePath, Setup, fill_in, fill_in_json};

/// The size of a first request, where the profile does not give it. It is about the middle of the known agents'.
const USUAL_REQUEST_TOKENS: u64 = 10_000;

pub struct Acp {
    facts: Facts,
    profile: &'static Profile,
}

impl Acp {
    /// This is called once for each profile, and its facts last as long as the program.
    fn new(name: &'static str, profile: &'static Profile) -> Self {
        let login = profile.login.as_ref();
        let setups = [&profile.setup.always].into_iter().chain(profile.rehearsal.as_ref().map(|it| &it.setup));
        let of_login = login.iter().flat_map(|it| it.variables.iter().chain(it.lookup.keys()).chain(it.folders.keys()));
        let steered_by = of_login.chain(setups.flat_map(|setup| setup.env.keys()));
        let reads = profile.reads.iter().chain([&profile.rules]).map(|path| path.0.as_str());
        let facts = Facts {
            name,
            aliases: &[],
            program: &profile.command.program,
            path_variable: format!("{}_CLI_PATH", name.to_uppercase().replace('-', "_")).leak(),
            install: profile.install.as_deref().unwrap_or("check `command` in its profile"),
            log_in: login.and_then(|it| it.hint.as_deref()).unwrap_or("log in to it, and check `login` in its profile"),
            tested_version: profile.version.as_deref(),
            oldest_version: profile.version.as_deref().unwrap_or_default(),
            version_label: "",
            skills_root: &profile.skills.0,
            rules_file: &profile.rules.0,
            quick_start: &[],
            inherits: Vec::from_iter(reads.chain(profile.own_folder())).leak(),
            managed_in: Vec::from_iter(profile.managed.iter().map(String::as_str)).leak(),
            steered_by: Vec::from_iter(steered_by.map(String::as_str)).leak(),
            invoke_prefix: profile.invoke.as_deref(),
            compact: None,
            decay_model: None,
            tools: Vec::from_iter(profile.tools.keys().map(String::as_str)).join(" ").leak(),
            renamed_tools: &[],
            transports: &profile.transports,
            stop_signal: Signal::Terminate,
            reports_tokens: profile.tokens.is_some(),
            reports_cost: profile.cost,
            request_tokens: profile.request_tokens.unwrap_or(USUAL_REQUEST_TOKENS),
            plants_history: false,
            // An agent may accept an image and then keep it from its model, as Cline does.
            most_images: 0,
            streams: true,
            announces_skills: false,
            logs: None,
        };
        Self { facts, profile }
    }

    /// The user's settings, with each part of the profile that applies to `launch` laid over them.
    fn setup(&self, launch: &Launch, workdir: &str) -> Setup {
        let (Profile { command, setup: parts, rehearsal, .. }, login) = (self.profile, launch.login);
        let copied = login.settings["files"].as_object().into_iter().flatten();
        let files = copied.filter_map(|(path, contents)| Some((path.clone().try_into().ok()?, contents.clone())));
        let mut setup = Setup { args: command.args.clone(), files: files.collect(), ..Setup::default() };

        let url = login.settings["url"].as_str().unwrap_or_default();
        let model = login.model.as_deref().unwrap_or_default();
        let values = [("WORKDIR", workdir), ("MODEL", model), ("URL", url), ("KEY", SCRIPTED_KEY)];
        let wanted = [
            Some(&parts.always),
            parts.model.as_ref().filter(|_| login.model.is_some()),
            Some(&parts.mcp).filter(|_| !launch.servers.is_empty()),
            Some(&parts.judge).filter(|_| launch.role.is_grader()),
            rehearsal.as_ref().map(|it| &it.setup).filter(|_| login.is_scripted),
        ];
        wanted.into_iter().flatten().for_each(|part| setup.add(part, &values));
        setup
    }
}

/// The text of a file that is to hold `contents`. JSON serves for YAML too.
fn file_text(path: &str, contents: &Value) -> Result<String> {
    match contents {
        Value::String(text) => Ok(text.clone()),
        _ if host::has_extension(path.as_ref(), &["toml"]) => toml::to_string(contents).cannot(format!("write {path}")),
        _ => Ok(contents.to_string()),
    }
}

impl Backend for Acp {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        let mut login = match &self.profile.login {
            Some(sources) => sources.login(model, cli)?,
            None => Login { source: Some("the program itself".to_owned()), ..Login::forwarding(&[], model) },
        };
        // An edit of the profile is a change of the engine, after which no attempt is reused.
        login.settings["profile"] = digest::short(&json!(self.profile)).into();
        Ok(login)
    }

    fn scripted_login(&self, model: Option<&str>, url: &str) -> Login {
        Login::scripted(model.or(Some("scripted")), Vec::new(), json!({ "url": url }))
    }

    fn can_rehearse(&self) -> bool {
        self.profile.rehearsal.is_some()
    }

    fn policy(&self, _cli: &dyn Cli, _url: &str) -> ManagedPolicy {
        ManagedPolicy::forcing(Some("may choose the provider".to_owned()))
    }

    fn scripted_call(&self, action: &Action) -> (String, Value) {
        let Some(calls) = self.profile.rehearsal.as_ref().map(|it| &it.calls) else { return Default::default() };
        let call =
            |(tool, input): &(String, Value), values: &[(&str, &str)]| (tool.clone(), fill_in_json(input, values));
        let run = |command: &str| call(&calls.run, &[("COMMAND", command)]);
        let read = |path: &Path| match &calls.read {
            Some(read) => call(read, &[("FILE", &path.to_string_lossy())]),
            None => run(&format!("cat {}", quoted(path))),
        };
        match *action {
            Action::Load { skill, file } => {
                calls.load.as_ref().map_or_else(|| read(file), |load| call(load, &[("SKILL", skill)]))
            }
            Action::Run(command) => run(command),
            Action::Read(path) => read(path),
            Action::Write { path, text, .. } => match &calls.write {
                Some(write) => call(write, &[("FILE", &path.to_string_lossy()), ("TEXT", text)]),
                None => run(&write_command(path, text)),
            },
            Action::Mcp { server, tool, input } => {
                let name = calls.mcp.as_deref().unwrap_or("mcp__${SERVER}__${TOOL}");
                (fill_in(name, &[("SERVER", server), ("TOOL", tool)]), input.clone())
            }
        }
    }

    fn own_setup(&self) -> Result<OwnSetup> {
        Ok(OwnSetup::default())
    }

    fn skill_places(&self) -> SkillPlaces {
        let Profile { skills, login, .. } = self.profile;
        let root = login.as_ref().map_or_else(|| host::home().join(&skills.0), |login| login.users_own(skills));
        let home = root.parent().unwrap_or(&root).to_owned();
        SkillPlaces {
            home,
            roots: vec![SkillRoot::Project(&skills.0), SkillRoot::User(root)],
            ..SkillPlaces::default()
        }
    }

    fn open(&self, launch: &Launch, workspace: &mut Workspace) -> Result<Opened> {
        let workdir = workspace.seen_work().display().to_string();
        let Setup { args, env, files } = self.setup(launch, &workdir);
        for (RelativePath(path), contents) in &files {
            workspace.write_private(path, file_text(path, contents)?)?;
        }
        // An interpreter's script may be among the arguments.
        self.profile.command.args.iter().for_each(|arg| workspace.allow_named(arg.as_ref()));
        let dialogue = Box::new(Connection::new(self.profile, launch, args, workdir));
        Ok(Opened { env: env.into_iter().collect(), dialogue })
    }

    fn listed(&self, request: &str, skills: &[Skill]) -> Vec<ListedSkill> {
        listing::listed(request, skills)
    }

    fn hides_failure_of(&self, tool: &str) -> bool {
        let is_shell = tool == "shell" || self.profile.tools.get(tool).is_none_or(|kind| *kind == ToolKind::Shell);
        is_shell && !self.profile.marks_failed_commands
    }
}
