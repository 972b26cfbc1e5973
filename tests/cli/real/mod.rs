//! Tests on the real agent CLIs and other real tools. `tests/run` installs them, and runs these.

mod cases;
mod claude;
mod cluster;
mod conformance;
mod conversations;
mod copilot;
mod decay;
mod ecosystem;
mod errors;
mod logins;
mod logs;
mod machine;
mod marketplace;
mod packages;
mod plugins;
mod policy;
mod provider;
mod rules;
mod sandbox;
mod scenarios;
mod terminal;
mod transcripts;
mod tune;
mod tutorial;

use serde_json::Value;

use crate::harness::{Project, Ran};

/// The CLIs that take several seconds to start.
const SLOW: [&str; 3] = ["hermes", "opencode", "gemini"];
/// The agents that a shipped profile describes.
const PROFILED: [&str; 3] = ["qwen", "cline", "vibe"];

impl Project {
    /// Adds to `script.yaml`, whose requests are recorded.
    fn script(&mut self, rules: &str) -> &mut Self {
        let earlier = self.read("script.yaml").replace("record: requests.jsonl\n", "");
        self.write("script.yaml", format!("record: requests.jsonl\n{earlier}\n{rules}\n"))
    }

    fn rehearse(&self, flags: &str) -> Ran {
        self.run(&format!("--rehearse --script script.yaml {flags}"))
    }

    /// The bodies of the requests that the scripted model got from the `agent`, the `user` or the `judge`.
    fn requests(&self, role: &str) -> Vec<String> {
        let lines = self.read("requests.jsonl");
        let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let requests: Vec<_> =
            lines.filter(|line| line["role"] == role).map(|line| line["request"].to_string()).collect();
        assert!(!requests.is_empty(), "the {role} made no request");
        requests
    }
}
