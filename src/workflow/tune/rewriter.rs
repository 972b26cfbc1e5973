//! The model that writes the candidates.

use std::time::Duration;

use serde_json::Value;

use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, Services};
use crate::engine::ask::{Graded, Question};
use crate::engine::schedule::{Budget, Kind};
use crate::results::record::tuning::Proposal;

/// How many candidates are asked for at a time.
pub const REWRITES: usize = 3;

/// One answer of the rewriter's.
pub struct Rewrite {
    /// Why the attempts failed, in its words.
    pub causes: Vec<String>,
    pub proposals: Vec<Proposal>,
}

/// All that it takes to ask a model one question.
pub struct Asking<'a> {
    pub agent: &'a Agent,
    pub time_limit: Duration,
    /// It counts from 0.
    pub generation: usize,
    pub services: &'a Services,
    pub budget: &'a mut Budget,
}

impl Asking<'_> {
    pub async fn ask<T>(self, prompt: String, schema: &Value, read: impl Fn(&Value) -> Option<T>) -> Graded<T> {
        let info = TurnInfo { turn: self.generation as u32 + 1, ..TurnInfo::default() };
        let question = Question { kind: Kind::Plan, prompt, images: &[], schema, info, time_limit: self.time_limit };
        self.agent.ask_alone(self.services, self.budget, question, read).await
    }
}
