//! A task's `expect`, and the weights of its items.

use std::path::PathBuf;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Check, checks, lint};
use crate::base::diagnostic::{Problems, Rule};
use crate::base::yaml::{Fields, Node, Value};
use crate::base::{host, pattern};

/// The weight of each check and each expectation. An item with the weight 0 is graded and shown, but decides nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    pub checks: Vec<f64>,
    pub expect: Vec<f64>,
}

/// One thing that the judge decides.
pub struct Expectation {
    pub text: String,
    pub weight: Option<f64>,
    /// A file of the workdir that the judge must see, even if the agent left it as it was.
    pub file: Option<PathBuf>,
    /// Whether the signs of skills are hidden from the judge.
    pub is_blind: bool,
}

pub fn read(task: &Fields, problems: &mut Problems) -> Vec<Expectation> {
    match task.get("expect") {
        None => Vec::new(),
        Some(Node { value: Value::List(items), place }) => {
            if items.is_empty() {
                problems.error(place, "`expect` is an empty list").hint("fill it in, or remove it");
            }
            items.iter().filter_map(|item| expectation(item, "an entry of `expect`", problems)).collect()
        }
        Some(only) => Vec::from_iter(expectation(only, "`expect`", problems)),
    }
}

fn expectation(node: &Node, what: &str, problems: &mut Problems) -> Option<Expectation> {
    // Any other mapping is a sentence with `: ` in it, and is told so.
    let Some(text) = node.get("text") else { return plain(node, what, true, problems) };
    let fields = node.fields(what, &["text", "weight", "file", "blind"], problems)?;
    let is_blind = fields.flag("blind", problems).unwrap_or(true);
    let file = fields.text("file", problems);
    if let Some(file) = file.as_ref().filter(|file| !host::stays_inside(file.as_ref())) {
        problems.error(&file.place, "`file` must be a path inside the workdir");
    }
    let weight = checks::weight(&fields, problems);
    Some(Expectation { weight, file: file.map(|file| file.value.into()), ..plain(text, "`text`", is_blind, problems)? })
}

fn plain(node: &Node, what: &str, is_blind: bool, problems: &mut Problems) -> Option<Expectation> {
    let text = node.text(what, problems)?;
    lint::cut_by_comment(&text, problems);
    lint::placeholder(&text, problems);
    if is_blind && asks_about_a_load(&text) {
        problems
            .warn(Rule::BlindToLoads, &text.place, "this asks whether a skill loaded, which the judge does not see")
            .hint("test that with `activates`, or write the item as {text: …, blind: false}");
    }
    Some(Expectation { text: text.value, weight: None, file: None, is_blind })
}

/// Whether `expectation` says in so many words that a skill is, or is not, loaded.
pub fn asks_about_a_load(expectation: &str) -> bool {
    static LOAD: LazyLock<Regex> = LazyLock::new(|| {
        let active = r"\b(load|invoke|activate|trigger)s? (the |a |any |no |this )([\w:`/-]+ )?skill\b(?!')";
        let passive =
            r"\bskill (is|was|gets|should be|must be|is not|should not be) (loaded|invoked|activated|triggered)";
        pattern::regex(&format!("(?i){active}|{passive}"))
    });
    LOAD.is_match(expectation).unwrap_or(false)
}

/// The weights of a task's items, or `None` if none of them states one.
pub fn weights(task: &Fields, checks: &[Check], expect: &[Expectation], problems: &mut Problems) -> Option<Weights> {
    let written = [checks.iter().map(|it| it.weight).collect::<Vec<_>>(), expect.iter().map(|it| it.weight).collect()];
    if written.iter().flatten().all(Option::is_none) {
        return None;
    }
    if written.iter().flatten().all(|weight| *weight == Some(0.0)) && task.get("assert").is_none() {
        problems.error(task.place, "every item of the task has the weight 0, so nothing decides it");
    }
    let [checks, expect] = written.map(|weights| weights.into_iter().map(|weight| weight.unwrap_or(1.0)).collect());
    Some(Weights { checks, expect })
}

#[cfg(test)]
mod tests {
    use super::asks_about_a_load;

    #[test]
    fn only_an_expectation_about_loading_asks_about_a_load() {
        for about in
            ["It loads the greeter skill first.", "The skill is not triggered.", "It does not invoke any skill"]
        {
            assert!(asks_about_a_load(about), "{about}");
        }
        for other in ["The CV lists Dana's technical skills.", "The skill makes a table.", "It loads the skill's data"]
        {
            assert!(!asks_about_a_load(other), "{other}");
        }
    }
}
