//! Which tasks become the prompts of a tuning, and which skill each is meant for.

use std::collections::HashSet;
use std::path::Path;

use crate::base::{Error, Result, host, text};
use crate::engine::plan::collection::Collection;
use crate::engine::plan::loader::Loader;
use crate::engine::plan::suite::Suite;
use crate::input::skill::{Skill, rivals};
use crate::input::spec::{self, Activates, Task};

const MOST_BORROWED: usize = 20;
const MOST_BORROWED_OF_ONE: usize = 4;

pub fn is_eval_file(suite: &Suite) -> bool {
    suite.spec.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) && suite.spec.sources().count() == 1
}

/// Whether some task of `suite` has `activates`.
pub fn has_labels(suite: &Suite) -> bool {
    suite.spec.tasks.iter().any(|task| task.activates.is_some())
}

/// Keeps the specs that can give prompts. Beside one that has `activates`, those without must test the same skill.
pub fn keep_useful(suites: &mut Vec<Suite>) {
    let labelled: Vec<_> = suites.iter().filter(|suite| has_labels(suite)).collect();
    let has_spec = labelled.iter().any(|suite| !is_eval_file(suite));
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
    if suite.skill_under_test().map(Skill::name) != Some(skill.name()) {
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
    for suite in suites.iter_mut() {
        for mut task in std::mem::take(&mut suite.spec.tasks) {
            let skill = suite.skill_under_test().filter(|skill| takes_all && is_implied(&task, skill, suite));
            let must = skill.map(|skill| vec![task.prompt.place.holding(skill.name().to_string())]);
            task.activates = task.activates.or(must.map(|must| Activates { must, never: Some(Vec::new()) }));
            task.remove_grading();
            suite.spec.tasks.extend(task.activates.is_some().then_some(task));
        }
    }
    suites.retain(|suite| !suite.spec.tasks.is_empty());
}

/// Adds prompts for which `skill` must not load, from the tests of the neighbours that are most like it. Tells how many.
pub async fn borrow_from_neighbours(suite: &mut Suite, skill: &Skill) -> usize {
    let mut known: HashSet<_> = suite.spec.tasks.iter().map(|task| text::squash(&task.prompt)).collect();
    let mut borrowed = Vec::new();
    for neighbour in rivals::ranked(skill, suite.neighbours.clone()) {
        let room = MOST_BORROWED_OF_ONE.min(MOST_BORROWED - borrowed.len());
        if room == 0 {
            break;
        }
        let tests = Collection::read(std::slice::from_ref(&neighbour.folder), None, Loader::default()).await;
        let tests =
            tests.suites.iter().filter(|it| it.skill_under_test().is_some_and(|it| it.folder == neighbour.folder));
        let own =
            tests.flat_map(|tests| tests.spec.tasks.iter().filter(|task| is_only_for(task, &neighbour, tests, suite)));
        let new = own.filter(|task| known.insert(text::squash(&task.prompt))).take(room);
        borrowed.extend(new.map(|task| (neighbour.name().to_string(), task.clone())));
    }
    for (number, (neighbour, source)) in (2001..).zip(&borrowed) {
        let mut task = Task { files: source.files.clone(), ..Task::of_prompt(number, &source.prompt) };
        task.name.value = format!("{neighbour} {}: {}", number - 2000, task.name.value);
        let never = vec![task.prompt.place.holding(skill.name().to_string())];
        task.activates = Some(Activates { must: Vec::new(), never: Some(never) });
        suite.spec.tasks.push(task);
    }
    borrowed.len()
}

/// Whether `task` of `tests` is for `neighbour` and no other skill of `tuned`. One that needs a hook or a history is passed
/// over, since the user has not asked to run that spec.
fn is_only_for(task: &Task, neighbour: &Skill, tests: &Suite, tuned: &Suite) -> bool {
    let stands_alone = task.setup.is_none() && task.scaffold.is_none() && task.history.is_none();
    let is_its_own = match &task.activates {
        Some(activates) => matches!(&activates.must[..], [only] if neighbour.is_called(only)),
        None => !tests.has_shared_tasks(),
    };
    stands_alone && is_its_own && is_implied(task, neighbour, tuned)
}
