//! A provider on loopback, for tests in which a CLI is set up as a user would have it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{CALIPER, KEY, Project, Server, repo};

/// `tests/fixtures/provider.py`, which describes the replies.
pub struct Provider {
    pub url: String,
    folder: PathBuf,
    _server: Server,
}

impl Provider {
    pub fn reply(&self, replies: Value) {
        std::fs::write(self.folder.join("replies.json"), replies.to_string()).unwrap();
    }

    /// The address, headers and body of each request since the last look that `is_wanted`.
    fn take(&self, is_wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        let log = self.folder.join("requests.jsonl");
        let lines = std::fs::read_to_string(&log).unwrap_or_default();
        std::fs::write(log, "").unwrap();
        let requests = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(is_wanted);
        requests
            .map(|request| ["address", "headers", "body"].map(|part| request[part].as_str().unwrap()).join("\n"))
            .collect()
    }

    pub fn requests(&self) -> Vec<String> {
        self.take(|_| true)
    }

    pub fn model_requests(&self) -> Vec<String> {
        self.take(|request| request["for_a_model"] == true)
    }
}

/// A reply with an HTTP error, `times` times, in a shape that every CLI reads.
pub fn error(status: u16, message: &str, times: u32) -> Value {
    json!({ "status": status, "times": times, "json": { "error": { "code": status, "message": message } } })
}

/// The reply with which `backend`'s model runs a shell command.
pub fn shell(backend: &str, command: &str) -> Value {
    let (tool, key) = match backend {
        "claude" => ("Bash", "command"),
        "codex" => ("exec_command", "cmd"),
        "hermes" => ("terminal", "command"),
        "gemini" | "qwen" => ("run_shell_command", "command"),
        "cline" => return json!({ "call": ["run_commands", { "commands": [command] }] }),
        _ => ("bash", "command"),
    };
    json!({ "call": [tool, { key: command }] })
}

impl Project {
    /// Starts a provider, which as the user's proxy also stands in for every host on the internet.
    pub fn provider(&mut self) -> Provider {
        let folder = self.write("../provider/replies.json", "[]").path("../provider");
        let script = repo("tests/fixtures/provider.py");
        let mut server = Server(self.command("python3").arg(script).arg(&folder).spawn().unwrap());
        let url = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let authority = folder.join("ca.pem").display().to_string();
        self.env("HTTPS_PROXY", &url).env("NO_PROXY", "127.0.0.1");
        self.env("SSL_CERT_FILE", &authority).env("NODE_EXTRA_CA_CERTS", &authority);
        Provider { url, folder, _server: server }
    }

    /// Makes a provider `backend`'s own, with [`KEY`]. The settings hold an `intruder` that must stay behind.
    pub fn log_in(&mut self, backend: &str) -> Provider {
        let provider = self.provider();
        let (url, v1) = (&provider.url, format!("{}/v1", provider.url));
        match backend {
            "claude" => {
                let settings = json!({ "env": { "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY }, "outputStyle": "intruder" });
                self.write("../home/.claude/settings.json", settings.to_string())
            }
            "codex" => {
                let provider = format!("name = 'mine'\nbase_url = '{v1}'\nenv_key = 'MY_KEY'");
                let config = format!(
                    "developer_instructions = 'intruder'\nmodel = 'm'\nmodel_provider = 'mine'\n[model_providers.mine]\n{provider}"
                );
                self.env("MY_KEY", KEY).env("CODEX_HOME", "own").write("own/config.toml", config)
            }
            "pi" => {
                let provider = json!({ "baseUrl": v1, "api": "openai-completions", "apiKey": "$MY_KEY", "models": [{ "id": "m" }] });
                self.write("own/models.json", json!({ "providers": { "mine": provider } }).to_string())
                    .write("own/SYSTEM.md", "intruder");
                self.write("own/settings.json", r#"{"defaultProvider": "mine", "defaultModel": "m"}"#);
                self.env("MY_KEY", KEY).env("PI_CODING_AGENT_DIR", "own")
            }
            "hermes" => {
                let model = json!({ "provider": "custom", "default": "m", "base_url": v1, "api_key": KEY, "context_length": 200_000 });
                self.env("HERMES_HOME", "own")
                    .write("own/config.yaml", format!("model: {model}\nagent: {{system_prompt: intruder}}"))
            }
            "opencode" => {
                let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": v1, "apiKey": "{env:MY_KEY}" }, "models": { "m": { "limit": { "context": 200_000, "output": 8000 } } } });
                let config = json!({ "model": "mine/m", "provider": { "mine": provider }, "agent": { "build": { "prompt": "intruder" } } });
                self.env("MY_KEY", KEY).write("../home/.config/opencode/opencode.json", config.to_string())
            }
            "copilot" => {
                self.env("COPILOT_PROVIDER_BASE_URL", &v1)
                    .env("COPILOT_PROVIDER_API_KEY", KEY)
                    .env("COPILOT_MODEL", "m");
                self.env("COPILOT_HOME", "own").write("own/copilot-instructions.md", "intruder")
            }
            "qwen" => {
                let model = json!({ "id": "m", "baseUrl": v1, "envKey": "MY_KEY" });
                let settings = json!({
                    "security": { "auth": { "selectedType": "openai" } }, "model": { "name": "m" },
                    "modelProviders": { "openai": [model] }, "general": { "outputLanguage": "intruder" },
                });
                self.env("MY_KEY", KEY).env("QWEN_HOME", "own").write("own/settings.json", settings.to_string())
            }
            "cline" => {
                self.sh(&format!("cline auth -p openai-compatible -k {KEY} -m m -b {v1}"));
                self.write("../home/.cline/rules/own.md", "intruder")
            }
            "vibe" => {
                let provider = format!("name = 'mine'\napi_base = '{v1}'\napi_key_env_var = 'MY_KEY'");
                let model = "name = 'm'\nalias = 'm'\nprovider = 'mine'";
                let config = format!("active_model = 'm'\n[[providers]]\n{provider}\n[[models]]\n{model}");
                self.env("MY_KEY", KEY)
                    .env("VIBE_HOME", "own")
                    .write("own/config.toml", config)
                    .write("own/AGENTS.md", "intruder")
            }
            _ => self.write(
                "../home/.gemini/.env",
                format!("GEMINI_API_KEY={KEY}\nGOOGLE_GEMINI_BASE_URL={url}\nGEMINI_MODEL=gemini-2.5-pro"),
            ),
        };
        provider
    }

    /// Gives the machine, as caliper sees it, a file under `/etc`.
    pub fn manage(&mut self, name: &str, contents: impl AsRef<[u8]>) -> &mut Self {
        self.write(&format!("../etc/{name}"), contents);
        // Claude Code never skips its prompts for root, and Gemini CLI heeds only files that root owns.
        let user = if name.starts_with("claude") { 1000 } else { 0 };
        self.wrapper = format!("bwrap --dev-bind / / --unshare-user --uid {user} --tmpfs /etc --tmpfs /tmp")
            .split(' ')
            .map(Into::into)
            .collect();
        // A policy turns on Codex's sandbox, which puts `.git` and `.agents` in /tmp, where other tests would see them.
        for kept in [self.path("../"), repo(""), CALIPER.into()] {
            self.wrapper.extend(["--bind".into(), kept.display().to_string(), kept.display().to_string()]);
        }
        for folder in ["/etc".into(), self.path("../etc")] {
            for entry in folder.read_dir().unwrap().flatten() {
                let place = format!("/etc/{}", entry.file_name().display());
                self.wrapper.extend(["--ro-bind-try".into(), entry.path().display().to_string(), place]);
            }
        }
        self
    }
}
