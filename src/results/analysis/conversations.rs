//! The conversations of a run of `decay` as its reports list them: round by round, each beside its control.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::rounds;
use crate::base::text;
use crate::results::record::decay::UNFINISHED;
use crate::results::record::{Attempt, Ended, Run, TaskRecord};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Skill,
    Control,
}

pub struct Conversation<'a> {
    pub side: Side,
    /// The index of `task` in its run.
    pub index: usize,
    pub task: &'a TaskRecord,
    /// If the conversation never started, this has only its number and the reason.
    pub attempt: Cow<'a, Attempt>,
}

impl Side {
    pub fn of(run: &Run) -> Self {
        if run.meta.is_control() { Self::Control } else { Self::Skill }
    }
}

serde_plain::derive_display_from_serialize!(Side);

impl<'a> Conversation<'a> {
    /// The conversations that `run` has or should have. Only a run of `decay` has any.
    pub fn all(run: &'a Run) -> Vec<Self> {
        let Some(decay) = &run.decay else { return Vec::new() };
        let mut unheld = Attempt::default();
        match &decay.over_budget {
            Some(why) => unheld.end(Ended::BudgetExhausted, Some(why.clone())),
            None => unheld.end(Ended::Error, Some(UNFINISHED.to_owned())),
        }
        let mut all = Vec::new();
        for run in run.with_control() {
            for (index, (task, gaps)) in run.tasks.iter().zip(rounds::gaps(run)).enumerate() {
                let missing = gaps.into_iter().map(|number| Cow::Owned(Attempt { number, ..unheld.clone() }));
                let attempts = task.attempts.iter().map(Cow::Borrowed).chain(missing);
                all.extend(attempts.map(|attempt| Self { side: Side::of(run), index, task, attempt }));
            }
        }
        all.sort_by_key(|it| (it.attempt.number, it.index, it.side));
        all
    }

    pub fn of_skill(run: &'a Run) -> impl Iterator<Item = Self> {
        Self::all(run).into_iter().filter(|conversation| conversation.side == Side::Skill)
    }

    pub fn prompt(&self) -> &'a str {
        self.task.prompt.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> String {
        let side = if self.side == Side::Control { " (control)" } else { "" };
        format!("{} #{}{side}", text::excerpt(&self.task.task_name, 50), self.attempt.number)
    }
}
