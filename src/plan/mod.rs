//! From paths and flags to what will run. Everything that can be refused is refused here.

mod arm;
mod conditions;
pub mod forecast;
mod inputs;
mod options;
pub mod reuse;
pub mod suite;
mod task;

pub use arm::{Job, describe_engines};
pub use options::Options;
pub use task::{LoadedTask, PlannedTask};
