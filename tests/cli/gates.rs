//! A gate passes only on what was measured.

use crate::harness::{Project, items};

const PASSES: &str = "prompt: say good, checks: [output: good]";
const BREAKS_LATER: &str = "prompt: 'test -e $STATE/broken && fail 500 oops; say good', checks: [output: good]";
const GATE: &str = "compare t@previous t --fail-on-regression";

#[test]
fn a_task_with_no_usable_attempt_keeps_a_gate_from_passing() {
    let mut project = Project::new();
    project.tasks(&[PASSES, BREAKS_LATER]).run("--min-score 1").exits(0);
    project.write("../bin/broken", "").run("--min-score 0.1").exits(2).says("the task `b` has no usable attempt");
    project.caliper(GATE).exits(2).says("The verdict leaves out 1 task");
}

#[test]
fn an_interrupted_run_and_shared_attempts_pass_no_gate() {
    let mut project = Project::new();
    project.tasks(&[PASSES]).run("--k 3").exits(0);
    project.run("--k 3 --reuse").exits(0);
    project.caliper(GATE).exits(2).says("nothing was measured independently");
    project.run("--k 3 --max-tokens 1").exits(2);
    project.caliper(GATE).exits(2).says("a run was interrupted").says("Attempts 3 → 1");
}

#[test]
fn the_previous_run_is_one_of_the_same_arm_and_tasks() {
    let mut project = Project::new();
    project.tasks(&["prompt: 'grep -q Ahoy $HOME/.claude/skills/*/* && say good', checks: [output: good]", PASSES]);
    for flags in ["", "--ablate greeter", "--task b"] {
        project.run(&format!("--k 4 {flags}")).exits(0);
    }
    project.skill("greeter", "Edited.").run("--k 4").exits(0);
    project.caliper(GATE).exits(3);
    project.caliper("list t").says("(some tasks)").says("100% → 50% over 2 runs");
}

#[test]
fn a_few_surviving_conversations_pass_no_gate() {
    let mut project = Project::new();
    project.write("plan.json", r#"{"rubric": ["Is good"], "follow_ups": ["say good"]}"#);
    let decay = "decay greeter --plan plan.json --turns 2 --k 3 --sequential --min-retention 0.9";
    let decay = format!("{decay} -p 'load greeter; test ! -e $STATE/broken || nth 1 a && say good'");
    project.caliper(&decay).exits(0);
    project.write("../bin/broken", "").caliper(&decay).exits(2).says("only 1 of 3 conversations");
    project.caliper("compare greeter.decay@previous greeter.decay --fail-on-regression").exits(2).says("only 1 of 3");
}

#[test]
fn an_unwanted_load_before_a_fault_is_shown() {
    let mut project = Project::new();
    project
        .tasks(&["prompt: 'nth 1 a && load greeter && fail 500 oops', activates: []"])
        .run("--k 2 --workers 1")
        .exits(0);
    project.caliper("report t").says("1 attempt loaded an unwanted skill and then did not finish");
}

#[test]
fn a_broken_task_fails_the_gate_whatever_the_total() {
    let mut project = Project::new();
    let task = |test| format!("prompt: 'test {test} -e $STATE/edited && say good', checks: [output: good]");
    project.tasks(&[&task("!"), &task("")]).run("--k 5").exits(0);
    project.write("../bin/edited", "").run("--k 5").exits(0);
    let compared = project.caliper(GATE).exits(3).says("the task `a` broke");
    assert!(compared.out.starts_with("Worse: the task `a` does clearly worse"), "{}", compared.out);
}

#[test]
fn an_agent_that_mostly_hangs_passes_no_gate() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: 'test ! -e $STATE/hangs || mkdir $STATE/first || sleep 60; say good', checks: [output: good]",
    ]);
    project.run("--k 10").exits(0);
    project
        .write("../bin/hangs", "")
        .run("--k 10 --workers 10 --timeout 3 --min-score 0.9")
        .exits(2)
        .says("down to 10.0%");
    project.caliper(GATE).exits(2).says("Cannot tell").says("timeouts rose from 0 of 10 attempts to 9 of 10");
    project.sh("rm ../bin/hangs");
    project.table("--resume").exits(0).says("9 attempts timed out before --resume");
}

#[test]
fn a_run_that_stopped_early_cannot_show_that_nothing_regressed() {
    let mut project = Project::new();
    project.tasks(&[PASSES]).run("--k 5").exits(0);
    project.run("--k 5 --workers 1 --min-score 0.1 --stop-early").exits(0);
    project.caliper(GATE).exits(2).says("cut short by --stop-early");
}

#[test]
fn partial_credit_shows_a_gain_that_success_hides() {
    let mut project = Project::new();
    let checks = "checks: [output: ok, output: good, output: fine, output: perfect]";
    let prompt = "prompt: 'test -d $HOME/.claude/skills/greeter && say ok good fine'";
    project.tasks(&[&format!("{prompt}, {checks}")]).table("--control").exits(0).says("meets more of what you expect");
    project.caliper("report t").says("9/12, 95% interval 26–96%");
    let json = project.caliper("compare t@control t -f json").json();
    assert_eq!([&json["verdict"], &json["items_verdict"]], ["inconclusive", "improved"]);
    let count = |field: &str| items(&json[field]).len();
    assert_eq!(["items_moved", "items_always_met", "items_never_met"].map(count), [2, 1, 1]);
}
