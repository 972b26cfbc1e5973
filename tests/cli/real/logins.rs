//! Whatever login works in the user's shell works under caliper, on the same model and the same bill.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::PROFILED;
use super::provider::{Provider, error, shell};
use crate::harness::{KEY, Project};

const TASK: &str = "prompt: Hi, checks: [output: ok]";

pub fn the_users_provider_and_key_are_used(backend: &str) {
    let mut project = Project::real();
    let run = |project: &Project| project.run(&format!("--model {backend}")).exits(2).says("not logged in");
    run(project.spec("", &[TASK]));

    let provider = project.log_in(backend);
    provider.reply(json!([error(401, "no", 99)]));
    // Cline passes on the provider's message without its status.
    let ran = if backend == "cline" { project.run("--model cline").exits(2) } else { run(&project) };
    let ran = ran.outcomes("infra_error");
    let ran = ran.says(&format!("using {backend}")).says("with the login in").never_says(KEY);
    assert_eq!(ran.err.contains("at 127.0.0.1"), !PROFILED.contains(&backend));
    let requests = provider.model_requests().concat();
    assert!(requests.contains(KEY) && !requests.contains("intruder") && !project.saved().contains(KEY));
}

/// Runs one attempt, and checks that its request had each of `parts`.
#[track_caller]
fn asks_with(project: &mut Project, engine: &str, provider: &Provider, parts: &[&str]) {
    let run = project.spec("", &[TASK]).run(&format!("--model {engine}"));
    let requests = provider.model_requests().concat().replace("\": \"", "\":\"");
    for part in parts {
        assert!(requests.contains(part), "`{part}` is not in {requests:.900}\n{}", run.err);
    }
    run.exits(0).outcomes("pass");
}

/// A key that is kept in a file in the home, and named in the CLI's own way.
pub fn a_key_is_found_through_the_users_home(backend: &str) {
    let mut project = Project::real();
    let provider = project.log_in(backend);
    let key = "key-from-home-123";
    project.write("../home/.key", format!("{key}\n")).env("MY_KEY", "");
    let (file, old, new) = match backend {
        "claude" => (
            "../home/.claude/settings.json",
            format!(r#","ANTHROPIC_API_KEY":"{KEY}"}}"#),
            r#"},"apiKeyHelper":"cat ~/.key""#,
        ),
        "codex" => {
            ("own/config.toml", "env_key = 'MY_KEY'".into(), "auth = {command = 'sh', args = ['-c', 'cat ~/.key']}")
        }
        "pi" => ("own/models.json", "$MY_KEY".into(), "!cat ~/.key"),
        "opencode" => ("../home/.config/opencode/opencode.json", "{env:MY_KEY}".into(), "{file:~/.key}"),
        "hermes" => {
            project.write("own/.env", format!("\u{feff}MY_KEY={key}\r\n"));
            ("own/config.yaml", KEY.into(), "${MY_KEY}")
        }
        "qwen" | "vibe" => {
            project.write("own/.env", format!("\u{feff}MY_KEY={key}\r\n"));
            ("own/unused", String::new(), "")
        }
        "cline" => ("../home/.cline/data/settings/providers.json", KEY.into(), key),
        // It has no file for this.
        "copilot" => {
            project.env("COPILOT_PROVIDER_API_KEY_COMMAND", "cat ~/.key");
            ("own/settings.json", String::new(), "")
        }
        _ => {
            project.write("../home/.env", format!("\u{feff}GEMINI_API_KEY={key}\r\n"));
            ("../home/.gemini/.env", format!("GEMINI_API_KEY={KEY}"), "GOOGLE_GENAI_USE_VERTEXAI=false")
        }
    };
    project.write(file, project.read(file).replace(&old, new));
    provider.reply(json!([{ "say": format!("ok {key}") }]));
    asks_with(&mut project, backend, &provider, &[key]);
    assert!(!project.saved().contains(key));
}

/// An unsigned JSON web token that ChatGPT's clients accept.
fn web_token(expires: u64) -> String {
    let claims = json!({ "exp": expires, "https://api.openai.com/auth": { "chatgpt_account_id": "a", "chatgpt_plan_type": "plus" } });
    format!("eyJhbGciOiJub25lIn0.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// The token expired overnight. The user's own CLI renews it, once, and keeps the new refresh token.
pub fn an_expired_token_is_renewed_by_the_users_own_cli(backend: &str) {
    if backend == "copilot" {
        return super::copilot::a_token_that_github_has_withdrawn_stops_the_run();
    }
    let mut project = Project::real();
    let provider = project.provider();
    let (old, new) = (web_token(1000), web_token(9_000_000_000));
    let tokens = json!({ "id_token": old, "access_token": old, "refresh_token": "old-refresh", "account_id": "a" });
    let oauth = json!({ "type": "oauth", "access": old, "refresh": "old-refresh", "expires": 1000 });
    let (engine, file, login) = match backend {
        "claude" => {
            let login = json!({ "accessToken": old, "refreshToken": "old-refresh", "expiresAt": 1000, "scopes": ["user:inference", "user:profile"] });
            ("claude", ".claude/.credentials.json", json!({ "claudeAiOauth": login }))
        }
        "codex" => ("codex", ".codex/auth.json", json!({ "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z" })),
        "pi" => ("pi", ".pi/agent/auth.json", json!({ "anthropic": oauth })),
        "hermes" => {
            project.write("../home/.hermes/config.yaml", "model: {provider: openai-codex, default: gpt-5.5}");
            (
                "hermes",
                ".hermes/auth.json",
                json!({ "version": 1, "providers": { "openai-codex": { "tokens": tokens } } }),
            )
        }
        "opencode" => ("opencode:openai/gpt-5.5", ".local/share/opencode/auth.json", json!({ "openai": oauth })),
        _ => {
            project.write(
                "../home/.gemini/settings.json",
                r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#,
            );
            (
                "gemini",
                ".gemini/oauth_creds.json",
                json!({ "access_token": old, "refresh_token": "old-refresh", "expiry_date": 1000 }),
            )
        }
    };
    let renewed = json!({
        "access_token": new, "id_token": new, "refresh_token": "new-refresh", "expires_in": 28_800, "token_type": "Bearer",
        "scope": "user:inference user:profile",
    });
    let account = json!({ "id": "a", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT" });
    provider.reply(json!([
        { "when": "old-refresh", "status": 200, "json": renewed },
        { "when": "/accounts/check", "times": 99, "status": 200, "json": { "accounts": [account] } },
        { "when": "/tokeninfo", "times": 99, "status": 200, "json": { "scope": "a" } },
    ]));
    let file = format!("../home/{file}");
    let run = project.write(&file, login.to_string()).spec("", &[TASK]).run(&format!("--model {engine}"));
    if backend == "opencode" {
        // It renews a token only on the way to a model.
        run.exits(2).says("send any message in `opencode`").never_says("log in");
        return;
    }
    let requests = provider.requests();
    let count = |text: &str| requests.iter().filter(|request| request.contains(text)).count();
    assert_eq!((count("old-refresh"), count("new-refresh"), count(&old)), (1, 0, 0), "{}", run.err);
    assert!(project.read(&file).contains(&new) && !project.saved().contains(&new));
    // The provider here does not speak the protocol of Google's accounts.
    if backend == "gemini" {
        assert!(requests.iter().any(|request| request.starts_with("cloudcode") && request.contains(&new)));
    } else {
        run.exits(0).outcomes("pass");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn claude_keeps_its_subscription_when_a_cloud_is_off_and_takes_a_proxy_from_its_settings() {
    let mut project = Project::real();
    let provider = project.provider();
    let login = json!({ "claudeAiOauth": { "accessToken": "access-123", "scopes": ["user:inference"] } });
    let authority = project.path("../provider/ca.pem");
    let env = json!({ "CLAUDE_CODE_USE_BEDROCK": "", "https_proxy": provider.url, "NODE_EXTRA_CA_CERTS": authority, "SSL_CERT_FILE": authority });
    project.write("../home/.claude/.credentials.json", login.to_string());
    project.write("../home/.claude/settings.json", json!({ "env": env }).to_string());
    project
        .env("HTTPS_PROXY", "")
        .env("SSL_CERT_FILE", "")
        .env("NODE_EXTRA_CA_CERTS", "")
        .env("CLAUDE_CODE_USE_VERTEX", "0");
    asks_with(&mut project, "claude", &provider, &["api.anthropic.com", "Bearer access-123"]);
}

/// Single sign-on with a cached token, which `provider` exchanges for the key `ASIASSO`.
fn sign_on_to_aws(project: &mut Project, provider: &Provider) {
    let profile =
        "sso_start_url = https://a.example/start\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r";
    project.write("../home/.aws/config", format!("[profile work]\nregion = us-east-1\n{profile}"));
    let name = project.sh("python3 -c 'import hashlib; print(hashlib.sha1(b\"https://a.example/start\").hexdigest())'");
    let token = json!({ "accessToken": "sso-token", "expiresAt": "2099-01-01T00:00:00Z" });
    project.write(&format!("../home/.aws/sso/cache/{name}.json"), token.to_string());
    project.env("AWS_PROFILE", "work").env("AWS_REGION", "us-east-1").env("AWS_EC2_METADATA_DISABLED", "true");
    let keys =
        json!({ "accessKeyId": "ASIASSO", "secretAccessKey": "s", "sessionToken": "t", "expiration": 9e12 as u64 });
    let exchange =
        json!({ "when": "/federation/credentials", "times": 99, "status": 200, "json": { "roleCredentials": keys } });
    provider.reply(json!([exchange]));
}

/// Only the first request is looked at, since the provider here does not speak every cloud's protocol.
#[test]
#[ignore = "needs the tools that tests/run installs"]
fn claude_and_codex_reach_each_cloud_with_its_own_credentials() {
    let export = json!({ "Credentials": { "AccessKeyId": "ASIAEXPORT", "SecretAccessKey": "s", "SessionToken": "t" } });
    let on = |switch: &str| json!({ "env": { switch: "1", "ANTHROPIC_AWS_WORKSPACE_ID": "w" } });
    let exporting = json!({
        "env": { "CLAUDE_CODE_USE_BEDROCK": "1" }, "awsCredentialExport": "cat ~/export.json",
        "modelOverrides": { "claude-sonnet-4-6": "our-own-model" },
    });
    for (engine, settings, parts) in [
        ("claude", on("CLAUDE_CODE_USE_BEDROCK"), ["bedrock-runtime", "ASIASSO"]),
        ("claude", on("CLAUDE_CODE_USE_MANTLE"), ["bedrock-mantle", "ASIASSO"]),
        ("claude", on("CLAUDE_CODE_USE_ANTHROPIC_AWS"), ["aws-external-anthropic", "ASIASSO"]),
        ("claude-sonnet-4-6", exporting, ["our-own-model", "ASIAEXPORT"]),
        ("codex", Value::Null, ["bedrock", "ASIASSO"]),
    ] {
        let mut project = Project::real();
        let provider = project.provider();
        sign_on_to_aws(&mut project, &provider);
        project
            .write("../home/.claude/settings.json", settings.to_string())
            .write("../home/export.json", export.to_string());
        project
            .write("../home/.codex/config.toml", "model_provider = 'amazon-bedrock'")
            .env("CLAUDE_CODE_MAX_RETRIES", "0");
        let run = project.spec("", &[TASK]).run(&format!("--model {engine} --timeout 30"));
        let requests = provider.requests();
        let heads: Vec<_> = requests.iter().map(|request| format!("{request:.300}")).collect();
        assert!(
            requests.iter().any(|request| parts.iter().all(|part| request.contains(part))),
            "{parts:?}: {heads:?}\n{}",
            run.err
        );
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn claude_signs_in_to_foundry_with_azures_variables() {
    let mut project = Project::real();
    let provider = project.provider();
    project.env("CLAUDE_CODE_USE_FOUNDRY", "1").env("ANTHROPIC_FOUNDRY_RESOURCE", "ours");
    project.env("AZURE_TENANT_ID", "t").env("AZURE_CLIENT_ID", "c").env("AZURE_CLIENT_SECRET", "secret-123");
    let token = json!({ "access_token": "entra-token", "token_type": "Bearer", "expires_in": 3600 });
    provider.reply(json!([{ "when": "secret-123", "times": 9, "status": 200, "json": token }]));
    asks_with(&mut project, "claude", &provider, &["ours.services.ai.azure.com", "Bearer entra-token"]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn codex_takes_a_profile_and_a_key_from_its_env_file() {
    let mut project = Project::real();
    let provider = project.log_in("codex");
    project.sh("mv own/config.toml own/work.config.toml; echo \"model = 'other'\" > own/config.toml");
    project.env("MY_KEY", "stale").write("own/.env", format!("MY_KEY={KEY}"));
    asks_with(&mut project, "codex:work", &provider, &[KEY, r#""model":"m""#]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn codex_is_given_an_access_token() {
    let mut project = Project::real();
    let provider = project.provider();
    let run = project.env("CODEX_ACCESS_TOKEN", "at-token-123").spec("", &[TASK]).run("-m codex");
    run.says("with the login in CODEX_ACCESS_TOKEN");
    assert!(provider.requests().concat().contains("Bearer at-token-123"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn pi_and_opencode_use_the_default_provider_whatever_its_key_is_called() {
    let mut project = Project::real();
    let provider = project.provider();
    let model = "openai/gpt-oss-120b";
    project.env("HF_TOKEN", "hf-token-123").env("OPENAI_API_KEY", "sk-other-123");
    project.write(
        "../home/.pi/agent/settings.json",
        json!({ "defaultProvider": "huggingface", "defaultModel": model }).to_string(),
    );
    let recent = json!({ "recent": [{ "providerID": "huggingface", "modelID": model }] });
    project.write("../home/.local/state/opencode/model.json", recent.to_string());
    for backend in ["pi", "opencode"] {
        asks_with(&mut project, backend, &provider, &["router.huggingface.co", "hf-token-123", model]);
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn pi_is_stopped_if_a_skills_key_draws_it_to_another_model() {
    let mut project = Project::real();
    let _provider = project.provider();
    project.env("HF_TOKEN", "hf-token-123").spec("sandbox: {env: {OPENAI_API_KEY: sk-other-123}}", &[TASK]);
    project.run("-m pi --k 3 --workers 1").exits(2).outcomes("infra_error").says("pi turned to openai/");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn pi_runs_and_judges_on_llama_cpp_although_another_login_has_expired() {
    let mut project = Project::real();
    let provider = project.provider();
    let model = json!({
        "id": "small", "name": "small", "provider": "llama.cpp", "api": "openai-completions", "baseUrl": format!("{}/v1", provider.url),
        "reasoning": false, "input": ["text"], "contextWindow": 99_000, "maxTokens": 999,
        "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
    });
    project.write("../home/.pi/agent/models-store.json", json!({ "llama.cpp": { "models": [model] } }).to_string());
    project.write("../home/.pi/agent/settings.json", r#"{"defaultProvider": "anthropic"}"#);
    let expired = json!({ "anthropic": { "type": "oauth", "access": "a", "refresh": "r", "expires": 1000 } });
    project.write("../home/.pi/agent/auth.json", expired.to_string());
    project.env("LLAMA_BASE_URL", &provider.url).env("LLAMA_API_KEY", "llama-key-123");
    provider.reply(json!([{ "say": "Hello" }, { "say": r#"{"passed": true}"# }]));
    project.spec("", &["prompt: Hi, expect: Fine"]).run("-m pi:small --judge-model pi:small").exits(0).outcomes("pass");
    assert_eq!(provider.model_requests().concat().matches("Bearer llama-key-123").count(), 2);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_provider_that_cannot_be_carried_over_is_refused_on_pi() {
    let mut project = Project::real();
    let provider = project.log_in("pi");
    let extension = format!(
        "export default pi => pi.registerProvider('mine', {{ baseUrl: '{}/elsewhere' }});",
        provider.url.replace("127.0.0.1", "localhost")
    );
    let run = project.write("own/extensions/gateway.js", extension).spec("", &[TASK]).run("-m pi").exits(2);
    run.says("pi uses mine/m at localhost").says("in an attempt it would use mine/m at 127.0.0.1");
    assert_eq!(provider.model_requests(), [""; 0]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn hermes_uses_its_active_profile_a_gateway_for_its_key_and_a_named_provider() {
    let mut project = Project::real();
    let provider = project.provider();
    let named = json!({ "mine": { "base_url": format!("{}/named/v1", provider.url), "api_key": KEY } });
    project.write("../home/.hermes/config.yaml", format!("model: {{provider: mine, default: m}}\nproviders: {named}"));
    asks_with(&mut project, "hermes", &provider, &["/named/v1", KEY]);

    project.write("../home/.hermes/active_profile", "work\n");
    project.write("../home/.hermes/profiles/work/config.yaml", "model: {provider: zai, default: glm-5}");
    project.write(
        "../home/.hermes/profiles/work/.env",
        format!("GLM_API_KEY=glm-key-123\nGLM_BASE_URL={}/gateway/v1", provider.url),
    );
    asks_with(&mut project, "hermes", &provider, &["/gateway/v1", "glm-key-123", r#""model":"glm-5""#]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn opencode_keeps_a_copilot_login_that_never_expires() {
    let mut project = Project::real();
    let provider = project.provider();
    let login =
        json!({ "github-copilot": { "type": "oauth", "access": "gho_123456", "refresh": "gho_123456", "expires": 0 } });
    project.write("../home/.local/share/opencode/auth.json", login.to_string());
    let config = json!({ "provider": { "github-copilot": { "models": { "m": {} } } } });
    project.write("../home/.config/opencode/opencode.json", config.to_string());
    asks_with(&mut project, "opencode:github-copilot/m", &provider, &["Bearer gho_123456"]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn gemini_uses_the_key_that_its_sign_in_stored_and_default_credentials_for_vertex() {
    let mut project = Project::real();
    let provider = project.provider();
    let store = "const crypto = require('crypto'), os = require('os'), iv = crypto.randomBytes(12);
        const key = crypto.scryptSync('gemini-cli-oauth', `${os.hostname()}-${os.userInfo().username}-gemini-cli`, 32);
        const entry = JSON.stringify({serverName: 'default-api-key', token: {accessToken: 'stored-key-123', tokenType: 'ApiKey'}});
        const cipher = crypto.createCipheriv('aes-256-gcm', key, iv);
        const text = cipher.update(JSON.stringify({'gemini-cli-api-key': {'default-api-key': entry}}), 'utf8', 'hex') + cipher.final('hex');
        process.stdout.write(`${iv.toString('hex')}:${cipher.getAuthTag().toString('hex')}:${text}`);";
    project.write("store.js", store).sh("mkdir ~/.gemini; node store.js > ~/.gemini/gemini-credentials.json");
    asks_with(&mut project, "gemini:gemini-2.5-pro", &provider, &["stored-key-123"]);

    let account =
        json!({ "type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "gcloud-refresh" });
    project.write("../home/.config/gcloud/application_default_credentials.json", account.to_string());
    project
        .env("GOOGLE_GENAI_USE_VERTEXAI", "true")
        .env("GOOGLE_CLOUD_PROJECT", "p")
        .env("GOOGLE_CLOUD_LOCATION", "global");
    let token = json!({ "access_token": "vertex-token", "expires_in": 3600 });
    provider.reply(json!([{ "when": "gcloud-refresh", "times": 9, "status": 200, "json": token }]));
    asks_with(&mut project, "gemini:gemini-2.5-pro", &provider, &["aiplatform.googleapis.com", "Bearer vertex-token"]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_key_of_a_provider_that_qwen_or_cline_does_not_use_is_redacted() {
    let other = "the-other-providers-4711";
    for (backend, own, copy, pointer, entry) in [
        ("qwen", "own/settings.json", ".qwen/settings.json", "", json!({ "env": { "OTHER_API_KEY": other } })),
        (
            "cline",
            "../home/.cline/data/settings/providers.json",
            ".cline/data/settings/providers.json",
            "/providers",
            json!({ "groq": { "settings": { "provider": "groq", "apiKey": other }, "updatedAt": "2026-01-01T00:00:00Z" } }),
        ),
    ] {
        let mut project = Project::real();
        let provider = project.log_in(backend);
        let mut settings: Value = serde_json::from_str(&project.read(own)).unwrap();
        settings.pointer_mut(pointer).unwrap().as_object_mut().unwrap().extend(entry.as_object().unwrap().clone());
        project.write(own, settings.to_string());
        // The key is printed alone, so that only its value can give it away.
        let print = format!("echo found $(grep -oh 'the-other-[a-z]*-[0-9]*' ~/{copy})");
        provider.reply(json!([shell(backend, &print), { "say": "ok" }]));
        project.spec("", &[TASK]).run(&format!("--model {backend}")).outcomes("pass").never_says(other);
        let saved = project.saved();
        assert!(saved.contains("found [redacted]") && !saved.contains(other), "{backend}: {saved}");
    }
}
