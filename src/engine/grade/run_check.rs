//! A `run` check: puts its files into the workdir, and runs its command there.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::missing::{self, Surroundings};
use super::test_settings::{PACKAGE_FILE, TestSettings};
use crate::base::redact::Redactor;
use crate::base::{Blamed, Error, Result, host, text};
use crate::input::git::{Commit, file_kind};
use crate::input::spec;
use crate::sys::process::{Command, Ending, Exit, Output};
use crate::sys::sandbox::Denial;
use crate::sys::spool::{Spool, Spooled};
use crate::sys::template::Template;
use crate::sys::tree::Tree;
use crate::sys::workspace::{Workspace, disk};

const EVIDENCE_BYTES: usize = 3000;

/// What a check changes in the workdir before its command runs.
#[derive(Default)]
pub struct CheckFiles {
    pub sets: Vec<Arc<Spooled>>,
    /// The files that its commit has deleted.
    pub deleted: Vec<PathBuf>,
    pub settings: Vec<TestSettings>,
}

impl CheckFiles {
    /// The files and folders at `paths` as `commit` has them, for a workdir that was made from `start`. With no paths,
    /// they are all of the commit's tests, with their settings.
    pub async fn of_commit(commit: &Commit, paths: &[PathBuf], start: &Commit, spool: &mut Spool) -> Result<Self> {
        let wanted: BTreeSet<&Path> = paths.iter().map(PathBuf::as_path).collect();
        let is_wanted = |file: &PathBuf| match paths {
            [] => file_kind::is_test(file),
            _ => file.ancestors().any(|part| wanted.contains(part)),
        };
        let (files, others): (Vec<_>, Vec<_>) = commit.files().await?.into_iter().partition(is_wanted);
        if paths.is_empty() && files.is_empty() {
            let message = format!("{} has no file with the usual name of a test at {}", commit.repo, commit.id.short());
            return Err(Error::input(message).hint("name the tests under `files`"));
        }
        // A file may have become a folder, or a folder a file.
        let kept: BTreeSet<_> = files.iter().map(PathBuf::as_path).collect();
        let folders: BTreeSet<_> = files.iter().flat_map(|file| file.ancestors()).collect();
        let mut deleted = start.files().await?;
        deleted.retain(|file| {
            is_wanted(file) && !folders.contains(&**file) && !file.ancestors().any(|it| kept.contains(it))
        });
        if let Some(path) = paths.iter().find(|path| !files.iter().chain(&deleted).any(|file| file.starts_with(path))) {
            return Err(Error::input(format!("{} has no {} at {}", commit.repo, path.display(), commit.id.short())));
        }
        let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
        let (folder, mut tree) = (host::real(scratch.path()), Tree::default());
        commit.write_to(&folder, Some(&files)).await?;
        tree.add(&folder, Path::new(""))?;
        let settings = if paths.is_empty() { settings_among(others, commit).await? } else { Vec::new() };
        Ok(Self { sets: vec![Arc::new(spool.add(tree)?)], deleted, settings })
    }

    /// What a fingerprint holds of them.
    pub fn identity(&self) -> Value {
        let deleted: Vec<_> = self.deleted.iter().map(|path| path.to_string_lossy()).collect();
        json!([Vec::from_iter(self.sets.iter().map(|set| set.digest())), deleted, self.settings])
    }

    fn write_to(&self, folder: &Path, workdir: &Path) -> io::Result<()> {
        self.sets.iter().try_for_each(|set| set.write_to(folder))?;
        self.settings.iter().try_for_each(|settings| settings.restore(workdir, folder))
    }
}

/// The test settings of each `package.json` among the `files` of `commit`.
async fn settings_among(mut files: Vec<PathBuf>, commit: &Commit) -> Result<Vec<TestSettings>> {
    files.retain(|file| file.ends_with(PACKAGE_FILE) && file.to_str().is_some());
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
    let folder = host::real(scratch.path());
    commit.write_to(&folder, Some(&files)).await?;
    Ok(files.iter().filter_map(|file| TestSettings::read(&folder, file)).collect())
}

/// Where a check runs, and with what.
pub struct Runner<'a> {
    pub workspace: &'a Workspace,
    /// What the workdir was copied from.
    pub template: Option<&'a Template>,
    pub spec_folder: &'a Path,
    pub extra_path: &'a [PathBuf],
    pub env: Vec<(&'a String, &'a String)>,
    pub prompt: &'a str,
    /// Whether the agent has changed any file, and so may be why the command does not end.
    pub has_changes: bool,
    pub redactor: &'a Redactor,
}

pub struct Verdict {
    /// Whether the command succeeded. It is `None` if that says nothing of the agent's work.
    pub succeeded: Option<bool>,
    /// How the command ended, and the end of its output.
    pub evidence: String,
    pub denial: Option<Denial>,
}

impl Runner<'_> {
    pub async fn run(&self, script: &str, files: &CheckFiles, time_limit: Duration) -> Verdict {
        let placed = self.workspace.put_in_workdir(|folder| files.write_to(folder, &self.workspace.work));
        let verdict = match (placed, self.command(script, &files.deleted)) {
            (Ok(()), Ok(command)) => match command.output("", time_limit).await {
                Ok(output) => self.verdict(&command, &output),
                Err(cause) => Verdict::without_output(None, format!("it could not start: {cause}")),
            },
            // Only the agent could have made its workdir unfit for that.
            (Err(cause), _) => Verdict::without_output(Some(false), format!("its files could not be put in: {cause}")),
            (_, Err(cause)) => Verdict::without_output(None, format!("it could not start: {cause}")),
        };
        match disk::shortage(&self.workspace.work, [&*verdict.evidence].into_iter()) {
            Some(why) if verdict.succeeded != Some(true) => Verdict::without_output(None, why),
            _ => verdict,
        }
    }

    fn command(&self, script: &str, deleted: &[PathBuf]) -> io::Result<Command> {
        // The sandbox keeps this from following a link that the agent has made.
        let removal = |path: &PathBuf| format!("rm -rf -- {}; ", text::shell_word(&path.to_string_lossy()));
        let script = deleted.iter().map(removal).collect::<String>() + script;
        let spec_folder = spec::names_spec_folder(&script).then_some(self.spec_folder);
        let command = self.workspace.check_command("/bin/sh", self.extra_path, spec_folder)?;
        Ok(command.args(["-ec", &script]).envs(self.env.iter().copied()))
    }

    fn verdict(&self, command: &Command, output: &Output) -> Verdict {
        let said = output.last_words(self.redactor, EVIDENCE_BYTES);
        let lacking = self.lacking(output);
        let succeeded = match output.ending {
            Ending::Exited(Exit::Code(0)) => Some(true),
            Ending::Exited(Exit::Code(_)) if lacking.is_none() => Some(false),
            _ => (self.has_changes && output.ending.is_a_hang_or_a_crash()).then_some(false),
        };
        let summary = lacking.map_or_else(|| output.ending.to_string(), |lacking| format!("needs {lacking}"));
        let evidence =
            format!("it {}\n{}", self.redactor.cleaned(summary), if output.succeeded() { "" } else { &said });
        let denial = if output.succeeded() { None } else { command.denial(&said) };
        Verdict { succeeded, evidence: evidence.trim_end().to_owned(), denial }
    }

    /// The program or the module for lack of which the command failed, unless the agent has removed it.
    fn lacking(&self, output: &Output) -> Option<String> {
        let surroundings = Surroundings { workspace: self.workspace, prompt: self.prompt, code: None };
        let lacking = missing::own_dependency(output, &surroundings).filter(|_| !output.succeeded())?;
        let removed = self.template.and_then(|template| template.names_missing_in(&self.workspace.work).ok());
        let is_named =
            |name: &Path| name.file_stem().is_some_and(|stem| lacking.contains(&format!("`{}`", stem.display())));
        (!removed.iter().flatten().any(|name| is_named(name.as_ref()))).then_some(lacking)
    }
}

impl Verdict {
    fn without_output(succeeded: Option<bool>, evidence: String) -> Self {
        Self { succeeded, evidence, denial: None }
    }
}
