use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Status, output};
use crate::diagnostic::Problems;
use crate::error::{Blamed, Error, Result};
use crate::skill::{AnswerKey, Origin, Skill, rivals};
use crate::spec::starter;
use crate::sys::host;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A SKILL.md or its folder
    #[arg(default_value = ".")]
    skill: PathBuf,
    /// Where to write the spec [default: NAME.eval.yaml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let mut problems = Problems::default();
        let skill = Skill::load(&self.skill, Origin::Path, &AnswerKey::default(), None, &mut problems);
        let skill = output::accepted(skill, &problems, &self.skill)?;
        let path = self.output.unwrap_or_else(|| format!("{}.eval.yaml", skill.name()).into());
        let mut neighbours = rivals::of(&skill);
        neighbours.truncate(starter::MOST_NEIGHBOURS);
        create_spec(&path, &starter::text(&skill, &neighbours, &folder_of(&path)))
    }
}

/// The folder that a spec at `path` would have its paths relative to.
pub fn folder_of(path: &Path) -> PathBuf {
    host::real(host::absolute(path).parent().unwrap_or(path))
}

/// Writes a new spec, never over a file that exists, and says what to do with it.
pub fn create_spec(path: &Path, spec: &str) -> Result<Status> {
    match File::create_new(path).and_then(|mut file| file.write_all(spec.as_bytes())) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            return Err(
                Error::input(format!("{} exists already", path.display())).hint("name another file with --output")
            );
        }
        written => written.cannot(format_args!("write {}", path.display()))?,
    }
    let name = path.to_string_lossy();
    output::note(&format!(
        "Wrote {name}. Edit it, then try it for free:\n  caliper run {} --rehearse",
        text::shell_word(&name)
    ));
    Ok(Status::Done)
}
