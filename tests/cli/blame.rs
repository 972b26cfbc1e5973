//! A skill is blamed only where the record shows no other cause.

use serde_json::json;

use crate::harness::Project;

const FAILS: &str = "checks: [output: good]";

#[test]
fn the_description_or_the_body_is_named_when_nothing_else_explains_a_failure() {
    let mut project = Project::new();
    let recovers = "load greeter; tool Bash {} no.such.file true; shell ls";
    project.tasks(&["prompt: say hi, activates: [greeter]", &format!("prompt: '{recovers}', {FAILS}")]);
    let report = project.table("--k 1").prints("points at the description: greeter did not load prompt say hi");
    report.prints("points at the body: greeter loaded").prints("failed call Bash: {} → no.such.file");
}

#[test]
fn another_cause_is_named_in_their_place() {
    for (task, cause) in [
        ("prompt: load pack:greeter, activates: [greeter]", "the agent asked for it, and the load failed"),
        (
            "prompt: say hi, history: earlier.yaml, activates: [greeter]",
            "`history` had already given the agent its text",
        ),
        ("prompt: say hi, activates: [farewell]", "claude-code cuts the description of `farewell`"),
        ("prompt: shell ls; shell pwd; load greeter, activates: [greeter]", "--probe-steps ended the attempt first"),
        (&format!("prompt: say hi, {FAILS}"), "failed, and greeter did not load"),
        (&format!("prompt: load farewell, {FAILS}"), "failed, and greeter did not load"),
        (&format!("prompt: 'load greeter; tool Bash {{}} offline true', {FAILS}"), "but its last tool call failed"),
        (
            &format!("prompt: \"load greeter; tool Monitor {{}} 'No such tool available: Monitor'\", {FAILS}"),
            "no tool Monitor",
        ),
        ("prompt: load greeter; head -c 9 /dev/zero >blob, expect: x", "but the judge did not see all the evidence"),
    ] {
        let mut project = Project::new();
        let long = format!("---\nname: farewell\ndescription: {}\n---\nWave.\n", "Use it. ".repeat(200));
        project.write("farewell/SKILL.md", long).write("earlier.yaml", "- user: /greeter Dana\n- assistant: Ahoy\n");
        project.tasks(&[task]).run("--probe-steps 1").exits(0);
        project.caliper("report t").prints(cause).never_says("points at");
    }
}

#[test]
fn a_check_for_a_tool_that_caliper_switches_off_gives_no_verdict() {
    let mut project = Project::new();
    project
        .tasks(&["prompt: load greeter, checks: [tool: CronCreate]", "prompt: x, checks: [not: {tool: CronCreate}]"]);
    project.run("").says("so a check of `a` can give no verdict").outcomes("judge_error | judge_error");
    project.caliper("report t").prints("claude-code has no tool `CronCreate` under caliper").never_says("points at");
}

#[test]
fn an_assert_that_lacks_a_module_of_its_own_gives_no_verdict() {
    let mut project = Project::new();
    project
        .executable("shell", "no-such-tool")
        .executable("runs", "./solution")
        .executable("module", "python3 -m no_such");
    project.write("work.py", "import sys\nsys.path.insert(0, '.')\nimport solution").tasks(&[
        "prompt: load greeter; say use no_such, assert: 'import subprocess, no_such, sys; sys.path.append(1)'",
        r#"prompt: x, assert: "import subprocess; subprocess.run(['no-such-tool'])""#,
        r#"prompt: x, assert: "open('absent')""#,
        "prompt: x, assert: ./shell",
        "prompt: x, assert: ./module",
        "prompt: x, assert: work.py",
        "prompt: echo import no_such > solution.py, assert: work.py",
        "prompt: x, assert: ./runs",
    ]);
    project.run("").outcomes(
        "judge_error | judge_error | task_fail | judge_error | judge_error | task_fail | task_fail | task_fail",
    );
    let report = project.caliper("report t --task a").never_says("points at");
    report.prints("the assert needs the Python module `no_such`, which is not installed: ModuleNotFoundError");
}

#[test]
fn no_verdict_rests_on_a_control_that_was_handed_the_skill() {
    let mut project = Project::new();
    project.write("../bin/text", r"Open with the word Ahoy, then the person's name, and nothing else.");
    let prompt = r#"tool Read {} "$(cat $STATE/text)"; say good"#;
    project.write("../bin/work", prompt);
    let evals = json!([{ "prompt": ". $STATE/work", "expected_output": "x", "files": ["SKILL.md"] }]);
    project.write("greeter/evals/evals.json", evals.to_string());
    project.caliper("validate greeter").says("`files` hands the agent the SKILL.md of `greeter`");
    let experiment = project.caliper("run greeter --control --k 5 -f json").exits(0).json();
    assert_eq!(experiment["comparisons"][0]["p_value"], json!(null));
    let comparison = project.caliper("compare greeter@control greeter --fail-on-regression").exits(2);
    comparison.prints("no comparison counts that task").never_says("Better").never_says("cheat");

    project.tasks(&[&format!("prompt: . $STATE/work, setup: cp $CALIPER_SPEC_DIR/greeter/SKILL.md a.md, {FAILS}")]);
    project.run("--ablate greeter").outcomes("infra_error").prints("handed the ablated skill `greeter` to the agent");
}
