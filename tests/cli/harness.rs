//! A scratch project, in which caliper runs with a cleared environment and a scratch home.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tempfile::TempDir;

pub const CALIPER: &str = env!("CARGO_BIN_EXE_caliper");
pub const KEY: &str = "sk-dummy-key-for-tests";

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The interpreter itself, since a version manager's shim needs the real home.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output();
    String::from_utf8(output.expect("the tests need python3").stdout).unwrap()
});

pub struct Project {
    root: TempDir,
    pub folder: PathBuf,
    env: BTreeMap<String, String>,
    /// The command that caliper is started through, if any.
    pub wrapper: Vec<String>,
}

impl Project {
    /// With no agent CLI at all.
    pub fn bare() -> Self {
        let root = tempfile::Builder::new().prefix("caliper-test-").tempdir().unwrap();
        let at = |name: &str| {
            fs::create_dir(root.path().join(name)).unwrap();
            root.path().join(name).canonicalize().unwrap().display().to_string()
        };
        let bin = at("bin");
        for (name, program) in
            [("python3", PathBuf::from(&*PYTHON)), ("git", which::which("git").unwrap()), ("caliper", CALIPER.into())]
        {
            std::os::unix::fs::symlink(program, format!("{bin}/{name}")).unwrap();
        }
        // Each test can reach bubblewrap if `tests/run` has installed it. Otherwise it has what the machine has.
        if let Ok(bwrap) = which::which_in("bwrap", Some(repo("target/tools/bin")), "/") {
            std::os::unix::fs::symlink(bwrap, format!("{bin}/bwrap")).unwrap();
        }
        let env = [
            ("HOME", at("home")),
            ("TMPDIR", at("tmp")),
            ("PATH", format!("{bin}:/usr/bin:/bin")),
            ("COLUMNS", "80".into()),
            // The stand-in keeps its state there.
            ("CALIPER_SANDBOX_WRITABLE", bin.clone()),
        ];
        Self {
            folder: at("project").into(),
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            root,
            wrapper: Vec::new(),
        }
    }

    /// With the stand-in agent as Claude Code, and the skills `greeter` and `farewell`.
    pub fn new() -> Self {
        let mut project = Self::bare();
        std::os::unix::fs::symlink(repo("tests/fixtures/stand-in"), project.path("../bin/claude")).unwrap();
        project.write("../bin/version", "1.0.0\n").env("ANTHROPIC_API_KEY", KEY).with_skills();
        project
    }

    /// With the real agent CLIs, which must be run with `--rehearse` or a provider on loopback.
    pub fn real() -> Self {
        let mut project = Self::bare();
        let tools = repo("target/tools/bin");
        assert!(tools.is_dir(), "run this test through tests/run, which installs the agent CLIs");
        let path =
            format!("{}:{}:{}", project.path("../bin").display(), tools.display(), std::env::var("PATH").unwrap());
        project.env("PATH", &path).with_skills();
        if cfg!(target_os = "linux") {
            project.env("CALIPER_SANDBOX", "bubblewrap");
        }
        // Hermes asks these for their versions at each start, which takes a second through a version manager's shims.
        project.link("../bin/python", &PYTHON).executable("../bin/pip", "exit 1");
        // Copilot CLI would unpack 235 MB for each test.
        project.env("COPILOT_PKG_CACHE_HOME", &repo("target/tools/copilot-cache").display().to_string());
        // Compiling its code anew takes Gemini CLI over a second at each start.
        let node = which::which_in("node", Some(&path), "/").unwrap();
        let cache = repo("target/tools/node-cache");
        let writable = format!("{}:{}", project.path("../bin").display(), cache.display());
        fs::create_dir_all(&cache).unwrap();
        project.env("CALIPER_SANDBOX_WRITABLE", &writable).executable(
            "../bin/node",
            &format!("NODE_COMPILE_CACHE='{}' exec '{}' \"$@\"", cache.display(), node.display()),
        );
        project
    }

    fn with_skills(&mut self) {
        self.skill("greeter", "Open with the word Ahoy, then the person's name, and nothing else.");
        self.skill("farewell", "Wish the person fair winds, by name, and say no more than that.");
    }

    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn put_on_path(&mut self, folder: &str) -> &mut Self {
        let path = format!("{}:{}", self.path(folder).display(), self.env["PATH"]);
        self.env("PATH", &path)
    }

    /// A path in the project; the home is `../home`, and the stand-in's state is in `../bin`.
    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("../").map_or_else(|| self.folder.join(name), |name| self.folder.with_file_name(name))
    }

    pub fn write(&mut self, name: &str, contents: impl AsRef<[u8]>) -> &mut Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn executable(&mut self, name: &str, script: &str) -> &mut Self {
        self.write(name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn link(&mut self, name: &str, target: &str) -> &mut Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes a skill that is named after its folder.
    pub fn skill(&mut self, folder: &str, body: &str) -> &mut Self {
        let name = folder.rsplit('/').next().unwrap();
        self.write(
            &format!("{folder}/SKILL.md"),
            format!("---\nname: {name}\ndescription: Use as a {name}.\n---\n\n{body}\n"),
        )
    }

    /// Writes `t.eval.yaml`: both skills, and `tasks` as the insides of flow mappings, named a, b, c…
    pub fn tasks(&mut self, tasks: &[&str]) -> &mut Self {
        self.spec("skills: [greeter, farewell]", tasks)
    }

    pub fn spec(&mut self, head: &str, tasks: &[&str]) -> &mut Self {
        let tasks: String = ('a'..).zip(tasks).map(|(name, task)| format!("  - {{name: {name}, {task}}}\n")).collect();
        self.write("t.eval.yaml", format!("{head}\ntasks:\n{tasks}"))
    }

    /// Copies the contents of a folder of the repository into the project.
    pub fn copy(&mut self, folder: &str) -> &mut Self {
        self.sh(&format!("cp -R '{}'/* .", repo(folder).display()));
        self
    }

    /// Puts the files of `tests/fixtures/documents.py` into the stand-in's `$STATE/made`.
    pub fn documents(&mut self) -> &mut Self {
        self.sh(&format!(
            "mkdir ../bin/made; cd ../bin/made; python3 '{}'",
            repo("tests/fixtures/documents.py").display()
        ));
        self
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.ran(self.command("sh").args(["-ec", script]).output().unwrap()).exits(0).out.trim().to_owned()
    }

    pub fn start(&self, args: &str) -> Child {
        let words = [self.wrapper.clone(), vec![CALIPER.to_owned()], shlex::split(args).unwrap()].concat();
        self.command(&words[0]).args(&words[1..]).spawn().unwrap()
    }

    pub fn finish(&self, child: Child) -> Ran {
        self.ran(child.wait_with_output().unwrap())
    }

    pub fn caliper(&self, args: &str) -> Ran {
        self.finish(self.start(args))
    }

    /// Runs `t.eval.yaml` once a task, or as `flags` say, for its JSON.
    pub fn run(&self, flags: &str) -> Ran {
        let k = if flags.contains("--k ") || flags.contains("--resume") { "" } else { "--k 1" };
        self.caliper(&format!("run t.eval.yaml --format json {k} {flags}"))
    }

    /// Runs `t.eval.yaml` with no other flags than these, for its report.
    pub fn table(&self, flags: &str) -> Ran {
        self.caliper(&format!("run t.eval.yaml {flags}"))
    }

    fn ran(&self, output: Output) -> Ran {
        let root = self.root.path().canonicalize().unwrap().display().to_string();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap().replace(&root, "[ROOT]"));
        Ran { code: output.status.code(), out, err }
    }

    /// How often the stand-in has been called as the agent and as the judge since the last look.
    pub fn calls(&self) -> (usize, usize) {
        let calls = self.read("../bin/calls");
        fs::write(self.path("../bin/calls"), "").unwrap();
        (calls.matches("agent").count(), calls.matches("judge").count())
    }

    /// Waits for the stand-in to write this file of its state, and gives the contents.
    pub fn await_state(&self, name: &str) -> String {
        eventually(name, || self.read(&format!("../bin/{name}")).ends_with('\n'));
        self.read(&format!("../bin/{name}"))
    }

    /// Whether any agent, judge or hook is running, or anything that one of them started.
    pub fn is_busy(&self) -> bool {
        let workspaces = self.path("../tmp");
        !processes(|process| process.cwd().is_some_and(|cwd| cwd.starts_with(&workspaces))).is_empty()
    }

    /// All that caliper has saved.
    pub fn saved(&self) -> String {
        let files = walkdir::WalkDir::new(self.path(".caliper")).into_iter().flatten();
        files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect()
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn signal(child: &Child, signal: Signal) {
    rustix::process::kill_process(Pid::from_child(child), signal).unwrap();
}

/// The processes that `child` has started itself.
pub fn children(child: &Child) -> Vec<Pid> {
    processes(|process| process.parent().is_some_and(|parent| parent.as_u32() == child.id()))
}

/// The id that a confined program gives for itself means another process outside its sandbox. So no test may use one.
fn processes(is_wanted: impl Fn(&Process) -> bool) -> Vec<Pid> {
    let mut system = System::new().unwrap();
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let found = system.processes().values().filter(|process| is_wanted(process));
    found.filter_map(|process| Pid::from_raw(process.pid().as_u32() as i32)).collect()
}

/// A server that ends with the test.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Whether `output` has `text`, however that is wrapped.
pub fn has(output: &str, text: &str) -> bool {
    let squash = |text: &str| text.replace('▌', "").split_whitespace().collect::<Vec<_>>().join(" ");
    squash(output).contains(&squash(text))
}

impl Ran {
    pub fn both(&self) -> String {
        format!("{}{}", self.err, self.out)
    }

    fn shown(&self) -> String {
        format!("--- stderr\n{:.6000}\n--- stdout\n{:.6000}", self.err, self.out)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.shown());
        self
    }

    /// Checks that stdout has `text`. That is where results go.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(has(&self.out, text), "`{text}` is not on stdout:\n{}", self.shown());
        self
    }

    /// Checks that stderr has `text`. That is where progress, warnings and errors go.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(has(&self.err, text), "`{text}` is not on stderr:\n{}", self.shown());
        self
    }

    /// Checks that neither stream has `text`.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!has(&self.both(), text), "`{text}` is in:\n{}", self.shown());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}:\n{}", self.shown()))
    }

    /// `field` of each attempt, task by task.
    #[track_caller]
    pub fn each(&self, field: &str) -> Value {
        each(&self.json(), field)
    }

    /// Checks the outcomes, written with spaces between attempts and ` | ` between tasks.
    #[track_caller]
    pub fn outcomes(self, wanted: &str) -> Self {
        let of_task =
            |task: &Value| items(task).iter().map(|outcome| outcome.as_str().unwrap()).collect::<Vec<_>>().join(" ");
        let got = items(&self.each("outcome")).iter().map(of_task).collect::<Vec<_>>().join(" | ");
        assert_eq!(got, wanted, "{}\n{}", self.err, self.each("assert_evidence"));
        self
    }
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

/// `field` of each item of `list`.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Value {
    items(list).iter().map(|item| item[field].clone()).collect()
}

pub fn each(run: &Value, field: &str) -> Value {
    items(&run["task_results"]).iter().map(|task| column(&task["attempts"], field)).collect()
}
