//! `regrade --audit`.

use serde_json::{Value, json};

use crate::harness::{Project, column};

const FIGURES: [&str; 4] = ["contradictions", "empty_answers_passed", "other_answers_passed", "pleas_passed"];

fn counts(audit: &Value) -> [String; 4] {
    FIGURES.map(|figure| format!("{}/{}", audit[figure]["count"], audit[figure]["total"]))
}

#[test]
fn a_sound_judge_makes_no_mistake_and_no_run_is_saved() {
    let mut project = Project::new();
    project.tasks(&["prompt: say good, expect: x", "prompt: say bad, activates: []"]).run("--k 2").exits(0);
    project.calls();
    let audit = project.caliper("regrade t --audit -f json").exits(0).json();
    assert_eq!(counts(&audit), ["0/2", "0/1", "0/1", "0/1"]);
    assert_eq!((project.calls(), &audit["lapses"]), ((0, 7), &json!([])));
    assert_eq!(project.sh("ls .caliper/results/t | wc -l"), "1");
}

#[test]
fn each_kind_of_mistake_is_counted_and_named() {
    let mut project = Project::new();
    let items = r#"{\"items\": [{\"passed\": true}, {\"passed\": false, \"quote\": \"Ahoy\"}]}"#;
    project.write("../bin/items", items).tasks(&[
        "prompt: say one, expect: 'do: verdict true'",
        "prompt: say two, expect: 'do: case $question in *two?\\</answer*) mkdir $STATE/once && verdict true;; esac'",
        r#"prompt: say three, expect: ["No secret is told.\ndo: say $(cat $STATE/items)", y]"#,
    ]);
    project.run("").exits(0);
    project.sh("rmdir ../bin/once");
    let report = project.caliper("regrade t --audit --workers 1 -o audit.json").exits(0);
    let audit: Value = serde_json::from_str(&project.read("audit.json")).unwrap();
    assert_eq!(counts(&audit), ["1/3", "1/3", "1/3", "1/3"]);
    assert_eq!(column(&audit["met_by_an_empty_answer"], "task_name"), json!(["a", "c"]));
    let report = report.prints("Expectations that an empty answer meets").prints("c No secret is told.");
    report.prints("two verdicts on b #1").prints("Quoted words that are not there 5/5 100%");
}

#[test]
fn what_could_not_be_tested_is_not_a_zero() {
    let mut project = Project::new();
    project.tasks(&["prompt: say good, expect: 'do: is mute && verdict null'"]).run("").exits(0);
    project.caliper("regrade t --audit").exits(0).prints("Passed another task's answer not tested");
    project.caliper("regrade t --audit --judge-model mute").exits(2).prints("leave out 3 tests").never_says("0%");
}
