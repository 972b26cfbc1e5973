//! The workdir of a task with a `repo`: the files of a commit, and what `prepare` builds in them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::suite::Suite;
use super::{code_list, withheld};
use crate::agent::Services;
use crate::base::events::Event;
use crate::base::{Blamed, Error, Result, digest};
use crate::input::git::{Commit, fresh};
use crate::sys::template::{Slot, Template};

const PREPARE_TIME_LIMIT: Duration = Duration::from_secs(3600);
const OUTPUT_BYTES: usize = 2000;

pub struct Workdir {
    pub commit: Commit,
    prepare: Option<String>,
    /// The files of the commit that it lacks.
    withheld: Vec<PathBuf>,
    /// Where it has settings from which an agent may take hooks and servers.
    pub project_settings: BTreeSet<&'static str>,
    /// Changes with anything that it is made from.
    pub digest: String,
    spec_folder: PathBuf,
    /// Set once it is built.
    template: OnceLock<Template>,
}

impl Workdir {
    /// `inputs` stands for whatever `prepare` reads outside the commit.
    pub async fn plan(commit: &Commit, prepare: Option<&str>, inputs: Value, suite: &Suite) -> Result<Self> {
        let mut files = commit.files().await?;
        let withheld = withheld::among(&files, commit, suite);
        let lacking: BTreeSet<_> = withheld.iter().collect();
        files.retain(|file| !lacking.contains(file));
        let names: BTreeSet<_> = withheld.iter().map(|file| file.to_string_lossy()).collect();
        Ok(Self {
            digest: digest::short(&json!([commit.id.to_string(), prepare, inputs, names])),
            commit: commit.clone(),
            prepare: prepare.map(str::to_owned),
            project_settings: code_list::project_settings(&files),
            withheld,
            spec_folder: suite.spec.folder.clone(),
            template: OnceLock::new(),
        })
    }

    /// It is `None` until the workdir has been built.
    pub fn template(&self) -> Option<&Template> {
        self.template.get()
    }

    /// Takes it from the cache, or else builds it and adds it there.
    pub async fn build(&self, services: &Services) -> Result<&Template> {
        if let Some(template) = self.template() {
            return Ok(template);
        }
        // Machines of several kinds may share a home.
        let key = format!("{}-{}-{}", self.digest, std::env::consts::OS, std::env::consts::ARCH);
        let slot = Slot::claim(&key).await.cannot("use the cache of workdirs")?;
        let template = match block_in_place(|| slot.find()) {
            Some(template) => template,
            None => self.build_anew(slot, services).await?,
        };
        Ok(self.template.get_or_init(|| template))
    }

    async fn build_anew(&self, slot: Slot, services: &Services) -> Result<Template> {
        let workspace = services.workspaces.for_side_call(None)?;
        let folder = &workspace.work;
        self.commit.write_to(folder, None).await?;
        withheld::remove(&self.withheld, folder).cannot("take the spec and the skills out of the workdir")?;
        fresh::start(folder).await?;
        if let Some(script) = &self.prepare {
            let command = workspace.hook_command("/bin/sh", &self.spec_folder).args(["-ec", script]);
            let output = command.output("", PREPARE_TIME_LIMIT).await.cannot("run `prepare`")?;
            if !output.succeeded() {
                let message = format!("`prepare` {} at {}", output.ending, self.commit.id.short());
                let said = output.last_words(&services.redactor, OUTPUT_BYTES);
                return Err(Error::environment(message).hint(if said.is_empty() {
                    "it printed nothing".to_owned()
                } else {
                    format!("its output ends:\n{said}")
                }));
            }
            withheld::remove_skills(folder).cannot("take the skills out of the workdir")?;
            fresh::settle(folder).await?;
        }
        block_in_place(|| slot.save(folder)).cannot("add the workdir to the cache")
    }
}

/// Builds each of `workdirs`, and shows the progress.
pub async fn build_all(workdirs: Vec<&Workdir>, services: &Services) -> Result<()> {
    if !workdirs.is_empty() {
        services.events.emit(Event::Planned { total: workdirs.len() as u64, what: "workdirs" });
    }
    for workdir in workdirs {
        let label = workdir.commit.id.short().to_owned();
        services.events.emit(Event::Started { label: label.clone() });
        workdir.build(services).await?;
        services.events.emit(Event::Finished { label, outcome: None, detail: String::new() });
    }
    Ok(())
}
