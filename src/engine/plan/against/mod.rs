//! `--against`: another version of each skill or plugin under test, from git or from a folder.

mod past;
mod plugin;
mod rules;

use std::path::{Path, PathBuf};

use super::suite::Suite;
use super::{Subject, loader, read, search};
use crate::agent::Services;
use crate::base::diagnostic::{Place, Problems, Severity};
use crate::base::{Result, host};
use crate::input::git;
use crate::input::plugin::manifest;
use crate::input::skill::{AnswerKey, Declaration, Origin, Skill, UNDECLARED};
use crate::input::spec::SkillSource;

/// Starts the reason why there is no version, where there may well be one.
pub const OUT_OF_REACH: &str = "caliper cannot get that version";

/// A skill's other version, or why it has none.
pub type Version = Result<Skill, String>;

/// For each suite, the version `written` of its subject, or why there is no such version. `written` is a path if that
/// holds a skill or a plugin, and otherwise a git ref.
pub async fn versions(written: &str, suites: &[Suite], services: &Services) -> Result<Vec<Result<Subject, String>>> {
    let path = Path::new(written);
    let files = if path.is_file() { vec![path.to_owned()] } else { search::search(path).skills };
    let is_path = !files.is_empty() || manifest::is_declared(path);
    let mut skills = if is_path {
        from_files(&files, suites).into_iter().enumerate().collect()
    } else {
        past::versions(written, suites, services).await?
    };
    let mut versions = Vec::new();
    for (index, suite) in suites.iter().enumerate() {
        if let Some(current) = suite.rules_under_test() {
            versions.push(rules::version(written, current, services).await?.map(Subject::Rules));
            continue;
        }
        let mut found = Vec::new();
        for current in suite.plugins_of_subject() {
            found.extend(match is_path {
                true => plugin::in_folder(path, suite, current),
                false => Some(plugin::at_ref(written, suite, current, services).await?),
            });
        }
        // A plugin that is new stays as it is, and must not keep the others from being compared.
        let plugins: Vec<_> = found.iter().flatten().cloned().collect();
        if !plugins.is_empty() {
            versions.push(Ok(Subject::Plugins(plugins)));
            continue;
        } else if let Some(Err(why)) = found.pop() {
            versions.push(Err(why));
            continue;
        }
        let skill = match skills.remove(&index) {
            Some(skill) => skill,
            None => from_git_source(written, suite).await,
        };
        versions.push(skill.map(Subject::Skill));
    }
    Ok(versions)
}

fn from_files(files: &[PathBuf], suites: &[Suite]) -> Vec<Version> {
    let name_of = |file: &Path| Some(Skill::load(file, &UNDECLARED, &mut Problems::default())?.name().to_string());
    let names: Vec<_> = files.iter().map(|file| name_of(file)).collect();
    let version = |suite: &Suite| {
        let skill = suite.skill_under_test().ok_or_else(|| suite.why_no_skill())?;
        let has_its_name = names.iter().position(|name| name.as_deref() == Some(skill.name()));
        let has_its_folder = |file: &&PathBuf| file.parent().and_then(Path::file_name) == skill.folder.file_name();
        let file = match (files, has_its_name) {
            (_, Some(index)) => &files[index],
            _ if let Some(file) = files.iter().find(has_its_folder) => file,
            ([_], None) if let Some(other) = &names[0] => return Err(format!("the skill there is called `{other}`")),
            // Loading it tells what is wrong with it.
            ([only], None) => only,
            _ => return Err("no skill of that name is there".to_owned()),
        };
        let folder = host::real(&host::absolute(file).with_file_name(""));
        if folder == skill.folder {
            return Err("that path holds the skill itself (a branch of that name is refs/heads/NAME)".to_owned());
        }
        load(file, Origin::Path, &key_in_copy(suite, &[(&skill.folder, &folder)]), skill)
    };
    suites.iter().map(version).collect()
}

/// Fetches a skill that the spec takes from a repository, from the same path at another ref.
async fn from_git_source(reference: &str, suite: &Suite) -> Version {
    let skill = suite.skill_under_test().ok_or_else(|| suite.why_no_skill())?;
    let source = suite.source_of(skill).ok_or_else(|| suite.why_no_skill())?;
    let (path, origin) = fetch(reference, source, &source.place).await?;
    load(&path, origin, &suite.key, skill)
}

/// Where a git `source` is at another ref of its repository.
async fn fetch(reference: &str, source: &SkillSource, place: &Place) -> Result<(PathBuf, Origin), String> {
    let SkillSource::Git { revision, path } = source else { return Err("it is no git source".to_owned()) };
    let revision = revision.at(reference).map_err(|error| error.message)?;
    let checkout = git::fetch_all(&[&revision]).await.remove(&revision).ok_or("it was not fetched")?;
    if let Some(error) = checkout.as_ref().err().filter(|error| error.message.starts_with(git::CANNOT_FETCH)) {
        return Err(format!("{OUT_OF_REACH}: {error}"));
    }
    let mut problems = Problems::default();
    loader::in_checkout(checkout, &revision, path, place, &mut problems).ok_or_else(|| first_error(&problems))
}

/// Loads a version of `skill`, which may have had another name.
fn load(path: &Path, origin: Origin, key: &AnswerKey, skill: &Skill) -> Version {
    let mut problems = Problems::default();
    let version = Skill::load(path, &Declaration { origin, key, place: None }, &mut problems);
    Ok(version.filter(|_| !problems.has_errors()).ok_or_else(|| first_error(&problems))?.as_version_of(skill))
}

fn first_error(problems: &Problems) -> String {
    let error = problems.sorted().into_iter().find(|problem| problem.severity == Severity::Error);
    error.map_or_else(|| "it cannot be read".to_owned(), |error| error.message.clone())
}

/// The answer key for another version of the suite's files. `copies` pair each folder with its copy there.
/// That version's spec may name other asserts, which must not be installed either.
fn key_in_copy(suite: &Suite, copies: &[(&Path, &Path)]) -> AnswerKey {
    let mut key = suite.key.clone();
    for (from, to) in copies {
        key.files.extend(suite.key.files.iter().chain(&suite.own_files).map(|file| host::real(&moved(file, from, to))));
        let spec = read::spec(&moved(&suite.spec.path, from, to), None, &mut Problems::default());
        key.files.extend(spec.into_iter().flat_map(|spec| spec.answer_key().files));
    }
    key
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or_else(|_| path.to_owned(), |inside| to.join(inside))
}
