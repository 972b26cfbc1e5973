//! How often `tune` recommends a candidate, and what that takes: seeded agents with known rates, run through
//! the real split, screening and held-out test.

mod body;
mod description;

use futures_util::FutureExt;
use proptest::test_runner::TestRng;

use super::request::default_cap;
use super::rewriter::REWRITES;
use super::search::{Candidate, Measured, Search, StageRunner};
use super::split::{self, Part};
use crate::base::Result;
use crate::results::analysis::stats;
use crate::results::analysis::tuning::{Owner, RECHECK_ROUNDS, SCREENING_ROUNDS};
use crate::results::record::tuning::{Change, Edit, Goal, Proposal};
use crate::results::record::{AgentUsed, ArmKind, Attempt, Meta, Run, Scope, TaskRecord};
use crate::testing;
use crate::workflow::run::RoundRule;

/// A made-up skill with its tasks, which are known by their numbers.
trait World {
    const TASKS: usize;
    const TUNINGS: usize;

    fn goal(&self) -> Goal;
    fn owner(task: usize) -> Owner;
    fn record(task: usize) -> TaskRecord;
    /// An attempt at `task`, which is in `part`. `version` is `None` for the original.
    fn attempt(&self, task: usize, part: Part, version: Option<&Candidate>, random: &mut TestRng) -> Attempt;
}

struct Simulation<'a, W> {
    world: &'a W,
    engines: usize,
    parts: Vec<Part<'static>>,
    random: &'a mut TestRng,
    attempts: usize,
}

/// Whether `candidate` is the one that has `number`, or builds on that.
fn includes(candidate: &Candidate, number: usize) -> bool {
    candidate.change.edits.iter().any(|edit| edit.new == number.to_string())
}

impl<W: World> Simulation<'_, W> {
    fn empty_run(&self, part: Part, version: Option<&Candidate>, engine: usize) -> Run {
        let k = match part {
            Part::Learning => SCREENING_ROUNDS,
            Part::HeldOut => default_cap(self.world.goal(), W::TASKS),
            Part::Probes | Part::Recheck(_) => RECHECK_ROUNDS,
        };
        let meta = Meta {
            scope: Scope { k, until_sure: true, margin: self.world.goal().margin(), ..Scope::default() },
            agent: AgentUsed { backend: engine.to_string(), ..AgentUsed::default() },
            under_test: Some("skill".to_owned()),
            arm: version.map_or(ArmKind::Base, |candidate| ArmKind::Against(candidate.name())),
            ..Meta::default()
        };
        let is_in = |task: &usize| match part {
            Part::Recheck(names) => names.contains(&task.to_string()),
            _ => self.parts[*task] == part,
        };
        let record = |task: usize| TaskRecord { task_name: task.to_string(), ..W::record(task) };
        Run { meta, tasks: (0..W::TASKS).filter(is_in).map(record).collect(), ..Run::default() }
    }
}

impl<W: World> StageRunner for Simulation<'_, W> {
    async fn measure(
        &mut self,
        part: Part<'_>,
        versions: &[Option<&Candidate>],
        rule: Option<RoundRule<'_>>,
    ) -> Result<Measured> {
        let arms = (0..self.engines).flat_map(|engine| versions.iter().map(move |version| (engine, *version)));
        let mut runs: Vec<_> = arms.map(|(engine, version)| self.empty_run(part, version, engine)).collect();
        for number in 1..=runs[0].meta.scope.k {
            let done = rule.map_or(vec![false; runs.len()], |rule| rule(&runs.iter().collect::<Vec<_>>()));
            if !done.contains(&false) {
                break;
            }
            for ((run, version), _) in runs.iter_mut().zip(versions.iter().cycle()).zip(done).filter(|it| !it.1) {
                for task in &mut run.tasks {
                    let index: usize = task.task_name.parse().unwrap();
                    let mut attempt = self.world.attempt(index, self.parts[index], *version, self.random);
                    // So every miss on another's prompt is a false activation.
                    attempt.activation.loaded = Some(vec!["skill".to_owned()]);
                    task.put(Attempt { number, ..attempt });
                    self.attempts += 1;
                }
            }
        }
        Ok(Measured { runs, trouble: None })
    }

    /// Each candidate has one edit of its own, which holds its number, and is longer than the one before it.
    async fn propose(&mut self, generation: usize, search: &Search) -> Result<Vec<Proposal>> {
        let proposal = |place: usize| {
            let mut edits = search.best().map(|best| best.change.edits.clone()).unwrap_or_default();
            edits.push(Edit { new: (search.candidates.len() + place).to_string(), ..Edit::default() });
            Proposal {
                change: Change { edits, ..Change::default() },
                unfit: None,
                length: 100 - 10 * generation + place,
            }
        };
        Ok((1..=REWRITES).map(proposal).collect())
    }

    fn has_probes(&self) -> bool {
        false
    }
}

/// For each tuning, the candidate that it recommends and how many attempts it made.
fn tunings<W: World>(world: &W, engines: usize) -> Vec<(Option<Candidate>, usize)> {
    let mut random = testing::random();
    let texts: Vec<_> = (0..W::TASKS).map(|task| format!("Prompt {task}")).collect();
    let prompts: Vec<_> = texts
        .iter()
        .enumerate()
        .map(|(task, prompt)| split::Entry { prompt, setting: "", owner: W::owner(task) })
        .collect();
    let tuning = |seed: usize| {
        let parts = split::split(&prompts, "", seed as u64);
        let mut runner = Simulation { world, engines, parts, random: &mut random, attempts: 0 };
        let most_pairs = W::TASKS / 2 * default_cap(world.goal(), W::TASKS) as usize;
        let mut search = Search { goal: world.goal(), most_pairs, ..Search::default() };
        search.run(&mut runner, Vec::new()).now_or_never().unwrap().unwrap();
        let winner = search.best().filter(|_| search.has_won()).map(|best| best.number - 1);
        (winner.map(|index| Candidate { runs: Vec::new(), ..search.candidates.swap_remove(index) }), runner.attempts)
    };
    (0..W::TUNINGS).map(tuning).collect()
}

/// The share of `tunings` that recommend a candidate of which `holds`, given the number of their attempts.
fn share(what: &str, tunings: &[(Option<Candidate>, usize)], holds: impl Fn(&Candidate, usize) -> bool) -> f64 {
    let counts =
        |(winner, attempts): &(Option<Candidate>, usize)| winner.as_ref().is_some_and(|it| holds(it, *attempts));
    let share = stats::mean(tunings.iter().map(|tuning| f64::from(counts(tuning)))).unwrap();
    let attempts = stats::mean(tunings.iter().map(|(_, attempts)| *attempts as f64)).unwrap();
    println!("{what}: {:.1}%, with {attempts:.0} attempts", share * 100.0);
    share
}
