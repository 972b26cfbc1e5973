//! Keeps credentials out of everything that caliper writes.

mod files;
mod names;
mod scan;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{LazyLock, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use aho_corasick::AhoCorasick;
use serde_json::Value;

use crate::base::limits::SCANNED_FILE_BYTES;
use crate::base::text;
pub use files::is_private;
pub use names::names_a_secret;
pub use values::is_placeholder;

/// What any redactor has learnt, for the debug log and for [`excerpt`].
pub static ALL_SECRETS: LazyLock<Redactor> = LazyLock::new(Redactor::default);

/// Shorter values are placeholders or ordinary words, and replacing them would garble answers.
const SHORTEST_SECRET: usize = 6;

/// Where a text comes from, in the order of how likely it is to hold credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Context {
    /// Documents, code and data.
    Prose,
    /// A file of settings, such as `config.json`.
    Settings,
    /// Environment variables and headers.
    Variables,
    /// A file that exists to hold credentials, such as `.env`.
    Credentials,
}

/// An excerpt of what a program said. It is redacted first, since a secret that was cut would not be recognised.
pub fn excerpt(said: &str, limit: usize) -> String {
    text::excerpt(&ALL_SECRETS.cleaned(said), limit)
}

/// The start and the end of `text`, as [`text::abridge`] gives them. It is redacted before it is cut.
pub fn abridge(text: &str, limit: usize) -> String {
    text::abridge(&ALL_SECRETS.cleaned(text), limit).into_owned()
}

/// `text` with a mark in place of each of `spans`.
pub fn mask(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for span in spans {
        // Secrets that overlap are replaced as one, so that no part of either is left.
        if span.start >= done {
            masked += &text[done..span.start];
            masked += "[redacted]";
        }
        done = done.max(span.end);
    }
    masked + &text[done..]
}

/// Whether a file of settings with this text would hold a credential.
pub fn holds_a_secret(settings: &str) -> bool {
    !scan::in_text(settings, Context::Settings).is_empty()
}

/// Learns secrets and hides them in text. It can learn at any time, since a login may be renewed during a run.
#[derive(Debug, Default)]
pub struct Redactor(RwLock<Secrets>);

#[derive(Clone, Debug, Default)]
struct Secrets {
    values: BTreeSet<String>,
    /// The SHA-256 of each file whose text is not to be saved.
    private_files: BTreeSet<String>,
    /// Finds all the values in one pass. It is built when it is first needed.
    searcher: OnceLock<AhoCorasick>,
}

impl Secrets {
    fn searcher(&self) -> &AhoCorasick {
        self.searcher.get_or_init(|| AhoCorasick::new(&self.values).expect("secrets take far less than 2 GiB"))
    }
}

impl Clone for Redactor {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.secrets().clone()))
    }
}

impl Redactor {
    /// One that knows the credentials in the user's environment.
    pub fn of_the_environment() -> Self {
        let redactor = Self::default();
        redactor.scan_variables(super::host::all_vars());
        redactor
    }

    fn secrets(&self) -> RwLockReadGuard<'_, Secrets> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn learn(&self, secret: &str) {
        self.insert(secret);
        ALL_SECRETS.insert(secret);
    }

    fn insert(&self, secret: &str) {
        let secret = secret.trim();
        let mut secrets = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= SHORTEST_SECRET && secrets.values.insert(secret.to_owned()) {
            secrets.searcher.take();
        }
    }

    /// Learns a part of a login if it may be a credential, or the password in it if it is a URL.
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

    /// Learns the credentials anywhere in a login file, or in the settings of a provider.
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

    /// Learns the credentials among any variables or headers.
    pub fn scan_variables(&self, variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) {
        scan::in_variables(variables).iter().for_each(|secret| self.learn(secret));
    }

    /// Learns the credentials in any text.
    pub fn scan(&self, text: &str, context: Context) {
        scan::in_text(text, context).iter().for_each(|secret| self.learn(secret));
    }

    /// Learns the credentials in a prompt, an answer or a command's output from an agent's own log.
    pub fn scan_log(&self, text: &str, context: Context) {
        scan::in_log(text, context).iter().for_each(|secret| self.learn(secret));
    }

    /// Learns the credentials in the start of a file's contents, unless it is binary.
    pub fn scan_bytes(&self, bytes: &[u8], context: Context) {
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(SCANNED_FILE_BYTES)]);
        if !text.contains('\0') {
            self.scan(&text, context);
        }
    }

    /// Learns the credentials in the contents of a file, whose `name` says how likely it is to hold any.
    pub fn scan_contents(&self, name: &Path, bytes: &[u8]) {
        if name.ends_with(".pgpass") {
            for password in String::from_utf8_lossy(bytes).lines().filter_map(|line| line.splitn(5, ':').nth(4)) {
                self.scan(&format!("password={password}"), Context::Credentials);
            }
        } else {
            self.scan_bytes(bytes, Context::of_file(name));
        }
    }

    /// Learns the credentials in the file at `path`, if it can be read, treating it as a file called `name`.
    pub fn scan_file(&self, name: &Path, path: &Path) {
        let mut bytes = Vec::new();
        let _ = File::open(path).and_then(|file| file.take(SCANNED_FILE_BYTES as u64).read_to_end(&mut bytes));
        self.scan_contents(name, &bytes);
    }

    /// Marks every file with this hash as private, so that a copy in another version of its skill is too.
    pub fn learn_private_file(&self, sha256: &str) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).private_files.insert(sha256.to_owned());
    }

    pub fn is_private_file(&self, sha256: &str) -> bool {
        self.secrets().private_files.contains(sha256)
    }

    pub fn merge(&self, other: &Self) {
        other.secrets().values.iter().for_each(|secret| self.learn(secret));
    }

    pub fn finds_in(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.secrets().searcher().is_match(bytes.as_ref())
    }

    /// Where the secrets are in `text`. They may overlap.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        self.secrets().searcher().find_overlapping_iter(text).map(|found| found.range()).collect()
    }

    pub fn clean(&self, text: &mut String) {
        let spans = self.spans(text);
        if !spans.is_empty() {
            *text = mask(text, spans);
        }
    }

    pub fn cleaned(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.clean(&mut text);
        text
    }

    pub fn all_cleaned(&self, texts: &[String]) -> Vec<String> {
        texts.iter().map(|text| self.cleaned(text)).collect()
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
