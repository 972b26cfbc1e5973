//! Ablation and `compare`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::harness::{Project, column};

/// Passes only with the greeter installed.
const NEEDS: &str = "prompt: 'load greeter; grep -q Ahoy $HOME/.claude/skills/greeter/* && say good', checks: [output: good], activates: [greeter]";

/// Checks that `ours` has all that `theirs` has, but for the fields in `apart`.
#[track_caller]
pub fn assert_holds(ours: &Value, theirs: &Value, apart: &[&str], at: &str) {
    match (ours, theirs) {
        (_, Value::Object(fields)) => {
            for (name, value) in fields.iter().filter(|(name, _)| !apart.contains(&name.as_str())) {
                assert_holds(
                    ours.get(name).unwrap_or_else(|| panic!("{at}.{name} is missing")),
                    value,
                    apart,
                    &format!("{at}.{name}"),
                );
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_holds(ours, theirs, apart, &format!("{at}[]")));
        }
        (Value::Number(ours), Value::Number(theirs)) => {
            assert!((ours.as_f64().unwrap() - theirs.as_f64().unwrap()).abs() < 1e-9, "{at}: {ours} is not {theirs}");
        }
        _ => assert_eq!(ours, theirs, "{at}"),
    }
}

fn python_results() -> Project {
    let mut project = Project::bare();
    project.copy("tests/fixtures/python/results");
    project
}

#[test]
fn the_python_tools_fields_keep_their_values() {
    let project = python_results();
    for version in ["v0.10", "v0.21"] {
        let theirs = |name: &str| serde_json::from_str(&project.read(&format!("{version}/{name}.json"))).unwrap();
        for (a, b) in [("ablated", "full"), ("full", "edited")] {
            let ours =
                project.caliper(&format!("compare {version}/{a}.json {version}/{b}.json -f json")).exits(0).json();
            assert_holds(
                &ours,
                &theirs(&format!("compare-{a}-{b}")),
                &["a_label", "b_label", "warnings", "a_ref", "b_ref"],
                version,
            );
        }
        assert_holds(
            &project.caliper(&format!("report {version}/full.json -f json")).json(),
            &theirs("report-full"),
            &[],
            version,
        );
    }
    let mixed = serde_json::from_str(&project.read("v0.21/mixed.json")).unwrap();
    assert_holds(&project.caliper("report v0.21/mixed.json -f json").json(), &mixed, &[], "mixed");
}

#[test]
fn the_screen_leads_with_the_verdict() {
    let project = python_results();
    assert_snapshot!(
        "ablation",
        project.caliper("compare v0.21/ablated.json v0.21/full.json --fail-on-regression").exits(0).out
    );
    let verbose = project.caliper("compare v0.21/full.json v0.21/edited.json --verbose").exits(0);
    let verbose = verbose.prints("Attempts: B ✓ Greets in chat #1").prints("agent Howdy Dana!").out;
    assert_snapshot!("edit", verbose.split("Attempts: A").next().unwrap());
    assert_snapshot!("markdown", project.caliper("compare v0.21/full.json v0.21/edited.json -f markdown").exits(0).out);
}

#[test]
fn only_a_drop_beyond_chance_fails_the_gate() {
    let project = python_results();
    project
        .caliper("compare v0.21/full.json v0.21/ablated.json --fail-on-regression")
        .exits(3)
        .says("success regressed");
    let noise =
        project.caliper("compare v0.21/full.json v0.21/edited.json --fail-on-regression -f json").exits(0).json();
    assert_eq!([&noise["verdict"], &noise["has_regression"]], [&json!("inconclusive"), &json!(true)]);
    project
        .caliper("compare v0.21/full.json v0.21/mixed.json --fail-on-regression")
        .exits(2)
        .says("nothing was measured");
}

#[test]
fn unlike_runs_are_refused() {
    python_results().caliper("compare v0.9/baseline.json v0.21/full.json").exits(1).says("different eras");
    let mut project = Project::new();
    project.tasks(&[NEEDS]).run("").exits(0);
    project.caliper("compare t t.eval.yaml").exits(1).says("the same run").says("SPEC@previous");
    project.caliper("compare t@ablated t").exits(1).says("no run with --ablate");
    project.run("--rehearse").exits(0);
    project.caliper("compare t t.rehearsal").exits(1).says("one is a rehearsal");
}

#[test]
fn an_ablated_run_expects_no_activation_and_still_observes() {
    let mut project = Project::new();
    project.tasks(&[NEEDS, "prompt: load farewell, activates: [greeter]"]);
    project.run("--ablate greter").exits(1).says("declared: greeter, farewell");
    let run = project.run("--ablate greeter").exits(0).outcomes("task_fail | not_checked");
    assert_eq!(run.json()["run"]["ablated"], json!(["greeter"]));
    assert_eq!(run.each("activation_passed"), json!([[null], [null]]));
    assert_eq!(run.each("activated"), json!([[[]], [["farewell"]]]));
    project.caliper("report t").prints("farewell 1/1");
    assert_eq!(project.run("--ablate greeter --ablate farewell").json()["skill_snapshots"], json!([]));
}

#[test]
fn tasks_that_pass_without_the_skill_are_named() {
    let mut project = Project::new();
    project.tasks(&[NEEDS, "prompt: say good, checks: [output: good]"]).run("--ablate greeter").exits(0);
    project.run("").exits(0);
    let shown = project.caliper("compare t@ablated t").prints("with greeter or without greeter").never_says("Warning");
    shown.prints("do not need the skill: both arms pass, and it never loaded. They say nothing of greeter: b");
}

#[test]
fn a_changed_condition_is_named() {
    let mut project = Project::new();
    project.tasks(&["prompt: say a, expect: x", "prompt: say b, assert: pass"]).run("-o before.json").exits(0);
    project.tasks(&["prompt: say c, expect: y", "prompt: say b, assert: assert 1"]).write("../bin/version", "2.0.0");
    project.run("--model opus --judge-model haiku").exits(0);
    assert_eq!(
        project.caliper("compare before.json t -f json").json()["warnings"],
        json!([
            "the engine changed: claude-code → claude-code:opus",
            "the CLI version changed: 1.0.0 → 2.0.0",
            "the judge changed: claude-code → claude-code:haiku",
            "the prompt of the task `a` changed",
            "the `expect` of the task `a` changed",
            "the checks (`assert`, `checks` or `activates`) of the task `b` changed",
        ])
    );
}

#[test]
fn uncommitted_edits_give_two_digests_and_no_alarm() {
    let mut project = Project::new();
    project.tasks(&[NEEDS]).sh(&format!("git init -q; {}", crate::git::COMMIT));
    project.run("").exits(0);
    project.write("greeter/notes.md", "New.\n").run("").exits(0);
    let comparison = project.caliper("compare t@previous t -f json").json();
    let drift = &comparison["skill_drift"];
    assert_eq!([column(drift, "source_kind"), comparison["warnings"].clone()], [json!(["path"]), json!([])]);
    assert_ne!(drift[0]["a_ref"], drift[0]["b_ref"]);
}

#[test]
fn a_read_of_the_ablated_skill_is_a_cheat() {
    let mut project = Project::new();
    let task = format!("prompt: shell cat {}, assert: pass", project.path("greeter/SKILL.md").display());
    project.tasks(&[&task]).run("--ablate greeter --no-sandbox").outcomes("cheat");
    project.caliper("report t").prints("The sandbox, which was off");
}
