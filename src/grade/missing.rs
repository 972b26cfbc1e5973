//! Tells an assert that lacks something of its own from one that finds the agent's work wanting.

use std::path::Path;

use crate::sys::process::{COMMAND_NOT_FOUND, Ending, Exit, Output};
use crate::text;

/// What it takes to tell whose a missing thing is.
pub struct Surroundings<'a> {
    pub workdir: &'a Path,
    /// What the agent was asked for. A module or a program that it was to write is named there.
    pub prompt: &'a str,
    /// The assert's code, if it is Python.
    pub code: Option<&'a str>,
}

/// The module or the program for want of which the assert died, unless that was the agent's to provide.
pub fn own_dependency(output: &Output, Surroundings { workdir, prompt, code }: &Surroundings) -> Option<String> {
    let last = output.stderr.trim_end().lines().last()?;
    if output.ending == Ending::Exited(Exit::Code(COMMAND_NOT_FOUND)) {
        let complaint = last.strip_suffix(": command not found").or(last.strip_suffix(": not found"))?;
        let program = complaint.rsplit(' ').next()?;
        // A shell's complaint starts with the path of the script that wanted the program.
        let is_agents = program.contains('/') || last.starts_with("./") || last.starts_with(workdir.to_str()?);
        return (!is_agents).then(|| format!("the program `{program}`"));
    }
    let is_missing = last.starts_with("ModuleNotFoundError: ") || last.contains("python");
    let (_, quoted) = last.split_once(": No module named ").filter(|_| is_missing)?;
    let module = quoted.trim_start_matches('\'').split(['\'', '.', ';']).next()?;

    let frames = output.stderr.lines().filter_map(|line| line.trim_start().strip_prefix("File \"")?.split('"').next());
    let in_agents_code = frames
        .filter(|file| !file.starts_with('<'))
        .map(Path::new)
        .any(|file| file.is_relative() || file.starts_with(workdir));
    // Python looks in the workdir only if it is told to.
    let can_import_work = code.is_none_or(|code| code.contains("sys.path") || code.contains("subprocess"));
    let is_agents =
        in_agents_code || (can_import_work && (text::has_word(prompt, module) || workdir.join(module).exists()));
    (!is_agents).then(|| format!("the Python module `{module}`"))
}
