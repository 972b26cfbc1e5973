//! Everything that talks to an agent CLI.
//!
//! - [`backend`] has what is particular to each CLI: its flags, configuration, login and output.
//! - [`rehearsal`] has the scripted model that stands in for a real one.
//! - [`logs`] and [`inventory`] read the conversations and the skills that the user already has.
//! - `installed` finds a CLI on this machine, sets it up in a workspace and holds sessions with it.
//!
//! This layer may use `base`, `sys`, `input` and `results`. Scheduling calls and grading replies belong in `engine`.

pub mod backend;
mod installed;
pub mod inventory;
pub mod logs;
pub mod rehearsal;

pub use installed::{
    Agent, Customizations, Cut, GraderSession, Installation, Limits, Permit, Services, Session, Team, Turn, plugins,
    visibility,
};
