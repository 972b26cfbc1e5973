//! A model's draft, and the tasks that it makes.
//!
//! The model gives only text. It writes no hook and no assert, and no file that an agent's CLI would act on by
//! itself, so a draft runs no code of its own.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::question::{PROBES, TASKS};
use crate::agent::backend;
use crate::base::pattern::Pattern;
use crate::base::{host, text, transcript};
use crate::engine::plan::code_list::PROJECT_SETTINGS;
use crate::input::skill::SKILL_FILE;
use crate::input::spec::starter::{Starter, TaskGroup};

#[derive(Deserialize)]
pub struct Draft {
    should_load: Vec<String>,
    near_misses: Vec<NearMiss>,
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct NearMiss {
    prompt: String,
    neighbour: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Task {
    name: String,
    prompt: String,
    files: Vec<File>,
    user: Option<String>,
    checks: Vec<Check>,
    expect: Vec<String>,
}

#[derive(Deserialize)]
struct File {
    path: String,
    content: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Check {
    /// Empty for the answer.
    file: String,
    #[serde(alias = "output")]
    matches: String,
    absent: bool,
}

/// A small model may hand back the example that it was shown.
fn has_words(text: &str) -> bool {
    text.contains(char::is_alphanumeric)
}

fn clean(text: &str) -> String {
    text::printable(text.trim()).into_owned()
}

/// `written` as a plain path inside the workdir, if it is one.
fn path_inside(written: &str) -> Option<PathBuf> {
    let is_plain =
        has_words(written) && clean(written) == written && !written.starts_with('~') && !written.ends_with(['/', '.']);
    (is_plain && host::stays_inside(written.as_ref()))
        .then(|| Path::new(written).iter().filter(|part| *part != ".").collect())
}

/// Whether an agent's CLI, git or a version manager would take `path` for settings, rules or a skill.
fn is_read_unasked(path: &Path) -> bool {
    let is_hidden = |part: &str| part.starts_with('.') && part != ".gitignore";
    let names =
        [&backend::inherited_names()[..], &PROJECT_SETTINGS, &[SKILL_FILE, "AGENTS.override.md", "mise.toml"]].concat();
    let mut parts = path.iter().map(|part| part.to_string_lossy());
    parts.any(|part| is_hidden(&part) || names.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

impl Check {
    /// The check as a spec has it, unless it is invalid.
    fn in_spec(&self) -> Option<Value> {
        let (file, matches) = (self.file.trim(), &*self.matches);
        let is_valid =
            (file.is_empty() || path_inside(file).is_some()) && matches != "…" && Pattern::new(matches).is_ok();
        let check = match (file, matches.trim()) {
            _ if !is_valid => return None,
            ("", "") => return None,
            ("", _) => json!({ "output": matches }),
            (_, "") => json!({ "file": file }),
            _ => json!({ "file": file, "matches": matches }),
        };
        Some(if self.absent { json!({ "not": check }) } else { check })
    }
}

impl Task {
    /// Whether each of its files may be written, and none is in another's way.
    fn has_sound_files(&self) -> bool {
        let paths: Option<Vec<_>> = self.files.iter().map(|file| path_inside(&file.path)).collect();
        paths.is_some_and(|paths| {
            let is_alone = |path: &PathBuf| paths.iter().filter(|other| other.starts_with(path)).count() == 1;
            paths.iter().all(|path| is_alone(path) && !is_read_unasked(path))
        })
    }
}

impl Draft {
    /// A draft of the size that is asked for, by which to estimate a run before there is a real one.
    pub fn typical() -> Self {
        let prompts = |kind: &'static str, count| (1..=count).map(move |number| format!("{kind} {number}"));
        let task = |prompt| Task { prompt, expect: vec!["It is done.".to_owned()], ..Task::default() };
        Self {
            should_load: prompts("Prompt that should load it", PROBES).collect(),
            near_misses: prompts("Near miss", PROBES).map(|prompt| NearMiss { prompt, neighbour: None }).collect(),
            tasks: prompts("Graded task", TASKS).map(task).collect(),
        }
    }

    /// Reads a model's answer, and leaves out whatever could not run.
    pub fn read(object: &Value) -> Option<Self> {
        let mut draft = Self::deserialize(object).ok()?;
        for task in &mut draft.tasks {
            task.expect.retain(|item| has_words(item));
            task.checks.retain(|check| check.in_spec().is_some());
            task.files.retain(|file| has_words(&file.path));
        }
        // A prompt that came twice would be paid for twice, and might be expected to go both ways.
        let mut seen = HashSet::new();
        let mut is_fit = |prompt: &str| {
            let is_a_request = has_words(prompt) && transcript::invocation(prompt.trim()).is_none();
            is_a_request && seen.insert(text::squash(prompt).to_lowercase())
        };
        let is_graded = |task: &Task| !task.expect.is_empty() || !task.checks.is_empty();
        draft.tasks.retain(|task| is_graded(task) && task.has_sound_files() && is_fit(&task.prompt));
        draft.should_load.retain(|prompt| is_fit(prompt));
        draft.near_misses.retain(|miss| is_fit(&miss.prompt));
        // The price that the user was told must stay near the truth.
        draft.tasks.truncate(2 * TASKS);
        draft.should_load.truncate(2 * PROBES);
        draft.near_misses.truncate(2 * PROBES);
        (!draft.near_misses.is_empty() && !draft.tasks.is_empty()).then_some(draft)
    }

    pub fn groups(&self, Starter { skill, neighbours, .. }: &Starter) -> Vec<TaskGroup> {
        let own = json!([**skill.name()]);
        let task = |name: &str, prompt: &str, activates: Value| {
            let name = text::excerpt(&clean(if has_words(name) { name } else { prompt }), 48);
            json!({ "name": name, "prompt": clean(prompt), "activates": activates })
        };
        let graded = |Task { name, prompt, files, user, checks, expect }: &Task| {
            let mut task = task(name, prompt, json!({ "must": own }));
            if skill.is_for_users_only() {
                task["prompt"] = format!("/{} {}", skill.name(), clean(prompt)).into();
            }
            let file = |file: &File| json!({ "path": file.path, "content": text::printable(&file.content) });
            let parts = [
                ("files", files.iter().map(file).collect::<Value>()),
                ("user", user.as_deref().filter(|brief| has_words(brief)).map(clean).into()),
                ("checks", checks.iter().filter_map(Check::in_spec).collect()),
                ("expect", expect.iter().map(|item| clean(item)).collect()),
            ];
            for (key, value) in parts.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])) {
                task[key] = value;
            }
            task
        };
        let should_load = |prompt: &String| task("", prompt, json!({ "must": own }));
        let near_miss = |NearMiss { prompt, neighbour }: &NearMiss| {
            let activates = match neighbours.iter().find(|it| neighbour.as_deref().map(str::trim) == Some(it.name())) {
                Some(owner) => json!({ "must": [**owner.name()], "never": own }),
                None => json!({ "never": own }),
            };
            task("", prompt, activates)
        };
        let comment = "Does it help? `checks` are free, and a judge model grades `expect`.";
        let mut groups = vec![TaskGroup::new(comment, self.tasks.iter().map(graded).collect())];
        // No probe can test a description that the model is never shown.
        if !skill.is_for_users_only() {
            groups.push(TaskGroup::new("These should load it.", self.should_load.iter().map(should_load).collect()));
            groups.push(TaskGroup::new(
                "Near misses, which should not.",
                self.near_misses.iter().map(near_miss).collect(),
            ));
        }
        groups
    }
}
