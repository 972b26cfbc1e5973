//! A rules file such as `AGENTS.md`, which an agent reads in every request.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use crate::base::diagnostic::{Place, Problems, Rule};
use crate::base::{Error, Result, digest, host, text};
use crate::input::git::WorkTree;
use crate::sys::bundle::{Bundle, File};
use imports::Importer;

/// Where some agent looks for the rules of a whole project, from its top folder.
const PLACES: [&str; 12] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    "GEMINI.md",
    ".github/copilot-instructions.md",
    "HERMES.md",
    ".hermes.md",
    "QWEN.md",
    ".clinerules",
    ".cursorrules",
];

/// Codex reads no more than this of a project's rules, unless it is configured to.
const READ_BY_CODEX_BYTES: usize = 32 * 1024;

#[derive(Clone, Debug)]
pub struct Rules {
    /// What reports and `--ablate` call it.
    pub name: String,
    /// The absolute path of the file.
    pub path: PathBuf,
    /// The top folder of its project.
    pub top: PathBuf,
    /// The file's text. Its imports lead from the top of the workdir, and one of another rules file is written out in it.
    pub text: Arc<str>,
    /// The texts of the files that it imports, by their paths in the workdir.
    pub imports: BTreeMap<PathBuf, Arc<str>>,
    /// The files that it was read from, and the links that lead to them.
    pub sources: BTreeSet<PathBuf>,
    /// The imports that are missing or outside its project, each with the file that it names.
    pub unread: Vec<(Place, PathBuf)>,
}

/// Whether the file at `path` has a name under which some agent reads rules.
pub fn has_rules_name(path: &Path) -> bool {
    let name = host::file_name(path);
    PLACES.iter().any(|place| host::file_name(place.as_ref()).eq_ignore_ascii_case(&name))
}

/// Whether some agent would read the file at `relative`, in a project, as that project's rules.
pub fn is_rules_place(relative: &Path) -> bool {
    PLACES.iter().any(|place| relative.as_os_str().eq_ignore_ascii_case(place))
}

/// Whether the file at `path` is one that a project has for people too, even if its rules import it or link to it.
pub fn is_project_document(path: &Path) -> bool {
    let name = host::file_name(path).to_uppercase();
    ["README", "CONTRIBUTING", "CHANGELOG"].iter().any(|start| name.starts_with(start))
}

/// The first of the usual rules files that `folder` has.
pub fn main_file_in(folder: &Path) -> Option<PathBuf> {
    PLACES.iter().map(|place| folder.join(place)).find(|file| file.is_file())
}

/// The rules files of the project in the folder `top`, with the files there that they import or link to.
pub fn files_in(top: &Path) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for path in host::entries(top).chain([".claude", ".github"].iter().flat_map(|name| host::entries(&top.join(name))))
    {
        if path.strip_prefix(top).is_ok_and(is_rules_place) {
            files.extend(Rules::read_within(&path, top).map(|rules| rules.sources).unwrap_or_default());
            files.insert(path);
        }
    }
    files.retain(|file| host::folder_of(file).starts_with(top) && !is_project_document(file));
    files
}

impl Rules {
    /// Reads the file at `path`, with what it imports from its repository or, outside one, from its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let folder = host::folder_of(path);
        Self::read_within(path, &WorkTree::around(&folder).map_or(folder, |tree| tree.top))
    }

    /// Reads the file at `path`, with what it imports from under `top`.
    pub fn read_within(path: &Path, top: &Path) -> Result<Self> {
        Self::read_edited(path, top, &BTreeMap::new())
    }

    /// These rules as they would be read if some of their files held `texts`, whose keys are paths with links resolved.
    pub fn with_files(&self, texts: &BTreeMap<PathBuf, String>) -> Result<Self> {
        Ok(Self { name: self.name.clone(), ..Self::read_edited(&self.path, &self.top, texts)? })
    }

    fn read_edited(path: &Path, top: &Path, edited: &BTreeMap<PathBuf, String>) -> Result<Self> {
        let mut importer = Importer::new(top, edited);
        let source = importer.read(path)?;
        let text: Arc<str> = importer.expand(&source, &host::real(top))?.into();
        if text.trim().is_empty() {
            return Err(Error::input(format!("{} is empty", host::shown(path))));
        }
        let Importer { imports, sources, unread, .. } = importer;
        Ok(Self {
            name: host::file_name(path).into_owned(),
            path: host::absolute(path),
            top: top.to_owned(),
            text,
            imports,
            sources,
            unread,
        })
    }

    /// Reads the file at `path` and warns of its flaws. An error that has no place of its own is reported at `declared`.
    pub fn load(path: &Path, declared: Option<&Place>, problems: &mut Problems) -> Option<Self> {
        let rules = problems.absorb(declared, Self::read(path))?;
        for (place, file) in &rules.unread {
            match file.exists() {
                true => {
                    problems.warn(Rule::OutsideLink, place, "this import is outside the project, so it is left out")
                }
                false => problems.warn(Rule::BrokenLink, place, "this import names a file that does not exist"),
            };
        }
        if rules.text.len() > READ_BY_CODEX_BYTES {
            let message = format!("{} is over 32 KiB, and Codex drops the rest", host::shown(path));
            problems.warn_without_place(Rule::LongBody, message);
        }
        Some(rules)
    }

    /// The same rules with another text, and only the imports which that has.
    pub fn with_text(&self, text: &str) -> Self {
        Self { text: text.into(), imports: imports::reached_from(text, &self.imports), ..self.clone() }
    }

    /// The files to put into a workdir, with the main one under `name`.
    pub fn files(&self, name: &str) -> Bundle {
        let mut bundle = Bundle::default();
        for (path, text) in self.imports.iter().chain([(&name.into(), &self.text)]) {
            bundle.files.insert(path.clone(), File::new(text.as_bytes(), 0o644));
        }
        bundle
    }

    /// Its own text, and then that of each import.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.text].into_iter().chain(self.imports.values()).map(|text| &**text)
    }

    /// The number of its characters, with those of its imports.
    pub fn length(&self) -> usize {
        self.texts().map(|text| text.chars().count()).sum()
    }

    /// About how many tokens it adds to every request.
    pub fn tokens(&self) -> usize {
        text::tokens(self.length())
    }

    pub fn digest(&self) -> String {
        if self.imports.is_empty() { digest::of(&*self.text) } else { digest::short(&json!([self.text, self.imports])) }
    }
}
