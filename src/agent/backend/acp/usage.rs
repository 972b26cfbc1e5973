//! What a turn has spent. The protocol leaves open what a count of tokens covers, so none is used unless the profile says.

use serde_json::Value;

use super::profile::{Period, TokenCounting};
use crate::agent::backend::{Fields, Reply};
use crate::base::spend::{Spend, Tokens};

pub struct Meter {
    counting: Option<TokenCounting>,
    /// The latest of the agent's running totals for the session.
    total: Spend,
}

impl Meter {
    pub fn new(counting: Option<TokenCounting>) -> Self {
        Self { counting, total: Spend::default() }
    }

    /// Whether the tokens come only with the answer to a prompt.
    pub fn counts_at_the_end(&self) -> bool {
        self.counting.is_some_and(|counting| counting.per != Period::Request)
    }

    /// Takes any update of the session.
    pub fn update(&mut self, update: &Value, is_of_a_subagent: bool, reply: &mut Reply) {
        if let Some(tokens) = self.tokens(&update["_meta"]["usage"]).filter(|_| !self.counts_at_the_end()) {
            reply.spend += Spend::new(tokens, None);
            reply.context_tokens = if is_of_a_subagent { reply.context_tokens } else { tokens.prompt() };
        }
        if update["sessionUpdate"] != "usage_update" {
            return;
        }
        reply.context_tokens = update["used"].as_u64().filter(|used| *used > 0).or(reply.context_tokens);
        // A model with no listed prices comes out at 0, which is not free.
        let cost = update["cost"]["amount"].as_f64().filter(|cost| *cost > 0.0 && update["cost"]["currency"] == "USD");
        reply.spend += Spend { usage: None, cost_usd: cost }.since(self.total);
        self.total.cost_usd = cost.or(self.total.cost_usd);
    }

    /// Takes the `usage` in the answer to a prompt.
    pub fn end_turn(&mut self, usage: &Value, reply: &mut Reply) {
        let Some((counting, tokens)) = self.counting.zip(self.tokens(usage)) else { return };
        match counting.per {
            Period::Request => {}
            Period::Turn => reply.spend += Spend::new(tokens, None),
            Period::Session => {
                reply.spend += Spend::new(tokens, None).since(self.total);
                self.total.usage = Some(tokens);
            }
        }
    }

    fn tokens(&self, usage: &Value) -> Option<Tokens> {
        let (counting, input) = (self.counting?, usage["inputTokens"].as_u64()?);
        let [read, written] = ["cachedReadTokens", "cachedWriteTokens"].map(|key| usage[key].as_u64());
        let cached = read.unwrap_or(0).saturating_add(written.unwrap_or(0));
        let fresh = if counting.input_includes_cached { input.saturating_sub(cached) } else { input };
        // Some agents count thinking only in the total, and it is billed as output.
        let rest_of_total = usage["totalTokens"].count().saturating_sub(fresh.saturating_add(cached));
        Some(Tokens {
            input_tokens: Some(fresh),
            output_tokens: Some(usage["outputTokens"].count().max(rest_of_total)),
            cache_read_tokens: read,
            cache_creation_tokens: written,
        })
    }
}
