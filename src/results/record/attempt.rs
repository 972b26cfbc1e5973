//! One attempt, and its grades.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::decay::Checkpoint;
use super::{ChangedFile, Label, Lack, Meta, TaskRecord, TurnLog, UserUsage};
use crate::base::outcome::{Finish, Outcome};
use crate::base::spend::Spend;
use crate::base::transcript::Step;

#[derive(Clone, Default)]
pub struct Attempt {
    /// Attempts are numbered from 1.
    pub number: u32,
    /// Names this sample of the agent wherever it is reused, merged or regraded.
    pub id: Option<String>,
    /// `None` if it is not known what the attempt depended on, in which case it is never reused.
    pub fingerprint: Option<Fingerprint>,
    /// The run that paid for it, if that was another.
    pub reused_from: Option<String>,

    pub outcome: Outcome,
    /// The reason for an infrastructure error or a timeout.
    pub cause: Option<String>,
    /// For a timeout, the limit that it ran into.
    pub timeout_seconds: Option<u64>,
    /// Another limit that the agent's own work ran into. It fails the attempt, which is not graded further.
    pub limit_reached: Option<String>,
    /// A call that was denied through no fault of the skill. It makes the attempt unusable.
    pub blocked_call: Option<String>,
    /// Whether it is a trigger probe that was ended early, at its verdict or by `--probe-steps`.
    pub probe_cut: bool,
    /// Something other than a skill's text that could explain a failure. Unlike an obstacle, it excuses none.
    pub confounder: Option<String>,
    /// The first path that the sandbox kept from the agent or a script, with the key that would allow it. It excuses
    /// no failure either, since the agent may have had no business there.
    pub denial: Option<String>,
    /// What the agent needed and did not have. It explains a failure, and excuses none.
    pub lacked: Option<Lack>,
    pub hook_failures: Vec<HookFailure>,
    /// `None` for a task of one turn.
    pub conversation: Option<Box<TurnLog>>,

    pub activation: Activation,
    pub cheat_evidence: Vec<String>,
    /// A call whose input a mock does not expect. It fails the attempt, which is not graded further.
    pub mock_breach: Option<String>,
    /// There is one result for each of the task's `checks`.
    pub check_results: Vec<Finding>,
    pub assert: AssertResult,
    pub judge: Judgement,
    /// For `decay`, the verdicts on some of its turns. They take the place of all the other grades.
    pub checkpoints: Vec<Checkpoint>,
    /// It takes no part in the outcome.
    pub label: Option<Label>,

    /// The model that answered.
    pub model: Option<String>,
    /// The agent's alone, with its retries. So is `spend`.
    pub duration_seconds: f64,
    pub spend: Spend,
    pub retries: u32,
    /// Under `--keep-workspace`.
    pub workspace: Option<PathBuf>,
    /// About how much of the transcript and the answer was not saved, if they were too long.
    pub cut_bytes: Option<usize>,
    pub body: Body,
}

/// Which skills an attempt loaded.
#[derive(Clone, Debug, Default)]
pub struct Activation {
    /// `None` where nothing can be said, as after an infrastructure error.
    pub loaded: Option<Vec<String>>,
    /// Asked for without success.
    pub reached_for: Vec<String>,
    /// For each unwanted skill that another had told the agent to load, that other skill.
    pub called_for_by: BTreeMap<String, String>,
    pub passed: Option<bool>,
    /// The CLI's own skills, which only the Python tool let load.
    pub builtin: Option<Vec<String>>,
}

/// Both fields are `None` if no assert ran. Evidence alone says why one gave no verdict.
#[derive(Clone, Debug, Default)]
pub struct AssertResult {
    pub passed: Option<bool>,
    pub evidence: Option<String>,
}

/// What the judge made of an attempt, and what that took.
#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub passed: Option<bool>,
    /// Without a verdict, this says why there is none.
    pub reasoning: Option<String>,
    /// There is one finding for each item of a list under `expect`.
    pub items: Vec<Finding>,
    /// One from each judge on each item.
    pub votes: Vec<Vote>,
    /// What the judge was not shown, because it was cut or could not be read.
    pub gaps: Vec<String>,
    /// Whether the judge of some item was not blind to the skills.
    pub saw_skills: bool,
    /// In a panel, this is the first judge's model.
    pub model: Option<String>,
    pub seconds: Option<f64>,
    pub spend: Spend,
    /// The Python tool's judges could answer with a script to run.
    pub script: Option<String>,
}

/// What one judge said of one item of `expect`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vote {
    /// The judge's engine, as the user asked for it.
    pub judge: String,
    /// Items are numbered from 1.
    pub item: usize,
    pub passed: Option<bool>,
    pub reasoning: String,
    pub quote: Option<String>,
    /// Whether the attempt has the quoted words.
    pub quote_found: Option<bool>,
}

impl Judgement {
    pub fn votes_on(&self, item: usize) -> Vec<&Vote> {
        self.votes.iter().filter(|vote| vote.item == item).collect()
    }

    /// Whether the judges of a panel differ on `item`.
    pub fn is_split_on(&self, item: usize) -> bool {
        self.votes_on(item).windows(2).any(|pair| pair[0].passed != pair[1].passed)
    }

    pub fn is_split(&self) -> bool {
        self.votes.iter().any(|vote| self.is_split_on(vote.item))
    }

    /// Whether a judge gave a verdict, and quoted words that the attempt does not have.
    pub fn has_misquote(&self) -> bool {
        self.votes.iter().any(|vote| vote.passed.is_some() && vote.quote_found == Some(false))
    }
}

impl Attempt {
    /// Sets the outcome. After an obstacle a failure may not be the skill's, and to keep only the passes would
    /// flatter it. So neither counts.
    pub fn conclude(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        if self.blocked_call.is_some() && !matches!(outcome, Outcome::InfraError | Outcome::Cheat) {
            (self.outcome, self.activation.passed) = (Outcome::InfraError, None);
            self.cause.clone_from(&self.blocked_call);
        }
    }

    /// Whether it failed as a whole, so that it meets no item and none is graded.
    pub fn has_failed_outright(&self) -> bool {
        !self.cheat_evidence.is_empty()
            || self.mock_breach.is_some()
            || self.limit_reached.is_some()
            || matches!(self.outcome, Outcome::Cheat | Outcome::AGENT_TIMEOUT)
    }

    /// Whether it is a counted timeout, which might have finished within `limit`.
    pub fn had_less_time_than(&self, limit: Duration) -> bool {
        self.outcome == Outcome::AGENT_TIMEOUT && self.timeout_seconds < Some(limit.as_secs())
    }

    pub fn simulated_user(&self) -> Option<&UserUsage> {
        self.conversation.as_ref()?.user.as_ref()
    }

    /// The agent's, the judge's and the simulated user's.
    pub fn whole_spend(&self) -> Spend {
        let others = self.checkpoints.iter().map(|it| it.judge_spend).chain(self.simulated_user().map(|it| it.spend));
        others.fold(self.spend + self.judge.spend, |sum, spend| sum + spend)
    }

    /// What a time limit would have had to allow.
    pub fn longest_turn_seconds(&self) -> f64 {
        self.turns().iter().map(|turn| turn.duration_seconds).reduce(f64::max).unwrap_or(self.duration_seconds)
    }

    /// A copy for another run than `source`, which has it. That run neither pays for it nor runs its hooks.
    pub fn copied_from(&self, source: &Meta) -> Self {
        Self { reused_from: self.reused_from.clone().or(source.id.clone()), hook_failures: Vec::new(), ..self.clone() }
    }

    /// Whether anything went wrong with it: its outcome, its activation or a hook.
    pub fn is_failure(&self) -> bool {
        self.has_failed() || self.has_wrong_activation()
    }

    /// Whether its outcome, a checkpoint or a hook went wrong.
    pub fn has_failed(&self) -> bool {
        !matches!(self.outcome, Outcome::Pass | Outcome::NotChecked)
            || !self.hook_failures.is_empty()
            || self.stopped_at_first_turn()
            || self.checkpoints.iter().any(|checkpoint| checkpoint.passed != Some(true))
    }

    /// The verdicts on those of the `checks` of `task` that decide anything.
    fn scored_checks(&self, task: &TaskRecord) -> impl Iterator<Item = Option<bool>> {
        let checks = self.check_results.iter().enumerate();
        checks.filter(|(index, _)| task.weight_of_check(*index) > 0.0).map(|(_, check)| check.passed)
    }

    /// Whether one of its `checks` or its assert has failed.
    pub fn has_failed_a_check(&self, task: &TaskRecord) -> bool {
        self.assert.passed == Some(false) || self.scored_checks(task).any(|passed| passed == Some(false))
    }

    /// Whether it loaded other skills than it should have.
    pub fn has_wrong_activation(&self) -> bool {
        self.activation.passed == Some(false)
    }

    /// Whether it lacks nothing but the judge's verdict on `task`.
    pub fn awaits_judge(&self, task: &TaskRecord) -> bool {
        if task.has_checkpoints {
            return self.gaps() > 0 && !matches!(self.outcome, Outcome::InfraError | Outcome::Timeout(None));
        }
        let is_lacking =
            self.outcome == Outcome::JudgeError || (task.grades_every_item() && self.judge.passed.is_none());
        is_lacking && !task.expect_items.is_empty() && self.is_for_the_judge(task)
    }

    /// Whether `task` has an `expect` that decides it, so that it is for a judge or a label.
    pub fn turns_on_expect(&self, task: &TaskRecord) -> bool {
        task.needs_a_verdict() && self.is_for_the_judge(task) && !self.has_failed_a_check(task)
    }

    /// Whether the agent's work is sound and only the judge's verdict is wanted or could change.
    pub fn is_for_the_judge(&self, task: &TaskRecord) -> bool {
        let assert = self.assert.passed.or(self.assert.evidence.is_none().then_some(true));
        let is_enough = |passed: Option<bool>| passed == Some(true) || (passed.is_some() && task.grades_every_item());
        matches!(self.outcome, Outcome::Pass | Outcome::TaskFail | Outcome::JudgeError | Outcome::NotChecked)
            && !self.probe_cut
            && !self.has_failed_outright()
            && self.scored_checks(task).chain([assert]).all(is_enough)
    }

    /// Sets the outcome of an attempt that is for the judge, by the verdict that it has or lacks.
    pub fn conclude_by_judge(&mut self, task: &TaskRecord) {
        let verdict = if task.needs_a_verdict() { self.judge.passed } else { Some(true) };
        self.outcome = Outcome::decide(Finish::Completed, false, &[Some(!self.has_failed_a_check(task)), verdict]);
    }
}

/// Digests of all that caliper can know to affect an attempt.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    /// All but `expect` and the judge.
    pub work: String,
    /// The digest of `expect` and the judge. It is `None` for a task without `expect`.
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
    Render,
    Cleanup,
}

serde_plain::derive_display_from_serialize!(Phase);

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
    #[serde(default)]
    pub changed_files: Vec<ChangedFile>,
    /// What the `render` hook printed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub render_output: String,
    /// `decay` judges and shortens each turn by itself, so it keeps its words here and not in the fields above.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<TurnText>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnText {
    pub prompt: String,
    pub output: String,
    pub transcript: Vec<Step>,
}

impl Detail {
    pub fn steps(&self) -> &[Step] {
        self.transcript.as_deref().unwrap_or_default()
    }
}

/// The bulk of an attempt. During a run it is fetched from the journal when it is needed, so that
/// memory does not grow with the transcripts.
#[derive(Clone)]
pub enum Body {
    Held(Arc<Detail>),
    Stored(Arc<dyn Fn() -> io::Result<Detail> + Send + Sync>),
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
        match self {
            Self::Held(detail) => Ok(Arc::clone(detail)),
            Self::Stored(fetch) => fetch().map(Arc::new),
        }
    }
}
