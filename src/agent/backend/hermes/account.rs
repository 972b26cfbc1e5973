//! What Hermes keeps in the user's home.

use std::path::PathBuf;

use serde_json::Value;

use super::{FACTS, probe};
use crate::agent::backend::config::{config, dotenv, overlay, pick, take_servers};
use crate::agent::backend::login::NETWORK;
use crate::agent::backend::{Cli, Fields, Login, OwnSetup, Route, SkillPlaces, SkillRoot};
use crate::base::{Error, Result, host, text};

const SETTINGS: [&str; 9] = [
    "/model",
    "/providers",
    "/custom_providers",
    "/agent/api_max_retries",
    "/agent/reasoning_effort",
    "/agent/service_tier",
    "/provider_routing",
    "/bedrock",
    "/vertex",
];

fn root() -> PathBuf {
    host::folder("HERMES_HOME", ".hermes")
}

/// The folder of the profile that is in use.
pub fn folder() -> PathBuf {
    let active = text::read(&root().join("active_profile")).unwrap_or_default().trim().to_lowercase();
    if matches!(active.as_str(), "" | "default") { root() } else { root().join("profiles").join(active) }
}

/// What Hermes says of its provider, or null if it cannot be asked.
fn ask(cli: &dyn Cli) -> Value {
    probe::question(cli).map(|question| probe::answer(&cli.ask(question))).unwrap_or_default()
}

pub fn route(model: Option<&str>, cli: &dyn Cli) -> Result<Route> {
    let answer = ask(cli);
    if let Some(why) = answer["error"].as_str() {
        return Err(Error::environment(format!("hermes is not logged in: {why}")).hint(FACTS.log_in));
    }
    Ok(Route {
        provider: answer["provider"].owned(),
        model: model.map(str::to_owned).or(answer["model"].owned()),
        address: answer["address"].owned(),
        is_confirmed: answer.is_object(),
    })
}

pub fn login(model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
    if !folder().is_dir() && folder() != root() {
        return Err(Error::environment(format!("hermes's active profile, {}, does not exist", folder().display()))
            .hint("choose one with `hermes profile use`"));
    }
    let settings = pick(&config(&folder().join("config.yaml"))?, &SETTINGS);
    // In Hermes this file outranks the environment. It also holds settings that must not come along.
    let file = dotenv(&folder().join(".env"));
    let variables = [host::all_vars(), file.clone()].concat();
    let mut login = Login::forwarding(&[], model);
    login.forward(&file, NETWORK);
    login.forward_named_in(&settings, &variables);
    login.route = route(model, cli)?;

    let answer = ask(cli);
    let key = answer["key"].owned();
    let used: Vec<_> = if login.route.is_confirmed {
        let named = answer["variables"].as_object().into_iter().flatten();
        named.map(|(name, value)| (name.clone(), value.text().to_owned())).collect()
    } else {
        // Hermes could not be asked which keys it uses, so it gets all that are in its own `.env`.
        file.into_iter().filter(|(name, _)| name.ends_with("_API_KEY") || name.ends_with("_BASE_URL")).collect()
    };
    if let Some((name, _)) =
        used.iter().find(|(name, value)| key.as_ref().map_or(name.ends_with("_KEY"), |key| key == value))
    {
        login.found(name);
    }
    login.forward(&used, &["*"]);

    // A profile falls back on the logins of the default one.
    let mut stored = config(&root().join("auth.json"))?;
    overlay(&mut stored, config(&folder().join("auth.json"))?);
    if stored.is_object() {
        if key.as_ref().is_none_or(|key| stored.to_string().contains(key)) && answer["key"] != "" {
            login.found(folder().join("auth.json").display().to_string());
        }
        login.carry(".hermes/auth.json", stored);
    }
    if let Some(key) = &key {
        login.secrets.learn_named("key", key);
        login.expires_with(key);
        login.is_renewable = true;
    }
    let provider = login.route.provider.clone().or(settings["model"]["provider"].owned()).unwrap_or_default();
    let defines_one = settings["providers"][&provider].is_object() || settings["custom_providers"].is_array();
    if key.is_some() || provider == "custom" || defines_one || settings["model"]["base_url"].is_string() {
        login.found("the provider in config.yaml");
    }
    if !matches!(provider.as_str(), "" | "custom") {
        login.forward_provider(&provider, &[], &variables);
    }
    Ok(Login { settings, ..login })
}

/// Finding its provider makes Hermes renew a token that is near its end.
pub fn renew(cli: &dyn Cli) {
    if let Some(question) = probe::question(cli) {
        cli.run(question);
    }
}

/// The user's own skills and servers. Hermes's persona and memory are never brought along.
pub fn own_setup() -> Result<OwnSetup> {
    Ok(OwnSetup {
        servers: take_servers(&mut config(&folder().join("config.yaml"))?, "mcp_servers"),
        ..OwnSetup::default()
    })
}

pub fn skill_places() -> SkillPlaces {
    let roots = vec![SkillRoot::User(folder().join("skills"))];
    SkillPlaces { home: folder(), roots, is_recursive: true, ..SkillPlaces::default() }
}
