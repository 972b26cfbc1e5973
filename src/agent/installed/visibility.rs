//! What the model really sees of each skill: the agent is started against the scripted model, and
//! its first request is read. This costs nothing.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::Serialize;

use super::{Agent, Installation, Limits, Permit, SIDE_CALL_TIME, Services, Session};
use crate::agent::backend::Role;
use crate::agent::backend::listing::{Doubt, ListedSkill};
use crate::agent::rehearsal::{ScriptedModel, TurnInfo};
use crate::base::{Error, Result, host, json, text};
use crate::input::skill::Skill;

const MOST_REASONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Description {
    Whole,
    Cut,
    Absent,
}

#[derive(Debug, Serialize)]
pub struct Seen {
    pub name: String,
    pub listed: bool,
    pub description: Description,
    /// How many of the description's characters the model sees.
    pub shown_characters: usize,
    pub description_characters: usize,
    /// The part of the description that the model sees.
    pub shown: String,
    /// About what the entry adds to every request, at four characters a token.
    pub tokens: usize,
}

#[derive(Debug, Serialize)]
pub struct Visibility {
    pub skills: Vec<Seen>,
    /// The skills that are listed to the model but were not declared.
    pub undeclared: Vec<String>,
}

impl Seen {
    fn of(skill: &Skill, listing: &[ListedSkill]) -> Self {
        let entry = listing.iter().find(|entry| entry.name == **skill.name());
        let whole = text::squash(&skill.front.description);
        let listed = entry.map(|entry| text::squash(&entry.description)).unwrap_or_default();
        let pairs = whole.chars().zip(listed.trim_start_matches(['"', '\'']).chars());
        let same_start = pairs.take_while(|(a, b)| a == b).map(|(a, _)| a);
        let shown = if listed.contains(&whole) { whole.clone() } else { same_start.collect() };
        Self {
            name: skill.name().to_string(),
            listed: entry.is_some(),
            description: match shown.len() {
                0 => Description::Absent,
                length if length < whole.len() => Description::Cut,
                _ => Description::Whole,
            },
            shown_characters: shown.chars().count(),
            description_characters: whole.chars().count(),
            shown,
            tokens: entry.map_or(0, |entry| text::tokens(entry.size)),
        }
    }

    fn is_listed_as(&self, description: Description) -> bool {
        self.listed && self.description == description
    }

    /// What is amiss, as a sentence about `agent`.
    pub fn doubt(&self, agent: &str) -> Option<String> {
        let Self { name, shown_characters: shown, description_characters: all, .. } = self;
        match self.description {
            _ if !self.listed => Some(format!("{agent} does not offer `{name}` to the model")),
            Description::Whole => None,
            Description::Cut => {
                Some(format!("{agent} cuts the description of `{name}` after {shown} of its {all} characters"))
            }
            Description::Absent => Some(format!(
                "{agent} shows the model skill names only, so the description of `{name}` cannot affect activation"
            )),
        }
    }
}

pub async fn inspect(services: &Services, agent: &Agent, installation: &Installation) -> Result<Visibility> {
    agent.check_rehearsable()?;
    // How this turn goes, and which model answers it, says nothing of the attempts.
    let mut agent = Agent { breaker: Arc::default(), ..agent.clone() };
    agent.login.route.model = None;
    let agent = &agent;
    let (backend, scripted_model) = (agent.engine.backend, ScriptedModel::open(None).await?);
    let installation = Installation { servers: crate::input::mcp::Servers::new(), ..installation.clone() };
    let mut workspace = services.workspaces.for_side_call(installation.sandbox.clone())?;
    let endpoint = scripted_model.endpoint(backend, Role::Task, &installation.skills, None, Vec::new(), &workspace);
    let mut session =
        Session::open_in(Some(endpoint.clone()), services, agent, &installation, Role::Task, &[], &mut workspace)?;
    let turn = session.turn("Hello.", &TurnInfo::default(), Limits::new(&Permit::default(), SIDE_CALL_TIME)).await;
    session.close().await;
    let Some(request) = endpoint.first_request() else {
        let why = turn.reply.fault.map_or_else(|| "it sent no request".to_owned(), |fault| fault.detail);
        return Err(Error::environment(format!("cannot see what {} shows its model: {why}", agent.engine.name())));
    };
    let text: String = json::strings_in(&request).into_iter().flat_map(|(_, part)| [part, "\n"]).collect();
    let listing = backend.listed(&text, &installation.skills);
    let commands: Vec<_> = installation.plugins.iter().flat_map(|plugin| &plugin.commands).collect();
    let is_declared = |name: &String| {
        installation.skills.iter().any(|skill| skill.is_called(name))
            || commands.iter().any(|command| command.name == *name)
    };
    Ok(Visibility {
        skills: installation.skills.iter().map(|skill| Seen::of(skill, &listing)).collect(),
        undeclared: listing.iter().map(|entry| entry.name.clone()).filter(|name| !is_declared(name)).collect(),
    })
}

/// What the model sees of each installed skill. An agent is not started if its listing is known to be whole.
pub async fn shown(services: &Services, agent: &Agent, installation: &Installation) -> Result<Vec<Seen>> {
    let skills = &installation.skills;
    if !agent.facts().announces_skills || !agent.engine.backend.listing_doubts(skills, &agent.login).is_empty() {
        return Ok(inspect(services, agent, installation).await?.skills);
    }
    let whole = |skill: &Skill| {
        let (name, description) = (skill.name().to_string(), skill.front.description.clone());
        Seen::of(skill, &[ListedSkill { size: name.len() + description.len(), name, description, files: Vec::new() }])
    };
    Ok(skills.iter().map(whole).collect())
}

/// The reasons why the model may not see each declared skill's whole description. It refuses a run in which the agent
/// would drop a skill, since that would read as a skill which never fires.
pub async fn check(services: &Services, agent: &Agent, installation: &Installation) -> Result<Vec<Doubt>> {
    if !agent.facts().announces_skills && !installation.skills.is_empty() {
        return look(services, agent, installation).await;
    }
    let mut doubts = agent.engine.backend.listing_doubts(&installation.skills, &agent.login);
    // A doubt about many skills is about the listing's size, and only the agent knows which of them it leaves out.
    if let Some(doubt) = doubts.iter_mut().find(|doubt| doubt.skills.len() > 1)
        && let Ok(visibility) = inspect(services, agent, installation).await
    {
        doubt.why = how_much_fits(agent.engine.name(), &visibility.skills).unwrap_or_default();
        let left_out = visibility.skills.into_iter().filter(|seen| seen.is_listed_as(Description::Absent));
        doubt.skills = left_out.map(|seen| seen.name).collect();
    }
    doubts.retain(|doubt| !doubt.skills.is_empty());
    Ok(doubts)
}

/// Says how much of the descriptions of `skills` the model sees, unless it sees all. Each figure is measured, since an
/// agent's budget for them depends on the model.
pub fn how_much_fits(agent: &str, skills: &[Seen]) -> Option<String> {
    let count = |description| skills.iter().filter(|seen| seen.is_listed_as(description)).count();
    let (absent, cut) = (count(Description::Absent), count(Description::Cut));
    let listed = || skills.iter().filter(|seen| seen.listed);
    let shown: usize = listed().map(|seen| seen.shown_characters).sum();
    let whole: usize = listed().map(|seen| seen.description_characters).sum();
    if absent > 0 && shown == 0 {
        return Some(format!("{agent} shows this model only the names of the skills"));
    }
    (absent + cut > 0).then(|| {
        format!(
            "{} of {} descriptions do not fit ({absent} absent, {cut} cut): {agent} shows this model {shown} of their \
             {whole} characters",
            absent + cut,
            skills.len()
        )
    })
}

/// The doubts about one agent's listings as warnings: each if they are few, and otherwise one with the count.
pub fn warnings(agent: &str, doubts: &[Doubt]) -> Vec<String> {
    let reasons: IndexSet<_> = doubts.iter().map(|doubt| doubt.why.clone()).collect();
    if reasons.len() <= MOST_REASONS {
        return reasons.into_iter().collect();
    }
    let skills: IndexSet<_> = doubts.iter().flat_map(|doubt| &doubt.skills).collect();
    let (count, names) = (text::count(skills.len(), "skill"), text::excerpt(&text::list(skills), 200));
    vec![format!("{agent} hides all or part of the description of {count} ({names}). The first: {}", reasons[0])]
}

async fn look(services: &Services, agent: &Agent, installation: &Installation) -> Result<Vec<Doubt>> {
    let name = agent.engine.name();
    let visibility = match inspect(services, agent, installation).await {
        Ok(visibility) => visibility,
        Err(error) if services.scripted_model.is_some() => return Err(error),
        Err(error) => {
            services.events.warn(error.message);
            return Ok(Vec::new());
        }
    };
    for (seen, skill) in visibility.skills.iter().zip(&installation.skills) {
        if !seen.listed && !skill.is_for_users_only() && !agent.engine.backend.is_told_to_hide(skill) {
            return Err(Error::environment(format!("{name} did not pick up the skill `{}`", seen.name)).hint(format!(
                "`caliper validate {}` names the likely cause",
                text::shell_word(&host::shown(&skill.folder))
            )));
        }
    }
    if installation.customizations.is_none() && !visibility.undeclared.is_empty() {
        services
            .events
            .warn(format!("{name} also offers skills that are not declared: {}", text::list(&visibility.undeclared)));
    }
    Ok(visibility.skills.iter().filter_map(|seen| Some(Doubt::of(&seen.name, seen.doubt(name)?))).collect())
}
