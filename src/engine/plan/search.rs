//! Finds the specs, the eval files, the skills and the plugins in a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use walkdir::{DirEntry, WalkDir};

use super::read;
use crate::base::diagnostic::{Problems, Rule};
use crate::base::{host, text};
use crate::input::plugin::manifest::{self, Manifest};
use crate::input::skill::{self, SKILL_FILE};
use crate::input::spec::{self, cases, import};
use crate::sys::bundle;

/// What a search found, in the order of the paths. A file that two links lead to is found once.
#[derive(Default)]
pub struct SearchResult {
    /// This includes eval files and folders of cases.
    pub specs: Vec<PathBuf>,
    /// Their `SKILL.md` files.
    pub skills: Vec<PathBuf>,
    /// The folders that are plugins or marketplaces, with links resolved.
    pub plugins: Vec<PathBuf>,
    /// The files that look like tests, and cannot be run as such.
    pub passed_over: Vec<PathBuf>,
}

impl SearchResult {
    pub fn is_empty(&self) -> bool {
        self.specs.is_empty() && self.skills.is_empty() && self.plugins.is_empty()
    }
}

pub fn search(folder: &Path) -> SearchResult {
    let (mut seen, mut suites) = (HashSet::new(), IndexSet::new());
    let is_searched = |entry: &DirEntry| {
        let path = entry.path();
        if !entry.file_type().is_dir() {
            return true;
        } else if cases::is_case(path) {
            suites.extend(cases::spec_of(path, folder));
            return false;
        }
        let is_passed_over = entry.depth() > 0 && (bundle::is_generated_or_cache(path) || is_sample(path, folder));
        !is_passed_over && seen.insert(host::real(path))
    };
    let mut found = SearchResult::default();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_searched);
    // A link that leads nowhere is still named, so that reading it gives the error.
    for path in walk.filter_map(|entry| {
        entry.map_or_else(|error| error.path().map(Path::to_owned), |entry| Some(entry.into_path()))
    }) {
        if path.ends_with(SKILL_FILE) {
            found.skills.extend(Some(path).filter(|file| !is_part_of_a_plugins_skill(file, folder)));
        } else if skill::has_spec_name(&path) || import::is_eval_file(&path) {
            found.specs.push(path);
        } else if path.ends_with(".claude-plugin") && manifest::is_declared(manifest::folder_meant(&path)) {
            found.plugins.push(host::real(manifest::folder_meant(&path)));
        } else if import::looks_like_evals(&path) || cases::is_lone_prompt(&path) {
            found.passed_over.push(path);
        }
    }
    found.plugins.extend(found.skills.first().and_then(|skill| plugin_above(folder, skill)));
    found.specs.extend(suites);
    found.specs.sort();
    found
}

/// The plugin of `skill`, if `searched` is a folder in it that holds all its skills. Naming either means the same.
fn plugin_above(searched: &Path, skill: &Path) -> Option<PathBuf> {
    let (searched, skill) = (host::real(searched), host::real(&skill.with_file_name(".")));
    let plugin =
        Manifest::around(&skill).filter(|plugin| searched != skill && !plugin.folder.starts_with(&searched))?;
    let has_all = plugin.skill_folders().iter().all(|it| plugin.folder.join(&it.place).starts_with(&searched));
    (has_all && manifest::is_declared(&plugin.folder)).then_some(plugin.folder)
}

/// Whether `folder` is a skill that stands among the evals or the tests of another skill or of a plugin, as their input.
fn is_sample(folder: &Path, searched: &Path) -> bool {
    let holds_samples = |above: &Path| {
        let has_owner =
            || above.with_file_name(SKILL_FILE).is_file() || manifest::is_declared(&above.with_file_name(""));
        let is_tests = ["test", "tests", "__tests__", "fixtures", "testdata"].iter().any(|name| above.ends_with(name));
        (above.ends_with("evals") || is_tests && above != folder && !searched.starts_with(above)) && has_owner()
    };
    folder.join(SKILL_FILE).is_file() && folder.ancestors().any(holds_samples)
}

/// Claude Code offers no skill that stands inside one of a plugin's. It is only a further page of that.
fn is_part_of_a_plugins_skill(file: &Path, searched: &Path) -> bool {
    let is_a_plugins_skill = |folder: &Path| Manifest::around(&host::real(folder)).is_some();
    let mut above = file.ancestors().skip(2).take_while(|folder| folder.starts_with(searched));
    above.any(|folder| folder.join(SKILL_FILE).is_file() && is_a_plugins_skill(folder))
        && !is_a_plugins_skill(&file.with_file_name("."))
}

/// Says why the `passed_over` file does not run.
pub fn warn_of(passed_over: &Path, problems: &mut Problems) {
    let shown = host::shown(passed_over);
    let (why, hint) = match cases::is_lone_prompt(passed_over) {
        true => ("it has no graders", "add a folder `graders` beside it".to_owned()),
        false => {
            ("caliper cannot read it as tests", format!("`caliper validate {}` says why", text::shell_word(&shown)))
        }
    };
    problems.warn_without_place(Rule::SkippedEval, format!("{shown} is not run, since {why}")).hint(hint);
}

/// The specs in the current folder, where `init` and `import` write them, that supersede any of `found`.
pub fn successors_here(found: &HashSet<PathBuf>) -> Vec<PathBuf> {
    let is_a_source = |path: &PathBuf| path.is_dir() || path.extension().is_some_and(|end| end == "json");
    if !found.iter().any(is_a_source) {
        return Vec::new();
    }
    let entries = Path::new(".").read_dir().into_iter().flatten().flatten();
    let mut specs: Vec<_> = entries.map(|entry| PathBuf::from(entry.file_name())).collect();
    specs.retain(|path| {
        skill::has_spec_name(path) && spec::superseded_by(path).iter().any(|source| found.contains(source))
    });
    specs.sort();
    specs
}

/// The spec that `caliper init` writes for the skill or the plugin in `folder`, if it is there.
pub fn spec_beside(folder: &Path) -> Option<PathBuf> {
    let folder = if folder.file_name().is_some() { folder.to_owned() } else { host::real(folder) };
    let spec = folder.with_file_name(format!("{}.eval.yaml", folder.file_name()?.to_string_lossy()));
    ((folder.join(SKILL_FILE).is_file() || manifest::is_declared(&folder)) && spec.is_file()).then_some(spec)
}

/// The specs that name the rules `file`, among those in the current folder and anywhere under the file's own.
pub fn specs_of_rules(file: &Path) -> Vec<PathBuf> {
    let names_it = |path: &PathBuf| {
        let rules = read::spec(path, None, &mut Problems::default()).and_then(|spec| spec.rules);
        rules.is_some_and(|rules| host::real(&rules) == host::real(file))
    };
    let nearby = host::entries(".".as_ref()).chain(search(&host::folder_of(file)).specs);
    let mut specs: Vec<_> = nearby.filter(|path| skill::has_spec_name(path)).filter(names_it).collect();
    specs.sort();
    specs
}
