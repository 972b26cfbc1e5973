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
    project.caliper(GATE).exits(2).prints("The verdict leaves out 1 task");
}

#[test]
fn an_interrupted_run_and_shared_attempts_pass_no_gate() {
    let mut project = Project::new();
    project.tasks(&[PASSES]).run("--k 3").exits(0);
    project.run("--k 3 --reuse").exits(0);
    project.caliper(GATE).exits(2).says("nothing was measured independently");
    project.run("--k 3 --max-tokens 1").exits(2);
    project.caliper(GATE).exits(2).says("a run was interrupted").prints("Attempts 3 → 1");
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
    project.caliper("list t").prints("(some tasks)").prints("100% → 50% over 2 runs");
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
        .tasks(&["prompt: 'nth 1 a && load greeter && fail 500 oops', activates: [], checks: [output: ok]"])
        .run("--k 2 --workers 1")
        .exits(0);
    project.caliper("report t").prints("1 attempt loaded an unwanted skill and then did not finish");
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
fn a_provider_that_mostly_stalls_passes_no_gate_until_it_answers() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: 'test ! -e $STATE/stalls || mkdir $STATE/first || sleep 60; say good', checks: [output: good]",
    ]);
    project.run("--k 10").exits(0);
    project.write("../bin/stalls", "");
    let run = project.run("--k 10 --workers 10 --timeout 3 --min-score 0.9").exits(2).says("down to 10.0%");
    assert_eq!(items(&run.each("timeout_kind")[0]).iter().filter(|kind| *kind == "provider").count(), 9);
    project.caliper(GATE).exits(2).prints("Cannot tell").prints("Success is 10 to 100% in run B");
    project.sh("rm ../bin/stalls");
    project.table("--resume --min-score 0.9").exits(0).never_says("timed out");
}

#[test]
fn one_pass_and_two_timeouts_do_not_show_that_nothing_regressed() {
    for (wait, why) in [("hang", "fell from 100% to 33%"), ("sleep 600", "Success is 33 to 100%")] {
        let mut project = Project::new();
        let edited = "grep -q Edited $HOME/.claude/skills/greeter/*";
        project.tasks(&[&format!("prompt: '! {edited} || nth 1 a || {wait}; say good', checks: [output: good]")]);
        project.sh("cp -R greeter ../bin/old");
        project.skill("greeter", "Edited.");
        let gate = format!("--against {} --k 3 --timeout 2 --fail-on-regression", project.path("../bin/old").display());
        let run = project.table(&format!("{gate} --format junit")).exits(2).says("the task `a` timed out");
        assert!(run.out.contains("<error message=\"comparison: "), "{}", run.out);
        project.caliper("compare t@against t").prints(why);
    }
}

/// The edit breaks the first of three tasks, and the second goes the other way.
fn with_a_broken_task() -> Project {
    let mut project = Project::new();
    let task = |not| {
        format!("prompt: '{not} grep -q Edited $HOME/.claude/skills/greeter/* && say good', checks: [output: good]")
    };
    project.tasks(&[&task("!"), &task(""), PASSES]).sh("cp -R greeter ../bin/greeter");
    project.skill("greeter", "Edited.");
    project
}

#[test]
fn with_no_k_a_large_fall_is_confirmed_on_fresh_attempts() {
    let project = with_a_broken_task();
    let gate = "--against ../bin/greeter --fail-on-regression";
    project.table(&format!("{gate} --k 3")).exits(0).prints("could be chance");
    assert_eq!(project.calls(), (18, 0));
    project.table(gate).exits(3).says("the task `a` broke").prints("✓✓✓✓✓✓✓✓✓ → ✗✗✗✗✗✗✗✗✗");
    assert_eq!(project.calls(), (18 + 12, 0));
    project.caliper("compare t@against t --fail-on-regression").exits(3);
    assert_eq!(project.caliper("report t -f json").json()["aggregate"]["success"]["total"], 9);
    for again in ["--resume", "--reuse"] {
        project.table(&format!("{gate} {again}")).exits(3);
        assert_eq!(project.calls(), (0, 0), "{again}");
    }
}

#[test]
fn a_confirmation_that_is_cut_short_passes_no_gate_and_can_be_resumed() {
    let project = with_a_broken_task();
    let gate = "--against ../bin/greeter --fail-on-regression";
    project.table(&format!("{gate} --max-tokens 2200")).exits(2);
    project.table(&format!("{gate} --resume")).exits(3);
    assert_eq!(project.calls(), (18 + 12, 0));
}

#[test]
fn a_fall_that_was_chance_is_cleared_by_the_fresh_attempts() {
    let mut project = with_a_broken_task();
    let unlucky = "grep -q Edited $HOME/.claude/skills/greeter/* && { mkdir $STATE/a || mkdir $STATE/b; } || say good";
    project.tasks(&[&format!("prompt: '{unlucky}', checks: [output: good]")]);
    project.table("--against ../bin/greeter --fail-on-regression").exits(0).prints("got further attempts");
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
    project
        .tasks(&[&format!("{prompt}, {checks}")])
        .table("--control")
        .exits(0)
        .prints("meets more of what you expect");
    project.caliper("report t").prints("9/12, 95% interval 26–96%");
    let json = project.caliper("compare t@control t -f json").json();
    assert_eq!([&json["verdict"], &json["items_verdict"]], ["inconclusive", "improved"]);
    let count = |field: &str| items(&json[field]).len();
    assert_eq!(["items_moved", "items_always_met", "items_never_met"].map(count), [2, 1, 1]);
}
