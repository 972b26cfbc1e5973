//! `init --from-git`: the flags, and the spec that is written of the commits which were kept.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::Args;
use super::requests::Drafting;
use crate::base::{Blame, Error, Result, host, text};
use crate::cli::new_spec::{self, is_stdout};
use crate::cli::runtime::{self, Signals};
use crate::cli::{Status, flags, output};
use crate::engine::plan::collection::Collection;
use crate::engine::plan::suite::Suite;
use crate::input::git::WorkTree;
use crate::input::spec::starter::{self, TaskGroup};
use crate::report::progress::Progress;
use crate::results::store;
use crate::workflow::from_git::{Findings, Reason, Search};

const COMMENT: &str = "Each task starts from the parent of a commit, and passes if that commit's tests do. The agent never sees \
    those tests, so read each prompt: it must name all that they need, and must not give the fix away.";

/// The usual way to install a project's dependencies, by a file at its top.
const INSTALLERS: [(&str, &str); 6] = [
    ("package-lock.json", "npm ci"),
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install"),
    ("package.json", "npm install"),
    ("uv.lock", "uv sync"),
    ("pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install -e . pytest"),
];

#[derive(clap::Args)]
#[command(next_help_heading = "Tasks from your commits")]
pub struct History {
    /// Make tasks of the recent commits whose tests fail on their parents and pass on them
    #[arg(long, requires = "test")]
    pub from_git: bool,
    /// The shell command that runs the tests, from the top of the repository
    #[arg(long, value_name = "COMMAND", requires = "from_git")]
    test: Option<String>,
    /// A shell command that installs what the tests need, such as 'npm ci'
    #[arg(long, value_name = "COMMAND", requires = "from_git")]
    prepare: Option<String>,
    /// Stop at this many tasks
    #[arg(long, value_name = "N", default_value_t = 10, requires = "from_git")]
    max_tasks: i64,
    /// Look no further back than this many commits
    #[arg(long, value_name = "N", default_value_t = 200, requires = "from_git")]
    max_commits: i64,
}

/// A spec that has all but its tasks.
struct Beginning {
    path: PathBuf,
    text: String,
    tree: WorkTree,
    /// The folder to whose commits the search is limited. It is that of the rules, or else the top.
    scope: PathBuf,
}

impl Beginning {
    /// The spec as `run` would read it, which says what a workdir must lack.
    fn suite(&self) -> Result<Suite> {
        let mut collection = Collection::default();
        collection.add_unsaved(&self.path, format!("{}tasks: [{{name: a, prompt: a, activates: []}}]", self.text))?;
        collection.finish().inspect_err(|_| output::show(&collection.problems))?;
        collection.suites.pop().ok_or_else(|| Error::input("the spec cannot be read"))
    }
}

impl Args {
    fn beginning(&self) -> Result<Beginning> {
        let here = host::real(".".as_ref());
        let (path, head, skill) = self.head(COMMENT)?;
        // A rules file belongs to its repository, but a skill may be kept anywhere.
        let places = match skill {
            Some(skill) => [here, skill.folder.clone()],
            None => [host::folder_of(&self.rules_file().unwrap_or_default()), here],
        };
        if !is_stdout(&path) {
            store::check_writable(&path)?;
        }
        let tree = WorkTree::at(&places[0]).or_else(|error| WorkTree::around(&places[1]).ok_or(error))?;
        tree.resolve("HEAD").map_err(|error| match error.blame {
            Blame::Input => Error::input(format!("{} has no commit yet", host::shown(&tree.top))),
            _ => error,
        })?;
        let of_rules = self.rules_file().map(|file| host::folder_of(&file));
        let scope = of_rules
            .filter(|it| it.starts_with(&tree.top) && !host::file_name(it).starts_with('.'))
            .unwrap_or(tree.top.clone());
        let prepare = self.history.prepare.as_ref().map(|script| starter::line("prepare", script)).unwrap_or_default();
        Ok(Beginning { text: head + &starter::repo_line(&tree, &host::folder_of(&path)) + &prepare, path, tree, scope })
    }

    pub(super) async fn write_from_git(&self, signals: &Signals) -> Result<Status> {
        let (history, progress) = (&self.history, Progress::default());
        let test = history.test.as_deref().filter(|command| !command.trim().is_empty());
        let test = test.ok_or_else(|| Error::input("--test is blank"))?;
        let most = flags::count("--max-tasks", history.max_tasks, 10_000)? as usize;
        let time_limit = self.time_limit()?;
        let beginning = self.beginning()?;
        let (tree, suite) = (&beginning.tree, &beginning.suite()?);
        let log = tree.log(flags::count("--max-commits", history.max_commits, 100_000)?, &beginning.scope).await?;
        let services = &self.paying.services(false, progress.events(), signals).await?;
        // A missing login is found before the tests are run, which may take long.
        let mut drafter = if self.draft { Some(self.drafter(services, signals).await?) } else { None };

        let (prepare, is_dry_run) = (history.prepare.as_deref(), self.paying.dry_run);
        let search = Search { tree, suite, test, prepare, time_limit, is_dry_run, services };
        let findings = search.run(&log, most).await?;
        drop(progress);
        output::note(&summary(&findings, is_dry_run));
        match (findings.kept.is_empty(), services.stop.is_cancelled()) {
            (true, true) => return Err(Error::environment("interrupted")),
            (true, false) => return Err(self.why_no_task(&findings, &beginning)),
            (false, true) => output::note("The search was interrupted, so the spec has only these tasks."),
            (false, false) => {}
        }

        let mut prompts: Vec<_> = findings.kept.iter().map(|change| change.request.clone()).collect();
        let (mut text, mut errors) = (beginning.text.clone(), Vec::new());
        if let Some((agent, budget)) = drafter.as_mut().filter(|_| !services.stop.is_cancelled()) {
            let drafting = Drafting { agent, services, tree, time_limit, is_rehearsal: self.paying.rehearse };
            if is_dry_run {
                return drafting.forecast(&findings.kept, &suite.name()).await;
            }
            let author = drafting.rewrite(&findings.kept, &mut prompts, budget, &mut errors).await?;
            text += &author.map(|author| starter::line("drafted_by", &author)).unwrap_or_default();
        }
        if is_dry_run {
            return Ok(Status::Done);
        }
        let tasks = findings.kept.iter().zip(&prompts).map(|(change, prompt)| search.task(change, prompt));
        text += &starter::tasks(vec![TaskGroup::new("The newest commit comes first.", tasks.collect())])?;
        new_spec::save(&beginning.path, &text)?;
        if !is_stdout(&beginning.path) {
            output::note(&self.what_next(&beginning.path));
        }
        Ok(runtime::status_of(&errors, Vec::new()))
    }

    fn what_next(&self, spec: &Path) -> String {
        let (spec, offer) = (spec.to_string_lossy(), if self.draft { "" } else { ", or have --draft write them" });
        format!(
            "Wrote {spec}. Read its prompts and fix those that are vague{offer}. Then see what a comparison would \
             cost, and run it without --dry-run:\n  caliper run {} --control --dry-run",
            text::shell_word(&spec)
        )
    }

    fn why_no_task(&self, findings: &Findings, Beginning { tree, scope, .. }: &Beginning) -> Error {
        let mut hints = Vec::new();
        if let Some(details) =
            findings.passed_over.iter().find_map(Reason::details).filter(|_| !findings.have_tests_passed())
        {
            hints.push(format!("on the first that was tried, {details}"));
            if *scope != tree.top {
                let folder = scope.strip_prefix(&tree.top).unwrap_or(scope).to_string_lossy();
                hints.push(format!(
                    "The commands run at the top of the repository, so they may need `cd {} &&`.",
                    text::shell_word(&folder)
                ));
            }
            if self.history.prepare.is_none() {
                let installer =
                    INSTALLERS.iter().find(|(file, _)| scope.join(file).exists()).map_or("COMMAND", |(_, it)| it);
                hints.push(format!(
                    "A workdir has only the files that are committed. To install the rest, add --prepare {}{}",
                    text::shell_word(installer),
                    if installer.contains(".venv") { ", and run the tests from .venv/bin" } else { "" }
                ));
            }
        } else if tree.is_shallow() {
            hints.push("this clone is shallow; get the rest of its history with `git fetch --unshallow`".to_owned());
        } else if findings.passed_over.iter().any(|reason| matches!(reason, Reason::TestsPassBefore)) {
            hints.push("check that the --test command exits with an error when a test fails".to_owned());
        } else if findings.passed_over.len() as i64 == self.history.max_commits {
            hints.push("look further back with --max-commits".to_owned());
        } else {
            hints.push("write the tasks yourself; without --from-git, this command gives you a start".to_owned());
        }
        Error::input("no commit became a task").hint(hints.join("\n"))
    }
}

/// How many commits were kept, and how many were passed over for each reason.
fn summary(Findings { kept, passed_over }: &Findings, is_dry_run: bool) -> String {
    let mut counts = IndexMap::<_, usize>::new();
    for reason in passed_over {
        let words = if let Reason::NotBuilt(_) = reason {
            "its workdir cannot be built".to_owned()
        } else {
            reason.to_string()
        };
        *counts.entry(words).or_default() += 1;
    }
    counts.sort_by_cached_key(|_, count| std::cmp::Reverse(*count));
    let (all, fate) = (
        text::count(kept.len() + passed_over.len(), "commit"),
        match kept.len() {
            _ if is_dry_run => "would be tried",
            1 => "became a task",
            _ => "became tasks",
        },
    );
    let reasons: String = counts.iter().map(|(reason, count)| format!("\n{count:>5} passed over: {reason}")).collect();
    format!("\n{} of {all} {fate}.{reasons}", kept.len())
}
