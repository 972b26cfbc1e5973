use std::path::PathBuf;

use super::output::{self, PlainFormat};
use super::runtime::Signals;
use super::{Status, flags};
use crate::agent::backend::{self, Engine};
use crate::agent::{Installation, Services};
use crate::base::{Error, Result};
use crate::engine::plan::code_list::CodeList;
use crate::engine::plan::collection::Collection;
use crate::report::progress::Progress;
use crate::report::{Depth, view};
use crate::results::analysis::gate::GateResult;
use crate::results::store::Store;
use crate::sys::workspace::isolation::Choice;
use crate::workflow::doctor;

const MOST_NAMED: usize = 3;

#[derive(clap::Args)]
#[command(mut_arg("neighbours", |flag| flag.requires("paths")))]
pub struct Args {
    /// Start each agent against a scripted model, for free, and show what it lists of the skills in these specs and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    also: flags::Neighbours,
    #[arg(help = "Examine only this BACKEND[:MODEL]; repeatable, or a comma list")]
    #[arg(short, long, value_name = "ENGINE", value_delimiter = ',')]
    model: Vec<Engine>,
    #[command(flatten)]
    sandbox: flags::Sandbox,
    /// How to print the findings
    #[arg(short, long, value_enum, default_value_t)]
    format: PlainFormat,
    /// List all the code that a run would execute, in full
    #[arg(short, long)]
    verbose: bool,
}

impl Args {
    /// All the skills together, as a user of the whole collection would have them, and what a run could execute.
    async fn installation(&self) -> Result<(Installation, CodeList)> {
        let mut collection = Collection::read_for_skills(&self.paths).await;
        collection.add_neighbours(&self.also.neighbours)?;
        let installation = collection.everything();
        let checked = collection.finish();
        output::show(&collection.problems);
        let executes = CodeList::of_collection(&collection.suites, &installation).await;
        checked.map(|()| (installation, executes))
    }

    /// With no skills to show, no model is asked and nothing of a stranger's runs. So that much can do without a sandbox.
    async fn services(&self, signals: &Signals) -> Result<Services> {
        let (project, events) = (Store::discover()?.root, Progress::default().events());
        let with = |choice| Services::new(None, choice, &project, false, events.clone(), signals.stop.child_token());
        match with(self.sandbox.choice()?).await {
            Err(error) if self.paths.is_empty() => {
                output::warn(&error.message, error.hint.as_deref());
                with(Choice::Off).await
            }
            services => services,
        }
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let all = Vec::from_iter(backend::all().map(|backend| Engine { backend, model: None }));
        let engines = &flags::distinct(if self.model.is_empty() { &all } else { &self.model });
        let read = if self.paths.is_empty() { None } else { Some(signals.unless_stopped(self.installation()).await?) };
        let (mut installation, executes) = read.unzip();
        let executes = executes.unwrap_or_default();
        let examine = async {
            let services = self.services(signals).await?;
            if let Some(installation) = &mut installation {
                installation.sandbox =
                    services.sandbox_without(installation.sources()).map(|it| installation.widen(&it));
            }
            Ok((services.isolation(), doctor::examine(&services, engines, installation.as_ref()).await))
        };
        let (isolation, mut agents) = signals.unless_stopped(examine).await?;
        agents.extend(doctor::broken_profiles().filter(|_| self.model.is_empty()));
        let data = serde_json::json!({ "isolation": isolation, "agents": agents, "executes": executes });
        let depth = if self.verbose { Depth::Verbose } else { Depth::Summary };
        self.format
            .print(&data, || view::code_list::after(view::doctor::document(&agents, isolation), &executes, depth))?;

        let seen = agents.iter().flat_map(|status| status.skills.iter().map(move |skill| (status.backend, skill)));
        let invisible: Vec<_> =
            seen.filter(|(_, skill)| !skill.listed).filter_map(|(backend, skill)| skill.doubt(backend)).collect();
        if !invisible.is_empty() {
            let mut why = invisible[..invisible.len().min(MOST_NAMED)].join("; ");
            if invisible.len() > MOST_NAMED {
                why += &format!("; and {} more", invisible.len() - MOST_NAMED);
            }
            return Ok(Status::of_gate(GateResult::Missed(why)));
        }
        if !self.paths.is_empty() && !agents.iter().any(|status| status.installed) {
            return Err(Error::environment("no agent CLI is installed to show the skills to"));
        }
        Ok(if agents.iter().any(|status| status.error.is_some()) { Status::Unclean } else { Status::Done })
    }
}
