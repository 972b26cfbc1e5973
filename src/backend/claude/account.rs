//! What Claude Code keeps in the user's home.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::backend::config::{config, pick, remove_keys, take_servers};
use crate::backend::{Fields, Login, OwnSetup};
use crate::error::Result;
use crate::{digest, host, text};

const LISTING_VARIABLE: &str = "SLASH_COMMAND_TOOL_CHAR_BUDGET";
const LISTING_SETTINGS: [&str; 3] = ["/model", "/skillListingBudgetFraction", "/skillListingMaxDescChars"];
const VARIABLES: &[&str] = &[
    "ANTHROPIC_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*",
    "CLAUDE_CODE_CLIENT_*",
    LISTING_VARIABLE,
];
const BEDROCK: &[&str] = &["AWS_*"];
const VERTEX: &[&str] = &["GOOGLE_*", "GCLOUD_PROJECT", "CLOUD_ML_REGION", "VERTEX_REGION_*"];
/// In the CLI's order of precedence.
const CREDENTIALS: [&str; 6] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
];

fn folder() -> PathBuf {
    host::folder("CLAUDE_CONFIG_DIR", ".claude")
}

fn state() -> Result<Value> {
    config(&host::folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"))
}

pub fn keychain_service() -> Option<String> {
    let suffix = host::var("CLAUDE_CONFIG_DIR").map(|folder| format!("-{}", &digest::of(folder)[..8]));
    host::vars(&CREDENTIALS).is_empty().then(|| format!("Claude Code-credentials{}", suffix.unwrap_or_default()))
}

/// The variables among `allowed` that the settings file sets.
fn configured<'a>(settings: &'a Value, allowed: &'a [&str]) -> impl Iterator<Item = (String, String)> + 'a {
    let all = settings["env"].as_object().into_iter().flatten();
    let wanted = all.filter(|(name, _)| host::name_matches(allowed, name));
    wanted.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
}

pub fn listing_preferences() -> (Vec<(String, String)>, Value) {
    let settings = config(&folder().join("settings.json")).unwrap_or_default();
    let mut env = host::vars(&[LISTING_VARIABLE]);
    env.extend(configured(&settings, &[LISTING_VARIABLE]));
    (env, pick(&settings, &LISTING_SETTINGS))
}

pub fn login(model: Option<&str>, keychain: Option<&str>) -> Result<Login> {
    let settings = config(&folder().join("settings.json"))?;
    let mut login = Login::forwarding(VARIABLES, model);
    login.settings = pick(&settings, &LISTING_SETTINGS);
    let network = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS"];
    configured(&settings, &[VARIABLES, &network].concat()).for_each(|(name, value)| login.set(&name, &value));
    forward_cloud(&mut login, &settings);

    if let Some(name) = CREDENTIALS.into_iter().find(|name| login.get(name).is_some()) {
        login.found(name);
    }
    if let Some(helper) = settings["apiKeyHelper"].as_str() {
        // The helper is the user's own command, and expects the user's home.
        let home = host::home();
        login.settings["apiKeyHelper"] =
            json!(format!("export HOME={}; {helper}", text::shell_word(&home.to_string_lossy())));
        login.found("apiKeyHelper");
    }
    if login.source.is_none() {
        stored_login(&mut login, keychain)?;
    }
    Ok(login)
}

/// A cloud's credentials go to the agent only if that cloud serves the model.
fn forward_cloud(login: &mut Login, settings: &Value) {
    let aws = [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")];
    let google = [("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud/application_default_credentials.json")];
    for (switch, allowed, files) in [(CREDENTIALS[0], BEDROCK, &aws[..]), (CREDENTIALS[1], VERTEX, &google[..])] {
        if login.get(switch).is_none() {
            continue;
        }
        let usual = files.iter().map(|(name, path)| (name, host::home().join(path))).filter(|(_, path)| path.is_file());
        let usual = usual.map(|(name, path)| ((*name).to_owned(), path.display().to_string()));
        for (name, value) in usual.chain(host::vars(allowed)).chain(configured(settings, allowed)) {
            login.set(&name, &value);
        }
    }
}

fn stored_login(login: &mut Login, keychain: Option<&str>) -> Result<()> {
    let file = folder().join(".credentials.json");
    // On macOS a file left over from before the Keychain may be stale.
    let (stored, source) = match keychain.and_then(|item| serde_json::from_str(item).ok()) {
        Some(stored) => (stored, "the macOS Keychain".to_owned()),
        None => (config(&file)?, file.display().to_string()),
    };
    if stored["claudeAiOauth"]["accessToken"].is_string() {
        login.expires_at_millis(&stored["claudeAiOauth"]["expiresAt"]);
        login.carry(".claude/.credentials.json", pick(&stored, &["/claudeAiOauth"]));
        login.found(source);
    } else if let Some(key) = state()?["primaryApiKey"].as_str() {
        login.set("ANTHROPIC_API_KEY", key);
        login.found(".claude.json");
    }
    Ok(())
}

pub fn own_setup() -> Result<OwnSetup> {
    let folder = folder();
    let mut settings = config(&folder.join("settings.json"))?;
    remove_keys(&mut settings, &["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"]);
    if let Some(env) = settings.get_mut("env").and_then(Value::as_object_mut) {
        env.retain(|name, _| !host::name_matches(VARIABLES, name));
    }
    let installed = config(&folder.join("plugins/installed_plugins.json"))?;
    let enabled = take_servers(&mut settings, "enabledPlugins").into_iter().filter(|(_, on)| *on == true);
    let plugins = enabled.filter_map(|(id, _)| {
        let path = installed["plugins"][&id].items().iter().find_map(|entry| entry["installPath"].owned())?;
        Some((id.split('@').next()?.to_owned(), path.into()))
    });
    Ok(OwnSetup {
        skill_roots: vec![folder.join("skills")],
        rules: Some((folder.join("CLAUDE.md"), ".claude/CLAUDE.md")),
        plugins: plugins.collect(),
        settings: settings.is_object().then_some(("settings.json", settings)),
        servers: take_servers(&mut state()?, "mcpServers"),
    })
}
