//! What an agent may read and write outside its workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Agent, Installation, Services};
use crate::agent::backend;
use crate::base::transcript::{self, Step, ToolKind};
use crate::base::{Error, Result, host, json};
use crate::sys::sandbox::programs::{self, Finder};
use crate::sys::sandbox::{Access, Confinement, Denial, Isolation, Policy, Sandbox};
use crate::sys::workspace::Workspaces;

/// The variables that do for every spec what `sandbox.readable` and `sandbox.writable` do for one. They are lists like
/// `PATH`.
pub(super) const READABLE: &str = "CALIPER_SANDBOX_READABLE";
const WRITABLE: &str = "CALIPER_SANDBOX_WRITABLE";
const LOCAL_HOSTS: [&str; 4] = ["localhost", "127.0.0.", "0.0.0.0", "[::1]"];

/// What every agent, judge and script of a command may use: the system, and the user's programs.
pub(super) fn common_policy(workspaces: &Workspaces, project: &Path) -> Policy {
    let private = [host::home(), host::cache(), project.to_owned(), project.join(".caliper")];
    let mut policy = Policy::of_the_system(private.into_iter().chain(workspaces.shared_folders()));
    workspaces.allow_tools(&mut policy);
    let mut finder = Finder::new(&mut policy);
    programs::users_path().iter().for_each(|folder| finder.add_folder(folder));
    let clis = backend::all().filter_map(|backend| Agent::locate(backend.facts()).ok());
    clis.chain(host::var("SHELL").map(PathBuf::from)).for_each(|program| finder.add_program(&program));
    for (variable, access) in [(READABLE, Access::Read), (WRITABLE, Access::Write)] {
        for paths in host::var(variable).iter() {
            std::env::split_paths(paths).for_each(|path| policy.allow(&path, access));
        }
    }
    policy
}

impl Services {
    pub fn isolation(&self) -> Option<Isolation> {
        self.workspaces.sandbox.as_ref().map(|sandbox| sandbox.isolation)
    }

    /// The common sandbox, with `private` hidden as well. `None` if agents are not confined.
    pub fn sandbox_without(&self, private: impl IntoIterator<Item = PathBuf>) -> Option<Sandbox> {
        let mut sandbox = Sandbox::clone(self.workspaces.sandbox.as_ref()?);
        let was_open = |folder: &PathBuf| sandbox.policy.access(&host::real(folder)) != Access::None;
        let mut folders: Vec<_> = programs::users_path().into_iter().filter(was_open).collect();
        sandbox.policy.hide(private);
        // The programs in a folder that is now hidden must still work.
        folders.retain(|folder| sandbox.policy.access(&host::real(folder)) == Access::None);
        let mut finder = Finder::new(&mut sandbox.policy);
        folders.iter().for_each(|folder| finder.add_folder(folder));
        Some(sandbox)
    }
}

impl Installation {
    /// `sandbox`, with what this installation needs.
    pub fn widen(&self, sandbox: &Sandbox) -> Arc<Sandbox> {
        let mut sandbox = Sandbox { has_local_server: self.names_a_local_server(), ..sandbox.clone() };
        let policy = &mut sandbox.policy;
        self.readable.iter().for_each(|path| policy.allow(path, Access::Read));
        self.writable.iter().for_each(|path| policy.allow(path, Access::Write));
        let mut named = self.named_paths();
        named.retain(|path| policy.may_be_named(path));
        named.iter().for_each(|path| policy.allow(path, Access::Read));
        let mut finder = Finder::new(policy);
        self.extra_path.iter().for_each(|folder| finder.add_folder(folder));
        named.iter().for_each(|path| finder.add_if_program(path));
        Arc::new(sandbox)
    }

    /// Whether its variables or its MCP servers have the address of a server on this machine.
    pub fn names_a_local_server(&self) -> bool {
        let servers = self.servers.values().flat_map(|it| it.argv().chain(it.env.values()).chain([&it.url]));
        let own = self.customizations.iter().flat_map(|own| own.setup.servers.values()).flat_map(json::strings_in);
        let mut texts = servers.chain(self.env.values()).map(String::as_str).chain(own.map(|(_, text)| text));
        texts.any(|text| LOCAL_HOSTS.iter().any(|host| text.contains(host)))
    }

    /// The folders from which its skills and plugins were read.
    pub fn sources(&self) -> Vec<PathBuf> {
        let skills = self.skills.iter().map(|skill| &skill.folder);
        skills.chain(self.plugins.iter().map(|plugin| &plugin.folder)).cloned().collect()
    }

    /// Its servers' programs and scripts, and the other paths that its settings hold.
    pub fn named_paths(&self) -> Vec<PathBuf> {
        let servers = self.servers.values().flat_map(|server| server.argv().chain(server.env.values()));
        let mut texts: Vec<_> = servers.chain(self.env.values()).map(String::as_str).collect();
        for setup in self.customizations.iter().map(|own| &own.setup) {
            let values = setup.servers.values().chain(setup.settings.iter().map(|(_, settings)| &settings["hooks"]));
            let strings = values.flat_map(json::strings_in).map(|(_, text)| text);
            texts.extend(strings.flat_map(|text| text.split([' ', '"', '\'']).chain([text])));
        }
        // An argument may be written `--config=/path`.
        let values =
            texts.into_iter().map(|text| text.split_once("=/").map_or(text, |(name, _)| &text[name.len() + 1..]));
        values.map(PathBuf::from).filter(|path| path.is_absolute()).collect()
    }
}

impl Agent {
    /// Refuses an agent that must start a sandbox of its own, where that cannot be done inside caliper's.
    pub fn check_confinable(&self, isolation: Isolation) -> Result<()> {
        if !self.policy.confines || isolation.allows_nesting() {
            return Ok(());
        }
        let (name, on_linux) = (self.engine.name(), isolation == Isolation::Landlock);
        let remedy = if on_linux { "install bubblewrap and allow user namespaces, or pass" } else { "pass" };
        Err(Error::environment(format!(
            "{name}'s managed settings turn on its own sandbox, which cannot start under {isolation}"
        ))
        .hint(format!("{remedy} --no-sandbox to rely on that sandbox alone")))
    }
}

/// The first path that the sandbox kept from one of the tool calls in `steps`.
pub(super) fn denial_in(steps: &[Step], confinement: &Confinement) -> Option<Denial> {
    transcript::exchanges(steps).into_iter().find_map(|(call, result)| {
        let mut strings = call.strings();
        match call.kind {
            ToolKind::Skill | ToolKind::Note => return None,
            ToolKind::Write | ToolKind::Edit => strings.retain(|(key, _)| key.to_lowercase().contains("path")),
            ToolKind::Shell | ToolKind::Read | ToolKind::Other => {}
        }
        let inputs: Vec<_> = strings.into_iter().map(|(_, text)| text).collect();
        confinement.denial(&inputs, result.map_or("", |result| &result.output))
    })
}
