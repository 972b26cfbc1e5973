//! Runs each stage of a tuning as an experiment, or takes it up where an earlier command left it.

use std::fs::File;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use super::rewriter::{Asking, Rewrite};
use super::search::{Candidate, Measured, Search, StageRunner};
use super::split::Part;
use super::target::Target;
use super::{Suite, Tuner};
use crate::base::{Error, Result, text};
use crate::engine::ask::NoAnswer;
use crate::engine::grade::probe::EarlyEnd;
use crate::engine::plan::{Options, Plan, Variant, resume};
use crate::engine::schedule::StopReason;
use crate::results::analysis::tuning::{Proof, RECHECK_ROUNDS, SCREENING_ROUNDS};
use crate::results::analysis::warnings::Warning;
use crate::results::record::tuning::{Goal, Proposal, Stage};
use crate::results::record::{Run, TaskRecord};
use crate::workflow::run::{self, RoundRule, Runner};

pub const HOW_TO_START_ANEW: &str = "undo that, or start anew without --resume";

impl Tuner<'_> {
    /// Gives all that was found, and why that is not all, if it is not.
    pub async fn run(&mut self) -> (Search, Result<()>) {
        let most_pairs = self.split.tasks(Part::HeldOut).count() * self.state.k as usize;
        let mut search = Search { goal: self.state.goal, most_pairs, ..Search::default() };
        let mut ended = self.find_untested().await;
        if ended.is_ok() && self.has_something_to_cut() {
            let own = self.own.clone();
            ended = search.run(self, own).await;
        }
        // An open answer may yet be settled, with a larger cap or in place of unusable attempts.
        let is_settled = search.proof().is_none_or(|(proof, is_sure)| is_sure && proof != Proof::Unmeasured)
            && search.pairs_out_of_reach().is_none();
        let ends_now = ended.is_ok() && is_settled && !self.state.has_ended;
        if let Some(last) = self.state.stages.last_mut().filter(|_| ends_now) {
            (last.is_over, self.state.has_ended, self.state.has_won) = (true, true, search.has_won());
            ended = self.save();
        }
        (search, ended)
    }

    /// Goes on with an earlier tuning in place of this new one, if that won and would measure the same today.
    pub(super) async fn take_up_earlier_win(&mut self) {
        let mut earlier = self.store.tunings_of(&self.state.subject).flatten();
        let Some((path, won)) = earlier.find(|(_, it)| it.has_won && it.began_like(&self.state)) else { return };
        drop(earlier);
        let (new, own) = (mem::replace(&mut self.state, won), self.own.clone());
        // All its stages are over, so this only reads their runs and checks that they still apply.
        let (search, ended) = self.run().await;
        (self.own, self.runs, self.stages_begun) = (own, Vec::new(), 0);
        if ended.is_ok() && search.has_won() {
            self.state_path = Some(path);
            self.services.events.note("taking the recommendation of an earlier tuning, at no further cost");
        } else {
            self.state = new;
        }
    }

    /// For `--shorten`, finds the passages that no task exercises, which a candidate must keep.
    async fn find_untested(&mut self) -> Result<()> {
        let (Target::Body(target), Goal::Shorten { .. }) = (&mut self.target, self.state.goal) else { return Ok(()) };
        if self.state.exercised.is_none() {
            self.services.events.note("asking which passages the tasks exercise");
            let tasks: Vec<_> = self.split.tasks(Part::Learning).chain(self.split.tasks(Part::HeldOut)).collect();
            let agent = self.teams[0].judges.first().unwrap_or(&self.teams[0].agent);
            let (time_limit, services) = (self.options.timeout(), &*self.services);
            let asking = Asking { agent, time_limit, generation: 0, services, budget: &mut self.budget };
            let graded = target.ask_coverage(&tasks, asking).await?;
            self.state.rewriter_spend += graded.spend;
            self.state.exercised = graded.answer.as_ref().ok().cloned();
            self.state_path = Some(self.store.save_tuning(&self.state, self.state_path.as_deref())?);
            let lack = "the model did not say which passages the tasks exercise";
            graded.answer.map_err(|why| why.error(lack, "try again, or try another with --judge-model"))?;
        }
        let is_untested = |(number, _): &(usize, _)| !self.state.exercised.iter().flatten().any(|it| it == number);
        target.untested = (1..).zip(target.passages()?).filter(is_untested).map(|(_, passage)| passage).collect();
        self.own.iter_mut().try_for_each(|proposal| target.protect_untested(proposal))
    }

    /// Whether the tasks exercise some of the body, if that is to be shortened.
    pub fn has_something_to_cut(&self) -> bool {
        self.state.exercised.as_ref().is_none_or(|exercised| !exercised.is_empty())
    }

    /// An arm for each of `versions` on each engine, with no attempts.
    pub(super) async fn plan(&self, part: Part<'_>, versions: &[Option<&Candidate>], in_rounds: bool) -> Result<Plan> {
        let mut variants = Vec::new();
        for version in versions {
            let with_candidate = |it: &Candidate| {
                self.target.version(&it.change).map(|version| Variant::default().against(&it.name(), version))
            };
            variants.push(version.map(with_candidate).transpose()?.unwrap_or_default());
        }
        let k = match part {
            Part::Learning => SCREENING_ROUNDS,
            Part::HeldOut => self.state.k,
            Part::Probes => 1,
            Part::Recheck(_) => RECHECK_ROUNDS,
        };
        let (probe_steps, end) = match (self.state.goal, part) {
            (Goal::Description, Part::Learning) => (Some(self.state.probe_steps), EarlyEnd::AtAnyChoice),
            (Goal::Description, _) => (self.state.held_out_steps, EarlyEnd::AtLoadOf(self.split.subject.name())),
            // What a body does, it does after the skill has loaded.
            _ => (self.state.held_out_steps, EarlyEnd::OnceDecided),
        };
        let options = Options { k: Some(k), until_sure: in_rounds, probe_steps, ..self.options.clone() };
        let suites = vec![Suite { early_end: end, ..self.split.suite_of(part) }];
        let services = Arc::clone(&self.services);
        Plan::of_variants(suites, &[variants], options, services, Some(&self.teams), self.store).await
    }

    /// Gives `runs` the attempts of the stage at `index`, if an earlier command began it.
    fn resume(&self, index: usize, runs: &mut [Run]) -> Result<Vec<(PathBuf, File)>> {
        let ids = self.state.stages.get(index).map_or(&[][..], |stage| &stage.runs);
        // The stage before this one has shown that the original is as it was.
        let has_own_files = index > 0 && self.target.as_body().is_some() && !self.own.is_empty();
        let lead = if has_own_files { "the change may be in your --candidate; " } else { "" };
        resume::resume_these(runs, ids, self.store).map_err(|error| error.hint(format!("{lead}{HOW_TO_START_ANEW}")))
    }

    fn save(&mut self) -> Result<()> {
        self.state_path = Some(self.store.save_tuning(&self.state, self.state_path.as_deref())?);
        Ok(())
    }
}

/// A task that the original has no verdict on, or a run that has none at all. Screening could not rest on that.
fn missing_verdicts(run: &Run, goal: Goal) -> Option<Error> {
    let is_unmeasured = |task: &&TaskRecord| goal.tally(task).total == 0;
    let matters = run.meta.is_base() || run.tasks.iter().all(|it| is_unmeasured(&it));
    let task = run.tasks.iter().find(is_unmeasured).filter(|_| matters)?;
    let cause = task.attempts.iter().find_map(|attempt| attempt.cause.as_deref()).unwrap_or("none has a verdict");
    let error = Error::environment(format!("no attempt at `{}` was usable: {cause}", task.task_name));
    Some(error.hint(format!("`caliper report {}` shows them", text::shell_word(&run.meta.reference()))))
}

impl StageRunner for Tuner<'_> {
    async fn measure(
        &mut self,
        part: Part<'_>,
        versions: &[Option<&Candidate>],
        rule: Option<RoundRule<'_>>,
    ) -> Result<Measured> {
        let index = self.stages_begun;
        self.stages_begun += 1;
        let Plan { experiment, mut runs, .. } = self.plan(part, versions, rule.is_some()).await?;
        let claims = self.resume(index, &mut runs)?;
        if self.state.stages.get(index).is_some_and(|stage| stage.is_over) {
            runs.iter_mut().for_each(Run::update_meta);
            self.runs.extend(claims.into_iter().map(|(path, _)| path).zip(runs.clone()));
            return Ok(Measured { runs, trouble: None });
        } else if self.state.has_won {
            return Err(Error::input("cannot resume: the tasks or the candidates changed").hint(HOW_TO_START_ANEW));
        }
        let names = versions.iter().map(|version| version.map_or_else(|| "the original".to_owned(), Candidate::name));
        let unit = self.state.goal.unit();
        let tasks = match part {
            Part::Learning => format!("{unit}s to learn from"),
            Part::HeldOut => format!("held-out {unit}s"),
            Part::Probes => "trigger probes".to_owned(),
            Part::Recheck(names) => format!("{} that it may have harmed", text::count(names.len(), unit)),
        };
        self.services.events.note(format!("trying {} on the {tasks}", text::list(names)));

        let recorders = Arc::new(run::open(&experiment, runs, self.store)?);
        let ids = recorders.iter().filter_map(|recorder| recorder.run().meta.id.clone()).collect();
        self.state.stages.truncate(index);
        // This stage rests on all the earlier ones.
        self.state.stages.iter_mut().for_each(|stage| stage.is_over = true);
        self.state.stages.push(Stage { runs: ids, is_over: false });
        self.save()?;
        let experiment = Arc::new(experiment);
        let mut runner =
            Runner { experiment: &experiment, recorders: &recorders, budget: &mut self.budget, abandon: &self.abandon };
        let stop_reasons = runner.run_by_rule(rule).await;
        let (runs, saved) = run::close(&recorders, &stop_reasons, self.store, &experiment.services.events)?;
        let unsaved = saved.iter().find_map(|saved| saved.trouble.clone()).map(Error::environment);
        let stopped = stop_reasons
            .iter()
            .flatten()
            .find(|reason| !matches!(reason, StopReason::Sure))
            .map(StopReason::as_failure);
        let unmeasured =
            runs.iter().filter(|_| part == Part::Learning).find_map(|run| missing_verdicts(run, self.state.goal));
        let trouble = stopped.or(unsaved).or(unmeasured);
        self.runs.extend(saved.into_iter().map(|saved| saved.path).zip(runs.clone()));
        self.state.stages[index].is_over = trouble.is_none() && part == Part::Learning;
        self.save()?;
        Ok(Measured { runs, trouble })
    }

    async fn propose(&mut self, generation: usize, search: &Search) -> Result<Vec<Proposal>> {
        if let Some(paid_for) = self.state.rewrites.get(generation) {
            return Ok(paid_for.clone());
        }
        let Some(agent) = self.rewriter.as_ref().filter(|_| !self.state.has_won) else { return Ok(Vec::new()) };
        self.services.events.note(format!("asking for rewrites of the {}", self.state.goal.text()));
        let (time_limit, services) = (self.options.timeout(), &*self.services);
        let asking = Asking { agent, time_limit, generation, services, budget: &mut self.budget };
        let graded = self.target.rewrite(search, asking).await?;
        self.state.rewriter_spend += graded.spend;
        self.save()?;
        let proposals = match graded.answer {
            Ok(Rewrite { causes, proposals }) => {
                self.state.causes.extend(causes);
                proposals
            }
            // The candidate in hand is still worth its proof.
            Err(why @ NoAnswer::Fault(_)) if search.best().is_some() => {
                let text = format!("the rewriter gave no further candidates: {}", why.reason());
                self.warnings.push(Warning { text, remedy: "Try another --rewriter-model, or your own --candidate." });
                Vec::new()
            }
            Err(why) => {
                return Err(why.error("the rewriter gave no candidates", "try another with --rewriter-model"));
            }
        };
        self.state.rewrites.push(proposals.clone());
        self.save()?;
        Ok(proposals)
    }

    fn has_probes(&self) -> bool {
        self.split.tasks(Part::Probes).next().is_some()
    }
}
