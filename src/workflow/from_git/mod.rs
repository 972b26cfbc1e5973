//! `init --from-git`: makes tasks of a repository's commits.
//!
//! Each commit is tried just as an attempt would be: in a copy of its parent, with its tests as a `run` check. The check
//! must fail on that copy, and pass once the rest of the commit has been put in.

mod change;
pub mod request;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::agent::Services;
use crate::base::events::Event;
use crate::base::{Blamed, Error, Result, text};
use crate::engine::grade::run_check::{CheckFiles, Runner, Verdict};
use crate::engine::plan::suite::Suite;
use crate::engine::plan::workdir::Workdir;
use crate::engine::plan::{DEFAULT_TIMEOUT_SECONDS, sandbox, withheld};
use crate::input::git::{Commit, LogEntry, WorkTree};
use crate::input::spec;
use crate::sys::sandbox::Sandbox;
use crate::sys::spool::Spool;
use crate::sys::template::Template;
pub use change::Change;

/// If the tests pass on none of the first so many commits that are tried, the commands are likely to be wrong.
const TRIES_BEFORE_GIVING_UP: usize = 5;

/// Why a commit is passed over.
pub enum Reason {
    Merge,
    NoParent,
    NoTests,
    NoCode,
    Withheld,
    NoMessage,
    TooLarge,
    NotBuilt(Error),
    /// With the end of their output.
    TestsFail(String),
    TestsPassBefore,
    NoVerdictBefore,
    Flaky,
}

impl Reason {
    /// What went wrong, if the tests never passed because of it.
    pub fn details(&self) -> Option<String> {
        match self {
            Self::NotBuilt(error) => Some(error.to_line()),
            Self::TestsFail(output) => Some(output.clone()),
            _ => None,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Merge => write!(formatter, "it is a merge"),
            Self::NoParent => write!(formatter, "it has no parent here"),
            Self::NoTests => write!(formatter, "it changes no test file"),
            Self::NoCode => write!(formatter, "it changes no code"),
            Self::NoMessage => write!(formatter, "it has no message"),
            Self::TooLarge => write!(formatter, "it changes over {} files", change::MOST_FILES),
            Self::NotBuilt(error) => write!(formatter, "{error}"),
            Self::TestsFail(_) => write!(formatter, "its own tests fail"),
            Self::TestsPassBefore => write!(formatter, "its tests pass on its parent too"),
            Self::NoVerdictBefore => write!(formatter, "its tests hang or cannot start on its parent"),
            Self::Withheld => write!(formatter, "it changes only skills or rules, which a workdir lacks"),
            Self::Flaky => write!(formatter, "its tests are flaky"),
        }
    }
}

/// The last line of `output` that speaks of a failure, or else its last line.
fn telling_line(output: &str) -> String {
    let tells = |line: &&str| ["error", "fail"].iter().any(|word| line.to_lowercase().contains(word));
    text::excerpt(output.lines().rfind(tells).or(output.lines().last()).unwrap_or_default(), 110)
}

#[derive(Default)]
pub struct Findings {
    pub kept: Vec<Change>,
    pub passed_over: Vec<Reason>,
}

impl Findings {
    /// Whether the tests have passed on any commit.
    pub fn have_tests_passed(&self) -> bool {
        !self.kept.is_empty()
            || self
                .passed_over
                .iter()
                .any(|it| matches!(it, Reason::TestsPassBefore | Reason::NoVerdictBefore | Reason::Flaky))
    }

    fn is_hopeless(&self) -> bool {
        !self.have_tests_passed()
            && self.passed_over.iter().filter_map(Reason::details).count() >= TRIES_BEFORE_GIVING_UP
    }
}

pub struct Search<'a> {
    pub tree: &'a WorkTree,
    /// The spec that the tasks are for, as far as it is written.
    pub suite: &'a Suite,
    pub test: &'a str,
    pub prepare: Option<&'a str>,
    /// The limit for one run of the tests.
    pub time_limit: Duration,
    /// With this, no test is run, and each commit that could become a task is kept.
    pub is_dry_run: bool,
    pub services: &'a Services,
}

impl Search<'_> {
    /// Goes through `log` until it has `most` tasks, or is stopped. It tells what becomes of each commit.
    pub async fn run(&self, log: &[LogEntry], most: usize) -> Result<Findings> {
        let Services { events, stop, redactor, .. } = self.services;
        let private = sandbox::private_paths(std::slice::from_ref(self.suite), &[Vec::new()]);
        let sandbox =
            sandbox::without_code_of(&[self.tree.clone()].into(), private, self.services).await?.map(Arc::new);
        let mut findings = Findings::default();
        events.emit(Event::Planned { total: log.len() as u64, what: "commits" });
        for entry in log {
            let (id, subject) = (entry.id.short(), text::excerpt(&redactor.cleaned(entry.subject()), 50));
            let label = format!("{} so far; trying {id}", text::count(findings.kept.len(), "task"));
            events.emit(Event::Started { label: label.clone() });
            let Some(result) = stop.run_until_cancelled(self.examine(entry, sandbox.as_ref())).await else { break };
            events.emit(Event::Finished { label, outcome: None, detail: String::new() });
            match result {
                Ok(change) => {
                    events.note(format!("{id} {}: {subject}", if self.is_dry_run { "would be tried" } else { "kept" }));
                    findings.kept.push(change);
                }
                Err(reason) => {
                    let why = reason.details().map(|details| format!("\n        {}", telling_line(&details)));
                    events.note(format!("{id} passed over, since {reason}: {subject}{}", why.unwrap_or_default()));
                    findings.passed_over.push(reason);
                }
            }
            if findings.kept.len() == most || findings.is_hopeless() {
                break;
            }
        }
        Ok(findings)
    }

    async fn examine(&self, entry: &LogEntry, sandbox: Option<&Arc<Sandbox>>) -> Result<Change, Reason> {
        let mut change = Change::of(entry, self.tree).await?;
        let withheld = withheld::among(&change.solution, &Commit::local(self.tree, change.id.clone()), self.suite);
        change.code.retain(|file| !withheld.contains(file));
        change.solution.retain(|file| !withheld.contains(file));
        if change.code.is_empty() {
            return Err(Reason::Withheld);
        } else if self.is_dry_run {
            return Ok(change);
        }
        let (template, [whole, tests]) = self.build(&change).await.map_err(Reason::NotBuilt)?;
        let run = async |files| self.run_tests(&template, files, sandbox).await.map_err(Reason::NotBuilt);
        let first = run(&whole).await?;
        if first.succeeded != Some(true) {
            let denial = first.denial.map(|denial| format!("\n{denial}")).unwrap_or_default();
            return Err(Reason::TestsFail(first.evidence + &denial));
        }
        match run(&tests).await?.succeeded {
            Some(true) => return Err(Reason::TestsPassBefore),
            None => return Err(Reason::NoVerdictBefore),
            Some(false) => {}
        }
        let is_steady = run(&whole).await?.succeeded == Some(true) && run(&tests).await?.succeeded == Some(false);
        if is_steady { Ok(change) } else { Err(Reason::Flaky) }
    }

    /// The workdir at the parent, with all the files of `change` and with its tests alone.
    async fn build(&self, change: &Change) -> Result<(Template, [CheckFiles; 2])> {
        let [parent, commit] = [&change.parent, &change.id].map(|id| Commit::local(self.tree, id.clone()));
        // What `prepare` reads beside the spec may have changed since the last search.
        let inputs =
            self.prepare.filter(|script| spec::names_spec_folder(script)).map(|_| uuid::Uuid::new_v4().to_string());
        let workdir = Workdir::plan(&parent, self.prepare, json!(inputs), self.suite).await?;
        let template = workdir.build(self.services).await?.clone();
        let mut spool = Spool::in_folder(self.services.workspaces.path())?;
        let tests = CheckFiles::of_commit(&commit, &[], &parent, &mut spool).await?;
        let mut whole = CheckFiles::of_commit(&commit, &change.solution, &parent, &mut spool).await?;
        whole.sets.extend(tests.sets.clone());
        whole.deleted.extend(tests.deleted.clone());
        Ok((template, [whole, tests]))
    }

    async fn run_tests(
        &self,
        template: &Template,
        files: &CheckFiles,
        sandbox: Option<&Arc<Sandbox>>,
    ) -> Result<Verdict> {
        let mut workspace = self.services.workspaces.for_side_call(sandbox.cloned())?;
        block_in_place(|| workspace.copy_template(template, false)).cannot("copy the repository")?;
        let runner = Runner {
            workspace: &workspace,
            template: Some(template),
            spec_folder: &self.suite.spec.folder,
            extra_path: &[],
            env: Vec::new(),
            prompt: "",
            has_changes: false,
            redactor: &self.services.redactor,
        };
        Ok(runner.run(self.test, files, self.time_limit).await)
    }

    /// The task of `change`, as a spec has it.
    pub fn task(&self, change: &Change, prompt: &str) -> Value {
        let mut check = json!({ "run": self.test, "files_from": change.id.to_string() });
        if self.time_limit.as_secs() != u64::from(DEFAULT_TIMEOUT_SECONDS) {
            check["timeout"] = self.time_limit.as_secs().into();
        }
        let redactor = &self.services.redactor;
        // The number of a pull request says nothing of the task.
        let subject = change.subject.rsplit_once(" (#").map_or(&*change.subject, |(words, _)| words);
        json!({
            "name": text::printable(&text::excerpt(&redactor.cleaned(subject), 72)),
            "repo": { "ref": change.parent.to_string() },
            "prompt": text::printable(&redactor.cleaned(prompt)),
            "checks": [check],
        })
    }
}
