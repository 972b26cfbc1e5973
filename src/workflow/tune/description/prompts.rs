//! The prompts on which a description is tuned, and whether they are enough.

use super::gather;
use crate::base::events::Events;
use crate::base::{Error, Result, text};
use crate::engine::plan::Subject;
use crate::engine::plan::suite::Suite;
use crate::input::skill::Skill;
use crate::input::spec::Task;
use crate::results::analysis::tuning::{self, Owner};
use crate::results::analysis::warnings::Warning;
use crate::results::record::tuning::{Goal, Tuning};
use crate::workflow::tune::split::{self, Entry, Part, Split};

pub const FEWEST_PROMPTS: usize = 6;
const ADVISED_PROMPTS: usize = 20;
const HOW_TO_ADD: &str = "give it about 20 tasks with `activates`: half that should load it, and half near misses \
    that should not. `caliper init SKILL --draft` has a model write some";

fn owner_of(task: &Task, skill: &Skill) -> Owner {
    Owner::among(task.activates.iter().flat_map(|it| &it.must).map(|name| name.as_str()), skill.name())
}

/// Makes trigger probes of the tasks of `suites`, which have been through [`gather::keep_useful`], and splits them.
pub fn split(mut suites: Vec<Suite>, state: &Tuning, engines: usize, events: &Events) -> Result<(Split, Vec<Warning>)> {
    gather::make_probes(&mut suites, state.takes_all_tests);
    let none = || Error::input("there are too few prompts: no task shows which skill it is meant for").hint(HOW_TO_ADD);
    let mut suite = split::merged(suites)?.ok_or_else(none)?;
    let skill = suite.skill_under_test().cloned().ok_or_else(|| {
        Error::input(format!("there is no skill to tune: {}", suite.why_no_skill())).hint("--skill NAME chooses one")
    })?;
    let has_neighbours_prompt = suite.spec.tasks.iter().any(|task| owner_of(task, &skill) == Owner::Neighbour);
    let borrows = state.takes_all_tests && !has_neighbours_prompt;
    let borrowed = if borrows { gather::borrow_from_neighbours(&mut suite, &skill) } else { 0 };
    if borrowed > 0 {
        events.note(format!("taking {} from the neighbours' tests, as near misses", text::count(borrowed, "prompt")));
    }
    let known: Vec<_> = suite.all_skills().map(|it| &*it.front.description).chain([&*skill.front.body]).collect();
    let prompts: Vec<_> = suite
        .spec
        .tasks
        .iter()
        .map(|task| Entry { prompt: &task.prompt, setting: "", owner: owner_of(task, &skill) })
        .collect();
    let parts = split::split(&prompts, &known.join("\n"), state.seed);
    let split = Split { subject: Subject::Skill(skill.clone()), suite, parts };
    let warnings = check(&split, &skill, borrowed, state.k, engines)?;
    Ok((split, warnings))
}

/// Refuses prompts that could never show a gain in `k` rounds, and gives warnings about those that hardly can.
/// `borrowed` is how many come from the neighbours' tests.
fn check(split: &Split, skill: &Skill, borrowed: usize, k: u32, engines: usize) -> Result<Vec<Warning>> {
    let has = |part, owner| split.tasks(part).any(|task| owner_of(task, skill) == owner);
    let (name, all, held_out) = (skill.name(), split.parts.len(), split.tasks(Part::HeldOut).count());
    let lack = if all < FEWEST_PROMPTS {
        Some(format!("it has {all}, and tune needs at least {FEWEST_PROMPTS}"))
    } else if !has(Part::Learning, Owner::Skill) || !has(Part::HeldOut, Owner::Skill) {
        Some("two must load it, one to learn from and one that its text does not quote".to_owned())
    } else if !has(Part::HeldOut, Owner::Neighbour) && !has(Part::HeldOut, Owner::Nobody) {
        Some("none is held out that must not load it, so a description that takes every prompt would win".to_owned())
    } else {
        None
    };
    let too_few = |why| Error::input(format!("there are too few prompts to show a gain for `{name}`: {why}"));
    if let Some(why) = lack {
        return Err(too_few(why).hint(HOW_TO_ADD));
    }
    let needed = tuning::fewest_pairs(Goal::Description, engines);
    if held_out * (k as usize) < needed {
        let why = format!("{held_out} are held out, and at --k {k} even a clean sweep of them could be chance");
        return Err(too_few(why).hint(format!("add prompts, or use --k {} or more", needed.div_ceil(held_out))));
    }
    let few = (all < ADVISED_PROMPTS / 2).then(|| {
            format!("only {held_out} prompts are held out, which says little of others; about {ADVISED_PROMPTS} in all would say more")
        });
    let must_name = |task: &Task| task.activates.as_ref().is_some_and(|it| it.never.is_none());
    let is_unguarded = split.suite.all_skills().any(|other| other.name() != name)
        && borrowed == 0
        && !has(Part::HeldOut, Owner::Neighbour)
        && split.tasks(Part::HeldOut).any(must_name);
    let unguarded = is_unguarded.then(|| {
        "no held-out prompt is a neighbour's, so a description that also triggers on those would not show".to_owned()
    });
    Ok(few.into_iter().chain(unguarded).map(|text| Warning { text, remedy: "Add such prompts to the spec." }).collect())
}
