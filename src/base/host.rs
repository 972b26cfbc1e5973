//! The user's own environment and folders.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::text;

/// An environment variable that is set to something.
pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether `name` is among `patterns`, where a final `*` stands for any ending.
pub fn name_matches(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == *pattern,
    })
}

/// The set variables whose names are among `patterns`, sorted.
pub fn vars(patterns: &[&str]) -> Vec<(String, String)> {
    let mut found: Vec<_> = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| !value.is_empty() && name_matches(patterns, name))
        .collect();
    found.sort();
    found
}

/// Every variable that is set to something, sorted.
pub fn all_vars() -> Vec<(String, String)> {
    vars(&["*"])
}

/// The user's environment, less the variables that git sets inside its hooks. Those would point any git that caliper or
/// a hook starts at the user's repository.
pub fn vars_apart_from_git() -> impl Iterator<Item = (OsString, OsString)> {
    const OF_A_REPOSITORY: [&str; 6] =
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_SHALLOW_FILE"];
    std::env::vars_os().filter(|(name, _)| !OF_A_REPOSITORY.iter().any(|variable| name == variable))
}

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/nonexistent".into())
}

/// The folder that `variable` names, else `default` under the home.
pub fn folder(variable: &str, default: &str) -> PathBuf {
    var(variable).map_or_else(|| home().join(default), PathBuf::from)
}

pub fn cache() -> PathBuf {
    let path =
        var("CALIPER_CACHE_DIR").map_or_else(|| folder("XDG_CACHE_HOME", ".cache").join("caliper"), PathBuf::from);
    absolute(&path)
}

/// The last part of `path` as text, or the empty string if it has none.
pub fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The paths of the entries in `folder`, in no particular order. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// `path` with its links resolved. A path that does not exist is only made absolute.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| absolute(path))
}

/// The folder that `file` is in, with its links resolved.
pub fn folder_of(file: &Path) -> PathBuf {
    real(absolute(file).parent().unwrap_or(file))
}

/// `file` with the links on the way to its folder resolved. The file itself may still be a link.
pub fn with_real_folder(file: &Path) -> PathBuf {
    folder_of(file).join(file.file_name().unwrap_or_default())
}

/// Whether the extension of `path` is one of `extensions`.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

/// The file that `path` stands for if it is a symbolic link, whether or not that file exists yet.
pub fn link_target(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// `path` with each `..` applied, which unlike [`real`] is the same whether or not it exists.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = tidied.pop() } else { tidied.push(part) }
    }
    tidied
}

/// A path as written in a file that lives in `base`; `~/` is the home.
pub fn resolve(base: &Path, written: &str) -> PathBuf {
    let path = match written.strip_prefix("~/") {
        Some(rest) => home().join(rest),
        None => base.join(written),
    };
    path.components().collect()
}

/// Whether `path`, joined to a folder, stays inside that folder.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// `path` as a file that lives in `folder` would write it.
pub fn written_from(folder: &Path, path: &Path) -> PathBuf {
    let relative = pathdiff::diff_paths(path, real(folder)).unwrap_or_default();
    if relative.starts_with("..") { relative } else { Path::new(".").join(relative) }
}

/// `path` as the user would type it from the current folder.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let near = path.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty());
    near.unwrap_or(path).display().to_string()
}

/// `path` as one word of a shell command that the user is to run here, with `~` for the home.
pub fn typed(path: &Path) -> String {
    let shown = shown(path);
    match Path::new(&shown).strip_prefix(home()) {
        Ok(rest) => format!("~/{}", text::shell_word(&rest.to_string_lossy())),
        Err(_) => text::shell_word(&shown).into_owned(),
    }
}

/// The program that a script's `#!` line names.
pub fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(512)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let first = words.next()?;
    if first.ends_with("/env") {
        which::which(words.find(|word| !word.starts_with('-'))?).ok()
    } else {
        Some(first.into())
    }
}

/// A file's size and change time. Any write alters it, even one that puts the old bytes back.
pub type Stamp = (u64, i64, i64);

pub fn stamp(path: &Path) -> Stamp {
    path.metadata().map(|file| (file.len(), file.ctime(), file.ctime_nsec())).unwrap_or_default()
}

/// Whether this program's stdout or stderr goes to the file at `path`.
pub fn receives_our_output(path: &Path) -> bool {
    let streams = [rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())];
    let Ok(file) = rustix::fs::stat(path) else { return false };
    streams.iter().flatten().any(|stream| (stream.st_dev, stream.st_ino) == (file.st_dev, file.st_ino))
}

/// Whether `path` is a plain file of this user's, and no link.
pub fn is_own_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.uid() == rustix::process::geteuid().as_raw())
}

/// Whether `path` is a folder such as `/tmp`, in which every user keeps files of their own.
pub fn is_shared_folder(path: &Path) -> bool {
    const STICKY_AND_WRITABLE_BY_ALL: u32 = 0o1002;
    path.metadata().is_ok_and(|folder| folder.mode() & STICKY_AND_WRITABLE_BY_ALL == STICKY_AND_WRITABLE_BY_ALL)
}
