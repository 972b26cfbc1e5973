//! Tells from its message and its files whether a commit could become a task.

use std::path::PathBuf;

use super::Reason;
use crate::input::git::file_kind::{is_document, is_test};
use crate::input::git::{CommitId, LogEntry, WorkTree};

/// A larger change is seldom one request.
pub const MOST_FILES: usize = 50;

/// A commit that changes both code and tests.
pub struct Change {
    pub id: CommitId,
    pub parent: CommitId,
    pub subject: String,
    /// Its message, without the lines that name people.
    pub request: String,
    pub tests: Vec<PathBuf>,
    pub code: Vec<PathBuf>,
    /// All that it changes apart from its tests, documents included.
    pub solution: Vec<PathBuf>,
}

impl Change {
    pub async fn of(entry: &LogEntry, tree: &WorkTree) -> Result<Self, Reason> {
        let parent = match &entry.parents[..] {
            [] => return Err(Reason::NoParent),
            [parent] => parent.clone(),
            _ => return Err(Reason::Merge),
        };
        let files = tree.changed_between(&parent, &entry.id).await.map_err(Reason::NotBuilt)?;
        let (tests, solution): (Vec<_>, Vec<_>) = files.iter().cloned().partition(|file| is_test(file));
        let code: Vec<_> = solution.iter().filter(|file| !is_document(file)).cloned().collect();
        let request = without_trailers(&entry.message);
        if tests.is_empty() {
            Err(Reason::NoTests)
        } else if code.is_empty() {
            Err(Reason::NoCode)
        } else if files.len() > MOST_FILES {
            Err(Reason::TooLarge)
        } else if request.is_empty() {
            Err(Reason::NoMessage)
        } else {
            Ok(Self {
                id: entry.id.clone(),
                parent,
                subject: entry.subject().to_owned(),
                request,
                tests,
                code,
                solution,
            })
        }
    }
}

/// `message` without lines such as `Signed-off-by: …`.
fn without_trailers(message: &str) -> String {
    let is_trailer = |line: &&str| {
        let key = line.split_once(": ").map(|(key, _)| key.to_lowercase()).filter(|key| !key.contains(' '));
        key.is_some_and(|key| key.ends_with("-by") || ["change-id", "reviewed-on", "pr-url"].contains(&&*key))
    };
    let lines: Vec<_> = message.lines().filter(|line| !is_trailer(line)).collect();
    lines.join("\n").trim_end_matches(|c: char| c.is_whitespace() || c == '-').trim_start().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_no_people() {
        let message =
            "fix: round down\n\nStand-by mode too.\n\n---------\n\nCo-authored-by: A <a@b.example>\nSigned-off-by: B";
        assert_eq!(without_trailers(message), "fix: round down\n\nStand-by mode too.");
    }
}
