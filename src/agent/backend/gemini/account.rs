//! What Gemini CLI keeps in the user's home.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::FACTS;
use crate::agent::backend::config::{config, dotenv, overlay, pick, take_servers};
use crate::agent::backend::login::NETWORK;
use crate::agent::backend::{Cli, CliQuestion, Fields, Login, OwnSetup, SkillPlaces, SkillRoot, keychain};
use crate::base::{Result, host, text};

/// The only variables that the CLI takes from a project's `.env`, which it may not trust.
const KEYS: [&str; 4] = ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"];
const VARIABLES: &[&str] = &[
    "GEMINI_API_*",
    "GEMINI_MODEL",
    "GEMINI_CLI_CUSTOM_HEADERS",
    "GEMINI_CLI_USE_COMPUTE_ADC",
    "CLOUD_SHELL",
    "CODE_ASSIST_*",
    "GOOGLE_API_KEY",
    "GOOGLE_GENAI_*",
    "GOOGLE_CLOUD_*",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
];

fn home() -> PathBuf {
    host::folder("GEMINI_CLI_HOME", "")
}

pub fn folder() -> PathBuf {
    home().join(".gemini")
}

pub fn signed_in_by(method: &str) -> Value {
    json!({ "security": { "auth": { "selectedType": method } } })
}

/// The environment, over the nearest `.env` at or above the current folder, over those in the home.
fn environment() -> Vec<(String, String)> {
    let here = std::env::current_dir().unwrap_or_default();
    let projects = here.ancestors().take_while(|above| *above != home());
    let nearest =
        projects.flat_map(|above| [above.join(".gemini/.env"), above.join(".env")]).find(|file| file.is_file());
    let mut project = nearest.map(|file| dotenv(&file)).unwrap_or_default();
    project.retain(|(name, _)| KEYS.contains(&name.as_str()));
    [dotenv(&home().join(".env")), dotenv(&folder().join(".env")), project, host::all_vars()].concat()
}

/// How the CLI signs in when its settings do not say.
fn method_of(login: &Login) -> &'static str {
    let is_on = |name| login.get(name) == Some("true");
    if is_on("GOOGLE_GENAI_USE_GCA") {
        "oauth-personal"
    } else if is_on("GOOGLE_GENAI_USE_VERTEXAI") {
        "vertex-ai"
    } else if login.get("GEMINI_API_KEY").is_none() && (is_on("CLOUD_SHELL") || is_on("GEMINI_CLI_USE_COMPUTE_ADC")) {
        "compute-default-credentials"
    } else {
        "gemini-api-key"
    }
}

pub fn login(model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
    let (mut user, variables) = (config(&folder().join("settings.json"))?, environment());
    // An administrator's settings outrank the user's. The CLI refuses to start if it cannot read them.
    overlay(&mut user, pick(&FACTS.managed_settings("settings.json"), &["/security/auth"]));
    let mut login = Login::forwarding(&[], model);
    login.forward(&variables, &[VARIABLES, NETWORK].concat());
    login.route.model = model.or(login.get("GEMINI_MODEL")).or(user["model"]["name"].as_str()).map(str::to_owned);

    let method = user["security"]["auth"]["selectedType"].as_str().unwrap_or(method_of(&login));
    login.settings = pick(&user, &["/model/name", "/general/maxAttempts", "/billing"]);
    overlay(&mut login.settings, signed_in_by(method));
    match method {
        "gemini-api-key" => api_key(&mut login, cli)?,
        "oauth-personal" => google_account(&mut login)?,
        cloud => {
            login.forward_cloud(cloud, &variables);
            login.found(cloud);
        }
    }
    Ok(login)
}

/// A key that was typed at its sign-in is in the system's keyring, or else in an encrypted file.
fn api_key(login: &mut Login, cli: &dyn Cli) -> Result<()> {
    let (service, account) = ("gemini-cli-api-key", "default-api-key");
    login.route.address = login.get("GOOGLE_GEMINI_BASE_URL").map(str::to_owned);
    if login.get("GEMINI_API_KEY").is_some() {
        login.found("GEMINI_API_KEY");
        return Ok(());
    }
    let item = keychain::read(cli, service, Some(account))?
        .or_else(|| keychain::read_on_linux(cli, service, ("account", account)));
    let item: Value = item.and_then(|item| serde_json::from_str(&item).ok()).unwrap_or_default();
    let file = folder().join("gemini-credentials.json");
    if let Some(key) = item["token"]["accessToken"].as_str() {
        login.set("GEMINI_API_KEY", key);
        login.found("the system's keyring");
    } else if file.is_file() {
        login.files.push((".gemini/gemini-credentials.json", text::read(&file)?));
        login.set("GEMINI_FORCE_FILE_STORAGE", "true");
        login.found(file.display().to_string());
    }
    Ok(())
}

fn google_account(login: &mut Login) -> Result<()> {
    let file = folder().join("oauth_creds.json");
    let stored = config(&file)?;
    if stored.is_object() {
        login.expires_at_millis(&stored["expiry_date"]);
        login.is_renewable = stored["refresh_token"].owned().is_some();
        login.carry(".gemini/oauth_creds.json", stored);
        login.found(file.display().to_string());
    } else if let Some(name) = login.first_set(&["GOOGLE_CLOUD_ACCESS_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS"]) {
        login.found(name);
    }
    Ok(())
}

/// Has the CLI list its extensions. It signs in first, and so renews a token that is within five minutes of its end.
pub fn renew(cli: &dyn Cli) {
    let env = vec![("NO_BROWSER".to_owned(), "true".to_owned())];
    cli.run(CliQuestion { env, ..CliQuestion::new("--list-extensions") });
}

pub fn own_setup() -> Result<OwnSetup> {
    let mut settings = config(&folder().join("settings.json"))?;
    Ok(OwnSetup {
        rules: Some((folder().join("GEMINI.md"), ".gemini/GEMINI.md")),
        servers: take_servers(&mut settings, "mcpServers"),
        settings: settings.is_object().then_some(("settings.json", settings)),
        ..OwnSetup::default()
    })
}

pub fn skill_places() -> SkillPlaces {
    let mut roots = vec![
        SkillRoot::SHARED_IN_PROJECT,
        SkillRoot::Project(".gemini/skills"),
        SkillRoot::shared_in_home(),
        SkillRoot::User(folder().join("skills")),
    ];
    roots.extend(host::entries(&folder().join("extensions")).map(|extension| SkillRoot::of_plugin(None, &extension)));
    SkillPlaces { home: folder(), roots, has_precedence: true, ..SkillPlaces::default() }
}
