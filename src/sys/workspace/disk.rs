//! Whether an attempt ran out of disk, which says nothing of the skill.

use std::path::Path;

use crate::base::limits::MIB;

const COMPLAINTS: [&str; 3] = ["No space left on device", "ENOSPC", "Disk quota exceeded"];

/// The cause, if the disk that holds `folder` is full. Space may have been freed again since, so a
/// complaint among `outputs` counts too, unless there is so much room that it must be about another disk.
pub fn shortage<'a>(folder: &Path, mut outputs: impl Iterator<Item = &'a str>) -> Option<String> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    let blocks = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    let free = blocks.saturating_mul(disk.f_frsize);
    let is_full = free < MIB || (disk.f_files > 0 && disk.f_ffree < 16);
    let mut was_full = || outputs.any(|output| COMPLAINTS.iter().any(|complaint| output.contains(complaint)));
    (is_full || free < 1024 * MIB && was_full())
        .then(|| "the disk of the temp folder filled up; free some space, or set TMPDIR".to_owned())
}
