//! A spec together with its skills, checked against each other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Subject;
use crate::base::diagnostic::{Located, Place, Problems, Rule, Source};
use crate::base::transcript::{self, Planted};
use crate::base::{Error, Result, host, text};
use crate::engine::grade::probe::EarlyEnd;
use crate::input::git::{Commit, WorkTree};
use crate::input::mcp::Servers;
use crate::input::plugin::{self, Plugin};
use crate::input::rules::{self, Rules};
use crate::input::skill::{AnswerKey, Skill};
use crate::input::spec::{self, Activates, Repo, SkillSource, Spec, Task};
use crate::results::record::Conditions;
use crate::results::record::decay::Decay;
use crate::results::store::Store;

#[derive(Clone, Default)]
pub struct Suite {
    pub spec: Spec,
    /// The skills that the spec declares, and then the skills of its plugins.
    pub skills: Vec<Skill>,
    pub plugins: Vec<Arc<Plugin>>,
    /// How many of them, at the end, are there only because another depends on them.
    pub dependencies: usize,
    /// Whether a skill or a plugin of the spec could not be loaded.
    pub is_partial: bool,
    pub rules: Option<Rules>,
    /// The versions of its subject that `--against` names.
    pub other_versions: Vec<Subject>,
    /// The commits that its tasks start from, or take files from.
    pub commits: HashMap<Repo, Commit>,
    /// For `decay`, the test that follows each task's prompt.
    pub decay: Option<Decay>,
    /// Whether its tasks are the prompts of `run --prompt`. The user reads their answers, and nothing grades them.
    pub shows_answers: bool,
    /// What the command adds to the conditions of each run.
    pub conditions: Conditions,
    /// When a trigger probe has shown enough.
    pub early_end: EarlyEnd,
    /// The skills that `--neighbours` adds.
    pub neighbours: Vec<Skill>,
    /// The values of that flag: `all`, or the path of a folder.
    pub neighbours_from: Vec<String>,
    /// The git sources that are not in the cache. Always empty once they are fetched.
    pub uncached: Vec<String>,
    /// The answer key of all the spec's tasks, whichever of them are run.
    pub key: AnswerKey,
    /// The files that this command reads or writes for itself, with links resolved.
    pub own_files: Vec<PathBuf>,
}

impl Suite {
    pub fn all_skills(&self) -> impl Iterator<Item = &Skill> {
        self.skills.iter().chain(&self.neighbours)
    }

    pub fn skill_called(&self, name: &str) -> Option<&Skill> {
        self.all_skills().find(|skill| skill.is_called(name))
    }

    /// `name` may have `plugin:` in front.
    pub fn plugin_called(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.plugins.iter().find(|plugin| plugin.name == name || plugin::label(&plugin.name) == name)
    }

    /// The MCP servers of the spec and of its plugins.
    pub fn servers(&self) -> Servers {
        let of_plugins = self.plugins.iter().flat_map(|plugin| plugin.servers.clone());
        self.spec.mcp.clone().into_iter().chain(of_plugins).collect()
    }

    /// The full name of the server `name`, which for a plugin's server has the plugin's name in it.
    pub fn server_called(&self, name: &str) -> Option<String> {
        let mocked = self.spec.tasks.iter().flat_map(|task| task.mocks.keys()).chain(self.spec.mocks.keys()).cloned();
        self.servers().into_keys().chain(mocked).find(|full| plugin::servers::is_called(full, name))
    }

    /// Its rules file, unless `under_test:` names something else.
    pub fn rules_under_test(&self) -> Option<&Rules> {
        self.rules.as_ref().filter(|rules| self.spec.under_test.as_ref().is_none_or(|name| name.trim() == rules.name))
    }

    /// The plugins that are tested as a whole: the one that `under_test:` names, else the one named like the spec,
    /// else all those of a spec with no skills of its own.
    pub fn plugins_under_test(&self) -> &[Arc<Plugin>] {
        let is_skill = |name: &str| self.skills.iter().any(|skill| skill.is_called(name));
        let only = |name: &str| self.plugin_called(name).map(std::slice::from_ref);
        match self.spec.under_test.as_ref().map(|name| name.trim()) {
            _ if self.rules_under_test().is_some() => &[],
            Some(name) if is_skill(name) => &[],
            Some(name) => only(name).unwrap_or_default(),
            None if let Some(plugin) = only(&self.spec.name) => plugin,
            None if is_skill(&self.spec.name) || !self.spec.skills.is_empty() => &[],
            None => &self.plugins[..self.plugins.len() - self.dependencies],
        }
    }

    /// The one that `under_test:` names, else the one named like the spec, else the first. Of a plugin under test,
    /// it is its only skill, or the one named like it.
    pub fn skill_under_test(&self) -> Option<&Skill> {
        match self.plugins_under_test() {
            _ if self.rules_under_test().is_some() => None,
            [] => {
                let name = self.spec.under_test.as_ref().map_or(self.spec.name.as_str(), |name| name.trim());
                self.skills.iter().find(|skill| skill.is_called(name)).or(self.skills.first())
            }
            [plugin] => {
                let is_meant = |skill: &&Skill| plugin.skills.len() == 1 || **skill.name() == plugin.name;
                self.skills.iter().filter(|skill| skill.is_in(&plugin.name)).find(is_meant)
            }
            _ => None,
        }
    }

    /// Whether the spec tests several skills alike, so that a task with no `activates` could be for any of them.
    pub fn has_shared_tasks(&self) -> bool {
        let is_named = self.spec.under_test.is_some() || self.skills.iter().any(|it| it.is_called(&self.spec.name));
        let is_whole_plugin = self.plugins_under_test().iter().any(|plugin| plugin.skills.len() > 1);
        is_whole_plugin || (self.spec.skills.len() > 1 && !is_named && self.rules.is_none())
    }

    /// The folders of the skill under test, and of the skills of the plugins under test.
    pub fn tested_folders(&self) -> impl Iterator<Item = &PathBuf> {
        let of_plugins = self.plugins_under_test().iter().flat_map(|plugin| &plugin.skills);
        self.skill_under_test().into_iter().chain(of_plugins).map(|skill| &skill.folder)
    }

    /// Why there is no skill under test.
    pub fn why_no_skill(&self) -> String {
        match self.plugins_under_test() {
            _ if let Some(rules) = self.rules_under_test() => {
                format!("the spec tests {}, which is no skill", rules.name)
            }
            [plugin] if !plugin.skills.is_empty() => {
                format!("the plugin `{}` has several skills, and `under_test:` names none", plugin.name)
            }
            [_, _, ..] => "the spec has several plugins, and `under_test:` names no skill".to_owned(),
            _ => "the spec has no skill".to_owned(),
        }
    }

    /// The plugins under test, or the one that the skill under test is in.
    pub fn plugins_of_subject(&self) -> &[Arc<Plugin>] {
        let of_skill = || self.plugin_called(&self.skill_under_test()?.plugin.as_ref()?.plugin);
        match self.plugins_under_test() {
            [] => of_skill().map_or(&[], std::slice::from_ref),
            plugins => plugins,
        }
    }

    /// What `--control` leaves out.
    pub fn subject(&self) -> Option<Subject> {
        match (self.rules_under_test(), self.plugins_under_test()) {
            (Some(rules), _) => Some(Subject::Rules(rules.clone())),
            (None, []) => self.skill_under_test().cloned().map(Subject::Skill),
            (None, plugins) => Some(Subject::Plugins(plugins.to_vec())),
        }
    }

    /// The skill or the rules file whose text `--each-section` and `tune` change.
    pub fn subject_with_body(&self) -> Option<Subject> {
        let skill = self.skill_under_test().cloned().map(Subject::Skill);
        skill.or_else(|| self.rules_under_test().cloned().map(Subject::Rules))
    }

    /// The name of the subject or, if there is none, of the spec.
    pub fn name(&self) -> String {
        self.subject().map_or_else(|| self.spec.name.clone(), |subject| subject.name())
    }

    /// The name under which its runs are saved, and the path of the spec that they record.
    pub fn saved_as(&self, store: &Store) -> (String, Option<PathBuf>) {
        match self.decay {
            Some(_) => (format!("{}.decay", self.name()), None),
            None if self.shows_answers => (format!("{}.prompts", self.name()), None),
            None => (self.spec.name.clone(), Some(store.spec_path(&self.spec.path))),
        }
    }

    /// Replaces its tasks with `prompts`, for each of which the skill under test must load.
    pub fn use_prompts(&mut self, prompts: &[String]) {
        let skill = self.skill_under_test().map(|skill| skill.name().to_string());
        let task = |(number, prompt): (usize, &String)| {
            let task = self.spec.task_of_prompt(number, prompt);
            let must = skill.clone().map(|skill| vec![task.prompt.place.holding(skill)]);
            Task { activates: must.map(|must| Activates { must, never: Some(Vec::new()) }), ..task }
        };
        self.spec.tasks = (1..).zip(prompts).map(task).collect();
        (self.spec.drafted_by, self.shows_answers) = (None, true);
    }

    /// If it is a project's rules file with no spec, has it start from that project's latest commit, and gives that.
    pub fn start_from_project_of_rules(&mut self) -> Option<&Commit> {
        let file = &self.rules.as_ref().filter(|it| self.spec.rules.is_none() && rules::has_rules_name(&it.path))?.path;
        let tree = WorkTree::around(&host::folder_of(file))?;
        let commit = Commit::local(&tree, tree.resolve("HEAD").ok()?);
        let repo = Repo::Local { folder: tree.top, reference: "HEAD".to_owned() };
        self.spec.repo = Some(Place::new(&Source::new(file, String::new()), 0..0).holding(repo.clone()));
        Some(self.commits.entry(repo).or_insert(commit))
    }

    /// Whether its tasks come from the command line, and so have no names of their own.
    pub fn has_bare_prompts(&self) -> bool {
        self.shows_answers || self.decay.as_ref().is_some_and(|decay| !decay.is_from_spec)
    }

    pub fn commit(&self, repo: &Repo) -> Result<&Commit> {
        self.commits.get(repo).ok_or_else(|| Error::input("the task's `repo` has not been fetched"))
    }

    /// Whether the attempts at `task` need a judge.
    pub fn is_judged(&self, task: &Task) -> bool {
        self.decay.is_some() || !task.expect.is_empty()
    }

    /// Has the tasks call each skill by the one name that a run records, whichever of its names they were written with.
    pub fn use_own_names(&mut self) {
        let written = self.spec.tasks.iter_mut().flat_map(|task| &mut task.activates);
        for name in written.flat_map(|activates| activates.must.iter_mut().chain(activates.never.iter_mut().flatten()))
        {
            if let Some(skill) = self.skills.iter().find(|skill| skill.is_called(name)) {
                name.value = skill.name().to_string();
            }
        }
    }

    /// Where the spec says that `skill` is.
    pub fn source_of(&self, skill: &Skill) -> Option<&Located<SkillSource>> {
        self.spec.skills.get(self.skills.iter().position(|other| other.name() == skill.name())?)
    }

    /// Checks the tasks against the skills. While one of those is missing, a wrong name cannot be told.
    pub fn check_tasks(&self, problems: &mut Problems) {
        super::handed::warn(self, problems);
        if self.is_partial {
            return;
        }
        let commands = self.plugins.iter().flat_map(|plugin| &plugin.commands).map(|command| command.name.as_str());
        let declared: Vec<&str> = self.all_skills().map(|skill| &**skill.name()).chain(commands).collect();
        let is_invocable = |name: &str| declared.contains(&name) || self.skill_called(name).is_some();
        if let Some(name) = &self.spec.under_test
            && self.plugins_under_test().is_empty()
            && self.rules_under_test().is_none()
            && !self.skills.iter().any(|skill| skill.is_called(name.trim()))
        {
            let hint = text::suggest(name, &declared[..self.skills.len()], "declared skills");
            problems.error(&name.place, format!("`{}` is not a declared skill", name.value)).hint(hint);
        }
        for task in &self.spec.tasks {
            spec::lint::user_only_skills(task, self.all_skills(), problems);
            let named = task.activates.iter().flat_map(Activates::names);
            for name in named.filter(|name| !declared.contains(&name.as_str())) {
                problems.error(&name.place, format!("`{}` is not a declared skill", name.value)).hint(text::suggest(
                    name,
                    &declared,
                    "declared skills",
                ));
            }
            if let Some((name, _)) = transcript::invocation(&task.prompt).filter(|(name, _)| !is_invocable(name)) {
                self.check_unknown_invocation(name, task, &declared, problems);
            }
            let mut warn = |what: &str, name: &str, hint: &str| {
                let message = format!("{what} /{name}, which is not a declared skill");
                problems.warn(Rule::UndeclaredInvocation, &task.name.place, message).hint(hint);
            };
            let planted = task.history.iter().flat_map(|history| &history.turns).filter_map(Planted::invocation);
            for (name, _) in planted.filter(|(name, _)| self.skill_called(name).is_none()) {
                warn("the history invokes", name, "it stays plain text");
            }
            for (name, _) in task.later.replies.iter().filter_map(|reply| transcript::invocation(reply)) {
                if name != "compact" && !is_invocable(name) {
                    let hint = "a CLI may take it for a command of its own, and ask no model; put a word in front";
                    warn("a reply starts with", name, hint);
                }
            }
        }
    }

    /// The prompt of `task` starts with `/name`, which is none of the `declared` skills.
    fn check_unknown_invocation(&self, name: &str, task: &Task, declared: &[&str], problems: &mut Problems) {
        let may_bring_skills = !task.files.is_empty()
            || task.setup.is_some()
            || task.scaffold.is_some()
            || self.spec.user_customizations == Some(true);
        let wants_a_skill = task.activates.as_ref().is_some_and(|activates| !activates.must.is_empty());
        let is_a_slip = declared.iter().any(|other| strsim::damerau_levenshtein(name, other) <= 1);
        let is_a_path = Path::new("/").join(name).is_dir();
        if !is_a_path && (is_a_slip || wants_a_skill && !may_bring_skills) {
            let hint = text::suggest(name, declared, "declared skills");
            problems
                .error(&task.prompt.place, format!("the prompt invokes /{name}, which is not installed"))
                .hint(hint);
        }
    }
}
