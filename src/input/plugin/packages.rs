//! A plugin's `node_modules` and `.venv`, which its hooks and servers may need, and may install anew.
//!
//! They are too many files to hash and hold like the rest, so each attempt copies them from the disk. Whatever in them
//! leads back to the plugin's own folder is made to lead to the copy.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use crate::base::host;

const FOLDERS: [&str; 2] = ["node_modules", ".venv"];

/// Copies the packages of the plugin in `source` into its `copy`, and gives what their links lead to outside the plugin.
/// `seen` is the path at which the agent finds the copy.
pub fn copy(source: &Path, copy: &Path, seen: &Path) -> io::Result<Vec<PathBuf>> {
    let mut outside = Vec::new();
    for name in FOLDERS.into_iter().filter(|name| source.join(name).is_dir()) {
        for entry in WalkDir::new(source.join(name)) {
            let entry = entry?;
            let (from, relative) = (entry.path(), entry.path().strip_prefix(source).map_err(io::Error::other)?);
            let to = copy.join(relative);
            if entry.depth() == 0 || entry.file_type().is_dir() {
                fs::create_dir_all(to)?;
            } else if entry.file_type().is_symlink() {
                let target = host::tidy(&from.with_file_name("").join(from.read_link()?));
                match target.strip_prefix(source) {
                    Ok(inside) => symlink(seen.join(inside), to)?,
                    Err(_) => symlink(outside.push_mut(target), to)?,
                }
            } else if entry.file_type().is_file() {
                fs::copy(from, &to)?;
                if may_name_its_place(relative) {
                    rename_folder_in(&to, source, seen)?;
                }
            }
        }
    }
    Ok(outside)
}

/// A virtual environment has its own path in its scripts, and that of the plugin if that was installed as editable.
fn may_name_its_place(relative: &Path) -> bool {
    let name = host::file_name(relative);
    relative.starts_with(".venv/bin") || name.ends_with(".pth") || name.starts_with("__editable__")
}

fn rename_folder_in(file: &Path, old: &Path, new: &Path) -> io::Result<()> {
    let (old, new) = (old.to_string_lossy(), new.to_string_lossy());
    match fs::read_to_string(file) {
        Ok(text) if text.contains(&*old) => fs::write(file, text.replace(&*old, &new)),
        _ => Ok(()),
    }
}
