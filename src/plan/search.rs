//! Finds the specs, the eval files, the skills and the plugins in a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use walkdir::{DirEntry, WalkDir};

use crate::plugin::manifest;
use crate::skill::{self, SKILL_FILE};
use crate::spec::{cases, import};
use crate::sys::{bundle, host};

/// In the order of their paths. What links lead to twice is found once.
#[derive(Default)]
pub struct Found {
    /// With the eval files, and the folders of cases.
    pub specs: Vec<PathBuf>,
    /// Their `SKILL.md` files.
    pub skills: Vec<PathBuf>,
    /// The folders that are plugins or marketplaces, with links resolved.
    pub plugins: Vec<PathBuf>,
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.specs.is_empty() && self.skills.is_empty() && self.plugins.is_empty()
    }
}

pub fn search(folder: &Path) -> Found {
    let (mut seen, mut suites) = (HashSet::new(), IndexSet::new());
    let is_searched = |entry: &DirEntry| {
        let path = entry.path();
        if !entry.file_type().is_dir() {
            return true;
        } else if cases::is_case(path) {
            suites.extend(cases::spec_of(path, folder));
            return false;
        }
        let is_passed_over = entry.depth() > 0 && (bundle::is_generated_or_cache(path) || is_sample(path));
        !is_passed_over && seen.insert(host::real(path))
    };
    let mut found = Found::default();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_searched);
    // A link that leads nowhere is still named, so that reading it gives the error.
    for path in walk.filter_map(|entry| {
        entry.map_or_else(|error| error.path().map(Path::to_owned), |entry| Some(entry.into_path()))
    }) {
        if path.ends_with(SKILL_FILE) {
            found.skills.push(path);
        } else if skill::has_spec_name(&path) || import::is_eval_file(&path) {
            found.specs.push(path);
        } else if path.ends_with(".claude-plugin") && manifest::is_declared(manifest::folder_meant(&path)) {
            found.plugins.push(host::real(manifest::folder_meant(&path)));
        }
    }
    found.specs.extend(suites);
    found.specs.sort();
    found
}

/// Whether `folder` is a skill that stands among the evals of another skill or of a plugin, as a task's input.
fn is_sample(folder: &Path) -> bool {
    let is_evals = |above: &Path| {
        let has_owner =
            || above.with_file_name(SKILL_FILE).is_file() || manifest::is_declared(&above.with_file_name(""));
        above.ends_with("evals") && has_owner()
    };
    folder.join(SKILL_FILE).is_file() && folder.ancestors().any(is_evals)
}

/// The spec that `caliper init` writes for the skill or the plugin in `folder`, if it is there.
pub fn spec_beside(folder: &Path) -> Option<PathBuf> {
    let folder = if folder.file_name().is_some() { folder.to_owned() } else { host::real(folder) };
    let spec = folder.with_file_name(format!("{}.eval.yaml", folder.file_name()?.to_string_lossy()));
    ((folder.join(SKILL_FILE).is_file() || manifest::is_declared(&folder)) && spec.is_file()).then_some(spec)
}
