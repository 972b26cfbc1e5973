//! A task's `render`, which turns the agent's work into something that can be looked at.

use tokio_util::sync::CancellationToken;

use super::{Execution, Site, hook};
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::outcome::Finish;
use crate::base::text;
use crate::engine::grade::changes::WorkdirState;
use crate::engine::grade::evidence::RENDER_FAILED;
use crate::engine::grade::missing::{self, Surroundings};
use crate::results::record::{ChangedFile, Detail, Phase};
use crate::sys::process::{Ending, Exit};

impl Execution<'_> {
    /// Adds to `detail` what the hook prints and makes. If it fails, that is evidence for the judge too, unless it
    /// lacks a program or a module of its own.
    pub(super) async fn render(&mut self, detail: &mut Detail, site: &mut Site<'_>) -> Finish {
        let task = &self.plan.loaded.task;
        let Some(script) = &task.render else { return Finish::Completed };
        let before = WorkdirState::of(&site.workspace.work);
        let unstoppable = CancellationToken::new();
        let command = hook::command(script, Phase::Render, &site.workspace, &self.arm.spec_folder);
        let output = hook::run(&command, &unstoppable, &mut site.hooks).await;
        self.note_denial(command.ok().filter(|_| !output.succeeded()).and_then(|it| it.denial(&output.merged())));
        let made = self.keep_files(before.changes(&site.workspace.work), &site.workspace).await;

        let made = made.into_iter().filter(|file| !file.is_deleted());
        detail.changed_files.extend(made.map(|file| ChangedFile { rendered: true, ..file }));
        let mut said = self.services.redactor.cleaned(output.merged());
        if !output.succeeded() {
            said += &format!("\n{RENDER_FAILED}: it {}", output.ending);
        }
        // This is still more than the judge takes, so that the cut goes on record.
        detail.render_output = text::abridge(said.trim(), 2 * EVIDENCE_BYTES).into_owned();
        let surroundings = Surroundings { workspace: &site.workspace, prompt: &task.prompt, code: None };
        let has_not_started = matches!(output.ending, Ending::Exited(Exit::NotStarted(_)));
        if output.succeeded() || (missing::own_dependency(&output, &surroundings).is_none() && !has_not_started) {
            return Finish::Completed;
        }
        self.note_failure(Phase::Render, &output);
        if task.expect.is_empty() || self.attempt.has_failed_a_check(&self.plan.record) {
            return Finish::Completed;
        }
        self.attempt.cause = Some(format!("render {}, because something that it needs is missing", output.ending));
        Finish::Broke
    }
}
