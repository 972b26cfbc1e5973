//! The JSON of a task, with its attempts and the scores that follow from them.

use std::ops::Not;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::transcript::Planted;
use crate::input::spec::{LaterTurns, Weights};
use crate::results::analysis::scores::TaskScores;
use crate::results::record::{Attempt, Confirmation, FileDigests, TaskRecord};

#[derive(Serialize, Deserialize)]
#[serde(remote = "TaskRecord")]
struct SavedTask {
    task_id: String,
    task_name: String,
    attempts: Vec<Attempt>,
    activation_expected: Option<Vec<String>>,
    expect: Option<String>,
    prompt: Option<String>,
    #[serde(default)]
    expect_items: Vec<String>,
    #[serde(rename = "unblinded_items", default, skip_serializing_if = "Vec::is_empty")]
    unblinded: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weights: Option<Weights>,
    #[serde(rename = "compared", default, skip_serializing_if = "Not::not")]
    is_compared: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    k: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confirmation: Option<Confirmation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    history: Vec<Planted>,
    #[serde(rename = "conversation", default, skip_serializing_if = "LaterTurns::are_none")]
    later: LaterTurns,
    #[serde(default)]
    trigger_only: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    shows_answer: bool,
    #[serde(skip)]
    has_checkpoints: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    activation_never: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    handed_skills: Vec<String>,
    checks_digest: Option<String>,
    setup_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inputs: Option<FileDigests>,
}

impl Serialize for TaskRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct WithScores<'a> {
            #[serde(flatten, with = "SavedTask")]
            task: &'a TaskRecord,
            #[serde(flatten)]
            scores: TaskScores,
        }
        WithScores { task: self, scores: TaskScores::of(self) }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TaskRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut task = SavedTask::deserialize(deserializer)?;
        task.attempts.sort_by_key(|attempt| attempt.number);
        // The Python tool saved only the text.
        if task.expect_items.is_empty() {
            task.expect_items.extend(task.expect.clone());
        }
        Ok(task)
    }
}
