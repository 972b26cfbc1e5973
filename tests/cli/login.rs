//! The user's login is used, never invalidated and never saved.

use serde_json::json;

use crate::harness::{KEY, Project};

fn stored_login(expires: u64) -> String {
    json!({ "claudeAiOauth": { "accessToken": "access-secret", "refreshToken": "refresh-secret", "expiresAt": expires } }).to_string()
}

const SHOW_LOGIN: &str = "prompt: cp $HOME/.claude/.credentials.json $STATE/copy, activates: []";

#[test]
fn a_copy_of_the_login_cannot_refresh() {
    let (mut project, login) = (Project::new(), stored_login(99_000_000_000_000));
    project.env("ANTHROPIC_API_KEY", "").write("../home/.claude/.credentials.json", &login).tasks(&[SHOW_LOGIN]);
    project.run("--keep-workspace").exits(0);
    let copy = project.read("../bin/copy");
    assert!(copy.contains("access-secret") && !copy.contains("refresh"), "{copy}");
    assert_eq!(project.read("../home/.claude/.credentials.json"), login);
    assert_eq!(project.sh("grep -rl access-secret $TMPDIR || true"), "");
}

#[test]
fn no_other_backend_gets_a_refresh_token() {
    let oauth = json!({ "type": "oauth", "access": "access-secret", "refresh": "refresh-secret" });
    let tokens = json!({ "access_token": "access-secret", "refresh_token": "refresh-secret" });
    for (backend, file, login) in [
        ("codex", ".codex/auth.json", json!({ "tokens": tokens })),
        ("pi", ".pi/agent/auth.json", json!({ "anthropic": oauth })),
        ("hermes", ".hermes/auth.json", json!({ "providers": { "nous": tokens } })),
        ("opencode", ".local/share/opencode/auth.json", json!({ "anthropic": oauth })),
        ("gemini", ".gemini/oauth_creds.json", tokens.clone()),
    ] {
        let mut project = Project::bare();
        project.executable(&format!("../bin/{backend}"), &format!("cp \"$HOME/{file}\" \"${{0%/*}}/copy\"; echo 1.0"));
        project.write("../home/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#);
        project.write(&format!("../home/{file}"), login.to_string()).spec("", &["prompt: Hi, activates: []"]);
        project.run(&format!("--model {backend}:anthropic/m")).outcomes("infra_error");
        let copy = project.read("../bin/copy");
        assert!(copy.contains("access-secret") && !copy.contains("refresh-secret"), "{backend}: {copy}");
    }
}

#[test]
fn an_expired_login_is_refused_before_the_first_attempt() {
    let mut project = Project::new();
    project
        .env("ANTHROPIC_API_KEY", "")
        .write("../home/.claude/.credentials.json", stored_login(1))
        .tasks(&[SHOW_LOGIN]);
    project.run("").exits(2).says("login expired");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn the_keychain_outranks_a_stale_file() {
    let mut project = Project::new();
    let security = format!("[ \"$3\" = 'Claude Code-credentials' ] && echo '{}'", stored_login(99_000_000_000_000));
    project.env("ANTHROPIC_API_KEY", "").write("../home/.claude/.credentials.json", stored_login(1));
    project.executable("../bin/security", &security).tasks(&[SHOW_LOGIN]).run("").exits(0);
    assert!(project.read("../bin/copy").contains("99000000000000"));
}

#[test]
fn keys_and_env_files_are_written_nowhere() {
    let mut project = Project::new();
    let leak = "shell $ANTHROPIC_API_KEY; echo $ANTHROPIC_API_KEY > out.txt; say $ANTHROPIC_API_KEY $(cat $HOME/.claude/skills/*/.env)";
    project.write("greeter/.env", "SERVICE_TOKEN=tok-12345678\n").tasks(&[
        &format!("prompt: '{leak}', expect: fine, cleanup: cat out.txt; false"),
        &format!(
            "prompt: '{leak}', assert: 'assert 0, open(\"out.txt\").read()', checks: [{{file: out.txt, matches: none}}]"
        ),
        "prompt: fail 500 $ANTHROPIC_API_KEY, activates: []",
    ]);
    let run = project.run("").exits(2);
    assert_eq!(run.each("output")[0], json!(["[redacted] SERVICE_TOKEN=[redacted]"]));
    assert_eq!(run.json()["skill_snapshots"][0]["files"][".env"]["content"], json!(null));
    for written in [run.both(), project.saved(), project.read("../bin/question")] {
        assert!(!written.contains(KEY) && !written.contains("tok-12345678"), "{written}");
    }
}

#[test]
fn a_rehearsal_forwards_no_credential_and_is_kept_apart() {
    let mut project = Project::new();
    project.env("CLAUDE_CODE_OAUTH_TOKEN", "oauth-secret").env("HTTPS_PROXY", "http://proxy-secret");
    project.tasks(&["prompt: env > $STATE/env, assert: pass"]).run("--rehearse").exits(0).prints("\"rehearsal\": true");
    let env = project.read("../bin/env");
    assert!(
        env.contains("ANTHROPIC_BASE_URL=http://127.0.0.1") && !env.contains(KEY) && !env.contains("secret"),
        "{env}"
    );
    project.caliper("report t").exits(1).says("write t.rehearsal");
    project.caliper("report t.rehearsal").prints("claude-code:scripted").prints("a assert the whole task passes");
}

#[test]
fn user_customizations_are_off_unless_asked_for_and_then_recorded() {
    let mut project = Project::new();
    project
        .skill("../home/.claude/skills/mine", "Mine.")
        .skill("../home/.claude/skills/greeter", "Stale.")
        .write("../home/.claude/CLAUDE.md", "Rules.");
    let task = "prompt: say $(cd $HOME/.claude; ls . skills), activates: []";
    assert_eq!(
        project.spec("skills: [greeter]", &[task]).run("").each("output"),
        json!([[".: skills skills: greeter"]])
    );
    let on = project.spec("skills: [greeter]\nuser_customizations: true", &[task]).run("--ablate greeter");
    assert_eq!(on.each("output"), json!([[".: CLAUDE.md skills skills: mine"]]));
    assert_eq!(on.json()["run"]["loaded_user_customizations"], json!(["rules:CLAUDE.md", "skill:mine"]));
    project.caliper("compare t@previous t").prints("user_customizations changed: off → on");
    assert_eq!(project.run("--no-user-customizations").json()["run"]["user_customizations"], false);
}

#[test]
fn secrets_of_any_name_are_redacted_and_that_sways_no_check() {
    let mut project = Project::new();
    let secrets = ["hunter-two", "abc$def-xyz", "ghp0123456789abcdefghij"];
    let [pass, key, random] = secrets;
    project
        .write("greeter/.env", format!("PARTITION_KEY=customer\nDB_PASS='{pass}' # ours\nAPI_KEY={key}\nGH={random}"));
    project.tasks(&["prompt: say $(cat $HOME/.claude/skills/greeter/.env), checks: [output: customer]"]);
    project.run("").exits(0).outcomes("pass");
    assert!(secrets.iter().all(|secret| !project.saved().contains(secret)), "{}", project.saved());
}

#[test]
fn a_rehearsed_turn_that_the_scripted_model_never_heard_is_the_last() {
    let mut project = Project::new();
    project.write("../bin/deaf", "").tasks(&["prompt: say hi, assert: pass"]);
    let run = project.run("--rehearse --k 8 --workers 8").exits(2);
    run.says("the scripted model never heard from claude-code").outcomes("infra_error");
    assert_eq!(project.calls(), (1, 0));
}

#[test]
fn the_keychain_is_read_as_macos_prints_it() {
    let mut project = Project::new();
    project.env("ANTHROPIC_API_KEY", "").env("USER", "dana");
    let item = hex::encode(stored_login(99_000_000_000_000).replace("access-secret", "accèss-secret"));
    let of_dana =
        format!("case \"$*\" in *credentials\\ -a\\ dana*) echo {item} ;; *) echo '{}' ;; esac", stored_login(1));
    project.executable("../bin/security", &of_dana).tasks(&[SHOW_LOGIN]).run("").exits(0).says("in the macOS Keychain");
    assert!(project.read("../bin/copy").contains("accèss-secret"));

    project.executable("../bin/security", "[ \"$3\" = 'Claude Code' ] || exit 44; echo sk-console-1");
    project.tasks(&["prompt: say $ANTHROPIC_API_KEY, checks: [output: sk-console]"]).run("").exits(0).outcomes("pass");

    project.executable("../bin/security", "echo User interaction is not allowed. >&2; exit 36");
    project.run("").exits(2).says("User interaction is not allowed").says("unlock-keychain");
}

#[test]
fn a_token_that_is_renewed_during_a_run_is_used_and_redacted() {
    let mut project = Project::new();
    let login = stored_login(99_000_000_000_000);
    project.env("ANTHROPIC_API_KEY", "").write("../home/.claude/.credentials.json", &login);
    project.write("../bin/renewed", login.replace("access-secret", "second-secret"));
    // The user's CLI renews the token while the first attempt runs, and the provider withdraws the old one.
    let renew = "cp $STATE/renewed $STATE/../home/.claude/.credentials.json; fail 401 revoked";
    project.tasks(&[&format!("prompt: 'say $(grep -o second-secret ~/.claude/.credentials.json) ; [ $answer ] || {{ {renew}; }}', assert: pass")]);
    let run = project.run("--k 2 --workers 1 --no-sandbox").exits(0).outcomes("pass pass").never_says("throttling");
    assert_eq!([run.each("retries"), run.each("output")], [json!([[1, 0]]), json!([["[redacted]", "[redacted]"]])]);
}

#[test]
fn one_line_names_the_engine_and_the_login_and_another_model_is_pointed_out() {
    let mut project = Project::new();
    project
        .env("ANTHROPIC_BASE_URL", "https://dana:hunter22@gateway.example/v1")
        .tasks(&["prompt: say good, expect: fine"]);
    let run = project
        .run("-m claude-sonnet-4-6 --no-sandbox")
        .exits(0)
        .says("was to use the model claude-sonnet-4-6, and stand-in answered");
    let login = "at gateway.example, with the login in ANTHROPIC_API_KEY";
    let line = format!(
        "using claude-code on claude-sonnet-4-6 {login}; the judge is claude-code on its default model {login}; not confined"
    );
    assert_eq!(run.err.lines().next(), Some(&*line));
}

#[test]
fn the_debug_log_has_each_command_its_exit_and_its_stderr_but_no_secret() {
    let mut project = Project::new();
    project.write("../home/.claude/settings.json", r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "stored-123"}}"#);
    project.tasks(&["prompt: echo refused $ANTHROPIC_API_KEY $ANTHROPIC_AUTH_TOKEN >&2; exit 7, assert: pass"]);
    project.run("").never_says("starts:");
    let run = project.env("CALIPER_LOG", "debug").run("").exits(2).never_says(KEY).never_says("stored-123");
    let run = run.says("starts: [ROOT]/bin/claude -p --output-format").says("variables: ANTHROPIC_API_KEY,");
    run.says("exited 7, with this on stderr: refused [redacted] [redacted]").outcomes("infra_error");
    project.write("../home/.claude/settings.json", r#"{"apiKeyHelper": "echo helped-123"}"#);
    project.env("ANTHROPIC_API_KEY", "").run("").says("with the login in apiKeyHelper").never_says("helped-123");
    project.env("CALIPER_LOG", "yes").run("").exits(2).says("set it to `debug`");
}

#[test]
fn a_clouds_stored_keys_are_redacted() {
    let mut project = Project::new();
    project
        .env("CLAUDE_CODE_USE_BEDROCK", "1")
        .write("../home/.aws/credentials", "[a]\naws_secret_access_key = hush-123");
    let run = project.tasks(&["prompt: say $(tail -1 ~/.aws/credentials), checks: [output: hush]"]).run("").exits(0);
    assert_eq!(run.outcomes("pass").each("output"), json!([["aws_secret_access_key = [redacted]"]]));
}
