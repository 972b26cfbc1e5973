//! What a confined program may read and write.
//!
//! It starts with nothing, and gains the system's folders and whatever else is allowed. Where one of those holds
//! something private, that is taken out again. The deepest rule above a path decides.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Bound;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::host;

/// macOS loads programs from too many places to list, so there everything is readable but the users' own folders.
const SYSTEM: &[&str] = if cfg!(target_os = "macos") {
    &["/"]
} else {
    &[
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib32",
        "/lib64",
        "/etc",
        "/etc/resolv.conf",
        "/opt",
        "/sys",
        "/var/cache",
        "/var/lib",
        "/gnu",
        "/nix",
        "/snap",
        "/run/current-system",
    ]
};

/// Where people and their programs keep files that are not the system's.
const USERS_FOLDERS: [&str; 8] =
    ["/home", "/Users", "/Volumes", "/tmp", "/var/tmp", "/var/folders", "/var/root", "/var/lib/docker"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    None,
    Read,
    Write,
}

/// The access to a file, or to a folder and all that is in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathRule {
    path: OsString,
    pub access: Access,
}

impl PathRule {
    pub fn new(path: impl Into<OsString>, access: Access) -> Self {
        Self { path: path.into(), access }
    }

    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }
}

/// What a confined program may read and write. Its paths have their links resolved. The default allows nothing.
#[derive(Clone, Default)]
pub struct Policy {
    allowed: BTreeMap<PathBuf, Access>,
    /// The links on the way to what is allowed, each with its target as written.
    links: BTreeMap<PathBuf, PathBuf>,
    /// What stays hidden even inside a readable folder. A large collection makes this long, so it is shared.
    private: Arc<BTreeSet<PathBuf>>,
}

impl Policy {
    /// Allows reading the system's folders, less whatever of `private` is in them.
    pub fn of_the_system(private: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut policy = Self::default();
        SYSTEM.iter().for_each(|folder| policy.allow(folder.as_ref(), Access::Read));
        policy.hide(USERS_FOLDERS.into_iter().map(PathBuf::from).chain(private));
        policy
    }

    /// Makes `paths` private. One that is later allowed by its own name is open all the same.
    pub fn hide(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let system: Vec<_> = SYSTEM.iter().map(|folder| host::real(folder.as_ref())).collect();
        for path in paths.into_iter().filter_map(|path| path.canonicalize().ok()) {
            // In a container, the home or the project may be a folder that no program can do without.
            if !system.contains(&path) && !self.private.contains(&path) {
                if self.allowed.get(&path) == Some(&Access::Read) {
                    self.allowed.remove(&path);
                }
                Arc::make_mut(&mut self.private).insert(path);
            }
        }
    }

    /// Takes back the reading of each path that was allowed by its own name and `is_revoked`.
    pub fn revoke(&mut self, is_revoked: impl Fn(&Path) -> bool) {
        self.allowed.retain(|path, access| *access == Access::Write || !is_revoked(path));
    }

    /// Allows `access` to `path`, if that exists.
    pub fn allow(&mut self, path: &Path, access: Access) {
        if let Some(real) = self.resolve(path) {
            self.allow_real(real, access);
        }
    }

    /// Allows `access` to `path`, which must have no links in it.
    pub fn allow_real(&mut self, path: PathBuf, access: Access) {
        self.allowed.entry(path).and_modify(|known| *known = access.max(*known)).or_insert(access);
    }

    /// Whether a variable or an argument that holds `path` is reason enough to let it be read.
    pub fn may_be_named(&self, path: &Path) -> bool {
        path.is_absolute() && !self.holds_private(&host::real(path))
    }

    /// Gives the real place of `path`, and makes sure that the links on the way still lead there.
    pub fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        if real != path {
            self.note_links(&host::absolute(path));
        }
        Some(real)
    }

    /// Records the hidden links on the way to `path`, which must exist so that they form no loop.
    fn note_links(&mut self, path: &Path) {
        for part in path.ancestors() {
            let (Ok(target), Some(parent), Some(name)) = (part.read_link(), part.parent(), part.file_name()) else {
                continue;
            };
            let parent = host::real(parent);
            self.note_links(&parent.join(&target));
            if self.access(&parent) == Access::None {
                self.add_link(parent.join(name), target);
            }
        }
    }

    /// Makes sure that there is a link at `path`, even though its `target` does not exist yet.
    pub fn add_link(&mut self, path: PathBuf, target: PathBuf) {
        self.links.insert(path, target);
    }

    /// Adds all that `other` allows and hides.
    pub fn extend(&mut self, other: &Self) {
        other.allowed.iter().for_each(|(path, access)| self.allow_real(path.clone(), *access));
        self.links.extend(other.links.clone());
        for path in other.private.iter() {
            Arc::make_mut(&mut self.private).insert(path.clone());
        }
    }

    /// What it has gained since it was a copy of `base`.
    pub fn beyond(mut self, base: &Self) -> Self {
        self.allowed.retain(|path, access| base.allowed.get(path) != Some(access));
        self.links.retain(|link, _| !base.links.contains_key(link));
        Self { private: Arc::new(self.private.difference(&base.private).cloned().collect()), ..self }
    }

    /// Whether `path` is one of the private files and folders themselves.
    pub fn is_private(&self, path: &Path) -> bool {
        self.private.contains(path)
    }

    pub fn holds_private(&self, folder: &Path) -> bool {
        self.is_private(folder) || self.private_below(folder).next().is_some()
    }

    fn private_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let later = self.private.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later.take_while(move |path| path.starts_with(folder))
    }

    /// The access to `path`. Nothing is hidden or read-only inside a writable folder, since Landlock could not enforce
    /// that.
    pub fn access(&self, path: &Path) -> Access {
        if path.ancestors().any(|above| self.allowed.get(above) == Some(&Access::Write)) {
            return Access::Write;
        }
        let stated = |above: &Path| self.allowed.get(above).copied().or(self.is_private(above).then_some(Access::None));
        path.ancestors().find_map(stated).unwrap_or(Access::None)
    }

    pub fn opens_a_socket(&self) -> bool {
        let is_socket = |path: &Path| path.metadata().is_ok_and(|file| file.file_type().is_socket());
        self.allowed.iter().any(|(path, access)| {
            is_socket(path) || (*access == Access::Write && host::entries(path).any(|entry| is_socket(&entry)))
        })
    }

    /// The paths at which the access changes. A folder comes before all that is in it.
    pub fn rules(&self) -> Vec<PathRule> {
        let private = self.allowed.keys().flat_map(|folder| self.private_below(folder));
        let mut rules = Vec::new();
        // The rules for the folders above the path at hand.
        let mut above: Vec<(&Path, Access)> = Vec::new();
        for path in self.allowed.keys().chain(private).collect::<BTreeSet<_>>() {
            while above.pop_if(|(folder, _)| !path.starts_with(folder)).is_some() {}
            let inherited = above.last().map_or(Access::None, |(_, access)| *access);
            let access = self.allowed.get(path).copied().unwrap_or(Access::None);
            if access != inherited && inherited != Access::Write {
                rules.push(PathRule::new(path, access));
                above.push((path, access));
            }
        }
        rules
    }

    /// The links that stand in hidden folders, with their targets.
    pub fn hidden_links(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf)> {
        self.links.iter().filter(|(link, _)| self.access(link) == Access::None)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_deepest_rule_decides_and_only_changes_are_listed() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| host::real(scratch.path()).join(name);
        for folder in ["opt/lib", "opt/app/.venv", "opt/app/skill", "out/old", "home"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        std::os::unix::fs::symlink("../opt/lib", at("home/lib")).unwrap();
        let mut policy = Policy::default();
        policy.hide(["opt/app", "opt/app/skill", "out/old", "home"].map(at));
        for folder in ["opt", "home/lib", "opt/app/.venv", "missing"] {
            policy.allow(&at(folder), Access::Read);
        }
        policy.allow(&at("out"), Access::Write);
        assert!(
            !policy.may_be_named(&at("home")) && !policy.may_be_named(&at("")) && policy.may_be_named(&at("home/x"))
        );

        let rules =
            [("opt", Access::Read), ("opt/app", Access::None), ("opt/app/.venv", Access::Read), ("out", Access::Write)];
        assert_eq!(policy.rules(), rules.map(|(name, access)| PathRule::new(at(name), access)));
        assert_eq!(Vec::from_iter(policy.hidden_links()), [(&at("home/lib"), &"../opt/lib".into())]);
        let access = ["opt/app/skill/x", "opt/lib/x", "out/old/x", "home"].map(|name| policy.access(&at(name)));
        assert_eq!(access, [Access::None, Access::Read, Access::Write, Access::None]);
    }
}
