//! Fixed paths such as `/tmp/out.txt`, which a task's hooks, agent and assert must all see alike.
//!
//! `setup` and `cleanup` have the machine's `/tmp`, and a confined program does not. So what `setup` has put at such
//! a path is opened to the sandbox. A path at which there is nothing yet becomes a link to the attempt's private `/tmp`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::{PRIVATE_TMP, Workspace};
use crate::base::host;
use crate::sys::sandbox::{Access, Policy, TEMP_FOLDERS};

const PREFIXES: [&str; 4] = ["/tmp/", "/var/tmp/", "/private/tmp/", "/dev/shm/"];
/// A text that has one of these is taken to mean a folder by a name with no extension.
const FOLDER_WORDS: [&str; 7] = ["folder", "director", "mkdir", "git clone", "listdir", "isdir", "is_dir"];

/// The paths under a machine-wide temp folder that `text` spells out.
pub fn named_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`()<>=,;|&".contains(c));
    words.map(|word| word.trim_end_matches(['.', ':', '?', '!'])).filter(|word| {
        PREFIXES.iter().any(|folder| word.strip_prefix(folder).is_some_and(|rest| !rest.is_empty()))
            && !word.contains("XXX")
            && !word.contains("$$")
    })
}

/// The fixed paths of one task.
#[derive(Default)]
pub struct TempPaths(BTreeMap<PathBuf, Use>);

#[derive(Default)]
struct Use {
    /// Whether `setup` or `cleanup` names it, which makes it the task's to change even if it is there already.
    is_in_hook: bool,
    is_folder: bool,
}

/// One of the paths, as the sandbox can be opened to it.
struct Entry {
    /// The outermost file or folder on the way that holds nothing private.
    path: PathBuf,
    /// Whether `path` is directly in the temp folder.
    is_at_top: bool,
}

impl TempPaths {
    pub fn add(&mut self, text: &str, is_hook: bool) {
        for word in named_in(text) {
            let known = self.0.entry(word.into()).or_default();
            let is_bare = Path::new(word).extension().is_none();
            known.is_in_hook |= is_hook;
            known.is_folder |= word.ends_with('/') || is_bare && FOLDER_WORDS.iter().any(|cue| text.contains(cue));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Entry {
    fn of(named: &Path, policy: &Policy) -> Option<Self> {
        let named = named.strip_prefix("/private").map_or(named.to_owned(), |rest| Path::new("/").join(rest));
        let (folder, rest) = TEMP_FOLDERS.iter().find_map(|folder| Some((folder, named.strip_prefix(folder).ok()?)))?;
        let mut path = host::real(folder.as_ref());
        for (depth, part) in rest.iter().enumerate() {
            path.push(part);
            let is_pattern = part.to_string_lossy().contains(['$', '*', '?', '{', '[', '%', '\\']);
            if is_pattern || part == ".." || policy.is_private(&host::real(&path)) {
                return None;
            } else if !policy.holds_private(&host::real(&path)) {
                return Some(Self { path, is_at_top: depth == 0 });
            }
        }
        None
    }
}

/// Whether `path` is a link that an attempt has made.
pub(super) fn is_our_link(path: &Path) -> bool {
    path.read_link().is_ok_and(|target| target.parent().is_some_and(|folder| folder.ends_with(PRIVATE_TMP)))
}

impl Workspace {
    /// Clears the links that a killed run has left at `paths`, and gives those of them that exist. To be called before `setup`.
    pub fn survey_temp_paths(&self, paths: &TempPaths) -> BTreeSet<PathBuf> {
        let Some(sandbox) = &self.sandbox else { return BTreeSet::new() };
        let entries = paths.0.keys().filter_map(|named| Entry::of(named, &sandbox.policy)).map(|entry| entry.path);
        entries.filter(|path| !(is_our_link(path) && fs::remove_file(path).is_ok()) && path.exists()).collect()
    }

    /// Opens the sandbox to `paths`, of which those in `earlier` were there before `setup`.
    pub fn share_temp_paths(&mut self, paths: &TempPaths, earlier: &BTreeSet<PathBuf>) {
        let Some(sandbox) = self.sandbox.clone() else { return };
        let (private_tmp, has_private_tmp) = (self.root.join(PRIVATE_TMP), sandbox.isolation.has_private_tmp());
        for (named, used) in &paths.0 {
            let Some(Entry { path, is_at_top }) = Entry::of(named, &sandbox.policy) else { continue };
            // Beside the user's project or home, only a hook can claim a path.
            if !is_at_top && !used.is_in_hook {
                continue;
            }
            let private = private_tmp.join(path.file_name().unwrap_or_default());
            if !path.exists() || self.temp_links.contains(&path) {
                if symlink(&private, &path).is_ok() {
                    self.temp_links.push(path.clone());
                }
                if !has_private_tmp || !is_at_top {
                    self.own.allow(&private_tmp, Access::Write);
                    self.own.add_link(path.clone(), private.clone());
                    // Through a link that leads nowhere, a file can be made, but no folder.
                    if used.is_folder || named.file_name() != path.file_name() {
                        let _ = fs::create_dir(&private);
                    }
                }
                continue;
            }
            // Unlike a mount, a file in the private `/tmp` can be renamed and replaced.
            let can_move_in = has_private_tmp && is_at_top && path.is_file() && !private.exists();
            if used.is_in_hook || !earlier.contains(&path) {
                if !(can_move_in && fs::hard_link(&path, &private).is_ok()) {
                    self.own.allow(&path, Access::Write);
                }
            } else if !(can_move_in && fs::copy(&path, &private).is_ok()) {
                self.own.allow(named, Access::Read);
            }
        }
    }
}
