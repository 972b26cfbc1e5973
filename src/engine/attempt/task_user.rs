//! The user of a spec's task: its fixed replies, and then its simulated user.

use std::collections::BTreeMap;
use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::Execution;
use super::conversation::{FinishedTurn, Message, User};
use crate::agent::backend::{Cause, Fault, Reply};
use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Cut, Services};
use crate::base::text;
use crate::base::transcript::{Planted, Step};
use crate::engine::ask::NoAnswer;
use crate::engine::grade::claims::{self, Work};
use crate::engine::plan::{Arm, PlannedTask};
use crate::engine::schedule::Handle;
use crate::engine::simulated_user::{Move, NOT_TOLD, YOUR_CHOICE};
use crate::results::record::{Ended, Finding, OpenedBy, TurnFacts, TurnLog, UserUsage};

pub struct TaskUser<'a> {
    services: &'a Services,
    arm: &'a Arm,
    plan: &'a PlannedTask,
    abandon: &'a CancellationToken,
    attempt: u32,
    /// All the turns as one, with the last one's answer. Each later turn starts with a [`Step::User`].
    pub whole: Reply,
    /// On the checks that are held to a turn, by their place among the task's.
    pub findings: BTreeMap<usize, Finding>,
    pub log: TurnLog,
    next_opener: OpenedBy,
}

impl<'a> TaskUser<'a> {
    pub fn new(execution: &Execution<'a>) -> Self {
        let Execution { services, arm, plan, abandon, .. } = *execution;
        Self {
            services,
            arm,
            plan,
            abandon,
            attempt: execution.attempt.number,
            whole: Reply::default(),
            findings: BTreeMap::new(),
            // The agent's fault is the one ending that the user has no say in.
            log: TurnLog { ended: Ended::AgentError, ..TurnLog::default() },
            next_opener: OpenedBy::Prompt,
        }
    }

    /// What was said in words. A user sees neither tool calls nor their results.
    fn said(&self) -> Vec<Step> {
        let mut said = Vec::new();
        for turn in &self.plan.record.history {
            match turn {
                Planted::User(text) => said.push(Step::User(text.clone())),
                Planted::Assistant(text) => said.push(Step::Assistant(text.clone())),
                Planted::Shell { .. } => {}
            }
        }
        said.push(Step::User(self.plan.loaded.task.prompt.value.clone()));
        said.extend(self.whole.steps.iter().filter(|step| matches!(step, Step::User(_) | Step::Assistant(_))).cloned());
        for step in &mut said {
            step.redact(&self.services.redactor);
        }
        said
    }

    async fn next(&mut self, handle: &mut Handle) -> Result<(OpenedBy, String), Ended> {
        let (later, held) = (&self.plan.loaded.task.later, self.log.turns.len() as u32);
        let reply = later.replies.get(held as usize - 1);
        if held >= later.max_turns {
            return Err(if reply.is_some() || later.user.is_some() { Ended::MaxTurns } else { Ended::RepliesUsed });
        } else if let Some(reply) = reply {
            return Ok((OpenedBy::Reply, reply.clone()));
        }
        let (user, brief) = self.arm.user.as_ref().zip(later.user.as_ref()).ok_or(Ended::RepliesUsed)?;
        let info =
            TurnInfo { attempt: self.attempt, turn: held, answer: self.whole.answer.clone(), ..TurnInfo::default() };
        let asked = user.next_move(self.services, handle, brief, &self.said(), info).await;
        let UserUsage { model, calls, seconds, spend } = self.log.user.take().unwrap_or_default();
        self.log.user = Some(UserUsage {
            model: asked.model.or(model),
            calls: calls + 1,
            seconds: seconds + asked.seconds,
            spend: spend + asked.spend,
        });
        match asked.answer {
            Ok(Move::Reply(text)) => Ok((OpenedBy::User, text)),
            Ok(Move::YourChoice) => Ok((OpenedBy::User, YOUR_CHOICE.to_owned())),
            Ok(Move::NotTold) => {
                let asked = self.services.redactor.cleaned(&self.whole.answer);
                let question = text::sentences(&asked).filter(|sentence| sentence.ends_with('?')).last();
                self.log.not_told.push(text::excerpt(question.unwrap_or(&text::tail(&asked, 200)), 200));
                Ok((OpenedBy::NotTold, NOT_TOLD.to_owned()))
            }
            Ok(Move::Stop) => Err(Ended::UserStopped),
            Err(why) => {
                let cause = match &why {
                    NoAnswer::Refused(_) => Cause::Withheld,
                    NoAnswer::Fault(Fault { cause: cause @ (Cause::Cancelled | Cause::Withheld), .. }) => *cause,
                    NoAnswer::Fault(_) => Cause::Broken,
                };
                let detail = format!("the simulated user gave no reply to turn {held}: {}", why.reason());
                self.whole.fault = Some(Fault::new(cause, detail));
                Err(Ended::UserError)
            }
        }
    }
}

impl User for TaskUser<'_> {
    async fn hear(&mut self, FinishedTurn { message, mut reply, cut, tries }: FinishedTurn, workdir: &Path) {
        let turn = message.turn;
        for (index, check) in self.plan.loaded.task.checks.iter().enumerate().filter(|(_, it)| it.is_held_to(turn)) {
            let (Reply { steps, answer, spend, .. }, naming) = (&reply, self.arm.naming());
            let mocks = &self.plan.extras.mocks;
            let work = Work { steps, answer, spend: *spend, workdir, naming, created: &[], trace: "", mocks };
            self.findings.insert(index, claims::evaluate(check, work, self.abandon).await);
        }
        let facts = TurnFacts {
            turn,
            opened_by: self.next_opener,
            duration_seconds: tries.seconds,
            spend: tries.spend,
            events: None,
        };
        self.log.turns.push(facts);
        match cut {
            Some(Cut::Rounds) => self.log.ended = Ended::ProbeSteps,
            Some(Cut::Enough) => self.log.ended = Ended::VerdictKnown,
            None => {}
        }
        // A CLI may give its answer apart from its steps, and the next answer is about to replace it.
        let last_said = reply.steps.iter().rfind(|step| matches!(step, Step::Assistant(_)));
        if self.plan.is_conversation() && last_said.is_none() && !reply.answer.trim().is_empty() {
            reply.steps.push(Step::Assistant(reply.answer.clone()));
        }
        let earlier = std::mem::take(&mut self.whole);
        let opening = (turn > 1).then_some(Step::User(message.text));
        self.whole = Reply {
            steps: earlier.steps.into_iter().chain(opening).chain(reply.steps).collect(),
            spend: earlier.spend + reply.spend,
            blocked_call: earlier.blocked_call.or(reply.blocked_call),
            trace: earlier.trace + &reply.trace,
            confounder: earlier.confounder.or(reply.confounder),
            denial: earlier.denial.or(reply.denial),
            ..reply
        };
    }

    async fn speak(&mut self, handle: &mut Handle) -> Option<Message> {
        match self.next(handle).await {
            Ok((opener, text)) => {
                self.next_opener = opener;
                Some(Message { turn: self.log.turns.len() as u32 + 1, text })
            }
            Err(ended) => {
                self.log.ended = ended;
                None
            }
        }
    }
}
