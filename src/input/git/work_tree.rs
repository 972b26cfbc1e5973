//! The user's own repository: what differs from a commit, and what some files were then.
//!
//! Nothing here changes the repository, its index or its files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::CommitId;
use super::command::{TIME_LIMIT, complaint, git, run_at_once};
use crate::base::events::Events;
use crate::base::{Blamed, Error, Result, host, redact, text};
use crate::sys::process::{Command, Ending, Exit};

const LINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkTree {
    /// The top folder of the work tree, with links resolved.
    pub top: PathBuf,
}

/// Some of a commit's files, written to a folder that goes when this is dropped.
pub struct Export {
    scratch: tempfile::TempDir,
    /// The folder that corresponds to the top of the work tree.
    pub folder: PathBuf,
    /// The submodules among the exported paths. They are left empty.
    pub submodules: Vec<PathBuf>,
}

impl WorkTree {
    pub fn around(path: &Path) -> Option<Self> {
        let top = host::real(path).ancestors().find(|folder| folder.join(".git").exists())?.to_owned();
        Some(Self { top })
    }

    /// The work tree that `folder` is in, or an error that says why there is none.
    pub fn at(folder: &Path) -> Result<Self> {
        let why = if folder.is_dir() { "is in no git repository" } else { "is not a folder" };
        Self::around(folder)
            .filter(|_| folder.is_dir())
            .ok_or_else(|| Error::input(format!("{} {why}", host::shown(folder))))
    }

    pub fn resolve(&self, reference: &str) -> Result<CommitId> {
        let asked = ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{reference}^{{commit}}")];
        let output = run_at_once(&self.top, &asked).cannot("run git")?;
        let [named, said] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        if let Some(why) = said.lines().next().filter(|_| !output.status.success()) {
            let (top, why) = (self.top.display(), redact::excerpt(why, 300));
            return Err(Error::environment(format!("cannot read the repository in {top}: {why}")));
        }
        CommitId::new(named.trim()).ok_or_else(|| {
            Error::input(format!("the repository in {} has no commit `{reference}`", self.top.display()))
                .hint("name a branch, a tag or a commit; a shallow clone, as in CI, may have to fetch it first")
        })
    }

    /// Warns if `commit` has work that `HEAD` lacks, which would look like an edit that undoes it.
    pub async fn warn_if_ahead(&self, commit: &CommitId, reference: &str, events: &Events) {
        let base = self.ask(self.git(&["merge-base", &commit.0, "HEAD"]), "").await.unwrap_or_default();
        if base.first().is_some_and(|base| base.trim() != commit.0) {
            let own = format!("\"$(git merge-base {} HEAD)\"", text::shell_word(reference));
            events.warn(format!("{reference} has commits that this branch lacks, and their changes count as differences; to see only this branch's, name {own}"));
        }
    }

    /// The commit of the submodule `inner` that `commit` records, if it is one.
    pub async fn pinned(&self, commit: &CommitId, inner: &Self) -> Option<CommitId> {
        let path = inner.top.strip_prefix(&self.top).ok()?.to_str()?;
        let listed = self.ask(self.git(&["ls-tree", "-z", &commit.0, "--", path]), "").await.ok()?;
        let mut fields = listed.first()?.split_whitespace();
        fields.next().filter(|mode| *mode == SUBMODULE_MODE).and(CommitId::new(fields.nth(1)?))
    }

    /// Every file of `commit`, at the path that it would have in the work tree.
    pub async fn files_at(&self, commit: &CommitId) -> Result<Vec<PathBuf>> {
        let names = self.ask(self.git(&["ls-tree", "-r", "-z", "--name-only", &commit.0]), "").await?;
        Ok(names.iter().map(|name| self.top.join(name)).collect())
    }

    /// Every file that git tracks now.
    pub async fn tracked_files(&self) -> Result<Vec<PathBuf>> {
        Ok(self.ask(self.git(&["ls-files", "-z"]), "").await?.iter().map(|name| self.top.join(name)).collect())
    }

    /// What `file` held at `commit`, if it was there.
    pub async fn text_at(&self, commit: &CommitId, file: &Path) -> Option<String> {
        let object = format!("{}:{}", commit.0, file.strip_prefix(&self.top).ok()?.display());
        self.ask(self.git(&["cat-file", "blob", &object]), "").await.ok()?.pop()
    }

    /// The files that differ from `commit`, whether they are committed, only edited, deleted or untracked.
    pub async fn changed_since(&self, commit: &CommitId) -> Result<Vec<PathBuf>> {
        let diff = ["diff", "--name-only", "--no-renames", "--no-ext-diff", "-z", &commit.0, "--"];
        let mut names = self.ask(self.git(&diff), "").await?;
        names.extend(self.ask(self.git(&["ls-files", "--others", "--exclude-standard", "-z"]), "").await?);
        Ok(names.iter().map(|name| self.top.join(name)).collect())
    }

    /// Where each file that git takes to have been moved was at `commit`, and where it is.
    pub async fn moves_since(&self, commit: &CommitId) -> Vec<(PathBuf, PathBuf)> {
        let diff = ["diff", "--name-status", "--find-renames", "--diff-filter=R", "-z", &commit.0, "--"];
        let fields = self.ask(self.git(&diff), "").await.unwrap_or_default();
        fields.as_chunks().0.iter().map(|[_, from, to]| (self.top.join(from), self.top.join(to))).collect()
    }

    /// Writes out `paths` as they were at `commit`, with whatever their links lead to in the repository.
    /// The user's filters apply, so a file that has not changed comes out as it is in the work tree.
    pub async fn export(&self, commit: &CommitId, paths: &[&Path], parent: &Path) -> Result<Export> {
        let scratch = tempfile::tempdir_in(parent).cannot("make a temporary folder")?;
        let folder = host::real(scratch.path()).join("files").join(self.top.file_name().unwrap_or(OsStr::new("top")));
        let mut export = Export { scratch, folder, submodules: Vec::new() };
        let index = [("GIT_INDEX_FILE", export.scratch.path().join("index"))];
        let with_index = |args: &[&str]| self.git(args).envs(index.clone());
        self.ask(with_index(&["read-tree", &commit.0]), "").await?;
        let listed = self.ask(with_index(&["ls-files", "--stage", "-z"]), "").await?;
        let mut left: Vec<_> =
            listed.iter().filter_map(|line| Some((line.get(..6)?, line.split_once('\t')?.1))).collect();

        let mut wanted: Vec<&Path> = paths.iter().filter_map(|path| path.strip_prefix(&self.top).ok()).collect();
        let mut targets: Vec<PathBuf>;
        while !wanted.is_empty() {
            let is_wanted =
                |name: &str| wanted.iter().any(|path| Path::new(name).starts_with(path) || path.starts_with(name));
            let entries: Vec<_> = left.extract_if(.., |(_, name)| is_wanted(name)).collect();
            let names: String = entries.iter().map(|(_, name)| format!("{name}\0")).collect();
            let prefix = format!("--prefix={}/", export.folder.display());
            self.ask(with_index(&["checkout-index", &prefix, "-z", "--stdin"]), &names).await?;
            let with_mode = |wanted: &'static str| {
                entries.iter().filter(move |(mode, _)| *mode == wanted).map(|(_, name)| Path::new(name))
            };
            export.submodules.extend(with_mode(SUBMODULE_MODE).map(|name| self.top.join(name)));
            targets = with_mode(LINK_MODE).filter_map(|link| self.target_of(link, &export.folder)).collect();
            wanted = targets.iter().map(PathBuf::as_path).collect();
        }
        Ok(export)
    }

    /// Writes the files of `commit` into `folder`, or only those at the `chosen` paths. The user's filters apply, so files
    /// in Git LFS come whole. A submodule comes too if it is checked out here, and is otherwise left empty.
    pub(super) async fn check_out(&self, commit: &CommitId, chosen: Option<&[PathBuf]>, folder: &Path) -> Result<()> {
        let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
        let with_index = |args: &[&str]| self.git(args).envs([("GIT_INDEX_FILE", scratch.path().join("index"))]);
        self.ask(with_index(&["read-tree", &commit.0]), "").await?;
        let names: String = chosen.into_iter().flatten().map(|path| format!("{}\0", path.display())).collect();
        let (prefix, which) =
            (format!("--prefix={}/", folder.display()), if chosen.is_some() { "--stdin" } else { "--all" });
        self.ask(with_index(&["checkout-index", &prefix, "-z", which]), &names).await?;

        for line in self.ask(with_index(&["ls-files", "--stage", "-z"]), "").await? {
            let Some((id, name)) = line.strip_prefix(SUBMODULE_MODE).and_then(|rest| rest.split_once('\t')) else {
                continue;
            };
            let (inner, place) = (Self { top: self.top.join(name) }, folder.join(name));
            if place.is_dir()
                && inner.top.join(".git").exists()
                && let Ok(pinned) = inner.resolve(id.split_whitespace().next().unwrap_or_default())
            {
                Box::pin(inner.check_out(&pinned, None, &place)).await?;
            }
        }
        Ok(())
    }

    /// Where an exported link leads, from the repository's top. One that leaves the repository is
    /// pointed at the same file as in the work tree, since git does not know what that was.
    fn target_of(&self, link: &Path, exported: &Path) -> Option<PathBuf> {
        let path = exported.join(link);
        let target = host::tidy(&self.top.join(link).parent()?.join(fs::read_link(&path).ok()?));
        if let Ok(inside) = target.strip_prefix(&self.top) {
            return Some(inside.to_owned());
        }
        let _ = fs::remove_file(&path).and_then(|()| std::os::unix::fs::symlink(target, &path));
        None
    }

    /// Those of `files` that git ignores, and so has no other version of.
    pub async fn ignored(&self, files: &BTreeSet<&Path>) -> Result<Vec<PathBuf>> {
        let names = files.iter().filter_map(|file| file.strip_prefix(&self.top).ok());
        let names: String = names.map(|name| format!("./{}\0", name.display())).collect();
        let ignored = self.ask(self.git(&["check-ignore", "-z", "--stdin"]), &names).await?;
        Ok(ignored.iter().map(|name| self.top.join(name).components().collect()).collect())
    }

    pub(super) fn git(&self, args: &[&str]) -> Command {
        let settings =
            ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.hooksPath=/dev/null"];
        git(&self.top, &settings).args(args).envs([("GIT_OPTIONAL_LOCKS", "0")])
    }

    /// What git prints, split at each NUL. Exiting 1 with nothing to say is how it answers "none".
    pub(super) async fn ask(&self, command: Command, input: &str) -> Result<Vec<String>> {
        let output = command.output(input, TIME_LIMIT).await.cannot("run git")?;
        let is_none = output.ending == Ending::Exited(Exit::Code(1)) && output.stderr.trim().is_empty();
        if !output.succeeded() && !is_none {
            return Err(Error::environment(format!(
                "cannot read the repository in {}: {}",
                self.top.display(),
                complaint(&output)
            )));
        }
        Ok(output.stdout.split('\0').filter(|name| !name.trim().is_empty()).map(str::to_owned).collect())
    }
}
