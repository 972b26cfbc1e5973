//! `--sandbox`: what an agent can see of the machine, enforced by bubblewrap.
//!
//! The agent's file system starts empty. It gains the system's folders and the programs that it
//! needs, read-only, and its own workspace. Where one of those holds something that must stay out
//! of sight, an empty folder is mounted over that; the deeper of two mounts decides.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Workspace;
use crate::error::{Blamed, Error, Result};
use crate::sys::host;
use crate::sys::process::Command;
use crate::text;

/// The folder of a workspace that its agent, hooks and asserts all see as `/tmp`.
pub const PRIVATE_TMP: &str = "slash-tmp";

const SYSTEM: [&str; 12] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/sys",
    "/snap",
    "/run/current-system",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mount {
    ReadOnly,
    Empty,
}

pub struct Sandbox {
    bwrap: PathBuf,
    /// Sorted by path, which puts a folder before all that is in it.
    mounts: BTreeMap<PathBuf, Mount>,
    /// What hooks and asserts would lose along with the machine's `/tmp`.
    under_tmp: Vec<PathBuf>,
}

impl Sandbox {
    /// `programs` must be able to start, `needed` must be readable, and `hidden` must not be.
    pub async fn new(programs: &[PathBuf], needed: &[PathBuf], hidden: &[PathBuf]) -> Result<Self> {
        let bwrap = usable_bwrap().await?;
        let hidden: Vec<_> = hidden.iter().map(|path| host::real(path)).filter(|path| path.is_dir()).collect();
        let mut shown: Vec<PathBuf> = SYSTEM.map(PathBuf::from).into();
        shown.push(host::real("/etc/resolv.conf".as_ref()));
        shown.extend(needed.iter().map(|path| host::real(path)));
        shown.extend(programs.iter().flat_map(|program| installation(program, &hidden)));

        let mut mounts = BTreeMap::new();
        for path in shown.iter().filter(|path| path.exists()) {
            mounts.insert(path.clone(), Mount::ReadOnly);
        }
        for path in hidden.iter().filter(|path| shown.iter().any(|shown| path.starts_with(shown))) {
            mounts.insert(path.clone(), Mount::Empty);
        }
        // A link inside a mounted folder is already there, and cannot be mounted over.
        let inherited =
            |path: &Path| path.ancestors().skip(1).find_map(|above| mounts.get(above)) == Some(&Mount::ReadOnly);
        let mounts = mounts.iter().filter(|(path, mount)| **mount == Mount::Empty || !inherited(path));
        let mounts = mounts.map(|(path, mount)| (path.clone(), *mount)).collect();

        let on_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let top = |path: &PathBuf| Some(Path::new("/tmp").join(path.strip_prefix("/tmp").ok()?.iter().next()?));
        let mut under_tmp: Vec<_> =
            hidden.iter().chain(&shown).chain(&on_path).filter_map(top).filter(|p| p.is_dir()).collect();
        under_tmp.sort();
        under_tmp.dedup();
        Ok(Self { bwrap, mounts, under_tmp })
    }

    /// The words to put in front of the agent's command.
    pub(super) fn around_agent(&self, workspace: &Workspace) -> Vec<OsString> {
        let mut words = Words::new(&self.bwrap);
        // Without its own process list, the agent could follow /proc/PID/cwd out of the sandbox.
        words.add(&["--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"], &[]);
        words.add(&["--bind"], &[&workspace.root.join(PRIVATE_TMP), "/tmp".as_ref()]);
        for (path, mount) in &self.mounts {
            match mount {
                Mount::ReadOnly => words.add(&["--ro-bind"], &[path, path]),
                Mount::Empty => words.add(&["--tmpfs"], &[path]),
            }
        }
        for folder in [&workspace.home, &workspace.work, &workspace.tmp] {
            words.add(&["--bind"], &[folder, folder]);
        }
        let emptied = self.mounts.iter().filter(|(_, mount)| **mount == Mount::Empty).map(|(path, _)| &**path);
        for path in emptied.chain([Path::new("/")]) {
            words.add(&["--remount-ro"], &[path]);
        }
        words.end(workspace)
    }

    /// The same for a hook or an assert, which sees the whole machine but shares the agent's `/tmp`.
    pub(super) fn around_step(&self, workspace: &Workspace) -> Vec<OsString> {
        let mut words = Words::new(&self.bwrap);
        words.add(&["--dev-bind", "/", "/", "--bind"], &[&workspace.root.join(PRIVATE_TMP), "/tmp".as_ref()]);
        for folder in self.under_tmp.iter().chain([&workspace.root, &workspace.tmp]) {
            words.add(&["--bind"], &[folder, folder]);
        }
        words.end(workspace)
    }
}

struct Words(Vec<OsString>);

impl Words {
    fn new(bwrap: &Path) -> Self {
        Self(vec![bwrap.into()])
    }

    fn add(&mut self, options: &[&str], paths: &[&Path]) {
        self.0.extend(options.iter().map(OsString::from).chain(paths.iter().map(OsString::from)));
    }

    fn end(mut self, workspace: &Workspace) -> Vec<OsString> {
        self.add(&["--chdir"], &[&workspace.work, "--".as_ref()]);
        self.0
    }
}

async fn usable_bwrap() -> Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        return Err(Error::environment("--sandbox needs bubblewrap, which exists only on Linux"));
    }
    let bwrap = which::which("bwrap").map_err(|_| {
        Error::environment("--sandbox needs bubblewrap, and `bwrap` is not on PATH")
            .hint("install your distribution's `bubblewrap` package")
    })?;
    let trial = ["--ro-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "/bin/sh", "-c", ":"];
    let output = Command::new(&bwrap, "/".as_ref()).args(trial).output("", Duration::from_secs(20)).await;
    let output = output.cannot("run bwrap")?;
    if !output.succeeded() {
        let said = text::excerpt(&output.stderr, 300);
        return Err(Error::environment(format!("--sandbox cannot be had here: bwrap {}: {said}", output.ending))
            .hint("bubblewrap needs user namespaces, which many containers and AppArmor profiles turn off"));
    }
    Ok(bwrap)
}

/// What `program` needs in order to start: each link on the way to it, its package, and the same
/// for its interpreter. A folder that is or holds a `hidden` one is narrowed to the file itself.
fn installation(program: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let hops = std::iter::successors(Some(host::absolute(program)), follow).take(8);
    let mut needed = Vec::new();
    for hop in hops {
        let (Some(folder), Some(name)) = (hop.parent().map(host::real), hop.file_name()) else { continue };
        let modules = folder.ancestors().filter(|above| above.ends_with("node_modules")).last();
        let prefix = folder.parent().filter(|above| {
            folder.ends_with("bin")
                && ["pyvenv.cfg", "include", "conda-meta"].iter().any(|mark| above.join(mark).exists())
        });
        // A version manager's shim needs the manager and its versions.
        let manager = folder.parent().filter(|_| folder.ends_with("shims"));
        let candidates = [modules, prefix, manager, Some(&folder)];
        let safe = candidates.into_iter().flatten().find(|wide| !hidden.iter().any(|hidden| hidden.starts_with(wide)));
        needed.push(safe.map_or_else(|| folder.join(name), Path::to_owned));
    }
    if !needed.iter().any(|folder| program.starts_with(folder)) {
        needed.push(host::absolute(program));
    }
    let inner = host::interpreter(program)
        .filter(|inner| host::interpreter(inner).is_none_or(|next| host::interpreter(&next).is_none()));
    needed.extend(inner.into_iter().flat_map(|inner| installation(&inner, hidden)));
    needed
}
