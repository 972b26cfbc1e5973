//! One question to a model that has no tools, skills, rules or memory.

mod answer;

use std::cell::Cell;
use std::time::Duration;

use serde_json::Value;

use crate::agent::backend::{Cause, Fault, Image, Reply};
use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, GraderSession, Limits, Permit, Services, Turn};
use crate::base::spend::Spend;
use crate::base::{Error, Result, text};
use crate::engine::schedule::{
    self, Budget, Caller, Dispatcher, Handle, Kind, Lane, Pending, Queue, Receipt, StopReason,
};

const ASKED_AGAIN: &str =
    "\nReply with the JSON object that is asked for above, with all its fields, and nothing else.\n";

pub enum NoAnswer {
    /// The dispatcher did not allow the call.
    Refused(StopReason),
    Fault(Fault),
}

impl NoAnswer {
    pub fn unusable(why: impl Into<String>) -> Self {
        Self::Fault(Fault::new(Cause::Broken, why))
    }

    /// The error for a command that needs the answer. `lack` and `hint` are used if the model gave none.
    pub fn error(&self, lack: &str, hint: &str) -> Error {
        match self {
            Self::Refused(reason) => reason.as_failure(),
            Self::Fault(fault) => Error::environment(format!("{lack}: {}", fault.detail)).hint(hint),
        }
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Refused(reason) => reason.reason(),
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

#[derive(Clone)]
pub struct Question<'a> {
    pub kind: Kind,
    pub prompt: String,
    pub images: &'a [Image],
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
    /// How often the question has been asked before, apart from the dispatcher's retries.
    earlier: u32,
    spend: Spend,
    seconds: f64,
}

impl Caller for Asker<'_> {
    type Output = Reply;

    async fn call(&mut self, permit: &Permit) -> (Reply, Receipt) {
        self.question.info.retries = permit.retries + self.earlier;
        let limits = Limits::new(permit, self.question.time_limit);
        let reply = match self.agent.ask_once(self.services, &self.question, limits).await {
            Ok(turn) => {
                self.seconds += turn.seconds;
                turn.reply
            }
            Err(error) => Reply { fault: Some(Fault::new(Cause::Misconfigured, error.message)), ..Reply::default() },
        };
        self.spend += reply.spend;
        let receipt = Receipt::new(reply.spend, reply.fault.clone());
        (reply, receipt)
    }
}

impl Agent {
    /// Asks for JSON, in a conversation that holds nothing else. If `read` can take nothing in the reply,
    /// the question is asked once more.
    pub async fn ask<T>(
        &self,
        services: &Services,
        handle: &mut Handle,
        question: Question<'_>,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Graded<T> {
        let (call, time_limit) = (self.call(question.kind), question.time_limit);
        let (earlier, mut was_misread) = (question.info.retries, false);
        let mut asker = Asker { agent: self, services, question, earlier, spend: Spend::default(), seconds: 0.0 };
        let mut model = None;
        let answer = loop {
            let reply = match handle.call(call.clone(), &mut asker).await {
                Ok(reply) => reply,
                Err(reason) => break Err(NoAnswer::Refused(reason)),
            };
            model = reply.model;
            if let Some(mut fault) = reply.fault {
                if matches!(fault.cause, Cause::TimedOut(_)) {
                    fault.detail = format!("no answer in {} s", time_limit.as_secs());
                }
                break Err(NoAnswer::Fault(fault));
            }
            if let Some(answer) = answer::find(&reply.answer, &asker.question.prompt, &read) {
                break Ok(answer);
            }
            if std::mem::replace(&mut was_misread, true) {
                let reply = text::excerpt(&reply.answer, 300);
                break Err(NoAnswer::unusable(format!(
                    "twice, the reply was not the JSON that was asked for: {reply}"
                )));
            }
            asker.earlier += 1;
            asker.question.prompt += ASKED_AGAIN;
        };
        Graded { answer, spend: asker.spend, seconds: asker.seconds, model }
    }

    /// Asks a question when no other call is under way.
    pub async fn ask_alone<T>(
        &self,
        services: &Services,
        budget: &mut Budget,
        question: Question<'_>,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Graded<T> {
        let pending = Pending { attempt: 1, is_replacement: false, first_call: Some(self.call(question.kind)) };
        let queue = Queue::new(vec![Lane { pending: [pending].into(), ..Lane::default() }]);
        let graded = Cell::new(None);
        let job = async |mut handle: Handle| {
            graded.set(Some(self.ask(services, &mut handle, question.clone(), &read).await));
            Ok(None)
        };
        let dispatcher = Dispatcher::new(queue, budget, 1);
        let stop_reasons = schedule::drive(dispatcher, &services.stop, &services.events, |_, handle| job(handle)).await;
        let unasked = || Graded {
            answer: Err(NoAnswer::Refused(StopReason::Interrupted)),
            spend: Spend::default(),
            seconds: 0.0,
            model: None,
        };
        let mut graded = graded.take().unwrap_or_else(unasked);
        if let (Err(why), Some(reason)) = (&mut graded.answer, stop_reasons.into_values().next()) {
            *why = NoAnswer::Refused(reason);
        }
        graded
    }

    async fn ask_once(&self, services: &Services, question: &Question<'_>, limits: Limits<'_>) -> Result<Turn> {
        let mut grader = GraderSession::find(services, self, question.schema).await?;
        grader.attach(question.images)?;
        let turn = grader.session.turn(&services.redactor.cleaned(&question.prompt), &question.info, limits).await;
        // A fault may have left the CLI in a state that the next question would suffer from.
        if turn.reply.fault.is_some() {
            grader.close().await;
        } else {
            grader.release().await;
        }
        Ok(turn)
    }
}
