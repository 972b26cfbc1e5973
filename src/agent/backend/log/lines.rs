//! Reads a log that has one JSON object on each line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use memchr::memmem::Finder;
use serde_json::Value;

use super::Recorder;
use crate::base::limits::LOG_LINE_BYTES;
use crate::base::{Blamed, Result, host};

const BUFFER_BYTES: usize = 64 << 10;

/// Calls `read` for the lines of `file`.
///
/// Most of a log says nothing about skills, and parsing it would take most of the time. So unless the query needs the
/// replies, a line is parsed only if it has one of the texts in `marks`.
pub fn read_lines(
    file: &Path,
    marks: &[&str],
    recorder: &mut Recorder,
    mut read: impl FnMut(&Value, &mut Recorder),
) -> Result<()> {
    let marks: Vec<_> = marks.iter().map(Finder::new).collect();
    let parses_all = recorder.needs_replies();
    let mut read_all = || -> io::Result<()> {
        let (mut reader, mut buffer) = (BufReader::with_capacity(BUFFER_BYTES, File::open(file)?), Vec::new());
        loop {
            buffer.clear();
            let length = reader.by_ref().take(LOG_LINE_BYTES).read_until(b'\n', &mut buffer)? as u64;
            (recorder.advance)(length);
            let line = buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&buffer).trim_ascii();
            let is_object = line.starts_with(b"{") && line.ends_with(b"}");
            if length == 0 {
                return Ok(());
            } else if length == LOG_LINE_BYTES && !buffer.ends_with(b"\n") {
                (recorder.advance)(reader.skip_until(b'\n')? as u64);
                recorder.damaged += 1;
            } else if !is_object {
                recorder.damaged += usize::from(!line.is_empty());
            } else if parses_all || marks.iter().any(|mark| mark.find(line).is_some()) {
                match serde_json::from_slice(line) {
                    Ok(entry) => read(&entry, recorder),
                    Err(_) => recorder.damaged += 1,
                }
            }
        }
    };
    read_all().cannot(format_args!("read {}", host::shown(file)))
}
