//! What a zip or a gzip file holds. An Office file is a zip.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

/// All that `bytes` unpack to, joined, or no more than `limit` bytes and one. It is empty for any other
/// kind of file. Of a part that is damaged or locked, it has what could be read.
pub fn unpack(bytes: &[u8], limit: u64) -> Vec<u8> {
    let mut all = Vec::new();
    let mut add = |part: &mut dyn Read| -> io::Result<usize> {
        part.take((limit + 1).saturating_sub(all.len() as u64)).read_to_end(&mut all)
    };
    if let Ok(mut zip) = ZipArchive::new(Cursor::new(bytes)) {
        for index in 0..zip.len() {
            let _ = zip.by_index(index).map(|mut part| add(&mut part));
        }
    } else {
        let _ = add(&mut MultiGzDecoder::new(bytes));
    }
    all
}
