//! Git repositories, the user's own and remote ones: from a `ref` to its files.

mod absent;
mod cache;
mod command;
mod commit;
mod export;
pub mod file_kind;
pub mod fresh;
mod log;
mod remote;
mod work_tree;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;

use crate::base::{Error, Result, host};
pub use absent::check_fetched;
use cache::Cache;
pub use commit::Commit;
pub use log::LogEntry;
pub use remote::CANNOT_FETCH;
use remote::Remote;
pub use work_tree::{Export, WorkTree};

/// The digits in the id of a commit, by the hash that its repository uses.
const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

/// A full commit id, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(String);

impl CommitId {
    fn new(text: &str) -> Option<Self> {
        let is_full = matches!(text.len(), SHA1_DIGITS | SHA256_DIGITS);
        (is_full && looks_like_commit(text)).then(|| Self(text.to_ascii_lowercase()))
    }

    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

fn looks_like_commit(text: &str) -> bool {
    (4..=SHA256_DIGITS).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A repository at a branch, tag or commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revision {
    /// The repository as the spec names it, without any password.
    pub repo: String,
    /// The address to pass to git.
    url: String,
    /// The branch, tag or commit. It is `HEAD` for the default branch.
    reference: String,
}

impl Revision {
    /// Checks and resolves `repo` and `reference`, as written in a spec in the folder `base`.
    pub fn new(repo: &str, reference: Option<&str>, base: &Path) -> Result<Self> {
        let (repo, reference) = (repo.trim(), reference.map_or("HEAD", str::trim));
        let is_helper = repo.split('/').next().is_some_and(|start| start.contains("::"));
        if repo.starts_with('-') || repo.contains(char::is_control) || is_helper {
            return Err(Error::input(format!("`{repo}` is not a repository"))
                .hint("write owner/name, a URL, git@host:owner/name or a local path"));
        }
        if reference.starts_with('-') || !git2::Reference::is_valid_name(&format!("refs/heads/{reference}")) {
            return Err(Error::input(format!("`{reference}` is not a branch, a tag or a commit")));
        }
        let is_remote = repo.split('/').next().is_some_and(|start| start.contains(':'));
        let is_local = repo.starts_with(['.', '/', '~']) || repo.matches('/').count() != 1;
        let url = match (is_remote, is_local) {
            (true, _) => repo.to_owned(),
            (_, true) => host::tidy(&host::resolve(base, repo)).display().to_string(),
            _ => format!("https://github.com/{repo}"),
        };
        Ok(Self { repo: without_login(repo), url, reference: reference.to_owned() })
    }

    /// The same repository at another branch, tag or commit.
    pub fn at(&self, reference: &str) -> Result<Self> {
        Ok(Self { repo: self.repo.clone(), ..Self::new(&self.url, Some(reference), Path::new("/"))? })
    }

    /// The repository's folder, if it is on this machine.
    pub fn local_path(&self) -> Option<&Path> {
        Some(Path::new(self.url.strip_prefix("file://").unwrap_or(&self.url))).filter(|p| p.is_absolute())
    }
}

/// A web address without the token that may stand before its host.
fn without_login(repo: &str) -> String {
    let stripped = repo.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"));
    let stripped = stripped.and_then(|(scheme, rest)| {
        let host_end = rest.find('/').unwrap_or(rest.len());
        Some(format!("{scheme}://{}", &rest[rest[..host_end].rfind('@')? + 1..]))
    });
    stripped.unwrap_or_else(|| repo.to_owned())
}

#[derive(Clone, Debug)]
pub struct Checkout {
    pub commit: CommitId,
    pub folder: PathBuf,
    /// Why the remote could not confirm that this is still the commit meant.
    pub stale: Option<String>,
}

/// What the cache knows of `revision`, without the network.
pub fn cached(revision: &Revision) -> Option<Checkout> {
    let cache = Cache::of(revision);
    let commit = CommitId::new(&revision.reference).or_else(|| cache.recall(&revision.reference))?;
    cache.checkout(&commit)
}

/// Brings every revision into the cache. Repositories go in parallel, and each is asked once.
pub async fn fetch_all(revisions: &[&Revision]) -> HashMap<Revision, Result<Checkout>> {
    let mut by_url: HashMap<&str, Vec<&Revision>> = HashMap::new();
    for revision in revisions {
        let siblings = by_url.entry(&revision.url).or_default();
        if !siblings.contains(revision) {
            siblings.push(revision);
        }
    }
    let repositories = by_url.into_values().map(|siblings| async move {
        let mut remote = Remote::new(siblings[0]);
        let mut checkouts = Vec::new();
        for revision in siblings {
            checkouts.push((revision.clone(), fetch(revision, &mut remote).await));
        }
        checkouts
    });
    join_all(repositories).await.into_iter().flatten().collect()
}

async fn fetch(revision: &Revision, remote: &mut Remote<'_>) -> Result<Checkout> {
    let (cache, reference) = (Cache::of(revision), &revision.reference);
    let known = cached(revision);
    if let (Some(_), Some(pinned)) = (CommitId::new(reference), &known) {
        return Ok(pinned.clone());
    }
    let is_pin = |checkout: &Checkout| checkout.commit.0.starts_with(&reference.to_ascii_lowercase());
    let fall_back = |error: Error| match known.clone() {
        Some(pinned) if is_pin(&pinned) => Ok(pinned),
        Some(last) => Ok(Checkout { stale: Some(error.message), ..last }),
        None => Err(error),
    };
    let named = match remote.look_up(reference).await {
        Ok(named) => named,
        Err(unreachable) => return fall_back(unreachable),
    };
    let ready = match &named {
        Some(commit) => cache.checkout(commit),
        None if looks_like_commit(reference) => known.clone().filter(is_pin),
        None => {
            let message = format!("{} has no branch or tag `{reference}`", revision.repo);
            return Err(Error::input(message).hint("correct `ref:`, or omit it for the default branch"));
        }
    };
    let checkout = match ready {
        Some(checkout) => checkout,
        None => {
            let wanted = named.map_or_else(|| reference.to_ascii_lowercase(), |commit| commit.0);
            let staging = cache.staging()?;
            if let Err(unreachable) = remote.download(&wanted, staging.path()).await {
                return fall_back(unreachable);
            }
            let (commit, files) = export::files_of(&wanted, staging.path(), &revision.repo).await?;
            cache.publish(&files, &commit, &revision.repo)?
        }
    };
    cache.remember(reference, &checkout.commit);
    Ok(checkout)
}

/// The work tree that `path` is in, and its `HEAD`.
pub fn enclosing(path: &Path) -> Option<(PathBuf, String)> {
    let repository = match git2::Repository::discover(path) {
        Ok(repository) => repository,
        Err(error) if error.code() == git2::ErrorCode::NotFound => return None,
        // libgit2 is faster than starting git, but it opens no repository with reftable or SHA-256.
        Err(_) => return enclosing_by_git(path),
    };
    let head = repository.head().ok()?.target()?;
    Some((repository.workdir()?.components().collect(), head.to_string()))
}

fn enclosing_by_git(path: &Path) -> Option<(PathBuf, String)> {
    let answer = command::ask_at_once(path, &["rev-parse", "--show-toplevel", "HEAD"])?;
    let (top, head) = answer.trim_end().rsplit_once('\n')?;
    Some((top.into(), head.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_repository_gives_its_address() {
        for (written, url) in [
            ("acme/skills", "https://github.com/acme/skills"),
            ("git@example.com:acme/skills", "git@example.com:acme/skills"),
            ("https://example.com/a.git", "https://example.com/a.git"),
            ("./pack", "/specs/pack"),
            ("pack", "/specs/pack"),
        ] {
            assert_eq!(Revision::new(written, None, Path::new("/specs")).unwrap().url, url);
        }
    }

    #[test]
    fn no_text_becomes_an_option_or_a_command() {
        let base = Path::new("/specs");
        for repo in ["--upload-pack=touch x", "ext::sh -c id", "a/b\n"] {
            assert!(Revision::new(&format!("{repo}x"), None, base).is_err(), "{repo}");
        }
        for reference in ["--depth=9", "a:b", "a b", "x^"] {
            assert!(Revision::new("a/b", Some(reference), base).is_err(), "{reference}");
        }
    }

    #[test]
    fn a_token_in_the_address_is_not_shown() {
        assert_eq!(without_login("https://x:t0ken@example.com/a@b"), "https://example.com/a@b");
    }
}
