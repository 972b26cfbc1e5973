//! A task's `assert`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::missing::{self, Surroundings};
use crate::base::host::{self, Stamp};
use crate::base::redact::{self, Redactor};
use crate::base::{Blamed, Error, Result, text};
use crate::input::spec::{Assert, Task};
use crate::results::record::Detail;
use crate::sys::bundle::{self, Bundle};
use crate::sys::process::{Command, Ending, Exit, Output};
use crate::sys::sandbox::Denial;
use crate::sys::workspace::Workspace;

/// An assert gets as long as a turn does, and no less than this.
pub const LEAST_TIME: Duration = Duration::from_secs(30);
const EVIDENCE_BYTES: usize = 1500;

/// Prints the interpreter's own path, then exits 3 at the first piece of code that does not compile.
const COMPILE: &str = "
import json, sys
print(sys.executable)
for name, code in json.loads(sys.stdin.buffer.read()):
    try:
        compile(code, name, 'exec')
    except (SyntaxError, ValueError) as error:
        print(f'the assert of the task {name} does not compile: {error}')
        sys.exit(3)
";

/// The interpreter for the asserts of `tasks`, once it has compiled them all. `None` if none is Python.
pub async fn prepare(tasks: &[Task], spec_folder: &Path) -> Result<Option<PathBuf>> {
    let scripts = tasks
        .iter()
        .filter_map(|task| if let Some(Assert::Executable(path)) = &task.assert { Some(path) } else { None });
    for script in BTreeSet::from_iter(scripts) {
        check_script(script, spec_folder).await?;
    }
    let code = |task: &Task| Some((format!("`{}`", task.name.value), task.assert.as_ref()?.python()?.value.clone()));
    let sources: Vec<_> = tasks.iter().filter_map(code).collect();
    if sources.is_empty() {
        return Ok(None);
    }
    let name = host::var("CALIPER_PYTHON").unwrap_or_else(|| "python3".to_owned());
    let missing = |why: String| {
        Error::environment(format!("the asserts need Python, and `{name}` {why}"))
            .hint("install python3, or set CALIPER_PYTHON")
    };
    let python = host::absolute(&which::which(&name).map_err(|_| missing("was not found".into()))?);
    let command = Command::new(&python, spec_folder).args(["-I", "-c", COMPILE]).envs(std::env::vars_os());
    let output = command.output(&serde_json::json!(sources).to_string(), LEAST_TIME).await.cannot("run Python")?;
    let (executable, complaint) = output.stdout.split_once('\n').unwrap_or_default();
    match output.ending {
        // Going past a version manager's shim saves a tenth of a second on every assert.
        Ending::Exited(Exit::Code(0)) if host::var("CALIPER_PYTHON").is_none() && Path::new(executable).is_file() => {
            Ok(Some(executable.into()))
        }
        Ending::Exited(Exit::Code(0)) => Ok(Some(python)),
        Ending::Exited(Exit::Code(3)) => Err(Error::input(complaint.trim())),
        ending => Err(missing(format!("{ending}: {}", redact::excerpt(&output.stderr, 200)))),
    }
}

/// Refuses a script whose interpreter is missing or, if that is a shell, cannot parse it.
async fn check_script(script: &Path, spec_folder: &Path) -> Result<()> {
    let shown = host::shown(script);
    let Some(interpreter) = host::interpreter(script).filter(|program| program.is_file()) else {
        let is_script = text::read(script).is_ok_and(|text| text.starts_with("#!"));
        return if is_script {
            Err(Error::environment(format!("the program in the `#!` line of {shown} is not installed")))
        } else {
            Ok(())
        };
    };
    // The shell is the user's own, since a spec may bring a program of that name, and a dry run comes here too.
    let name = ["sh", "bash", "dash", "zsh"].into_iter().find(|shell| interpreter.ends_with(shell));
    if let Some(shell) = name.and_then(|name| which::which(name).ok()) {
        let command = Command::new(host::absolute(&shell), spec_folder).args([Path::new("-n"), script]);
        let output = command.output("", LEAST_TIME).await.cannot("run the shell")?;
        if !output.succeeded() {
            return Err(Error::input(format!("the assert {shown} has a syntax error: {}", output.merged())));
        }
    }
    Ok(())
}

/// An assert's file as it was when the run was planned, which is the one that runs.
pub struct Frozen {
    path: PathBuf,
    stamp: Stamp,
    file: bundle::File,
    pub digest: String,
}

impl Frozen {
    pub fn read(path: &Path) -> Result<Self> {
        let stamp = host::stamp(path);
        let mut bundle = Bundle::read(path, Path::new(""), |_, _| Ok(true))?;
        let digest = bundle.digest();
        let (_, file) = bundle.files.pop_first().ok_or("it is not a file").bad_input(host::shown(path))?;
        Ok(Self { path: path.to_owned(), stamp, file, digest })
    }

    /// The file itself, unless it has been edited. Then it is a copy in `scratch`, among links to
    /// the files beside it, so that it still finds those.
    fn path(&self, scratch: &Path) -> io::Result<PathBuf> {
        if host::stamp(&self.path) == self.stamp {
            return Ok(self.path.clone());
        }
        let (real, mirror) = (host::real(&self.path), scratch.join("mirror"));
        let copy = mirror.join(real.file_name().unwrap_or_default());
        self.file.write_to(&copy)?;
        for entry in real.parent().unwrap_or(&real).read_dir()?.flatten().filter(|entry| entry.path() != real) {
            std::os::unix::fs::symlink(entry.path(), mirror.join(entry.file_name()))?;
        }
        Ok(copy)
    }
}

pub struct Runner<'a> {
    /// Only an assert that is a file has a frozen copy.
    pub frozen: Option<&'a Frozen>,
    pub python: Option<&'a Path>,
    pub spec_folder: &'a Path,
    pub prompt: &'a str,
    /// The limit for one of the agent's turns.
    pub turn_time: Duration,
    pub redactor: &'a Redactor,
}

impl Runner<'_> {
    /// The verdict if the assert gave one, the evidence, and the path that was denied to an assert which did not pass.
    pub async fn run(
        &self,
        assert: &Assert,
        workspace: &Workspace,
        detail: &Detail,
    ) -> (Option<bool>, String, Option<Denial>) {
        match self.execute(assert, workspace, detail).await {
            Ok((output, denial)) => {
                let (passed, evidence) = self.verdict(assert, workspace, detail, &output);
                (passed, evidence, denial)
            }
            Err(cause) => (None, format!("the assert could not start: {cause}"), None),
        }
    }

    fn verdict(
        &self,
        assert: &Assert,
        workspace: &Workspace,
        detail: &Detail,
        output: &Output,
    ) -> (Option<bool>, String) {
        let said = text::tail(&self.redactor.cleaned(output.merged()), EVIDENCE_BYTES);
        let code = assert.python().map(|code| code.as_str());
        let surroundings = Surroundings { workspace, prompt: self.prompt, code };
        if let Some(lacking) = missing::own_dependency(output, &surroundings).filter(|_| !output.succeeded()) {
            let last_line = said.lines().last().unwrap_or_default();
            return (None, self.redactor.cleaned(format!("the assert needs {lacking}: {last_line}")));
        }
        match &output.ending {
            Ending::Exited(Exit::Code(0)) => (Some(true), String::new()),
            Ending::Exited(Exit::Code(_)) if !said.is_empty() => (Some(false), said),
            ending @ Ending::Exited(Exit::Code(_)) => (Some(false), format!("the assert {ending}")),
            ending => {
                // A program that the agent wrote can hang or crash the assert that runs it.
                let is_by_the_work = !detail.changed_files.is_empty() && ending.is_a_hang_or_a_crash();
                (is_by_the_work.then_some(false), format!("{said}\nthe assert {ending}").trim().to_owned())
            }
        }
    }

    async fn execute(
        &self,
        assert: &Assert,
        workspace: &Workspace,
        detail: &Detail,
    ) -> io::Result<(Output, Option<Denial>)> {
        // Made only now, so that the agent has neither read the code nor put a module beside it.
        let folder = tempfile::Builder::new().prefix("assert-").tempdir_in(&workspace.root)?;
        let [answer, transcript, inline] =
            ["output.txt", "transcript.json", "assert.py"].map(|name| folder.path().join(name));
        fs::write(&answer, &detail.output)?;
        fs::write(&transcript, serde_json::to_vec(detail.steps())?)?;
        let python = |script: &Path| {
            let command = workspace.script_command(self.python.unwrap_or("python3".as_ref()), self.spec_folder);
            command.map(|command| command.args([workspace.view.seen(script)]))
        };
        let file = |path: &Path| self.frozen.map_or(Ok(path.to_owned()), |frozen| frozen.path(folder.path()));
        let command = match assert {
            Assert::Inline(code) => fs::write(&inline, &code.value).and_then(|()| python(&inline))?,
            Assert::Python(path, _) => python(&file(path)?)?,
            Assert::Executable(path) => workspace.script_command(file(path)?, self.spec_folder)?,
        };
        let files = [("CALIPER_OUTPUT", &answer), ("CALIPER_TRANSCRIPT", &transcript)];
        let files = files.map(|(name, path)| (name, workspace.view.seen(path)));
        let command = command.envs(files).envs([("PYTHONDONTWRITEBYTECODE", "1"), ("PYTHON_COLORS", "0")]);
        let mut output = command.output("", self.turn_time.max(LEAST_TIME)).await?;
        output.stderr = output.stderr.replace(&*workspace.view.seen(&inline).to_string_lossy(), "<assert>");
        let code = assert.python().map_or("", |code| code.as_str());
        let confinement = command.confinement.filter(|_| !output.succeeded());
        let denial = confinement.and_then(|confinement| confinement.denial(&[code], &output.merged()));
        Ok((output, denial))
    }
}
