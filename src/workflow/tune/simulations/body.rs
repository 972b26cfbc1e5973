//! Bodies, with 12 tasks of 4 items.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::{Candidate, Goal, Owner, Part, World, includes, share, tunings};
use crate::base::outcome::Outcome;
use crate::results::record::{Attempt, Finding, TaskRecord};

const ITEMS: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Items {
    Independent,
    /// An attempt meets all of them or none.
    Together,
}

const BOTH: [Items; 2] = [Items::Independent, Items::Together];

/// Gives the chance that an item is met, from the task's number, its part, and the version.
type Rate<'a> = &'a dyn Fn(usize, Part, Option<&Candidate>) -> f64;

struct Bodies<'a> {
    goal: Goal,
    items: Items,
    rate: Rate<'a>,
}

impl World for Bodies<'_> {
    const TASKS: usize = 12;
    const TUNINGS: usize = 200;

    fn goal(&self) -> Goal {
        self.goal
    }

    fn owner(_: usize) -> Owner {
        Owner::Skill
    }

    fn record(_: usize) -> TaskRecord {
        let mut record = TaskRecord::default();
        record.set_expect(&Vec::from_iter((0..ITEMS).map(|item| format!("item {item}"))));
        record
    }

    fn attempt(&self, task: usize, part: Part, version: Option<&Candidate>, random: &mut TestRng) -> Attempt {
        let rate = (self.rate)(task, part, version);
        let met: [bool; ITEMS] = match self.items {
            Items::Independent => std::array::from_fn(|_| random.random_bool(rate)),
            Items::Together => [random.random_bool(rate); ITEMS],
        };
        let outcome = if met.contains(&false) { Outcome::TaskFail } else { Outcome::Pass };
        let mut attempt = Attempt { outcome, ..Attempt::default() };
        attempt.judge.items =
            met.map(|met| Finding { check: String::new(), passed: Some(met), evidence: String::new() }).into();
        attempt
    }
}

fn has(version: Option<&Candidate>, number: usize) -> bool {
    version.is_some_and(|candidate| includes(candidate, number))
}

fn improving(items: Items, engines: usize, rate: Rate) -> Vec<(Option<Candidate>, usize)> {
    tunings(&Bodies { goal: Goal::Body, items, rate }, engines)
}

fn shortening(margin: f64, items: Items, rate: Rate) -> Vec<(Option<Candidate>, usize)> {
    tunings(&Bodies { goal: Goal::Shorten { margin }, items, rate }, 1)
}

#[test]
fn where_no_edit_is_better_one_is_rarely_recommended() {
    for (items, engines) in [(Items::Independent, 1), (Items::Together, 1), (Items::Together, 2)] {
        let tunings = improving(items, engines, &|_, _, _| 0.4);
        assert!(share(&format!("equal, {items:?}, on {engines}"), &tunings, |_, _| true) <= 0.05);
    }
}

#[test]
fn an_edit_that_helps_only_the_tasks_that_it_learned_from_is_rarely_recommended() {
    for items in BOTH {
        let tunings =
            improving(items, 1, &|_, part, version| if has(version, 2) && part == Part::Learning { 0.9 } else { 0.4 });
        assert!(share(&format!("overfits, {items:?}"), &tunings, |_, _| true) <= 0.05);
    }
}

#[test]
fn an_edit_that_lifts_40_to_80_percent_is_recommended_within_300_attempts() {
    for (items, number) in [(Items::Independent, 3), (Items::Together, 3), (Items::Independent, 9)] {
        let tunings = improving(items, 1, &|_, _, version| if has(version, number) { 0.8 } else { 0.4 });
        let what = format!("candidate {number} lifts, {items:?}");
        assert!(share(&what, &tunings, |winner, attempts| includes(winner, number) && attempts <= 300) >= 0.8);
    }
}

#[test]
fn edits_that_each_help_a_little_build_on_each_other() {
    let tunings = improving(Items::Independent, 1, &|_, _, version| {
        0.4 + 0.25 * [2, 5].map(|it| f64::from(has(version, it))).iter().sum::<f64>()
    });
    assert!(share("two edits", &tunings, |winner, _| includes(winner, 2) && includes(winner, 5)) >= 0.8);
}

#[test]
fn an_edit_that_lifts_the_rest_and_breaks_one_task_is_rarely_recommended() {
    let rate = |task, _: Part, version: Option<&Candidate>| match (task, has(version, 1)) {
        (0, is_edited) => {
            if is_edited {
                0.05
            } else {
                0.95
            }
        }
        (_, is_edited) => {
            if is_edited {
                0.9
            } else {
                0.4
            }
        }
    };
    assert!(share("breaks one", &improving(Items::Independent, 1, &rate), |winner, _| includes(winner, 1)) <= 0.05);
}

#[test]
fn a_shorter_body_that_loses_the_margin_is_rarely_recommended() {
    for (items, before) in [(Items::Independent, 0.9), (Items::Together, 0.9), (Items::Together, 1.0)] {
        let tunings = shortening(15.0, items, &|_, _, version| if version.is_some() { before - 0.15 } else { before });
        assert!(share(&format!("loses 15 of {before}, {items:?}"), &tunings, |_, _| true) <= 0.05);
    }
    // Screening cannot stop this one, so the held-out test alone must.
    let rate = |_, part: Part, version: Option<&Candidate>| {
        if version.is_some() && part == Part::HeldOut { 0.75 } else { 0.9 }
    };
    assert!(share("loses 15 where it is held out", &shortening(15.0, Items::Together, &rate), |_, _| true) <= 0.05);
}

#[test]
fn a_shorter_body_that_loses_nothing_is_mostly_recommended() {
    for (margin, rate, least) in [(10.0, 0.95, 0.65), (15.0, 0.9, 0.7), (15.0, 0.7, 0.25)] {
        let tunings = shortening(margin, Items::Together, &|_, _, _| rate);
        assert!(share(&format!("level at {rate}, within {margin}"), &tunings, |_, _| true) >= least);
    }
}

#[test]
fn tasks_that_vary_too_much_for_the_margin_mostly_stop_it_early() {
    let tunings = shortening(10.0, Items::Together, &|_, _, _| 0.6);
    let stopped = tunings.iter().filter(|(_, attempts)| *attempts == 18).count();
    println!("level at 0.6, within 10: {stopped} of {} stop after the original's attempts", tunings.len());
    assert!(3 * stopped >= 2 * tunings.len());
}
