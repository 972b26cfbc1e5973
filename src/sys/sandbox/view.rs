//! The paths at which a confined program finds its workspace.
//!
//! An agent puts its paths into every request. If those are the same in each attempt, a provider's prompt cache can
//! serve the repeats. Only bubblewrap can show a folder at another path.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::base::host;

/// This folder is not on the machine, so nothing that a policy allows can be in its way.
static NEUTRAL_ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut names = ["/workspace".to_owned()].into_iter().chain((2..).map(|number| format!("/workspace{number}")));
    names.find(|name| Path::new(name).symlink_metadata().is_err()).unwrap_or_default().into()
});

/// Linux follows no more links than this in one path.
const MOST_LINKS: usize = 40;

/// Where some folders are shown. The default shows everything where it really is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct View {
    /// Each is a real folder and the path at which it is shown.
    folders: Vec<(OsString, OsString)>,
    has_links: bool,
}

impl View {
    /// Shows the workspace in `root` at a neutral path, with `tmp` as its folder of that name.
    pub fn neutral(root: &Path, tmp: &Path) -> Self {
        let mut folders = vec![(root.into(), NEUTRAL_ROOT.clone().into())];
        folders.extend((!tmp.starts_with(root)).then(|| (tmp.into(), NEUTRAL_ROOT.join("tmp").into())));
        Self { folders, has_links: false }
    }

    /// Makes the real paths work too, since a program outside the sandbox may have written them into a file.
    pub fn link_real_paths(&mut self) {
        self.has_links = true;
    }

    /// The path at which the program finds `real`.
    pub fn seen(&self, real: &Path) -> PathBuf {
        let seen = self.folders.iter().find_map(|(from, to)| moved(real, from.as_ref(), to.as_ref()));
        seen.unwrap_or_else(|| real.to_owned())
    }

    /// The path that the program means by `seen`.
    pub fn real(&self, seen: &Path) -> PathBuf {
        let real = self.folders.iter().rev().find_map(|(to, from)| moved(seen, from.as_ref(), to.as_ref()));
        real.unwrap_or_else(|| seen.to_owned())
    }

    /// The links that the sandbox must have, each with its target.
    pub(super) fn links(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.folders.iter().filter(|_| self.has_links).cloned()
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.iter().chain(path.strip_prefix(from).ok()?).collect())
}

/// `path` with its links resolved, where it and they may have been written by the agent that worked in `workdir`.
pub fn resolve(workdir: &Path, path: &Path) -> PathBuf {
    let root = workdir.parent().unwrap_or(workdir);
    let view = View::neutral(root, &root.join("tmp"));
    let mut path = view.real(&workdir.join(path));
    for _ in 0..MOST_LINKS {
        let links = path.ancestors().filter_map(|link| Some((link, link.read_link().ok()?)));
        let Some((link, target)) = links.last() else { break };
        let target = link.with_file_name("").join(view.real(&target));
        path = moved(&path, link, &target).unwrap_or(target);
    }
    host::real(&path)
}
