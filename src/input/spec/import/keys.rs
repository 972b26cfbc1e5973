//! A JSON object whose keys are taken out as they are understood, however they are spelled.

use serde_json::{Map, Value};

pub const PROMPT: &[&str] = &[
    "prompt",
    "query",
    "question",
    "user_prompt",
    "user_message",
    "user_input",
    "user_request",
    "user_query",
    "utterance",
    "input",
    "request",
    "task",
];
pub const SKILL: &[&str] = &["skill_name", "skill", "skills"];
pub const EXPECTED_SKILL: &[&str] = &["expected_skill"];
pub const SHOULD_TRIGGER: &[&str] =
    &["should_trigger", "should_activate", "should_fire", "should_invoke", "expected_trigger", "expect_trigger"];

#[derive(Clone, Default)]
pub struct Keys(pub Map<String, Value>);

/// One spelling for `expectedOutput`, `expected-output` and `expected_output`.
pub fn plain(key: &str) -> String {
    key.replace(['_', '-', ' '], "").to_lowercase()
}

pub fn is_among(key: &str, names: &[&str]) -> bool {
    let key = plain(key);
    names.iter().any(|name| plain(name) == key)
}

/// Text that is not blank, or a number or a flag as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => scalar(value).is_none(),
    }
}

/// A list as it is, and anything else as a list of one. Blanks are left out.
pub fn items(value: Value) -> Vec<Value> {
    let mut items = match value {
        Value::Array(items) => items,
        one => vec![one],
    };
    items.retain(|item| !is_blank(item));
    items
}

impl Keys {
    /// The key, as it is written, for the first of `names` whose value `fits`.
    fn find(&self, names: &[&str], fits: impl Fn(&Value) -> bool) -> Option<String> {
        let written = |name: &&str| self.0.iter().find(|(key, value)| is_among(key, &[name]) && fits(value));
        names.iter().find_map(written).map(|(key, _)| key.clone())
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.find(names, |_| true).is_some()
    }

    pub fn text(&self, names: &[&str]) -> Option<String> {
        scalar(&self.0[&self.find(names, |value| scalar(value).is_some())?])
    }

    pub fn take_if(&mut self, names: &[&str], fits: impl Fn(&Value) -> bool) -> Option<(String, Value)> {
        self.0.shift_remove_entry(&self.find(names, fits)?)
    }

    pub fn take(&mut self, names: &[&str]) -> Option<(String, Value)> {
        self.take_if(names, |_| true)
    }

    pub fn take_text(&mut self, names: &[&str]) -> Option<String> {
        scalar(&self.take_if(names, |value| scalar(value).is_some())?.1)
    }

    /// Takes the text under exactly this key. Runs are compared by task name, so names must not come from other
    /// spellings.
    pub fn take_exactly(&mut self, name: &str) -> Option<String> {
        let text = scalar(self.0.get(name)?)?;
        self.0.shift_remove(name);
        Some(text)
    }

    /// The keys that hold anything.
    pub fn filled(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, value)| !is_blank(value)).map(|(key, _)| key)
    }

    /// The keys that hold anything, each in backticks for a message.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.filled().map(|key| format!("`{key}`"))
    }
}
