//! Talks to a remote through the user's own `git`, so that their credential helpers, SSH
//! configuration and proxies apply.

use std::path::Path;
use std::time::Duration;

use super::{CommitId, Revision};
use crate::error::{Blamed, Error, Result};
use crate::process::Command;
use crate::text;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Set inside git hooks, these would point our commands at the user's repository.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_SHALLOW_FILE"];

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
            None => self.git(Path::new("/"), &["ls-remote", "--", &self.of.url]).await,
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
        self.git(folder, &["init", "--quiet", "--bare", "--template="]).await?;
        let fetch = ["--git-dir=.", "fetch", "--quiet", "--no-tags", "--no-auto-gc"];
        let shallow = [&fetch[..], &["--depth=1", "--", &self.of.url, commit]].concat();
        if commit.len() == 40 && self.git(folder, &shallow).await.is_ok() {
            return Ok(());
        }
        // A short id cannot be asked for, and some servers serve no commit by id.
        let everything = ["--", &self.of.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        self.git(folder, &[&fetch[..], &everything].concat()).await.map(drop)
    }

    async fn git(&self, cwd: &Path, args: &[&str]) -> Result<String> {
        let inherited = std::env::vars_os().filter(|(name, _)| !REPOSITORY_VARIABLES.iter().any(|v| name == v));
        // With no terminal and no dialog, neither git nor ssh can prompt. The user's `GIT_ASKPASS` or
        // `core.askPass` stays, since that is how a CI job often supplies its token.
        let silent = [
            ("GIT_TERMINAL_PROMPT", "0"),
            ("SSH_ASKPASS", ""),
            ("SSH_ASKPASS_REQUIRE", "never"),
            ("GCM_INTERACTIVE", "never"),
        ];
        let command = Command::new("git", cwd).args(args).envs(inherited).envs(silent);
        let output = command.output("", TIME_LIMIT).await.cannot("run git")?;
        if output.succeeded() {
            return Ok(output.stdout);
        }
        let Revision { repo, url, .. } = self.of;
        let said = output.stderr.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let said = if url.contains('@') { said.replace(url, repo) } else { said.to_owned() };
        Err(Error::input(format!("cannot fetch {repo}: git {}: {}", output.ending, text::excerpt(&said, 300)))
            .hint("check `repo:`, and that `git ls-remote` reaches it without asking for a password"))
    }
}
