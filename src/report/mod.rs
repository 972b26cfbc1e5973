//! What people see. A [`view`] turns a record into a [`Document`], and each format renders that.
//! No score is computed here.

pub mod atif;
pub mod chart;
pub mod diagnostics;
mod document;
pub mod html;
pub mod junit;
pub mod markdown;
mod numbers;
pub mod progress;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod validation;
pub mod view;

pub use document::{Depth, Document};
