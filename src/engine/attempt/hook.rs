//! A task's scaffold, `setup`, `render` and `cleanup`.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::results::record::Phase;
use crate::sys::process::{COMMAND_NOT_FOUND, Command, Ending, Exit, Output, Process};
use crate::sys::workspace::Workspace;

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// The command that runs `script` in the workdir. Only `render` is confined, since it opens what the agent made.
pub fn command(script: &str, phase: Phase, workspace: &Workspace, spec_folder: &Path) -> io::Result<Command> {
    // As a file, a script of any length fits, and what it runs cannot swallow it from stdin.
    let file = workspace.root.join(format!("{phase}.sh"));
    std::fs::write(&file, script)?;
    Ok(match phase {
        Phase::Setup | Phase::Cleanup => workspace.hook_command("/bin/sh", spec_folder).args([file]),
        Phase::Render => workspace.script_command("/bin/sh", spec_folder)?.args([workspace.view.seen(&file)]),
    })
}

/// The jobs that `command` leaves in the background, such as a server for the agent, last until the process that is
/// added to `started` is ended.
pub async fn run(command: &io::Result<Command>, stop: &CancellationToken, started: &mut Vec<Process>) -> Output {
    let process = match command {
        Ok(command) => Process::spawn(command).await.map_err(|cause| cause.to_string()),
        Err(cause) => Err(cause.to_string()),
    };
    match process {
        Ok(process) => started.push_mut(process).finish("", TIME_LIMIT, stop).await,
        Err(cause) => {
            Output { ending: Ending::Exited(Exit::NotStarted(cause)), stdout: String::new(), stderr: String::new() }
        }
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
