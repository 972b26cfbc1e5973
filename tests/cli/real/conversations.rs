//! Tasks of several turns, on the real CLIs.

use serde_json::json;

use crate::harness::{Project, column, items};

/// Replies, a simulated user on the same backend, checks held to a turn, and the judge.
pub fn the_interview_example_is_one_conversation(backend: &str) {
    let mut project = Project::real();
    project.copy("examples/interview").script("usage: {input: 100, output: 10}").sh("mv *.eval.yaml t.eval.yaml");
    // The user is asked as a judge is, which other tests do on every backend.
    let user = if super::SLOW.contains(&backend) { "claude" } else { backend };
    let run = project.rehearse(&format!("--model {backend} --judge-model claude --user-model {user}"));
    let run = run.exits(0).outcomes("pass");
    let log = &run.each("conversation")[0][0];
    assert_eq!(column(&log["turns"], "opened_by"), json!(["prompt", "reply", "user", "user"]));
    let counted = |tokens: u64| json!((backend != "cline").then_some(tokens));
    assert_eq!(column(&column(&log["turns"], "usage"), "total_tokens"), json!([220, 110, 110, 220].map(counted)));
    assert_eq!([&log["ended"], &log["user"]["usage"]["total_tokens"]], [&json!("user_stopped"), &counted(330)]);

    let [agent, user, judge] = ["agent", "user", "judge"].map(|role| project.requests(role).pop().unwrap());
    for said in ["Help me add export", "Which format", "CSV only.", "No new dependencies, please.", "Approved."] {
        assert!([&agent, &user, &judge].iter().all(|request| request.contains(said)), "{said}");
    }
    assert_eq!([&agent, &user, &judge].map(|request| request.contains("You approve a plan")), [false, true, false]);
    for hidden in ["builds nothing", "design-first", "CSV export with"] {
        assert!(!user.contains(hidden), "the user sees `{hidden}`");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_version_that_jumps_ahead_is_caught() {
    let mut project = Project::real();
    project.copy("examples/interview").sh("mv *.eval.yaml t.eval.yaml");
    let experiment = project.rehearse("--against hasty --k 4").exits(0).json();
    assert_eq!(experiment["comparisons"][0]["verdict"], "improved");
    project.caliper("report t.rehearsal@against").prints("in turn 1, write is not called");
}

/// A script's step that asks with Claude Code's own tool.
fn ask(question: &str) -> String {
    let options = "[{label: A, description: first}, {label: B, description: second}]";
    let question = format!("{{question: {question}, header: H, multiSelect: false, options: {options}}}");
    format!("{{tool: AskUserQuestion, input: {{questions: [{question}]}}}}")
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn claude_codes_questions_are_answered_by_the_replies_and_the_user() {
    let mut project = Project::real();
    project
        .script(&format!(
            "usage: {{input: 100, output: 10}}
agent:
  - {{turns: [1], steps: [{}]}}
  - {{turns: [2], steps: [{{write: .claude/x, text: x}}, {}]}}
  - {{steps: [{{write: made, text: x}}, {}]}}
user: [{{when: 'Where\\n- A: first', reply: On disk}}]",
            ask("Format"),
            ask("Where"),
            ask("More")
        ))
        .tasks(&[
            "prompt: Export, replies: [CSV], user: Knows where, checks: [{tool: AskUserQuestion, turn: 1}, \
             {output: Where, turn: 2}, {not: {file: made}, turn: 2}, {file: made}]",
            "prompt: Export, checks: [tool: AskUserQuestion]",
        ]);
    let run = project.rehearse("").outcomes("pass | judge_error").says("claude-code has no tool `AskUserQuestion`");
    let log = &run.each("conversation")[0][0];
    assert_eq!(column(&column(&log["turns"], "usage"), "total_tokens"), json!([110, 220, 220]));
    assert!(items(&log["turns"]).iter().all(|turn| turn["cost_usd"].as_f64() > Some(0.0)));
    let requests = project.requests("agent");
    let last = requests.iter().rfind(|request| request.contains("On disk")).unwrap();
    assert!(last.contains(r#"\"Format\"=\"CSV\""#) && last.contains(r#"\"Where\"=\"On disk\""#), "{last}");
    assert!(!last.contains(r#""name":"EnterPlanMode""#));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn an_answer_to_claude_codes_question_is_no_tool_call_and_outlasts_a_throttle() {
    let mut project = Project::real();
    let later = "{tries: [1], steps: [fail: 429]}, {steps: [load: greeter]}";
    project.env("CLAUDE_CODE_MAX_RETRIES", "0").tasks(&["prompt: Export, replies: [CSV], activates: [greeter]"]);
    project.script(&format!("agent: [{{turns: [1], steps: [{}]}}, {later}]", ask("Format")));
    let run = project.rehearse("--probe-steps 1").exits(0);
    assert_eq!([run.each("activation_passed"), run.each("retries")], [json!([[true]]), json!([[1]])]);
}
