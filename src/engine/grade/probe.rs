//! When a trigger probe has shown enough, so that the rest of the agent's work need not be paid for.

use std::collections::BTreeSet;

use serde::Serialize;

use super::activation::{self, Loadable};
use crate::base::transcript::{self, Step};
use crate::results::record::TaskRecord;

/// A probe always ends once its verdict cannot change. `tune` ends its probes sooner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub enum EarlyEnd {
    #[default]
    AtVerdict,
    /// Also once all that the task wants have loaded. A wrong skill that would load later is not seen.
    AtAnyChoice,
    /// Also once all that the task wants have loaded, if this skill is among them. So every load of it is seen.
    AtLoadOf(String),
}

/// Watches the turns of one attempt at a probe.
pub struct Probe<'a> {
    end: &'a EarlyEnd,
    task: &'a TaskRecord,
    candidates: Vec<Loadable>,
    /// The skills that the earlier turns loaded.
    earlier: BTreeSet<String>,
}

impl<'a> Probe<'a> {
    pub fn new(end: &'a EarlyEnd, task: &'a TaskRecord, candidates: Vec<Loadable>) -> Self {
        Self { end, task, candidates, earlier: BTreeSet::new() }
    }

    /// Takes the `steps` of a turn that is over.
    pub fn add_turn(&mut self, steps: &[Step]) {
        self.earlier.extend(activation::observe(steps, &self.candidates).loaded);
    }

    /// Whether the attempt can end after these `steps` of its current turn.
    pub fn has_shown_enough(&self, steps: &[Step]) -> bool {
        let seen = activation::observe(steps, &self.candidates);
        let loaded = &seen.loaded | &self.earlier;
        if loaded.is_empty() || activation::is_loading(steps, &self.candidates, &seen) {
            return false;
        }
        let wanted = self.task.activation_expected.as_deref().unwrap_or_default();
        let is_unwanted = |skill: &String| self.task.speaks_of(skill) && !wanted.contains(skill);
        let is_at_rest = || transcript::exchanges(steps).iter().all(|(_, result)| result.is_some());
        let nothing_more_counts = !self.candidates.iter().any(|skill| is_unwanted(&skill.name))
            || match self.end {
                EarlyEnd::AtVerdict => false,
                EarlyEnd::AtAnyChoice => is_at_rest(),
                EarlyEnd::AtLoadOf(skill) => loaded.contains(skill) && is_at_rest(),
            };
        let has_wanted = wanted.iter().all(|skill| loaded.contains(skill));
        loaded.iter().any(is_unwanted) || (has_wanted && nothing_more_counts)
    }
}
