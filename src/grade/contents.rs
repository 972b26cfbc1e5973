//! What a file that an attempt left holds.

use std::path::Path;

use imagesize::ImageType;
use tokio_util::sync::CancellationToken;

use crate::sys::document;

/// The text of a document or of a text file, or why it has none. `bytes` are those of the file at `path`.
pub async fn text(path: &Path, bytes: &[u8], abandon: &CancellationToken) -> Result<String, String> {
    if document::is_document(path) {
        let read = abandon.run_until_cancelled(document::text_of(path)).await;
        return read.unwrap_or_else(|| Err("the run ended first".to_owned()));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') { Err(format!("it is binary, {} bytes", bytes.len())) } else { Ok(text.into_owned()) }
}

/// An image of a kind that browsers and models take. SVG is not among them, since it can hold a script.
pub struct Picture {
    /// As in a file's name, and after `image/`.
    pub format: &'static str,
    pub width: usize,
    pub height: usize,
}

impl Picture {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let format = match imagesize::image_type(bytes).ok()? {
            ImageType::Png => "png",
            ImageType::Jpeg => "jpeg",
            ImageType::Gif => "gif",
            ImageType::Webp => "webp",
            _ => return None,
        };
        let size = imagesize::blob_size(bytes).ok()?;
        Some(Self { format, width: size.width, height: size.height })
    }
}
