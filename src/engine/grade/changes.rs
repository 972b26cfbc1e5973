//! Which files of a workdir were created, changed or deleted.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::base::limits::{KEPT_FILES, MIB};
use crate::sys::template::Template;
use crate::sys::workspace::Workspace;
use crate::sys::{bundle, untrusted};

/// The most text that is held of a workdir while the agent works, so that its changes can be shown.
const REMEMBERED_BYTES: u64 = 8 * MIB;

pub struct WorkdirState {
    stamps: BTreeMap<PathBuf, Stamp>,
    texts: BTreeMap<PathBuf, String>,
    /// What the workdir is a copy of. It has the texts of the files that came from it.
    template: Option<Template>,
}

#[derive(PartialEq, Eq)]
struct Stamp {
    bytes: u64,
    inode: u64,
    modified: SystemTime,
}

pub struct FileChange {
    /// The path is relative to the workdir.
    pub path: PathBuf,
    /// "created", "changed", "deleted" or "unchanged".
    pub verb: &'static str,
    /// `None` for a file that is gone.
    pub bytes: Option<u64>,
    /// The text that a changed file had, if that is known.
    pub earlier_text: Option<String>,
}

fn is_made_by_a_tool(path: &Path, is_folder: bool) -> bool {
    bundle::is_generated(path)
        || (is_folder && (bundle::is_generated_or_cache(path) || path.join("pyvenv.cfg").exists()))
}

impl WorkdirState {
    pub fn of(workdir: &Path) -> Self {
        let entries = WalkDir::new(workdir)
            .follow_root_links(false)
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_made_by_a_tool(entry.path(), entry.file_type().is_dir()));
        let stamped = entries.flatten().filter(|entry| !entry.file_type().is_dir()).filter_map(|entry| {
            let file = entry.path().symlink_metadata().ok()?;
            Some((
                entry.path().strip_prefix(workdir).ok()?.to_owned(),
                Stamp { bytes: file.len(), inode: file.ino(), modified: file.modified().ok()? },
            ))
        });
        Self { stamps: stamped.collect(), texts: BTreeMap::new(), template: None }
    }

    /// The state with the text of the files as well, the smallest first, for as many as there is room.
    pub fn with_texts(workdir: &Path, template: Option<&Template>) -> Self {
        let (mut state, mut room) = (Self { template: template.cloned(), ..Self::of(workdir) }, REMEMBERED_BYTES);
        let own = state.stamps.iter().filter(|(_, stamp)| template.is_none_or(|it| stamp.modified > it.opened));
        let mut by_size: Vec<_> = own.map(|(path, stamp)| (stamp.bytes, path)).collect();
        by_size.sort();
        for (bytes, path) in by_size {
            let Some(rest) = room.checked_sub(bytes) else { break };
            let text = untrusted::read(&workdir.join(path), bytes).ok().and_then(|it| String::from_utf8(it).ok());
            state.texts.extend(text.map(|text| (path.clone(), text)));
            room = rest;
        }
        state
    }

    /// The files that were there and still are as they were.
    pub fn untouched(&self, workdir: &Path) -> impl Iterator<Item = PathBuf> {
        let now = Self::of(workdir).stamps.into_iter();
        now.filter(|(path, stamp)| self.stamps.get(path) == Some(stamp)).map(|(path, _)| workdir.join(path))
    }

    /// What is different now. Files that are there come before those that are gone, and then those
    /// nearest to the top of the workdir.
    pub fn changes(&self, workdir: &Path) -> Vec<FileChange> {
        let now = Self::of(workdir);
        let mut changes = Vec::new();
        for (path, stamp) in now.stamps.iter().filter(|(path, stamp)| self.stamps.get(*path) != Some(stamp)) {
            let verb = if self.stamps.contains_key(path) { "changed" } else { "created" };
            changes.push(FileChange {
                path: path.clone(),
                verb,
                bytes: Some(stamp.bytes),
                earlier_text: self.texts.get(path).cloned(),
            });
        }
        for path in self.stamps.keys().filter(|path| !now.stamps.contains_key(*path)) {
            changes.push(FileChange { path: path.clone(), verb: "deleted", bytes: None, earlier_text: None });
        }
        changes.sort_by_key(|change| (change.bytes.is_none(), change.path.components().count()));
        changes
    }

    /// Adds the earlier texts that only the template has.
    pub fn add_earlier_texts(&self, changes: &mut [FileChange]) {
        let Some(template) = &self.template else { return };
        let changed = changes.iter().filter(|change| change.verb == "changed").take(KEPT_FILES);
        let stamps = changed.filter_map(|change| self.stamps.get_key_value(&change.path));
        let wanted = stamps.map(|(path, stamp)| (path.as_path(), (stamp.bytes, stamp.modified))).collect();
        // Without its earlier text, a file is shown whole.
        let mut texts = template.texts(&wanted, REMEMBERED_BYTES).unwrap_or_default();
        for change in changes.iter_mut().filter(|change| change.earlier_text.is_none()) {
            change.earlier_text = texts.remove(&change.path);
        }
    }

    /// Lists the `shown` files that are still as they were, and then the changes.
    pub fn changes_and(&self, shown: &[PathBuf], workdir: &Path) -> Vec<FileChange> {
        let changes = self.changes(workdir);
        let is_shown = |path: &&PathBuf| shown.iter().any(|wanted| workdir.join(wanted) == workdir.join(path));
        let kept = self.stamps.keys().filter(is_shown).filter(|path| changes.iter().all(|file| file.path != **path));
        let unchanged = kept.map(|path| FileChange {
            path: path.clone(),
            verb: "unchanged",
            bytes: Some(self.stamps[path].bytes),
            earlier_text: None,
        });
        unchanged.collect::<Vec<_>>().into_iter().chain(changes).collect()
    }
}

/// Takes out the files that git ignores in the workdir, if there are so many that they must come from a build. Those
/// that are `shown` stay.
pub async fn leave_out_build_output(changes: &mut Vec<FileChange>, shown: &[PathBuf], workspace: &Workspace) {
    const MOST_IGNORED_FILES: usize = 20;
    const TIME_LIMIT: Duration = Duration::from_secs(60);
    if changes.len() <= MOST_IGNORED_FILES {
        return;
    }
    // The agent may have given the repository settings that run a program, so git is confined.
    let Ok(git) = workspace.check_command("git", &[], None) else { return };
    let names: String = changes.iter().map(|change| format!("./{}\0", change.path.display())).collect();
    let Ok(answer) = git.args(["check-ignore", "-z", "--stdin"]).output(&names, TIME_LIMIT).await else { return };
    let ignored: HashSet<_> = answer.stdout.split_terminator('\0').map(|name| workspace.work.join(name)).collect();
    if ignored.len() > MOST_IGNORED_FILES {
        let is_shown = |path: &Path| shown.iter().any(|wanted| workspace.work.join(wanted) == path);
        changes.retain(|change| {
            let path = workspace.work.join(&change.path);
            !ignored.contains(&path) || is_shown(&path)
        });
    }
}
