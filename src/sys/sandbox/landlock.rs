//! A policy as a ruleset of Landlock, which is part of Linux and needs no privilege.
//!
//! Its rules can only grant. So a folder that holds something hidden is granted entry by entry.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{io, thread};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::{Access, PathRule};

/// The oldest usable version of Landlock. Before it, a confined program could empty any file.
const OLDEST: ABI = ABI::V3;
/// The newest version of Landlock that is asked for. Features that a kernel lacks are left out.
const NEWEST: ABI = ABI::V9;

const DEVICES: [&str; 8] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];
/// The folder of shared memory, which browsers and Python's `multiprocessing` need.
const SHARED_MEMORY: &str = "/dev/shm";

/// The capabilities that root keeps. With others it could read any process's variables, or make a device for the disk.
const ROOTS_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// A ruleset binds the thread that takes it on, and that thread's children, for good. So each program is started
/// by a thread of its own, and the supervisor stays free for its next job.
pub fn spawn(rules: &[PathRule], command: &mut Command) -> io::Result<Child> {
    let start = || {
        restrict_this_thread(rules).map_err(|cause| io::Error::other(format!("Landlock is not available: {cause}")))?;
        drop_capabilities()?;
        command.spawn()
    };
    thread::scope(|scope| scope.spawn(start).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn restrict_this_thread(rules: &[PathRule]) -> Result<(), RulesetError> {
    // Some kernels with backported features claim to have scopes, and then reject them.
    let mut ruleset = new_ruleset(true).or_else(|_| new_ruleset(false))?;
    for (path, rights) in grants(rules) {
        ruleset = ruleset.add_rules(path_beneath_rules([path], rights))?;
    }
    ruleset.restrict_self().map(drop)
}

/// An empty ruleset. With scopes, signals and abstract sockets stay inside the sandbox.
fn new_ruleset(has_scopes: bool) -> Result<RulesetCreated, RulesetError> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let required = required.handle_access(AccessFs::from_all(OLDEST))?;
    let ruleset = required.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(NEWEST))?;
    if has_scopes { ruleset.scope(Scope::from_all(NEWEST))? } else { ruleset }.create()
}

fn drop_capabilities() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= ROOTS_CAPABILITIES;
    }
    Ok(set_capabilities(None, sets)?)
}

fn grants(rules: &[PathRule]) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
    let (read, write) = (AccessFs::from_read(NEWEST), AccessFs::from_all(NEWEST));
    let mut grants = Vec::from(DEVICES.map(|device| (device.into(), write)));
    // A browser writes to /proc to start its own sandbox. Root could change the kernel's settings there.
    let is_root = rustix::process::geteuid().is_root();
    grants.push(("/proc".into(), if is_root { read } else { read | AccessFs::WriteFile | AccessFs::Truncate }));
    // If it is in a rule, it holds the workspaces of other attempts too.
    if !rules.iter().any(|rule| rule.path().starts_with(SHARED_MEMORY)) {
        grants.push((SHARED_MEMORY.into(), write));
    }
    let hidden: Vec<_> = rules.iter().filter(|rule| rule.access == Access::None).map(PathRule::path).collect();
    for rule in rules {
        match rule.access {
            Access::Write => grants.push((rule.path().to_owned(), write)),
            Access::Read => {
                let is_inside = |path: &&Path| path.starts_with(rule.path());
                let hidden: Vec<_> = hidden.iter().copied().filter(is_inside).collect();
                grant_around(rule.path(), &hidden, &mut grants);
            }
            Access::None => {}
        }
    }
    grants
}

/// Grants the reading of all at `path` but `hidden`. Only the names of the files in those can still be listed.
fn grant_around(path: &Path, hidden: &[&Path], grants: &mut Vec<(PathBuf, BitFlags<AccessFs>)>) {
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        grants.push((path.to_owned(), AccessFs::from_read(NEWEST)));
    } else if !hidden.contains(&path) {
        grants.push((path.to_owned(), AccessFs::ReadDir.into()));
        // A rule for a link would be one for its target.
        let entries = path.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            grant_around(&entry.path(), hidden, grants);
        }
    }
}
