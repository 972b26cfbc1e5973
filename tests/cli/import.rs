//! skill-creator's eval files.

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Project, column};

#[test]
fn an_evals_file_runs_as_it_is_and_is_not_installed() {
    let mut project = Project::new();
    let prompt = "[ -e a.txt -a ! -e $HOME/.claude/skills/greeter/evals ] && say good";
    let evals = json!({ "skill_name": "greeter", "evals": [{ "id": 1, "prompt": prompt, "expected_output": "Fine", "files": ["evals/files/a.txt"] }] });
    project
        .write("greeter/evals/files/a.txt", "")
        .write("greeter/evals/evals.json", format!("\u{feff}{evals:#}").replace('\n', "\r\n"));
    project.caliper("validate --strict greeter").exits(0).says("evals.json: valid: 1 task");
    project.caliper("run greeter/evals/evals.json --k 1 -f json").exits(0).outcomes("pass");
    project.caliper("report greeter").exits(0).says("eval 1");
}

#[test]
fn a_trigger_set_is_probes_for_the_skill_that_is_named() {
    let mut project = Project::new();
    let set = json!([{ "query": "load greeter", "should_trigger": true }, { "prompt": "load greeter; true", "should_trigger": false }]);
    project
        .write("sets/deep/queries.json", set.to_string())
        .caliper("run sets/deep/queries.json")
        .exits(1)
        .says("--skill PATH");
    let run = project.caliper("run sets/deep/queries.json --skill greeter --k 1 -f json").exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true], [false]]));
    assert_eq!(column(&run.json()["task_results"], "activation_expected"), json!([["greeter"], []]));
}

#[test]
fn import_writes_the_spec_and_reports_what_it_lacks() {
    let mut project = Project::new();
    let evals = json!([
        { "id": "a", "prompt": "Greet: Dana\nplease", "assertions": ["Says Ahoy", { "name": "card", "description": "Saves a card", "path": "card.txt" }], "weight": 2 },
        { "id": 2, "prompt": 2024, "expectations": ["no"] },
        { "id": 3, "prompt": "Expects nothing" },
    ]);
    let imported = project.write("greeter/evals.json", evals.to_string()).caliper("import greeter/evals.json").exits(0);
    assert_snapshot!(imported.both() + &project.read("greeter.eval.yaml"));
    project.caliper("validate --strict greeter.eval.yaml").exits(0).says("2 tasks");
    project.caliper("import greeter/evals.json").exits(1).says("exists already");
}

#[test]
fn a_spec_may_write_a_file_out() {
    let mut project = Project::new();
    let task = "prompt: 'say $(cat src/a.txt)', files: [{path: src/a.txt, content: 0123}], checks: [output: '^0123']";
    project.tasks(&[task]).run("").exits(0).outcomes("pass");
    project.tasks(&[&task.replace("content: 0123", "content: 4")]).run("--reuse").exits(0).outcomes("task_fail");
    for (file, why) in [
        ("{path: ../a, content: x}", "outside the workdir"),
        ("{path: a}", "no `content`"),
        ("{path: a/, content: x}", "not a folder"),
    ] {
        project.tasks(&[&format!("prompt: x, activates: [], files: [{file}]")]).run("").exits(1).says(why);
    }
}
