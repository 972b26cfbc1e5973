//! The patterns that users write: regular expressions, globs, and choices of tasks.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use fancy_regex::Regex;
use globset::{GlobBuilder, GlobMatcher};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize, Serializer};

use super::error::{Error, Result};
use super::text;

/// JavaScript's engine never gives up on backtracking, so it is waited for no longer than this.
const LONGEST_SEARCH: Duration = Duration::from_secs(10);

const UNICODE_FLAGS: [char; 2] = ['u', 'v'];

/// A regular expression.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Pattern {
    /// Look-around and back-references work, as in Python.
    Plain(Regex),
    JavaScript {
        regex: Arc<regress::Regex>,
        source: String,
        flags: String,
    },
}

impl Pattern {
    pub fn new(written: &str) -> Result<Self> {
        Regex::new(written).map(Self::Plain).map_err(|cause| {
            Error::input(format!("`{written}` is not a regular expression: {cause}"))
                .hint("this is a regular expression, not a glob: `*.txt` is written `.*\\.txt`")
        })
    }

    pub fn javascript(source: &str, flags: &str) -> Result<Self> {
        if let Some(flag) = flags.chars().find(|flag| !"dgimsuvy".contains(*flag)) {
            return Err(Error::input(format!("`{flag}` is no flag of JavaScript")).hint("the flags are dgimsuvy"));
        }
        // Without these flags, JavaScript takes an emoji for two characters, in the pattern and in the text.
        let units: Vec<u32> = match flags.contains(UNICODE_FLAGS) {
            true => source.chars().map(u32::from).collect(),
            false => source.encode_utf16().map(u32::from).collect(),
        };
        let regex = regress::Regex::from_unicode(units.into_iter(), flags).map_err(|cause| {
            Error::input(format!("`{source}` is not a regular expression of JavaScript: {cause}"))
                .hint("JavaScript has no `(?i)`; write `flags: i`")
        })?;
        Ok(Self::JavaScript { regex: Arc::new(regex), source: source.to_owned(), flags: flags.to_owned() })
    }

    /// Whether it occurs in `text`; `None` if the search gave up on backtracking.
    pub fn search(&self, text: &str) -> Option<bool> {
        match self {
            Self::Plain(regex) => regex.is_match(text).ok(),
            Self::JavaScript { .. } => self.count_up_to(1, text).map(|count| count > 0),
        }
    }

    /// How often the pattern occurs in `text`; `None` if the search gave up on backtracking.
    pub fn count(&self, text: &str) -> Option<u64> {
        self.count_up_to(usize::MAX, text)
    }

    fn count_up_to(&self, most: usize, text: &str) -> Option<u64> {
        let (regex, flags) = match self {
            Self::Plain(regex) => return regex.find_iter(text).take(most).map(|found| found.ok().map(|_| 1)).sum(),
            Self::JavaScript { regex, flags, .. } => (Arc::clone(regex), flags.clone()),
        };
        let ((sender, receiver), text) = (mpsc::channel(), Vec::from_iter(text.encode_utf16()));
        thread::spawn(move || {
            let found: Vec<_> = match flags.contains(UNICODE_FLAGS) {
                true => regex.find_from_utf16(&text, 0).take(most).map(|found| found.range).collect(),
                false => regex.find_from_ucs2(&text, 0).take(most).map(|found| found.range).collect(),
            };
            // A sticky pattern must match where its last match ended.
            let ends = [0].into_iter().chain(found.iter().map(|range| range.end));
            let counted = found.iter().zip(ends).take_while(|(range, end)| !flags.contains('y') || range.start == *end);
            sender.send(counted.count() as u64)
        });
        receiver.recv_timeout(LONGEST_SEARCH).ok()
    }

    pub fn occurs_in(&self, text: &str) -> bool {
        self.search(text) == Some(true)
    }
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(written: String) -> Result<Self> {
        Self::new(&written)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain(regex) => formatter.write_str(regex.as_str()),
            Self::JavaScript { source, flags, .. } if flags.is_empty() => formatter.write_str(source),
            Self::JavaScript { source, flags, .. } => write!(formatter, "(?{flags}){source}"),
        }
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Plain(_) => serializer.collect_str(self),
            Self::JavaScript { source, flags, .. } => [source, flags].serialize(serializer),
        }
    }
}

/// Compiles a regular expression that caliper itself wrote, and that is therefore known to be valid.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

/// The glob that `path` is, if it has a wildcard. Only `**` goes from one folder to another.
pub fn glob(path: &Path) -> Option<Result<GlobMatcher, globset::Error>> {
    let written = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    let build = || Ok(GlobBuilder::new(&written).literal_separator(true).build()?.compile_matcher());
    written.contains(['*', '?', '[', '{']).then(build)
}

/// For each of `tasks`, given as (id, name, title), whether `--task` chooses it: its id is one of `patterns`,
/// or its name or its title holds or matches one.
pub fn choose_tasks(tasks: &[(&str, &str, String)], patterns: &[String]) -> Result<Vec<bool>> {
    let mut chosen = vec![patterns.is_empty(); tasks.len()];
    for written in patterns {
        let glob = fancy_regex::escape(written).replace("\\*", ".*").replace("\\?", ".");
        let readings = [format!("(?i){glob}"), format!("(?i){written}")].map(|reading| Pattern::new(&reading).ok());
        // It is a regular expression only if it finds nothing as plain text with wildcards.
        let mut found = readings.iter().flatten().map(|pattern| {
            tasks
                .iter()
                .map(|(id, name, title)| id == written || pattern.occurs_in(name) || pattern.occurs_in(title))
                .collect::<Vec<_>>()
        });
        let found = found.find(|found| found.contains(&true)).ok_or_else(|| {
            let names: IndexSet<_> = tasks.iter().map(|(_, name, _)| name).collect();
            Error::input(format!("--task `{written}` matches no task"))
                .hint(format!("the tasks are: {}", text::excerpt(&text::list(names), 600)))
        })?;
        for (chosen, found) in chosen.iter_mut().zip(found) {
            *chosen |= found;
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_pattern_of_javascript_has_its_meaning_there() {
        for (source, flags, text, count) in [
            (r"^\w+$", "", "é", 0),
            (r"^ahoy", "im", "Ahoy\nAHOY", 2),
            (r"a[^]b{", "", "a\nb{", 1),
            (r"(?<=\$\d+)\.", "g", "$12. x.", 1),
            ("a", "y", "aaba", 2),
            (r"[\uD83C-\uD83E][\uDC00-\uDFFF]", "", "Hi 😀", 1),
            ("😀", "", "😀😀", 2),
            ("^.$", "", "😀", 0),
            (r"^\p{Emoji}$", "u", "😀", 1),
        ] {
            assert_eq!(Pattern::javascript(source, flags).unwrap().count(text), Some(count), "{source}");
        }
        assert!(Pattern::javascript("(?i)a", "").is_err() && Pattern::javascript("a", "x").is_err());
    }
}
