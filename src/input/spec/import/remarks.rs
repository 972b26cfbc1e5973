//! Tells the author of an eval file what is not run as it was written, once for each key.

use indexmap::{IndexMap, IndexSet};

use super::document::EvalFile;
use super::keys::{self, Keys};
use crate::base::diagnostic::{Diagnostic, Problems, Rule};
use crate::base::{Error, text};

/// Keys that describe a file or an entry to its reader, and change nothing in a run.
const LABELS: &[&str] = &[
    "$schema",
    "author",
    "category",
    "comment",
    "created",
    "description",
    "difficulty",
    "eval_id",
    "eval_name",
    "group",
    "kind",
    "label",
    "metadata",
    "name",
    "note",
    "notes",
    "priority",
    "purpose",
    "rationale",
    "reason",
    "schema_version",
    "slug",
    "tags",
    "title",
    "type",
    "version",
    "why",
];
const IMPORT: &str = "`caliper import` writes a spec, to which you can add what is missing";

pub struct Remarks<'a> {
    document: &'a EvalFile,
    problems: &'a mut Problems,
    /// The number of the entry that is being read, from 1.
    pub entry: usize,
    keys: IndexMap<Rule, IndexSet<String>>,
}

impl<'a> Remarks<'a> {
    pub fn new(document: &'a EvalFile, problems: &'a mut Problems) -> Self {
        Self { document, problems, entry: 0, keys: IndexMap::new() }
    }

    pub fn refusal(&self, what: &str) -> Error {
        Error::input(format!("{}: entry {} {what}", self.document.source.path.display(), self.entry))
    }

    /// Records an error that points at the first key or value equal to `at`.
    pub fn error(&mut self, at: &str, message: String) -> &mut Diagnostic {
        self.problems.error(&self.document.place_of(at), message)
    }

    pub fn warn(&mut self, rule: Rule, at: &str, message: String) -> &mut Diagnostic {
        self.problems.warn(rule, &self.document.place_of(at), message)
    }

    pub fn skipped(&mut self, prompt: &str, why: &str, hint: &str) {
        self.warn(Rule::SkippedEval, prompt, format!("entry {} is not run, since {why}", self.entry)).hint(hint);
    }

    pub fn other_skill(&mut self, other: &str, should_load: Option<bool>) {
        let checked = match should_load {
            Some(true) => "it is only checked that the file's own skill loads",
            Some(false) => "it is only checked that the file's own skill does not load",
            None => "it is not checked which skills load",
        };
        self.warn(Rule::NotCarriedOver, other, format!("`{other}` is expected, but is not installed, so {checked}"))
            .hint(IMPORT);
    }

    pub fn contradiction(&mut self, key: &str) {
        let message = format!("in entry {}, `{key}` contradicts `should_trigger`, and is not used", self.entry);
        self.warn(Rule::NotCarriedOver, key, message).hint("make the two agree");
    }

    pub fn judged_as_text(&mut self, key: &str) {
        self.keys.entry(Rule::JudgedAsText).or_default().insert(key.to_owned());
    }

    pub fn unread(&mut self, rest: &Keys) {
        for key in rest.filled() {
            let rule = if keys::is_among(key, LABELS) { Rule::UnusedLabel } else { Rule::NotCarriedOver };
            self.keys.entry(rule).or_default().insert(key.clone());
        }
    }

    pub fn finish(mut self) {
        for (rule, keys) in std::mem::take(&mut self.keys) {
            let names = text::list(keys.iter().map(|key| format!("`{key}`")));
            let (message, hint) = match rule {
                Rule::JudgedAsText => (
                    format!("the judge reads {names} as text, and no program checks that"),
                    "`caliper import` writes a spec, in which you can test it with `checks` or `assert`",
                ),
                Rule::UnusedLabel => (format!("caliper has no use for {names}"), "that changes nothing in a run"),
                _ => (format!("the evals run without {names}, which caliper does not know"), IMPORT),
            };
            self.warn(rule, &keys[0], message).hint(hint);
        }
    }
}
