//! caliper tells the author of an agent skill whether it works. docs/architecture.md is the map.

mod agent;
mod analysis;
mod ask;
mod attempt;
mod backend;
mod cli;
mod code;
mod decay;
mod diagnostic;
mod digest;
mod doctor;
mod draft;
mod error;
mod events;
mod grade;
mod json;
mod limits;
mod log;
mod mcp;
mod mock;
mod outcome;
mod pattern;
mod plan;
mod plugin;
mod record;
mod redact;
mod rehearsal;
mod report;
mod review;
mod run;
mod schedule;
mod simulated_user;
mod skill;
mod spec;
mod spend;
mod store;
mod sys;
#[cfg(test)]
mod testing;
mod text;
mod transcript;
mod tune;
mod variables;
mod yaml;

use std::process::ExitCode;

use sys::document;
use sys::process::supervisor;

fn main() -> ExitCode {
    match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [first] if first == supervisor::SUBCOMMAND => {
            supervisor::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        }
        [first, path] if first == document::SUBCOMMAND => document::main(path.as_ref()),
        [first, path] if first == mock::server::SUBCOMMAND => {
            mock::server::main(path.as_ref()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        }
        _ => cli::main(),
    }
}
