//! `--against`: another version of each skill under test, from git or from a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::search;
use super::suite::{self, Suite};
use crate::diagnostic::{Problems, Severity};
use crate::error::{Blamed, Error, Result};
use crate::skill::git::{self, CommitId, Export, WorkTree};
use crate::skill::{AnswerKey, Origin, SKILL_FILE, Skill};
use crate::spec::SkillSource;
use crate::sys::host;

/// A skill's other version, or why it has none.
pub type Version = Result<Skill, String>;

/// The version `written` of the skill under test of each suite. It is a path if that holds a skill,
/// and otherwise a git ref. `scratch` is a folder to work in.
pub async fn versions(written: &str, suites: &[Suite], scratch: &Path) -> Result<Vec<Version>> {
    let path = Path::new(written);
    let files = if path.is_file() { vec![path.to_owned()] } else { search::search(path).skills };
    if !files.is_empty() {
        return Ok(from_files(&files, suites));
    }
    let exports = export_all(written, suites, scratch).await?;
    let mut versions = Vec::new();
    for suite in suites {
        versions.push(match suite.under_test() {
            None => Err(NO_SKILL.to_owned()),
            Some(skill) if matches!(skill.origin, Origin::Git { .. }) => from_git_source(written, suite, skill).await,
            Some(skill) => from_export(&exports, suite, skill),
        });
    }
    Ok(versions)
}

const NO_SKILL: &str = "the spec has no skill";

fn from_files(files: &[PathBuf], suites: &[Suite]) -> Vec<Version> {
    let name_of = |file: &Path| {
        Some(Skill::load(file, Origin::Path, &AnswerKey::default(), None, &mut Problems::default())?.name().to_string())
    };
    let names: Vec<_> = files.iter().map(|file| name_of(file)).collect();
    let version = |suite: &Suite| {
        let skill = suite.under_test().ok_or(NO_SKILL)?;
        let file = match (files, names.iter().position(|name| name.as_deref() == Some(skill.name()))) {
            (_, Some(index)) => &files[index],
            // Loading it tells what is wrong with it.
            ([only], None) => only,
            _ => return Err("no skill of that name is there".to_owned()),
        };
        let folder = host::real(&host::absolute(file).with_file_name(""));
        load(file, Origin::Path, &moved_key(suite, &skill.folder, &folder), skill)
    };
    suites.iter().map(version).collect()
}

/// The skills under test that are plain folders, as they were at `reference` in their repositories.
async fn export_all(
    reference: &str,
    suites: &[Suite],
    scratch: &Path,
) -> Result<BTreeMap<WorkTree, (CommitId, Export)>> {
    let mut by_tree: BTreeMap<WorkTree, Vec<&Skill>> = BTreeMap::new();
    for skill in suites.iter().filter_map(Suite::under_test).filter(|skill| matches!(skill.origin, Origin::Path)) {
        let tree = WorkTree::around(&skill.folder).ok_or_else(|| {
            let folder = host::shown(&skill.folder);
            Error::input(format!(
                "--against {reference}: no SKILL.md is at that path, and {folder} is in no git repository"
            ))
        })?;
        by_tree.entry(tree).or_default().push(skill);
    }
    let mut exports = BTreeMap::new();
    for (tree, skills) in by_tree {
        let commit = tree.resolve(reference).await.map_err(|error| Error {
            message: format!("--against {reference}: no SKILL.md is at that path, and {}", error.message),
            ..error
        })?;
        let folders: Vec<_> = skills.iter().map(|skill| skill.folder.as_path()).collect();
        let export = tree.export(&commit, &folders, scratch).await?;
        // A file that git ignores, such as `.env`, is taken to be the same in both versions.
        let mut sources: BTreeSet<_> =
            skills.iter().flat_map(|skill| skill.sources.iter()).map(PathBuf::as_path).collect();
        sources.retain(|file| WorkTree::around(file).as_ref() == Some(&tree));
        for file in tree.ignored(&sources).await?.iter().filter(|file| !file.ends_with(SKILL_FILE)) {
            let copy = moved(file, &tree.top, &export.folder);
            if copy.symlink_metadata().is_err() {
                let copied = fs::create_dir_all(copy.with_file_name("")).and_then(|()| fs::copy(file, &copy));
                copied.cannot(format_args!("copy {}", host::shown(file)))?;
            }
        }
        exports.insert(tree, (commit, export));
    }
    Ok(exports)
}

fn from_export(exports: &BTreeMap<WorkTree, (CommitId, Export)>, suite: &Suite, skill: &Skill) -> Version {
    let exported = WorkTree::around(&skill.folder).and_then(|tree| exports.get_key_value(&tree));
    let (WorkTree { top }, (commit, export)) = exported.ok_or("it is in no git repository")?;
    if let Some(submodule) = export.submodules.iter().find(|submodule| submodule.starts_with(&skill.folder)) {
        return Err(format!("it holds the submodule {}", host::shown(submodule)));
    }
    let folder = moved(&skill.folder, top, &export.folder);
    if !folder.join(SKILL_FILE).exists() {
        return Err("it is not in that commit".to_owned());
    }
    let origin = Origin::Past { top: top.clone(), commit: commit.clone() };
    let version = load(&folder, origin, &moved_key(suite, top, &export.folder), skill);
    let version = version.map_err(|why| why.replace(&format!("{}/", export.folder.display()), ""))?;
    Ok(Skill { folder: skill.folder.clone(), ..version })
}

/// For a skill that the spec takes from a repository: the same path at another ref of that repository.
async fn from_git_source(reference: &str, suite: &Suite, skill: &Skill) -> Version {
    let source = suite.skills.iter().zip(&suite.spec.skills).find(|(other, _)| other.name() == skill.name());
    let Some((SkillSource::Git { revision, path }, place)) = source.map(|(_, source)| (&source.value, &source.place))
    else {
        return Err(NO_SKILL.to_owned());
    };
    let revision = revision.at(reference).map_err(|error| error.message)?;
    let checkout = git::fetch_all(&[&revision]).await.remove(&revision).ok_or("it was not fetched")?;
    let mut problems = Problems::default();
    let (path, origin) =
        suite::in_checkout(checkout, &revision, path, place, &mut problems).ok_or_else(|| first_error(&problems))?;
    load(&path, origin, &suite.key, skill)
}

/// Loads a version of `skill`. It must have the same name, or the tasks would not be about it.
fn load(path: &Path, origin: Origin, key: &AnswerKey, skill: &Skill) -> Version {
    let mut problems = Problems::default();
    let version = Skill::load(path, origin, key, None, &mut problems).filter(|_| !problems.has_errors());
    let version = version.ok_or_else(|| first_error(&problems))?;
    if version.name() != skill.name() {
        return Err(format!("the skill there is called `{}`", version.name()));
    }
    Ok(version)
}

fn first_error(problems: &Problems) -> String {
    let error = problems.sorted().into_iter().find(|problem| problem.severity == Severity::Error);
    error.map_or_else(|| "it cannot be read".to_owned(), |error| error.message.clone())
}

/// The suite's answer key, and the same files in the copy `to` of the folder `from`.
fn moved_key(suite: &Suite, from: &Path, to: &Path) -> AnswerKey {
    let files = suite.key.files.iter().chain(&suite.own_files).flat_map(|file| [file.clone(), moved(file, from, to)]);
    AnswerKey { files: files.collect(), patterns: suite.key.patterns.clone() }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or_else(|_| path.to_owned(), |inside| to.join(inside))
}
