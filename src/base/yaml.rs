//! YAML as a tree that remembers where each value was written.
//!
//! Every scalar is text until a reader asks for more, so `name: 2024` and `ref: 0123456` mean what
//! was typed. Readers record a mismatch and return `None`, which lets the caller go on to the rest.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, NonFiniteFloatPolicy, Options, Spanned, UserMessageFormatter};

use super::diagnostic::{Located, Place, Problems, Source};
use super::error::{Error, Result};
use super::text;

pub type Node = Located<Value>;

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Located<String>, Node)>),
}

fn options() -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! { max_nodes: 4_000_000, max_events: 8_000_000, enforce_alias_anchor_ratio: false },
    }
}

fn place(source: &Arc<Source>, location: Location) -> Place {
    let span = location.span();
    let start = span.byte_offset().unwrap_or(0) as usize;
    Place::new(source, start..start + span.byte_len().unwrap_or(0) as usize)
}

/// What the parser objects to, without the position that it appends.
fn syntax_error(source: &Arc<Source>, error: &serde_saphyr::Error) -> Located<String> {
    let message = error.render_with_formatter(&UserMessageFormatter);
    let message = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
    let location = error.location().unwrap_or(Location::UNKNOWN);
    let mut characters = source.text.char_indices().map(|(byte, _)| byte);
    let start = characters.nth(location.span().offset() as usize).unwrap_or(source.text.len());
    Place::new(source, start..start + 1).holding(message.to_owned())
}

/// Parses the first `length` bytes of `source`.
pub fn parse(source: &Arc<Source>, length: usize) -> Result<Node, Located<String>> {
    match serde_saphyr::from_str_with_options(&source.text[..length], options()) {
        Ok(raw) => Ok(locate(source, raw)),
        Err(error) => Err(syntax_error(source, &error)),
    }
}

/// What to do about a slip that is often the cause of an error in `text`.
fn likely_cause(text: &str) -> Option<&'static str> {
    if text.trim_start().starts_with("```") {
        return Some("remove the Markdown fence around the file");
    }
    let has_no_break = [":\u{a0}", "\n\u{a0}", "-\u{a0}", ",\u{a0}"].iter().any(|place| text.contains(place));
    has_no_break
        .then_some("the file has no-break spaces, as text copied from a web page does; replace them with plain ones")
}

/// `text` as a whole number, which a spreadsheet or a script may have written as `1.0`.
pub fn whole_number(text: &str) -> Option<u64> {
    let digits = text.trim().replace('_', "");
    digits.strip_suffix(".0").unwrap_or(&digits).parse().ok()
}

/// Parses all of `source`, and records a syntax error with its likeliest cause.
pub fn parse_file(source: &Arc<Source>, problems: &mut Problems) -> Option<Node> {
    let usual = "indent with spaces, give each key once, and quote text that holds `: `";
    parse_or_advise(source, source.text.len(), likely_cause(&source.text).unwrap_or(usual), problems)
}

fn parse_or_advise(source: &Arc<Source>, length: usize, advice: &str, problems: &mut Problems) -> Option<Node> {
    parse(source, length)
        .map_err(|error| problems.error(&error.place, format!("not valid YAML: {}", error.value)).hint(advice))
        .ok()
}

/// Where the closing `---` of a Markdown file's front matter starts, and the text after it.
pub fn split_front_matter(text: &str) -> Option<(usize, &str)> {
    let start = text.len() - text.trim_start().len();
    let mut lines = text[start..].split_inclusive('\n');
    let mut end = start + lines.next().filter(|line| line.trim_end() == "---")?.len();
    for line in lines {
        if line.trim_end() == "---" {
            return Some((end, &text[end + line.len()..]));
        }
        end += line.len();
    }
    None
}

/// A Markdown file's front matter, which is an empty mapping if it has none, and its trimmed body.
pub fn parse_markdown(source: &Arc<Source>, problems: &mut Problems) -> Option<(Node, Located<String>)> {
    let body = split_front_matter(&source.text).map_or(&*source.text, |(_, body)| body);
    let start = source.text.len() - body.len();
    let body = Place::new(source, start..source.text.len()).narrowed_to(body.trim()).holding(body.trim().to_owned());
    let advice = "indent with spaces, give each key once, and put a pattern, a glob or text with `: ` in single quotes";
    let end = source.text[..start].rfind("---").unwrap_or(0);
    let head = parse_or_advise(source, end, advice, problems)?;
    Some((if head.is_null() { Place::new(source, 0..0).holding(Value::Map(Vec::new())) } else { head }, body))
}

/// Reads a small YAML or JSON file straight into its type, stopping at the first problem.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    convert(&Source::read(path)?)
}

/// Like [`read`], for a file that is already in memory.
pub fn convert<T: DeserializeOwned>(source: &Arc<Source>) -> Result<T> {
    serde_saphyr::from_str_with_options(&source.text, options()).map_err(|error| {
        let error = syntax_error(source, &error);
        let what = match error.value.as_str() {
            "expected string scalar" => "expected a text",
            "expected sequence start" => "expected a list, such as [a, b]",
            "expected mapping start" => "expected keys with values, such as {key: value}",
            "invalid u64" | "invalid u32" | "invalid usize" => "expected a whole number",
            other => other,
        };
        let cause = likely_cause(&source.text).map(|advice| format!("; {advice}")).unwrap_or_default();
        Error::input(format!("{}:{}: {what}{cause}", source.path.display(), error.place.line()))
    })
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|(name, _)| name.value == key).map(|(_, node)| node)
    }

    /// As JSON, in which a number or a flag that was written without quotes is one.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Text(text) => {
                let is_typed = |value: &serde_json::Value| {
                    (value.is_number() || value.is_boolean()) && !self.place.text().starts_with(['"', '\''])
                };
                // `1.10` stays text, since as a number it would be written otherwise.
                let typed = serde_json::from_str(text).ok().filter(is_typed).map(|value| (value.to_string(), value));
                typed.filter(|(written, _)| written == text).map_or(text.as_str().into(), |(_, value)| value)
            }
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|(key, node)| (key.value.clone(), node.to_json())).collect(),
        }
    }

    fn mismatch<T>(&self, what: &str, wanted: &str, problems: &mut Problems) -> Option<T> {
        let (found, hint) = match &self.value {
            Value::Null => ("empty", None),
            Value::Text(text) if wanted == "a list" => {
                ("text", Some(format!("write it as a list: [{}]", text::excerpt(text, 60))))
            }
            Value::Text(_) => ("text", None),
            Value::List(_) | Value::Map(_) if wanted == "text" => (
                if matches!(self.value, Value::List(_)) { "a list" } else { "a mapping" },
                Some("write several lines after `|`, and quote text that starts with `[` or `{` or holds `: `".into()),
            ),
            Value::List(_) => ("a list", None),
            Value::Map(_) => ("a mapping", None),
        };
        problems.error(&self.place, format!("{what} must be {wanted}, but is {found}")).hint = hint;
        None
    }

    /// Any text, the empty one included.
    pub fn string(&self, what: &str, problems: &mut Problems) -> Option<Located<String>> {
        match &self.value {
            Value::Text(text) if text.contains('\0') => {
                problems.error(&self.place, format!("{what} holds a NUL character"));
                None
            }
            Value::Text(text) => Some(self.place.holding(text.clone())),
            _ => self.mismatch(what, "text", problems),
        }
    }

    /// Text that is not blank.
    pub fn text(&self, what: &str, problems: &mut Problems) -> Option<Located<String>> {
        let text = self.string(what, problems)?;
        if text.trim().is_empty() {
            problems.error(&self.place, format!("{what} is blank")).hint("fill it in, or remove it");
            return None;
        }
        Some(text)
    }

    pub fn number(&self, what: &str, problems: &mut Problems) -> Option<u64> {
        let text = self.string(what, problems)?;
        let number = whole_number(&text);
        if number.is_none() {
            problems.error(&self.place, format!("{what} must be a whole number"));
        }
        number
    }

    pub fn as_flag(&self) -> Option<bool> {
        match self.as_text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub fn flag(&self, what: &str, problems: &mut Problems) -> Option<bool> {
        self.as_flag().or_else(|| self.mismatch(what, "true or false", problems))
    }

    pub fn list(&self, what: &str, problems: &mut Problems) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => self.mismatch(what, "a list", problems),
        }
    }

    /// The entries of a list of text, less those that are not text.
    pub fn texts(&self, what: &str, problems: &mut Problems) -> Option<Vec<Located<String>>> {
        let (items, each) = (self.list(what, problems)?, format!("an entry of {what}"));
        Some(items.iter().filter_map(|item| item.text(&each, problems)).collect())
    }

    pub fn entries(&self, what: &str, problems: &mut Problems) -> Option<&[(Located<String>, Node)]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => self.mismatch(what, "a mapping", problems),
        }
    }

    /// A mapping that may hold only the `known` keys.
    pub fn fields(&self, what: &str, known: &[&str], problems: &mut Problems) -> Option<Fields<'_>> {
        let entries = self.entries(what, problems)?;
        for (key, _) in entries.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            problems.error(&key.place, format!("unknown key `{}` in {what}", key.value)).hint(text::suggest(
                key,
                known,
                "known keys",
            ));
        }
        let place = entries.first().map_or(&self.place, |(key, _)| &key.place);
        Some(Fields { node: self, place })
    }
}

/// A mapping whose keys have been checked.
pub struct Fields<'a> {
    node: &'a Node,
    /// Where to point at the mapping as a whole.
    pub place: &'a Place,
}

impl<'a> Fields<'a> {
    /// The value of `key`. A key with no value counts as absent.
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.node.get(key).filter(|node| !node.is_null())
    }

    pub fn text(&self, key: &str, problems: &mut Problems) -> Option<Located<String>> {
        self.get(key)?.text(&format!("`{key}`"), problems)
    }

    pub fn string(&self, key: &str, problems: &mut Problems) -> Option<Located<String>> {
        self.get(key)?.string(&format!("`{key}`"), problems)
    }

    pub fn number(&self, key: &str, problems: &mut Problems) -> Option<u64> {
        self.get(key)?.number(&format!("`{key}`"), problems)
    }

    /// The value of `key`, which must be a whole number from 1 to `limit`.
    pub fn number_up_to(&self, key: &str, limit: u32, problems: &mut Problems) -> Option<Located<u32>> {
        let place = &self.get(key)?.place;
        let number = u32::try_from(self.number(key, problems)?).ok().filter(|number| (1..=limit).contains(number));
        if number.is_none() {
            problems.error(place, format!("`{key}` must be from 1 to the limit of {limit}"));
        }
        Some(place.holding(number?))
    }

    pub fn flag(&self, key: &str, problems: &mut Problems) -> Option<bool> {
        self.get(key)?.flag(&format!("`{key}`"), problems)
    }

    pub fn texts(&self, key: &str, problems: &mut Problems) -> Option<Vec<Located<String>>> {
        self.get(key)?.texts(&format!("`{key}`"), problems)
    }

    pub fn list(&self, key: &str, problems: &mut Problems) -> &'a [Node] {
        self.get(key).and_then(|node| node.list(&format!("`{key}`"), problems)).unwrap_or_default()
    }

    pub fn required(&self, key: &str, owner: &str, problems: &mut Problems) -> Option<Located<String>> {
        if self.get(key).is_none() {
            problems.error(self.place, format!("{owner} has no `{key}`")).hint(format!("add `{key}:`"));
        }
        self.text(key, problems)
    }
}

/// The tree as serde hands it over.
enum Raw {
    Null,
    Text(String),
    /// A number or a boolean, whose spelling must be taken from the source.
    Typed,
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

fn locate(source: &Arc<Source>, raw: Spanned<Raw>) -> Node {
    let at = place(source, raw.defined);
    let value = match raw.value {
        Raw::Null => Value::Null,
        Raw::Text(text) => Value::Text(text),
        Raw::Typed => Value::Text(at.text().to_owned()),
        Raw::List(items) => Value::List(items.into_iter().map(|item| locate(source, item)).collect()),
        Raw::Map(entries) => Value::Map(
            entries
                .into_iter()
                .map(|(key, raw)| (place(source, key.defined).holding(key.value), locate(source, raw)))
                .collect(),
        ),
    };
    at.holding(value)
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_as_typed {
    ($($method:ident($type:ty)),*) => {
        $(fn $method<E: de::Error>(self, _: $type) -> Result<Raw, E> { Ok(Raw::Typed) })*
    };
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text, a list or a mapping")
    }

    visit_as_typed! {
        visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(text: &str) -> Result<Node, Located<String>> {
        parse(&Source::new(Path::new("t.yaml"), text.into()), text.len())
    }

    #[test]
    fn a_scalar_means_what_was_typed() {
        for typed in ["2024", "0123456", "1e5", "12e4567", "1.10", "yes", "No", "0x1F", "1_000", ".inf"] {
            let node = tree(&format!("é: &a {typed} # note\nb: *a\n")).unwrap();
            assert_eq!(node.get("é").unwrap().as_text(), Some(typed));
            assert_eq!(node.get("b").unwrap().as_text(), Some(typed));
        }
    }

    #[test]
    fn merge_keys_are_followed() {
        let node = tree("a: &a {x: 1}\nb:\n  <<: *a\n  y: 2\n").unwrap();
        assert_eq!(node.get("b").unwrap().get("x").unwrap().as_text(), Some("1"));
    }

    #[test]
    fn a_repeated_key_is_refused_at_its_line() {
        assert_eq!(tree("é: 1\nb: 2\né: 3\n").unwrap_err().place.line(), 3);
    }
}
