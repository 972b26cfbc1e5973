//! Tells an assert that lacks something of its own from one that finds the agent's work wanting.

use std::path::Path;

use crate::base::text;
use crate::sys::process::{COMMAND_NOT_FOUND, Ending, Exit, Output};
use crate::sys::workspace::Workspace;

/// What it takes to tell whose a missing thing is.
pub struct Surroundings<'a> {
    pub workspace: &'a Workspace,
    /// What the agent was asked for. A module that it was to write may be named there.
    pub prompt: &'a str,
    /// The assert's code, if it is Python.
    pub code: Option<&'a str>,
}

/// The module or the program whose absence made the assert fail, unless that was the agent's to provide.
pub fn own_dependency(output: &Output, surroundings: &Surroundings) -> Option<String> {
    let last_line = output.stderr.trim_end().lines().last()?;
    let frames = output.stderr.lines().filter_map(|line| line.trim_start().strip_prefix("File \"")?.split('"').next());
    let frames: Vec<_> = frames.filter(|file| *file == "<assert>" || !file.starts_with('<')).collect();
    let workspace = surroundings.workspace;
    let is_agents = |file: &&str| !file.starts_with(['/', '<']) || is_in_workdir(file, workspace);
    if frames.iter().any(is_agents) {
        return None;
    }
    // With no frame of its own, the complaint is from a program that the assert started.
    let code = surroundings.code.filter(|_| !frames.is_empty());
    let program = missing_program(last_line, &output.ending, code, workspace);
    let module = || missing_module(last_line, code, surroundings);
    let describe_module = |name: &str| match workspace.work.join(format!("{name}.py")).exists() {
        true => format!("the workdir on its `sys.path`, in order to import `{name}`"),
        false => format!("the Python module `{name}`, which is not installed"),
    };
    program
        .map(|name| format!("the program `{name}`, which is not installed"))
        .or_else(|| module().map(describe_module))
}

fn is_in_workdir(path: &str, workspace: &Workspace) -> bool {
    workspace.view.real(Path::new(path)).starts_with(&workspace.work)
}

fn missing_program<'a>(line: &'a str, ending: &Ending, code: Option<&str>, workspace: &Workspace) -> Option<&'a str> {
    let program = if *ending == Ending::Exited(Exit::Code(COMMAND_NOT_FOUND)) {
        let complaint = line.strip_suffix(": command not found").or(line.strip_suffix(": not found"))?;
        // A shell's complaint starts with the path of the script that wanted the program.
        let script = line.split(':').next()?;
        let is_of_the_work =
            is_in_workdir(script, workspace) || !script.starts_with('/') && workspace.work.join(script).is_file();
        complaint.rsplit(' ').next().filter(|_| !is_of_the_work)?
    } else {
        // Python has the same words for a file that it cannot open, so the name must start a command's list.
        let name = line.strip_prefix("FileNotFoundError: [Errno 2] No such file or directory: ")?.trim_matches('\'');
        let code = code?.replace('"', "'").replace(char::is_whitespace, "");
        let starts = ["run", "call", "output", "Popen"].map(|function| format!("{function}(['{name}'"));
        starts.iter().any(|start| code.contains(start)).then_some(name)?
    };
    (!program.contains('/')).then_some(program)
}

fn missing_module<'a>(line: &'a str, code: Option<&str>, surroundings: &Surroundings) -> Option<&'a str> {
    let is_missing = line.starts_with("ModuleNotFoundError: ") || line.contains("python");
    let (_, quoted) = line.split_once(": No module named ").filter(|_| is_missing)?;
    let module = quoted.trim_start_matches('\'').split(['\'', '.', ';']).next()?;
    let is_agents = match code {
        // An assert finds the agent's modules only once it has added the workdir to its path.
        Some(code) => code.split_once("sys.path").is_some_and(|(before, after)| {
            let adds_workdir =
                !after.lines().next().is_some_and(|it| it.contains("SPEC_DIR") || it.contains("__file__"));
            adds_workdir && !text::has_word(before, module)
        }),
        None => text::has_word(surroundings.prompt, module) || surroundings.workspace.work.join(module).exists(),
    };
    (!is_agents).then_some(module)
}
