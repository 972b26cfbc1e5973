//! What an entry expects, in words for the judge.
//!
//! Collections disagree on what the keys of a mechanical check mean. So those are shown to the judge and
//! reported, and never guessed at.

use serde_json::Value;

use super::keys::{self, Keys};
use super::remarks::Remarks;

/// The keys that hold expectations, in the order in which the judge gets them.
const EXPECTATIONS: &[&str] = &[
    "expected_output",
    "ground_truth",
    "expected",
    "expect",
    "expected_answer",
    "expected_response",
    "expected_result",
    "expected_outcome",
    "expectations",
    "assertions",
    "assert",
    "expected_behavior",
    "expected_behaviors",
    "expected_behaviour",
    "expected_behaviours",
    "criteria",
    "success_criteria",
    "pass_criteria",
    "acceptance_criteria",
    "evaluation_criteria",
    "scoring_criteria",
    "grading_criteria",
    "rubric",
    "checks",
    "scorers",
    "graders",
];
/// The keys under which any object is one check. Under other keys, an object may be the expected data itself.
const CHECKS: &[&str] = &["expectations", "assertions", "assert", "checks", "scorers", "graders"];
const WORDS: &[&str] = &["description", "text", "assertion"];
/// The kinds of check that are meant for a judge anyway.
const JUDGED_KINDS: &[&str] =
    &["semantic", "qualitative", "manual", "human", "llm", "judge", "llm_judge", "behavioral"];
/// The prefixes of keys whose names say what is demanded, such as `must_not_contain`.
const DEMANDS: &[&str] = &["expected", "must", "should", "forbidden"];

pub fn take(entry: &mut Keys, remarks: &mut Remarks) -> Vec<String> {
    let mut expect = Vec::new();
    while let Some((key, value)) = entry.take(EXPECTATIONS) {
        for item in keys::items(value) {
            // Some files have the same list under two names, for two tools.
            let words = words_of(&key, item, remarks).filter(|words| !expect.contains(words));
            expect.extend(words);
        }
    }
    expect
}

/// The keys such as `must_not_contain`, each with its name, since its value means nothing without that.
pub fn take_demands(entry: &mut Keys, remarks: &mut Remarks) -> Vec<String> {
    let mut expect = Vec::new();
    entry.0.retain(|key, value| {
        let is_demand = DEMANDS.iter().any(|start| keys::plain(key).starts_with(start)) && !keys::is_blank(value);
        if is_demand {
            expect.push(labelled(key, value, remarks));
        }
        !is_demand
    });
    expect
}

fn labelled(key: &str, value: &Value, remarks: &mut Remarks) -> String {
    remarks.judged_as_text(key);
    format!("{}: {value}", key.replace('_', " "))
}

fn words_of(key: &str, item: Value, remarks: &mut Remarks) -> Option<String> {
    // In some dialects `expected` holds a label, such as `true` or `route_a`, which is no sentence.
    let is_label =
        |text: &str| text.chars().all(|c| c.is_ascii_graphic()) && keys::is_among(key, &["expected", "expect"]);
    match item {
        Value::Object(fields) if keys::is_among(key, CHECKS) || WORDS.iter().any(|name| fields.contains_key(*name)) => {
            check(Keys(fields), remarks)
        }
        _ => Some(keys::scalar(&item).filter(|text| !is_label(text)).unwrap_or_else(|| labelled(key, &item, remarks))),
    }
}

fn check(mut fields: Keys, remarks: &mut Remarks) -> Option<String> {
    // A check that was copied from a grader's results holds an earlier verdict, which would sway the judge.
    let was_graded = fields.take(&["passed"]).is_some();
    fields.take_if(&["evidence"], |evidence| was_graded || keys::is_blank(evidence));
    let [name, id] = ["name", "id"].map(|key| fields.take_exactly(key));
    let words = WORDS.iter().find_map(|key| fields.take_exactly(key)).or(name).or(id);
    if fields.0.is_empty() {
        return words;
    }
    let is_for_judge = fields.text(&["type", "kind"]).is_some_and(|kind| keys::is_among(&kind, JUDGED_KINDS));
    if !is_for_judge {
        for key in fields.filled() {
            remarks.judged_as_text(key);
        }
    }
    Some(format!("{} {}", words.unwrap_or_default(), Value::Object(fields.0)).trim().to_owned())
}
