//! One attempt, as it is saved.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::derived::with_derived_fields;
use crate::record::Outcome;
use crate::spend::Spend;
use crate::transcript::Step;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Attempt {
    /// From 1.
    pub attempt: u32,
    pub outcome: Outcome,
    /// The agent's alone.
    pub duration_seconds: f64,
    #[serde(flatten)]
    pub spend: Spend,
    #[serde(default)]
    pub retries: u32,
    /// `None` where nothing can be said, as after a timeout.
    pub activated: Option<Vec<String>>,
    pub activation_passed: Option<bool>,
    #[serde(default)]
    pub builtin_activated: Option<Vec<String>>,
    #[serde(default)]
    pub cheat_evidence: Vec<String>,
    pub assert_passed: Option<bool>,
    /// Also the reason for an `infra_error` or a `timeout`.
    pub assert_evidence: Option<String>,
    pub autorater_passed: Option<bool>,
    pub autorater_reasoning: Option<String>,
    pub autorater_script: Option<String>,
    pub judge_seconds: Option<f64>,
    #[serde(default)]
    pub hook_failures: Vec<HookFailure>,

    /// Names this sample of the agent wherever it is reused, merged or regraded.
    pub id: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    /// The run that paid for it, if that was another.
    pub reused_from: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub reached_for: Vec<String>,
    /// One for each of the task's `checks`.
    #[serde(default)]
    pub check_results: Vec<Finding>,
    /// One for each item of a list under `expect`.
    #[serde(default)]
    pub expect_results: Vec<Finding>,
    pub judge_model: Option<String>,
    #[serde(default)]
    pub judge_spend: Spend,
    /// Whether `--probe-steps` ended it.
    #[serde(default)]
    pub probe_cut: bool,
    /// A call that was denied through no fault of the skill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// Under `--keep-workspace`.
    pub workspace: Option<PathBuf>,
    #[serde(flatten)]
    pub body: Body,
}

with_derived_fields!(Attempt, |attempt| json!({
    "passed": attempt.outcome == Outcome::Pass,
    "cheated": attempt.outcome == Outcome::Cheat,
}));

impl Attempt {
    /// Sets the outcome. After an obstacle a pass is still a pass, but a failure may not be the skill's.
    pub fn conclude(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        if outcome == Outcome::TaskFail && self.obstacle.is_some() {
            (self.outcome, self.activation_passed) = (Outcome::InfraError, None);
            self.assert_evidence.clone_from(&self.obstacle);
        }
    }

    /// Whether it lacks nothing but the judge's verdict on `task`.
    pub fn awaits_judge(&self, task: &super::TaskRecord) -> bool {
        self.outcome == Outcome::JudgeError && !task.expect_items.is_empty() && self.is_for_the_judge()
    }

    /// Whether the agent's work is sound and only the judge's verdict is wanted or could change.
    pub fn is_for_the_judge(&self) -> bool {
        let assert_holds = self.assert_passed.unwrap_or(self.assert_evidence.is_none());
        matches!(self.outcome, Outcome::Pass | Outcome::TaskFail | Outcome::JudgeError | Outcome::NotChecked)
            && !self.probe_cut
            && self.cheat_evidence.is_empty()
            && assert_holds
            && self.check_results.iter().all(|check| check.passed == Some(true))
    }
}

/// Digests of all that caliper can know to affect an attempt.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    /// All but `expect` and the judge.
    pub work: String,
    /// Those two; `None` for a task without `expect`.
    pub judging: Option<String>,
}

/// The verdict on one check or one expectation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub passed: Option<bool>,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Setup,
    Cleanup,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookFailure {
    pub task_id: String,
    pub attempt: u32,
    pub phase: Phase,
    pub exit_code: i32,
    #[serde(default)]
    pub output: String,
}

/// The bulk of an attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    pub output: String,
    pub transcript: Option<Vec<Step>>,
    /// The judge's view of the workdir, saved so that it can judge again.
    #[serde(default)]
    pub changed_files: Vec<ChangedFile>,
}

impl Detail {
    pub fn steps(&self) -> &[Step] {
        self.transcript.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    /// "created", "changed" or "deleted", and why there is no content if there is none.
    pub change: String,
    pub content: Option<String>,
}

/// An attempt's [`Detail`], which stays in the journal during a run so that memory does not grow
/// with the transcripts.
#[derive(Clone, Debug)]
pub enum Body {
    Held(Arc<Detail>),
    Journalled { file: Arc<File>, offset: u64, length: usize },
}

impl Default for Body {
    fn default() -> Self {
        Self::Held(Arc::default())
    }
}

impl From<Detail> for Body {
    fn from(detail: Detail) -> Self {
        Self::Held(Arc::new(detail))
    }
}

impl Body {
    pub fn get(&self) -> io::Result<Arc<Detail>> {
        #[derive(Deserialize)]
        struct Line {
            detail: Detail,
        }
        #[derive(Deserialize)]
        struct Entry {
            attempt: Line,
        }
        match self {
            Self::Held(detail) => Ok(Arc::clone(detail)),
            Self::Journalled { file, offset, length } => {
                let mut line = vec![0; *length];
                file.read_exact_at(&mut line, *offset)?;
                Ok(Arc::new(serde_json::from_slice::<Entry>(&line)?.attempt.detail))
            }
        }
    }
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Detail::deserialize(deserializer).map(Self::from)
    }
}
