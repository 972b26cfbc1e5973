//! The commands that run in a workspace, each with its environment and its confinement.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{PRIVATE_TMP, Workspace};
use crate::base::{Blamed, Result, host, text};
use crate::sys::process::Command;
use crate::sys::sandbox::{Access, Policy, Sandbox, View, programs};

/// What every agent keeps of the user's environment, apart from its login.
const BASICS: &[&str] = &["LANG", "LC_*", "TZ", "TERM", "USER", "LOGNAME", "SHELL"];

/// Variables that lead tools to the user's folders, which a confined script cannot write. Without them, tools use its
/// home.
const CACHE_VARIABLES: &[&str] = &[
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_RUNTIME_DIR",
    "CARGO_HOME",
    "CARGO_TARGET_DIR",
    "GOCACHE",
    "GOMODCACHE",
    "GOPATH",
    "GRADLE_USER_HOME",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "npm_config_cache",
];

impl Workspace {
    /// Puts into the home what the user's tools need.
    pub fn set_up_home(&self, extra_path: &[PathBuf]) -> Result<()> {
        // In a login shell, `/etc/profile` replaces PATH, and this gives it back.
        let profile = format!("export PATH={}\n", text::shell_word(&agent_path(extra_path).to_string_lossy()));
        let written = fs::write(self.home.join(".profile"), profile);
        written.and_then(|()| self.shared.tools.set_up_home(&self.home)).cannot("set up the agent's home")
    }

    /// The agent's command, with an environment built from nothing.
    pub fn agent_command(&self, program: &Path, extra_path: &[PathBuf]) -> Command {
        let mut command = self.in_agents_home(self.command(program), extra_path, &self.view);
        let private_tmp = self.root.join(PRIVATE_TMP);
        command.confinement =
            self.sandbox.as_ref().map(|sandbox| sandbox.confinement(&self.own, &private_tmp, &self.view));
        command
    }

    /// The command of a scaffold, which has the agent's environment. Like `setup`, it is not confined.
    pub fn scaffold_command(&self, script: &Path) -> io::Result<Command> {
        self.shared.tools.set_up_home(&self.home)?;
        Ok(self.in_agents_home(self.command("bash"), &[], &View::default()).args([script]))
    }

    /// The command of `prepare`, `setup` or `cleanup`, which is the user's own code and has their environment.
    pub fn hook_command(&self, program: impl AsRef<OsStr>, spec_folder: &Path) -> Command {
        self.with_users_variables(self.command(program), spec_folder, &View::default())
    }

    fn with_users_variables(&self, command: Command, spec_folder: &Path, view: &View) -> Command {
        // Under PYTHONOPTIMIZE, Python skips every `assert`.
        let inherited = host::vars_apart_from_git().filter(|(name, _)| name != "PYTHONOPTIMIZE");
        let work = view.seen(&self.work);
        let own = [("CALIPER_WORKDIR", &*work), ("CALIPER_SPEC_DIR", spec_folder), ("PWD", &work)];
        // What `mktemp` makes for the agent must be inside the sandbox.
        let tmp = self.sandbox.as_ref().map(|_| ("TMPDIR", view.seen(&self.tmp)));
        command.envs(inherited).envs(own).envs(tmp)
    }

    /// The command of an assert or of `render`. It is a hook's, but confined, since it may run what the agent wrote.
    pub fn script_command(&self, program: impl AsRef<Path>, spec_folder: &Path) -> io::Result<Command> {
        let program = self.view.seen(program.as_ref());
        let command = self.with_users_variables(self.command(program), spec_folder, &self.view);
        self.confine_script(command, self.script_sandbox.as_deref())
    }

    /// A command that runs the agent's work, with the agent's variables and sandbox but a home of its own. If it is given
    /// the `spec_folder`, it may read what an assert may.
    pub fn check_command(
        &self,
        program: &str,
        extra_path: &[PathBuf],
        spec_folder: Option<&Path>,
    ) -> io::Result<Command> {
        let command = self.in_agents_home(self.command(program), extra_path, &self.view);
        let command =
            command.envs([("CALIPER_WORKDIR", self.seen_work())]).envs(spec_folder.map(|it| ("CALIPER_SPEC_DIR", it)));
        self.confine_script(
            command,
            if spec_folder.is_some() { &self.script_sandbox } else { &self.sandbox }.as_deref(),
        )
    }

    fn confine_script(&self, mut command: Command, sandbox: Option<&Sandbox>) -> io::Result<Command> {
        let Some(sandbox) = sandbox else { return Ok(command) };
        // The agent's home could hold settings that change what the script's tools do.
        let home = self.root.join("script-home");
        if !home.exists() {
            fs::create_dir(&home)?;
            self.shared.tools.set_up_home(&home)?;
            link_what_is_allowed(&sandbox.policy, &home);
        }
        let mut own = self.own.clone();
        own.allow_real(self.root.clone(), Access::Read);
        own.allow_real(home.clone(), Access::Write);
        command.confinement = Some(sandbox.confinement(&own, &self.root.join(PRIVATE_TMP), &self.view));
        command.env.retain(|(name, _)| !CACHE_VARIABLES.iter().any(|cache| name == cache));
        Ok(command.envs(self.shared.tools.env.clone()).envs([("HOME", self.view.seen(&home))]))
    }

    fn in_agents_home(&self, command: Command, extra_path: &[PathBuf], view: &View) -> Command {
        let own = [("HOME", &self.home), ("TMPDIR", &self.tmp), ("PWD", &self.work)];
        command
            .envs(host::vars(BASICS))
            .envs(self.shared.tools.env.clone())
            .envs(own.map(|(name, path)| (name, view.seen(path))))
            .envs([("PATH", agent_path(extra_path))])
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // A hook must still run if the agent has removed its own workdir.
        let _ = fs::create_dir(&self.work);
        Command::new(program, &self.work)
    }
}

/// Makes all that `policy` allows in the user's home appear at the same place in `home`.
fn link_what_is_allowed(policy: &Policy, home: &Path) {
    let users_home = host::real(&host::home());
    for rule in policy.rules().iter().filter(|rule| rule.access != Access::None) {
        if let Ok(place) = rule.path().strip_prefix(&users_home).map(|rest| home.join(rest))
            && !place.exists()
        {
            let _ = fs::create_dir_all(place.parent().unwrap_or(home)).and_then(|()| symlink(rule.path(), place));
        }
    }
}

fn agent_path(extra_path: &[PathBuf]) -> OsString {
    let joined = std::env::join_paths(extra_path.iter().cloned().chain(programs::users_path()));
    joined.unwrap_or_else(|_| std::env::var_os("PATH").unwrap_or_default())
}
