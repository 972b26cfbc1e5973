//! The recent commits of the user's repository, and what each changed.

use std::path::{Path, PathBuf};

use super::command::ask_at_once;
use super::{CommitId, WorkTree};
use crate::base::Result;

pub struct LogEntry {
    pub id: CommitId,
    pub parents: Vec<CommitId>,
    pub message: String,
}

impl LogEntry {
    fn read(record: &str) -> Option<Self> {
        let (ids, message) = record.split_once('\n').unwrap_or((record, ""));
        let mut ids = ids.split_whitespace().filter_map(CommitId::new);
        Some(Self { id: ids.next()?, parents: ids.collect(), message: message.replace("\r\n", "\n").trim().to_owned() })
    }

    /// The first line of its message.
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl WorkTree {
    /// The latest commits that lead to `HEAD` and change something in `folder`, newest first.
    pub async fn log(&self, count: u32, folder: &Path) -> Result<Vec<LogEntry>> {
        let (head, count) = (self.resolve("HEAD")?, format!("--max-count={count}"));
        let log = ["log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H %P%n%B", &count, &head.0, "--"];
        let log = self.git(&["--literal-pathspecs"]).args(log).args((folder != self.top).then_some(folder));
        Ok(self.ask(log, "").await?.iter().filter_map(|record| LogEntry::read(record)).collect())
    }

    /// Whether it was cloned with only part of its history.
    pub fn is_shallow(&self) -> bool {
        ask_at_once(&self.top, &["rev-parse", "--is-shallow-repository"]).is_some_and(|answer| answer.trim() == "true")
    }

    /// The files that differ between two commits, by their paths from the top of the repository.
    pub async fn changed_between(&self, old: &CommitId, new: &CommitId) -> Result<Vec<PathBuf>> {
        let diff = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", &old.0, &new.0];
        Ok(self.ask(self.git(&diff), "").await?.into_iter().map(PathBuf::from).collect())
    }

    /// The unified diff of `files` between two commits.
    pub async fn diff(&self, old: &CommitId, new: &CommitId, files: &[PathBuf]) -> Result<String> {
        let diff = self.git(&["--literal-pathspecs", "diff-tree", "-r", "--patch", &old.0, &new.0, "--"]).args(files);
        Ok(self.ask(diff, "").await?.concat())
    }
}
