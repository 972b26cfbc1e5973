//! What Claude Code keeps in the user's home.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::{FACTS, policy};
use crate::agent::backend::config::{config, pick, remove_keys, take_servers};
use crate::agent::backend::login::NETWORK;
use crate::agent::backend::{Cli, CliQuestion, Fields, Login, OwnSetup, SkillPlaces, SkillRoot, keychain, quoted};
use crate::base::{Error, Result, digest, host, json};
use crate::input::plugin::manifest::Manifest;

const LISTING_VARIABLE: &str = "SLASH_COMMAND_TOOL_CHAR_BUDGET";
const LISTING_SETTINGS: [&str; 3] = ["/model", "/skillListingBudgetFraction", "/skillListingMaxDescChars"];
const VARIABLES: &[&str] = &[
    "ANTHROPIC_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_CERT_STORE",
    "CLAUDE_CODE_PROXY_*",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "CLAUDE_CODE_EXTRA_BODY",
    "CLAUDE_CODE_EFFORT_LEVEL",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "DISABLE_PROMPT_CACHING*",
    "API_TIMEOUT_MS",
    LISTING_VARIABLE,
];
const MODEL_SETTINGS: [&str; 2] = ["/modelOverrides", "/effortLevel"];
/// The settings whose commands print credentials.
const KEY_COMMANDS: [&str; 2] = ["apiKeyHelper", "awsCredentialExport"];
/// The settings whose commands sign in to a cloud again.
const SIGN_IN_COMMANDS: [&str; 2] = ["awsAuthRefresh", "gcpAuthRefresh"];

pub fn folder() -> PathBuf {
    host::folder("CLAUDE_CONFIG_DIR", ".claude")
}

fn state() -> Result<Value> {
    config(&host::folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"))
}

/// The variables that the settings file sets.
fn configured(settings: &Value) -> Vec<(String, String)> {
    let env = settings["env"].as_object().into_iter().flatten();
    env.map(|(name, value)| (name.clone(), json::as_text(value))).collect()
}

pub fn listing_preferences() -> (Vec<(String, String)>, Value) {
    let settings = config(&folder().join("settings.json")).unwrap_or_default();
    let mut env = host::vars(&[LISTING_VARIABLE]);
    env.extend(configured(&settings).into_iter().filter(|(name, _)| name == LISTING_VARIABLE));
    (env, pick(&settings, &LISTING_SETTINGS))
}

pub fn login(model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
    let settings = config(&folder().join("settings.json"))?;
    let mut login = Login::forwarding(VARIABLES, model);
    login.settings = pick(&settings, &[&LISTING_SETTINGS[..], &MODEL_SETTINGS].concat());
    login.forward(&configured(&settings), &[VARIABLES, NETWORK].concat());
    let chosen = model.or(login.get("ANTHROPIC_MODEL")).or(settings["model"].as_str());
    let meaning =
        |alias: &str| login.get(&format!("ANTHROPIC_DEFAULT_{}_MODEL", alias.trim_end_matches("[1m]").to_uppercase()));
    login.route.model = chosen.map(|name| meaning(name).unwrap_or(name).to_owned());

    let switches = login.env.iter().filter(|(name, value)| name.starts_with("CLAUDE_CODE_USE_") && is_on(value));
    let mut providers: Vec<String> = switches.map(|(name, _)| name.clone()).collect();
    let key = login.first_set(&["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"]);
    // A plain key leaves no doubt, and asking takes as long as a short attempt.
    let status = if key.is_some() && providers.is_empty() && !FACTS.is_managed() { Value::Null } else { status(cli) };
    providers.extend(status["apiProvider"].owned().filter(|provider| provider != "firstParty"));
    let variables = [host::all_vars(), configured(&settings)].concat();
    for provider in &providers {
        if login.forward_cloud(provider, &variables) || status["apiProvider"] == **provider {
            login.found(provider);
        }
    }
    if login.source.is_some() {
        carry_cloud_commands(&mut login, &settings, cli)?;
        return Ok(login);
    }

    login.route.address = login.get("ANTHROPIC_BASE_URL").map(str::to_owned);
    if let Some(key) = key {
        login.found(key);
    }
    if let Some(helper) = settings["apiKeyHelper"].as_str().filter(|_| key.is_none()) {
        login.settings["apiKeyHelper"] = json!(login.carry_key_command(cli, helper, "`apiKeyHelper`")?);
        login.found("apiKeyHelper");
    }
    if login.get("CLAUDE_CODE_OAUTH_TOKEN").is_some() {
        login.found("CLAUDE_CODE_OAUTH_TOKEN");
    }
    if login.source.is_none() {
        stored_login(&mut login, &status, cli)?;
    }
    Ok(login)
}

fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str())
}

/// The output of `claude auth status`, or null if it is not JSON.
fn status(cli: &dyn Cli) -> Value {
    serde_json::from_str(&cli.ask(CliQuestion::new("--setting-sources user auth status")).stdout).unwrap_or_default()
}

fn carry_cloud_commands(login: &mut Login, settings: &Value, cli: &dyn Cli) -> Result<()> {
    if let Some(command) = settings["awsCredentialExport"].as_str() {
        login.settings["awsCredentialExport"] =
            json!(login.carry_key_command(cli, command, "`awsCredentialExport`")?);
    }
    // The CLI runs these only when it must, and they expect the user's home.
    let home = quoted(&host::home());
    for key in SIGN_IN_COMMANDS {
        if let Some(command) = settings[key].as_str() {
            login.settings[key] = json!(format!("export HOME={home}; {command}"));
        }
    }
    Ok(())
}

fn read_keychain(item: &str, cli: &dyn Cli) -> Result<Option<String>> {
    let suffix = host::var("CLAUDE_CONFIG_DIR").map(|folder| format!("-{}", &digest::of(folder)[..8]));
    keychain::read(cli, &format!("{item}{}", suffix.unwrap_or_default()), host::var("USER").as_deref())
}

fn stored_login(login: &mut Login, status: &Value, cli: &dyn Cli) -> Result<()> {
    const KEYCHAIN: &str = "the macOS Keychain";
    let file = folder().join(".credentials.json");
    let item = read_keychain("Claude Code-credentials", cli);
    // On macOS a file left over from before the Keychain may be stale.
    let (stored, source) = match item.iter().flatten().find_map(|item| serde_json::from_str(item).ok()) {
        Some(stored) => (stored, KEYCHAIN.to_owned()),
        None => (config(&file)?, file.display().to_string()),
    };
    let (oauth, method) = (&stored["claudeAiOauth"], status["authMethod"].text());
    if oauth["accessToken"].is_string() && status["apiKeySource"] != "/login managed key" {
        login.expires_at_millis(&oauth["expiresAt"]);
        login.is_renewable = oauth["refreshToken"].is_string() && status["loggedIn"] == true;
        login.carry(".claude/.credentials.json", pick(&stored, &["/claudeAiOauth"]));
        if login.expires_within(Duration::ZERO) {
            item?;
        }
        if status["loggedIn"] != true || method == "claude.ai" {
            login.found(source);
            return Ok(());
        }
    } else if let Some(key) = state()?["primaryApiKey"].as_str() {
        login.set("ANTHROPIC_API_KEY", key);
        login.found(".claude.json");
    } else if let Some(key) = item.and_then(|_| read_keychain("Claude Code", cli))? {
        login.set("ANTHROPIC_API_KEY", &key);
        login.found(KEYCHAIN);
    }
    if login.source.is_none() && status["loggedIn"] == true {
        if !FACTS.is_managed() {
            return Err(Error::environment(format!(
                "claude-code logs in by `{method}`, which caliper cannot pass to an attempt"
            ))
            .hint(FACTS.log_in));
        }
        login.found("the machine's managed settings");
    }
    Ok(())
}

/// Asking for the plan's usage makes the CLI renew a token that is within five minutes of its end.
pub fn renew(login: &Login, cli: &dyn Cli) {
    cli.run(CliQuestion { env: login.env.clone(), ..policy::control("get_usage") });
}

pub fn own_setup() -> Result<OwnSetup> {
    let folder = folder();
    let mut settings = config(&folder.join("settings.json"))?;
    remove_keys(&mut settings, &[KEY_COMMANDS, SIGN_IN_COMMANDS].concat());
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
        rules: Some((folder.join("CLAUDE.md"), ".claude/CLAUDE.md")),
        plugins: plugins.collect(),
        settings: settings.is_object().then_some(("settings.json", settings)),
        servers: take_servers(&mut state()?, "mcpServers"),
    })
}

pub fn skill_places() -> SkillPlaces {
    let mut roots = vec![SkillRoot::User(folder().join("skills")), SkillRoot::Project(".claude/skills")];
    roots.extend(plugin_roots());
    SkillPlaces { home: folder(), roots, has_precedence: true, names_by_folder: true, ..SkillPlaces::default() }
}

/// The skills of the plugins that are installed and turned on.
fn plugin_roots() -> Vec<SkillRoot> {
    let read = |file: PathBuf| config(&file).unwrap_or_default();
    let (installed, mut roots) = (read(folder().join("plugins/installed_plugins.json")), Vec::new());
    for (id, entries) in installed["plugins"].as_object().into_iter().flatten() {
        let name = id.split('@').next().unwrap_or(id);
        for entry in entries.items() {
            let project = entry["projectPath"].owned().map(PathBuf::from);
            let own = project
                .iter()
                .flat_map(|it| ["settings.local.json", "settings.json"].map(|file| it.join(".claude").join(file)));
            let is_on =
                own.chain([folder().join("settings.json")]).find_map(|file| read(file)["enabledPlugins"][id].as_bool());
            let manifest = Manifest::installed(entry["installPath"].text().as_ref(), name, &entry["entryDeclarations"]);
            let Some(plugin) = manifest.ok().filter(|_| is_on == Some(true)) else { continue };
            roots.extend(plugin.skill_folders().into_iter().map(|skill| SkillRoot::Plugin {
                prefix: Some(plugin.name.clone()),
                folder: plugin.folder.join(skill.place),
                project: project.clone(),
            }));
        }
    }
    roots
}
