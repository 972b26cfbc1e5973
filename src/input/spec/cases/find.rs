//! Where cases are, and which plugin they test.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::base::{host, text};
use crate::input::plugin::manifest::{self, Catalogue, Manifest};
use crate::input::skill::SKILL_FILE;
use crate::sys::bundle;

pub const PROMPT_FILE: &str = "prompt.md";
pub const CASE_FILE: &str = "case.yaml";

/// Whether `folder` is certainly a case. The file names do not settle it, since other tools and fixtures use them too.
pub fn is_case(folder: &Path) -> bool {
    let has_own_keys =
        |text: String| text.contains("graders") || (text.contains("schema_version") && text.contains("execution"));
    let (prompt, case) = (folder.join(PROMPT_FILE), folder.join(CASE_FILE));
    let has_graders = folder.join("graders").is_dir() && (prompt.is_file() || case.is_file());
    let lists_graders = || text::read(&prompt).is_ok_and(|text| text.starts_with("---") && text.contains("\ngraders:"));
    (has_graders
        || (prompt.is_file() && lists_graders())
        || (case.is_file() && text::read(&case).is_ok_and(has_own_keys)))
        && !folder.ancestors().any(holds_fixtures)
}

/// Whether `file` is a `prompt.md` in an `evals` folder that holds no case, so that nothing would read it.
pub fn is_lone_prompt(file: &Path) -> bool {
    let suite = || file.ancestors().find(|folder| folder.ends_with("evals"));
    file.ends_with(PROMPT_FILE)
        && !file.ancestors().any(holds_fixtures)
        && suite().is_some_and(|suite| !all_in(suite).iter().any(|case| is_case(case)))
}

/// Whether `folder` is where an eval file keeps its tasks' files.
fn holds_fixtures(folder: &Path) -> bool {
    (folder.ends_with("files") || folder.ends_with("fixtures")) && folder.with_file_name("evals.json").is_file()
}

/// The folder that `path` means, which may be a file of a case.
pub fn folder_meant(path: &Path) -> &Path {
    let is_own_file = [PROMPT_FILE, CASE_FILE].iter().any(|name| path.ends_with(name)) && path.is_file();
    path.parent().filter(|_| is_own_file).map_or(path, |folder| if folder == "" { ".".as_ref() } else { folder })
}

/// Every folder in `folder` that `claude plugin eval` takes for a case, in the order of their paths.
pub fn all_in(folder: &Path) -> Vec<PathBuf> {
    let (mut cases, mut walk) = (Vec::new(), WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter());
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        let path = entry.path();
        if entry.depth() > 0
            && (path.ends_with("results")
                || path.ends_with("mocks")
                || bundle::is_generated(path)
                || holds_fixtures(path))
        {
            walk.skip_current_dir();
        } else if [PROMPT_FILE, CASE_FILE].iter().any(|name| path.join(name).is_file()) {
            cases.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    cases
}

/// The suite that a case belongs to.
pub struct Home {
    /// The folder of all its cases.
    pub root: PathBuf,
    /// Whether `claude plugin eval` looks there without being told to.
    pub is_usual: bool,
    /// The folder of the plugin or skill that holds the suite, or else the suite's parent folder.
    pub owner: PathBuf,
}

impl Home {
    /// Finds the suite of the folder `case`, whose links must be resolved.
    pub fn of(case: &Path) -> Self {
        let is_owner = |folder: &&Path| {
            manifest::is_declared(folder) || folder.join(SKILL_FILE).is_file() || folder.join("skills").is_dir()
        };
        let above = || case.ancestors().skip(1).take_while(|folder| folder.parent().is_some());
        let top = above().position(|folder| folder.join(".git").exists()).map_or(usize::MAX, |index| index + 1);
        let owner = above().take(top).find(is_owner);
        let plugins = owner.and_then(|owner| Catalogue::of(owner).ok()).unwrap_or_default().plugins;
        let named = plugins.iter().map(Manifest::cases_folder).find(|folder| case.starts_with(folder));
        let is_inside = |folder: &&Path| Some(*folder) != owner;
        let usual =
            named.or_else(|| Some(case.ancestors().take_while(is_inside).find(|it| it.ends_with("evals"))?.into()));
        let outermost = owner.and_then(|_| case.ancestors().take_while(is_inside).last());
        let is_usual = usual.is_some();
        let root = usual.unwrap_or_else(|| outermost.or(case.parent()).unwrap_or(case).to_owned());
        Self { owner: owner.or(root.parent()).unwrap_or(&root).to_owned(), root, is_usual }
    }

    /// The plugins that a case loads unless it names its own. A lone skill is loaded as a plugin too.
    pub fn plugins(&self) -> Vec<Manifest> {
        let mut plugins = match Manifest::around(&self.owner).filter(|_| !manifest::is_declared(&self.owner)) {
            Some(plugin) => return vec![plugin],
            None => Catalogue::of(&self.owner).unwrap_or_default().plugins,
        };
        // The cases at the top of a marketplace are for all its plugins, unless it is a plugin itself.
        if plugins.iter().any(|plugin| plugin.folder == self.owner) {
            plugins.retain(|plugin| plugin.folder == self.owner);
        }
        plugins
    }

    /// Whether `folder` is all of the suite, or a part of it.
    pub fn holds(&self, folder: &Path) -> bool {
        host::real(folder).starts_with(&self.root)
    }
}
