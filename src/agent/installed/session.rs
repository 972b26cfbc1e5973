//! One conversation with an agent: a backend's dialogue, driven over real processes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::install::install;
use super::listener::{Listener, Stop};
use super::paused::Paused;
use super::{Agent, Installation, Permit, SIDE_CALL_TIME, Services, plugins, sandbox};
use crate::agent::backend::{Cause, Dialogue, Fault, Image, Reply, Request, Role};
use crate::agent::rehearsal::{Endpoint, TurnInfo};
use crate::base::limits::{MIB, TURN_OUTPUT_BYTES};
use crate::base::spend::Spend;
use crate::base::transcript::{self, Planted, Step};
use crate::base::{Blamed, Result, log, text};
use crate::sys::process::{Command, Ending, Exit, Output, Process};
use crate::sys::workspace::{self, Workspace, disk};

type StepRule<'a> = &'a (dyn Fn(&[Step]) -> bool + Sync);

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub permit: &'a Permit,
    pub time: Duration,
    /// End the turn, as complete, once the calls of this many replies of the model have returned.
    pub rounds: Option<u32>,
    /// End the turn, as complete, once this rule accepts its steps so far.
    pub is_enough: Option<StepRule<'a>>,
}

impl<'a> Limits<'a> {
    pub fn new(permit: &'a Permit, time: Duration) -> Self {
        Self { permit, time, rounds: None, is_enough: None }
    }
}

#[derive(Default)]
pub struct Turn {
    /// What the agent said and did. If it has a fault, the turn is no measurement.
    pub reply: Reply,
    pub seconds: f64,
    pub cut: Option<Cut>,
}

/// Which of the [`Limits`] ended a turn before the agent had finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Rounds,
    Enough,
}

pub struct Session<'a> {
    services: &'a Services,
    agent: &'a Agent,
    /// The CLI, with its environment and no arguments.
    command: Command,
    dialogue: Box<dyn Dialogue>,
    home: PathBuf,
    /// The login files as they are in the home.
    credentials: Vec<(String, String)>,
    endpoint: Option<Arc<Endpoint>>,
    live: Option<Process>,
    stays: bool,
    /// The processes that have exited. They are kept so that their background jobs last as long as the conversation.
    exited: Vec<Process>,
}

impl<'a> Session<'a> {
    /// Puts `installation` and the login into `workspace`. No process starts until the first turn.
    pub fn open(
        services: &'a Services,
        agent: &'a Agent,
        installation: &Installation,
        role: Role,
        history: &[Planted],
        workspace: &mut Workspace,
    ) -> Result<Self> {
        let (backend, all) = (agent.engine.backend, installation.server_names());
        let endpoint = services.scripted_model.as_ref().map(|scripted_model| {
            let servers = all.iter().map(|name| (name.to_string(), plugins::server_name(backend, name, &all)));
            scripted_model.endpoint(
                backend,
                role,
                &installation.skills,
                installation.rules.as_ref(),
                servers.collect(),
                workspace,
            )
        });
        Self::open_in(endpoint, services, agent, installation, role, history, workspace)
    }

    /// Like [`Self::open`], but with the scripted model's `endpoint` given. With none, it uses the real login.
    pub(super) fn open_in(
        endpoint: Option<Arc<Endpoint>>,
        services: &'a Services,
        agent: &'a Agent,
        installation: &Installation,
        role: Role,
        history: &[Planted],
        workspace: &mut Workspace,
    ) -> Result<Self> {
        let backend = agent.engine.backend;
        let scripted =
            endpoint.as_ref().map(|endpoint| backend.scripted_login(agent.engine.model.as_deref(), &endpoint.url));
        let login = scripted.as_ref().unwrap_or(&agent.login);

        let (command, dialogue) = install(agent, login, installation, role, history, workspace)?;
        Ok(Self {
            services,
            agent,
            command,
            dialogue,
            home: workspace.home.clone(),
            credentials: login.credentials.clone(),
            endpoint,
            live: None,
            stays: false,
            exited: Vec::new(),
        })
    }

    /// Adds `images`, which are in the workdir, to a grader's next prompt.
    pub(super) fn attach(&mut self, images: &[Image]) {
        self.dialogue.attach(images);
    }

    /// One turn, with credentials redacted.
    pub async fn turn(&mut self, prompt: &str, info: &TurnInfo, limits: Limits<'_>) -> Turn {
        let mut turn = self.raw_turn(prompt, info, limits).await;
        turn.reply.steps.iter_mut().for_each(|step| step.redact(&self.services.redactor));
        self.services.redactor.clean(&mut turn.reply.answer);
        turn
    }

    /// One turn, with its steps and answer unredacted, for checks that redaction could sway.
    pub async fn raw_turn(&mut self, prompt: &str, info: &TurnInfo, limits: Limits<'_>) -> Turn {
        let mut turn = Turn::default();
        if let Err(fault) = self.take_turn(prompt, info, limits, &mut turn).await {
            turn.reply.fault = Some(fault);
        }
        let (reply, redactor) = (&mut turn.reply, &self.services.redactor);
        let in_steps = self.command.confinement.as_ref().and_then(|it| sandbox::denial_in(&reply.steps, it));
        let denial = in_steps.or_else(|| self.command.denial(&[&*reply.answer, &reply.warnings.join("\n")].join("\n")));
        reply.denial = denial.map(|denial| redactor.cleaned(denial.to_string()));
        if let Some(fault) = &mut reply.fault {
            let denial = self.command.denial(&fault.detail).map(|denial| format!(" ({denial})")).unwrap_or_default();
            fault.detail = text::abridge(&redactor.cleaned(fault.detail.clone() + &denial), 1500).into_owned();
        }
        if let Some(Fault { cause, detail }) = &reply.fault {
            log::debug(format_args!("a turn of {} ended as {cause:?}: {detail}", self.agent.engine));
        }
        reply.blocked_call.iter_mut().chain(&mut reply.confounder).for_each(|text| redactor.clean(text));
        reply.warnings.extend(reply.blocked_call.clone());
        reply.warnings.drain(..).for_each(|warning| self.services.events.warn(redactor.cleaned(warning)));
        turn
    }

    async fn take_turn(
        &mut self,
        prompt: &str,
        info: &TurnInfo,
        limits: Limits<'_>,
        turn: &mut Turn,
    ) -> Result<(), Fault> {
        let (services, breaker) = (self.services, &self.agent.breaker);
        while turn.reply.fault.is_none()
            && let Some(args) = self.dialogue.before()
        {
            self.side_call(args, &mut turn.reply).await;
        }
        turn.reply.fault.take().map_or(Ok(()), Err)?;
        let running = services.stop.run_until_cancelled(breaker.start_turn(self.endpoint.is_some())).await;
        let running = running.unwrap_or_else(|| Err(Fault::new(Cause::Cancelled, "interrupted")))?;
        self.refresh_login(limits.time).await.map_err(|error| Fault::new(Cause::Withheld, error.to_line()))?;
        let ended = match self.endpoint.clone() {
            Some(endpoint) => self.rehearse(&endpoint, prompt, info, limits, turn).await,
            None => self.converse(prompt, limits, turn).await,
        };
        let wrong_model = turn.reply.model.as_ref().and_then(|model| self.agent.refuse_other_family(model));
        let fault = ended.err().or(turn.reply.fault.take());
        let fault = if fault.as_ref().is_some_and(Fault::stops_the_run) { fault } else { wrong_model.or(fault) };
        let fault = self.explain(fault, &turn.reply, limits).await;
        turn.reply.warnings.extend(turn.reply.model.as_ref().and_then(|model| self.agent.doubt_about(model)));
        let is_retried = limits.permit.has_retries_left && fault.as_ref().is_some_and(Fault::is_passing);
        if !is_retried {
            running.finish(fault.as_ref());
        }
        fault.map_or(Ok(()), Err)
    }

    /// The turn's fault in the light of what the CLI cannot know: a full disk, or a renewed login.
    async fn explain(&mut self, fault: Option<Fault>, reply: &Reply, limits: Limits<'_>) -> Option<Fault> {
        let outputs = transcript::exchanges(&reply.steps).into_iter().filter_map(|(_, result)| Some(&*result?.output));
        if let Some(why) = disk::shortage(&self.home, outputs).filter(|_| !self.services.stop.is_cancelled()) {
            return Some(Fault::new(Cause::Broken, why));
        }
        let mut fault = fault?;
        // A first request that does not fit is the fault of the task or the set-up.
        if fault.speaks_of_a_full_context() && !reply.steps.is_empty() {
            fault.cause = Cause::OverLimit;
        }
        // A token may expire in a long turn, or be withdrawn when the user's CLI gets a new one.
        if fault.cause == Cause::LoggedOut
            && limits.permit.has_retries_left
            && self.refresh_login(limits.time).await.is_ok_and(|is_new| is_new)
        {
            fault.cause = Cause::Renewed;
        }
        Some(fault)
    }

    /// Brings the login files up to date for a turn of `time`, and tells whether they had changed.
    async fn refresh_login(&mut self, time: Duration) -> Result<bool> {
        if self.credentials.is_empty() {
            return Ok(false);
        }
        let login = match self.agent.lasting_login(self.services, time).await {
            // The user's CLI may be in the middle of writing the file.
            Err(error) if !self.agent.login.expires_within(time) || self.services.stop.is_cancelled() => {
                log::debug(format_args!("keeping the login as it was: {error}"));
                return Ok(false);
            }
            login => login?,
        };
        let mut is_new = false;
        for (name, contents) in &mut self.credentials {
            if let Some((_, fresh)) = login.credentials.iter().find(|(other, fresh)| other == name && fresh != contents)
            {
                workspace::replace_private(&self.home, name, fresh).cannot("update the agent's login")?;
                contents.clone_from(fresh);
                is_new = true;
            }
        }
        Ok(is_new)
    }

    /// A turn with the scripted model. If no request arrives there, the CLI may have asked a real provider, and the run
    /// is stopped.
    async fn rehearse(
        &mut self,
        endpoint: &Endpoint,
        prompt: &str,
        info: &TurnInfo,
        limits: Limits<'_>,
        turn: &mut Turn,
    ) -> Result<(), Fault> {
        let agent = self.agent;
        endpoint.expect(prompt, info);
        let listen = async {
            endpoint.until_heard().await;
            agent.breaker.note_heard();
            std::future::pending().await
        };
        tokio::select! {
            ended = self.converse(prompt, limits, turn) => ended?,
            () = listen => {}
        }
        let cause = turn.reply.fault.as_ref().map(|fault| fault.cause);
        if endpoint.was_heard()
            || turn.cut.is_some()
            || matches!(cause, Some(Cause::Cancelled | Cause::AskedNoModel | Cause::Misconfigured))
        {
            return Ok(());
        }
        let ending = turn.reply.fault.as_ref().map_or("it still gave an answer", |fault| &fault.detail);
        let why = format!(
            "the scripted model never heard from {}, which may be set up to use another provider: {ending}",
            agent.engine.name()
        );
        agent.breaker.trip(&why);
        match cause {
            Some(Cause::TimedOut(_)) => Ok(()),
            _ => Err(Fault::new(Cause::Misconfigured, why)),
        }
    }

    async fn converse(&mut self, prompt: &str, limits: Limits<'_>, turn: &mut Turn) -> Result<(), Fault> {
        let request = self.dialogue.say(prompt)?;
        self.send(request, limits, turn).await
    }

    /// Opens the conversation without asking a model, if the CLI can do that, and gives what went wrong.
    pub(super) async fn connect(&mut self, limits: Limits<'_>) -> Option<Fault> {
        let request = self.dialogue.connect()?;
        let mut turn = Turn::default();
        self.send(request, limits, &mut turn).await.err().or(turn.reply.fault)
    }

    async fn send(&mut self, request: Request, limits: Limits<'_>, turn: &mut Turn) -> Result<(), Fault> {
        self.stays = request.stays;
        let started = Instant::now();
        let mut process = match self.live.take() {
            Some(process) => process,
            None => Process::spawn(&super::with_program(&self.command, request.program.as_deref()).args(&request.args))
                .await
                .map_err(|cause| Fault::new(Cause::Broken, format!("cannot start the CLI: {cause}")))?,
        };
        process.write(&request.input).await;
        if !request.stays {
            process.close_input().await;
        }
        let mut listener = Listener::new(&mut *self.dialogue, &mut turn.reply);
        let stop = listener.listen(&mut process, self.services, limits, request.stays).await;
        // What the CLI says on being interrupted is not why the turn failed.
        let known = (listener.reply.fault.clone(), listener.reply.retrying.clone());
        let (ended_at, steps_in_time) = (Timestamp::now(), listener.reply.steps.len());
        if matches!(stop, Stop::Cut(..) | Stop::Ended(Ending::TimedOut(_))) {
            listener.cancel(&mut process).await;
        }
        if !matches!(stop, Stop::Paused) {
            process.interrupt(self.agent.facts().stop_signal, |line| _ = listener.line(&line)).await;
        }
        turn.seconds = started.elapsed().as_secs_f64();
        let Listener { noise, heard_json, waiting, .. } = listener;
        let ending = if let Stop::Ended(ending) = &stop { ending.clone() } else { Ending::Cancelled };
        let output = Output { ending, stdout: noise, stderr: process.stderr() };
        if matches!(stop, Stop::Paused) {
            self.live = Some(process);
        } else if process.has_left_nothing() {
            process.end().await;
        } else {
            self.exited.push(process);
        }

        let reply = &mut turn.reply;
        match stop {
            Stop::Cut(_, steps) => reply.steps.truncate(steps),
            Stop::Ended(Ending::TimedOut(_)) => reply.steps.truncate(steps_in_time),
            _ => {}
        }
        self.dialogue.conclude(&output, reply);
        while !self.services.stop.is_cancelled()
            && let Some(args) = self.dialogue.after()
        {
            self.side_call(args, reply).await;
        }
        // A request that was cut off has used tokens that the CLI never heard of.
        if matches!(stop, Stop::Ended(Ending::TimedOut(_) | Ending::Cancelled)) && reply.spend.tokens() == Some(0) {
            reply.spend = Spend::default();
        }
        reply.fault = match stop {
            Stop::Cut(cut, _) => {
                turn.cut = Some(cut);
                None
            }
            Stop::Aborted | Stop::Lingered => known.0,
            Stop::Flooded => Some(Fault::new(
                Cause::OverLimit,
                format!("the CLI printed more than the limit of {} MiB in one turn", TURN_OUTPUT_BYTES / MIB),
            )),
            Stop::Ended(Ending::Cancelled) => Some(Fault::new(Cause::Cancelled, "interrupted")),
            // A provider that kept refusing is the cause, not a slow agent.
            Stop::Ended(Ending::TimedOut(limit)) => {
                known.1.or(reply.retrying.take()).or(Some(Fault::timeout(waiting.kind(reply, ended_at, limit), limit)))
            }
            Stop::Paused => reply.fault.take(),
            Stop::Ended(Ending::Exited(exit)) => reply.fault.take().or_else(|| {
                let never_began =
                    !heard_json && reply.steps.is_empty() && matches!(exit, Exit::Code(1..) | Exit::NotStarted(_));
                let cause = if never_began { Cause::Misconfigured } else { Cause::Broken };
                (!reply.complete || exit != Exit::Code(0) && reply.answer.is_empty() && !reply.reached_limit)
                    .then(|| Fault::crash(cause, &output))
            }),
        };
        Ok(())
    }

    async fn side_call(&mut self, args: Vec<String>, reply: &mut Reply) {
        let command = self.command.clone().args(args);
        match self.services.stop.run_until_cancelled(command.output("", SIDE_CALL_TIME)).await {
            Some(Ok(output)) => self.dialogue.side_call_done(&output, reply),
            Some(Err(cause)) => reply.fault = Some(Fault::new(Cause::Broken, format!("cannot start the CLI: {cause}"))),
            None => reply.fault = Some(Fault::new(Cause::Cancelled, "interrupted")),
        }
    }

    /// Whether a further turn would continue this conversation. It would not if the conversation
    /// lived in a process that has ended.
    pub fn can_go_on(&self) -> bool {
        self.live.is_some() || !self.stays
    }

    /// Sets the session aside if its CLI waits for another turn, and otherwise closes it.
    pub(super) async fn pause(self) -> Option<Paused> {
        let Self { command, dialogue, home, credentials, endpoint, live, exited, .. } = self;
        for process in exited {
            process.end().await;
        }
        Some(Paused { command, dialogue, home, credentials, endpoint, process: live? })
    }

    pub(super) fn resume(services: &'a Services, agent: &'a Agent, paused: Paused) -> Self {
        let Paused { command, dialogue, home, credentials, endpoint, process } = paused;
        let (live, exited) = (Some(process), Vec::new());
        Self { services, agent, command, dialogue, home, credentials, endpoint, live, stays: true, exited }
    }

    /// Ends the CLI and everything that it started.
    pub async fn close(self) {
        for process in self.live.into_iter().chain(self.exited) {
            process.end().await;
        }
    }
}
