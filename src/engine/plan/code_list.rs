//! All the code that a command would execute for its specs, skills and plugins.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::suite::Suite;
use super::{Experiment, secrets};
use crate::agent::{Installation, backend};
use crate::base::host;
use crate::base::redact::Redactor;
use crate::input::code::{self, Code, CodeKind};
use crate::input::mcp::Servers;
use crate::input::plugin::{self, Plugin};
use crate::input::skill::{FrontMatter, Skill};
use crate::input::spec::{Assert, Fixture, Task};
use crate::sys::tree::Tree;

/// Where some agent looks in its workdir for hooks, servers, or skills that may have code of their own.
pub const PROJECT_SETTINGS: [&str; 17] = [
    ".agents/skills",
    ".claude/agents",
    ".claude/commands",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/skills",
    ".clinerules/hooks",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".git/hooks",
    ".github/hooks",
    ".github/mcp.json",
    ".mcp.json",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
];

/// Each distinct piece of code once, in the order of the kinds, and with its secrets redacted.
#[derive(Default, Serialize)]
pub struct CodeList(pub Vec<ListedCode>);

#[derive(Serialize)]
pub struct ListedCode {
    pub kind: CodeKind,
    pub outside_sandbox: bool,
    pub code: String,
    pub sources: Vec<CodeSource>,
}

/// A place that asks for some code to be run.
#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct CodeSource {
    pub file: String,
    pub name: Option<String>,
}

impl CodeList {
    /// What the arms would execute, under the flags that they were planned with.
    pub fn of_experiments(experiments: &[&Experiment]) -> Self {
        let mut search = Search::default();
        for experiment in experiments {
            search.redactor.merge(&experiment.services.redactor);
            for arm in &experiment.arms {
                let Installation { skills, plugins, servers, extra_path, .. } = &arm.installation;
                for task in &arm.tasks {
                    search.add_task(&task.loaded.task, task.extras.scaffold.as_deref(), &arm.spec_path);
                    for path in task.loaded.workdir.iter().flat_map(|workdir| &workdir.project_settings) {
                        search.found.push(Code::new(
                            CodeKind::ProjectSettings,
                            path,
                            &arm.spec_path,
                            &task.loaded.task.name,
                        ));
                    }
                }
                search.add_tools(servers, extra_path, plugins, &arm.spec_path);
                search.add_skills(skills);
                if arm.agent.engine.backend.loads_plugins() {
                    search.add_plugins(plugins);
                }
            }
        }
        search.into_list()
    }

    /// What could be executed under any flags, for `suites` and for the skills and plugins of `installation`.
    pub async fn of_collection(suites: &[Suite], installation: &Installation) -> Self {
        let redactor = Redactor::default();
        secrets::learn(suites, &[installation], &redactor).await;
        let mut search = Search { redactor, ..Search::default() };
        for Suite { spec, skills, plugins, .. } in suites {
            for task in &spec.tasks {
                search.add_task(task, task.scaffold.as_deref(), &spec.path);
            }
            secrets::learn_declared(&spec.sandbox.env, &search.redactor);
            search.add_tools(&spec.mcp, &spec.sandbox.extra_path, plugins, &spec.path);
            search.add_skills(skills);
        }
        search.add_skills(&installation.skills);
        for plugin in suites.iter().flat_map(|suite| &suite.plugins).chain(&installation.plugins) {
            let plugins = std::slice::from_ref(plugin);
            search.add_tools(&plugin.servers, &[], plugins, &plugin.folder);
            search.add_plugins(plugins);
        }
        search.into_list()
    }
}

/// The code that was found so far. Many arms may share a skill, a plugin or a task's files, and each is read once.
#[derive(Default)]
struct Search {
    found: Vec<Code>,
    redactor: Redactor,
    skills: HashSet<*const FrontMatter>,
    plugins: HashSet<*const Plugin>,
    settings: IndexMap<Fixture, BTreeSet<&'static str>>,
}

impl Search {
    fn add_task(&mut self, task: &Task, scaffold: Option<&Path>, spec: &Path) {
        let mut add = |kind, text: &str| self.found.push(Code::new(kind, text, spec, &task.name));
        if let Some(script) = scaffold {
            add(CodeKind::Scaffold, &host::shown(script));
        }
        for (kind, script) in [
            (CodeKind::Prepare, &task.prepare),
            (CodeKind::Setup, &task.setup),
            (CodeKind::Cleanup, &task.cleanup),
            (CodeKind::Render, &task.render),
        ] {
            script.iter().for_each(|script| add(kind, script));
        }
        task.check_commands().for_each(|command| add(CodeKind::Check, command));
        match &task.assert {
            Some(Assert::Inline(code)) => add(CodeKind::Assert, code),
            Some(Assert::Python(path, _) | Assert::Executable(path)) => add(CodeKind::Assert, &host::shown(path)),
            None => {}
        }
        for fixture in &task.files {
            for path in self.settings.entry(fixture.clone()).or_insert_with(|| settings_among(fixture)).iter() {
                add(CodeKind::ProjectSettings, path);
            }
        }
    }

    /// Each of `servers` belongs to one of `plugins`, or else to the spec.
    fn add_tools(&mut self, servers: &Servers, extra_path: &[PathBuf], plugins: &[Arc<Plugin>], spec: &Path) {
        for (full_name, server) in servers {
            let (owner, name) = plugin::servers::split_name(full_name).unwrap_or(("", full_name));
            let file = plugins.iter().find(|plugin| plugin.name == owner).map_or(spec, |plugin| &plugin.folder);
            for command in code::commands_at_top(&serde_json::json!(server)) {
                self.found.push(Code::new(CodeKind::McpServer, &command, file, name));
            }
        }
        self.found.extend(extra_path.iter().map(|folder| Code::new(CodeKind::OnPath, &host::shown(folder), spec, "")));
    }

    fn add_skills(&mut self, skills: &[Skill]) {
        for skill in skills.iter().filter(|skill| self.skills.insert(Arc::as_ptr(&skill.front))) {
            self.found.extend(skill.code());
        }
    }

    fn add_plugins(&mut self, plugins: &[Arc<Plugin>]) {
        for plugin in plugins.iter().filter(|plugin| self.plugins.insert(Arc::as_ptr(plugin))) {
            self.found.extend_from_slice(&plugin.code);
        }
    }

    fn into_list(mut self) -> CodeList {
        self.found.sort_by_key(|code| code.kind);
        self.found.iter().for_each(|code| code.learn_secrets(&self.redactor));
        let mut alike = IndexMap::<_, IndexSet<_>>::new();
        for Code { kind, text, file, name } in self.found {
            let name = (!name.is_empty()).then(|| self.redactor.cleaned(name));
            let source = CodeSource { file: host::shown(&host::tidy(&host::absolute(&file))), name };
            alike.entry((kind, text)).or_default().insert(source);
        }
        let listed = alike.into_iter().map(|((kind, text), sources)| ListedCode {
            kind,
            outside_sandbox: kind.is_outside_sandbox(),
            code: code::redacted(&text, &self.redactor),
            sources: sources.into_iter().collect(),
        });
        CodeList(listed.collect())
    }
}

/// The [`PROJECT_SETTINGS`] that `fixture` puts in the workdir. A fixture that cannot be listed stops any run.
fn settings_among(fixture: &Fixture) -> BTreeSet<&'static str> {
    let Tree { listing, texts, links } = Fixture::tree([fixture]).unwrap_or_default();
    let mut names: Vec<_> = listing.files.into_iter().map(|file| file.name).collect();
    names.extend(texts.into_iter().map(|(name, _)| name).chain(links.into_iter().map(|(name, _)| name)));
    // Every repository has git's samples of hooks.
    names.retain(|name| name.extension().is_none_or(|extension| extension != "sample"));
    project_settings(&names)
}

/// The [`PROJECT_SETTINGS`], and the folders of profiles, that a workdir has if it has the files at `names`.
pub fn project_settings(names: &[PathBuf]) -> BTreeSet<&'static str> {
    let is_there =
        |settings: &&str| names.iter().any(|name| name.strip_prefix(".").unwrap_or(name).starts_with(settings));
    PROJECT_SETTINGS.into_iter().chain(backend::profile_folders()).filter(is_there).collect()
}
