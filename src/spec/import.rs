//! skill-creator's `evals.json` and trigger sets, as specs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::diagnostic::{Problems, Source};
use crate::error::{Blamed, Error, Result};
use crate::rule::Rule;
use crate::skill::{self, FrontMatter, SKILL_FILE};
use crate::sys::host;
use crate::text;

/// An eval file, understood.
pub struct Import {
    /// What to call the spec.
    pub name: String,
    /// The skill's folder, which the eval file's paths are relative to.
    pub skill_folder: PathBuf,
    skill: String,
    entries: Vec<Value>,
    path: PathBuf,
    other_keys: Vec<String>,
}

/// Reads `path` if it is an eval file. A spec written as JSON is not one.
pub fn recognize(path: &Path, skill: Option<&Path>, problems: &mut Problems) -> Result<Option<Import>> {
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("json")) {
        return Ok(None);
    }
    let document =
        serde_json::from_str::<Value>(&text::read(path)?).bad_input(format_args!("{} is not JSON", path.display()));
    let document =
        document.map_err(|error| error.hint("JSON takes no comments, trailing commas or Markdown fences"))?;
    let (entries, mut top) = match document {
        Value::Object(top) if top.contains_key("tasks") => return Ok(None),
        Value::Object(mut top) => (top.shift_remove("evals").unwrap_or_default(), top),
        bare => (bare, Map::new()),
    };
    let Some(entries) = entries.as_array().filter(|entries| !entries.is_empty()).cloned() else {
        return Err(Error::input(format!("{} holds no evals", path.display()))
            .hint("an eval file is {\"evals\": [...]} or a list, and each entry has a `prompt` or a `query`"));
    };
    let file = skill::locate(&skill.map_or_else(|| find_skill(path), |given| Ok(given.to_owned()))?)?;
    // Its problems are reported when the skill is loaded as part of the spec.
    let front = FrontMatter::read(&Source::read(&file)?, None, &mut Problems::default());
    let skill_folder = host::real(host::absolute(&file).parent().unwrap_or(&file));
    let folder_name = || skill_folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let skill = front.map_or_else(folder_name, |front| front.name.to_string());
    if let Some(stated) = top.shift_remove("skill_name").and_then(|name| scalar(&name)).filter(|name| *name != skill) {
        let message = format!("{}: `skill_name` is `{stated}`, but the skill is `{skill}`", path.display());
        problems
            .warn_without_place(Rule::SkillNameMismatch, message)
            .hint("pass --skill PATH if that is the wrong skill");
    }
    let name = match super::name_of(path)? {
        stem if stem == "evals" => skill.clone(),
        stem => format!("{skill}-{stem}"),
    };
    let other_keys = top.keys().cloned().collect();
    Ok(Some(Import { name, skill_folder, skill, entries, path: path.to_owned(), other_keys }))
}

/// Whether a file is an `evals.json`, or a trigger set that stands where its skill is found.
pub fn is_eval_file(path: &Path) -> bool {
    let is_trigger_set = || {
        let document: Value = serde_json::from_str(&text::read(path).ok()?).ok()?;
        let entry = document.get("evals").unwrap_or(&document).get(0)?;
        entry.get("should_trigger").and(entry.get("query").or(entry.get("prompt"))).map(drop)
    };
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    path.ends_with("evals.json") || (is_json && find_skill(path).is_ok() && is_trigger_set().is_some())
}

/// The name under which the runs of `path` are saved, if it is an eval file.
pub fn name_if_eval_file(path: &Path) -> Option<String> {
    is_eval_file(path).then(|| Some(recognize(path, None, &mut Problems::default()).ok()??.name))?
}

/// An eval file stands in its skill's folder, or one below it.
pub fn find_skill(path: &Path) -> Result<PathBuf> {
    let path = host::absolute(path);
    let mut nearby = path.ancestors().skip(1).take(2).map(|folder| folder.join(SKILL_FILE));
    nearby.find(|file| file.is_file()).ok_or_else(|| {
        Error::input(format!("there is no SKILL.md beside or just above {}", host::shown(&path)))
            .hint("say which skill it tests with --skill PATH")
    })
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A list as it is, and anything else as a list of one.
fn items(value: Option<Value>) -> Vec<Value> {
    match value {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(items)) => items,
        Some(one) => vec![one],
    }
}

impl Import {
    /// The equivalent spec, to stand in `folder`. All that it lacks is recorded in `problems`.
    pub fn to_yaml(&self, folder: &Path, problems: &mut Problems) -> Result<String> {
        let skills = [Path::new(".").join(self.skill_folder_from(folder)).join(SKILL_FILE)];
        serde_saphyr::to_string(&json!({ "skills": skills, "tasks": self.tasks(folder, problems)? }))
            .cannot("write the spec")
    }

    fn skill_folder_from(&self, folder: &Path) -> PathBuf {
        pathdiff::diff_paths(&self.skill_folder, host::real(folder)).unwrap_or_default()
    }

    /// The tasks of that spec.
    pub fn tasks(&self, folder: &Path, problems: &mut Problems) -> Result<Vec<Value>> {
        let skill_folder = self.skill_folder_from(folder);
        let mut lost: Vec<String> = self.other_keys.iter().map(|key| format!("the key `{key}`")).collect();
        let mut names = HashSet::new();
        let mut tasks = Vec::new();
        for (number, entry) in (1..).zip(&self.entries) {
            let mut lose = |what: String| lost.push(format!("entry {number}: {what}"));
            let mut entry = entry.as_object().cloned().unwrap_or_default();
            let Some(mut task) = self.task(number, &mut entry, &skill_folder, &mut lose)? else { continue };
            if !names.insert(task["name"].clone()) {
                task["name"] = format!("{} ({number})", task["name"].as_str().unwrap_or_default()).into();
            }
            entry.keys().for_each(|key| lose(format!("the key `{key}`")));
            tasks.push(task);
        }
        if !lost.is_empty() {
            let message = format!("{}: not carried over:\n{}", self.path.display(), lost.join("\n"));
            problems
                .warn_without_place(Rule::NotCarriedOver, message)
                .hint("`caliper import` writes a spec that you can add these to");
        }
        Ok(tasks)
    }

    /// Takes the keys that it understands out of `entry`.
    fn task(
        &self,
        number: usize,
        entry: &mut Map<String, Value>,
        skill_folder: &Path,
        lose: &mut impl FnMut(String),
    ) -> Result<Option<Value>> {
        let refuse = |what: &str| Error::input(format!("{}: entry {number} {what}", self.path.display()));
        let mut take = |keys: &[&str]| keys.iter().find_map(|key| scalar(&entry.shift_remove(*key)?));
        let prompt = take(&["prompt", "query"]).ok_or_else(|| refuse("has no `prompt` or `query`"))?;
        let id = take(&["id"]).map(|id| format!("eval {id}"));
        let name = take(&["name", "eval_name"]).or(id).unwrap_or_else(|| text::excerpt(&prompt, 60));
        let mut task = json!({ "name": name, "prompt": prompt });

        let mut expect: Vec<String> = take(&["expected_output"]).into_iter().collect();
        match take(&["should_trigger"]).map(|flag| flag.to_lowercase()).as_deref() {
            None => {}
            Some("true") => task["activates"] = json!({ "must": [self.skill] }),
            Some("false") => task["activates"] = json!({ "never": [self.skill] }),
            Some(_) => return Err(refuse("has a `should_trigger` that is neither true nor false")),
        }
        for item in ["expectations", "assertions"].iter().flat_map(|key| items(entry.shift_remove(*key))) {
            expect.extend(expectation(&item, lose));
        }
        if !expect.is_empty() {
            task["expect"] = json!(expect);
        } else if task.get("activates").is_none() {
            lose("all of it, since it expects nothing".to_owned());
            return Ok(None);
        }
        let mut files = Vec::new();
        for file in items(entry.shift_remove("files")) {
            match file.as_str() {
                // Prompts name a file by its listed path as often as by its bare name.
                Some(path) if path.contains('/') && prompt.contains(path) && host::stays_inside(path.as_ref()) => {
                    files.push(format!("{}:{path}", skill_folder.join(path).display()));
                }
                Some(path) => files.push(skill_folder.join(path).display().to_string()),
                None => lose(format!("the file {}, which is not a path", text::excerpt(&file.to_string(), 60))),
            }
        }
        if !files.is_empty() {
            task["files"] = json!(files);
        }
        Ok(Some(task))
    }
}

/// The words of an expectation. Collections disagree on what an object's other keys mean, so
/// those are shown to the judge and reported, and never guessed at.
fn expectation(item: &Value, lose: &mut impl FnMut(String)) -> Option<String> {
    let Some(mut fields) = item.as_object().cloned() else {
        return scalar(item).or_else(|| {
            lose(format!("the expectation {item}"));
            None
        });
    };
    let label = ["name", "id"].map(|key| fields.shift_remove(key).as_ref().and_then(scalar));
    let words = ["description", "text", "assertion"].iter().find_map(|key| scalar(&fields.shift_remove(*key)?));
    let words = words.or(label.into_iter().flatten().next());
    if fields.is_empty() {
        return words;
    }
    let words = format!("{} {}", words.unwrap_or_default(), Value::Object(fields.clone()));
    let keys = text::list(fields.keys().map(|key| format!("`{key}`")));
    lose(format!("{keys} as a mechanical check; the judge reads \"{}\"", text::excerpt(&words, 60)));
    Some(words.trim().to_owned())
}
