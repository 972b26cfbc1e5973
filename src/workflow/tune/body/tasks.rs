//! The tasks on which a body is tuned, and whether they are enough.

use crate::base::events::Events;
use crate::base::{Error, Result, text};
use crate::engine::plan::Subject;
use crate::engine::plan::suite::Suite;
use crate::input::skill;
use crate::input::spec::Task;
use crate::results::analysis::tuning::{self, Owner};
use crate::results::analysis::warnings::Warning;
use crate::results::record::tuning::{Goal, Tuning};
use crate::workflow::tune::split::{self, Entry, Part, Split, is_eval_file};

/// A gain at a single held-out task would say nothing of any other.
pub const FEWEST_TASKS: usize = 4;
const ADVISED_TASKS: usize = 12;

fn has_graded_tasks(suite: &Suite) -> bool {
    suite.spec.tasks.iter().any(|task| !task.is_probe())
}

/// Keeps the specs that have graded tasks, and the trigger sets beside them.
pub fn keep_useful(suites: &mut Vec<Suite>) {
    suites.sort_by_key(|suite| !has_graded_tasks(suite));
    let mut is_first = true;
    suites.retain(|suite| std::mem::take(&mut is_first) || has_graded_tasks(suite) || is_eval_file(suite));
}

/// Whether the agent may read the body of `subject` at `task`, if it does as it should.
fn may_read(task: &Task, subject: &Subject) -> bool {
    let (Subject::Skill(skill), Some(activates)) = (subject, &task.activates) else { return true };
    let is_free = activates.never.as_ref().is_some_and(|never| !never.iter().any(|name| skill.is_called(name)));
    activates.must.iter().any(|name| skill.is_called(name)) || (activates.must.is_empty() && is_free)
}

fn entry_of(task: &Task) -> Entry<'_> {
    let has_more = !task.files.is_empty() || task.repo.is_some() || task.setup.is_some() || task.history.is_some();
    let setting = if has_more || !task.later.are_none() { &task.name.value } else { "" };
    Entry { prompt: &task.prompt, setting, owner: Owner::Skill }
}

/// All the text of `subject` that the rewriter could be shown.
fn text_of(subject: &Subject) -> String {
    match subject {
        Subject::Skill(skill) => {
            let prose = skill.files.files.iter().filter(|(name, _)| skill::is_prose(name));
            prose.map(|(_, file)| String::from_utf8_lossy(&file.bytes) + "\n").collect()
        }
        Subject::Rules(rules) => Vec::from_iter(rules.texts()).join("\n"),
        Subject::Plugins(_) => String::new(),
    }
}

/// Splits the graded tasks of `suites`, which have been through [`keep_useful`].
pub fn split(suites: Vec<Suite>, state: &Tuning, engines: usize, events: &Events) -> Result<(Split, Vec<Warning>)> {
    let mut suite = split::merged(suites)?.ok_or_else(|| Error::input("there is no spec to tune by"))?;
    let subject = suite.subject_with_body().ok_or_else(|| {
        Error::input(format!("there is no body to tune: {}", suite.why_no_skill())).hint("--skill NAME chooses a skill")
    })?;
    let for_others = suite.spec.tasks.iter().filter(|task| !task.is_probe() && !may_read(task, &subject)).count();
    if for_others > 0 {
        events
            .note(format!("leaving out {} for which the skill is not to load", text::count(for_others, "graded task")));
    }
    suite.spec.tasks.retain(|task| may_read(task, &subject));
    suite.spec.tasks.sort_by_key(Task::is_probe);
    suite.spec.name += ".body";
    let graded: Vec<_> = suite.spec.tasks.iter().filter(|task| !task.is_probe()).map(entry_of).collect();
    let mut parts = split::split(&graded, &text_of(&subject), state.seed);
    parts.resize(suite.spec.tasks.len(), Part::Probes);
    let split = Split { subject, suite, parts };
    let warnings = check(&split, state.goal, state.k, engines)?;
    Ok((split, warnings))
}

fn how_to_add(subject: &Subject) -> String {
    let ways = match subject {
        Subject::Rules(rules) => {
            format!("`caliper init {} --from-git --test COMMAND` makes them from your commits", text::shell_word(&rules.name))
        }
        _ => "`caliper init SKILL --draft` has a model write six, and `caliper init SKILL --from-log LOG` makes one of a \
              conversation that went wrong"
            .to_owned(),
    };
    format!("give it about {ADVISED_TASKS} tasks that have `expect`, `checks` or `assert`. {ways}")
}

/// Refuses tasks that could never reach `goal` in `k` rounds, and warns if they are few.
fn check(split: &Split, goal: Goal, k: u32, engines: usize) -> Result<Vec<Warning>> {
    let [learning, held_out] = [Part::Learning, Part::HeldOut].map(|part| split.tasks(part).count());
    let (all, name) = (learning + held_out, split.subject.name());
    let claim = if goal == Goal::Body {
        format!("a gain for `{name}`")
    } else {
        format!("that a shorter `{name}` is no worse")
    };
    let too_few = |why| Error::input(format!("there are too few graded tasks to show {claim}: {why}"));
    if all < FEWEST_TASKS {
        return Err(
            too_few(format!("it has {all}, and tune needs at least {FEWEST_TASKS}")).hint(how_to_add(&split.subject))
        );
    } else if learning == 0 || held_out < FEWEST_TASKS / 2 {
        let why = "the tasks share their prompts, or its text quotes them, so they cannot be split in two".to_owned();
        return Err(too_few(why).hint(how_to_add(&split.subject)));
    }
    let needed = tuning::fewest_pairs(goal, engines);
    if held_out * (k as usize) < needed {
        let (best, or_else) = match goal.margin() {
            Some(margin) => {
                (format!("the same result each time could hide a loss of {margin} points"), ", widen --margin")
            }
            None => ("a clean sweep of them could be chance".to_owned(), ""),
        };
        return Err(too_few(format!("{held_out} are held out, and at --k {k} even {best}"))
            .hint(format!("add tasks{or_else}, or use --k {} or more", needed.div_ceil(held_out))));
    }
    let few = (all < ADVISED_TASKS / 2).then(|| Warning {
        text: format!("only {held_out} tasks are held out, which says little of others; about {ADVISED_TASKS} in all would say more"),
        remedy: "Add graded tasks to the spec.",
    });
    Ok(Vec::from_iter(few))
}
