//! Builds the tree of a spec. Each part keeps a place in a case's files, so that problems point there.

use std::path::Path;

use crate::base::diagnostic::Place;
use crate::base::host;
use crate::base::yaml::{Node, Value};

pub fn text(place: &Place, text: impl ToString) -> Node {
    place.holding(Value::Text(text.to_string()))
}

/// `path` as a spec in `folder` would have it.
pub fn path(place: &Place, path: &Path, folder: &Path) -> Node {
    text(place, host::written_from(folder, path).display())
}

/// A list of `items`, or `None` if there are none.
pub fn list(place: &Place, items: impl IntoIterator<Item = Node>) -> Option<Node> {
    let items: Vec<_> = items.into_iter().collect();
    (!items.is_empty()).then(|| place.holding(Value::List(items)))
}

pub fn texts(place: &Place, items: impl IntoIterator<Item = impl ToString>) -> Option<Node> {
    list(place, items.into_iter().map(|item| text(place, item)))
}

/// A mapping of those `entries` that have a value.
pub fn map<'a>(place: &Place, entries: impl IntoIterator<Item = (&'a str, Option<Node>)>) -> Node {
    let entries = entries.into_iter().filter_map(|(key, node)| Some((place.holding(key.to_owned()), node?)));
    place.holding(Value::Map(entries.collect()))
}

/// A mapping of those `entries` that have a value, or `None` if it would be empty.
pub fn map_if_any<'a>(place: &Place, entries: impl IntoIterator<Item = (&'a str, Option<Node>)>) -> Option<Node> {
    Some(map(place, entries)).filter(|node| !matches!(&node.value, Value::Map(entries) if entries.is_empty()))
}
