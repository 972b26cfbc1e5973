//! One question to a model that has no tools, skills, rules or memory.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pool::Grader;
use super::{Agent, Limits, Services, Turn};
use crate::backend::{Cause, Fault, Reply};
use crate::error::Result;
use crate::rehearsal::TurnInfo;
use crate::schedule::{Caller, Halt, Handle, Kind, Permit, Receipt};
use crate::spend::Spend;
use crate::text;

pub enum NoAnswer {
    /// The dispatcher did not allow the call.
    Refused(Halt),
    Fault(Fault),
}

impl NoAnswer {
    pub fn unusable(why: impl Into<String>) -> Self {
        Self::Fault(Fault::new(Cause::Broken, why))
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Refused(halt) => halt.reason(),
            Self::Fault(fault) => fault.detail.clone(),
        }
    }
}

pub struct Graded<T> {
    pub answer: Result<T, NoAnswer>,
    pub spend: Spend,
    pub seconds: f64,
    pub model: Option<String>,
}

pub struct Question<'a> {
    pub kind: Kind,
    pub prompt: &'a str,
    /// What the answer must follow.
    pub schema: &'a Value,
    pub info: TurnInfo,
    pub time_limit: Duration,
}

/// A question, and what its tries have taken so far.
struct Asker<'a> {
    agent: &'a Agent,
    services: &'a Services,
    question: Question<'a>,
    spend: Spend,
    seconds: f64,
}

impl Caller for Asker<'_> {
    type Output = Reply;

    async fn call(&mut self, permit: &Permit) -> (Reply, Receipt) {
        let Question { prompt, schema, info, time_limit, .. } = &mut self.question;
        info.retries = permit.retries;
        let reply =
            match self.agent.ask_once(self.services, prompt, schema, info, Limits::new(permit, *time_limit)).await {
                Ok(turn) => {
                    self.seconds += turn.seconds;
                    turn.reply
                }
                Err(error) => {
                    Reply { fault: Some(Fault::new(Cause::Misconfigured, error.message)), ..Reply::default() }
                }
            };
        self.spend += reply.spend;
        let receipt = Receipt::new(reply.spend, reply.fault.clone());
        (reply, receipt)
    }
}

impl Agent {
    /// Asks for JSON, in a conversation that holds nothing else.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        services: &Services,
        handle: &mut Handle,
        question: Question<'_>,
    ) -> Graded<T> {
        let (call, time_limit) = (self.call(question.kind), question.time_limit);
        let mut asker = Asker { agent: self, services, question, spend: Spend::default(), seconds: 0.0 };
        let reply = handle.call(call, Spend::default(), &mut asker).await;
        let Asker { spend, seconds, .. } = asker;
        let reply = match reply {
            Ok(reply) => reply,
            Err(halt) => return Graded { answer: Err(NoAnswer::Refused(halt)), spend, seconds, model: None },
        };
        let answer = match reply.fault {
            Some(Fault { cause: Cause::TimedOut, .. }) => {
                Err(Fault::new(Cause::TimedOut, format!("no answer in {} s", time_limit.as_secs())))
            }
            Some(fault) => Err(fault),
            None => parse(&reply.answer).ok_or_else(|| {
                let reply = text::excerpt(&reply.answer, 300);
                Fault::new(Cause::Broken, format!("the reply is not the JSON that was asked for: {reply}"))
            }),
        };
        Graded { answer: answer.map_err(NoAnswer::Fault), spend, seconds, model: reply.model }
    }

    async fn ask_once(
        &self,
        services: &Services,
        prompt: &str,
        schema: &Value,
        info: &TurnInfo,
        limits: Limits<'_>,
    ) -> Result<Turn> {
        let mut grader = Grader::find(services, self, schema).await?;
        let turn = grader.session.turn(&services.redactor.cleaned(prompt), info, limits).await;
        // A fault may have left the CLI in a state that the next question would suffer from.
        if turn.reply.fault.is_some() {
            grader.close().await;
        } else {
            grader.release().await;
        }
        Ok(turn)
    }
}

/// One JSON object, bare or fenced. An object inside prose is not taken, since the model may
/// only be quoting one that the agent wrote.
fn parse<T: DeserializeOwned>(reply: &str) -> Option<T> {
    let reply = reply.trim();
    let fenced = reply.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let object: Value =
        serde_json::from_str(fenced.map_or(reply, |inner| inner.trim_start_matches(char::is_alphabetic))).ok()?;
    // The Python tool's judges could answer with a script to run.
    let is_verdict = object.is_object() && object.get("mode").is_none_or(|mode| mode == "verdict");
    is_verdict.then(|| serde_json::from_value(object).ok())?
}
