//! Eval files, as specs: skill-creator's `evals.json`, trigger sets, and the dialects of both that people write.

mod activation;
mod document;
mod expectations;
mod files;
mod keys;
mod owner;
mod placement;
mod remarks;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::diagnostic::{Problems, Rule};
use crate::base::{Blamed, Error, Result, host, text};
use crate::input::plugin::manifest::Manifest;
use crate::input::skill::SKILL_FILE;
use crate::input::variables;
use document::EvalFile;
use keys::Keys;
use owner::OwningSkill;
pub use owner::nearby_skill;
use remarks::Remarks;

/// An eval file together with the skill or plugin that it tests.
pub struct Import {
    /// What to call the spec.
    pub name: String,
    owner: OwningSkill,
    document: EvalFile,
}

/// Reads `path` if it is an eval file. A spec written as JSON is not one.
pub fn recognize(path: &Path, skill: Option<&Path>, problems: &mut Problems) -> Result<Option<Import>> {
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("json")) {
        return Ok(None);
    }
    let Some(document) = EvalFile::read(path)? else { return Ok(None) };
    let owner = skill.map_or_else(|| owner::find(&document), OwningSkill::read)?;
    if let Some(stated) = document.skill_name.as_ref().filter(|stated| !owner.is_called(stated)) {
        let kind = if owner.whole_plugin.is_some() { "plugin" } else { "skill" };
        let message = format!("the eval file is for `{stated}`, but the {kind} is `{}`", owner.name);
        problems
            .warn(Rule::SkillNameMismatch, &document.place_of(stated), message)
            .hint("pass --skill PATH if that is the wrong skill");
    }
    let name = match super::name_of(path)? {
        // A plugin's own name is that of its cases.
        stem if stem == "evals" && owner.whole_plugin.is_none() => owner.name.clone(),
        stem => format!("{}-{stem}", owner.name),
    };
    Ok(Some(Import { name, owner, document }))
}

/// Whether a file is an `evals.json`, or another that has the shape of one and a task to run.
pub fn is_eval_file(path: &Path) -> bool {
    let can_run = || {
        let import = recognize(path, None, &mut Problems::default()).ok().flatten();
        import.is_some_and(|it| it.document.is_trigger_set() || it.tasks(it.folder(), &mut Problems::default()).is_ok())
    };
    path.ends_with("evals.json") || looks_like_evals(path) && can_run()
}

/// Whether a file has prompts, and stands where tests are kept. A skill's data, or the results of a run, may have prompts too.
pub fn looks_like_evals(path: &Path) -> bool {
    if path.extension().is_none_or(|extension| extension != "json") {
        return false;
    }
    let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let folder = host::absolute(path).with_file_name("");
    let is_near_skill = nearby_skill(path).is_some();
    if !(is_near_skill || folder.ends_with("evals")) {
        return false;
    }
    let is_named_so = name.contains("eval") || ["evals", "eval", "tests"].iter().any(|it| folder.ends_with(it));
    let is_output = ["result", "metadata", "benchmark", "grading", "report"].iter().any(|word| name.contains(word));
    let document = EvalFile::read(path).ok().flatten();
    document.is_some_and(|it| it.is_trigger_set() || is_named_so && !is_output && it.has_prompts())
}

/// The name under which the runs of `path` are saved, if it is an eval file.
pub fn name_if_eval_file(path: &Path) -> Option<String> {
    is_eval_file(path).then(|| Some(recognize(path, None, &mut Problems::default()).ok()??.name))?
}

/// What the user says: the prompt, or a list of texts with one for each turn.
fn take_turns(entry: &mut Keys) -> Vec<String> {
    if let Some(prompt) = entry.take_text(keys::PROMPT) {
        return vec![prompt];
    }
    let are_texts = |list: &Value| list.as_array().is_some_and(|turns| turns.iter().all(Value::is_string));
    let turns = entry.take_if(&["prompt_sequence", "turns"], are_texts).map(|(_, turns)| keys::items(turns));
    turns.unwrap_or_default().iter().filter_map(keys::scalar).collect()
}

impl Import {
    /// The folder of the skill or the plugin, in which the spec stands when the eval file is run.
    pub fn folder(&self) -> &Path {
        &self.owner.folder
    }

    /// The equivalent spec, to stand in `folder`. All that it lacks is recorded in `problems`. The skill is installed
    /// in its plugin if it needs that, or if the plugin is in one of the `named` folders.
    pub fn to_yaml(&self, folder: &Path, named: &[PathBuf], problems: &mut Problems) -> Result<String> {
        let mut spec = self.subject(folder, named);
        spec["tasks"] = self.tasks(folder, problems)?.into();
        serde_saphyr::to_string(&spec).cannot("write the spec")
    }

    /// The keys of the equivalent spec that say what is installed.
    fn subject(&self, folder: &Path, named: &[PathBuf]) -> Value {
        if let Some(plugin) = &self.owner.whole_plugin {
            return json!({ "plugins": [plugin.entry_from(folder)] });
        }
        let skill = pathdiff::diff_paths(self.folder(), host::real(folder)).unwrap_or_default();
        let needs_plugin =
            variables::PLUGIN_VARIABLES.iter().chain(&["](../"]).any(|sign| self.owner.text.contains(sign));
        match Manifest::around(self.folder())
            .filter(|plugin| needs_plugin || named.iter().any(|folder| plugin.folder.starts_with(folder)))
        {
            Some(plugin) => json!({ "plugins": [plugin.entry_from(folder)], "under_test": self.owner.name }),
            None => json!({ "skills": [Path::new(".").join(skill).join(SKILL_FILE)] }),
        }
    }

    /// The tasks of the equivalent spec, with paths relative to `folder`.
    pub fn tasks(&self, folder: &Path, problems: &mut Problems) -> Result<Vec<Value>> {
        let mut remarks = Remarks::new(&self.document, problems);
        remarks.unread(&self.document.other_keys);
        let names_owner = self.document.named_skills().any(|name| self.owner.is_called(&name));
        let mut names = HashSet::new();
        let mut tasks = Vec::new();
        for (number, entry) in (1..).zip(&self.document.entries) {
            remarks.entry = number;
            let Some(mut task) = self.task(entry.clone(), names_owner, folder, &mut remarks)? else { continue };
            if !names.insert(task["name"].clone()) {
                task["name"] = format!("{} ({number})", task["name"].as_str().unwrap_or_default()).into();
            }
            tasks.push(task);
        }
        remarks.finish();
        if tasks.is_empty() {
            return Err(Error::input(format!("{} has no entry that can be run", self.document.source.path.display()))
                .hint("an entry needs `expected_output`, `expectations` or `should_trigger`"));
        }
        Ok(tasks)
    }

    /// The task for one entry, or `None` if the entry is skipped.
    ///
    /// `names_owner` is whether any entry names the skill. If none does, another name may just be the skill's old one.
    fn task(&self, mut entry: Keys, names_owner: bool, folder: &Path, remarks: &mut Remarks) -> Result<Option<Value>> {
        let stages_all_files = files::stages_all(&entry);
        let turns = take_turns(&mut entry);
        let Some((prompt, replies)) = turns.split_first() else {
            return Err(remarks
                .refusal("has no `prompt` or `query`")
                .hint(format!("its keys: {}", text::list(entry.names()))));
        };
        match entry.text(keys::SKILL) {
            Some(skill) if self.owner.is_called(&skill) => _ = entry.take(keys::SKILL),
            Some(skill) if names_owner => {
                remarks.skipped(
                    prompt,
                    &format!("it is for the skill `{skill}`"),
                    "run the file again with --skill PATH",
                );
                return Ok(None);
            }
            _ => {}
        }
        let id = entry.take_exactly("id").map(|id| format!("eval {id}"));
        let name = entry.take_exactly("name").or_else(|| entry.take_exactly("eval_name"));
        let mut task = json!({ "name": name.or(id).unwrap_or_else(|| text::excerpt(prompt, 60)), "prompt": prompt });

        if !replies.is_empty() {
            task["replies"] = json!(replies);
        }
        let should_load = activation::take(&mut entry, &self.owner, names_owner, remarks)?;
        if let Some(should_load) = should_load {
            if self.owner.whole_plugin.is_some() {
                return Err(remarks
                    .refusal("says whether a skill should load, but not which")
                    .hint(owner::WHICH_SKILL));
            }
            task["activates"][if should_load { "must" } else { "never" }] = json!([self.owner.name]);
        }
        let mut expect = expectations::take(&mut entry, remarks);
        // A key of unknown meaning is not reason enough to turn a trigger probe into a task that is judged.
        if should_load.is_none() || !expect.is_empty() {
            expect.extend(expectations::take_demands(&mut entry, remarks));
        }
        if !expect.is_empty() {
            let item = |text: &String| match super::expect::asks_about_a_load(text) {
                true => json!({ "text": text, "blind": false }),
                false => json!(text),
            };
            task["expect"] = expect.iter().map(item).collect();
        } else if should_load.is_none() {
            let hint = format!(
                "give it `expected_output` or `expectations`; keys that were not read: {}",
                text::list(entry.names())
            );
            remarks.skipped(prompt, "it expects nothing that caliper can check", &hint);
            return Ok(None);
        }
        let finder = files::Finder::new(self.folder(), &self.document.source.path, folder);
        let files = finder.take(&mut entry, prompt, stages_all_files && !expect.is_empty(), remarks);
        if !files.is_empty() {
            task["files"] = json!(files);
        }
        remarks.unread(&entry);
        Ok(Some(task))
    }
}
