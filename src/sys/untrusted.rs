//! Reads and writes where an agent can write. It may have put a link to any of the user's files there.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags};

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

/// Moves all that is in the folder `from` into the folder `to`, and follows no link there. A folder that both have is
/// merged. Anything else that is in the way goes to the empty folder `replaced`.
pub fn move_into(from: &Path, to: &Path, replaced: &Path) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    // Each folder is held open, since a job that the agent left running may still change the paths to it.
    let (mut folders, mut count) = (vec![(from.to_owned(), rustix::fs::open(to, flags, Mode::empty())?)], 0);
    while let Some((from, to)) = folders.pop() {
        rustix::fs::fchmod(&to, Mode::from_raw_mode(rustix::fs::fstat(&to)?.st_mode) | Mode::RWXU)?;
        for entry in from.read_dir()?.collect::<io::Result<Vec<_>>>()? {
            let name = entry.file_name();
            if entry.file_type()?.is_dir()
                && let Ok(folder) = rustix::fs::openat(&to, &name, flags, Mode::empty())
            {
                folders.push((entry.path(), folder));
                continue;
            }
            count += 1;
            // This fails if nothing is in the way. If it fails for another reason, so does the next step.
            let _ = rustix::fs::renameat(&to, &name, CWD, replaced.join(count.to_string()));
            rustix::fs::renameat(CWD, entry.path(), &to, &name)?;
        }
    }
    Ok(())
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
