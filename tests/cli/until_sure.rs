//! `--until-sure` and `--margin`: stopping when the answer is certain, and showing that nothing was lost.

use serde_json::json;

use crate::collection::COMMIT;
use crate::harness::{Project, column};

const HELPED: &str = "prompt: 'test -d $HOME/.claude/skills/greeter && say good', checks: [output: good]";
const PASSES: &str = "prompt: say good, checks: [output: good]";
const FAILS: &str = "prompt: say bad, checks: [output: good]";

#[test]
fn a_run_stops_after_the_round_that_settles_it_and_says_what_that_saved() {
    let mut project = Project::new();
    project.tasks(&[HELPED; 4]).table("--control --until-sure --workers 8 --fail-on-regression").exits(0);
    assert_eq!(project.calls(), (16, 0));

    let experiment = project.sh("ls .caliper/experiments/*");
    let report = project.caliper(&format!("report {experiment}")).exits(0);
    report
        .prints("Better: the agent succeeds more often with greeter")
        .prints("saved 144 attempts")
        .never_says("before the end");
    let json = project.caliper(&format!("report {experiment} -f json")).json();
    assert_eq!(json["paid"]["saved_attempts"], 144);

    // A later comparison knows that the runs could stop, and so uses the same test.
    let later = project.caliper("compare t@control t --fail-on-regression -f json").exits(0).json();
    assert_eq!([&later["method"], &later["verdict"]], ["sequential", "improved"]);
    assert_eq!(later["success_test"], json["comparisons"][0]["success_test"]);
}

#[test]
fn each_spec_of_a_collection_stops_on_its_own() {
    let mut project = Project::collection(&["a", "b"]);
    let ran = project.member("b", "bad").caliper("run skills --control --until-sure -k 12 -f json").exits(0);
    assert_eq!(ran.arms(), ["a full 8/8", "a control 0/8", "b full 0/12", "b control 0/12"]);
    assert_eq!(column(&ran.json()["comparisons"], "standing"), json!(["improved", "inconclusive"]));
}

#[test]
fn an_unchanged_skill_gets_the_usual_three_rounds() {
    let project = Project::collection(&["a"]);
    project.sh(COMMIT);
    let ran = project.caliper("run skills --against HEAD --until-sure --fail-on-regression -f json").exits(0);
    assert_eq!((project.calls(), &ran.json()["paid"]["saved_attempts"]), ((3, 0), &json!(17)));
}

#[test]
fn a_bar_is_settled_on_either_side() {
    let mut project = Project::new();
    project.tasks(&[PASSES; 4]).table("--min-score 0.5 --until-sure").exits(0).prints("saved 72 attempts");
    project.tasks(&[FAILS; 4]).table("--min-score 0.5 --until-sure").exits(3).prints("saved 72 attempts");
    assert_eq!(project.calls(), (16, 0));
}

#[test]
fn resume_and_reuse_go_on_from_the_attempts_that_are_paid_for() {
    let mut project = Project::new();
    project.tasks(&[HELPED]).table("--control -k 2").exits(0).prints("--until-sure --reuse");
    project.table("--control --until-sure --reuse -k 4").exits(0).prints("--resume and a larger --k");
    project.table("--control --resume -k 20 --max-tokens 300").exits(2);
    project.table("--control --resume").exits(0).prints("Better").prints("a sequential test on 7 whole rounds");
    project.table("--control --resume").exits(0).prints("Better");
    project.table("--control --until-sure --reuse").exits(0).prints("Better");
    assert_eq!(project.calls(), (14, 0));
}

#[test]
fn with_a_margin_the_gate_passes_only_once_no_loss_is_shown() {
    let mut project = Project::new();
    project.tasks(&[PASSES; 4]).sh(&format!("git init -q; {COMMIT}"));
    project.skill("greeter", "Shorter.");
    let gate = "--against HEAD --fail-on-regression --margin 20";
    project.table(&format!("{gate} -k 2")).exits(2).prints("Not sure yet").says("do not rule out a drop of 20 points");
    project.caliper("compare t@against t --fail-on-regression").exits(0);

    project.table(&format!("{gate} --until-sure --reuse")).exits(0).prints("No worse").prints("Tokens");
    project.caliper("compare t@against t --fail-on-regression").exits(0);
    let compare = |flags| project.caliper(&format!("compare t@against t -f json {flags}")).exits(0).json();
    assert_eq!(
        ["--margin 20", "--margin 5", ""].map(|flags| compare(flags)["no_worse"].clone()),
        [json!(true), json!(false), json!(null)]
    );
    assert_eq!(compare("")["tokens_per_attempt"]["interval"], json!({"low": 0.0, "high": 0.0}));
}

#[test]
fn a_gain_in_activation_is_not_sure_while_success_is_down() {
    let mut project = Project::new();
    let is_new = "grep -q Wider $HOME/.claude/skills/greeter/SKILL.md";
    let halves = |task| {
        format!(
            "prompt: '{is_new} && ! rmdir $STATE/{task} && mkdir $STATE/{task} || say good', checks: [output: good]"
        )
    };
    let probe = format!("prompt: '{is_new} && load greeter', activates: [greeter]");
    let tasks: Vec<_> = (0..4).flat_map(|task| [halves(task), probe.clone()]).collect();
    project.tasks(&tasks.iter().map(String::as_str).collect::<Vec<_>>()).sh(&format!("git init -q; {COMMIT}"));
    project
        .skill("greeter", "Wider.")
        .table("--against HEAD --until-sure --fail-on-regression")
        .exits(3)
        .prints("Worse");
}

#[test]
fn an_arm_that_is_sure_stays_so_while_the_others_go_on() {
    let mut project = Project::new();
    let slips = "prompt: 'cd $STATE; mkdir a || mkdir b || mkdir c && say good', checks: [output: good]";
    project.tasks(&[&[HELPED; 7][..], &[slips]].concat()).sh(&format!("git init -q; {COMMIT}"));
    project.skill("greeter", "Edited.");
    let ran = project.table("--control --against HEAD --until-sure -k 4 --fail-on-regression -f json").exits(0);
    assert_eq!(ran.arms(), ["t full 29/32", "t control 1/16", "t against:HEAD 29/32"]);
}

#[test]
fn a_task_without_a_verdict_gets_more_rounds_and_resume_tries_it_again() {
    let mut project = Project::new();
    let breaks = "prompt: 'test -e $STATE/fixed || fail 500 oops; say good', checks: [output: good]";
    project.tasks(&[&[HELPED; 8][..], &[breaks]].concat());
    project.table("--control --until-sure --fail-on-regression").exits(2).says("no usable attempt");
    assert_eq!(project.calls(), (54, 0));
    project.write("../bin/fixed", "").table("--control --resume --fail-on-regression").exits(0);
    assert_eq!(project.calls(), (6, 0));
}

#[test]
fn no_flag_gives_the_same_attempts_to_the_other_test() {
    let mut project = Project::new();
    project.tasks(&[HELPED; 4]).table("--control --until-sure").exits(0);
    project.table("--control --reuse -k 2").exits(0).prints("a sequential test");
    project.table("--control -k 2").exits(0).prints("an exact test");
    project.table("--control -k 2 --resume --until-sure").exits(1).says("with a fixed k");
}

#[test]
fn flags_with_no_question_are_refused_before_spending() {
    let mut project = Project::new();
    project.tasks(&[PASSES]).table("--until-sure").exits(2).says("no question");
    project.table("--margin 10").exits(2).says("nothing to compare");
    project.table("--control --margin 0.1").exits(1).says("percentage points");
    project.table("--control --margin -5").exits(1).says("percentage points");
    project.table("--control --until-sure --shard 1/2").exits(2);
    assert_eq!(project.calls(), (0, 0));
}
