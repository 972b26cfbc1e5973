//! The words in which a judge is asked about `expect`, and how its answer is read.

use serde_json::{Value, json};

use super::evidence::Evidence;
use super::prompt;
use crate::base::digest;

const ROLE: &str = "You are grading one attempt by an AI agent at a task. Judge only what is expected, not quality in general. \
    Go by the evidence: where the agent claims to have done something, its tool calls and files must bear that out.";
const ASK_ONE: &str =
    "Decide whether the attempt meets the expectation. Reply with one JSON object and nothing else: VERDICT";
const ASK_EACH: &str = "Decide of each numbered expectation, on its own, whether the attempt meets it. Reply with one JSON object \
    and nothing else, with one item for each, in order: {\"items\": [VERDICT]}";
const VERDICT: &str = "{\"quote\": \"…\", \"reasoning\": \"one or two sentences\", \"passed\": true or false}";
const FIELDS: &str = "The quote is the few words of the attempt that decide it, copied exactly, or empty if none do \
    or if you read them in an image. If it turns on something that was cut, or that you cannot read or see, give \"passed\": null. A damaged file is not \
    such a thing: it is the agent's work, and so is whatever in that work made a rendering step fail.";

pub const ASKED_FOR_GROUNDS: &str = "\nA pass must rest on what you were shown. Copy each quote exactly from the attempt, and \
    leave it empty for words that you read in an image. If an expectation turns on an image that could not be shown, give \
    \"passed\": null.\n";

/// Changes whenever the wording does, since verdicts under two wordings are not comparable.
pub fn version() -> String {
    digest::of(prompt::compose(&[ROLE, ASK_ONE, ASK_EACH, VERDICT, FIELDS, ASKED_FOR_GROUNDS].concat(), &[]))[..12]
        .to_owned()
}

pub fn write(expect: &[String], evidence: &Evidence) -> String {
    let (ask, expectation) = match expect {
        [only] => (ASK_ONE, only.clone()),
        items => (ASK_EACH, prompt::numbered(items)),
    };
    let files: Vec<_> = evidence.files.iter().map(|file| format!("{}\n{}", file.heading, file.text)).collect();
    let mut sections = vec![
        ("expectation", &*expectation),
        ("earlier-conversation", &evidence.history),
        ("task", &evidence.prompt),
        ("trace", &evidence.trace),
    ];
    sections.extend(files.iter().map(|file| ("file", &**file)));
    sections.extend([("rendering", &*evidence.rendering), ("answer", &evidence.answer)]);
    prompt::compose(&format!("{ROLE}\n\n{}\n{FIELDS}", ask.replace("VERDICT", VERDICT)), &sections)
}

pub fn schema(items: usize) -> Value {
    let text = json!({ "type": "string" });
    let verdict =
        prompt::object(json!({ "quote": text, "reasoning": text, "passed": { "type": ["boolean", "null"] } }));
    if items == 1 {
        verdict
    } else {
        prompt::object(json!({ "items": { "type": "array", "items": verdict, "minItems": items, "maxItems": items } }))
    }
}

/// What a judge said of one item.
pub struct Answer {
    /// `None` if it cannot tell.
    pub passed: Option<bool>,
    pub reasoning: String,
    pub quote: Option<String>,
}

/// The answers in `object`, if it has one for each of the `items`.
pub fn read(object: &Value, items: usize) -> Option<Vec<Answer>> {
    let answer = |verdict: &Value| {
        let text = |key| verdict[key].as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        let passed = serde_json::from_value(verdict.get("passed")?.clone()).ok()?;
        Some(Answer { passed, reasoning: text("reasoning").unwrap_or_default(), quote: text("quote") })
    };
    let verdicts = object["items"].as_array().map_or(std::slice::from_ref(object), Vec::as_slice);
    verdicts.iter().map(answer).collect::<Option<Vec<_>>>().filter(|answers| answers.len() == items)
}
