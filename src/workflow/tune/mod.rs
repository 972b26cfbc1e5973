//! `caliper tune`: finds a better description for a skill, and proves it on prompts that played no part in that.
//!
//! [`search`] decides what is run. Each of its stages is an ordinary experiment, whose arms are the candidates.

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
pub mod write;

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::agent::backend::Engine;
use crate::agent::{Agent, Services, Team};
use crate::base::{Error, Result, text};
use crate::engine::grade::probe::EarlyEnd;
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Options, Plan, Subject, Variant, extras};
use crate::engine::schedule::Budget;
use crate::results::analysis::warnings::Warning;
use crate::results::record::Run;
use crate::results::record::tuning::{Proposal, Tuning};
use crate::results::store::Store;
use description::DescriptionTarget;
pub use request::TuningRequest;
use split::{Part, Split};

/// A tuning that is ready to start.
pub struct Tuner<'a> {
    pub split: Split,
    pub target: DescriptionTarget,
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
    /// Whatever can be refused is refused here. `suites` have been through [`description::gather::keep_useful`].
    pub async fn new(
        mut suites: Vec<Suite>,
        request: TuningRequest,
        services: Services,
        store: &'a Store,
        abandon: CancellationToken,
    ) -> Result<Self> {
        extras::leave_out_scaffolded(&mut suites, &request.options, &services.events)?;
        let (state_path, state) = request.state(&suites, services.scripted_model.is_some(), store)?;
        let options = Options { probe_steps: Some(state.probe_steps), groups_engines: true, ..request.options };
        let services = Arc::new(services);
        let (split, warnings) = description::prompts::split(suites, &state, options.engines.len(), &services.events)?;
        warnings.iter().for_each(|warning| services.events.warn(&warning.text));

        // A plan of all the prompts finds whatever is wrong with any of them.
        let suites = vec![Suite { early_end: EarlyEnd::AtAnyChoice, ..split.suite.clone() }];
        let variants = [vec![Variant::default()]];
        let whole = Plan::of_variants(suites, &variants, options.clone(), Arc::clone(&services), None, store).await?;
        whole.build_workdirs().await?;
        let arms = whole.experiment.arms;
        let Subject::Skill(skill) = &split.subject else { return Err(Error::input("there is no skill to tune")) };
        let target = DescriptionTarget::new(skill, &split.suite, &arms, &services).await?;
        let teams: Vec<_> = arms
            .into_iter()
            .map(|arm| Team { agent: arm.agent, judges: Vec::new(), user: arm.user.map(|user| user.agent) })
            .collect();
        let rewriter = match state.own_candidates.is_empty() {
            true => Some(find_rewriter(state.rewriter.as_deref(), &teams, &options, &services).await?),
            false => None,
        };
        let agents = teams.iter().flat_map(|team| team.user.iter().chain([&team.agent]));
        let budget = services.budget(options.ceiling, agents.chain(&rewriter))?;
        let (own, runs) = (target.own_candidates(&state.own_candidates, &services).await?, Vec::new());
        if !options.dry_run && !state.has_ended {
            store.check_room_for_tuning()?;
        }
        let [learning, held_out] = [Part::Learning, Part::HeldOut].map(|part| split.tasks(part).count());
        services.events.note(format!("{} to learn from, and {held_out} held out", text::count(learning, "prompt")));
        Ok(Self {
            split,
            target,
            state,
            own,
            runs,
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
        })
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
