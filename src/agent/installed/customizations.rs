//! The user's own skills, rules, plugins, settings and MCP servers, for a run that asks for them.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::agent::backend::{Backend, OwnSetup};
use crate::base::diagnostic::Problems;
use crate::base::events::Events;
use crate::base::redact::{Context, Redactor};
use crate::base::{Result, digest, host};
use crate::input::plugin;
use crate::input::skill::{SKILL_FILE, Skill, UNDECLARED};
use crate::sys::bundle::Bundle;

#[derive(Default)]
pub struct Customizations {
    pub setup: OwnSetup,
    /// The files to copy, by their paths under the home.
    pub files: Bundle,
    /// The user's skills, each with the name by which the agent knows it.
    pub skills: Vec<(String, Skill)>,
    /// What was found, as `skill:NAME`, `plugin:NAME`, `rules:FILE`, `settings:FILE` and `mcp:NAME`.
    pub loaded: Vec<String>,
}

fn skills_in(root: &Path, events: &Events) -> Vec<Skill> {
    let mut folders: Vec<PathBuf> = host::entries(root).collect();
    folders.sort();
    let load = |folder: &PathBuf| {
        let mut problems = Problems::default();
        let skill = Skill::load(folder, &UNDECLARED, &mut problems);
        if let (None, [first, ..]) = (&skill, &problems.sorted()[..]) {
            events.warn(format!("your skill in {} is left out: {}", folder.display(), first.message));
        }
        skill
    };
    folders.iter().filter(|folder| folder.join(SKILL_FILE).is_file()).filter_map(load).collect()
}

impl Customizations {
    /// Reads the user's setup. It leaves out what has a name among `skills` or `servers`, which belongs to the spec
    /// even if it is ablated. A plugin is left out if its label is among `skills`.
    pub fn gather(
        backend: &dyn Backend,
        skills: &[String],
        servers: &[String],
        redactor: &Redactor,
        events: &Events,
    ) -> Result<Self> {
        let mut setup = backend.own_setup()?;
        setup.servers.retain(|name, _| !servers.contains(name));
        setup.plugins.retain(|(name, _)| !skills.contains(&plugin::label(name)));
        let mut own = Self::default();

        for skill in backend.skill_places().user_roots().flat_map(|root| skills_in(root, events)) {
            let name = skill.name().to_string();
            let mut taken = skills.iter().chain(own.skills.iter().map(|(name, _)| name));
            if !taken.any(|taken| taken.eq_ignore_ascii_case(&name)) {
                own.files.insert_at(&Path::new(backend.facts().skills_root).join(&name), &skill.files);
                own.loaded.push(format!("skill:{name}"));
                own.skills.push((name, skill));
            }
        }
        for (plugin, folder) in &setup.plugins {
            let files = Bundle::read(folder, Path::new(""), |relative, _| Ok(!relative.ends_with(".git")))?;
            own.files.insert_at(&Path::new("plugins").join(plugin), &files);
            own.loaded.push(plugin::label(plugin));
            let skills = skills_in(&folder.join("skills"), events).into_iter();
            own.skills.extend(skills.map(|skill| (format!("{plugin}:{}", skill.name()), skill)));
        }
        if let Some((file, place)) = setup.rules.as_ref().filter(|(file, _)| file.is_file()) {
            own.files.insert_at(Path::new(""), &Bundle::read(file, Path::new(place), |_, _| Ok(true))?);
            own.loaded.push(format!("rules:{}", file.file_name().unwrap_or_default().display()));
        }
        if let Some((file, settings)) = &setup.settings {
            redactor.learn_json(settings);
            redactor.scan(&settings.to_string(), Context::Settings);
            own.loaded.push(format!("settings:{file}"));
        }
        for (name, server) in &setup.servers {
            redactor.learn_json(server);
            redactor.scan(&server.to_string(), Context::Settings);
            own.loaded.push(format!("mcp:{name}"));
        }
        own.files.learn_secrets(redactor);
        own.loaded.sort();
        Ok(Self { setup, ..own })
    }

    pub fn digest(&self) -> String {
        digest::short(&json!([self.files.digest(), self.setup.settings, self.setup.servers]))
    }
}
