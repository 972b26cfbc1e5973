//! One attempt, from its empty workspace to its cleanup.

mod hook;

use std::collections::BTreeSet;

use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::agent::{Limits, MOST_RETRIES, Session, Turn};
use crate::backend::{Cause, Fault, Role};
use crate::error::{Blamed, Result};
use crate::grade::changes::Survey;
use crate::grade::{activation, assert, claims, judge};
use crate::plan::{Job, PlannedTask};
use crate::record::{AssertResult, Attempt, Detail, Finish, HookFailure, Outcome, Phase};
use crate::rehearsal::TurnInfo;
use crate::run::Halt;
use crate::spend::Spend;
use crate::store::Recorder;
use crate::sys::process::{Ending, Process};
use crate::sys::workspace::{Workspace, disk};
use crate::text;

const HOOK_OUTPUT_BYTES: usize = 4000;

/// An attempt under way.
pub struct Execution<'a> {
    job: &'a Job,
    recorder: &'a Recorder,
    index: usize,
    plan: &'a PlannedTask,
    pub attempt: Attempt,
    /// What has been paid since this execution began.
    pub paid: Spend,
}

/// How one try at an attempt ended.
enum Tried {
    Recorded,
    /// It met a fault that may pass.
    Again(Fault),
    Cancelled,
}

impl<'a> Execution<'a> {
    pub fn new(job: &'a Job, recorder: &'a Recorder, index: usize, attempt: Attempt) -> Self {
        Self { job, recorder, index, plan: &job.tasks[index], attempt, paid: Spend::default() }
    }

    /// Runs the agent and every check but the judge. Tells whether there is an attempt to keep.
    pub async fn work(&mut self) -> bool {
        let services = &self.job.services;
        self.attempt.id = Some(uuid::Uuid::new_v4().simple().to_string());
        self.attempt.fingerprint = Some(self.plan.fingerprint.clone());
        loop {
            services.pace.wait(&services.stop).await;
            let tried = if services.stop.is_cancelled() { Ok(Tried::Cancelled) } else { self.try_once().await };
            match tried {
                Ok(Tried::Recorded) => return true,
                Ok(Tried::Again(fault)) => {
                    if let Cause::Throttled(asked) = fault.cause {
                        let delay = services.pace.back_off(self.attempt.retries, asked);
                        services
                            .events
                            .warn(format!("the provider is throttling; all workers wait {} s", delay.as_secs()));
                    }
                    self.attempt.retries += 1;
                    continue;
                }
                Ok(Tried::Cancelled) => {}
                Err(error) => self.recorder.stop(Halt::Failed(error), services),
            }
            self.recorder.run().meta.discarded += self.paid;
            return false;
        }
    }

    async fn try_once(&mut self) -> Result<Tried> {
        let mut workspace = self.job.services.workspaces.for_subject()?;
        for fixture in &self.plan.fixtures {
            block_in_place(|| fixture.write_to(&workspace.work)).cannot("copy the task's files")?;
        }
        self.attempt.workspace = workspace.kept_at();
        let (mut hooks, mut session) = (Vec::new(), None);
        let tried = match self.hook(Phase::Setup, &workspace, &self.job.services.stop, &mut hooks).await {
            None => self.converse(&mut workspace, &mut session).await,
            Some(Ending::Cancelled) => Ok(Tried::Cancelled),
            Some(ending) => {
                self.attempt.cause = Some(format!("setup {ending}"));
                self.attempt.outcome = Outcome::decide(Finish::Broke, false, &[]);
                Ok(Tried::Recorded)
            }
        };
        let is_recorded = matches!(tried, Ok(Tried::Recorded));
        if is_recorded {
            self.record();
        }
        // Cleanup runs even after a first Ctrl-C.
        if self.hook(Phase::Cleanup, &workspace, &CancellationToken::new(), &mut hooks).await.is_some() && is_recorded {
            self.record();
        }
        if let Some(session) = session {
            session.close().await;
        }
        for process in hooks {
            process.end().await;
        }
        // In place, this would move the scheduler from thread to thread, each with a heap of its own.
        let _ = spawn_blocking(|| drop(workspace)).await;
        tried
    }

    fn record(&self) {
        self.recorder.record(self.index, self.attempt.clone());
    }

    /// Runs a hook if the task has it, and gives its ending if it did not succeed.
    async fn hook(
        &mut self,
        phase: Phase,
        workspace: &Workspace,
        stop: &CancellationToken,
        started: &mut Vec<Process>,
    ) -> Option<Ending> {
        let (task, services) = (&self.plan.task, &self.job.services);
        let script = if phase == Phase::Setup { &task.setup } else { &task.cleanup }.as_ref()?;
        let output = hook::run(script, workspace, &self.job.spec_folder, stop, started).await;
        if !output.succeeded() && output.ending != Ending::Cancelled {
            let said = text::tail(&services.redactor.cleaned(output.merged()), HOOK_OUTPUT_BYTES);
            let last_line = text::excerpt(said.lines().last().unwrap_or("no output"), 200);
            services.events.warn(format!("the {phase} of `{}` {}: {last_line}", task.name.value, output.ending));
            let (task_id, attempt, exit_code) = (task.id.clone(), self.attempt.number, hook::exit_code(&output.ending));
            self.attempt.hook_failures.push(HookFailure { task_id, attempt, phase, exit_code, output: said });
        }
        (!output.succeeded()).then_some(output.ending)
    }

    /// The session is left in `opened`, so that the agent's background jobs outlast the checks.
    async fn converse(&mut self, workspace: &mut Workspace, opened: &mut Option<Session<'a>>) -> Result<Tried> {
        let (job, plan) = (self.job, self.plan);
        let before = Survey::of(&workspace.work);
        let session = opened.insert(Session::open(
            &job.services,
            &job.agent,
            &job.installation,
            Role::Task,
            &plan.history,
            workspace,
        )?);
        let info =
            TurnInfo { attempt: self.attempt.number, turn: 1, retries: self.attempt.retries, answer: String::new() };
        let limits =
            Limits { time: plan.timeout, tool_calls: job.options.probe_steps.filter(|_| plan.record.trigger_only) };
        let Turn { reply, seconds, was_cut } = session.raw_turn(&plan.task.prompt, &info, limits).await;

        self.paid += reply.spend;
        self.attempt.spend += reply.spend;
        self.attempt.duration_seconds += seconds;
        if let Some(fault) = &reply.fault {
            self.recorder.halt_on(fault, job.agent.facts(), &job.services);
        }
        let finish = match &reply.fault {
            None => Finish::Completed,
            Some(Fault { cause: Cause::Cancelled | Cause::Withheld, .. }) => return Ok(Tried::Cancelled),
            Some(fault) if fault.is_passing() && self.attempt.retries < MOST_RETRIES => {
                return Ok(Tried::Again(fault.clone()));
            }
            Some(Fault { cause: Cause::TimedOut, .. }) => Finish::TimedOut,
            Some(_) => Finish::Broke,
        };
        self.attempt.model = reply.model;
        self.attempt.obstacle = reply.obstacle;
        self.attempt.probe_cut = was_cut;
        self.attempt.cause = reply.fault.map(|fault| fault.detail);
        let changed_files = before.changes(&workspace.work, &job.services.redactor);
        let mut detail = Detail { output: reply.answer, transcript: Some(reply.steps), changed_files };
        self.observe(&detail, finish);
        self.check(&detail, finish, reply.spend, workspace).await;
        detail.transcript.iter_mut().flatten().for_each(|step| step.redact(&job.services.redactor));
        job.services.redactor.clean(&mut detail.output);
        self.attempt.body = detail.into();
        Ok(Tried::Recorded)
    }

    fn observe(&mut self, detail: &Detail, finish: Finish) {
        let seen = activation::observe(detail.steps(), &self.job.candidates);
        let is_whole = finish == Finish::Completed;
        let expected = self.plan.record.activation_expected.as_ref().filter(|_| is_whole);
        self.attempt.activation.passed =
            expected.map(|expected| expected.iter().cloned().collect::<BTreeSet<_>>() == seen.loaded);
        // The call that was denied may have been the load itself.
        self.attempt.activation.passed.take_if(|passed| !*passed && self.attempt.obstacle.is_some());
        // After a timeout, a load is still a fact, but silence is not.
        let is_known = !seen.loaded.is_empty() || (is_whole && !self.job.candidates.is_empty());
        self.attempt.activation.loaded = is_known.then(|| seen.loaded.into_iter().collect());
        self.attempt.activation.reached_for = seen.reached_for.into_iter().collect();
        self.attempt.activation.builtin = Some(Vec::new());
        let quote = |call: String| text::abridge(&self.job.services.redactor.cleaned(call), 1000).into_owned();
        self.attempt.cheat_evidence = self.job.forbidden.evidence(detail.steps()).into_iter().map(quote).collect();
    }

    /// The free checks, and the outcome as it stands without the judge.
    async fn check(&mut self, detail: &Detail, mut finish: Finish, spend: Spend, workspace: &Workspace) {
        let (job, task, attempt) = (self.job, &self.plan.task, &mut self.attempt);
        let cheated = !attempt.cheat_evidence.is_empty();
        if finish == Finish::Completed && !cheated {
            attempt.check_results =
                task.checks.iter().map(|check| claims::evaluate(check, detail, spend, &workspace.work)).collect();
            for finding in &mut attempt.check_results {
                finding.evidence = text::excerpt(&job.services.redactor.cleaned(&finding.evidence), 240);
            }
            if let Some(assert) = &task.assert {
                let runner = assert::Runner {
                    python: job.python.as_deref(),
                    spec_folder: &job.spec_folder,
                    redactor: &job.services.redactor,
                };
                let (passed, evidence) = runner.run(assert, workspace, detail).await;
                (attempt.assert.passed, attempt.assert.evidence) = (passed, Some(evidence));
            }
        }
        if task.assert.is_some()
            && attempt.assert.passed != Some(true)
            && let Some(why) = disk::shortage(&workspace.work, attempt.assert.evidence.as_deref().into_iter())
        {
            (finish, attempt.assert, attempt.cause) = (Finish::Broke, AssertResult::default(), Some(why));
        }
        let checks =
            (0..task.checks.len()).map(|index| attempt.check_results.get(index).and_then(|finding| finding.passed));
        let others = task.assert.iter().map(|_| attempt.assert.passed).chain(task.expect.first().map(|_| None));
        let verdicts: Vec<_> = checks.chain(others).collect();
        attempt.conclude(Outcome::decide(finish, cheated, &verdicts));
        if self.needs_judge() {
            judge::leave_unjudged(&mut self.attempt, "the run ended before the judge was asked");
        }
    }

    pub fn needs_judge(&self) -> bool {
        self.attempt.awaits_judge(&self.plan.record)
    }

    pub async fn judge(&mut self) {
        let (Some(judge), Ok(detail), services) = (&self.job.judge, self.attempt.body.get(), &self.job.services) else {
            return;
        };
        self.attempt.fingerprint = Some(self.plan.fingerprint.clone());
        let (paid, fault) = judge.grade(services, &self.plan.record, &mut self.attempt, &detail).await;
        self.paid += paid;
        self.record();
        if let Some(fault) = fault {
            let fault = Fault { detail: format!("{} (as the judge)", fault.detail), ..fault };
            self.recorder.halt_on(&fault, judge.agent.facts(), services);
        }
    }
}
