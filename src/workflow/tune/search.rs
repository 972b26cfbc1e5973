//! The course of a tuning: measure the original, screen the candidates, and put the best to the proof.

use serde::Serialize;

use super::split::Part;
use crate::base::{Error, Result};
use crate::results::analysis::sections::Blocker;
use crate::results::analysis::tuning::{self, Harm, HeldOut, Proof, Recheck, Screened, Screening};
use crate::results::record::Run;
use crate::results::record::tuning::{Change, Goal, Proposal};
use crate::workflow::run::RoundRule;

/// How often the rewriter is asked, at most. A body may have several faults that show one after another.
pub fn generations(goal: Goal) -> usize {
    if goal == Goal::Body { 3 } else { 2 }
}

/// Screening has too few attempts to tell a rewrite from a candidate that is this good.
const GOOD_ENOUGH: f64 = 0.95;

/// Where attempts are made and rewrites come from.
pub trait StageRunner {
    /// Runs `versions` on `part`, with `None` for the original.
    async fn measure(
        &mut self,
        part: Part<'_>,
        versions: &[Option<&Candidate>],
        rule: Option<RoundRule<'_>>,
    ) -> Result<Measured>;

    /// `generation` counts from 0.
    async fn propose(&mut self, generation: usize, search: &Search) -> Result<Vec<Proposal>>;

    /// Whether there are any tasks in [`Part::Probes`].
    fn has_probes(&self) -> bool;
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
    Breaks,
    Best,
}

pub struct Candidate {
    /// Candidates are numbered from 1.
    pub number: usize,
    pub change: Change,
    /// The number of the candidate that was the best when this one was written.
    pub parent: Option<usize>,
    /// For a body, the number of characters that the agent reads in each use.
    pub length: usize,
    pub status: CandidateStatus,
    /// Why it is unfit, or what harm it does.
    pub why: Option<String>,
    /// On the tasks to learn from, one for each engine.
    pub runs: Vec<Run>,
}

/// All that has been found so far.
#[derive(Default)]
pub struct Search {
    pub goal: Goal,
    /// The most pairs of attempts that the held-out tasks may get on one engine.
    pub most_pairs: usize,
    /// On the tasks to learn from, one for each engine.
    pub original: Vec<Run>,
    pub candidates: Vec<Candidate>,
    /// The runs of the original and of the best candidate on the held-out tasks.
    pub held_out: Vec<Run>,
    /// Their runs on the other tasks that the candidate seemed to harm.
    pub recheck: Vec<Run>,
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
        let generations = if own.is_empty() { generations(self.goal) } else { 0 };
        self.admit(own);
        if generations == 0 && self.candidates.iter().all(|candidate| candidate.status == CandidateStatus::Unfit) {
            return Ok(());
        }
        let Measured { runs, trouble } = runner.measure(Part::Learning, &[None], None).await?;
        self.original = runs;
        trouble.map_or(Ok(()), Err)?;
        if self.blocker().is_some() || self.pairs_out_of_reach().is_some() {
            return Ok(());
        }
        self.screen(runner).await?;
        for generation in 0..generations {
            if !self.has_more_to_learn() {
                break;
            }
            let proposals = runner.propose(generation, self).await?;
            if proposals.is_empty() {
                break;
            }
            self.admit(proposals);
            self.screen(runner).await?;
        }
        let Some(best) = self.best() else { return Ok(()) };
        let until_sure = |runs: &[&Run]| vec![HeldOut::of(runs, self.goal).is_sure; runs.len()];
        let Measured { runs, trouble } = runner.measure(Part::HeldOut, &[None, Some(best)], Some(&until_sure)).await?;
        self.held_out = runs;
        trouble.map_or(Ok(()), Err)?;
        self.look_for_harm(runner).await
    }

    fn has_more_to_learn(&self) -> bool {
        let has_room = self.screening().best_rate() < if self.best().is_some() { GOOD_ENOUGH } else { 1.0 };
        let has_lesson = |run: &Run| run.attempts().any(|attempt| tuning::could_be_fixed_by_the_body(attempt, run));
        match self.goal {
            Goal::Description => has_room,
            Goal::Body => has_room && self.best_runs().iter().any(has_lesson),
            Goal::Shorten { .. } => true,
        }
    }

    /// Makes sure that a body which has won breaks no task that it learned from, and still loads as it should.
    async fn look_for_harm(&mut self, runner: &mut impl StageRunner) -> Result<()> {
        let has_won = self.goal != Goal::Description && self.held_out().is_some_and(|it| it.proof == Proof::Won);
        let Some(best) = self.best().filter(|_| has_won) else { return Ok(()) };
        let mut probes = Vec::new();
        if runner.has_probes() {
            let Measured { runs, trouble } = runner.measure(Part::Probes, &[Some(best)], None).await?;
            probes = trouble.map_or(Ok(runs), Err)?;
        }
        let suspects = Recheck::suspects(&self.original, &best.runs, &probes);
        if suspects.is_empty() {
            return Ok(());
        }
        let until_sure = |runs: &[&Run]| vec![Recheck::of(runs, self.goal).is_sure; runs.len()];
        let Measured { runs, trouble } =
            runner.measure(Part::Recheck(&suspects), &[None, Some(best)], Some(&until_sure)).await?;
        self.recheck = runs;
        trouble.map_or(Ok(()), Err)
    }

    /// Why the tasks to learn from could not show that a shorter body is worse, if that is the question.
    pub fn blocker(&self) -> Option<Blocker<'_>> {
        self.goal.margin().and_then(|_| self.original.iter().find_map(|run| Blocker::of(run, run)))
    }

    /// How many pairs it would take to show that a shorter body is no worse, if that is far more than it may get.
    pub fn pairs_out_of_reach(&self) -> Option<usize> {
        let margin = self.goal.margin()?;
        let needed = self.original.iter().map(|run| tuning::pairs_for_margin(run, margin).ceil() as usize).max()?;
        (needed > 2 * self.most_pairs).then_some(needed)
    }

    /// What the best candidate has been shown to be, once it has met the original, and whether that is final.
    pub fn proof(&self) -> Option<(Proof, bool)> {
        let of_recheck = self.recheck().map(|recheck| (recheck.proof, recheck.is_sure));
        of_recheck.or_else(|| self.held_out().map(|held_out| (held_out.proof, held_out.is_sure)))
    }

    pub fn has_won(&self) -> bool {
        self.proof().is_some_and(|(proof, _)| proof == Proof::Won)
    }

    pub fn parent_of(&self, candidate: &Candidate) -> Option<&Candidate> {
        candidate.parent.map(|number| &self.candidates[number - 1])
    }

    /// Whether `candidate` was the best for a time, so that the edits of the best include its own.
    pub fn is_built_on(&self, candidate: &Candidate) -> bool {
        self.candidates.iter().any(|other| other.parent == Some(candidate.number))
    }

    pub fn best(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.status == CandidateStatus::Best)
    }

    /// The runs of the best candidate, or else of the original.
    pub fn best_runs(&self) -> &[Run] {
        self.best().map_or(&self.original, |best| &best.runs)
    }

    fn screening(&self) -> Screening<'_> {
        Screening { goal: self.goal, original: &self.original, best: self.best_runs() }
    }

    pub fn held_out(&self) -> Option<HeldOut<'_>> {
        let has_begun = self.held_out.iter().any(|run| run.attempts().next().is_some());
        has_begun.then(|| HeldOut::of(&Vec::from_iter(&self.held_out), self.goal))
    }

    pub fn recheck(&self) -> Option<Recheck<'_>> {
        (!self.recheck.is_empty()).then(|| Recheck::of(&Vec::from_iter(&self.recheck), self.goal))
    }

    fn admit(&mut self, proposals: Vec<Proposal>) {
        let parent = self.best().map(|best| best.number);
        for Proposal { change, unfit, length } in proposals {
            let number = self.candidates.len() + 1;
            let status = if unfit.is_some() { CandidateStatus::Unfit } else { CandidateStatus::Unfinished };
            self.candidates.push(Candidate { number, change, parent, length, status, why: unfit, runs: Vec::new() });
        }
    }

    /// Sets the candidates that have just been admitted against the best so far.
    async fn screen(&mut self, runner: &mut impl StageRunner) -> Result<()> {
        let is_new = |candidate: &Candidate| candidate.status == CandidateStatus::Unfinished;
        let versions: Vec<_> = self.candidates.iter().filter(|it| is_new(it)).map(Some).collect();
        if versions.is_empty() {
            return Ok(());
        }
        let (screening, lengths) = (self.screening(), Vec::from_iter(versions.iter().flatten().map(|it| it.length)));
        let are_done = |runs: &[&Run]| {
            let versions = tuning::by_version(runs.iter().copied());
            let results = screening.results(&versions.values().cloned().collect::<Vec<_>>(), &lengths);
            let result_of = |run: &Run| Some(&results[versions.get_index_of(&run.meta.arm.against())?]);
            runs.iter().map(|run| result_of(run) != Some(&Screened::Running)).collect()
        };
        let Measured { runs, trouble } = runner.measure(Part::Learning, &versions, Some(&are_done)).await?;
        let runs: Vec<_> = tuning::by_version(&runs).into_values().collect();
        let results =
            if trouble.is_some() { vec![Screened::Running; runs.len()] } else { screening.results(&runs, &lengths) };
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
                Screened::Harmful(Harm::Breaks(task)) => (CandidateStatus::Breaks, Some(format!("it breaks `{task}`"))),
                Screened::Harmful(Harm::TriggersOn(task)) => {
                    (CandidateStatus::TriggersOnOthers, Some(format!("it also triggers on `{task}`")))
                }
            };
        }
        trouble.map_or(Ok(()), Err)
    }
}
