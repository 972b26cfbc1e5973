//! What a reader must know of a run before trusting its figures.

use std::collections::BTreeSet;

use crate::record::{Attempt, Run};
use crate::text;

/// Those that were recorded with the run, and those that its attempts give.
pub fn of(run: &Run) -> BTreeSet<String> {
    run.warnings.iter().cloned().chain(from_attempts(run)).collect()
}

pub fn from_attempts(run: &Run) -> Vec<String> {
    // A name such as `sonnet` may come to mean another model before a run is resumed or reused.
    let mixed = |what: &str, model: fn(&Attempt) -> Option<&String>| {
        let usable = run.attempts().filter(|attempt| !attempt.outcome.is_unusable());
        let models: BTreeSet<_> = usable.filter_map(model).collect();
        (models.len() > 1).then(|| format!("the attempts were {what} by more than one model: {}", text::list(models)))
    };
    let warnings =
        [mixed("made", |attempt| attempt.model.as_ref()), mixed("judged", |attempt| attempt.judge.model.as_ref())];
    let timeouts = (run.meta.replaced_timeouts > 0).then(|| {
        let attempts = text::count(run.meta.replaced_timeouts, "attempt");
        format!("{attempts} timed out before --resume tried again, and the scores leave that out")
    });
    warnings.into_iter().chain([timeouts]).flatten().collect()
}
