//! Holds an attempt's conversation, turn by turn, with whoever speaks for the user.

use std::path::Path;

use tokio::task::spawn_blocking;

use super::{Execution, Site};
use crate::agent::backend::{Cause, Fault, Reply};
use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Cut, Limits, Permit, Session, Turn, plugins};
use crate::base::spend::Spend;
use crate::base::{Blamed, Result};
use crate::engine::grade::changes::WorkdirState;
use crate::engine::grade::probe::Probe;
use crate::engine::schedule::{Caller, Handle, Kind, Receipt, StopReason};
use crate::sys::process::Ending;

/// Whoever speaks for the user.
pub trait User {
    /// Takes each turn as it ends, with the workdir as the turn left it.
    fn hear(&mut self, turn: FinishedTurn, workdir: &Path) -> impl Future<Output = ()> + Send;

    /// What to say after a turn that went well, or `None` to end the conversation.
    fn speak(&mut self, handle: &mut Handle) -> impl Future<Output = Option<Message>> + Send;
}

/// What opens a turn.
pub struct Message {
    /// Turns are numbered from 1.
    pub turn: u32,
    pub text: String,
}

/// A turn that is over. Nothing in it is redacted yet.
pub struct FinishedTurn {
    pub message: Message,
    /// The reply to the last try of this turn.
    pub reply: Reply,
    pub cut: Option<Cut>,
    pub tries: Tries,
}

/// What the tries at one turn have taken.
#[derive(Clone, Copy, Default)]
pub struct Tries {
    pub retries: u32,
    pub spend: Spend,
    pub seconds: f64,
}

/// How holding a conversation ended.
pub enum ConversationEnd {
    /// The user has heard its last turn. With the workdir as it was before the first.
    Over(WorkdirState),
    SetupFailed(Ending),
    /// The dispatcher did not allow a turn. With what earlier tries at that turn have cost.
    Refused(StopReason, Spend),
}

/// The first turn, each try at which has a new workspace.
struct FirstTurn<'e, 'a> {
    execution: &'e mut Execution<'a>,
    message: &'e Message,
    tries: Tries,
}

enum Opened {
    SetupFailed(Ending),
    Answered(Box<Turn>, WorkdirState),
}

impl Caller for FirstTurn<'_, '_> {
    type Output = Result<Opened>;

    async fn call(&mut self, permit: &Permit) -> (Result<Opened>, Receipt) {
        self.execution.clean_up().await;
        let opened = self.try_once(permit).await;
        let receipt = match &opened {
            Ok(Opened::Answered(turn, _)) => Receipt::new(turn.reply.spend, turn.reply.fault.clone()),
            _ => Receipt::UNUSED,
        };
        (opened, receipt)
    }
}

impl<'a> FirstTurn<'_, 'a> {
    async fn try_once(&mut self, permit: &Permit) -> Result<Opened> {
        let (mut site, stop) = (self.execution.site_with_files().await?, &self.execution.services.stop);
        let opened = match self.execution.set_up(&mut site, stop).await {
            Some(ending) => Ok(Opened::SetupFailed(ending)),
            None => self.open(&mut site, permit).await,
        };
        self.execution.site = Some(site);
        opened
    }

    async fn open(&mut self, site: &mut Site<'a>, permit: &Permit) -> Result<Opened> {
        let Execution { services, arm, plan, .. } = *self.execution;
        self.execution.install_rules(&site.workspace).cannot("install the rules file")?;
        let before = if plan.record.needs_only_loads() || plan.record.has_checkpoints {
            WorkdirState::of(&site.workspace.work)
        } else {
            let (workdir, template) = (site.workspace.work.clone(), plan.loaded.template().cloned());
            let state = spawn_blocking(move || WorkdirState::with_texts(&workdir, template.as_ref()));
            state.await.cannot("read the workdir")?
        };
        let installation = plan.extras.added_to(&arm.installation);
        let session =
            Session::open(services, &arm.agent, &installation, plan.role, &plan.history, &mut site.workspace)?;
        let turn = self.execution.take_turn(site.session.insert(session), self.message, permit, &mut self.tries).await;
        Ok(Opened::Answered(Box::new(turn), before))
    }
}

struct LaterTurn<'e, 'a> {
    execution: &'e mut Execution<'a>,
    session: &'e mut Session<'a>,
    message: &'e Message,
    tries: Tries,
}

impl Caller for LaterTurn<'_, '_> {
    type Output = Turn;

    async fn call(&mut self, permit: &Permit) -> (Turn, Receipt) {
        let turn = self.execution.take_turn(self.session, self.message, permit, &mut self.tries).await;
        // Once the agent has acted, saying it again would be a different turn.
        let can_repeat = turn.reply.steps.is_empty() && self.session.can_go_on();
        let receipt = Receipt { can_repeat, ..Receipt::new(turn.reply.spend, turn.reply.fault.clone()) };
        (turn, receipt)
    }
}

impl<'a> Execution<'a> {
    /// Sets up a workspace, opens with `prompt`, and goes on for as long as `user` speaks and the agent can.
    /// The workspace stays until [`Self::clean_up`].
    pub async fn hold(&mut self, prompt: String, user: &mut impl User, handle: &mut Handle) -> Result<ConversationEnd> {
        let (call, message) = (self.arm.first_call(self.plan), Message { turn: 1, text: prompt });
        let mut first = FirstTurn { execution: self, message: &message, tries: Tries::default() };
        let (turn, before) = match handle.call(call, &mut first).await {
            Err(reason) => return Ok(ConversationEnd::Refused(reason, first.tries.spend)),
            Ok(opened) => match opened? {
                Opened::SetupFailed(ending) => return Ok(ConversationEnd::SetupFailed(ending)),
                Opened::Answered(turn, before) => (turn, before),
            },
        };
        let turn = FinishedTurn { tries: first.tries, message, reply: turn.reply, cut: turn.cut };
        let mut refused = None;
        if let Some(mut site) = self.site.take() {
            if let Some(session) = &mut site.session {
                refused = self.go_on(turn, session, &site.workspace.work, user, handle).await;
            }
            self.site = Some(site);
        }
        Ok(refused.unwrap_or(ConversationEnd::Over(before)))
    }

    /// Gives [`ConversationEnd::Refused`] if the dispatcher ends the conversation.
    async fn go_on(
        &mut self,
        mut turn: FinishedTurn,
        session: &mut Session<'a>,
        workdir: &Path,
        user: &mut impl User,
        handle: &mut Handle,
    ) -> Option<ConversationEnd> {
        loop {
            let is_last = turn.reply.fault.is_some() || turn.cut.is_some();
            self.attempt.model = self.attempt.model.take().or(turn.reply.model.clone());
            self.attempt.retries += turn.tries.retries;
            self.rounds += turn.reply.rounds;
            self.probe.iter_mut().for_each(|probe| probe.add_turn(&turn.reply.steps));
            user.hear(turn, workdir).await;
            if is_last {
                return None;
            }
            let message = user.speak(handle).await?;
            let call = self.arm.agent.call(Kind::Turn(message.turn));
            let mut later = LaterTurn { execution: self, session, message: &message, tries: Tries::default() };
            turn = match handle.call(call, &mut later).await {
                Ok(Turn { reply, cut, .. }) => FinishedTurn { tries: later.tries, message, reply, cut },
                Err(reason) => return Some(ConversationEnd::Refused(reason, later.tries.spend)),
            };
        }
    }

    /// One try at one turn.
    async fn take_turn(
        &mut self,
        session: &mut Session<'a>,
        message: &Message,
        permit: &Permit,
        tries: &mut Tries,
    ) -> Turn {
        let (plan, retries) = (self.plan, permit.retries);
        let info = TurnInfo { attempt: self.attempt.number, turn: message.turn, retries, ..TurnInfo::default() };
        let rounds = plan.probe_steps.map(|most| most.saturating_sub(self.rounds));
        let rule = self.probe.as_ref().map(Probe::watch_turn);
        let is_enough = rule.as_deref().map(|rule| rule as _);
        let limits = Limits { permit, time: plan.timeout, rounds, is_enough };
        let text =
            plugins::with_known_name(&message.text, &self.arm.installation.skills, self.arm.agent.engine.backend);
        let mut turn = session.raw_turn(&text, &info, limits).await;
        // A CLI that reports its calls late may have gone on, and what then went wrong cannot change the verdict.
        let is_passing_trouble = |fault: &Fault| fault.cause != Cause::Cancelled && !fault.stops_the_run();
        if turn.reply.fault.as_ref().map_or(plan.is_conversation(), is_passing_trouble)
            && self.probe.as_ref().is_some_and(|probe| probe.watch_turn()(&turn.reply.steps))
        {
            (turn.reply.fault, turn.cut) = (None, Some(Cut::Enough));
        }
        if let Some(fault) = turn.reply.fault.as_mut().filter(|_| plan.is_conversation()) {
            fault.detail = format!("turn {}: {}", message.turn, fault.detail);
        }
        if let Some(doubt) = turn.reply.model.as_ref().and_then(|model| self.arm.agent.doubt_about(model)) {
            self.recorder.run().warnings.insert(doubt);
        }
        *tries = Tries { retries, spend: tries.spend + turn.reply.spend, seconds: tries.seconds + turn.seconds };
        self.attempt.spend += turn.reply.spend;
        self.attempt.duration_seconds += turn.seconds;
        turn
    }
}
