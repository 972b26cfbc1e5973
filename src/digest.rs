//! SHA-256, as hex.

use std::io::{self, BufRead, BufReader, Read, Write};

use serde_json::Value;
use sha2::{Digest, Sha256};

pub fn of(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Copies `from` to `to`, and gives the digest of what went through.
pub fn copy(from: impl Read, mut to: impl Write) -> io::Result<String> {
    let (mut from, mut hasher) = (BufReader::with_capacity(64 * 1024, from), Sha256::new());
    while let chunk @ [_, ..] = from.fill_buf()? {
        hasher.update(chunk);
        to.write_all(chunk)?;
        let length = chunk.len();
        from.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// A 16-digit digest that tells whether a set of inputs has changed.
pub fn short(inputs: &Value) -> String {
    of(inputs.to_string())[..16].to_owned()
}
