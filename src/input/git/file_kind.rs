//! Tells a project's tests and documents from its code, by their paths.

use std::path::Path;

use crate::base::{host, text};

const TEST_FOLDERS: [&str; 8] =
    ["test", "tests", "__tests__", "__snapshots__", "__mocks__", "testdata", "e2e", "unittests"];
/// How the names of the files that hold only a test runner's settings begin.
const RUNNER_FILES: [&str; 9] = [
    ".mocharc.",
    ".rspec",
    "ava.config.",
    "jest.config.",
    "jest.setup.",
    "karma.conf.",
    "phpunit.xml",
    "pytest.ini",
    "vitest.config.",
];
const DOCUMENT_EXTENSIONS: [&str; 9] = ["md", "mdx", "rst", "adoc", "png", "jpg", "gif", "svg", "pdf"];

/// Whether `file` is a test or belongs to one, going by the usual names in each language.
pub fn is_test(file: &Path) -> bool {
    let folders: Vec<_> =
        file.parent().into_iter().flatten().map(|part| part.to_string_lossy().to_lowercase()).collect();
    let is_of_tests = |folder: &String| TEST_FOLDERS.contains(&&**folder) || folder.ends_with(".tests");
    // Under `src`, a folder or a file that is only called `spec` is likelier to be code.
    let is_of_specs = folders.iter().any(|it| it == "spec" || it == "specs") && !folders.iter().any(|it| it == "src");
    let words = text::words_of_name(&file.file_stem().unwrap_or_default().to_string_lossy());
    let name = host::file_name(file);
    let is_named_so = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["test" | "tests" | "conftest", ..] | [.., "test" | "tests"] | [_, .., "spec"] => true,
        _ => name.contains(".test-d.") || RUNNER_FILES.iter().any(|start| name.starts_with(start)),
    };
    let is_of_ci = folders.first().is_some_and(|top| top.starts_with('.'));
    (folders.iter().any(is_of_tests) || is_of_specs || is_named_so && !is_document(file)) && !is_of_ci
}

pub fn is_document(file: &Path) -> bool {
    host::has_extension(file, &DOCUMENT_EXTENSIONS) || ["doc", "docs"].iter().any(|folder| file.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_known_by_their_usual_names() {
        let tests = "tests/data/a.json test.js pkg/a_test.go src/a.test.ts src/b.spec.tsx test_a.py conftest.py spec/a_spec.rb \
            src/main/AppTest.java App.Tests/A.cs src/__tests__/a.js src/plan/tests.rs typings/index.test-d.ts \
            jest.config.js pytest.ini web/.mocharc.json";
        let others =
            "src/latest.py src/spec/mod.rs spec.rs contest.c docs/test.md .github/workflows/test.yml testing.go";
        for (names, expected) in [(tests, true), (others, false)] {
            names.split_whitespace().for_each(|name| assert_eq!(is_test(name.as_ref()), expected, "{name}"));
        }
    }
}
