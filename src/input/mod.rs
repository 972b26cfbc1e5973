//! What users give caliper: specs, skills, plugins, mocks and other tools' formats, each read into a type with its problems.
//! Nothing here knows of an agent CLI or of a run.

pub mod code;
pub mod mcp;
pub mod mock;
pub mod plugin;
pub mod skill;
pub mod spec;
pub mod variables;
