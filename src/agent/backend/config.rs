//! Reading and combining the CLIs' configuration files.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::base::{Blamed, Result, text};

/// One of the user's configuration files as JSON, or null if there is none.
pub(super) fn config(path: &Path) -> Result<Value> {
    if !path.is_file() {
        return Ok(Value::Null);
    }
    let text = text::decode(&text::read_bytes(path, 256 * crate::base::limits::MIB)?, path)?.into_owned();
    let parsed = match path.extension().and_then(|extension| extension.to_str()) {
        _ if text.trim().is_empty() => Ok(Value::Null),
        // These parsers quote the line at fault, which may hold a key.
        Some("toml") => toml::from_str(&text).map_err(|error: toml::de::Error| error.message().to_owned()),
        Some("yaml" | "yml") => serde_saphyr::from_str(&text).map_err(|_| "it is not valid YAML".to_owned()),
        _ => json5::from_str(&text).map_err(|error| error.to_string()),
    };
    parsed.cannot(format_args!("read {}", path.display()))
}

/// The variables in a `.env` file.
pub(super) fn dotenv(path: &Path) -> Vec<(String, String)> {
    dotenvy::from_read_iter(text::read(path).unwrap_or_default().as_bytes()).flatten().collect()
}

/// The parts of `settings` at these JSON pointers, in an object of the same shape.
pub(super) fn pick(settings: &Value, pointers: &[&str]) -> Value {
    let mut picked = json!({});
    for (pointer, value) in pointers.iter().filter_map(|pointer| Some((pointer, settings.pointer(pointer)?))) {
        let nested =
            pointer.rsplit('/').filter(|key| !key.is_empty()).fold(value.clone(), |inner, key| json!({ key: inner }));
        overlay(&mut picked, nested);
    }
    picked
}

/// Removes these keys from `settings`, if it is an object.
pub(super) fn remove_keys(settings: &mut Value, keys: &[&str]) {
    if let Some(settings) = settings.as_object_mut() {
        settings.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// Takes the MCP servers out of `settings`.
pub(super) fn take_servers(settings: &mut Value, key: &str) -> Map<String, Value> {
    match settings.as_object_mut().and_then(|settings| settings.shift_remove(key)) {
        Some(Value::Object(servers)) => servers,
        _ => Map::new(),
    }
}

/// Lays `top` over `base`, key by key.
pub(super) fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (_, Value::Null) => {}
        (base, top) => *base = top,
    }
}
