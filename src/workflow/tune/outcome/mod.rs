//! The result of a tuning, which is also its JSON.

mod body;
mod figures;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Tuner;
use super::search::{Candidate, CandidateStatus, Search};
use super::split::Part;
use crate::base::spend::Spend;
use crate::base::{Result, text};
use crate::engine::plan::Subject;
use crate::input::skill::SKILL_FILE;
use crate::results::analysis::experiment::Paid;
use crate::results::analysis::stats::Tally;
use crate::results::analysis::tuning::Proof;
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::Run;
use crate::results::record::tuning::Goal;
use crate::results::store;
use crate::results::store::experiment::RunName;
pub use body::{BodyResult, Edited, Tokens};
pub use figures::{Breakdown, Figures, Sides};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TuningVerdict {
    /// At the tasks to learn from, the original had no failure that a rewrite could fix.
    NothingToLearn,
    NoBetterCandidate,
    /// The outcomes vary too much for a shorter body to be shown to be no worse within the cap.
    TooNoisy,
    Unfinished,
    #[serde(untagged)]
    Tested(Proof),
}

#[derive(Serialize)]
pub struct TuningResult<'a> {
    schema_version: u32,
    /// The name of the skill or the rules file.
    pub tuned: String,
    pub path: PathBuf,
    #[serde(flatten)]
    pub goal: Goal,
    pub rehearsal: bool,
    pub engines: Vec<String>,
    pub seed: u64,
    pub k: u32,
    /// The description, or the body of the file at `path`. `recommended` is the same part of the winner.
    pub original: String,
    pub verdict: TuningVerdict,
    pub recommended: Option<String>,
    /// The change from the original to the candidate that met it on the held-out tasks.
    pub diff: Option<String>,
    pub written: bool,
    #[serde(skip)]
    pub written_to: Vec<PathBuf>,
    #[serde(flatten)]
    pub body: Option<BodyResult<'a>>,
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
    #[serde(flatten)]
    pub version: Version<'a>,
    pub status: CandidateStatus,
    pub why: Option<&'a str>,
    pub learning: Tally,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Version<'a> {
    Description { description: &'a str },
    Body(Edited<'a>),
}

#[derive(Serialize)]
pub struct Learning<'a> {
    pub prompts: Vec<&'a str>,
    pub original: Tally,
    /// The reference of the original's run on the first engine.
    #[serde(skip)]
    pub reference: Option<String>,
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
pub struct StageRun<'a> {
    #[serde(flatten)]
    name: RunName<'a>,
    path: &'a Path,
}

fn verdict(tuner: &Tuner, search: &Search) -> TuningVerdict {
    match search.proof() {
        Some((proof, _)) => TuningVerdict::Tested(proof),
        None if !tuner.has_something_to_cut() || search.blocker().is_some() => TuningVerdict::Tested(Proof::Untested),
        None if search.pairs_out_of_reach().is_some() => TuningVerdict::TooNoisy,
        None if search.candidates.is_empty() && tuner.state.rewrites.is_empty() => TuningVerdict::NothingToLearn,
        None => TuningVerdict::NoBetterCandidate,
    }
}

fn warnings_of(tuner: &Tuner, runs: &[Run], paid: &Paid) -> Vec<Warning> {
    let unusable = (paid.unusable_attempts > 0).then(|| {
        let text = format!("{} of {} gave no verdict", paid.unusable_attempts, text::count(paid.attempts, "attempt"));
        Warning { text, remedy: warnings::FOR_MISSING_VERDICTS }
    });
    let of_runs = warnings::across(&Vec::from_iter(runs), |_| String::new());
    tuner.warnings.iter().cloned().chain(unusable).chain(of_runs).collect()
}

impl<'a> TuningResult<'a> {
    pub fn new(tuner: &'a Tuner, search: &'a Search, is_finished: bool) -> Result<Self> {
        let (Tuner { split, target, state, services, .. }, held_out) = (tuner, search.held_out());
        let verdict = if is_finished { verdict(tuner, search) } else { TuningVerdict::Unfinished };
        let finalist = search.best().filter(|_| held_out.is_some());
        let winner = finalist.filter(|_| verdict == TuningVerdict::Tested(Proof::Won));
        let cleaned = |text: Result<String>| text.map(|text| services.redactor.cleaned(text));
        let runs: Vec<_> = tuner.runs.iter().map(|(_, run)| run.clone()).collect();
        let mut paid = Paid::of(&runs);
        paid.spend += state.rewriter_spend;
        let tally = |runs: &[Run]| runs.iter().flat_map(|run| &run.tasks).map(|task| state.goal.tally(task)).sum();
        let tried = |candidate: &'a Candidate| Tried {
            number: candidate.number,
            version: match state.goal {
                Goal::Description => Version::Description { description: &candidate.change.description },
                _ => Version::Body(Edited::of(candidate, search, cleaned(target.diff(&candidate.change)).ok())),
            },
            status: candidate.status,
            why: candidate.why.as_deref(),
            learning: tally(&candidate.runs),
        };
        let comparisons = held_out.iter().flat_map(|held_out| &held_out.comparisons);
        let mut engines: Vec<_> = search.original.iter().map(|run| run.meta.engine()).collect();
        if engines.is_empty() {
            engines = tuner.options.engines.iter().map(ToString::to_string).collect();
        }
        Ok(Self {
            schema_version: store::SCHEMA_VERSION,
            tuned: split.subject.name(),
            path: match &split.subject {
                Subject::Rules(rules) => rules.path.clone(),
                skill => skill.folders()[0].1.join(SKILL_FILE),
            },
            goal: state.goal,
            rehearsal: services.scripted_model.is_some(),
            engines,
            seed: state.seed,
            k: state.k,
            original: cleaned(target.text(None))?,
            recommended: winner.map(|winner| cleaned(target.text(Some(&winner.change)))).transpose()?,
            verdict,
            diff: finalist.map(|finalist| cleaned(target.diff(&finalist.change))).transpose()?,
            written: false,
            written_to: Vec::new(),
            body: target.as_body().map(|target| BodyResult::of(tuner, target, search, winner.is_some())).transpose()?,
            candidates: search.candidates.iter().map(tried).collect(),
            learning: Learning {
                prompts: split.prompts(Part::Learning),
                original: tally(&search.original),
                reference: search.original.first().map(|run| run.meta.reference()),
            },
            held_out: HeldOutPart {
                prompts: split.prompts(Part::HeldOut),
                candidate: finalist.map(|finalist| finalist.number),
                rounds: held_out.as_ref().map_or(0, |held_out| held_out.rounds),
                results: comparisons.map(|comparison| Figures::of(comparison, state.goal)).collect(),
            },
            warnings: warnings_of(tuner, &runs, &paid),
            paid,
            rewriter_spend: state.rewriter_spend,
            runs: tuner.runs.iter().map(|(path, run)| StageRun { name: RunName::of(run), path }).collect(),
        })
    }
}
