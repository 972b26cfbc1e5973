//! SHA-256, as hex.

use serde_json::Value;
use sha2::{Digest, Sha256};

pub fn of(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A 16-digit digest that tells whether a set of inputs has changed.
pub fn short(inputs: &Value) -> String {
    of(inputs.to_string())[..16].to_owned()
}
