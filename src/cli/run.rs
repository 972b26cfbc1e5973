use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use super::Status;
use super::flags::{self, Gates, Rehearsal};
use super::output::{self, Style};
use super::runtime::{self, Signals};
use crate::agent::Services;
use crate::backend::Engine;
use crate::diagnostic::Problems;
use crate::error::{Error, Result};
use crate::events::Events;
use crate::plan::forecast::Forecast;
use crate::plan::suite::{self, Suite};
use crate::plan::{Job, Options, reuse};
use crate::record::{Meta, Run, Shard};
use crate::report::progress::Progress;
use crate::report::view;
use crate::run;
use crate::schedule::{Budget, Ceiling};
use crate::store::{Recorder, Store};
use crate::{limits, text};

const DEFAULT_K: i64 = 3;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// A spec, or skill-creator's evals.json or trigger set
    spec: PathBuf,
    /// The skill that an eval file tests, where its place does not tell
    #[arg(long, value_name = "PATH")]
    skill: Option<PathBuf>,
    /// Attempts for each task [default: 3, or that of the run being resumed]
    #[arg(short, long)]
    k: Option<i64>,
    /// Run only the tasks whose name holds PATTERN, in which * is a wildcard; repeatable
    #[arg(long, value_name = "PATTERN")]
    task: Vec<String>,
    /// Leave out a skill, or mcp:NAME, to get a control arm; repeatable
    #[arg(long, value_name = "NAME")]
    ablate: Vec<String>,
    #[arg(long, hide = true)]
    baseline: bool,

    /// BACKEND[:MODEL], or a Claude Code model. The backends are claude-code, codex, pi, hermes, opencode and gemini
    #[arg(short, long, value_name = "ENGINE", default_value_t, help_heading = "Agent")]
    model: Engine,
    /// Who grades `expect` [default: the same backend, on its default model]
    #[arg(long, value_name = "ENGINE", help_heading = "Agent")]
    judge_model: Option<Engine>,
    /// Attempts at a time
    #[arg(long, value_name = "N", default_value_t = 4, help_heading = "Agent")]
    workers: i64,
    /// Seconds that the agent gets for an attempt
    #[arg(long, value_name = "SECONDS", default_value_t = 120, help_heading = "Agent")]
    timeout: i64,
    /// Seconds that the judge gets for a verdict
    #[arg(long, value_name = "SECONDS", default_value_t = 60, help_heading = "Agent")]
    judge_timeout: i64,
    /// Hide your files from the agent, and let it write only to its workspace (Linux, with bubblewrap)
    #[arg(long, help_heading = "Agent")]
    sandbox: bool,
    /// Also load your own skills, rules, settings and MCP servers
    #[arg(long, overrides_with = "no_user_customizations", help_heading = "Agent")]
    user_customizations: bool,
    /// Do not load them, whatever the spec says
    #[arg(long, help_heading = "Agent")]
    no_user_customizations: bool,
    /// Keep each attempt's home and workdir, less its login
    #[arg(long, help_heading = "Agent")]
    keep_workspace: bool,

    /// Show what would run and what it would cost, and stop
    #[arg(long, help_heading = "Spending")]
    dry_run: bool,
    /// Continue the latest run, with only its missing and unusable attempts
    #[arg(long, help_heading = "Spending")]
    resume: bool,
    /// Take the attempts of saved runs that nothing has changed for
    #[arg(long, help_heading = "Spending")]
    reuse: bool,
    /// Start no attempt that would take the run past this many US dollars
    #[arg(long, value_name = "USD", help_heading = "Spending")]
    max_cost: Option<f64>,
    /// The same, in tokens
    #[arg(long, value_name = "N", help_heading = "Spending")]
    max_tokens: Option<u64>,
    /// End a trigger probe after this many tool calls
    #[arg(long, value_name = "N", help_heading = "Spending")]
    probe_steps: Option<i64>,
    /// Give up on a task after N timeouts or infrastructure errors in a row; 0 for never
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Spending")]
    fail_fast: u32,
    /// Run part I of N, for `caliper merge` to join and to gate
    #[arg(long, value_name = "I/N", conflicts_with = "gate", help_heading = "Spending")]
    shard: Option<Shard>,

    #[command(flatten)]
    gates: Gates,
    /// Stop once no remaining attempt could change the gate's answer
    #[arg(long, requires = "gate")]
    stop_early: bool,
    #[command(flatten)]
    rehearsal: Rehearsal,
    #[command(flatten)]
    style: Style,
    /// Save a further copy of the results JSON here
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    fn options(&self) -> Result<Options> {
        if self.baseline {
            return Err(Error::environment("--baseline is gone").hint(
                "run again with --ablate NAME for the control arm, then `caliper compare SPEC@ablated SPEC@full`",
            ));
        }
        Ok(Options {
            k: flags::count("--k", self.k.unwrap_or(DEFAULT_K), limits::ATTEMPTS)?,
            workers: flags::count("--workers", self.workers, limits::WORKERS)?,
            timeout: flags::seconds("--timeout", self.timeout)?,
            judge_timeout: flags::seconds("--judge-timeout", self.judge_timeout)?,
            fail_fast: self.fail_fast,
            engine: self.model.clone(),
            judge: self.judge_model.clone().unwrap_or_else(|| self.model.plain()),
            task_patterns: self.task.clone(),
            ablate: self.ablate.clone(),
            user_customizations: (self.user_customizations || self.no_user_customizations)
                .then_some(self.user_customizations),
            probe_steps: self.probe_steps.map(|steps| flags::count("--probe-steps", steps, u32::MAX)).transpose()?,
            shard: self.shard,
            sandbox: self.sandbox,
            ceiling: Ceiling { cost: flags::dollars(self.max_cost)?, is_default: false, tokens: self.max_tokens },
            gate: self.gates.gate()?,
            stop_early: self.stop_early,
            dry_run: self.dry_run,
        })
    }

    /// Everything that can be refused. The run has the attempts that need not be paid for again,
    /// and the file keeps other commands from resuming it too.
    async fn prepare(
        &self,
        store: &Store,
        events: Events,
        signals: &Signals,
    ) -> Result<(Job, Budget, Run, Option<File>)> {
        let mut options = self.options()?;
        let mut problems = Problems::default();
        let suite = match suite::read_spec(&self.spec, self.skill.as_deref(), &mut problems) {
            Some(spec) if problems.has_errors() => Some(Suite::offline(spec, &mut problems)),
            Some(spec) => Some(Suite::fetch(spec, self.rehearsal.script.as_slice(), &mut problems).await),
            None => None,
        };
        let suite = output::accepted(suite, &problems, &self.spec)?;
        output::check_target(
            self.output.as_deref(),
            suite.spec.answer_key().files.iter().chain(&self.rehearsal.script),
        )?;
        if let Some(path) = self
            .output
            .as_ref()
            .filter(|path| path.extension().is_some_and(|end| end == "html" || end == "md" || end == "xml"))
        {
            let message = format!("{} will hold the results as JSON, whatever --format is", path.display());
            output::warn(&message, Some("the report goes to stdout, and `caliper report --output` writes it later"));
        }

        let series =
            Meta { spec: suite.spec.name.clone(), rehearsal: self.rehearsal.rehearse, ..Meta::default() }.series();
        let earlier =
            self.resume.then(|| reuse::resumable(store, &series, !self.ablate.is_empty(), self.shard)).transpose()?;
        let (earlier, claim) = earlier.unzip();
        if let Some(Run { meta, .. }) = &earlier {
            options.k = if self.k.is_some() { options.k } else { meta.k };
            if self.task.is_empty() {
                options.task_patterns.clone_from(&meta.task_patterns);
            }
        }
        let services = Services::new(
            self.rehearsal.scripted_model().await?,
            self.keep_workspace && !self.dry_run,
            events,
            signals.stop.child_token(),
        )?;
        let (job, budget, mut run) = Job::prepare(suite, options, services, store).await?;
        if let Some(why) = job.options.gate.unanswerable(&run) {
            return Err(Error::environment(why));
        }
        if let Some(earlier) = earlier {
            reuse::resume(&mut run, earlier)?;
            let (id, left) =
                (run.meta.id.as_deref().unwrap_or_default(), text::count(run.open_slots().len(), "attempt"));
            job.services.events.note(format!("resuming {id}, with {left} to go"));
        }
        if self.reuse {
            reuse::reuse(&job, &mut run, store);
        }
        Ok((job, budget, run, claim))
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let (store, progress) = (Store::discover()?, Progress::default());
        let (job, mut budget, run, _claim) =
            signals.unless_stopped(self.prepare(&store, progress.events(), signals)).await?;
        if self.dry_run {
            let forecast = Forecast::of(&run, &store, job.options.workers);
            return self.style.print(&forecast, |_| view::forecast::document(&forecast), None).map(|()| Status::Done);
        }
        let (job, recorder) = (Arc::new(job), Arc::new(Recorder::open(&store, run)?));
        let halt = run::run(&job, &mut budget, &recorder, &signals.abandon).await;
        drop(progress);
        let (run, saved) = recorder.close(&store, halt.as_ref(), &job.services.events)?;

        let mut flaws = flaws(&run);
        flaws.extend(self.output.as_deref().and_then(|path| output::json(&run, Some(path)).err()));
        flaws.extend(self.style.print_run(&run, |_| {}, None).err());
        if self.keep_workspace {
            output::note(&format!("The workspaces are kept in {}", job.services.workspaces.path().display()));
        }
        let status = runtime::conclude(&saved, halt, flaws, job.options.gate.rule(&run));
        if run.meta.interrupted || run.attempts().any(|attempt| attempt.outcome.is_unusable()) {
            output::note("To run only what is missing or unusable, repeat the command with --resume.");
        }
        Ok(status)
    }
}

/// What makes a finished run unclean.
pub fn flaws(run: &Run) -> Vec<Error> {
    let hooks = run.meta.hook_failures.len();
    let is_empty_handed =
        run.attempts().next().is_some() && run.attempts().all(|attempt| attempt.outcome.is_unusable());
    let flaws = [
        (hooks > 0, format!("{} failed", text::count(hooks, "hook"))),
        (is_empty_handed && !run.meta.interrupted, "no attempt was usable".to_owned()),
    ];
    flaws.into_iter().filter(|(applies, _)| *applies).map(|(_, message)| Error::environment(message)).collect()
}
