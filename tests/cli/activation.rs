//! Which skills count as loaded, and as wanted.

use serde_json::json;

use crate::harness::Project;

#[test]
fn a_list_is_the_exact_set_at_any_number_of_workers() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: shell ls; load greeter, activates: [greeter]",
        "prompt: load greeter; load farewell, activates: [greeter]",
        "prompt: load farewell, activates: []",
    ]);
    for workers in [1, 10] {
        let passed = project.run(&format!("--k 3 --workers {workers}")).each("activation_passed");
        assert_eq!(passed, json!([vec![true; 3], vec![false; 3], vec![false; 3]]));
    }
}

#[test]
fn must_and_never_leave_other_skills_free() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: load greeter; load farewell, activates: {must: [greeter]}",
        "prompt: load farewell, activates: {never: [greeter]}",
        "prompt: load farewell, activates: {must: [greeter]}",
        "prompt: load greeter; load farewell, activates: {must: [greeter], never: [farewell]}",
    ]);
    let run = project.run("").exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true], [true], [false], [false]]));
    let farewell = &run.json()["aggregate"]["activation_per_skill"][1];
    assert_eq!([&farewell["unwanted"], &farewell["opportunities"]], [1, 1]);
    project.caliper("report t").prints("wanted greeter, and never farewell; loaded farewell, greeter");
}

#[test]
fn must_and_never_that_mean_nothing_are_refused() {
    for (activates, why) in [
        ("{}", "checks nothing"),
        ("{must: [greeter], never: [greeter]}", "under both"),
        ("{never: [greter]}", "did you mean `greeter`"),
        ("{mus: [greeter]}", "did you mean `must`"),
    ] {
        Project::new().tasks(&[&format!("prompt: x, activates: {activates}")]).run("").exits(1).says(why);
    }
}

#[test]
fn an_imported_trigger_set_speaks_of_its_own_skill_only() {
    let mut project = Project::new();
    let set = json!([
        { "query": "load farewell; load greeter", "should_trigger": true },
        { "query": "load farewell", "should_trigger": false },
    ]);
    project.write("greeter/evals/evals.json", set.to_string());
    project.caliper("import greeter/evals/evals.json -o t.eval.yaml").exits(0);
    assert_eq!(project.run("--neighbours farewell").exits(0).each("activation_passed"), json!([[true], [true]]));
}

#[test]
fn a_prompt_that_the_cli_answers_itself_has_no_verdict() {
    for fields in [r#""local_command": "compact""#, r#""num_turns": 0"#] {
        let mut project = Project::new();
        project.write("../bin/result", format!("{{\"type\": \"result\", \"result\": \"Done\", {fields}}}\n"));
        let run = project.tasks(&["prompt: cat $STATE/result; exit, activates: []"]).run("").outcomes("infra_error");
        assert_eq!(run.prints("asked no model").each("activation_passed"), json!([[null]]));
    }
}
