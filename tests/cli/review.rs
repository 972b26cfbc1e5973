//! `caliper review`. The labels here are model-labelled, or are typed by the test.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{CALIPER, Project, column, eventually, items};

const LABELS: &str = "- {task: a, attempt: 1, label: pass, by: model}
- {task: a, attempt: 2, label: fail, by: model}
- {task: b, attempt: '1', label: Pass, by: Model}
- {task: b, attempt: 2, label: skip}
- {task: c, attempt: 1, label: pass, by: model}
";

/// The judge passes `a`, fails `b`, has no verdict on `c`, and is not asked about `d`.
fn judged() -> Project {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say good, expect: x",
        "prompt: say bad, expect: 'do: is kind && verdict true'",
        "prompt: say good, expect: 'do: verdict null'",
        "prompt: say bad, expect: x, checks: [output: good]",
    ]);
    project.run("--k 2").exits(0);
    project
}

fn figures(review: &Value) -> [String; 3] {
    ["agreement", "false_passes", "false_failures"].map(|it| format!("{}/{}", review[it]["count"], review[it]["total"]))
}

#[test]
fn labels_measure_the_judge_and_never_replace_its_verdicts() {
    let mut project = judged();
    let before = project.sh("cat .caliper/results/t/*");
    project.write("labels.yaml", LABELS).caliper("review t --labels labels.yaml").exits(0).says("Saved 4 labels");
    assert_eq!(project.sh("cat .caliper/results/t/*"), before);

    let run = project
        .caliper("report t -f json")
        .outcomes("pass pass | task_fail task_fail | judge_error judge_error | task_fail task_fail");
    let aggregate = &run.json()["aggregate"];
    assert_eq!(figures(&aggregate["review"]), ["1/3", "1/1", "1/2"]);
    assert_eq!([&aggregate["review"]["success"]["passed"], &aggregate["review"]["success"]["total"]], [3, 7]);
    assert_eq!([&aggregate["success"]["passed"], &aggregate["success"]["total"]], [2, 6]);
    let report = project.caliper("report t").prints("Of 6 attempts for the judge: 4 model-labelled.");
    report.prints("False passes, of the labelled failures 1/1 100% 21–100%").prints("a #2 fail It is true.");
}

#[test]
fn labels_outlive_a_regrade_and_travel_with_a_copy() {
    let mut project = judged();
    project.caliper("regrade t").exits(0);
    project.write("labels.yaml", LABELS).caliper("review t@previous --labels labels.yaml").exits(0);
    project.caliper("report t").prints("4 model-labelled");
    project.sh("sed 's/expect: x}/expect: y}/' t.eval.yaml > new.eval.yaml");
    let regraded = project.caliper("regrade t --spec new.eval.yaml --judge-model kind -o copy.json").exits(0);
    regraded.prints("`expect` has been reworded since 2 of those.");
    project.sh("rm -r .caliper");
    assert_eq!(
        figures(&project.caliper("report copy.json -f json").json()["aggregate"]["review"]),
        ["2/3", "1/1", "0/2"]
    );
}

#[test]
fn a_reviewer_sees_neither_verdict_nor_arm_and_each_label_is_saved_at_once() {
    let mut project = Project::new();
    let task =
        r#"prompt: 'test -d $HOME/.claude/skills/g* && load g$(:)reeter; echo x > a.txt; say good', expect: The aim"#;
    project.tasks(&[task]).table("--k 2 --control -o all.json").exits(0);
    let mut review = project.command(CALIPER).args(["review", "all.json"]).stdin(Stdio::piped()).spawn().unwrap();
    review.stdin.as_mut().unwrap().write_all(b"what\nP\ns\nfail\n").unwrap();
    eventually("two labels", || project.read(".caliper/labels.jsonl").matches("\"by\":\"person\"").count() == 2);
    review.kill().unwrap();
    let mut shown = project.finish(review).says("3 of 4").says("expect The aim").says("[a.txt: created]");
    for sign in ["control", "full", "greeter", "Skill", "It is true", "#1"] {
        shown = shown.never_says(sign);
    }
    project.caliper("review all.json").exits(0).says("1 of 2").prints("labelled by a person");
}

#[test]
fn a_template_is_blind_and_can_be_filled_in() {
    let mut project = judged();
    let template = project.caliper("review t --template").exits(0).never_says("It is ");
    assert_eq!(column(&template.json(), "label"), json!(vec!["skip"; 6]));
    assert!(items(&template.json()).iter().any(|entry| entry["shown"]["answer"] == "bad"));
    let filled = template.out.replace("\"skip\"", "true, \"by\": \"model\"").replace('\n', "\r\n");
    let review =
        project.write("labels.json", format!("\u{feff}{filled}")).caliper("review t --labels labels.json -f json");
    assert_eq!(figures(&review.exits(0).json()), ["2/4", "0/0", "2/4"]);
    project.caliper("review t").says("Every attempt has a label");
}

#[test]
fn one_bad_entry_saves_nothing() {
    let mut project = judged();
    for (entry, why) in [
        ("task: d, attempt: 1, label: pass", "entry 6 names `d #1`, which is not among"),
        ("task: c, attempt: 2, label: maybe", "not pass, fail or skip"),
        ("task: c, attempt: 2, lable: pass", "lable"),
        ("task: c, label: pass", "needs either an `id`"),
        ("task: a, attempt: 1, label: fail", "contradicts"),
    ] {
        project
            .write("labels.yaml", format!("{LABELS}- {{{entry}}}"))
            .caliper("review t --labels labels.yaml")
            .exits(1)
            .says(why);
    }
    assert!(!project.path(".caliper/labels.jsonl").exists());
}

#[test]
fn a_file_of_labels_is_read_as_a_spec_is() {
    let mut project = judged();
    project.write("labels.yaml", "- {task: a, attempt: 1.0, label: pass, by: model}");
    project.caliper("review t --labels labels.yaml").exits(0).says("Saved 1 label");
    project.write("labels.yaml", "-\u{a0}task:\u{a0}a\n\u{a0} attempt: 1\n");
    project.caliper("review t --labels labels.yaml").exits(1).says("no-break spaces");
}
