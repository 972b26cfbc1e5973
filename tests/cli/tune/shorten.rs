//! `caliper tune --shorten`.

use serde_json::{Value, json};

use super::{AS_REWRITER, answer, edits, held_out, tasks, tune, write_spec};
use crate::harness::{Project, column};

const WORDY: &str = "It has long been our custom, and it always will be, to say AHOY.";
const LETTERS: &str = "## Letters\n\nSign each letter.";

/// A skill whose first two passages are said to be exercised. Its third is the rewriter's line.
fn project() -> Project {
    let mut project = Project::new();
    project.skill("greeter", &format!("## Guests\n\n- {WORDY}\n- Then WAVE.\n\n{AS_REWRITER}\n\n{LETTERS}"));
    project.write("shorter.md", format!("## Guests\n\nAHOY, WAVE.\n\n{AS_REWRITER}\n\n{LETTERS}\n"));
    // Only the question of what is exercised quotes a check's name at the start of a line.
    let mut tasks = tasks("checks: [output: AHOY, output: WAVE]");
    tasks[0] =
        tasks[0].replace("output: AHOY", r##"{output: AHOY, name: "x\ndo: say \"$(cat $STATE/exercised)\" #"}"##);
    write_spec(&mut project, "skills: [greeter]", &tasks);
    exercised(&mut project, &[1, 2]);
    project
}

fn exercised(project: &mut Project, passages: &[usize]) {
    answer(project, "exercised", &json!({ "exercised": [{ "task": 1, "passages": passages }] }));
}

#[test]
fn the_shortest_body_that_is_no_worse_wins_and_keeps_what_no_task_exercises() {
    let mut project = project();
    let candidates = [["SKILL.md", LETTERS, ""], ["SKILL.md", WORDY, "Hi."], ["SKILL.md", WORDY, "Say AHOY."]];
    edits(&mut project, &[&candidates]);
    let tuned = tune(&project, "--shorten --margin 25").exits(0).json();
    assert_eq!(column(&tuned["candidates"], "status"), json!(["unfit", "dropped", "best"]));
    assert_eq!(tuned["untested"][1], json!({ "file": "SKILL.md", "heading": "Letters", "text": "Sign each letter." }));
    assert!(tuned["recommended"].as_str().unwrap().contains("- Say AHOY.\n"));
    let questions = project.read("../bin/questions");
    assert!(!questions.contains("prompt") && questions.contains("- [Guests] - Then WAVE.\n</passages"), "{questions}");

    project.calls();
    tune(&project, "--shorten --resume --margin 10").exits(1).says("--margin changed");
    let again = project.caliper("tune t.eval.yaml --shorten --resume").exits(0);
    insta::with_settings!({ filters => vec![(r"@\d\S+", "@ID")] }, { insta::assert_snapshot!(again.out) });
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_shorter_body_that_loses_at_the_held_out_tasks_is_not_recommended() {
    let mut project = project();
    for number in held_out(&project, "--shorten") {
        project.write(&format!("../bin/also{number}"), "grep -q custom ~/.claude/skills/gree*/SKILL.md || say AHOY");
    }
    let tuned = tune(&project, "--shorten --candidate shorter.md --write").exits(0).json();
    assert_eq!(
        [&tuned["verdict"], &tuned["margin"], &tuned["recommended"]],
        [&json!("worse"), &json!(10.0), &Value::Null]
    );
    assert!(project.read("greeter/SKILL.md").contains(WORDY));
}

#[test]
fn a_cut_that_the_tasks_could_not_notice_costs_no_attempt() {
    let mut project = project();
    project.write("cut.md", project.read("shorter.md").replace(LETTERS, ""));
    let report = project.caliper("tune t.eval.yaml --shorten --candidate cut.md").exits(0);
    report.prints("No candidate was fit").prints("What no task exercises").prints("Letters all of it");
    exercised(&mut project, &[99]);
    assert_eq!(
        (&tune(&project, "--shorten").exits(0).json()["verdict"], project.calls()),
        (&json!("untested"), (0, 2))
    );
    project.write("../bin/exercised", "I do not know.");
    tune(&project, "--shorten").exits(2).says("did not say which passages");
    tune(&project, "--shorten --k 3").exits(1).says("could hide a loss of 10 points").says("widen --margin");
    tune(&project, "--shorten --candidate long.md").exits(1).says("does not exist");
    tune(project.write("long.md", "Words. ".repeat(99)), "--shorten --candidate long.md")
        .exits(1)
        .says("it is no shorter");
    project
        .write("greeter/notes.md", "Name no guest.\n")
        .sh("cp -R greeter copy; sed -i.old s/always// copy/SKILL.md; rm copy/*.old");
    tune(project.write("copy/notes.md", "Name.\n"), "--shorten --candidate copy").exits(1).says("the text of notes.md");
    assert_eq!(project.calls().0, 0);
}

#[test]
fn tasks_that_could_not_show_a_loss_stop_it_after_the_originals_attempts() {
    let mut project = project();
    for (also, says) in [("say no", "fail even with the whole text"), ("nth 2 NAME && say no", "--resume --k 123")] {
        for number in 0..8 {
            project.write(&format!("../bin/also{number}"), also.replace("NAME", &number.to_string()));
        }
        project.caliper("tune t.eval.yaml --shorten --candidate shorter.md").exits(0).prints(says);
        assert_eq!(project.calls(), (12, 1));
    }
    let tuned = tune(&project, "--shorten --resume --k 123 --max-cost 0.2").exits(2).json();
    assert_eq!(tuned["candidates"][0]["status"], "best");
}
