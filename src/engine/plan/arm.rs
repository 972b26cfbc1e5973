//! One spec on one engine with one variant. It is saved as one run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::suite::Suite;
use super::task::{self, LoadedTask, PlannedTask, TaskPlanner};
use super::variant::Variant;
use super::{Options, conditions, extras, support};
use crate::agent::backend::version;
use crate::agent::{Agent, Installation, Services, Team};
use crate::base::digest;
use crate::base::transcript::Step;
use crate::engine::grade::activation::Loadable;
use crate::engine::grade::cheat::Forbidden;
use crate::engine::grade::claims::{self, Naming};
use crate::engine::grade::judge::Judge;
use crate::engine::schedule::{Kind, PaidCall};
use crate::engine::simulated_user::SimulatedUser;
use crate::input::skill::Skill;
use crate::input::spec::{Check, TextPlace, WantedCall};
use crate::input::{mock, plugin};
use crate::results::record::{AgentUsed, ERA, Meta, Run, Scope, ScriptUsed, Setup, Snapshot, decay};
use crate::sys::bundle::Bundle;
use crate::sys::sandbox::Sandbox;

pub struct Arm {
    /// The index of the first arm of its spec.
    pub spec: usize,
    /// The index of the arm that it is compared with, which for that arm is its own.
    pub base: usize,
    /// The index of the first of the arms that go through the rounds together, and that stop together.
    pub group: usize,
    /// An earlier arm of its spec that is the same in every way. Only that one is run.
    pub duplicate_of: Option<usize>,
    /// What tells it from the other arms. Empty if there are none.
    pub name: String,
    pub agent: Agent,
    pub judge: Option<Judge>,
    pub user: Option<SimulatedUser>,
    pub installation: Installation,
    pub tasks: Vec<PlannedTask>,
    /// The installed skills with all their text, which the judge must not see.
    pub snapshots: Vec<Arc<Snapshot>>,
    /// Whether the workdir's own rules files are removed, because the spec has one.
    pub replaces_rules: bool,
    pub forbidden: Forbidden,
    pub python: Option<PathBuf>,
    pub spec_folder: PathBuf,
    pub spec_path: PathBuf,
    /// The sandbox in which asserts and `render` run.
    pub script_sandbox: Option<Arc<Sandbox>>,
    /// The skills whose text its run holds. Many runs have the others, so the store keeps their text once.
    pub own_skills: Vec<String>,
}

/// What the arms of one spec have in common.
pub struct LoadedSpec {
    pub suite: Suite,
    pub tasks: Vec<Arc<LoadedTask>>,
    pub python: Option<PathBuf>,
    pub script_sandbox: Option<Arc<Sandbox>>,
    /// The name and the path that its runs record.
    pub saved_as: (String, Option<PathBuf>),
    pub shard_offset: u64,
}

/// Makes the arms of an experiment, in order, each with its run.
pub struct ArmBuilder<'a> {
    pub services: &'a Services,
    pub options: &'a Options,
    pub has_several_specs: bool,
    /// Whether some task of the experiment says how many attempts it gets.
    pub is_k_of_tasks: bool,
    pub arms: Vec<Arm>,
    pub runs: Vec<Run>,
    /// Each is kept with its files, so that no others can get their address.
    snapshots: HashMap<*const Bundle, (Arc<Bundle>, Arc<Snapshot>)>,
}

impl<'a> ArmBuilder<'a> {
    pub fn new(services: &'a Services, options: &'a Options, specs: &[LoadedSpec]) -> Self {
        let mut tasks = specs.iter().flat_map(|spec| &spec.tasks);
        let is_k_of_tasks = options.leaves_k_to_tasks() && tasks.any(|loaded| loaded.task.k.is_some());
        let (arms, runs, snapshots) = Default::default();
        Self { services, options, has_several_specs: specs.len() > 1, is_k_of_tasks, arms, runs, snapshots }
    }

    /// A spec's arms are added together, and on each engine the base comes first.
    pub fn add(
        &mut self,
        spec: &LoadedSpec,
        variant: &Variant,
        installation: Installation,
        Team { agent, judges, user }: &Team,
    ) {
        let (Self { services, options, .. }, suite) = (&*self, &spec.suite);
        let is_judged = spec.tasks.iter().any(|loaded| suite.is_judged(&loaded.task));
        let judge = is_judged.then(|| Judge { panel: judges.to_vec(), time_limit: options.judge_timeout });
        let mut meta = self.meta(spec, variant, &installation, agent, judge.as_ref());
        let user = user.as_ref().filter(|_| spec.tasks.iter().any(|loaded| loaded.task.later.simulated() > 0));
        meta.setup.user_engine = user.map(|agent| agent.engine.to_string());
        let user = user.map(|agent| SimulatedUser { agent: agent.clone(), time_limit: options.judge_timeout });

        let mut skills: BTreeMap<_, _> =
            installation.skills.iter().map(|skill| (&**skill.name(), skill.files.digest())).collect();
        // No skill can have this name.
        skills.extend(installation.rules.as_ref().map(|rules| ("/rules", rules.digest())));
        let labels: Vec<_> =
            installation.plugins.iter().map(|plugin| format!("/{}", plugin::label(&plugin.name))).collect();
        skills.extend(labels.iter().map(String::as_str).zip(installation.plugins.iter().map(|plugin| plugin.digest())));
        if !installation.plugins.is_empty() {
            skills.insert("/servers", digest::short(&json!(meta.setup.mcp_servers)));
        }
        let lacking = suite.all_skills().filter(|skill| variant.lacks(skill)).map(|skill| skill.name().to_string());
        let lacking = lacking.chain(variant.without_plugins.iter().map(|name| plugin::label(name))).collect();
        let script = services.scripted_model.as_ref().map(|scripted_model| &scripted_model.script.digest);
        let engine = agent.engine.to_string();
        // The lack of the rules file shows in `skills`.
        let ablated = Variant { without_rules: None, ..variant.clone() }.ablated();
        let planner = TaskPlanner {
            services,
            options,
            suite,
            variant,
            k: meta.scope.k,
            skills: &installation.skills,
            judge: judge.as_ref(),
            user: user.as_ref(),
            shared: json!([
                skills,
                ablated,
                meta.setup.conditions,
                meta.setup.sandbox,
                engine,
                meta.agent.cli_version,
                script
            ]),
            probe_steps: meta.setup.probe_steps,
            ablated: &lacking,
            closed_set: (installation.customizations.is_none()
                && suite.plugins.iter().all(|plugin| plugin.commands.is_empty()))
            .then(|| suite.all_skills().map(|skill| &**skill.name()).collect()),
        };
        let mut tasks: Vec<_> =
            spec.tasks.iter().filter(|it| variant.runs(&it.task)).map(|task| planner.plan(task)).collect();
        if suite.has_bare_prompts() {
            // These are named only now that their prompts are redacted.
            let names = decay::task_names(&Vec::from_iter(tasks.iter().filter_map(|task| task.record.prompt.clone())));
            tasks.iter_mut().zip(names).for_each(|(task, name)| task.record.task_name = name);
        }

        let (index, previous) = (self.arms.len(), self.arms.last().zip(self.runs.last()));
        let of_this_spec = previous.filter(|(_, run)| run.meta.spec_path == meta.spec_path).map(|(arm, _)| arm);
        let shared = suite.skills.iter().filter(|_| self.has_several_specs).chain(&suite.neighbours);
        let shared: HashSet<&str> = shared.map(|skill| &**skill.name()).collect();
        let is_own = |name: &&str| !shared.contains(name) || meta.under_test.as_deref() == Some(name);
        let own_skills =
            installation.skills.iter().map(|skill| &**skill.recorded_name()).filter(is_own).map(str::to_owned);
        let own_skills = own_skills.chain(installation.rules.as_ref().map(|rules| rules.name.clone())).collect();
        let first = of_this_spec.map_or(index, |arm| arm.spec);
        let base = of_this_spec.filter(|_| !meta.is_base()).map_or(index, |arm| arm.base);
        let mut arm = Arm {
            spec: first,
            base,
            group: if options.groups_engines || options.waits_for_engines() { first } else { base },
            duplicate_of: None,
            name: String::new(),
            agent: agent.clone(),
            judge,
            user,
            snapshots: Vec::new(),
            replaces_rules: suite.rules.is_some(),
            forbidden: forbidden(suite, variant, &installation.skills),
            python: spec.python.clone(),
            script_sandbox: spec.script_sandbox.clone(),
            spec_folder: suite.spec.folder.clone(),
            spec_path: suite.spec.path.clone(),
            own_skills,
            installation,
            tasks,
        };
        arm.duplicate_of = (arm.base..index).find(|&other| self.arms[other].is_same_as(&arm));
        arm.snapshots = arm.installation.skills.iter().map(|skill| self.snapshot(skill)).collect();
        let rules = arm.installation.rules.as_ref();
        arm.snapshots.extend(rules.map(|rules| Arc::new(Snapshot::of_rules(rules, &self.services.redactor))));
        let plugins = arm.installation.plugins.iter();
        let written: Vec<_> = arm.tasks.iter().map(|planned| &planned.loaded.task).collect();
        let mut warnings = extras::not_honoured(&written, suite, variant, agent, self.options);
        warnings.extend(support::what_is_lacking(agent, &arm.installation));
        warnings.extend(variant.warnings.iter().cloned());
        let run = Run {
            meta,
            skills: arm.snapshots.clone(),
            tasks: arm.tasks.iter().map(|task| task.record.clone()).collect(),
            plugins: plugins.map(|plugin| Arc::new(Snapshot::of_plugin(plugin, &self.services.redactor))).collect(),
            warnings,
            nearby_files: task::nearby_files(&spec.tasks),
            decay: suite.decay.clone(),
            ..Run::default()
        };
        if run.decay.is_some() && run.meta.is_control() {
            // Its judge must be blind to the same things as the judge of the skill's conversations.
            arm.snapshots.clone_from(&self.arms[base].snapshots);
        }
        self.arms.push(arm);
        self.runs.push(run);
    }

    fn meta(
        &self,
        spec: &LoadedSpec,
        variant: &Variant,
        installation: &Installation,
        agent: &Agent,
        judge: Option<&Judge>,
    ) -> Meta {
        let (Self { services, options, .. }, tested) = (self, agent.facts().tested_version);
        let each_k = spec.tasks.iter().map(|loaded| options.k_of(&loaded.task));
        Meta {
            spec: spec.saved_as.0.clone(),
            spec_path: spec.saved_as.1.clone(),
            under_test: spec.suite.skill_under_test().map(|skill| skill.name().to_string()),
            rules: spec.suite.rules.as_ref().map(|rules| rules.name.clone()),
            has_shared_tasks: spec.suite.has_shared_tasks(),
            drafted_by: spec.suite.spec.drafted_by.clone(),
            arm: variant.arm.clone(),
            ablated: variant.ablated(),
            command: Some(options.command()),
            timestamp: jiff::Timestamp::now(),
            era: Some(ERA.to_owned()),
            caliper_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            rehearsal: services.scripted_model.is_some(),
            script: script_used(services),
            agent: AgentUsed {
                backend: agent.engine.name().to_owned(),
                model: agent.engine.model.clone(),
                resolved_model: None,
                cli_version: Some(agent.version.clone()),
                tested_cli_version: tested.filter(|it| version::number(&agent.version) != Some(it)).map(str::to_owned),
            },
            judge: judge.map(|judge| judge.describe(spec.suite.decay.is_some())).unwrap_or_default(),
            setup: Setup {
                mcp_servers: Some(installation.servers.keys().cloned().collect()),
                neighbours: spec.suite.neighbours_from.clone(),
                user_customizations: installation.customizations.is_some(),
                loaded_user_customizations: installation.customizations.as_ref().map(|own| own.loaded.clone()),
                timeout_seconds: Some(options.timeout().as_secs()),
                probe_steps: options.probe_steps.filter(|_| agent.facts().streams),
                sandbox: services.isolation().is_some(),
                isolation: services.isolation(),
                conditions: conditions::of(&spec.suite, installation, agent),
                ..Setup::default()
            },
            scope: Scope {
                k: each_k.clone().max().unwrap_or(options.k()),
                least_k: each_k.min().filter(|_| self.is_k_of_tasks),
                until_sure: options.until_sure,
                reuses_until_sure: false,
                margin: options.margin,
                shard: options.shard,
                shard_offset: spec.shard_offset,
                task_patterns: options.task_patterns.clone(),
            },
            ..Meta::default()
        }
    }

    fn snapshot(&mut self, skill: &Skill) -> Arc<Snapshot> {
        let make = || (Arc::clone(&skill.files), Arc::new(Snapshot::of(skill, &self.services.redactor)));
        Arc::clone(&self.snapshots.entry(Arc::as_ptr(&skill.files)).or_insert_with(make).1)
    }
}

impl Arm {
    /// Whether an attempt of either could stand for the other's.
    fn is_same_as(&self, other: &Self) -> bool {
        self.tasks.iter().map(|task| &task.fingerprint).eq(other.tasks.iter().map(|task| &task.fingerprint))
    }

    /// The skills and commands that an attempt could load. They are worked out on demand, since a large collection
    /// would otherwise hold them for every skill in every arm.
    pub fn candidates(&self) -> Vec<Loadable> {
        let installation = &self.installation;
        let own =
            installation.customizations.iter().flat_map(|own| &own.skills).map(|(name, skill)| (name.as_str(), skill));
        let named = installation.skills.iter().map(|skill| (&**skill.recorded_name(), skill)).chain(own);
        let commands = installation.plugins.iter().flat_map(|plugin| &plugin.commands);
        let commands = commands.map(|command| (command.name.as_str(), Arc::clone(&command.body)));
        let mut candidates =
            Loadable::all(named.map(|(name, skill)| (name, Arc::clone(&skill.front.body))).chain(commands));
        for (candidate, skill) in candidates.iter_mut().zip(&installation.skills) {
            candidate.other_names = skill.names().filter(|name| *name != candidate.name).map(str::to_owned).collect();
        }
        candidates
    }

    /// The call with which an attempt at `task` begins.
    pub fn first_call(&self, task: &PlannedTask) -> PaidCall {
        self.agent.call(if task.is_conversation() { Kind::Turn(1) } else { Kind::Attempt })
    }

    /// The calls that may follow that one in its conversation.
    pub fn later_calls(&self, task: &PlannedTask) -> Vec<PaidCall> {
        if let Some(script) = &task.script {
            let fills = (0..script.fill_messages()).filter_map(|_| script.fill_after());
            let turns = (2..=script.turns)
                .chain(script.compact_after)
                .chain(fills)
                .map(|turn| self.agent.call(Kind::Turn(turn)));
            let judges = self.judge.iter().flat_map(|judge| &judge.panel);
            let verdicts = judges.flat_map(|judge| vec![judge.call(Kind::Checkpoint); script.checkpoints.len()]);
            return turns.chain(verdicts).collect();
        }
        let later = &task.record.later;
        let mut calls: Vec<_> = (2..=later.max_turns).map(|turn| self.agent.call(Kind::Turn(turn))).collect();
        if let Some(user) = &self.user {
            let answered = later.max_turns - later.simulated()..later.max_turns;
            calls.extend(answered.map(|turn| user.agent.call(Kind::Reply(turn))));
        }
        calls
    }

    pub fn naming(&self) -> Naming<'_> {
        Naming { agent: self.agent.facts(), plugins: &self.installation.plugins }
    }

    /// Why a `check` of `task` says nothing, if it asks what the agent does not report, or names a tool that the agent
    /// lacks. A call among `steps` shows that it has the tool after all.
    pub fn why_impossible(&self, task: &PlannedTask, check: &Check, steps: &[Step]) -> Option<String> {
        let backend = self.agent.engine.backend;
        if let Some(call) =
            check.calls().iter().find(|call| call.succeeded.is_some() && backend.hides_failure_of(&call.name))
        {
            return Some(format!(
                "{} does not report whether a call of `{}` failed",
                self.agent.engine.name(),
                call.name
            ));
        }
        let withheld = backend.lacking_tools(&self.installation.skills, task.role);
        // The user's own set-up may bring any tool.
        let is_from_elsewhere = |name: &str| self.installation.customizations.is_some() || task.extras.may_serve(name);
        let is_lacking = |call: &&WantedCall| {
            let is_known = call.is_a_kind() || self.agent.facts().has_tool(&call.name) || is_from_elsewhere(&call.name);
            let is_withheld = withheld.iter().any(|tool| tool.eq_ignore_ascii_case(&call.name));
            (is_withheld || !is_known) && !claims::was_called(steps, &call.name, self.naming())
        };
        let call = check.calls().iter().find(is_lacking).filter(|_| !self.counts_loads(task, check))?;
        Some(format!("{} has no tool `{}` under caliper", self.agent.engine.name(), call.name))
    }

    /// Whether `check` counts calls of Claude Code's `Skill`, for which this arm's agent has loads of its own kind.
    pub fn counts_loads(&self, task: &PlannedTask, check: &Check) -> bool {
        let is_foreign = task.extras.claude_code.is_some() && !self.agent.engine.backend.loads_plugins();
        is_foreign && check.turn.is_none() && matches!(check.calls(), [only] if only.name == "Skill")
    }

    /// Why `check` means nothing on this arm's agent, if it is written in Claude Code's terms.
    pub fn why_foreign(&self, task: &PlannedTask, check: &Check) -> Option<String> {
        let agent = self.agent.engine.name();
        if self.agent.engine.backend.loads_plugins() || self.counts_loads(task, check) {
            return None;
        } else if check.looks_in(TextPlace::Trace) {
            return Some(format!("{agent} has no trace like that of Claude Code"));
        }
        let call = check.calls().iter().find(|call| task.extras.claude_code.is_some() && !call.is_portable())?;
        Some(format!("`{}` is a tool of Claude Code, and {agent} has others", call.name))
    }

    /// What the agent goes without, if it loads no plugins and one has more than skills and servers.
    pub fn lack_of_plugin(&self) -> Option<String> {
        let mut plugins = self.installation.plugins.iter().filter(|_| !self.agent.engine.backend.loads_plugins());
        let plugin = plugins.find(|plugin| !plugin.other_parts.is_empty())?;
        Some(format!("{} lacks part of the plugin `{}`", self.agent.engine.name(), plugin.name))
    }

    /// `text`, after the arm's name if it has one.
    pub fn label(&self, text: &str) -> String {
        if self.name.is_empty() { text.to_owned() } else { format!("{}: {text}", self.name) }
    }
}

fn forbidden(suite: &Suite, variant: &Variant, installed: &[Skill]) -> Forbidden {
    let ablated: Vec<_> = suite.all_skills().filter(|skill| variant.lacks(skill)).collect();
    let saved = [".caliper/results", ".caliper/files", ".caliper/pages", mock::FOLDER].map(str::to_owned);
    // A folder of cases may also hold what the agent is meant to read.
    let is_secret = |path: &&PathBuf| !suite.spec.sandbox.readable.iter().any(|readable| readable.starts_with(path));
    let paths = suite.key.files.iter().filter(is_secret).map(|path| path.display().to_string()).chain(saved);
    // With the installed ones, so that an opening which one of those shares is no evidence.
    let skills = ablated.iter().copied().chain(installed);
    let candidates = Loadable::all(skills.map(|skill| (&**skill.name(), Arc::clone(&skill.front.body))));
    let files =
        |skill: &&Skill| skill.files.files.keys().map(|name| skill.folder.join(name).display().to_string()).collect();
    Forbidden {
        patterns: suite.key.patterns.clone(),
        paths: paths.collect(),
        ablated: candidates.into_iter().zip(ablated.iter().map(files)).collect(),
    }
}

/// The script of the scripted model, if it has one.
pub fn script_used(services: &Services) -> Option<ScriptUsed> {
    let model = services.scripted_model.as_ref()?;
    Some(ScriptUsed { path: model.script_path.clone()?, digest: model.script.digest.clone() })
}
