//! What Copilot CLI keeps in the user's home.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::LISTING_BUDGET;
use crate::agent::backend::config::{config, overlay, pick, remove_keys, take_servers};
use crate::agent::backend::{Cli, CliQuestion, Fields, Login, OwnSetup, SkillPlaces, SkillRoot, keychain};
use crate::base::{Error, Result, host};

/// The key under which a login's settings hold the contents of `providers.json`.
pub const REGISTRY: &str = "providers.json";
/// The settings that choose the model, or the way to it.
const MODEL_SETTINGS: [&str; 6] =
    ["/model", "/effortLevel", "/contextTier", "/autoTier", "/proxyUrl", "/proxyKerberosServicePrincipal"];
/// The variables that can hold a GitHub token, in the order in which the CLI tries them.
const TOKENS: [&str; 3] = ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];
const KEY_COMMAND: &str = "COPILOT_PROVIDER_API_KEY_COMMAND";

pub fn folder() -> PathBuf {
    host::folder("COPILOT_HOME", ".copilot")
}

/// Where the user's own CLI unpacks itself.
pub fn package_cache() -> PathBuf {
    let usual = if cfg!(target_os = "macos") {
        host::home().join("Library/Caches")
    } else {
        host::folder("XDG_CACHE_HOME", ".cache")
    };
    let chosen = host::var("COPILOT_PKG_CACHE_HOME").or(host::var("COPILOT_CACHE_HOME"));
    host::real(&chosen.map_or(usual.join("copilot"), PathBuf::from))
}

pub fn login(model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
    let forwarded = ["COPILOT_MODEL", "COPILOT_AUTO_TIER", "COPILOT_OFFLINE", "COPILOT_PROXY_*", LISTING_BUDGET];
    let mut login = Login::forwarding(&forwarded, model);
    // Older versions kept the settings in `config.json`, beside the accounts.
    let state = config(&folder().join("config.json"))?;
    login.settings = pick(&state, &MODEL_SETTINGS);
    overlay(&mut login.settings, pick(&config(&folder().join("settings.json"))?, &MODEL_SETTINGS));
    login.secrets.learn_json(&login.settings);
    login.route.model = model.or(login.get("COPILOT_MODEL")).map(str::to_owned);
    if host::var("COPILOT_PROVIDER_BASE_URL").is_some() {
        provider_in_variables(&mut login, cli)?;
        return Ok(login);
    }
    login.route.model = login.route.model.take().or(login.settings["model"].owned());
    provider_in_registry(&mut login)?;
    if login.source.is_none() {
        github_account(&mut login, &state, cli)?;
    }
    Ok(login)
}

fn provider_in_variables(login: &mut Login, cli: &dyn Cli) -> Result<()> {
    login.forward(&host::all_vars(), &["COPILOT_PROVIDER_*"]);
    if let Some(command) = host::var(KEY_COMMAND) {
        let command = login.carry_key_command(cli, &command, KEY_COMMAND)?;
        login.set(KEY_COMMAND, &command);
    }
    // A local server needs no key.
    let sources = [KEY_COMMAND, "COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_API_KEY"];
    login.found(login.first_set(&sources).unwrap_or("COPILOT_PROVIDER_BASE_URL"));
    login.route.address = host::var("COPILOT_PROVIDER_BASE_URL");
    // The provider is asked for the wire model, whatever else is chosen.
    let chosen = login.route.model.take().or(host::var("COPILOT_PROVIDER_MODEL_ID"));
    login.route.model = host::var("COPILOT_PROVIDER_WIRE_MODEL").or(chosen);
    Ok(())
}

/// Carries the one provider of `providers.json` that has the model, if any has.
fn provider_in_registry(login: &mut Login) -> Result<()> {
    let file = host::var("COPILOT_PROVIDERS_CONFIG").map_or_else(|| folder().join(REGISTRY), PathBuf::from);
    let registry = config(&file)?;
    let models = registry["models"].items();
    let Some(wanted) = login.route.model.clone() else {
        if models.is_empty() {
            return Ok(());
        }
        return Err(Error::environment(format!("copilot may use GitHub's models or those in {}", file.display()))
            .hint("name one with --model copilot:MODEL, or copilot:PROVIDER/MODEL"));
    };
    let is_wanted = |model: &&Value| wanted == format!("{}/{}", model["provider"].text(), model["id"].text());
    let Some(model) = models.iter().find(is_wanted) else { return Ok(()) };
    let Some(provider) = registry["providers"].items().iter().find(|provider| provider["name"] == model["provider"])
    else {
        return Ok(());
    };
    login.secrets.learn_json(provider);
    login.route.address = provider["baseUrl"].owned();
    login.found(format!("the provider `{}` in {REGISTRY}", model["provider"].text()));
    login.settings[REGISTRY] = json!({ "providers": [provider], "models": [model] });
    Ok(())
}

/// Whatever its source, the token goes into the one variable that the CLI keeps from the agent's commands.
fn github_account(login: &mut Login, state: &Value, cli: &dyn Cli) -> Result<()> {
    let user = &state["lastLoggedInUser"];
    let mut server = host::var("COPILOT_GH_HOST").or(host::var("GH_HOST"));
    let mut found = token_in_variables(user.is_object());
    if found.is_none() && user.is_object() {
        server = user["host"].owned();
        found = stored_token(state, &format!("{}:{}", user["host"].text(), user["login"].text()), cli)?;
    }
    let server = server.unwrap_or("github.com".to_owned());
    let name = server.trim_start_matches("https://").trim_end_matches('/');
    let Some((token, source)) = found.or_else(|| token_of_gh(name, user["login"].as_str(), cli)) else { return Ok(()) };
    login.set(TOKENS[0], &token);
    login.set("COPILOT_GH_HOST", name);
    login.route.address = Some(format!("https://{name}"));
    login.found(source);
    Ok(())
}

/// A token, and where it is from.
type Token = (String, String);

fn token_in_variables(has_account: bool) -> Option<Token> {
    for name in TOKENS {
        let Some(token) = host::var(name) else { continue };
        // It takes no classic token, and prefers an account to the token that a codespace comes with.
        let is_of_codespace = name == "GITHUB_TOKEN" && token.starts_with("ghu_") && host::var("CODESPACES").is_some();
        if !(token.starts_with("ghp_") || is_of_codespace && has_account) {
            return Some((token, name.to_owned()));
        }
    }
    None
}

/// `copilot login` keeps a token in the system's keyring, or else in its config.
fn stored_token(state: &Value, account: &str, cli: &dyn Cli) -> Result<Option<Token>> {
    if let Some(token) = state["authTokens"][account]["token"].owned().or(state["copilotTokens"][account].owned()) {
        return Ok(Some((token, folder().join("config.json").display().to_string())));
    }
    let service = "copilot-cli";
    let token = keychain::read(cli, service, Some(account))?
        .or_else(|| keychain::read_on_linux(cli, service, ("username", account)))
        .or_else(|| keychain::read_on_linux(cli, service, ("account", account)));
    Ok(token.map(|token| (token, "the system's keyring".to_owned())))
}

/// The token of `gh`, which is Copilot's last resort. It must be that of `user`, since another account would get the
/// bill.
fn token_of_gh(server: &str, user: Option<&str>, cli: &dyn Cli) -> Option<Token> {
    let mut question = CliQuestion::to(which::which("gh").ok()?, &["auth", "token", &format!("--hostname={server}")]);
    question.args.extend(user.map(|user| format!("--user={user}")));
    let output = cli.ask(question);
    let token = output.stdout.trim();
    let is_usable = output.succeeded() && !token.is_empty() && !token.starts_with("ghp_");
    is_usable.then(|| (token.to_owned(), "`gh auth token`".to_owned()))
}

pub fn own_setup() -> Result<OwnSetup> {
    let mut settings = config(&folder().join("settings.json"))?;
    // Without streaming, the beginning of an answer that the CLI has had continued would be lost.
    remove_keys(&mut settings, &["model", "stream"]);
    Ok(OwnSetup {
        rules: Some((folder().join("copilot-instructions.md"), ".copilot/copilot-instructions.md")),
        servers: take_servers(&mut config(&folder().join("mcp-config.json"))?, "mcpServers"),
        settings: settings.is_object().then_some(("settings.json", settings)),
        ..OwnSetup::default()
    })
}

pub fn skill_places() -> SkillPlaces {
    let mut roots = vec![
        SkillRoot::Project(".github/skills"),
        SkillRoot::SHARED_IN_PROJECT,
        SkillRoot::Project(".claude/skills"),
        SkillRoot::User(folder().join("skills")),
    ];
    roots.extend(host::var("COPILOT_HOME").is_none().then(SkillRoot::shared_in_home));
    let plugins =
        host::entries(&folder().join("installed-plugins")).flat_map(|marketplace| host::entries(&marketplace));
    roots.extend(plugins.map(|plugin| SkillRoot::of_plugin(None, &plugin)));
    SkillPlaces { home: folder(), roots, has_precedence: true, ..SkillPlaces::default() }
}
