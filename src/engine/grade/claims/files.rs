//! The checks `file` and `created`.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Observation, occurs};
use crate::base::limits::TURN_OUTPUT_BYTES;
use crate::base::pattern::{self, Pattern};
use crate::base::{redact, text};
use crate::engine::grade::contents::Reader;
use crate::input::spec::Count;
use crate::sys::document::{self, Unreadable};
use crate::sys::sandbox::view;
use crate::sys::{bundle, untrusted};

/// How many files a failed check names.
const MOST_NAMED: usize = 20;

/// What a file must hold.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub pattern: &'a Pattern,
    pub count: Option<Count>,
    /// Whether the check passes if the file does not hold that. A damaged file fails it either way.
    pub is_negated: bool,
}

/// Whether one of the `created` files is `wanted`, or fits it as a glob.
pub fn created(created: &[PathBuf], wanted: &Path) -> Observation {
    let (name, glob) = (wanted.strip_prefix(".").unwrap_or(wanted), pattern::glob(wanted).and_then(Result::ok));
    match created.iter().find(|path| *path == name || glob.as_ref().is_some_and(|glob| glob.is_match(path))) {
        Some(path) => (Some(true), format!("it created {}", path.display())),
        None => {
            (Some(false), format!("it created: {}", text::list(created.iter().take(MOST_NAMED).map(|it| it.display()))))
        }
    }
}

/// Whether some file that `wanted` names exists, and holds `pattern` if there is one.
pub async fn search(workdir: &Path, wanted: &Path, pattern: Option<Wanted<'_>>, reader: &Reader<'_>) -> Observation {
    let (mut failed, mut unknown) = (Vec::new(), None);
    for path in named_by(workdir, wanted) {
        match examine(workdir, &path, pattern, reader).await {
            found @ (Some(true), _) => return found,
            (Some(false), seen) if failed.len() < MOST_NAMED => failed.push(seen),
            (Some(false), _) => {}
            (None, why) => unknown = unknown.or(Some(why)),
        }
    }
    if let Some(why) = unknown {
        return (None, why);
    }
    if failed.is_empty() {
        let mut there: Vec<_> = walk(workdir, wanted).filter(|path| !workdir.join(path).is_dir()).collect();
        there.sort_by_key(|path| (path.extension() != wanted.extension(), path.components().count()));
        let there = text::list(there.iter().take(MOST_NAMED).map(|path| path.display()));
        return (Some(false), format!("there is no {}; the files in the workdir are: {there}", wanted.display()));
    }
    (Some(false), failed.join("; "))
}

/// Says so if the agent made a further git work tree that has `wanted`, since checks look only in the workdir.
pub fn in_other_work_tree(workdir: &Path, wanted: &Path) -> Option<String> {
    for entry in workdir.join(".git/worktrees").read_dir().ok()?.flatten() {
        let git_file = entry.path().join(untrusted::read_log(&entry.path().join("gitdir")).trim());
        let tree = view::resolve(workdir, &git_file.with_file_name(""));
        // The agent wrote that path, so nothing outside its own workspace is looked at.
        if tree.starts_with(workdir.parent()?)
            && let Some(found) = named_by(&tree, wanted).first()
        {
            let shown = pathdiff::diff_paths(tree.join(found), workdir)?;
            return Some(format!(
                "the agent made a git work tree, which has {}, and in the workdir itself ",
                shown.display()
            ));
        }
    }
    None
}

/// Everything in the workdir, by its relative path. A folder such as `.git` is entered only if `wanted` names it.
fn walk(workdir: &Path, wanted: &Path) -> impl Iterator<Item = PathBuf> {
    let is_entered = |path: &Path| !bundle::is_generated(path) || wanted.iter().any(|part| path.ends_with(part));
    let walk = WalkDir::new(workdir).follow_root_links(false).min_depth(1).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(move |entry| is_entered(entry.path())).flatten();
    entries.filter_map(move |entry| Some(entry.path().strip_prefix(workdir).ok()?.to_owned()))
}

/// A file's own name may look like a glob, as `[id].tsx` does, so that reading comes first.
fn named_by(workdir: &Path, wanted: &Path) -> Vec<PathBuf> {
    if view::resolve(workdir, wanted).exists() {
        return vec![wanted.to_owned()];
    }
    let Some(Ok(glob)) = pattern::glob(wanted) else { return Vec::new() };
    walk(workdir, wanted).filter(|path| glob.is_match(path) && view::resolve(workdir, path).exists()).collect()
}

async fn examine(workdir: &Path, path: &Path, pattern: Option<Wanted<'_>>, reader: &Reader<'_>) -> Observation {
    let (full, shown) = (view::resolve(workdir, path), path.display());
    if !full.starts_with(workdir) {
        return (Some(false), format!("{shown} is a link that leaves the workdir"));
    }
    let Some(Wanted { pattern, count, is_negated }) = pattern else { return (Some(true), format!("{shown} exists")) };
    if !full.is_file() {
        return (Some(false), format!("{shown} is not a file"));
    }
    let contents = match untrusted::read(&full, TURN_OUTPUT_BYTES) {
        Ok(bytes) => reader.text(path, &bytes).await,
        Err(error) => Err(Unreadable::Unsupported(error.message.replace(&*full.to_string_lossy(), "it"))),
    };
    let contents = match contents {
        Ok(contents) => contents,
        Err(why @ Unreadable::Damaged(_)) => return (Some(is_negated), format!("{shown} {why}")),
        Err(why) => return (None, format!("{shown} {why}")),
    };
    let (found, times) = occurs(pattern, count, &contents);
    // The letters that could not be decoded may be the ones that are looked for.
    let is_not_ascii = contents.contains(char::REPLACEMENT_CHARACTER) && !pattern.to_string().is_ascii();
    let lacks_letters = is_not_ascii || (document::is_document(path) && document::lacks_words(&contents));
    if lacks_letters && (found == Some(false) || count.is_some()) {
        (None, format!("{shown} could not be read: some of its letters could not be decoded"))
    } else if redact::is_private(path) || redact::is_private(&full) {
        (found, format!("{shown} may hold credentials, and is not quoted"))
    } else {
        (found, format!("{times}{shown} holds \"{contents}\""))
    }
}
