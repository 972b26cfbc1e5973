use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::decay_folder::{Folder, PLAN};
use super::ending::{self, Ending};
use super::flags::{self, Rehearsal};
use super::output::{self, Style};
use super::runtime::Signals;
use super::{Status, decay_files, target};
use crate::agent::backend::Engine;
use crate::base::error::{Error, Result};
use crate::base::events::Events;
use crate::base::{host, limits, yaml};
use crate::engine::plan::Options;
use crate::engine::plan::code_list::CodeList;
use crate::engine::plan::collection::{self, Collection, Neighbours};
use crate::engine::plan::loader::Loader;
use crate::engine::plan::suite::Suite;
use crate::engine::schedule::Ceiling;
use crate::input::spec::Fixture;
use crate::report::progress::Progress;
use crate::results::analysis::gate::Gate;
use crate::results::record::Shard;
use crate::results::record::decay::{Decay, Invoke, Plan};
use crate::results::store::Store;
use crate::sys::generated::Generated;
use crate::sys::spool::Spool;
use crate::workflow::decay::{Prepared, script, subject};
use crate::workflow::run;

const DEFAULT_MAX_COST: f64 = 15.0;
/// Each conversation is a process, and some CLIs take half a gigabyte.
const MOST_AT_ONCE: u32 = 8;

#[derive(clap::Args)]
pub struct Args {
    /// A SKILL.md or its folder, a rules file such as CLAUDE.md or AGENTS.md, or a spec
    path: PathBuf,
    /// A task that needs the skill. Each opens a conversation of its own; repeatable [default: a spec's tasks]
    #[arg(short, long, value_name = "TASK", allow_hyphen_values = true)]
    prompt: Vec<String>,
    /// Take only the spec's tasks whose name holds PATTERN, in which * is a wildcard; repeatable
    #[arg(long, value_name = "PATTERN", conflicts_with = "prompt")]
    task: Vec<String>,
    /// Also install the skills in PATH, or `all` those beside the skill; repeatable
    #[arg(long, value_name = "all|PATH")]
    neighbours: Vec<Neighbours>,
    /// The task for a later probe, once for each [default: the planner writes them]
    #[arg(long, value_name = "TASK", allow_hyphen_values = true)]
    follow_up: Vec<String>,
    /// Take the rubric and the follow-ups from a saved plan.json, in place of the planner
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Have the planner write plan.json, and stop
    #[arg(long, conflicts_with_all = ["plan", "dry_run", "resume", "shard", "output"])]
    plan_only: bool,
    /// Copy a file or a folder into the workdir; repeatable
    #[arg(long, value_name = "SRC[:DEST]")]
    include: Vec<String>,
    /// How the skill comes into the first turn
    #[arg(long, value_enum, default_value_t)]
    invoke: Invoke,
    /// Conversations for each task [default: 1, or that of the run being resumed]
    #[arg(short, long)]
    k: Option<i64>,
    /// Turns in a conversation [default: 10, or the last of --probes]
    #[arg(long, value_name = "N")]
    turns: Option<i64>,
    /// The turns to probe [default: 1,6,8,10, scaled to --turns]
    #[arg(long, value_name = "TURNS", value_delimiter = ',')]
    probes: Vec<i64>,
    /// Have the agent compact its context after this turn
    #[arg(long, value_name = "TURN")]
    compact_after: Option<i64>,
    /// Go on even if the first probe fails, as --control and --against always do
    #[arg(long)]
    no_baseline_gate: bool,

    /// Also hold each conversation without the skill
    #[arg(long, help_heading = "Comparing")]
    control: bool,
    /// Also hold them with the skill as it is at a git ref or a path, and compare; repeatable
    #[arg(long, value_name = "REF|PATH", help_heading = "Comparing")]
    against: Vec<String>,

    /// BACKEND[:MODEL], as for `run`; repeatable, or a comma list. On Claude Code the model defaults to sonnet
    #[arg(
        short,
        long,
        value_name = "ENGINE",
        value_delimiter = ',',
        default_value = "claude-code",
        help_heading = "Agent"
    )]
    model: Vec<Engine>,
    /// Who plans and judges; repeat it for a panel that decides by majority [default: the same backend]
    #[arg(long, value_name = "ENGINE", value_delimiter = ',', help_heading = "Agent")]
    judge_model: Vec<Engine>,
    /// Seconds for each turn, plan and verdict
    #[arg(long, value_name = "SECONDS", default_value_t = crate::engine::plan::DEFAULT_TIMEOUT_SECONDS.into(), help_heading = "Agent")]
    timeout: i64,
    /// Hold one conversation at a time
    #[arg(long, help_heading = "Agent")]
    sequential: bool,
    #[command(flatten)]
    sandbox: flags::Sandbox,
    /// Keep each conversation's home and workdir, less its login
    #[arg(long, help_heading = "Agent")]
    keep_workspace: bool,

    /// Show what would run and what it would cost, and stop
    #[arg(long, help_heading = "Spending")]
    dry_run: bool,
    /// Continue the latest run, with its plan and its finished conversations
    #[arg(long, help_heading = "Spending")]
    resume: bool,
    /// One ceiling, in US dollars, over the agent, the judge and the planner [default: 15]
    #[arg(long, value_name = "USD", help_heading = "Spending")]
    max_cost: Option<f64>,
    /// The same, in tokens [default: 5,000,000 on a backend that reports no cost]
    #[arg(long, value_name = "N", help_heading = "Spending")]
    max_tokens: Option<u64>,
    /// Hold part I of N, for `caliper merge` to join and to gate. It needs --plan
    #[arg(long, value_name = "I/N", conflicts_with_all = ["min_retention", "fail_on_regression"], help_heading = "Spending")]
    shard: Option<Shard>,

    /// Exit 3 if the last probe's pass rate is below this, from 0 to 1
    #[arg(long, value_name = "RATE", help_heading = "Gates")]
    min_retention: Option<f64>,
    /// Exit 3 if the skill does worse at the last probe than its --against arm, by more than chance
    #[arg(long, requires = "against", help_heading = "Gates")]
    fail_on_regression: bool,

    #[command(flatten)]
    allowed: flags::Allowed,
    #[command(flatten)]
    rehearsal: Rehearsal,
    #[command(flatten)]
    style: Style,
    /// Where to write report.md, results.json, plan.json and curve.png
    #[arg(long, value_name = "FOLDER", default_value = "./skill-vibe-report/")]
    out: PathBuf,
    /// Save a further copy of the results JSON here
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Reads a `plan.json`.
pub fn read_plan(path: &Path) -> Result<Plan> {
    let plan: Plan = yaml::read(path)?;
    if plan.rubric.is_empty() {
        return Err(Error::input(format!("the rubric in {} is empty", path.display())));
    }
    Ok(plan)
}

impl Args {
    fn plan(&self) -> Result<Plan> {
        let mut plan = self.plan.as_deref().map(read_plan).transpose()?.unwrap_or_default();
        if !self.follow_up.is_empty() {
            plan.follow_ups.clone_from(&self.follow_up);
        }
        if self.prompt.iter().chain(&plan.follow_ups).any(|task| task.trim().is_empty()) {
            return Err(Error::input("a prompt or a follow-up is blank"));
        }
        Ok(plan)
    }

    fn decay(&self) -> Result<Decay> {
        let turn = |flag, number| flags::count(flag, number, limits::TURNS);
        let probes = self.probes.iter().map(|&number| turn("--probes", number)).collect::<Result<_>>()?;
        let (turns, probe_turns) =
            script::shape(self.turns.map(|number| turn("--turns", number)).transpose()?, probes)?;
        Ok(Decay {
            turns,
            probe_turns,
            invoke: self.invoke,
            compact_after: self.compact_after.map(|number| turn("--compact-after", number)).transpose()?,
            baseline_gate: !self.no_baseline_gate,
            plan: self.plan()?,
            prompts: self.prompt.clone(),
            ..Decay::default()
        })
    }

    fn options(&self, decay: &Decay, store: &Store) -> Result<Options> {
        let (cost, timeout) = (flags::dollars(self.max_cost)?, flags::seconds("--timeout", self.timeout)?);
        Ok(Options {
            paths: [store.spec_path(&self.path)].into(),
            k: self.k.map(|k| flags::count("--k", k, limits::ATTEMPTS)).transpose()?,
            workers: if self.sequential { 1 } else { MOST_AT_ONCE },
            timeout: Some(timeout),
            judge_timeout: timeout,
            engines: flags::distinct(&self.model.iter().map(Engine::for_decay).collect::<Vec<_>>()),
            judges: self.judge_model.iter().map(Engine::for_decay).collect(),
            task_patterns: self.task.clone(),
            control: self.control,
            against: flags::distinct(&self.against),
            resume: self.resume,
            shard: self.shard,
            grants: self.allowed.grants(),
            ceiling: Ceiling {
                cost: cost.or(Some(DEFAULT_MAX_COST)),
                is_default: cost.is_none(),
                tokens: self.max_tokens,
            },
            dry_run: self.dry_run,
            decay_turns: Some(decay.turns),
            ..Options::default()
        })
    }

    async fn suite(&self, included: &[Fixture], events: &Events) -> Result<Suite> {
        let own_files = self.rehearsal.script.iter().chain(&self.plan).chain(&self.output).chain([&self.out]);
        let mut collection = Collection::read_one(&self.path, Loader::new(own_files)).await;
        collection.add_neighbours(&self.neighbours)?;
        let checked = collection.finish();
        output::show(&collection.problems);
        checked?;
        let mut read: Vec<_> = collection.suites.iter().flat_map(|suite| suite.spec.named_files()).collect();
        read.extend(included.iter().filter_map(Fixture::source).chain([&*self.path]).map(Path::to_owned));
        read.extend(self.rehearsal.script.iter().chain(&self.plan).cloned());
        target::check(self.output.as_deref(), Generated::Results, read)?;
        if !self.task.is_empty() {
            collection::choose_tasks(&mut collection.suites, &self.task)?;
        }
        let mut suite = collection.suites.pop().ok_or_else(|| Error::input("there is nothing to test"))?;
        subject::choose_tasks(&mut suite, &self.prompt, included, events)?;
        Ok(suite)
    }

    /// Everything that can be refused, then the plan, which is saved as soon as it is paid for.
    async fn prepare(&self, store: &Store, events: Events, signals: &Signals) -> Result<Prepared> {
        let decay = self.decay()?;
        let options = self.options(&decay, store)?;
        let fixtures =
            self.include.iter().map(|written| Fixture::new(written, Path::new("."))).collect::<Result<Vec<_>>>()?;
        let included = Spool::default().add(Fixture::tree(&fixtures)?)?.digest();
        let suite = self.suite(&fixtures, &events).await?;
        let keep = self.keep_workspace && !self.dry_run;
        let services = self.rehearsal.services(&self.sandbox, keep, events, signals).await?;
        let mut prepared = Prepared::new(suite, decay, included, options, services, store).await?;
        if !self.dry_run {
            store.check_room_for_command(&prepared.runs)?;
            if !self.plan_only {
                decay_files::check(&self.out, &prepared.runs)?;
            }
            self.save_plan(&mut prepared).await?;
        }
        Ok(prepared)
    }

    /// Has the planner complete the plan, and puts that under `--out`. A file there that is the `--plan`, or that
    /// holds the same plan, stays as the user left it.
    async fn save_plan(&self, prepared: &mut Prepared) -> Result<()> {
        let file = self.out.join(PLAN);
        let is_input = self.plan.as_ref().is_some_and(|given| host::real(given) == host::real(&file));
        let stays = is_input || read_plan(&file).is_ok_and(|plan| prepared.written_plan() == Some(&plan));
        if stays {
            return prepared.plan().await.map(drop);
        }
        Folder::open(&self.out)?.check(PLAN)?;
        let plan = prepared.plan().await?;
        Folder::open(&self.out)?.write(PLAN, |file| output::write_json(file, &plan))
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let min_retention = flags::rate("--min-retention", self.min_retention)?;
        let gate = Gate { min_retention, fails_on_regression: self.fail_on_regression, ..Gate::default() };
        let (store, progress) = (Store::discover()?, Progress::default());
        let prepared = signals.unless_stopped(self.prepare(&store, progress.events(), signals)).await?;
        if self.dry_run {
            let executes = CodeList::of_experiments(&[&prepared.test.experiment]);
            return self.style.print_forecasts(prepared.forecasts(&store), &executes).map(|()| Status::Done);
        } else if self.plan_only {
            output::note(&format!("The plan is in {}", host::shown(&self.out.join(PLAN))));
            return Ok(Status::Done);
        }
        let Prepared { test, mut budget, runs, claims: _claims, .. } = prepared;
        let (recorders, test) = (Arc::new(test.open(runs, &store)?), Arc::new(test));
        let halts = test.run(&mut budget, &recorders, &signals.abandon).await;
        drop(progress);
        let (runs, saved) = run::close(&test.experiment, &recorders, &halts, &store)?;

        let written = decay_files::write(&self.out, &runs, &saved);
        let ending = Ending {
            store: &store,
            style: &self.style,
            output: self.output.as_deref(),
            gate,
            halts: halts.into_iter().flatten().collect(),
            errors: Vec::from_iter(written.clone().err()),
        };
        let status = match (&runs[..], &saved[..]) {
            ([run], [saved]) => ending.of_run(run, saved),
            _ => ending.of_experiment(&runs, &saved)?,
        };
        if written.is_ok() {
            output::note(&format!("The report, transcripts, plan and chart are in {}", host::shown(&self.out)));
        }
        if self.keep_workspace {
            let folder = test.experiment.services.workspaces.path();
            output::note(&format!("The workspaces are kept in {}", folder.display()));
        }
        if !runs.iter().all(|run| run.is_whole()) {
            output::note(ending::HOW_TO_RESUME);
        }
        Ok(status)
    }
}
