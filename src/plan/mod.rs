//! From paths and flags to what will run. Everything that can be refused is refused here.

mod arm;
mod conditions;
pub mod forecast;
mod helpers;
pub mod reuse;
pub mod suite;

pub use arm::{Job, PlannedTask, describe_engines};
