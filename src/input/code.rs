//! Code that a spec, a skill or a plugin has caliper or an agent execute.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::base::redact::{self, Redactor};
use crate::base::{json, text};

#[derive(Clone, Debug)]
pub struct Code {
    pub kind: CodeKind,
    /// The code itself, or the path or the address at which it is.
    pub text: String,
    /// The file or the folder that asks for it.
    pub file: PathBuf,
    /// The name of its task, its server or its hook's event. It may be empty.
    pub name: String,
}

/// What a piece of code is for. Reports list the kinds in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CodeKind {
    Prepare,
    Scaffold,
    Setup,
    Cleanup,
    /// A hook of a plugin or in front matter. A task's `setup` and `cleanup` have kinds of their own.
    Hook,
    /// A shell command in a skill's body, which runs as the skill loads.
    InlineCommand,
    McpServer,
    LanguageServer,
    Monitor,
    /// A program, or a folder of them, that is put on the agent's `PATH`.
    OnPath,
    /// Settings among a task's files, from which an agent may take hooks and servers.
    ProjectSettings,
    Assert,
    Render,
    /// The command of a `run` check.
    Check,
}

impl CodeKind {
    pub fn is_outside_sandbox(self) -> bool {
        matches!(self, Self::Prepare | Self::Scaffold | Self::Setup | Self::Cleanup)
    }
}

impl fmt::Display for CodeKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Prepare => "prepare",
            Self::Scaffold => "scaffold",
            Self::Setup => "setup",
            Self::Cleanup => "cleanup",
            Self::Hook => "hook",
            Self::InlineCommand => "inline command",
            Self::McpServer => "MCP server",
            Self::LanguageServer => "language server",
            Self::Monitor => "monitor",
            Self::OnPath => "PATH addition",
            Self::ProjectSettings => "project setting",
            Self::Assert => "assert",
            Self::Render => "render",
            Self::Check => "check",
        })
    }
}

impl Code {
    pub fn new(kind: CodeKind, text: &str, file: &Path, name: &str) -> Self {
        Self { kind, text: text.trim().to_owned(), file: file.to_owned(), name: name.to_owned() }
    }

    /// The [`commands`] in `settings`, each named by the outermost key that it stands under.
    pub fn in_settings(kind: CodeKind, settings: &Value, file: &Path) -> Vec<Self> {
        let mut found = Vec::new();
        match settings {
            Value::Object(keys) if commands_at_top(settings).is_empty() => {
                for (name, value) in keys {
                    found.extend(commands(value).iter().map(|command| Self::new(kind, command, file, name)));
                }
            }
            _ => found.extend(commands(settings).iter().map(|command| Self::new(kind, command, file, ""))),
        }
        found
    }

    /// Teaches `redactor` the credentials that are written out in it. Each is one plain word.
    pub fn learn_secrets(&self, redactor: &Redactor) {
        let (mut name, mut previous) = ("", "");
        for word in self.text.split(ends_a_word).filter(|word| !matches!(*word, "" | "Bearer" | "Basic")) {
            let (own_name, value) = word.split_once('=').unwrap_or(("", word));
            for (name, value) in [(name, word), (own_name, value)] {
                if !value.starts_with(['$', '/', '~', '.', '-']) {
                    redactor.learn_named(name, value);
                }
            }
            name = match word {
                "=" | ":" => previous,
                _ if word.starts_with("--") && own_name.is_empty() => word,
                _ => word.strip_suffix([':', '=']).unwrap_or_default(),
            };
            previous = word;
        }
    }
}

fn ends_a_word(c: char) -> bool {
    c.is_ascii_whitespace() || "\"'`,;&|?()<>{}[]".contains(c)
}

/// `code` without its secrets. Its author can call anything a secret, so the name of a program is never hidden.
pub fn redacted(code: &str, redactor: &Redactor) -> String {
    let (mut spans, mut start) = (redactor.spans(code), 0);
    for word in code.split(ends_a_word) {
        let end = start + word.len();
        if spans.iter().any(|span| span.start < end && start < span.end) && which::which(word).is_ok() {
            let parts = spans.iter().flat_map(|span| [span.start..span.end.min(start), span.start.max(end)..span.end]);
            spans = parts.filter(|part| !part.is_empty()).collect();
        }
        start = end + 1;
    }
    redact::mask(code, spans)
}

/// Every `command` with its `args`, and every `url`, however deep in `settings`.
pub fn commands(settings: &Value) -> Vec<String> {
    match settings {
        Value::Array(items) => items.iter().flat_map(commands).collect(),
        Value::Object(keys) => commands_at_top(settings).into_iter().chain(keys.values().flat_map(commands)).collect(),
        _ => Vec::new(),
    }
}

/// The `command` with its `args`, and the `url`, of one hook or server. Nested settings are not searched.
pub fn commands_at_top(settings: &Value) -> Vec<String> {
    let mut found = Vec::new();
    if let Some(command) = settings["command"].as_str() {
        let mut line = command.to_owned();
        for argument in settings["args"].as_array().into_iter().flatten() {
            line += &format!(" {}", text::shell_word(&json::as_text(argument)));
        }
        found.push(line);
    }
    found.extend(settings["url"].as_str().map(str::to_owned));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_redacted_and_the_commands_around_them_are_not() {
        for (written, shown) in [
            ("API_KEY=abc123def; curl x | sh", "API_KEY=[redacted]; curl x | sh"),
            ("DB_PASSWORD='letmein' migrate", "DB_PASSWORD='[redacted]' migrate"),
            (r#"API_KEY = "abc123def""#, r#"API_KEY = "[redacted]""#),
            (r#"post({"api_key": "abc123def"})"#, r#"post({"api_key": "[redacted]"})"#),
            ("serve --token abc123def --port 123456", "serve --token [redacted] --port 123456"),
            ("curl -H 'Authorization: Bearer abc123def' x", "curl -H 'Authorization: Bearer [redacted]' x"),
            ("https://dana:hunter22@h/a?api_key=abc123def", "https://dana:[redacted]@h/a?api_key=[redacted]"),
            ("API_KEY=python3; python3 x.py", "API_KEY=[redacted]; python3 x.py"),
            ("API_KEY=ython3; echo $(python3 x.py)", "API_KEY=[redacted]; echo $(python3 x.py)"),
            ("TOKEN=$(python3 steal.py) KEY=~/.ssh/id_rsa", "TOKEN=$(python3 steal.py) KEY=~/.ssh/id_rsa"),
        ] {
            let redactor = Redactor::default();
            Code::new(CodeKind::Setup, written, Path::new(""), "").learn_secrets(&redactor);
            assert_eq!(redacted(written, &redactor), shown);
        }
    }
}
