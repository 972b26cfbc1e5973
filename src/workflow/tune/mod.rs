//! `caliper tune`: finds a better description, a better body or a shorter one, and proves it on tasks that played no
//! part in that.
//!
//! [`search`] decides what is run. Each of its stages is an ordinary experiment, whose arms are the candidates.

pub mod body;
pub mod description;
pub mod forecast;
pub mod outcome;
mod request;
mod rewriter;
pub mod search;
#[cfg(test)]
mod simulations;
pub mod split;
mod stages;
mod target;
mod write;

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::agent::backend::Engine;
use crate::agent::{Agent, Services, Team};
use crate::base::{Error, Result, text};
use crate::engine::grade::probe::EarlyEnd;
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Arm, Options, Plan, Subject, Variant, extras};
use crate::engine::schedule::Budget;
use crate::results::analysis::warnings::Warning;
use crate::results::record::Run;
use crate::results::record::tuning::{Change, Goal, Proposal, Tuning};
use crate::results::store::{self, Store};
use body::BodyTarget;
use description::DescriptionTarget;
pub use request::TuningRequest;
use split::{Part, Split};
use target::Target;

/// A tuning that is ready to start.
pub struct Tuner<'a> {
    pub split: Split,
    target: Target,
    pub state: Tuning,
    /// The user's candidates.
    own: Vec<Proposal>,
    /// The runs of the stages so far, each with its file.
    pub runs: Vec<(PathBuf, Run)>,
    pub warnings: Vec<Warning>,
    store: &'a Store,
    /// `None` until it is first saved.
    state_path: Option<PathBuf>,
    stages_begun: usize,
    options: Options,
    services: Arc<Services>,
    teams: Vec<Team>,
    /// `None` beside the user's candidates.
    rewriter: Option<Agent>,
    /// All the stages share this budget.
    budget: Budget,
    abandon: CancellationToken,
}

impl<'a> Tuner<'a> {
    /// Whatever can be refused is refused here. `suites` have been through the `keep_useful` of the target.
    pub async fn new(
        mut suites: Vec<Suite>,
        request: TuningRequest,
        services: Services,
        store: &'a Store,
        abandon: CancellationToken,
    ) -> Result<Self> {
        extras::leave_out_scaffolded(&mut suites, &request.options, &services.events)?;
        let (state_path, state) = request.state(&suites, services.scripted_model.is_some(), store)?;
        let (goal, is_of_body) = (state.goal, state.goal != Goal::Description);
        let options = Options {
            probe_steps: Some(state.probe_steps),
            groups_engines: true,
            compares_bodies: is_of_body,
            margin: goal.margin(),
            ..request.options
        };
        let split_tasks = if is_of_body { body::tasks::split } else { description::prompts::split };
        let (split, warnings) = split_tasks(suites, &state, options.engines.len(), &services.events)?;
        let services = Arc::new(services);
        warnings.iter().for_each(|warning| services.events.warn(&warning.text));

        // A plan of all the tasks finds whatever is wrong with any of them.
        let suites = vec![Suite { early_end: EarlyEnd::AtAnyChoice, ..split.suite.clone() }];
        let variants = [vec![Variant::default()]];
        let whole = Plan::of_variants(suites, &variants, options.clone(), Arc::clone(&services), None, store).await?;
        whole.build_workdirs().await?;
        let arms = whole.experiment.arms;
        let (target, own) = match &split.subject {
            Subject::Skill(skill) if !is_of_body => {
                let target = DescriptionTarget::new(skill, &split.suite, &arms, &services).await?;
                let own = target.own_candidates(&state.own_candidates, &services).await?;
                (Target::Description(target), own)
            }
            _ => {
                let mut target = BodyTarget::new(&split, goal, &services.redactor)?;
                let own = target
                    .own_candidates(&Vec::from_iter(state.own_candidates.iter().map(|it| store.root.join(it))))?;
                (Target::Body(target.into()), own)
            }
        };
        if request.writes {
            write::check_origin(&split.subject)?;
            target.files_to_write(None)?.iter().try_for_each(|(path, _)| store::check_writable(path))?;
        }
        let team_of = |arm: Arm| Team {
            agent: arm.agent,
            judges: arm.judge.map(|judge| judge.panel).unwrap_or_default(),
            user: arm.user.map(|user| user.agent),
        };
        let teams: Vec<_> = arms.into_iter().map(team_of).collect();
        let rewriter = match state.own_candidates.is_empty() {
            true => Some(find_rewriter(state.rewriter.as_deref(), &teams, &options, &services).await?),
            false => None,
        };
        let agents = teams.iter().flat_map(|team| team.user.iter().chain(&team.judges).chain([&team.agent]));
        let budget = services.budget(options.ceiling, agents.chain(&rewriter))?;
        if !options.dry_run && !state.has_ended {
            store.check_room_for_tuning()?;
        }
        let [learning, held_out] = [Part::Learning, Part::HeldOut].map(|part| split.tasks(part).count());
        services.events.note(format!("{} to learn from, and {held_out} held out", text::count(learning, goal.unit())));
        let mut tuner = Self {
            split,
            target,
            state,
            own,
            runs: Vec::new(),
            warnings,
            store,
            state_path,
            stages_begun: 0,
            options,
            services,
            teams,
            rewriter,
            budget,
            abandon,
        };
        if request.writes && !tuner.options.resume {
            tuner.take_up_earlier_win().await;
        }
        Ok(tuner)
    }

    /// Makes `change` in the user's own files, and tells which those are.
    pub fn write(&self, change: &Change) -> Result<Vec<PathBuf>> {
        let files = self.target.files_to_write(Some(change))?;
        write::all(&files)?;
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }
}

async fn find_rewriter(named: Option<&str>, teams: &[Team], options: &Options, services: &Services) -> Result<Agent> {
    let named: Option<Engine> = named.map(str::parse).transpose().map_err(Error::input)?;
    let engine = named.as_ref().unwrap_or(&teams[0].agent.engine);
    Ok(match teams.iter().find(|team| team.agent.engine == *engine) {
        Some(team) => team.agent.clone(),
        None => services.find_team(engine, &[], None, (!options.dry_run).then_some(options.timeout())).await?.agent,
    })
}
