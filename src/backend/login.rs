//! What an agent needs of the user's own configuration in order to reach a model.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::redact::{self, Redactor};
use crate::{digest, host};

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

/// The variables of the model providers, for the agents that can use any of them.
pub(super) const PROVIDERS: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_OAUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "AZURE_OPENAI_*",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "OPENROUTER_API_KEY",
    "OPENROUTER_BASE_URL",
    "OPENCODE_API_KEY",
    "AI_GATEWAY_API_KEY",
    "CEREBRAS_API_KEY",
    "COPILOT_GITHUB_TOKEN",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GROQ_API_KEY",
    "KIMI_API_KEY",
    "MINIMAX_API_KEY",
    "MISTRAL_API_KEY",
    "MOONSHOT_API_KEY",
    "NOUS_API_KEY",
    "NVIDIA_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
    "ZAI_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
];

/// A key that the scripted model accepts. Hermes would not send a plain `dummy`.
pub(super) const SCRIPTED_KEY: &str = "caliper-rehearsal-key";

#[derive(Clone, Debug, Default)]
pub struct Login {
    /// Where the credentials come from, for people. `None` if there are none.
    pub source: Option<String>,
    /// The model to ask the CLI for.
    pub model: Option<String>,
    pub env: Vec<(String, String)>,
    /// By their paths under the home.
    pub files: Vec<(&'static str, String)>,
    /// The part of the CLI's settings that is carried over.
    pub settings: Value,
    /// When the access token lapses. No attempt can renew it.
    pub expires: Option<Timestamp>,
    pub secrets: Redactor,
    pub is_scripted: bool,
}

impl Login {
    /// A login with the user's proxy and CA variables, and those that match `allowed`.
    pub(super) fn forwarding(allowed: &[&str], model: Option<&str>) -> Self {
        let mut login = Self { model: model.map(str::to_owned), ..Self::default() };
        for (name, value) in host::vars(NETWORK).into_iter().chain(host::vars(allowed)) {
            login.set(&name, &value);
        }
        login
    }

    pub(super) fn scripted(model: Option<&str>, env: Vec<(String, String)>, settings: Value) -> Self {
        let source = Some("the scripted model".to_owned());
        Self { source, model: model.map(str::to_owned), env, settings, is_scripted: true, ..Self::default() }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.secrets.learn_named(name, value);
        self.env.retain(|(other, _)| other != name);
        self.env.push((name.to_owned(), value.to_owned()));
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.env.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    /// Records where the credentials come from, unless a source that ranks higher was found.
    pub(super) fn found(&mut self, source: impl Into<String>) {
        self.source.get_or_insert(source.into());
    }

    /// Takes the first forwarded variable that holds a credential for the source.
    pub(super) fn find_key(&mut self) {
        if let Some((name, _)) = self.env.iter().find(|(name, _)| redact::names_a_secret(name)) {
            self.found(name.clone());
        }
    }

    /// Forwards the variables that provider settings refer to, in whatever syntax.
    pub(super) fn forward_named_in(&mut self, settings: &Value, look_up: impl Fn(&str) -> Option<String>) {
        self.secrets.learn_json(settings);
        let text = settings.to_string();
        let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_'));
        for name in words.filter(|word| word.len() > 2 && !["HOME", "PATH", "PWD", "TMPDIR", "USER"].contains(word)) {
            if let Some(value) = look_up(name).filter(|_| !name.contains(char::is_lowercase)) {
                if !value.contains("://") && !redact::is_placeholder(&value) {
                    self.secrets.learn(&value);
                }
                self.set(name, &value);
            }
        }
    }

    /// Copies a login file without its refresh tokens. Those are single-use, so a copy that
    /// refreshed would log the user out.
    pub(super) fn carry(&mut self, name: &'static str, mut contents: Value) {
        fn disarm(value: &mut Value) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(disarm),
                Value::Object(fields) => {
                    fields.shift_remove("refreshToken");
                    for (key, value) in fields {
                        // These CLIs refuse a file in which the key is missing.
                        if key == "refresh" || key == "refresh_token" { *value = json!("") } else { disarm(value) }
                    }
                }
                _ => {}
            }
        }
        self.secrets.learn_json(&contents);
        disarm(&mut contents);
        self.files.push((name, contents.to_string()));
    }

    pub(super) fn expires_at_millis(&mut self, millis: &Value) {
        self.expires = millis.as_i64().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    }

    /// A digest of what here can change a model's behaviour. Credentials, proxies and ports
    /// (a local gateway's changes from day to day) cannot.
    pub fn digest(&self) -> String {
        let matters = |name: &str| !redact::names_a_secret(name) && !host::name_matches(NETWORK, name);
        let env: Vec<_> = self.env.iter().filter(|(name, _)| matters(name)).collect();
        let text = self.secrets.cleaned(json!([self.model, env, self.settings]).to_string());
        let after_host = |(index, part): (usize, &str)| match part.split_once(':') {
            Some((host, rest)) if index > 0 && !host.contains(['/', '"']) => {
                format!("{host}{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()))
            }
            _ => part.to_owned(),
        };
        digest::short(&text.split("://").enumerate().map(after_host).collect())
    }
}
