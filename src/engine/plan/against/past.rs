//! Skills that are plain folders, as they were at a commit of their repositories.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::{OUT_OF_REACH, Version, key_in_copy, load, moved};
use crate::agent::Services;
use crate::base::{Error, Result, host, text};
use crate::engine::plan::suite::Suite;
use crate::input::git::{CommitId, Export, WorkTree};
use crate::input::skill::{Origin, SKILL_FILE, Skill};
use crate::input::spec::SkillSource;

/// A skill under test, with its suite and that suite's index.
type Wanted<'a> = (usize, &'a Suite, &'a Skill);

/// The version at `reference` of each skill under test that is a plain folder outside any plugin, by its suite's index.
pub async fn versions(reference: &str, suites: &[Suite], services: &Services) -> Result<BTreeMap<usize, Version>> {
    let mut by_trees: BTreeMap<_, Vec<Wanted>> = BTreeMap::new();
    for (index, suite) in suites.iter().enumerate() {
        let is_plain = |skill: &&Skill| matches!(skill.origin, Origin::Path) && skill.plugin.is_none();
        let Some(skill) = suite.skill_under_test().filter(is_plain) else { continue };
        let trees = (tree_around(reference, &skill.folder)?, WorkTree::around(&suite.spec.path));
        by_trees.entry(trees).or_default().push((index, suite, skill));
    }
    let mut versions = BTreeMap::new();
    for ((tree, of_spec), subjects) in by_trees {
        let commit = commit_meant(reference, &tree, of_spec.as_ref(), services).await?;
        let files = tree.files_at(&commit).await?;
        let mut places = Vec::new();
        for (_, suite, skill) in &subjects {
            places.push(places_then(suite, skill, &files, &tree, &commit).await);
        }
        let specs = subjects.iter().map(|(_, suite, _)| &suite.spec.path);
        let wanted: Vec<_> = places.iter().flatten().chain(specs).map(PathBuf::as_path).collect();
        let sources = subjects.iter().flat_map(|(.., skill)| skill.sources.iter());
        let past = Past::export(tree, commit, &wanted, sources, services).await?;
        for ((index, suite, skill), places) in subjects.into_iter().zip(places) {
            versions.insert(index, past.version(suite, skill, &places));
        }
    }
    Ok(versions)
}

fn not_a_path(reference: &str, error: Error) -> Error {
    Error { message: format!("--against {reference}: no SKILL.md is at that path, and {}", error.message), ..error }
}

pub fn tree_around(reference: &str, folder: &Path) -> Result<WorkTree> {
    WorkTree::at(folder).map_err(|error| not_a_path(reference, error))
}

/// If the skill is in a submodule of the spec's repository, the ref means the commit of it that was recorded there.
pub async fn commit_meant(
    reference: &str,
    tree: &WorkTree,
    of_spec: Option<&WorkTree>,
    services: &Services,
) -> Result<CommitId> {
    if let Some(outer) = of_spec.filter(|outer| *outer != tree)
        && let Ok(commit) = outer.resolve(reference)
        && let Some(pinned) = outer.pinned(&commit, tree).await
    {
        return tree.resolve(&pinned.to_string()).map_err(|error| not_a_path(reference, error));
    }
    let commit = tree.resolve(reference).map_err(|error| not_a_path(reference, error))?;
    tree.warn_if_ahead(&commit, reference, &services.events).await;
    Ok(commit)
}

/// Where a skill may have been in a commit with these `files`, likeliest first.
async fn places_then(
    suite: &Suite,
    skill: &Skill,
    files: &[PathBuf],
    tree: &WorkTree,
    commit: &CommitId,
) -> Vec<PathBuf> {
    // A link on the way to it may have led elsewhere then.
    let mut places = Vec::from_iter(as_named(suite, skill));
    places.push(skill.folder.clone());
    let gone =
        files.iter().filter(|file| file.ends_with(SKILL_FILE) && !file.exists()).filter_map(|file| file.parent());
    let gone: Vec<_> = gone.collect();
    if gone.is_empty() || files.contains(&skill.folder.join(SKILL_FILE)) {
        return places;
    }
    // A folder that is gone now was moved here if it had the skill's name, if its files are here, or if the spec named it.
    let (spec, moves) =
        (tree.text_at(commit, &suite.spec.path).await.unwrap_or_default(), tree.moves_since(commit).await);
    let clues: [&dyn Fn(&Path) -> bool; 3] = [
        &|folder| folder.ends_with(&**skill.name()) || folder.file_name() == skill.folder.file_name(),
        &|folder| moves.iter().any(|(from, to)| from.starts_with(folder) && to.starts_with(&skill.folder)),
        &|folder| folder.file_name().is_some_and(|name| text::has_word(&spec, &name.to_string_lossy())),
    ];
    places.extend(
        clues.iter().flat_map(|fits| gone.iter().filter(|folder| fits(folder))).map(|folder| folder.to_path_buf()),
    );
    places
}

/// The skill's folder by way of the paths that the user wrote, with their links.
fn as_named(suite: &Suite, skill: &Skill) -> Option<PathBuf> {
    let SkillSource::Path(declared) = &suite.source_of(skill)?.value else { return None };
    let declared = if declared.ends_with(SKILL_FILE) { declared.parent()? } else { declared };
    let from_spec = pathdiff::diff_paths(host::tidy(declared), suite.spec.path.parent()?)?;
    let named = host::tidy(&suite.spec.given_path.parent()?.join(from_spec));
    (host::real(&named) == skill.folder).then_some(named)
}

/// Part of a repository as it was.
pub struct Past {
    top: PathBuf,
    commit: CommitId,
    export: Export,
    /// The skills' files that git ignores, such as `.env`. They are taken to have been as they are now.
    ignored: Vec<PathBuf>,
}

impl Past {
    /// Exports the `wanted` paths. `sources` are the files that are installed of them now.
    pub async fn export(
        tree: WorkTree,
        commit: CommitId,
        wanted: &[&Path],
        sources: impl Iterator<Item = &PathBuf>,
        services: &Services,
    ) -> Result<Self> {
        let sources = sources.map(PathBuf::as_path);
        let sources: BTreeSet<_> = sources.filter(|file| WorkTree::around(file).as_ref() == Some(&tree)).collect();
        let export = tree.export(&commit, wanted, services.workspaces.path()).await?;
        Ok(Self { ignored: tree.ignored(&sources).await?, top: tree.top, commit, export })
    }

    /// The top of the work tree, and that of its copy.
    pub fn folders(&self) -> (&Path, &Path) {
        (&self.top, &self.export.folder)
    }

    pub fn origin(&self) -> Origin {
        Origin::Past { top: self.top.clone(), commit: self.commit.clone() }
    }

    /// `message` with its paths as they are in the repository.
    pub fn without_copy(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.export.folder.display()), "")
    }

    /// Adds to `copy`, which is `folder` as it was, those ignored files that are its own.
    pub fn complete(&self, folder: &Path, copy: &Path, is_own: impl Fn(&Path) -> bool) -> Result<(), String> {
        let (top, export) = self.folders();
        if let Some(submodule) = self.export.submodules.iter().find(|path| moved(path, top, export).starts_with(copy)) {
            return Err(format!("{OUT_OF_REACH}: it holds the submodule {}", host::shown(submodule)));
        }
        for file in self.ignored.iter().filter(|file| is_own(file)) {
            let target = moved(&moved(file, top, export), &moved(folder, top, export), copy);
            // Nothing is written through a link that leaves the export.
            let nearest = target.ancestors().find(|part| part.symlink_metadata().is_ok());
            if nearest.is_some_and(|part| part != target && host::real(part).starts_with(export)) {
                let copied = fs::create_dir_all(target.with_file_name("")).and_then(|()| fs::copy(file, &target));
                copied.map_err(|cause| format!("{OUT_OF_REACH}: {} cannot be copied: {cause}", host::shown(file)))?;
            }
        }
        Ok(())
    }

    fn version(&self, suite: &Suite, skill: &Skill, places: &[PathBuf]) -> Version {
        let (top, export) = self.folders();
        let inside = places.iter().filter(|place| place.starts_with(top));
        let mut copies = inside.map(|place| host::real(&moved(place, top, export)));
        let folder = copies.find(|copy| copy.join(SKILL_FILE).exists()).ok_or("it is not in that commit")?;
        self.complete(&skill.folder, &folder, |file| skill.sources.contains(file))?;
        let key = key_in_copy(suite, &[(top, export), (&skill.folder, &folder)]);
        let version = load(&folder, self.origin(), &key, skill).map_err(|why| self.without_copy(&why))?;
        Ok(version.with_folder(skill.folder.clone()))
    }
}
