//! The grades that cost nothing: activation, cheats, checks and the assert.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Execution, Site, TaskUser};
use crate::base::outcome::{Finish, Outcome, TimeoutKind};
use crate::base::spend::{Spend, Tokens};
use crate::base::text;
use crate::base::transcript::{Step, ToolKind};
use crate::engine::grade::blind::Blindfold;
use crate::engine::grade::changes::{FileChange, WorkdirState};
use crate::engine::grade::cheat::ABLATED_READ;
use crate::engine::grade::claims::{self, Work};
use crate::engine::grade::keep::Keeper;
use crate::engine::grade::lacks::{self, FinishedWork};
use crate::engine::grade::{activation, assert, judge, run_check};
use crate::engine::plan::LoadedTask;
use crate::input::mock::{self, MockedCall, Mocks};
use crate::input::skill::Skill;
use crate::input::spec::{Assert, Check, Task};
use crate::results::record::{Activation, AssertResult, ChangedFile, Detail, Finding};
use crate::sys::workspace::{Workspace, disk};

impl Execution<'_> {
    pub(super) async fn keep_files(&mut self, changes: Vec<FileChange>, workspace: &Workspace) -> Vec<ChangedFile> {
        let (workdir, kept) = (&workspace.work, self.recorder.run().files.clone());
        let keeper = Keeper { workdir, kept: &kept, redactor: &self.services.redactor, abandon: self.abandon };
        keeper.keep(changes).await
    }

    pub(super) fn observe(&mut self, detail: &Detail, finish: Finish) {
        let candidates = self.arm.candidates();
        let seen = activation::observe(detail.steps(), &candidates);
        // An agent that has used up its time has had its chance to choose.
        let is_whole = matches!(finish, Finish::Completed | Finish::TimedOut(TimeoutKind::Agent));
        let expected = self.plan.record.activation_expected.as_ref().filter(|_| is_whole);
        let loaded: BTreeSet<_> = seen.loaded.iter().filter(|skill| self.plan.record.speaks_of(skill)).collect();
        self.attempt.activation.passed = expected.map(|expected| BTreeSet::from_iter(expected) == loaded);
        for skill in loaded.iter().filter(|skill| expected.is_some_and(|wanted| !wanted.contains(skill))) {
            let caller = activation::caller_of(skill, &seen, detail.steps(), &candidates);
            self.attempt.activation.called_for_by.extend(caller.map(|caller| (skill.to_string(), caller.to_owned())));
        }
        // After a fault, a load is still a fact, but silence is not.
        let is_known = !seen.loaded.is_empty() || (is_whole && !candidates.is_empty());
        self.attempt.activation.loaded = is_known.then(|| seen.loaded.into_iter().collect());
        self.attempt.activation.reached_for = seen.reached_for.into_iter().collect();
        self.attempt.activation.builtin = Some(Vec::new());
        let quote = |call: String| text::abridge(&self.services.redactor.cleaned(call), 1000).into_owned();
        let cheats =
            self.arm.forbidden.evidence(detail.steps(), &self.plan.record.handed_skills, &self.plan.loaded.exposed_key);
        self.attempt.cheat_evidence = cheats.into_iter().map(quote).collect();
        for MockedCall { tool, mock, call, .. } in mock::calls(detail.steps(), &self.plan.extras.mocks) {
            if let Some(objection) = mock.objection(&call.input).filter(|_| !self.plan.record.trigger_only) {
                self.attempt.mock_breach.get_or_insert(quote(format!("{tool}: {objection}")));
            } else if mock.result.is_none() {
                self.attempt
                    .blocked_call
                    .get_or_insert(format!("it called {tool}, whose mock a model would have to play"));
            }
        }
    }

    /// Records what the agent needed and did not have. `detail` is redacted by now.
    pub(super) fn note_lack(&mut self, detail: &Detail, workspace: &Workspace) {
        let names = self.attempt.activation.loaded.as_deref().unwrap_or_default();
        let wanted = self.plan.record.activation_expected.as_deref().unwrap_or_default();
        let called = |names: &[String]| {
            let skills = self.arm.installation.skills.iter();
            skills.filter(|it| names.contains(&it.recorded_name().to_string())).collect()
        };
        self.attempt.lacked = lacks::find(&FinishedWork {
            task: &self.plan.record,
            detail,
            concerned: called(&[names, wanted].concat()),
            loaded: called(names),
            workdir: &workspace.work,
            was_heard: self.attempt.simulated_user().is_some(),
        });
    }

    /// An agent that read an ablated skill did not cheat if the task itself had put that in the workdir.
    pub(super) fn excuse_handed_skill(
        &mut self,
        before: &WorkdirState,
        workspace: &Workspace,
        finish: Finish,
    ) -> Finish {
        let cheats = &self.attempt.cheat_evidence;
        if finish != Finish::Completed || cheats.is_empty() || !cheats.iter().all(|it| it.starts_with(ABLATED_READ)) {
            return finish;
        }
        let Some(skill) = self.arm.forbidden.ablated_in(before.untouched(&workspace.work)) else { return finish };
        self.attempt.cause =
            Some(format!("the task's `setup` or `files` handed the ablated skill `{skill}` to the agent"));
        self.attempt.cheat_evidence.clear();
        Finish::Broke
    }

    /// The free checks, and the outcome as it stands without the judge.
    pub(super) async fn check(
        &mut self,
        detail: &mut Detail,
        mut finish: Finish,
        user: TaskUser<'_>,
        created: &[PathBuf],
        site: &mut Site<'_>,
    ) {
        if finish == Finish::Completed && !self.attempt.has_failed_outright() && self.attempt.blocked_call.is_none() {
            let TaskUser { mut findings, whole, log, .. } = user;
            let (workdir, naming, mocks) = (&site.workspace.work, self.arm.naming(), &self.plan.extras.mocks);
            let trace = (!whole.trace.is_empty())
                .then(|| Blindfold::new(&self.arm.snapshots).without_text_in_trace(&whole.trace));
            let work = Work {
                steps: detail.steps(),
                answer: &detail.output,
                spend: whole.spend,
                workdir,
                naming,
                created,
                trace: trace.as_deref().unwrap_or_default(),
                mocks,
            };
            let loads = self.loads_as_calls();
            for (index, check) in self.plan.loaded.task.checks.iter().enumerate() {
                let work = if self.arm.counts_loads(self.plan, check) { Work { steps: &loads, ..work } } else { work };
                let mut finding = match findings.remove(&index) {
                    Some(finding) => finding,
                    None if check.turn.is_none() => claims::evaluate(check, work, self.abandon).await,
                    None => check_missing_turn(check, work, log.turns.len(), self.abandon).await,
                };
                let lack = self.arm.why_impossible(self.plan, check, work.steps);
                if let Some(why) = self.arm.why_foreign(self.plan, check).or(lack) {
                    (finding.passed, finding.evidence) = (None, why);
                }
                finding.evidence = text::excerpt(&self.services.redactor.cleaned(&finding.evidence), 400);
                self.services.redactor.clean(&mut finding.check);
                self.attempt.check_results.push(finding);
            }
            finish = self.run_scripts(detail, site).await;
        }
        self.conclude(finish, &site.workspace);
    }

    /// The call with which Claude Code would have asked for each skill that the agent asked for.
    fn loads_as_calls(&self) -> Vec<Step> {
        let Activation { loaded, reached_for, .. } = &self.attempt.activation;
        let is_asked_for =
            |skill: &&Skill| loaded.iter().flatten().chain(reached_for).any(|name| skill.is_called(name));
        let call =
            |skill: &Skill| Step::call(skill.name(), "Skill", ToolKind::Skill, json!({ "skill": skill.listed_name() }));
        self.arm.installation.skills.iter().filter(is_asked_for).map(call).collect()
    }

    /// Runs the assert, `render` and the `run` checks. If the run is abandoned meanwhile, the workdir is set aside, so that
    /// `--resume` need only run those.
    pub(super) async fn run_scripts(&mut self, detail: &mut Detail, site: &mut Site<'_>) -> Finish {
        let (task, abandon) = (&self.plan.loaded.task, self.abandon);
        let has_run_check = task.run_checks().next().is_some();
        if task.assert.is_none() && task.render.is_none() && !has_run_check {
            return Finish::Completed;
        }
        let scripts = async {
            self.attempt.assert = self.run_assert(detail, &site.workspace).await;
            let finish = self.render(detail, site).await;
            self.run_commands(detail, &site.workspace).await;
            finish
        };
        if let Some(finish) = abandon.run_until_cancelled(scripts).await {
            return finish;
        }
        if self.attempt.assert.passed != Some(false) {
            let is_open = !self.attempt.has_failed_a_check(&self.plan.record)
                && (task.assert.is_some() || has_run_check || !task.expect.is_empty())
                && site.workspace.is_workdir_movable();
            let id = self.attempt.id.as_deref().filter(|_| is_open);
            let kept = id.and_then(|id| self.services.workspaces.set_aside(&site.workspace, id).ok());
            let kept = kept.map(|path| format!("; its files wait for --resume in {}", path.display()));
            let what = if task.render.is_some() || has_run_check { "the attempt's scripts" } else { "the assert" };
            let why = format!("the run ended before {what} did{}", kept.unwrap_or_default());
            self.attempt.assert = AssertResult { passed: None, evidence: Some(why) };
        }
        Finish::Completed
    }

    async fn run_assert(&mut self, detail: &Detail, workspace: &Workspace) -> AssertResult {
        let LoadedTask { task: Task { assert: Some(assert), prompt, .. }, assert_file, .. } = &*self.plan.loaded else {
            return AssertResult::default();
        };
        let runner = assert::Runner {
            frozen: assert_file.as_ref(),
            python: self.arm.python.as_deref(),
            spec_folder: &self.arm.spec_folder,
            prompt,
            turn_time: self.plan.timeout,
            redactor: &self.services.redactor,
        };
        let (passed, evidence, denial) = runner.run(assert, workspace, detail).await;
        self.note_denial(denial);
        AssertResult { passed, evidence: Some(evidence) }
    }

    /// Fills in the findings of the `run` checks.
    async fn run_commands(&mut self, detail: &Detail, workspace: &Workspace) {
        let (loaded, installation) = (&*self.plan.loaded, &self.arm.installation);
        let runner = run_check::Runner {
            workspace,
            template: loaded.template(),
            spec_folder: &self.arm.spec_folder,
            extra_path: &installation.extra_path,
            env: installation.env.iter().chain(&loaded.task.env).collect(),
            prompt: &loaded.task.prompt,
            has_changes: !detail.changed_files.is_empty(),
            redactor: &self.services.redactor,
        };
        let checks =
            loaded.task.checks.iter().enumerate().filter_map(|(index, it)| Some((index, it.negated, it.as_run()?)));
        for ((index, is_negated, check), files) in checks.zip(&loaded.check_files) {
            let time_limit = check.timeout.unwrap_or(self.plan.timeout.max(assert::LEAST_TIME));
            let verdict = runner.run(&check.command, files, time_limit).await;
            self.note_denial(verdict.denial);
            if let Some(finding) = self.attempt.check_results.get_mut(index) {
                (finding.passed, finding.evidence) = (verdict.succeeded.map(|it| it != is_negated), verdict.evidence);
            }
        }
    }

    pub(super) fn conclude(&mut self, mut finish: Finish, workspace: &Workspace) {
        let (LoadedTask { task, inputs, .. }, attempt) = (&*self.plan.loaded, &mut self.attempt);
        let record = &self.plan.record;
        if !inputs.are_as_planned(task.assert.as_ref().and_then(Assert::file)) {
            attempt.fingerprint = None;
        }
        if task.assert.is_some()
            && attempt.assert.passed != Some(true)
            && let Some(why) = disk::shortage(&workspace.work, attempt.assert.evidence.as_deref().into_iter())
        {
            (finish, attempt.assert, attempt.cause) = (Finish::Broke, AssertResult::default(), Some(why));
        }
        let scored = (0..task.checks.len()).filter(|index| record.weight_of_check(*index) > 0.0);
        let checks = scored.map(|index| attempt.check_results.get(index).and_then(|finding| finding.passed));
        let others = task.assert.iter().map(|_| attempt.assert.passed).chain(record.needs_a_verdict().then_some(None));
        let forfeit = (attempt.has_failed_outright() && !record.trigger_only).then_some(Some(false));
        let verdicts: Vec<_> = checks.chain(others).chain(forfeit).collect();
        attempt.conclude(Outcome::decide(finish, !attempt.cheat_evidence.is_empty(), &verdicts));
        if attempt.awaits_judge(record) {
            judge::leave_unjudged(attempt, record, "the run ended before the judge was asked");
        }
    }
}

/// In a turn that never came, the agent said nothing, did nothing and left the files as they were.
async fn check_missing_turn(check: &Check, work: Work<'_>, last_turn: usize, abandon: &CancellationToken) -> Finding {
    let (spend, mocks) = (Spend::new(Tokens::new(0, 0, 0, 0), None), &Mocks::new());
    let nothing = Work { steps: &[], answer: "", spend, created: &[], trace: "", mocks, ..work };
    let finding = claims::evaluate(check, nothing, abandon).await;
    Finding { evidence: format!("the conversation ended after turn {last_turn}; {}", finding.evidence), ..finding }
}
