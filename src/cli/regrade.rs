use std::path::PathBuf;

use super::output::{self, Format, Source, Style};
use super::runtime::{self, Signals};
use super::{Status, flags, target};
use crate::agent::backend::Engine;
use crate::base::diagnostic::Problems;
use crate::base::{Error, Result};
use crate::engine::grade::judge::Judge;
use crate::engine::plan::calls::CallForecast;
use crate::engine::plan::{read, secrets};
use crate::engine::schedule::StopReason;
use crate::report::progress::Progress;
use crate::report::view;
use crate::results::analysis::audit::Audit;
use crate::results::analysis::gate::GateResult;
use crate::results::record::{Meta, Run};
use crate::results::store::{self, Recorder, Store};
use crate::sys::generated::Generated;
use crate::sys::process;
use crate::workflow::run::{self, audit, regrade};

#[derive(clap::Args)]
#[command(mut_args(flags::hide_if_advanced))]
#[command(mut_arg("judge_model", |flag| flag.help("Who grades; repeat it for a panel [default: the run's own judge]")))]
pub struct Args {
    /// A results file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID
    run: String,
    /// Take each task's `expect` from this spec, in place of the saved one
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// For a run of `decay`: take the rubric from this plan.json, in place of the saved one
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Test the judge in place of the attempts: ask it twice about each, and offer it answers that it should fail
    #[arg(long)]
    audit: bool,
    #[command(flatten)]
    judging: flags::Judging,
    #[command(flatten)]
    workers: flags::Workers,
    #[command(flatten)]
    paying: flags::Paying,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    copy: flags::JsonCopy,
}

fn own_judges(meta: &Meta) -> Result<Vec<Engine>> {
    let backend = meta.judge.backend.as_ref().unwrap_or(&meta.agent.backend);
    let only = format!("{backend}:{}", meta.judge.model.as_deref().unwrap_or_default());
    let written = if meta.judge.panel.is_empty() { &vec![only] } else { &meta.judge.panel };
    let parse = |written: &String| written.parse().map_err(|why: String| Error::input(why).hint("pass --judge-model"));
    written.iter().map(parse).collect()
}

impl Args {
    pub async fn execute(&self, signals: &Signals) -> Result<Status> {
        if self.audit && self.style.format == Format::Junit {
            return Err(Error::environment("an audit has no JUnit form"));
        }
        let time_limit = self.judging.time_limit()?;
        let workers = self.workers.count()?;
        let ceiling = self.paying.ceiling()?;
        let (store, progress) = (Store::discover()?, Progress::default());
        let workers = process::room_for(workers, 1, 0, &progress.events())?;
        let source = store.resolve(&self.run)?;
        let old = store::load(&source)?;
        if old.decay.is_some() && (self.audit || self.spec.is_some()) {
            return Err(Error::input("--audit and --spec go by `expect`, and a run of `decay` has a rubric")
                .hint("--plan gives it another"));
        } else if old.decay.is_none() && self.plan.is_some() {
            return Err(Error::input("--plan is for a run of `decay`").hint("--spec gives this one another `expect`"));
        }
        let plan = self.plan.as_deref().map(super::decay::read_plan).transpose()?;
        let read = |path: &PathBuf| {
            let mut problems = Problems::default();
            output::accepted(read::spec(path, None, &mut problems), &problems, path)
        };
        let spec = self.spec.as_ref().map(read).transpose()?;
        let written = if self.audit { Generated::Report } else { Generated::Results };
        let given = spec.iter().flat_map(|spec| spec.named_files()).chain(self.plan.clone());
        target::check(self.copy.output.as_deref(), written, given.chain(target::inputs_of(&old, &source)))?;

        let engines =
            if self.judging.judge_model.is_empty() { own_judges(&old.meta)? } else { self.judging.judge_model.clone() };
        let services = self.paying.services(false, progress.events(), signals).await?;
        secrets::learn_from_tasks(spec.iter().flat_map(|spec| &spec.tasks), &services.redactor);
        let horizon = (!self.paying.dry_run).then_some(time_limit);
        let team = signals.unless_stopped(services.find_team(&engines[0], &engines, None, horizon)).await?;
        let judge = Judge { panel: team.judges, time_limit };
        let budget = &mut services.budget(ceiling, judge.panel.iter())?;
        let mut prepared = regrade::prepare(&old, spec.as_ref(), plan, &judge, &services)?;
        if self.paying.dry_run {
            return self.print_forecast(&old, &prepared).map(|()| Status::Done);
        }
        if self.audit {
            prepared.meta.id = old.meta.id;
            let (trials, reason) = audit::run(&judge, &services, &prepared, budget, workers, &signals.abandon).await;
            drop(progress);
            let judged = Meta { rehearsal: self.paying.rehearse, ..prepared.meta.clone() };
            return Ok(self.end_audit(&Audit::of(&prepared, &judged, &trials), trials.len(), reason));
        }
        let recorders = Recorder::open_all(&store, vec![prepared])?;
        let reason = regrade::run(&judge, &services, &recorders, budget, workers, &signals.abandon).await;
        drop(progress);
        let (mut runs, mut saved) =
            run::close(&recorders, &vec![reason.clone(); recorders.len()], &store, &services.events)?;
        let (new, saved) = (runs.remove(0), saved.remove(0));

        let mut flaws = Vec::from_iter(self.copy.output.as_deref().and_then(|path| output::copy_of(&new, path).err()));
        flaws.extend(
            self.style
                .print_run(
                    &new,
                    Source::file(&saved.path),
                    |document| view::regrade::add_changes(document, &old, &new),
                    None,
                )
                .err(),
        );
        if !new.has_a_judges_verdict() {
            flaws.push(Error::environment("the judge gave no verdict"));
        }
        Ok(runtime::conclude(&saved, reason, flaws, GateResult::Met))
    }

    fn print_forecast(&self, old: &Run, prepared: &Run) -> Result<()> {
        let verdicts = if self.audit { audit::verdicts(prepared) } else { regrade::verdicts(prepared) };
        // A regrade of a rehearsal is recorded as one, even when its judge is real.
        let meta = Meta { rehearsal: self.paying.rehearse, ..prepared.meta.clone() };
        let forecast = CallForecast::of_verdicts(verdicts, old, &meta);
        self.style.print(&forecast, |_| view::forecast::of_calls(&forecast), None)
    }

    fn end_audit(&self, audit: &Audit, trials: usize, reason: Option<StopReason>) -> Status {
        let stopped =
            reason.map(|reason| reason.error().unwrap_or_else(|| Error::environment("the audit was interrupted")));
        let mut errors = Vec::from_iter(stopped);
        errors.extend(self.copy.output.as_deref().and_then(|path| output::json(audit, Some(path)).err()));
        errors.extend(self.style.print(audit, |depth| view::audit::document(audit, depth), None).err());
        if audit.without_verdict == trials {
            errors.push(Error::environment("the judge gave no verdict"));
        }
        runtime::status_of(&errors, Vec::new())
    }
}
