//! How `claude plugin install` combines a marketplace's entry with the plugin's own manifest.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::input::skill;

/// The keys of an entry that are about the catalogue, and not about the plugin.
const CATALOGUE_KEYS: [&str; 4] = ["source", "strict", "category", "tags"];

/// What a plugin is installed with.
#[derive(Clone, Debug, Default)]
pub struct Combined {
    pub keys: Map<String, Value>,
    /// The events for which the entry's hooks take the place of the plugin's own.
    pub replaced_events: Vec<String>,
    /// Whether the entry claims to define the whole plugin, although that has a manifest. Claude Code then loads nothing.
    pub is_in_conflict: bool,
}

/// `value` as a list, which it need not be written as.
pub fn as_list(value: Option<&Value>) -> &[Value] {
    match value {
        None | Some(Value::Null) => &[],
        Some(Value::Array(entries)) => entries,
        Some(entry) => std::slice::from_ref(entry),
    }
}

/// Combines a marketplace's `entry` with `own`, the manifest of the plugin in `folder` if it has one.
pub fn combine(mut entry: Map<String, Value>, own: Option<Map<String, Value>>, folder: &Path) -> Combined {
    let has_parts = ["skills", "commands", "agents", "hooks"].iter().any(|key| entry.contains_key(*key));
    let is_in_conflict = own.is_some() && has_parts && entry.get("strict") == Some(&json!(false));
    entry.retain(|key, _| !CATALOGUE_KEYS.contains(&key.as_str()));
    if own.is_some() {
        entry.shift_remove("mcpServers");
    }
    // A file of hooks counts only in the plugin's own manifest.
    let hooks = entry.shift_remove("hooks").filter(Value::is_object);
    let replaced_events: Vec<_> = hooks.iter().filter_map(Value::as_object).flat_map(Map::keys).cloned().collect();

    let mut own = own.unwrap_or_default();
    for key in ["skills", "commands", "agents", "dependencies"] {
        let Some(added) = entry.get(key).filter(|added| !added.is_object()) else { continue };
        let mut all = if own.contains_key(key) { as_list(own.get(key)).to_vec() } else { usual_paths(key, folder) };
        all.extend(as_list(Some(added)).iter().filter(|it| !all.contains(it)).cloned().collect::<Vec<_>>());
        own.insert(key.to_owned(), all.into());
    }
    if let Some(hooks) = hooks {
        let mut all = as_list(own.get("hooks")).to_vec();
        all.iter_mut().for_each(|own| remove_events(own, &replaced_events));
        all.push(hooks);
        own.insert("hooks".to_owned(), all.into());
    }
    entry.extend(own);
    Combined { keys: entry, replaced_events, is_in_conflict }
}

pub fn remove_events(hooks: &mut Value, events: &[String]) {
    if let Some(hooks) = hooks.as_object_mut() {
        hooks.retain(|event, _| !events.contains(event));
    }
}

/// What a manifest must list under `key` in order to keep what is loaded when it lists nothing.
fn usual_paths(key: &str, folder: &Path) -> Vec<Value> {
    match key {
        "commands" if folder.join(key).is_dir() => vec![json!("./commands")],
        "agents" => {
            let files = walkdir::WalkDir::new(folder.join(key)).sort_by_file_name().into_iter().flatten();
            let files = files.filter(|file| skill::is_markdown(file.path()));
            files.filter_map(|file| Some(json!(Path::new(".").join(file.path().strip_prefix(folder).ok()?)))).collect()
        }
        _ => Vec::new(),
    }
}
