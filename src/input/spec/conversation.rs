//! A task's `replies`, `user` and `max_turns`.

use serde::{Deserialize, Serialize};

use super::{Check, Task, TextPlace, lint};
use crate::base::diagnostic::{Located, Problems, Rule};
use crate::base::yaml::Fields;
use crate::base::{limits, text};

/// What follows a task's prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaterTurns {
    pub replies: Vec<String>,
    /// The brief of the model that plays the user after the replies.
    pub user: Option<String>,
    /// The most turns that the task may have, counting the prompt as the first.
    pub max_turns: u32,
}

impl Default for LaterTurns {
    fn default() -> Self {
        Self { replies: Vec::new(), user: None, max_turns: 1 }
    }
}

impl LaterTurns {
    pub fn are_none(&self) -> bool {
        self.max_turns == 1
    }

    /// How many turns the simulated user may open.
    pub fn simulated(&self) -> u32 {
        if self.user.is_some() { self.max_turns.saturating_sub(1 + self.replies.len() as u32) } else { 0 }
    }
}

/// How many turns a simulated user gets after the fixed replies, unless `max_turns` is given.
const USERS_TURNS: u32 = 9;

pub fn read(task: &Fields, problems: &mut Problems) -> LaterTurns {
    let replies = match task.get("replies") {
        Some(one) if one.as_text().is_some() => Vec::from_iter(task.text("replies", problems)),
        _ => task.texts("replies", problems).unwrap_or_default(),
    };
    let user = task.text("user", problems);
    for written in replies.iter().chain(&user) {
        lint::cut_by_comment(written, problems);
    }
    if let Some(extra) = replies.get(limits::TURNS as usize - 1) {
        problems.error(&extra.place, format!("this reply is past the limit of {} turns", limits::TURNS));
    }
    let fixed = 1 + replies.len() as u32;
    let mut max_turns = if user.is_some() { limits::TURNS.min(fixed + USERS_TURNS) } else { fixed };
    if let Some(Located { value: given, place }) = task.number_up_to("max_turns", limits::TURNS, problems) {
        if given < fixed {
            let unsent = text::count(fixed - given, "turn");
            problems
                .warn(Rule::MaxTurns, &place, format!("`max_turns` cuts {unsent} of `replies`"))
                .hint("the prompt is turn 1");
        } else if given == fixed && user.is_some() {
            problems.warn(Rule::MaxTurns, &place, "`max_turns` leaves no turn for `user`").hint("the prompt is turn 1");
        } else if given > 1 && fixed == 1 && task.get("user").is_none() {
            problems
                .warn(Rule::MaxTurns, &place, "the task has one turn, since nobody replies")
                .hint("add `replies` or `user`");
        }
        max_turns = if user.is_some() { given } else { given.min(fixed) };
    }
    let replies = replies.into_iter().map(|reply| reply.value).collect();
    LaterTurns { replies, user: user.map(|brief| brief.value), max_turns }
}

/// Refuses a check that is held to a turn which cannot come.
pub fn check_turns(task: &Task, problems: &mut Problems) {
    let most = task.later.max_turns;
    let is_of_whole = |check: &&Check| {
        check.as_run().is_some() || check.looks_in(TextPlace::Files) || check.looks_in(TextPlace::Trace)
    };
    for turn in task.checks.iter().filter(is_of_whole).filter_map(|check| check.turn.as_ref()) {
        problems.error(&turn.place, "this check looks at the whole attempt, and takes no `turn`");
    }
    for turn in task.checks.iter().filter_map(|check| check.turn.as_ref()).filter(|turn| turn.value > most) {
        problems
            .error(&turn.place, format!("the task has at most {}", text::count(most, "turn")))
            .hint("the prompt is turn 1; `replies`, `user` and `max_turns` give it more");
    }
}
