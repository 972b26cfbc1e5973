//! Joins the shards of a run into the run.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;

use crate::base::{Error, Result, text};
use crate::results::analysis::compare::differences::{self, Aspect};
use crate::results::record::{Run, Shard};

/// Joins the shards of each arm. `parts` are the runs of all the shards, each with the name of its file.
pub fn merge_arms(parts: Vec<(String, Run)>) -> Result<Vec<Run>> {
    let mut arms: IndexMap<_, Vec<_>> = IndexMap::new();
    for (name, part) in parts {
        let meta = &part.meta;
        let arm = (meta.spec.clone(), meta.spec_path.clone(), meta.requested_engine(), meta.arm_label());
        arms.entry(arm).or_default().push((name, part));
    }
    let merge_arm = |((spec, _, engine, arm), parts): ((String, _, String, String), _)| {
        merge(parts).map_err(|error| error.within(&format!("{spec}, {engine}, {arm}")))
    };
    arms.into_iter().map(merge_arm).collect()
}

/// `parts` are runs, each with the name of its file.
pub fn merge(parts: Vec<(String, Run)>) -> Result<Run> {
    let mut by_index: BTreeMap<u32, (String, Run)> = BTreeMap::new();
    let mut count = 0;
    for (name, mut part) in parts {
        let Some(shard @ Shard { index, count: of }) = part.meta.scope.shard else {
            return Err(Error::input(format!("{name} is not a shard"))
                .hint("shards are made by `caliper run` or `caliper decay`, with --shard I/N"));
        };
        if let Some((first_name, first)) = by_index.values().next() {
            let mut changes = Vec::new();
            for change in differences::between(first, &part) {
                match change.aspect {
                    Aspect::Shard => {}
                    Aspect::Doubtful => _ = part.warnings.insert(format!("between the shards, {}", change.message)),
                    _ => changes.push(change.message),
                }
            }
            if of != count {
                changes.push(format!("one is a part of {count} and the other of {of}"));
            } else if first.meta.scope.shard_offset != part.meta.scope.shard_offset {
                changes.push("they were run with other specs beside them".to_owned());
            } else if changes.is_empty()
                && first.tasks.iter().map(|task| &task.task_name).ne(part.tasks.iter().map(|task| &task.task_name))
            {
                changes.push("the tasks are in another order".to_owned());
            }
            if !changes.is_empty() {
                return Err(Error::input(format!(
                    "{first_name} and {name} are not shards of one run: {}",
                    changes.join("; ")
                )));
            }
        }
        count = of;
        if let Some((other, _)) = by_index.insert(index, (name.clone(), part)) {
            return Err(Error::input(format!("shard {shard} is repeated, in {other} and {name}")));
        }
    }
    let missing: Vec<_> = (1..=count)
        .filter(|index| !by_index.contains_key(index))
        .take(20)
        .map(|index| Shard { index, count })
        .collect();
    let mut shards = by_index.into_values().map(|(_, run)| run);
    let (Some(mut whole), true) = (shards.next(), missing.is_empty()) else {
        return Err(Error::input(format!("shards are missing: {}", text::list(missing))));
    };
    for part in shards {
        if let Some((decay, other)) = whole.decay.as_mut().zip(part.decay) {
            decay.planner_spend += other.planner_spend;
            decay.over_budget = other.over_budget.or(decay.over_budget.take());
        }
        whole.meta.timestamp = whole.meta.timestamp.max(part.meta.timestamp);
        whole.meta.completion.interrupted |= part.meta.completion.interrupted;
        whole.meta.completion.gave_up |= part.meta.completion.gave_up;
        whole.meta.completion.stopped = whole.meta.completion.stopped.or(part.meta.completion.stopped);
        whole.warnings.extend(part.warnings);
        whole.files.extend(&part.files);
        whole.meta.completion.discarded += part.meta.completion.discarded;
        whole.meta.completion.replaced_timeouts += part.meta.completion.replaced_timeouts;
        whole.meta.scope.reuses_until_sure |= part.meta.scope.reuses_until_sure;
        for (is_of_control, tasks) in [(false, part.tasks), (true, part.control.map(|it| it.tasks).unwrap_or_default())]
        {
            for (index, task) in tasks.into_iter().enumerate() {
                task.attempts.into_iter().for_each(|attempt| whole.record_on(is_of_control, index, attempt));
            }
        }
    }
    let mut ids = HashSet::new();
    if whole.all_attempts().filter_map(|attempt| attempt.id.as_ref()).any(|id| !ids.insert(id)) {
        return Err(Error::input("two shards hold the same reused attempt").hint("run one of them without --reuse"));
    }
    (whole.meta.scope.shard, whole.meta.scope.shard_offset, whole.meta.id) = (None, 0, None);
    whole.control.iter_mut().for_each(|control| control.meta.scope = whole.meta.scope.clone());
    whole.update_meta();
    Ok(whole)
}
