//! What `plugin.json` and `marketplace.json` say of the plugins in a folder.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::entry::{self, Combined};
use crate::base::json::read_object;
use crate::base::{Blamed, Error, Result, host, text};
use crate::input::skill::SKILL_FILE;

pub const MANIFEST_FILE: &str = ".claude-plugin/plugin.json";
pub const MARKETPLACE_FILE: &str = ".claude-plugin/marketplace.json";

/// With one of these, a folder is a plugin even without a manifest.
const PARTS: [&str; 6] = ["skills", SKILL_FILE, "commands", "agents", "hooks/hooks.json", ".mcp.json"];
/// The keys that say where its parts are.
const PATH_KEYS: [&str; 5] = ["skills", "commands", "agents", "hooks", "mcpServers"];

#[derive(Clone, Debug)]
pub struct Manifest {
    pub name: String,
    /// The plugin's folder, with links resolved.
    pub folder: PathBuf,
    /// The folder that declares it: its own, or that of its marketplace.
    pub declared_in: PathBuf,
    pub keys: Map<String, Value>,
    /// Whether `skills` lists all its skills. A marketplace may make several plugins of one folder that way.
    lists_all_skills: bool,
    /// The events for which the marketplace's hooks replace the plugin's own.
    pub(super) replaced_events: Vec<String>,
    is_in_conflict: bool,
}

/// Where a plugin has a skill.
pub struct SkillFolder {
    /// The skill's folder, relative to the plugin's.
    pub place: PathBuf,
    /// Whether Claude Code names the skill after this folder, and not after its `name`.
    pub gives_name: bool,
}

/// The plugins of one folder.
#[derive(Default)]
pub struct Catalogue {
    pub plugins: Vec<Manifest>,
    /// The names of a marketplace's plugins that are kept somewhere else.
    pub remote: Vec<String>,
}

/// Whether `folder` declares itself a plugin or a marketplace.
pub fn is_declared(folder: &Path) -> bool {
    [MANIFEST_FILE, MARKETPLACE_FILE].iter().any(|file| folder.join(file).is_file())
}

/// The folder that `path` means, which may be a manifest or the folder that holds one.
pub fn folder_meant(path: &Path) -> &Path {
    match path.ancestors().take(2).find(|part| part.ends_with(".claude-plugin")).and_then(Path::parent) {
        Some(folder) if folder == "" => Path::new("."),
        folder => folder.unwrap_or(path),
    }
}

impl Catalogue {
    /// The plugin that `folder` is, and those that it lists as a marketplace.
    pub fn of(folder: &Path) -> Result<Self> {
        let (folder, mut catalogue) = (host::real(folder), Self::default());
        let marketplace = folder.join(MARKETPLACE_FILE);
        if marketplace.is_file() {
            catalogue.add_entries(&folder, &Value::Object(read_object(&marketplace)?))?;
        }
        let is_listed = catalogue.plugins.iter().any(|plugin| plugin.folder == folder);
        let has_parts = PARTS.iter().any(|part| folder.join(part).exists());
        if !is_listed && (folder.join(MANIFEST_FILE).is_file() || (has_parts && !marketplace.is_file())) {
            let name = host::file_name(&folder);
            catalogue.plugins.push(Manifest::read(&folder, Map::from_iter([("name".into(), name.into())]))?);
        }
        Ok(catalogue)
    }

    fn add_entries(&mut self, folder: &Path, marketplace: &Value) -> Result<()> {
        let shown = host::shown(&folder.join(MARKETPLACE_FILE));
        let entries = marketplace["plugins"].as_array().ok_or("it has no list of `plugins`").bad_input(&shown)?;
        for entry in entries {
            let name = entry["name"].as_str().ok_or("a plugin has no `name`").bad_input(&shown)?;
            let Some(source) = entry["source"].as_str() else {
                self.remote.push(name.to_owned());
                continue;
            };
            let root = marketplace["metadata"]["pluginRoot"].as_str().filter(|_| !source.starts_with('.'));
            let place = Path::new(root.unwrap_or_default()).join(source);
            if !host::stays_inside(&place) || !folder.join(&place).is_dir() {
                let why = format!("the `source` of `{name}`, {source}, is no folder inside the marketplace");
                return Err(Error::input(format!("{shown}: {why}")));
            }
            let keys = entry.as_object().cloned().unwrap_or_default();
            let mut plugin = Manifest::read(&host::real(&folder.join(place)), keys)?;
            plugin.lists_all_skills = plugin.folder == folder && entry.get("skills").is_some();
            self.plugins.push(Manifest { declared_in: folder.to_owned(), ..plugin });
        }
        Ok(())
    }
}

impl Manifest {
    /// The plugin's own manifest, together with its marketplace's `entry`.
    fn read(folder: &Path, entry: Map<String, Value>) -> Result<Self> {
        let file = folder.join(MANIFEST_FILE);
        let own = file.is_file().then(|| read_object(&file)).transpose()?;
        let Combined { keys, replaced_events, is_in_conflict } = entry::combine(entry, own, folder);
        let name = keys.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
        let is_unfit = |c: char| c.is_control() || c.is_whitespace() || matches!(c, '/' | '\\' | ':');
        if matches!(&*name, "" | "." | "..") || name.contains(is_unfit) || name.len() > 255 {
            let name = text::excerpt(&keys.get("name").unwrap_or_default().to_string(), 80);
            return Err(Error::input(format!("{}: a plugin cannot be called {name}", host::shown(folder)))
                .hint(format!("give it a `name` of letters, digits and hyphens in {MANIFEST_FILE}")));
        }
        let (folder, declared_in) = (folder.to_owned(), folder.to_owned());
        Ok(Self { name, folder, declared_in, keys, lists_all_skills: false, replaced_events, is_in_conflict })
    }

    /// The plugin `name` that Claude Code has copied to `folder`, with the `declarations` of its marketplace's entry.
    pub fn installed(folder: &Path, name: &str, declarations: &Value) -> Result<Self> {
        let listed = folder.join(MARKETPLACE_FILE).is_file().then(|| Catalogue::of(folder).ok()).flatten();
        let mut entry = declarations.as_object().cloned().unwrap_or_default();
        entry.insert("name".into(), name.into());
        let listed = listed.unwrap_or_default().plugins.into_iter().find(|plugin| plugin.name == name);
        listed.map_or_else(|| Self::read(folder, entry), Ok)
    }

    /// The names of the plugins that it depends on, without those of their marketplaces.
    pub fn dependency_names(&self) -> Vec<&str> {
        let written = self.entries("dependencies").iter().filter_map(|it| it.as_str().or(it["name"].as_str()));
        written.filter_map(|name| name.split('@').next()).collect()
    }

    /// The plugin's dependencies that are in its own marketplace.
    pub fn dependencies(&self) -> Vec<Self> {
        let names = self.dependency_names();
        let marketplaces = self.declared_in.ancestors().filter(|folder| folder.join(MARKETPLACE_FILE).is_file());
        let mut listed = marketplaces.filter(|_| !names.is_empty()).filter_map(|folder| Catalogue::of(folder).ok());
        let own = listed.find(|catalogue| catalogue.plugins.iter().any(|plugin| plugin.folder == self.folder));
        own.unwrap_or_default().plugins.into_iter().filter(|plugin| names.contains(&&*plugin.name)).collect()
    }

    /// The plugin that has the skill in the folder `skill`, if one above it in the same repository says so.
    pub fn around(skill: &Path) -> Option<Self> {
        for folder in skill.ancestors() {
            let plugins = is_declared(folder).then(|| Catalogue::of(folder).ok()).flatten().unwrap_or_default().plugins;
            if let Some(plugin) = plugins.into_iter().find(|plugin| plugin.skill_at(skill).is_some()) {
                return Some(plugin);
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        None
    }

    /// Gives another name to a plugin that has only its folder's, which is the wrong one in a checkout or a copy.
    pub fn name_if_unnamed(&mut self, name: &str) {
        if !is_declared(&self.declared_in) {
            self.rename(name);
        }
    }

    pub fn rename(&mut self, name: &str) {
        name.clone_into(&mut self.name);
        self.keys.insert("name".into(), name.into());
    }

    /// An entry of `plugins:` that means this plugin alone, in a spec that stands in `folder`.
    pub fn entry_from(&self, folder: &Path) -> Value {
        let is_own = self.folder.join(MANIFEST_FILE).is_file() && !self.folder.join(MARKETPLACE_FILE).is_file();
        let has_all_keys = read_object(&self.folder.join(MANIFEST_FILE))
            .is_ok_and(|own| PATH_KEYS.iter().chain(&["dependencies"]).all(|key| own.get(*key) == self.keys.get(*key)));
        if (is_own && has_all_keys) || !is_declared(&self.declared_in) {
            json!(host::written_from(folder, &self.folder))
        } else {
            json!({ "path": host::written_from(folder, &self.declared_in), "name": self.name })
        }
    }

    /// The plugin's skill in `folder`, whose links must be resolved.
    pub fn skill_at(&self, folder: &Path) -> Option<SkillFolder> {
        self.skill_folders().into_iter().find(|skill| host::real(&self.folder.join(&skill.place)) == folder)
    }

    /// The value of `key` as a list, which it need not be written as.
    pub fn entries(&self, key: &str) -> &[Value] {
        entry::as_list(self.keys.get(key))
    }

    /// The paths under `key`, from the plugin's folder.
    pub fn paths(&self, key: &str) -> Vec<PathBuf> {
        let written = self.entries(key).iter().filter_map(Value::as_str);
        written.map(|path| Path::new(path).iter().filter(|part| *part != ".").collect()).collect()
    }

    pub fn hook_files(&self) -> Vec<PathBuf> {
        self.files_of("hooks", "hooks/hooks.json")
    }

    pub fn server_files(&self) -> Vec<PathBuf> {
        self.files_of("mcpServers", ".mcp.json")
    }

    /// The files that exist among `usual` and the paths under `key`.
    fn files_of(&self, key: &str, usual: &str) -> Vec<PathBuf> {
        let all = [PathBuf::from(usual)].into_iter().chain(self.paths(key));
        all.filter(|path| self.folder.join(path).is_file()).collect()
    }

    /// Refuses what Claude Code would not load, and a path that leads nowhere or out of the plugin.
    pub fn check(&self) -> Result<()> {
        if self.is_in_conflict {
            let why = "its marketplace lists its parts with `strict: false`, and it has a manifest of its own";
            return Err(Error::input(format!("Claude Code would load nothing of the plugin `{}`: {why}", self.name))
                .hint("remove `strict: false` from the entry, or remove its plugin.json"));
        }
        for key in PATH_KEYS {
            let is_there = |path: &PathBuf| {
                let full = self.folder.join(path);
                host::stays_inside(path) && if key == "skills" { full.is_dir() } else { full.exists() }
            };
            if let Some(path) = self.paths(key).iter().find(|path| !is_there(path)) {
                let (name, path, kind) = (&self.name, path.display(), if key == "skills" { "folder" } else { "file" });
                return Err(Error::input(format!(
                    "the plugin `{name}` lists {path} under `{key}`, and has no such {kind}"
                ))
                .hint("a manifest's paths start with ./ and stay inside the plugin"));
            }
        }
        Ok(())
    }

    pub fn skill_folders(&self) -> Vec<SkillFolder> {
        let usual = (!self.lists_all_skills).then(|| PathBuf::from("skills"));
        let is_skill = |place: &Path| self.folder.join(place).join(SKILL_FILE).is_file();
        let mut folders = Vec::<SkillFolder>::new();
        for root in usual.into_iter().chain(self.paths("skills")) {
            let gives_name = !is_skill(&root);
            let entries = self.folder.join(&root).read_dir().into_iter().flatten().flatten();
            let mut places: Vec<_> = entries.map(|entry| root.join(entry.file_name())).collect();
            places.sort();
            for place in if gives_name { places } else { vec![root] } {
                if is_skill(&place) && !folders.iter().any(|known| known.place == place) {
                    folders.push(SkillFolder { place, gives_name });
                }
            }
        }
        if folders.is_empty() && is_skill(Path::new("")) {
            folders.push(SkillFolder { place: PathBuf::new(), gives_name: false });
        }
        folders
    }

    /// Whether the skill at `place` is another plugin's, although this one would find it.
    pub fn disowns(&self, place: &Path) -> bool {
        self.lists_all_skills && place.parent() == Some(Path::new("skills"))
    }

    /// Where `claude plugin eval` looks for its cases.
    pub fn cases_folder(&self) -> PathBuf {
        let named = self.keys.get("experimental").and_then(|keys| keys["evals"].as_str());
        host::real(&self.folder.join(named.unwrap_or("evals")))
    }
}
