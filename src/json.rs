//! The JSON files that users write.

use std::path::Path;

use serde_json::{Map, Value};

use crate::error::{Blamed, Result};
use crate::sys::host;
use crate::text;

pub fn read_object(path: &Path) -> Result<Map<String, Value>> {
    serde_json::from_str(&text::read(path)?).bad_input(format_args!("{} is not a JSON object", host::shown(path)))
}

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
