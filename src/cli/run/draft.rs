//! `run --draft`: tests are written for the skills that have none, and then all are run.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use super::Args;
use crate::base::events::Events;
use crate::base::{Error, Result, text};
use crate::cli::new_spec::{self, NewSpec, Untested};
use crate::cli::output;
use crate::cli::runtime::Signals;
use crate::engine::plan::forecast::{Forecast, Forecasts};
use crate::engine::plan::{Options, Plan, collection};
use crate::input::rules;
use crate::report::view::{self, spending};
use crate::results::store::Store;
use crate::workflow::draft::{self, Drafter};

impl Args {
    /// Whether the paths have no tests at all, and someone is there to say whether to draft some.
    pub(super) fn can_offer_drafts(&self) -> bool {
        let is_plain = self.prompt.is_empty() && self.changed.is_none() && self.tested.skill.is_none();
        is_plain
            && !self.runs.attempts.paying.dry_run
            && !self.paths.iter().any(|path| rules::has_rules_name(path))
            && io::stdin().is_terminal()
            && io::stderr().is_terminal()
            && collection::require_specs(&self.paths).is_err()
    }

    /// The plan, and an error for each skill that is not in it because its draft failed.
    pub(super) async fn plan_with_drafts(
        &self,
        store: &Store,
        events: Events,
        signals: &Signals,
    ) -> Result<(Plan, Vec<Error>)> {
        let (options, paying) = (self.options(store, true)?, &self.runs.attempts.paying);
        let Untested { specs_here, new_specs } = signals.unless_stopped(Untested::among(&self.paths)).await?;
        let mut paths = [self.paths.clone(), specs_here].concat();
        if new_specs.is_empty() && !self.draft {
            collection::require_specs(&self.paths)
                .map_err(|error| with_spec_to_name(error, &paths[self.paths.len()..]))?;
        }
        let services = signals.unless_stopped(self.services(events.clone(), signals)).await?;
        let (unsaved, mut errors, mut budget) = (RefCell::new(Vec::new()), Vec::new(), None);
        if !new_specs.is_empty() {
            let trial = signals.unless_stopped(self.trial(&paths, &new_specs, &options, store, signals)).await?;
            let engine = options.judges.first().cloned().unwrap_or(options.engines[0].plain());
            let horizon = (!paying.dry_run).then_some(options.timeout());
            let agent = signals.unless_stopped(services.find_team(&engine, &[], None, horizon)).await?.agent;
            let drafter = Drafter::new(new_specs.iter().map(|spec| &spec.starter).collect(), &agent, &services).await;
            output::note(&view::forecast::of_drafts(new_specs.len(), drafter.estimate().await, paying.rehearse));
            if paying.dry_run {
                output::note("The attempts below are those of a typical draft.");
                return Ok((trial, errors));
            }
            let attempts = view::forecast::announcement(&Forecasts::of(Forecast::of_each(&trial, store).await));
            output::note(&format!("Then, if the drafts are typical: {}", attempts.unwrap_or_default()));
            if !self.draft {
                signals.unless_stopped(ask_to_draft(&new_specs)).await?;
            }
            let is_filler = paying.drafts_filler()?;
            let keep = |index: usize, text: String| {
                let spec = &new_specs[index];
                if is_filler {
                    unsaved.borrow_mut().push((spec.path.clone(), text));
                    return Ok(());
                }
                new_spec::save(&spec.path, &text).map(|()| events.note(format!("Wrote {}", spec.path.display())))
            };
            // One ceiling covers the drafts and the attempts.
            let budget = budget.insert(trial.budget);
            let (spend, failures) = drafter.write(options.timeout(), options.workers, budget, keep).await;
            events.note(spending::of_drafts(spend, paying.rehearse));
            let saved: Vec<_> = new_specs.iter().map(|spec| spec.path.clone()).filter(|path| path.exists()).collect();
            errors = failures;
            if services.stop.is_cancelled() || (saved.is_empty() && unsaved.borrow().is_empty()) {
                return Err(errors.pop().unwrap_or(Error::environment("interrupted")));
            }
            paths.extend(saved);
        }
        let plan = async {
            let suites = self.suites(self.collection(&paths, unsaved.take()).await?, &events).await?;
            Plan::new(suites, options, services, store).await
        };
        let plan = signals.unless_stopped(plan).await?;
        Ok((Plan { budget: budget.unwrap_or(plan.budget), ..plan }, errors))
    }

    /// The plan as it would be with typical drafts. It refuses what it can, and gives a price, before any is paid for.
    async fn trial(
        &self,
        paths: &[PathBuf],
        new_specs: &[NewSpec],
        options: &Options,
        store: &Store,
        signals: &Signals,
    ) -> Result<Plan> {
        let typical = new_specs.iter().map(|spec| Ok((spec.path.clone(), draft::typical_spec(&spec.starter)?)));
        let mut collection = self.collection(paths, typical.collect::<Result<_>>()?).await?;
        // The real plan gives the same warnings.
        collection.finish().inspect_err(|_| output::show(&collection.problems))?;
        self.check_output(collection.suites.iter().flat_map(|suite| suite.spec.named_files()))?;
        let services = self.runs.attempts.paying.services(false, Events::new(|_| {}), signals).await?;
        let options = Options { resume: false, task_patterns: Vec::new(), ..options.clone() };
        let plan = Plan::new(collection.suites, options, services, store).await?;
        if !plan.experiment.options.dry_run {
            store.check_room_for_command(&plan.runs)?;
        }
        Ok(plan)
    }
}

/// Points to one of the `specs` in the current folder that test the skill, if there are any.
fn with_spec_to_name(error: Error, specs: &[PathBuf]) -> Error {
    match specs.first() {
        Some(spec) => error.hint(format!("name its spec: caliper run {}", text::shell_word(&spec.to_string_lossy()))),
        None => error,
    }
}

/// Refuses to go on unless the user agrees.
async fn ask_to_draft(specs: &[NewSpec]) -> Result<()> {
    let names = text::excerpt(&text::list(specs.iter().map(|spec| &**spec.starter.skill.name())), 200);
    output::note(&format!("There are no tests for {names}. Draft some and run them, as --draft would? [y/N]"));
    let (sender, answer) = tokio::sync::oneshot::channel();
    // A read of the terminal cannot be cancelled, so it gets a thread for which nothing waits.
    std::thread::spawn(move || sender.send(io::stdin().lines().next()));
    let answer = answer.await.ok().flatten().and_then(io::Result::ok).unwrap_or_default();
    if ["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
        return Ok(());
    }
    Err(Error::input("there are no tests to run, and nothing was spent")
        .hint("`caliper run SKILL -p PROMPT` needs none. To write your own, start with `caliper init SKILL`"))
}
