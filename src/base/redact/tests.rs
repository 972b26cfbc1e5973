use std::path::Path;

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

const RANDOM: &str = "q7Zp2LmX9vTb4KsW8nRd";
const COMMIT: &str = "3f786850e387550fdab836ed7e6dc881de23001b";

fn found_in(name: &str, text: &str) -> Vec<String> {
    let redactor = Redactor::default();
    redactor.scan_contents(Path::new(name), text.replace("RANDOM", RANDOM).replace("COMMIT", COMMIT).as_bytes());
    redactor.secrets().values.iter().map(|secret| secret.replace(RANDOM, "RANDOM").replace(COMMIT, "COMMIT")).collect()
}

#[test]
fn credentials_are_found_in_files_of_any_syntax() {
    for (name, text, secret) in [
        (".env", "\u{feff}DB_PASS='hunter-two' # ours\r\nMODE=production\r\n", "hunter-two"),
        (".env", "export DB_PASSWORD=letmein\nURL=mysql://dana:letmein@db/shop", "letmein"),
        (".env", "PASSPHRASE=correct horse battery", "correct horse battery"),
        (".dev.vars", "STRIPE=RANDOM\nGIT_SHA=COMMIT\nMODEL=claude-sonnet-4-5-20250929", "RANDOM"),
        ("secrets.yaml", "mail:\n  smtp: RANDOM\n  host: mail.example", "RANDOM"),
        ("terraform.tfvars", "db_password = \"swordfish\"\nregion = \"eu-west-1\"", "swordfish"),
        ("token.json", r#"{"token": "abc-123", "scopes": ["calendar"]}"#, "abc-123"),
        ("token.txt", "COMMIT\n", "COMMIT"),
        (".netrc", "machine a.example login dana password hunter22", "hunter22"),
        (".npmrc", "//registry.example/:_authToken=abc-12345", "abc-12345"),
        (".pgpass", "db:5432:shop:dana:hunter22", "hunter22"),
        ("config.json", r#"{"service":{"apiKey":"plain-but-real","key":"revenue"}}"#, "plain-but-real"),
        ("config.json", r#"{"token": "tok-12345678", "tokenizer": "cl100k_base"}"#, "tok-12345678"),
        ("config.json", r#"{"headers": {"Authorization": "Bearer abc.def-123"}}"#, "abc.def-123"),
        ("config.yaml", "client_secret: >-\n  abc-12345\nname: shop", "abc-12345"),
        ("settings.xml", "<server><password>hunter22</password></server>", "hunter22"),
        ("config", "[remote \"origin\"]\n\turl = https://tok12345678@a.example/x.git", "tok12345678"),
        ("config", "url = https://RANDOM:x-oauth-basic@a.example/x.git", "RANDOM"),
        ("run.sh", "curl 'https://a.example/?api_key=abc12345678&page=2'", "abc12345678"),
        ("run.sh", "tool --token abc12345678 --verbose", "abc12345678"),
        ("app.py", "PASSWORD = \"swordfish\"\npassword = read_password()", "swordfish"),
        ("log.jsonl", r#"{"text": "{\"api_key\": \"abc12345678\"}"}"#, "abc12345678"),
        ("notes.md", "Ours is ghp_RANDOM.", "ghp_RANDOM"),
        ("a.md", "-----BEGIN RSA PRIVATE KEY-----\nRANDOM\n-----END RSA PRIVATE KEY-----", "RANDOM"),
    ] {
        assert_eq!(found_in(name, text), [secret], "{name}: {text}");
    }
    assert_eq!(found_in("a.md", "https://dana:p%40ss-w0rd@a.example"), ["p%40ss-w0rd", "p@ss-w0rd"]);
    assert_eq!(found_in("a.json", r#"{"password": "ab\"cd-123"}"#), [r#"ab"cd-123"#, r#"ab\"cd-123"#]);
}

#[test]
fn ordinary_values_are_not_taken_for_credentials() {
    for (name, text) in [
        (
            "a.json",
            r#"{"key": "revenue", "primary_key": "customer_id", "keywords": "quarterly", "max_tokens": 128000}"#,
        ),
        ("a.json", r#"{"key": "RANDOM", "row_key": "RANDOM", "customer_key": "cust00012345", "token": "blue-500"}"#),
        ("a.json", r#"{"tokenizer": "cl100k_base", "eos_token": "<|endoftext|>", "api_key_env": "SERVICE_KEY"}"#),
        ("a.json", r#"{"api_key": "your-api-key-here", "secret": "${SECRET}", "apiKey": "OPENAI_API_KEY"}"#),
        ("de.json", r#"{"password": "Kennwort", "forgot_password": "Forgot your password?"}"#),
        ("package.json", r#"{"registry-auth-token": "^5.0.2", "parse-passwd": "~1.0.0-beta.1"}"#),
        (
            "package-lock.json",
            r#"{"js-tokens": {"integrity": "sha512-RANDOM==", "resolved": "git://a.example#COMMIT"}}"#,
        ),
        ("manifest.json", r#"{"auth": "COMMIT", "src/token.js": "COMMIT"}"#),
        (
            "bundle.js",
            r#"a={password:"current-password",token:e.base64url,auth:"COMMIT",apiKey:t.apiKey,key:"Escape"}"#,
        ),
        ("schema.yaml", "password: string\napi_key: !ENV ${KEY}\nsecret: true\nprivate_key: ./keys/id"),
        ("SKILL.md", "The password: whatever they chose.\nexport API_KEY=sk-...\nhttps://user:password@host/"),
        ("SKILL.md", "See task-RANDOM, git@host:a/b, ssh://deployer@host and AKIAIOSFODNN7EXAMPLE."),
        (
            ".env",
            "PGPASSWORD=postgres\nAPI_KEY=your-api-key-here\nTOKEN=${VAR}\nPARTITION_KEY=customer\nKEYMAP=colemak",
        ),
        (".env", "DB_USER=inventory\nDB_PASSWORD=inventory\nURL=postgres://inventory:inventory@db\nGIT_SHA=COMMIT"),
        ("ca.pem", "-----BEGIN CERTIFICATE-----\nRANDOM\n-----END CERTIFICATE-----"),
        (".git/refs/heads/auth", "COMMIT\n"),
        (".git/logs/HEAD", "COMMIT Dana 1 +0000\tcommit: password: validate its length"),
        ("notes.txt", "Ask for the password: customers forget it."),
        (".last-build", "COMMIT\n"),
    ] {
        assert_eq!(found_in(name, text), [""; 0], "{name}: {text}");
    }
}

#[test]
fn a_whole_environment_gives_only_its_credentials() {
    let variables = [
        ("GITHUB_TOKEN", "dummy-github-token", "[redacted]"),
        ("NPM_TOKEN", "my-secret-token", "[redacted]"),
        ("PGPASSWORD", "hunter22", "[redacted]"),
        ("AWS_SECRET_ACCESS_KEY", "/q7Zp2LmX9vTb4KsW8nRd", "[redacted]"),
        ("STRIPE_KEY_2", "abc12345678", "[redacted]"),
        ("DATABASE_URL", "postgres://dana:s3cr3t-x@db/shop", "postgres://dana:[redacted]@db/shop"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=k-424242,team=shop", "api-key=[redacted],team=shop"),
        ("MYSQL_PASSWORD", "mysql", "mysql"),
        ("KEYMAP", "us-intl", "us-intl"),
        ("PASSWORD_STORE_DIR", "/srv/passwords", "/srv/passwords"),
        ("PWD", "/srv/project", "/srv/project"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-XXXX1234/agent.1234", "/tmp/ssh-XXXX1234/agent.1234"),
        ("GITHUB_SHA", COMMIT, COMMIT),
        ("MAX_TOKEN", "12800000", "12800000"),
        ("TOKENIZERS_PARALLELISM", "disabled", "disabled"),
        ("GIT_AUTHOR_NAME", "dana20240101", "dana20240101"),
    ];
    let redactor = Redactor::default();
    redactor.scan_variables(variables.map(|(name, value, _)| (name, value)));
    assert_eq!(variables.map(|(_, value, _)| redactor.cleaned(value)), variables.map(|(.., cleaned)| cleaned));
}

#[test]
fn secrets_that_overlap_leave_no_part_behind() {
    let redactor = Redactor::default();
    ["abc-123", "123-xyz", "abc-123-long"].iter().for_each(|secret| redactor.learn(secret));
    assert_eq!(
        redactor.cleaned("abc-123-xyz abc-123-long abc-123abc-123"),
        "[redacted] [redacted] [redacted][redacted]"
    );
}

#[test]
fn a_password_on_a_command_line_in_a_log_is_found() {
    for command in [
        "mysql -h db -u root -pSECRET shop",
        "curl -s -u admin:SECRET https://a.example",
        "curl --user 'admin:SECRET' https://a.example",
        "sshpass -p 'SECRET' ssh host",
        "docker login -u me -p SECRET registry",
        "redis-cli -a SECRET ping",
        "machine a.example login bob password SECRET",
        "cd db && PGPASSWORD=SECRET psql; ls",
        "PGPASSWORD=SECRET psql",
    ] {
        let (redactor, typed) = (Redactor::default(), command.replace("SECRET", "Tr0ub4dor"));
        redactor.scan_log(&typed, Context::Prose);
        assert_eq!(redactor.cleaned(typed), command.replace("SECRET", "[redacted]"));
    }
    let (redactor, plain) =
        (Redactor::default(), "mkdir -p source; docker run -p 8080:80 web; the password manager is broken");
    redactor.scan_log(plain, Context::Prose);
    assert_eq!(redactor.cleaned(plain), plain);
}
