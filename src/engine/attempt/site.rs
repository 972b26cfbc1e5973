//! An attempt's workspace, from its `setup` to its `cleanup`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;
use walkdir::{DirEntry, WalkDir};

use super::{Execution, hook};
use crate::agent::Session;
use crate::base::host;
use crate::base::redact::{Context, Redactor};
use crate::base::{Blamed, Error, Result, text};
use crate::engine::plan::Arm;
use crate::input::git::fresh;
use crate::input::rules;
use crate::results::record::{HookFailure, Phase};
use crate::sys::bundle;
use crate::sys::process::{Ending, Output, Process};
use crate::sys::sandbox::Denial;
use crate::sys::workspace::Workspace;

const HOOK_OUTPUT_BYTES: usize = 4000;

/// A workspace and what runs in it. The background jobs of `setup` and of the agent outlast the checks.
pub struct Site<'a> {
    pub workspace: Workspace,
    pub hooks: Vec<Process>,
    pub session: Option<Session<'a>>,
}

impl<'a> Execution<'a> {
    pub(super) fn empty_site(&mut self) -> Result<Site<'a>> {
        let Arm { installation, script_sandbox, .. } = self.arm;
        let workspace = self.services.workspaces.for_subject(installation.sandbox.clone(), script_sandbox.clone())?;
        self.attempt.workspace = workspace.kept_at();
        Ok(Site { workspace, hooks: Vec::new(), session: None })
    }

    pub(super) async fn site_with_files(&mut self) -> Result<Site<'a>> {
        let (mut site, task) = (self.empty_site()?, &self.plan.loaded.task);
        if let Some(workdir) = &self.plan.loaded.workdir {
            let template = workdir.build(self.services).await?;
            let has_hooks = task.setup.is_some() || task.cleanup.is_some() || task.scaffold.is_some();
            block_in_place(|| {
                site.workspace.copy_template(template, has_hooks).cannot("copy the task's repository")?;
                learn_secrets_in(&site.workspace.work, &self.services.redactor);
                Ok::<_, Error>(())
            })?;
        }
        for fixture in &self.plan.loaded.fixtures {
            block_in_place(|| fixture.write_to(&site.workspace.work)).cannot("copy the task's files")?;
        }
        Ok(site)
    }

    /// Puts the arm's rules file in place of any that the task's files or its `setup` have brought.
    pub(super) fn install_rules(&self, workspace: &Workspace) -> io::Result<()> {
        let rules_file = self.arm.agent.facts().rules_file;
        if self.arm.replaces_rules {
            let mut files = rules::files_in(&workspace.work);
            // A profile may name a file that no other agent reads.
            let named = workspace.work.join(rules_file);
            files.extend(host::folder_of(&named).starts_with(&workspace.work).then_some(named));
            for file in files.iter().filter(|file| file.is_symlink() || file.is_file()) {
                fs::remove_file(file)?;
            }
        }
        let Some(rules) = &self.arm.installation.rules else { return Ok(()) };
        let files = rules.files(rules_file);
        workspace.put_in_workdir(|folder| files.write_to(folder))?;
        // This keeps `git status` clean, and the commit the same in every arm.
        fresh::ignore(&workspace.work, files.files.keys().map(PathBuf::as_path))
    }

    /// Runs `cleanup`, even after a first Ctrl-C, and ends all that the latest try has started.
    pub async fn clean_up(&mut self) {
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

    /// Runs the scaffold and then `setup`, and gives the ending of one that did not succeed.
    pub(super) async fn set_up(&mut self, site: &mut Site<'a>, stop: &CancellationToken) -> Option<Ending> {
        let (task, scaffold) = (&self.plan.loaded.task, &self.plan.extras.scaffold);
        let earlier = site.workspace.survey_temp_paths(&self.plan.temp_paths);
        if let Some(script) = scaffold {
            // It runs where it is, so that it finds the files beside it.
            let output = hook::run(&site.workspace.scaffold_command(script), stop, &mut site.hooks).await;
            learn_secrets_in(&site.workspace.work, &self.services.redactor);
            if let Some(ending) = self.failure_of(Phase::Setup, output) {
                return Some(ending);
            }
        }
        let failure = self.hook(Phase::Setup, site, stop).await;
        site.workspace.share_temp_paths(&self.plan.temp_paths, &earlier);
        if task.setup.is_some() || scaffold.is_some() {
            site.workspace.allow_what_setup_left(!site.hooks.iter().all(Process::has_left_nothing));
        }
        failure
    }

    /// Runs `setup` or `cleanup` if the task has it, and gives its ending if it did not succeed.
    async fn hook(&mut self, phase: Phase, site: &mut Site<'a>, stop: &CancellationToken) -> Option<Ending> {
        let task = &self.plan.loaded.task;
        let script = if phase == Phase::Setup { &task.setup } else { &task.cleanup }.as_ref()?;
        let command = hook::command(script, phase, &site.workspace, &self.arm.spec_folder);
        let output = hook::run(&command, stop, &mut site.hooks).await;
        if phase == Phase::Setup {
            learn_secrets_in(&site.workspace.work, &self.services.redactor);
        }
        self.failure_of(phase, output)
    }

    fn failure_of(&mut self, phase: Phase, output: Output) -> Option<Ending> {
        if !output.succeeded() && output.ending != Ending::Cancelled {
            self.note_failure(phase, &output);
        }
        (!output.succeeded()).then_some(output.ending)
    }

    /// Puts a script's `denial` on record. It is nearer to the verdict than one of the agent's.
    pub(super) fn note_denial(&mut self, denial: Option<Denial>) {
        if let Some(denial) = denial {
            self.attempt.denial = Some(self.services.redactor.cleaned(denial.to_string()));
        }
    }

    pub(super) fn note_failure(&mut self, phase: Phase, output: &Output) {
        let (task, services) = (&self.plan.loaded.task, &self.services);
        let said = text::tail(&services.redactor.cleaned(output.merged()), HOOK_OUTPUT_BYTES);
        let last_line = text::excerpt(said.lines().last().unwrap_or("no output"), 200);
        services.events.warn(format!("the {phase} of `{}` {}: {last_line}", task.name.value, output.ending));
        let (task_id, attempt, exit_code) = (task.id.clone(), self.attempt.number, hook::exit_code(&output.ending));
        self.attempt.hook_failures.push(HookFailure { task_id, attempt, phase, exit_code, output: said });
    }
}

/// A hook may put files of credentials, such as the user's `.env`, into the workdir.
fn learn_secrets_in(workdir: &Path, redactor: &Redactor) {
    let entries = WalkDir::new(workdir).into_iter().filter_entry(|entry| !bundle::is_generated(entry.path()));
    for path in entries.flatten().map(DirEntry::into_path) {
        if Context::of_file(&path) == Context::Credentials && path.is_file() {
            redactor.scan_file(&path, &path);
        }
    }
}
