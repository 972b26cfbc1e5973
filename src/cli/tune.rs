use std::path::PathBuf;

use super::output::{self, Format};
use super::runtime::{self, Signals};
use super::{Status, ending, flags, target};
use crate::agent::backend::Engine;
use crate::base::events::Events;
use crate::base::{Blame, Error, Result, text};
use crate::engine::plan::Options;
use crate::engine::plan::collection::{self, Collection, NeighbourSource};
use crate::engine::plan::loader::Loader;
use crate::engine::plan::suite::Suite;
use crate::input::skill;
use crate::report::progress::Progress;
use crate::report::view;
use crate::results::analysis::engines::DEFAULT_MARGIN;
use crate::results::analysis::tuning::Proof;
use crate::results::record::tuning::Goal;
use crate::results::store::Store;
use crate::sys::generated::Generated;
use crate::workflow::tune::description::gather;
use crate::workflow::tune::outcome::{TuningResult, TuningVerdict};
use crate::workflow::tune::{Tuner, TuningRequest, body, split};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, mut_args(flags::hide_if_advanced))]
#[command(mut_arg("k", |k| k.help("The most attempts at each held-out task, for each version [default: 10; with --shorten, 20 to 60]")))]
#[command(mut_arg("margin", |margin| margin.requires("shorten").conflicts_with("body").help("How many percentage points a shorter body may lose [default: 10]")))]
#[command(mut_arg("judge_model", |judge| judge.requires("of_body")), mut_arg("judge_timeout", |limit| limit.requires("of_body")))]
pub struct Args {
    /// A spec or an eval file, or a skill or a rules file that has one
    #[arg(value_name = "SPEC|SKILL")]
    path: PathBuf,
    /// Edit the body, or a rules file, so that the agent meets more of the graded tasks' items
    #[arg(long, group = "of_body")]
    body: bool,
    /// Look for a shorter body, or shorter rules, that the graded tasks show to be no worse
    #[arg(long, group = "of_body")]
    shorten: bool,
    /// The skill to tune, where the spec has several or a trigger set's place does not tell
    #[arg(long, value_name = "NAME|PATH")]
    skill: Option<PathBuf>,
    /// Try this description or, with --body or --shorten, the version at this path, in place of a model's rewrites; repeatable
    #[arg(long, value_name = "TEXT|PATH", allow_hyphen_values = true)]
    candidate: Vec<String>,
    /// Change your files, if a candidate is recommended
    #[arg(long)]
    write: bool,
    /// Decides which tasks are held out [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    attempts: flags::Attempts,
    #[command(flatten)]
    margin: flags::Margin,
    #[command(flatten)]
    judging: flags::Judging,
    /// Who writes the candidates [default: the first --model]
    #[arg(long, value_name = "ENGINE", conflicts_with = "candidate", help_heading = "Agent")]
    rewriter_model: Option<Engine>,
    #[command(flatten)]
    workers: flags::Workers,
    /// End a trigger probe after this many requests to the model [default: 3 while descriptions are screened, otherwise none]
    #[arg(long, value_name = "N", help_heading = "Spending")]
    probe_steps: Option<i64>,
}

impl Args {
    fn is_of_body(&self) -> bool {
        self.body || self.shorten
    }

    fn request(&self, store: &Store) -> Result<TuningRequest> {
        if self.attempts.style.format == Format::Junit {
            return Err(Error::environment("tune has no --format junit").hint("use json, markdown or html"));
        }
        let shared = self.attempts.options(std::slice::from_ref(&self.path), store)?;
        let options = Options {
            workers: self.workers.count()?,
            judges: self.judging.judge_model.clone(),
            judge_timeout: if self.is_of_body() { self.judging.time_limit()? } else { shared.timeout() },
            margin: self.margin.points()?,
            timeout: Some(shared.timeout()),
            probe_steps: self.probe_steps.map(|steps| flags::count("--probe-steps", steps, u32::MAX)).transpose()?,
            ..shared
        };
        let goal = match (self.body, self.shorten) {
            (_, true) => Goal::Shorten { margin: options.margin.unwrap_or(DEFAULT_MARGIN) },
            (true, _) => Goal::Body,
            _ => Goal::Description,
        };
        let candidate = |given: &String| match goal {
            Goal::Description => text::squash(given),
            _ => store.spec_path(given.as_ref()).display().to_string(),
        };
        let candidates = flags::distinct(&Vec::from_iter(self.candidate.iter().map(candidate)));
        let rewriter = self.rewriter_model.clone();
        Ok(TuningRequest { goal, options, seed: self.seed, candidates, rewriter, writes: self.write })
    }

    /// The specs and trigger sets of the skill.
    async fn suites(&self) -> Result<Vec<Suite>> {
        let paths = std::slice::from_ref(&self.path);
        collection::require_specs(paths)?;
        let is_json = self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        let loader = Loader::new(self.attempts.own_files());
        let mut collection = Collection::read(paths, self.skill.as_deref().filter(|_| is_json), loader).await;
        let is_of_rules = |suite: &Suite| suite.rules_under_test().is_some();
        if self.is_of_body() {
            body::tasks::keep_useful(&mut collection.suites);
        } else if self.skill.is_none() && collection.suites.first().is_some_and(is_of_rules) {
            return Err(Error::input("a rules file has no description to tune").hint("add --body or --shorten"));
        } else {
            gather::keep_useful(&mut collection.suites);
        }
        let has_only_eval_files =
            collection.suites.iter().filter(|suite| gather::has_labels(suite)).all(split::is_eval_file);
        let by_default = self.attempts.also.neighbours.is_empty() && has_only_eval_files && !self.is_of_body();
        collection.add_neighbours(if by_default { &[NeighbourSource::All] } else { &self.attempts.also.neighbours })?;
        output::accept(&mut collection)?;
        if let Some(skill) = self.skill.as_ref().or(skill::locate(&self.path).is_ok().then_some(&self.path)) {
            collection.suites.iter_mut().try_for_each(|suite| gather::choose_skill(suite, skill))?;
        }
        let read = collection.suites.iter().flat_map(|suite| suite.spec.named_files());
        let read = read.chain(self.candidate.iter().filter(|_| self.is_of_body()).map(PathBuf::from));
        let flags::Attempts { copy, paying, .. } = &self.attempts;
        target::check(copy.output.as_deref(), Generated::Report, read.chain(paying.script.clone()))?;
        Ok(collection.suites)
    }

    async fn tuner<'a>(&self, store: &'a Store, events: Events, signals: &Signals) -> Result<Tuner<'a>> {
        let (request, suites) = (self.request(store)?, self.suites().await?);
        let services = self.attempts.paying.services(false, events, signals).await?;
        Tuner::new(suites, request, services, store, signals.abandon.clone()).await
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let (store, progress) = (Store::discover()?, Progress::default());
        let mut tuner = signals.unless_stopped(self.tuner(&store, progress.events(), signals)).await?;
        let flags::Attempts { paying, style, copy, .. } = &self.attempts;
        let (forecast, executes) = signals.unless_stopped(tuner.forecast()).await?;
        if paying.dry_run {
            return style.print_dry_run(&forecast, view::tune::of_forecast, &executes).map(|()| Status::Done);
        }
        view::tune::announcement(&forecast).inspect(|line| output::note(line));
        let (search, ended) = tuner.run().await;
        drop(progress);
        let stopped = ended.err();
        // A refusal has nothing to report.
        if let Some(error) = stopped.as_ref().filter(|error| error.blame == Blame::Input || tuner.runs.is_empty()) {
            return Err(error.clone());
        }
        let mut outcome = TuningResult::new(&tuner, &search, stopped.is_none())?;
        let is_open = matches!(outcome.verdict, TuningVerdict::Unfinished | TuningVerdict::Tested(Proof::Unmeasured));
        let lacks_verdicts = || Error::environment("too many attempts gave no verdict");
        let mut errors = Vec::from_iter(stopped.or(is_open.then(lacks_verdicts)));
        if let Some(winner) = search.best().filter(|_| self.write && outcome.recommended.is_some()) {
            match tuner.write(&winner.change) {
                Ok(files) => (outcome.written, outcome.written_to) = (true, files),
                Err(error) => errors.push(error),
            }
        }
        errors.extend(copy.output.as_deref().and_then(|path| output::json(&outcome, Some(path)).err()));
        errors.extend(style.print(&outcome, |depth| view::tune::document(&outcome, depth), None).err());
        let status = runtime::status_of(&errors, Vec::new());
        if is_open {
            output::note(ending::HOW_TO_RESUME);
        }
        Ok(status)
    }
}
