//! The layer that deals with the operating system.
//!
//! Processes, the sandbox, workspaces, sets of files and the text of documents belong here. It imports only from
//! `base`. Nothing here reads a spec or knows a particular agent CLI.

pub mod archive;
pub mod browser;
pub mod bundle;
pub mod document;
pub mod generated;
pub mod process;
pub mod sandbox;
pub mod scratch;
pub mod spool;
pub mod template;
pub mod tree;
pub mod untrusted;
pub mod workspace;
