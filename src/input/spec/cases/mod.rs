//! The cases of `claude plugin eval`, as a spec.

mod case;
mod find;
mod graders;
mod task;
mod tree;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Spec;
use crate::base::diagnostic::{Place, Problems, Rule};
use crate::base::yaml::Node;
use crate::base::{Blamed, Result, host};
use crate::input::plugin::manifest::{Catalogue, MANIFEST_FILE, Manifest};
use crate::input::plugin::{self, Plugin};
use crate::input::skill::UNDECLARED;
use case::PluginCase;
use find::Home;
pub use find::{folder_meant, is_case, is_lone_prompt};
use task::Setting;

/// The cases in one folder that make one spec.
pub struct Cases {
    /// What to call the spec.
    pub name: String,
    /// The folder of the cases, as the user named it.
    folder: PathBuf,
    home: Home,
}

/// The folder that stands for the spec of `case`, which a search of `searched` has found. A case that loads plugins of
/// its own choice is a spec by itself. `None` for one that `claude plugin eval` would have to be pointed at.
pub fn spec_of(case: &Path, searched: &Path) -> Option<PathBuf> {
    let home = Home::of(&host::real(case));
    let suite = match case.ancestors().find(|folder| host::real(folder) == home.root) {
        _ if home.holds(searched) => searched,
        Some(root) if home.is_usual => root,
        _ => return None,
    };
    let is_apart = PluginCase::read(case, &mut Problems::default()).is_some_and(|case| has_own_plugins(&case, &home));
    Some(if is_apart { case } else { suite }.to_owned())
}

fn has_own_plugins(case: &PluginCase, home: &Home) -> bool {
    case.plugin_folders(&mut Problems::default()).is_some_and(|folders| {
        let usual: BTreeSet<_> = home.plugins().into_iter().map(|plugin| plugin.folder).collect();
        folders.into_iter().map(|folder| folder.value).collect::<BTreeSet<_>>() != usual
    })
}

impl Cases {
    /// The cases at `path`, which is a suite, a folder inside one or a case's file. Any other path gives `None`.
    pub fn at(path: &Path) -> Option<Self> {
        let folder = find::folder_meant(path);
        let real = Some(host::real(folder)).filter(|folder| folder.is_dir())?;
        let first = find::all_in(&real).into_iter().find(|case| is_case(case))?;
        let home = Some(Home::of(&first)).filter(|home| home.holds(folder))?;
        let mut name = match &home.plugins()[..] {
            [only] if only.folder == home.owner => only.name.clone(),
            _ => home.owner.file_name().map_or("cases".into(), |name| name.to_string_lossy().into_owned()),
        };
        let base = if home.is_usual { &home.root } else { &home.owner };
        for part in real.strip_prefix(base).unwrap_or(Path::new("")) {
            name += &format!("-{}", part.display());
        }
        Some(Self { name, folder: folder.to_owned(), home })
    }

    pub fn read(&self, problems: &mut Problems) -> Option<Spec> {
        let (folder, mut files) = (&self.home.owner, vec![self.home.root.clone()]);
        let root = self.tree(folder, &mut files, problems)?;
        let mut spec = Spec::of_tree(root, self.name.clone(), folder, problems)?;
        spec.parts.extend(files);
        spec.sandbox
            .env
            .extend(host::vars(&["EVAL_*"]).into_iter().map(|(name, _)| (name.clone(), format!("${{{name}}}"))));
        Some(Spec { path: host::real(&self.folder), given_path: host::absolute(&self.folder), ..spec })
    }

    /// The equivalent spec as YAML, with paths relative to `folder`.
    pub fn to_yaml(&self, folder: &Path) -> Result<String> {
        let root = self.tree(folder, &mut Vec::new(), &mut Problems::default()).ok_or("a case cannot be read");
        serde_saphyr::to_string(&root.cannot("write the spec")?.to_json()).cannot("write the spec")
    }

    /// Builds the spec's tree, with paths relative to `folder`. The files that it reads are added to `files`.
    fn tree(&self, folder: &Path, files: &mut Vec<PathBuf>, problems: &mut Problems) -> Option<Node> {
        let (home, folders) = (&self.home, find::all_in(&self.folder));
        let mut cases: Vec<_> = folders.iter().filter_map(|case| PluginCase::read(case, problems)).collect();
        if folders.len() > 1 {
            cases.retain(|case| !has_own_plugins(case, home));
        }
        let place = &cases.first()?.place;
        let manifests = self.manifests(&cases[0], problems);
        // Their problems are reported when they are loaded as part of the spec.
        let load = |manifest| Plugin::load(manifest, &UNDECLARED, &mut Problems::default());
        let plugins: Vec<_> = manifests.iter().filter_map(load).collect();

        for Manifest { name, folder, .. } in manifests.iter().filter(|it| !it.folder.join(MANIFEST_FILE).is_file()) {
            if let Some(other) = folder.file_name().filter(|other| **other != **name).map(OsStr::display) {
                let message = format!(
                    "the plugin is called `{name}`, as its marketplace says, and not `{other}` after its folder"
                );
                problems.warn(Rule::NotHonoured, place, message).hint(format!("a grader must look for `{name}:SKILL`"));
            }
        }

        let setting = Setting { folder, root: &home.root, plugins: &plugins };
        let (mut tasks, mut readable, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for case in &cases {
            tasks.extend(task::of(case, self.task_name(case, &mut names, problems), &setting, problems));
            for written in case.texts("add_dirs", problems) {
                readable.extend(case.path(&written, problems).map(|path| tree::path(&path.place, &path, folder)));
            }
            files.extend(case.files.iter().cloned());
        }
        let mocks = Some(home.root.join("mocks")).filter(|mocks| mocks.is_dir());
        let has_servers = plugins.iter().any(|plugin| !plugin.servers.is_empty());
        let spec = [
            ("plugins", tree::list(place, manifests.iter().map(|manifest| entry(place, manifest, folder)))),
            ("under_test", self.skill_under_test(&plugins).map(|name| tree::text(place, name))),
            ("real_servers", has_servers.then(|| tree::text(place, false))),
            ("mocks", mocks.map(|mocks| tree::path(place, &mocks, folder))),
            ("sandbox", tree::map_if_any(place, [("readable", tree::list(place, readable))])),
            ("tasks", Some(tree::list(place, tasks)?)),
        ];
        Some(tree::map(place, spec))
    }

    /// The plugins that `case` loads.
    fn manifests(&self, case: &PluginCase, problems: &mut Problems) -> Vec<Manifest> {
        let Some(folders) = case.plugin_folders(problems).filter(|_| has_own_plugins(case, &self.home)) else {
            problems.absorb(Some(&case.place), Catalogue::of(&self.home.owner));
            return self.home.plugins();
        };
        let mut manifests = Vec::new();
        for folder in folders {
            let found = problems.absorb(Some(&folder.place), Catalogue::of(&folder)).unwrap_or_default().plugins;
            let own = found.into_iter().find(|plugin| plugin.folder == *folder);
            if own.is_none() {
                problems.error(&folder.place, format!("{} is no plugin", host::shown(&folder)));
            }
            manifests.extend(own);
        }
        manifests
    }

    /// The name of the plugin or skill that holds the cases. `None` for several plugins, which are tested together.
    fn skill_under_test(&self, plugins: &[Plugin]) -> Option<String> {
        let owner = &self.home.owner;
        if plugins.len() > 1 {
            return None;
        } else if let Some(plugin) = plugins.iter().find(|plugin| plugin.folder == *owner) {
            return Some(plugin::label(&plugin.name));
        }
        let skill = plugins.iter().flat_map(|plugin| &plugin.skills).find(|skill| skill.folder == *owner)?;
        Some(skill.listed_name().to_owned())
    }

    /// The name of the task for `case`. Runs are compared by task name, so a name that is `taken` gets the case's path
    /// too.
    fn task_name(&self, case: &PluginCase, taken: &mut HashSet<String>, problems: &mut Problems) -> Node {
        let of_folder = || case.place.holding(host::file_name(&case.folder).into_owned());
        let name = case.get("name").and_then(|node| node.text("`name`", problems)).unwrap_or_else(of_folder);
        if taken.insert(name.trim().to_owned()) {
            return tree::text(&name.place, name.trim());
        }
        let path = case.folder.strip_prefix(&self.home.root).unwrap_or(&case.folder);
        let longer = format!("{} ({})", name.trim(), path.display());
        problems.warn(
            Rule::DuplicateName,
            &name.place,
            format!("two cases have this name, so this one is called `{longer}`"),
        );
        tree::text(&name.place, longer)
    }
}

/// The entry of `plugins:` for `manifest`.
fn entry(place: &Place, manifest: &Manifest, folder: &Path) -> Node {
    let written = manifest.entry_from(folder);
    let part = |key| (key, written[key].as_str().map(|text| tree::text(place, text)));
    written.as_str().map_or_else(|| tree::map(place, [part("path"), part("name")]), |path| tree::text(place, path))
}
