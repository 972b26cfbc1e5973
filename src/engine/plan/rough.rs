//! A first guess at an arm's tokens and cost, for when no earlier run can tell.
//!
//! The size of a request is known fairly well. How many requests an agent makes is not, and that is
//! what makes the range wide. The numbers of requests are assumptions, and were not measured.

use std::ops::Add;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Arm, PlannedTask};
use crate::agent::{Agent, Services};
use crate::base::spend::Prices;
use crate::base::text::CHARACTERS_PER_TOKEN;
use crate::engine::grade::probe::EarlyEnd;
use crate::input::skill::Skill;

/// The fewest and the most requests of a graded attempt. A trigger probe may need only one.
const TASK_REQUESTS: [u64; 2] = [2, 10];
/// The fewest and the most requests of a trigger probe that ends when its skill loads.
const PROBE_REQUESTS: [u64; 2] = [1, 3];
/// The fewest and the most requests of each later turn of a conversation.
const TURN_REQUESTS: [u64; 2] = [1, 3];
/// What a reply and its tool's result add to each later request. Half of it is taken to be the reply.
const TOKENS_PER_STEP: [u64; 2] = [100, 1_000];
/// The instructions of a judge or a simulated user, who also reads the attempt's steps.
const QUESTION_TOKENS: u64 = 800;
const ANSWER_TOKENS: u64 = 200;
/// What input costs when it is read from a provider's cache, and when it is written there, against its list price.
const CACHE_READ: f64 = 0.1;
const CACHE_WRITE: f64 = 1.25;

/// Each pair is the low end of a range and its high end.
#[derive(Clone, Copy, Debug)]
pub struct RoughEstimate {
    pub attempts: usize,
    pub tokens: [u64; 2],
    /// `None` unless the prices of every model are known.
    pub cost_usd: Option<[f64; 2]>,
}

/// A guess at the tokens that one model is sent and writes.
#[derive(Clone, Copy, Default)]
pub struct TokenGuess {
    pub uncached: u64,
    pub cache_reads: u64,
    pub cache_writes: u64,
    pub output: u64,
}

impl TokenGuess {
    fn total(self) -> u64 {
        self.uncached + self.cache_reads + self.cache_writes + self.output
    }

    fn cost(self, prices: Prices) -> f64 {
        let input =
            self.uncached as f64 + CACHE_READ * self.cache_reads as f64 + CACHE_WRITE * self.cache_writes as f64;
        (input * prices.input + self.output as f64 * prices.output) / 1e6
    }

    /// So many questions to a judge or a simulated user, each with `evidence` tokens.
    fn of_questions(count: u64, evidence: u64) -> Self {
        Self { uncached: count * (QUESTION_TOKENS + evidence), output: count * ANSWER_TOKENS, ..Self::default() }
    }
}

impl RoughEstimate {
    const NOTHING: Self = Self { attempts: 0, tokens: [0; 2], cost_usd: Some([0.0; 2]) };

    /// Estimates `open[i]` attempts at each task `i` of `arm`.
    pub async fn of(arm: &Arm, open: &[usize], services: &Services) -> Self {
        let mut total = Self { attempts: open.iter().sum(), ..Self::NOTHING };
        for (task, &attempts) in arm.tasks.iter().zip(open).filter(|(_, attempts)| **attempts > 0) {
            for ((agent, low), (_, high)) in guess(arm, task, 0).into_iter().zip(guess(arm, task, 1)) {
                total = total + Self::of_calls(agent, [low, high], attempts, services).await;
            }
        }
        total
    }

    /// Estimates what `agent` takes for `times` the work of `guesses`.
    pub async fn of_calls(agent: &Agent, guesses: [TokenGuess; 2], times: usize, services: &Services) -> Self {
        let prices = agent.prices(services).await;
        Self {
            attempts: 0,
            tokens: guesses.map(|guess| times as u64 * guess.total()),
            cost_usd: prices.map(|prices| guesses.map(|guess| times as f64 * guess.cost(prices))),
        }
    }

    /// The tokens of one attempt at `task`, in the middle of their range.
    pub fn typical_tokens(arm: &Arm, task: &PlannedTask) -> f64 {
        let [low, high] = [0, 1].map(|end| guess(arm, task, end).iter().map(|(_, it)| it.total() as f64).sum::<f64>());
        (low * high).sqrt()
    }

    /// What it takes to ask each of `questions` once, if an answer takes from the first to the second of `answer_tokens`.
    pub async fn of_questions(
        questions: impl ExactSizeIterator<Item = &str>,
        answer_tokens: [u64; 2],
        agent: &Agent,
        services: &Services,
    ) -> Self {
        let count = questions.len() as u64;
        let uncached = questions.map(|question| crate::base::text::tokens(question.len()) as u64).sum();
        let guess = |each| TokenGuess { uncached, output: each * count, ..TokenGuess::default() };
        Self::of_calls(agent, answer_tokens.map(guess), 1, services).await
    }

    /// What the range rests on.
    pub fn basis() -> String {
        let ([few, many], [fewest, most], [one, more]) = (TASK_REQUESTS, PROBE_REQUESTS, TURN_REQUESTS);
        format!(
            "The range rests on the size of the agent's own prompt, your skills and your tasks, and on a guess of {few} to \
             {many} requests an attempt ({fewest} to {most} for a trigger probe that ends at its load, {one} to {more} more \
             for each later turn). Most of these tokens are repeated input, which a provider's cache makes cheaper. After \
             one run, the estimate comes from that run."
        )
    }
}

/// The requests of the first turn. `end` is 0 for the low end of the range, and 1 for the high end.
fn first_requests(arm: &Arm, planned: &PlannedTask, end: usize) -> u64 {
    let Some(early_end) = &planned.early_end else { return TASK_REQUESTS[end] };
    let wanted = planned.record.activation_expected.as_deref().unwrap_or_default();
    let mut names = arm.installation.skills.iter().map(|skill| skill.recorded_name().to_string());
    let can_still_fail = names.any(|name| planned.record.speaks_of(&name) && !wanted.contains(&name));
    let ends_at_load = !wanted.is_empty() && (!can_still_fail || *early_end != EarlyEnd::OnceDecided);
    let most = if ends_at_load && arm.agent.facts().streams { PROBE_REQUESTS[1] } else { TASK_REQUESTS[1] };
    [PROBE_REQUESTS[0], most.min(planned.probe_steps.map_or(most, u64::from))][end]
}

/// What one attempt takes of its agent, and of each judge and simulated user.
fn guess<'a>(arm: &'a Arm, planned: &PlannedTask, end: usize) -> Vec<(&'a Agent, TokenGuess)> {
    let tokens = |characters: usize| (characters / CHARACTERS_PER_TOKEN) as u64;
    let (task, skills) = (&planned.loaded.task, &arm.installation.skills);
    let listing: usize = skills.iter().map(|skill| skill.name().len() + skill.front.description.len()).sum();
    let history = json!(planned.history).to_string().len();
    let rules = arm.installation.rules.as_ref().map_or(0, |rules| rules.tokens() as u64);
    let first = arm.agent.facts().request_tokens + rules + tokens(listing + history + task.prompt.len());

    let wanted = task.activates.as_ref().map(|activates| &activates.must);
    let is_wanted = |skill: &&Skill| wanted.is_none_or(|names| names.iter().any(|name| skill.is_called(name)));
    // The skill that loads may be the shortest or the longest.
    let bodies = skills.iter().filter(is_wanted).map(|skill| tokens(skill.front.body.len()));
    let body = [bodies.clone().min(), bodies.max()][end].unwrap_or(0);
    let (later, script) = (&task.later, planned.script.as_ref());
    // A simulated user may stop at once, or use all its turns.
    let turns = u64::from(script.map_or(later.max_turns - [later.simulated(), 0][end], |script| script.turns));
    let requests = first_requests(arm, planned, end) + (turns - 1) * TURN_REQUESTS[end];
    let steps = TOKENS_PER_STEP[end] * requests;
    let input = requests * first + (requests - 1) * body + steps * requests / 2;
    // At best, an earlier attempt has left the first request in the cache.
    let cache_writes = input.min([0, first][end] + body * (requests - 1).min(1) + steps);
    let mut own = TokenGuess { uncached: 0, cache_reads: input - cache_writes, cache_writes, output: steps / 2 };
    if let Some((script, turn)) = script.and_then(|script| Some((script, script.fill_after()?))) {
        let (added, messages) = (u64::from(script.fill.unwrap_or(0)).saturating_sub(first), script.fill_messages());
        let later = u64::from(script.compact_after.map_or(script.turns, |last| last + 1) - turn) * TURN_REQUESTS[end];
        own.cache_writes += added;
        own.cache_reads += messages * first + added * (messages - 1) / 2 + added * later;
    }

    let mut all = vec![(&arm.agent, own)];
    let panel = arm.judge.iter().filter(|_| script.is_some() || !task.expect.is_empty()).flat_map(|judge| &judge.panel);
    let verdicts = match script {
        Some(script) => TokenGuess::of_questions(script.checkpoints.len() as u64, steps / turns),
        None => TokenGuess::of_questions(1, steps),
    };
    all.extend(panel.map(|judge| (judge, verdicts)));
    let replies = TokenGuess::of_questions([later.simulated().min(1), later.simulated()][end].into(), steps / 2);
    all.extend(arm.user.iter().filter(|_| later.simulated() > 0).map(|user| (&user.agent, replies)));
    all
}

impl Add for RoughEstimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            attempts: self.attempts + other.attempts,
            tokens: [0, 1].map(|end| self.tokens[end] + other.tokens[end]),
            cost_usd: self.cost_usd.zip(other.cost_usd).map(|(own, other)| [0, 1].map(|end| own[end] + other[end])),
        }
    }
}

impl Serialize for RoughEstimate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [cost_low, cost_high] = [0, 1].map(|end| self.cost_usd.map(|cost| cost[end]));
        json!({
            "attempts": self.attempts,
            "tokens_low": self.tokens[0],
            "tokens_high": self.tokens[1],
            "cost_usd_low": cost_low,
            "cost_usd_high": cost_high,
            "basis": Self::basis(),
        })
        .serialize(serializer)
    }
}
