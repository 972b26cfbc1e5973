//! Attempts that have been paid for already: `--resume` and `--reuse`.

use std::collections::{HashMap, HashSet};
use std::fs::{File, TryLockError};

use super::suite::Suite;
use super::variant::Variant;
use super::{Arm, Options};
use crate::analysis::compare::differences::{self, Aspect};
use crate::backend::Engine;
use crate::error::{Blamed, Error, Result};
use crate::events::Events;
use crate::record::{Attempt, Meta, Run};
use crate::store::{self, Entry, History, Store, Summary};

/// The runs of a spec that can be read, newest first.
fn earlier_runs(store: &Store, meta: &Meta) -> Vec<(Entry, Summary)> {
    let runs = store.runs_of(&History { series: meta.series(), spec_path: meta.spec_path.clone() });
    runs.into_iter().rev().filter_map(|(entry, summary)| Some((entry, summary.ok()?))).collect()
}

fn is_of_arm(summary: &Summary, meta: &Meta) -> bool {
    summary.has_engine_of(meta)
        && (&summary.ablated, summary.control, &summary.against) == (&meta.ablated, meta.control, &meta.against)
        && summary.shard == meta.shard
}

/// Takes `--k` and `--task`, where they are not given, from the latest run that this command could resume.
pub fn adopt_scope(options: &mut Options, suites: &[Suite], store: &Store, rehearsal: bool) -> Result<()> {
    let mut candidates = Vec::new();
    for suite in suites {
        let (spec, spec_path) = (suite.spec.name.clone(), Some(store.spec_path(&suite.spec.path)));
        let ablated = Variant::base(suite, &options.ablate)?.ablated();
        let meta = Meta { spec, spec_path, rehearsal, ablated, shard: options.shard, ..Meta::default() };
        let on =
            |engine: &Engine| Meta { backend: engine.name().to_owned(), model: engine.model.clone(), ..meta.clone() };
        let bases: Vec<_> = options.engines.iter().map(on).collect();
        for (_, summary) in earlier_runs(store, &meta) {
            let fits = bases.iter().any(|base| is_of_arm(&summary, base))
                && options.k.is_none_or(|k| k == summary.k)
                && (options.task_patterns.is_empty() || options.task_patterns == summary.task_patterns);
            candidates.push((fits, summary));
        }
    }
    // One that does not fit is still adopted, so that the refusal names only what the user has changed.
    let Some((_, latest)) = candidates.into_iter().max_by_key(|(fits, summary)| (*fits, summary.timestamp)) else {
        let what = if let [only] = suites { format!("`{}`", only.spec.name) } else { "these specs".to_owned() };
        let what = if rehearsal { format!("rehearsal of {what}") } else { format!("run of {what}") };
        return Err(Error::input(format!("there is no {what} to resume")).hint("run it without --resume"));
    };
    options.k.get_or_insert(latest.k);
    if options.task_patterns.is_empty() {
        options.task_patterns = latest.task_patterns;
    }
    Ok(())
}

/// Makes each run the continuation of the latest of its arm, if there is one. No other command can
/// resume those while the files that this gives are open.
pub fn resume_all(arms: &[Arm], runs: &mut [Run], store: &Store) -> Result<Vec<File>> {
    let latest = |meta: &Meta, is_meant: &dyn Fn(&Summary) -> bool| {
        earlier_runs(store, meta).into_iter().find(|(_, summary)| is_meant(summary)).map(|(entry, _)| entry)
    };
    let same = |Run { meta, .. }: &Run| {
        latest(meta, &|run| is_of_arm(run, meta) && (run.k, &run.task_patterns) == (meta.k, &meta.task_patterns))
    };
    let mut entries: Vec<_> = runs.iter().map(same).collect();
    if entries.iter().all(Option::is_none) {
        // The nearest thing, to tell the user how it differs.
        for (entry, Run { meta, .. }) in entries.iter_mut().zip(&*runs).filter(|(_, run)| run.meta.is_base()) {
            *entry = latest(meta, &|run| is_of_arm(run, meta)).or_else(|| latest(meta, &|_| true));
        }
    }
    let mut claims = Vec::new();
    for ((arm, run), entry) in arms.iter().zip(runs).zip(entries) {
        let Some(entry) = entry else { continue };
        let resumed = claim(&entry).and_then(|claim| resume(run, store::load(&entry.path)?).map(|()| claim));
        claims.push(resumed.map_err(|error| Error { message: arm.label(&error.message), ..error })?);
    }
    Ok(claims)
}

fn claim(entry: &Entry) -> Result<File> {
    let claim = File::open(&entry.path).bad_input(entry.path.display())?;
    if matches!(claim.try_lock(), Err(TryLockError::WouldBlock)) {
        return Err(
            Error::environment(format!("the run {} is still going", entry.id)).hint("wait for it, or interrupt it")
        );
    }
    Ok(claim)
}

/// Makes `run` the continuation of `earlier`, unless they would measure different things.
fn resume(run: &mut Run, earlier: Run) -> Result<()> {
    let id = earlier.meta.id.clone().unwrap_or_default();
    if earlier.meta.caliper_version.is_none() {
        return Err(Error::input(format!(
            "cannot resume {id}: the Python tool made it, and did not record what it depended on"
        )));
    }
    // A longer time limit is a reason to resume, and so is another judge if the first gave no
    // verdict. Which model answers is not known yet.
    let is_judged = earlier.attempts().any(|attempt| attempt.judge.passed.is_some());
    let differences = differences::between(&earlier, run);
    let changes = differences.iter().filter(|change| match change.aspect {
        Aspect::Timeout | Aspect::Resolved | Aspect::Doubtful => false,
        Aspect::Judge => is_judged,
        _ => true,
    });
    let changes: Vec<_> = changes.map(|change| change.message.as_str()).collect();
    if !changes.is_empty() {
        return Err(Error::input(format!("cannot resume {id}: {}", changes.join("; ")))
            .hint("undo that, or run with --reuse, which starts a new run from the attempts that still apply"));
    }
    run.warnings.extend(earlier.warnings);
    for doubt in differences.iter().filter(|change| change.aspect == Aspect::Doubtful) {
        run.warnings.insert(format!("before the run was resumed, {}", doubt.message));
    }
    let mut attempts: HashMap<_, _> = earlier.tasks.into_iter().map(|task| (task.task_name, task.attempts)).collect();
    for task in &mut run.tasks {
        task.attempts = attempts.remove(&task.task_name).unwrap_or_default();
    }
    run.meta.id = Some(id);
    run.meta.discarded = earlier.meta.discarded;
    Ok(())
}

/// Fills `run`'s open slots with usable saved attempts of the same fingerprint, newest first and
/// whatever their verdicts: choosing by verdict would bias the score. Tells how many it took.
pub fn reuse(arm: &Arm, run: &mut Run, store: &Store, events: &Events) -> usize {
    if let Some(why) = arm.tasks.iter().find_map(|task| task.loaded.inputs.unknown.as_ref()) {
        events.warn(format!(
            "tasks with a hook or an assert are not reused, since {why}; `inputs:` names what they read"
        ));
    }
    let mut open = vec![Vec::new(); run.tasks.len()];
    run.open_slots().into_iter().for_each(|(task, number)| open[task].push(number));
    let mut taken: HashSet<String> = run.attempts().filter_map(|attempt| attempt.id.clone()).collect();
    let mut count = 0;
    // What the name of the model stood for when it was last used.
    let mut current = None;
    for (entry, summary) in store.summaries(&run.meta.series()).into_iter().rev() {
        let Ok(summary) = summary else { continue };
        if summary.has_engine_of(&run.meta) && summary.cli_version == run.meta.cli_version {
            current = current.or(summary.resolved_model);
        }
        let can_help = |task: usize| {
            !open[task].is_empty()
                && arm.tasks[task].loaded.inputs.unknown.is_none()
                && summary.fingerprints.contains(&arm.tasks[task].fingerprint.work)
        };
        let wanting: Vec<usize> = (0..open.len()).filter(|&task| can_help(task)).collect();
        let Some(Ok(saved)) = (!wanting.is_empty()).then(|| store::load(&entry.path)) else { continue };
        let mut by_fingerprint: HashMap<_, Vec<&Attempt>> = HashMap::new();
        for attempt in saved.attempts().filter(|attempt| !attempt.outcome.is_unusable()) {
            // A copy may have another number than its original, and so could go to a second shard.
            let is_eligible = run.meta.shard.is_none() || attempt.reused_from.is_none();
            if is_eligible && (attempt.model.is_none() || attempt.model == current) {
                by_fingerprint.entry(attempt.fingerprint.as_ref()).or_default().push(attempt);
            }
        }
        for task in wanting {
            let plan = &arm.tasks[task];
            for &attempt in by_fingerprint.get(&Some(&plan.fingerprint)).into_iter().flatten() {
                // Shards take only their own numbers, or two of them could take the same attempt.
                let own = open[task].iter().position(|number| *number == attempt.number);
                let Some(slot) = own.or((run.meta.shard.is_none() && !open[task].is_empty()).then_some(0)) else {
                    continue;
                };
                if attempt.duration_seconds <= plan.timeout.as_secs_f64()
                    && attempt.id.clone().is_some_and(|id| taken.insert(id))
                {
                    let reused_from = attempt.reused_from.clone().or(Some(entry.id.clone()));
                    let (number, hook_failures) = (open[task].remove(slot), Vec::new());
                    run.record(
                        task,
                        Attempt { number, reused_from, hook_failures, workspace: None, ..attempt.clone() },
                    );
                    count += 1;
                }
            }
        }
    }
    count
}
