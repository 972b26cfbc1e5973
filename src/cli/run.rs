use std::path::PathBuf;
use std::sync::Arc;

use super::ending::{self, Ending};
use super::flags::{self, Allowed, Gates, Rehearsal};
use super::output::{self, Style};
use super::runtime::Signals;
use super::{Status, target};
use crate::agent::backend::Engine;
use crate::base::error::{Error, Result};
use crate::base::events::Events;
use crate::base::{limits, text};
use crate::engine::plan::code_list::CodeList;
use crate::engine::plan::collection::{self, Collection, Neighbours};
use crate::engine::plan::forecast::Forecast;
use crate::engine::plan::loader::Loader;
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{DEFAULT_JUDGE_TIMEOUT_SECONDS, Options, Plan, changed};
use crate::report::progress::Progress;
use crate::results::record::Shard;
use crate::results::store::Store;
use crate::sys::generated::Generated;
use crate::workflow::run;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// Specs, eval files, folders of skills, plugins or their cases, or folders to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The skill that an eval file tests, where its place does not tell
    #[arg(long, value_name = "PATH")]
    skill: Option<PathBuf>,
    /// Attempts for each task, or their cap under --until-sure [default: the task's own or 3, or 20 as a cap, or that of the run being resumed]
    #[arg(short, long)]
    k: Option<i64>,
    /// Run only the tasks whose name holds PATTERN, in which * is a wildcard; repeatable
    #[arg(long, value_name = "PATTERN")]
    task: Vec<String>,
    /// Run only the tasks that have this tag; repeatable, or a comma list
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Run only the specs whose skill, own files or fixtures differ from this git ref
    #[arg(long, value_name = "REF")]
    changed: Option<String>,
    /// Also install the skills in PATH, or `all` those in the folders named and beside the skill; repeatable
    #[arg(long, value_name = "all|PATH")]
    neighbours: Vec<Neighbours>,
    /// Leave out a skill, a plugin, one section of a skill as 'NAME#Heading', or mcp:NAME; repeatable
    #[arg(long, value_name = "NAME")]
    ablate: Vec<String>,
    #[arg(long, hide = true)]
    baseline: bool,

    /// Also run without the skill under test, and compare
    #[arg(long, help_heading = "Comparing")]
    control: bool,
    /// Also run with the skill as it is at a git ref or in a folder, and compare; repeatable
    #[arg(long, value_name = "REF|PATH", help_heading = "Comparing")]
    against: Vec<String>,
    /// Also run without each section of the skill's body in turn, and show which matter
    #[arg(long, help_heading = "Comparing")]
    each_section: bool,
    /// Ask whether the skill is as good as those arms, or can do without a section, to within this many percentage points
    #[arg(long, value_name = "POINTS", allow_negative_numbers = true, help_heading = "Comparing")]
    margin: Option<f64>,
    /// Run rounds until each comparison, --min-score and --min-activation has a sure answer, and stop
    #[arg(long, conflicts_with_all = ["shard", "stop_early"], help_heading = "Comparing")]
    until_sure: bool,

    #[arg(
        help = flags::model_help(),
        short,
        long,
        value_name = "ENGINE",
        value_delimiter = ',',
        default_value = "claude-code",
        help_heading = "Agent"
    )]
    model: Vec<Engine>,
    /// Who grades `expect`; repeat it for a panel that decides by majority [default: the same backend, on its default model]
    #[arg(long, value_name = "ENGINE", value_delimiter = ',', help_heading = "Agent")]
    judge_model: Vec<Engine>,
    /// Who plays the user of a task with `user` [default: the judge's engine]
    #[arg(long, value_name = "ENGINE", help_heading = "Agent")]
    user_model: Option<Engine>,
    /// Attempts at a time
    #[arg(long, value_name = "N", default_value_t = 4, help_heading = "Agent")]
    workers: i64,
    /// Seconds that the agent gets for a turn [default: 600]
    #[arg(long, value_name = "SECONDS", help_heading = "Agent")]
    timeout: Option<i64>,
    /// Seconds that the judge gets for a verdict, and the simulated user for a reply
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_JUDGE_TIMEOUT_SECONDS.into(), help_heading = "Agent")]
    judge_timeout: i64,
    #[command(flatten)]
    sandbox: flags::Sandbox,
    /// Also load your own skills, rules, settings and MCP servers
    #[arg(long, overrides_with = "no_user_customizations", help_heading = "Agent")]
    user_customizations: bool,
    /// Do not load them, whatever the spec says
    #[arg(long, help_heading = "Agent")]
    no_user_customizations: bool,
    /// Keep each attempt's home and workdir, less its login
    #[arg(long, help_heading = "Agent")]
    keep_workspace: bool,
    #[command(flatten)]
    allowed: Allowed,

    /// Show what would run and what it would cost, and stop
    #[arg(long, help_heading = "Spending")]
    dry_run: bool,
    /// Continue the latest run, with only its missing and unusable attempts
    #[arg(long, help_heading = "Spending")]
    resume: bool,
    /// Take the attempts of saved runs that nothing has changed for
    #[arg(long, help_heading = "Spending")]
    reuse: bool,
    #[command(flatten)]
    spending: flags::Spending,
    /// End a trigger probe after this many requests to the model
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
    #[arg(long, requires = "gate", conflicts_with = "fail_on_regression")]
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
    fn options(&self, store: &Store) -> Result<Options> {
        if self.baseline {
            return Err(Error::environment("--baseline is gone").hint(
                "use --control, which also runs without the skill and compares, or --ablate NAME for that arm alone",
            ));
        }
        let gate = self.gates.gate()?;
        if !self.control && self.against.is_empty() {
            let lacks = |message, hint| Err(Error::environment(message).hint(hint));
            if gate.fails_on_regression {
                return lacks("--fail-on-regression has nothing to compare with", "add --against REF or --control");
            } else if self.margin.is_some() && !self.each_section {
                let hint = "add --against REF, --control or --each-section; for two models, run both and use `caliper compare A B --margin`";
                return lacks("--margin has nothing to compare with", hint);
            } else if self.until_sure && !gate.has_bars() && !self.each_section {
                let hint = "add --against REF, --control, --each-section, --min-score or --min-activation";
                return lacks("--until-sure has no question to be sure of", hint);
            }
        }
        Ok(Options {
            paths: self.paths.iter().map(|path| store.spec_path(path)).collect(),
            k: self.k.map(|k| flags::count("--k", k, limits::ATTEMPTS)).transpose()?,
            workers: flags::count("--workers", self.workers, limits::WORKERS)?,
            timeout: self.timeout.map(|seconds| flags::seconds("--timeout", seconds)).transpose()?,
            judge_timeout: flags::seconds("--judge-timeout", self.judge_timeout)?,
            fail_fast: self.fail_fast,
            engines: flags::distinct(&self.model),
            judges: self.judge_model.clone(),
            user: self.user_model.clone(),
            task_patterns: self.task_patterns(),
            grants: self.allowed.grants(),
            ablate: self.ablate.clone(),
            control: self.control,
            against: flags::distinct(&self.against),
            each_section: self.each_section,
            only_changed: self.changed.is_some(),
            resume: self.resume,
            reuse: self.reuse,
            user_customizations: (self.user_customizations || self.no_user_customizations)
                .then_some(self.user_customizations),
            probe_steps: self.probe_steps.map(|steps| flags::count("--probe-steps", steps, u32::MAX)).transpose()?,
            shard: self.shard,
            ceiling: self.spending.ceiling()?,
            gate,
            confirms_falls: gate.fails_on_regression && self.k.is_none(),
            stop_early: self.stop_early,
            until_sure: self.until_sure,
            margin: flags::margin(self.margin)?,
            dry_run: self.dry_run,
            decay_turns: None,
            tuning: None,
        })
    }

    fn task_patterns(&self) -> Vec<String> {
        self.task.iter().cloned().chain(self.tag.iter().map(|tag| format!("{}{tag}", collection::TAG_PREFIX))).collect()
    }

    /// The specs to run, with their skills. Every file is checked, whether or not it has changed.
    async fn suites(&self, events: &Events) -> Result<Vec<Suite>> {
        collection::require_specs(&self.paths)?;
        let loader = Loader::new(self.rehearsal.script.iter().chain(&self.output));
        let mut collection = Collection::read(&self.paths, self.skill.as_deref(), loader).await;
        collection.add_neighbours(&self.neighbours)?;
        let checked = collection.finish();
        output::show(&collection.problems);
        checked?;
        if let untested @ [_, ..] = &collection.untested()[..] {
            let names = text::list(untested.iter().map(|folder| folder.file_name().unwrap_or_default().display()));
            events.note(format!(
                "no spec tests {}: {}",
                text::count(untested.len(), "skill"),
                text::excerpt(&names, 200)
            ));
        }
        let read = collection.suites.iter().flat_map(|suite| suite.spec.named_files());
        self.check_output(read.chain(self.rehearsal.script.clone()))?;

        collection::choose_tasks(&mut collection.suites, &self.task_patterns())?;
        let Some(reference) = &self.changed else { return Ok(collection.suites) };
        let all = text::count(collection.suites.len(), "spec");
        let suites = changed::select(collection.suites, reference, events).await?;
        events.note(match suites.len() {
            0 => format!("Nothing has changed since {reference} for the {all}, so there is nothing to run."),
            count => format!("{count} of {all} changed since {reference}"),
        });
        Ok(suites)
    }

    fn check_output(&self, inputs: impl Iterator<Item = PathBuf>) -> Result<()> {
        target::check(self.output.as_deref(), Generated::Results, inputs)?;
        let is_page =
            |path: &&PathBuf| path.extension().is_some_and(|end| end == "html" || end == "md" || end == "xml");
        if let Some(path) = self.output.as_ref().filter(is_page) {
            let message = format!("{} will hold the results as JSON, whatever --format is", path.display());
            output::warn(&message, Some("the report goes to stdout, and `caliper report --output` writes it later"));
        }
        Ok(())
    }

    /// `None` if `--changed` leaves nothing to run.
    async fn plan(&self, store: &Store, events: Events, signals: &Signals) -> Result<Option<Plan>> {
        let options = self.options(store)?;
        let suites = self.suites(&events).await?;
        if suites.is_empty() {
            return Ok(None);
        }
        let keep = self.keep_workspace && !self.dry_run;
        let services = self.rehearsal.services(&self.sandbox, keep, events, signals).await?;
        Plan::new(suites, options, services, store).await.map(Some)
    }

    fn forecast(&self, plan: Option<&Plan>, store: &Store) -> Result<()> {
        let (mut forecasts, mut executes) = (Vec::new(), CodeList::default());
        if let Some(Plan { experiment, runs, .. }) = plan {
            let arms = experiment.arms.iter().zip(runs);
            forecasts.extend(arms.map(|(arm, run)| Forecast::of(arm, run, store, experiment.options.workers)));
            executes = CodeList::of_experiments(&[experiment]);
        }
        self.style.print_forecasts(forecasts, &executes)
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let (store, progress) = (Store::discover()?, Progress::default());
        let plan = signals.unless_stopped(self.plan(&store, progress.events(), signals)).await?;
        if self.dry_run {
            return self.forecast(plan.as_ref(), &store).map(|()| Status::Done);
        }
        let (style, output, gate) = (&self.style, self.output.as_deref(), self.gates.gate()?);
        let mut ending = Ending { store: &store, style, output, gate, halts: Vec::new(), errors: Vec::new() };
        let Some(Plan { experiment, mut budget, runs, claims: _claims }) = plan else {
            return ending.of_experiment(&[], &[]);
        };
        store.check_room_for_command(&runs)?;
        let recorders = Arc::new(run::open(&experiment, runs, &store)?);
        let experiment = Arc::new(experiment);
        let halts = run::run(&experiment, &mut budget, &recorders, &store, &signals.abandon).await;
        drop(progress);
        let (runs, saved) = run::close(&experiment, &recorders, &halts, &store)?;

        if self.keep_workspace {
            output::note(&format!("The workspaces are kept in {}", experiment.services.workspaces.path().display()));
        }
        ending.halts.extend(halts.into_iter().flatten());
        let status = match (&runs[..], &saved[..]) {
            // Among the specs that `--changed` could choose, others may answer the rest of the gate.
            ([run], [saved]) => Ending { gate: gate.for_run(run), ..ending }.of_run(run, saved),
            _ => ending.of_experiment(&runs, &saved)?,
        };
        if runs
            .iter()
            .any(|run| run.meta.completion.interrupted || run.attempts().any(|attempt| attempt.outcome.is_unusable()))
        {
            output::note(ending::HOW_TO_RESUME);
        }
        Ok(status)
    }
}
