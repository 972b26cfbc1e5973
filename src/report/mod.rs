//! Everything that turns results into text for people or for other tools.
//!
//! A [`view`] builds a [`Document`], which [`terminal`], [`markdown`] and [`html`] render. [`junit`] and [`atif`] write
//! runs in other tools' formats, and [`share`] writes badges and cards. [`progress`], [`diagnostics`] and [`validation`] word what a command has to say.
//!
//! This layer may use any other but `cli`, which chooses the format and where it goes. Scores and verdicts are computed
//! in `results::analysis`, never here.

pub mod atif;
pub mod chart;
pub mod diagnostics;
mod document;
pub mod html;
pub mod junit;
pub mod markdown;
pub mod numbers;
pub mod progress;
pub mod share;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod validation;
pub mod view;

pub use document::{Depth, Document};
