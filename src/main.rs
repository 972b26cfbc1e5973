//! caliper tells the author of an agent skill whether it works. docs/architecture.md is the map.

mod agent;
mod attempt;
mod backend;
mod bundle;
mod check;
mod cli;
mod compare;
mod decay;
mod derived;
mod diagnostic;
mod digest;
mod doctor;
mod error;
mod events;
mod host;
mod limits;
mod log;
mod mcp;
mod pattern;
mod process;
mod redact;
mod rehearsal;
mod report;
mod run;
mod scratch;
mod skill;
mod spec;
mod spend;
mod stats;
mod store;
mod suite;
#[cfg(test)]
mod testing;
mod text;
mod transcript;
mod variables;
mod workspace;
mod yaml;

use std::process::ExitCode;

use process::supervisor;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == supervisor::SUBCOMMAND) {
        return supervisor::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    cli::main()
}
