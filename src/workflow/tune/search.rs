//! The course of a tuning: measure the original, screen the candidates, and put the best to the proof.

use serde::Serialize;

use super::split::Part;
use crate::base::{Error, Result};
use crate::results::analysis::tuning::{self, HeldOut, Screened, Screening};
use crate::results::record::Run;
use crate::results::record::tuning::Proposal;
use crate::workflow::run::RoundRule;

/// How often the rewriter is asked.
pub const GENERATIONS: usize = 2;

/// Screening has too few attempts to tell a rewrite from a candidate that is this good.
const GOOD_ENOUGH: f64 = 0.95;

/// Where attempts are made and rewrites come from.
pub trait StageRunner {
    /// Runs `versions` on `part`, with `None` for the original.
    async fn measure(
        &mut self,
        part: Part,
        versions: &[Option<&Candidate>],
        rule: Option<RoundRule<'_>>,
    ) -> Result<Measured>;

    /// `generation` counts from 0.
    async fn propose(&mut self, generation: usize, search: &Search) -> Result<Vec<Proposal>>;
}

pub struct Measured {
    pub runs: Vec<Run>,
    /// Why they are not to be built on.
    pub trouble: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CandidateStatus {
    Unfit,
    Unfinished,
    Dropped,
    #[serde(rename = "robs")]
    TriggersOnOthers,
    Best,
}

pub struct Candidate {
    /// Candidates are numbered from 1.
    pub number: usize,
    pub description: String,
    pub status: CandidateStatus,
    /// Why it is unfit, or what else it triggers on.
    pub why: Option<String>,
    /// On the prompts to learn from, one for each engine.
    pub runs: Vec<Run>,
}

/// All that has been found so far.
#[derive(Default)]
pub struct Search {
    /// On the prompts to learn from, one for each engine.
    pub original: Vec<Run>,
    pub candidates: Vec<Candidate>,
    /// The runs of the original and of the best candidate on the held-out prompts.
    pub held_out: Vec<Run>,
}

impl Candidate {
    /// What its runs call it.
    pub fn name(&self) -> String {
        format!("candidate {}", self.number)
    }
}

impl Search {
    /// `own` are the user's candidates, which take the rewriter's place.
    pub async fn run(&mut self, runner: &mut impl StageRunner, own: Vec<Proposal>) -> Result<()> {
        let generations = if own.is_empty() { GENERATIONS } else { 0 };
        self.admit(own);
        if generations == 0 && self.candidates.iter().all(|candidate| candidate.status == CandidateStatus::Unfit) {
            return Ok(());
        }
        let Measured { runs, trouble } = runner.measure(Part::Learning, &[None], None).await?;
        self.original = runs;
        trouble.map_or(Ok(()), Err)?;
        self.screen(runner).await?;
        for generation in 0..generations {
            if self.screening().best_rate() >= if self.best().is_some() { GOOD_ENOUGH } else { 1.0 } {
                break;
            }
            let proposals = runner.propose(generation, self).await?;
            self.admit(proposals);
            self.screen(runner).await?;
        }
        let Some(best) = self.best() else { return Ok(()) };
        let until_sure = |runs: &[&Run]| vec![HeldOut::of(runs).is_sure; runs.len()];
        let Measured { runs, trouble } = runner.measure(Part::HeldOut, &[None, Some(best)], Some(&until_sure)).await?;
        self.held_out = runs;
        trouble.map_or(Ok(()), Err)
    }

    pub fn best(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.status == CandidateStatus::Best)
    }

    /// The runs of the best candidate, or else of the original.
    pub fn best_runs(&self) -> &[Run] {
        self.best().map_or(&self.original, |best| &best.runs)
    }

    fn screening(&self) -> Screening<'_> {
        Screening { original: &self.original, best: self.best_runs() }
    }

    pub fn held_out(&self) -> Option<HeldOut<'_>> {
        let has_begun = self.held_out.iter().any(|run| run.attempts().next().is_some());
        has_begun.then(|| HeldOut::of(&self.held_out.iter().collect::<Vec<_>>()))
    }

    fn admit(&mut self, proposals: Vec<Proposal>) {
        for Proposal { description, unfit } in proposals {
            let number = self.candidates.len() + 1;
            let status = if unfit.is_some() { CandidateStatus::Unfit } else { CandidateStatus::Unfinished };
            self.candidates.push(Candidate { number, description, status, why: unfit, runs: Vec::new() });
        }
    }

    /// Sets the candidates that have just been admitted against the best so far.
    async fn screen(&mut self, runner: &mut impl StageRunner) -> Result<()> {
        let is_new = |candidate: &Candidate| candidate.status == CandidateStatus::Unfinished;
        let versions: Vec<_> = self.candidates.iter().filter(|it| is_new(it)).map(Some).collect();
        if versions.is_empty() {
            return Ok(());
        }
        let screening = self.screening();
        let are_done = |runs: &[&Run]| {
            let versions = tuning::by_version(runs.iter().copied());
            let results = screening.results(&versions.values().cloned().collect::<Vec<_>>());
            let result_of = |run: &Run| Some(&results[versions.get_index_of(&run.meta.arm.against())?]);
            runs.iter().map(|run| result_of(run) != Some(&Screened::Running)).collect()
        };
        let Measured { runs, trouble } = runner.measure(Part::Learning, &versions, Some(&are_done)).await?;
        let runs: Vec<_> = tuning::by_version(&runs).into_values().collect();
        let results = if trouble.is_some() { vec![Screened::Running; runs.len()] } else { screening.results(&runs) };
        let best = self.candidates.iter_mut().find(|it| it.status == CandidateStatus::Best);
        if let Some(beaten) = best.filter(|_| results.contains(&Screened::Won)) {
            beaten.status = CandidateStatus::Dropped;
        }
        for ((candidate, runs), result) in self.candidates.iter_mut().filter(|it| is_new(it)).zip(runs).zip(results) {
            candidate.runs = runs.into_iter().cloned().collect();
            (candidate.status, candidate.why) = match result {
                Screened::Running => (CandidateStatus::Unfinished, None),
                Screened::Won => (CandidateStatus::Best, None),
                Screened::Behind => (CandidateStatus::Dropped, None),
                Screened::TriggersOnOthers(task) => {
                    (CandidateStatus::TriggersOnOthers, Some(format!("it also triggers on `{task}`")))
                }
            };
        }
        trouble.map_or(Ok(()), Err)
    }
}
