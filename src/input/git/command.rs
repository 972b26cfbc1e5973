//! Runs the user's own `git`, apart from their repository and with no prompt.

use std::path::Path;
use std::time::Duration;

use crate::base::{Blamed, Result, host, redact};
use crate::sys::process::{Command, Output};

pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// With no terminal and no dialog, neither git nor ssh can prompt. The user's `GIT_ASKPASS` or
/// `core.askPass` stays, since that is how a CI job often supplies its token.
const NO_PROMPTS: [(&str, &str); 4] =
    [("GIT_TERMINAL_PROMPT", "0"), ("SSH_ASKPASS", ""), ("SSH_ASKPASS_REQUIRE", "never"), ("GCM_INTERACTIVE", "never")];

pub fn git(cwd: &Path, args: &[&str]) -> Command {
    Command::new("git", cwd).args(args).envs(host::vars_apart_from_git()).envs(NO_PROMPTS)
}

pub async fn run(command: Command) -> Result<Output> {
    command.output("", TIME_LIMIT).await.cannot("run git")
}

/// For a quick question where there is no runtime.
pub fn run_at_once(cwd: &Path, args: &[&str]) -> std::io::Result<std::process::Output> {
    let mut git = std::process::Command::new("git");
    git.args(args).current_dir(cwd).env_clear().envs(host::vars_apart_from_git()).envs(NO_PROMPTS).output()
}

/// What git prints if it succeeds.
pub fn ask_at_once(cwd: &Path, args: &[&str]) -> Option<String> {
    String::from_utf8(run_at_once(cwd, args).ok().filter(|output| output.status.success())?.stdout).ok()
}

/// How git ended, and the first thing that it said.
pub fn complaint(output: &Output) -> String {
    let said = output.stderr.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    format!("git {}: {}", output.ending, redact::excerpt(said, 300))
}
