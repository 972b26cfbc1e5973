//! `{{input.FIELD}}` and `{{file:PATH}}` in the result of a mock.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use serde_json::Value;

use super::{as_text, field};

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

static SLOT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\{\{\s*(?:input\.(?<field>[^{}\s]+)|file:\s*(?<file>(?:[^{}]|\{[^{}]*\})+?))\s*\}\}"));
static SLOT_IN_PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"\{input\.(?<field>[^{}]+)\}"));

/// What is put in is not read again, so an input cannot name a file.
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

/// The files that `template` names. Where an input goes into the path, it is the folder above that part.
pub fn file_roots(template: &str) -> Vec<&str> {
    let paths = SLOT.captures_iter(template).flatten().filter_map(|slot| Some(slot.name("file")?.as_str()));
    let fixed_part = |path| match str::split_once(path, '{') {
        Some((start, _)) => start.rsplit_once('/').map_or("", |(folder, _)| folder),
        None => path,
    };
    paths.map(|path| fixed_part(path.trim_start_matches("./"))).collect()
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
        assert_eq!(file_roots("{{file:a/b/x{input.c}/d}} {{file:e.txt}} {{file:{input.f}}}"), ["a/b", "e.txt", ""]);
    }
}
