//! The machine: processes, the sandbox, workspaces, files and the user's environment.

pub mod archive;
pub mod bundle;
pub mod document;
pub mod generated;
pub mod process;
pub mod sandbox;
pub mod scratch;
pub mod spool;
pub mod tree;
pub mod untrusted;
pub mod workspace;
