//! caliper tells the author of an agent skill whether it works. docs/architecture.md is the map.

mod agent;
mod base;
mod cli;
mod engine;
mod input;
mod report;
mod results;
mod sys;
#[cfg(test)]
mod testing;
mod workflow;

use std::process::ExitCode;

use input::mock;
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
