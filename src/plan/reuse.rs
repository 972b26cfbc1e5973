//! Attempts that have been paid for already: `--resume` and `--reuse`.

use std::collections::{HashMap, HashSet};
use std::fs::{File, TryLockError};

use super::Job;
use crate::analysis::compare::differences::{self, Aspect};
use crate::error::{Blamed, Error, Result};
use crate::record::{Attempt, Run, Shard};
use crate::store::{self, Store};
use crate::text;

/// The run that `--resume` means: the latest of this series, arm and shard. No other command can
/// resume it while the file that comes with it is open.
pub fn resumable(store: &Store, series: &str, is_ablated: bool, shard: Option<Shard>) -> Result<(Run, File)> {
    let summaries = store.summaries(series);
    let readable = || summaries.iter().rev().filter_map(|(entry, summary)| Some((entry, summary.as_ref().ok()?)));
    let same_arm = readable().find(|(_, summary)| summary.ablated.is_empty() != is_ablated && summary.shard == shard);
    let Some((entry, _)) = same_arm.or_else(|| readable().next()) else {
        return Err(Error::input(format!("there is no run of `{series}` to resume")).hint("run it without --resume"));
    };
    let claim = File::open(&entry.path).bad_input(entry.path.display())?;
    if matches!(claim.try_lock(), Err(TryLockError::WouldBlock)) {
        return Err(
            Error::environment(format!("the run {} is still going", entry.id)).hint("wait for it, or interrupt it")
        );
    }
    Ok((store::load(&entry.path)?, claim))
}

/// Makes `run` the continuation of `earlier`, unless they would measure different things.
pub fn resume(run: &mut Run, earlier: Run) -> Result<()> {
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
/// whatever their verdicts: choosing by verdict would bias the score.
pub fn reuse(job: &Job, run: &mut Run, store: &Store) {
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
                && job.tasks[task].loaded.inputs.unknown.is_none()
                && summary.fingerprints.contains(&job.tasks[task].fingerprint.work)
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
            let plan = &job.tasks[task];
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
    if !job.options.dry_run {
        job.services.events.note(format!("reusing {} from earlier runs", text::count(count, "attempt")));
    }
}
