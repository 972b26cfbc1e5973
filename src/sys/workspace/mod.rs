//! An attempt's home, workdir, temp folder and environment.

mod commands;
pub mod disk;
pub mod isolation;
mod spares;
pub mod temp_paths;
mod tools;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use walkdir::WalkDir;

use crate::base::{Blamed, Error, Result, digest, host};
use crate::sys::sandbox::programs::Finder;
use crate::sys::sandbox::{Access, Policy, Sandbox, View};
use crate::sys::scratch::{self, PrivateFiles, Scratch};
use crate::sys::template::{Copied, Marks, Template};
use crate::sys::untrusted;
use spares::Spares;
use tools::Tools;

/// The folder of a workspace that stands in for `/tmp` in the sandbox.
const PRIVATE_TMP: &str = "slash-tmp";

/// A socket's path may have only 104 bytes on macOS, and programs make theirs in the temp folder.
/// Workspaces under a longer path than this get their temp folders elsewhere.
const LONGEST_PARENT: usize = 32;

/// The folder that holds all the workspaces of one run.
pub struct Workspaces {
    shared: Arc<Shared>,
    scratch: Scratch,
    /// Holds the workspaces' temp folders, if the path of `scratch` is too long for that.
    short_scratch: Option<Scratch>,
    made: AtomicU64,
    /// What made the usual temp folder unfit, if anything did.
    pub avoided: Option<PathBuf>,
    /// The sandbox of every workspace that is not given its own. `None` if nothing is confined.
    pub sandbox: Option<Arc<Sandbox>>,
}

/// What all the workspaces of a run use.
struct Shared {
    tools: Tools,
    spare_skills: Spares<()>,
    spare_workdirs: Spares<Marks>,
    /// Set if the workspaces are kept.
    private_files: Option<PrivateFiles>,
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
        // An agent can find this name in its list of mounts, so it does not say whose it is.
        let scratch = Scratch::new(&parent, "run-");
        let scratch = scratch.cannot(format_args!("make a workspace in {}", parent.display()))?;
        let private_files = keep.then(|| scratch.keep()).transpose().cannot("keep the workspaces")?;
        let is_long = parent.as_os_str().len() > LONGEST_PARENT;
        let short_scratch = if is_long { Scratch::new(&host::real("/tmp".as_ref()), "tmp-").ok() } else { None };
        let spare_skills = Spares::new(scratch.path().join("spare-skills")).cannot("make a workspace")?;
        let spare_workdirs = Spares::new(scratch.path().join("spare-workdirs")).cannot("make a workspace")?;
        let shared = Arc::new(Shared { tools: Tools::of_the_user(), spare_skills, spare_workdirs, private_files });
        Ok(Self { shared, scratch, short_scratch, made: AtomicU64::new(0), avoided, sandbox: None })
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// The folders that hold the workspaces of other attempts and other runs.
    pub fn shared_folders(&self) -> impl Iterator<Item = PathBuf> {
        let own = [Some(&self.scratch), self.short_scratch.as_ref()].into_iter().flatten();
        own.flat_map(|scratch| scratch.path().ancestors().take(2)).map(Path::to_owned)
    }

    /// Lets `policy` read the user's version managers and packages, which agents are led to.
    pub fn allow_tools(&self, policy: &mut Policy) {
        self.shared.tools.allow_in(policy);
    }

    /// A workspace for an agent that is being measured, with its sandbox and that of its assert and `render`.
    pub fn for_subject(&self, agent: Option<Arc<Sandbox>>, scripts: Option<Arc<Sandbox>>) -> Result<Workspace> {
        self.make(self.shared.private_files.is_some(), agent, scripts)
    }

    /// A workspace for any other call, which is never kept.
    pub fn for_side_call(&self, sandbox: Option<Arc<Sandbox>>) -> Result<Workspace> {
        self.make(false, sandbox, None)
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

    fn make(&self, keep: bool, sandbox: Option<Arc<Sandbox>>, scripts: Option<Arc<Sandbox>>) -> Result<Workspace> {
        // The agent may be told this path, so it says nothing of the task.
        let number = self.made.fetch_add(1, Ordering::Relaxed).to_string();
        let root = self.path().join(&number);
        let [home, work] = ["home", "work"].map(|name| root.join(name));
        let tmp = self.short_scratch.as_ref().map_or_else(|| root.join("tmp"), |short| short.path().join(number));
        let sandbox = sandbox.or_else(|| self.sandbox.clone());
        let mut own = Policy::default();
        [&home, &work, &tmp].into_iter().for_each(|folder| own.allow_real(folder.clone(), Access::Write));
        let is_moved = sandbox.is_some() && sandbox.iter().chain(&scripts).all(|it| it.can_move(&[&root, &tmp]));
        let workspace = Workspace {
            view: if is_moved { View::neutral(&root, &tmp) } else { View::default() },
            root,
            home,
            work,
            tmp,
            keep,
            script_sandbox: scripts.or_else(|| sandbox.clone()),
            sandbox,
            own,
            temp_links: Vec::new(),
            shared: Arc::clone(&self.shared),
            private: Vec::new(),
            skills: None,
            copied: None,
        };
        let private_tmp = workspace.sandbox.as_ref().map(|_| workspace.root.join(PRIVATE_TMP));
        for folder in
            [&workspace.root, &workspace.home, &workspace.work, &workspace.tmp].into_iter().chain(&private_tmp)
        {
            fs::create_dir(folder).cannot(format_args!("make the workspace {}", folder.display()))?;
        }
        Ok(workspace)
    }
}

/// The folders of one attempt or call. They are removed on drop; a workspace that is kept loses only its private files.
///
/// Its fields are the real paths. Any path that is given to a confined program must go through [`Self::view`].
pub struct Workspace {
    pub view: View,
    pub root: PathBuf,
    pub home: PathBuf,
    pub work: PathBuf,
    pub tmp: PathBuf,
    keep: bool,
    sandbox: Option<Arc<Sandbox>>,
    script_sandbox: Option<Arc<Sandbox>>,
    /// What this workspace adds to both sandboxes.
    own: Policy,
    /// The links that it has made in the machine's temp folders.
    temp_links: Vec<PathBuf>,
    shared: Arc<Shared>,
    /// The folder in which skills were installed.
    skills: Option<PathBuf>,
    /// Set if the workdir is a copy of a template.
    copied: Option<Copied>,
    private: Vec<PathBuf>,
}

impl Workspace {
    pub fn is_confined(&self) -> bool {
        self.sandbox.is_some()
    }

    /// The path at which the agent finds its home.
    pub fn seen_home(&self) -> PathBuf {
        self.view.seen(&self.home)
    }

    /// The path at which the agent finds its workdir.
    pub fn seen_work(&self) -> PathBuf {
        self.view.seen(&self.work)
    }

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
        self.shared.spare_skills.install(skills, &folder)
    }

    /// Makes the workdir a copy of `template`. If hooks are to use its tools too, those must know it by its real path.
    pub fn copy_template(&mut self, template: &Template, has_hooks: bool) -> io::Result<()> {
        let seen_as = if has_hooks { self.work.clone() } else { self.seen_work() };
        let copied = self.shared.spare_workdirs.copy(template, &self.work, &seen_as)?;
        if has_hooks {
            self.view.link_real_paths();
        }
        self.allow_programs(&copied.outside_links);
        self.copied = Some(copied);
        Ok(())
    }

    /// Whether the workdir would still work in another workspace.
    pub fn is_workdir_movable(&self) -> bool {
        self.copied.as_ref().is_none_or(|copied| !copied.has_own_path && copied.outside_links.is_empty())
    }

    /// Has `write` fill an empty folder, and moves those files into the workdir, over whatever stands in their way.
    pub fn put_in_workdir(&self, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let staging = Scratch::new(&self.root, "files-")?;
        let [new, old] = ["new", "old"].map(|name| staging.path().join(name));
        fs::create_dir(&new)?;
        fs::create_dir(&old)?;
        write(&new)?;
        untrusted::move_into(&new, &self.work, &old)
    }

    /// Writes a file under the home that may hold credentials, and gives the path at which the agent finds it.
    pub fn write_private(&mut self, name: &str, contents: impl AsRef<[u8]>) -> Result<String> {
        let path = self.private_path(name)?;
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.home))?;
            let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
            file.write_all(contents.as_ref())
        };
        write().cannot(format_args!("write {}", path.display()))?;
        Ok(self.view.seen(&path).display().to_string())
    }

    /// Makes a link under the home to a file or a folder of the user's that may hold credentials.
    pub fn link_private(&mut self, name: &str, target: &Path) -> Result<()> {
        let path = self.private_path(name)?;
        self.allow(target, Access::Read);
        let made =
            fs::create_dir_all(path.parent().unwrap_or(&self.home)).and_then(|()| symlink(host::real(target), &path));
        made.cannot(format_args!("make the link {}", path.display()))
    }

    /// A path under the home that does not outlast the workspace, even if that is kept.
    fn private_path(&mut self, name: &str) -> Result<PathBuf> {
        let path = self.home.join(name);
        if let Some(list) = &self.shared.private_files {
            list.add(&path).cannot("keep the workspace")?;
        }
        self.private.push(path.clone());
        Ok(path)
    }

    /// Lets the agent and the scripts use `path`.
    pub fn allow(&mut self, path: &Path, access: Access) {
        self.own.allow(path, access);
    }

    /// Lets the agent and the scripts read `path`, which a variable holds, unless it is private.
    pub fn allow_named(&mut self, path: &Path) {
        if self.sandbox.as_ref().is_some_and(|sandbox| sandbox.policy.may_be_named(path)) {
            self.allow(path, Access::Read);
        }
    }

    /// Lets the agent and the scripts read `paths` and, where one is a program, all that it needs.
    pub fn allow_programs(&mut self, paths: &[PathBuf]) {
        let Some(sandbox) = self.sandbox.as_ref().filter(|_| !paths.is_empty()) else { return };
        let mut policy = sandbox.policy.clone();
        policy.extend(&self.own);
        paths.iter().for_each(|path| policy.allow(path, Access::Read));
        let mut finder = Finder::new(&mut policy);
        paths.iter().for_each(|path| finder.add_if_program(path));
        self.own = policy.beyond(&sandbox.policy);
    }

    /// Lets the agent and the scripts use what `setup` has left: links out of the workdir, and its real paths.
    /// A job that it has left running may be a server, which could not follow any other paths.
    pub fn allow_what_setup_left(&mut self, has_left_a_job: bool) {
        if has_left_a_job {
            self.view = View::default();
        }
        self.view.link_real_paths();
        let entries = self.sandbox.iter().flat_map(|_| WalkDir::new(&self.work)).flatten();
        let links = entries.filter(|entry| entry.path_is_symlink()).map(walkdir::DirEntry::into_path);
        self.allow_programs(&Vec::from_iter(links.filter(|link| !host::real(link).starts_with(&self.root))));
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

impl Drop for Workspace {
    fn drop(&mut self) {
        for link in self.temp_links.iter().filter(|link| temp_paths::is_our_link(link)) {
            let _ = fs::remove_file(link);
        }
        if self.keep {
            self.private.iter().for_each(|path| _ = fs::remove_file(path));
        } else {
            if let Some(skills) = &self.skills {
                self.shared.spare_skills.put_back(skills, ());
            }
            if let Some(copied) = self.copied.take() {
                self.shared.spare_workdirs.put_back(&self.work, copied.marks);
            }
            scratch::remove(&self.root);
        }
        if !self.tmp.starts_with(&self.root) {
            scratch::remove(&self.tmp);
        }
    }
}
