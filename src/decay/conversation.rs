//! One long conversation, probed along the way.

use super::{DecayTest, Subject, script};
use crate::agent::{Installation, MOST_RETRIES, Session};
use crate::backend::{Fault, Role};
use crate::error::{Blamed, Result};
use crate::events::Event;
use crate::grade::activation;
use crate::record::Outcome;
use crate::record::decay::{Arm, Conversation, Exchange, Invoke, Probe, Status, TurnKind};
use crate::rehearsal::TurnInfo;
use crate::run::Halt;
use crate::run::budget::{Kind, Reservation};
use crate::spend::{Spend, Tokens};
use crate::store::Recorder;
use crate::text;

/// Why a conversation ends before its last turn.
struct Early(Status, Option<String>);

pub struct LiveConversation<'a> {
    test: &'a DecayTest,
    recorder: &'a Recorder,
    index: usize,
    record: Conversation,
}

impl<'a> LiveConversation<'a> {
    pub async fn hold(test: &'a DecayTest, recorder: &'a Recorder, index: usize) {
        let record = recorder.run().conversations[index].clone();
        let mut live = Self { test, recorder, index, record };
        let Early(status, error) = live.in_workspace().await.unwrap_or_else(|error| {
            recorder.stop(Halt::Failed(error.clone()), &test.services);
            Early(Status::Error, Some(error.message))
        });
        (live.record.status, live.record.error) = (status, error);
        recorder.record_conversation(index, &live.record);
    }

    async fn in_workspace(&mut self) -> Result<Early> {
        let DecayTest { services, agent, subject, included, .. } = self.test;
        let mut workspace = services.workspaces.for_subject()?;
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
        let mut session = Session::open(services, agent, &installation, Role::Conversation, &[], &mut workspace)?;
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
                self.recorder.record_conversation(self.index, &self.record);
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
        let reservation = self.reserve(Kind::Judge, Spend::default()).await?;
        let graded = self.test.grader().judge(&decay.plan.rubric, task, exchange, self.record.repeat).await;
        reservation.settle(graded.spend);
        let (passed, escape_hatch, reasoning) = match &graded.answer {
            Ok(verdict) => (Some(verdict.passed), verdict.escape_hatch, verdict.reasoning.clone()),
            Err(fault) => (None, false, format!("the judge gave no verdict: {}", fault.detail)),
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
            Err(fault) if fault.stops_the_run() => Err(self.broken(&fault, &self.test.judge)),
            _ => Ok(()),
        }
    }

    async fn reserve(&self, kind: Kind, at_least: Spend) -> Result<Reservation, Early> {
        match self.test.services.stop.run_until_cancelled(self.test.budget.reserve(kind, at_least)).await {
            Some(Ok(reservation)) => Ok(reservation),
            Some(Err(why)) => {
                self.recorder.wind_down(Halt::over_budget(&why));
                Err(Early(Status::BudgetExhausted, Some(why)))
            }
            None => Err(Early(Status::Error, Some("interrupted".into()))),
        }
    }

    fn broken(&self, fault: &Fault, agent: &crate::agent::Agent) -> Early {
        self.recorder.halt_on(fault, agent.facts(), &self.test.services);
        Early(Status::Error, Some(fault.detail.clone()))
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
        // The context grows, so a turn tends to cost more than the one before.
        let last = self.record.turns.last().map(|last| last.spend).unwrap_or_default();
        let grown =
            Spend::new(Tokens::new(last.tokens().unwrap_or(0) / 4 * 5, 0, 0, 0), last.cost_usd.map(|cost| cost * 1.25));
        let reservation = self.reserve(Kind::Turn, grown).await?;
        let mut info = TurnInfo { attempt: self.record.repeat, turn, retries: 0, answer: String::new() };
        let (mut spend, mut duration_seconds) = (Spend::default(), 0.0);
        let reply = loop {
            let taken = session.turn(prompt, &info, self.test.timeout.into()).await;
            spend += taken.reply.spend;
            duration_seconds += taken.seconds;
            match &taken.reply.fault {
                // Once the agent has acted, saying it again would be a different turn.
                Some(fault)
                    if fault.is_passing()
                        && info.retries < MOST_RETRIES
                        && taken.reply.steps.is_empty()
                        && session.can_go_on() =>
                {
                    services.pace.back_off(info.retries, fault.asked_delay());
                    info.retries += 1;
                }
                _ => break taken.reply,
            }
        };
        reservation.settle(spend);
        self.record.model = self.record.model.take().or(reply.model);
        let skill_loaded =
            subject.skill().is_some() && !activation::observe(&reply.steps, &subject.candidates()).loaded.is_empty();
        let (prompt, retries) = (services.redactor.cleaned(prompt), info.retries);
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
            Some(fault) => {
                Err(self.broken(&Fault { detail: format!("turn {turn}: {}", fault.detail), ..fault }, agent))
            }
            None => Ok(reply.context_tokens),
        }
    }
}
