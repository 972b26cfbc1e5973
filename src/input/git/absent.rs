//! What a commit only points at: submodules, and files in Git LFS. Neither is fetched, so a skill
//! or a workdir that needs one is refused.

use std::fs;
use std::path::Path;

use crate::base::{Error, Result, host};

const LFS_POINTER_START: &str = "version https://git-lfs.github.com/spec/v1\n";
/// The LFS specification keeps a pointer below this size.
const LFS_POINTER_BYTES: u64 = 1024;

/// Refuses a `path` in the `checkout` of `repo` that is a submodule, is inside one, or is kept in LFS.
pub fn check_fetched(path: &Path, checkout: &Path, repo: &str) -> Result<()> {
    let path = host::real(path);
    let Ok(inside) = path.strip_prefix(checkout) else { return Ok(()) };
    let mut folders = inside.ancestors().filter(|folder| !folder.as_os_str().is_empty());
    if let Some(submodule) = folders.find(|folder| is_submodule(&checkout.join(folder))) {
        let message = format!("{} in {repo} is a submodule, which caliper does not fetch", submodule.display());
        return Err(
            Error::input(message).hint("clone the repository with its submodules, and name the clone by its path")
        );
    }
    if is_lfs_pointer(&path) && inside.ancestors().any(|folder| turns_on_lfs(&checkout.join(folder))) {
        let message = format!("{} in {repo} is kept in Git LFS, which caliper does not fetch", inside.display());
        return Err(Error::input(message).hint("clone the repository with git-lfs, and name the clone by its path"));
    }
    Ok(())
}

/// Git checks out an empty folder for a submodule, and for nothing else.
fn is_submodule(path: &Path) -> bool {
    fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

fn is_lfs_pointer(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() < LFS_POINTER_BYTES)
        && fs::read_to_string(path).is_ok_and(|text| text.starts_with(LFS_POINTER_START))
}

/// Whether `folder` turns on LFS. If no folder does, a pointer is only an example, and a clone holds the same text.
fn turns_on_lfs(folder: &Path) -> bool {
    let attributes = folder.join(".gitattributes");
    // Git does not follow a link here either, and this one could lead out of the checkout.
    !attributes.is_symlink()
        && fs::read(attributes).is_ok_and(|text| String::from_utf8_lossy(&text).contains("filter=lfs"))
}
