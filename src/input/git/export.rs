//! Writes out the files of a fetched commit, byte for byte.
//!
//! The git that fetched the commit does this, since it alone is sure to read the formats that it wrote.

use std::fs;
use std::path::{Path, PathBuf};

use super::CommitId;
use super::command::{complaint, git, run};
use crate::base::{Blamed, Error, Result};

/// Attributes that outrank the repository's and the user's, so that no filter or conversion applies.
pub const NO_CONVERSIONS: &str = "* -text -filter -ident -working-tree-encoding\n";

/// Options that override any setting of the user's that would run a program or write a link as a plain file.
const SETTINGS: [&str; 8] = [
    "--git-dir=.",
    "--work-tree=files",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.fsmonitor=",
    "-c",
    "core.symlinks=true",
];

/// The commit that `wanted` names in the bare repository `fetched`, and a new folder there with its files.
pub async fn files_of(wanted: &str, fetched: &Path, repo: &str) -> Result<(CommitId, PathBuf)> {
    let named = run(git(fetched, &["--git-dir=.", "rev-parse", "--verify", &format!("{wanted}^{{commit}}")])).await?;
    let commit = CommitId::new(named.stdout.trim()).filter(|_| named.succeeded());
    let commit =
        commit.ok_or_else(|| Error::input(format!("{repo} has no branch, tag or single commit `{wanted}`")))?;

    let (files, info) = (fetched.join("files"), fetched.join("info"));
    let prepared = fs::create_dir(&files).and_then(|()| fs::create_dir_all(&info));
    prepared
        .and_then(|()| fs::write(info.join("attributes"), NO_CONVERSIONS))
        .cannot(format_args!("check out {repo}"))?;
    for step in [["read-tree", &commit.0], ["checkout-index", "--all"]] {
        let output = run(git(fetched, &SETTINGS).args(step)).await?;
        if !output.succeeded() {
            return Err(Error::environment(format!("cannot check out {repo}: {}", complaint(&output))));
        }
    }
    Ok((commit, files))
}
