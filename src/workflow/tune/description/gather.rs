//! Which tasks become the prompts of a tuning, and which skill each is meant for.

use std::collections::HashSet;
use std::path::Path;

use crate::base::diagnostic::Problems;
use crate::base::{Error, Result, host, text};
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{read, search};
use crate::input::skill::{Skill, rivals};
use crate::input::spec::{self, Activates, Task};
use crate::workflow::tune::split::is_eval_file;

const MOST_BORROWED: usize = 20;
pub const MOST_BORROWED_OF_ONE: usize = 4;

/// Whether some task of `suite` has `activates`.
pub fn has_labels(suite: &Suite) -> bool {
    suite.spec.tasks.iter().any(|task| task.activates.is_some())
}

/// Keeps the specs that can give prompts. Beside one that has `activates`, those without must test the same skill.
pub fn keep_useful(suites: &mut Vec<Suite>) {
    let labelled: Vec<_> = suites.iter().filter(|suite| has_labels(suite)).collect();
    // Only one spec can give the skills to install, so of several without `activates` none is taken.
    let specs = suites.iter().filter(|suite| !is_eval_file(suite)).count();
    let has_spec = labelled.iter().any(|suite| !is_eval_file(suite)) || (specs > 1 && !labelled.is_empty());
    let skill = labelled.first().map(|suite| suite.name());
    suites.retain(|suite| {
        let fits = skill.as_ref().is_none_or(|skill| *skill == suite.name()) && (is_eval_file(suite) || !has_spec);
        has_labels(suite) || (fits && !suite.has_shared_tasks() && suite.skill_under_test().is_some())
    });
    suites.sort_by_key(|suite| !has_labels(suite));
    for suite in suites.iter_mut().filter(|suite| suite.has_shared_tasks()) {
        suite.spec.tasks.retain(|task| task.activates.is_some());
    }
}

/// Makes the skill that `wanted` names, or whose folder it is, the one under test.
pub fn choose_skill(suite: &mut Suite, wanted: &Path) -> Result<()> {
    let is_wanted = |skill: &&Skill| {
        skill.is_called(&wanted.to_string_lossy())
            || host::real(wanted).ancestors().take(2).any(|it| it == skill.folder)
    };
    let Some(skill) = suite.skills.iter().find(is_wanted) else {
        let names: Vec<_> = suite.skills.iter().map(|skill| &**skill.name()).collect();
        let hint = text::suggest(&wanted.to_string_lossy(), &names, "declared skills");
        return Err(Error::input(format!("{} is not a skill of the spec", wanted.display())).hint(hint));
    };
    if suite.skill_under_test().map(Skill::name) != Some(skill.name()) && !suite.has_shared_tasks() {
        // The others were written for another skill.
        suite.spec.tasks.retain(|task| task.activates.is_some());
    }
    suite.spec.under_test = Some(skill.front.name.place.holding(skill.name().to_string()));
    Ok(())
}

/// Whether `task`, which has no `activates`, is meant for `skill`. All the skills of `suite` are installed beside it.
fn is_implied(task: &Task, skill: &Skill, suite: &Suite) -> bool {
    let history = task.history.as_ref().map_or(&[][..], |history| &history.turns);
    let is_other = |name: &str| !skill.is_called(name) && suite.skill_called(name).is_some();
    !skill.is_for_users_only() && spec::is_for_tested_skill(&task.prompt, history, &task.expect, is_other)
}

/// Turns the tasks into trigger probes. With `takes_all`, a task with no `activates` is meant for its skill, and
/// otherwise it is left out.
pub fn make_probes(suites: &mut Vec<Suite>, takes_all: bool) {
    let labelled = suites.iter().flat_map(|suite| &suite.spec.tasks).filter(|task| task.activates.is_some());
    let labelled: HashSet<_> = labelled.map(|task| text::squash(&task.prompt)).collect();
    for suite in suites.iter_mut() {
        for mut task in std::mem::take(&mut suite.spec.tasks) {
            let is_open = takes_all && !labelled.contains(&text::squash(&task.prompt));
            let skill = suite.skill_under_test().filter(|skill| is_open && is_implied(&task, skill, suite));
            let must = skill.map(|skill| vec![task.prompt.place.holding(skill.name().to_string())]);
            task.activates = task.activates.or(must.map(|must| Activates { must, never: Some(Vec::new()) }));
            task.remove_grading();
            suite.spec.tasks.extend(task.activates.is_some().then_some(task));
        }
    }
    suites.retain(|suite| !suite.spec.tasks.is_empty());
}

/// Adds prompts for which `skill` must not load, from the tests of the neighbours that are most like it. Tells how many.
pub fn borrow_from_neighbours(suite: &mut Suite, skill: &Skill) -> usize {
    let mut known: HashSet<_> = suite.spec.tasks.iter().map(|task| text::squash(&task.prompt)).collect();
    let mut borrowed = Vec::new();
    for neighbour in rivals::ranked(skill, suite.neighbours.clone()) {
        let room = MOST_BORROWED_OF_ONE.min(MOST_BORROWED - borrowed.len());
        if room == 0 {
            break;
        }
        let new = prompts_for(&neighbour, suite).into_iter().filter(|prompt| known.insert(text::squash(prompt)));
        borrowed.extend(new.take(room).map(|prompt| (neighbour.name().to_string(), prompt)));
    }
    for (number, (neighbour, prompt)) in (1..).zip(&borrowed) {
        // The ids are apart from those of the skill's own tests.
        let mut task = suite.spec.task_of_prompt(2000 + number, prompt);
        task.name.value = format!("{neighbour} {number}: {}", task.name.value);
        let never = vec![task.prompt.place.holding(skill.name().to_string())];
        task.activates = Some(Activates { must: Vec::new(), never: Some(never) });
        suite.spec.tasks.push(task);
    }
    borrowed.len()
}

/// The prompts in the tests of `neighbour` that are for it, and for no other skill of `tuned`. Nothing else of those
/// tests is used, since the user has not asked to run them.
fn prompts_for(neighbour: &Skill, tuned: &Suite) -> Vec<String> {
    let mut prompts = Vec::new();
    for path in search::spec_beside(&neighbour.folder).into_iter().chain(search::search(&neighbour.folder).specs) {
        let Some(spec) = read::spec(&path, None, &mut Problems::default()) else { continue };
        let is_its_spec = match &spec.under_test {
            Some(name) => neighbour.is_called(name),
            None => spec.sources().count() == 1 || neighbour.is_called(&spec.name),
        };
        let is_its_own = |task: &&Task| match &task.activates {
            Some(activates) => matches!(&activates.must[..], [only] if neighbour.is_called(only)),
            None => is_its_spec,
        };
        let own = spec.tasks.iter().filter(is_its_own).filter(|task| task.history.is_none());
        prompts.extend(own.filter(|task| is_implied(task, neighbour, tuned)).map(|task| task.prompt.value.clone()));
    }
    prompts
}
