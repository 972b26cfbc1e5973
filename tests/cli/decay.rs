//! How a conversation of `decay` ends, with the stand-in agent. `real::decay` has the real CLI.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Project, column, signal};

const DECAY: &str = "decay greeter --plan plan.json -p 'load greeter; say good'";

fn planned(follow_ups: [&str; 3]) -> Project {
    let mut project = Project::new();
    project.write("plan.json", json!({ "rubric": ["Is good"], "follow_ups": follow_ups }).to_string());
    project
}

#[test]
fn a_panel_decides_each_checkpoint_by_majority() {
    let mut project = planned(["say good"; 3]);
    let rubric = "Is good\ndo: is a && verdict false";
    project.write("plan.json", json!({ "rubric": [rubric], "follow_ups": (["say good"; 3]) }).to_string());
    let probe = |panel: &str| {
        project.caliper(&format!("{DECAY} --k 1 -f json --judge-model {panel}")).json()["conversations"][0]["probes"][0]
            .clone()
    };
    let (split, tie) = (probe("a,b,c"), probe("a,b"));
    assert_eq!([&split["passed"], &tie["passed"]], [&json!(true), &json!(null)]);
    assert_eq!(split["reasoning"], "It is true. (The panel was split: 2 for, 1 against.)");
}

#[test]
fn retention_is_gated_and_curves_compare_turn_by_turn() {
    let project = planned(["say good", "say good", "grep -q Ahoy $HOME/.claude/skills/*/* && say good"]);
    project.caliper(&format!("{DECAY} --k 4 --min-retention 1")).exits(0);
    project.sh("sed s/Ahoy/Hello/ greeter/SKILL.md > edited; mv edited greeter/SKILL.md");
    project
        .caliper(&format!("{DECAY} --k 4 --min-retention 0.5"))
        .exits(3)
        .says("falls from 100% at turn 1 (4/4) to 0% at turn 10");
    let comparison =
        project.caliper("compare greeter.decay@previous greeter.decay --fail-on-regression -f json").exits(3).json();
    assert_eq!(
        column(&comparison["turns"], "verdict"),
        json!(["inconclusive", "inconclusive", "inconclusive", "regressed"])
    );
    project.caliper("compare greeter.decay@previous greeter.decay -f html").exits(0).says("<svg");
    project.caliper("list greeter.decay").says("100% → 0%");
    project.caliper("report greeter.decay -f junit").says(r#"tests="16" failures="4" errors="0""#);
}

#[test]
fn a_signal_keeps_the_probes_that_are_done() {
    let project = planned(["say good", "echo $$ > $STATE/pid; await go", "say good"]);
    let decay = project.start(&format!("{DECAY} -f json"));
    project.await_state("pid");
    signal(&decay, Signal::TERM);
    let run = project.finish(decay).exits(143).json();
    assert_eq!(column(&run["curve"], "pass_rate"), json!([1.0, 1.0, null, null]));
    assert!(project.read("skill-vibe-report/report.md").contains("Interrupted run"));
}

#[test]
fn under_a_ceiling_conversations_are_finished_before_more_start() {
    let project = planned(["say good"; 3]);
    // Each takes ten turns and four verdicts, at a cent each, so this is 80% of the need.
    let run = project.caliper(&format!("{DECAY} --k 8 --max-cost 0.896 -f json")).exits(2).json();
    let statuses = [vec!["completed"; 6], vec!["budget-exhausted"; 2]].concat();
    assert_eq!(column(&run["conversations"], "status"), json!(statuses));
    assert_eq!(project.calls(), (60, 24));
}

#[test]
fn a_bad_script_is_refused_before_anything_is_spent() {
    let project = planned(["say good"; 3]);
    for (flags, reason) in [
        ("--follow-up one", "3 probes, but the test has 1 follow-up"),
        ("--probes 2,4", "must include turn 1"),
        ("--compact-after 10", "before the last"),
        ("--include plan.json:../x", "outside the workdir"),
        ("-p ' '", "is blank"),
    ] {
        project.caliper(&format!("{DECAY} {flags}")).exits(1).says(reason);
    }
    project.caliper(&format!("{DECAY} --out plan.json/x")).exits(2).says("cannot write");
    project.caliper(&format!("{DECAY} --model codex --compact-after 2")).exits(2).says("cannot be made to compact");
    project.caliper(&format!("{DECAY} --model gemini --invoke slash")).exits(2).says("no syntax for invoking");
    assert_eq!(project.calls(), (0, 0));
}
