//! An attempt's home, workdir, temp folder and environment.

pub mod disk;
pub mod sandbox;
mod spares;
mod tools;

use std::ffi::{OsStr, OsString};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Blamed, Error, Result};
use crate::sys::host;
use crate::sys::process::Command;
use crate::sys::scratch::{self, PrivateFiles, Scratch};
use crate::{digest, text};
use sandbox::Sandbox;
use spares::Spares;
use tools::Tools;

/// What every agent keeps of the user's environment, apart from its login.
const BASICS: &[&str] = &["LANG", "LC_*", "TZ", "TERM", "USER", "LOGNAME", "SHELL"];

/// A socket's path may have only 104 bytes on macOS, and programs make theirs in the temp folder.
/// Workspaces under a longer path than this get their temp folders elsewhere.
const LONGEST_PARENT: usize = 32;

/// The folder that holds all the workspaces of one run.
pub struct Workspaces {
    spares: Arc<Spares>,
    scratch: Scratch,
    /// Holds their temp folders, if `scratch` has too long a path for that.
    short_scratch: Option<Scratch>,
    tools: Arc<Tools>,
    made: AtomicU64,
    /// Set if the workspaces are kept.
    private_files: Option<Arc<PrivateFiles>>,
    /// What made the usual temp folder unfit, if anything did.
    pub avoided: Option<PathBuf>,
}

impl Workspaces {
    /// Uses the first temp folder that has no repository, and none of the `inherited` names, in or
    /// above it. That one rule closes the set for every agent, and leaves the task's own rules
    /// files in force.
    pub fn new(inherited: &[&str], keep: bool) -> Result<Self> {
        let names = [&[".git"], inherited].concat();
        let inherited = |folder: &Path| {
            let above = folder.ancestors().flat_map(|above| names.iter().map(|name| above.join(name)));
            above.into_iter().find(|path| path.exists())
        };
        let usual = host::real(&std::env::temp_dir());
        let avoided = inherited(&usual);
        let parent = match &avoided {
            None => usual,
            Some(found) => {
                let mut others = ["/tmp", "/var/tmp", "/dev/shm"].into_iter().map(|other| host::real(other.as_ref()));
                others.find(|other| other.is_dir() && inherited(other).is_none()).ok_or_else(|| {
                    Error::environment(format!("agents would pick up {} from any temp folder", found.display()))
                        .hint("set TMPDIR to a folder with no skills, rules files or repository above it")
                })?
            }
        };
        let scratch = Scratch::new(&parent, "caliper-run-");
        let scratch = scratch.cannot(format_args!("make a workspace in {}", parent.display()))?;
        let private_files = if keep { Some(Arc::new(scratch.keep().cannot("keep the workspaces")?)) } else { None };
        let is_long = parent.as_os_str().len() > LONGEST_PARENT;
        let short_scratch =
            if is_long { Scratch::new(&host::real("/tmp".as_ref()), "caliper-tmp-").ok() } else { None };
        let tools = Arc::new(Tools::of_the_user());
        let spares = Arc::new(Spares::new(scratch.path().join("spare")).cannot("make a workspace")?);
        Ok(Self { spares, scratch, short_scratch, tools, made: AtomicU64::new(0), private_files, avoided })
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// The folders of the user's version managers and packages, which agents are led to.
    pub fn tool_folders(&self) -> &[PathBuf] {
        &self.tools.folders
    }

    /// A workspace for an agent that is being measured.
    pub fn for_subject(&self, sandbox: Option<Arc<Sandbox>>) -> Result<Workspace> {
        self.make(self.private_files.is_some(), sandbox)
    }

    /// A workspace for a call that has no tools, and so is neither kept nor confined.
    pub fn for_side_call(&self) -> Result<Workspace> {
        self.make(false, None)
    }

    /// Moves the workdir of `workspace` to where it outlasts this run, and gives its path there.
    pub fn set_aside(&self, workspace: &Workspace, id: &str) -> io::Result<PathBuf> {
        let path = self.aside(id);
        fs::set_permissions(&workspace.work, fs::Permissions::from_mode(0o700))?;
        fs::rename(&workspace.work, &path).map(|()| path)
    }

    pub fn has_set_aside(&self, id: &str) -> bool {
        let me = rustix::process::geteuid().as_raw();
        self.aside(id).symlink_metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == me)
    }

    /// Makes a workdir that was set aside the workdir of `workspace`.
    pub fn take_back(&self, id: &str, workspace: &Workspace) -> io::Result<()> {
        fs::rename(self.aside(id), &workspace.work)
    }

    fn aside(&self, id: &str) -> PathBuf {
        self.path().with_file_name(format!("caliper-unchecked-{}", &digest::of(id)[..16]))
    }

    fn make(&self, keep: bool, sandbox: Option<Arc<Sandbox>>) -> Result<Workspace> {
        // The agent is told this path, so it says nothing of the task.
        let number = self.made.fetch_add(1, Ordering::Relaxed).to_string();
        let root = self.path().join(&number);
        let [home, work] = ["home", "work"].map(|name| root.join(name));
        let tmp = self.short_scratch.as_ref().map_or_else(|| root.join("tmp"), |short| short.path().join(number));
        let tools = Arc::clone(&self.tools);
        let private_files = self.private_files.clone();
        let workspace = Workspace {
            root,
            home,
            work,
            tmp,
            keep,
            sandbox,
            tools,
            private: Vec::new(),
            private_files,
            spares: Arc::clone(&self.spares),
            skills: None,
        };
        let private_tmp = workspace.sandbox.as_ref().map(|_| workspace.root.join(sandbox::PRIVATE_TMP));
        for folder in
            [&workspace.root, &workspace.home, &workspace.work, &workspace.tmp].into_iter().chain(&private_tmp)
        {
            fs::create_dir(folder).cannot(format_args!("make the workspace {}", folder.display()))?;
        }
        Ok(workspace)
    }
}

/// Removed when dropped. One that is kept loses only its private files.
pub struct Workspace {
    pub root: PathBuf,
    pub home: PathBuf,
    pub work: PathBuf,
    pub tmp: PathBuf,
    keep: bool,
    sandbox: Option<Arc<Sandbox>>,
    tools: Arc<Tools>,
    spares: Arc<Spares>,
    /// The folder in which skills were installed.
    skills: Option<PathBuf>,
    private: Vec<PathBuf>,
    private_files: Option<Arc<PrivateFiles>>,
}

impl Workspace {
    pub fn kept_at(&self) -> Option<PathBuf> {
        self.keep.then(|| self.root.clone())
    }

    /// Puts `skills` in the folder `name` under the home.
    pub fn install_skills(&mut self, name: &str, skills: spares::Skills) -> io::Result<()> {
        if skills.is_empty() {
            return Ok(());
        }
        let folder = self.home.join(name);
        // One that holds the user's own skills too could not be used again, so it is not kept.
        self.skills = (!folder.exists()).then(|| folder.clone());
        self.spares.install(skills, &folder)
    }

    /// Writes a file under the home that may hold credentials, and gives its path.
    pub fn write_private(&mut self, name: &str, contents: impl AsRef<[u8]>) -> Result<String> {
        let path = self.private_path(name)?;
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.home))?;
            let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
            file.write_all(contents.as_ref())
        };
        write().cannot(format_args!("write {}", path.display()))?;
        Ok(path.display().to_string())
    }

    /// Makes a link under the home to a file or a folder of the user's that may hold credentials.
    pub fn link_private(&mut self, name: &str, target: &Path) -> Result<()> {
        let path = self.private_path(name)?;
        let made =
            fs::create_dir_all(path.parent().unwrap_or(&self.home)).and_then(|()| symlink(host::real(target), &path));
        made.cannot(format_args!("make the link {}", path.display()))
    }

    /// A path under the home that does not outlast the workspace, even if that is kept.
    fn private_path(&mut self, name: &str) -> Result<PathBuf> {
        let path = self.home.join(name);
        if let Some(list) = &self.private_files {
            list.add(&path).cannot("keep the workspace")?;
        }
        self.private.push(path.clone());
        Ok(path)
    }

    /// Puts into the home what the user's tools need.
    pub fn set_up_home(&self, extra_path: &[PathBuf]) -> Result<()> {
        // In a login shell, `/etc/profile` replaces PATH, and this gives it back.
        let profile = format!("export PATH={}\n", text::shell_word(&agent_path(extra_path).to_string_lossy()));
        let written = fs::write(self.home.join(".profile"), profile);
        written.and_then(|()| self.tools.set_up_home(&self.home)).cannot("set up the agent's home")
    }

    /// The agent's command, with an environment built from nothing.
    pub fn agent_command(&self, program: &Path, extra_path: &[PathBuf]) -> Command {
        let wrapper = self.sandbox.as_ref().map(|sandbox| sandbox.around_agent(self));
        self.in_own_home(self.command(wrapper, program.as_ref()), extra_path)
    }

    /// The command of a scaffold, which has the agent's environment and sees what a hook sees.
    pub fn scaffold_command(&self, script: &Path) -> io::Result<Command> {
        self.tools.set_up_home(&self.home)?;
        let wrapper = self.sandbox.as_ref().map(|sandbox| sandbox.around_step(self));
        Ok(self.in_own_home(self.command(wrapper, "bash".as_ref()), &[]).args([script]))
    }

    fn in_own_home(&self, command: Command, extra_path: &[PathBuf]) -> Command {
        let own = [("HOME", &self.home), ("TMPDIR", &self.tmp), ("PWD", &self.work)];
        command.envs(host::vars(BASICS)).envs(self.tools.env.clone()).envs(own).envs([("PATH", agent_path(extra_path))])
    }

    /// The command of a hook or an assert, which has the user's environment.
    pub fn step_command(&self, program: impl AsRef<OsStr>, spec_folder: &Path) -> Command {
        // Under PYTHONOPTIMIZE, Python skips every `assert`.
        let inherited = std::env::vars_os().filter(|(name, _)| name != "PYTHONOPTIMIZE");
        let own = [("CALIPER_WORKDIR", &*self.work), ("CALIPER_SPEC_DIR", spec_folder), ("PWD", &self.work)];
        let wrapper = self.sandbox.as_ref().map(|sandbox| sandbox.around_step(self));
        self.command(wrapper, program.as_ref()).envs(inherited).envs(own)
    }

    fn command(&self, wrapper: Option<Vec<OsString>>, program: &OsStr) -> Command {
        // A hook must still run if the agent has removed its own workdir.
        let _ = fs::create_dir(&self.work);
        let mut command = Command::new(program, &self.work);
        command.argv.splice(..0, wrapper.unwrap_or_default());
        command
    }
}

/// Replaces a private file in a `home` that an agent has had the run of, and may have filled with links.
pub fn replace_private(home: &Path, name: &str, contents: &str) -> std::io::Result<()> {
    let path = home.join(name);
    let folder = host::real(path.parent().unwrap_or(home));
    if !folder.starts_with(home) {
        return Err(std::io::Error::other("the agent has moved its folder"));
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents.as_bytes())?;
    file.persist(path).map(drop).map_err(Into::into)
}

fn agent_path(extra_path: &[PathBuf]) -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let folders = extra_path.iter().cloned().chain(std::env::split_paths(&inherited).map(|f| host::absolute(&f)));
    std::env::join_paths(folders).unwrap_or(inherited.clone())
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if self.keep {
            self.private.iter().for_each(|path| _ = fs::remove_file(path));
        } else {
            if let Some(skills) = &self.skills {
                self.spares.put_back(skills);
            }
            scratch::remove(&self.root);
        }
        if !self.tmp.starts_with(&self.root) {
            scratch::remove(&self.tmp);
        }
    }
}
