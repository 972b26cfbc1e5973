//! Reads files that an agent can write to. It may have put a link to any of the user's files in their place.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::base::limits::MIB;
use crate::base::{Blamed, Error, Result, text};

const LOG_BYTES: u64 = 256 * MIB;

/// The bytes of the plain file at `path`, which is absolute and must not lead through any link.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    // Opening a named pipe would wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).bad_input(path.display())?);
    let opened = file.metadata().bad_input(path.display())?;
    // The path is checked once the file is open, since a job that the agent left running may still change it.
    let is_there = path.canonicalize().is_ok_and(|real| real == path)
        && path.symlink_metadata().is_ok_and(|found| (found.dev(), found.ino()) == (opened.dev(), opened.ino()));
    if !is_there || !opened.is_file() {
        return Err(Error::input(format!("{} is a link or a special file", path.display())));
    }
    text::read_opened(file, path, limit)
}

/// The text of a log that a CLI keeps in an attempt's home. It is empty if there is no such plain file.
pub fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&read(path, LOG_BYTES).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_plain_file_behind_no_link_is_read() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::write(root.join("log"), "text").unwrap();
        symlink("log", root.join("link")).unwrap();
        symlink(".", root.join("folder")).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(root.join("pipe")).status().unwrap().success());
        let read = ["log", "link", "folder/log", "pipe"].map(|name| read_log(&root.join(name)));
        assert_eq!(read, ["text", "", "", ""]);
    }
}
