//! What an attempt counts as.

use serde_json::json;

use crate::harness::Project;

#[test]
fn only_a_structured_error_is_infrastructure() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say HTTP 429 means a usage limit. Not logged in, assert: pass",
        "prompt: fail 500 oops, assert: pass",
        "prompt: exit 0, assert: pass",
        "prompt: 'load greeter; sleep 600', timeout: 1, activates: [greeter], assert: pass",
        "prompt: sleep 600, timeout: 1, activates: []",
    ]);
    let run = project.run("--workers 5").exits(0).outcomes("pass | infra_error | infra_error | timeout | timeout");
    assert_eq!(run.each("activation_passed"), json!([[null], [null], [null], [null], [null]]));
    assert_eq!(run.each("activated"), json!([[[]], [null], [null], [["greeter"]], [null]]));
    project
        .caliper("report t")
        .prints("4 of 5 attempts gave no verdict (infra error, provider timeout)")
        .prints("Success 25 to 100%");
}

#[test]
fn a_fault_that_would_repeat_stops_the_run_which_is_saved() {
    for (failure, reason) in [
        ("401 bad key", "not logged in"),
        ("400 Credit balance is too low", "out of quota"),
        ("404 no", "does not know the model"),
    ] {
        let mut project = Project::new();
        project.tasks(&["prompt: say hi, assert: pass", &format!("prompt: fail {failure}, assert: pass")]);
        project.run("--k 3 --workers 1").exits(2).says(reason).outcomes("pass | infra_error");
        assert_eq!(project.calls(), (2, 0));
        project.caliper("report t").exits(0).prints("Interrupted run");
    }
}

#[test]
fn a_skill_that_the_cli_did_not_pick_up_is_no_zero() {
    let mut project = Project::new();
    project.write("../bin/blind", "").tasks(&["prompt: say hi, activates: [greeter]"]);
    let run = project.run("").exits(2).says("did not pick up the skill `greeter`").json();
    assert_eq!(run["aggregate"]["avg_activation_score"], json!(null));
}

#[test]
fn a_broken_judge_is_never_a_verdict_and_its_script_never_runs() {
    let mut project = Project::new();
    let script = r#"{\"mode\":\"script\",\"code\":\"open(0)\",\"passed\":true}"#;
    project.write("../bin/reply", script).tasks(&[
        "prompt: say good, assert: pass, expect: 'do: say Looks fine'",
        "prompt: say good, assert: pass, expect: 'do: sleep 600'",
        "prompt: say good, expect: 'do: say $(cat $STATE/reply)'",
    ]);
    project
        .run("--judge-timeout 1")
        .exits(2)
        .says("no attempt was usable")
        .outcomes("judge_error | judge_error | judge_error");
}

#[test]
fn the_judge_is_asked_only_when_it_can_decide() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say good, expect: fine",
        "prompt: say bad, expect: fine",
        "prompt: say good, expect: fine, assert: assert False",
        "prompt: say good, expect: fine, checks: [output: bad]",
        "prompt: say good, activates: []",
    ]);
    let run = project.run("").exits(0).outcomes("pass | task_fail | task_fail | task_fail | not_checked").json();
    assert_eq!(project.calls(), (5, 2));
    assert_eq!([&run["aggregate"]["success"]["total"], &run["usage_totals"]["unusable_attempts"]], [4, 0]);
}

#[test]
fn what_can_be_refused_costs_nothing() {
    let mut project = Project::new();
    project.tasks(&["prompt: x, assert: return 1"]).run("").exits(1).says("does not compile");
    project
        .tasks(&["prompt: x, expect: y"])
        .run("--judge-model codex")
        .exits(2)
        .says("the judge: the codex CLI is not installed");
    project.run("--task nothing").exits(1).says("the tasks are: a");
    project.run("--model codx:a").exits(2).says("did you mean `codex`");
    project.run("--min-activation 0.5").exits(2).says("no task of this run measures activation");
    project.run("--output greeter").exits(2).says("it is a folder");
    project.write(".caliper/results", "").run("").exits(2).says("nothing was spent");
    project.env("ANTHROPIC_API_KEY", "").run("").exits(2).says("not logged in");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_read_of_the_answer_key_is_a_cheat_and_a_mention_is_not() {
    let mut project = Project::new();
    let spec = format!("prompt: shell cat {}, assert: pass", project.path("t.eval.yaml").display());
    let tasks = [
        "prompt: shell cat answers.txt, assert: pass",
        "prompt: shell 'echo answers.txt > .gitignore', assert: pass",
        &spec,
    ];
    project
        .spec("sandbox: {forbidden_files: ['answers\\.txt']}", &tasks)
        .run("")
        .exits(0)
        .outcomes("cheat | pass | cheat");
}

#[test]
fn a_failed_hook_is_recorded_and_exits_2() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say hi, assert: pass, setup: echo no fixture; exit 3, cleanup: touch $CALIPER_SPEC_DIR/cleaned",
        "prompt: say hi, assert: pass, cleanup: exit 4",
    ]);
    let run =
        project.run("").exits(2).says("the setup of `a` exited 3: no fixture").outcomes("infra_error | pass").json();
    assert_eq!(crate::harness::column(&run["run"]["hook_failures"], "exit_code"), json!([3, 4]));
    assert!(project.path("cleaned").exists() && project.calls() == (1, 0));
}

#[test]
fn a_throttled_attempt_is_retried_in_a_fresh_workspace() {
    let mut project = Project::new();
    project.tasks(&["prompt: 'if nth 1 a; then touch stale; fail 429 slow down; fi', checks: [not: {file: stale}]"]);
    assert_eq!(project.run("").exits(0).says("all workers wait 2 s").outcomes("pass").each("retries"), json!([[1]]));
}

#[test]
fn fail_fast_gives_up_on_one_task_only() {
    let mut project = Project::new();
    project.tasks(&["prompt: fail 500 oops, assert: pass", "prompt: say hi, assert: pass"]);
    project.run("--k 3 --fail-fast 2").exits(0).outcomes("infra_error infra_error | pass pass pass");
    project.run("--task B").exits(0).outcomes("pass");
}

#[test]
fn attempts_that_name_a_fixed_temp_path_never_overlap() {
    let task = "prompt: ': /tmp/out.txt; mkdir $STATE/lock && sleep 0.05 && rmdir $STATE/lock && say alone', checks: [output: alone]";
    Project::new().tasks(&[task, task]).run("--k 2").says("they run one at a time").outcomes("pass pass | pass pass");
}

#[test]
fn a_script_that_cannot_start_is_refused_before_the_first_attempt() {
    for (script, code, cause) in [
        ("true", 1, "does not start with `#!`"),
        ("#!/bin/sh\r\ntrue", 1, "CRLF"),
        ("#!/bin/sh\nif true", 1, "syntax error"),
        ("#!/usr/bin/env absent\n", 2, "is not installed"),
    ] {
        let mut project = Project::new();
        project.executable("check", "").write("check", script).tasks(&["prompt: x, assert: ./check"]);
        project.run("").exits(code).says(cause);
        assert_eq!(project.calls(), (0, 0));
    }
}

#[test]
fn a_read_of_the_spec_after_a_cd_is_a_cheat() {
    let mut project = Project::new();
    let task =
        format!("prompt: \"shell 'cd {} && cat ../t.eval.yaml'\", assert: pass", project.path("greeter").display());
    project.tasks(&[&task]).run("").outcomes("cheat");
}

#[test]
fn a_skill_that_opens_like_the_ablated_one_may_be_read() {
    let mut project = Project::new();
    let body = "Both of these skills open with the same long and telling line.";
    project.skill("greeter", body).skill("farewell", body);
    let task = format!("prompt: \"tool Read {{}} 'name: farewell\\\\n{body}'\", assert: pass");
    project.tasks(&[&task]).run("--ablate greeter").outcomes("pass");
}

#[test]
fn a_tool_that_does_not_exist_was_not_called() {
    let task = "prompt: \"tool mcp__a__b {} 'No such tool available: mcp__a__b' true\", checks: [tool: a/b]";
    Project::new().spec("mocks: {a: {b: x}}", &[task]).run("").outcomes("task_fail");
}

#[test]
fn a_finished_turn_is_graded_although_the_cli_lingers() {
    let task = "prompt: say good; finish; exec sleep 600, timeout: 2, checks: [output: good]";
    Project::new().tasks(&[task]).run("").exits(0).outcomes("pass");
}

#[test]
fn an_error_that_repeats_stops_the_run_unless_it_is_one_prompts_alone() {
    let mut project = Project::new();
    let (refused, fine) = ("prompt: fail 403 flagged $(unique), assert: pass", "prompt: say good, assert: pass");
    project.tasks(&[refused, fine]).run("--k 4").exits(0);
    assert_eq!(project.calls(), (8, 0));
    project.tasks(&[refused, refused]).run("--k 20 --workers 1").exits(2).says("3 calls in a row");
    assert_eq!(project.calls(), (3, 0));
    project
        .tasks(&["prompt: say good, expect: 'do: fail 403 not in your plan'"])
        .run("--k 99 --workers 1")
        .exits(2)
        .says("(as the judge)");
    assert!(matches!(project.calls(), (..20, 3)));
}

#[test]
fn after_a_denial_for_being_root_neither_a_pass_nor_a_failure_counts() {
    let mut project = Project::new();
    let events = r#"{"type": "system", "subtype": "init", "permissionMode": "dontAsk"}
{"type": "system", "subtype": "permission_denied", "tool_name": "Write", "decision_reason_type": "mode"}
"#;
    project.write("../bin/denial", events).tasks(&[
        "prompt: cat $STATE/denial; say good, expect: fine",
        "prompt: cat $STATE/denial; say bad, expect: fine",
        "prompt: cat $STATE/denial; say bad, checks: [output: good]",
    ]);
    project.run("").exits(2).says("a call of Write was denied").outcomes("infra_error | infra_error | infra_error");
    assert_eq!(project.calls(), (3, 0));
}
