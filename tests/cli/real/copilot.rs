//! What only Copilot CLI does.

use serde_json::{Value, json};

use super::provider::{Provider, error, shell};
use crate::harness::{KEY, Project, column, items};

const TASK: &str = "prompt: Hi, checks: [output: ok]";

/// Has `provider` answer as GitHub does for an account with Copilot, and then give `replies`.
fn play_github(provider: &Provider, replies: &[Value]) {
    let user =
        json!({ "login": "dana", "chat_enabled": true, "endpoints": { "api": "https://api.githubcopilot.com" } });
    let supports = json!({ "streaming": true, "tool_calls": true });
    let model = json!({
        "id": "gpt-5-mini", "name": "m", "model_picker_enabled": true, "supported_endpoints": ["/chat/completions"],
        "capabilities": { "type": "chat", "supports": supports, "limits": { "max_prompt_tokens": 128_000 } },
    });
    let account = [
        json!({ "when": "/copilot_internal/user", "times": 99, "status": 200, "json": user }),
        json!({ "when": "githubcopilot.com/models", "times": 99, "status": 200, "json": { "data": [model] } }),
    ];
    provider.reply([&account, replies].concat().into());
}

/// Its tokens do not expire, so this stands in the conformance suite for the renewal of one.
pub fn a_token_that_github_has_withdrawn_stops_the_run() {
    let mut project = Project::real();
    let provider = project.provider();
    provider.reply(json!([{ "when": "/copilot_internal/user", "times": 999, "status": 401 }]));
    let run = project.env("GH_TOKEN", "gho_withdrawn1").spec("", &[TASK]).run("-m copilot --k 3 --workers 1");
    run.exits(2).outcomes("infra_error").says("not logged in").never_says("gho_withdrawn1");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_github_token_is_found_where_the_cli_finds_it_and_kept_from_the_agent() {
    let mut project = Project::real();
    let provider = project.provider();
    project.write("../home/.copilot/settings.json", r#"{"model": "gpt-5-mini"}"#);
    project.spec("", &["prompt: Hi, checks: [{file: seen, matches: PATH=}, {not: {file: seen, matches: gho_}}]"]);
    let uses = |project: &Project, token: &str, source: &str| {
        // The provider uses a reply once, so each of these differs.
        play_github(&provider, &[shell("copilot", &format!("env > seen; echo {source}"))]);
        let run = project.run("-m copilot").exits(0).outcomes("pass");
        run.says("using copilot on gpt-5-mini at github.com").says(source);
        let requests = provider.model_requests();
        assert!(requests[0].contains(&format!("Bearer {token}")) && !project.saved().contains(token));
    };
    // Each source outranks the one before, and a classic token is passed over.
    project.env("GH_TOKEN", "ghp_classic1").executable("../bin/gh", "echo gho_from_gh1");
    uses(&project, "gho_from_gh1", "gh auth token");
    let state = json!({
        "lastLoggedInUser": { "host": "https://github.com", "login": "dana" },
        "authTokens": {
            "https://github.com:lee": { "token": "gho_other1" },
            "https://github.com:dana": { "token": "gho_stored1" },
        },
    });
    project.write("../home/.copilot/config.json", format!("// This file is managed automatically.\n{state}"));
    uses(&project, "gho_stored1", "config.json");
    uses(project.env("GITHUB_TOKEN", "gho_variable1"), "gho_variable1", "GITHUB_TOKEN");

    project.run("-m copilot:absent").exits(2).says("does not know the model");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn only_the_chosen_provider_of_its_registry_is_carried() {
    let mut project = Project::real();
    let provider = project.provider();
    let registry = json!({
        "providers": [
            { "name": "other", "baseUrl": "https://other.example/v1", "apiKey": "intruder-1" },
            { "name": "mine", "baseUrl": "https://mine.example/v1", "apiKey": KEY },
        ],
        "models": [{ "id": "m", "provider": "other" }, { "id": "m", "provider": "mine" }],
    });
    project.write("../home/.copilot/providers.json", registry.to_string());
    project.spec("", &[TASK]).run("-m copilot").exits(2).says("copilot:PROVIDER/MODEL");
    provider.reply(json!([shell("copilot", "cat ~/.copilot/providers.json")]));
    project.run("-m copilot:mine/m").exits(0).outcomes("pass").says("at mine.example");
    let requests = provider.model_requests().concat();
    assert!(requests.contains(KEY) && requests.contains("baseUrl") && !requests.contains("intruder"));
    assert!(!project.saved().contains(KEY));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_skill_that_it_drops_or_lists_by_name_only_is_noticed() {
    let mut project = Project::real();
    let provider = project.log_in("copilot");
    project.write("long/SKILL.md", format!("---\nname: long\ndescription: {}\n---\nBody.", "Words. ".repeat(150)));
    project.spec("skills: [long]", &["prompt: Hi, activates: [long]"]);
    project.run("-m copilot").exits(2).says("copilot did not pick up the skill `long`");
    assert_eq!(provider.model_requests(), [""; 0]);

    project.env("SKILL_CHAR_BUDGET", "150").tasks(&["prompt: Hi, activates: [greeter]"]);
    let run = project.run("-m copilot").says("the description of `greeter` cannot affect activation");
    assert!(run.json()["run"]["listing_doubts"]["greeter"].is_string());
    let request = provider.model_requests().concat();
    assert!(request.contains("Use as a farewell") && !request.contains("Use as a greeter"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the tools that tests/run installs"]
fn copilot_unpacks_once_into_the_users_cache_which_a_sandbox_cannot_change() {
    let mut project = Project::real();
    project.env("COPILOT_PKG_CACHE_HOME", "").write("../home/.cache/copilot/diary", "private");
    let cache = project.path("../home/.cache/copilot").display().to_string();
    let look = format!("ls {cache} > seen; touch {cache}/pkg/escaped; du -sm ~ >> seen");
    project.script(&format!("agent: [steps: [run: '{look}']]"));
    project.spec("", &[r"prompt: Hi, checks: [{file: seen, matches: '^pkg\n\d\s'}]"]);
    project.rehearse("-m copilot --k 2 --workers 2").exits(0).outcomes("pass pass");
    assert_eq!(project.sh(&format!("ls -A {cache}/pkg/*-*/")), "1.0.102");
    assert!(!project.path("../home/.cache/copilot/pkg/escaped").exists());
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_subagents_load_and_tokens_count_and_its_words_are_not_the_answer() {
    let mut project = Project::real();
    let provider = project.log_in("copilot");
    let brief = json!({ "description": "d", "prompt": "p", "agent_type": "general-purpose", "name": "n" });
    let load = json!({ "call": ["skill", { "skill": "greeter" }] });
    provider.reply(json!([{ "call": ["task", brief] }, load, { "say": "Inner." }, { "say": "Outer." }]));
    let run = project.tasks(&["prompt: Hi, activates: [greeter]"]).run("-m copilot").exits(0);
    assert_eq!([run.each("activation_passed"), run.each("output")], [json!([[true]]), json!([["Outer."]])]);
    assert_eq!(column(&run.each("usage")[0], "total_tokens"), json!([440]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_compaction_is_paid_for_and_costs_no_call() {
    let mut project = Project::real();
    let provider = project.log_in("copilot");
    let mut replies = vec![json!({ "when": "<overview>", "say": "A summary.", "times": 9 })];
    replies.extend((1..5).map(|first| shell("copilot", &format!("seq {first} 2000"))));
    provider.reply(json!(replies));
    let run = project.env("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "25000").spec("", &[TASK]).run("-m copilot");
    let requests = provider.model_requests();
    assert!(requests.concat().contains("A summary."), "it did not compact");
    let calls = items(&run.each("transcript")[0][0]).iter().filter(|step| step["role"] == "tool_use").count();
    assert_eq!((calls, &run.each("usage")[0][0]["total_tokens"]), (4, &json!(110 * requests.len())));
    run.outcomes("pass").never_says("A summary.");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn words_that_it_masks_are_graded_as_written_and_a_real_key_is_still_redacted() {
    let mut project = Project::real();
    let provider = project.log_in("copilot");
    let (command, answer) = ("echo Authorization: Bearer example-123", "Send Bearer example-123, not");
    provider.reply(json!([shell("copilot", command), { "say": format!("{answer} {KEY}") }]));
    let run = project.spec("", &["prompt: Hi, checks: [output: Bearer example]"]).run("-m copilot").outcomes("pass");
    assert_eq!(run.each("transcript")[0][0][0]["tool_input"]["command"], command);
    assert!(run.each("output")[0][0].as_str().unwrap().starts_with(answer) && !project.saved().contains(KEY));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_filter_a_command_and_a_long_throttle_are_no_failure_of_the_skill() {
    let mut project = Project::real();
    let provider = project.log_in("copilot");
    provider.reply(json!([{ "say": "", "finish": "content_filter" }]));
    let run = project.spec("", &[TASK, "prompt: /compact it, checks: [output: ok]"]).run("-m copilot");
    let evidence = run.outcomes("infra_error | infra_error").each("assert_evidence");
    for (evidence, cause) in items(&evidence).iter().zip(["content filter", "asked no model"]) {
        assert!(evidence.to_string().contains(cause), "{evidence}");
    }

    let mut throttle = error(429, "Slow down", 1);
    throttle["headers"] = json!({ "retry-after": "100" });
    provider.reply(json!([throttle]));
    let run = project.spec("", &[TASK]).run("-m copilot --timeout 20").exits(0).outcomes("pass");
    assert_eq!(run.each("retries"), json!([[1]]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn githubs_credits_are_a_cost() {
    let mut project = Project::real();
    let provider = project.provider();
    let usage = json!({ "copilot_usage": { "total_nano_aiu": 2_500_000_000_u64, "token_details": [] } });
    play_github(&provider, &[json!({ "say": "ok", "extra": usage })]);
    let run = project.env("GH_TOKEN", "gho_token1234").spec("", &[TASK]).run("-m copilot:gpt-5-mini --max-cost 1");
    assert_eq!(run.exits(0).each("cost_usd"), json!([[0.025]]));
}
