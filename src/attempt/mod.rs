//! One attempt, from its empty workspace to its verdict.

mod grading;
mod hook;
mod render;

use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::agent::{Limits, Services, Session, Turn};
use crate::backend::{Cause, Fault, Role};
use crate::error::{Blamed, Result};
use crate::events::Event;
use crate::grade::changes::Survey;
use crate::grade::evidence::Case;
use crate::plan::{Arm, Experiment, PlannedTask};
use crate::record::{Attempt, Detail, Finish, HookFailure, Outcome, Phase};
use crate::rehearsal::TurnInfo;
use crate::schedule::{Caller, Handle, Kind, Permit, Receipt, Slot};
use crate::store::Recorder;
use crate::sys::process::{Ending, Output, Process};
use crate::sys::workspace::Workspace;
use crate::text;

const HOOK_OUTPUT_BYTES: usize = 4000;

/// Does whatever the attempt in `slot` lacks, and gives its outcome unless it was cut short.
pub async fn run(
    experiment: &Experiment,
    recorder: &Recorder,
    slot: Slot,
    mut handle: Handle,
    abandon: &CancellationToken,
) -> Result<Option<Outcome>> {
    let (services, arm) = (&experiment.services, &experiment.arms[slot.arm]);
    let (events, plan) = (&services.events, &arm.tasks[slot.task]);
    let label = arm.label(&format!("{} #{}", plan.record.task_name, slot.attempt));
    events.emit(Event::Started { label: label.clone() });
    let earlier = recorder.run().tasks[slot.task].attempt(slot.attempt).cloned();
    let attempt = Attempt { number: slot.attempt, ..Attempt::default() };
    let mut execution = Execution { services, arm, abandon, recorder, index: slot.task, plan, attempt, site: None };
    let is_kept = match earlier {
        // On resuming, the agent is not paid again for an attempt that lacks only its verdict.
        Some(earlier) if earlier.awaits_judge(&plan.record) => {
            execution.attempt = earlier;
            Ok(true)
        }
        Some(earlier) if awaits_assert(&earlier, services) => {
            execution.attempt = earlier;
            execution.finish_checking(&handle).await.map(|()| true)
        }
        _ => execution.work(&mut handle).await,
    };
    if matches!(is_kept, Ok(true)) && execution.attempt.awaits_judge(&plan.record) {
        execution.judge(&mut handle).await;
    }
    let attempt = &execution.attempt;
    let outcome = matches!(is_kept, Ok(true)).then_some(attempt.outcome);
    let mut detail = format!("{:.1}s", attempt.duration_seconds);
    if attempt.activation.passed == Some(false) {
        detail += &format!(", loaded {}", text::list(attempt.activation.loaded.iter().flatten()));
    }
    events.emit(Event::Finished { label, outcome, detail });
    is_kept.map(|_| outcome)
}

/// Whether a run was abandoned during this attempt's assert or `render`, and its workdir is still there.
pub fn awaits_assert(attempt: &Attempt, services: &Services) -> bool {
    attempt.outcome == Outcome::JudgeError
        && attempt.id.as_deref().is_some_and(|id| services.workspaces.has_set_aside(id))
}

/// An attempt under way.
struct Execution<'a> {
    services: &'a Services,
    arm: &'a Arm,
    /// Cancelled when the run is to be saved at once.
    abandon: &'a CancellationToken,
    recorder: &'a Recorder,
    index: usize,
    plan: &'a PlannedTask,
    attempt: Attempt,
    /// That of the latest try, until it is cleaned up.
    site: Option<Site<'a>>,
}

/// A workspace and what runs in it. The background jobs of `setup` and of the agent outlast the checks.
struct Site<'a> {
    workspace: Workspace,
    hooks: Vec<Process>,
    session: Option<Session<'a>>,
}

/// How one try at an attempt ended.
enum Tried {
    SetupFailed(Ending),
    /// With the workdir as it was before the turn.
    Answered(Box<Turn>, Survey),
}

impl Caller for Execution<'_> {
    type Output = Result<Tried>;

    /// One try, in a new workspace.
    async fn call(&mut self, permit: &Permit) -> (Result<Tried>, Receipt) {
        self.clean_up().await;
        self.attempt.retries = permit.retries;
        let tried = self.try_once(permit).await;
        let receipt = match &tried {
            Ok(Tried::Answered(turn, _)) => Receipt::new(turn.reply.spend, turn.reply.fault.clone()),
            _ => Receipt::UNUSED,
        };
        (tried, receipt)
    }
}

impl<'a> Execution<'a> {
    /// Runs the agent and every check but the judge. Tells whether there is an attempt to keep.
    async fn work(&mut self, handle: &mut Handle) -> Result<bool> {
        self.attempt.id = Some(uuid::Uuid::new_v4().simple().to_string());
        self.attempt.fingerprint = Some(self.plan.fingerprint.clone());
        let is_kept = match handle.call(self.arm.agent.call(Kind::Attempt), self).await {
            Err(_) | Ok(Ok(Tried::SetupFailed(Ending::Cancelled))) => Ok(false),
            Ok(Err(error)) => Err(error),
            Ok(Ok(Tried::SetupFailed(ending))) => {
                self.attempt.cause = Some(format!("setup {ending}"));
                self.attempt.outcome = Outcome::decide(Finish::Broke, false, &[]);
                Ok(true)
            }
            Ok(Ok(Tried::Answered(turn, before))) => Ok(self.grade(*turn, before).await),
        };
        if matches!(is_kept, Ok(true)) {
            self.keep(handle).await;
        } else {
            self.recorder.run().meta.discarded += self.attempt.spend;
            self.clean_up().await;
        }
        is_kept
    }

    /// Runs the assert and `render` on the workdir that was set aside.
    async fn finish_checking(&mut self, handle: &Handle) -> Result<()> {
        let (workspaces, id) = (&self.services.workspaces, self.attempt.id.as_deref().unwrap_or_default());
        let mut detail = Detail::clone(&*self.attempt.body.get().cannot("read the attempt")?);
        let workspace = workspaces.for_subject(self.arm.installation.sandbox.clone())?;
        workspaces.take_back(id, &workspace).cannot("take back the attempt's workdir")?;
        self.attempt.workspace = workspace.kept_at();
        let mut site = Site { workspace, hooks: Vec::new(), session: None };
        let finish = self.run_scripts(&mut detail, &mut site).await;
        self.conclude(finish, &site.workspace);
        self.attempt.body = detail.into();
        self.site = Some(site);
        self.keep(handle).await;
        Ok(())
    }

    /// Records the attempt before its `cleanup`, which may hang, and again if that fails.
    async fn keep(&mut self, handle: &Handle) {
        self.record(handle);
        let failures = self.attempt.hook_failures.len();
        self.clean_up().await;
        if self.attempt.hook_failures.len() > failures {
            self.record(handle);
        }
    }

    async fn try_once(&mut self, permit: &Permit) -> Result<Tried> {
        let workspace = self.services.workspaces.for_subject(self.arm.installation.sandbox.clone())?;
        for fixture in &self.plan.loaded.fixtures {
            block_in_place(|| fixture.write_to(&workspace.work)).cannot("copy the task's files")?;
        }
        self.attempt.workspace = workspace.kept_at();
        let mut site = Site { workspace, hooks: Vec::new(), session: None };
        let tried = match self.hook(Phase::Setup, &mut site, &self.services.stop).await {
            Some(ending) => Ok(Tried::SetupFailed(ending)),
            None => self.converse(&mut site, permit).await,
        };
        self.site = Some(site);
        tried
    }

    async fn converse(&mut self, site: &mut Site<'a>, permit: &Permit) -> Result<Tried> {
        let (arm, plan) = (self.arm, self.plan);
        let before = Survey::of(&site.workspace.work);
        let session = Session::open(
            self.services,
            &arm.agent,
            &arm.installation,
            Role::Task,
            &plan.history,
            &mut site.workspace,
        )?;
        let info = TurnInfo { attempt: self.attempt.number, turn: 1, retries: permit.retries, ..TurnInfo::default() };
        let limits = Limits { permit, time: plan.timeout, tool_calls: plan.probe_steps };
        let turn = site.session.insert(session).raw_turn(&plan.loaded.task.prompt, &info, limits).await;
        self.attempt.spend += turn.reply.spend;
        self.attempt.duration_seconds += turn.seconds;
        Ok(Tried::Answered(Box::new(turn), before))
    }

    /// Grades the last try, unless it was cut short, and tells whether it did.
    async fn grade(&mut self, Turn { reply, was_cut, .. }: Turn, before: Survey) -> bool {
        let finish = match &reply.fault {
            None => Finish::Completed,
            Some(Fault { cause: Cause::Cancelled | Cause::Withheld, .. }) => return false,
            Some(Fault { cause: Cause::TimedOut, .. }) => Finish::TimedOut,
            Some(_) => Finish::Broke,
        };
        let Some(mut site) = self.site.take() else { return false };
        let redactor = &self.services.redactor;
        self.attempt.model = reply.model;
        self.attempt.obstacle = reply.obstacle;
        self.attempt.probe_cut = was_cut;
        self.attempt.cause = reply.fault.map(|fault| fault.detail);
        let changed_files = self.keep_files(&before, &site.workspace).await;
        let mut detail =
            Detail { output: reply.answer, transcript: Some(reply.steps), changed_files, ..Detail::default() };
        self.observe(&detail, finish);
        let finish = self.excuse_handed_skill(&before, &site.workspace, finish);
        self.check(&mut detail, finish, reply.spend, &mut site).await;
        for step in detail.transcript.iter_mut().flatten() {
            step.redact(redactor);
        }
        redactor.clean(&mut detail.output);
        self.attempt.body = detail.into();
        self.site = Some(site);
        true
    }

    async fn judge(&mut self, handle: &mut Handle) {
        let (Some(judge), Ok(detail)) = (&self.arm.judge, self.attempt.body.get()) else { return };
        if let Some(fingerprint) = &mut self.attempt.fingerprint {
            fingerprint.judging.clone_from(&self.plan.fingerprint.judging);
        }
        let files = self.recorder.run().files.clone();
        let case = Case { task: &self.plan.record, detail: &detail, skills: &self.arm.snapshots, files: &files };
        judge.grade(self.services, handle, case, &mut self.attempt).await;
        self.record(handle);
    }

    fn record(&self, handle: &Handle) {
        handle.check_saved(self.recorder.record(self.index, self.attempt.clone()));
    }

    /// Runs `cleanup`, even after a first Ctrl-C, and ends all that the latest try has started.
    async fn clean_up(&mut self) {
        let Some(mut site) = self.site.take().filter(|_| !self.abandon.is_cancelled()) else { return };
        self.hook(Phase::Cleanup, &mut site, &CancellationToken::new()).await;
        let Site { workspace, hooks, session } = site;
        if let Some(session) = session {
            session.close().await;
        }
        for process in hooks {
            process.end().await;
        }
        // In place, this would move the scheduler from thread to thread, each with a heap of its own.
        let _ = spawn_blocking(|| drop(workspace)).await;
    }

    /// Runs `setup` or `cleanup` if the task has it, and gives its ending if it did not succeed.
    async fn hook(&mut self, phase: Phase, site: &mut Site<'a>, stop: &CancellationToken) -> Option<Ending> {
        let task = &self.plan.loaded.task;
        let script = if phase == Phase::Setup { &task.setup } else { &task.cleanup }.as_ref()?;
        let output = hook::run(script, &site.workspace, &self.arm.spec_folder, stop, &mut site.hooks).await;
        if !output.succeeded() && output.ending != Ending::Cancelled {
            self.note_failure(phase, &output);
        }
        (!output.succeeded()).then_some(output.ending)
    }

    fn note_failure(&mut self, phase: Phase, output: &Output) {
        let (task, services) = (&self.plan.loaded.task, &self.services);
        let said = text::tail(&services.redactor.cleaned(output.merged()), HOOK_OUTPUT_BYTES);
        let last_line = text::excerpt(said.lines().last().unwrap_or("no output"), 200);
        services.events.warn(format!("the {phase} of `{}` {}: {last_line}", task.name.value, output.ending));
        let (task_id, attempt, exit_code) = (task.id.clone(), self.attempt.number, hook::exit_code(&output.ending));
        self.attempt.hook_failures.push(HookFailure { task_id, attempt, phase, exit_code, output: said });
    }
}
