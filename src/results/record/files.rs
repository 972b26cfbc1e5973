//! The files that an attempt made or changed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::sys::document::Unreadable;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    /// "created", "changed", "deleted", or "unchanged" for one that `expect` names. If the file has no text,
    /// "; " and the reason follow.
    pub change: String,
    /// The file's text, of which the middle may be cut.
    pub content: Option<String>,
    /// For a text file that the agent changed, a unified diff, of which the middle may be cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Under which the file is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    /// The hash of the whole text, which is kept too if `content` is not all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text_hash: Option<String>,
    /// Why there is no `hash`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_kept: Option<String>,
    /// Whether the `render` hook made it, and not the agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rendered: bool,
}

impl ChangedFile {
    pub fn is_deleted(&self) -> bool {
        self.change == "deleted"
    }

    /// The start of `change`.
    pub fn verb(&self) -> &str {
        self.change.split_once("; ").map_or(&self.change, |(verb, _)| verb)
    }

    /// Why it has no text.
    pub fn remark(&self) -> Option<&str> {
        self.change.split_once("; ").map(|(_, remark)| remark)
    }

    pub fn is_damaged(&self) -> bool {
        self.remark().is_some_and(|remark| remark.starts_with(Unreadable::DAMAGED))
    }

    pub fn is_image(&self) -> bool {
        self.remark().is_some_and(|remark| remark.starts_with("an image"))
    }

    pub fn hashes(&self) -> impl Iterator<Item = &String> {
        self.hash.iter().chain(&self.text_hash)
    }
}

/// Where the bytes of a run's files are, by their hashes. `store` reads and writes them.
#[derive(Clone, Default)]
pub struct KeptFiles {
    /// New files go into the first.
    pub folders: Vec<PathBuf>,
    /// The kept files that came inside a results file.
    pub carried: Arc<BTreeMap<String, Arc<[u8]>>>,
}

impl KeptFiles {
    pub fn extend(&mut self, other: &Self) {
        self.folders.extend(other.folders.iter().cloned());
        Arc::make_mut(&mut self.carried).extend((*other.carried).clone());
    }
}
