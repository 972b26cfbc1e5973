//! Whether a body that won at the held-out tasks does harm elsewhere: at a task that it learned from, or at a probe.
//!
//! Those have had too few attempts to tell harm from chance, so each one that looks harmed gets fresh attempts.

use std::collections::BTreeSet;

use super::held_out::is_settled;
use super::{Proof, by_engine};
use crate::results::analysis::compare::{Fall, Sampler, TestResults, Unknowns};
use crate::results::analysis::rounds;
use crate::results::record::tuning::Goal;
use crate::results::record::{DEFAULT_K, Run, TaskRecord};

pub const RECHECK_ROUNDS: u32 = 6;

pub struct Recheck<'a> {
    /// The worst fall that the fresh attempts show.
    pub broken: Option<Fall<'a>>,
    pub proof: Proof,
    /// Whether a further round would be wasted.
    pub is_sure: bool,
}

impl<'a> Recheck<'a> {
    /// The names of the tasks that look harmed. `original` and `candidate` are the runs of the screening, and `probes`
    /// those of the candidate at the trigger probes. An attempt with no verdict counts against the candidate.
    pub fn suspects(original: &[Run], candidate: &[Run], probes: &[Run]) -> Vec<String> {
        let mut names = BTreeSet::new();
        for (original, candidate) in original.iter().zip(candidate) {
            let falls = Fall::of_tasks(&Sampler::of(original, candidate).samples(Unknowns::AtWorst));
            names.extend(falls.into_iter().filter(Fall::is_suspect).filter_map(|fall| fall.task_name));
        }
        let missed = probes.iter().flat_map(|run| &run.tasks).filter(|task| task.activation().passed == 0);
        names.extend(missed.map(|task| task.task_name.as_str()));
        names.into_iter().map(str::to_owned).collect()
    }

    /// `runs` are those of the original and of the candidate at the suspects.
    pub fn of(runs: &[&'a Run], goal: Goal) -> Self {
        let (pairs, rounds) = (by_engine(runs), rounds::whole(runs.iter().flat_map(|run| &run.tasks)));
        let (mut broken, mut has_suspect) = (None, false);
        let mut is_unmeasured = runs.iter().flat_map(|run| &run.tasks).any(TaskRecord::has_no_usable_attempt);
        for &(original, candidate) in &pairs {
            let evidence = TestResults::of(&Sampler::of(original, candidate));
            let conclusion = evidence.conclude(goal.margin(), pairs.len());
            let shown = conclusion.alarms.first().map(|alarm| alarm.fall);
            broken = broken.or(evidence.worst_task.filter(Fall::is_suspect)).or(shown);
            has_suspect |= conclusion.suspect.is_some();
            is_unmeasured |= conclusion.could_hide_regression || conclusion.unsettled.is_some();
        }
        let proof = match broken {
            Some(_) => Proof::Breaks,
            None if is_unmeasured => Proof::Unmeasured,
            None => Proof::Won,
        };
        let is_clear = !has_suspect || broken.is_some_and(|fall| is_settled(fall.size(), rounds));
        Self { broken, proof, is_sure: rounds >= RECHECK_ROUNDS || (rounds >= DEFAULT_K && is_clear) }
    }
}
