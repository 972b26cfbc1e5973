//! The JSON files that users write.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::diagnostic::{Place, Problems, Source};
use super::error::{Blamed, Result};
use super::{host, limits, text};

pub fn read_object(path: &Path) -> Result<Map<String, Value>> {
    serde_json::from_str(&text::read(path)?).bad_input(format_args!("{} is not a JSON object", host::shown(path)))
}

/// Records, at its line, what keeps [`read_object`] from reading `path`.
pub fn check_object(path: &Path, problems: &mut Problems) -> Option<()> {
    let source = problems.absorb(None, Source::read_found(path))?;
    let Err(cause) = serde_json::from_str::<Map<String, Value>>(&source.text) else { return Some(()) };
    let line: usize = source.text.split_inclusive('\n').take(cause.line().saturating_sub(1)).map(str::len).sum();
    let start = (line + cause.column().saturating_sub(1)).min(source.text.len());
    let message = format!("{} is not a JSON object: {cause}", source.path.display());
    problems.error(&Place::new(&source, start..start + 1), message);
    None
}

/// The keys of the object that the file at `path` starts with. A pipe has none, since it can be read only once.
pub fn top_keys(path: &Path) -> Option<HashSet<String>> {
    let bytes = path.is_file().then(|| text::read_bytes(path, limits::RESULTS_FILE_BYTES).ok())??;
    let text = text::decode(&bytes, path).ok()?;
    let object: HashMap<String, IgnoredAny> = serde_json::Deserializer::from_str(&text).into_iter().next()?.ok()?;
    Some(object.into_keys().collect())
}

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Every string in `value`, with the key that it stands under.
pub fn strings_in(value: &Value) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    let mut open = vec![("", value)];
    while let Some((key, value)) = open.pop() {
        match value {
            Value::String(text) => found.push((key, text.as_str())),
            Value::Array(items) => open.extend(items.iter().rev().map(|item| (key, item))),
            Value::Object(fields) => open.extend(fields.iter().rev().map(|(k, v)| (k.as_str(), v))),
            _ => {}
        }
    }
    found
}

/// Every string in `value`, to be edited.
pub fn strings_in_mut(value: &mut Value) -> Vec<&mut String> {
    let (mut found, mut open) = (Vec::new(), vec![value]);
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => open.extend(items.iter_mut().rev()),
            Value::Object(fields) => open.extend(fields.values_mut().rev()),
            _ => {}
        }
    }
    found
}
