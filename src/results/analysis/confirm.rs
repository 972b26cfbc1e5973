//! Which tasks get further attempts before `--fail-on-regression` gives its answer.

use super::compare::{Comparison, Sampler, confirmation};
use super::engines::EngineChange;
use super::experiment::ExperimentResults;
use super::gate::Gate;
use crate::base::Result;
use crate::results::record::{Confirmation, Run};

/// Gives a [`Confirmation`] to both arms of each task that has a suspect fall, unless its comparison already fails
/// the gate. Tells how many such falls are new.
pub fn plan(runs: &mut [Run], gate: Gate) -> Result<usize> {
    let index = |run: &Run| runs.iter().position(|other| std::ptr::eq(other, run)).unwrap_or_default();
    let (results, mut new, mut earlier) = (ExperimentResults::of(runs)?, Vec::new(), 0);
    let of_arms = results.groups.iter().flat_map(|group| &group.comparisons).map(|compared| &compared.comparison);
    let of_engines = results.engines.iter().filter(|_| gate.is_of_engines).flat_map(EngineChange::comparisons);
    for Comparison { a, b, conclusion, .. } in of_arms.chain(of_engines) {
        let suspects =
            if conclusion.alarms.is_empty() { confirmation::suspects(&Sampler::of(a, b)) } else { Vec::new() };
        for fall in suspects {
            let Some(task) = a.tasks.iter().find(|task| fall.task_name == Some(&task.task_name)) else { continue };
            if task.confirmation.is_some() {
                earlier += 1;
            } else if fall.size() > conclusion.margin.unwrap_or(0.0) / 100.0 {
                new.push(([index(a), index(b)], task.task_name.clone()));
            }
        }
    }
    drop(results);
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
