//! The files beside a spec that a task's hooks and assert read, so that `--reuse` notices an edit.
//!
//! They are found by name in the scripts' text. One that a script only writes, such as a log,
//! changes with every attempt and affects none.

use std::path::Path;

use crate::grade::shell;
use crate::spec::{Assert, Task};
use crate::sys::bundle::{self, Bundle};
use crate::text;

const VARIABLE: &str = "CALIPER_SPEC_DIR";

/// A digest of a file or a folder, if it can be read.
pub fn digest_of_file(path: &Path) -> Option<String> {
    let keep = |relative: &Path, _: &Path| Ok(!bundle::is_generated(relative));
    Some(Bundle::read(path, Path::new(""), keep).ok()?.digest())
}

pub fn digests(task: &Task, spec_folder: &Path) -> Vec<String> {
    let of_shell = |script: &str| shell::reading_words(script).concat().join(" ");
    let of_python = |code: &str| {
        let writes =
            |line: &&str| ["\"w\"", "'w'", "\"a\"", "'a'", ".write", ".touch"].iter().any(|sign| line.contains(sign));
        code.lines().filter(|line| !writes(line)).collect::<Vec<_>>().join(" ")
    };
    let assert = task.assert.as_ref().map(|assert| match assert {
        Assert::Inline(code) | Assert::Python(_, code) => of_python(code),
        Assert::Executable(path) => of_shell(&text::read(path).unwrap_or_default()),
    });
    let scripts = [&task.setup, &task.cleanup].into_iter().flatten().map(|hook| of_shell(hook)).chain(assert);
    scripts.filter(|script| script.contains(VARIABLE)).flat_map(|script| named_in(&script, spec_folder)).collect()
}

fn named_in(script: &str, spec_folder: &Path) -> Vec<String> {
    let digest = |word: &str| {
        let word = word.trim_start_matches(VARIABLE);
        let path = spec_folder.join(Some(word.trim_matches('/')).filter(|name| !name.is_empty())?);
        // A bare word that is also the name of a folder is most likely just a word.
        (path.is_file() || word.starts_with('/')).then(|| digest_of_file(&path))?
    };
    script.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)).filter_map(digest).collect()
}
