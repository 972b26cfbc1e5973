//! Which skill an eval file tests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::document::Document;
use crate::diagnostic::{Problems, Source};
use crate::error::{Error, Result};
use crate::skill::{self, FrontMatter, SKILL_FILE};
use crate::sys::{bundle, host};
use crate::text;

/// Deep enough for `plugins/NAME/skills/GROUP/NAME/SKILL.md`. A repository may be a whole home folder.
const DEEPEST: usize = 7;

pub struct Owner {
    pub name: String,
    /// With links resolved.
    pub folder: PathBuf,
    pub text: String,
}

impl Owner {
    pub fn read(path: &Path) -> Result<Self> {
        let file = skill::locate(path)?;
        let source = Source::read(&file)?;
        // Its problems are reported when the skill is loaded as part of the spec.
        let front = FrontMatter::read(&source, None, &mut Problems::default());
        let folder = host::real(host::absolute(&file).parent().unwrap_or(&file));
        let folder_name = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name: front.map_or_else(folder_name, |front| front.name.to_string()),
            folder,
            text: source.text.clone(),
        })
    }

    /// Whether `name` is the skill's or its folder's, with or without a plugin's name in front.
    pub fn is_called(&self, name: &str) -> bool {
        let name = name.trim();
        let is_own =
            |name: &str| name.eq_ignore_ascii_case(&self.name) || self.folder.file_name().is_some_and(|it| it == name);
        is_own(name) || name.split_once(':').is_some_and(|(_, name)| is_own(name))
    }
}

/// The `SKILL.md` beside an eval file, or one folder up.
pub fn nearby_skill(path: &Path) -> Option<PathBuf> {
    host::absolute(path).ancestors().skip(1).take(2).map(|folder| folder.join(SKILL_FILE)).find(|file| file.is_file())
}

/// The top of the repository that holds `path`. Outside one, it is the folder that holds `evals`, or the file's own.
pub fn top_above(path: &Path) -> PathBuf {
    let path = host::tidy(&host::absolute(path));
    let repository = path.ancestors().find(|folder| folder.join(".git").exists());
    let evals = || path.ancestors().find(|folder| folder.ends_with("evals"));
    repository.or_else(|| evals().unwrap_or(&path).parent()).unwrap_or(&path).to_owned()
}

/// The skills under `top`. Those in hidden folders come last, since tools put their copies there.
fn skills_under(top: &Path) -> Vec<Owner> {
    let is_searched = |entry: &DirEntry| {
        let is_passed_over = || entry.file_name() == "evals" || bundle::is_generated_or_cache(entry.path());
        entry.depth() == 0 || !entry.file_type().is_dir() || !is_passed_over()
    };
    let walk = WalkDir::new(top).max_depth(DEEPEST).sort_by_file_name().into_iter().filter_entry(is_searched);
    let mut files: Vec<_> = walk.flatten().filter(|entry| entry.file_name() == SKILL_FILE).collect();
    let is_hidden = |path: &Path| path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
    files.sort_by_key(|file| file.path().strip_prefix(top).is_ok_and(is_hidden));
    files.iter().filter_map(|file| Owner::read(file.path()).ok()).collect()
}

/// The skill nearby; else the one that the file names, or whose folder it is in or is named after; else the only one.
pub fn find(document: &Document) -> Result<PathBuf> {
    if let Some(file) = nearby_skill(&document.source.path) {
        return Ok(file);
    }
    let path = host::real(&document.source.path);
    let skills = skills_under(&top_above(&path));
    let named: BTreeSet<_> = document.named_skills().collect();
    let folders: Vec<_> = path.ancestors().skip(1).take(2).filter_map(|folder| folder.file_name()?.to_str()).collect();
    let clues: [&dyn Fn(&Owner) -> bool; 5] = [
        &|skill| document.skill_name.as_ref().is_some_and(|name| skill.is_called(name)),
        &|skill| path.starts_with(&skill.folder),
        &|skill| folders.iter().any(|name| *name == skill.name),
        &|skill| named.iter().any(|name| skill.is_called(name)),
        &|_| true,
    ];
    let mut fitting = clues.iter().map(|fits| skills.iter().filter(|skill| fits(skill)).collect::<Vec<_>>());
    let shown = host::shown(&path);
    let message = match &fitting.find(|found| !found.is_empty()).unwrap_or_default()[..] {
        [first, copies @ ..] if copies.iter().all(|copy| copy.text == first.text) => {
            return Ok(first.folder.join(SKILL_FILE));
        }
        [] => format!("there is no SKILL.md near {shown}"),
        several => {
            let folders = text::list(several.iter().map(|skill| host::shown(&skill.folder)));
            format!("{shown} could be for any of these skills: {}", text::excerpt(&folders, 200))
        }
    };
    Err(Error::input(message).hint("say which skill it tests with --skill PATH"))
}
