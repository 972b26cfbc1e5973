//! The tasks of a tuning, and the part of it in which each is run.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;

use crate::base::{Error, Result, digest, host, text};
use crate::engine::plan::Subject;
use crate::engine::plan::suite::Suite;
use crate::input::spec::Task;
use crate::results::analysis::tuning::Owner;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Learning,
    HeldOut,
    /// The trigger probes that a body could sway. A body that has won is tried once at each.
    Probes,
    /// The tasks of these names, which that body seems to harm.
    Recheck(&'a [String]),
}

impl Part<'_> {
    /// How the names of its runs end.
    pub fn name(self) -> &'static str {
        match self {
            Self::Learning => "learning",
            Self::HeldOut => "held-out",
            Self::Probes => "probes",
            Self::Recheck(_) => "recheck",
        }
    }
}

pub struct Split {
    /// The skill or the rules file that is tuned.
    pub subject: Subject,
    /// A suite with all the tasks.
    pub suite: Suite,
    /// The part that each of the suite's tasks belongs to.
    pub(super) parts: Vec<Part<'static>>,
}

pub fn is_eval_file(suite: &Suite) -> bool {
    suite.spec.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) && suite.spec.sources().count() == 1
}

/// One suite with the tasks of all `suites`, of which only one may be a spec. It is `None` if there are no suites.
pub fn merged(mut suites: Vec<Suite>) -> Result<Option<Suite>> {
    suites.sort_by_key(is_eval_file);
    let mut suites = suites.into_iter();
    let Some(mut whole) = suites.next() else { return Ok(None) };
    for suite in suites {
        let [skill, other_skill] = [&whole, &suite].map(|suite| suite.skill_under_test().map(|it| it.name()));
        if !is_eval_file(&suite) || skill.is_none() || skill != other_skill {
            let [one, other] = [&whole, &suite].map(|suite| host::shown(&suite.spec.path));
            return Err(Error::input(format!("tune takes one spec of one skill, and found {one} and {other}"))
                .hint("name one of them"));
        }
        let identity = |task: &Task| (text::squash(&task.prompt), task.is_probe());
        // A spec is often made from the trigger set beside it.
        let known: HashSet<_> = whole.spec.tasks.iter().map(identity).collect();
        for mut task in suite.spec.tasks.into_iter().filter(|task| !known.contains(&identity(task))) {
            // Apart from the spec's own ids, among which the tasks without `activates` have left gaps.
            task.id = format!("task-{:03}", 1000 + whole.spec.tasks.len());
            if whole.spec.tasks.iter().any(|other| other.name.value == task.name.value) {
                task.name.value += &format!(" ({})", suite.spec.name);
            }
            whole.spec.tasks.push(task);
        }
        whole.key.files.extend(suite.key.files);
    }
    Ok(Some(whole))
}

/// What decides the part of a task. Tasks with the same prompt and the same setting go into the same part.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub prompt: &'a str,
    /// Tells apart tasks that have the same prompt and start from different files.
    pub setting: &'a str,
    pub owner: Owner,
}

/// Deals out `entries`, so that each part gets half of each owner's. An odd one is held out. The rewriter is
/// shown `known`, so a prompt that this quotes cannot be held out.
pub fn split(entries: &[Entry], known: &str, seed: u64) -> Vec<Part<'static>> {
    let key = |entry: &Entry| text::plain_words(&format!("{} {}", entry.prompt, entry.setting));
    let known = text::plain_words(known);
    let is_quoted = |entry: &Entry| text::has_word(&known, &text::plain_words(entry.prompt));
    let mut order: Vec<_> = entries.iter().map(|entry| (is_quoted(entry), key(entry), entry.owner)).collect();
    order.sort_by_cached_key(|(is_quoted, key, _)| (!is_quoted, digest::short(&json!([seed, key]))));
    let (mut parts, mut held_out_lead) = (HashMap::new(), BTreeMap::<_, i32>::new());
    for (is_quoted, key, owner) in order {
        let lead = held_out_lead.entry(owner).or_default();
        let part = parts.entry(key).or_insert(if is_quoted || *lead > 0 { Part::Learning } else { Part::HeldOut });
        *lead += if *part == Part::HeldOut { 1 } else { -1 };
    }
    entries.iter().map(|entry| parts[&key(entry)]).collect()
}

impl Split {
    pub fn tasks(&self, part: Part) -> impl Iterator<Item = &Task> {
        let is_in = move |(task, its): &(&Task, &Part)| match part {
            Part::Recheck(names) => names.contains(&task.name.value),
            _ => **its == part,
        };
        self.suite.spec.tasks.iter().zip(&self.parts).filter(is_in).map(|(task, _)| task)
    }

    pub fn prompts(&self, part: Part) -> Vec<&str> {
        self.tasks(part).map(|task| task.prompt.as_str()).collect()
    }

    /// The suite of one part. Its runs are saved under a name of their own.
    pub fn suite_of(&self, part: Part) -> Suite {
        let mut suite = self.suite.clone();
        if let Subject::Skill(skill) = &self.subject {
            suite.spec.under_test = Some(skill.front.name.place.holding(skill.name().to_string()));
        }
        suite.spec.tasks = self.tasks(part).cloned().collect();
        suite.spec.name += &format!(".{}", part.name());
        suite
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OWNERS: [Owner; 3] = [Owner::Skill, Owner::Neighbour, Owner::Nobody];

    #[test]
    fn a_prompt_that_the_rewriter_could_read_is_never_held_out() {
        for (seed, setting) in (0..20).zip(["", "In a repository"].into_iter().cycle()) {
            let entry = |prompt| Entry { prompt, setting, owner: Owner::Skill };
            let parts =
                split(&["Greet  Dana!", "Welcome Bo", "welcome bo", "Hail Al"].map(entry), "Say: greet dana.", seed);
            assert!(parts[0] == Part::Learning && parts[1] == parts[2] && parts.contains(&Part::HeldOut));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_split_is_balanced_and_ignores_the_order(owners in prop::collection::vec(0..3_usize, 0..30), seed: u64) {
            let texts: Vec<_> = (0..owners.len()).map(|number| format!("Prompt {number}")).collect();
            let mut prompts: Vec<_> = texts.iter().zip(&owners).map(|(prompt, &owner)| Entry { prompt, setting: "", owner: OWNERS[owner] }).collect();
            let parts = split(&prompts, "", seed);
            for owner in OWNERS {
                let count = |part| prompts.iter().zip(&parts).filter(|it| (it.0.owner, *it.1) == (owner, part)).count();
                prop_assert!((count(Part::Learning)..=count(Part::Learning) + 1).contains(&count(Part::HeldOut)));
            }
            prompts.reverse();
            prop_assert!(split(&prompts, "", seed).iter().rev().eq(&parts));
        }
    }
}
