//! Tasks whose `files` give the agent a skill's own text, so that no arm is really without it.

use super::suite::Suite;
use crate::base::diagnostic::{Problems, Rule};
use crate::base::text;
use crate::input::skill::{self, SKILL_FILE};
use crate::input::spec::{Fixture, Task};

/// The skills of which `task` copies the `SKILL.md` into the workdir.
pub fn skills(task: &Task, suite: &Suite) -> Vec<String> {
    let files =
        task.files.iter().filter_map(|fixture| Fixture::tree([fixture]).ok()).flat_map(|tree| tree.listing.files);
    let copies =
        files.filter(|file| file.source.ends_with(SKILL_FILE)).filter_map(|file| text::read(&file.source).ok());
    let bodies: Vec<_> = copies.map(|text| skill::body_of(&text).trim().to_owned()).collect();
    let handed = suite.all_skills().filter(|skill| bodies.iter().any(|body| body == skill.front.body.trim()));
    handed.map(|skill| skill.name().to_string()).collect()
}

pub fn warn(suite: &Suite, problems: &mut Problems) {
    for task in &suite.spec.tasks {
        for skill in skills(task, suite) {
            problems.warn(Rule::SkillInFiles, &task.name.place, format!("`files` hands the agent the SKILL.md of `{skill}`")).hint(
                "a control would have it too, so comparisons leave this task out; caliper installs the skill itself",
            );
        }
    }
}
