//! A policy as the arguments of `bwrap`.
//!
//! The program's file system starts empty, and each rule is a mount. Where a readable folder holds something that must
//! stay out of sight, an empty one is mounted over that; the deeper of two mounts decides.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::{Access, Confinement, TEMP_FOLDERS};

/// Root keeps these capabilities, to unpack an archive and read a checkout that another user owns. Codex needs the last
/// to start a sandbox of its own. None of them can undo a mount.
const ROOTS_CAPABILITIES: [&str; 7] =
    ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETGID", "CAP_SETUID", "CAP_NET_BIND_SERVICE", "CAP_SETFCAP"];

pub fn arguments(confinement: &Confinement, cwd: &Path) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut add = |options: &str, values: &[&OsStr]| {
        words.extend(options.split(' ').map(OsString::from).chain(values.iter().map(OsString::from)));
    };
    // Without its own list of processes, the program could end the user's, or follow /proc/PID/cwd out of the sandbox.
    // Its own session lets a signal reach it and spare bwrap, which would exit before the program had its last word.
    add("--unshare-pid --unshare-ipc --new-session --cap-drop ALL --proc /proc --dev /dev", &[]);
    if rustix::process::geteuid().is_root() {
        ROOTS_CAPABILITIES.iter().for_each(|capability| add("--cap-add", &[capability.as_ref()]));
    }
    for folder in TEMP_FOLDERS {
        add("--bind", &[&confinement.private_tmp, folder.as_ref()]);
    }
    let seen = |path: &Path| confinement.view.seen(path).into_os_string();
    let mut emptied = vec![OsString::from("/")];
    for rule in &confinement.rules {
        let (path, place) = (rule.path().as_os_str(), seen(rule.path()));
        match rule.access {
            Access::Write if Path::new(&place).starts_with("/dev") => add("--dev-bind-try", &[path, &place]),
            Access::Write => add("--bind-try", &[path, &place]),
            Access::Read => add("--ro-bind-try", &[path, &place]),
            Access::None if rule.path().is_dir() => add("--tmpfs", &[emptied.push_mut(place)]),
            Access::None if rule.path().exists() => add("--ro-bind /dev/null", &[&place]),
            Access::None => {}
        }
    }
    for (link, target) in confinement.links.iter().filter(|(link, _)| !is_left_in_tmp(confinement, link.as_ref())) {
        add("--symlink", &[&seen(target.as_ref()), link]);
    }
    emptied.iter().for_each(|folder| add("--remount-ro", &[folder]));
    add("--chdir", &[&seen(cwd), "--".as_ref()]);
    words
}

/// Whether an earlier program of the same attempt has left `link` in its `/tmp`. Older versions of bwrap would stop at it.
fn is_left_in_tmp(confinement: &Confinement, link: &Path) -> bool {
    let mut inside = TEMP_FOLDERS.iter().filter_map(|folder| link.strip_prefix(folder).ok());
    inside.any(|rest| Path::new(&confinement.private_tmp).join(rest).symlink_metadata().is_ok())
}
