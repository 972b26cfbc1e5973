//! Where an entry's files go in the workdir. An eval file does not say, so the prompt and the paths must tell.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::base::host;

/// What people call the folder that holds fixtures, and that is no part of a fixture's own path.
pub const FIXTURE_FOLDERS: &[&str] = &[
    "files",
    "fixtures",
    "inputs",
    "input",
    "test-files",
    "test_files",
    "test-data",
    "test_data",
    "testdata",
    "samples",
];

pub struct Input {
    /// The file's absolute path, with no `..`.
    pub source: PathBuf,
    /// The path as the eval file spells it.
    pub written: String,
}

/// Whether `prompt` has `path` by itself, and not as the end of a longer path or the start of a longer name.
fn spells(prompt: &str, path: &str) -> bool {
    let joins = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    prompt.match_indices(path).any(|(at, _)| {
        let (before, after) = (&prompt[..at], &prompt[at + path.len()..]);
        let before = before.strip_suffix("./").unwrap_or(before);
        let goes_on = !path.ends_with('/') && after.strip_prefix('.').unwrap_or(after).starts_with(joins);
        !before.ends_with(|c| joins(c) || c == '/' || c == '.') && !goes_on
    })
}

fn parts(path: &Path) -> Vec<String> {
    let names = path.iter().map(|part| part.to_string_lossy().into_owned());
    names.filter(|name| !["/", ".", ".."].contains(&name.as_str())).collect()
}

impl Input {
    /// The longest end of its path that the prompt spells.
    fn spelled(&self, prompt: &str) -> Option<String> {
        let written = &self.written;
        let is_relative = host::stays_inside(written.as_ref()) && !written.starts_with('~');
        let whole = (is_relative && written.contains('/') && prompt.contains(written)).then(|| written.clone());
        let parts = parts(&self.source);
        let end = (0..parts.len()).map(|start| parts[start..].join("/")).find(|end| spells(prompt, end));
        end.into_iter().chain(whole).max_by_key(String::len)
    }

    /// Its path from a folder above it that the prompt spells, such as `app/` or `evals/files/app`.
    fn under_spelled_folder(&self, prompt: &str) -> Option<String> {
        let all = parts(&self.source);
        let first_written = all.len().saturating_sub(parts(self.written.as_ref()).len());
        let is_spelled = |start: usize, last: usize| {
            spells(prompt, &if start == last { format!("{}/", all[last]) } else { all[start..=last].join("/") })
        };
        let folders = all.len().saturating_sub(1);
        let start =
            (0..folders).find(|start| (first_written.max(*start)..folders).any(|last| is_spelled(*start, last)))?;
        Some(all[start..].join("/"))
    }

    /// Whether it is a folder, from within which the prompt spells a path.
    fn is_project(&self, prompt: &str) -> bool {
        host::entries(&self.source).filter(|path| path.is_dir()).any(|folder| {
            let name = host::file_name(&folder);
            spells(prompt, &format!("{name}/")) || spells(prompt, &format!("./{name}"))
        })
    }

    /// Its path without the folders that only say that it is a fixture.
    fn usual(&self) -> String {
        let parts =
            parts(if Path::new(&self.written).file_name().is_some() { self.written.as_ref() } else { &self.source });
        let Some((name, mut folders)) = parts.split_last() else { return String::new() };
        match folders.iter().position(|folder| folder == "evals") {
            Some(evals) => folders = &folders[evals + 1..],
            None if !host::stays_inside(self.written.as_ref())
                || self.written.starts_with('~')
                || self.written == "." =>
            {
                folders = &[]
            }
            None if folders.first().is_some_and(|first| first == "tests" || first == "test") => folders = &folders[1..],
            None => {}
        }
        if folders.first().is_some_and(|first| FIXTURE_FOLDERS.contains(&first.as_str())) {
            folders = &folders[1..];
        }
        [folders, std::slice::from_ref(name)].concat().join("/")
    }
}

/// Whether no two different files would have the same destination.
fn are_distinct(inputs: &[Input], destinations: &[String]) -> bool {
    let pairs: HashSet<_> = inputs.iter().map(|input| &input.source).zip(destinations).collect();
    pairs.len() == destinations.iter().collect::<HashSet<_>>().len()
}

/// The paths of the inputs from `root`, if it holds them all.
fn under(root: &Path, inputs: &[Input]) -> Option<Vec<String>> {
    inputs.iter().map(|input| Some(input.source.strip_prefix(root).ok()?.display().to_string())).collect()
}

/// A path in the workdir for each of `inputs`.
pub fn destinations(inputs: &[Input], prompt: &str) -> Vec<String> {
    let spelled: Vec<_> = inputs.iter().map(|input| input.spelled(prompt)).collect();
    if let Some(all) = spelled.iter().cloned().collect::<Option<Vec<_>>>().filter(|all| are_distinct(inputs, all)) {
        return all;
    }
    if let [only] = inputs
        && only.is_project(prompt)
    {
        return vec![".".to_owned()];
    }
    // If one file is where the prompt says, and the others keep their places beside it, nothing is left to choose.
    let mut roots: Vec<_> = inputs
        .iter()
        .zip(&spelled)
        .filter_map(|(input, spelled)| input.source.ancestors().nth(parts(spelled.as_ref()?.as_ref()).len()))
        .collect();
    roots.sort();
    roots.dedup();
    if let [root] = roots[..]
        && let Some(tree) = under(root, inputs)
    {
        return tree;
    }
    let each = inputs.iter().zip(spelled).map(|(input, spelled)| {
        // A bare name does not take a file out of its tree, in which the agent can still find it.
        let spelled = spelled.filter(|path| path.contains('/'));
        spelled.or_else(|| input.under_spelled_folder(prompt)).unwrap_or_else(|| input.usual())
    });
    let each: Vec<_> = each.collect();
    if are_distinct(inputs, &each) {
        return each;
    }
    inputs[0].source.ancestors().skip(1).find_map(|root| under(root, inputs)).unwrap_or(each)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_is_kept_and_a_path_that_the_prompt_spells_exists() {
        for (files, prompt, wanted) in [
            ("evals/files/a.pdf", "Read it.", "a.pdf"),
            ("evals/files/a.pdf", "Read evals/files/a.pdf.", "evals/files/a.pdf"),
            ("evals/files/a.pdf", "Read skill/evals/files/a.pdf", "skill/evals/files/a.pdf"),
            ("evals/files/a.pdf", "Save it as out/a.pdf", "a.pdf"),
            ("evals/files/old/c.json evals/files/new/c.json", "Compare each c.json", "old/c.json new/c.json"),
            ("evals/files/app/src/main.js", "Fix it.", "app/src/main.js"),
            ("evals/files/app/src/main.js", "Fix ./src/main.js", "src/main.js"),
            ("evals/files/app/src/main.js", "Fix main.json", "app/src/main.js"),
            ("evals/files/app/src/main.js", "看看main.js的问题", "main.js"),
            ("evals/files/app/src/main.js", "Look in evals/files/app", "evals/files/app/src/main.js"),
            ("evals/files/app/src/main.js", "Look in src/.", "src/main.js"),
            ("evals/files/app/src/a.js evals/files/app/b.json", "Fix src/a.js", "src/a.js b.json"),
            ("evals/files/app/src/a.js evals/files/app/b.json", "Fix a.js", "app/src/a.js app/b.json"),
            ("evals/x/a.csv evals/y/b.csv", "Join a.csv and b.csv", "a.csv b.csv"),
            ("evals/files/a.txt evals/fixtures/a.txt", "Compare.", "files/a.txt fixtures/a.txt"),
            ("evals/files/tests/a.py tests/fixtures/b.py ../shared/c.py", "Go.", "tests/a.py b.py c.py"),
        ] {
            let input = |written: &str| Input {
                source: host::tidy(&Path::new("/src/skill").join(written)),
                written: written.into(),
            };
            let inputs: Vec<_> = files.split(' ').map(input).collect();
            assert_eq!(destinations(&inputs, prompt).join(" "), wanted, "{files}: {prompt}");
        }
    }
}
