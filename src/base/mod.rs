//! The lowest layer: what every other layer uses.
//!
//! Errors, diagnostics, text, paths, YAML and JSON, redaction and limits belong here, and so do the small types that
//! all layers share, such as an outcome or a transcript. It imports from no other layer. Nothing here starts a
//! process, or loads a skill or a spec.

pub mod diagnostic;
pub mod digest;
mod error;
pub mod events;
pub mod host;
pub mod json;
pub mod limits;
pub mod log;
pub mod outcome;
pub mod pattern;
pub mod redact;
pub mod spend;
pub mod text;
pub mod transcript;
pub mod yaml;

pub use error::{Blame, Blamed, Error, Result};
