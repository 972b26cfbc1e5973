use std::path::PathBuf;

use super::{Status, init, output};
use crate::diagnostic::Problems;
use crate::error::{Error, Result};
use crate::spec::import;

#[derive(clap::Args)]
pub struct Args {
    /// skill-creator's evals.json, or a trigger set
    file: PathBuf,
    /// The skill that it tests, where its place does not tell
    #[arg(long, value_name = "PATH")]
    skill: Option<PathBuf>,
    /// Where to write the spec, or - for stdout [default: NAME.eval.yaml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let mut problems = Problems::default();
        let import = import::recognize(&self.file, self.skill.as_deref(), &mut problems)?.ok_or_else(|| {
            Error::input(format!("{} is not an eval file", self.file.display()))
                .hint("import takes an evals.json or a trigger set, as .json")
        })?;
        let path = self.output.unwrap_or_else(|| format!("{}.eval.yaml", import.name).into());
        let spec = import.to_yaml(&init::folder_of(&path), &mut problems)?;
        output::show(&problems);
        if path.as_os_str() == "-" {
            return output::write(None, |out| out.write_all(spec.as_bytes())).map(|()| Status::Done);
        }
        init::create_spec(&path, &spec)
    }
}
