//! How far a run has got, and which attempts it lacks.

use crate::results::record::{Run, TaskRecord};

/// How many rounds, from the first, have an attempt at every one of `tasks`. A task whose last attempt
/// is unfinished does not hold the count back, since `--fail-fast` may have given up on it. Nor does a probe that
/// takes part in only some rounds.
pub fn whole<'a>(tasks: impl Iterator<Item = &'a TaskRecord>) -> u32 {
    let (mut least, mut most) = (u32::MAX, 0);
    for task in tasks.filter(|task| !task.trigger_only || task.k.is_none()) {
        let rounds = (1..).zip(&task.attempts).take_while(|(round, attempt)| attempt.number == *round).count() as u32;
        most = most.max(rounds);
        if task.attempts.last().is_none_or(|attempt| !attempt.outcome.is_unfinished()) {
            least = least.min(rounds);
        }
    }
    least.min(most)
}

/// For each task, the numbers of the attempts up to k that were not made.
pub fn unmade(run: &Run) -> Vec<Vec<u32>> {
    let mut unmade = vec![Vec::new(); run.tasks.len()];
    for (task, number) in run.open_slots() {
        if run.tasks[task].attempt(number).is_none() {
            unmade[task].push(number);
        }
    }
    unmade
}

/// For each task, the attempts that were not made, except in the rounds that `--until-sure` never began.
pub fn gaps(run: &Run) -> Vec<Vec<u32>> {
    let mut gaps = unmade(run);
    if run.meta.scope.until_sure {
        let last = run.attempts().map(|attempt| attempt.number).max().unwrap_or(0);
        for numbers in &mut gaps {
            numbers.retain(|&number| number <= last);
        }
    }
    gaps
}

/// How many attempts a run did without, because its answer was sure.
pub fn saved(run: &Run) -> usize {
    if !run.meta.scope.until_sure || !run.meta.stopped_by_choice() {
        return 0;
    }
    run.with_control().map(|run| unmade(run).concat().len() - gaps(run).concat().len()).sum()
}
