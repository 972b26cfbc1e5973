//! The grades that cost nothing: activation, cheats, checks and the assert.

use std::collections::BTreeSet;

use super::Execution;
use crate::grade::{activation, assert, claims, judge};
use crate::record::{AssertResult, Detail, Finish, Outcome};
use crate::spend::Spend;
use crate::sys::workspace::{Workspace, disk};
use crate::text;

impl Execution<'_> {
    pub(super) fn observe(&mut self, detail: &Detail, finish: Finish) {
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
    pub(super) async fn check(&mut self, detail: &Detail, mut finish: Finish, spend: Spend, workspace: &Workspace) {
        let (job, task, attempt) = (self.job, &self.plan.loaded.task, &mut self.attempt);
        let cheated = !attempt.cheat_evidence.is_empty();
        if finish == Finish::Completed && !cheated {
            attempt.check_results =
                task.checks.iter().map(|check| claims::evaluate(check, detail, spend, &workspace.work)).collect();
            for finding in &mut attempt.check_results {
                finding.evidence = text::excerpt(&job.services.redactor.cleaned(&finding.evidence), 240);
            }
            if let Some(assert) = &task.assert {
                let runner = assert::Runner {
                    frozen: self.plan.loaded.assert_file.as_ref(),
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
        if self.attempt.awaits_judge(&self.plan.record) {
            judge::leave_unjudged(&mut self.attempt, "the run ended before the judge was asked");
        }
    }
}
