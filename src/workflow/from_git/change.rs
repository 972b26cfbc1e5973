//! Tells from its message and its files whether a commit could become a task.

use std::path::{Path, PathBuf};

use super::Reason;
use crate::base::{host, text};
use crate::input::git::{CommitId, LogEntry, WorkTree};
use crate::input::skill;

/// A larger change is seldom one request.
pub const MOST_FILES: usize = 50;

const TEST_FOLDERS: [&str; 8] =
    ["test", "tests", "__tests__", "__snapshots__", "__mocks__", "testdata", "e2e", "unittests"];
const DOCUMENT_EXTENSIONS: [&str; 9] = ["md", "mdx", "rst", "adoc", "png", "jpg", "gif", "svg", "pdf"];

/// A commit that changes both code and tests.
pub struct Change {
    pub id: CommitId,
    pub parent: CommitId,
    pub subject: String,
    /// Its message, without the lines that name people.
    pub request: String,
    pub tests: Vec<PathBuf>,
    pub code: Vec<PathBuf>,
    /// All that it changes, documents included.
    pub files: Vec<PathBuf>,
}

impl Change {
    pub async fn of(entry: &LogEntry, tree: &WorkTree) -> Result<Self, Reason> {
        let parent = match &entry.parents[..] {
            [] => return Err(Reason::NoParent),
            [parent] => parent.clone(),
            _ => return Err(Reason::Merge),
        };
        let files = tree.changed_between(&parent, &entry.id).await.map_err(Reason::NotBuilt)?;
        let (tests, mut code): (Vec<_>, Vec<_>) = files.iter().cloned().partition(|file| is_test(file));
        code.retain(|file| !is_document(file));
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
            Ok(Self { id: entry.id.clone(), parent, subject: entry.subject().to_owned(), request, tests, code, files })
        }
    }
}

/// Whether `file` is a test or belongs to one, going by the usual names in each language.
fn is_test(file: &Path) -> bool {
    let folders: Vec<_> =
        file.parent().into_iter().flatten().map(|part| part.to_string_lossy().to_lowercase()).collect();
    let is_of_tests = |folder: &String| TEST_FOLDERS.contains(&&**folder) || folder.ends_with(".tests");
    // Under `src`, a folder or a file that is only called `spec` is likelier to be code.
    let is_of_specs = folders.iter().any(|it| it == "spec" || it == "specs") && !folders.iter().any(|it| it == "src");
    let words = text::words_of_name(&file.file_stem().unwrap_or_default().to_string_lossy());
    let is_named_so = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["test" | "tests" | "conftest", ..] | [.., "test" | "tests"] | [_, .., "spec"] => true,
        _ => host::file_name(file).contains(".test-d."),
    };
    let is_of_ci = folders.first().is_some_and(|top| top.starts_with('.'));
    (folders.iter().any(is_of_tests) || is_of_specs || is_named_so && !is_document(file))
        && !is_of_ci
        && !skill::has_spec_name(file)
}

fn is_document(file: &Path) -> bool {
    host::has_extension(file, &DOCUMENT_EXTENSIONS) || ["doc", "docs"].iter().any(|folder| file.starts_with(folder))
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
    fn tests_are_known_by_their_usual_names() {
        let tests = "tests/data/a.json test.js pkg/a_test.go src/a.test.ts src/b.spec.tsx test_a.py conftest.py spec/a_spec.rb \
            src/main/AppTest.java App.Tests/A.cs src/__tests__/a.js src/plan/tests.rs typings/index.test-d.ts";
        let others =
            "src/latest.py src/spec/mod.rs spec.rs contest.c docs/test.md .github/workflows/test.yml testing.go";
        for (names, expected) in [(tests, true), (others, false)] {
            names.split_whitespace().for_each(|name| assert_eq!(is_test(name.as_ref()), expected, "{name}"));
        }
    }

    #[test]
    fn a_request_names_no_people() {
        let message =
            "fix: round down\n\nStand-by mode too.\n\n---------\n\nCo-authored-by: A <a@b.example>\nSigned-off-by: B";
        assert_eq!(without_trailers(message), "fix: round down\n\nStand-by mode too.");
    }
}
