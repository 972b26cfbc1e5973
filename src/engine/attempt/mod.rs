//! One attempt, from its empty workspace to its verdict.

mod conversation;
mod fill;
mod grading;
mod hook;
mod meter;
mod render;
mod scripted_user;
mod site;
mod task_user;

use tokio_util::sync::CancellationToken;

use crate::agent::Services;
use crate::agent::backend::{Cause, Fault};
use crate::base::events::Event;
use crate::base::outcome::{Finish, Outcome};
use crate::base::{Blamed, Result, text};
use crate::engine::grade::changes::{self, WorkdirState};
use crate::engine::grade::evidence::Case;
use crate::engine::grade::probe::Probe;
use crate::engine::plan::forecast::RoughEstimate;
use crate::engine::plan::{Arm, Experiment, PlannedTask};
use crate::engine::schedule::{Handle, Slot};
use crate::results::record::{Attempt, Detail, Ended};
use crate::results::store::Recorder;
use crate::sys::process::Ending;
use conversation::ConversationEnd;
pub use meter::Meter;
use site::Site;
use task_user::TaskUser;

/// Does whatever the attempt in `slot` lacks, and gives its outcome unless it was cut short.
pub async fn run(
    experiment: &Experiment,
    recorder: &Recorder,
    slot: Slot,
    mut handle: Handle,
    meter: &Meter,
    abandon: &CancellationToken,
) -> Result<Option<Outcome>> {
    let (services, arm) = (&experiment.services, &experiment.arms[slot.arm]);
    let (events, plan) = (&services.events, &arm.tasks[slot.task]);
    let mut execution = Execution::new(experiment, recorder, slot, abandon);
    let label = execution.label();
    events.emit(Event::Started { label: label.clone() });
    let earlier = recorder.run().tasks[slot.task].attempt(slot.attempt).cloned();
    let paid_before = earlier.as_ref().map(|attempt| (attempt.id.clone(), attempt.whole_spend()));
    let is_kept = match earlier {
        // On resuming, the agent is not paid again for an attempt that lacks only its verdict.
        Some(earlier) if earlier.awaits_judge(&plan.record) => {
            execution.attempt = earlier;
            execution.judge(&mut handle).await;
            Ok(true)
        }
        Some(earlier) if awaits_assert(&earlier, services) => {
            execution.attempt = earlier;
            execution.finish_checking(&mut handle).await.map(|()| true)
        }
        _ => execution.work(&mut handle).await,
    };
    let attempt = &execution.attempt;
    let outcome = matches!(is_kept, Ok(true)).then_some(attempt.outcome);
    let mut detail = format!("{:.1}s", attempt.duration_seconds);
    if let Some(log) = &attempt.conversation {
        detail += &format!(", {}", text::count(log.turns.len(), "turn"));
    }
    if attempt.activation.passed == Some(false) {
        detail += &format!(", loaded {}", text::list(attempt.activation.loaded.iter().flatten()));
    }
    // A conversation that stops at its first turn has no score, but did not go well.
    let mut shown = outcome;
    if attempt.stopped_at_first_turn() {
        (shown, detail) = (Some(Outcome::TaskFail), format!("{detail}, {}", attempt.ended()));
    }
    let paid_before = paid_before.filter(|(id, _)| *id == attempt.id).map(|(_, spend)| spend).unwrap_or_default();
    meter.add(RoughEstimate::typical_tokens(arm, plan), attempt, paid_before, services);
    events.emit(Event::Finished { label, outcome: shown, detail });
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
    /// The number of rounds that the finished turns took.
    rounds: u32,
    probe: Option<Probe<'a>>,
    /// The site of the latest try, until it is cleaned up.
    site: Option<Site<'a>>,
}

impl<'a> Execution<'a> {
    fn new(experiment: &'a Experiment, recorder: &'a Recorder, slot: Slot, abandon: &'a CancellationToken) -> Self {
        let (services, arm) = (&experiment.services, &experiment.arms[slot.arm]);
        let (index, plan) = (slot.task, &arm.tasks[slot.task]);
        let attempt = Attempt { number: slot.attempt, ..Attempt::default() };
        let probe = plan.early_end.as_ref().map(|end| Probe::new(end, &plan.record, arm.candidates()));
        Self { services, arm, abandon, recorder, index, plan, attempt, rounds: 0, probe, site: None }
    }

    /// What the progress display calls it.
    fn label(&self) -> String {
        self.arm.label(&format!("{} #{}", self.plan.record.title(), self.attempt.number))
    }

    /// Makes the attempt from its start, and tells whether there is one to keep.
    async fn work(&mut self, handle: &mut Handle) -> Result<bool> {
        self.attempt.id = Some(uuid::Uuid::new_v4().simple().to_string());
        self.attempt.fingerprint = Some(self.plan.fingerprint.clone());
        let decay = self.recorder.run().decay.clone();
        let is_kept = match &decay {
            Some(decay) => self.follow_script(decay, handle).await,
            None => self.do_task(handle).await,
        };
        if matches!(is_kept, Ok(true)) {
            self.keep(handle).await;
        } else {
            self.recorder.run().meta.completion.discarded += self.attempt.whole_spend();
            self.clean_up().await;
        }
        is_kept
    }

    /// Runs the agent on a spec's task, and every check but the judge.
    async fn do_task(&mut self, handle: &mut Handle) -> Result<bool> {
        let mut user = TaskUser::new(self);
        let held = self.hold(self.plan.loaded.task.prompt.value.clone(), &mut user, handle).await;
        let has_turns = self.plan.is_conversation() && !user.log.turns.is_empty();
        self.attempt.conversation = has_turns.then(|| Box::new(user.log.clone()));
        match held {
            Ok(ConversationEnd::Refused(..) | ConversationEnd::SetupFailed(Ending::Cancelled)) => Ok(false),
            Err(error) => Err(error),
            Ok(ConversationEnd::SetupFailed(ending)) => {
                self.attempt.cause = Some(format!("setup {ending}"));
                self.attempt.outcome = Outcome::decide(Finish::Broke, false, &[]);
                Ok(true)
            }
            Ok(ConversationEnd::Over(before)) => Ok(self.grade(user, before).await),
        }
    }

    /// Runs the assert and `render` on the workdir that was set aside.
    async fn finish_checking(&mut self, handle: &mut Handle) -> Result<()> {
        let mut detail = Detail::clone(&*self.attempt.body.get().cannot("read the attempt")?);
        let mut site = self.empty_site()?;
        let id = self.attempt.id.as_deref().unwrap_or_default();
        self.services.workspaces.take_back(id, &site.workspace).cannot("take back the attempt's workdir")?;
        let finish = self.run_scripts(&mut detail, &mut site).await;
        self.conclude(finish, &site.workspace);
        self.attempt.body = detail.into();
        self.site = Some(site);
        self.keep(handle).await;
        Ok(())
    }

    /// Records the attempt before its `cleanup`, which may hang, and again if that fails. Then its `expect` is judged.
    async fn keep(&mut self, handle: &mut Handle) {
        self.record(handle);
        let failures = self.attempt.hook_failures.len();
        self.clean_up().await;
        if self.attempt.hook_failures.len() > failures {
            self.record(handle);
        }
        if !self.plan.record.has_checkpoints && self.attempt.awaits_judge(&self.plan.record) {
            self.judge(handle).await;
        }
    }

    /// Grades the conversation, unless it was cut short, and tells whether it did.
    async fn grade(&mut self, mut user: TaskUser<'_>, before: WorkdirState) -> bool {
        let reply = &mut user.whole;
        let over_limit = reply.fault.take_if(|fault| fault.cause == Cause::OverLimit);
        self.attempt.limit_reached = over_limit.map(|fault| fault.detail);
        let finish = match &reply.fault {
            None => Finish::Completed,
            Some(Fault { cause: Cause::Cancelled | Cause::Withheld, .. }) => return false,
            Some(Fault { cause: Cause::TimedOut(kind), .. }) => {
                self.attempt.timeout_seconds = Some(self.plan.timeout.as_secs());
                Finish::TimedOut(*kind)
            }
            Some(_) => Finish::Broke,
        };
        let Some(mut site) = self.site.take() else { return false };
        let redactor = &self.services.redactor;
        self.attempt.blocked_call = reply.blocked_call.take();
        self.attempt.denial = reply.denial.take();
        self.attempt.probe_cut = matches!(user.log.ended, Ended::ProbeSteps | Ended::VerdictKnown);
        self.attempt.cause = reply.fault.take().map(|fault| fault.detail);
        self.attempt.confounder = reply.confounder.take().or_else(|| self.arm.lack_of_plugin());
        let shown = &self.plan.loaded.task.shown_files;
        let mut changes = before.changes_and(shown, &site.workspace.work);
        let created: Vec<_> =
            changes.iter().filter(|file| file.verb == "created").map(|file| file.path.clone()).collect();
        if self.plan.loaded.workdir.is_some() {
            changes::leave_out_build_output(&mut changes, shown, &site.workspace).await;
            before.add_earlier_texts(&mut changes);
        }
        let changed_files = self.keep_files(changes, &site.workspace).await;
        let (output, steps) = (std::mem::take(&mut reply.answer), std::mem::take(&mut reply.steps));
        let mut detail = Detail { output, transcript: Some(steps), changed_files, ..Detail::default() };
        self.observe(&detail, finish);
        let finish = self.excuse_handed_skill(&before, &site.workspace, finish);
        self.check(&mut detail, finish, user, &created, &mut site).await;
        for step in detail.transcript.iter_mut().flatten() {
            step.redact(redactor);
        }
        redactor.clean(&mut detail.output);
        self.note_lack(&detail, &site.workspace);
        self.attempt.body = detail.into();
        self.site = Some(site);
        true
    }

    async fn judge(&mut self, handle: &mut Handle) {
        let (Some(judge), Ok(detail)) = (&self.arm.judge, self.attempt.body.get()) else { return };
        if let Some(fingerprint) = &mut self.attempt.fingerprint {
            fingerprint.judging.clone_from(&self.plan.fingerprint.judging);
        }
        let (files, decay) = {
            let run = self.recorder.run();
            (run.files.clone(), run.decay.clone())
        };
        let case = Case { task: &self.plan.record, detail: &detail, skills: &self.arm.snapshots, files: &files };
        judge.grade(self.services, handle, case, decay.as_ref(), &mut self.attempt).await;
        self.record(handle);
    }

    /// The attempt itself stays whole, for the judge. So does the saved copy while its assert has yet to read it.
    fn record(&self, handle: &Handle) {
        let attempt = &self.attempt;
        let saved = if awaits_assert(attempt, self.services) { attempt.clone() } else { attempt.shortened() };
        handle.check_saved(self.recorder.record(self.index, saved));
    }
}
