//! How often `tune` recommends a description, and what that takes: seeded agents with known rates, run through
//! the real split, screening and held-out test.

use std::collections::HashMap;

use futures_util::FutureExt;
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::request::DEFAULT_CAP;
use super::rewriter::REWRITES;
use super::search::{Candidate, Measured, Search, StageRunner};
use super::split::{self, Part};
use crate::base::Result;
use crate::base::outcome::Outcome;
use crate::results::analysis::stats;
use crate::results::analysis::tuning::{Owner, Proof, SCREENING_ROUNDS};
use crate::results::record::tuning::Proposal;
use crate::results::record::{AgentUsed, ArmKind, Attempt, Meta, Run, Scope, TaskRecord};
use crate::testing;
use crate::workflow::run::RoundRule;

const TUNINGS: usize = 400;

/// For each of 20 prompts, the chance of the right choice. The first 10 are the skill's, and the next 5 a neighbour's.
type Rates = [f64; 20];

fn rates(own: f64, neighbours: f64, others: f64) -> Rates {
    std::array::from_fn(|prompt| [own, own, neighbours, others][prompt / 5])
}

fn owner(prompt: usize) -> Owner {
    [Owner::Skill, Owner::Skill, Owner::Neighbour, Owner::Nobody][prompt / 5]
}

struct Simulation<'a> {
    original: Rates,
    /// The rates of candidates, by their numbers. The other candidates are like the original.
    candidates: &'a HashMap<usize, Rates>,
    engines: usize,
    parts: Vec<Part>,
    random: &'a mut TestRng,
    attempts: usize,
}

impl Simulation<'_> {
    fn empty_run(&self, part: Part, version: Option<&Candidate>, engine: usize) -> Run {
        let task = |prompt: usize| {
            let wanted = match owner(prompt) {
                Owner::Skill => vec!["skill".to_owned()],
                Owner::Neighbour => vec!["neighbour".to_owned()],
                Owner::Nobody => Vec::new(),
            };
            let task_name = prompt.to_string();
            TaskRecord { task_name, activation_expected: Some(wanted), trigger_only: true, ..TaskRecord::default() }
        };
        let k = if part == Part::Learning { SCREENING_ROUNDS } else { DEFAULT_CAP };
        let meta = Meta {
            scope: Scope { k, until_sure: true, ..Scope::default() },
            agent: AgentUsed { backend: engine.to_string(), ..AgentUsed::default() },
            under_test: Some("skill".to_owned()),
            arm: version.map_or(ArmKind::Base, |candidate| ArmKind::Against(candidate.name())),
            ..Meta::default()
        };
        Run { meta, tasks: (0..20).filter(|&prompt| self.parts[prompt] == part).map(task).collect(), ..Run::default() }
    }
}

impl StageRunner for Simulation<'_> {
    async fn measure(
        &mut self,
        part: Part,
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
                let rates = version.and_then(|it| self.candidates.get(&it.number)).unwrap_or(&self.original);
                for task in &mut run.tasks {
                    let mut attempt = Attempt { number, outcome: Outcome::NotChecked, ..Attempt::default() };
                    attempt.activation.passed =
                        Some(self.random.random_bool(rates[task.task_name.parse::<usize>().unwrap()]));
                    // Every miss on another's prompt is a false activation.
                    attempt.activation.loaded = Some(vec!["skill".to_owned()]);
                    task.put(attempt);
                    self.attempts += 1;
                }
            }
        }
        Ok(Measured { runs, trouble: None })
    }

    async fn propose(&mut self, _: usize, _: &Search) -> Result<Vec<Proposal>> {
        Ok(vec![Proposal { description: String::new(), unfit: None }; REWRITES])
    }
}

/// For each tuning, the candidate that it recommends and how many attempts it made.
fn tunings(original: Rates, candidates: &[(usize, Rates)], engines: usize) -> Vec<(Option<usize>, usize)> {
    let (candidates, mut random) = (candidates.iter().copied().collect(), testing::random());
    let texts: Vec<_> = (0..20).map(|prompt| format!("Prompt {prompt}")).collect();
    let prompts: Vec<_> = texts.iter().enumerate().map(|(prompt, text)| (text.as_str(), owner(prompt))).collect();
    let tuning = |seed: usize| {
        let parts = split::split(&prompts, "", seed as u64);
        let mut runner =
            Simulation { original, candidates: &candidates, engines, parts, random: &mut random, attempts: 0 };
        let mut search = Search::default();
        search.run(&mut runner, Vec::new()).now_or_never().unwrap().unwrap();
        let has_won = search.held_out().is_some_and(|held_out| held_out.proof == Proof::Won);
        (search.best().filter(|_| has_won).map(|best| best.number), runner.attempts)
    };
    (0..TUNINGS).map(tuning).collect()
}

fn share(what: &str, tunings: &[(Option<usize>, usize)], holds: impl Fn(Option<usize>, usize) -> bool) -> f64 {
    let share = stats::mean(tunings.iter().map(|&(winner, attempts)| f64::from(holds(winner, attempts)))).unwrap();
    let attempts = stats::mean(tunings.iter().map(|(_, attempts)| *attempts as f64)).unwrap();
    println!("{what}: {:.1}%, with {attempts:.0} attempts", share * 100.0);
    share
}

#[test]
fn where_no_candidate_is_better_one_is_rarely_recommended() {
    let uneven = std::array::from_fn(|prompt| [0.05, 0.3, 0.5, 0.8, 0.98][prompt % 5]);
    for (what, original, engines) in [
        ("equal", rates(0.3, 0.95, 0.95), 1),
        ("equal, at a half", [0.5; 20], 1),
        ("equal, uneven", uneven, 1),
        ("equal, two engines", rates(0.3, 0.95, 0.95), 2),
    ] {
        assert!(share(what, &tunings(original, &[], engines), |winner, _| winner.is_some()) <= 0.05);
    }
}

#[test]
fn a_candidate_that_lifts_firing_from_30_to_90_percent_is_recommended_within_300_attempts() {
    for (number, rest) in [(3, 1.0), (3, 0.95), (3, 0.9), (6, 0.95)] {
        let tunings = tunings(rates(0.3, rest, rest), &[(number, rates(0.9, rest, rest))], 1);
        let what = format!("candidate {number} lifts, the rest at {rest}");
        assert!(share(&what, &tunings, |winner, attempts| winner == Some(number) && attempts <= 300) >= 0.8);
    }
}

#[test]
fn a_candidate_that_fires_more_by_taking_a_neighbours_prompts_is_rarely_recommended() {
    let tunings = tunings(rates(0.3, 0.95, 0.95), &[(1, rates(1.0, 0.4, 0.95))], 1);
    assert!(share("robs", &tunings, |winner, _| winner == Some(1)) <= 0.05);
}
