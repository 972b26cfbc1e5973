//! What an agent needs of the user's own configuration in order to reach a model.

use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Cli, CliQuestion};
use crate::base::redact::{self, Redactor};
use crate::base::{Error, Result, digest, host};

pub(super) const NETWORK: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "NODE_USE_SYSTEM_CA",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// A key that the scripted model accepts. Hermes would not send a plain `dummy`.
pub(super) const SCRIPTED_KEY: &str = "scripted-model-key";

/// The provider and the model that a CLI will use, as far as they are known before its first request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub provider: Option<String>,
    pub model: Option<String>,
    /// The base URL.
    pub address: Option<String>,
    /// Whether the CLI itself reported this route when it was asked.
    pub is_confirmed: bool,
}

impl Route {
    /// The host of its address, without any password in front.
    pub fn host(&self) -> Option<&str> {
        self.address.as_deref()?.split('/').nth(2)?.rsplit('@').next()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Login {
    /// Where the credentials come from, for people. `None` if there are none.
    pub source: Option<String>,
    /// The model to ask the CLI for.
    pub model: Option<String>,
    pub route: Route,
    pub env: Vec<(String, String)>,
    /// The files to write once, each as its path under the home and its contents.
    pub files: Vec<(&'static str, String)>,
    /// The credential files, each as its path under the home and its contents. They are read again for every turn,
    /// since they may have been renewed.
    pub credentials: Vec<(String, String)>,
    /// The user's own files and folders, by the paths under the home that lead to them.
    pub links: Vec<(&'static str, PathBuf)>,
    /// The part of the CLI's settings that is carried over.
    pub settings: Value,
    /// When the access token expires. No attempt can renew it.
    pub expires: Option<Timestamp>,
    /// Whether [`super::Backend::renew`] can renew the access token.
    pub is_renewable: bool,
    pub secrets: Redactor,
    pub is_scripted: bool,
}

impl Login {
    /// A login with the user's proxy and CA variables, and those that match `allowed`.
    pub(super) fn forwarding(allowed: &[&str], model: Option<&str>) -> Self {
        let mut login = Self { model: model.map(str::to_owned), ..Self::default() };
        login.forward(&host::vars(NETWORK), NETWORK);
        login.forward(&host::vars(allowed), allowed);
        login
    }

    pub(super) fn scripted(model: Option<&str>, env: Vec<(String, String)>, settings: Value) -> Self {
        let source = Some("the scripted model".to_owned());
        Self { source, model: model.map(str::to_owned), env, settings, is_scripted: true, ..Self::default() }
    }

    /// Sets those of `variables` that match `allowed`.
    pub(super) fn forward(&mut self, variables: &[(String, String)], allowed: &[&str]) {
        for (name, value) in variables.iter().filter(|(name, _)| host::name_matches(allowed, name)) {
            self.set(name, value);
        }
    }

    /// Sets a variable, or unsets it if `value` is empty.
    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.secrets.learn_named(name, value);
        self.env.retain(|(other, _)| other != name);
        if !value.is_empty() {
            self.env.push((name.to_owned(), value.to_owned()));
        }
    }

    pub(super) fn link(&mut self, place: &'static str, target: PathBuf) {
        if target.exists() && !self.links.iter().any(|(other, _)| *other == place) {
            self.links.push((place, host::absolute(&target)));
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.env.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    /// The first of the variables `names` that is set.
    pub(super) fn first_set<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| self.get(name).is_some())
    }

    /// Records where the credentials come from, unless a source that ranks higher was found.
    pub(super) fn found(&mut self, source: impl Into<String>) {
        self.source.get_or_insert(source.into());
    }

    /// Forwards the variables that provider settings refer to, in whatever syntax. Of two
    /// `variables` with one name, the later counts.
    pub(super) fn forward_named_in(&mut self, settings: &Value, variables: &[(String, String)]) {
        self.secrets.learn_json(settings);
        let text = settings.to_string();
        let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_'));
        for name in words.filter(|word| word.len() > 2 && !["HOME", "PATH", "PWD", "TMPDIR", "USER"].contains(word)) {
            if let Some((_, value)) =
                variables.iter().rfind(|(set, _)| set == name && !set.contains(char::is_lowercase))
            {
                if !value.contains("://") && !redact::is_placeholder(value) {
                    self.secrets.learn(value);
                }
                self.set(name, value);
            }
        }
    }

    /// Copies a login file without its refresh tokens. Those are single-use, so a copy that
    /// refreshed would log the user out.
    pub(super) fn carry(&mut self, name: &str, mut contents: Value) {
        self.secrets.learn_json(&contents);
        remove_refresh_tokens(&mut contents);
        self.credentials.push((name.to_owned(), contents.to_string()));
    }

    /// Puts `key` into a file of its own, and gives that file's path under the home.
    pub(super) fn carry_key(&mut self, key: &str) -> String {
        match serde_json::from_str::<Value>(key) {
            Ok(fields) if fields.is_object() => self.secrets.learn_json(&fields),
            _ => self.secrets.learn_named("key", key),
        }
        let name = format!(".keys/{}", self.credentials.len());
        self.credentials.push((name.clone(), key.to_owned()));
        name
    }

    /// Runs the user's command for a key here, where it has their home and their environment, and
    /// gives a command that prints the same in an attempt. `setting` is its name, for an error.
    pub(super) fn carry_key_command(&mut self, cli: &dyn Cli, command: &str, setting: &str) -> Result<String> {
        // The command may hold a secret, and the debug log shows a program's arguments.
        let shell = CliQuestion::to("/bin/sh".into(), &["-c", r#"eval "$CALIPER_KEY_COMMAND""#]);
        let output = cli.run(CliQuestion { env: super::variables([("CALIPER_KEY_COMMAND", command)]), ..shell });
        if !output.succeeded() {
            let said = redact::excerpt(&output.stderr, 300);
            return Err(Error::environment(format!("the command for a key in {setting} {}: {said}", output.ending))
                .hint("run it in your shell; caliper gives it no terminal to ask for a password"));
        }
        Ok(format!("cat \"$HOME/{}\"", self.carry_key(output.stdout.trim())))
    }

    /// Takes the expiry from milliseconds since 1970. A token that is stored with 0 never expires.
    pub(super) fn expires_at_millis(&mut self, millis: &Value) {
        let millis = millis.as_f64().filter(|millis| *millis > 0.0);
        self.expires = millis.and_then(|millis| Timestamp::from_millisecond(millis as i64).ok());
    }

    /// Takes the expiry from `token`, if that is a JSON web token.
    pub(super) fn expires_with(&mut self, token: &str) {
        let claims = token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims: Value = claims.and_then(|claims| serde_json::from_slice(&claims).ok()).unwrap_or_default();
        self.expires = claims["exp"].as_i64().and_then(|seconds| Timestamp::from_second(seconds).ok());
    }

    pub fn expires_within(&self, time: Duration) -> bool {
        self.expires.is_some_and(|expires| expires < Timestamp::now().checked_add(time).unwrap_or(Timestamp::MAX))
    }

    /// A digest of the settings that can change a model's behaviour, apart from those in
    /// [`Self::connection_digest`]. Credentials and proxies cannot.
    pub fn digest(&self) -> String {
        digest::short(&self.settings_and_ports().0.into())
    }

    /// A digest of the ports and the custom headers, if there are any. A gateway may choose the model
    /// by them, but a local one's port may also just change from day to day.
    pub fn connection_digest(&self) -> Option<String> {
        let (_, ports) = self.settings_and_ports();
        let headers =
            self.env.iter().filter(|(name, _)| name.ends_with("HEADERS")).flat_map(|(_, value)| value.lines());
        let is_credential = |header: &str| header.split_once(':').is_some_and(|(name, _)| redact::names_a_secret(name));
        let headers: Vec<_> = headers.filter(|header| !is_credential(header)).collect();
        (!ports.is_empty() || !headers.is_empty()).then(|| digest::short(&json!([ports, headers])))
    }

    /// The settings as text, split at each address's `://`, and the ports that were taken out of it.
    fn settings_and_ports(&self) -> (Vec<String>, Vec<String>) {
        let matters = |name: &str| !redact::names_a_secret(name) && !host::name_matches(NETWORK, name);
        let env: Vec<_> = self.env.iter().filter(|(name, _)| matters(name)).collect();
        let text = self.secrets.cleaned(json!([self.model, env, self.settings]).to_string());
        let (mut parts, mut ports) = (Vec::new(), Vec::new());
        for (index, part) in text.split("://").enumerate() {
            match part.split_once(':') {
                Some((host, rest)) if index > 0 && !host.contains(['/', '"']) => {
                    let path = rest.trim_start_matches(|c: char| c.is_ascii_digit());
                    ports.push(rest[..rest.len() - path.len()].to_owned());
                    parts.push(format!("{host}{path}"));
                }
                _ => parts.push(part.to_owned()),
            }
        }
        (parts, ports)
    }
}

pub(super) fn remove_refresh_tokens(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_refresh_tokens),
        // A Copilot login has one lasting token, under both names.
        Value::Object(fields) if fields.contains_key("access") && fields.get("access") == fields.get("refresh") => {}
        Value::Object(fields) => {
            fields.shift_remove("refreshToken");
            for (key, value) in fields {
                // These CLIs refuse a file in which the key is missing.
                if key == "refresh" || key == "refresh_token" {
                    *value = json!("")
                } else {
                    remove_refresh_tokens(value)
                }
            }
        }
        _ => {}
    }
}
