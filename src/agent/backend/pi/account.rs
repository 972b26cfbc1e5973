//! What pi keeps in the user's home.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::agent::backend::config::{config, pick, take_servers};
use crate::agent::backend::question::json_line;
use crate::agent::backend::{Cli, CliQuestion, Fields, Login, OwnSetup, Route, SkillPlaces, SkillRoot};
use crate::base::spend::Prices;
use crate::base::{Error, Result, host, json};
use crate::sys::process::Output;

const SETTINGS: [&str; 10] = [
    "/defaultProvider",
    "/defaultModel",
    "/defaultThinkingLevel",
    "/retry",
    "/enabledModels",
    "/modelThinkingLevels",
    "/thinkingBudgets",
    "/transport",
    "/httpProxy",
    "/httpIdleTimeoutMs",
];

pub fn folder() -> PathBuf {
    host::folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

/// pi passes over a default model whose key it lacks, in silence, so only pi can say what it will use.
fn ask_state(model: Option<&str>, cli: &dyn Cli) -> Arc<Output> {
    let mut question = CliQuestion::new("--mode rpc --offline --no-session --no-skills --no-approve --no-mcp");
    question.args.extend(model.iter().flat_map(|model| ["--model".to_owned(), (*model).to_owned()]));
    question.input = format!("{}\n", json!({ "type": "get_state" }));
    cli.ask(question)
}

pub fn prices(model: Option<&str>, cli: &dyn Cli) -> Option<Prices> {
    let state = json_line(&ask_state(model, cli), |line| line["command"] == "get_state");
    let cost = &state["data"]["model"]["cost"];
    Prices::new(cost["input"].as_f64(), cost["output"].as_f64())
}

pub fn route(model: Option<&str>, cli: &dyn Cli) -> Result<Route> {
    let output = ask_state(model, cli);
    if let Some(refusal) = output.stderr.lines().find_map(|line| line.strip_prefix("Error: Model ")) {
        return Err(Error::environment(format!("pi does not know the model: {refusal}")));
    }
    let state = json_line(&output, |line| line["command"] == "get_state");
    let chosen = &state["data"]["model"];
    // With no login at all, it has a model called `unknown`.
    let provider = chosen["provider"].owned().filter(|provider| provider != "unknown");
    if provider.is_none() {
        return Ok(Route::default());
    }
    Ok(Route { provider, model: chosen["id"].owned(), address: chosen["baseUrl"].owned(), is_confirmed: true })
}

pub fn login(model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
    let settings = config(&folder().join("settings.json"))?;
    let mut login = Login::forwarding(&[], model);
    login.settings = pick(&settings, &SETTINGS);
    login.secrets.learn_json(&login.settings);
    login.route = route(model, cli)?;
    let named = model.and_then(|model| Some(model.split_once('/')?.0.to_owned()));
    let Some(provider) = login.route.provider.clone().or(named).or(settings["defaultProvider"].owned()) else {
        return Ok(login);
    };
    login.route.provider = Some(provider.clone());

    let stored = entry(&mut login, "auth.json", &format!("/{provider}"), cli)?;
    if stored.is_object() {
        login.expires_at_millis(&stored["expires"]);
        login.is_renewable = stored["refresh"].owned().is_some();
        login.carry(".pi/agent/auth.json", json!({ &provider: stored }));
        login.found(folder().join("auth.json").display().to_string());
    }
    let defined = entry(&mut login, "models.json", &format!("/providers/{provider}"), cli)?;
    if defined.is_object() {
        login.files.push((".pi/agent/models.json", json!({ "providers": { &provider: defined } }).to_string()));
    }
    if defined["apiKey"].is_string() {
        login.found(folder().join("models.json").display().to_string());
    }
    // The models that it has fetched from the provider, which it does not ask for again when offline.
    if let Some(fetched) = config(&folder().join("models-store.json"))?.get(&provider) {
        login.files.push((".pi/agent/models-store.json", json!({ &provider: fetched }).to_string()));
    }
    if !defined["apiKey"].is_string() {
        forward_variables(&mut login, &provider, cli);
    }
    Ok(login)
}

/// The part of a file at `pointer`, with the commands and the variables that it refers to carried along.
fn entry(login: &mut Login, file: &str, pointer: &str, cli: &dyn Cli) -> Result<Value> {
    let mut entry = config(&folder().join(file))?.pointer_mut(pointer).map(Value::take).unwrap_or_default();
    for text in json::strings_in_mut(&mut entry) {
        if let Some(command) = text.strip_prefix('!') {
            *text = format!("!{}", login.carry_key_command(cli, command, &format!("pi's {file}"))?);
        }
    }
    login.forward_named_in(&entry, &host::all_vars());
    Ok(entry)
}

/// pi prints the key that it would use, but not its name. That is the variable which has this value.
fn forward_variables(login: &mut Login, provider: &str, cli: &dyn Cli) {
    let variables = host::all_vars();
    if login.source.is_some() {
        return login.forward_provider(provider, &[], &variables);
    }
    let mut question = CliQuestion::new("auth check --json --credentials --no-refresh --provider");
    question.args.push(provider.to_owned());
    let check = json_line(&cli.ask(question), |line| line["status"].is_string());
    let holders = variables.iter().filter(|(_, value)| check["credentials"] == **value);
    login.forward_provider(provider, &holders.map(|(name, _)| name.as_str()).collect::<Vec<_>>(), &variables);
    // This check does not load extensions, such as the one for llama.cpp.
    if check["status"] == "ready" || check["reason"] == "provider_not_found" && login.route.is_confirmed {
        login.found(format!("the provider `{provider}`"));
    }
}

pub fn renew(login: &Login, time: Duration, cli: &dyn Cli) {
    // It refuses to promise more than a new token lasts, and the shortest last half an hour.
    let minutes = (time.as_secs() / 60 + 1).min(20);
    let mut question = CliQuestion::new(&format!("auth print-bearer-token --min-expiry {minutes}m --provider"));
    question.args.extend(login.route.provider.clone());
    cli.run(question);
}

pub fn own_setup() -> Result<OwnSetup> {
    Ok(OwnSetup {
        rules: Some((folder().join("AGENTS.md"), ".pi/agent/AGENTS.md")),
        servers: take_servers(&mut config(&folder().join("mcp.json"))?, "mcpServers"),
        ..OwnSetup::default()
    })
}

pub fn skill_places() -> SkillPlaces {
    let roots = vec![
        SkillRoot::Project(".pi/skills"),
        SkillRoot::SHARED_IN_PROJECT,
        SkillRoot::User(folder().join("skills")),
        SkillRoot::shared_in_home(),
    ];
    SkillPlaces { home: folder(), roots, has_precedence: true, is_recursive: true, ..SkillPlaces::default() }
}
