//! Finds the entries in an eval file, wherever its dialect keeps them.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::keys::{self, Keys};
use crate::base::diagnostic::{Place, Source};
use crate::base::{Blamed, Error, Result};

const LISTS: &[&str] = &[
    "evals",
    "test_cases",
    "cases",
    "tests",
    "tasks",
    "scenarios",
    "evaluations",
    "queries",
    "trigger_evals",
    "trigger_tests",
    "trigger_queries",
    "triggers",
];
const SHOULD_TRIGGER: &[&str] = &["should_trigger", "positive", "positives", "positive_queries"];
const SHOULD_NOT_TRIGGER: &[&str] = &["should_not_trigger", "negative", "negatives", "negative_queries"];

pub struct EvalFile {
    pub source: Arc<Source>,
    pub entries: Vec<Keys>,
    pub skill_name: Option<String>,
    pub other_keys: Keys,
}

fn entry_of(item: Value) -> Keys {
    match item {
        Value::Object(mut fields) => {
            // A list of one skill says what that skill's name alone would.
            if let Some(skills) = fields.get_mut("skills")
                && let Some([only]) = skills.as_array().map(Vec::as_slice)
            {
                *skills = only.clone();
            }
            Keys(fields)
        }
        prompt => Keys(Map::from_iter([("prompt".to_owned(), prompt)])),
    }
}

/// Takes out the lists of prompts that say by their names whether the skill should load.
fn take_groups(keys: &mut Keys) -> Vec<Keys> {
    let mut entries = Vec::new();
    for (names, should_trigger) in [(SHOULD_TRIGGER, true), (SHOULD_NOT_TRIGGER, false)] {
        while let Some((_, list)) = keys.take_if(names, Value::is_array) {
            for mut entry in keys::items(list).into_iter().map(entry_of) {
                entry.0.entry("should_trigger").or_insert(should_trigger.into());
                entries.push(entry);
            }
        }
    }
    entries
}

fn take_entries(top: &mut Keys) -> Vec<Keys> {
    let mut entries = Vec::new();
    // Beside `evals`, a list with no prompts is something else, such as the phrases that should trigger the skill.
    let has_prompts = |list: &Value| {
        list.get(0).and_then(Value::as_object).is_some_and(|it| Keys(it.clone()).text(keys::PROMPT).is_some())
    };
    let first = top.take_if(&LISTS[..1], Value::is_array);
    let mut lists = Vec::from_iter(
        first.or_else(|| top.take_if(LISTS, has_prompts)).or_else(|| top.take_if(LISTS, Value::is_array)),
    );
    while let Some(list) = top.take_if(LISTS, has_prompts) {
        lists.push(list);
    }
    // A longer name, such as `output_evals`, will do too.
    let is_list = |key: &str| LISTS.iter().any(|name| keys::plain(key).ends_with(&keys::plain(name)));
    let longer: Vec<_> =
        top.0.iter().filter(|(key, list)| is_list(key) && has_prompts(list)).map(|(key, _)| key.clone()).collect();
    lists.extend(longer.iter().filter_map(|key| top.0.shift_remove_entry(key)));
    for (_, list) in lists {
        entries.extend(keys::items(list).into_iter().map(entry_of));
    }
    entries.extend(take_groups(top));
    for (key, value) in &mut top.0 {
        if let Some(fields) = value.as_object_mut().filter(|_| keys::is_among(key, LISTS)) {
            let mut inner = Keys(std::mem::take(fields));
            entries.extend(take_groups(&mut inner));
            // What is left would be reported as if the whole group had been dropped.
            inner.take(&["description"]);
            *fields = inner.0;
        }
    }
    if entries.is_empty() && top.text(keys::PROMPT).is_some() {
        entries.push(std::mem::take(top));
    }
    entries
}

impl EvalFile {
    /// Reads the eval file at `path`. Returns `None` if the file is a spec written as JSON.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let source = Source::read(path)?;
        let parsed = serde_json::from_str(&source.text).bad_input(format_args!("{} is not JSON", path.display()));
        let mut top =
            match parsed.map_err(|error| error.hint("JSON takes no comments, trailing commas or Markdown fences"))? {
                Value::Object(top) if top.contains_key("tasks") && !top.contains_key("skill_name") => return Ok(None),
                Value::Object(top) => Keys(top),
                bare => Keys(Map::from_iter([("evals".to_owned(), bare)])),
            };
        let skill_name = top.take_text(keys::SKILL);
        let entries = take_entries(&mut top);
        if entries.is_empty() {
            return Err(Error::input(format!("{} holds no evals", path.display()))
                .hint("an eval file is {\"evals\": [...]} or a list, and each entry has a `prompt` or a `query`"));
        }
        Ok(Some(Self { source, entries, skill_name, other_keys: top }))
    }

    pub fn is_trigger_set(&self) -> bool {
        self.entries[0].has(keys::SHOULD_TRIGGER) && self.has_prompts()
    }

    pub fn has_prompts(&self) -> bool {
        self.entries[0].text(keys::PROMPT).is_some()
    }

    /// The skills that its entries name.
    pub fn named_skills(&self) -> impl Iterator<Item = String> {
        self.entries.iter().flat_map(|entry| [entry.text(keys::SKILL), entry.text(keys::EXPECTED_SKILL)]).flatten()
    }

    /// Where `text` first stands as a key or a value. If it is spelled with other escapes, that is the file's start.
    pub fn place_of(&self, text: &str) -> Place {
        let quoted = Value::from(text).to_string();
        Place::new(&self.source, self.source.text.find(&quoted).map_or(0..0, |start| start..start + quoted.len()))
    }
}
