use std::path::{Path, PathBuf};

use super::Status;
use super::output::{self, PlainFormat};
use super::runtime::Signals;
use crate::agent::{Installation, Services};
use crate::analysis::gate::Ruling;
use crate::backend::{self, Engine};
use crate::diagnostic::Problems;
use crate::doctor;
use crate::error::{Error, Result};
use crate::plan::suite::{self, Suite};
use crate::report::progress::Progress;
use crate::report::view;
use crate::skill::{self, AnswerKey, Origin, Skill};

#[derive(clap::Args)]
pub struct Args {
    /// Start each agent against a scripted model, for free, and show what it lists of these skills
    #[arg(value_name = "SPEC|SKILL")]
    target: Option<PathBuf>,
    /// Examine only this BACKEND[:MODEL]; repeatable
    #[arg(short, long, value_name = "ENGINE")]
    model: Vec<Engine>,
    /// How to print the findings
    #[arg(short, long, value_enum, default_value_t)]
    format: PlainFormat,
}

async fn installation(path: &Path) -> Result<Installation> {
    let mut problems = Problems::default();
    let skills = if path.is_dir() || skill::is_markdown(path) {
        Skill::load(path, Origin::Path, &AnswerKey::default(), None, &mut problems).map(|skill| vec![skill])
    } else if let Some(spec) = suite::read_spec(path, None, &mut problems) {
        Some(Suite::fetch(spec, &[], &mut problems).await.skills)
    } else {
        None
    };
    Ok(Installation { skills: output::accepted(skills, &problems, path)?, ..Installation::default() })
}

impl Args {
    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let all = backend::ALL.map(|backend| Engine { backend, model: None });
        let engines = if self.model.is_empty() { &all[..] } else { &self.model };
        let examine = async {
            let installation = if let Some(path) = &self.target { Some(installation(path).await?) } else { None };
            let services = Services::new(None, false, Progress::default().events(), signals.stop.child_token())?;
            Ok(doctor::examine(&services, engines, installation.as_ref()).await)
        };
        let checkups = signals.unless_stopped(examine).await?;
        self.format.print(&serde_json::json!({ "agents": checkups }), || view::doctor::document(&checkups))?;

        let seen = checkups.iter().flat_map(|checkup| checkup.skills.iter().map(move |skill| (checkup.backend, skill)));
        let invisible: Vec<_> =
            seen.filter(|(_, skill)| !skill.listed).filter_map(|(agent, skill)| skill.doubt(agent)).collect();
        if !invisible.is_empty() {
            return Ok(Status::of_ruling(Ruling::Missed(invisible.join("; "))));
        }
        if self.target.is_some() && !checkups.iter().any(|checkup| checkup.installed) {
            return Err(Error::environment("no agent CLI is installed to show the skills to"));
        }
        Ok(if checkups.iter().any(|checkup| checkup.error.is_some()) { Status::Unclean } else { Status::Done })
    }
}
