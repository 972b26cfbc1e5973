//! The prompts of a tuning: gathered from a skill's specs and trigger sets, and split in two.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;

use super::gather::{self, is_eval_file};
use crate::base::events::Events;
use crate::base::{Error, Result, digest, host, text};
use crate::engine::plan::suite::Suite;
use crate::input::skill::Skill;
use crate::input::spec::Task;
use crate::results::analysis::tuning::{self, Owner};
use crate::results::analysis::warnings::Warning;
use crate::results::record::tuning::Tuning;

pub const FEWEST_PROMPTS: usize = 6;
const ADVISED_PROMPTS: usize = 20;
const HOW_TO_ADD: &str = "give it about 20 tasks with `activates`: half that should load it, and half near misses \
    that should not. `caliper init SKILL --draft` has a model write some";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Learning,
    HeldOut,
}

pub struct Prompts {
    pub skill: Skill,
    /// A suite with all the prompts, as trigger probes.
    pub suite: Suite,
    /// The part that each of the suite's tasks belongs to.
    parts: Vec<Part>,
    /// How many of the prompts come from the neighbours' tests.
    borrowed: usize,
}

/// One suite with the tasks of all `suites`, of which only one may be a spec.
fn merged(mut suites: Vec<Suite>) -> Result<(Suite, Skill)> {
    suites.sort_by_key(is_eval_file);
    let mut suites = suites.into_iter();
    let none = || Error::input("there are too few prompts: no task shows which skill it is meant for").hint(HOW_TO_ADD);
    let mut whole = suites.next().ok_or_else(none)?;
    let skill = whole.skill_under_test().cloned().ok_or_else(|| {
        Error::input(format!("there is no skill to tune: {}", whole.why_no_skill())).hint("--skill NAME chooses one")
    })?;
    for suite in suites {
        if !is_eval_file(&suite) || suite.skill_under_test().map(Skill::name) != Some(skill.name()) {
            let [one, other] = [&whole, &suite].map(|suite| host::shown(&suite.spec.path));
            return Err(Error::input(format!("tune takes one spec of one skill, and found {one} and {other}"))
                .hint("name one of them"));
        }
        // A spec is often made from the trigger set beside it.
        let known: HashSet<_> = whole.spec.tasks.iter().map(|task| text::squash(&task.prompt)).collect();
        for mut task in suite.spec.tasks.into_iter().filter(|task| !known.contains(&text::squash(&task.prompt))) {
            // Apart from the spec's own ids, among which the tasks without `activates` have left gaps.
            task.id = format!("task-{:03}", 1000 + whole.spec.tasks.len());
            if whole.spec.tasks.iter().any(|other| other.name.value == task.name.value) {
                task.name.value += &format!(" ({})", suite.spec.name);
            }
            whole.spec.tasks.push(task);
        }
        whole.key.files.extend(suite.key.files);
    }
    Ok((whole, skill))
}

/// Deals out `prompts`, so that each part gets half of each owner's. An odd one is held out. The rewriter is
/// shown `known`, so a prompt that this quotes cannot be held out.
pub fn split(prompts: &[(&str, Owner)], known: &str, seed: u64) -> Vec<Part> {
    let plain = text::plain_words;
    let (known, prompts) =
        (plain(known), prompts.iter().map(|(prompt, owner)| (plain(prompt), *owner)).collect::<Vec<_>>());
    let mut order: Vec<_> =
        prompts.iter().map(|(prompt, owner)| (text::has_word(&known, prompt), prompt, owner)).collect();
    order.sort_by_cached_key(|(is_quoted, prompt, _)| (!is_quoted, digest::short(&json!([seed, prompt]))));
    let (mut parts, mut held_out_lead) = (HashMap::new(), BTreeMap::<_, i32>::new());
    for (is_quoted, prompt, owner) in order {
        let lead = held_out_lead.entry(owner).or_default();
        let part = parts.entry(prompt).or_insert(if is_quoted || *lead > 0 { Part::Learning } else { Part::HeldOut });
        *lead += if *part == Part::HeldOut { 1 } else { -1 };
    }
    prompts.iter().map(|(prompt, _)| parts[prompt]).collect()
}

fn owner_of(task: &Task, skill: &Skill) -> Owner {
    Owner::among(task.activates.iter().flat_map(|it| &it.must).map(|name| name.as_str()), skill.name())
}

impl Prompts {
    /// `suites` have been through [`gather::keep_useful`].
    pub fn new(mut suites: Vec<Suite>, state: &Tuning, events: &Events) -> Result<Self> {
        gather::make_probes(&mut suites, state.takes_all_tests);
        let (mut suite, skill) = merged(suites)?;
        let has_neighbours_prompt = suite.spec.tasks.iter().any(|task| owner_of(task, &skill) == Owner::Neighbour);
        let borrows = state.takes_all_tests && !has_neighbours_prompt;
        let borrowed = if borrows { gather::borrow_from_neighbours(&mut suite, &skill) } else { 0 };
        if borrowed > 0 {
            events
                .note(format!("taking {} from the neighbours' tests, as near misses", text::count(borrowed, "prompt")));
        }
        let known: Vec<_> = suite.all_skills().map(|it| &*it.front.description).chain([&*skill.front.body]).collect();
        let prompts: Vec<_> =
            suite.spec.tasks.iter().map(|task| (task.prompt.as_str(), owner_of(task, &skill))).collect();
        Ok(Self { parts: split(&prompts, &known.join("\n"), state.seed), suite, skill, borrowed })
    }

    pub fn tasks(&self, part: Part) -> impl Iterator<Item = &Task> {
        self.suite.spec.tasks.iter().zip(&self.parts).filter_map(move |(task, its)| (*its == part).then_some(task))
    }

    pub fn texts(&self, part: Part) -> Vec<&str> {
        self.tasks(part).map(|task| task.prompt.as_str()).collect()
    }

    /// The suite of one part. Its runs are saved under a name of their own.
    pub fn suite_of(&self, part: Part) -> Suite {
        let mut suite = self.suite.clone();
        suite.spec.under_test = Some(self.skill.front.name.place.holding(self.skill.name().to_string()));
        suite.spec.tasks = self.tasks(part).cloned().collect();
        suite.spec.name += if part == Part::Learning { ".learning" } else { ".held-out" };
        suite
    }

    pub fn neighbours(&self) -> impl Iterator<Item = &Skill> {
        self.suite.all_skills().filter(|other| other.name() != self.skill.name())
    }

    /// Refuses prompts that could never show a gain in `k` rounds, and gives warnings about those that hardly can.
    pub fn check(&self, k: u32, engines: usize) -> Result<Vec<Warning>> {
        let has = |part, owner| self.tasks(part).any(|task| owner_of(task, &self.skill) == owner);
        let (name, all, held_out) = (self.skill.name(), self.parts.len(), self.tasks(Part::HeldOut).count());
        let lack = if all < FEWEST_PROMPTS {
            Some(format!("it has {all}, and tune needs at least {FEWEST_PROMPTS}"))
        } else if !has(Part::Learning, Owner::Skill) || !has(Part::HeldOut, Owner::Skill) {
            Some("two must load it, one to learn from and one that its text does not quote".to_owned())
        } else if !has(Part::HeldOut, Owner::Neighbour) && !has(Part::HeldOut, Owner::Nobody) {
            Some(
                "none is held out that must not load it, so a description that takes every prompt would win".to_owned(),
            )
        } else {
            None
        };
        let too_few = |why| Error::input(format!("there are too few prompts to show a gain for `{name}`: {why}"));
        if let Some(why) = lack {
            return Err(too_few(why).hint(HOW_TO_ADD));
        }
        let needed = tuning::fewest_pairs(engines);
        if held_out * (k as usize) < needed {
            let why = format!("{held_out} are held out, and at --k {k} even a clean sweep of them could be chance");
            return Err(too_few(why).hint(format!("add prompts, or use --k {} or more", needed.div_ceil(held_out))));
        }
        let few = (all < ADVISED_PROMPTS / 2).then(|| {
            format!("only {held_out} prompts are held out, which says little of others; about {ADVISED_PROMPTS} in all would say more")
        });
        let must_name = |task: &Task| task.activates.as_ref().is_some_and(|it| it.never.is_none());
        let is_unguarded = self.neighbours().next().is_some()
            && self.borrowed == 0
            && !has(Part::HeldOut, Owner::Neighbour)
            && self.tasks(Part::HeldOut).any(must_name);
        let unguarded = is_unguarded.then(|| {
            "no held-out prompt is a neighbour's, so a description that also triggers on those would not show"
                .to_owned()
        });
        Ok(few
            .into_iter()
            .chain(unguarded)
            .map(|text| Warning { text, remedy: "Add such prompts to the spec." })
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OWNERS: [Owner; 3] = [Owner::Skill, Owner::Neighbour, Owner::Nobody];

    #[test]
    fn a_prompt_that_the_rewriter_could_read_is_never_held_out() {
        let prompts = ["Greet  Dana!", "Welcome Bo", "welcome bo", "Hail Al"].map(|prompt| (prompt, Owner::Skill));
        for seed in 0..20 {
            let parts = split(&prompts, "For example: greet dana.", seed);
            assert!(parts[0] == Part::Learning && parts[1] == parts[2] && parts.contains(&Part::HeldOut));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_split_is_balanced_and_ignores_the_order(owners in prop::collection::vec(0..3_usize, 0..30), seed: u64) {
            let texts: Vec<_> = (0..owners.len()).map(|number| format!("Prompt {number}")).collect();
            let mut prompts: Vec<_> = texts.iter().zip(&owners).map(|(text, &owner)| (&**text, OWNERS[owner])).collect();
            let parts = split(&prompts, "", seed);
            for owner in OWNERS {
                let count = |part| prompts.iter().zip(&parts).filter(|it| (it.0.1, *it.1) == (owner, part)).count();
                prop_assert!((count(Part::Learning)..=count(Part::Learning) + 1).contains(&count(Part::HeldOut)));
            }
            prompts.reverse();
            prop_assert!(split(&prompts, "", seed).iter().rev().eq(&parts));
        }
    }
}
