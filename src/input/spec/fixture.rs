//! An entry of `files`: a file or folder to copy into the workdir, or a text to save there.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::Problems;
use crate::base::redact::{Context, Redactor};
use crate::base::yaml::Node;
use crate::base::{Error, Result, host};
use crate::sys::bundle::ListedFile;
use crate::sys::tree::Tree;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fixture {
    /// The destination is relative to the workdir, and empty for the workdir itself.
    Copy {
        source: PathBuf,
        destination: PathBuf,
    },
    Text {
        content: String,
        destination: PathBuf,
    },
}

fn check_inside(destination: &str) -> Result<()> {
    if !host::stays_inside(Path::new(destination)) || destination.starts_with('~') {
        return Err(Error::input(format!("the destination `{destination}` is outside the workdir"))
            .hint("write it relative to the workdir, with no `..`"));
    }
    Ok(())
}

impl Fixture {
    pub(super) fn read(node: &Node, base: &Path, problems: &mut Problems) -> Option<Self> {
        if !node.is_map() {
            let written = node.text("an entry of `files`", problems)?;
            return problems.absorb(Some(&written.place), Self::new(&written, base));
        }
        let fields = node.fields("a file", &["path", "content"], problems)?;
        let path = fields.required("path", "the file", problems)?;
        problems.absorb(Some(&path.place), check_inside(&path))?;
        if path.ends_with(['/', '.']) {
            problems.error(&path.place, "`path` must name a file, and not a folder");
        }
        let Some(content) = fields.get("content") else {
            problems.error(fields.place, "the file has no `content`").hint("to copy a file, write `SRC` or `SRC:DEST`");
            return None;
        };
        Some(Self::Text { content: content.string("`content`", problems)?.value, destination: path.value.into() })
    }

    /// Without `DEST`, the source keeps its own name. A `DEST` that ends in `/` is a folder to put
    /// a file in.
    pub fn new(written: &str, base: &Path) -> Result<Self> {
        let written = written.trim();
        let (source, destination) = match written.rsplit_once(':') {
            Some((source, destination)) if !host::resolve(base, written).exists() => (source, destination),
            _ => (written, ""),
        };
        let source = host::resolve(base, source);
        if !source.exists() {
            return Err(Error::input(format!("{} does not exist", host::shown(&source))));
        }
        check_inside(destination)?;
        let into_folder =
            destination.is_empty() || (source.is_file() && (destination == "." || destination.ends_with('/')));
        let name = source.file_name().filter(|_| into_folder).unwrap_or_default();
        Ok(Self::Copy { destination: Path::new(destination).join(name), source })
    }

    pub fn source(&self) -> Option<&Path> {
        match self {
            Self::Copy { source, .. } => Some(source),
            Self::Text { .. } => None,
        }
    }

    /// Whether `whole` copies its source too, and to the same place.
    pub fn is_part_of(&self, whole: &Self) -> bool {
        let (Self::Copy { source, destination }, Self::Copy { source: from, destination: to }) = (self, whole) else {
            return false;
        };
        let in_workdir = |path: &Path| Path::new("/").join(path);
        host::real(source)
            .strip_prefix(host::real(from))
            .is_ok_and(|rest| in_workdir(&to.join(rest)) == in_workdir(destination))
    }

    /// What `fixtures` put into the workdir.
    pub fn tree<'a>(fixtures: impl IntoIterator<Item = &'a Self>) -> Result<Tree> {
        let mut tree = Tree::default();
        for fixture in fixtures {
            match fixture {
                Self::Copy { source, destination } => tree.add(source, destination)?,
                Self::Text { content, destination } => tree.texts.push((destination.clone(), content.clone())),
            }
        }
        Ok(tree)
    }

    /// Teaches `redactor` the credentials in its files. One that cannot be read is reported when it is copied.
    pub fn learn_secrets(&self, redactor: &Redactor) {
        let tree = Self::tree([self]).unwrap_or_default();
        for (name, text) in &tree.texts {
            redactor.scan_contents(name, text.as_bytes());
        }
        for ListedFile { name, source, .. } in &tree.listing.files {
            // A file that is copied under another name may be a `.env` at either end.
            let name = if Context::of_file(source) > Context::of_file(name) { source } else { name };
            redactor.scan_file(name, source);
        }
    }
}
