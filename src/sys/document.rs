//! The text of a Word, Excel, PowerPoint or PDF file.
//!
//! A small file can unpack to gigabytes, or send a parser round in circles. So each is read by a second
//! copy of this binary, which has a cap on its memory and its time.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use office_oxide::xlsx::{CellRef, XlsxDocument};
use rustix::process::{Resource, Rlimit, setrlimit};
use unicode_normalization::UnicodeNormalization;

use super::process::{self, Command, Ending, Exit};
use crate::limits::{DOCUMENT_MEMORY_BYTES, DOCUMENT_SECONDS, KEPT_FILE_BYTES, MIB};
use crate::redact;

/// The first argument with which the binary reads the document that the second names.
pub const SUBCOMMAND: &str = "__read-document";

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

pub fn is_document(path: &Path) -> bool {
    ["docx", "xlsx", "xlsm", "pptx", "pdf"].iter().any(|extension| has_extension(path, extension))
}

/// The text of the document at `path`, which is absolute, or why it could not be read.
pub async fn text_of(path: &Path) -> Result<String, String> {
    let program = process::own_program().map_err(|cause| cause.to_string())?;
    let command = Command::new(program, Path::new("/")).args([SUBCOMMAND.as_ref(), path]);
    let output = command.output("", Duration::from_secs(DOCUMENT_SECONDS)).await.map_err(|cause| cause.to_string())?;
    match output.ending {
        Ending::Exited(Exit::Code(0)) => Ok(output.stdout),
        Ending::Exited(Exit::Code(1)) => Err(redact::excerpt(&output.stderr, 200)),
        Ending::TimedOut(_) => Err(format!("reading it takes more than the limit of {DOCUMENT_SECONDS} seconds")),
        _ if output.stderr.contains("memory allocation") => {
            Err(format!("reading it takes more than the limit of {} MiB of memory", DOCUMENT_MEMORY_BYTES / MIB))
        }
        ending => Err(format!(
            "it is damaged, or has something that the reader does not support, such as a font (it {ending})"
        )),
    }
}

/// The reader's own process. It prints the text, or else exits 1 with the reason.
pub fn main(path: &Path) -> ExitCode {
    for (resource, most) in [(Resource::Data, DOCUMENT_MEMORY_BYTES), (Resource::Core, 0)] {
        // This fails where the limit is lower already, and on macOS, which has no such limit on memory.
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let read = if has_extension(path, "pdf") { read_pdf(path) } else { read_office_file(path) };
    let why = match read {
        Ok(text) if text.len() as u64 > KEPT_FILE_BYTES => {
            format!("its text is over the limit of {} MiB", KEPT_FILE_BYTES / MIB)
        }
        Ok(text) => match std::io::stdout().write_all((text.trim().to_owned() + "\n").as_bytes()) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(cause) => cause.to_string(),
        },
        Err(why) => why,
    };
    eprintln!("{why}");
    ExitCode::FAILURE
}

fn read_pdf(path: &Path) -> Result<String, String> {
    let pages = || {
        let document = pdf_extract::Document::load(path)?;
        let mut text = String::new();
        // Taken all at once, the last word of a page would run into the first of the next.
        for page in document.get_pages().into_keys() {
            pdf_extract::output_doc_page(&document, &mut pdf_extract::PlainTextOutput::new(&mut text), page)?;
            text.push('\n');
        }
        text.extend(document.objects.values().filter_map(|object| filled_field(object.as_dict().ok()?, &document)));
        Ok::<_, pdf_extract::OutputError>(text)
    };
    let text = pages().map_err(|cause| format!("it is damaged or locked ({cause})"))?;
    // A scan shows words that no search would find.
    if text.trim().is_empty() {
        return Err("it holds no text, and may be a scan".to_owned());
    }
    // A typesetter makes one character of letters such as "ffi", which no pattern would match.
    let spell_out = |text: String, ligature: char| text.replace(ligature, &ligature.nfkc().to_string());
    Ok(('\u{fb00}'..='\u{fb06}').fold(text, spell_out))
}

/// A line for a field of a form, since what was filled in is no part of the page's text.
fn filled_field(field: &pdf_extract::Dictionary, document: &pdf_extract::Document) -> Option<String> {
    let [name, value] = [b"T", b"V"].map(|key| match field.get_deref(key, document).ok()? {
        pdf_extract::Object::Name(state) => Some(String::from_utf8_lossy(state).into_owned()),
        text => pdf_extract::decode_text_string(text).ok(),
    });
    Some(format!("\n{}: {}", name?, value?))
}

fn read_office_file(path: &Path) -> Result<String, String> {
    let document =
        office_oxide::Document::open(path).map_err(|cause| format!("it is damaged, locked or too large ({cause})"))?;
    if let Some(damage) = document.damage().iter().find(|damage| damage.is_loss()) {
        return Err(format!("it is damaged or too large ({damage})"));
    }
    Ok(document.plain_text() + &document.as_xlsx().map(formulas).unwrap_or_default())
}

/// A workbook's text has the value of a formula where one was saved, and so would not show that it is a formula.
fn formulas(workbook: &XlsxDocument) -> String {
    let mut lines = String::new();
    for sheet in &workbook.worksheets {
        for (row, cell) in sheet.rows.iter().flat_map(|row| row.cells.iter().map(move |cell| (row, cell))) {
            if let Some(formula) = cell.formula() {
                // A cell that does not state its own place is given the wrong row by the reader.
                lines += &format!("\n{}!{}{} ={formula}", sheet.name, CellRef::col_name(cell.reference.col), row.index);
            }
        }
    }
    if lines.is_empty() { lines } else { format!("\n\nFormulas:{lines}") }
}
