//! What a file that an attempt left holds.

use std::path::Path;

use crate::sys::document;

/// The text of a document or of a text file, or why it has none. `bytes` are those of the file at `path`.
pub async fn text(path: &Path, bytes: &[u8]) -> Result<String, String> {
    if document::is_document(path) {
        return document::text_of(path).await;
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') { Err(format!("it is binary, {} bytes", bytes.len())) } else { Ok(text.into_owned()) }
}
