//! `caliper doctor`: the state of each agent CLI, and what its model would see of some skills.

use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::agent::backend::{self, Cause, Engine, version};
use crate::agent::visibility::{self, Seen};
use crate::agent::{Agent, Installation, Services};
use crate::base::Error;

/// Some of these CLIs take seconds of CPU and half a gigabyte to start.
const AT_ONCE: usize = 3;

#[derive(Default, Serialize)]
pub struct AgentStatus {
    pub backend: &'static str,
    pub installed: bool,
    pub path: Option<PathBuf>,
    pub version: Option<String>,
    pub tested_version: Option<&'static str>,
    pub is_tested_version: bool,
    /// Whether there are credentials. No provider is asked whether it accepts them.
    pub logged_in: bool,
    pub login: Option<String>,
    /// What to do if it is not installed or not logged in.
    pub advice: Option<String>,
    pub skills: Vec<Seen>,
    pub undeclared: Vec<String>,
    /// What is wrong with its profile, or why it could not be asked about the skills.
    pub error: Option<String>,
}

pub async fn examine(services: &Services, engines: &[Engine], installation: Option<&Installation>) -> Vec<AgentStatus> {
    stream::iter(engines).map(|engine| examine_one(services, engine, installation)).buffered(AT_ONCE).collect().await
}

/// A status for each of the user's profiles that cannot be read.
pub fn broken_profiles() -> impl Iterator<Item = AgentStatus> {
    let status =
        |(backend, error): (_, &Error)| AgentStatus { backend, error: Some(error.to_line()), ..Default::default() };
    backend::broken_profiles().map(status)
}

async fn examine_one(services: &Services, engine: &Engine, installation: Option<&Installation>) -> AgentStatus {
    let facts = engine.backend.facts();
    let advice = |error: Error| Some(error.to_line());
    let mut status =
        AgentStatus { backend: facts.name, tested_version: facts.tested_version, ..AgentStatus::default() };
    let agent = match Agent::find(engine, services).await {
        Ok(agent) => agent,
        Err(error) => return AgentStatus { advice: advice(error), ..status },
    };
    let version = version::number(&agent.version).unwrap_or(&agent.version);
    status.installed = true;
    status.is_tested_version = Some(version) == facts.tested_version;
    status.version = Some(version.to_owned());
    status.path = Some(agent.program.clone());
    if let Err(error) = agent.check_version() {
        return AgentStatus { error: installation.map(|_| error.message.clone()), advice: advice(error), ..status };
    }
    let login = agent.log_in(services, None).await.inspect_err(|error| status.advice = Some(error.to_line()));
    let login = login.unwrap_or_default();
    status.login = login.source.clone();
    match agent.check_connection(login, services).await {
        Err(fault) if fault.cause != Cause::LoggedOut => {
            status.error = Some(format!("{} does not open a session: {}", facts.name, fault.detail));
        }
        Err(fault) if status.login.take().is_some() => {
            status.advice = Some(format!("{} is not logged in ({}): {}", facts.name, fault.detail, facts.log_in));
        }
        _ => {}
    }
    status.logged_in = status.login.is_some();
    if let Some(installation) = installation.filter(|_| status.error.is_none()) {
        match visibility::inspect(services, &agent, installation).await {
            Ok(seen) => (status.skills, status.undeclared) = (seen.skills, seen.undeclared),
            Err(error) => status.error = Some(error.message),
        }
    }
    status
}
