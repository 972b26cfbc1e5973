//! Tests of the built program. Those under `real` need the tools that `tests/run` installs.

#![expect(clippy::unwrap_used, reason = "a test's helper fails the test")]

mod activation;
mod atif;
mod audit;
mod blame;
mod cases;
mod checks;
mod collection;
mod compare;
mod conversations;
mod damage;
mod decay;
mod evidence;
mod experiments;
mod files;
mod gates;
mod git;
mod harness;
mod import;
mod init;
mod judges;
mod kept;
mod login;
mod machine;
mod mocks;
mod outcomes;
mod output;
mod panel;
mod plugins;
mod processes;
mod real;
mod regrade;
mod render;
mod reports;
mod repositories;
mod review;
mod sandbox;
mod secrets;
mod sections;
mod spending;
mod stored;
mod tune;
mod until_sure;
mod validate;
mod versions;
