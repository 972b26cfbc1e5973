//! Chooses how agents are confined on this machine, by trying it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::{Blamed, Error, Result, host, log, text};
use crate::sys::process::Command;
use crate::sys::sandbox::{Access, Isolation, Policy, Sandbox, View};

const VARIABLE: &str = "CALIPER_SANDBOX";
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Writes to the workdir, and tries to read and to write the file that it is given.
const TRIAL: &str =
    r#"echo written > inside || exit; (read -r line < "$1" && echo "$line"; echo >> "$1") 2>&-; exit 0"#;
const SECRET: &str = "secret\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Strongest,
    Only(Isolation),
    Off,
}

impl Choice {
    /// What `CALIPER_SANDBOX` asks for.
    pub fn of_the_environment() -> Result<Self> {
        let Some(value) = host::var(VARIABLE) else { return Ok(Self::Strongest) };
        let is = |name: &str| value.trim().eq_ignore_ascii_case(name);
        match Isolation::OF_THIS_SYSTEM.iter().find(|isolation| is(&isolation.to_string())) {
            Some(isolation) => Ok(Self::Only(*isolation)),
            None if is("on") => Ok(Self::Strongest),
            None if is("off") => Ok(Self::Off),
            None => {
                let kinds = text::list(Isolation::OF_THIS_SYSTEM).to_lowercase();
                Err(Error::environment(format!("{VARIABLE} is `{value}`"))
                    .hint(format!("use one of: on, off, {kinds}")))
            }
        }
    }
}

/// A sandbox with the strongest isolation that `choice` admits and that is shown to work. The trials are made in `scratch`.
pub async fn choose(choice: Choice, policy: Policy, scratch: &Path) -> Result<Sandbox> {
    let mut reasons = Vec::new();
    let is_admitted = |isolation: &&Isolation| choice == Choice::Strongest || choice == Choice::Only(**isolation);
    for &isolation in Isolation::OF_THIS_SYSTEM.iter().filter(is_admitted) {
        let Ok(launcher) = isolation.launcher().map_or(Ok(PathBuf::new()), which::which) else {
            reasons.push(format!("{isolation} is not installed"));
            continue;
        };
        let sandbox =
            Sandbox { isolation, launcher: host::absolute(&launcher), policy: policy.clone(), has_local_server: false };
        match flaw_of(&sandbox, scratch).await.cannot("try the sandbox")? {
            None => return Ok(sandbox),
            Some(flaw) => reasons.push(format!("{isolation} {flaw}")),
        }
        log::debug(reasons.join("; "));
    }
    let message = format!("agents cannot be confined on this machine: {}", reasons.join("; "));
    Err(Error::environment(message).hint(format!(
        "{}. If this is a throwaway container or virtual machine, pass --no-sandbox or set {VARIABLE}=off",
        remedy()
    )))
}

/// Why `sandbox` is of no use, if a program cannot work in it or can get out.
async fn flaw_of(sandbox: &Sandbox, scratch: &Path) -> std::io::Result<Option<String>> {
    let folder = tempfile::Builder::new().prefix("trial-").tempdir_in(scratch)?;
    let [work, tmp, secret] = ["work", "tmp", "secret"].map(|name| folder.path().join(name));
    fs::create_dir(&work)?;
    fs::create_dir(&tmp)?;
    fs::write(&secret, SECRET)?;
    let mut own = Policy::default();
    own.allow(&work, Access::Write);
    let mut command = Command::new("/bin/sh", &work).args(["-c", TRIAL, "sh"]).args([&secret]);
    command.confinement = Some(sandbox.confinement(&own, &tmp, &View::default()));
    let output = command.output("", TIME_LIMIT).await?;

    let has_escaped = output.stdout.contains(SECRET) || fs::read_to_string(&secret)? != SECRET;
    Ok(if !output.succeeded() || !work.join("inside").exists() {
        Some(format!("{} {}", output.ending, text::excerpt(&output.stderr, 200)).trim_end().to_owned())
    } else if has_escaped && sandbox.policy.access(&secret) == Access::None {
        Some("let a program out".to_owned())
    } else {
        None
    })
}

fn remedy() -> &'static str {
    let is_restricted = fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").is_ok_and(|on| on == b"1\n");
    if cfg!(target_os = "macos") {
        "one sandbox cannot start inside another, so run caliper from an ordinary terminal, and not from an agent's shell"
    } else if ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()) {
        "a container needs a host with Linux 6.2 or later and Landlock turned on"
    } else if which::which("bwrap").is_err() {
        "install your distribution's `bubblewrap` package, or use Linux 6.2 or later with Landlock turned on"
    } else if is_restricted {
        "let bubblewrap make user namespaces: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    } else {
        "allow user namespaces, which bubblewrap needs, or use Linux 6.2 or later with Landlock turned on"
    }
}
