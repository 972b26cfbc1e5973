//! Copies a git repository so that it stands alone. Nothing that git does in the copy reaches the original.

use std::path::{Path, PathBuf};

use super::{Tree, git_config};
use crate::base::{Result, host, text};

/// What in a git folder leads elsewhere, or is put together anew. A submodule is copied to where it is checked out.
const LEFT_OUT: &str = "branches commondir config config.worktree gitdir locked modules objects remotes svn worktrees";
/// What a linked work tree takes from the git folder of the main one.
const SHARED: &str = "HEAD description hooks info lfs logs packed-refs refs reftable rr-cache shallow";
/// The parts of [`SHARED`] that each work tree has for itself.
const UNSHARED: &str = "info/sparse-checkout logs/HEAD refs/bisect refs/rewritten refs/worktree";

fn is_under(list: &str, relative: &Path) -> bool {
    list.split(' ').any(|name| relative.starts_with(name))
}

/// Whether `path` is a `.git`, or a git folder of another name, such as a bare repository.
pub fn is_at(path: &Path) -> bool {
    let has = |name: &str| path.join(name).exists();
    path.ends_with(".git") || (has("HEAD") && has("config") && has("objects"))
}

/// Adds the repository at `source` as the git folder `at`. A `.git` file that leads nowhere is left out.
pub fn add(source: &Path, at: &Path, tree: &mut Tree) -> Result<()> {
    let Some(own) = git_folder(source) else { return Ok(()) };
    let main = paths_in(&own.join("commondir"), &own).pop();
    let mut shared_at = at.to_owned();
    if let Some(main) = &main {
        // Two stacks of reftables cannot be joined, so the shared one gets a folder inside the copy.
        if own.join("reftable").exists() {
            shared_at.push("common");
            tree.texts.push((at.join("commondir"), "common\n".to_owned()));
        }
        add_files(main, &shared_at, tree, |name| is_under(SHARED, name) && !is_under(UNSHARED, name))?;
    }
    add_files(&own, at, tree, |name| !is_under(LEFT_OUT, name))?;

    let shared = main.as_ref().unwrap_or(&own);
    for objects in object_folders(shared) {
        // These only make git faster, and describe one folder of objects.
        let is_cache = |name: &Path| name.starts_with("info") || name.to_string_lossy().contains("multi-pack-index");
        add_files(&objects, &shared_at.join("objects"), tree, |name| !is_cache(name))?;
    }
    let config = git_config::standing_alone(&[shared.join("config"), own.join("config.worktree")], main.is_some())?;
    tree.texts.push((shared_at.join("config"), config));
    Ok(())
}

fn add_files(folder: &Path, at: &Path, tree: &mut Tree, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
    // A lock belongs to a git that is running in the original.
    let is_lock = |name: &Path| name.extension().is_some_and(|end| end == "lock");
    tree.listing.add(folder, at, |name, path| Ok(is_wanted(name) && !is_lock(name) && path.exists()))
}

/// `source` itself or, if that is a file, the folder that it names.
fn git_folder(source: &Path) -> Option<PathBuf> {
    if source.is_dir() {
        return Some(source.to_owned());
    }
    let named = source.with_file_name(text::read(source).ok()?.trim().strip_prefix("gitdir:")?.trim());
    named.is_dir().then_some(named)
}

/// The repository's own folder of objects, and all those from which it borrows.
fn object_folders(git_folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut left) = (Vec::new(), vec![host::real(&git_folder.join("objects"))]);
    while let Some(folder) = left.pop() {
        if folder.is_dir() && !found.contains(&folder) {
            left.extend(paths_in(&folder.join("info/alternates"), &folder));
            found.push(folder);
        }
    }
    found
}

/// The folders that `file` names, one a line and relative to `base`.
fn paths_in(file: &Path, base: &Path) -> Vec<PathBuf> {
    let text = text::read(file).unwrap_or_default();
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    lines.map(|line| host::real(&base.join(line))).collect()
}
