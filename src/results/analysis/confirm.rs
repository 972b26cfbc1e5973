//! Which tasks get further attempts before `--fail-on-regression` gives its answer.

use super::compare::{Sampler, confirmation};
use super::experiment::ExperimentResults;
use crate::base::Result;
use crate::results::record::{Confirmation, Run};

/// Gives a [`Confirmation`] to both arms of each task that has a suspect fall, unless its comparison already fails
/// the gate. Tells how many such falls are new.
pub fn plan(runs: &mut [Run]) -> Result<usize> {
    let index = |run: &Run| runs.iter().position(|other| std::ptr::eq(other, run)).unwrap_or_default();
    let (mut new, mut earlier) = (Vec::new(), 0);
    for group in ExperimentResults::of(runs)?.groups {
        for compared in group.comparisons.iter().filter(|compared| compared.comparison.conclusion.alarms.is_empty()) {
            let margin = compared.comparison.conclusion.margin.unwrap_or(0.0) / 100.0;
            for fall in confirmation::suspects(&Sampler::of(compared.run, group.base)) {
                let Some(task) = compared.run.tasks.iter().find(|task| fall.task_name == Some(&task.task_name)) else {
                    continue;
                };
                if task.confirmation.is_some() {
                    earlier += 1;
                } else if fall.size() > margin {
                    new.push(([index(compared.run), index(group.base)], task.task_name.clone()));
                }
            }
        }
    }
    let falls = earlier + new.len();
    let confirmation = Confirmation { attempts: confirmation::attempts_to_confirm(falls), falls };
    for (arms, name) in &new {
        for &arm in arms {
            for task in runs[arm].tasks.iter_mut().filter(|task| task.task_name == *name) {
                task.confirmation = Some(confirmation);
            }
        }
    }
    Ok(new.len())
}
