//! Runs the user's own `git`, apart from their repository and with no prompt.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use crate::base::{Blamed, Result, redact};
use crate::sys::process::{Command, Output};

pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Git sets these variables inside its hooks, and they would point our commands at the user's repository.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_SHALLOW_FILE"];

/// With no terminal and no dialog, neither git nor ssh can prompt. The user's `GIT_ASKPASS` or
/// `core.askPass` stays, since that is how a CI job often supplies its token.
const NO_PROMPTS: [(&str, &str); 4] =
    [("GIT_TERMINAL_PROMPT", "0"), ("SSH_ASKPASS", ""), ("SSH_ASKPASS_REQUIRE", "never"), ("GCM_INTERACTIVE", "never")];

/// The user's environment, less what would point git at another repository.
pub fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| !REPOSITORY_VARIABLES.iter().any(|v| name == v))
}

pub fn git(cwd: &Path, args: &[&str]) -> Command {
    Command::new("git", cwd).args(args).envs(inherited()).envs(NO_PROMPTS)
}

pub async fn run(command: Command) -> Result<Output> {
    command.output("", TIME_LIMIT).await.cannot("run git")
}

/// How git ended, and the first thing that it said.
pub fn complaint(output: &Output) -> String {
    let said = output.stderr.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    format!("git {}: {}", output.ending, redact::excerpt(said, 300))
}
