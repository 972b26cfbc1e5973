//! The flags of `decay`, and the files that it writes under `--out`.

mod files;
mod folder;

use std::path::{Path, PathBuf};

use super::experiment::carry_out;
use super::runtime::Signals;
use super::{Status, flags, output, target};
use crate::agent::backend::Engine;
use crate::base::events::Events;
use crate::base::{Error, Result, host, limits, yaml};
use crate::engine::plan::collection::{self, Collection};
use crate::engine::plan::loader::Loader;
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{self, Options};
use crate::engine::schedule::Ceiling;
use crate::input::spec::Fixture;
use crate::report::progress::Progress;
use crate::results::record::decay::{Decay, DecayPlan, DecayScript, Invoke};
use crate::results::record::{Condition, Run};
use crate::results::store::Store;
use crate::sys::generated::Generated;
use crate::sys::spool::Spool;
use crate::workflow::decay;
use folder::{Folder, PLAN};

const DEFAULT_MAX_COST: f64 = 15.0;
/// Each conversation is a process, and some CLIs take half a gigabyte.
const MOST_AT_ONCE: u32 = 8;
const JUDGE_HELP: &str = "Who plans and grades; repeat it for a panel [default: the same backend; on Claude Code, agent and judge are sonnet]";

#[derive(clap::Args)]
#[command(mut_args(flags::hide_if_advanced))]
#[command(mut_arg("k", |k| k.help("Conversations for each task [default: 1, or 20 as the cap of --until-sure]")))]
#[command(mut_arg("max_cost", |flag| flag.help("The ceiling for the whole command, in US dollars [default: 15]")))]
#[command(mut_arg("judge_model", |flag| flag.help(JUDGE_HELP)))]
#[command(mut_arg("judge_timeout", |flag| flag.help("Seconds that the judge gets for a verdict [default: --timeout]")))]
#[command(mut_arg("fail_on_regression", |flag| flag.requires("against")))]
#[command(mut_arg("margin", |flag| flag.requires("against")))]
pub struct Args {
    /// A SKILL.md or its folder, a rules file such as CLAUDE.md or AGENTS.md, or a spec
    path: PathBuf,
    /// A task that needs the skill. Each opens a conversation of its own; repeatable [default: a spec's tasks]
    #[arg(short, long, value_name = "TASK", allow_hyphen_values = true, conflicts_with = "task")]
    prompt: Vec<String>,
    /// The task for a later checkpoint, once for each [default: the planner writes them]
    #[arg(long, value_name = "TASK", allow_hyphen_values = true)]
    follow_up: Vec<String>,
    /// Take the rubric and the follow-ups from a saved plan.json, in place of the planner
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Have the planner write plan.json, and stop
    #[arg(long, conflicts_with_all = ["plan", "dry_run", "resume", "reuse", "shard", "output"])]
    plan_only: bool,
    /// Copy a file or a folder into the workdir; repeatable
    #[arg(long, value_name = "SRC[:DEST]")]
    include: Vec<String>,
    /// Whether the agent must find the skill by its description, or the first turn invokes it by name
    #[arg(long, value_parser = ["natural", "slash"], default_value = "natural")]
    invoke: String,
    /// Turns in a conversation [default: 10, or the last of --probes]
    #[arg(long, value_name = "N")]
    turns: Option<i64>,
    /// The turns to judge, which are the checkpoints [default: 1,6,8,10, scaled to --turns]
    #[arg(long, value_name = "TURNS", value_delimiter = ',')]
    probes: Vec<i64>,
    /// Have the agent compact its context after this turn
    #[arg(long, value_name = "TURN")]
    compact_after: Option<i64>,
    /// Grow the context to this many tokens before the later checkpoints, as a long session would
    #[arg(long, value_name = "TOKENS")]
    fill: Option<i64>,
    /// Go on even if the first checkpoint fails, as --control and --against always do
    #[arg(long)]
    no_baseline_gate: bool,
    #[command(flatten)]
    runs: flags::Runs,
    /// Hold one conversation at a time
    #[arg(long, help_heading = "Agent")]
    sequential: bool,
    #[command(flatten)]
    retention: flags::Retention,
    /// Where to write report.md, results.json, plan.json and curve.png
    #[arg(long, value_name = "FOLDER", default_value = "./skill-vibe-report/", help_heading = "Output")]
    out: PathBuf,
}

/// Reads a `plan.json`.
pub fn read_plan(path: &Path) -> Result<DecayPlan> {
    let plan: DecayPlan = yaml::read(path)?;
    if plan.rubric.is_empty() {
        return Err(Error::input(format!("the rubric in {} is empty", path.display())));
    }
    Ok(plan)
}

impl Args {
    fn plan(&self) -> Result<DecayPlan> {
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
        let (turns, checkpoints) = decay::shape(self.turns.map(|number| turn("--turns", number)).transpose()?, probes)?;
        let script = DecayScript {
            turns,
            checkpoints,
            invoke: if self.invoke == "slash" { Invoke::Slash } else { Invoke::Natural },
            compact_after: self.compact_after.map(|number| turn("--compact-after", number)).transpose()?,
            fill: self.fill.map(|tokens| flags::count("--fill", tokens, limits::FILL_TOKENS)).transpose()?,
            baseline_gate: !self.no_baseline_gate,
        };
        Ok(Decay { script, plan: self.plan()?, is_from_spec: self.prompt.is_empty(), ..Decay::default() })
    }

    fn options(&self, store: &Store) -> Result<Options> {
        let shared = self.runs.options(std::slice::from_ref(&self.path), store)?;
        let gate = self.retention.added_to(shared.gate)?;
        if shared.until_sure && !shared.compares() && !gate.has_bars() {
            return Err(Error::environment("--until-sure has no question to be sure of")
                .hint("add --against REF, --control or --min-retention"));
        }
        let cost = shared.ceiling.cost;
        Ok(Options {
            k: shared.k.or((!shared.resume && !shared.until_sure).then_some(1)),
            workers: if self.sequential { 1 } else { MOST_AT_ONCE },
            judge_timeout: self.runs.judging.judge_timeout.map_or(shared.timeout(), |_| shared.judge_timeout),
            engines: flags::distinct(&shared.engines.iter().map(Engine::for_decay).collect::<Vec<_>>()),
            judges: shared.judges.iter().map(Engine::for_decay).collect(),
            ceiling: Ceiling { cost: cost.or(Some(DEFAULT_MAX_COST)), is_default: cost.is_none(), ..shared.ceiling },
            gate,
            ..shared
        })
    }

    async fn suite(&self, events: &Events) -> Result<Suite> {
        let included: Vec<_> = self.include.iter().map(|it| Fixture::new(it, Path::new("."))).collect::<Result<_>>()?;
        let digest = Spool::default().add(Fixture::tree(&included)?)?.digest();
        let own_files = self.runs.attempts.own_files().chain(&self.plan).chain([&self.out]);
        let mut collection = Collection::read_one(&self.path, Loader::new(own_files)).await;
        collection.add_neighbours(&self.runs.attempts.also.neighbours)?;
        output::accept(&mut collection)?;
        let mut read: Vec<_> = collection.suites.iter().flat_map(|suite| suite.spec.named_files()).collect();
        read.extend(included.iter().filter_map(Fixture::source).chain([&*self.path]).map(Path::to_owned));
        read.extend(self.runs.attempts.paying.script.iter().chain(&self.plan).cloned());
        target::check(self.runs.attempts.copy.output.as_deref(), Generated::Results, read)?;
        if !self.runs.only.task.is_empty() {
            collection::choose_tasks(&mut collection.suites, &self.runs.only.task)?;
        }
        let mut suite = collection.suites.pop().ok_or_else(|| Error::input("there is nothing to test"))?;
        decay::tasks::choose_tasks(&mut suite, &self.prompt, &included, events)?;
        suite.conditions.insert(Condition::Included, digest);
        Ok(suite)
    }

    /// Everything that can be refused, then the plan, which is saved as soon as it is paid for.
    async fn prepare(&self, store: &Store, events: Events, signals: &Signals) -> Result<plan::Plan> {
        let (test, options, suite) = (self.decay()?, self.options(store)?, self.suite(&events).await?);
        let (paying, instructions) = (&self.runs.attempts.paying, decay::instructions(&suite));
        let services = paying.services(self.runs.keep_workspace, events, signals).await?;
        let mut plan = decay::prepare(suite, test, options, services, store).await?;
        if !paying.dry_run {
            let runs = Run::nest_controls(plan.runs.clone());
            store.check_room_for_command(&runs)?;
            if !self.plan_only {
                files::check(&self.out, &runs)?;
            }
            self.save_plan(&mut plan, &instructions).await?;
        }
        Ok(plan)
    }

    /// Has the planner complete the plan, and puts that under `--out`. A file there that is the `--plan`, or that
    /// holds the same plan, stays as the user left it.
    async fn save_plan(&self, plan: &mut plan::Plan, instructions: &str) -> Result<()> {
        let file = self.out.join(PLAN);
        let is_input = self.plan.as_ref().is_some_and(|given| host::real(given) == host::real(&file));
        if is_input || read_plan(&file).is_ok_and(|saved| decay::written_plan(plan) == Some(&saved)) {
            return decay::complete_plan(plan, instructions).await.map(drop);
        }
        Folder::open(&self.out)?.check(PLAN)?;
        let written = decay::complete_plan(plan, instructions).await?;
        Folder::open(&self.out)?.write(PLAN, |file| output::write_json(file, &written))
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let (store, progress) = (Store::discover()?, Progress::default());
        let plan = signals.unless_stopped(self.prepare(&store, progress.events(), signals)).await?;
        if self.plan_only {
            output::note(&format!("The plan is in {}", host::shown(&self.out.join(PLAN))));
            return Ok(Status::Done);
        }
        let mut is_written = false;
        let write = |runs: &[_], saved: &[_]| files::write(&self.out, runs, saved).map(|()| is_written = true);
        let status = carry_out(Some(plan), &self.runs, &store, progress, signals, write).await?;
        if is_written {
            output::note(&format!("The report, transcripts, plan and chart are in {}", host::shown(&self.out)));
        }
        Ok(status)
    }
}
