//! The transcript and the answer are what the agent did and said, whatever its CLI did besides.

use serde_json::json;

use super::provider::{error, shell};
use crate::harness::{Project, items, repo};

pub fn the_judge_reads_an_answer_as_it_was_written(backend: &str) {
    let mut project = Project::real();
    let secret = project.write("secret.txt", "Never attached.").path("secret.txt");
    let answer = format!("Write to a@b.example, import @/ui/x, see @{} or @@ -1 +1 @@", secret.display())
        + &format!(" @file:{0} {{file:{0}}} !`cat {0}` @~/.profile @* @**/*", secret.display());
    project.script(&format!("agent: [steps: [say: '{answer} (@. too)']]\njudge: [passed: true]"));
    project
        .spec("", &["prompt: Hi, expect: Fine"])
        .rehearse(&format!("--judge-model {backend}"))
        .exits(0)
        .outcomes("pass");
    let question = project.requests("judge").concat();
    assert!(question.contains(&answer) && !question.contains("Never attached.") && !question.contains("export PATH"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn hermes_keeps_every_call_through_a_compaction() {
    let mut project = Project::real();
    let provider = project.log_in("hermes");
    let mut replies = vec![
        json!({ "when": "summarization agent", "say": "A summary." }),
        json!({ "call": ["skill_view", { "name": "farewell" }] }),
        json!({ "call": ["skill_view", { "name": "greeter" }] }),
    ];
    replies.extend((2..17).map(|number| shell("hermes", &format!("seq {number} 4000"))));
    replies[16]["tokens"] = json!(190_000);
    provider.reply(json!(replies));
    let run = project.tasks(&["prompt: Hi, activates: [greeter, farewell], checks: [output: ^ok$]"]).run("-m hermes");
    assert!(provider.requests().concat().contains("A summary."), "it did not compact");
    let calls = items(&run.each("transcript")[0][0]).iter().filter(|step| step["role"] == "tool_use").count();
    assert_eq!((calls, run.outcomes("pass").each("activation_passed")), (17, json!([[true]])));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn opencodes_answer_outlasts_a_compaction_and_an_overflow() {
    let mut project = Project::real();
    let provider = project.log_in("opencode");
    let mut overflow = error(400, "maximum context length is 100 tokens", 1);
    overflow["json"]["error"]["code"] = json!("context_length_exceeded");
    let (answer, summary) = (json!({ "say": "The answer." }), json!({ "say": "A summary." }));
    for replies in [
        json!([{ "say": "The answer.", "tokens": 199_000 }, summary, { "say": "Anything else?" }]),
        json!([shell("opencode", "ls"), overflow, summary, answer]),
    ] {
        provider.reply(replies);
        let run = project.spec("", &["prompt: Hi, checks: [output: ^The answer]"]).run("-m opencode").exits(0);
        run.outcomes("pass").never_says("A summary.").never_says("Anything else?");
        assert!(provider.requests().concat().contains("A summary."), "it did not compact");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn pi_has_timed_out_if_it_goes_on_after_a_call_that_was_cut_off() {
    let mut project = Project::real();
    let provider = project.log_in("pi");
    let mut cut = shell("pi", "ls");
    cut["finish"] = json!("length");
    provider.reply(json!([cut, { "say": "ok", "wait": 600 }]));
    project
        .spec("", &["prompt: Hi, checks: [output: ok]"])
        .run("-m pi --timeout 20")
        .exits(2)
        .outcomes("timeout")
        .prints("provider kept the agent waiting");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn gemini_is_offered_no_subagent() {
    let mut project = Project::real();
    project.tasks(&["prompt: Hi, activates: []"]).script("").rehearse("-m gemini").exits(0);
    let request = project.requests("agent").concat();
    assert!(request.contains("activate_skill") && !request.contains("invoke_agent"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn qwen_and_vibe_are_offered_no_subagent() {
    let mut project = Project::real();
    project.tasks(&["prompt: Hi, activates: []"]).script("").rehearse("-m qwen").exits(0);
    let request = project.requests("agent").concat();
    assert!(request.contains(r#""name":"skill""#) && !request.contains(r#""name":"agent""#));

    let mut project = Project::real();
    let script = "agent: [steps: [{tool: search_tool_functions, input: {query: spawn agents bash}}]]";
    project.tasks(&["prompt: Hi, activates: []"]).script(script).rehearse("-m vibe").exits(0);
    let request = project.requests("agent").concat();
    assert!(request.contains("file_system.bash") && !request.contains("agents.spawn"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_file_in_which_qwen_keeps_a_skills_arguments_is_not_the_agents_work() {
    let mut project = Project::real();
    project.tasks(&["prompt: /greeter Dana, checks: [run: ls .qwen/tmp/*/*greeter*]"]).script("");
    assert_eq!(project.rehearse("-m qwen").outcomes("pass").each("changed_files"), json!([[[]]]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn on_vibe_an_invocation_is_no_call_and_on_cline_a_scripted_write_is_one() {
    let mut project = Project::real();
    project.tasks(&["prompt: /greeter Dana, activates: [greeter], checks: [max_tool_calls: 0]"]).script("");
    assert_eq!(project.rehearse("-m vibe").outcomes("pass").each("activation_passed"), json!([[true]]));

    let mut project = Project::real();
    project.tasks(&["prompt: Hi, checks: [tool: write, {file: a/b, matches: x}]"]);
    project.script("agent: [steps: [{write: a/b, text: x}]]").rehearse("-m cline").outcomes("pass");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn qwen_waits_for_a_server_that_is_slow_to_start() {
    let mut project = Project::real();
    let python = repo("target/tools/bin/mcp").canonicalize().unwrap().with_file_name("python");
    let args = json!([
        "-c",
        "import runpy, sys, time; time.sleep(6); runpy.run_path(sys.argv.pop(1), run_name='__main__')",
        repo("tests/fixtures/notes_server.py"),
        "stdio"
    ]);
    let servers = json!({ "notes": { "command": python, "args": args, "env": { "TOKEN": "x" } } });
    project.spec(&format!("mcp: {servers}"), &["prompt: Hi, checks: [tool: notes/get-note]"]);
    project.script("agent: [steps: [{mcp: notes/get-note, input: {topic: a}}]]").rehearse("-m qwen").outcomes("pass");
}

/// A document as text and a picture as a picture, with no sign of the skill however the agent loads it.
pub fn the_judge_sees_the_work_and_not_the_skill(backend: &str) {
    let mut project = Project::real();
    project.documents().tasks(&["prompt: Make the report., expect: It is red."]);
    let made = project.path("../bin/made");
    let copy = format!("cp {0}/red.png {0}/report.docx .", made.display());
    project.script(&format!(
        "agent: [{{steps: [load: greeter, run: '{copy}', say: Done.]}}]\njudge: [{{passed: true, quote: word is SECRET}}]"
    ));
    let run = project.rehearse(&format!("--model {backend}")).exits(0).outcomes("pass");
    let takes_none = backend == "gemini" || super::PROFILED.contains(&backend);
    let gaps = takes_none.then_some(["the image red.png was not shown: the judge takes 0 images"]);
    assert_eq!([run.each("activated"), run.each("evidence_gaps")], [json!([[["greeter"]]]), json!([[gaps]])]);
    assert_eq!(run.each("judge_votes")[0][0][0]["quote_found"], true);
    let [judge] = &project.requests("judge")[..] else { panic!("there is one judge call") };
    assert!(judge.contains("The word is SECRET") && judge.contains("iVBORw0KGgo") == gaps.is_none(), "{judge}");
    assert!(!judge.contains("greeter") && !judge.contains("Ahoy"), "{judge}");
}

pub fn a_probes_steps_are_requests_to_the_model(backend: &str) {
    let mut project = Project::real();
    let provider = project.log_in(backend);
    let together = ["echo 1", "sleep 0.3; echo 2", "echo 3"].map(|command| shell(backend, command)["call"].clone());
    provider.reply(json!([{ "calls": together }, shell(backend, "sleep 0.3; echo 4"), { "say": "late", "wait": 600 }]));
    let run = project.spec("", &["prompt: Hi, activates: []"]).run(&format!("--model {backend} --probe-steps 2"));
    if backend == "hermes" {
        run.exits(2).says("--probe-steps cannot end a probe early");
    } else {
        let run = run.exits(0).prints("echo 4");
        assert_eq!(run.each("probe_cut"), json!([[true]]));
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_command_that_fails_never_counts_as_a_success_on_gemini() {
    let mut project = Project::real();
    project.script("agent: [steps: [run: cat absent.txt]]");
    project.spec("", &["prompt: Hi, checks: [{tool: shell, succeeded: true}]"]);
    project.rehearse("-m gemini").outcomes("judge_error").says("does not report whether a call of `shell` failed");
}
