//! What `run` and `decay` do with their plan.

use std::sync::Arc;

use futures_util::FutureExt;

use super::ending::{self, Reporter};
use super::runtime::Signals;
use super::{Status, flags, output};
use crate::base::Result;
use crate::base::outcome::Outcome;
use crate::engine::plan::Plan;
use crate::engine::plan::code_list::CodeList;
use crate::engine::plan::forecast::{Forecast, Forecasts};
use crate::report::progress::Progress;
use crate::report::view;
use crate::results::analysis::gate::Gate;
use crate::results::record::Run;
use crate::results::store::{Saved, Store};
use crate::workflow::run::{self, Runner};

/// Says what `plan` will cost, runs it and reports on it. Under `--dry-run`, it only shows the forecast. There is no plan
/// if `--changed` has left nothing to run. `write_files` is given the runs as soon as they are saved.
pub async fn carry_out(
    plan: Option<Plan>,
    flags: &flags::Runs,
    store: &Store,
    progress: Progress,
    signals: &Signals,
    write_files: impl FnOnce(&[Run], &[Saved]) -> Result<()>,
) -> Result<Status> {
    let flags::Attempts { paying, style, copy, .. } = &flags.attempts;
    let forecasts = match &plan {
        Some(plan) => signals.unless_stopped(Forecast::of_each(plan, store).map(Ok)).await?,
        None => Vec::new(),
    };
    if paying.dry_run {
        let executes = CodeList::of_experiments(&Vec::from_iter(plan.iter().map(|plan| &plan.experiment)));
        return style.print_forecasts(forecasts, &executes).map(|()| Status::Done);
    }
    let (output, gate) =
        (copy.output.as_deref(), plan.as_ref().map_or(Gate::default(), |it| it.experiment.options.gate));
    let mut ending = Reporter { store, style, output, gate, stop_reasons: Vec::new(), errors: Vec::new() };
    let Some(Plan { experiment, mut budget, runs, claims: _claims }) = plan else {
        return ending.of_experiment(&[], &[]);
    };
    store.check_room_for_command(&runs)?;
    let recorders = Arc::new(run::open(&experiment, runs, store)?);
    view::forecast::announcement(&Forecasts::of(forecasts)).inspect(|line| output::note(line));
    let experiment = Arc::new(experiment);
    let mut runner =
        Runner { experiment: &experiment, recorders: &recorders, budget: &mut budget, abandon: &signals.abandon };
    let stop_reasons = runner.run(store).await;
    drop(progress);
    let (runs, saved) = run::close(&recorders, &stop_reasons, store, &experiment.services.events)?;

    if flags.keep_workspace {
        output::note(&format!("The workspaces are kept in {}", experiment.services.workspaces.path().display()));
    }
    ending.stop_reasons.extend(stop_reasons.into_iter().flatten());
    ending.errors.extend(write_files(&runs, &saved).err());
    let status = match (&runs[..], &saved[..]) {
        // Among the specs that `--changed` could choose, others may answer the rest of the gate.
        ([run], [saved]) => Reporter { gate: gate.for_run(run), ..ending }.of_run(run, saved),
        _ => ending.of_experiment(&runs, &saved)?,
    };
    let has_unusable =
        |run: &Run| run.all_attempts().any(|attempt| attempt.outcome.is_unusable() || attempt.gaps() > 0);
    // The error of a run that gave up says what to change first.
    let gave_up = runs.iter().any(|run| run.meta.completion.gave_up);
    if !gave_up && runs.iter().any(|run| run.meta.completion.interrupted || has_unusable(run)) {
        output::note(ending::HOW_TO_RESUME);
        if runs.iter().flat_map(Run::all_attempts).any(|attempt| matches!(attempt.outcome, Outcome::Timeout(_))) {
            output::note("Some attempts ran out of time. If they need longer, raise --timeout as well.");
        }
    }
    Ok(status)
}
