use std::path::{Path, PathBuf};

use super::Status;
use super::flags::{self, Rehearsal};
use super::output::{self, Style};
use super::runtime::{self, Signals};
use crate::agent::Services;
use crate::analysis::gate::{self, Ruling};
use crate::backend::Engine;
use crate::decay::{DecayTest, Options, Subject, script};
use crate::diagnostic::Problems;
use crate::error::{Error, Result};
use crate::events::Events;
use crate::record::Run;
use crate::record::decay::{self, Decay, Invoke, Plan};
use crate::report::progress::Progress;
use crate::report::{Depth, markdown, view};
use crate::schedule::{Budget, Ceiling};
use crate::spec::Fixture;
use crate::store::{self, Recorder, Store};
use crate::sys::bundle::Bundle;
use crate::sys::host;
use crate::{limits, yaml};

const DEFAULT_MAX_COST: f64 = 15.0;
const CHART: &str = "curve.png";

#[derive(clap::Args)]
pub struct Args {
    /// A SKILL.md or its folder, or a rules file such as CLAUDE.md or AGENTS.md
    path: PathBuf,
    /// A task that needs the skill. Each opens a conversation of its own; repeatable
    #[arg(short, long, value_name = "TASK", required = true, allow_hyphen_values = true)]
    prompt: Vec<String>,
    /// The task for a later probe, once for each [default: the planner writes them]
    #[arg(long, value_name = "TASK", allow_hyphen_values = true)]
    follow_up: Vec<String>,
    /// Take the rubric and the follow-ups from a saved plan.json, in place of the planner
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Copy a file or a folder into the workdir; repeatable
    #[arg(long, value_name = "SRC[:DEST]")]
    include: Vec<String>,
    /// How the skill comes into the first turn
    #[arg(long, value_enum, default_value_t)]
    invoke: Invoke,
    /// Conversations for each task
    #[arg(short, long, default_value_t = 1)]
    k: i64,
    /// Also hold each conversation without the skill
    #[arg(long)]
    control: bool,
    /// Turns in a conversation [default: 10, or the last of --probes]
    #[arg(long, value_name = "N")]
    turns: Option<i64>,
    /// The turns to probe [default: 1,6,8,10, scaled to --turns]
    #[arg(long, value_name = "TURNS", value_delimiter = ',')]
    probes: Vec<i64>,
    /// Have the agent compact its context after this turn
    #[arg(long, value_name = "TURN")]
    compact_after: Option<i64>,
    /// Go on even if the first probe fails
    #[arg(long)]
    no_baseline_gate: bool,
    /// Exit 3 if the last probe's pass rate is below this, from 0 to 1
    #[arg(long, value_name = "RATE")]
    min_retention: Option<f64>,

    /// BACKEND[:MODEL], as for `run`. On Claude Code the model defaults to sonnet
    #[arg(short, long, value_name = "ENGINE", default_value_t, help_heading = "Agent")]
    model: Engine,
    /// Who plans and judges; repeat it for a panel that decides by majority [default: the same backend]
    #[arg(long, value_name = "ENGINE", value_delimiter = ',', help_heading = "Agent")]
    judge_model: Vec<Engine>,
    /// Seconds for each turn, plan and verdict
    #[arg(long, value_name = "SECONDS", default_value_t = 600, help_heading = "Agent")]
    timeout: i64,
    /// One ceiling, in US dollars, over the agent, the judge and the planner [default: 15]
    #[arg(long, value_name = "USD", help_heading = "Agent")]
    max_cost: Option<f64>,
    /// The same, in tokens [default: 5,000,000 on a backend that reports no cost]
    #[arg(long, value_name = "N", help_heading = "Agent")]
    max_tokens: Option<u64>,
    /// Hold one conversation at a time
    #[arg(long, help_heading = "Agent")]
    sequential: bool,
    /// Hide your files from the agent, and let it write only to its workspace (Linux, with bubblewrap)
    #[arg(long, help_heading = "Agent")]
    sandbox: bool,
    /// Keep each conversation's home and workdir, less its login
    #[arg(long, help_heading = "Agent")]
    keep_workspace: bool,

    #[command(flatten)]
    rehearsal: Rehearsal,
    #[command(flatten)]
    style: Style,
    /// Where to write report.md, results.json, plan.json and curve.png
    #[arg(long, value_name = "FOLDER", default_value = "./skill-vibe-report/")]
    out: PathBuf,
}

impl Args {
    fn plan(&self) -> Result<Plan> {
        let mut plan: Plan = self.plan.as_deref().map(yaml::read).transpose()?.unwrap_or_default();
        if let Some(path) = self.plan.as_ref().filter(|_| plan.rubric.is_empty()) {
            return Err(Error::input(format!("the rubric in {} is empty", path.display())));
        }
        if !self.follow_up.is_empty() {
            plan.follow_ups.clone_from(&self.follow_up);
        }
        if self.prompt.iter().chain(&plan.follow_ups).any(|task| task.trim().is_empty()) {
            return Err(Error::input("a prompt or a follow-up is blank"));
        }
        Ok(plan)
    }

    fn options(&self) -> Result<Options> {
        let turn = |flag, number| flags::count(flag, number, limits::TURNS);
        let probes = self.probes.iter().map(|&number| turn("--probes", number)).collect::<Result<_>>()?;
        let (turns, probe_turns) =
            script::shape(self.turns.map(|number| turn("--turns", number)).transpose()?, probes)?;
        let mut included = Bundle::default();
        for written in &self.include {
            included.insert_at(Path::new(""), &Bundle::load(Fixture::new(written, Path::new("."))?.list()?)?);
        }
        let cost = flags::dollars(self.max_cost)?;
        Ok(Options {
            prompts: self.prompt.clone(),
            included,
            decay: Decay {
                turns,
                probe_turns,
                invoke: self.invoke,
                compact_after: self.compact_after.map(|number| turn("--compact-after", number)).transpose()?,
                baseline_gate: !self.no_baseline_gate,
                plan: self.plan()?,
                ..Decay::default()
            },
            k: flags::count("--k", self.k, limits::ATTEMPTS)?,
            control: self.control,
            sequential: self.sequential,
            engine: self.model.clone(),
            judges: if self.judge_model.is_empty() { vec![self.model.plain()] } else { self.judge_model.clone() },
            timeout: flags::seconds("--timeout", self.timeout)?,
            ceiling: Ceiling {
                cost: cost.or(Some(DEFAULT_MAX_COST)),
                is_default: cost.is_none(),
                tokens: self.max_tokens,
            },
            sandbox: self.sandbox,
        })
    }

    /// Everything that can be refused, then the plan, which is saved as soon as it is paid for.
    async fn prepare(&self, store: &Store, events: Events, signals: &Signals) -> Result<(DecayTest, Budget, Run)> {
        let options = self.options()?;
        let mut problems = Problems::default();
        let hidden: Vec<_> = self.rehearsal.script.iter().chain(&self.plan).chain([&self.out]).cloned().collect();
        let subject = output::accepted(Subject::load(&self.path, &hidden, &mut problems), &problems, &self.path)?;
        let services = Services::new(
            self.rehearsal.scripted_model().await?,
            self.keep_workspace,
            events,
            signals.stop.child_token(),
        )?;
        let (mut test, mut budget, mut run) = DecayTest::prepare(subject, options, services, store).await?;
        let plan_file = self.out.join("plan.json");
        store.check_room(&run.meta)?;
        store::check_writable(&plan_file)?;
        let plan = test.plan(&mut budget, &mut run).await?;
        output::json(plan, Some(&plan_file))?;
        Ok((test, budget, run))
    }

    fn write_report(&self, run: &Run) -> Result<()> {
        output::json(run, Some(&self.out.join("results.json")))?;
        let page = markdown::render(&view::report(run, Depth::Verbose), Some(CHART));
        output::write(Some(&self.out.join("report.md")), |out| out.write_all(page.as_bytes()))?;
        run.decay.iter().try_for_each(|test| view::decay::curve(run, test).save_png(&self.out.join(CHART)))?;
        output::note(&format!("The report, transcripts, plan and chart are in {}", host::shown(&self.out)));
        Ok(())
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let bar = flags::rate("--min-retention", self.min_retention)?;
        let (store, progress) = (Store::discover()?, Progress::default());
        let (test, mut budget, run) = signals.unless_stopped(self.prepare(&store, progress.events(), signals)).await?;
        let recorder = Recorder::open(&store, run)?;
        let halt = test.run(&mut budget, &recorder, &signals.abandon).await;
        drop(progress);
        let (run, saved) = recorder.close(&store, halt.as_ref(), &test.services.events)?;

        let mut flaws = Vec::from_iter(self.style.print_run(&run, |_| {}, None).err());
        flaws.extend(self.write_report(&run).err());
        let is_blank = |conversation: &decay::Conversation| {
            conversation.status != decay::Status::NeverEngaged
                && conversation.probes.iter().all(|probe| probe.passed.is_none())
        };
        if halt.is_none() && run.conversations.iter().all(is_blank) {
            flaws.push(Error::environment("no probe has a verdict"));
        } else if halt.is_none()
            && run.conversations.iter().all(|conversation| conversation.status == decay::Status::Error)
        {
            flaws.push(Error::environment("every conversation ended in an error"));
        }
        if self.keep_workspace {
            output::note(&format!("The workspaces are kept in {}", test.services.workspaces.path().display()));
        }
        let ruling = bar.map_or(Ruling::Met, |bar| gate::on_retention(&run, bar));
        Ok(runtime::conclude(&saved, halt, flaws, ruling))
    }
}
