//! `mocks:` in a spec. The conformance suite has each real CLI call one.

use serde_json::{Value, json};

use crate::git::COMMIT;
use crate::harness::{Project, column};

#[test]
fn the_server_answers_with_what_the_spec_says() {
    let mut project = Project::new();
    let calls = [json!({"port": "dover"}), json!({"port": "calais"}), json!({"port": 3})].map(|input| {
        json!({"id": 1, "method": "tools/call", "params": {"name": "lookup", "arguments": input}}).to_string()
    });
    project.write("../bin/requests", format!("{{\"method\":\"notifications/initialized\"}}\n{}\n", calls.join("\n")));
    project
        .write("tables/dover.txt", "noon")
        .write("../bin/serve", "caliper __mock ~/.mcp-answers/0.json <$STATE/requests >$STATE/replies");
    let mocks = "mocks: {tides: {lookup: {result: '{{input.port}}: {{file:tables/{input.port}.txt}}', expect: {port: string}}}}";
    project.spec(mocks, &["prompt: . $STATE/serve, checks: [output: ok]"]).run("");
    let replies: Value =
        project.read("../bin/replies").lines().map(|line| line.parse::<Value>().unwrap()["result"].clone()).collect();
    assert_eq!(column(&replies, "isError"), json!([false, true, true]));
    assert_eq!(replies[0]["content"][0]["text"], "dover: noon");
    assert_eq!(replies[1]["content"][0]["text"], "the mock has no file tables/calais.txt");
}

#[test]
fn a_call_that_a_mock_does_not_expect_fails_the_attempt() {
    let mut project = Project::new();
    let task = |port: &str| {
        let check = r#"{output: '"output":"noon","verdict":"ok"', in: mock_calls}"#;
        format!(
            "prompt: 'tool mcp__tides__lookup $(cat {port}); say good', files: [{port}], checks: [{check}], expect: Fine."
        )
    };
    project.write("dover", r#"{"port":"dover"}"#).write("bern", r#"{"port":"bern"}"#);
    project.spec(
        "mocks: {tides: {lookup: {result: noon, expect: {port: [dover, calais]}}}}",
        &[&task("dover"), &task("bern")],
    );
    project.run("").exits(0).outcomes("pass | task_fail");
    assert_eq!(project.calls(), (2, 1));
    project.caliper("report t --verbose").prints("the mock expects `port` to be dover or calais, and it is \"bern\"");

    project.spec("mocks: {tides: {lookup: noon}}", &["prompt: shell cat .mcp-answers/0.json, checks: [output: ok]"]);
    project.run("").outcomes("cheat");
    project.spec("mocks: {tides: {lookup: one}}", &[&task("dover")]).run("--reuse").outcomes("task_fail");
    project.write("m/tides/lookup.md", "---\ntype: agent\n---\nMake it up.").spec("mocks: m", &[&task("dover")]);
    project.run("").outcomes("infra_error").prints("whose mock a model would have to play");
}

#[test]
fn a_mock_takes_only_the_files_that_it_can_name_and_none_is_installed_with_a_skill() {
    let mut project = Project::new();
    project
        .write("dover.txt", "noon")
        .write("notes.md", "gold")
        .write(".env", "TOKEN=gold")
        .write("deep/a.txt", "gold");
    project.write("greeter/mocks/radio/call.md", "Static.").write("greeter/earlier.jsonl", "{}");
    let prompt = "'say $(grep -c gold ~/.mcp-answers/1.json) $(ls ~/.claude/skills/greeter)'";
    let task =
        format!("prompt: {prompt}, claude_code: {{history_file: greeter/earlier.jsonl}}, checks: [output: gold]");
    let mocks = "mocks: [greeter/mocks, {tides: {a: '{{file:{input.port}.txt}}', b: '{{file:.{input.a}}} {{file:t.{input.b}}}'}}]";
    project.spec(&format!("skills: [greeter]\n{mocks}"), &[&task]);
    assert_eq!(project.run("").each("output"), json!([["0 SKILL.md"]]));

    project.sh(&format!("git init -q .; {COMMIT}"));
    project.write("notes.md", "silver").table("--changed HEAD --dry-run").says("Nothing has changed");
    project.write("dover.txt", "one").table("--changed HEAD --dry-run").says("1 of 1 spec changed");
}

#[test]
fn the_server_refuses_as_the_protocol_says() {
    let mut project = Project::new();
    let requests = [
        r#"{"id": 1, "method": "initialize", "params": {"protocolVersion": "2099-01-01"}}"#,
        r#"{"id": 2, "method": "initialize", "params": {"protocolVersion": "2024-11-05"}}"#,
        r#"{"id": 3, "method": "tools/call", "params": {"name": "absent"}}"#,
        r#"{"id": 4, "method": "resources/list"}"#,
        r#"{"id": 5}"#,
        "",
        r#"{"id": 6, "meth"#,
    ];
    project.write("requests", requests.join("\n")).write("tools.json", "{}");
    let gist = |line: &str| {
        let reply: Value = line.parse().unwrap();
        format!("{} {}", reply["id"], reply["result"].get("protocolVersion").unwrap_or(&reply["error"]["code"]))
    };
    let replies: Vec<_> = project.sh("caliper __mock tools.json <requests").lines().map(gist).collect();
    assert_eq!(replies, ["1 \"2025-11-25\"", "2 \"2024-11-05\"", "3 -32602", "4 -32601", "5 -32600", "null -32700"]);

    project.spec("mocks: {tides: {lookup: {result: x, input_schema: {properties: {}}}}}", &["prompt: x, expect: y"]);
    project.caliper("validate t.eval.yaml").exits(1).says("the schema of the mock `lookup` lacks `type: object`");
}

#[test]
fn a_check_of_a_tool_that_no_server_has_gives_no_verdict() {
    let mut project = Project::new();
    let tasks = ["gauge/read", "gauge/raed", "gague/read"]
        .map(|tool| format!("prompt: 'true', checks: [not: {{tool: {tool}}}]"));
    project.spec("mocks: {gauge: {read: x}}", &tasks.each_ref().map(String::as_str));
    project.run("").says("has no tool `gauge/raed`").outcomes("pass | judge_error | judge_error");
    project.run("--ablate mcp:gauge").outcomes("pass | judge_error | judge_error");
}
