//! Descriptions, with 20 prompts.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::{Candidate, Goal, Owner, Part, World, share};
use crate::base::outcome::Outcome;
use crate::results::record::{Attempt, TaskRecord};

/// For each of 20 prompts, the chance of the right choice. The first 10 are the skill's, and the next 5 a neighbour's.
type Rates = [f64; 20];

fn rates(own: f64, neighbours: f64, others: f64) -> Rates {
    std::array::from_fn(|prompt| [own, own, neighbours, others][prompt / 5])
}

struct Descriptions<'a> {
    original: Rates,
    /// The rates of some candidates, with their numbers. The other candidates are like the original.
    candidates: &'a [(usize, Rates)],
}

impl World for Descriptions<'_> {
    const TASKS: usize = 20;
    const TUNINGS: usize = 400;

    fn goal(&self) -> Goal {
        Goal::Description
    }

    fn owner(prompt: usize) -> Owner {
        [Owner::Skill, Owner::Skill, Owner::Neighbour, Owner::Nobody][prompt / 5]
    }

    fn record(prompt: usize) -> TaskRecord {
        let wanted = match Self::owner(prompt) {
            Owner::Skill => vec!["skill".to_owned()],
            Owner::Neighbour => vec!["neighbour".to_owned()],
            Owner::Nobody => Vec::new(),
        };
        TaskRecord { activation_expected: Some(wanted), trigger_only: true, ..TaskRecord::default() }
    }

    fn attempt(&self, prompt: usize, _: Part, version: Option<&Candidate>, random: &mut TestRng) -> Attempt {
        let own = self.candidates.iter().find(|(number, _)| version.is_some_and(|it| it.number == *number));
        let mut attempt = Attempt { outcome: Outcome::NotChecked, ..Attempt::default() };
        attempt.activation.passed = Some(random.random_bool(own.map_or(&self.original, |(_, rates)| rates)[prompt]));
        attempt
    }
}

fn tunings(original: Rates, candidates: &[(usize, Rates)], engines: usize) -> Vec<(Option<Candidate>, usize)> {
    super::tunings(&Descriptions { original, candidates }, engines)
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
        assert!(share(what, &tunings(original, &[], engines), |_, _| true) <= 0.05);
    }
}

#[test]
fn a_candidate_that_lifts_firing_from_30_to_90_percent_is_recommended_within_300_attempts() {
    for (number, rest) in [(3, 1.0), (3, 0.95), (3, 0.9), (6, 0.95)] {
        let tunings = tunings(rates(0.3, rest, rest), &[(number, rates(0.9, rest, rest))], 1);
        let what = format!("candidate {number} lifts, the rest at {rest}");
        assert!(share(&what, &tunings, |winner, attempts| winner.number == number && attempts <= 300) >= 0.8);
    }
}

#[test]
fn a_candidate_that_fires_more_by_taking_a_neighbours_prompts_is_rarely_recommended() {
    let tunings = tunings(rates(0.3, 0.95, 0.95), &[(1, rates(1.0, 0.4, 0.95))], 1);
    assert!(share("robs", &tunings, |winner, _| winner.number == 1) <= 0.05);
}
