//! The tasks that open the conversations of `decay`.

use crate::base::events::Events;
use crate::base::{Error, Result, text};
use crate::engine::plan::suite::Suite;
use crate::input::spec::{Fixture, Task};

/// Leaves `suite` with the tasks that open the conversations: `prompts` if there are any, and else those of
/// its own that are for its skill. Each keeps what sets it up, gains the `included` files, and loses its checks.
pub fn choose_tasks(suite: &mut Suite, prompts: &[String], included: &[Fixture], events: &Events) -> Result<()> {
    if let Some(rules) = suite.rules.as_mut().filter(|_| suite.spec.rules.is_none()) {
        // The runs of a file that is named by itself are saved under its name without the extension.
        rules.name.clone_from(&suite.spec.name);
    }
    let of_skill = suite.skill_under_test().map(|skill| skill.name().to_string());
    let name = of_skill.or(suite.rules_under_test().map(|rules| rules.name.clone()));
    let name = name.ok_or_else(|| Error::input(format!("{}, so no decay can be measured", suite.why_no_skill())))?;
    let mut tasks: Vec<_> =
        (1..).zip(prompts).map(|(number, prompt)| suite.spec.task_of_prompt(number, prompt)).collect();
    let own = std::mem::take(&mut suite.spec.tasks);
    if prompts.is_empty() {
        let (fit, unfit): (Vec<_>, Vec<_>) = own.into_iter().partition(|task| is_for(task, &name));
        if !unfit.is_empty() {
            let names = text::excerpt(&text::list(unfit.iter().map(|task| format!("`{}`", task.name.value))), 200);
            events.note(format!("leaving out the tasks that have several turns or do not want `{name}`: {names}"));
        }
        for mut task in fit {
            task.remove_grading();
            tasks.push(Task { has_control: true, activates: None, k: None, ..task });
        }
    }
    if tasks.is_empty() {
        return Err(Error::environment("there is no task to open a conversation with")
            .hint(format!("pass --prompt with a task that needs `{name}`")));
    }
    for task in &mut tasks {
        task.files.extend_from_slice(included);
    }
    suite.spec.tasks = tasks;
    Ok(())
}

fn is_for(task: &Task, skill: &str) -> bool {
    let wants_it =
        task.activates.as_ref().is_none_or(|activates| activates.must.iter().any(|name| name.value == skill));
    wants_it && task.later.are_none()
}
