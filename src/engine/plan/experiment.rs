//! All the arms of one command.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;

use super::arm::{ArmBuilder, LoadedSpec};
use super::installation::{self, Installer};
use super::suite::Suite;
use super::task::TaskLoader;
use super::variant::{self, Variant};
use super::{Arm, Options, extras, resume, reuse, sandbox, secrets, support, workdir};
use crate::agent::{Services, Team};
use crate::base::{Error, Result, host, text};
use crate::engine::grade::assert;
use crate::engine::schedule::Budget;
use crate::results::analysis::{experiment, sections};
use crate::results::record::Run;
use crate::results::store::Store;
use crate::sys::process;

pub struct Experiment {
    pub services: Arc<Services>,
    pub options: Options,
    /// The arms are ordered by spec and then by engine, and each base comes before the arms that it is compared with.
    pub arms: Vec<Arm>,
}

/// An experiment that is ready to start.
pub struct Plan {
    pub experiment: Experiment,
    pub budget: Budget,
    /// Each arm's run, which starts with the attempts that need not be paid for again.
    pub runs: Vec<Run>,
    /// While these are open, no other command can resume the same runs.
    pub claims: Vec<File>,
}

impl Plan {
    /// What needs no CLI is checked first, so that a slip is refused at once.
    pub async fn new(mut suites: Vec<Suite>, mut options: Options, services: Services, store: &Store) -> Result<Self> {
        if options.resume {
            resume::adopt_scope(&mut options, &mut suites, store, services.scripted_model.is_some())?;
        }
        extras::leave_out_scaffolded(&mut suites, &options, &services.events)?;
        let variants = variant::of_each(&suites, &options, &services).await?;
        let mut plan = Self::of_variants(suites, &variants, options, Arc::new(services), None, store).await?;
        plan.take_what_is_paid_for(store)?;
        plan.build_workdirs().await?;
        Ok(plan)
    }

    /// Builds the workdirs of the attempts that are to be made, so that one which cannot be built stops the command
    /// before anything is spent.
    pub async fn build_workdirs(&self) -> Result<()> {
        let Experiment { services, options, arms } = &self.experiment;
        let mut workdirs = IndexMap::new();
        for (arm, run) in arms.iter().zip(&self.runs).filter(|_| !options.dry_run) {
            let wanted = run.open_slots().into_iter().filter_map(|(task, _)| arm.tasks[task].loaded.workdir.as_deref());
            workdirs.extend(wanted.map(|workdir| (&workdir.digest, workdir)));
        }
        workdir::build_all(workdirs.into_values().collect(), services).await
    }

    /// A plan with the `variants` of each suite and no attempts. `teams` are found, unless they are given.
    pub async fn of_variants(
        suites: Vec<Suite>,
        variants: &[Vec<Variant>],
        mut options: Options,
        services: Arc<Services>,
        teams: Option<&[Team]>,
        store: &Store,
    ) -> Result<Self> {
        let has_several = suites.len() > 1;
        let in_spec = |suite: &Suite, error: Error| {
            if has_several { error.within(&host::shown(&suite.spec.path)) } else { error }
        };

        let (mut installer, mut drafts) = (Installer::default(), Vec::new());
        for (spec, suite) in suites.iter().enumerate() {
            support::refuse_missing_programs(&suite.spec).map_err(|error| in_spec(suite, error))?;
            for (team, engine) in options.engines.iter().enumerate() {
                for variant in &variants[spec] {
                    let installation = installer.prepare(suite, engine, variant, &options, &services);
                    drafts.push((spec, team, variant, installation.map_err(|error| in_spec(suite, error))?));
                }
            }
        }
        let installations: Vec<_> = drafts.iter().map(|(.., installation)| installation).collect();
        secrets::learn(&suites, &installations, &services.redactor).await;
        // `setup` and the agent last until an attempt's assert or cleanup ends, and a judge runs beside them.
        // So may a turn's process, for the jobs that it left.
        let of_tasks = suites.iter().flat_map(|suite| &suite.spec.tasks).map(|task| task.later.max_turns);
        let turns = suites.iter().flat_map(|suite| &suite.decay).map(|decay| decay.script.turns).chain(of_tasks).max();
        options.workers = process::room_for(
            options.workers,
            3 + turns.unwrap_or(1),
            2 * (drafts.len() as u64 - 1),
            &services.events,
        )?;

        let pythons = async {
            let mut pythons: Vec<Option<PathBuf>> = Vec::new();
            for suite in &suites {
                let python = assert::prepare(&suite.spec.tasks, &suite.spec.folder).await;
                pythons.push(python.map_err(|error| in_spec(suite, error))?);
            }
            Ok::<_, Error>(pythons)
        };
        let teams = async {
            match teams {
                Some(known) => Ok(known.to_vec()),
                None => find_teams(&suites, &options, &services).await,
            }
        };
        let (pythons, teams) = tokio::join!(pythons, teams);
        let (pythons, teams) = (pythons?, teams?);
        let agents = teams.iter().flat_map(|team| [&team.agent].into_iter().chain(&team.judges).chain(&team.user));
        let budget = services.budget(options.ceiling, agents)?;

        let private = sandbox::private_paths(&suites, variants);
        let (mut loader, mut specs, mut dealt) = (TaskLoader::new(&options, &services)?, Vec::new(), 0);
        for ((mut suite, python), variants) in suites.into_iter().zip(pythons).zip(variants) {
            suite.other_versions = variants.iter().filter_map(|variant| variant.replacement.clone()).collect();
            let script_sandbox = sandbox::for_scripts(&suite, python.as_deref(), &services).await?;
            let tasks = loader.load(&mut suite).await.map_err(|error| in_spec(&suite, error))?;
            let shard_offset = if options.shard.is_some() { dealt } else { 0 };
            dealt += tasks.len() as u64 * u64::from(options.k());
            specs.push(LoadedSpec {
                saved_as: suite.saved_as(store),
                suite,
                tasks,
                python,
                script_sandbox,
                shard_offset,
            });
        }
        let mut builder = ArmBuilder::new(&services, &options, &specs);
        let spec_of_arm: Vec<_> = drafts.iter().map(|(spec, ..)| *spec).collect();
        for (spec, team, variant, installation) in drafts {
            support::warn_of_withheld_variables(&teams[team].agent, &installation, &specs[spec], &services);
            builder.add(&specs[spec], variant, installation, &teams[team]);
        }
        let ArmBuilder { arms, runs, .. } = builder;
        let mut plan = Self { experiment: Experiment { services, options, arms }, budget, runs, claims: Vec::new() };
        plan.check(private).await?;
        // These were shown as the specs were read.
        for (run, spec) in plan.runs.iter_mut().zip(spec_of_arm) {
            run.warnings.extend(specs[spec].suite.spec.caveats.iter().cloned());
        }
        Ok(plan)
    }

    /// Names the arms, and makes the checks that need all of them.
    async fn check(&mut self, private: Vec<PathBuf>) -> Result<()> {
        let (Experiment { services, options, arms }, runs) = (&mut self.experiment, &self.runs);
        for (arm, run) in arms.iter_mut().zip(runs) {
            arm.name = experiment::arm_name(&run.meta, runs);
            for warning in &run.warnings {
                services.events.warn(format!("{}: {warning}", experiment::spec_name(&run.meta, runs)));
            }
            for task in &arm.tasks {
                let scored = task.loaded.task.checks.iter().filter(|check| check.weight != Some(0.0));
                for why in
                    scored.filter_map(|check| arm.why_foreign(task, check).or(arm.why_impossible(task, check, &[])))
                {
                    services
                        .events
                        .warn(format!("{why}, so a check of `{}` can give no verdict", task.record.task_name));
                }
            }
        }
        for warning in experiment::unlike_judges(runs).into_iter().chain(sections::out_of_reach(runs)) {
            services.events.warn(warning);
        }
        if let Some(why) = options.gate.unanswerable(runs).filter(|_| !options.only_changed) {
            return Err(Error::environment(why));
        }
        sandbox::confine(arms, private, services).await?;
        installation::check_visibility(arms, &mut self.runs, options.workers, services).await
    }

    fn take_what_is_paid_for(&mut self, store: &Store) -> Result<()> {
        let Experiment { services, options, arms } = &self.experiment;
        if options.resume {
            let mut runs = Run::nest_controls(std::mem::take(&mut self.runs));
            self.claims = resume::resume_all(&mut runs, store)?;
            let resumed = match &runs[..] {
                [only] => only.meta.id.clone().unwrap_or_default(),
                runs => format!("{} of {} runs", self.claims.len(), runs.len()),
            };
            self.runs = runs.into_iter().flat_map(Run::unnest).collect();
            arms.iter().zip(&mut self.runs).for_each(|(arm, run)| resume::reopen_timeouts(arm, run));
            let to_run = arms.iter().zip(&self.runs).filter(|(arm, _)| arm.duplicate_of.is_none());
            let left = text::count(to_run.map(|(_, run)| run.open_slots().len()).sum::<usize>(), "attempt");
            services.events.note(format!("resuming {resumed}, with {left} to go"));
        }
        if options.reuse {
            reuse::adopt_plan(&mut self.runs, store, &services.events);
            let mut count = 0;
            for (arm, run) in arms.iter().zip(&mut self.runs).filter(|(arm, _)| arm.duplicate_of.is_none()) {
                count += reuse::reuse(arm, run, store, &services.events);
            }
            if !options.dry_run {
                services.events.note(format!("reusing {} from earlier runs", text::count(count, "attempt")));
            }
        }
        Ok(())
    }
}

/// Finds each engine's CLI and login once, however many arms it has.
async fn find_teams(suites: &[Suite], options: &Options, services: &Services) -> Result<Vec<Team>> {
    let tasks = || suites.iter().flat_map(|suite| &suite.spec.tasks);
    let longest = tasks().map(|task| task.timeout.unwrap_or(options.timeout())).max().filter(|_| !options.dry_run);
    let is_judged = suites.iter().any(|suite| suite.spec.tasks.iter().any(|task| suite.is_judged(task)));
    let has_user = tasks().any(|task| task.later.simulated() > 0);
    let mut teams = Vec::new();
    for engine in &options.engines {
        let own =
            if suites.iter().any(|suite| suite.decay.is_some()) { engine.plain().for_decay() } else { engine.plain() };
        let judges = if options.judges.is_empty() { &[own][..] } else { &options.judges };
        let user = has_user.then(|| options.user.as_ref().unwrap_or(&judges[0]));
        teams.push(services.find_team(engine, if is_judged { judges } else { &[] }, user, longest).await?);
    }
    Ok(teams)
}
