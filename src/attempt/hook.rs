//! A task's scaffold, `setup`, `render` and `cleanup`.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::sys::process::{COMMAND_NOT_FOUND, Command, Ending, Exit, Output, Process};
use crate::sys::workspace::Workspace;

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Runs `script` in the workdir. The jobs that it leaves in the background, such as a server for
/// the agent, last until the process that is added to `started` is ended.
pub async fn run(
    script: &str,
    workspace: &Workspace,
    spec_folder: &Path,
    stop: &CancellationToken,
    started: &mut Vec<Process>,
) -> Output {
    // As a file, a script of any length fits, and what it runs cannot swallow it from stdin.
    let file = workspace.root.join(format!("hook-{}.sh", started.len()));
    let command = workspace.step_command("/bin/sh", spec_folder).args([&file]);
    finish(std::fs::write(&file, script).map(|()| command), stop, started).await
}

/// The same for a scaffold, which runs where it is so that it finds the files beside it.
pub async fn run_scaffold(
    script: &Path,
    workspace: &Workspace,
    stop: &CancellationToken,
    started: &mut Vec<Process>,
) -> Output {
    finish(workspace.scaffold_command(script), stop, started).await
}

async fn finish(command: io::Result<Command>, stop: &CancellationToken, started: &mut Vec<Process>) -> Output {
    match async { Process::spawn(&command?).await }.await {
        Ok(process) => started.push_mut(process).finish("", TIME_LIMIT, stop).await,
        Err(cause) => Output {
            ending: Ending::Exited(Exit::NotStarted(cause.to_string())),
            stdout: String::new(),
            stderr: String::new(),
        },
    }
}

/// The status that a shell would give for `ending`.
pub fn exit_code(ending: &Ending) -> i32 {
    match ending {
        Ending::Exited(Exit::Code(code)) => *code,
        Ending::Exited(Exit::Signal(signal)) => 128 + signal,
        Ending::Exited(Exit::NotStarted(_)) => COMMAND_NOT_FOUND,
        Ending::TimedOut(_) | Ending::Cancelled => 124,
    }
}
