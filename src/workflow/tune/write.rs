//! `--write`: changes the user's own files.

use std::fs;
use std::path::PathBuf;

use crate::base::{Blamed, Error, Result, host, limits, text};
use crate::engine::plan::Subject;
use crate::input::skill::Origin;
use crate::results::store;

/// One of the user's files as it is now, with its own line ends.
pub struct FileOnDisk {
    path: PathBuf,
    /// Its byte order mark, if it has one.
    mark: String,
    pub text: String,
}

impl FileOnDisk {
    pub fn read(path: PathBuf) -> Result<Self> {
        let bytes = text::read_bytes(&path, limits::TEXT_FILE_BYTES)?;
        let mut file = Self { path, mark: String::new(), text: String::new() };
        file.mark =
            String::from_utf8(bytes).map_err(|_| file.refusal("is not UTF-8").hint("save the file as UTF-8"))?;
        file.text = file.mark.split_off(file.mark.len() - file.mark.trim_start_matches('\u{feff}').len());
        if file.text.contains('\r') && !file.text.contains('\n') {
            return Err(file.refusal("ends its lines with CR alone").hint("save the file with LF or CRLF line ends"));
        }
        Ok(file)
    }

    pub fn refusal(&self, why: &str) -> Error {
        Error::input(format!("--write cannot change {}, which {why}", host::shown(&self.path)))
    }

    /// Its path, and all that it would hold with `text`.
    pub fn with_text(self, text: &str) -> (PathBuf, String) {
        (self.path, self.mark + text)
    }
}

/// Refuses a skill that caliper has fetched.
pub fn check_origin(subject: &Subject) -> Result<()> {
    if subject.folders().iter().any(|(origin, _)| !matches!(origin, Origin::Path)) {
        return Err(Error::input(format!("--write cannot change `{}`, which comes from git", subject.name())));
    }
    Ok(())
}

/// Writes `files`, unless one of them cannot be written.
pub fn all(files: &[(PathBuf, String)]) -> Result<()> {
    for (path, _) in files {
        // A version of the user's may add a file in a new folder.
        fs::create_dir_all(host::folder_of(path)).cannot(format_args!("write {}", host::shown(path)))?;
        store::check_writable(path)?;
    }
    for (path, contents) in files {
        store::write_atomically(path, |file| file.write_all(contents.as_bytes()))
            .cannot(format_args!("write {}", host::shown(path)))?;
    }
    Ok(())
}
