//! `report --task` and `--failed`: some of the tasks of some runs.
//!
//! A task is kept whole, with the attempts that passed, so that its own figures stay true.

use std::collections::HashSet;

use super::group;
use crate::base::{Result, pattern};
use crate::results::record::{Attempt, Run};

/// Keeps the tasks that `patterns` choose.
pub fn keep_named(runs: &mut [Run], patterns: &[String]) -> Result<()> {
    let tasks = runs.iter().flat_map(|run| &run.tasks);
    let tasks: Vec<_> = tasks.map(|task| (task.task_id.as_str(), task.task_name.as_str(), task.title())).collect();
    let mut chosen = pattern::choose_tasks(&tasks, patterns)?.into_iter();
    for run in runs.iter_mut().filter(|_| !patterns.is_empty()) {
        run.retain_tasks(|_| chosen.next() == Some(true));
        run.meta.scope.task_patterns = patterns.to_vec();
    }
    Ok(())
}

/// Keeps the tasks at which an attempt went wrong. Among several runs, the arms that are compared
/// keep the same tasks: those that went wrong with the skill as it stands.
pub fn keep_failed(runs: &mut [Run]) {
    let failed_in = |run: &Run| -> HashSet<String> {
        let base = runs.iter().find(|base| base.meta.is_base() && group::is_of_group(&base.meta, &run.meta));
        let failed = base.unwrap_or(run).tasks.iter().filter(|task| task.attempts.iter().any(Attempt::is_failure));
        failed.map(|task| task.task_name.clone()).collect()
    };
    let failed: Vec<_> = runs.iter().map(failed_in).collect();
    for (run, failed) in runs.iter_mut().zip(failed) {
        if run.tasks.iter().any(|task| !failed.contains(&task.task_name)) {
            run.retain_tasks(|task| failed.contains(&task.task_name));
            run.warnings
                .insert("only the tasks that went wrong are shown, and the totals are of those alone".to_owned());
        }
    }
}
