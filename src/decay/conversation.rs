//! One long conversation, probed along the way.

use std::time::Duration;

use super::{DecayTest, Subject, script};
use crate::agent::{Installation, Limits, NoAnswer, Session, Turn};
use crate::backend::{Reply, Role};
use crate::error::{Blamed, Result};
use crate::events::Event;
use crate::grade::activation;
use crate::record::Outcome;
use crate::record::decay::{Arm, Conversation, Exchange, Invoke, Probe, Status, TurnKind};
use crate::rehearsal::TurnInfo;
use crate::schedule::{Caller, Halt, Handle, Kind, Permit, Receipt};
use crate::spend::Spend;
use crate::store::Recorder;
use crate::text;

/// Why a conversation ends before its last turn.
struct Early(Status, Option<String>);

impl From<Halt> for Early {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::OverBudget(why) => Self(Status::BudgetExhausted, Some(why)),
            _ => Self(Status::Error, Some("interrupted".into())),
        }
    }
}

/// One turn, and what its tries have taken so far.
struct Speaker<'a, 'b> {
    session: &'a mut Session<'b>,
    prompt: &'a str,
    info: TurnInfo,
    timeout: Duration,
    spend: Spend,
    seconds: f64,
}

impl Caller for Speaker<'_, '_> {
    type Output = Reply;

    async fn call(&mut self, permit: &Permit) -> (Reply, Receipt) {
        self.info.retries = permit.retries;
        let limits = Limits::new(permit, self.timeout);
        let Turn { mut reply, seconds, .. } = self.session.turn(self.prompt, &self.info, limits).await;
        self.spend += reply.spend;
        self.seconds += seconds;
        if let Some(fault) = &mut reply.fault {
            fault.detail = format!("turn {}: {}", self.info.turn, fault.detail);
        }
        // Once the agent has acted, saying it again would be a different turn.
        let can_repeat = reply.steps.is_empty() && self.session.can_go_on();
        let receipt = Receipt { can_repeat, ..Receipt::new(reply.spend, reply.fault.clone()) };
        (reply, receipt)
    }
}

pub struct LiveConversation<'a> {
    test: &'a DecayTest,
    recorder: &'a Recorder,
    handle: Handle,
    index: usize,
    record: Conversation,
}

impl<'a> LiveConversation<'a> {
    pub async fn hold(test: &'a DecayTest, recorder: &'a Recorder, handle: Handle, index: usize) -> Result<()> {
        let record = recorder.run().conversations[index].clone();
        let mut live = Self { test, recorder, handle, index, record };
        let ending = live.in_workspace().await;
        (live.record.status, live.record.error) = match &ending {
            Ok(Early(status, error)) => (*status, error.clone()),
            Err(error) => (Status::Error, Some(error.message.clone())),
        };
        live.save();
        ending.map(drop)
    }

    fn save(&self) {
        self.handle.check_saved(self.recorder.record_conversation(self.index, &self.record));
    }

    async fn in_workspace(&mut self) -> Result<Early> {
        let DecayTest { services, agent, subject, included, .. } = self.test;
        let mut workspace = services.workspaces.for_subject(self.test.installation.sandbox.clone())?;
        self.record.workspace = workspace.kept_at();
        included.write_to(&workspace.work).cannot("copy the included files")?;
        let installation = match (self.record.arm, subject) {
            (Arm::Control, _) => Installation::default(),
            (Arm::Skill, Subject::Skill(_)) => self.test.installation.clone(),
            (Arm::Skill, Subject::Rules { text, .. }) => {
                std::fs::write(workspace.work.join(agent.facts().rules_file), text).cannot("write the rules file")?;
                Installation::default()
            }
        };
        let mut session = Session::open(services, agent, &installation, Role::Scripted, &[], &mut workspace)?;
        let ending = self.converse(&mut session).await.err();
        session.close().await;
        Ok(ending.unwrap_or(Early(Status::Completed, None)))
    }

    async fn converse(&mut self, session: &mut Session<'_>) -> Result<(), Early> {
        let DecayTest { decay, agent, subject, .. } = self.test;
        let is_treated = self.record.arm == Arm::Skill;
        for (turn, kind, task) in script::turns(decay, &self.record.prompt) {
            let prompt = match agent.facts().invoke_prefix {
                Some(prefix) if turn == 1 && is_treated && decay.invoke == Invoke::Slash => {
                    format!("{prefix}{} {task}", subject.name())
                }
                _ => task.clone(),
            };
            let label = self.label(turn);
            self.test.services.events.emit(Event::Started { label: label.clone() });
            let done = self.take_turn(session, turn, kind, &prompt, &task).await;
            let passed = self.record.probe(turn).map(Probe::outcome);
            self.test.services.events.emit(Event::Finished { label, outcome: passed, detail: String::new() });
            done?;
            if turn == 1 && is_treated && decay.baseline_gate && passed == Some(Outcome::TaskFail) {
                return Err(Early(Status::BaselineFailed, None));
            }
            if let Some(command) = agent.facts().compact.filter(|_| decay.compact_after == Some(turn)) {
                self.say(session, turn, TurnKind::Compaction, command).await?;
            }
            if kind == TurnKind::Probe {
                self.save();
            }
        }
        Ok(())
    }

    fn label(&self, turn: u32) -> String {
        let arm = if self.record.arm == Arm::Control { " (control)" } else { "" };
        format!("{} #{}{arm}, turn {turn}", text::excerpt(&self.record.prompt, 30), self.record.repeat)
    }

    async fn take_turn(
        &mut self,
        session: &mut Session<'_>,
        turn: u32,
        kind: TurnKind,
        prompt: &str,
        task: &str,
    ) -> Result<(), Early> {
        let DecayTest { decay, subject, .. } = self.test;
        let context_tokens = self.say(session, turn, kind, prompt).await?;
        let Some(exchange) = self.record.turns.last().filter(|_| kind == TurnKind::Probe) else { return Ok(()) };
        let must_engage =
            turn == 1 && self.record.arm == Arm::Skill && decay.invoke == Invoke::Natural && subject.skill().is_some();
        if must_engage && !exchange.skill_loaded {
            return Err(Early(Status::NeverEngaged, None));
        }
        let grader = self.test.grader();
        let graded = grader.judge(&mut self.handle, &decay.plan.rubric, task, exchange, self.record.repeat).await;
        let (passed, escape_hatch, reasoning) = match &graded.answer {
            Ok(answer) => (Some(answer.passed), answer.escape_hatch, answer.reasoning.clone()),
            Err(NoAnswer::Refused(halt)) if graded.spend.usage.is_none() => return Err(halt.clone().into()),
            Err(why) => (None, false, format!("the judge gave no verdict: {}", why.reason())),
        };
        self.record.probes.push(Probe {
            turn,
            passed,
            escape_hatch,
            reasoning,
            context_tokens,
            judge_model: graded.model,
            judge_spend: graded.spend,
        });
        match graded.answer {
            Err(NoAnswer::Refused(halt)) => Err(halt.into()),
            Err(NoAnswer::Fault(fault)) if fault.stops_the_run() => Err(Early(Status::Error, Some(fault.detail))),
            _ => Ok(()),
        }
    }

    /// Records one exchange, and gives the size of the context at its end.
    async fn say(
        &mut self,
        session: &mut Session<'_>,
        turn: u32,
        kind: TurnKind,
        prompt: &str,
    ) -> Result<Option<u64>, Early> {
        let DecayTest { services, agent, subject, .. } = self.test;
        let info = TurnInfo { attempt: self.record.repeat, turn, ..TurnInfo::default() };
        let mut speaker =
            Speaker { session, prompt, info, timeout: self.test.timeout, spend: Spend::default(), seconds: 0.0 };
        let reply = self.handle.call(agent.call(Kind::Turn(turn)), &mut speaker).await;
        let Speaker { spend, seconds: duration_seconds, info: TurnInfo { retries, .. }, .. } = speaker;
        let reply = match reply {
            Ok(reply) => reply,
            Err(halt) => {
                self.recorder.run().meta.discarded += spend;
                return Err(halt.into());
            }
        };
        self.record.model = self.record.model.take().or(reply.model);
        let skill_loaded =
            subject.skill().is_some() && !activation::observe(&reply.steps, &subject.candidates()).loaded.is_empty();
        let prompt = services.redactor.cleaned(prompt);
        self.record.turns.push(Exchange {
            turn,
            kind,
            prompt,
            output: reply.answer,
            skill_loaded,
            duration_seconds,
            retries,
            spend,
            transcript: reply.steps,
        });
        match reply.fault {
            Some(fault) => Err(Early(Status::Error, Some(fault.detail))),
            None => Ok(reply.context_tokens),
        }
    }
}
