//! The text of a Word, Excel or PowerPoint file.

use std::path::Path;

use office_oxide::core::Error;
use office_oxide::docx::DocxError;
use office_oxide::pptx::PptxError;
use office_oxide::xlsx::{CellRef, XlsxDocument, XlsxError};
use office_oxide::{Document, OfficeError};

use super::Unreadable;

/// How a file starts that is locked with a password, or is in a format from before 2007.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

/// `bytes` are those of the file at `path`.
pub fn read(path: &Path, bytes: &[u8]) -> Result<String, Unreadable> {
    if !bytes.starts_with(b"PK") && !bytes.starts_with(COMPOUND_FILE) {
        return Err(Unreadable::Damaged("it is not in the format that its name says".to_owned()));
    }
    let document = Document::open(path).map_err(|cause| match cause {
        _ if is_damage(&cause) && !bytes.starts_with(COMPOUND_FILE) => Unreadable::Damaged(cause.to_string()),
        _ => Unreadable::Unsupported(format!("it is locked, too large or beyond the reader ({cause})")),
    })?;
    if let Some(loss) = document.damage().iter().find(|damage| damage.is_loss()) {
        return Err(Unreadable::Unsupported(format!("part of it could not be read ({loss})")));
    }
    Ok(document.plain_text() + &document.as_xlsx().map(formulas).unwrap_or_default())
}

/// Whether the file is at fault, and not the reader.
fn is_damage(error: &OfficeError) -> bool {
    match error {
        OfficeError::Core(cause)
        | OfficeError::Docx(DocxError::Core(cause))
        | OfficeError::Xlsx(XlsxError::Core(cause))
        | OfficeError::Pptx(PptxError::Core(cause)) => {
            !matches!(cause, Error::Io(_) | Error::Unsupported(_) | Error::DecompressionLimit { .. })
        }
        OfficeError::Docx(DocxError::MissingBody)
        | OfficeError::Xlsx(XlsxError::MissingWorkbook)
        | OfficeError::Pptx(PptxError::MissingPresentation) => true,
        _ => false,
    }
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
