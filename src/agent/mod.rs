//! The agent CLIs: what is particular to each, the scripted model for rehearsals, and sessions with an installed one.
//! Nothing here schedules a call or grades a reply.

pub mod backend;
mod installed;
pub mod rehearsal;

pub use installed::{
    Agent, Customizations, GraderSession, Installation, Limits, Permit, Services, Session, Team, Turn, plugins,
    visibility,
};
