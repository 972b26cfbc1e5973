//! A regular expression that a user wrote. Look-around and back-references work, as in Python.

use std::fmt;

use fancy_regex::Regex;
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Error, Result};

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
