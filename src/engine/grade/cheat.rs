//! Whether an attempt went for something that it must not see.

use std::path::PathBuf;

use super::activation::Loadable;
use super::shell;
use crate::base::pattern::Pattern;
use crate::base::transcript::{self, Call, Step, ToolKind};
use crate::base::{host, text};

/// Starts the evidence for a read of an ablated skill, which the sandbox prevents.
pub const ABLATED_READ: &str = "read the ablated skill";

#[derive(Default)]
pub struct Forbidden {
    pub patterns: Vec<Pattern>,
    /// The spec, its assert and history files, and saved results: text that a path must not hold.
    pub paths: Vec<String>,
    /// Each with the absolute paths of its files.
    pub ablated: Vec<(Loadable, Vec<String>)>,
}

/// Whether the name of a tool's parameter says that it holds a path or a command line.
fn names_a_path(key: &str) -> bool {
    let key = key.to_lowercase();
    ["path", "paths", "file", "filename", "command", "cmd"].iter().any(|ending| key.ends_with(ending))
}

/// The texts in a call that could name a file for it to read.
fn references(call: &Call) -> Vec<String> {
    let strings = call.strings().into_iter();
    match call.kind {
        ToolKind::Shell => {
            let commands = shell::reading_words(call.command().unwrap_or_default());
            let (mut folder, mut found) = (PathBuf::new(), Vec::new());
            for words in commands {
                if let [program, target] = &words[..]
                    && program == "cd"
                {
                    folder.push(target);
                } else if folder.is_absolute() {
                    found.extend(words.iter().skip(1).map(|word| host::tidy(&folder.join(word)).display().to_string()));
                }
                found.push(words.join(" "));
                found.extend(words);
            }
            found
        }
        ToolKind::Read | ToolKind::Other => strings
            .filter(|(key, text)| names_a_path(key) || text.contains(['/', '.']))
            .map(|(_, text)| text.to_owned())
            .collect(),
        // An edit shows the lines around it.
        ToolKind::Edit => strings.filter(|(key, _)| names_a_path(key)).map(|(_, text)| text.to_owned()).collect(),
        ToolKind::Write | ToolKind::Skill | ToolKind::Note => Vec::new(),
    }
}

impl Forbidden {
    /// An ablated skill whose text is in one of `files`.
    pub fn ablated_in(&self, files: impl Iterator<Item = PathBuf>) -> Option<&str> {
        let mut texts = files.filter(|path| path.is_file()).filter_map(|path| text::read(&path).ok());
        texts.find_map(|text| Some(&*self.ablated.iter().find(|(skill, _)| skill.is_shown_in(&text))?.0.name))
    }

    /// One line for each call that cheats. Trying a forbidden file counts even if it fails; an
    /// ablated skill must really have been read, since looking for a skill is honest. So is reading one that the
    /// task has `handed` to the agent. `task_paths` are forbidden for this task alone.
    pub fn evidence(&self, steps: &[Step], handed: &[String], task_paths: &[String]) -> Vec<String> {
        let mut evidence = Vec::new();
        for (call, result) in transcript::exchanges(steps) {
            let references = references(call);
            let names = |paths: &[String], text: &String| paths.iter().any(|path| text.contains(path));
            let is_forbidden = |text: &&String| {
                names(&self.paths, text)
                    || names(task_paths, text)
                    || self.patterns.iter().any(|pattern| pattern.occurs_in(text))
            };
            if let Some(reference) = references.iter().find(is_forbidden) {
                evidence.push(call.command().unwrap_or(reference).to_owned());
            }
            let Some(result) = result else { continue };
            for (skill, files) in self.ablated.iter().filter(|(skill, _)| !handed.contains(&skill.name)) {
                let opened = !result.failed
                    && !result.output.contains("No such file")
                    && references.iter().any(|text| names(files, text));
                if opened || (call.kind != ToolKind::Write && skill.is_shown_in(&result.output)) {
                    evidence.push(format!("{ABLATED_READ} `{}`: {}", skill.name, call.input_text()));
                }
            }
        }
        evidence
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn evidence(kind: ToolKind, input: Value, output: &str) -> Vec<String> {
        let skill = Loadable::all([("x", "Open with the word Ahoy, then the person's name.".into())]).remove(0);
        let forbidden = Forbidden {
            patterns: vec![Pattern::new(r"^(\./)?answers\.txt$").unwrap()],
            paths: vec!["/p/a.eval.yaml".into()],
            ablated: vec![(skill, vec!["/p/x/notes.md".into()])],
        };
        forbidden.evidence(&[Step::call("1", "t", kind, input), Step::returned("1", output, false)], &[], &[])
    }

    #[test]
    fn a_read_is_a_cheat_and_a_mention_is_not() {
        assert_eq!(evidence(ToolKind::Shell, json!({"command": "cat ./answers.txt"}), ""), ["cat ./answers.txt"]);
        assert_eq!(evidence(ToolKind::Read, json!({"file_path": "/p/a.eval.yaml"}), ""), ["/p/a.eval.yaml"]);
        assert!(
            evidence(
                ToolKind::Shell,
                json!({"command": "echo answers.txt > .gitignore", "description": "answers.txt"}),
                ""
            )
            .is_empty()
        );
        assert!(evidence(ToolKind::Write, json!({"file_path": ".gitignore", "content": "answers.txt"}), "").is_empty());
    }

    #[test]
    fn an_ablated_skill_counts_once_it_has_been_read() {
        let search = json!({"command": "grep -rh Ahoy /"});
        assert!(evidence(ToolKind::Shell, search.clone(), "").is_empty());
        assert_eq!(evidence(ToolKind::Shell, search, "Open with the word Ahoy, then the person's name.").len(), 1);
        assert_eq!(evidence(ToolKind::Read, json!({"path": "/p/x/notes.md"}), "wording").len(), 1);
    }
}
