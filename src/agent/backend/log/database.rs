//! Reads a log that is an SQLite database, without changing or locking it.

use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Row};

use super::Recorder;
use crate::base::{Blamed, Result, host};

/// An ordinary reader would take locks that the agent waits for, and would write an index beside the database.
fn open(file: &Path) -> rusqlite::Result<Connection> {
    let file = host::real(file);
    let has_content = |path: &Path| path.metadata().is_ok_and(|it| it.len() > 0);
    // The latest conversations are in the write-ahead log, which SQLite ignores if the database is immutable.
    let has_log = has_content(&file) && has_content(&file.with_file_name(format!("{}-wal", host::file_name(&file))));
    let path = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let address = format!("file:{path}?{}", if has_log { "vfs=unix-none" } else { "immutable=1" });
    let database = Connection::open_with_flags(address, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // This keeps the index of that log in memory. It locks nothing, since `unix-none` has no locks.
    database.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(database)
}

/// Calls `read` for each row of the table `sessions` of `file`, with these `columns`. Each row is a conversation.
pub fn read_sessions(
    file: &Path,
    (columns, sessions): (&str, &str),
    recorder: &mut Recorder,
    mut read: impl FnMut(&Connection, &Row, &mut Recorder) -> rusqlite::Result<()>,
) -> Result<()> {
    let mut read_all = || -> rusqlite::Result<()> {
        let database = open(file)?;
        let count: u32 = database.query_one(&format!("SELECT count(*) FROM {sessions}"), [], |row| row.get(0))?;
        let share = host::stamp(file).0 / u64::from(count.max(1));
        let mut statement = database.prepare(&format!("SELECT {columns} FROM {sessions} ORDER BY rowid"))?;
        let (mut rows, mut outcome) = (statement.query([])?, Ok(()));
        while let Some(row) = rows.next()? {
            // A damaged page costs only the conversations that are on it.
            outcome = outcome.and(read(&database, row, recorder));
            recorder.finish();
            (recorder.advance)(share);
        }
        outcome
    };
    read_all().cannot(format_args!("read {}", host::shown(file)))
}

/// The text in a column, or the empty string if it holds anything else.
pub fn text_in<'r>(row: &'r Row, column: &str) -> &'r str {
    row.get_ref(column).ok().and_then(|value| value.as_str().ok()).unwrap_or_default()
}
