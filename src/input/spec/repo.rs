//! `repo` and `prepare`: the commit that a task starts from, and what is built in it beforehand.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Located, Problems};
use crate::base::yaml::{Fields, Node};
use crate::base::{Result, host};
use crate::input::git::Revision;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Repo {
    /// The repository that `folder` is in.
    Local { folder: PathBuf, reference: String },
    /// One that has to be fetched, which a bare repository on this machine does too.
    Remote(Revision),
}

impl Repo {
    /// The same repository at another branch, tag or commit.
    pub fn at(&self, reference: &str) -> Result<Self> {
        Ok(match self {
            Self::Local { folder, .. } => {
                Self::Local { folder: folder.clone(), reference: reference.trim().to_owned() }
            }
            Self::Remote(revision) => Self::Remote(revision.at(reference)?),
        })
    }

    /// The default branch of the repository at `address`, as written in a spec in `base`.
    fn new(address: &str, base: &Path) -> Result<Self> {
        let folder = host::real(&host::resolve(base, address.trim()));
        let is_bare = ["HEAD", "objects"].iter().all(|name| folder.join(name).exists());
        let revision =
            Revision::new(if folder.is_dir() { folder.to_str().unwrap_or(address) } else { address }, None, base)?;
        let is_local = revision.local_path().is_some() && !address.contains("://") && !is_bare;
        Ok(if is_local { Self::Local { folder, reference: "HEAD".to_owned() } } else { Self::Remote(revision) })
    }
}

/// What a spec or a task says of its workdir. A task takes from its spec whatever it does not say itself.
#[derive(Clone, Default)]
pub struct Start {
    pub repo: Option<Located<Repo>>,
    pub prepare: Option<Located<String>>,
}

impl Start {
    pub fn read(owner: &Fields, inherited: &Self, folder: &Path, problems: &mut Problems) -> Self {
        let repo = match owner.get("repo") {
            Some(node) => read_repo(node, inherited.repo.as_deref(), folder, problems),
            None => inherited.repo.clone(),
        };
        let prepare = owner.string("prepare", problems).or(inherited.prepare.clone());
        Self { repo, prepare: prepare.filter(|script| !script.trim().is_empty()) }
    }
}

fn read_repo(node: &Node, inherited: Option<&Repo>, folder: &Path, problems: &mut Problems) -> Option<Located<Repo>> {
    let (address, reference) = if node.is_map() {
        let fields = node.fields("`repo`", &["path", "url", "ref"], problems)?;
        if let Some(second) = fields.get("path").and(fields.get("url")) {
            problems.error(&second.place, "`repo` has both `path` and `url`");
        }
        (fields.text("path", problems).or(fields.text("url", problems)), fields.text("ref", problems))
    } else {
        (Some(node.text("`repo`", problems)?), None)
    };
    if let Some(word) =
        address.as_ref().filter(|it| !it.contains(['/', ':']) && !host::resolve(folder, it.trim()).exists())
    {
        problems
            .error(&word.place, format!("there is no folder `{}`", word.value))
            .hint("for a branch, a tag or a commit, write `repo: {ref: NAME}`");
        return None;
    }
    let repo = match (&address, inherited) {
        (None, Some(inherited)) => inherited.clone(),
        _ => problems.absorb(Some(&node.place), Repo::new(address.as_ref().map_or(".", |it| it.as_str()), folder))?,
    };
    match reference {
        Some(reference) => Some(reference.place.holding(problems.absorb(Some(&reference.place), repo.at(&reference))?)),
        None => Some(node.place.holding(repo)),
    }
}
