//! When a trigger probe has shown enough, so that the rest of the agent's work need not be paid for.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use super::activation::{self, Loadable};
use crate::base::transcript::{self, Step};
use crate::results::record::TaskRecord;

/// A probe always ends once its verdict cannot change. `tune` ends its probes sooner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub enum EarlyEnd {
    #[default]
    OnceDecided,
    /// Also once all that the task wants have loaded. A wrong skill that would load later is not seen.
    AtAnyChoice,
    /// Also once all that the task wants have loaded, if this skill is among them. So every load of it is seen.
    AtLoadOf(String),
}

type Watch<'a> = dyn Fn(&[Step]) -> bool + Send + Sync + 'a;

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

    /// Gives a test of whether the attempt can end after some steps of its current turn. It is asked again as they
    /// grow, so it remembers the stretch in which all calls have returned, and reads only what follows.
    pub fn watch_turn(&self) -> Box<Watch<'_>> {
        let settled = Mutex::new((0, self.earlier.clone()));
        Box::new(move |steps| {
            let (count, earlier) = &mut *settled.lock().unwrap_or_else(PoisonError::into_inner);
            let rest = steps.get(*count..).unwrap_or_default();
            let seen = activation::observe(rest, &self.candidates);
            let loaded = &seen.loaded | earlier;
            let is_at_rest = transcript::exchanges(rest).iter().all(|(_, result)| result.is_some());
            if is_at_rest {
                (*count, *earlier) = (steps.len(), loaded.clone());
            }
            self.is_enough(&loaded, is_at_rest) && !activation::is_loading(rest, &self.candidates, &seen)
        })
    }

    fn is_enough(&self, loaded: &BTreeSet<String>, is_at_rest: bool) -> bool {
        let wanted = self.task.activation_expected.as_deref().unwrap_or_default();
        let is_unwanted = |skill: &String| self.task.speaks_of(skill) && !wanted.contains(skill);
        let nothing_more_counts = !self.candidates.iter().any(|skill| is_unwanted(&skill.name))
            || match self.end {
                EarlyEnd::OnceDecided => false,
                EarlyEnd::AtAnyChoice => is_at_rest,
                EarlyEnd::AtLoadOf(skill) => loaded.contains(skill) && is_at_rest,
            };
        let has_wanted = wanted.iter().all(|skill| loaded.contains(skill));
        loaded.iter().any(is_unwanted) || (!loaded.is_empty() && has_wanted && nothing_more_counts)
    }
}
