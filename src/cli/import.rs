use std::path::PathBuf;

use super::{Status, init, output};
use crate::diagnostic::Problems;
use crate::error::{Error, Result};
use crate::plan::loader::Loader;
use crate::plan::suite;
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
        let skill = self.skill.as_deref();
        let import = import::recognize(&self.file, skill, &mut Problems::default())?.ok_or_else(|| {
            Error::input(format!("{} is not an eval file", self.file.display()))
                .hint("import takes an evals.json or a trigger set, as .json")
        })?;
        // The file is checked as `validate` checks it, so that no spec is written which cannot run.
        let mut problems = Problems::default();
        let suite =
            suite::read_spec(&self.file, skill, &mut problems).map(|spec| Loader::default().suite(spec, &mut problems));
        if let Some(suite) = &suite {
            suite.check_tasks(&mut problems);
        }
        output::accepted(suite, &problems, &self.file)?;
        let path = self.output.unwrap_or_else(|| format!("{}.eval.yaml", import.name).into());
        let spec = import.to_yaml(&init::folder_of(&path), &mut Problems::default())?;
        if path.as_os_str() == "-" {
            return output::write(None, |out| out.write_all(spec.as_bytes())).map(|()| Status::Done);
        }
        init::create_spec(&path, &spec)
    }
}
