//! The result of a tuning, which is also its JSON.

use std::path::{Path, PathBuf};

use serde::Serialize;
use similar::TextDiff;

use super::Tuner;
use super::search::{CandidateStatus, Search};
use super::split::Part;
use crate::base::spend::Spend;
use crate::base::text;
use crate::input::skill::SKILL_FILE;
use crate::results::analysis::compare::{Fall, Verdict};
use crate::results::analysis::experiment::Paid;
use crate::results::analysis::stats::{Interval, Tally};
use crate::results::analysis::tuning::{FalseActivations, HeldOutComparison, Owner, Proof};
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::{Run, TaskRecord};
use crate::results::store;
use crate::results::store::experiment::RunName;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TuningVerdict {
    /// The original missed none of the prompts to learn from.
    NothingToLearn,
    NoBetterCandidate,
    Unfinished,
    #[serde(untagged)]
    Tested(Proof),
}

#[derive(Serialize)]
pub struct TuningResult<'a> {
    schema_version: u32,
    /// The skill's name.
    pub tuned: &'a str,
    pub path: PathBuf,
    pub rehearsal: bool,
    pub engines: Vec<String>,
    pub seed: u64,
    pub k: u32,
    pub original: &'a str,
    pub verdict: TuningVerdict,
    pub recommended: Option<&'a str>,
    /// The change from the original to the candidate that met it on the held-out prompts.
    pub diff: Option<String>,
    pub written: bool,
    pub candidates: Vec<Tried<'a>>,
    pub learning: Learning<'a>,
    pub held_out: HeldOutPart<'a>,
    pub warnings: Vec<Warning>,
    /// This includes the rewriter.
    pub paid: Paid,
    pub rewriter_spend: Spend,
    pub runs: Vec<StageRun<'a>>,
}

#[derive(Serialize)]
pub struct Tried<'a> {
    pub number: usize,
    pub description: &'a str,
    pub status: CandidateStatus,
    pub why: Option<&'a str>,
    pub learning: Tally,
}

#[derive(Serialize)]
pub struct Learning<'a> {
    pub prompts: Vec<&'a str>,
    pub original: Tally,
}

#[derive(Serialize)]
pub struct HeldOutPart<'a> {
    pub prompts: Vec<&'a str>,
    /// The number of the one that met the original here.
    pub candidate: Option<usize>,
    pub rounds: u32,
    /// There is one result for each engine.
    pub results: Vec<Figures<'a>>,
}

#[derive(Serialize)]
pub struct Figures<'a> {
    pub engine: String,
    #[serde(flatten)]
    pub all: Sides,
    /// On the prompts that are the skill's own, a neighbour's, and no skill's.
    pub own: Sides,
    pub neighbours: Sides,
    pub others: Sides,
    pub verdict: Verdict,
    pub delta: Option<f64>,
    pub interval: Option<Interval>,
    /// The p-value of the claim that the candidate is better.
    pub p_value: Option<f64>,
    #[serde(rename = "robbed")]
    pub false_activations: Option<FalseActivations<'a>>,
    pub suspect: Option<Fall<'a>>,
    /// The references of the original's run and of the candidate's.
    #[serde(skip)]
    pub references: [String; 2],
}

#[derive(Clone, Copy, Serialize)]
pub struct Sides {
    pub original: Tally,
    pub candidate: Tally,
}

#[derive(Serialize)]
pub struct StageRun<'a> {
    #[serde(flatten)]
    name: RunName<'a>,
    path: &'a Path,
}

fn tally(runs: &[Run]) -> Tally {
    runs.iter().flat_map(|run| &run.tasks).map(TaskRecord::activation).sum()
}

impl<'a> Figures<'a> {
    fn of(
        &HeldOutComparison { original, candidate, test, false_activations, suspect, .. }: &HeldOutComparison<'a>,
    ) -> Self {
        let sides = |owner: Option<Owner>| {
            let [original, candidate] = [original, candidate].map(|run| {
                let tasks = run.tasks.iter().filter(|task| owner.is_none_or(|owner| Owner::of(task, run) == owner));
                tasks.map(TaskRecord::activation).sum()
            });
            Sides { original, candidate }
        };
        Self {
            engine: original.meta.engine(),
            all: sides(None),
            own: sides(Some(Owner::Skill)),
            neighbours: sides(Some(Owner::Neighbour)),
            others: sides(Some(Owner::Nobody)),
            verdict: test.verdict,
            delta: test.delta,
            interval: test.interval,
            p_value: test.p_improved,
            references: [original, candidate].map(|run| run.meta.reference()),
            false_activations,
            suspect,
        }
    }
}

impl<'a> TuningResult<'a> {
    pub fn new(tuner: &'a Tuner, search: &'a Search, is_finished: bool) -> Self {
        let (skill, held_out, state) = (&tuner.target.skill, search.held_out(), &tuner.state);
        let verdict = match &held_out {
            _ if !is_finished => TuningVerdict::Unfinished,
            Some(held_out) => TuningVerdict::Tested(held_out.proof),
            None if search.candidates.is_empty() => TuningVerdict::NothingToLearn,
            None => TuningVerdict::NoBetterCandidate,
        };
        let finalist = search.best().filter(|_| held_out.is_some());
        let diff = finalist.and_then(|finalist| skill.with_description(&finalist.description).ok()).map(|version| {
            let (before, after) = (skill.text(), version.text());
            let [a, b] = ["a", "b"].map(|side| format!("{side}/{SKILL_FILE}"));
            TextDiff::from_lines(&*before, &*after).unified_diff().context_radius(1).header(&a, &b).to_string()
        });
        let runs: Vec<_> = tuner.runs.iter().map(|(_, run)| run.clone()).collect();
        let mut paid = Paid::of(&runs);
        paid.spend += state.rewriter_spend;
        let unusable = (paid.unusable_attempts > 0).then(|| {
            let text =
                format!("{} of {} gave no verdict", paid.unusable_attempts, text::count(paid.attempts, "attempt"));
            Warning { text, remedy: warnings::FOR_MISSING_VERDICTS }
        });
        let of_runs = warnings::across(&Vec::from_iter(&runs), |_| String::new());
        let tried = search.candidates.iter().map(|candidate| Tried {
            number: candidate.number,
            description: &candidate.description,
            status: candidate.status,
            why: candidate.why.as_deref(),
            learning: tally(&candidate.runs),
        });
        let saved = tuner.runs.iter().map(|(path, run)| StageRun { name: RunName::of(run), path });
        Self {
            schema_version: store::SCHEMA_VERSION,
            tuned: skill.name(),
            path: skill.folder.join(SKILL_FILE),
            rehearsal: tuner.services.scripted_model.is_some(),
            engines: search.original.iter().map(|run| run.meta.engine()).collect(),
            seed: state.seed,
            k: state.k,
            original: &skill.front.description,
            recommended: finalist
                .filter(|_| verdict == TuningVerdict::Tested(Proof::Won))
                .map(|it| it.description.as_str()),
            verdict,
            diff,
            written: false,
            candidates: tried.collect(),
            learning: Learning { prompts: tuner.split.prompts(Part::Learning), original: tally(&search.original) },
            held_out: HeldOutPart {
                prompts: tuner.split.prompts(Part::HeldOut),
                candidate: finalist.map(|finalist| finalist.number),
                rounds: held_out.as_ref().map_or(0, |held_out| held_out.rounds),
                results: held_out.iter().flat_map(|held_out| &held_out.comparisons).map(Figures::of).collect(),
            },
            warnings: tuner.warnings.iter().cloned().chain(unusable).chain(of_runs).collect(),
            paid,
            rewriter_spend: state.rewriter_spend,
            runs: saved.collect(),
        }
    }
}
