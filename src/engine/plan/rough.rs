//! A first guess at an arm's tokens, for when no earlier run can tell.
//!
//! The size of a request is known fairly well. How many requests an agent makes is not, and that is
//! what makes the range wide. The numbers of requests are assumptions, and were not measured.

use std::ops::Add;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Arm, PlannedTask};
use crate::base::text::CHARACTERS_PER_TOKEN;

/// The fewest and the most requests of a trigger probe, and of any other attempt.
const PROBE_REQUESTS: [u64; 2] = [1, 3];
const TASK_REQUESTS: [u64; 2] = [2, 10];
/// The fewest and the most requests of each later turn of a conversation.
const TURN_REQUESTS: [u64; 2] = [1, 3];
/// What a reply and its tool's result add to each later request.
const TOKENS_PER_STEP: [u64; 2] = [100, 1_000];
/// The judge's instructions and its answer. It also reads the attempt's steps.
const VERDICT_TOKENS: u64 = 1_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct RoughEstimate {
    pub attempts: usize,
    /// The low end and the high end.
    pub tokens: [u64; 2],
}

impl RoughEstimate {
    /// Estimates `open[i]` attempts at each task `i` of `arm`.
    pub fn of(arm: &Arm, open: &[usize]) -> Self {
        let of_task = |(task, &attempts): (&PlannedTask, &usize)| Self {
            attempts,
            tokens: [0, 1].map(|end| attempts as u64 * tokens_of_attempt(arm, task, end)),
        };
        arm.tasks.iter().zip(open).map(of_task).fold(Self::default(), Add::add)
    }

    /// What the range rests on.
    pub fn basis() -> String {
        let ([few, many], [fewest, most], [one, more]) = (TASK_REQUESTS, PROBE_REQUESTS, TURN_REQUESTS);
        format!(
            "The range rests on the size of the agent's own prompt, your skills and your tasks, and on a guess of {few} to \
             {many} requests an attempt ({fewest} to {most} for a trigger probe, {one} to {more} more for each later turn). \
             Most of these tokens are repeated input, which a provider's cache makes cheaper. After one run, the estimate comes from that run."
        )
    }
}

/// `end` is 0 for the low end of the range, and 1 for the high end.
fn tokens_of_attempt(arm: &Arm, planned: &PlannedTask, end: usize) -> u64 {
    let tokens = |characters: usize| (characters / CHARACTERS_PER_TOKEN) as u64;
    let (task, skills) = (&planned.loaded.task, &arm.installation.skills);
    let listing: usize = skills.iter().map(|skill| skill.name().len() + skill.front.description.len()).sum();
    let history = json!(planned.history).to_string().len();
    let first = arm.agent.facts().request_tokens + tokens(listing + history + task.prompt.len());

    // The skill that loads may be the shortest or the longest.
    let bodies = skills.iter().map(|skill| tokens(skill.front.body.len()));
    let body = [bodies.clone().min(), bodies.max()][end].unwrap_or(0);
    let (later, is_probe, script) = (&task.later, planned.record.trigger_only, planned.script.as_ref());
    // A simulated user may stop at once, or use all its turns.
    let turns = u64::from(script.map_or(later.max_turns - [later.simulated(), 0][end], |script| script.turns));
    let requests = if is_probe { PROBE_REQUESTS[end] } else { TASK_REQUESTS[end] } + (turns - 1) * TURN_REQUESTS[end];
    let steps = TOKENS_PER_STEP[end] * requests;
    let judges = arm.judge.as_ref().map_or(0, |judge| judge.panel.len() as u64);
    let verdict = match script {
        Some(script) => judges * script.checkpoints.len() as u64 * (VERDICT_TOKENS + steps / turns),
        None if task.expect.is_empty() => 0,
        None => judges * (VERDICT_TOKENS + steps),
    };
    let replies = u64::from([later.simulated().min(1), later.simulated()][end]) * (VERDICT_TOKENS + steps / 2);
    requests * first + (requests - 1) * body + steps * (requests + 1) / 2 + verdict + replies
}

impl Add for RoughEstimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            attempts: self.attempts + other.attempts,
            tokens: [0, 1].map(|end| self.tokens[end] + other.tokens[end]),
        }
    }
}

impl Serialize for RoughEstimate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [low, high] = self.tokens;
        json!({ "attempts": self.attempts, "tokens_low": low, "tokens_high": high, "basis": Self::basis() })
            .serialize(serializer)
    }
}
