//! Several judges decide by majority.

use serde_json::json;

use crate::harness::{Project, column};

const THREE: &str = "--judge-model a --judge-model b --judge-model c";

#[test]
fn the_majority_decides_and_a_split_is_shown() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say good, expect: x",
        "prompt: say good, expect: 'do: is a && verdict false'",
        "prompt: say good, expect: 'do: is c || verdict false'",
        "prompt: say good, expect: 'do: is a && verdict false; is b && verdict null'",
    ]);
    let run = project.run(THREE).exits(0).outcomes("pass | pass | task_fail | judge_error");
    assert_eq!(project.calls(), (4, 12));
    assert_eq!(column(&run.each("judge_votes")[1][0], "passed"), json!([false, true, true]));
    assert_eq!(run.each("judge_spend")[0][0]["usage"]["total_tokens"], 300);
    let report = project.caliper("report t").prints("in 3 attempts, the panel of judges was split");
    report.prints("split: judge 1 (claude-code:a) fail").prints("no majority: 1 for, 1 against, 1 without a verdict");

    project.caliper("regrade t -f json").outcomes("pass | pass | task_fail | judge_error");
    project.caliper("regrade t --judge-model a,c -f json").outcomes("pass | judge_error | judge_error | judge_error");
    project.caliper("compare t@previous t").prints("the judge changed");
}

#[test]
fn another_panel_is_another_condition() {
    let mut project = Project::new();
    project.tasks(&["prompt: say good, expect: x"]).run(THREE).exits(0);
    project.run("--resume --judge-model a").exits(1).says("the judge changed");
    project.run(&format!("--reuse {THREE}")).says("reusing 1 attempt");
    project.run("--reuse --judge-model a").says("reusing 0 attempts");
}

#[test]
fn the_ceiling_leaves_room_for_every_judge() {
    let mut project = Project::new();
    project
        .tasks(&["prompt: say good, expect: x"])
        .run(&format!("{THREE} --k 9 --max-cost 0.11"))
        .outcomes("pass pass");
    assert_eq!(project.calls(), (2, 6));
}
