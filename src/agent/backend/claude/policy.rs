//! Claude Code's managed settings, from wherever it reads them.

use serde_json::{Value, json};

use crate::agent::backend::question::json_line;
use crate::agent::backend::{Cli, CliQuestion, Fields, ManagedPolicy, variables};
use crate::base::{redact, text};

/// The variable that makes the CLI take its provider from its environment, whatever any settings file says.
pub const PIN_PROVIDER: &str = "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST";
const CHOOSE_THE_LOGIN: [&str; 3] = ["apiKeyHelper", "forceLoginMethod", "forceLoginOrgUUID"];

/// A request to the CLI itself, in the protocol of its SDK.
pub fn control(request: &str) -> CliQuestion {
    let message = json!({ "type": "control_request", "request_id": "1", "request": { "subtype": request } });
    let args = "-p --input-format stream-json --output-format stream-json --verbose --strict-mcp-config \
        --no-session-persistence --setting-sources=";
    CliQuestion { input: format!("{message}\n"), ..CliQuestion::new(args) }
}

pub fn read(cli: &dyn Cli) -> ManagedPolicy {
    // With a key, a forced login method would end the CLI before it answers.
    let env = variables([(PIN_PROVIDER, ""), ("ANTHROPIC_API_KEY", ""), ("ANTHROPIC_BASE_URL", "")]);
    let output = cli.ask(CliQuestion { env, ..control("get_settings") });
    let answer = json_line(&output, |line| line["type"] == "control_response");
    let answer = &answer["response"]["response"];
    if !answer["sources"].is_array() {
        return ManagedPolicy::unknown(&output);
    }
    let managed = answer["sources"].items().iter().filter(|source| source["source"] == "policySettings");
    let mut forcing: Vec<_> = managed.flat_map(|source| provider_settings(&source["settings"])).collect();
    if let Some(cloud) = answer["applied"]["apiProvider"].as_str().filter(|provider| *provider != "firstParty") {
        forcing.push(cloud);
    }
    ManagedPolicy::forcing(
        (!forcing.is_empty()).then(|| format!("choose the provider or the login ({})", text::list(forcing))),
    )
}

/// The names of the settings, and of the variables in them, that choose a provider or a login.
fn provider_settings(settings: &Value) -> Vec<&str> {
    let mut names: Vec<&str> = CHOOSE_THE_LOGIN.into_iter().filter(|key| !settings[key].is_null()).collect();
    for (name, value) in settings["env"].as_object().into_iter().flatten() {
        let is_login = name == "CLAUDE_CODE_OAUTH_TOKEN"
            || name.starts_with("ANTHROPIC_") && (name.ends_with("_URL") || redact::names_a_secret(name));
        if is_login && value != "" {
            names.push(name);
        }
    }
    names
}
