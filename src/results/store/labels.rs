//! `.caliper/labels.jsonl`, which gets a line for each label as it is given.
//!
//! Labels are filed by attempt, and apart from the runs. So no run is rewritten, and a label holds for
//! every run that has its attempt, whether that was regraded before or after.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::base::{Blamed, Result, host};
use crate::results::record::{Label, Run};

#[derive(Serialize, Deserialize)]
struct Line {
    attempt: String,
    #[serde(flatten)]
    label: Label,
}

impl Store {
    pub fn labels_path(&self) -> PathBuf {
        self.root.join(".caliper/labels.jsonl")
    }

    /// `key` is an attempt's [`label_key`](crate::results::record::Attempt::label_key).
    pub fn save_label(&self, key: &str, label: Label) -> Result<()> {
        let (path, line) = (self.labels_path(), Line { attempt: key.to_owned(), label });
        let append = || {
            fs::create_dir_all(self.root.join(".caliper"))?;
            self.ignore_in_git();
            // The line end comes first, so that a line which was torn cannot spoil this one.
            let line = format!("\n{}", serde_json::to_string(&line)?);
            File::options().create(true).append(true).open(&path)?.write_all(line.as_bytes())
        };
        append().cannot(format_args!("save the label in {}", host::shown(&path)))
    }

    /// Gives each attempt of `run` its latest label.
    pub(super) fn attach_labels(&self, run: &mut Run) {
        let Ok(bytes) = fs::read(self.labels_path()) else { return };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok());
        let labels: HashMap<_, _> = lines.map(|line| (line.attempt, line.label)).collect();
        for task in &mut run.tasks {
            for index in 0..task.attempts.len() {
                let (key, own) = (task.attempts[index].label_key(task), task.attempts[index].label.take());
                task.attempts[index].label =
                    own.into_iter().chain(labels.get(&key).cloned()).max_by_key(|label| label.at);
            }
        }
    }
}
