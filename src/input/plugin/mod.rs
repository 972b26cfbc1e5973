//! A Claude Code plugin: skills that are shipped together with hooks, commands, agents and MCP servers.

mod code;
mod entry;
mod files;
mod hooks;
pub mod manifest;
pub mod packages;
pub mod servers;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use crate::base::diagnostic::Problems;
use crate::base::{digest, json, text};
use crate::input::code::Code;
use crate::input::mcp::Servers;
use crate::input::skill::{self, Declaration, Membership, Origin, Skill, UNDECLARED};
use crate::input::variables::PLUGIN_VARIABLES;
use crate::sys::bundle::{Bundle, File};
use manifest::{Manifest, SkillFolder};

/// The folder under an attempt's home that holds the copies of plugins.
pub const PLUGINS_ROOT: &str = ".plugins";

#[derive(Debug)]
pub struct Plugin {
    pub name: String,
    /// The plugin's folder, with links resolved.
    pub folder: PathBuf,
    pub declared_in: PathBuf,
    pub origin: Origin,
    /// The plugin's files, except its skills' files, so that each skill can be left out or replaced.
    pub files: Bundle,
    /// The paths on disk of `files`, with links resolved.
    pub sources: BTreeSet<PathBuf>,
    pub skills: Vec<Skill>,
    pub commands: Vec<PluginCommand>,
    pub servers: Servers,
    /// What it has Claude Code execute, apart from its skills and its servers.
    pub code: Vec<Code>,
    /// In words, the parts that only Claude Code loads.
    pub other_parts: Vec<String>,
}

/// A slash command of a plugin. Claude Code offers it to the model as it does a skill.
#[derive(Debug)]
pub struct PluginCommand {
    /// The command's name, with the plugin's name in front.
    pub name: String,
    pub body: Arc<str>,
}

/// How a flag, a spec or a saved run tells the plugin `name` from a skill.
pub fn label(name: &str) -> String {
    format!("plugin:{name}")
}

/// The name of the plugin, if `text` was made by [`label`].
pub fn labelled(text: &str) -> Option<&str> {
    text.strip_prefix("plugin:")
}

impl Plugin {
    /// Loads the plugin of `manifest`.
    pub fn load(manifest: &Manifest, declared: &Declaration, problems: &mut Problems) -> Option<Self> {
        problems.absorb(declared.place, manifest.check())?;
        for path in [manifest.hook_files(), manifest.server_files()].concat() {
            json::check_object(&manifest.folder.join(path), problems)?;
        }
        hooks::check(manifest, problems);
        let mut key = declared.key.clone();
        key.files.push(manifest.cases_folder());
        let folders = manifest.skill_folders();
        let declared = declared.with_key(&key);
        let skills: Vec<_> = folders.iter().map(|folder| load_skill(manifest, folder, &declared, problems)).collect();
        let (files, sources) = problems.absorb(declared.place, files::read(manifest, &folders, &declared))?;
        let commands = commands(manifest, &files);
        Some(Self {
            name: manifest.name.clone(),
            folder: manifest.folder.clone(),
            declared_in: manifest.declared_in.clone(),
            servers: problems.absorb(declared.place, servers::read(manifest))?,
            code: code::read(manifest, &files, problems),
            other_parts: other_parts(manifest, &files, commands.len()),
            skills: skills.into_iter().collect::<Option<_>>()?,
            origin: declared.origin.clone(),
            files,
            sources,
            commands,
        })
    }

    /// A digest of the plugin's files and of where its skills are. It excludes the skills' own files.
    pub fn digest(&self) -> String {
        let places: Vec<_> = self.skills.iter().filter_map(|skill| Some(&skill.plugin.as_ref()?.place)).collect();
        digest::short(&json!([
            self.files.digest(),
            places.iter().map(|place| place.to_string_lossy()).collect::<Vec<_>>()
        ]))
    }

    pub fn has_skill_at(&self, folder: &Path) -> bool {
        self.skills.iter().any(|skill| skill.folder == folder)
    }

    /// Where its files and those of its skills are.
    pub fn all_sources(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().chain(self.skills.iter().flat_map(|skill| skill.sources.iter()))
    }
}

/// `text` with the [`PLUGIN_VARIABLES`] as they are for the copy of `plugin` under `home`.
pub fn fill_in(text: &str, plugin: &str, home: &Path) -> String {
    let [root, data] = folders(plugin, home).map(|folder| folder.display().to_string());
    text.replace(PLUGIN_VARIABLES[0], &root).replace(PLUGIN_VARIABLES[1], &data)
}

/// Where the copy of `plugin` is under `home`, and where Claude Code has it keep its data.
pub fn folders(plugin: &str, home: &Path) -> [PathBuf; 2] {
    [home.join(PLUGINS_ROOT).join(plugin), home.join(format!(".claude/plugins/data/{plugin}-inline"))]
}

/// The one skill of a plugin that is in `folder`, without the rest.
pub fn load_skill_at(manifest: &Manifest, folder: &Path, problems: &mut Problems) -> Option<Skill> {
    load_skill(manifest, &manifest.skill_at(folder)?, &UNDECLARED, problems)
}

fn load_skill(
    manifest: &Manifest,
    folder: &SkillFolder,
    declared: &Declaration,
    problems: &mut Problems,
) -> Option<Skill> {
    let SkillFolder { place, gives_name } = folder;
    let skill = declared.skill_in_plugin(&manifest.folder.join(place), problems)?;
    let full_name = format!("{}:{}", manifest.name, skill.name());
    let id = match place.file_name().filter(|_| *gives_name) {
        Some(folder) => format!("{}:{}", manifest.name, folder.display()),
        None => full_name.clone(),
    };
    let membership = Membership { plugin: manifest.name.clone(), place: place.clone(), id, full_name };
    Some(skill.with_plugin(Some(Arc::new(membership)))).inspect(|skill| skill::lint::skill(skill, problems))
}

/// The Markdown files under the paths that `key` lists, or else under the folder of that name. Each comes with its
/// path from there, and with its path in the plugin.
fn documents<'a>(manifest: &Manifest, key: &str, files: &'a Bundle) -> Vec<(&'a Path, &'a PathBuf, &'a File)> {
    let roots = if manifest.keys.contains_key(key) { manifest.paths(key) } else { vec![key.into()] };
    let mut found = Vec::new();
    for (path, file) in files.files.iter().filter(|(path, _)| skill::is_markdown(path)) {
        let base = roots
            .iter()
            .find_map(|root| if root == path { root.parent() } else { path.starts_with(root).then_some(root) });
        found.extend(base.and_then(|base| path.strip_prefix(base).ok()).map(|name| (name, path, file)));
    }
    found
}

fn commands(manifest: &Manifest, files: &Bundle) -> Vec<PluginCommand> {
    let command = |(path, _, file): (&Path, _, &File)| PluginCommand {
        name: format!("{}:{}", manifest.name, path.with_extension("").to_string_lossy().replace('/', ":")),
        body: skill::body_of(&String::from_utf8_lossy(&file.bytes)).into(),
    };
    documents(manifest, "commands", files).into_iter().map(command).collect()
}

fn other_parts(manifest: &Manifest, files: &Bundle, commands: usize) -> Vec<String> {
    let mut parts = Vec::new();
    if manifest.keys.contains_key("hooks") || !manifest.hook_files().is_empty() {
        parts.push("hooks".to_owned());
    }
    for (count, noun) in [(commands, "command"), (documents(manifest, "agents", files).len(), "agent")] {
        parts.extend((count > 0).then(|| text::count(count, noun)));
    }
    for (path, part) in
        [("bin", "programs in bin/"), (".lsp.json", "language servers"), ("output-styles", "output styles")]
    {
        parts.extend(files.files.keys().any(|file| file.starts_with(path)).then(|| part.to_owned()));
    }
    parts
}
