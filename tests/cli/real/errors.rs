//! A provider's errors are retried, stop the run or make one attempt unusable. A limit that the agent runs into fails it.

use serde_json::{Value, json};

use super::provider::{error, shell};
use crate::harness::Project;

const TASK: &str = "prompt: Hi, checks: [output: ok]";

pub fn three_server_errors_cost_no_attempt(backend: &str) {
    let mut project = Project::real();
    let provider = project.log_in(backend);
    let mut broken = error(500, "oops", 2);
    broken["headers"] = json!({ "retry-after": "1" });
    provider.reply(json!([{ "drop": true }, broken]));
    let run = project.spec("", &[TASK]).run(&format!("--model {backend}")).exits(0).outcomes("pass");
    assert_eq!(run.each("retries"), json!([[0]]));
}

pub fn an_unknown_refusal_is_unusable_and_stops_the_run_once_it_repeats(backend: &str) {
    let mut project = Project::real();
    // Mistral Vibe reports any 403 as a wrong key.
    let status = if backend == "vibe" { 400 } else { 403 };
    project.spec("", &[TASK]).script(&format!("agent: [steps: [{{fail: {status}, message: Your input was flagged}}]]"));
    let run = project.rehearse(&format!("--model {backend} --k 9 --workers 1")).exits(2);
    let run = run.outcomes("infra_error infra_error infra_error").says("3 calls in a row ended in the same error");
    run.says("Your input was flagged").never_says("not logged in");
}

pub fn a_reply_that_is_cut_off_fails(backend: &str) {
    let mut project = Project::real();
    let provider = project.log_in(backend);
    provider.reply(json!([{ "say": "ok, but", "finish": "length", "times": 99 }]));
    let run = project.spec("", &[TASK]).run(&format!("--model {backend}")).exits(0);
    if backend == "qwen" {
        // It asks for the rest a few times, and then ends its turn as if it had finished. All that it said is graded.
        return assert_eq!(run.each("output"), json!([["ok, but".repeat(5)]]));
    }
    assert_eq!(
        run.outcomes("task_fail").each("limit_reached"),
        json!([["the reply was cut off by the model's output limit"]])
    );
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn an_answer_that_claude_hermes_or_copilot_has_continued_is_graded_whole() {
    for backend in ["claude", "hermes", "copilot"] {
        let mut project = Project::real();
        let provider = project.log_in(backend);
        provider.reply(json!([{ "say": "The begin", "finish": "length" }, { "say": "ning is ok" }]));
        let run = project.spec("", &[TASK]).run(&format!("--model {backend}")).exits(0);
        assert_eq!(run.each("output"), json!([["The beginning is ok"]]));
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_throttle_on_a_claude_subscription_is_not_its_usage_limit() {
    let mut project = Project::real();
    let provider = project.provider();
    let login = json!({ "accessToken": "access-123", "scopes": ["user:inference"], "subscriptionType": "max" });
    project.write("../home/.claude/.credentials.json", json!({ "claudeAiOauth": login }).to_string());
    project.env("CLAUDE_CODE_MAX_RETRIES", "2").spec("", &[TASK]);
    provider.reply(json!([error(429, "Rate limited", 3)]));
    assert_eq!(project.run("").exits(0).outcomes("pass").each("retries"), json!([[1]]));

    let mut limit = error(429, "Rate limited", 99);
    limit["headers"] = json!({
        "anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-representative-claim": "five_hour",
    });
    provider.reply(json!([limit]));
    project.run("").exits(2).says("out of quota");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn an_error_in_a_subagent_of_claude_opencode_or_copilot_counts_as_the_agents_own() {
    for (backend, tool, mut input) in [
        ("claude", "Agent", json!({ "subagent_type": "general-purpose" })),
        ("opencode", "task", json!({ "subagent_type": "general" })),
        ("copilot", "task", json!({ "agent_type": "general-purpose", "name": "n" })),
    ] {
        let mut project = Project::real();
        (input["description"], input["prompt"]) = (json!("d"), json!("p"));
        let call = json!({ "call": [tool, input] });
        let provider = project.log_in(backend);
        provider.reply(json!([call, error(402, "Pay first", 1)]));
        let run = project.spec("", &[TASK]).run(&format!("--model {backend}")).exits(2);
        run.outcomes("infra_error").says("out of quota: a subagent failed");
    }
}

fn google_throttle(message: &str) -> Value {
    let reason = json!({
        "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "RATE_LIMIT_EXCEEDED", "domain": "cloudcode-pa.googleapis.com",
    });
    json!({ "status": 429, "json": { "error": { "code": 429, "message": message, "details": [reason] } } })
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn googles_throttles_are_retried_on_pi_and_gemini() {
    let mut project = Project::real();
    let provider = project.provider();
    project.env("GEMINI_API_KEY", "key-123456").spec("", &[TASK]);
    project.write("../home/.pi/agent/settings.json", r#"{"retry": {"enabled": false}}"#);
    project.write("../home/.gemini/settings.json", r#"{"general": {"maxAttempts": 1}}"#);
    for (engine, message) in [
        ("pi:google/gemini-2.5-pro", "You exceeded your current quota, please check your plan."),
        ("gemini:gemini-2.5-pro", "You have exhausted your capacity on this model. Your quota will reset after 2s."),
    ] {
        provider.reply(json!([google_throttle(message)]));
        let run = project.run(&format!("--model {engine}")).exits(0).outcomes("pass");
        assert_eq!(run.each("retries"), json!([[1]]), "{engine}");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_cli_that_waits_out_a_throttle_in_silence_has_not_timed_out_on_opencode_or_hermes() {
    let mut project = Project::real();
    project.spec("", &[TASK]);
    for backend in ["opencode", "hermes"] {
        let provider = project.log_in(backend);
        let mut throttle = error(429, "Slow down", 1);
        throttle["headers"] = json!({ "retry-after": "100" });
        provider.reply(json!([shell(backend, "ls"), throttle]));
        let run = project.run(&format!("--model {backend} --timeout 45")).exits(0).outcomes("pass");
        assert_eq!(run.each("retries"), json!([[1]]), "{backend}");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn geminis_own_reasons_for_ending_a_turn_are_given() {
    let mut project = Project::real();
    let provider = project.log_in("gemini");
    let again = json!({ "call": ["list_directory", { "dir_path": "." }], "when": "Go round", "times": 99 });
    provider.reply(json!([again, { "say": "", "finish": "SAFETY", "times": 99 }]));
    let run = project.spec("", &[TASK, "prompt: Go round, assert: pass"]).run("--model gemini").exits(0);
    let run = run.outcomes("infra_error | task_fail");
    assert!(run.each("assert_evidence")[0].to_string().contains("safety"));
    assert!(run.each("limit_reached")[1].to_string().contains("Loop detected"));
}

pub fn a_context_that_the_agent_has_filled_fails(backend: &str) {
    let mut project = Project::real();
    let provider = project.log_in(backend);
    let mut replies: Vec<_> = (0..4).map(|number| shell(backend, &format!("echo {number}"))).collect();
    replies.push(error(400, "prompt is too long: 300000 tokens > 200000 maximum", 99));
    provider.reply(replies.into());
    project.spec("", &[TASK]).run(&format!("--model {backend}")).exits(0).outcomes("task_fail");
}
