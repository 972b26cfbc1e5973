//! Which passages of a body the tasks exercise. To cut any other would look harmless, whatever it did.
//!
//! A model decides that, in a conversation of its own. It reads all the tasks, and only numbers are taken from its
//! answer, so nothing of a held-out task reaches the rewriter.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::sync::LazyLock;

use fancy_regex::Regex;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::BodyTarget;
use super::files::Bodies;
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::{Result, pattern, redact, text};
use crate::engine::ask::Graded;
use crate::engine::grade::prompt;
use crate::input::spec::{Assert, Task};
use crate::workflow::tune::rewriter::Asking;

const INSTRUCTIONS: &str = r#"Below are the numbered passages of some instructions for an AI agent, and the numbered tasks with which those instructions are tested. The instructions are about to be shortened, and only a passage that some task exercises may be touched, since the tests could not show the loss of any other.

A task exercises a passage if both of these hold:
- The task puts the agent in the situation that the passage is about.
- If the agent did not act as the passage says, one of the task's checks or expectations would probably fail.
A passage that only explains, repeats or illustrates such a rule is exercised too. One that also gives a rule which no task exercises is not. If in doubt, leave the passage out.

For each task, list the passages that it exercises. Reply with one JSON object and nothing else: {"exercised": [{"task": NUMBER, "passages": [NUMBER]}]}"#;

/// A paragraph, an item of a list, a row of a table or a block of code.
#[derive(Clone, Serialize)]
pub struct Passage {
    pub file: String,
    /// The nearest heading above it, without its `#`.
    pub heading: Option<String>,
    pub text: String,
    /// All the headings that it stands under, from the outermost.
    #[serde(skip)]
    pub outline: Vec<String>,
}

impl fmt::Display for Passage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "\"{}\"", redact::excerpt(&self.text, 50))?;
        self.heading.iter().try_for_each(|heading| write!(formatter, " under `{heading}`"))
    }
}

impl Passage {
    /// Whether `other` has the same words, under the same headings. An item of a list may have another marker.
    pub fn is_same_as(&self, other: &Self) -> bool {
        static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern::regex(r"^(\d+[.)]|[-*+]) "));
        let words = |passage: &Self| MARKER.replace(&text::squash(&passage.text), "").into_owned();
        (&self.file, &self.outline) == (&other.file, &other.outline) && words(self) == words(other)
    }

    /// Its heading and its text, on one line of about `limit` characters at most.
    pub fn line(&self, limit: usize) -> String {
        format!("[{}] {}", self.heading.as_ref().unwrap_or(&self.file), redact::excerpt(&self.text, limit))
    }
}

fn passages_of(file: &str, body: &str) -> Vec<Passage> {
    // Where each stretch of the text starts, with its level if it is a heading.
    let (mut starts, mut depth) = (vec![(0, None)], 0);
    for (event, bytes) in Parser::new_ext(body, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => starts.push((bytes.start, Some(level))),
            Event::End(TagEnd::Heading(_)) if depth == 1 => starts.push((bytes.end, None)),
            Event::Start(Tag::Item | Tag::TableRow) => starts.push((bytes.start, None)),
            Event::Start(_) if depth == 0 => starts.push((bytes.start, None)),
            _ => {}
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([body.len()]);
    let (mut passages, mut headings) = (Vec::new(), BTreeMap::new());
    for (&(start, level), end) in starts.iter().zip(ends) {
        let text = body[start..end.max(start)].trim();
        if let Some(level) = level {
            headings.retain(|outer, _| *outer < level);
            headings.insert(level, text::squash(text.lines().next().unwrap_or_default().trim_matches('#')));
        } else if text.contains(char::is_alphanumeric) {
            let outline: Vec<_> = headings.values().cloned().collect();
            passages.push(Passage {
                file: file.to_owned(),
                heading: outline.last().cloned(),
                text: text.to_owned(),
                outline,
            });
        }
    }
    passages
}

/// The first of `wanted` that `passages` lack. One that is wanted twice must be there twice.
pub fn first_missing(wanted: &[Passage], mut passages: Vec<Passage>) -> Option<&Passage> {
    for passage in wanted {
        match passages.iter().position(|other| passage.is_same_as(other)) {
            Some(index) => passages.remove(index),
            None => return Some(passage),
        };
    }
    None
}

/// What `task` asks, and how it is graded.
fn described(number: usize, task: &Task) -> String {
    let mut lines = format!("Task {number}\nprompt: {}\n", task.prompt.value);
    let assert =
        task.assert.as_ref().map(|it| Assert::python(it).map_or("a program".to_owned(), |code| code.value.clone()));
    let parts = [
        ("later message", task.later.replies.iter().chain(&task.later.user).cloned().collect()),
        ("check", task.checks.iter().map(ToString::to_string).collect()),
        ("assert", Vec::from_iter(assert)),
        ("expectation", task.expect.clone()),
    ];
    for (label, texts) in parts {
        texts.iter().for_each(|text| _ = writeln!(lines, "{label}: {text}"));
    }
    lines
}

#[derive(Deserialize)]
struct Answer {
    exercised: Vec<OfTask>,
}

#[derive(Deserialize)]
struct OfTask {
    passages: Vec<usize>,
}

impl BodyTarget {
    /// The passages of all that the agent reads in each use of the original. Their numbers count from 1.
    pub fn passages(&self) -> Result<Vec<Passage>> {
        self.passages_in(&self.files.edited(&[])?)
    }

    pub(super) fn passages_in(&self, bodies: &Bodies) -> Result<Vec<Passage>> {
        Ok(self.files.always_read(bodies)?.iter().flat_map(|(file, body)| passages_of(&file.name, body)).collect())
    }

    /// Asks for the numbers of the passages that `tasks` exercise.
    pub async fn ask_coverage(&self, tasks: &[&Task], asking: Asking<'_>) -> Result<Graded<BTreeSet<usize>>> {
        let passages = self.passages()?;
        let numbers = 1..=passages.len();
        let share = text::fair_share(passages.iter().map(|it| it.text.len()), EVIDENCE_BYTES / 2);
        let passages = prompt::numbered(&Vec::from_iter(passages.iter().map(|passage| passage.line(share))));
        let tasks: Vec<_> = (1..).zip(tasks).map(|(number, task)| described(number, task)).collect();
        let share = text::fair_share(tasks.iter().map(String::len), EVIDENCE_BYTES / 2);
        let tasks = Vec::from_iter(tasks.iter().map(|task| redact::abridge(task, share))).join("\n");
        let number = json!({ "type": "integer" });
        let of_task = prompt::object(json!({ "task": number, "passages": { "type": "array", "items": number } }));
        let schema = prompt::object(json!({ "exercised": { "type": "array", "items": of_task } }));
        let read = |object: &_| {
            Some(
                Answer::deserialize(object)
                    .ok()?
                    .exercised
                    .into_iter()
                    .flat_map(|it| it.passages)
                    .filter(|it| numbers.contains(it))
                    .collect(),
            )
        };
        Ok(asking
            .ask(prompt::compose(INSTRUCTIONS, &[("passages", &passages), ("tasks", &tasks)]), &schema, read)
            .await)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_rule_of_a_list_or_a_table_is_a_passage_of_its_own() {
        let body = "Lead.\n## Steps ##\n1. One\n   - Inner\n2. Two\n\n```\n- code\n\n# more\n```\n\nRules\n---\n| a |\n|---|\n| b |\n";
        let passages = passages_of("SKILL.md", body);
        let lines: Vec<_> = passages.iter().map(|passage| passage.line(40)).collect();
        let wanted = [
            "[SKILL.md] Lead.",
            "[Steps] 1. One",
            "[Steps] - Inner",
            "[Steps] 2. Two",
            "[Steps] ``` - code # more ```",
            "[Rules] | a | |---|",
            "[Rules] | b |",
        ];
        assert_eq!(lines, wanted);
    }

    #[test]
    fn a_passage_is_kept_only_with_its_words_and_its_headings() {
        let body = "# Live\n## Deploy\n1. Ask.\n2. Wait.\n# Logs\n365 days.\n";
        let wanted = passages_of("", body);
        for (old, new, missing) in [
            ("1. Ask.\n2.", "- New.\n- Ask.\n-", None),
            ("365 days", "365\ndays", None),
            ("365", "3", Some("365 days.")),
            ("Ask.", "Ask. Or do not.", Some("1. Ask.")),
            ("# Live\n", "", Some("1. Ask.")),
            ("2. Wait.\n# Logs", "# Logs\nWait.\n", Some("2. Wait.")),
        ] {
            let found = first_missing(&wanted, passages_of("", &body.replace(old, new)));
            assert_eq!(found.map(|passage| &*passage.text), missing, "{old}");
        }
        assert!(first_missing(&passages_of("", "Ask.\n\nAsk."), passages_of("", "Ask.")).is_some());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn passages_follow_each_other_in_the_body(body in "([#>]{0,2} {0,3}(- |1\\. |```|\\|)?[aé*|-]{0,3}\n){0,12}") {
            let mut rest = body.as_str();
            for passage in passages_of("", &body) {
                rest = rest.split_once(&passage.text).unwrap().1;
            }
        }
    }
}
