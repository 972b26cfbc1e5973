//! A `SRC[:DEST]` entry: a file or folder to copy into the workdir.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::sys::bundle::Listing;
use crate::sys::host;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fixture {
    pub source: PathBuf,
    /// Relative to the workdir; empty for the workdir itself.
    destination: PathBuf,
}

impl Fixture {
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
        if !host::stays_inside(Path::new(destination)) || destination.starts_with('~') {
            return Err(Error::input(format!("the destination `{destination}` is outside the workdir"))
                .hint("write it relative to the workdir, with no `..`"));
        }
        let into_folder =
            destination.is_empty() || (source.is_file() && (destination == "." || destination.ends_with('/')));
        let name = source.file_name().filter(|_| into_folder).unwrap_or_default();
        Ok(Self { destination: Path::new(destination).join(name), source })
    }

    pub fn list(&self) -> Result<Listing> {
        Listing::of(&self.source, &self.destination, |relative, _| Ok(!relative.ends_with(".caliper")))
    }
}
