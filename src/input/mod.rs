//! The layer that reads what users give caliper.
//!
//! Specs, skills, rules files, plugins, mocks and other tools' formats belong here. Each is read into a type, and its problems are
//! recorded. It imports only from `base` and `sys`. Nothing here runs an agent or knows of a run.

pub mod code;
pub mod git;
pub mod mcp;
pub mod mock;
pub mod plugin;
pub mod rules;
pub mod skill;
pub mod spec;
pub mod variables;
