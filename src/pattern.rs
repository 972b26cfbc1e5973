//! The patterns that users write: regular expressions, globs, and choices of tasks.

use std::fmt;
use std::path::Path;

use fancy_regex::Regex;
use globset::{GlobBuilder, GlobMatcher};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Error, Result};
use crate::text;

/// A regular expression. Look-around and back-references work, as in Python.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(written: &str) -> Result<Self> {
        Regex::new(written).map(Self).map_err(|cause| {
            Error::input(format!("`{written}` is not a regular expression: {cause}"))
                .hint("this is a regular expression, not a glob: `*.txt` is written `.*\\.txt`")
        })
    }

    /// Whether it occurs in `text`; `None` if the search gave up on backtracking.
    pub fn search(&self, text: &str) -> Option<bool> {
        self.0.is_match(text).ok()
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
        formatter.write_str(self.0.as_str())
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The glob that `path` is, if it has a wildcard. Only `**` goes from one folder to another.
pub fn glob(path: &Path) -> Option<Result<GlobMatcher, globset::Error>> {
    let written = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    let build = || Ok(GlobBuilder::new(&written).literal_separator(true).build()?.compile_matcher());
    written.contains(['*', '?', '[', '{']).then(build)
}

/// For each of `tasks`, given as (id, name), whether `--task` chooses it: its id is one of `patterns`,
/// or its name holds or matches one.
pub fn choose_tasks(tasks: &[(&str, &str)], patterns: &[String]) -> Result<Vec<bool>> {
    let mut chosen = vec![patterns.is_empty(); tasks.len()];
    for written in patterns {
        let glob = fancy_regex::escape(written).replace("\\*", ".*").replace("\\?", ".");
        let readings = [format!("(?i){glob}"), format!("(?i){written}")].map(|reading| Pattern::new(&reading).ok());
        // It is a regular expression only if it finds nothing as plain text with wildcards.
        let mut found = readings
            .iter()
            .flatten()
            .map(|pattern| tasks.iter().map(|(id, name)| id == written || pattern.occurs_in(name)).collect::<Vec<_>>());
        let found = found.find(|found| found.contains(&true)).ok_or_else(|| {
            let names: IndexSet<_> = tasks.iter().map(|(_, name)| name).collect();
            Error::input(format!("--task `{written}` matches no task"))
                .hint(format!("the tasks are: {}", text::excerpt(&text::list(names), 600)))
        })?;
        for (chosen, found) in chosen.iter_mut().zip(found) {
            *chosen |= found;
        }
    }
    Ok(chosen)
}
