//! Codex's managed configuration, as its app server reports it.

use serde_json::{Value, json};

use crate::agent::backend::question::json_line;
use crate::agent::backend::{Cli, CliQuestion, Fields, ManagedPolicy, json_lines};
use crate::sys::process::Output;
use std::sync::Arc;

/// Makes one request of the app server.
pub fn request(method: &str, params: Value) -> CliQuestion {
    let client = json!({ "clientInfo": { "name": "caliper", "version": env!("CARGO_PKG_VERSION") } });
    let input = json_lines([
        json!({ "id": 0, "method": "initialize", "params": client }),
        json!({ "id": "asked", "method": method, "params": params }),
    ]);
    CliQuestion { input, until: Some(r#""id":"asked""#), ..CliQuestion::new("app-server") }
}

pub fn result(output: &Output) -> Value {
    json_line(output, |line| line["id"] == "asked")["result"].take()
}

/// The configuration with every layer applied.
pub fn effective_config(cli: &dyn Cli) -> Arc<Output> {
    cli.ask(request("config/read", json!({})))
}

pub fn read(cli: &dyn Cli, url: &str) -> ManagedPolicy {
    let output = effective_config(cli);
    let config = result(&output)["config"].take();
    if config.is_null() {
        return ManagedPolicy::unknown(&output);
    }
    let provider = config["model_provider"].text();
    let is_ours = config["model_providers"][provider]["base_url"].text().starts_with(url);
    let requirements = result(&cli.ask(request("configRequirements/read", Value::Null)))["requirements"].take();
    let forbids =
        |key: &str, value: &str| requirements[key].as_array().is_some_and(|allowed| !allowed.contains(&json!(value)));
    ManagedPolicy {
        forces_provider: (!is_ours).then(|| format!("choose the provider (`{provider}`)")),
        confines: forbids("allowedSandboxModes", "danger-full-access") || forbids("allowedApprovalPolicies", "never"),
    }
}
