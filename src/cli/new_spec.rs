//! The specs that `init`, `import` and `run --draft` write: for which skills, where, and never over a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::output;
use crate::base::diagnostic::Problems;
use crate::base::text::Escape;
use crate::base::{Blamed, Error, Result, host};
use crate::engine::plan::collection::Collection;
use crate::engine::plan::loader::Loader;
use crate::engine::plan::read;
use crate::input::plugin::Plugin;
use crate::input::plugin::manifest::{self, Manifest};
use crate::input::skill::{self, Skill, UNDECLARED};
use crate::input::spec::starter::Starter;
use crate::results::store;

/// A spec that is yet to be given its tasks.
pub struct NewSpec {
    pub starter: Starter,
    pub path: PathBuf,
}

impl NewSpec {
    /// Starts a spec for the skill at `skill_path`, which is to be saved where `path_for` the skill's name says.
    pub fn of_skill(skill_path: &Path, path_for: impl FnOnce(&str) -> Result<PathBuf>) -> Result<Self> {
        let (skill, plugin) = load(skill_path)?;
        let path = path_for(skill.name())?;
        check_new(&path)?;
        // A skill that is linked into a folder competes with the others there.
        let file = host::tidy(&host::absolute(&skill::locate(skill_path)?));
        let starter = match plugin {
            Some((manifest, plugin)) => Starter::in_plugin(skill, &plugin, &manifest, host::folder_of(&path)),
            None => Starter::new(skill, file.ancestors().nth(2).unwrap_or(&file), host::folder_of(&path)),
        };
        Ok(Self { starter, path })
    }
}

/// The skills in some paths that have no tests there.
pub struct Untested {
    /// The specs in the current folder, where `init` writes them, that test some of those skills.
    pub specs_here: Vec<PathBuf>,
    /// A spec for each of the rest, in a place where naming the skill will find it.
    pub new_specs: Vec<NewSpec>,
}

impl Untested {
    pub async fn among(paths: &[PathBuf]) -> Result<Self> {
        let mut collection = Collection::read(paths, None, Loader::default()).await;
        if collection.problems.has_errors() {
            // A spec that cannot be read may be the test of any of them.
            output::accept(&mut collection)?;
        }
        let (mut skills, mut specs_here) = (collection.untested(), Vec::new());
        let mut here: Vec<_> = host::entries(".".as_ref()).filter(|path| skill::has_spec_name(path)).collect();
        here.sort();
        for path in here {
            let (known, problems) = (skills.len(), &mut Problems::default());
            if let Some(spec) = read::spec(&path, None, problems).filter(|_| known > 0) {
                let suite = Loader::default().suite(spec, problems);
                skills.retain(|file| suite.tested_folders().all(|folder| *folder != host::folder_of(file)));
            }
            specs_here.extend((skills.len() < known).then_some(path));
        }
        let new_specs = skills.iter().map(|file| NewSpec::of_skill(file, |name| Ok(place_for(file, name))));
        let new_specs = new_specs.collect::<Result<Vec<_>>>()?;
        new_specs.iter().try_for_each(|spec| store::check_writable(&spec.path))?;
        Ok(Self { specs_here, new_specs })
    }
}

/// Beside the skill's folder, unless that folder is a whole project, and what is beside it is no part of that.
fn place_for(skill_file: &Path, name: &str) -> PathBuf {
    let (folder, here) = (host::folder_of(skill_file), host::real(".".as_ref()));
    let is_a_project = here.starts_with(&folder) || folder.join(".git").exists() || manifest::is_declared(&folder);
    match skill_file.parent().filter(|written| !is_a_project && written.file_name().is_some()) {
        Some(written) => written.with_file_name(format!("{}.eval.yaml", host::file_name(written))),
        None => skill_file.with_file_name(format!("{name}.eval.yaml")),
    }
}

/// The skill at `path`, with the plugin that it is in.
pub fn load(path: &Path) -> Result<(Skill, Option<(Manifest, Plugin)>)> {
    let mut problems = Problems::default();
    let folder = skill::locate(path).map(|file| host::folder_of(&file)).unwrap_or_default();
    let Some(manifest) = Manifest::around(&folder) else {
        let skill = Skill::load(path, &UNDECLARED, &mut problems);
        return Ok((accepted(skill, &problems, path)?, None));
    };
    let loaded = Plugin::load(&manifest, &UNDECLARED, &mut problems)
        .and_then(|plugin| Some((plugin.skills.iter().find(|skill| skill.folder == folder)?.clone(), plugin)));
    let (skill, plugin) = accepted(loaded, &problems, &manifest.folder)?;
    Ok((skill, Some((manifest, plugin))))
}

/// Warnings are left for the run of the spec, which shows them once.
fn accepted<T>(read: Option<T>, problems: &Problems, path: &Path) -> Result<T> {
    match read {
        Some(read) if !problems.has_errors() => Ok(read),
        read => output::accepted(read, problems, path),
    }
}

pub fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn check_new(path: &Path) -> Result<()> {
    if !is_stdout(path) && path.symlink_metadata().is_ok() { Err(exists_already(path)) } else { Ok(()) }
}

fn exists_already(path: &Path) -> Error {
    Error::input(format!("{} exists already", path.display()))
        .hint("move it, or write the spec elsewhere with --output")
}

/// Writes a new spec, or prints it if `path` is `-`.
pub fn create(path: &Path, text: &str) -> Result<()> {
    if is_stdout(path) {
        return output::write(None, |out| out.write_all(text.as_bytes()));
    }
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Err(exists_already(path)),
        written => written.cannot(format_args!("write {}", path.display())),
    }
}

/// Saves a spec that has taken time or money to make. If that fails, it is printed.
pub fn save(path: &Path, text: &str) -> Result<()> {
    create(path, text).inspect_err(|_| _ = output::page(text, Escape::Backslash, None))
}
