//! A rehearsal reaches no provider, and an administrator's settings are never blamed on the skill.

use serde_json::json;

use super::provider::shell;
use crate::harness::{KEY, Project};

const TASK: &str = "prompt: Hi, checks: [output: ok]";

pub fn a_rehearsal_never_reaches_the_users_provider(backend: &str) {
    let mut project = Project::real();
    let provider = project.log_in(backend);
    // The task's own settings name the provider too.
    let settings = json!({ "env": { "ANTHROPIC_BASE_URL": provider.url, "HTTP_PROXY": provider.url } });
    project.write("rules/.claude/settings.json", settings.to_string()).script("");
    project.write("rules/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "vertex-ai"}}}"#);
    project.write("rules/.env", format!("GOOGLE_API_KEY={KEY}"));
    project.spec("user_customizations: true", &[&format!("{TASK}, files: ['rules:.']")]);
    project.rehearse(&format!("--model {backend}")).exits(0).outcomes("pass");
    assert_eq!(provider.model_requests(), [""; 0]);
}

pub fn a_managed_provider_refuses_a_rehearsal(backend: &str) {
    let mut project = Project::real();
    let provider = project.provider();
    let url = &provider.url;
    let (file, settings) = match backend {
        "claude" => (
            "claude-code/managed-settings.d/gateway.json",
            json!({ "env": { "ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": KEY } }).to_string(),
        ),
        "codex" => (
            "codex/managed_config.toml",
            format!("model_provider = 'ours'\n[model_providers.ours]\nname = 'ours'\nbase_url = '{url}'"),
        ),
        "hermes" => ("hermes/config.yaml", format!("model: {{base_url: '{url}', api_key: {KEY}}}")),
        "opencode" => ("opencode/opencode.json", json!({ "enabled_providers": ["anthropic"] }).to_string()),
        "gemini" => {
            ("gemini-cli/settings.json", json!({ "security": { "auth": { "enforcedType": "vertex-ai" } } }).to_string())
        }
        "copilot" => ("github-copilot/managed-settings.json", json!({ "forceLoginOrgs": ["ours"] }).to_string()),
        "qwen" => ("qwen-code/settings.json", json!({ "model": { "name": "ours" } }).to_string()),
        // The others have no managed settings in a file, and those of another CLI are nothing to them.
        _ => ("claude-code/managed-settings.json", json!({ "env": { "ANTHROPIC_BASE_URL": url } }).to_string()),
    };
    let run = project.manage(file, settings).spec("", &[TASK]).script("").rehearse(&format!("--model {backend}"));
    if ["pi", "cline", "vibe"].contains(&backend) {
        run.exits(0);
    } else {
        let may = if backend == "qwen" { "may " } else { "" };
        run.exits(2).says(&format!("cannot use the scripted model here: its managed settings {may}choose"));
    }
    assert_eq!(provider.model_requests(), [""; 0]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_managed_login_method_on_claude_is_named_and_other_settings_are_no_bar() {
    let mut project = Project::real();
    let provider = project.provider();
    let file = "claude-code/managed-settings.json";
    project.spec("", &[TASK]).script("").manage(file, r#"{"forceLoginMethod": "claudeai"}"#);
    project.rehearse("").exits(2).says("(forceLoginMethod)").never_says("unset");
    project.manage(file, r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1"}}"#);
    project.caliper("doctor greeter -m claude").exits(2).prints("(bedrock)");
    project.manage(file, json!({ "env": { "HTTP_PROXY": provider.url, "ANTHROPIC_MODEL": "sonnet" } }).to_string());
    project.rehearse("").exits(0).outcomes("pass");
    assert_eq!(provider.model_requests(), [""; 0]);
}

const WRITES: &str = "prompt: Hi, checks: [file: made]";

/// Where another mode is allowed, that is used. Where none is, the run stops.
pub fn a_ban_on_unattended_runs_is_never_the_skills_failure(backend: &str) {
    let mut project = Project::real();
    let provider = project.log_in(backend);
    provider.reply(json!([shell(backend, "touch made")]));
    let (file, settings) = match backend {
        "claude" => {
            ("claude-code/managed-settings.json", r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#)
        }
        "codex" => ("codex/requirements.toml", "allowed_sandbox_modes = ['read-only', 'workspace-write']"),
        "opencode" => ("opencode/opencode.json", r#"{"permission": {"bash": "ask"}}"#),
        "gemini" => ("gemini-cli/settings.json", r#"{"security": {"disableYoloMode": true}}"#),
        "copilot" => {
            ("github-copilot/managed-settings.json", r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#)
        }
        "qwen" => ("qwen-code/settings.json", r#"{"permissions": {"ask": ["Bash"]}}"#),
        // The others have no such setting.
        _ => ("hermes/config.yaml", "approvals: {mode: manual}"),
    };
    let run = project.manage(file, settings).spec("", &[WRITES]).run(&format!("--model {backend}"));
    if backend == "gemini" {
        run.exits(2).outcomes("infra_error").says("YOLO mode is disabled");
    } else {
        run.exits(0).outcomes("pass");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_failure_after_a_forbidden_call_is_unusable_on_each_cli_that_can_forbid_one() {
    let only_managed_rules =
        r#"{"allowManagedPermissionRulesOnly": true, "permissions": {"disableBypassPermissionsMode": "disable"}}"#;
    let no_git = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'git'\ndecision = 'deny'\npriority = 900";
    for (backend, file, settings, cause) in [
        ("claude", "claude-code/managed-settings.json", only_managed_rules, "managed settings"),
        (
            "claude",
            "claude-code/managed-settings.json",
            r#"{"permissions": {"deny": ["Bash(git:*)"]}}"#,
            "managed settings",
        ),
        ("codex", "codex/requirements.toml", "allowed_sandbox_modes = ['read-only']", "unable to write any file"),
        ("codex", "codex/requirements.toml", "allowed_approval_policies = ['on-request']", ".git is read-only"),
        ("opencode", "opencode/opencode.json", r#"{"permission": {"bash": {"git *": "deny"}}}"#, "managed settings"),
        ("gemini", "gemini-cli/policies/ours.toml", no_git, "managed policy"),
        (
            "copilot",
            "github-copilot/managed-settings.json",
            r#"{"permissions": {"deny": ["Shell(touch *)"]}}"#,
            "copilot's policy",
        ),
    ] {
        let mut project = Project::real();
        let provider = project.log_in(backend);
        provider.reply(json!([shell(backend, "git init && touch made")]));
        let run = project.manage(file, settings).spec("", &[WRITES]).run(&format!("--model {backend}"));
        run.exits(2).outcomes("infra_error").says(cause);
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_tasks_own_rule_is_no_policy_on_copilot_opencode_or_gemini() {
    let deny = json!({ "permissionDecision": "deny", "permissionDecisionReason": "No." });
    let hook =
        json!({ "version": 1, "hooks": { "preToolUse": [{ "type": "command", "bash": format!("echo '{deny}'") }] } });
    let no_git = json!({ "permission": { "bash": { "git *": "deny" } } });
    let only_ls = json!({ "tools": { "core": ["run_shell_command(ls)"] } });
    for (backend, managed, own, rule) in [
        ("copilot", "github-copilot/managed-settings.json", ".github/hooks/own.json", hook),
        ("opencode", "opencode/opencode.json", "opencode.json", no_git),
        ("gemini", "gemini-cli/settings.json", ".gemini/settings.json", only_ls),
    ] {
        let mut project = Project::real();
        let provider = project.log_in(backend);
        provider.reply(json!([shell(backend, "git init && touch made")]));
        project.manage(managed, "{}").write(&format!("rules/{own}"), rule.to_string());
        let run = project.spec("", &[&format!("{WRITES}, files: ['rules:.']")]).run(&format!("--model {backend}"));
        let said = run.exits(0).outcomes("task_fail").each("transcript").to_string().to_lowercase();
        assert!(said.contains("denied") || said.contains("a rule which prevents you"), "{said}");
    }
}

#[test]
#[ignore = "needs Gemini CLI and Copilot CLI"]
fn a_skill_that_the_user_has_disabled_stays_so_under_their_customizations() {
    let settings =
        [("gemini", r#"{"skills": {"disabled": ["retired"]}}"#), ("copilot", r#"{"disabledSkills": ["retired"]}"#)];
    for (backend, settings) in settings {
        let (mut project, home) = (Project::real(), format!("../home/.{backend}"));
        project.skill(&format!("{home}/skills/retired"), "Old.").skill(&format!("{home}/skills/favourite"), "New.");
        project.write(&format!("{home}/settings.json"), settings).spec("user_customizations: true", &[TASK]);
        project.script("").rehearse(&format!("-m {backend}")).exits(0);
        let request = &project.requests("agent")[0];
        assert!(request.contains("Use as a favourite") && !request.contains("Use as a retired"), "{backend}");
    }
}
