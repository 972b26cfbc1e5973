use std::path::PathBuf;

use super::output::{self, Format};
use super::runtime::{self, Signals};
use super::{Status, ending, flags, target};
use crate::agent::backend::Engine;
use crate::base::events::Events;
use crate::base::{Blame, Error, Result, text};
use crate::engine::plan::collection::{self, Collection, NeighbourSource};
use crate::engine::plan::loader::Loader;
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Options, Subject};
use crate::input::skill;
use crate::report::progress::Progress;
use crate::report::view;
use crate::results::analysis::tuning::Proof;
use crate::results::store::{self, Store};
use crate::sys::generated::Generated;
use crate::workflow::tune::description::{self, gather};
use crate::workflow::tune::outcome::{TuningResult, TuningVerdict};
use crate::workflow::tune::{Tuner, TuningRequest, split, write};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, mut_args(flags::hide_if_advanced))]
#[command(mut_arg("k", |k| k.help("The most attempts at each held-out prompt, for each description [default: 10]")))]
pub struct Args {
    /// A spec whose tasks have `activates`, a trigger set, or a skill that has either
    #[arg(value_name = "SPEC|SKILL")]
    path: PathBuf,
    /// The skill to tune, where the spec has several or a trigger set's place does not tell
    #[arg(long, value_name = "NAME|PATH")]
    skill: Option<PathBuf>,
    /// Try this description, in place of a model's rewrites; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    candidate: Vec<String>,
    /// Put the description into SKILL.md, if one is recommended
    #[arg(long)]
    write: bool,
    /// Decides which prompts are held out [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    attempts: flags::Attempts,
    /// Who writes the new descriptions [default: the first --model]
    #[arg(long, value_name = "ENGINE", conflicts_with = "candidate", help_heading = "Agent")]
    rewriter_model: Option<Engine>,
    #[command(flatten)]
    workers: flags::Workers,
    /// End an attempt after this many requests to the model [default: 3 in screening, none at the held-out prompts]
    #[arg(long, value_name = "N", help_heading = "Spending")]
    probe_steps: Option<i64>,
}

impl Args {
    fn request(&self, store: &Store) -> Result<TuningRequest> {
        if self.attempts.style.format == Format::Junit {
            return Err(Error::environment("tune has no --format junit").hint("use json, markdown or html"));
        }
        let shared = self.attempts.options(std::slice::from_ref(&self.path), store)?;
        let options = Options {
            workers: self.workers.count()?,
            judge_timeout: shared.timeout(),
            timeout: Some(shared.timeout()),
            probe_steps: self.probe_steps.map(|steps| flags::count("--probe-steps", steps, u32::MAX)).transpose()?,
            ..shared
        };
        let candidates = flags::distinct(&self.candidate.iter().map(|text| text::squash(text)).collect::<Vec<_>>());
        Ok(TuningRequest { options, seed: self.seed, candidates, rewriter: self.rewriter_model.clone() })
    }

    /// The specs and trigger sets of the skill.
    async fn suites(&self) -> Result<Vec<Suite>> {
        let paths = std::slice::from_ref(&self.path);
        collection::require_specs(paths)?;
        let is_json = self.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        let loader = Loader::new(self.attempts.own_files());
        let mut collection = Collection::read(paths, self.skill.as_deref().filter(|_| is_json), loader).await;
        gather::keep_useful(&mut collection.suites);
        let has_only_eval_files =
            collection.suites.iter().filter(|suite| gather::has_labels(suite)).all(split::is_eval_file);
        let by_default = self.attempts.also.neighbours.is_empty() && has_only_eval_files;
        collection.add_neighbours(if by_default { &[NeighbourSource::All] } else { &self.attempts.also.neighbours })?;
        output::accept(&mut collection)?;
        if let Some(skill) = self.skill.as_ref().or(skill::locate(&self.path).is_ok().then_some(&self.path)) {
            collection.suites.iter_mut().try_for_each(|suite| gather::choose_skill(suite, skill))?;
        }
        let read = collection.suites.iter().flat_map(|suite| suite.spec.named_files());
        let flags::Attempts { copy, paying, .. } = &self.attempts;
        target::check(copy.output.as_deref(), Generated::Report, read.chain(paying.script.clone()))?;
        Ok(collection.suites)
    }

    async fn tuner<'a>(&self, store: &'a Store, events: Events, signals: &Signals) -> Result<Tuner<'a>> {
        let (request, suites) = (self.request(store)?, self.suites().await?);
        if let Some(skill) = suites.first().and_then(Suite::skill_under_test).filter(|_| self.write) {
            write::check_origin(&Subject::Skill(skill.clone()))?;
            store::check_writable(&description::file_to_write(skill, "Any other.")?.0)?;
        }
        let services = self.attempts.paying.services(false, events, signals).await?;
        Tuner::new(suites, request, services, store, signals.abandon.clone()).await
    }

    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        let (store, progress) = (Store::discover()?, Progress::default());
        let mut tuner = signals.unless_stopped(self.tuner(&store, progress.events(), signals)).await?;
        let flags::Attempts { paying, style, copy, .. } = &self.attempts;
        if paying.dry_run {
            let (forecast, executes) = signals.unless_stopped(tuner.forecast()).await?;
            return style.print_dry_run(&forecast, view::tune::of_forecast, &executes).map(|()| Status::Done);
        }
        let (search, ended) = tuner.run().await;
        drop(progress);
        let stopped = ended.err();
        // A refusal has nothing to report.
        if let Some(error) = stopped.as_ref().filter(|error| error.blame == Blame::Input || tuner.runs.is_empty()) {
            return Err(error.clone());
        }
        let mut outcome = TuningResult::new(&tuner, &search, stopped.is_none());
        let is_open = matches!(outcome.verdict, TuningVerdict::Unfinished | TuningVerdict::Tested(Proof::Unmeasured));
        let lacks_verdicts = || Error::environment("too many held-out attempts gave no verdict");
        let mut errors = Vec::from_iter(stopped.or(is_open.then(lacks_verdicts)));
        if let Some(description) = outcome.recommended.filter(|_| self.write) {
            let file = description::file_to_write(&tuner.target.skill, description);
            errors.extend(file.and_then(|file| write::all(&[file])).err());
            outcome.written = errors.is_empty();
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
