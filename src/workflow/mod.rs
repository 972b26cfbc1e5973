//! What each command does with the engine, one module a command. Nothing here reads flags or prints.

pub mod decay;
pub mod doctor;
pub mod draft;
pub mod from_git;
pub mod from_logs;
pub mod review;
pub mod run;
pub mod tune;
pub mod usage;
