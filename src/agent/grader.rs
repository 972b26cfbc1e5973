//! One question to a model that has no tools, skills, rules or memory.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Agent, Installation, MOST_RETRIES, Services, Session, Turn};
use crate::backend::{Cause, Fault, Role};
use crate::error::Result;
use crate::rehearsal::TurnInfo;
use crate::spend::Spend;
use crate::text;

pub struct Graded<T> {
    pub answer: Result<T, Fault>,
    pub spend: Spend,
    pub seconds: f64,
    pub model: Option<String>,
}

impl Agent {
    /// Asks for JSON that follows `schema`, in a home and a folder that nothing else has touched.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        services: &Services,
        prompt: &str,
        schema: &Value,
        mut info: TurnInfo,
        limit: Duration,
    ) -> Graded<T> {
        let (mut spend, mut seconds) = (Spend::default(), 0.0);
        loop {
            let Turn { reply, seconds: took, .. } = match self.ask_once(services, prompt, schema, &info, limit).await {
                Ok(turn) => turn,
                Err(error) => {
                    return Graded {
                        answer: Err(Fault::new(Cause::Misconfigured, error.message)),
                        spend,
                        seconds,
                        model: None,
                    };
                }
            };
            spend += reply.spend;
            seconds += took;
            let answer = match reply.fault {
                Some(fault) if fault.is_passing() && info.retries < MOST_RETRIES => {
                    services.pace.back_off(info.retries, fault.asked_delay());
                    info.retries += 1;
                    continue;
                }
                Some(Fault { cause: Cause::TimedOut, .. }) => {
                    Err(Fault::new(Cause::TimedOut, format!("no answer in {} s", limit.as_secs())))
                }
                Some(fault) => Err(fault),
                None => parse(&reply.answer).ok_or_else(|| {
                    Fault::new(
                        Cause::Broken,
                        format!("the reply is not the JSON that was asked for: {}", text::excerpt(&reply.answer, 300)),
                    )
                }),
            };
            return Graded { answer, spend, seconds, model: reply.model };
        }
    }

    async fn ask_once(
        &self,
        services: &Services,
        prompt: &str,
        schema: &Value,
        info: &TurnInfo,
        limit: Duration,
    ) -> Result<Turn> {
        let mut workspace = services.workspaces.for_side_call()?;
        let mut session =
            Session::open(services, self, &Installation::default(), Role::Grader(schema), &[], &mut workspace)?;
        let turn = session.turn(&services.redactor.cleaned(prompt), info, limit.into()).await;
        session.close().await;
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
