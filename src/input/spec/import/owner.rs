//! Which skill, or which plugin, an eval file tests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::document::EvalFile;
use crate::base::diagnostic::{Problems, Source};
use crate::base::{Error, Result, host, text};
use crate::input::plugin::manifest::Manifest;
use crate::input::skill::{self, FrontMatter, SKILL_FILE};
use crate::sys::bundle;

/// How deep to search for skills: enough for `plugins/NAME/skills/GROUP/NAME/SKILL.md`, but not a whole home folder.
const DEEPEST: usize = 7;
pub const WHICH_SKILL: &str = "say which skill it tests with --skill PATH";

#[derive(Clone)]
pub struct OwningSkill {
    pub name: String,
    /// The folder of the skill or the plugin, with links resolved.
    pub folder: PathBuf,
    pub text: String,
    /// Set if the file tests a plugin as a whole, and no one skill.
    pub whole_plugin: Option<Manifest>,
}

impl OwningSkill {
    pub fn read(path: &Path) -> Result<Self> {
        let file = skill::locate(path)?;
        let source = Source::read(&file)?;
        // Its problems are reported when the skill is loaded as part of the spec.
        let front = FrontMatter::read(&source, None, &mut Problems::default());
        let folder = host::real(host::absolute(&file).parent().unwrap_or(&file));
        let folder_name = || host::file_name(&folder).into_owned();
        Ok(Self {
            name: front.map_or_else(folder_name, |front| front.name.to_string()),
            folder,
            text: source.text.clone(),
            whole_plugin: None,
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
fn skills_under(top: &Path) -> Vec<OwningSkill> {
    let is_searched = |entry: &DirEntry| {
        let is_passed_over = || entry.file_name() == "evals" || bundle::is_generated_or_cache(entry.path());
        entry.depth() == 0 || !entry.file_type().is_dir() || !is_passed_over()
    };
    let walk = WalkDir::new(top).max_depth(DEEPEST).sort_by_file_name().into_iter().filter_entry(is_searched);
    let mut files: Vec<_> = walk.flatten().filter(|entry| entry.file_name() == SKILL_FILE).collect();
    let is_hidden = |path: &Path| path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
    files.sort_by_key(|file| file.path().strip_prefix(top).is_ok_and(is_hidden));
    files.iter().filter_map(|file| OwningSkill::read(file.path()).ok()).collect()
}

/// The skills that fit the first clue which any skill fits.
fn candidates(document: &EvalFile, path: &Path) -> Vec<OwningSkill> {
    let mut skills = skills_under(&top_above(path));
    let named: BTreeSet<_> = document.named_skills().collect();
    let folders: Vec<_> = path.ancestors().skip(1).take(2).filter_map(|folder| folder.file_name()?.to_str()).collect();
    let clues: [&dyn Fn(&OwningSkill) -> bool; 4] = [
        &|skill| document.skill_name.as_ref().is_some_and(|name| skill.is_called(name)),
        &|skill| path.starts_with(&skill.folder),
        &|skill| folders.iter().any(|name| *name == skill.name),
        &|skill| named.iter().any(|name| skill.is_called(name)),
    ];
    if let Some(fits) = clues.into_iter().find(|fits| skills.iter().any(fits)) {
        skills.retain(fits);
    }
    skills
}

/// The first of `skills`, if the others are copies of it.
fn only(skills: &[OwningSkill]) -> Option<OwningSkill> {
    skills.first().filter(|first| skills.iter().all(|skill| skill.text == first.text)).cloned()
}

/// The only one of `skills` in the plugin that holds the eval file, or else that whole plugin if the file can test one.
fn in_own_plugin(document: &EvalFile, path: &Path, skills: &[OwningSkill]) -> Option<OwningSkill> {
    let own_plugin =
        |skill: &OwningSkill| Manifest::around(&skill.folder).filter(|plugin| path.starts_with(&plugin.folder));
    let (skills, mut plugins): (Vec<_>, Vec<_>) =
        skills.iter().filter_map(|skill| Some((skill.clone(), own_plugin(skill)?))).unzip();
    let plugin = plugins.pop()?;
    let tests_plugin = plugins.iter().all(|other| other.name == plugin.name)
        && !document.is_trigger_set()
        && document.named_skills().next().is_none();
    let (name, folder) = (plugin.name.clone(), plugin.folder.clone());
    let whole = OwningSkill { name, folder, text: String::new(), whole_plugin: Some(plugin) };
    only(&skills).or(tests_plugin.then_some(whole))
}

pub fn find(document: &EvalFile) -> Result<OwningSkill> {
    if let Some(file) = nearby_skill(&document.source.path) {
        return OwningSkill::read(&file);
    }
    let path = host::real(&document.source.path);
    let skills = candidates(document, &path);
    if let Some(owner) = only(&skills).or_else(|| in_own_plugin(document, &path, &skills)) {
        return Ok(owner);
    }
    let shown = host::shown(&path);
    let message = if skills.is_empty() {
        format!("there is no SKILL.md near {shown}")
    } else {
        let folders = text::list(skills.iter().map(|skill| host::shown(&skill.folder)));
        format!("{shown} could be for any of these skills: {}", text::excerpt(&folders, 200))
    };
    Err(Error::input(message).hint(WHICH_SKILL))
}
