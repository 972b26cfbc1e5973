//! A verdict on an attempt's `expect` that was given in `caliper review`. It stands beside the judge's.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Attempt, TaskRecord};
use crate::base::digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub passed: bool,
    pub by: Labeller,
    pub at: Timestamp,
    /// As it was worded then.
    pub expect: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Labeller {
    Person,
    Model,
}

impl Labeller {
    /// How a report describes a label of theirs.
    pub fn credit(self) -> &'static str {
        match self {
            Self::Person => "labelled by a person",
            Self::Model => "model-labelled",
        }
    }
}

impl Attempt {
    /// What its label is filed under. It is the same in every run that has this attempt.
    pub fn label_key(&self, task: &TaskRecord) -> String {
        // The Python tool's attempts have no id, but no two of them took the same time.
        self.id.clone().unwrap_or_else(|| digest::short(&json!([task.task_name, self.number, self.duration_seconds])))
    }
}
