//! What a CLI can be asked about itself. No question reaches a model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::sys::process::Output;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CliQuestion {
    /// A program to run in place of the CLI.
    pub program: Option<PathBuf>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub input: String,
    /// For a server that leaves when its input ends: the input stays open until it prints this.
    pub until: Option<&'static str>,
}

impl CliQuestion {
    /// The CLI with these words as its arguments.
    pub(super) fn new(args: &str) -> Self {
        Self { args: super::words(args), ..Self::default() }
    }

    /// Another `program` in place of the CLI.
    pub(super) fn to(program: PathBuf, args: &[&str]) -> Self {
        Self { program: Some(program), args: args.iter().copied().map(str::to_owned).collect(), ..Self::default() }
    }
}

/// An installed CLI, in the user's own environment or in an attempt's.
pub trait Cli {
    fn program(&self) -> &Path;

    fn run(&self, question: CliQuestion) -> Arc<Output>;

    /// Like [`Self::run`], but keeps the answer for the rest of the command. Use it for answers that do not change.
    fn ask(&self, question: CliQuestion) -> Arc<Output>;
}

/// The first line of JSON in `output` that `is_wanted`, or null.
pub(super) fn json_line(output: &Output, is_wanted: impl Fn(&Value) -> bool) -> Value {
    output.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_wanted).unwrap_or_default()
}

/// What an administrator's settings, which outrank caliper's, do to a CLI.
#[derive(Clone, Debug, Default)]
pub struct ManagedPolicy {
    /// Why the CLI cannot be pointed at the scripted model, if it cannot.
    pub forces_provider: Option<String>,
    /// Whether the CLI must keep its own sandbox on.
    pub confines: bool,
}

impl ManagedPolicy {
    pub(super) fn forcing(why: Option<String>) -> Self {
        Self { forces_provider: why, ..Self::default() }
    }

    /// The policy of a CLI that has managed settings and did not say what they are.
    pub(super) fn unknown(output: &Output) -> Self {
        let said = crate::base::redact::excerpt(&output.stderr, 300);
        Self::forcing(Some(format!("may choose the provider, and it would not show them ({}: {said})", output.ending)))
    }
}
