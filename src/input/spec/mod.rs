//! The spec: which skills to install, and the tasks to try them on.
//!
//! The doc comments on these types are also the descriptions in `caliper schema`.

mod activates;
mod assert;
pub mod cases;
mod checks;
mod claude_code;
mod conversation;
mod expect;
mod fixture;
mod history;
pub mod import;
pub mod lint;
mod meant;
mod mocks;
mod read;
mod repo;
mod schema;
mod servers;
mod sources;
pub mod starter;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;

use crate::base::diagnostic::{Located, Place, Problems, Source};
use crate::base::pattern::Pattern;
use crate::base::yaml::{self, Node};
use crate::base::{Error, Result, host, text};
use crate::input::git;
use crate::input::mcp;
use crate::input::mock::Mocks;
use crate::input::skill::AnswerKey;
pub use activates::Activates;
pub use assert::Assert;
pub use checks::{Check, Claim, Count, RunCheck, TextPlace, WantedCall};
pub use claude_code::ClaudeCode;
pub use conversation::LaterTurns;
pub use expect::Weights;
pub use fixture::Fixture;
pub use history::History;
pub use meant::is_for_tested_skill;
pub use repo::Repo;
pub use schema::json_schema;

/// An evaluation of agent skills, for `caliper run`.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields, title = "caliper spec")]
pub struct Spec {
    /// The skills to install. The agent sees these and no others; omit it for the bare agent.
    #[schemars(with = "Option<Vec<schema::SkillEntry>>")]
    pub skills: Vec<Located<SkillSource>>,
    /// Claude Code plugins to install, with their skills. A marketplace stands for all of its plugins.
    #[schemars(with = "Option<Vec<schema::PluginEntry>>")]
    pub plugins: Vec<Located<PluginSource>>,
    /// A rules file such as AGENTS.md, relative to the spec. It takes the place of the workdir's own.
    #[schemars(with = "Option<String>")]
    pub rules: Option<Located<PathBuf>>,
    /// The skill or the plugin that `--control` leaves out and `--against` replaces. Without it, that is `rules`, or
    /// else the one named like the spec, or else the first of `skills`, or else all the plugins.
    #[schemars(with = "Option<schema::Scalar>")]
    pub under_test: Option<Located<String>>,
    /// Each attempt starts in a new repository with the files of this commit.
    #[schemars(with = "Option<schema::Repo>")]
    pub repo: Option<Located<Repo>>,
    /// A shell command that builds what the tasks need in that commit. It runs once, and its result is cached.
    #[schemars(with = "Option<schema::Scalar>")]
    pub prepare: Option<Located<String>>,
    #[schemars(with = "Option<Sandbox>")]
    pub sandbox: Sandbox,
    /// MCP servers to give the agent, by name.
    #[schemars(with = "Option<mcp::Servers>")]
    pub mcp: mcp::Servers,
    /// Fixed answers in place of MCP servers, for every task.
    #[schemars(with = "Option<schema::Mocks>")]
    pub mocks: Mocks,
    /// With `false`, the plugins' own MCP servers start only under `--allow-real-servers`.
    pub real_servers: Option<bool>,
    /// Also load your own skills, rules and MCP servers. Off unless set.
    pub user_customizations: Option<bool>,
    /// What the hooks and asserts read, for each task that has no `inputs` of its own.
    #[schemars(with = "Option<Vec<String>>")]
    pub inputs: Option<Vec<PathBuf>>,
    /// The eval files or the folders of cases that it was made from. A search of a folder leaves those out.
    #[schemars(with = "Option<Vec<String>>")]
    pub supersedes: Vec<PathBuf>,
    /// The model that wrote the tasks. While this is set, reports name the tasks that need a second look.
    #[schemars(with = "Option<schema::Scalar>")]
    pub drafted_by: Option<String>,
    #[schemars(length(min = 1))]
    pub tasks: Vec<Task>,

    #[schemars(skip)]
    pub name: String,
    /// The absolute path of the spec, with links resolved.
    #[schemars(skip)]
    pub path: PathBuf,
    /// The absolute path of the spec as the user named it, with links not resolved.
    #[schemars(skip)]
    pub given_path: PathBuf,
    /// What the spec's paths are relative to.
    #[schemars(skip)]
    pub folder: PathBuf,
    /// The other files and folders that it was read from, with links resolved.
    #[schemars(skip)]
    pub parts: Vec<PathBuf>,
    /// What it asks for that caliper does not do, for the report of each run.
    #[schemars(skip)]
    pub caveats: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum SkillSource {
    Path(PathBuf),
    Git { revision: git::Revision, path: PathBuf },
}

#[derive(Clone, Debug)]
pub struct PluginSource {
    /// Where the folder of the plugin or the marketplace is.
    pub folder: SkillSource,
    /// Chooses one plugin of a marketplace.
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Sandbox {
    /// Regular expressions. Matching files are not installed, and reading one is a cheat.
    #[schemars(with = "Option<Vec<String>>")]
    pub forbidden_files: Vec<Pattern>,
    /// Folders, relative to the spec, to put first on the agent's PATH.
    #[schemars(with = "Option<Vec<String>>")]
    pub extra_path: Vec<PathBuf>,
    /// Files and folders, relative to the spec, that the agent, the asserts and `render` may read.
    #[schemars(with = "Option<Vec<String>>")]
    pub readable: Vec<PathBuf>,
    /// Files, folders and sockets that they may also change. All attempts share these.
    #[schemars(with = "Option<Vec<String>>")]
    pub writable: Vec<PathBuf>,
    /// The entries of `readable` and `writable` that are absolute paths through links, as they were written.
    #[schemars(skip)]
    pub linked: Vec<PathBuf>,
    /// Variables for the agent: a list of your own to pass on, or a mapping in whose values `${VAR}` is yours.
    #[schemars(with = "Option<schema::Variables>")]
    pub env: IndexMap<String, String>,
}

/// A prompt and its checks. It needs `expect`, `assert`, `checks` or `activates`.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Task {
    /// Ignored: tasks are numbered in order.
    #[schemars(with = "Option<schema::Scalar>")]
    pub id: String,
    /// Unique in the spec. Runs are compared task by task, by name.
    #[schemars(with = "schema::Scalar")]
    pub name: Located<String>,
    /// What the user says to the agent.
    #[schemars(with = "schema::Scalar")]
    pub prompt: Located<String>,
    #[schemars(flatten, with = "schema::LaterTurns")]
    pub later: LaterTurns,
    /// What a good attempt does, in words, for the judge. In a list, every item must pass.
    #[schemars(with = "Option<schema::Expect>")]
    pub expect: Vec<String>,
    /// The files that `expect` names.
    #[schemars(skip)]
    pub shown_files: Vec<PathBuf>,
    /// The indices of the items of `expect` that have `blind: false`.
    #[schemars(skip)]
    pub unblinded: Vec<usize>,
    #[schemars(skip)]
    pub weights: Option<Weights>,
    /// Python code, a `.py` file or an executable. It runs in the workdir and passes by exiting 0.
    #[schemars(with = "Option<String>")]
    pub assert: Option<Assert>,
    /// Checks that need neither Python nor a judge.
    #[schemars(with = "Option<Vec<schema::CheckEntry>>")]
    pub checks: Vec<Check>,
    /// The exact set of skills that should load, in which `[]` means none. With `must` and `never`, other skills
    /// may load or not.
    #[schemars(with = "Option<schema::Activates>")]
    pub activates: Option<Activates>,
    /// The commit to start from, in place of the spec's. With only `ref`, it is one of the spec's repository.
    #[schemars(with = "Option<schema::Repo>")]
    pub repo: Option<Located<Repo>>,
    /// What to build in that commit, in place of the spec's `prepare`.
    #[schemars(with = "Option<schema::Scalar>")]
    pub prepare: Option<Located<String>>,
    /// A shell command to run in the workdir before the agent.
    #[schemars(with = "Option<schema::Scalar>")]
    pub setup: Option<Located<String>>,
    /// A shell command to run in the workdir after the checks. What it prints, and the files that it makes there,
    /// go to the judge and into the report.
    #[schemars(with = "Option<schema::Scalar>")]
    pub render: Option<Located<String>>,
    /// A shell command to run in the workdir afterwards, whatever happened.
    #[schemars(with = "Option<schema::Scalar>")]
    pub cleanup: Option<Located<String>>,
    /// Files or folders to copy from beside the spec into the workdir, each `SRC` or `SRC:DEST`, or files
    /// that are written out here.
    #[schemars(with = "Option<Vec<schema::FileEntry>>")]
    pub files: Vec<Fixture>,
    /// The files and folders that the hooks and the assert read, relative to the spec. Without it, they are
    /// taken to read all of the spec's folder.
    #[schemars(with = "Option<Vec<String>>")]
    pub inputs: Option<Vec<PathBuf>>,
    /// Seconds that the agent gets for a turn, in place of `--timeout`.
    #[schemars(with = "Option<std::num::NonZeroU32>")]
    pub timeout: Option<Duration>,
    /// Earlier turns to plant before the prompt, or a YAML file of them.
    #[schemars(with = "Option<schema::History>")]
    pub history: Option<History>,
    /// For `--tag` to choose it by.
    #[schemars(with = "Option<Vec<schema::Scalar>>")]
    pub tags: Vec<String>,
    /// How many attempts it gets, unless `--k` is given.
    #[schemars(with = "Option<std::num::NonZeroU32>")]
    pub k: Option<u32>,
    /// With `false`, `--control` leaves the task out.
    #[schemars(rename = "control", with = "Option<bool>")]
    pub has_control: bool,
    /// A Bash script, relative to the spec, to run first in the workdir with the agent's home. Only `--scaffold` runs it.
    #[schemars(with = "Option<String>")]
    pub scaffold: Option<PathBuf>,
    /// Variables for the agent, with their values as they stand.
    #[schemars(with = "Option<IndexMap<String, schema::Scalar>>")]
    pub env: IndexMap<String, String>,
    /// Mocks for this task alone. They replace those of the spec, tool by tool.
    #[schemars(with = "Option<schema::Mocks>")]
    pub mocks: Mocks,
    pub claude_code: Option<ClaudeCode>,
}

/// Collects the other files and folders that a spec is read from, for [`Spec::parts`].
struct Parts<'a> {
    /// The spec's folder.
    folder: &'a Path,
    paths: Vec<PathBuf>,
}

impl Parts<'_> {
    /// Records a path that the spec has `written`, and returns it with links resolved.
    fn add(&mut self, written: &str) -> &Path {
        self.paths.push_mut(host::real(&host::resolve(self.folder, written.trim())))
    }
}

/// What the spec at `path` supersedes, with links resolved. Its problems are told when it is read in full.
pub fn superseded_by(path: &Path) -> Vec<PathBuf> {
    let Some(source) = Source::read(path).ok().filter(|source| source.text.contains("supersedes")) else {
        return Vec::new();
    };
    let (folder, problems) = (host::absolute(path).with_file_name(""), &mut Problems::default());
    yaml::parse_file(&source, problems)
        .map(|root| read::supersedes(&root, &host::real(&folder), problems))
        .unwrap_or_default()
}

impl Spec {
    /// Reads `source`, in which paths are relative to `folder`. What cannot be read is left out
    /// and recorded in `problems`, so the result is fit to run only if there is no error.
    pub fn read(source: &Arc<Source>, name: String, folder: &Path, problems: &mut Problems) -> Option<Self> {
        let root = yaml::parse_file(source, problems)?;
        if root.is_null() {
            problems.error(&Place::new(source, 0..0), "the spec is empty").hint("`caliper init` writes one");
            return None;
        }
        Self::of_tree(root, name, folder, problems)
    }

    fn of_tree(root: Node, name: String, folder: &Path, problems: &mut Problems) -> Option<Self> {
        let spec = read::spec(root, name, &host::real(folder), problems)?;
        for task in &spec.tasks {
            conversation::check_turns(task, problems);
            lint::task(task, problems);
        }
        Some(spec)
    }

    /// A spec with no tasks, for a skill or plugin in `folder` that has no spec.
    pub fn empty(name: &str, folder: &Path) -> Self {
        Self {
            name: name.to_owned(),
            path: folder.into(),
            given_path: folder.into(),
            folder: folder.into(),
            ..Self::default()
        }
    }

    /// Where its skills and its plugins are.
    pub fn sources(&self) -> impl Iterator<Item = &SkillSource> {
        self.skills.iter().map(|skill| &skill.value).chain(self.plugins.iter().map(|plugin| &plugin.folder))
    }

    /// Each commit that a task starts from, or from which a check takes files.
    pub fn repos(&self) -> Vec<Located<Result<Repo>>> {
        let starts = self.repo.iter().chain(self.tasks.iter().flat_map(|task| &task.repo));
        let mut repos: Vec<_> = starts.map(|repo| repo.place.holding(Ok(repo.value.clone()))).collect();
        for task in &self.tasks {
            for (reference, _) in task.run_checks().flat_map(|check| &check.of_commit) {
                repos.extend(task.repo.as_ref().map(|repo| reference.place.holding(repo.at(reference))));
            }
        }
        repos
    }

    /// A task that starts from the spec's `repo`, is named after its prompt, and has nothing else.
    pub fn task_of_prompt(&self, number: usize, prompt: &str) -> Task {
        let place = Place::new(&Source::new(Path::new("--prompt"), prompt.to_owned()), 0..prompt.len());
        Task {
            id: format!("task-{number:03}"),
            name: place.holding(text::excerpt(prompt, 40)),
            prompt: place.holding(prompt.to_owned()),
            repo: self.repo.clone(),
            prepare: self.prepare.clone().filter(|_| self.repo.is_some()),
            has_control: true,
            ..Task::default()
        }
    }

    /// Its own file, and the files and folders that its tasks name.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let mut files = self.answer_key().files;
        files.extend(self.inputs.iter().flatten().chain(self.rules.as_deref()).cloned());
        for task in &self.tasks {
            files.extend(task.inputs.iter().flatten().chain(&task.scaffold).cloned());
            files.extend(task.all_files().filter_map(Fixture::source).map(Path::to_owned));
        }
        files
    }

    pub fn answer_key(&self) -> AnswerKey {
        let of_task = |task: &Task| {
            let script = task.assert.as_ref().and_then(Assert::file).map(host::real);
            let history = task.history.as_ref().and_then(|history| history.path.as_deref()).map(host::real);
            script.into_iter().chain(history).chain(task.hidden_sources(&self.folder))
        };
        // A spec with no tasks has no file: its path is the folder that is to be installed.
        let own = (!self.tasks.is_empty()).then(|| self.path.clone());
        let mut files: Vec<_> = self.tasks.iter().flat_map(of_task).chain(own).collect();
        files.extend(self.parts.iter().chain(&self.supersedes).cloned());
        files.sort();
        files.dedup();
        AnswerKey { files, patterns: self.sandbox.forbidden_files.clone() }
    }
}

impl Task {
    /// Takes out all that grades the agent's work, which leaves a trigger probe.
    pub fn remove_grading(&mut self) {
        (self.expect, self.shown_files, self.checks) = Default::default();
        (self.weights, self.assert, self.render) = Default::default();
    }

    /// Whether it only asks which skills load.
    pub fn is_probe(&self) -> bool {
        self.expect.is_empty() && self.assert.is_none() && self.checks.is_empty()
    }

    pub fn run_checks(&self) -> impl Iterator<Item = &RunCheck> {
        self.checks.iter().filter_map(Check::as_run)
    }

    pub fn check_commands(&self) -> impl Iterator<Item = &Located<String>> {
        self.run_checks().map(|check| &check.command)
    }

    /// Its own `files`, and those of its checks.
    pub fn all_files(&self) -> impl Iterator<Item = &Fixture> {
        self.files.iter().chain(self.run_checks().flat_map(|check| &check.files))
    }

    /// The files that its checks put in, or use in the spec's `folder`, with links resolved. A file that a check only puts back where the
    /// task's `repo` or `files` have it is not hidden.
    fn hidden_sources(&self, folder: &Path) -> Vec<PathBuf> {
        let used = self.run_checks().flat_map(RunCheck::paths_beside_spec).map(|path| host::real(&folder.join(path)));
        let mut hidden: Vec<_> = used.filter(|path| path.exists() && !folder.starts_with(path)).collect();
        for fixture in self.run_checks().flat_map(|check| &check.files) {
            let Fixture::Copy { source, .. } = fixture else { continue };
            let top = self.repo.as_ref().and_then(|_| git::WorkTree::around(source)).map(|tree| tree.top);
            let of_repo = top.map(|source| Fixture::Copy { source, destination: PathBuf::new() });
            if !self.files.iter().chain(&of_repo).any(|whole| fixture.is_part_of(whole)) {
                hidden.push(host::real(source));
            }
        }
        hidden
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Located<String>> {
        [&self.setup, &self.render, &self.cleanup].into_iter().flatten()
    }
}

/// Whether a shell command uses the variable that leads to the spec's folder.
pub fn names_spec_folder(command: &str) -> bool {
    command.contains("CALIPER_SPEC_DIR")
}

/// What a report calls a task. An entry of an eval file that has only a number goes by its prompt.
pub fn task_title(name: &str, prompt: &str) -> String {
    match name.strip_prefix("eval ").filter(|id| id.parse::<u32>().is_ok() && !prompt.is_empty()) {
        Some(number) => {
            let start = text::excerpt(prompt, 60);
            let whole_words =
                start.strip_suffix('…').and_then(|cut| cut.rsplit_once(' ')).filter(|(words, _)| words.len() > 30);
            whole_words.map_or(format!("{number}. {start}"), |(words, _)| format!("{number}. {words} …"))
        }
        None => name.to_owned(),
    }
}

/// The name under which a spec's runs are saved: its file name, less `.eval.yaml`.
pub fn name_of(path: &Path) -> Result<String> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    match stem.strip_suffix(".eval").unwrap_or(&stem) {
        "" | "." | ".." => {
            Err(Error::input(format!("{} gives the spec no name", path.display())).hint("call it NAME.eval.yaml"))
        }
        name => Ok(name.to_owned()),
    }
}
