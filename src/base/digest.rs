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

/// A number from 0 up to 1 that only `inputs` decide, and that is as good as random.
pub fn fraction(inputs: &Value) -> f64 {
    let bytes = Sha256::digest(inputs.to_string());
    f64::from(u32::from_be_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])) / 2_f64.powi(32)
}
