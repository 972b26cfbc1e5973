//! Asks Hermes's own code whom it would talk to. No command of Hermes prints that.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::backend::question::json_line;
use crate::agent::backend::{Cli, CliQuestion, variables};
use crate::base::{host, text};
use crate::sys::process::Output;

/// The Python that `program` runs in. Hermes's installer puts a shell script in front of the real one.
pub fn interpreter(program: &Path) -> Option<PathBuf> {
    let python = |script: &Path| host::interpreter(script).filter(|path| path.to_string_lossy().contains("python"));
    python(program).or_else(|| {
        let wrapper = text::read(program).ok()?;
        wrapper
            .split(['"', '\'', ' ', '\n'])
            .filter(|word| word.ends_with("/hermes"))
            .find_map(|path| python(path.as_ref()))
    })
}

pub fn question(cli: &dyn Cli) -> Option<CliQuestion> {
    // -I keeps the current folder out of the import path.
    let python = CliQuestion::to(interpreter(cli.program())?, &["-I", "-c", include_str!("probe.py")]);
    Some(CliQuestion { env: variables([("HERMES_DISABLE_LAZY_INSTALLS", "1")]), ..python })
}

/// What `probe.py` printed, or null.
pub fn answer(output: &Output) -> Value {
    json_line(output, |line| line.get("provider").is_some())
}
