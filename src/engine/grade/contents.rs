//! What a file that an attempt left holds.

use std::fs::{self, Permissions};
use std::io::Cursor;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use image::ImageFormat;
use tokio_util::sync::CancellationToken;

use crate::sys::document::{self, Unreadable};

/// A reader opens no further document after this long.
const TIME_FOR_DOCUMENTS: Duration = Duration::from_secs(60);

/// Reads the files of one attempt, or of one check.
pub struct Reader<'a> {
    started: Instant,
    abandon: &'a CancellationToken,
}

impl<'a> Reader<'a> {
    pub fn new(abandon: &'a CancellationToken) -> Self {
        Self { started: Instant::now(), abandon }
    }

    /// The text of a document or of a text file, or why it has none. `bytes` are those of the file at `path`.
    pub async fn text(&self, path: &Path, bytes: &[u8]) -> Result<String, Unreadable> {
        if let Some(why) = damage(path, bytes) {
            return Err(Unreadable::Damaged(why.to_owned()));
        } else if !document::is_document(path) {
            let (text, ..) = encoding_rs::UTF_8.decode(bytes);
            let binary = || Unreadable::Unsupported(format!("it is binary, {} bytes", bytes.len()));
            return if text.contains('\0') { Err(binary()) } else { Ok(text.into_owned()) };
        }
        if self.started.elapsed() > TIME_FOR_DOCUMENTS {
            let seconds = TIME_FOR_DOCUMENTS.as_secs();
            return Err(Unreadable::Unsupported(format!("the documents before it took over {seconds} seconds")));
        }
        // The reader gets a copy, since the file itself may have become a link by now.
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let copy = folder.path().join(path.file_name().unwrap_or_default());
        fs::write(&copy, bytes)?;
        let read = self.abandon.run_until_cancelled(document::text_of(&copy)).await;
        read.unwrap_or_else(|| Err(Unreadable::Unsupported("the run ended first".to_owned())))
    }
}

/// What is plainly wrong with a file that is named as an image or as text.
fn damage(path: &Path, bytes: &[u8]) -> Option<&'static str> {
    let lacks = |mark: &[u8]| memchr::memmem::rfind(bytes, mark).is_none();
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "png" | "jpg" | "jpeg" | "gif" | "webp" => match image::guess_format(bytes) {
            Err(_) => Some("it is not in the format that its name says"),
            Ok(ImageFormat::Png) if lacks(b"IEND") => Some("it is broken off"),
            Ok(ImageFormat::Jpeg) if lacks(b"\xff\xd9") => Some("it is broken off"),
            Ok(_) => None,
        },
        // No encoding of text has as many zeros in a row.
        "txt" | "md" | "csv" | "json" | "html" | "xml" | "svg" | "yaml" | "yml" => {
            (!lacks(&[0; 8])).then_some("it is not text")
        }
        _ => None,
    }
}

/// An image of a kind that browsers and models take. SVG is not among them, since it can hold a script.
pub struct Picture {
    /// The format's name, as it is written in a file's extension and after `image/`.
    pub format: &'static str,
    pub width: u32,
    pub height: u32,
}

impl Picture {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let reader = image::io::Reader::new(Cursor::new(bytes)).with_guessed_format().ok()?;
        let format = match reader.format()? {
            ImageFormat::Png => "png",
            ImageFormat::Jpeg => "jpeg",
            ImageFormat::Gif => "gif",
            ImageFormat::WebP => "webp",
            _ => return None,
        };
        let (width, height) = reader.into_dimensions().ok()?;
        Some(Self { format, width, height })
    }
}
