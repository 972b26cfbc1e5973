//! A transcript without the signs of which skills were installed, for a judge that must not know the arm.
//!
//! Nothing marks what was taken out, since the mark would be such a sign. What the agent did with a
//! skill's help stays, because that is what is being judged.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use fancy_regex::{Regex, escape};

use super::activation::{self, Candidate, SHORTEST_TELLING_LINE};
use crate::record::Snapshot;
use crate::skill::{self, SKILL_FILE};
use crate::transcript::{self, Call, Step, ToolKind};
use crate::{backend, text};

/// Commands that only look at files or go to them.
const READERS: &str = "awk bat cat cd file find grep head less ls more nl rg sed stat tail test tree wc [";
/// Commands that only set such looks apart.
const FILLERS: &str = "echo printf pwd true";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

/// A path up to and including the folder of an installed skill.
static SKILL_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let roots: Vec<_> = backend::ALL.iter().map(|backend| escape(backend.facts().skills_root)).collect();
    regex(&format!(r#"[\w.~$/{{}}-]*(?:{})(?:/[\w.-]+)?/?"#, roots.join("|")))
});
/// One command of a command line, with what joins it to the next.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s).*?(?:&&|\|\||;|\n|$)"));
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s).*?(?:[.!?]\s+|\n|$)"));
/// What a tool may put before a line of a file: its path, and its number.
static LINE_PREFIX: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[^\s:]+:(?=\S))?(?:\d+[\t→:|-]?)?\s*"));

fn parts<'a>(pattern: &'static Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    pattern.find_iter(text).flatten().map(|part| part.as_str()).filter(|part| !part.is_empty())
}

fn has_the_word_skill(text: &str) -> bool {
    text::has_word(text, "skill") || text::has_word(text, "skills")
}

/// Whether a judge needs to see `skills` to decide `expectation`. A name alone is not enough, since skills
/// have names such as `pdf`.
pub fn speaks_of_skills(expectation: &str, skills: &[Arc<Snapshot>]) -> bool {
    let words = expectation.to_lowercase();
    let speaks_of_loading = ["load", "invok", "activat", "trigger"]
        .iter()
        .any(|stem| words.split(|c: char| !c.is_alphabetic()).any(|word| word.starts_with(stem)));
    let is_meant = |name: &str| {
        let is_used = ["use", "uses", "used"].iter().any(|verb| text::has_word(&words, &format!("{verb} {name}")));
        is_used || words.contains(&format!("`{name}`")) || (speaks_of_loading && text::has_word(&words, name))
    };
    has_the_word_skill(expectation) || skills.iter().any(|skill| is_meant(&skill.name.to_lowercase()))
}

/// What there is to hide.
pub struct Blindfold<'a> {
    candidates: Vec<Candidate>,
    bodies: Vec<&'a str>,
    /// Every line of every file of the skills, trimmed.
    lines: HashSet<&'a str>,
    /// Whether the text is a rules file, which stands in the workdir.
    has_rules: bool,
}

impl<'a> Blindfold<'a> {
    pub fn new(skills: &'a [Arc<Snapshot>]) -> Self {
        let main_text = |skill: &'a Snapshot| {
            let file = skill.files.get(SKILL_FILE).or(skill.files.values().next())?;
            Some((skill.name.as_str(), skill::body_of(file.content.as_deref()?).trim()))
        };
        let named: Vec<_> = skills.iter().filter_map(|skill| main_text(skill)).collect();
        let texts = skills.iter().flat_map(|skill| skill.files.values()).filter_map(|file| file.content.as_deref());
        Self {
            candidates: Candidate::all(named.iter().map(|&(name, body)| (name, body.into()))),
            bodies: named.iter().map(|(_, body)| *body).collect(),
            lines: texts.flat_map(str::lines).map(str::trim).collect(),
            has_rules: skills.iter().any(|skill| !skill.files.contains_key(SKILL_FILE)),
        }
    }

    /// Whether `text`, which is that of a file, is a copy of a skill.
    pub fn is_copy(&self, text: &str) -> bool {
        self.shows_a_skill(text) && self.bodies.iter().any(|body| !body.is_empty() && text.contains(body))
    }

    pub fn apply(&self, steps: &[Step]) -> Vec<Step> {
        let mut names: Vec<&str> = self.candidates.iter().map(|skill| skill.name.as_str()).collect();
        let loads = transcript::calls(steps).filter(|call| call.kind == ToolKind::Skill);
        names.extend(loads.filter_map(activation::skill_asked_for));

        let mut exchanges = transcript::exchanges(steps).into_iter();
        let (mut dropped, mut mixed, mut kept) = (HashSet::new(), HashSet::new(), Vec::new());
        for step in steps {
            match step {
                Step::Injected(_) => {}
                Step::User(_) => kept.push(step.clone()),
                Step::Assistant(said) => kept.extend(without_announcements(said, &names).map(Step::Assistant)),
                Step::Call(call) => {
                    let output = exchanges.next().and_then(|(_, result)| result).map_or("", |result| &result.output);
                    let Some(work) = self.work_in(call, output) else {
                        dropped.insert(&call.id);
                        continue;
                    };
                    if work != *call {
                        mixed.insert(&call.id);
                    }
                    kept.push(Step::Call(without_folders(work)));
                }
                Step::Return(result) if dropped.remove(&result.id) => {}
                Step::Return(result) => {
                    let output = &result.output;
                    let is_revealing =
                        mixed.remove(&result.id) || self.shows_a_skill(output) || self.is_mostly_text(output);
                    let output = if is_revealing { &self.without_text(output) } else { output };
                    kept.push(Step::returned(&result.id, without_folder(output), result.failed));
                }
            }
        }
        kept
    }

    fn shows_a_skill(&self, text: &str) -> bool {
        self.candidates.iter().any(|skill| skill.is_shown_in(text))
    }

    fn names_a_skill_file(&self, text: &str) -> bool {
        let names_rules = || backend::ALL.iter().any(|backend| text.contains(backend.facts().rules_file));
        backend::is_among_skills(text) || text.contains(SKILL_FILE) || (self.has_rules && names_rules())
    }

    /// `call` without its looks at skills, unless it is nothing else.
    fn work_in(&self, call: &Call, output: &str) -> Option<Call> {
        let is_look = match call.kind {
            ToolKind::Skill => true,
            // Hermes has tools that list the skills and show their other files.
            ToolKind::Read | ToolKind::Other if call.name.starts_with("skill") => true,
            ToolKind::Read => {
                self.shows_a_skill(output) || call.strings().iter().any(|(_, text)| self.names_a_skill_file(text))
            }
            _ => false,
        };
        let mut work = call.clone();
        if let Some(line) = call.command().filter(|line| self.names_a_skill_file(line)) {
            work.input["command"] = self.without_looks(line)?.into();
        }
        (!is_look).then_some(work)
    }

    fn without_looks(&self, line: &str) -> Option<String> {
        let runs = |command: &str, programs: &str| {
            let program = command.split_whitespace().next().unwrap_or_default();
            programs.split(' ').any(|known| known == program.trim_end_matches(';'))
        };
        let (mut rest, mut is_in_a_skill) = (Vec::new(), false);
        for command in parts(&COMMAND, line) {
            let is_of_a_skill = self.names_a_skill_file(command);
            if runs(command, "cd") {
                is_in_a_skill = is_of_a_skill;
            }
            let writes = command.replace("2>", "").contains('>');
            if writes || !runs(command, READERS) || !(is_of_a_skill || is_in_a_skill) {
                rest.push(command);
            }
        }
        let is_work = |command: &&str| !command.trim().is_empty() && (!runs(command, FILLERS) || command.contains('>'));
        if rest.concat() == line {
            return Some(line.to_owned());
        }
        rest.iter().any(is_work).then(|| rest.concat().trim().trim_end_matches(['&', '|', ';', ' ']).to_owned())
    }

    fn is_line_of_a_skill(&self, line: &str) -> bool {
        let line = line.trim();
        self.lines.contains(line) || self.lines.contains(&*LINE_PREFIX.replace(line, ""))
    }

    /// A line or two may be a message that the skill says to expect, and so are no sign of it.
    fn is_mostly_text(&self, output: &str) -> bool {
        let lines = output.lines().filter(|line| line.trim().len() >= SHORTEST_TELLING_LINE).take(1000);
        let (its, other): (Vec<_>, Vec<_>) = lines.partition(|line| self.is_line_of_a_skill(line));
        its.len() >= 3 && its.len() >= other.len()
    }

    fn without_text(&self, output: &str) -> String {
        let rest: String = output.split_inclusive('\n').filter(|line| !self.is_line_of_a_skill(line)).collect();
        // The text may have been joined into one line, as in JSON.
        if self.shows_a_skill(&rest) && self.bodies.iter().all(|body| !body.is_empty()) { String::new() } else { rest }
    }
}

/// `said` without sentences such as "I will use the greeter skill", if anything is left.
fn without_announcements(said: &str, names: &[&str]) -> Option<String> {
    let announces = |sentence: &&str| {
        sentence.contains(SKILL_FILE)
            || (has_the_word_skill(sentence) && names.iter().any(|name| text::has_word(sentence, name)))
    };
    let rest: String = parts(&SENTENCE, said).filter(|sentence| !announces(sentence)).collect();
    (!rest.trim().is_empty()).then(|| without_folder(&rest))
}

/// `text` with each path into a skill as a path from that skill's folder.
fn without_folder(text: &str) -> String {
    if backend::is_among_skills(text) { SKILL_FOLDER.replace_all(text, "").into_owned() } else { text.to_owned() }
}

fn without_folders(mut call: Call) -> Call {
    let mut open = vec![&mut call.input];
    while let Some(value) = open.pop() {
        match value {
            serde_json::Value::String(text) => *text = without_folder(text),
            serde_json::Value::Array(items) => open.extend(items),
            serde_json::Value::Object(fields) => open.extend(fields.values_mut()),
            _ => {}
        }
    }
    call
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::SnapshotFile;

    const TEXT: &str = "---\nname: x\ndescription: Greets.\n---\n\nOpen with the word Ahoy, then the name.\nIt prints:\nAll twelve checks have passed.\n";
    const FOLDER: &str = "/tmp/a/home/.codex/skills/x";

    fn blind(steps: &[Step]) -> Vec<Step> {
        let file = |text: &str| SnapshotFile { content: Some(text.to_owned()), hash: String::new() };
        let files = [(SKILL_FILE.to_owned(), file(TEXT)), ("notes.md".to_owned(), file("Never say hello."))];
        let skills = [Arc::new(Snapshot { name: "x".into(), files: files.into(), ..Snapshot::default() })];
        Blindfold::new(&skills).apply(steps)
    }

    fn shell(command: &str, output: &str) -> Vec<Step> {
        vec![Step::call("1", "sh", ToolKind::Shell, json!({ "command": command })), Step::returned("1", output, false)]
    }

    #[test]
    fn each_way_to_load_a_skill_leaves_no_trace() {
        let call =
            |name, kind, input, output| vec![Step::call("1", name, kind, input), Step::returned("1", output, false)];
        for load in [
            vec![Step::Injected("x".into())],
            vec![Step::Assistant("I will use the `x` skill. First, its SKILL.md.".into())],
            call("Skill", ToolKind::Skill, json!({ "skill": "absent" }), "Unknown skill"),
            call("skill_view", ToolKind::Read, json!({ "name": "x", "file_path": "notes.md" }), "Never say hello."),
            call("Read", ToolKind::Read, json!({ "path": format!("{FOLDER}/notes.md") }), "Never say hello."),
            shell(&format!("sed -n 1,200p {FOLDER}/SKILL.md 2>/dev/null"), TEXT),
            shell(&format!("cd {FOLDER} && ls; echo ---; cat notes.md | head"), "notes.md\n---\nNever say hello."),
        ] {
            assert_eq!(blind(&load), [], "{load:?}");
        }
    }

    #[test]
    fn an_expectation_speaks_of_a_skill_only_if_it_means_one() {
        let skills = [Arc::new(Snapshot { name: "pdf".into(), ..Snapshot::default() })];
        for meant in ["It follows the skill.", "It loads pdf first.", "It uses pdf.", "It goes by `pdf`."] {
            assert!(speaks_of_skills(meant, &skills), "{meant}");
        }
        assert!(!speaks_of_skills("It skilfully makes a PDF to download.", &skills));
    }

    #[test]
    fn work_beside_a_load_stays() {
        let numbered: String = (1..).zip(TEXT.lines()).map(|(number, line)| format!("  {number}\t{line}\n")).collect();
        let both = shell(&format!("cat -n {FOLDER}/SKILL.md && pytest"), &format!("{numbered}12 passed"));
        assert_eq!(blind(&both), shell("pytest", "12 passed"));
        let script = shell(&format!("python3 '{FOLDER}/scripts/check.py' a"), "All twelve checks have passed.");
        assert_eq!(blind(&script), shell("python3 'scripts/check.py' a", "All twelve checks have passed."));
        assert_eq!(
            blind(&shell("cat $(find ~ -name 'S*')", &format!("{TEXT}other"))),
            shell("cat $(find ~ -name 'S*')", "other")
        );
        let said = |text: &str| [Step::Assistant(text.into())];
        assert_eq!(blind(&said("Using the x skill. Her skills are listed.")), said("Her skills are listed."));
    }
}
