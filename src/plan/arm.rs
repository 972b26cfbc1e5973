//! Everything that can be decided, or refused, before the first attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;

use super::Options;
use super::task::{self, PlannedTask, TaskLoader, TaskPlanner};
use crate::agent::{Agent, Customizations, Installation, Services, visibility};
use crate::backend::Facts;
use crate::error::{Error, Result};
use crate::grade::activation::Candidate;
use crate::grade::assert;
use crate::grade::cheat::Forbidden;
use crate::grade::judge::{self, Judge};
use crate::pattern::Pattern;
use crate::plan::suite::Suite;
use crate::record::{ERA, Meta, Run, ScriptUsed, Snapshot};
use crate::redact::Redactor;
use crate::schedule::{Budget, Kind};
use crate::skill::{Origin, Skill};
use crate::spec::{SkillSource, Spec, Task};
use crate::store::Store;
use crate::sys::{host, process};
use crate::{text, variables};

/// A run that is ready to start.
pub struct Job {
    pub services: Services,
    pub options: Options,
    pub agent: Agent,
    pub judge: Option<Judge>,
    pub installation: Installation,
    pub tasks: Vec<PlannedTask>,
    pub candidates: Vec<Candidate>,
    pub forbidden: Forbidden,
    pub python: Option<PathBuf>,
    pub spec_folder: PathBuf,
}

#[derive(Default)]
struct Ablation {
    skills: BTreeSet<String>,
    servers: BTreeSet<String>,
}

impl Ablation {
    fn new(asked: &[String], skills: &[String], servers: &[String]) -> Result<Self> {
        let mut ablation = Self::default();
        for written in asked {
            let skill =
                Some(written.strip_prefix("skill:").unwrap_or(written).to_owned()).filter(|name| skills.contains(name));
            let server =
                Some(written.strip_prefix("mcp:").unwrap_or(written).to_owned()).filter(|name| servers.contains(name));
            match (skill, server) {
                (Some(skill), None) => ablation.skills.insert(skill),
                (None, Some(server)) => ablation.servers.insert(server),
                (Some(_), Some(_)) => {
                    return Err(Error::input(format!("`{written}` is both a skill and an MCP server"))
                        .hint(format!("write skill:{written} or mcp:{written}")));
                }
                (None, None) => {
                    let declared: Vec<_> =
                        skills.iter().cloned().chain(servers.iter().map(|name| format!("mcp:{name}"))).collect();
                    let hint =
                        text::suggest(written, &declared.iter().map(String::as_str).collect::<Vec<_>>(), "declared");
                    return Err(
                        Error::input(format!("cannot ablate `{written}`: the spec does not declare it")).hint(hint)
                    );
                }
            };
        }
        Ok(ablation)
    }

    fn names(&self) -> Vec<String> {
        let names: BTreeSet<_> =
            self.skills.iter().cloned().chain(self.servers.iter().map(|name| format!("mcp:{name}"))).collect();
        names.into_iter().collect()
    }
}

/// The tasks whose id is one of `patterns`, or whose name holds or matches one.
fn select(tasks: Vec<Task>, patterns: &[String]) -> Result<Vec<Task>> {
    let mut chosen = vec![patterns.is_empty(); tasks.len()];
    for written in patterns {
        let glob = fancy_regex::escape(written).replace("\\*", ".*").replace("\\?", ".");
        let readings = [format!("(?i){glob}"), format!("(?i){written}")].map(|reading| Pattern::new(&reading).ok());
        // It is a regular expression only if it finds nothing as plain text with wildcards.
        let found = readings.iter().flatten().map(|pattern| {
            (0..tasks.len())
                .filter(|&index| tasks[index].id == *written || pattern.occurs_in(&tasks[index].name))
                .collect::<Vec<_>>()
        });
        let found = found.into_iter().find(|found| !found.is_empty()).ok_or_else(|| {
            let names = text::list(tasks.iter().map(|task| &task.name.value));
            Error::input(format!("--task `{written}` matches no task"))
                .hint(format!("the tasks are: {}", text::excerpt(&names, 600)))
        })?;
        found.into_iter().for_each(|index| chosen[index] = true);
    }
    Ok(tasks.into_iter().zip(chosen).filter_map(|(task, chosen)| chosen.then_some(task)).collect())
}

fn refuse_unsupported(facts: &Facts, installation: &Installation, tasks: &[Task], options: &Options) -> Result<()> {
    let name = facts.name;
    let lacking = installation.servers.iter().find(|(_, server)| !facts.transports.contains(&server.transport));
    let refusal = if let Some((server, config)) = lacking {
        format!(
            "{name} cannot reach the MCP server `{server}` over {}; it has {}",
            config.transport,
            text::list(facts.transports)
        )
    } else if let Some(task) = tasks.iter().find(|task| task.history.is_some() && !facts.plants_history) {
        format!("{name} cannot resume planted turns, and the task `{}` has `history`", task.name.value)
    } else if options.probe_steps.is_some() && !facts.streams {
        format!("{name} reports its tool calls only when it is done, so --probe-steps cannot end a probe early")
    } else {
        return Ok(());
    };
    Err(Error::environment(refusal).hint("docs/backends.md lists what each backend supports"))
}

impl Job {
    /// Gives the job, and its run with no attempts yet.
    pub async fn prepare(
        mut suite: Suite,
        mut options: Options,
        services: Services,
        store: &Store,
    ) -> Result<(Self, Budget, Run)> {
        // `setup` and the agent last until an attempt's assert or cleanup ends, and a judge runs beside them.
        options.workers = process::room_for(options.workers, 4, &services.events)?;
        let (spec, skills) = (&mut suite.spec, suite.skills.clone());
        let skill_names: Vec<String> = skills.iter().map(|skill| skill.name().to_string()).collect();
        let server_names: Vec<String> = spec.mcp.keys().cloned().collect();
        let ablation = Ablation::new(&options.ablate, &skill_names, &server_names)?;
        let hidden = hidden_folders(&spec, &skills, store);
        let (ablated, installed): (Vec<_>, Vec<_>) =
            skills.into_iter().partition(|skill| ablation.skills.contains(&**skill.name()));
        let forbidden = forbidden(&spec, &ablated, &installed);
        let tasks = select(std::mem::take(&mut spec.tasks), &options.task_patterns)?;

        if let Some(task) = tasks.iter().find(|task| task.prompt.starts_with("TODO")) {
            services
                .events
                .warn(format!("the prompt of `{}` is still the TODO that `caliper init` wrote", task.name.value));
        }

        let mut installation =
            Installation { skills: installed, extra_path: spec.sandbox.extra_path.clone(), ..Installation::default() };
        spec.mcp.retain(|name, _| !ablation.servers.contains(name));
        for (name, server) in &spec.mcp {
            installation.servers.insert(name.clone(), server.resolve(name, &services.redactor)?);
        }
        installation.env = passed_variables(&spec, &services.redactor)?;
        installation.skills.iter().chain(&ablated).for_each(|skill| skill.learn_secrets(&services.redactor));
        refuse_unsupported(options.engine.backend.facts(), &installation, &tasks, &options)?;
        if options.user_customizations.or(spec.user_customizations) == Some(true) {
            let own = Customizations::gather(
                options.engine.backend,
                &skill_names,
                &server_names,
                &services.redactor,
                &services.events,
            )?;
            installation.customizations = Some(Arc::new(own));
        }

        let longest =
            tasks.iter().map(|task| task.timeout.unwrap_or(options.timeout)).max().filter(|_| !options.dry_run);
        let judge = tasks.iter().any(|task| !task.expect.is_empty()).then_some(&options.judge);
        let listed: Vec<&Task> = tasks.iter().collect();
        let (python, agents) =
            tokio::join!(assert::prepare(&listed, &spec.folder), services.find_agents(&options.engine, judge, longest));
        let (python, (agent, judge)) = (python?, agents?);
        for (name, value) in &installation.env {
            if agent.facts().is_steered_by(name) && agent.login.get(name) != Some(value) {
                services.events.warn(format!(
                    "`sandbox.env` does not pass on {name}, which could change the agent's provider or login"
                ));
            }
        }
        let callees: Vec<_> =
            [&agent].into_iter().chain(&judge).map(|agent| agent.call(Kind::Attempt).callee).collect();
        let budget = Budget::new(options.ceiling, callees.iter().map(|callee| &**callee), &services.events)?;
        if options.sandbox {
            installation.sandbox = Some(services.sandbox(&agent, &installation, hidden).await?);
        }
        visibility::check(&services, &agent, &installation).await?;

        let meta = Meta {
            spec: spec.name.clone(),
            k: options.k,
            ablated: ablation.names(),
            mcp_servers: Some(spec.mcp.keys().cloned().collect()),
            user_customizations: installation.customizations.is_some(),
            loaded_user_customizations: installation.customizations.as_ref().map(|own| own.loaded.clone()),
            judge_prompt_version: judge.as_ref().map(|_| judge::prompt_version()),
            timeout_seconds: Some(options.timeout.as_secs()),
            probe_steps: options.probe_steps,
            sandbox: options.sandbox,
            shard: options.shard,
            task_patterns: options.task_patterns.clone(),
            conditions: super::conditions::of(&spec, &installation, &agent),
            ..describe_engines(&services, &agent, judge.as_ref())
        };
        let skills =
            installation.skills.iter().map(|skill| Arc::new(Snapshot::of(skill, &services.redactor))).collect();
        let own =
            installation.customizations.iter().flat_map(|own| &own.skills).map(|(name, skill)| (name.as_str(), skill));
        let named = installation.skills.iter().map(|skill| (&**skill.name(), skill)).chain(own);
        let candidates = Candidate::all(named.map(|(name, skill)| (name, skill.front.body.as_str())));
        let judge = judge.map(|agent| Judge { agent, time_limit: options.judge_timeout });

        let skill_digests: BTreeMap<_, _> =
            installation.skills.iter().map(|skill| (skill.name().to_string(), skill.files.digest())).collect();
        let script = services.scripted_model.as_ref().map(|scripted_model| &scripted_model.script.digest);
        let shared = json!([
            skill_digests,
            meta.ablated,
            meta.conditions,
            meta.sandbox,
            agent.engine.to_string(),
            meta.cli_version,
            script
        ]);
        spec.tasks = tasks;
        let loaded = TaskLoader::new(&options, &services)?.load(&mut suite)?;
        let planner = TaskPlanner {
            services: &services,
            options: &options,
            skills: &installation.skills,
            judge: judge.as_ref(),
            shared,
            expects_activation: ablation.skills.is_empty(),
        };
        let tasks: Vec<_> = loaded.iter().map(|task| planner.plan(task)).collect();
        let records = tasks.iter().map(|task| task.record.clone()).collect();
        let run = Run { meta, skills, tasks: records, nearby_files: task::nearby_files(&loaded), ..Run::default() };
        let spec_folder = suite.spec.folder;
        Ok((
            Self { services, options, agent, judge, installation, tasks, candidates, forbidden, python, spec_folder },
            budget,
            run,
        ))
    }
}

/// The spec's `sandbox.env`, filled in from the user's environment.
fn passed_variables(spec: &Spec, redactor: &Redactor) -> Result<IndexMap<String, String>> {
    let mut passed = IndexMap::new();
    for (name, written) in &spec.sandbox.env {
        let value = variables::expand(written, "`sandbox.env`", redactor)?;
        redactor.learn_named(name, &value);
        passed.insert(name.clone(), value);
    }
    Ok(passed)
}

fn forbidden(spec: &Spec, ablated: &[Skill], installed: &[Skill]) -> Forbidden {
    let key = spec.answer_key();
    let paths = key.files.iter().map(|path| path.display().to_string()).chain([".caliper/results".to_owned()]);
    // With the installed ones, so that an opening which one of those shares is no evidence.
    let candidates =
        Candidate::all(ablated.iter().chain(installed).map(|skill| (&**skill.name(), skill.front.body.as_str())));
    let files =
        |skill: &Skill| skill.files.files.keys().map(|name| skill.folder.join(name).display().to_string()).collect();
    Forbidden {
        patterns: key.patterns,
        paths: paths.collect(),
        ablated: candidates.into_iter().zip(ablated.iter().map(files)).collect(),
    }
}

/// The folders in which an agent could find the spec, the results or a skill's source.
fn hidden_folders(spec: &Spec, skills: &[Skill], store: &Store) -> Vec<PathBuf> {
    let repositories = spec.skills.iter().filter_map(|source| match &source.value {
        SkillSource::Git { revision, .. } => revision.local_path().map(Path::to_owned),
        SkillSource::Path(_) => None,
    });
    let sources = skills.iter().filter(|skill| matches!(skill.origin, Origin::Path)).map(|skill| skill.folder.clone());
    let own = [spec.folder.clone(), store.root.clone(), store.root.join(".caliper")];
    repositories.chain(sources).chain(own).map(|path| host::real(&path)).collect()
}

/// The fields of a run that say who answered and who judged.
pub fn describe_engines(services: &Services, agent: &Agent, judge: Option<&Agent>) -> Meta {
    let script = |scripted_model: &crate::rehearsal::ScriptedModel| {
        Some(ScriptUsed { path: scripted_model.script_path.clone()?, digest: scripted_model.script.digest.clone() })
    };
    Meta {
        timestamp: jiff::Timestamp::now(),
        era: Some(ERA.to_owned()),
        caliper_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        backend: agent.engine.name().to_owned(),
        model: agent.engine.model.clone(),
        cli_version: Some(agent.version.clone()),
        judge_backend: judge.map(|judge| judge.engine.name().to_owned()),
        judge_model: judge.and_then(|judge| judge.engine.model.clone()),
        requested_judge_model: judge.and_then(|judge| judge.engine.model.clone()),
        judge_cli_version: judge.map(|judge| judge.version.clone()),
        rehearsal: services.scripted_model.is_some(),
        script: services.scripted_model.as_ref().and_then(script),
        ..Meta::default()
    }
}
