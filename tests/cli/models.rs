//! A new model: each skill's verdict, and the engines against each other.

use serde_json::json;

use crate::harness::{Project, column};

/// On the model `new`, `kept` works as before, `known` needs no skill, and `lost` fails even with it.
fn collection() -> Project {
    let mut project = Project::collection(&["kept", "known", "lost"]);
    for (name, on_new) in [("known", "good"), ("lost", "bad")] {
        let file = format!("skills/{name}/{name}.eval.yaml");
        project
            .write(&file, project.read(&file).replace("SKILL.md)'", &format!("SKILL.md); ! is new || say {on_new}'")));
    }
    project
}

#[test]
fn each_skill_gets_a_verdict_on_the_newer_engine() {
    let project = collection();
    let run = project.caliper("run skills -m old,new --control -k 6 --margin 50 -o both.json").exits(0);
    assert!(
        run.out.starts_with("On claude-code:new, lost broke, known is no longer needed and kept still helps."),
        "{}",
        run.out
    );
    run.prints("lost broke 100% → 0% worse +100 0")
        .prints("kept still helps")
        .prints("Worse: the task `lost: of lost`");
    let engines = &project.caliper("report both.json -f json").json()["engines"][0];
    assert_eq!(column(&engines["skills"], "verdict"), json!(["broke", "no_longer_needed", "still_helps"]));
    assert_eq!([&engines["b_engine"], &engines["overall"]["standing"]], ["claude-code:new", "regressed"]);

    for model in ["old", "new"] {
        project.caliper(&format!("run skills -m {model} --control -k 6 --reuse -o {model}.json")).exits(0);
    }
    project.sh("rm -r .caliper");
    let compared =
        project.caliper("compare old.json new.json").exits(0).prints("lost broke").prints("kept still helps");
    compared.prints("known not sure").never_says("no longer needed").never_says("engine changed");
    project.caliper("compare old.json new.json --margin 50").prints("known no longer needed");
    project.caliper("compare old.json new.json --fail-on-regression").exits(3).says("lost: success regressed");
    project.caliper("compare old.json new.json -v").prints("Attempts: B").prints("agent bad");
    project.caliper("run skills/kept -m new -k 6 -o kept.json").exits(0);
    project.caliper("compare old.json kept.json --fail-on-regression").exits(2).says("B did not run known, lost");
    assert_eq!(project.caliper("compare old.json new.json -f html").out.matches("<article").count(), 72);
}

#[test]
fn a_margin_a_gate_and_until_sure_work_between_engines() {
    let project = collection();
    let run = project.caliper("run skills/kept -m old,new --margin 50 --until-sure --fail-on-regression").exits(0);
    assert!(
        run.out.starts_with("No worse: the agent does as well on claude-code:new as on claude-code:old"),
        "{}",
        run.out
    );
    assert!((8..40).contains(&project.calls().0));
    project.caliper("run skills/kept -m old,new --margin 5 -k 2 --fail-on-regression").exits(2).says("do not rule out");
    project.caliper("run skills/lost -m old,new --fail-on-regression").exits(3);
    // With another arm, the gate is about that arm alone.
    project.caliper("run skills/lost -m old,new -k 4 --reuse --control --fail-on-regression").exits(0);
}

#[test]
fn a_task_that_falls_between_engines_is_confirmed() {
    let mut project = Project::new();
    let passes_on = |model| format!("prompt: is {model} && say good; true, checks: [output: good]");
    project.tasks(&[&passes_on("old"), &passes_on("new")]);
    project.table("-m old,new --fail-on-regression").exits(3).says("further attempts").says("the task `a` broke");
}

#[test]
fn until_sure_goes_on_until_a_skill_has_its_verdict() {
    let project = collection();
    project
        .caliper("run skills/kept -m old,new --control --margin 80 --until-sure")
        .exits(0)
        .prints("kept still helps");
}

#[test]
fn list_shows_the_model_and_the_version_beside_each_trend() {
    let mut project = Project::new();
    project.tasks(&["prompt: say ok, assert: pass"]).run("").exits(0);
    project.write("../bin/version", "1.1 (Claude Code)\n").run("").exits(0);
    project.caliper("list t").prints("over 2 runs of claude-code:stand-in, CLI 1.0.0 → 1.1");
}
