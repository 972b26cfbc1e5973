//! A task, from its files on disk to its fingerprint in one arm.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Options;
use super::extras::Extras;
use super::inputs::{InputReader, InputScope, Inputs};
use super::suite::Suite;
use super::variant::Variant;
use super::workdir::Workdir;
use crate::agent::Services;
use crate::agent::backend::Role;
use crate::base::diagnostic::Located;
use crate::base::transcript::Planted;
use crate::base::{Error, Result, digest, host, pattern};
use crate::engine::grade::assert::Frozen;
use crate::engine::grade::judge::Judge;
use crate::engine::grade::probe::EarlyEnd;
use crate::engine::grade::run_check::CheckFiles;
use crate::engine::simulated_user::SimulatedUser;
use crate::input::skill::{AnswerKey, Skill};
use crate::input::spec::{self, Activates, Assert, Check, Claim, Fixture, LaterTurns, RunCheck, Task, TextPlace};
use crate::results::record::decay::DecayScript;
use crate::results::record::{FileDigests, Fingerprint, TaskRecord};
use crate::sys::document;
use crate::sys::spool::{Spool, Spooled};
use crate::sys::template::Template;
use crate::sys::workspace::temp_paths::TempPaths;

/// A task with all that it needs from the disk. The arms of its spec share it.
pub struct LoadedTask {
    pub task: Task,
    /// Only a task with a `repo` has this.
    pub workdir: Option<Arc<Workdir>>,
    pub fixtures: Vec<Arc<Spooled>>,
    /// The files of each of its `run` checks, in order.
    pub check_files: Vec<CheckFiles>,
    pub inputs: Arc<Inputs>,
    pub assert_file: Option<Frozen>,
    /// The skills whose text is among its files.
    pub handed: Vec<String>,
    /// The paths in the workdir of those of its files that are part of the answer key, and could not be left out.
    pub exposed_key: Vec<String>,
}

impl LoadedTask {
    /// What its workdir is a copy of, if it has a `repo`.
    pub fn template(&self) -> Option<&Template> {
        self.workdir.as_ref()?.template()
    }
}

/// The files of one entry of `files`, and the paths of those that expose the answer key.
type LoadedFixture = (Arc<Spooled>, Vec<String>);

/// Reads each file once, however many tasks name it.
pub struct TaskLoader {
    spool: Spool,
    /// The loaded fixtures, by the entry of `files` and the parts of the answer key inside it.
    fixtures: HashMap<(Fixture, Vec<PathBuf>), LoadedFixture>,
    inputs: InputReader,
}

impl TaskLoader {
    pub fn new(options: &Options, services: &Services) -> Result<Self> {
        let spool = if options.dry_run { Spool::default() } else { Spool::in_folder(services.workspaces.path())? };
        Ok(Self { spool, fixtures: HashMap::new(), inputs: InputReader::default() })
    }

    /// Takes the tasks out of the suite's spec.
    pub async fn load(&mut self, suite: &mut Suite) -> Result<Vec<Arc<LoadedTask>>> {
        let mut inputs_by_scope = HashMap::new();
        let (mut loaded, mut workdirs) = (Vec::new(), HashMap::new());
        for task in std::mem::take(&mut suite.spec.tasks) {
            let inputs = inputs_by_scope.entry(InputScope::of(&task, &suite.spec));
            let inputs = Arc::clone(inputs.or_insert_with_key(|scope| Arc::new(self.inputs.read(scope, suite))));
            let (mut fixtures, mut exposed_key) = (Vec::new(), Vec::new());
            for fixture in &task.files {
                let (files, exposed) = self.fixture(fixture, &suite.key)?;
                fixtures.push(files);
                exposed_key.extend(exposed);
            }
            let assert_file = task.assert.as_ref().and_then(Assert::file).map(Frozen::read).transpose()?;
            let handed = super::handed::skills(&task, suite);
            let in_task = |error: Error| error.within(&format!("the task `{}`", task.name.value));
            let workdir = workdir_of(&task, &inputs, suite, &mut workdirs).await.map_err(in_task)?;
            let mut check_files = Vec::new();
            for check in task.run_checks() {
                check_files.push(self.files_of(check, &task, suite).await.map_err(in_task)?);
            }
            loaded.push(Arc::new(LoadedTask {
                task,
                workdir,
                fixtures,
                check_files,
                inputs,
                assert_file,
                handed,
                exposed_key,
            }));
        }
        Ok(loaded)
    }

    async fn files_of(&mut self, check: &RunCheck, task: &Task, suite: &Suite) -> Result<CheckFiles> {
        if let Some(((reference, paths), repo)) = check.of_commit.as_ref().zip(task.repo.as_ref()) {
            let (commit, start) = (suite.commit(&repo.at(reference)?)?, suite.commit(repo)?);
            return CheckFiles::of_commit(commit, paths, start, &mut self.spool).await;
        }
        let sets = check.files.iter().map(|fixture| Ok(self.fixture(fixture, &AnswerKey::default())?.0));
        Ok(CheckFiles { sets: sets.collect::<Result<_>>()?, ..CheckFiles::default() })
    }

    /// A folder comes without the parts of `key` that are inside it. A file that is named by itself is meant.
    fn fixture(&mut self, fixture: &Fixture, key: &AnswerKey) -> Result<LoadedFixture> {
        let source = fixture.source().map(host::real);
        let is_inside = |file: &&PathBuf| source.as_ref().is_some_and(|it| file.starts_with(it) && *file != it);
        let id = (fixture.clone(), key.files.iter().filter(is_inside).cloned().collect::<Vec<_>>());
        if !self.fixtures.contains_key(&id) {
            let mut tree = Fixture::tree([fixture])?;
            let exposed = tree.leave_out(&id.1).iter().map(|path| path.display().to_string()).collect();
            self.fixtures.insert(id.clone(), (Arc::new(self.spool.add(tree)?), exposed));
        }
        Ok(self.fixtures[&id].clone())
    }
}

/// The tasks of a spec that start alike share one workdir, which is among those that are `known` by then.
async fn workdir_of(
    task: &Task,
    inputs: &Inputs,
    suite: &Suite,
    known: &mut HashMap<String, Arc<Workdir>>,
) -> Result<Option<Arc<Workdir>>> {
    let Some(repo) = &task.repo else { return Ok(None) };
    let (commit, prepare) = (suite.commit(repo)?, task.prepare.as_ref().map(|script| script.as_str()));
    let inputs = if prepare.is_some_and(|it| inputs.scope.is_named || spec::names_spec_folder(it)) {
        inputs.identity()
    } else {
        Value::Null
    };
    let key = json!([commit.id.to_string(), prepare, inputs]).to_string();
    if !known.contains_key(&key) {
        known.insert(key.clone(), Arc::new(Workdir::plan(commit, prepare, inputs, suite).await?));
    }
    Ok(known.get(&key).cloned())
}

/// The files that `tasks` are taken to read because they have no `inputs:`, if those are known.
pub fn nearby_files(tasks: &[Arc<LoadedTask>]) -> Option<FileDigests> {
    let mut nearby: Vec<_> = tasks.iter().map(|task| &task.inputs).filter(|inputs| inputs.scope.is_nearby()).collect();
    nearby.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let is_known = !nearby.is_empty() && nearby.iter().all(|inputs| inputs.unknown.is_none());
    is_known.then(|| nearby.iter().flat_map(|inputs| inputs.digests.clone()).collect())
}

/// A task as one arm runs it.
pub struct PlannedTask {
    pub loaded: Arc<LoadedTask>,
    /// The task's record, which has no attempts yet.
    pub record: TaskRecord,
    pub fingerprint: Fingerprint,
    /// The planted turns, with each `/skill` turn replaced by the skill's text.
    pub history: Vec<Planted>,
    pub extras: Extras,
    pub role: Role<'static>,
    /// What follows its prompt, if it opens a conversation of `decay`.
    pub script: Option<DecayScript>,
    /// The time limit of one turn.
    pub timeout: Duration,
    pub probe_steps: Option<u32>,
    /// Only a trigger probe that can have a verdict has this.
    pub early_end: Option<EarlyEnd>,
    pub temp_paths: TempPaths,
}

impl PlannedTask {
    /// Whether its attempts must not overlap with those of other such tasks.
    pub fn is_exclusive(&self) -> bool {
        !self.temp_paths.is_empty()
    }

    pub fn is_conversation(&self) -> bool {
        !matches!(self.role, Role::Task)
    }
}

/// What the tasks of one arm have in common.
pub struct TaskPlanner<'a> {
    pub services: &'a Services,
    pub options: &'a Options,
    pub suite: &'a Suite,
    pub variant: &'a Variant,
    /// The most attempts that any task gets.
    pub k: u32,
    pub skills: &'a [Skill],
    pub judge: Option<&'a Judge>,
    pub user: Option<&'a SimulatedUser>,
    /// The arm's part of each fingerprint.
    pub shared: Value,
    pub probe_steps: Option<u32>,
    pub ablated: &'a BTreeSet<String>,
    /// The skills that the spec's arms could load, if no others can.
    pub closed_set: Option<BTreeSet<&'a str>>,
}

impl TaskPlanner<'_> {
    pub fn plan(&self, loaded: &Arc<LoadedTask>) -> PlannedTask {
        let extras = Extras::of(&loaded.task, self.suite, self.variant, &self.options.grants);
        let (task, record) = (&loaded.task, self.record(loaded));
        let early_end = (record.needs_only_loads() && record.has_activation()).then(|| self.suite.early_end.clone());
        let script = self.suite.decay.as_ref().map(|decay| decay.script.clone());
        let probe_steps = self.probe_steps.filter(|_| record.needs_only_loads());
        let inputs: Vec<_> = loaded.inputs.digests.iter().collect();
        let mut work =
            json!([self.shared, task.prompt.value, record.checks_digest, record.setup_digest, probe_steps, inputs]);
        if task.checks.iter().any(has_new_meaning) {
            work = json!([work, "documents and globs"]);
        }
        if task.checks.iter().any(is_stricter_than_in_format_1) {
            work = json!([work, "stricter checks"]);
        }
        // To end at the verdict changes no verdict, so it is no part of the fingerprint.
        let sooner = early_end.as_ref().filter(|end| **end != EarlyEnd::OnceDecided);
        if probe_steps.is_some() || sooner.is_some() {
            work = json!([work, "steps are requests", sooner]);
        }
        if !task.later.are_none() {
            let user = self.user.filter(|_| task.later.simulated() > 0);
            work = json!([work, task.later, user.map(SimulatedUser::identity)]);
        }
        if script.is_some() {
            work = json!([work, script]);
        }
        PlannedTask {
            fingerprint: Fingerprint {
                work: digest::short(&work),
                judging: self.judge.and_then(|judge| judge.fingerprint(&record, &task.expect, self.services)),
            },
            history: task.history.iter().flat_map(|history| &history.turns).map(|turn| self.expand(turn)).collect(),
            role: match script {
                Some(_) => Role::Scripted,
                None if task.later.are_none() => Role::Task,
                None => Role::Conversation,
            },
            timeout: task.timeout.unwrap_or(self.options.timeout()),
            temp_paths: self.temp_paths(task),
            script,
            extras,
            probe_steps,
            early_end,
            record,
            loaded: Arc::clone(loaded),
        }
    }

    fn record(&self, loaded: &LoadedTask) -> TaskRecord {
        let LoadedTask { task, workdir, fixtures, check_files, inputs, assert_file, handed, .. } = loaded;
        let history = task.history.iter().flat_map(|history| history.turns.clone()).collect::<Vec<_>>();
        let names = |names: &Vec<Located<String>>| names.iter().map(|name| name.value.clone()).collect::<BTreeSet<_>>();
        let must = task.activates.as_ref().map(|activates| names(&activates.must));
        let never = task.activates.as_ref().and_then(|activates| activates.never.as_ref()).map(names);
        let mut hooks = Vec::from([&task.setup, &task.cleanup].map(|hook| hook.as_ref().map(|script| &script.value)));
        hooks.extend(task.render.as_ref().map(|script| Some(&script.value)));
        let code = task.assert.as_ref().and_then(Assert::python).map(|code| &code.value);
        let assert = code.or(assert_file.as_ref().map(|file| &file.digest));
        let fixtures: Vec<_> = fixtures.iter().map(|files| files.digest()).collect();
        let mut checks = vec![json!(assert), json!(task.checks), json!(must)];
        if task.activates.as_ref().is_some_and(|activates| !self.is_exact(activates)) {
            checks.push(json!(never));
        }
        checks.extend(task.weights.as_ref().map(|weights| json!(weights)));
        checks.extend((!task.shown_files.is_empty()).then(|| json!(task.shown_files)));
        checks.extend(check_files.iter().map(CheckFiles::identity));
        let mut setup = vec![json!(hooks), json!(fixtures), json!(history), json!(task.timeout)];
        setup.extend(workdir.as_ref().map(|workdir| json!(workdir.digest)));
        // What an arm leaves out is no change to the task.
        setup.extend(Extras::of(task, self.suite, &Variant::default(), &self.options.grants).identity());
        // An arm that lacks a skill cannot be expected to load the right ones.
        let expects_activation = self.ablated.is_empty();
        let redactor = &self.services.redactor;
        let mut record = TaskRecord {
            task_id: task.id.clone(),
            task_name: task.name.value.clone(),
            prompt: Some(redactor.cleaned(&task.prompt.value)),
            trigger_only: task.is_probe() && self.suite.decay.is_none(),
            shows_answer: self.suite.shows_answers,
            has_checkpoints: self.suite.decay.is_some(),
            checks_digest: Some(digest::short(&checks.into())),
            setup_digest: Some(digest::short(&setup.into())),
            k: Some(self.options.k_of(task)).filter(|k| *k < self.k),
            weights: task.weights.clone(),
            unblinded: task.unblinded.clone(),
            is_compared: self.options.compares() || self.options.compares_engines,
            inputs: (inputs.scope.is_named && inputs.unknown.is_none()).then(|| inputs.digests.clone()),
            activation_expected: must.filter(|_| expects_activation).map(Vec::from_iter),
            activation_never: never.filter(|_| expects_activation).map(Vec::from_iter),
            handed_skills: handed.iter().filter(|skill| self.ablated.contains(*skill)).cloned().collect(),
            history: history.iter().map(|turn| turn.redacted(redactor)).collect(),
            later: LaterTurns {
                replies: redactor.all_cleaned(&task.later.replies),
                user: task.later.user.as_ref().map(|brief| redactor.cleaned(brief)),
                max_turns: task.later.max_turns,
            },
            ..TaskRecord::default()
        };
        if let Some(most) = self.variant.most_at_a_probe.filter(|most| record.needs_only_loads() && *most < self.k) {
            record.k = Some(most);
        }
        if record.has_checkpoints {
            // A run of `decay` saves one digest for each task.
            record.setup_digest = Some(digest::short(&json!([record.setup_digest, record.inputs.take()])));
        }
        record.set_expect(&redactor.all_cleaned(&task.expect));
        record
    }

    fn temp_paths(&self, task: &Task) -> TempPaths {
        let mut paths = TempPaths::default();
        [&task.setup, &task.cleanup].into_iter().flatten().for_each(|hook| paths.add(hook, true));
        let code = task.assert.as_ref().and_then(Assert::python);
        let texts = [&task.prompt]
            .into_iter()
            .chain(&task.render)
            .chain(code)
            .chain(task.check_commands())
            .map(|text| &text.value);
        texts.chain(&task.later.replies).chain(task.env.values()).for_each(|text| paths.add(text, false));
        // With no `/tmp` of its own, the agent can follow a skill that names a path there only if that is opened too.
        if self.services.isolation().is_some_and(|isolation| !isolation.has_private_tmp()) {
            self.suite.skills.iter().for_each(|skill| paths.add(&skill.front.body, false));
        }
        paths
    }

    /// Whether `activates` leaves no skill free, and so is the same check as a plain list.
    fn is_exact(&self, activates: &Activates) -> bool {
        let named = activates.names().map(|name| name.as_str()).collect();
        activates.never.is_none() || self.closed_set.as_ref().is_some_and(|all| all.is_subset(&named))
    }

    fn expand(&self, turn: &Planted) -> Planted {
        let invoked = turn.invocation().and_then(|(name, arguments)| {
            let skill = self.skills.iter().find(|skill| skill.is_called(name))?;
            Some(format!("{}\n\n{arguments}", skill.front.body.trim()).trim_end().to_owned())
        });
        invoked.map_or_else(|| turn.clone(), Planted::User)
    }
}

/// Whether `check` may have passed an attempt that was saved in format 1, and would fail it now.
fn is_stricter_than_in_format_1(check: &Check) -> bool {
    let reads_a_document =
        matches!(&check.claim, Claim::File { path, matches: Some(_), .. } if document::is_document(path));
    let names_a_tool = check.calls().iter().any(|call| !call.is_portable());
    reads_a_document || names_a_tool || check.looks_in(TextPlace::Trace)
}

/// Whether the first release gave `check` another meaning, so that its attempts must not be reused.
fn has_new_meaning(check: &Check) -> bool {
    let Claim::File { path, matches, .. } = &check.claim else { return false };
    pattern::glob(path).is_some() || (matches.is_some() && document::is_document(path))
}
