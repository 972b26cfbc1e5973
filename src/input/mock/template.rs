//! `{{input.FIELD}}` and `{{file:PATH}}` in the result of a mock.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use serde_json::Value;

use super::field;
use crate::base::json::as_text;
use crate::base::pattern::regex;

static SLOT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\{\{\s*(?:input\.(?<field>[^{}\s]+)|file:\s*(?<file>(?:[^{}]|\{[^{}]*\})+?))\s*\}\}"));
static SLOT_IN_PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"\{input\.(?<field>[^{}]+)\}"));

/// Fills in the slots of `template`. Inserted text is not expanded again, so an input cannot name a file.
pub fn fill(template: &str, input: &Value, files: &BTreeMap<String, String>) -> Result<String, String> {
    let value = |slot: &Captures<str>| slot.name("field").and_then(|path| field(input, path.as_str())).map(as_text);
    let mut failure = None;
    let filled = SLOT.replace_all(template, |slot: &Captures<str>| {
        let Some(path) = slot.name("file") else { return value(slot).unwrap_or_default() };
        let path = SLOT_IN_PATH.replace_all(path.as_str(), |slot: &Captures<str>| value(slot).unwrap_or_default());
        let text = files.get(path.trim_start_matches("./")).cloned();
        if text.is_none() {
            failure.get_or_insert(format!("the mock has no file {path}"));
        }
        text.unwrap_or_default()
    });
    failure.map_or(Ok(filled.into_owned()), Err)
}

/// A `{{file:PATH}}`.
pub struct FileSlot {
    /// The file or, if an input goes into the path, the folder above that part.
    pub root: String,
    /// Matches every path that an input could produce.
    pub paths: Regex,
    /// How many folders each matching path has.
    pub depth: usize,
}

pub fn file_slots(template: &str) -> Vec<FileSlot> {
    let slot = |path: &str| {
        let path = path.trim_start_matches("./");
        let root = match path.split_once('{') {
            Some((start, _)) => start.rsplit_once('/').map_or("", |(folder, _)| folder),
            None => path,
        };
        let fixed_parts: Vec<_> = SLOT_IN_PATH.split(path).flatten().map(fancy_regex::escape).collect();
        let paths = regex(&format!("^{}$", fixed_parts.join("[^/]*")));
        FileSlot { root: root.to_owned(), paths, depth: path.matches('/').count() }
    };
    SLOT.captures_iter(template).flatten().filter_map(|found| Some(slot(found.name("file")?.as_str()))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_and_files_are_filled_in_once() {
        let files = [("f/bern.txt".to_owned(), "{{input.a}}".to_owned()), ("f/bern".to_owned(), "B".to_owned())].into();
        let input = json!({"a": "{{file:f/bern}}", "n": {"m": 1}, "port": "bern"});
        let filled = |template| fill(template, &input, &files);
        assert_eq!(
            filled(r#"{"x":{{{ input.n }}},{{input.n.m}}{{input.no}}{{x}}"#).unwrap(),
            r#"{"x":{{"m":1}},1{{x}}"#
        );
        assert_eq!(filled("{{input.a}} {{file:f/{input.port}.txt}}").unwrap(), "{{file:f/bern}} {{input.a}}");
        assert_eq!(filled("{{file:./f/{input.port}}}").unwrap(), "B");
        assert_eq!(filled("{{file:f/{input.n.m}}}").unwrap_err(), "the mock has no file f/1");
        let slots = file_slots("{{file:a/b/x{input.c}/d}} {{file:e.txt}} {{file:{input.f}.txt}}");
        let found: Vec<_> = slots.iter().map(|slot| [&*slot.root, slot.paths.as_str()]).collect();
        assert_eq!(found, [["a/b", "^a/b/x[^/]*/d$"], ["e.txt", r"^e\.txt$"], ["", r"^[^/]*\.txt$"]]);
    }
}
