//! Keeps forwarded credentials out of everything that caliper writes.

mod files;

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use serde_json::Value;

pub use files::is_private;

/// What any redactor has learnt, for the debug log.
pub static ALL_SECRETS: Redactor = Redactor { secrets: RwLock::new(Vec::new()) };

/// Shorter values are placeholders or ordinary words, and replacing them would garble answers.
const SHORTEST_SECRET: usize = 6;

/// Whether the name of a variable or setting says that its value is a credential.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name.rsplit(['_', '-']).next().unwrap_or_default();
    let about_one = matches!(last, "file" | "path" | "url" | "uri" | "type" | "helper" | "tokens");
    let words = ["key", "token", "secret", "password", "authorization", "headers"];
    (words.iter().any(|word| name.contains(word)) && !about_one && !name.ends_with("helper"))
        || name == "access"
        || matches!(last, "pass" | "passwd" | "pat")
}

/// Whether `value` is a word or two, as a server that checks no key is given: `ollama`, `not-needed`.
/// Answers use such words, and no provider issues one.
pub fn is_placeholder(value: &str) -> bool {
    let words: Vec<&str> = value.trim().split(['-', '_']).collect();
    let is_word = |word: &&str| {
        word.len() <= 12
            && (word.bytes().all(|c| c.is_ascii_lowercase()) || word.bytes().all(|c| c.is_ascii_uppercase()))
    };
    words.len() <= 2 && words.iter().all(is_word) && words[0] != "sk" && !names_a_secret(value)
}

/// It can learn at any time, since a login may be renewed in the middle of a run.
#[derive(Debug, Default)]
pub struct Redactor {
    /// Longest first, so that a secret which holds another is replaced whole.
    secrets: RwLock<Vec<String>>,
}

impl Clone for Redactor {
    fn clone(&self) -> Self {
        Self { secrets: RwLock::new(self.secrets().clone()) }
    }
}

impl Redactor {
    fn secrets(&self) -> RwLockReadGuard<'_, Vec<String>> {
        self.secrets.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn learn(&self, secret: &str) {
        self.insert(secret);
        ALL_SECRETS.insert(secret);
    }

    fn insert(&self, secret: &str) {
        let secret = secret.trim();
        let mut secrets = self.secrets.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= SHORTEST_SECRET && !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.to_owned());
            secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    /// Learns a named value if it is a credential, or the password in it if it is a URL.
    pub fn learn_named(&self, name: &str, value: &str) {
        let password = || value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':');
        let is_api_key = ["key", "token"].iter().any(|ending| name.to_ascii_lowercase().ends_with(ending));
        if is_api_key && is_placeholder(value) {
            return;
        }
        if names_a_secret(name) {
            self.learn(value);
            // A header's value is often echoed without its name or scheme.
            value.lines().filter_map(|line| line.rsplit(' ').next()).for_each(|end| self.learn(end));
        } else if let Some((_, password)) = password() {
            self.learn(password);
        }
    }

    /// Learns the credentials anywhere in a login file or a settings object.
    pub fn learn_json(&self, value: &Value) {
        for (name, value) in value.as_object().into_iter().flatten() {
            match value {
                Value::String(_) if name == "env_key" => {}
                Value::String(text) => self.learn_named(name, text),
                Value::Array(items) => items.iter().for_each(|item| self.learn_json(item)),
                _ => self.learn_json(value),
            }
        }
    }

    /// Learns from a file that exists to hold credentials, in whatever syntax: values by their names,
    /// and any long run of letters and digits.
    pub fn learn_file(&self, text: &str) {
        let bare = |part: &str| part.trim_matches(|c: char| c.is_whitespace() || "\"',".contains(c)).to_owned();
        for (name, value) in text.lines().filter_map(|line| line.split(" #").next()?.split_once(['=', ':'])) {
            self.learn_named(&bare(name), &bare(value));
        }
        let is_random = |word: &&str| {
            word.len() >= 20
                && word.contains(char::is_numeric)
                && word.contains(char::is_alphabetic)
                && !word.contains("://")
        };
        text.split(|c: char| c.is_whitespace() || "\"',=".contains(c))
            .filter(is_random)
            .for_each(|word| self.learn(word));
    }

    pub fn merge(&self, other: &Self) {
        other.secrets().iter().for_each(|secret| self.learn(secret));
    }

    pub fn finds_in(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.secrets().iter().any(|secret| memchr::memmem::find(bytes.as_ref(), secret.as_bytes()).is_some())
    }

    pub fn clean(&self, text: &mut String) {
        for secret in self.secrets().iter() {
            if text.contains(secret) {
                *text = text.replace(secret, "[redacted]");
            }
        }
    }

    pub fn cleaned(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.clean(&mut text);
        text
    }

    pub fn clean_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.clean(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_json(item)),
            Value::Object(fields) => {
                let cleaned = std::mem::take(fields).into_iter().map(|(name, mut value)| {
                    self.clean_json(&mut value);
                    (self.cleaned(name), value)
                });
                *fields = cleaned.collect();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_replaced_and_settings_are_not() {
        let redactor = Redactor::default();
        redactor.learn_named("ANTHROPIC_API_KEY", "sk-ant-123456");
        redactor.learn_named("HTTPS_PROXY", "http://dana:hunter22@proxy:3128");
        redactor.learn_named("ANTHROPIC_CUSTOM_HEADERS", "X-Auth: Bearer abcdefgh");
        redactor.learn_named("AWS_WEB_IDENTITY_TOKEN_FILE", "/run/identity");
        redactor.learn_json(&serde_json::json!({"oauth": {"accessToken": "oat-7777", "plan": "premium"}}));
        assert_eq!(
            redactor.cleaned("sk-ant-123456 hunter22 abcdefgh oat-7777 /run/identity premium"),
            "[redacted] [redacted] [redacted] [redacted] /run/identity premium"
        );
    }

    #[test]
    fn a_placeholder_for_a_key_is_no_secret_and_a_plain_password_is() {
        let redactor = Redactor::default();
        for key in ["ollama", "lm-studio", "not-needed", "PLACEHOLDER", "sk-local", "my-secret", "qzxvRtpLmw"] {
            redactor.learn_named("apiKey", key);
        }
        redactor.learn_named("DB_PASSWORD", "letmein");
        assert_eq!(
            redactor.cleaned("ollama lm-studio not-needed PLACEHOLDER sk-local my-secret qzxvRtpLmw letmein"),
            "ollama lm-studio not-needed PLACEHOLDER [redacted] [redacted] [redacted] [redacted]"
        );
    }
}
