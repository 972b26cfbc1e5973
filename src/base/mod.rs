//! What every layer uses: errors, text, paths, diagnostics, redaction, limits, and the small types that all of them speak of.
//! Nothing here starts a process, or knows what a skill or a run is.

pub mod diagnostic;
pub mod digest;
pub mod error;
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
