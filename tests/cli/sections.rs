//! `--ablate 'NAME#Heading'` and `--each-section`.

use serde_json::json;

use crate::harness::{Project, column};

const BODY: &str = "# Greeter\n\n## Opening\nOpen with Ahoy.\n```\n## No heading\n```\n### Tone\nBe warm.\n\n\
    ## History\nSailors said it first.\n\n## Closing\nClose with Fair winds.";

/// A task that passes if the installed skill holds `word`.
fn needs(word: &str) -> String {
    format!(
        "prompt: load greeter; grep -q {word} ~/.claude/skills/greeter/SKILL.md && say good, activates: [greeter], \
         checks: [output: good]"
    )
}

fn project(words: &[&str]) -> Project {
    let (mut project, tasks) = (Project::new(), words.iter().map(|word| needs(word)).collect::<Vec<_>>());
    project.skill("greeter", BODY).tasks(&tasks.iter().map(String::as_str).collect::<Vec<_>>());
    project
}

#[test]
fn a_section_is_left_out_with_all_that_is_under_it() {
    let project = project(&["Ahoy", "warm", "Sailors"]);
    project.run("").exits(0).outcomes("pass | pass | pass");
    let run = project.run("--ablate greeter#opening").exits(0).outcomes("task_fail | task_fail | pass");
    assert_eq!(run.json()["run"]["ablated"], json!(["greeter#Opening"]));
    assert_eq!(run.each("activation_passed"), json!([[true], [true], [true]]));
    project
        .caliper("compare t@ablated t@full")
        .prints("without greeter#Opening")
        .prints("do not need the section: both arms pass. They say nothing of greeter#Opening: c")
        .never_says("changed:");
    project.table("--ablate greeter#History --control --k 1").prints("with greeter").never_says("run B");
    project.run("--ablate 'greeter#### Tone'").exits(0).outcomes("pass | task_fail | pass");
}

#[test]
fn a_heading_that_is_not_there_is_refused_before_any_attempt() {
    let project = project(&["Ahoy"]);
    project.run("--ablate greeter#Histroy").exits(1).says("it has no such heading").says("did you mean `History`");
    project.run("--ablate 'greeter#No heading'").exits(1).says("it has no such heading");
    project.run("--ablate farewell#History").exits(1).says("its body has no headings");
    project.run("--ablate greter#History").exits(1).says("the spec does not declare it");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn each_section_gets_an_arm_and_a_row() {
    let mut project = project(&[]);
    project.tasks(&[&needs("Ahoy"), &needs("warm"), &needs("winds"), "prompt: say no, activates: []"]);
    let report = project.table("--each-section --k 4").exits(0);
    // A trigger probe runs only with the whole skill.
    assert_eq!(project.calls(), (4 * 4 + 3 * 3 * 4, 0));
    insta::assert_snapshot!(report.out.split_once("Sections").unwrap().1.split_once("Paid").unwrap().0);

    let all = project.run("--each-section --resume").exits(0).json();
    assert_eq!(column(&all["runs"], "arm")[2], "without:greeter#History");
    assert_eq!(column(&all["sections"], "heading"), json!(["Opening", "History", "Closing"]));
    assert_eq!(column(&all["sections"], "tokens"), json!([17, 9, 9]));
    assert_eq!(column(&all["sections"], "verdict"), json!(["matters", "cannot_tell", "matters"]));
    project.run("--ablate greeter#History --k 4 --reuse --task a").exits(0).outcomes("pass pass pass pass");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_section_can_go_only_where_a_margin_shows_no_loss() {
    let project = project(&["Ahoy", "warm", "winds"]);
    let verdicts =
        |flags: &str| column(&project.run(&format!("--each-section {flags}")).exits(0).json()["sections"], "verdict");
    assert_eq!(verdicts("--margin 30 --k 1"), json!(["cannot_tell", "cannot_tell", "cannot_tell"]));
    assert_eq!(verdicts("--margin 30 --until-sure --k 20"), json!(["matters", "can_go", "matters"]));
    assert!(project.calls().0 < 120);
}

#[test]
fn no_section_can_go_if_a_task_does_not_read_the_skill_or_the_tasks_fail_anyway() {
    let (mut project, read) = (project(&[]), needs("Greeter"));
    for (tasks, why) in [
        (&[&read, "prompt: say good, checks: [output: good]"][..], "loaded in under half of the attempts at `b`"),
        (
            &["prompt: load greeter, checks: [output: good, not: {output: bad}]"],
            "The tasks fail even with every section",
        ),
    ] {
        project.tasks(tasks).table("--each-section --margin 60 --k 6").exits(0).prints(why).never_says("can go");
        project.calls();
        project.table("--each-section --until-sure").exits(0).prints(why);
        assert_eq!(project.calls().0, 4 * 3 * tasks.len());
    }
}

#[test]
fn a_margin_that_is_out_of_reach_is_said_first_and_rounds_spend_nothing_on_probes() {
    let mut project = project(&[]);
    project.tasks(&[&needs("Greeter"), "prompt: say no, activates: []"]);
    project.table("--each-section --margin 50 --until-sure --k 5 --dry-run").exits(0).says("that takes --k 9 or more");
    let verdicts = |k| {
        let run = project.run(&format!("--each-section --margin 50 --until-sure --k {k}")).exits(0);
        column(&run.json()["sections"], "verdict")[0].clone()
    };
    assert_eq!([verdicts(8), verdicts(9)], ["cannot_tell", "can_go"]);
    assert_eq!(project.calls().0, 4 * 17);
}

#[test]
fn a_section_without_which_attempts_hang_is_named() {
    let mut project = project(&[]);
    project.tasks(&[&needs("Sailors").replace("&& say good", "|| await never")]);
    project
        .table("--each-section --k 1 --timeout 3")
        .prints("without the section `History`, timeouts rose from 0 of 1");
}

#[test]
fn each_section_needs_sections_and_a_task_that_tests_the_body() {
    let mut project = project(&[]);
    project
        .tasks(&["prompt: load greeter, activates: [greeter]"])
        .run("--each-section")
        .exits(1)
        .says("trigger probes");
    project
        .tasks(&[&needs("Ahoy")])
        .skill("greeter", "# One\nAhoy.")
        .run("--each-section")
        .exits(1)
        .says("no two sections");
    assert_eq!(project.calls(), (0, 0));
}
