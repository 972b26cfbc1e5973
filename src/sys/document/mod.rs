//! The text of a Word, Excel, PowerPoint or PDF file.
//!
//! A small file can unpack to gigabytes, or send a parser round in circles. So each is read by a second
//! copy of this binary, which has a cap on its memory and its time.

mod office;
mod pdf;

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::base::limits::{DOCUMENT_MEMORY_BYTES, DOCUMENT_SECONDS, KEPT_FILE_BYTES, MIB};
use crate::base::redact;
use crate::sys::process::{self, Command, Ending, Exit};

/// The exit codes of the reader.
const UNSUPPORTED: i32 = 1;
const DAMAGED: i32 = 3;

/// Why a file has no text.
#[derive(Clone, Debug)]
pub enum Unreadable {
    /// No program could open it.
    Damaged(String),
    /// The file may be sound, but caliper cannot read it.
    Unsupported(String),
}

impl Unreadable {
    /// The start of the message for a damaged file.
    pub const DAMAGED: &str = "is damaged";

    fn too_large() -> Self {
        Self::Unsupported(format!(
            "reading it takes more than the limit of {} MiB of memory",
            DOCUMENT_MEMORY_BYTES / MIB
        ))
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Damaged(why) => write!(formatter, "{}: {why}", Self::DAMAGED),
            Self::Unsupported(why) => write!(formatter, "could not be read: {why}"),
        }
    }
}

impl From<std::io::Error> for Unreadable {
    fn from(cause: std::io::Error) -> Self {
        Self::Unsupported(cause.to_string())
    }
}

/// The first argument with which the binary reads the document that the second names.
pub const SUBCOMMAND: &str = "__read-document";

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

pub fn is_document(path: &Path) -> bool {
    ["docx", "xlsx", "xlsm", "pptx", "pdf"].iter().any(|extension| has_extension(path, extension))
}

/// The text of the document at `path`, which is absolute, or why it could not be read.
pub async fn text_of(path: &Path) -> Result<String, Unreadable> {
    let command = Command::new(process::own_program()?, Path::new("/")).args([SUBCOMMAND.as_ref(), path]);
    let output = command.output("", Duration::from_secs(DOCUMENT_SECONDS)).await?;
    Err(Unreadable::Unsupported(match output.ending {
        Ending::Exited(Exit::Code(0)) => return Ok(output.stdout),
        Ending::Exited(Exit::Code(DAMAGED)) => return Err(Unreadable::Damaged(redact::excerpt(&output.stderr, 200))),
        Ending::Exited(Exit::Code(UNSUPPORTED)) => redact::excerpt(&output.stderr, 200),
        Ending::TimedOut(_) => format!("reading it takes more than the limit of {DOCUMENT_SECONDS} seconds"),
        _ if output.stderr.contains("memory allocation") => return Err(Unreadable::too_large()),
        ending => format!("it has something that the reader does not support (the reader {ending})"),
    }))
}

/// Whether `text`, which is a document's, has a word with glyphs that could not be decoded. One such glyph that
/// stands alone is a bullet or an icon.
pub fn lacks_words(text: &str) -> bool {
    let is_of_a_word = |c: char| c.is_alphanumeric() || c == char::REPLACEMENT_CHARACTER;
    text.split(|c| !is_of_a_word(c)).any(|word| word.contains(char::REPLACEMENT_CHARACTER) && word.chars().count() > 1)
}

/// The reader's own process. It prints the text, or else fails with the reason.
pub fn main(path: &Path) -> ExitCode {
    for (resource, most) in [(Resource::Data, DOCUMENT_MEMORY_BYTES), (Resource::Core, 0)] {
        // This fails where the limit is lower already, and on macOS, which has no such limit on memory.
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let (code, why) = match print_text(path) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Unreadable::Damaged(why)) => (DAMAGED, why),
        Err(Unreadable::Unsupported(why)) => (UNSUPPORTED, why),
    };
    eprintln!("{why}");
    ExitCode::from(code as u8)
}

fn print_text(path: &Path) -> Result<(), Unreadable> {
    let bytes = std::fs::read(path)?;
    let text = if has_extension(path, "pdf") { pdf::read(bytes) } else { office::read(&bytes) }?;
    if text.len() as u64 > KEPT_FILE_BYTES {
        return Err(Unreadable::Unsupported(format!("its text is over the limit of {} MiB", KEPT_FILE_BYTES / MIB)));
    }
    Ok(writeln!(std::io::stdout(), "{}", text.trim())?)
}
