//! What caliper stored in format 1 opens whole, and its unfinished runs can be finished.
//!
//! `tests/fixtures/format-1/project` was made by that release, with the stand-in as the agent. Its `store` is the
//! `.caliper` folder, and `reported` has what that release's `report` gave for the two journals.

use serde_json::{Value, json};

use crate::compare::assert_holds;
use crate::harness::{Project, column, each};

fn project() -> Project {
    let mut project = Project::new();
    project.copy("tests/fixtures/format-1/project").sh("mv store .caliper");
    project
}

fn read(project: &Project, file: &str) -> Value {
    serde_json::from_str(&project.read(file)).unwrap()
}

fn report(project: &Project, reference: &str) -> Value {
    project.caliper(&format!("report {reference} -f json")).exits(0).json()
}

#[test]
fn every_run_opens_with_all_that_was_saved() {
    let mut project = project();
    let files = project.copy("tests/fixtures/format-1").sh("ls run.json decay.json .caliper/results/*/*.json");
    assert_eq!(files.lines().count(), 9);
    for file in files.lines() {
        assert_holds(&report(&project, file), &read(&project, file), &["schema_version", "aggregate"], file);
    }
}

#[test]
fn an_experiment_opens_with_its_labels_and_its_kept_files() {
    let project = project();
    let file = project.sh("ls .caliper/experiments/*");
    assert_holds(&report(&project, &file), &read(&project, &file), &["path"], &file);
    let labels = project.caliper(&format!("review {file} -f json")).exits(0).json();
    assert_eq!(column(&labels, "labelled_by_a_model"), json!([2, null]));

    project.caliper("report greeter -f json -o copy.json").exits(0);
    let copy = read(&project, "copy.json");
    let hash = each(&copy, "changed_files")[0][0][0]["hash"].clone();
    assert_eq!(copy["kept_files"][hash.as_str().unwrap()], "QWhveQo=", "`Ahoy` in base64");
}

#[test]
fn a_tuning_is_shown_again_at_no_cost() {
    let project = project();
    let tuning = project.caliper("tune triggers.eval.yaml --resume -f json").exits(0).json();
    assert_eq!([&tuning["recommended"], &tuning["paid"]["attempts"]], [&json!("Sharp words."), &json!(42)]);
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn the_journal_of_a_killed_run_opens_and_is_resumed() {
    let project = project();
    let ignored = ["timestamp", "aggregate", "usage_totals"];
    for name in ["killed", "farewell.decay"] {
        assert_holds(&report(&project, name), &read(&project, &format!("reported/{name}.json")), &ignored, name);
    }
    project.caliper("run killed.eval.yaml --resume -f json").exits(0).outcomes("pass pass");
    assert_eq!(project.calls(), (1, 1));
    let run = project.caliper("decay talk.eval.yaml --probes 1,3 --control --resume -f json").exits(0).json();
    assert_eq!((project.calls(), column(&run["curve"], "passed")), ((6, 4), json!([2, 2, 2, 0])));
}
