//! Warnings about tasks that would run, but not measure what their author thinks.

use super::{Assert, Task};
use crate::base::diagnostic::{Located, Problems, Rule};
use crate::base::text;
use crate::input::skill::Skill;
use crate::sys::document;
use crate::sys::workspace::temp_paths;

pub fn task(task: &Task, problems: &mut Problems) {
    cut_by_comment(&task.prompt, problems);
    placeholder(&task.prompt, problems);
    let wanted = task.activates.iter().flat_map(|activates| &activates.must);
    for skill in wanted.filter(|skill| !invokes(task) && names(&task.prompt, skill)) {
        problems
            .warn(
                Rule::PromptNamesSkill,
                &task.prompt.place.narrowed_to(skill),
                format!("the prompt names `{}`, the skill that it expects to activate", skill.value),
            )
            .hint("that tests the name, not the description; ask as a user who has never heard of the skill");
    }
    if let Some(path) = fixed_temp_path(task) {
        problems
            .warn(
                Rule::SharedTempPath,
                &path.place,
                format!("attempts would share {}, so they run one at a time", path.value),
            )
            .hint("use a relative path: setup, the agent and the assert share a fresh workdir");
    }
}

/// A skill may be named after a type of file, which a user cannot avoid naming.
fn names(prompt: &str, skill: &str) -> bool {
    let without_extensions = prompt.to_lowercase().replace(&format!(".{}", skill.to_lowercase()), "");
    text::has_word(&without_extensions, skill) && !document::is_document(format!("file.{skill}").as_ref())
}

/// Whether the prompt starts with an agent's own syntax for invoking a skill, and so names it on purpose.
fn invokes(task: &Task) -> bool {
    task.prompt.trim_start().starts_with(['/', '$'])
}

pub fn user_only_skills<'a>(task: &Task, skills: impl Iterator<Item = &'a Skill>, problems: &mut Problems) {
    let Some(activates) = task.activates.as_ref().filter(|_| !invokes(task)) else { return };
    for skill in skills.filter(|skill| skill.is_for_users_only()) {
        if let Some(name) = activates.must.iter().find(|name| name.value == **skill.name()) {
            let message =
                format!("`{}` has `disable-model-invocation: true`, so most agents never pick it", name.value);
            problems
                .warn(Rule::UserOnlySkill, &name.place, message)
                .hint(format!("start the prompt with /{}, or take that line out of the skill", name.value));
        }
    }
}

pub fn placeholder(text: &Located<String>, problems: &mut Problems) {
    if text.starts_with("TODO ") {
        problems
            .warn(Rule::Todo, &text.place, "this is still the TODO that `caliper init` wrote")
            .hint("write your own words in its place, or remove the task");
    }
}

/// In `prompt: Fix bug #42`, YAML reads `#42` as a comment.
pub fn cut_by_comment(text: &Located<String>, problems: &mut Problems) {
    let after = &text.place.source.text[text.place.bytes.end..];
    let is_plain = text.place.text() == text.value;
    if is_plain && after.strip_prefix(" #").is_some_and(|rest| rest.starts_with(char::is_alphanumeric)) {
        problems
            .warn(Rule::CutByComment, &text.place, "the text ends at ` #`, which starts a YAML comment")
            .hint("put quotes around it");
    }
}

/// The first path under a machine-wide temp folder that the task spells out.
fn fixed_temp_path(task: &Task) -> Option<Located<&str>> {
    let mut texts = task
        .hooks()
        .chain([&task.prompt])
        .chain(task.check_commands())
        .chain(task.assert.as_ref().and_then(Assert::python));
    texts.find_map(|text| temp_paths::named_in(text).next().map(|path| text.place.narrowed_to(path).holding(path)))
}
