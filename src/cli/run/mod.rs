//! The flags of `run`, and how they become a plan.

mod draft;

use std::path::PathBuf;

use super::experiment::carry_out;
use super::runtime::{self, Signals};
use super::{Status, flags, output, target};
use crate::agent::Services;
use crate::agent::backend::Engine;
use crate::base::events::Events;
use crate::base::{Error, Result, host, text};
use crate::engine::plan::collection::{self, Collection};
use crate::engine::plan::loader::Loader;
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Options, Plan, changed};
use crate::report::progress::Progress;
use crate::results::analysis::gate::Gate;
use crate::results::store::Store;
use crate::sys::generated::Generated;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, mut_args(flags::hide_if_advanced))]
pub struct Args {
    /// Specs, eval files, rules files, folders of skills, plugins or their cases, or folders to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Have a model write tests for each skill that has none, save them, and run all with a control
    #[arg(long, conflicts_with_all = ["prompt", "changed", "shard", "skill"])]
    draft: bool,
    /// With no spec: try the skill or the rules file on this prompt, and show what loads and what the agent does; repeatable
    #[arg(short, long, value_name = "PROMPT", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["task", "tag", "changed", "skill", "each_section", "shard"])]
    prompt: Vec<String>,
    #[command(flatten)]
    runs: flags::Runs,
    #[command(flatten)]
    tested: flags::EvalSkill,
    /// Run only the tasks that have this tag; repeatable, or a comma list
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Run only the specs whose skill, rules, own files or fixtures differ from this git ref
    #[arg(long, value_name = "REF")]
    changed: Option<String>,
    /// Leave out a skill, a plugin, the rules file, one section as 'NAME#Heading', or mcp:NAME; repeatable
    #[arg(long, value_name = "NAME")]
    ablate: Vec<String>,
    /// Also run without each section of the skill's body or the rules file in turn, and show which matter
    #[arg(long, help_heading = "Comparing")]
    each_section: bool,
    /// Who plays the user of a task with `user` [default: the judge's engine]
    #[arg(long, value_name = "ENGINE", help_heading = "Agent")]
    user_model: Option<Engine>,
    #[command(flatten)]
    workers: flags::Workers,
    /// Also load your own skills, rules, settings and MCP servers
    #[arg(long, overrides_with = "no_user_customizations", help_heading = "Agent")]
    user_customizations: bool,
    /// Do not load them, whatever the spec says
    #[arg(long, help_heading = "Agent")]
    no_user_customizations: bool,
    /// End a trigger probe after this many requests to the model
    #[arg(long, value_name = "N", help_heading = "Spending")]
    probe_steps: Option<i64>,
    /// Give up on a task after N timeouts or infrastructure errors in a row; 0 for never [default: give up on a spec whose first attempts all time out, or lack a program or files]
    #[arg(long, value_name = "N", help_heading = "Spending")]
    fail_fast: Option<u32>,
    #[command(flatten)]
    bars: flags::Bars,
    /// Stop once no remaining attempt could change the gate's answer
    #[arg(long, requires = "gate", conflicts_with_all = ["fail_on_regression", "until_sure"], help_heading = "Gates")]
    stop_early: bool,
}

impl Args {
    fn options(&self, store: &Store, drafts: bool) -> Result<Options> {
        let mut shared = self.runs.options(&self.paths, store)?;
        shared.control |= drafts;
        shared.compares_engines = shared.engines.len() > 1;
        let gate = Gate { is_of_engines: !shared.compares(), ..self.bars.added_to(shared.gate)? };
        if !shared.compares() && !shared.compares_engines {
            let lacks = |message, hint| Err(Error::environment(message).hint(hint));
            if gate.fails_on_regression {
                return lacks(
                    "--fail-on-regression has nothing to compare with",
                    "add --against REF or --control, or a second engine with -m",
                );
            } else if shared.margin.is_some() && !self.each_section {
                let hint = "add --against REF, --control or --each-section, or a second engine with -m";
                return lacks("--margin has nothing to compare with", hint);
            } else if shared.until_sure && !gate.has_bars() && !self.each_section {
                let hint = "add --against REF, --control, --each-section, --min-score or --min-activation";
                return lacks("--until-sure has no question to be sure of", hint);
            }
        }
        Ok(Options {
            workers: self.workers.count()?,
            fail_fast: self.fail_fast.unwrap_or(0),
            watches_first_attempts: self.fail_fast.is_none(),
            user: self.user_model.clone(),
            task_patterns: self.task_patterns(),
            ablate: self.ablate.clone(),
            each_section: self.each_section,
            only_changed: self.changed.is_some(),
            user_customizations: (self.user_customizations || self.no_user_customizations)
                .then_some(self.user_customizations),
            probe_steps: self.probe_steps.map(|steps| flags::count("--probe-steps", steps, u32::MAX)).transpose()?,
            gate,
            confirms_falls: gate.fails_on_regression && shared.k.is_none(),
            stop_early: self.stop_early,
            ..shared
        })
    }

    fn task_patterns(&self) -> Vec<String> {
        let tags = self.tag.iter().map(|tag| format!("{}{tag}", collection::TAG_PREFIX));
        self.runs.only.task.iter().cloned().chain(tags).collect()
    }

    /// The specs in `paths`, and those whose text is `unsaved`.
    async fn collection(&self, paths: &[PathBuf], unsaved: Vec<(PathBuf, String)>) -> Result<Collection> {
        if unsaved.is_empty() {
            collection::require_specs(paths)?;
        }
        let loader = Loader::new(self.runs.attempts.own_files());
        let mut collection = Collection::read(paths, self.tested.skill.as_deref(), loader).await;
        unsaved.into_iter().try_for_each(|(path, text)| collection.add_unsaved(&path, text))?;
        collection.add_neighbours(&self.runs.attempts.also.neighbours)?;
        Ok(collection)
    }

    /// The spec that `--prompt` stands for.
    async fn collection_of_prompts(&self) -> Result<Collection> {
        let [path] = &self.paths[..] else {
            return Err(Error::input("--prompt tries one skill, and several paths are named"));
        };
        if self.prompt.iter().any(|prompt| prompt.trim().is_empty()) {
            return Err(Error::input("a prompt is blank"));
        }
        let mut collection = Collection::read_one(path, Loader::new(self.runs.attempts.own_files())).await;
        for suite in &mut collection.suites {
            if let Some(commit) = suite.start_from_project_of_rules() {
                output::note(&format!("Each attempt starts from a copy of {} at {}.", commit.repo, commit.id.short()));
            } else if suite.rules.is_some() && suite.spec.repo.is_none() {
                output::note("Each attempt starts in a folder that has only the rules.");
            }
            suite.use_prompts(&flags::distinct(&self.prompt));
        }
        collection.add_neighbours(&self.runs.attempts.also.neighbours)?;
        Ok(collection)
    }

    /// The specs to run, with their skills. Every file is checked, whether or not it has changed.
    async fn suites(&self, mut collection: Collection, events: &Events) -> Result<Vec<Suite>> {
        if self.changed.is_some() {
            collection.finish().inspect_err(|_| output::show(&collection.problems))?;
        } else {
            output::accept(&mut collection)?;
            if let untested @ [_, ..] = &collection.untested()[..] {
                let names = untested.iter().map(|file| host::file_name(&host::folder_of(file)).into_owned());
                let (count, names) = (text::count(untested.len(), "skill"), text::excerpt(&text::list(names), 200));
                events.note(format!("no spec tests {count}: {names}"));
            }
        }
        let read = collection.suites.iter().flat_map(|suite| suite.spec.named_files());
        self.check_output(read.chain(self.runs.attempts.paying.script.clone()))?;

        collection::choose_tasks(&mut collection.suites, &self.task_patterns())?;
        let Some(reference) = &self.changed else { return Ok(collection.suites) };
        let all = text::count(collection.suites.len(), "spec");
        collection.suites = changed::select(std::mem::take(&mut collection.suites), reference, events).await?;
        collection.forget_other_problems();
        output::show(&collection.problems);
        events.note(match collection.suites.len() {
            0 => format!("Nothing has changed since {reference} for the {all}, so there is nothing to run."),
            count => format!("{count} of {all} changed since {reference}"),
        });
        Ok(collection.suites)
    }

    fn check_output(&self, inputs: impl Iterator<Item = PathBuf>) -> Result<()> {
        let output = &self.runs.attempts.copy.output;
        target::check(output.as_deref(), Generated::Results, inputs)?;
        let is_page = |path: &&PathBuf| host::has_extension(path, &["html", "md", "xml"]);
        if let Some(path) = output.as_ref().filter(is_page) {
            let message = format!("{} will hold the results as JSON, whatever --format is", path.display());
            output::warn(
                &message,
                Some("the report goes to stdout, and `caliper report RUN --output FILE` writes it later"),
            );
        }
        Ok(())
    }

    /// `None` if `--changed` leaves nothing to run.
    async fn plan(&self, store: &Store, events: Events, signals: &Signals) -> Result<Option<Plan>> {
        let options = self.options(store, false)?;
        let collection = match self.prompt[..] {
            [] => self.collection(&self.paths, Vec::new()).await?,
            _ => self.collection_of_prompts().await?,
        };
        let suites = self.suites(collection, &events).await?;
        if suites.is_empty() {
            return Ok(None);
        }
        Plan::new(suites, options, self.services(events, signals).await?, store).await.map(Some)
    }

    async fn services(&self, events: Events, signals: &Signals) -> Result<Services> {
        self.runs.attempts.paying.services(self.runs.keep_workspace, events, signals).await
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let (store, progress) = (Store::discover()?, Progress::default());
        let is_offered = !self.draft && self.can_offer_drafts();
        let (plan, failed_drafts) = if self.draft || is_offered {
            let (plan, errors) = self.plan_with_drafts(&store, progress.events(), signals).await?;
            (Some(plan), errors)
        } else {
            (signals.unless_stopped(self.plan(&store, progress.events(), signals)).await?, Vec::new())
        };
        let status = carry_out(plan, &self.runs, &store, progress, signals, |_, _| Ok(())).await?;
        if is_offered {
            output::note("To repeat or resume this command with its control, add --draft.");
        }
        Ok(if failed_drafts.is_empty() { status } else { runtime::status_of(&failed_drafts, Vec::new()) })
    }
}
