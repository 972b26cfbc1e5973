//! The spec that `init` or `run --draft` writes.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::{Blamed, Result, host, text};
use crate::input::git::{CommitId, WorkTree};
use crate::input::plugin::Plugin;
use crate::input::plugin::manifest::Manifest;
use crate::input::skill::{SKILL_FILE, Skill, rivals};

const MOST_NEIGHBOURS: usize = 5;
const REWRITE_EACH_TODO: &str = "Rewrite each TODO, then run the spec. With --rehearse, that is free.";

/// `text` as a YAML scalar.
fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./_-".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.to_owned() } else { Value::from(text).to_string() }
}

fn commented(text: &str) -> String {
    // A date or an id stays on one line.
    let options = textwrap::Options::new(100).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::indent(&textwrap::fill(&text::printable(&text::squash(text)), options), "# ") + "\n"
}

/// A spec that is yet to be given its tasks.
pub struct Starter {
    pub skill: Skill,
    pub neighbours: Vec<Skill>,
    /// Where it is to be saved.
    pub folder: PathBuf,
    /// The entry of `plugins:` that brings the skill and its neighbours, if they are in a plugin.
    plugin: Option<Value>,
}

/// Tasks under a comment.
pub struct TaskGroup {
    pub comment: String,
    pub tasks: Vec<Value>,
    /// The eval file that they come from, as the spec names it.
    pub source: Option<PathBuf>,
}

impl TaskGroup {
    pub fn new(comment: impl Into<String>, tasks: Vec<Value>) -> Self {
        Self { comment: comment.into(), tasks, source: None }
    }
}

/// The lines by which a spec takes the place of `sources`.
pub fn superseding<'a>(sources: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let entries: String =
        sources.into_iter().map(|path| format!("  - {}\n", quoted(&path.to_string_lossy()))).collect();
    if entries.is_empty() { entries } else { format!("supersedes:\n{entries}") }
}

impl Starter {
    /// Starts a spec for `skill`, to be saved in `folder`. Its neighbours are chosen from the skills in `parent`.
    pub fn new(skill: Skill, parent: &Path, folder: PathBuf) -> Self {
        Self {
            neighbours: rivals::of(&skill, parent).into_iter().take(MOST_NEIGHBOURS).collect(),
            skill,
            folder,
            plugin: None,
        }
    }

    /// Starts a spec for a skill of `plugin`, which `manifest` declares. Its neighbours are the plugin's other skills.
    pub fn in_plugin(skill: Skill, plugin: &Plugin, manifest: &Manifest, folder: PathBuf) -> Self {
        let others = plugin.skills.iter().filter(|other| other.name() != skill.name());
        Self { neighbours: others.cloned().collect(), skill, plugin: Some(manifest.entry_from(&folder)), folder }
    }

    /// Adds `skill` to the neighbours, unless its name is taken or the spec installs a plugin.
    pub fn add_neighbour(&mut self, skill: Skill) {
        let is_taken =
            self.neighbours.iter().chain([&self.skill]).any(|it| it.name().eq_ignore_ascii_case(skill.name()));
        if self.plugin.is_none() && !is_taken && !skill.is_for_users_only() {
            self.neighbours.push(skill);
        }
    }

    /// The start of the spec, which says what it tests, under `comment`.
    pub fn head(&self, comment: &str) -> String {
        if let Some(plugin) = &self.plugin {
            return plugins_head(comment, [plugin.clone()]) + &line("under_test", self.skill.name());
        }
        let entry = |skill: &Skill| {
            let path = host::written_from(&self.folder, &skill.folder.join(SKILL_FILE));
            format!("  - {}\n", quoted(&path.to_string_lossy()))
        };
        let mut spec = format!("{}skills:\n{}", commented(comment), entry(&self.skill));
        if !self.neighbours.is_empty() {
            spec += "  # Neighbours compete for the same prompts, as they do on a user's machine.\n";
            spec.extend(self.neighbours.iter().map(entry));
        }
        spec
    }

    /// The text of the spec, with `comment` at its top and the tasks of `groups`.
    pub fn with_tasks(&self, comment: &str, groups: Vec<TaskGroup>) -> Result<String> {
        Ok(self.head(comment) + &tasks(groups)?)
    }

    /// The text of a spec whose tasks `engine` has written.
    pub fn drafted_by(&self, engine: &str, groups: Vec<TaskGroup>) -> Result<String> {
        let comment = format!(
            "This spec is model-written, by {engine}, so read it before you rely on it. Fix or delete each prompt that your \
             users would not write, and each expectation that you do not hold. Then remove `drafted_by`."
        );
        Ok(self.head(&comment) + &line("drafted_by", engine) + &tasks(groups)?)
    }

    /// The text of the spec, with example tasks for the user to fill in.
    pub fn template(&self) -> String {
        let Self { skill, neighbours, .. } = self;
        let name = quoted(skill.name());
        let mut spec = self.head(REWRITE_EACH_TODO);
        let _ = write!(
            spec,
            "
tasks:
  # \"{about}\"
  - name: Does its job
    prompt: TODO ask for this as a user would, without naming the skill.
    activates: [{name}] # the exact set of skills that should load
    expect: TODO say what a good answer does. A judge model grades this.

  # These checks need no judge. They run in the agent's working folder.
  - name: Leaves the right file
    prompt: TODO ask for something to be saved as result.txt.
    activates: [{name}]
    checks:
      - file: result.txt
    assert: assert open(\"result.txt\").read().strip(), \"result.txt is empty\"

  # A task with only `activates` is a trigger probe: it tests the description alone.
  - name: Stays out of other work
    prompt: What is the capital of Australia?
    activates: []
",
            about = about(skill)
        );
        if let Some(neighbour) = neighbours.first() {
            let _ = write!(
                spec,
                "
  # \"{}\"
  - name: Leaves a neighbour its prompts
    prompt: TODO ask for something that belongs to the neighbour.
    activates: [{}]
",
                about(neighbour),
                quoted(neighbour.name())
            );
        }
        spec
    }
}

fn about(skill: &Skill) -> String {
    text::printable(&text::excerpt(&skill.front.description, 70)).into_owned()
}

/// The `supersedes` and `tasks` keys as YAML. A task whose name is taken gets a number.
pub fn tasks(groups: Vec<TaskGroup>) -> Result<String> {
    let (mut tasks, mut names) = (Vec::new(), HashSet::new());
    let sources = superseding(groups.iter().filter_map(|group| group.source.as_ref()));
    for mut group in groups.into_iter().filter(|group| !group.tasks.is_empty()) {
        for task in &mut group.tasks {
            let name = task["name"].as_str().unwrap_or_default().to_owned();
            let mut choices = [name.clone()].into_iter().chain((2..).map(|number| format!("{name} ({number})")));
            task["name"] = choices.find(|choice| names.insert(choice.clone())).into();
        }
        let written = serde_saphyr::to_string(&group.tasks).cannot("write the spec")?;
        // A line of only spaces may be part of a file's text.
        let indented = |line: &str| if line == "\n" { line.to_owned() } else { format!("  {line}") };
        tasks.push((commented(&group.comment) + &written).split_inclusive('\n').map(indented).collect::<String>());
    }
    Ok(format!("{sources}\ntasks:\n{}", tasks.join("\n")))
}

/// The start of a spec that tests the rules `file` and is to be saved in `folder`, under `comment`.
pub fn rules_head(comment: &str, file: &Path, folder: &Path) -> String {
    let file = host::with_real_folder(file);
    commented(comment) + &line("rules", &host::written_from(folder, &file).to_string_lossy())
}

/// A key at the top of a spec, with a text as its value.
pub fn line(key: &str, value: &str) -> String {
    format!("{key}: {}\n", quoted(value))
}

/// The `repo` of a spec that is to be saved in `folder`.
pub fn repo_line(tree: &WorkTree, folder: &Path) -> String {
    line("repo", &path_of(tree, folder).to_string_lossy())
}

/// The same for one `commit` of the repository.
pub fn commit_line(tree: &WorkTree, commit: &CommitId, folder: &Path) -> String {
    format!("repo: {{path: {}, ref: \"{commit}\"}}\n", quoted(&path_of(tree, folder).to_string_lossy()))
}

fn path_of(tree: &WorkTree, folder: &Path) -> PathBuf {
    host::written_from(folder, &tree.top).components().collect()
}

/// The text of a file that has the `turns` of a history, under `comment`.
pub fn history(comment: &str, turns: &[Value]) -> Result<String> {
    Ok(commented(comment) + &serde_saphyr::to_string(&turns).cannot("write the history")?)
}

/// The spec of the rules `file`, with example tasks for the user to fill in. It is to be saved in `folder`.
pub fn of_rules(file: &Path, folder: &Path) -> String {
    let mut spec = rules_head(REWRITE_EACH_TODO, file, folder);
    if let Some(tree) = WorkTree::around(&host::folder_of(file)).filter(|tree| tree.resolve("HEAD").is_ok()) {
        spec += "# Each attempt starts from a copy of the latest commit. Add `prepare: COMMAND` to install what it needs.\n";
        spec += &repo_line(&tree, folder);
    }
    spec + "
tasks:
  - name: Follows the rules
    prompt: TODO ask for a change that one of your rules applies to, without mentioning the rule.
    expect: TODO say what the agent does if it follows that rule. A judge model grades this, and sees the diff.
    # checks:
    #   - run: npm test # passes if the command exits 0
"
}

fn plugins_head(comment: &str, entries: impl IntoIterator<Item = Value>) -> String {
    let line = |entry: Value| format!("  - {}\n", entry.as_str().map_or_else(|| entry.to_string(), quoted));
    format!("{}plugins:\n{}", commented(comment), entries.into_iter().map(line).collect::<String>())
}

/// The spec of whole plugins, to be saved in `folder`. It has the tasks of `groups`, and one to fill in for each of
/// the `untested` skills.
pub fn of_plugins(
    manifests: &[Manifest],
    mut groups: Vec<TaskGroup>,
    untested: &[&Skill],
    folder: &Path,
) -> Result<String> {
    let todo = |name: String| {
        let expect = "TODO say what a good answer does. A judge model grades this.";
        json!({ "name": name, "prompt": "TODO ask for this as a user would, without naming the skill.", "expect": expect })
    };
    for skill in untested {
        let mut task = todo(format!("{} does its job", skill.name()));
        task["activates"] = json!([**skill.name()]);
        groups.push(TaskGroup::new(format!("\"{}\"", about(skill)), vec![task]));
    }
    if groups.is_empty() {
        groups.push(TaskGroup::new("The plugin has no skill.", vec![todo("Does its job".to_owned())]));
    }
    let probe =
        json!({ "name": "Stays out of other work", "prompt": "What is the capital of Australia?", "activates": [] });
    let comment = "A task with only `activates` is a trigger probe: it tests the descriptions alone.";
    groups.push(TaskGroup::new(comment, vec![probe]));
    Ok(plugins_head(REWRITE_EACH_TODO, manifests.iter().map(|manifest| manifest.entry_from(folder))) + &tasks(groups)?)
}
