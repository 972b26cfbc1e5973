//! What Codex keeps in the user's home.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::{FACTS, policy};
use crate::agent::backend::config::{config, dotenv, overlay, pick, remove_keys, take_servers};
use crate::agent::backend::login::NETWORK;
use crate::agent::backend::{Cli, Fields, Login, OwnSetup, SkillPlaces, SkillRoot};
use crate::base::{Result, host, text};

const LISTING_SETTINGS: [&str; 2] = ["/model", "/features/omit_skill_descriptions"];
const PROVIDER_SETTINGS: [&str; 7] = [
    "/model_provider",
    "/model_reasoning_effort",
    "/model_context_window",
    "/model_verbosity",
    "/service_tier",
    "/openai_base_url",
    "/chatgpt_base_url",
];
/// The variables that can hold a key, in the CLI's order of precedence.
const KEYS: [&str; 2] = ["CODEX_API_KEY", "CODEX_ACCESS_TOKEN"];
const VARIABLES: [&str; 6] = [
    "CODEX_CA_CERTIFICATE",
    "CODEX_AUTHAPI_*",
    "CODEX_AGENT_IDENTITY_*",
    "CODEX_OSS_*",
    "OPENAI_ORGANIZATION",
    "OPENAI_PROJECT",
];

pub fn folder() -> PathBuf {
    host::folder("CODEX_HOME", ".codex")
}

/// The user's configuration, and the model to ask for. Where `--model` names a profile, that is
/// applied instead. Older versions of Codex name a default profile in the file.
fn user_config(model: Option<&str>) -> Result<(Value, Option<&str>)> {
    let mut settings = config(&folder().join("config.toml"))?;
    let file = |name: &str| folder().join(format!("{name}.config.toml"));
    let named = model.filter(|name| file(name).is_file());
    if let Some(name) = named.or(settings["profile"].as_str()).map(str::to_owned) {
        let inline = settings["profiles"][&name].clone();
        overlay(&mut settings, inline);
        overlay(&mut settings, config(&file(&name))?);
    }
    Ok((settings, model.filter(|_| named.is_none())))
}

/// The model to ask for, and the settings that decide how skills are listed.
pub fn listing_preferences(model: Option<&str>) -> (Option<&str>, Value) {
    let (settings, model) = user_config(model).unwrap_or((Value::Null, model));
    (model, pick(&settings, &LISTING_SETTINGS))
}

/// Codex lays its `.env` over the environment, except for its own `CODEX_` variables.
fn environment() -> Vec<(String, String)> {
    let mut file = dotenv(&folder().join(".env"));
    file.retain(|(name, _)| !name.starts_with("CODEX_"));
    [host::all_vars(), file].concat()
}

pub fn login(model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
    let ((user, model), variables) = (user_config(model)?, environment());
    let mut login = Login::forwarding(&KEYS, model);
    login.forward(&variables, &[NETWORK, &VARIABLES].concat());

    // An administrator's provider is in force in an attempt too, and needs the user's key.
    let mut effective = user.clone();
    if FACTS.is_managed() {
        let mut managed = policy::result(&policy::effective_config(cli))["config"].take();
        if model.is_none() && user != config(&folder().join("config.toml"))? {
            // The app server knows no profile.
            overlay(&mut managed, user.clone());
        }
        overlay(&mut effective, managed);
    }
    let name = effective["model_provider"].text();
    let provider = &effective["model_providers"][name];
    let place = format!("/model_providers/{name}");
    login.settings = pick(&user, &[&LISTING_SETTINGS[..], &PROVIDER_SETTINGS, &[&place]].concat());
    login.route.model = model.map(str::to_owned).or(effective["model"].owned());
    login.route.address = provider["base_url"].owned().or(effective["openai_base_url"].owned());
    login.forward_named_in(provider, &variables);
    if provider["env_key"].is_null() {
        login.forward_cloud(name, &variables);
    }
    if let Some(auth) = user["model_providers"][name].get("auth").filter(|auth| auth["command"].is_string()) {
        let print = login.carry_key_command(cli, &command_line(auth), &format!("the provider `{name}`"))?;
        login.settings["model_providers"][name]["auth"] = json!({ "command": "/bin/sh", "args": ["-c", print] });
    }

    if matches!(name, "" | "openai") || provider["requires_openai_auth"] == true {
        openai_login(&mut login)?;
    } else if provider["env_key"].as_str().is_none_or(|key| login.get(key).is_some()) {
        login.found(format!("the provider `{name}` in config.toml"));
    }
    Ok(login)
}

/// A provider's `auth` table as a line for the shell.
fn command_line(auth: &Value) -> String {
    let word = |written: &str| match written.strip_prefix("~/") {
        Some(rest) => format!("~/{}", text::shell_word(rest)),
        None => text::shell_word(written).into_owned(),
    };
    let args: Vec<_> = auth["args"].items().iter().map(|arg| text::shell_word(arg.text())).collect();
    format!("cd {} && {} {}", word(auth["cwd"].as_str().unwrap_or(".")), word(auth["command"].text()), args.join(" "))
}

fn openai_login(login: &mut Login) -> Result<()> {
    let file = folder().join("auth.json");
    let stored = config(&file)?;
    let mut fields = stored.as_object().into_iter().flatten();
    let has_login = fields.any(|(key, value)| key != "auth_mode" && !value.is_null());
    if let Some(key) = login.first_set(&KEYS) {
        login.found(key);
    } else if has_login {
        login.expires_with(stored["tokens"]["access_token"].text());
        login.is_renewable = stored["tokens"]["refresh_token"].owned().is_some();
        login.carry(".codex/auth.json", stored);
        login.found(file.display().to_string());
    }
    Ok(())
}

pub fn renew(login: &Login, cli: &dyn Cli) {
    // In a token's last minutes, Codex renews it without being told to.
    let must_be_told = !login.expires_within(Duration::from_secs(300));
    cli.run(policy::request("account/read", json!({ "refreshToken": must_be_told })));
}

pub fn own_setup() -> Result<OwnSetup> {
    let mut settings = config(&folder().join("config.toml"))?;
    remove_keys(&mut settings, &["model_provider", "model_providers", "profile", "profiles"]);
    Ok(OwnSetup {
        rules: Some((folder().join("AGENTS.md"), ".codex/AGENTS.md")),
        servers: take_servers(&mut settings, "mcp_servers"),
        settings: settings.is_object().then_some(("config.toml", settings)),
        ..OwnSetup::default()
    })
}

pub fn skill_places() -> SkillPlaces {
    let mut roots = vec![
        SkillRoot::SHARED_IN_PROJECT,
        SkillRoot::Project(".codex/skills"),
        SkillRoot::User(folder().join("skills")),
        SkillRoot::shared_in_home(),
    ];
    // The cache has a folder for each marketplace, each plugin and each of its versions.
    for plugin in host::entries(&folder().join("plugins/cache")).flat_map(|marketplace| host::entries(&marketplace)) {
        let latest = host::entries(&plugin).max_by_key(|version| host::stamp(version).1);
        roots.extend(latest.map(|version| SkillRoot::of_plugin(Some(host::file_name(&plugin).into()), &version)));
    }
    SkillPlaces { home: folder(), roots, is_recursive: true, ..SkillPlaces::default() }
}
