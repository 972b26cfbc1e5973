//! What OpenCode keeps in the user's home.

use std::path::PathBuf;

use serde_json::Value;

use crate::agent::backend::config::{config, overlay, pick, remove_keys, take_servers};
use crate::agent::backend::{Cli, CliQuestion, Fields, Login, OwnSetup, SkillPlaces, SkillRoot};
use crate::base::{Error, Result, host, json, text};

fn folder() -> PathBuf {
    host::folder("XDG_CONFIG_HOME", ".config").join("opencode")
}

fn user_config() -> Result<Value> {
    let mut settings = Value::Null;
    let files = ["config.json", "opencode.json", "opencode.jsonc"].map(|name| folder().join(name));
    let further = host::var("OPENCODE_CONFIG_DIR").map(|folder| PathBuf::from(folder).join("opencode.json"));
    for file in files.into_iter().chain(host::var("OPENCODE_CONFIG").map(PathBuf::from)).chain(further) {
        let (mut contents, base) = (config(&file)?, host::absolute(&file.with_file_name("")));
        // `{file:PATH}` starts from the user's home or from this file's folder, and an attempt has neither.
        for text in json::strings_in_mut(&mut contents) {
            replace_files(text, |path| Ok(host::resolve(&base, path).display().to_string()))?;
        }
        overlay(&mut settings, contents);
    }
    let inline = host::var("OPENCODE_CONFIG_CONTENT").and_then(|text| json5::from_str(&text).ok());
    overlay(&mut settings, inline.unwrap_or_default());
    Ok(settings)
}

/// Changes the path in each `{file:PATH}` of `text`.
fn replace_files(text: &mut String, mut change: impl FnMut(&str) -> Result<String>) -> Result<()> {
    // OpenCode fills in variables first, so a path may start with one.
    while let Some((before, rest)) = text.split_once("{file:{env:")
        && let Some((name, after)) = rest.split_once('}')
    {
        *text = format!("{before}{{file:{}{after}", host::var(name).unwrap_or_default());
    }
    let mut parts = text.split("{file:");
    let mut changed = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        changed += &match part.split_once('}') {
            Some((path, rest)) => format!("{{file:{}}}{rest}", change(path)?),
            None => format!("{{file:{part}"),
        };
    }
    *text = changed;
    Ok(())
}

/// Without a model in its configuration, OpenCode goes on with the one that was last chosen.
fn recent_model() -> Option<String> {
    let state = config(&host::folder("XDG_STATE_HOME", ".local/state").join("opencode/model.json")).ok()?;
    Some(format!("{}/{}", state["recent"][0]["providerID"].as_str()?, state["recent"][0]["modelID"].as_str()?))
}

pub fn login(model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
    let (user, variables) = (user_config()?, host::all_vars());
    let model = model.map(str::to_owned).or(user["model"].owned()).or_else(recent_model);
    let mut login = Login::forwarding(&[], model.as_deref());
    let Some((provider, _)) = model.as_deref().and_then(|model| model.split_once('/')) else {
        return Err(Error::environment("opencode is not logged in, or has no model as PROVIDER/MODEL")
            .hint("pass --model opencode:PROVIDER/MODEL, or set `model` in opencode.json"));
    };
    login.route.model.clone_from(&model);

    let mut settings = pick(&user, &[&format!("/provider/{provider}")]);
    for value in json::strings_in_mut(&mut settings) {
        replace_files(value, |path| Ok(format!("~/{}", login.carry_key(text::read(path.as_ref())?.trim()))))?;
    }
    login.forward_named_in(&settings, &variables);
    let defined = &settings["provider"][provider];
    login.route.address = defined["options"]["baseURL"].owned();
    if defined["options"]["apiKey"].is_string() {
        login.found(format!("the provider `{provider}` in opencode.json"));
    }

    let file = host::folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json");
    let stored = host::var("OPENCODE_AUTH_CONTENT").and_then(|text| serde_json::from_str(&text).ok());
    let stored: Value = stored.map_or_else(|| config(&file), Ok)?;
    if stored[provider].is_object() {
        login.expires_at_millis(&stored[provider]["expires"]);
        login.found(file.display().to_string());
    }
    if let Value::Object(mut entries) = stored {
        // A `wellknown` entry brings an organisation's configuration, which may define the provider.
        entries.retain(|name, entry| name == provider || entry["type"] == "wellknown");
        login.carry(".local/share/opencode/auth.json", entries.into());
    }

    let keys = if login.source.is_none() { keys_in_use(provider, cli) } else { Vec::new() };
    // Its own provider's family would take in every setting of OpenCode itself.
    let variables: Vec<_> =
        variables.into_iter().filter(|(name, _)| !name.starts_with("OPENCODE_") || keys.contains(name)).collect();
    login.forward_provider(provider, &keys.iter().map(String::as_str).collect::<Vec<_>>(), &variables);
    if defined.is_object() {
        login.found(format!("the provider `{provider}` in opencode.json"));
    }
    if provider == "opencode" {
        login.found("OpenCode itself, which serves some models without an account");
    }
    // The catalogue that it has fetched knows models that are newer than the program.
    login.link(".cache/opencode/models.json", host::folder("XDG_CACHE_HOME", ".cache").join("opencode/models.json"));
    Ok(Login { settings, ..login })
}

/// The variables from which OpenCode says that it takes a login for `provider`.
fn keys_in_use(provider: &str, cli: &dyn Cli) -> Vec<String> {
    let env = vec![("OPENCODE_DISABLE_MODELS_FETCH".to_owned(), "1".to_owned())];
    let listing = anstream::adapter::strip_str(&cli.ask(CliQuestion { env, ..CliQuestion::new("auth list") }).merged())
        .to_string();
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let mut keys = Vec::new();
    // A line has the provider's name for people, such as "Hugging Face", and then the variable.
    for (title, variable) in listing.lines().filter_map(|line| line.trim().rsplit_once(' ')) {
        let (title, provider) = (letters(title), letters(provider));
        if host::var(variable).is_some()
            && !title.is_empty()
            && (title.contains(&provider) || provider.contains(&title))
        {
            keys.push(variable.to_owned());
        }
    }
    keys
}

pub fn own_setup() -> Result<OwnSetup> {
    let mut settings = user_config()?;
    remove_keys(&mut settings, &["provider"]);
    Ok(OwnSetup {
        rules: Some((folder().join("AGENTS.md"), ".config/opencode/AGENTS.md")),
        servers: take_servers(&mut settings, "mcp"),
        settings: settings.is_object().then_some(("opencode.json", settings)),
        ..OwnSetup::default()
    })
}

pub fn skill_places() -> SkillPlaces {
    let roots = vec![
        SkillRoot::User(folder().join("skills")),
        SkillRoot::User(folder().join("skill")),
        SkillRoot::Project(".opencode/skills"),
        SkillRoot::SHARED_IN_PROJECT,
        SkillRoot::shared_in_home(),
        SkillRoot::Project(".claude/skills"),
        SkillRoot::User(host::home().join(".claude/skills")),
    ];
    // Between `.agents` and `.claude`, the skill that wins a clash of names differs from one start to the next.
    SkillPlaces { home: folder(), roots, is_recursive: true, ..SkillPlaces::default() }
}
