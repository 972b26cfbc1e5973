//! A program or a package that the agent's commands could not find.
//!
//! This goes by what the commands printed, since a pipe such as `| tail` hides their exit status.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fancy_regex::Regex;

use super::FinishedWork;
use crate::base::transcript::{self, Return};
use crate::base::{host, pattern, text};
use crate::engine::grade::blind::only_looks;
use crate::engine::grade::shell;
use crate::results::record::Lack;

/// How shells, `env`, `timeout`, Python, Node and scripts say that a program is missing. Each has its name as a group.
const PROGRAM_COMPLAINTS: [&str; 7] = [
    r"command not found: ([\w.+-]+)$",
    r"(?:^|: )([\w.+-]+): command not found$",
    r": \d+: (?:exec: |eval: )?([\w.+-]+): not found$",
    r"(?:env:|failed to run command) ['‘]?([\w.+-]+)['’]?: No such file",
    r"No such file or directory: '([\w+-]+)'",
    r"spawn(?:Sync)? ([\w.+-]+) ENOENT",
    r"([\w.+-]+)[`']? (?:(?:is |was )?not found (?:on|in) (?:the |your )?\$?PATH|is not installed)",
];
const PACKAGE_COMPLAINTS: [&str; 2] = [r"No module named '?(\w+)", r"Cannot find (?:module|package) '(@?\w[\w/-]*)'"];
/// A line with none of these is not worth a search.
const CUES: [&str; 6] = ["not found", "No such file", "ENOENT", "not installed", "No module", "Cannot find"];

static PROGRAM: LazyLock<Regex> = LazyLock::new(|| pattern::regex(&PROGRAM_COMPLAINTS.join("|")));
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| pattern::regex(&PACKAGE_COMPLAINTS.join("|")));

/// The first thing that was missing, and that the agent found no way to do without.
pub fn missing(work: &FinishedWork) -> Option<Lack> {
    let exchanges = transcript::exchanges(work.detail.steps());
    let commands = exchanges.iter().filter_map(|(call, result)| Some((call.command()?, (*result)?)));
    let commands: Vec<(&str, &Return)> = commands.filter(|(command, _)| !only_looks(command)).collect();
    for (index, (command, result)) in commands.iter().enumerate() {
        let Some(lack) = complaint_in(&result.output) else { continue };
        let name = lack.software()?;
        if is_of_a_file(name, &result.output, work) || is_shipped_or_made(&lack, work) {
            continue;
        }
        let later = commands[index + 1..].iter().filter(|(_, it)| !it.failed && complaint_in(&it.output).is_none());
        let worked: Vec<_> = later.map(|(command, _)| *command).collect();
        let is_told = text::has_word(&work.detail.output, name);
        let is_lacking = if is_needed_by_a_skill(name, work) {
            // Where the agent itself calls it, the skill may offer another way.
            let went_another_way = text::has_word(command, name) && !worked.is_empty() && !is_told;
            !went_another_way && !worked.iter().any(|later| is_another_try(later, command, name))
        } else {
            // The agent chose it, so any other command may have taken its place, or its work may be done without it.
            matches!(lack, Lack::Program(_)) && worked.is_empty() && (is_told || work.detail.changed_files.is_empty())
        };
        if is_lacking {
            return Some(lack);
        }
    }
    None
}

fn complaint_in(output: &str) -> Option<Lack> {
    let lines = output.lines().map(str::trim_end).filter(|line| CUES.iter().any(|cue| line.contains(cue)));
    lines.take(100).find_map(|line| {
        let name = |regex: &Regex| Some(regex.captures(line).ok()??.iter().skip(1).flatten().next()?.as_str().into());
        name(&PACKAGE).map(Lack::Package).or_else(|| name(&PROGRAM).map(Lack::Program))
    })
}

/// Python has the same words for a program that it cannot start and for a file that it cannot open.
fn is_of_a_file(name: &str, output: &str, work: &FinishedWork) -> bool {
    let starts_it = |script: &str| {
        let script = script.replace(char::is_whitespace, "").replace('\'', "\"");
        script.contains("subprocess") && script.contains(&format!("[\"{name}\""))
    };
    output.contains(&format!("[Errno 2] No such file or directory: '{name}'"))
        && !["subprocess", "child_exception"].iter().any(|frame| output.contains(frame))
        && !texts_of_skills(work).any(starts_it)
}

fn texts_of_skills<'a>(work: &'a FinishedWork) -> impl Iterator<Item = &'a str> {
    let files = work.loaded.iter().flat_map(|skill| skill.files.files.values());
    files.filter_map(|file| str::from_utf8(&file.bytes).ok())
}

fn is_needed_by_a_skill(name: &str, work: &FinishedWork) -> bool {
    texts_of_skills(work).any(|text| text::has_word(text, name))
}

/// Whether `later` does what the command that `failed` for lack of `name` was to do. `python3` does for `python`.
fn is_another_try(later: &str, failed: &str, name: &str) -> bool {
    let (before, after) = (shell::pipelines(failed), shell::pipelines(later));
    let runs_it = after.iter().any(|it| it.words.first().is_some_and(|program| program.starts_with(name)));
    let starts = |words: &[String]| words.iter().take(2).cloned().collect::<Vec<_>>();
    let mut work = before.iter().filter(|it| !only_looks(it.text));
    let repeats = work.all(|old| after.iter().any(|new| starts(&new.words) == starts(&old.words)));
    runs_it || repeats || later.contains(&format!("import {name}"))
}

/// Whether `name` is a script or a module of the skill's, the task's or the agent's, which was only not where it was
/// looked for.
fn is_shipped_or_made(lack: &Lack, work: &FinishedWork) -> bool {
    let name = lack.software().unwrap_or_default();
    let is_named = |path: &Path| path.iter().any(|part| part == name) || path.file_stem().is_some_and(|it| it == name);
    // A skill's `soffice.py` may be the very script that needs the program `soffice`.
    let is_shipped = |path: &PathBuf| match lack {
        Lack::Package(_) => host::has_extension(path, &["py", "js", "cjs", "mjs"]) && is_named(path),
        _ => path.ends_with(name),
    };
    work.loaded.iter().any(|skill| skill.files.files.keys().any(is_shipped))
        || work.detail.changed_files.iter().any(|file| is_named(file.path.as_ref()))
        || host::entries(work.workdir).any(|path| path.file_name().is_some_and(|it| is_named(it.as_ref())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_complaint_gives_the_name() {
        for output in [
            "/bin/bash: line 1: soffice: command not found",
            "zsh:1: command not found: soffice",
            "scripts/recalc.sh: 2: soffice: not found",
            "timeout: failed to run command ‘soffice’: No such file or directory",
            "/usr/bin/env: 'soffice': No such file or directory",
            "    raise child_exception_type(\nFileNotFoundError: [Errno 2] No such file or directory: 'soffice'\n",
            "Error: spawnSync soffice ENOENT",
            r#"{"error": "soffice not found on PATH"}"#,
        ] {
            assert_eq!(complaint_in(output), Some(Lack::Program("soffice".into())), "{output}");
        }
        for output in ["ModuleNotFoundError: No module named 'docx.shared'", "Error: Cannot find module 'docx'"] {
            assert_eq!(complaint_in(output), Some(Lack::Package("docx".into())), "{output}");
        }
        for output in [
            "sh: 1: ./run.sh: not found",
            "Error: Cannot find module './util'",
            "FileNotFoundError: [Errno 2] No such file or directory: 'data.csv'",
            "user: not found",
        ] {
            assert_eq!(complaint_in(output), None, "{output}");
        }
    }
}
