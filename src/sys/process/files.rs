//! The limit on open files, which bounds how many programs can run at once.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::base::events::Events;
use crate::base::{Error, Result};

/// What caliper has open besides its programs, with room for one that is starting.
const BASE: u64 = 24;
/// A running program's socket and two pipes, and its supervisor's socket and handle.
const EACH_PROGRAM: u64 = 5;

/// Raises the limit, which on macOS starts at 256.
pub fn allow_many_files() {
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|current| current.max(WANTED.min(limit.maximum.unwrap_or(WANTED))));
    // If it is refused, `room_for` allows fewer workers.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

/// How many of `wanted` workers the limit has room for, if each runs `programs` at a time and
/// `files` further files stay open throughout.
pub fn room_for(wanted: u32, programs: u32, files: u64, events: &Events) -> Result<u32> {
    let Some(limit) = getrlimit(Resource::Nofile).current else { return Ok(wanted) };
    let each = u64::from(programs) * EACH_PROGRAM;
    match limit.saturating_sub(BASE + files) / each {
        0 => Err(Error::environment(format!(
            "a limit of {limit} open files is too low: this needs {}",
            BASE + files + each
        ))
        .hint("raise it with `ulimit -n`")),
        room if room < u64::from(wanted) => {
            events.warn(format!(
                "running {room} at a time, not {wanted}, because `ulimit -n` allows only {limit} open files"
            ));
            Ok(room as u32)
        }
        _ => Ok(wanted),
    }
}
