//! A case, as a task.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::json;

use super::case::PluginCase;
use super::graders::{self, GraderItem, SkillCalls};
use super::tree;
use crate::base::diagnostic::{Problems, Rule};
use crate::base::yaml::{Node, Value};
use crate::base::{host, transcript};
use crate::input::plugin::{Plugin, servers};
use crate::input::skill::Skill;

/// The tools that every case gets, whatever it lists.
const USUAL_TOOLS: [&str; 5] = ["Read", "Glob", "Grep", "Skill", "Agent"];
const USUAL_MAX_TURNS: u32 = 10;
const USUAL_TIMEOUT_SECONDS: u32 = 300;

/// What the cases of one spec share.
pub struct Setting<'a> {
    /// The folder that the spec's paths are relative to.
    pub folder: &'a Path,
    /// The top folder of the whole suite.
    pub root: &'a Path,
    pub plugins: &'a [Plugin],
}

pub fn of(case: &PluginCase, name: Node, setting: &Setting, problems: &mut Problems) -> Option<Node> {
    let place = &case.place;
    name_what_is_not_done(case, problems);
    let items: Vec<_> = case.graders.iter().filter_map(|grader| graders::read(grader, case, problems)).collect();
    if case.graders.is_empty() {
        problems
            .error(place, "the case has no grader")
            .hint("put one in graders/NAME.md, or under `graders:` in case.yaml");
    }
    let Some(prompt) = case.get("prompt") else {
        problems.error(place, "the case has no prompt").hint("write it in prompt.md, or as `execution.prompt`");
        return None;
    };
    let mut own_path = |key: &str| {
        let path = case.path(&case.get(key)?.text(&format!("`{key}`"), problems)?, problems)?;
        Some(tree::path(&path.place, &path, setting.folder))
    };
    let (scaffold, history) = (own_path("scaffold_script"), own_path("history_file"));
    let mock_folders = mock_folders(case, setting.root);
    let is_scored = which_are_scored(&items, &mock_folders, setting, problems);
    let has_control = history.is_none() && is_scored.contains(&true);
    let entries = |is_judged: bool| {
        let chosen = items.iter().zip(&is_scored).filter(|(item, _)| item.is_judged == is_judged);
        let entry = |(item, counts): (&GraderItem, &bool)| {
            let weight = if *counts || !is_scored.contains(&true) { item.weight.clone() } else { tree::text(place, 0) };
            tree::map(&item.place, item.entries.iter().cloned().chain([("weight", Some(weight))]))
        };
        tree::list(place, chosen.map(entry))
    };
    let or_usual = |key, usual: u32| case.get(key).cloned().or(Some(tree::text(place, usual)));
    let claude_code = [
        ("max_turns", or_usual("max_turns", USUAL_MAX_TURNS)),
        ("tools", tree::texts(place, tools(case, &items, problems))),
        ("disallowed_tools", case.get("disallowed_tools").cloned()),
        ("append_system_prompt", case.get("append_system_prompt").cloned()),
        ("project_settings", scaffold.as_ref().map(|_| tree::text(place, false))),
        ("history_file", history),
    ];
    let own_mocks = mock_folders.iter().filter(|folder| folder.parent() != Some(setting.root));
    // A scaffold often reads fixtures that the cases share.
    let inputs = scaffold.iter().map(|_| tree::path(place, setting.root, setting.folder));
    let task = [
        ("name", Some(name)),
        ("tags", case.get("tags").cloned()),
        ("prompt", Some(prompt.clone())),
        ("k", case.get("runs").cloned()),
        ("timeout", or_usual("timeout_seconds", USUAL_TIMEOUT_SECONDS)),
        ("control", (!has_control).then(|| tree::text(place, false))),
        ("scaffold", scaffold.clone()),
        ("inputs", tree::list(place, inputs)),
        ("env", case.get("env").cloned()),
        ("mocks", tree::list(place, own_mocks.map(|folder| tree::path(place, folder, setting.folder)))),
        ("claude_code", Some(tree::map(place, claude_code))),
        ("activates", activates(&items, prompt, setting.plugins)),
        ("checks", entries(false)),
        ("expect", entries(true)),
    ];
    (!items.is_empty()).then(|| tree::map(place, task))
}

fn name_what_is_not_done(case: &PluginCase, problems: &mut Problems) {
    if let Some(model) = case.get("model").and_then(|node| node.text("`model`", problems)) {
        let message = format!("a case's `model: {}` is not used, since a run has one model", model.value);
        problems.warn(Rule::NotHonoured, &model.place, message).hint(format!("pass -m {}", model.value));
    }
    for key in ["artifact_publish", "growthbook_overrides"] {
        if let Some(node) = case.get(key) {
            problems.warn(Rule::NotHonoured, &node.place, format!("a case's `{key}` is not used"));
        }
    }
    if let Some(Value::Map(entries)) = case.get("env").map(|node| &node.value) {
        for (name, _) in entries.iter().filter(|(name, _)| !name.starts_with("EVAL_")) {
            problems.error(&name.place, "the name of a case's variable must start with EVAL_");
        }
    }
}

/// The `mocks` folders that apply to `case`, from the suite's down to the case's own.
fn mock_folders(case: &PluginCase, root: &Path) -> Vec<PathBuf> {
    let above = case.folder.ancestors().take_while(|folder| folder.starts_with(root));
    let mut folders: Vec<_> = above.map(|folder| folder.join("mocks")).filter(|folder| folder.is_dir()).collect();
    folders.reverse();
    folders
}

/// Whether each of `items` is scored. One that only the plugin could satisfy is not, or the control would lose by it
/// alone.
fn which_are_scored(
    items: &[GraderItem],
    mock_folders: &[PathBuf],
    setting: &Setting,
    problems: &mut Problems,
) -> Vec<bool> {
    let servers = mock_folders.iter().flat_map(|folder| host::entries(folder)).filter(|path| path.is_dir());
    let names = servers.map(|path| host::file_name(&path).into_owned());
    let mocked: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    let declared: Vec<_> = setting.plugins.iter().flat_map(|plugin| plugin.servers.keys()).collect();
    let are_the_plugins = mocked.iter().all(|name| declared.iter().any(|full| servers::is_called(full, name)));
    for item in items.iter().filter(|item| item.reads_mock_calls && mocked.is_empty()) {
        problems.warn(
            Rule::NotHonoured,
            &item.place,
            "a grader looks at `mock_calls` in a case with no mocks, and finds no call",
        );
    }
    let is_with_only = |item: &GraderItem| {
        item.is_with_only.unwrap_or(item.skill_calls.is_some() || (item.reads_mock_calls && are_the_plugins))
    };
    items.iter().map(|item| setting.plugins.is_empty() || !is_with_only(item)).collect()
}

/// The usual tools, those that the case asks for, and those without which a grader could not pass.
fn tools(case: &PluginCase, items: &[GraderItem], problems: &mut Problems) -> IndexSet<String> {
    let mut tools: IndexSet<_> = USUAL_TOOLS.map(str::to_owned).into();
    tools.extend(case.texts("allowed_tools", problems).iter().map(|tool| tool.trim().to_owned()));
    for needed in items.iter().flat_map(|item| &item.needs) {
        let can_do = |tool: &String| tool.split('(').next() == Some(needed) || (needed == "Write" && tool == "Bash");
        if !tools.iter().any(can_do) {
            tools.insert(needed.clone());
        }
    }
    // The tools of a server are offered whenever that is there.
    tools.retain(|tool| !tool.starts_with("mcp__"));
    tools
}

/// What the graders of `Skill` say of the plugins' skills, so that those get an activation score and can be tuned.
fn activates(items: &[GraderItem], prompt: &Node, plugins: &[Plugin]) -> Option<Node> {
    // A skill that the prompt invokes loads with no call.
    if transcript::invocation(prompt.as_text()?).is_some() {
        return None;
    }
    let (mut must, mut never) = (IndexSet::new(), IndexSet::new());
    for SkillCalls { input, min, max } in items.iter().filter_map(|item| item.skill_calls.as_ref()) {
        let fits =
            |name: &str| input.as_ref().is_none_or(|pattern| pattern.occurs_in(&json!({ "skill": name }).to_string()));
        let skills = plugins.iter().flat_map(|plugin| &plugin.skills).filter(|skill| skill.names().any(fits));
        let commands = plugins.iter().flat_map(|plugin| &plugin.commands).map(|command| command.name.as_str());
        let meant: Vec<_> = skills.map(Skill::listed_name).chain(commands.filter(|name| fits(name))).collect();
        if *max == Some(0) {
            never.extend(meant);
        } else if *min > 0 && meant.len() == 1 {
            must.extend(meant);
        }
    }
    never.retain(|name| !must.contains(name));
    tree::map_if_any(
        &prompt.place,
        [("must", tree::texts(&prompt.place, must)), ("never", tree::texts(&prompt.place, never))],
    )
}
