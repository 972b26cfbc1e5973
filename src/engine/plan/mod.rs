//! Turns paths and flags into an [`Experiment`]. Everything that can be refused is refused here.
//!
//! [`collection`] reads the specs and their skills, and [`changed`] may narrow them down. Each spec is
//! then crossed with each engine and each variant, which gives the arms.

mod against;
mod arm;
pub mod calls;
pub mod changed;
pub mod code_list;
pub mod collection;
mod conditions;
mod experiment;
pub mod extras;
pub mod forecast;
mod handed;
mod ignored;
mod inputs;
mod installation;
pub mod loader;
mod options;
pub mod read;
pub mod resume;
pub mod reuse;
mod rough;
pub mod sandbox;
pub mod search;
pub mod secrets;
mod subject;
pub mod suite;
mod support;
mod task;
mod variant;
pub mod withheld;
pub mod workdir;

pub use arm::{Arm, script_used};
pub use experiment::{Experiment, Plan};
pub use options::{DEFAULT_JUDGE_TIMEOUT_SECONDS, DEFAULT_TIMEOUT_SECONDS, Options};
pub use subject::Subject;
pub use task::{LoadedTask, PlannedTask};
pub use variant::Variant;
