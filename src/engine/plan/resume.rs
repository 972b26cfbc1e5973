//! `--resume`: each arm goes on from its latest run.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use super::suite::Suite;
use super::variant::Variant;
use super::{Arm, Options, collection};
use crate::agent::backend::Engine;
use crate::base::outcome::Outcome;
use crate::base::{Blamed, Error, Result};
use crate::results::analysis::compare::differences::{self, Aspect};
use crate::results::analysis::experiment;
use crate::results::record::{AgentUsed, Meta, Run, Scope, TaskRecord};
use crate::results::store::{self, RunHistory, Store, StoredRun, Summary};

/// The runs of a spec that can be read, newest first.
pub(super) fn earlier_runs(store: &Store, meta: &Meta) -> Vec<(StoredRun, Summary)> {
    let runs = store.runs_of(&RunHistory::of(meta));
    runs.into_iter().rev().filter_map(|(entry, summary)| Some((entry, summary.ok()?))).collect()
}

/// The earlier runs, without the other shards of the same split. Those may share the store, and may still be running.
fn resumable_runs(store: &Store, meta: &Meta) -> Vec<(StoredRun, Summary)> {
    let is_sibling =
        |run: &Summary| run.shard.zip(meta.scope.shard).is_some_and(|(it, own)| it.count == own.count && it != own);
    earlier_runs(store, meta).into_iter().filter(|(_, run)| !is_sibling(run)).collect()
}

/// Refuses to pass over a damaged run that is newer than `resumed`, or any if there is no run to resume. It may be
/// this arm's, whose attempts would then be paid for again.
fn check_for_damage(store: &Store, meta: &Meta, resumed: Option<&StoredRun>) -> Result<()> {
    let runs = store.runs_of(&RunHistory::of(meta));
    for (entry, summary) in runs.into_iter().rev() {
        match summary {
            Ok(_) if resumed.is_some_and(|resumed| resumed.id == entry.id) => break,
            Err(error) if entry.is_named_by_id() => {
                let hint = "nothing was spent; restore that file, or remove it to pay for its attempts again";
                return Err(Error::input(format!("cannot resume: {error}")).hint(error.hint.unwrap_or(hint.to_owned())));
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_of_arm(summary: &Summary, meta: &Meta) -> bool {
    summary.has_engine_of(meta)
        && (&summary.arm, &summary.ablated, summary.shard) == (&meta.arm, &meta.ablated, meta.scope.shard)
}

/// Whether a command with this `k` can go on from `run`. The cap of `--until-sure` may be raised.
fn allows_k(run: &Summary, k: u32) -> bool {
    k == run.k || (run.until_sure && k > run.k)
}

/// Takes `--k`, `--task`, `--until-sure` and `--margin`, where they are not given, from the run that this
/// command would resume. That is the latest that the same command made or, if there is none, the latest of one of its arms.
pub fn adopt_scope(options: &mut Options, suites: &mut Vec<Suite>, store: &Store, rehearsal: bool) -> Result<()> {
    let mut candidates = Vec::new();
    let command = Some(options.command());
    for suite in suites.iter() {
        let (spec, spec_path) = suite.saved_as(store);
        let ablated = Variant::base(suite, &options.ablate)?.ablated();
        let scope = Scope { shard: options.shard, ..Scope::default() };
        let meta = Meta { spec, spec_path, rehearsal, ablated, scope, ..Meta::default() };
        let on = |engine: &Engine| {
            let (backend, model) = (engine.name().to_owned(), engine.model.clone());
            Meta { agent: AgentUsed { backend, model, ..AgentUsed::default() }, ..meta.clone() }
        };
        let bases: Vec<_> = options.engines.iter().map(on).collect();
        let takes_any_tasks = options.task_patterns.is_empty() && !suite.has_bare_prompts();
        let earlier = resumable_runs(store, &meta);
        check_for_damage(store, &meta, earlier.first().map(|(entry, _)| entry))?;
        for (_, summary) in earlier {
            let fits = bases.iter().any(|base| is_of_arm(&summary, base))
                && options.k.is_none_or(|k| allows_k(&summary, k))
                && (takes_any_tasks || options.task_patterns == summary.task_patterns);
            candidates.push((fits, summary));
        }
    }
    // One that does not fit is still adopted, so that the refusal names only what the user has changed.
    let Some((_, latest)) =
        candidates.iter().max_by_key(|(fits, summary)| (*fits, summary.command == command, summary.timestamp)).cloned()
    else {
        // A cluster gives a shard the same command each time that it starts it.
        if options.shard.is_some() {
            options.resume = false;
            return Ok(());
        }
        let what =
            if let [only] = &suites[..] { format!("`{}`", only.saved_as(store).0) } else { "these specs".to_owned() };
        let what = if rehearsal { format!("rehearsal of {what}") } else { format!("run of {what}") };
        return Err(Error::input(format!("there is no {what} to resume")).hint("run it without --resume"));
    };
    if !latest.is_k_of_tasks {
        options.k.get_or_insert(latest.k);
    }
    options.until_sure |= latest.until_sure;
    // To leave out `--timeout` is not to raise it, which would give the counted timeouts a fresh try.
    let mut beside = candidates.iter().map(|(_, run)| run).filter(|run| run.command == latest.command);
    if beside.any(|run| run.has_counted_timeout && run.timeout_seconds == latest.timeout_seconds) {
        options.timeout = options.timeout.or(latest.timeout_seconds.map(Duration::from_secs));
    }
    options.margin = options.margin.or(latest.margin);
    // Another command's choice of tasks must not drop specs that this one names.
    if options.task_patterns.is_empty() && (latest.command == command || suites.len() == 1) {
        options.task_patterns = latest.task_patterns;
        collection::choose_tasks(suites, &options.task_patterns)?;
    }
    Ok(())
}

/// Makes each run the continuation of the latest of its arm, if there is one. No other command can
/// resume those while the files that this gives are open.
pub fn resume_all(runs: &mut [Run], store: &Store) -> Result<Vec<File>> {
    let latest = |meta: &Meta, is_meant: &dyn Fn(&Summary) -> bool| {
        resumable_runs(store, meta).into_iter().find(|(_, summary)| is_meant(summary)).map(|(entry, _)| entry)
    };
    let same = |Run { meta, .. }: &Run| {
        let fits = |run: &Summary| {
            is_of_arm(run, meta) && allows_k(run, meta.scope.k) && run.task_patterns == meta.scope.task_patterns
        };
        latest(meta, &|run| fits(run) && run.command == meta.command).or_else(|| latest(meta, &fits))
    };
    let mut entries: Vec<_> = runs.iter().map(same).collect();
    for (run, entry) in runs.iter().zip(&entries) {
        check_for_damage(store, &run.meta, entry.as_ref())?;
    }
    if entries.iter().all(Option::is_none) {
        // The nearest thing, to tell the user how it differs.
        for (entry, Run { meta, .. }) in entries.iter_mut().zip(&*runs).filter(|(_, run)| run.meta.is_base()) {
            *entry = latest(meta, &|run| is_of_arm(run, meta)).or_else(|| latest(meta, &|_| true));
        }
    }
    let mut claims = Vec::new();
    let names: Vec<_> = runs.iter().map(|run| experiment::arm_name(&run.meta, runs)).collect();
    for ((name, run), entry) in names.iter().zip(runs).zip(entries) {
        let Some(entry) = entry else { continue };
        let resumed = claim(&entry).and_then(|claim| resume(run, store::load(&entry.path)?).map(|()| claim));
        claims.push(resumed.map_err(|error| error.within(name))?);
    }
    Ok(claims)
}

/// Resumes each of `runs` from the saved run with the matching one of `ids`, and tells where each is saved.
pub fn resume_these(runs: &mut [Run], ids: &[String], store: &Store) -> Result<Vec<(PathBuf, File)>> {
    let mut claims = Vec::new();
    for (run, id) in runs.iter_mut().zip(ids) {
        let entry = store.entry(&run.meta.series(), id)?;
        claims.push((entry.path.clone(), claim(&entry)?));
        resume(run, store::load(&entry.path)?)?;
    }
    Ok(claims)
}

/// Makes each counted timeout unusable, and so open to a fresh try, if `arm` gives its task more time.
pub fn reopen_timeouts(arm: &Arm, run: &mut Run) {
    for (planned, task) in arm.tasks.iter().zip(&mut run.tasks) {
        for attempt in task.attempts.iter_mut().filter(|attempt| attempt.had_less_time_than(planned.timeout)) {
            (attempt.outcome, attempt.activation.passed) = (Outcome::Timeout(None), None);
        }
    }
}

fn claim(entry: &StoredRun) -> Result<File> {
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
    if run.meta.scope.until_sure && !earlier.meta.scope.until_sure {
        return Err(Error::input(format!("cannot resume {id} with --until-sure: it was run with a fixed k"))
            .hint("use --reuse in place of --resume, which starts a new run from its attempts"));
    }
    if let Some((decay, old)) = run.decay.as_mut().zip(earlier.decay.as_ref()) {
        decay.planner_spend = old.planner_spend;
        // What the planner wrote then stands, and is not paid for again.
        if decay.plan.rubric.is_empty() {
            decay.plan.rubric.clone_from(&old.plan.rubric);
            if decay.plan.follow_ups.is_empty() {
                decay.plan.follow_ups.clone_from(&old.plan.follow_ups);
            }
        }
    }
    // A longer time limit is a reason to resume, and so is another judge if the first gave no
    // verdict. Which model answers is not known yet.
    let is_judged = earlier.has_a_judges_verdict();
    let differences = differences::between(&earlier, run);
    let changes = differences.iter().filter(|change| match change.aspect {
        Aspect::Timeout | Aspect::Resolved | Aspect::Doubtful | Aspect::JudgePrompt => false,
        Aspect::Judge => is_judged,
        Aspect::K => !earlier.meta.scope.until_sure || run.meta.scope.k < earlier.meta.scope.k,
        _ => true,
    });
    let changes: Vec<_> = changes.map(|change| change.message.as_str()).collect();
    if !changes.is_empty() {
        let hint = "undo that, or run with --reuse, which starts a new run from the attempts that still apply";
        return Err(Error::input(format!("cannot resume {id}: {}", changes.join("; "))).hint(hint));
    }
    run.warnings.extend(earlier.warnings);
    for doubt in differences.iter().filter(|change| change.aspect == Aspect::Doubtful) {
        run.warnings.insert(format!("before the run was resumed, {}", doubt.message));
    }
    if is_judged && differences.iter().any(|change| change.aspect == Aspect::JudgePrompt) {
        let warning = "some verdicts are from before the run was resumed, when the judge's prompt was another; \
                       `caliper regrade` judges all alike";
        run.warnings.insert(warning.to_owned());
    }
    take_attempts(run, earlier.tasks);
    if let Some((control, earlier)) = run.control.as_mut().zip(earlier.control) {
        control.decay.clone_from(&run.decay);
        take_attempts(control, earlier.tasks);
    }
    run.meta.id = Some(id);
    run.meta.scope.until_sure |= earlier.meta.scope.until_sure;
    run.meta.scope.reuses_until_sure = earlier.meta.scope.reuses_until_sure;
    run.meta.completion.replaced_timeouts = earlier.meta.completion.replaced_timeouts;
    run.meta.completion.discarded = earlier.meta.completion.discarded;
    Ok(())
}

fn take_attempts(run: &mut Run, earlier: Vec<TaskRecord>) {
    let mut tasks: HashMap<_, _> = earlier.into_iter().map(|task| (task.task_name.clone(), task)).collect();
    for task in &mut run.tasks {
        let earlier = tasks.remove(&task.task_name).unwrap_or_default();
        (task.attempts, task.confirmation) = (earlier.attempts, earlier.confirmation);
    }
}
