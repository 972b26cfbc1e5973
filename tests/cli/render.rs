//! The `render` hook.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Project, column, signal};

const WORK: &str = "prompt: echo hello > page.html; say good";

#[test]
fn what_it_prints_and_makes_is_evidence_but_not_the_agents_work() {
    let mut project = Project::new();
    project.documents().sh("cp ../bin/made/red.png .");
    let render = "render: wc -c < page.html; cp $CALIPER_SPEC_DIR/red.png shot.png";
    let run = project.tasks(&[&format!("{WORK}, {render}, checks: [not: {{file: shot.png}}], expect: x")]).run("");
    let run = run.exits(0).outcomes("pass");
    assert_eq!(run.each("render_output"), json!([["6"]]));
    assert_eq!(column(&run.each("changed_files")[0][0], "rendered"), json!([null, true]));
    let question = project.read("../bin/question");
    assert!(question.contains("[shot.png: made from the agent's work by a rendering step; it is attached image 1]"));
    assert!(question.contains(">\n6\n</rendering-"));
    project.caliper("regrade t").exits(0);
    assert_eq!(project.read("../bin/question"), question);
    project.caliper("report t -f html").prints("made by `render`").prints("data:image/png");
    project.tasks(&[&format!("{WORK}, render: 'true', checks: [not: {{file: shot.png}}], expect: x")]);
    project.run("--reuse").says("reusing 0 attempts");
}

#[test]
fn its_failure_is_evidence_unless_it_lacks_a_program() {
    let mut project = Project::new();
    project.tasks(&["prompt: load greeter; echo x > a.json; say bad, render: python3 -m json.tool a.json, expect: x"]);
    project.run("").exits(0).outcomes("task_fail");
    assert!(project.read("../bin/question").contains("the rendering step failed: it exited 1"));
    project.caliper("report t").prints("failed with greeter loaded, but the rendering step failed");
    project.tasks(&[
        "prompt: say bad, render: no-such-browser, expect: x",
        "prompt: say bad, render: python3 -m no_such_module, expect: x",
        &format!("{WORK}, render: exit 3, assert: pass"),
    ]);
    project.run("").exits(2).says("the render of `a` exited 127").outcomes("infra_error | infra_error | pass");
}

#[test]
fn an_attempt_that_is_abandoned_while_it_renders_is_paid_for_once() {
    let mut project = Project::new();
    let state = project.path("../bin").display().to_string();
    let render =
        format!("render: 'echo > {state}/began; until test -e {state}/go; do sleep 0.02; done; cat page.html'");
    let run = project.tasks(&[&format!("{WORK}, {render}, expect: x")]).start("run t.eval.yaml -k 1");
    project.await_state("began");
    signal(&run, Signal::INT);
    signal(&run, Signal::TERM);
    project.finish(run);
    let resumed = project.write("../bin/go", "").run("--resume").exits(0).outcomes("pass");
    assert_eq!((resumed.each("render_output"), project.calls()), (json!([["hello"]]), (1, 1)));
}
