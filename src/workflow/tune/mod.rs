//! `caliper tune`: finds a better description for a skill, and proves it on prompts that played no part in that.
//!
//! [`search`] decides what is run. Each of its stages is an ordinary experiment, whose arms are the candidates.

pub mod edit;
mod fit;
pub mod forecast;
pub mod gather;
pub mod outcome;
pub mod prompts;
mod rewriter;
pub mod search;
#[cfg(test)]
mod simulations;
mod stages;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::agent::backend::Engine;
use crate::agent::{Services, Team};
use crate::base::{Error, Result, digest, text};
use crate::engine::grade::probe::EarlyEnd;
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Options, Plan, Variant, extras};
use crate::engine::schedule::Budget;
use crate::results::analysis::warnings::Warning;
use crate::results::record::Run;
use crate::results::record::tuning::{Proposal, Tuning};
use crate::results::store::{self, Store};
use fit::ListingRoom;
use prompts::{Part, Prompts};
use rewriter::Rewriter;

const DEFAULT_CAP: u32 = 10;
const DEFAULT_PROBE_STEPS: u32 = 3;

/// What the flags ask for. What is `None` or empty is that of the tuning being resumed, or else the default.
pub struct TuningRequest {
    /// The options that every stage runs with.
    pub options: Options,
    pub seed: Option<u64>,
    pub candidates: Vec<String>,
    pub rewriter: Option<Engine>,
}

/// A tuning that is ready to start.
pub struct Tuner<'a> {
    pub prompts: Prompts,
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
    rewriter: Option<Rewriter>,
    fit: ListingRoom,
    /// All the stages share this budget.
    budget: Budget,
    abandon: CancellationToken,
}

impl TuningRequest {
    /// The state to start from, with its file if it is being resumed.
    fn state(&self, suites: &[Suite], is_rehearsal: bool, store: &Store) -> Result<(Option<PathBuf>, Tuning)> {
        let Self { options, seed, candidates, rewriter } = self;
        // A tuning is known by its specs with `activates`, if it has any.
        let labelled = suites.partition_point(gather::has_labels);
        let suites = if labelled > 0 { &suites[..labelled] } else { suites };
        let skills: Vec<_> = suites.iter().map(Suite::name).collect();
        let specs: Vec<_> =
            suites.iter().map(|suite| store.spec_path(&suite.spec.path).display().to_string()).collect();
        let engines: Vec<_> = options.engines.iter().map(ToString::to_string).collect();
        let subject = digest::short(&json!([specs, skills, engines, is_rehearsal]));
        let original =
            suites.first().and_then(Suite::skill_under_test).map(|it| it.front.description.clone()).unwrap_or_default();
        let (path, mut state) = if options.resume {
            let none = || {
                Error::input(format!("there is no tuning of this skill on {} to resume", text::list(&engines)))
                    .hint("give the same -m and --rehearse as before, or run it without --resume")
            };
            store.latest_tuning(&subject)?.map(|(path, state)| (Some(path), state)).ok_or_else(none)?
        } else {
            let state = Tuning {
                schema_version: store::SCHEMA_VERSION,
                subject,
                original: original.clone(),
                seed: seed.unwrap_or(0),
                takes_all_tests: true,
                k: DEFAULT_CAP,
                probe_steps: DEFAULT_PROBE_STEPS,
                own_candidates: candidates.clone(),
                ..Tuning::default()
            };
            (None, state)
        };
        let changes = [
            ("the description", original != state.original),
            ("--seed", seed.is_some_and(|seed| seed != state.seed)),
            ("--candidate", !candidates.is_empty() && *candidates != state.own_candidates),
        ];
        if let Some((what, _)) = changes.iter().find(|(_, has_changed)| *has_changed) {
            return Err(Error::input(format!("cannot resume: {what} changed")).hint(stages::HOW_TO_START_ANEW));
        }
        (state.k, state.probe_steps) = (options.k.unwrap_or(state.k), options.probe_steps.unwrap_or(state.probe_steps));
        state.held_out_steps = options.probe_steps.or(state.held_out_steps);
        state.rewriter = rewriter.as_ref().map(ToString::to_string).or(state.rewriter);
        Ok((path, state))
    }
}

impl<'a> Tuner<'a> {
    /// Whatever can be refused is refused here. `suites` have been through [`gather::keep_useful`].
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
        let (prompts, services) = (Prompts::new(suites, &state, &services.events)?, Arc::new(services));
        let warnings = prompts.check(state.k, options.engines.len())?;
        warnings.iter().for_each(|warning| services.events.warn(&warning.text));

        // A plan of all the prompts finds whatever is wrong with any of them.
        let suites = vec![Suite { early_end: EarlyEnd::AtAnyChoice, ..prompts.suite.clone() }];
        let variants = [vec![Variant::default()]];
        let whole = Plan::of_variants(suites, &variants, options.clone(), Arc::clone(&services), None, store).await?;
        whole.build_workdirs().await?;
        let arms = whole.experiment.arms;
        let fit = ListingRoom::new(&prompts.skill, &arms, &services).await?;
        let teams: Vec<_> = arms
            .into_iter()
            .map(|arm| Team { agent: arm.agent, judges: Vec::new(), user: arm.user.map(|user| user.agent) })
            .collect();
        let rewriter = match state.own_candidates.is_empty() {
            true => Some(find_rewriter(state.rewriter.as_deref(), &teams, &fit, &options, &services).await?),
            false => None,
        };
        let agents = teams.iter().flat_map(|team| team.user.iter().chain([&team.agent]));
        let budget = services.budget(options.ceiling, agents.chain(rewriter.iter().map(|it| &it.agent)))?;
        let (own, runs) = (check_own_candidates(&state.own_candidates, &prompts, &fit, &services).await?, Vec::new());
        if !options.dry_run && !state.has_ended {
            store.check_room_for_tuning()?;
        }
        let [learning, held_out] = [Part::Learning, Part::HeldOut].map(|part| prompts.tasks(part).count());
        services.events.note(format!("{} to learn from, and {held_out} held out", text::count(learning, "prompt")));
        Ok(Self {
            prompts,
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
            fit,
            budget,
            abandon,
        })
    }
}

async fn find_rewriter(
    named: Option<&str>,
    teams: &[Team],
    fit: &ListingRoom,
    options: &Options,
    services: &Services,
) -> Result<Rewriter> {
    let named: Option<Engine> = named.map(str::parse).transpose().map_err(Error::input)?;
    let engine = named.as_ref().unwrap_or(&teams[0].agent.engine);
    let agent = match teams.iter().find(|team| team.agent.engine == *engine) {
        Some(team) => team.agent.clone(),
        None => services.find_team(engine, &[], None, (!options.dry_run).then_some(options.timeout())).await?.agent,
    };
    Ok(Rewriter { agent, time_limit: options.timeout(), room: fit.room(services).await? })
}

/// Refuses a candidate of the user's that is not valid or does not fit.
async fn check_own_candidates(
    candidates: &[String],
    prompts: &Prompts,
    fit: &ListingRoom,
    services: &Services,
) -> Result<Vec<Proposal>> {
    let mut proposals = Vec::new();
    for (number, description) in (1..).zip(candidates) {
        if let Some(flaw) = fit.flaw(description, services).await? {
            let start = text::excerpt(description, 40);
            return Err(Error::input(format!("candidate {number}, \"{start}\", cannot be tried: {flaw}")));
        }
        let is_original = *description == text::squash(&prompts.skill.front.description);
        proposals.push(Proposal {
            description: description.clone(),
            unfit: is_original.then(|| "it is the original".into()),
        });
    }
    Ok(proposals)
}
