use std::path::{Path, PathBuf};

use super::{Status, flags, init, output};
use crate::base::diagnostic::Problems;
use crate::base::{Error, Result, host, text};
use crate::engine::plan::loader::Loader;
use crate::engine::plan::{read, search};
use crate::input::spec::cases::{self, Cases};
use crate::input::spec::{import, starter};

#[derive(clap::Args)]
pub struct Args {
    /// An eval file, or a plugin or a folder with cases of `claude plugin eval`
    #[arg(value_name = "PATH")]
    file: PathBuf,
    #[command(flatten)]
    tested: flags::EvalSkill,
    /// Where to write the spec, or - for stdout [default: NAME.eval.yaml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    /// The cases that the path is, or that the plugin there has.
    fn cases(&self) -> Option<(PathBuf, Cases)> {
        let mut found = if self.file.is_dir() { search::search(&self.file).specs } else { vec![self.file.clone()] };
        found.retain(|path| Cases::at(path).is_some());
        let (path, others) = found.split_first()?;
        if !others.is_empty() {
            let others = text::list(others.iter().map(|path| path.display()));
            let hint = "a spec has one set of plugins; import each of them by itself";
            output::warn(&format!("only {} is converted, and not {others}", path.display()), Some(hint));
        }
        Some((path.clone(), Cases::at(path)?))
    }

    /// It is checked as `validate` checks it, so that no spec is written which cannot run.
    fn check(&self, path: &Path) -> Result<()> {
        let mut problems = Problems::default();
        let spec = read::spec(path, self.tested.skill.as_deref(), &mut problems);
        let suite = spec.map(|spec| Loader::default().suite(spec, &mut problems));
        if let Some(suite) = &suite {
            suite.check_tasks(&mut problems);
        }
        output::accepted(suite, &problems, path).map(drop)
    }

    pub fn execute(self) -> Result<Status> {
        let target = |name: &str| self.output.clone().unwrap_or_else(|| format!("{name}.eval.yaml").into());
        let (source, path, spec) = if let Some((folder, cases)) = self.cases() {
            self.check(&folder)?;
            let path = target(&cases.name);
            let spec = cases.to_yaml(&host::folder_of(&path))?;
            (host::real(cases::folder_meant(&folder)), path, spec)
        } else {
            let import = import::recognize(&self.file, self.tested.skill.as_deref(), &mut Problems::default())?;
            let import = import.ok_or_else(|| {
                Error::input(format!("{} is not an eval file, and holds no case", self.file.display()))
                    .hint("import takes an evals.json, a trigger set, or a folder with cases of `claude plugin eval`")
            })?;
            self.check(&self.file)?;
            let path = target(&import.name);
            let spec = import.to_yaml(&host::folder_of(&path), &[], &mut Problems::default())?;
            (host::real(&self.file), path, spec)
        };
        let supersedes = starter::superseding([&host::written_from(&host::folder_of(&path), &source)]);
        init::create_spec(&path, &(supersedes + &spec))
    }
}
