//! Talks to a remote through the user's own `git`, so that their credential helpers, SSH
//! configuration and proxies apply.

use std::path::Path;

use super::command::{complaint, git, run};
use super::{CommitId, Revision, SHA256_DIGITS};
use crate::base::{Error, Result};
use crate::sys::process::Command;

/// Starts the error for a repository that did not answer.
pub const CANNOT_FETCH: &str = "cannot fetch";

pub struct Remote<'a> {
    of: &'a Revision,
    /// The output of `ls-remote`, once it has been asked for.
    listing: Option<Result<String>>,
}

impl<'a> Remote<'a> {
    pub fn new(of: &'a Revision) -> Self {
        Self { of, listing: None }
    }

    /// The commit that a branch or tag of this name points at now.
    pub async fn look_up(&mut self, name: &str) -> Result<Option<CommitId>> {
        let listing = match self.listing.take() {
            Some(listing) => listing,
            None => self.ask(git(Path::new("/"), &["ls-remote", "--", &self.of.url])).await,
        };
        let listing = self.listing.insert(listing).as_ref().map_err(Error::clone)?;
        let find = |full: String| {
            let refs = listing.lines().filter_map(|line| line.split_once('\t'));
            refs.filter(|(_, listed)| *listed == full).find_map(|(id, _)| CommitId::new(id))
        };
        // `^{}` marks the commit behind an annotated tag.
        let peeled = |full: String| find(format!("{full}^{{}}")).or_else(|| find(full));
        Ok(["", "refs/heads/", "refs/tags/"].iter().find_map(|prefix| peeled(format!("{prefix}{name}"))))
    }

    /// Makes `folder` a bare repository that holds the commit, if the remote has it.
    pub async fn download(&self, commit: &str, folder: &Path) -> Result<()> {
        // Older versions of git lack `--object-format`, and ignore this variable.
        let init = git(folder, &["init", "--quiet", "--bare", "--template="]).envs([("GIT_DEFAULT_HASH", self.hash())]);
        self.ask(init).await?;
        let fetch = git(folder, &["--git-dir=.", "fetch", "--quiet", "--no-tags", "--no-auto-gc"]);
        let shallow = fetch.clone().args(["--depth=1", "--", &self.of.url, commit]);
        if CommitId::new(commit).is_some() && self.ask(shallow).await.is_ok() {
            return Ok(());
        }
        // A short id cannot be asked for, and some servers serve no commit by id.
        let everything = fetch.args(["--", &self.of.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]);
        self.ask(everything).await.map(drop)
    }

    /// The hash of the ids that the remote listed. Only a repository with the same one can fetch from it.
    fn hash(&self) -> &'static str {
        match &self.listing {
            Some(Ok(listing)) if listing.find('\t') == Some(SHA256_DIGITS) => "sha256",
            _ => "sha1",
        }
    }

    async fn ask(&self, command: Command) -> Result<String> {
        let mut output = run(command).await?;
        if output.succeeded() {
            return Ok(output.stdout);
        }
        let Revision { repo, url, .. } = self.of;
        if url.contains('@') {
            output.stderr = output.stderr.replace(url, repo);
        }
        Err(Error::input(format!("{CANNOT_FETCH} {repo}: {}", complaint(&output)))
            .hint("check `repo:`, and that `git ls-remote` reaches it without asking for a password"))
    }
}
